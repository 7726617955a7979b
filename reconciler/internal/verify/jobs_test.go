package verify_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/internal/verify/verifytest"
)

// gate is a script that counts its starts, and ends when opened. Pods run on this machine.
type gate struct {
	s   *verifytest.Stage
	dir string
}

func newGate(s *verifytest.Stage) gate { return gate{s, s.TempDir()} }

func (g gate) script(first string) string {
	return fmt.Sprintf("%s; echo >> '%s/starts'; until [ -e '%[2]s/open' ]; do sleep 0.2; done", first, g.dir)
}

func (g gate) starts() int {
	data, _ := os.ReadFile(filepath.Join(g.dir, "starts"))
	return len(data)
}

func (g gate) awaitStart() {
	g.s.Eventually("the Job runs", func() bool {
		return strings.Contains(string(g.s.Sync().State), "job-name") && g.starts() > 0 && g.s.Jobs()[0].Status.Ready != nil && *g.s.Jobs()[0].Status.Ready > 0
	})
}

func (g gate) open() { g.s.Must(os.WriteFile(filepath.Join(g.dir, "open"), nil, 0o600)) }

func TestAFailedJobsOutputIsKept(t *testing.T) {
	s := newStage(t)
	actAs(s, "jobs", "pods", "pods/log")
	s.UseSpec("metrics:", job{
		script: "echo checkout returned 500; exit 3", spec: "ttlSecondsAfterFinished: 0",
		pod: "initContainers: [{name: setup, image: registry.invalid/i, command: [echo, seeded]}]",
	}.String())
	s.Expect(status.VerificationFailed, "checkout returned 500", "seeded", "exited with status 3")
	if jobs := s.Jobs(); len(jobs) != 1 || jobs[0].OwnerReferences != nil {
		t.Errorf("Jobs = %v", jobs)
	}
	s.Restart()
	s.Expect(status.VerificationFailed, "checkout returned 500")
}

func TestOutputIsABoundedTail(t *testing.T) {
	s := newStage(t)
	s.UseSpec("metrics:", job{script: "echo first; seq 1000; printf '%0100000d\\377\\n' 0; echo last"}.String())
	output := s.Expect(status.VerificationSuccessful).Metrics[0].Measurements[0].Output
	if len(output) > 17<<10 || !strings.HasPrefix(output, "...0") || !strings.HasSuffix(output, "0?\nlast\n") {
		t.Errorf("%d bytes, from %.20q", len(output), output)
	}
}

func TestOutputOutlivesAPodThatTimesOut(t *testing.T) {
	s := newStage(t)
	s.UseSpec("metrics:", job{script: "echo still waiting; sleep 600", spec: "activeDeadlineSeconds: 20"}.String())
	s.Expect(status.VerificationFailed, "still waiting", "deadline")
}

func TestAJobSurvivesARestartAndRunsOnce(t *testing.T) {
	t.Parallel()
	for _, stored := range []bool{true, false} {
		t.Run(fmt.Sprint("state stored: ", stored), func(t *testing.T) {
			s := newStage(t)
			g := newGate(s)
			s.UseSpec("metrics:", job{script: g.script("echo hello")}.String())
			g.awaitStart()
			s.Restart()
			if !stored {
				s.Request.State = nil
			}
			g.open()
			s.Expect(status.VerificationSuccessful, "hello")
			if g.starts() != 1 || len(s.Jobs()) != 1 {
				t.Errorf("%d starts, %d Jobs", g.starts(), len(s.Jobs()))
			}
		})
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestLostAnswersNeitherDecideNorRepeatAJob(t *testing.T) {
	s := newStage(t)
	var seen sync.Map
	s.Request.Config = rest.CopyConfig(cluster.Config)
	s.Request.Config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			response, err := next.RoundTrip(r)
			count, _ := seen.LoadOrStore(r.Method+r.URL.Path, new(atomic.Int32))
			if err == nil && !strings.HasSuffix(r.URL.Path, "/log") && count.(*atomic.Int32).Add(1) <= 2 {
				response.Body.Close()
				return nil, errors.New("the answer was lost")
			}
			return response, err
		})
	})
	s.Secret("creds", map[string]string{"token": "t0ken"})
	s.UseSpec(tokenArg, "metrics:", job{script: "echo done", metric: "consecutiveErrorLimit: 0"}.String())
	if s.Expect(status.VerificationSuccessful, "done"); len(s.Jobs()) != 1 {
		t.Errorf("%d Jobs", len(s.Jobs()))
	}
}

func TestStopEndsTheJob(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"while running", "after a restart", "with nothing stored"} {
		t.Run(when, func(t *testing.T) {
			s := newStage(t)
			g := newGate(s)
			s.UseSpec("metrics:", job{script: g.script("echo so far")}.String())
			g.awaitStart()
			if when != "while running" {
				s.Restart()
			}
			want := []string{"so far"}
			if when == "with nothing stored" {
				s.Request.State, s.Request.Run, want = nil, nil, nil
			}
			if phase := s.Stop().Summary.Phase; phase != status.VerificationAborted || len(s.Jobs()) != 0 {
				t.Errorf("phase %s, %d Jobs", phase, len(s.Jobs()))
			}
			s.Expect(status.VerificationAborted, want...)
			s.Restart()
			if s.Expect(status.VerificationAborted); len(s.Jobs()) != 0 {
				t.Error("the Job came back")
			}
		})
	}
}

func TestForgettingAnUnfinishedRunEndsItsJob(t *testing.T) {
	s := newStage(t)
	g := newGate(s)
	s.UseSpec("metrics:", job{script: g.script("true")}.String())
	g.awaitStart()
	if s.Must(s.Verifier().Forget(t.Context(), s.Request)); len(s.Jobs()) != 0 {
		t.Error("the Job is still there")
	}
}

func TestAFailedMetricStopsTheOthersJobs(t *testing.T) {
	s := newStage(t)
	s.UseSpec("metrics:", job{script: "sleep 600"}.String(), web("a", serve(t, answer(`{"ok": false}`)).URL))
	progress := s.Expect(status.VerificationFailed)
	if phase := progress.Summary.Metrics[1].Phase; phase != status.VerificationAborted || len(s.Jobs()) != 0 {
		t.Errorf("the Job's metric is %s, with %d Jobs", phase, len(s.Jobs()))
	}
}

func TestAJobThatCannotStartIsAnError(t *testing.T) {
	t.Parallel()
	t.Cleanup(cluster.FailPulls("unpullable"))
	for want, j := range map[string]job{
		"cannot be scheduled":        {pod: "nodeSelector: {gpu: none}"},
		"waits with":                 {name: "unpullable"},
		"CreateContainerConfigError": {container: "envFrom: [{secretRef: {name: absent}}]"},
		"has no Pod":                 {pod: "serviceAccountName: absent"},
	} {
		t.Run(want, func(t *testing.T) {
			s := newStage(t)
			s.Options.JobDeadline = 10 * time.Second
			s.UseSpec("metrics:", j.String())
			progress := s.Expect(status.VerificationError, "did not start within 10s")
			if !strings.Contains(progress.Summary.Message, want) || len(s.Jobs()) != 0 {
				t.Errorf("%d Jobs, message %q", len(s.Jobs()), progress.Summary.Message)
			}
		})
	}
}

func TestADryRunJobThatCannotStartDecidesNothing(t *testing.T) {
	s := newStage(t)
	s.Options.JobDeadline = 5 * time.Second
	s.UseSpec("dryRun: [{metricName: smoke}]", "metrics:", job{pod: "nodeSelector: {gpu: none}"}.String(), web("a", serve(t, answer(`{"ok": true}`)).URL))
	s.Expect(status.VerificationSuccessful, "did not start")
}

func TestTheDeadlineSparesAJobThatWorks(t *testing.T) {
	s := newStage(t)
	s.Options.JobDeadline = 10 * time.Second
	s.UseSpec("metrics:",
		job{name: "long", script: "sleep 13"}.String(),
		job{name: "late", script: "true", pod: "initContainers: [{name: setup, image: registry.invalid/i, command: [sleep, '13']}]"}.String())
	s.Expect(status.VerificationSuccessful)
}

func TestTheDeadlineDoesNotGoByTheAPIServersClock(t *testing.T) {
	s := newStage(t)
	var looks atomic.Int32
	s.Request.Config = rest.CopyConfig(cluster.Config)
	s.Request.Config.AcceptContentTypes, s.Request.Config.ContentType = "application/json", "application/json"
	s.Request.Config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			response, err := next.RoundTrip(r)
			if err != nil {
				return nil, err
			}
			if strings.HasSuffix(r.URL.Path, "/pods") {
				looks.Add(1)
			}
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			early := *response
			early.Body = io.NopCloser(bytes.NewReader(inTheYear(2001, body)))
			return &early, err
		})
	})
	s.UseSpec("metrics:", job{script: "true", pod: "serviceAccountName: late"}.String())
	s.Eventually("the Job has been seen waiting", func() bool { return s.Sync().Summary.Phase.Done() || looks.Load() > 2 })
	s.Must(cluster.Client.Create(s.Context(), &corev1.ServiceAccount{ObjectMeta: s.Meta("late")}))
	s.Expect(status.VerificationSuccessful)
}

func TestJobsAreMadeAsTheGivenIdentity(t *testing.T) {
	s := newStage(t)
	actAs(s)
	s.UseSpec("metrics:", job{script: "true", metric: "consecutiveErrorLimit: 0"}.String())
	s.Expect(status.VerificationError, "forbidden")
	s.Must(s.Verifier().Forget(t.Context(), s.Request))
}

func TestOnlyTheLastRunsKeepTheirJobs(t *testing.T) {
	s := newStage(t)
	var ids []string
	for _, stage := range []string{"other", "dev", "dev", "dev", "dev", "dev"} {
		s.Request.Key.Stage = stage
		s.UseSpec("metrics:", job{script: "sleep 1"}.String())
		s.Expect(status.VerificationSuccessful)
		s.Must(s.Verifier().Forget(t.Context(), s.Request))
		ids = append(ids, s.Request.ID)
	}
	left := verifytest.Text(s.Jobs())
	for i, want := range []bool{true, false, false, true, true, true} {
		if strings.Contains(left, ids[i]) != want {
			t.Errorf("the Job of run %d is kept: %t", i, !want)
		}
	}
}

func TestALongRunKeepsTenJobs(t *testing.T) {
	s := newStage(t)
	s.UseSpec("measurementRetention: [{metricName: smoke, limit: 2}]", "metrics:", job{script: "true", metric: "count: 12, interval: 0s"}.String())
	if s.Expect(status.VerificationSuccessful, `"successful":12`); len(s.Jobs()) != 10 {
		t.Errorf("%d Jobs", len(s.Jobs()))
	}
}
