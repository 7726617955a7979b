package verify_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sirupsen/logrus"

	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/internal/verify/verifytest"
)

func TestVerdicts(t *testing.T) {
	t.Parallel()
	good, bad := serve(t, answer(`{"ok": true}`)).URL, serve(t, answer(`{"ok": false}`)).URL
	broken := serve(t, http.NotFound).URL
	huge := serve(t, answer(strings.Repeat(" ", 9<<20))).URL
	const dry = "dryRun: [{metricName: b}]"
	for name, c := range map[string]struct {
		spec  []string
		phase status.VerificationPhase
		text  string
	}{
		"pass":                    {[]string{web("a", good)}, status.VerificationSuccessful, `"successful":1`},
		"fail":                    {[]string{web("a", good), web("b", bad)}, status.VerificationFailed, "failed (1)"},
		"error":                   {[]string{web("a", broken)}, status.VerificationError, "404"},
		"inconclusive":            {[]string{web("a", bad, `failureCondition: "false"`)}, status.VerificationInconclusive, "inconclusive (1)"},
		"only tolerated failures": {[]string{web("a", bad, "count: 1, failureLimit: 1")}, status.VerificationFailed, "no successful measurement"},
		"those beside a pass":     {[]string{web("a", good), web("b", bad, "failureLimit: 1")}, status.VerificationFailed, "no successful measurement"},
		"only tolerated doubts":   {[]string{web("a", bad, `failureCondition: "false", inconclusiveLimit: 1`)}, status.VerificationInconclusive, "no successful"},
		"a failed dry run":        {[]string{web("a", good), web("b", bad), dry}, status.VerificationSuccessful, `"dryRun":true`},
		"only a failed dry run":   {[]string{web("b", bad), dry}, status.VerificationInconclusive, "No measurement was successful"},
		"a huge response":         {[]string{web("a", huge)}, status.VerificationError, "larger than 8 MiB"},
		"a missing Secret":        {[]string{web("a", good), tokenArg}, status.VerificationError, `secrets \"creds\" not found`},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			s.UseSpec(append([]string{"metrics:"}, c.spec...)...)
			first := s.Expect(c.phase, c.text)
			s.Restart()
			if again := s.Expect(c.phase, c.text); verifytest.Text(again.Summary) != verifytest.Text(first.Summary) {
				t.Errorf("after a restart: %+v, before: %+v", again.Summary, first.Summary)
			}
		})
	}
}

func TestTheEndIsAnnounced(t *testing.T) {
	s := newStage(t)
	woken := make(chan status.StageKey, 100)
	s.Options.Changed = func(key status.StageKey) { woken <- key }
	s.UseSpec("metrics:", web("a", serve(t, answer(`{"ok": true}`)).URL))
	for !s.Sync().Summary.Phase.Done() {
		if key := <-woken; key != s.Request.Key {
			t.Fatalf("woke %s", key)
		}
	}
}

func TestMeasurementsResumeAfterARestart(t *testing.T) {
	s := newStage(t)
	endpoint := serve(t, answer(`{"ok": true}`))
	s.UseSpec("metrics:", web("a", endpoint.URL, "count: 2, interval: 1h"))
	s.Eventually("one is taken", func() bool { return len(s.Sync().Summary.Metrics) == 1 })
	s.Restart()
	if progress := s.Sync(); progress.Summary.Phase != status.VerificationRunning || progress.Summary.Metrics[0].Successful != 1 {
		t.Errorf("resumed as %+v", progress.Summary)
	}

	// Measurements of one analysis say nothing about another.
	s.Restart()
	id, state := s.Request.ID, s.Request.State
	s.UseSpec("metrics:", web("a", endpoint.URL))
	s.Request.ID, s.Request.State = id, state
	s.Expect(status.VerificationError, "analysis changed")
	if hits := endpoint.hits.Load(); hits != 1 {
		t.Errorf("%d requests", hits)
	}
}

func TestARunDoesNotWaitForAClockThatRanAhead(t *testing.T) {
	s := newStage(t)
	first := make(chan struct{}, 1)
	first <- struct{}{}
	endpoint := serve(t, func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-first:
			answer(`{"ok": true}`)(w, r)
		case <-r.Context().Done():
		}
	})
	s.UseSpec("metrics:", fmt.Sprintf("- {name: a, count: 2, interval: 2s, successCondition: result.ok, provider: {web: {url: %q, timeoutSeconds: 3600}}}", endpoint.URL))
	s.Eventually("one is taken", func() bool { return len(s.Sync().Summary.Metrics) == 1 })
	s.Restart()
	s.Request.State = inTheYear(2100, s.Request.State)
	close(first)
	s.Expect(status.VerificationSuccessful)
}

func inTheYear(year int, text []byte) []byte {
	return regexp.MustCompile(`"\d{4}(-\d\d-\d\dT)`).ReplaceAll(text, fmt.Appendf(nil, `"%d$1`, year))
}

func TestANewRunEarnsNothingFromAnOldOnesState(t *testing.T) {
	s := newStage(t)
	endpoint := serve(t, answer(`{"ok": true}`))
	for i, state := range []func() []byte{func() []byte { return []byte("{damaged") }, func() []byte { return s.Request.State }} {
		old := state()
		s.UseSpec("metrics:", web("a", endpoint.URL))
		s.Request.State = old
		if s.Expect(status.VerificationSuccessful); int(endpoint.hits.Load()) != i+1 {
			t.Errorf("%d requests after %d runs", endpoint.hits.Load(), i+1)
		}
	}
}

func TestASlowEndpointHoldsUpNothingElse(t *testing.T) {
	s := newStage(t)
	slow := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	const waiting = 20
	for range waiting {
		s.UseSpec("metrics:", fmt.Sprintf("- {name: a, provider: {web: {url: %q, timeoutSeconds: 3600}}}", slow.URL))
		s.Sync()
	}
	defer s.Restart()
	s.Eventually("all are waiting", func() bool { return slow.hits.Load() == waiting })
	s.Stop()
	s.Expect(status.VerificationAborted)

	s.UseSpec("metrics:", web("a", serve(t, answer(`{"ok": true}`)).URL))
	s.Expect(status.VerificationSuccessful)
}

// Not parallel: it counts the goroutines of the whole process.
func TestForgetLeavesNoGoroutine(t *testing.T) {
	s := verifytest.New(t, cluster)
	endpoint := httptest.NewUnstartedServer(answer(`{"ok": true}`))
	defer endpoint.Close()
	var open atomic.Int32
	endpoint.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		open.Add(map[http.ConnState]int32{http.StateNew: 1, http.StateClosed: -1}[state])
	}
	endpoint.Start()
	for i := range 30 {
		s.UseSpec("metrics:", web("a", endpoint.URL, fmt.Sprintf("interval: 1h, count: %d", 1+i%2)))
		s.Sync()
		if i%4 == 0 {
			s.Finish()
		}
		s.Must(s.Verifier().Forget(t.Context(), s.Request))
	}
	s.Eventually("the engines are gone", func() bool {
		var stacks bytes.Buffer
		s.Must(pprof.Lookup("goroutine").WriteTo(&stacks, 1))
		return !strings.Contains(stacks.String(), "argo-rollouts") && !strings.Contains(stacks.String(), "verify.(*task)") && open.Load() == 0
	})
	if logrus.StandardLogger().Out != io.Discard {
		t.Error("upstream's log is not discarded")
	}
}

func TestStateAndLogStayBounded(t *testing.T) {
	s := newStage(t)
	url := serve(t, answer(`{"ok": true, "padding": "`+strings.Repeat("é", 100_000)+`"}`)).URL
	s.UseSpec("measurementRetention: [{metricName: a, limit: 1000}]", "metrics:", web("a", url, "count: 60, interval: 0s"))
	progress := s.Expect(status.VerificationSuccessful, `"successful":60`)
	if kept := len(progress.Metrics[0].Measurements); kept != 60 || len(progress.State) > 16<<10 || len(verifytest.Text(progress.Metrics)) > 150<<10 {
		t.Errorf("%d measurements, %d bytes of state, %d of log", kept, len(progress.State), len(verifytest.Text(progress.Metrics)))
	}
}
