package statusfile

import (
	"bytes"
	"reflect"
	"slices"

	"sluice.dev/sluice/gitstate/status"
)

// MarshalStage writes a stage's file. earlier may be nil; if not, earlierFile is what this function made of it.
func MarshalStage(stage, earlier *status.Stage, earlierFile []byte) ([]byte, error) {
	return marshalList(stage, earlier, earlierFile, "deployments", func(s *status.Stage) *[]status.Deployment { return &s.Deployments })
}

// MarshalWatch is MarshalStage for a watcher's file.
func MarshalWatch(watch, earlier *status.Watch, earlierFile []byte) ([]byte, error) {
	return marshalList(watch, earlier, earlierFile, "releases", func(w *status.Watch) *[]status.Cut { return &w.Releases })
}

// marshalList writes a list after the rest of its file, and copies the items that an earlier file had.
// The encoder allocates hundreds of times what it writes, so a long history must not pass through it at each push.
func marshalList[File, Item any](value, earlier *File, earlierFile []byte, key string, list func(*File) *[]Item) ([]byte, error) {
	rest, items := *value, *list(value)
	*list(&rest) = nil
	head, err := Marshal(rest)
	if err != nil || len(items) == 0 {
		return head, err
	}
	opening := []byte(key + ":\n")
	parts := [][]byte{bytes.TrimPrefix(head, []byte("{}\n")), opening}
	texts := splitList(earlierFile, opening)
	var known []Item
	if earlier != nil && len(*list(earlier)) == len(texts) {
		known = *list(earlier)
	}
	for i := range items {
		// New items come first, and few of the others change or go, so a match is near.
		at := slices.IndexFunc(known[:min(len(known), 3)], func(item Item) bool { return reflect.DeepEqual(item, items[i]) })
		if at >= 0 {
			parts, known, texts = append(parts, texts[at]), known[at+1:], texts[at+1:]
			continue
		}
		text, err := Marshal(map[string][]Item{key: items[i : i+1]})
		if err != nil {
			return nil, err
		}
		parts = append(parts, text[len(opening):])
	}
	return bytes.Join(parts, nil), nil
}

// splitList gives the text of each item. All that is inside one is indented further than its dash.
func splitList(file, opening []byte) (texts [][]byte) {
	list, first := bytes.CutPrefix(file, opening)
	if !first {
		_, list, _ = bytes.Cut(file, append([]byte("\n"), opening...))
	}
	for len(list) > 0 {
		end := bytes.Index(list, []byte("\n  - ")) + 1
		if end == 0 {
			end = len(list)
		}
		texts, list = append(texts, list[:end]), list[end:]
	}
	return texts
}
