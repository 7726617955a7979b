package diff

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	hidden        = "(hidden)"
	hiddenChanged = "(hidden, changed)"
)

// copyAnnotations hold a copy of a whole object.
var copyAnnotations = []string{"kubectl.kubernetes.io/last-applied-configuration", "kapp.k14s.io/original"}

// mask copies a value without the data of Secrets, also those nested in other objects.
// The value at the same place in the earlier object, if any, tells what has changed.
func mask(value, earlier any) any {
	switch value := value.(type) {
	case map[string]any:
		old, _ := earlier.(map[string]any)
		masked := make(map[string]any, len(value))
		for key, field := range value {
			switch {
			case value["kind"] == "Secret" && (key == "data" || key == "stringData"):
				masked[key] = maskData(field, old[key])
			case slices.Contains(copyAnnotations, key):
				masked[key] = placeholder(field, old[key])
			default:
				masked[key] = mask(field, old[key])
			}
		}
		return masked
	case []any:
		old, _ := earlier.([]any)
		masked := make([]any, len(value))
		for i, item := range value {
			var was any
			if i < len(old) {
				was = old[i]
			}
			masked[i] = mask(item, was)
		}
		return masked
	}
	return value
}

func maskData(data, earlier any) any {
	entries, ok := data.(map[string]any)
	if !ok {
		return placeholder(data, earlier)
	}
	old, _ := earlier.(map[string]any)
	masked := make(map[string]any, len(entries))
	for key, value := range entries {
		masked[key] = placeholder(value, old[key])
	}
	return masked
}

func placeholder(value, earlier any) any {
	switch {
	case value == nil:
		return nil
	case earlier == nil || reflect.DeepEqual(value, earlier):
		return hidden
	}
	return hiddenChanged
}

var (
	// generatedSuffix is the hash of its data that Kustomize adds to a generated Secret's name.
	generatedSuffix = regexp.MustCompile(`-[bcdfghkmt2456789]{10}\b`)
	// checksum is the annotation by which a chart restarts Pods when a Secret changes.
	checksum = regexp.MustCompile(`(?im)^[-+ ] *\S*(?:checksum|hash)\S*: "?([0-9a-f]{32,})"?$`)
)

// hashes numbers the hashes of Secrets' data, against which a weak password could be guessed.
type hashes struct {
	anySecret bool
	suffixes  map[string]bool
	numbers   map[string]int
}

func newHashes(objects []*unstructured.Unstructured) hashes {
	h := hashes{suffixes: map[string]bool{}, numbers: map[string]int{}}
	for _, object := range objects {
		if object.GetKind() == "Secret" {
			h.anySecret = true
			for _, suffix := range generatedSuffix.FindAllString(object.GetName(), -1) {
				h.suffixes[suffix] = true
			}
		}
	}
	return h
}

func (h hashes) hide(text string) string {
	if !h.anySecret {
		return text
	}
	text = generatedSuffix.ReplaceAllStringFunc(text, func(suffix string) string {
		if !h.suffixes[suffix] {
			return suffix
		}
		return "-" + h.label(suffix)
	})
	return checksum.ReplaceAllStringFunc(text, func(line string) string {
		hash := checksum.FindStringSubmatch(line)[1]
		return strings.Replace(line, hash, h.label(hash), 1)
	})
}

func (h hashes) label(hash string) string {
	if h.numbers[hash] == 0 {
		h.numbers[hash] = len(h.numbers) + 1
	}
	return fmt.Sprintf("(hash %d)", h.numbers[hash])
}
