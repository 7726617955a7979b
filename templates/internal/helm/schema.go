package helm

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
	chart "helm.sh/helm/v4/pkg/chart/v2"
)

const schemaFile = "values.schema.json"

// validate checks values against the schemas of a chart and its subcharts. The prefix is the values' own path.
func (c *loaded) validate(sub *chart.Chart, values map[string]any, prefix string) error {
	if len(sub.Schema) > 0 {
		schema, err := compile(sub.Schema)
		if err != nil {
			_, file, _ := strings.Cut(path.Join(sub.ChartFullPath(), schemaFile), "/")
			return c.fault(file, 0, "invalid schema: %v", err)
		}
		if failure, failed := errors.AsType[*jsonschema.ValidationError](schema.Validate(values)); failed {
			found := violations(failure, prefix)
			slices.Sort(found)
			return fmt.Errorf("the values do not fit the schema of chart %s: %s", sub.Name(), strings.Join(slices.Compact(found), "; "))
		}
	}
	byName := func(a, b *chart.Chart) int { return strings.Compare(a.Name(), b.Name()) }
	for _, child := range slices.SortedFunc(slices.Values(sub.Dependencies()), byName) {
		if inner, ok := values[child.Name()].(map[string]any); ok {
			if err := c.validate(child, inner, prefix+"."+child.Name()); err != nil {
				return err
			}
		}
	}
	return nil
}

// compile takes a reference to any other document as a schema that accepts everything.
func compile(data []byte) (*jsonschema.Schema, error) {
	const address = "file:///" + schemaFile
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if root, ok := document.(map[string]any); ok {
		ids := map[string]bool{"": true}
		eachObject(root, func(object map[string]any) {
			if id, ok := object["$id"].(string); ok {
				ids[strings.TrimSuffix(id, "#")] = true
			}
		})
		eachObject(root, func(object map[string]any) {
			ref, _ := object["$ref"].(string)
			if target, _, _ := strings.Cut(ref, "#"); !ids[target] {
				delete(object, "$ref")
			}
		})
	}
	compiler := jsonschema.NewCompiler()
	// A loader without schemes loads nothing. The standard drafts are built in.
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if err := compiler.AddResource(address, document); err != nil {
		return nil, err
	}
	return compiler.Compile(address)
}

func eachObject(value any, visit func(map[string]any)) {
	switch value := value.(type) {
	case map[string]any:
		visit(value)
		for _, item := range value {
			eachObject(item, visit)
		}
	case []any:
		for _, item := range value {
			eachObject(item, visit)
		}
	}
}

// violations words each failure without quoting a string, which may be a password.
func violations(failure *jsonschema.ValidationError, prefix string) []string {
	var found []string
	for _, cause := range failure.Causes {
		found = append(found, violations(cause, prefix)...)
	}
	if len(found) > 0 {
		return found
	}
	var cause string
	switch rule := failure.ErrorKind.(type) {
	case *kind.Pattern:
		cause = "does not match " + rule.Want
	case *kind.Format:
		cause = "is not a valid " + rule.Want
	default:
		cause = rule.LocalizedString(message.NewPrinter(language.English))
	}
	return []string{strings.Join(append([]string{".Values" + prefix}, failure.InstanceLocation...), ".") + ": " + cause}
}
