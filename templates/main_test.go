package templates_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/templates"
)

// renderer is shared, so the tests also show that one render leaves nothing behind for the next.
var renderer *templates.Renderer

func TestMain(m *testing.M) {
	templates.ServeIfWorker()
	renderer = templates.NewRenderer(templates.Limits{Workers: 1})
	code := m.Run()
	renderer.Close()
	os.Exit(code)
}

const (
	digest = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	// atRender starts the errors that have no place of their own.
	atRender = "pipeline.yaml:9: "
	password = "hunter2-hunter2"
)

type files = map[string]string

func toFiles(texts files) spec.Files {
	out := spec.Files{}
	for name, text := range texts {
		out[name] = []byte(text)
	}
	return out
}

// request renders stage dev of pipeline shop, whose manifests are app and shared.
func request(render spec.Render, texts files) templates.Request {
	render.Position = spec.Position{File: "pipeline.yaml", Line: 9}
	return templates.Request{
		Pipeline: &spec.Pipeline{
			Name:      "shop",
			Manifests: []string{"app", "shared"},
			Sources: []spec.Source{
				{Name: "api", Image: "ghcr.io/acme/api"},
				{Name: "cache", Chart: "oci://ghcr.io/acme/charts/cache"},
				{Name: "policy", Git: "https://git.example/policy"},
			},
			Stages: []spec.Stage{{Name: "dev", Render: &render, Position: spec.Position{File: "pipeline.yaml", Line: 7}}},
		},
		Stage: "dev",
		Cluster: &spec.Cluster{
			Name:   "eu",
			Labels: map[string]string{"tier": "prod", "topology.kubernetes.io/region": "west"},
			Vars:   map[string]string{"replicas": "3", "debug": "true", "dns-zone": "eu.example", "hostile": "x\"\n---\nkind: Evil # ${{ stage.name }}"},
		},
		Release: spec.Release{
			Name:      spec.ReleaseName{Number: 42},
			Manifests: spec.Manifests{Commit: "3f9c2a1b"},
			Artifacts: map[string]spec.Artifact{
				"api":      {Repository: "ghcr.io/acme/api", Tag: "1.20", Digest: digest},
				"web-shop": {Tag: "0123456"},
			},
		},
		Files: toFiles(texts),
	}
}

func render(t testing.TB, r templates.Request) *templates.Rendered {
	t.Helper()
	rendered, err := renderer.Render(t.Context(), r)
	if err != nil {
		t.Fatal(err)
	}
	return rendered
}

func asYAML(t *testing.T, rendered *templates.Rendered) string {
	t.Helper()
	text, err := rendered.YAML()
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func wantYAML(t *testing.T, r templates.Request, parts ...string) {
	t.Helper()
	text := asYAML(t, render(t, r))
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("the render lacks %q:\n%s", part, text)
		}
	}
}

// wantProblem checks that the render fails at a place, for a cause, and keeps the password to itself.
func wantProblem(t *testing.T, with *templates.Renderer, r templates.Request, place, cause string) {
	t.Helper()
	_, err := with.Render(t.Context(), r)
	if _, ok := errors.AsType[spec.Problem](err); !ok {
		t.Fatalf("got %v, want a problem", err)
	}
	t.Log(err)
	if text := err.Error(); !strings.HasPrefix(text, place) || !strings.Contains(text, cause) || strings.Contains(text, password) || strings.Contains(text, "\n") {
		t.Errorf("got %q, want one line with %q, then %q, and no password", text, place, cause)
	}
}

func wantObjects(t *testing.T, rendered *templates.Rendered, want ...string) {
	t.Helper()
	var got []string
	for _, object := range rendered.Objects {
		got = append(got, fmt.Sprintf("%s %s/%s", object.GetKind(), object.GetNamespace(), object.GetName()))
	}
	if strings.Join(got, ", ") != strings.Join(want, ", ") {
		t.Errorf("got objects %q, want %q", got, want)
	}
}

func text(object *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, path...)
	return value
}

func object(apiVersion, kind, name string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata:\n  name: %s\n", apiVersion, kind, name)
}

func configMap(name string) string { return object("v1", "ConfigMap", name) }

func crd(kind, scope string) string {
	return object("apiextensions.k8s.io/v1", "CustomResourceDefinition", strings.ToLower(kind)+"s.acme.example") +
		fmt.Sprintf("spec: {group: acme.example, scope: %s, names: {kind: %s}}\n", scope, kind)
}

func documents(texts ...string) string { return strings.Join(texts, "---\n") }

const deployment = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  replicas: 1
  template:
    spec:
      containers:
        - name: api
          image: ghcr.io/acme/api:old
`
