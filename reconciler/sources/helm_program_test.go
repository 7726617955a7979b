package sources

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"sluice.dev/sluice/gitstate/spec"
)

func TestChartsThatHelmItselfPublished(t *testing.T) {
	t.Parallel()
	program, err := exec.LookPath("helm")
	if err != nil {
		t.Fatal("helm is not on PATH; run make test")
	}
	dir := t.TempDir()
	helm := func(args ...string) {
		command := exec.CommandContext(t.Context(), program, args...)
		command.Dir, command.Env = dir, []string{"HOME=" + t.TempDir()}
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("helm %v: %v\n%s", args, err, output)
		}
	}
	registry, _ := newRegistry(t)
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	defer server.Close()
	archive := chartArchive("1.2.3+build.7", "")
	check(os.WriteFile(filepath.Join(dir, "redis-1.2.3+build.7.tgz"), archive, 0o600))
	helm("repo", "index", ".")
	helm("push", "--plain-http", "redis-1.2.3+build.7.tgz", "oci://"+registry.Repository("charts"))

	f := newFinder(t, Options{})
	for _, order := range []spec.Order{"", spec.OrderNewest} {
		p := pipelineOf(
			spec.Source{Name: "classic", Chart: server.URL + "/redis", Order: order},
			spec.Source{Name: "oci", Chart: "oci://" + registry.Repository("charts/redis"), Order: order},
		)
		p.SameTag = []string{"classic", "oci"}
		d := f.Discover(t.Context(), p)
		for name, tag := range map[string]string{"classic": "1.2.3+build.7", "oci": "1.2.3_build.7"} {
			if !bytes.Equal(must(f.Fetch(t.Context(), *p.Source(name), wantTag(t, d, name, tag))).Chart, archive) {
				t.Errorf("%s gave another archive", name)
			}
		}
	}
}
