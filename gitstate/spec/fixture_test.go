package spec

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

const (
	shopFolder = "sluice/pipelines/shop/"
	shopFile   = shopFolder + "pipeline.yaml"
	devFile    = "sluice/clusters/dev.yaml"
	configFile = "sluice/config.yaml"
	someKey    = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f"
)

var (
	someCommit = strings.Repeat("3f9c2", 8)
	someDigest = "sha256:" + strings.Repeat("ab", 32)

	exceptPositions = cmp.Options{cmpopts.IgnoreTypes(Position{}), cmpopts.IgnoreUnexported(Definitions{})}
)

// fileOf gives a file whose spec starts on line 4.
func fileOf(kind, spec string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nspec:\n  %s\n", APIVersion, kind, strings.ReplaceAll(spec, "\n", "\n  "))
}

// withStage gives a pipeline whose only stage has more fields, from line 8.
func withStage(fields string) string {
	return fileOf("Pipeline", "manifests: [apps]\nstages:\n- name: dev\n  clusters: [dev]\n  "+strings.ReplaceAll(fields, "\n", "\n  "))
}

// withSpec gives a pipeline with more fields, from line 5.
func withSpec(fields string) string {
	return fileOf("Pipeline", "stages: [{name: dev, clusters: [dev]}]\n"+fields)
}

func promotionOf(extra string) string {
	return fileOf("Promotion", "release: {name: r1, manifests: {commit: "+someCommit+"}}\n"+extra)
}

// repository is a small valid one with some files added or replaced.
func repository(files map[string]string) fstest.MapFS {
	fsys := fstest.MapFS{
		devFile:                     {Data: []byte(fileOf("Cluster", ""))},
		"sluice/clusters/prod.yaml": {Data: []byte(fileOf("Cluster", ""))},
		shopFile:                    {Data: []byte(fileOf("Pipeline", "stages:\n- {name: dev, clusters: [dev]}\n- {name: prod, after: [dev], clusters: [prod]}"))},
	}
	for name, content := range files {
		fsys[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return fsys
}

func loadWith(name, content string) *Definitions {
	return Load(repository(map[string]string{name: content}), DefaultPath)
}

func validPipeline(t *testing.T, content string) *Pipeline {
	t.Helper()
	defs := loadWith(shopFile, content)
	if errs := errorsOf(defs.Problems); len(errs) > 0 {
		t.Fatalf("unexpected errors: %v", errs)
	}
	return defs.Pipelines["shop"]
}

// wantProblem expects exactly one problem, whose text starts with the place and contains the cause.
func wantProblem(t *testing.T, problems []Problem, place, cause string) {
	t.Helper()
	if len(problems) != 1 || !strings.HasPrefix(problems[0].Error(), place+": ") || !strings.Contains(problems[0].Error(), cause) {
		t.Errorf("want one problem at %s with %q, got %q", place, cause, problems)
	}
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, exceptPositions); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}
