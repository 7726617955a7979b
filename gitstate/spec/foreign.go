package spec

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// CountEntries is an upper bound of the keys and list items in YAML or JSON. It parses nothing, so it can refuse
// a text before a parser turns each two bytes of it into a hundred.
func CountEntries(text []byte) (entries int) {
	for i, c := range text {
		switch c {
		case ',', '[', '{':
			entries++
		case '-', ':', '?':
			if i+1 == len(text) || text[i+1] <= ' ' || text[i+1] > '~' {
				entries++
			}
		}
	}
	return entries
}

// itemWeight is how many keys take the memory of one list item, which may be a whole struct.
const itemWeight = 4

// DecodeForeign is yaml.Unmarshal for text that another party wrote, in time and memory that maxEntries bounds.
// The weight is in proportion to the memory that the result can hold: 1 for a key and 4 for a list item.
func DecodeForeign(text []byte, into any, maxEntries int) (weight int, err error) {
	if CountEntries(text) > maxEntries {
		return 0, fmt.Errorf("it has more than the limit of %d YAML entries", maxEntries)
	}
	var root yaml.Node
	scale := foreignScale{limit: maxEntries}
	if err = yaml.Unmarshal(text, &root); err == nil && len(root.Content) > 0 {
		if err = scale.weigh(root.Content[0], 0, false); err == nil {
			err = root.Decode(into)
		}
	}
	if err != nil {
		// The library lists every mismatch, and quotes keys whole.
		return 0, fmt.Errorf("%.300s", err.Error())
	}
	return scale.weight, nil
}

type foreignScale struct{ limit, entries, weight int }

// weigh counts a value as if its aliases were written out.
func (s *foreignScale) weigh(node *yaml.Node, depth int, aliased bool) error {
	line := node.Line
	aliased, node = aliased || node.Kind == yaml.AliasNode, resolve(node)
	entries, weight := len(node.Content)/2, 1
	if node.Kind == yaml.SequenceNode {
		entries, weight = len(node.Content), itemWeight
	} else if aliased {
		entries += len(node.Value) / 64
	}
	s.entries, s.weight = s.entries+entries, s.weight+entries*weight
	switch {
	case depth > maxDepth:
		return fmt.Errorf("line %d: values are nested more than %d levels deep, or an alias contains itself", line, maxDepth)
	case s.entries > s.limit:
		return fmt.Errorf("line %d: with aliases written out, it has more than the limit of %d YAML entries", line, s.limit)
	}
	for _, child := range node.Content {
		if err := s.weigh(child, depth+1, aliased); err != nil {
			return err
		}
	}
	if node.Kind == yaml.MappingNode {
		return tameKeys(node)
	}
	return nil
}

// tameKeys works around the library, which compares each key of a mapping with every other, and keeps a
// message for each equal pair. It finds repeats first, and makes a wide mapping a merge of narrow ones.
func tameKeys(mapping *yaml.Node) error {
	const narrow = 64
	seen := map[string]bool{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		switch key := resolve(pair[0]); {
		case key.Kind != yaml.ScalarNode:
			return fmt.Errorf("line %d: a key is not text", pair[0].Line)
		case seen[key.Value]:
			return fmt.Errorf("line %d: the key %s is repeated", pair[0].Line, quote(key.Value))
		default:
			seen[key.Value] = true
		}
	}
	if len(seen) > narrow {
		parts := &yaml.Node{Kind: yaml.SequenceNode}
		for content := range slices.Chunk(mapping.Content, 2*narrow) {
			parts.Content = append(parts.Content, &yaml.Node{Kind: yaml.MappingNode, Line: content[0].Line, Content: content})
		}
		mapping.Content = []*yaml.Node{{Kind: yaml.ScalarNode, Tag: "!!merge", Value: "<<"}, parts}
	}
	return nil
}
