package analysis

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"sluice.dev/sluice/gitstate/spec"
)

// These bound a file once its aliases are expanded.
const (
	maxNodes    = 200_000
	maxDepth    = 100
	maxProblems = 20
)

var (
	unmarshalerType = reflect.TypeFor[json.Unmarshaler]()
	anyType         = reflect.TypeFor[any]()
)

// decoder turns YAML into the JSON that a Kubernetes type expects. Knowing the
// type lets it keep `value: 1.20` as written and give every fault its line.
type decoder struct {
	file     string
	lines    map[string]int
	problems []spec.Problem
	budget   *int
	depth    int
}

func (d *decoder) fail(n *yaml.Node, format string, args ...any) {
	problem := errorAt(spec.Position{File: d.file, Line: n.Line}, format, args...)
	if len(d.problems) < maxProblems && !slices.Contains(d.problems, problem) {
		d.problems = append(d.problems, problem)
	}
}

// enter follows an alias and counts the node. Unless it returns nil, the caller must leave.
func (d *decoder) enter(n *yaml.Node) *yaml.Node {
	target := n
	if n.Kind == yaml.AliasNode {
		target = n.Alias
	}
	*d.budget -= 1 + len(target.Value)/64
	if d.exhausted(n) {
		return nil
	}
	d.depth++
	return bareArg(target)
}

// exhausted says whether the file is past a limit, and sees to it that there is a problem then.
func (d *decoder) exhausted(n *yaml.Node) bool {
	if *d.budget >= 0 && d.depth <= maxDepth {
		return false
	}
	if len(d.problems) == 0 {
		d.fail(n, "the file is too large or too deeply nested once its aliases are expanded; the limits are %d values and %d levels", maxNodes, maxDepth)
	}
	*d.budget = -1
	return true
}

// bareArg reads {{args.NAME}} without quotes, which YAML takes for two mappings, as the text it was meant to be.
func bareArg(n *yaml.Node) *yaml.Node {
	inner := n
	for range 2 {
		if inner.Kind != yaml.MappingNode || len(inner.Content) != 2 || !isNull(inner.Content[1]) {
			return n
		}
		inner = inner.Content[0]
	}
	if !strings.HasPrefix(inner.Value, "args.") {
		return n
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: "{{" + inner.Value + "}}", Line: n.Line}
}

func (d *decoder) leave() { d.depth-- }

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

type pair struct{ key, value *yaml.Node }

// pairs lists a mapping's entries, with those of merge keys last.
func (d *decoder) pairs(n *yaml.Node) []pair {
	if n = d.enter(n); n == nil {
		return nil
	}
	defer d.leave()
	var own, merged []pair
	seen := map[string]int{}
	switch n.Kind {
	case yaml.SequenceNode:
		for _, item := range n.Content {
			merged = append(merged, d.pairs(item)...)
		}
	case yaml.MappingNode:
		*d.budget -= len(n.Content) / 2
		for entry := range slices.Chunk(n.Content, 2) {
			key := entry[0]
			switch {
			case key.ShortTag() == "!!merge":
				merged = append(merged, d.pairs(entry[1])...)
			case key.Kind != yaml.ScalarNode:
				d.fail(key, "a key must be text")
			case seen[key.Value] != 0:
				d.fail(key, "%q is repeated; it is first on line %d", key.Value, seen[key.Value])
			default:
				seen[key.Value] = key.Line
				own = append(own, pair{key, entry[1]})
			}
		}
	default:
		d.fail(n, "<< needs a mapping to merge")
	}
	for _, p := range merged {
		if seen[p.key.Value] == 0 {
			seen[p.key.Value] = p.key.Line
			own = append(own, p)
		}
	}
	return own
}

// peek gives the text at a path of keys, or "".
func (d *decoder) peek(n *yaml.Node, keys ...string) string {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if len(keys) == 0 && !isNull(n) {
		return n.Value
	}
	if n.Kind == yaml.MappingNode {
		for _, p := range d.pairs(n) {
			if p.key.Value == keys[0] {
				return d.peek(p.value, keys[1:]...)
			}
		}
	}
	return ""
}

func (d *decoder) value(n *yaml.Node, t reflect.Type, path string) any {
	// Each value keeps its path, which repeats the keys above it.
	*d.budget -= len(path) / 256
	if d.lines[path] == 0 {
		d.lines[path] = n.Line
	}
	if n = d.enter(n); n == nil {
		return nil
	}
	defer d.leave()
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	kind, want := t.Kind(), "a single value"
	switch {
	case isNull(n):
		return nil
	case reflect.PointerTo(t).Implements(unmarshalerType):
		return d.custom(n, t, path)
	case n.Kind == yaml.MappingNode && (kind == reflect.Struct || kind == reflect.Map || t == anyType):
		return d.mapping(n, t, path)
	case n.Kind == yaml.SequenceNode && (kind == reflect.Slice || t == anyType):
		items := make([]any, len(n.Content))
		for i, item := range n.Content {
			if items[i] = d.value(item, element(t), fmt.Sprintf("%s[%d]", path, i)); d.exhausted(item) {
				break
			}
		}
		return items
	case kind == reflect.Struct || kind == reflect.Map:
		want = "a mapping"
	case kind == reflect.Slice:
		want = "a list"
	case n.Kind == yaml.ScalarNode:
		return d.scalar(n, kind, path)
	case n.Kind == yaml.MappingNode && n.Style&yaml.FlowStyle != 0:
		want = "text; a value that starts with { needs quotes"
	}
	d.fail(n, "%s must be %s", path, want)
	return nil
}

func element(t reflect.Type) reflect.Type {
	if t == anyType {
		return t
	}
	return t.Elem()
}

// custom reads a type that has its own JSON form, such as a quantity or a count.
func (d *decoder) custom(n *yaml.Node, t reflect.Type, path string) any {
	before := len(d.problems)
	value := d.value(n, anyType, path)
	data, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(data, reflect.New(t).Interface())
	}
	if err != nil && len(d.problems) == before {
		d.fail(n, "%s cannot be %.40s: %v", path, data, err)
	}
	return value
}

func (d *decoder) mapping(n *yaml.Node, t reflect.Type, path string) any {
	var fields map[string]reflect.Type
	if t.Kind() == reflect.Struct {
		fields = jsonFields(t)
	}
	object := map[string]any{}
	for _, p := range d.pairs(n) {
		// An unknown field, which is no value, keeps its path too.
		if *d.budget -= (len(path) + len(p.key.Value)) / 256; d.exhausted(p.key) {
			break
		}
		name := p.key.Value
		inner := strings.TrimPrefix(path+"."+name, ".")
		d.lines[inner] = p.key.Line
		switch {
		case fields == nil:
			object[name] = d.value(p.value, element(t), inner)
		case fields[name] == nil:
			d.fail(p.key, "unknown field %q%s", inner, suggest(name, slices.Sorted(maps.Keys(fields))))
		case !isNull(p.value):
			object[name] = d.value(p.value, fields[name], inner)
		}
	}
	return object
}

func jsonFields(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" && field.Anonymous {
			maps.Copy(fields, jsonFields(field.Type))
		} else if name != "" && name != "-" {
			fields[name] = field.Type
		}
	}
	return fields
}

func (d *decoder) scalar(n *yaml.Node, kind reflect.Kind, path string) any {
	switch kind {
	case reflect.Bool:
		switch strings.ToLower(n.Value) {
		case "true", "yes", "on":
			return true
		case "false", "no", "off":
			return false
		}
		d.fail(n, "%s must be true or false, not %q", path, n.Value)
	case reflect.Int32, reflect.Int64:
		bits := 64
		if kind == reflect.Int32 {
			bits = 32
		}
		// Base 0, because file modes are written as 0644.
		number, err := strconv.ParseInt(n.Value, 0, bits)
		if err != nil {
			d.fail(n, "%s must be a whole number, not %q", path, n.Value)
		}
		return number
	case reflect.Interface:
		var value any
		if slices.Contains([]string{"!!int", "!!float", "!!bool"}, n.ShortTag()) && n.Decode(&value) == nil {
			return value
		}
	}
	return n.Value
}
