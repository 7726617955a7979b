package sources

import (
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"sluice.dev/sluice/gitstate/gittest"
	"sluice.dev/sluice/gitstate/spec"
)

func TestABranchChangesOnlyWithItsPaths(t *testing.T) {
	t.Parallel()
	repo := must(gittest.New(t).Create("policy"))
	first := must(repo.Commit("Add rules", map[string]string{"rules/a.yaml": "one", "README.md": "one"}))
	source := spec.Source{Name: "policy", Git: repo.URL, Branch: "main", Paths: []string{"rules"}}
	f := newFinder(t, Options{CacheDir: t.TempDir()})
	must(repo.Commit("Reword", map[string]string{"README.md": "two"}))
	from := wantTag(t, f.Discover(t.Context(), pipelineOf(source)), "policy", "main")

	second := must(repo.Commit("Tighten rules", map[string]string{"rules/a.yaml": "two"}))
	to := wantTag(t, f.Discover(t.Context(), pipelineOf(source)), "policy", "main")
	if from.Digest != first || to.Digest != second {
		t.Fatalf("got %s and %s, want %s and %s", from.Digest, to.Digest, first, second)
	}
	wantProblem(t, f.Discover(t.Context(), rejecting(pipelineOf(source), second)), "policy", "rejected")

	// A cluster that only renders has polled nothing.
	files := must(newFinder(t, Options{}).Fetch(t.Context(), source, from)).Files
	if len(files) != 1 || string(files["rules/a.yaml"]) != "one" {
		t.Errorf("got the files %q", slices.Sorted(maps.Keys(files)))
	}
	if commits := must(newFinder(t, Options{}).Log(t.Context(), source, from, to, 10)); len(commits) != 1 || commits[0].Subject != "Tighten rules" {
		t.Errorf("got the commits %+v", commits)
	}
	if got := must(newFinder(t, Options{}).Resolve(t.Context(), source, first)); got != from {
		t.Errorf("got %+v, want %+v", got, from)
	}
	_, err := f.Resolve(t.Context(), source, "missing")
	wantError(t, err, "missing")
}

func TestGitTagsAreSelectedLikeAnyOthers(t *testing.T) {
	t.Parallel()
	repo := must(gittest.New(t).Create("policy"))
	source := spec.Source{Name: "policy", Git: repo.URL}
	f := newFinder(t, Options{})
	must(repo.Commit("Start", map[string]string{"rules.yaml": "start"}))
	wantProblem(t, f.Discover(t.Context(), pipelineOf(source)), "policy", "set branch")

	commits := map[string]string{}
	for _, tag := range []string{"v1.9.0", "v1.10.0", "v2.0.0-rc.1"} {
		commits[tag] = must(repo.Commit("Release "+tag, map[string]string{"rules.yaml": tag}))
		must(repo.Git("tag", "--annotate", "--message", tag, tag))
		must(repo.Git("push", "origin", tag))
	}
	artifact := wantTag(t, f.Discover(t.Context(), pipelineOf(source)), "policy", "v1.10.0")
	if artifact.Digest != commits["v1.10.0"] {
		t.Errorf("got %s, want the tag's commit %s", artifact.Digest, commits["v1.10.0"])
	}
	if got := must(f.Fetch(t.Context(), source, artifact)).Files["rules.yaml"]; string(got) != "v1.10.0" {
		t.Errorf("got the content %q", got)
	}
	wantTag(t, f.Discover(t.Context(), rejecting(pipelineOf(source), artifact.Digest)), "policy", "v1.9.0")
	_, err := f.Resolve(t.Context(), source, "v3.0.0")
	wantError(t, err, "not found")

	time.Sleep(time.Second) // commits have whole seconds
	must(repo.Commit("Go on", map[string]string{"rules.yaml": "later"}))
	must(repo.Git("push", "origin", "HEAD:refs/tags/later"))
	source.Order = spec.OrderNewest
	wantTag(t, f.Discover(t.Context(), pipelineOf(source)), "policy", "later")
}

func TestASlowFirstCloneServesALaterPoll(t *testing.T) {
	t.Parallel()
	server := gittest.New(t)
	repo := must(server.Create("policy"))
	must(repo.Commit("Start", map[string]string{"rules/a.yaml": "start"}))
	var requests atomic.Int32
	server.Wrap(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			time.Sleep(500 * time.Millisecond)
			next.ServeHTTP(w, r)
		})
	})
	p := pipelineOf(spec.Source{Name: "policy", Git: repo.URL, Branch: "main", Paths: []string{"rules"}})
	f := newFinder(t, Options{MaxAge: time.Hour})
	// Only the wait is short, so that a slow machine cannot look like a silent server.
	f.digests.timeout = 100 * time.Millisecond
	wantProblem(t, f.Discover(t.Context(), p), "policy", "no answer in time")
	for deadline := time.Now().Add(time.Minute); f.Discover(t.Context(), p).Err() != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("no answer after %d requests", requests.Load())
		}
	}
}

func TestPrivateGitSources(t *testing.T) {
	t.Parallel()
	server := gittest.New(t, gittest.WithTLS(), gittest.WithToken("hunter2"), gittest.WithSSH())
	repo := must(server.Create("policy"))
	must(repo.Commit("Start", map[string]string{"rules.yaml": "start"}))
	https := spec.Source{Name: "https", Git: repo.URL, Branch: "main"}
	wantProblem(t, newFinder(t, Options{CA: server.CA}).Discover(t.Context(), pipelineOf(https)), "https", "credentials")

	_, credentials, _ := FromSecrets([]corev1.Secret{
		secret("https", "url", server.URL, "username", "ci", "password", "hunter2"),
		secret("ssh", "url", repo.SSHURL, "identity", string(server.SSHKey), "known_hosts", string(server.KnownHosts)),
	})
	p := pipelineOf(https, spec.Source{Name: "ssh", Git: repo.SSHURL, Branch: "main"})
	d := newFinder(t, Options{CA: server.CA, Git: credentials}).Discover(t.Context(), p)
	wantTag(t, d, "https", "main")
	wantTag(t, d, "ssh", "main")
}
