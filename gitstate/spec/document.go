package spec

import (
	"bytes"
	"strings"

	"go.yaml.in/yaml/v3"
)

// document is what all kinds of file have in common.
type document struct {
	APIVersion string   `yaml:"apiVersion"`
	Kind       string   `yaml:"kind"`
	Metadata   metadata `yaml:"metadata"`
	Spec       entry    `yaml:"spec"`

	Position Position `yaml:"-"`
}

type metadata struct {
	Name        string            `yaml:"name"`
	Labels      map[string]string `yaml:"labels"`
	Annotations map[string]string `yaml:"annotations"`
}

// open reads all but the spec of a file that must hold one document of a kind.
// It gives nil if the spec is not worth reading. An empty name allows any.
func (d *decoder) open(data []byte, kind, name string) *document {
	roots, ok := d.parse(data)
	switch {
	case !ok:
		return nil
	case len(roots) == 0 && kind == "Config":
		// Settings that are commented out are meant to be; a file with nothing at all may be an accident.
		if !bytes.Contains(data, []byte("#")) {
			d.add(warningAt(Position{File: d.file}, "the file is empty, so every setting has its default and no window applies"))
		}
		return nil
	case len(roots) == 0:
		d.lineError(1, "the file is empty; write a %s in it or delete it", kind)
		return nil
	case len(roots) > 1:
		d.lineError(roots[1].Line, "a second document starts here; the file must hold one %s", kind)
		return nil
	case roots[0].Kind != yaml.MappingNode:
		d.lineError(roots[0].Line, "expected a %s with apiVersion, kind and spec, found %s", kind, describe(roots[0]))
		return nil
	}
	doc := &document{}
	d.decode(entry{key: kind, line: roots[0].Line, value: roots[0]}, doc)
	if doc.Kind == "" {
		d.errorf(&doc.Kind, "kind is missing; add \"kind: %s\"", kind)
	} else if !strings.EqualFold(doc.Kind, kind) {
		d.errorf(&doc.Kind, "kind is %s, but a file in this place must be a %s", quote(doc.Kind), kind)
		return nil
	}
	if doc.APIVersion == "" {
		d.errorf(&doc.APIVersion, "apiVersion is missing; add \"apiVersion: %s\"", APIVersion)
	} else if doc.APIVersion != APIVersion {
		d.errorf(&doc.APIVersion, "apiVersion is %s, but this version of Sluice reads %s", quote(doc.APIVersion), APIVersion)
		return nil
	}
	if got := doc.Metadata.Name; got != "" && name != "" && got != name {
		d.errorf(&doc.Metadata.Name, "metadata.name is %s, but the path says %s; make them the same", quote(got), quote(name))
	}
	return doc
}

// spec decodes a document's spec. An absent one is an empty mapping, so that every field has a line.
func (d *decoder) spec(doc *document, into any) bool {
	e := doc.Spec
	if e.value == nil {
		e = entry{line: d.at(&doc.Spec).Line, value: &yaml.Node{Kind: yaml.MappingNode}}
	}
	d.decode(e, into)
	return e.value.Kind == yaml.MappingNode && !d.marks[&doc.Spec].broken
}
