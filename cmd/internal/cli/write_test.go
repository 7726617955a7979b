package cli

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"sluice.dev/sluice/gitstate"
	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
)

func TestPromote(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sluice(1, "promote shop prod").says("has cut none yet")
	r1 := w.deploy("dev", w.cut(1), status.Verifying)
	w.sluice(1, "promote shop prod").says("dev is verifying")

	pushes := w.server.Pushes()
	dry := w.sluice(0, "promote shop prod r1 --dry-run").says("warning: r1 will wait", "has not passed dev")
	if dry.stdout != string(must(spec.Promotion{Release: r1}.Marshal())) || w.server.Pushes() != pushes {
		t.Errorf("a dry run pushed, or printed more than the file:\n%s", dry.stdout)
	}
	w.deploy("dev", r1, status.Passed)
	w.sluice(0, "promote shop prod").says("pushed branch sluice/promote/shop/prod/r1", "Merge it into main").omits("warning")
	w.sluice(0, "promote shop prod").says("the same change is waiting")
	w.sluice(0, "promote shop prod --push --reason", "it is time")
	contains(t, must(w.repo.Bare("log", "-1", "main")), "Promote shop/prod to r1", "Reason: it is time")
	w.sluice(0, "promote shop prod --push").says("Nothing to change")
}

func TestAFailureFurtherUpIsNamed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.commit(pipelineFile, strings.Replace(w.files[pipelineFile], "- name: prod\n      after: [dev]",
		"- {name: review, after: [dev], gate: true, promotion: auto}\n    - name: prod\n      after: [review]", 1))
	w.deploy("dev", w.cut(1), status.Failed)
	w.sluice(1, "why shop prod").says("r1 (api 1.1.0) has failed shop/dev")
	w.sluice(1, "promote shop prod").says("r1 (api 1.1.0) has failed shop/dev")
	w.sluice(0, "promote shop prod r1 --override incident --dry-run").says("warning: the override ignores a failure")
}

func TestHotfix(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.passed(1, "dev", "prod")
	digest := must(w.registry.Push("api", "1.1.1"))
	must(w.registry.Push("api", "1.1.2"))
	w.sluice(2, "promote shop prod --set api=9.9.9").says("9.9.9")
	w.sluice(0, "promote shop prod --set api=1.1.1").says("sluice/promote/shop/prod/r1.1", "will wait")
	w.sluice(0, "promote shop prod --set api=1.1.2 --dry-run").says("name: r1.2")
	w.sluice(0, "promote shop prod --set api=1.1.1 --push --override incident --skip-waves").omits("will wait")
	contains(t, w.onMain(promotionFile), "name: r1.1", digest, "override: incident", "skipWaves: true")
	w.sluice(1, "promote shop prod").says("none is newer than r1.1")

	w.commit("apps/shop/notes.txt", "new")
	w.sluice(0, "promote shop prod --dry-run --manifests", w.head[:8]).says("name: r1.2", w.head, "1.1.0")
}

func TestReleasesThatOnlyHistoryKnows(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.cut(1)
	r2 := w.cut(2)
	w.report("dev", func(_ *status.Stage, watch *status.Watch) { watch.Releases = watch.Releases[:1] })
	w.sluice(0, "promote shop prod r1 --dry-run").says("1.1.0")

	namesake := r2
	namesake.Manifests.Commit = strings.Repeat("a", 40)
	w.deploy("prod", namesake, status.Passed)
	w.sluice(2, "promote shop prod r2").says("2 different releases are called r2")
	w.sluice(0, "promote shop prod --dry-run", "r2@"+string(r2.ID())[:8]).says(w.head)
}

func TestRollbackAndReject(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sluice(1, "rollback shop prod").says("runs nothing")
	w.passed(1, "dev", "prod")
	w.sluice(1, "rollback shop prod").says("no release before r1")
	r2 := w.passed(2, "dev", "prod")
	w.sluice(0, "rollback shop prod --reject --reason leaks --push").says("back from r2 to r1, and reject r2").omits("will wait")
	contains(t, w.onMain(promotionFile), "name: r1")
	w.sluice(0, "rollback shop prod --reject --push").says("Nothing to change")
	w.sluice(0, "reject shop r2 --artifact api --push")
	contains(t, w.onMain("sluice/pipelines/shop/rejections/r2.yaml"), "reason: leaks", r2.Artifacts["api"].Digest)
	w.sluice(1, "retry shop dev").says("r2 is rejected")
	w.sluice(0, "unpin shop prod --push")
	w.sluice(0, "unpin shop prod --push").says("Nothing to change")
}

func TestControlKeepsItsOtherField(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy("prod", w.passed(1, "dev"), status.Failed)
	w.sluice(0, "resume shop prod").says("Nothing to change")

	// Someone else pauses the stage between the command's read and its push.
	var once sync.Once
	w.server.Wrap(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "git-receive-pack") {
				once.Do(func() { w.commit(controlFile, document("Control", "spec: {paused: move}\n")) })
			}
			next.ServeHTTP(rw, r)
		})
	})
	w.sluice(0, "retry shop prod --push").says("is paused")
	contains(t, w.onMain(controlFile), "paused: move", "attempt: 2")
	w.sluice(0, "pause shop prod").says("Nothing to change")
	w.sluice(0, "resume shop prod --dry-run").says("attempt: 2").omits("paused")

	w.commit(controlFile, document("Control", "spec: {pasued: move}\n"))
	w.sluice(1, "retry shop prod --push").says("mend or delete")
}

func TestClusterAdd(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	file := filepath.Join(t.TempDir(), "my keys", "edge")
	w.sluice(0, "cluster add edge --dry-run --key-file", file).says("kind: Cluster")
	if _, err := os.Stat(file); err == nil {
		t.Error("a dry run made a key")
	}
	w.sluice(0, "cluster add edge --label tier=edge --push --key-file", file).
		says("sluice controller --repo " + w.repo.URL + " --cluster edge --key-file '" + file + "'").omits("PRIVATE")
	public := must(gitstate.ParseKey(must(os.ReadFile(file)))).Public()
	if mode := must(os.Stat(file)).Mode(); mode != 0o600 || w.onMain("sluice/clusters/edge.pub") != public {
		t.Errorf("the key has mode %v, or is not the enrolled one", mode)
	}
	w.sluice(0, "cluster add edge --push --key-file", file).says("Nothing to change")
	w.sluice(1, "cluster add other --key-file", file).says("is the key of cluster edge")
	w.sluice(1, "cluster add dev").says("exists and has a key")
	w.sluice(2, "cluster add Edge_1").says("not a valid name")
	w.sluice(2, "cluster add other --key-file", filepath.Join(w.repo.Clone, "README.md")).says("never overwritten")
	w.sluice(0, "cluster add other").says("pushed branch sluice/cluster/other", "sluice/keys/other-")
	w.sluice(0, "cluster list").says("edge", "tier=edge", "Missing")
}

func TestClusterEnroll(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sluice(1, "cluster enroll edge --fingerprint SHA256:x").says("no branch sluice/status/edge")
	for _, name := range []string{"edge", "dev"} {
		key := w.newCluster(name)
		w.report(name, func(*status.Stage, *status.Watch) {})
		w.sluice(1, "cluster enroll --push --fingerprint SHA256:x", name).says("nothing was enrolled")
		w.sluice(0, "cluster enroll --push --fingerprint", must(gitstate.Fingerprint(key.Public())), name)
		file := "sluice/clusters/" + name + ".pub"
		contains(t, w.onMain(file), w.files[file]+key.Public())
	}
	if trusted := strings.Count(w.sluice(0, "cluster list -o json").stdout, `"Trusted"`); trusted != 2 {
		t.Errorf("%d clusters are trusted, want 2", trusted)
	}
}
