package spec

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits on one file.
const (
	maxFileBytes     = 1 << 20
	maxDepth         = 64
	maxValues        = 200_000
	maxExpandedBytes = 8 << 20
)

// documents parses a file and leaves out the empty documents.
func documents(text []byte) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	parser := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		switch err := parser.Decode(&document); {
		case errors.Is(err, io.EOF):
			return roots, nil
		case err != nil:
			return nil, err
		}
		if len(document.Content) > 0 && !isNull(document.Content[0]) {
			roots = append(roots, document.Content[0])
		}
	}
}

var (
	parserPrefix   = regexp.MustCompile(`^yaml: (line \d+: )?`)
	conflictMarker = regexp.MustCompile(`(?m)^<{7}( |$)`)
	versionLine    = regexp.MustCompile(`(?m)^%YAML 1\.2\b`)
	bareExpression = regexp.MustCompile(`(^|[\[{,:])[^"'\[{,:]*\$\{\{`)
	bareIndicator  = regexp.MustCompile(`(: +|- +|[\[,] *)[*>@%|` + "`]")
	tabbedLine     = regexp.MustCompile(`^[ -]*\t`)
	blankWithTabs  = regexp.MustCompile(`(?m)^[ \t]*\t[ \t]*(#.*)?$`)
	noBreakSpace   = regexp.MustCompile(`(?m)^ *(-|(- +)?[-\w./]+:)?\x{00A0}`)
)

// text gives the file as clean text, or false after it has reported why not.
func (d *decoder) text(data []byte) ([]byte, bool) {
	if len(data) > maxFileBytes {
		d.lineError(0, "%v", errTooLarge)
		return nil, false
	}
	text, err := Text(d.file, data)
	if problem := (Problem{}); errors.As(err, &problem) {
		d.add(problem)
	}
	return text, err == nil
}

// parse gives the file's documents, or false after it has reported why there are none.
func (d *decoder) parse(data []byte) ([]*yaml.Node, bool) {
	text, ok := d.text(data)
	if !ok {
		return nil, false
	}
	// The parser knows only the older directive, and scalars are taken as text under both.
	text = versionLine.ReplaceAll(text, []byte("%YAML 1.1"))
	roots, err := documents(text)
	if err != nil && blankWithTabs.Match(text) {
		// The parser refuses tabs on lines that hold nothing, where no editor shows them.
		text = blankWithTabs.ReplaceAll(text, nil)
		roots, err = documents(text)
	}
	if err != nil {
		line, cause := explainSyntax(text, err)
		d.lineError(line, "%s", cause)
		return nil, false
	}
	for _, root := range roots {
		if !d.spend(root, 0) {
			return nil, false
		}
	}
	return roots, true
}

// Slip looks for a common slip in a text that a YAML parser refused at a line, since parsers name none of them.
// The line that it gives is 0 if there is none.
func Slip(text []byte, refused int) (line int, cause string) {
	if at := conflictMarker.FindIndex(text); at != nil {
		return lineAt(text, at[0]), "the file holds an unresolved merge conflict"
	}
	if at := noBreakSpace.FindIndex(text); at != nil {
		return lineAt(text, at[0]), "invalid YAML: the line has a no-break space, as text copied from a web page does; use plain spaces"
	}
	for written := range bytes.Lines(text) {
		switch line++; {
		case line != refused:
		case tabbedLine.Match(written):
			return line, "invalid YAML: the line is indented with a tab; use spaces"
		case bytes.HasPrefix(written, []byte("```")):
			return line, "invalid YAML: remove the Markdown fence (```) around the text"
		}
	}
	return 0, ""
}

// explainSyntax finds the faulty line. The parser names the start of the
// enclosing block, so this looks for the shortest prefix that fails the same way.
func explainSyntax(text []byte, failure error) (int, string) {
	lines := bytes.SplitAfter(text, []byte("\n"))
	index := sort.Search(len(lines)-1, func(i int) bool {
		_, err := documents(bytes.Join(lines[:i+1], nil))
		return err != nil && err.Error() == failure.Error()
	})
	if line, cause := Slip(text, index+1); line > 0 {
		return line, cause
	}
	cause := "invalid YAML: " + parserPrefix.ReplaceAllString(failure.Error(), "")
	switch line := lines[index]; {
	case bareExpression.Match(line) && strings.Contains(cause, "expected ','"):
		cause = `invalid YAML: inside { } or [ ], a value with ${{ }} needs quotes around it`
	case bareIndicator.Match(line):
		cause += "; a value that starts with * > @ % or | needs quotes around it"
	case strings.Contains(cause, "end of stream"):
		cause += "; a quote is not closed"
	case strings.Contains(cause, "mapping values"):
		cause += `; check the indentation, and put quotes around a value that contains ": "`
	case strings.Contains(cause, "expected key"), strings.Contains(cause, "expected '-'"):
		cause += "; check the indentation and the quotes"
	}
	return index + 1, cause
}

// spend counts a value against the limits as if its aliases were written out. It also ends alias loops.
func (d *decoder) spend(node *yaml.Node, depth int) bool {
	target := resolve(node)
	d.values++
	d.bytes += len(target.Value)
	switch {
	case depth > maxDepth:
		d.lineError(node.Line, "values are nested more than %d levels deep, or an alias contains itself", maxDepth)
		return false
	case d.values > maxValues || d.bytes > maxExpandedBytes:
		d.lineError(node.Line, "with aliases and defaults written out, the file has more than %d values or %d MiB", maxValues, maxExpandedBytes>>20)
		return false
	}
	for _, child := range target.Content {
		if !d.spend(child, depth+1) {
			return false
		}
	}
	return true
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool {
	node = resolve(node)
	return node.Kind == yaml.ScalarNode && node.Tag == "!!null"
}

// entry is one key of a mapping with its value.
type entry struct {
	key   string
	line  int
	value *yaml.Node
}

// entries lists a mapping with its merge keys applied, and reports repeated keys.
func (d *decoder) entries(mapping *yaml.Node) []entry {
	var own, merged []entry
	seen := make(map[string]int, len(mapping.Content)/2)
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		key, value := resolve(mapping.Content[i]), mapping.Content[i+1]
		line := mapping.Content[i].Line
		switch first, repeated := seen[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			d.lineError(line, "a key must be text; an expression is written ${{ }}, in quotes")
		case key.Tag == "!!merge":
			merged = append(merged, d.merge(resolve(value))...)
		case repeated:
			d.lineError(line, "%s is repeated (first on line %d); keep one", quote(key.Value), first)
		default:
			seen[key.Value] = line
			own = append(own, entry{key: key.Value, line: line, value: value})
		}
	}
	for _, e := range merged {
		if _, replaced := seen[e.key]; !replaced {
			seen[e.key] = e.line
			own = append(own, e)
		}
	}
	return own
}

func (d *decoder) merge(node *yaml.Node) []entry {
	switch node.Kind {
	case yaml.MappingNode:
		return d.entries(node)
	case yaml.SequenceNode:
		var all []entry
		for _, item := range node.Content {
			all = append(all, d.merge(resolve(item))...)
		}
		return all
	}
	d.lineError(node.Line, "<< merges mappings, not %s", describe(node))
	return nil
}
