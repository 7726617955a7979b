package spec

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"
)

func manual(t *testing.T) string {
	t.Helper()
	data, err := os.ReadFile("../../docs/files.md")
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

func TestTheManualNamesEveryField(t *testing.T) {
	text := manual(t)
	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		switch typ.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map:
			visit(typ.Elem())
		case reflect.Struct:
			for field := range typ.Fields() {
				name := fieldName(field)
				if name == "" || name == "-" {
					continue
				}
				if !regexp.MustCompile("[`.]" + name + "[`.]").MatchString(text) {
					t.Errorf("docs/files.md lacks %s of %s", name, typ.Name())
				}
				visit(field.Type)
			}
		}
	}
	for _, value := range []any{document{}, Config{}, Cluster{}, pipelineSpec{}, Pipeline{}, Promotion{}, Control{}, Rejection{}} {
		visit(reflect.TypeOf(value))
	}
}

// Each example starts with its path, and together they form one repository.
func TestTheManualsExamplesLoad(t *testing.T) {
	text, fsys := manual(t), fstest.MapFS{}
	for _, example := range regexp.MustCompile("(?s)```yaml\n# (\\S+)\n(.*?)```").FindAllStringSubmatch(text, -1) {
		fsys[example[1]] = &fstest.MapFile{Data: []byte(example[2])}
	}
	wantEqual(t, len(fsys), strings.Count(text, "```yaml"))
	wantEqual(t, Load(fsys, DefaultPath).Problems, nil)
}
