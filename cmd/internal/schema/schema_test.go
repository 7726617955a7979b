package schema

import (
	"bytes"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/gitstate/spec"
)

func check(t *testing.T, kind, text string) error {
	t.Helper()
	data, err := For(kind)
	if err != nil {
		t.Fatal(err)
	}
	document, _ := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", document); err != nil {
		t.Fatal(err)
	}
	if data, err = yaml.YAMLToJSON([]byte(text)); err != nil {
		return err
	}
	value, _ := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	return compiler.MustCompile("schema.json").Validate(value)
}

func TestEveryExampleFits(t *testing.T) {
	kindOf := regexp.MustCompile(`(?m)^apiVersion: sluice.dev/v1\nkind: (\w+)`)
	fence := regexp.MustCompile("(?s)```yaml\n(.*?)```")
	seen := map[string]bool{}
	visit := func(name string, _ fs.DirEntry, err error) error {
		data, _ := fs.ReadFile(os.DirFS(top), name)
		var texts []string
		if path.Ext(name) == ".yaml" {
			texts = append(texts, string(data))
		} else if path.Ext(name) == ".md" {
			for _, block := range fence.FindAllStringSubmatch(string(data), -1) {
				texts = append(texts, strings.Split(block[1], "\n---\n")...)
			}
		}
		for _, text := range texts {
			if kind := kindOf.FindStringSubmatch(text); kind != nil {
				seen[kind[1]] = true
				if err := check(t, kind[1], text); err != nil {
					t.Errorf("%s: %v", name, err)
				}
			}
		}
		return err
	}
	for _, root := range []string{"docs", "testdata/examples"} {
		if err := fs.WalkDir(os.DirFS(top), root, visit); err != nil {
			t.Fatal(err)
		}
	}
	if len(seen) != len(kinds) {
		t.Errorf("found examples of only %v", seen)
	}
}

func TestSchemasAndLoaderAgree(t *testing.T) {
	files := map[string]string{
		"Config": "config.yaml", "Cluster": "clusters/a.yaml", "Pipeline": "pipelines/p/pipeline.yaml",
		"Promotion": "pipelines/p/promotions/a.yaml", "Control": "pipelines/p/controls/a.yaml", "Rejection": "pipelines/p/rejections/r1.yaml",
	}
	header := func(kind string) string { return "apiVersion: sluice.dev/v1\nkind: " + kind + "\n" }
	stage := func(fields string) string { return "spec: {stages: [{name: a, clusters: a, " + fields + "}]}" }
	for _, c := range []struct {
		kind, rest string
		valid      bool
	}{
		{"Cluster", "", true},
		{"Cluster", "metadata: {labels: {canary: true}}\nspec: {vars: {version: 1.20}}", true},
		{"Cluster", "spec: {tenants: [{namespaces: [a]}]}", false},
		{"Config", "spec:", true},
		{"Config", "spec: {forge: {type: svn}}", false},
		{"Config", "spec: {windows: [{from: 2026-12-23, overridable: false}]}", true},
		{"Control", "spec: {paused: false}", true},
		{"Control", "spec: {retry: {release: latest, attempt: 2}}", false},
		{"Rejection", "", true},
		{"Promotion", "", false},
		{"Pipeline", "spec: {}", false},
		{"Pipeline", "spec: {defaults: {soak: 1d12h, promotion: auto}, stages: [{name: a, clusters: [a], soak: null, promotion: null}]}", true},
		{"Pipeline", "spec: {defaults: {name: a}, stages: [{name: a, clusters: [a]}]}", false},
		{"Pipeline", stage("tolerate: 10%, soak: 0, timeout: 1h 30m"), true},
		{"Pipeline", stage("tolerate: some"), false},
		{"Pipeline", stage("soak: 30"), false},
		{"Pipeline", stage("sock: 30m"), false},
		{"Pipeline", stage("promotion: manual"), false},
		{"Pipeline", stage("argocd: {project: [a]}"), false},
	} {
		repository := fstest.MapFS{
			"sluice/" + files["Cluster"]:  {Data: []byte(header("Cluster"))},
			"sluice/" + files["Pipeline"]: {Data: []byte(header("Pipeline") + stage(""))},
		}
		text := header(c.kind) + c.rest
		repository["sluice/"+files[c.kind]] = &fstest.MapFile{Data: []byte(text)}
		problems := spec.Load(repository, "sluice").Problems
		loads := !slices.ContainsFunc(problems, func(p spec.Problem) bool { return !p.Warning })
		if err := check(t, c.kind, text); loads != c.valid || (err == nil) != c.valid {
			t.Errorf("%s %s: want valid=%v; the loader says %v, and the schema %v", c.kind, c.rest, c.valid, problems, err)
		}
	}
}

func TestEveryFieldIsDescribed(t *testing.T) {
	known := readFacts(t)
	for _, kind := range kinds {
		root := known.document(kind)
		root.Definitions[kind.Name()] = root.Properties["spec"]
		for owner, object := range root.Definitions {
			for name, field := range object.Properties {
				if field.Description == "" {
					t.Errorf("%s.%s has no comment in package spec, so editors can say nothing of it", owner, name)
				}
			}
		}
	}
}
