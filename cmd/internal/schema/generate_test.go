package schema

import (
	"bytes"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"sluice.dev/sluice/gitstate/spec"
)

var update = flag.Bool("update", false, "write facts.json and docs/schemas anew")

const top = "../../.."

func TestGeneratedFilesAreCurrent(t *testing.T) {
	known := readFacts(t)
	files := map[string]any{"facts.json": known}
	for _, kind := range kinds {
		files[filepath.Join(top, "docs", "schemas", strings.ToLower(kind.Name())+".json")] = known.document(kind)
	}
	for name, value := range files {
		want, err := encode(value)
		if err == nil && *update {
			err = os.WriteFile(name, want, 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(name); !bytes.Equal(got, want) {
			t.Errorf("%s is out of date; run: go test ./cmd/internal/schema -run Generated -update", name)
		}
	}
}

func readFacts(t *testing.T) facts {
	known := facts{Comments: map[string]string{}, Choices: map[string][]string{}}
	names, _ := filepath.Glob(filepath.Join(top, "gitstate", "spec", "*.go"))
	used := map[string]bool{}
	for _, kind := range kinds {
		noteTypes(kind, used)
	}
	for _, name := range names {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		for _, declaration := range file.Decls {
			if group, ok := declaration.(*ast.GenDecl); ok {
				known.addGroup(group, used)
			}
		}
	}
	return known
}

func noteTypes(t reflect.Type, used map[string]bool) {
	used[t.Name()] = true
	if _, special := scalars[t]; special {
		return
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		noteTypes(t.Elem(), used)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.Tag.Get("yaml") != "-" {
				noteTypes(field.Type, used)
			}
		}
	}
}

func (f facts) addGroup(group *ast.GenDecl, used map[string]bool) {
	for _, item := range group.Specs {
		switch item := item.(type) {
		case *ast.TypeSpec:
			if !used[item.Name.Name] {
				continue
			}
			f.Comments[item.Name.Name] = prose(group.Doc, nil)
			if structure, ok := item.Type.(*ast.StructType); ok {
				f.addFields(item.Name.Name, structure.Fields.List)
			}
		case *ast.ValueSpec:
			if kind, ok := item.Type.(*ast.Ident); ok && group.Tok == token.CONST && used[kind.Name] {
				if literal, ok := item.Values[0].(*ast.BasicLit); ok && literal.Kind == token.STRING {
					choice, _ := strconv.Unquote(literal.Value)
					f.Choices[kind.Name] = append(f.Choices[kind.Name], choice)
				}
			}
		}
	}
}

// addFields gives a field without a comment that of the field before it, if that speaks of both.
func (f facts) addFields(owner string, fields []*ast.Field) {
	written := map[string]string{}
	for _, field := range fields {
		if field.Tag != nil {
			if name, _, _ := strings.Cut(reflect.StructTag(strings.Trim(field.Tag.Value, "`")).Get("yaml"), ","); name != "-" {
				written[field.Names[0].Name] = name
			}
		}
	}
	var last *ast.CommentGroup
	for _, field := range fields {
		if field.Doc != nil {
			last = field.Doc
		}
		for _, name := range field.Names {
			if written[name.Name] != "" && regexp.MustCompile(`\b`+name.Name+`\b`).MatchString(last.Text()) {
				f.Comments[owner+"."+name.Name] = prose(last, written)
			}
		}
	}
}

// prose turns a comment for Go's readers into one for YAML's.
func prose(comment *ast.CommentGroup, written map[string]string) string {
	text := regexp.MustCompile(`\w+`).ReplaceAllStringFunc(strings.Join(strings.Fields(comment.Text()), " "), func(word string) string {
		if name := written[word]; name != "" {
			return "`" + name + "`"
		}
		return word
	})
	return strings.NewReplacer(" is nil ", " is left out ", "Its zero value means", "Leaving it out means", "InCluster", spec.InCluster,
		"existing `application`", "existing Application", " The zero value is no release, and sorts first.", "").Replace(text)
}
