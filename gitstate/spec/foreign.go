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

// DecodeForeign is yaml.Unmarshal for text that another party wrote, in time and memory that maxEntries bounds.
func DecodeForeign(text []byte, into any, maxEntries int) error {
	if CountEntries(text) > maxEntries {
		return fmt.Errorf("it has more than the limit of %d YAML entries", maxEntries)
	}
	var root yaml.Node
	err := yaml.Unmarshal(text, &root)
	if err == nil && len(root.Content) > 0 {
		if err = (&foreignCount{limit: maxEntries}).add(root.Content[0], 0, false); err == nil {
			err = root.Decode(into)
		}
	}
	if err != nil {
		// The library lists every mismatch, and quotes keys whole.
		return fmt.Errorf("%.300s", err.Error())
	}
	return nil
}

type foreignCount struct{ limit, entries int }

// add counts a value as if its aliases were written out.
func (c *foreignCount) add(node *yaml.Node, depth int, aliased bool) error {
	line := node.Line
	aliased, node = aliased || node.Kind == yaml.AliasNode, resolve(node)
	switch {
	case node.Kind == yaml.SequenceNode:
		c.entries += len(node.Content)
	case node.Kind == yaml.MappingNode:
		c.entries += len(node.Content) / 2
	case aliased:
		c.entries += len(node.Value) / 64
	}
	switch {
	case depth > maxDepth:
		return fmt.Errorf("line %d: values are nested more than %d levels deep, or an alias contains itself", line, maxDepth)
	case c.entries > c.limit:
		return fmt.Errorf("line %d: with aliases written out, it has more than the limit of %d YAML entries", line, c.limit)
	}
	for _, child := range node.Content {
		if err := c.add(child, depth+1, aliased); err != nil {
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
