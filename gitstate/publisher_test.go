package gitstate_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"sluice.dev/sluice/gitstate"
	"sluice.dev/sluice/gitstate/gittest"
	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
)

// once handles the next request for a service in place of the server.
func (w *world) once(service string, handle func(out http.ResponseWriter, request *http.Request, next http.Handler)) {
	var used atomic.Bool
	w.server.Wrap(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(out http.ResponseWriter, request *http.Request) {
			if strings.HasSuffix(request.URL.Path, service) && !used.Swap(true) {
				handle(out, request, next)
			} else {
				next.ServeHTTP(out, request)
			}
		})
	})
}

func TestAPushIsBelievedOnlyIfItHappened(t *testing.T) {
	w := newWorld(t)
	p, r := w.publisher("dev"), w.reader()
	w.publish(p, 1)

	w.once("git-receive-pack", func(_ http.ResponseWriter, request *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), request)
		panic(http.ErrAbortHandler)
	})
	w.publish(p, 2)
	equal(t, "commits after a lost reply", w.bare("rev-list", "--count", devStatus), "2")

	w.once("git-receive-pack", func(out http.ResponseWriter, _ *http.Request, _ http.Handler) {
		out.Header().Set("Content-Type", "application/x-git-receive-pack-result")
	})
	wantError(t, errorOf(p.Publish(t.Context(), running(3), "")), "ended early")
	w.expect(r, status.Trusted, "r2")

	w.once("git-receive-pack", func(_ http.ResponseWriter, request *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), request)
		w.server.SetDown(true)
		panic(http.ErrAbortHandler)
	})
	wantError(t, errorOf(p.Publish(t.Context(), running(4), "")), "pushing sluice/status/dev")
	w.server.SetDown(false)
	w.expect(r, status.Trusted, "r4")
	w.publish(p, 5)
	w.expect(r, status.Trusted, "r5")
}

func TestARebuiltClusterResumesAboveWhatReadersStored(t *testing.T) {
	w := newWorld(t)
	r, p := w.reader(), w.publisher("dev")
	equal(t, "facts of a new cluster", must(p.Resume(t.Context())), nil)
	for release := 1; release <= 3; release++ {
		w.publish(p, release)
	}
	w.expect(r, status.Trusted, "r3")

	w.bare("update-ref", devStatus, devStatus+"~2")
	w.byHand(nil, "Meddle", map[string]string{"x": "y"})
	owner := w.reader()
	rebuilt := owner.Publisher("dev", w.keys["dev"], 0)
	equal(t, "resumed release", must(rebuilt.Resume(t.Context())).Stages[shopDev].Current().Release.Name.Number, 1)
	equal(t, "intact", rebuilt.Intact(w.read(owner)), false)
	w.publish(rebuilt, 4)
	w.expect(r, status.Trusted, "r4")

	equal(t, "facts under another key", must(w.reader().Publisher("dev", w.keys["prod"], 0).Resume(t.Context())), nil)
	w.bare("update-ref", "-d", devStatus)
	last := w.publish(w.publisher("dev"), 5)
	w.expect(r, status.Trusted, "r5")

	// A crash between a push and storing its number.
	restarted := owner.Publisher("dev", w.keys["dev"], last-1)
	must(restarted.Resume(t.Context()))
	equal(t, "intact after a restart", restarted.Intact(w.read(owner)), true)
	equal(t, "next number", w.publish(restarted, 6), last+1)
}

func TestABranchPutBackBetweenTwoPollsIsNoticed(t *testing.T) {
	w := newWorld(t)
	owner := w.reader()
	p := owner.Publisher("dev", w.keys["dev"], 0)
	none := func(*spec.Definitions) []string { return nil }
	w.publish(p, 1)
	must(owner.Read(t.Context(), none))
	w.publish(p, 2)
	w.bare("update-ref", devStatus, devStatus+"~")
	equal(t, "intact", p.Intact(must(owner.Read(t.Context(), none))), false)
}

func TestADeposedWriterLearnsOfItsRival(t *testing.T) {
	w := newWorld(t)
	old := w.publisher("dev")
	w.publish(w.reader().Publisher("dev", w.keys["dev"], w.publish(old, 1)), 2)
	if _, err := old.Publish(t.Context(), running(1), ""); !errors.Is(err, gitstate.ErrMoved) {
		t.Fatalf("got %v, want ErrMoved", err)
	}
	r := w.reader()
	w.expect(r, status.Trusted, "r2")
	w.publish(old, 3)
	w.expect(r, status.Trusted, "r3")
}

func TestStatusCanLiveInAnotherRepository(t *testing.T) {
	w := newWorld(t)
	other := must(w.server.Create("status"))
	owner := w.reader()
	p := owner.Publisher("dev", w.keys["dev"], 0)
	w.publish(p, 1)
	w.commit("sluice/config.yaml", configText("statusRepository: '"+other.URL+"'"))
	equal(t, "intact after the move", p.Intact(w.read(owner)), false)
	w.publish(p, 2)
	check(p.PublishLogs(t.Context(), []status.Log{{Pipeline: "shop", Stage: "dev"}}))
	equal(t, "branches", must(other.Bare("for-each-ref", "--format=%(refname)")), devLogs+"\n"+devStatus)

	var asked []string
	r := w.open(gitstate.Options{Credentials: credentialsSeen(&asked)})
	w.expect(r, status.Trusted, "r2")
	equal(t, "asked for both", slices.Contains(asked, other.URL) && slices.Contains(asked, w.repo.URL), true)

	w.commit("sluice/config.yaml", configText("statusRepositry: x"))
	w.commit("README.md", "later")
	w.expect(r, status.Trusted, "r2")
	w.publish(w.publisher("dev"), 3)
	w.expect(w.reader(), status.Trusted, "r3")

	// With no valid Config in all history, there is nothing to go by.
	w.bare("update-ref", "refs/heads/main", w.bare("commit-tree", "-m", "Squash", "main^{tree}"))
	wantError(t, errorOf(w.reader().Read(t.Context(), nil)), "sluice/config.yaml:3")
	wantError(t, errorOf(w.publisher("dev").Publish(t.Context(), running(4), "")), "cannot tell which repository")
}

func TestHistoryGoesBackStepByStep(t *testing.T) {
	for name, options := range map[string][]gittest.Option{"v2": nil, "v0 over SSH": {gittest.WithProtocolV0(), gittest.WithSSH()}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, options...)
			p := w.open(gitstate.Options{URL: w.repo.Dir}).Publisher("dev", w.keys["dev"], 0)
			for release := 1; release <= 20; release++ {
				facts := running(release)
				facts.Stages[status.StageKey{Pipeline: "other", Stage: "dev"}] = &status.Stage{}
				if must(p.Publish(t.Context(), facts, "")); release == 10 {
					w.byHand(nil, "Meddle", nil)
				}
			}
			r := w.open(w.access(w.repo.SSHURL))
			s, next := w.read(r), 20
			check(r.History(t.Context(), s, "dev", "shop", func(past gitstate.Past) bool {
				equal(t, "stages", len(past.Cluster.Stages), 1)
				equal(t, "release", past.Cluster.Stages[shopDev].Current().Release.Name.Number, next)
				next--
				return true
			}))
			equal(t, "releases left", next, 0)
			before := w.server.Requests()
			check(r.History(t.Context(), s, "dev", "shop", func(gitstate.Past) bool { return false }))
			equal(t, "requests for the newest", w.server.Requests()-before, 1)
		})
	}
}

func verification(stage string, run int, output string) status.Log {
	return status.Log{
		Pipeline: "shop", Stage: stage, Release: spec.ReleaseName{Number: run}, Run: run, Started: time.Unix(int64(run), 0),
		Metrics: []status.MetricLog{{Measurements: []status.Measurement{{Output: output}}}},
	}
}

func TestLogsKeepTheLastRunsWithinASize(t *testing.T) {
	w := newWorld(t)
	p, r := w.publisher("dev"), w.reader()
	logs := func(stage string) []status.Log {
		return must(r.Logs(t.Context(), w.read(r), "dev", status.StageKey{Pipeline: "shop", Stage: stage}))
	}
	equal(t, "logs at first", len(logs("dev")), 0)
	var batch []status.Log
	for run := 1; run <= 11; run++ {
		batch = append(batch, verification("dev", run, "\tok\n"))
	}
	check(p.PublishLogs(t.Context(), batch))
	// Another process goes on from the branch, and a repeat costs no commit.
	p = w.publisher("dev")
	for range 2 {
		check(p.PublishLogs(t.Context(), []status.Log{verification("big", 12, strings.Repeat("noise ", 200_000)+"the end")}))
	}
	equal(t, "commits", w.bare("rev-list", "--count", devLogs), "2")
	kept := logs("dev")
	equal(t, "kept", fmt.Sprint(len(kept), kept[0].Run, kept[4].Run, kept[0].Metrics[0].Measurements[0].Output), "5 11 7\tok\n")
	big := logs("big")[0]
	output := big.Metrics[0].Measurements[0].Output
	equal(t, "shortened", len(output) < 1<<20 && strings.HasSuffix(output, "the end") && strings.Contains(big.Message, "shortened"), true)

	batch = nil
	for run := 20; run < 40; run++ {
		batch = append(batch, verification(fmt.Sprint("s", run%4), run, strings.Repeat("x", 1_000_000)))
	}
	check(p.PublishLogs(t.Context(), batch))
	equal(t, "runs of a large stage", len(logs("s0")), 4)
	equal(t, "latest run of an old stage", logs("dev")[0].Run, 11)

	w.commit("sluice/clusters/dev.pub", w.keys["prod"].Public())
	wantError(t, errorOf(r.Logs(t.Context(), w.read(r), "dev", shopDev)), "cannot be trusted")
}

func TestANewKeyAdoptsOnlyTheLogsOfAnEnrolledKey(t *testing.T) {
	w := newWorld(t)
	r, next := w.reader(), must(gitstate.NewKey())
	check(w.publisher("dev").PublishLogs(t.Context(), []status.Log{verification("dev", 1, "ok")}))
	adopt := func(enrolled string) ([]status.Log, error) {
		w.commit("sluice/clusters/dev.pub", enrolled+"\n"+next.Public()+"\n")
		check(w.reader().Publisher("dev", next, 0).AdoptLogs(t.Context(), w.read(r)))
		w.commit("sluice/clusters/dev.pub", next.Public()+"\n")
		return r.Logs(t.Context(), w.read(r), "dev", shopDev)
	}
	wantError(t, errorOf(adopt("")), "not enrolled")
	for range 2 {
		equal(t, "logs", len(must(adopt(w.keys["dev"].Public()))), 1)
		equal(t, "commits", w.bare("rev-list", "--count", devLogs), "2")
	}
}

func TestLogsRestartTheirHistoryIfTheForgeAllows(t *testing.T) {
	for deny, commits := range map[string]string{"false": "2", "true": "101"} {
		t.Run("denyNonFastForwards="+deny, func(t *testing.T) {
			w := newWorld(t)
			w.bare("config", "receive.denyNonFastForwards", deny)
			p := w.open(gitstate.Options{URL: w.repo.Dir}).Publisher("dev", w.keys["dev"], 0)
			for run := 1; run <= 101; run++ {
				if run == 100 {
					p = w.publisher("dev")
				}
				check(p.PublishLogs(t.Context(), []status.Log{verification("dev", run, "")}))
			}
			equal(t, "commits", w.bare("rev-list", "--count", devLogs), commits)
			r := w.reader()
			equal(t, "runs", len(must(r.Logs(t.Context(), w.read(r), "dev", shopDev))), 5)
		})
	}
}
