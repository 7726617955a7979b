package sources

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/reconciler/sources/registrytest"
	"sluice.dev/sluice/templates"
)

func TestMain(m *testing.M) {
	templates.ServeIfWorker()
	os.Exit(m.Run())
}

// must unwraps the result of a fixture's step.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func newFinder(t *testing.T, options Options) *Finder {
	if options.RequestsPerSecond == 0 {
		options.RequestsPerSecond = 10_000
	}
	f := New(options)
	t.Cleanup(f.Close)
	return f
}

// newRegistry holds the given tags of acme/api, and returns a source for them.
func newRegistry(t *testing.T, tags ...string) (*registrytest.Registry, spec.Source) {
	registry := registrytest.Start()
	t.Cleanup(registry.Close)
	for _, tag := range tags {
		must(registry.Push("acme/api", tag))
	}
	return registry, spec.Source{Name: "api", Image: registry.Repository("acme/api")}
}

// intercept lets a handler answer in the registry's place, if it returns true.
func intercept(registry *registrytest.Registry, handle func(http.ResponseWriter, *http.Request) bool) {
	registry.Wrap(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !handle(w, r) {
				next.ServeHTTP(w, r)
			}
		})
	})
}

func pipelineOf(sources ...spec.Source) *spec.Pipeline {
	return &spec.Pipeline{Name: "shop", Sources: sources}
}

func rejecting(p *spec.Pipeline, digests ...string) *spec.Pipeline {
	p.Rejections = map[spec.ReleaseName]spec.Rejection{{Number: 7}: {Digests: digests}}
	return p
}

func wantTag(t *testing.T, d Discovery, source, tag string) spec.Artifact {
	t.Helper()
	if err := d.Err(); err != nil {
		t.Fatal(err)
	}
	if got := d.Artifacts[source].Tag; got != tag {
		t.Fatalf("%s selects %q, want %q", source, got, tag)
	}
	return d.Artifacts[source]
}

func wantProblem(t *testing.T, d Discovery, source, text string) {
	t.Helper()
	if _, selected := d.Artifacts[source]; selected || d.Err() == nil || !strings.Contains(d.Problems[source], text) {
		t.Fatalf("want a problem of %s with %q, got %v and the artifacts %v", source, text, d.Problems, d.Artifacts)
	}
}

func wantSkip(t *testing.T, d Discovery, source, tag, text string) {
	t.Helper()
	for _, skip := range d.Skipped[source] {
		if skip.Tag == tag && skip.Reason != "" && strings.Contains(skip.Reason, text) {
			return
		}
	}
	t.Errorf("want %s skipped because of %q, got %v", tag, text, d.Skipped[source])
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

// chartArchive packages a chart "redis" whose one ConfigMap holds a text.
func chartArchive(version, text string) []byte {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	for _, file := range [][2]string{
		{"redis/Chart.yaml", fmt.Sprintf("apiVersion: v2\nname: redis\nversion: %q\n", version)},
		{"redis/templates/config.yaml", configMap(text)},
	} {
		check(files.WriteHeader(&tar.Header{Name: file[0], Mode: 0o644, Size: int64(len(file[1]))}))
		must(files.Write([]byte(file[1])))
	}
	check(files.Close())
	check(zipped.Close())
	return archive.Bytes()
}

func configMap(text string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {text: %q}\n", text)
}
