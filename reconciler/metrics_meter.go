package reconciler

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/internal/notify"
	"sluice.dev/sluice/reconciler/plan"
)

// gitOperation is a label's value.
type gitOperation string

const (
	gitPoll gitOperation = "poll"
	gitPush gitOperation = "push"
	gitLogs gitOperation = "logs"
)

// meter holds what a term's metrics need and its records do not say.
type meter struct {
	gitErrors, events *prometheus.CounterVec
	durations         *prometheus.HistogramVec

	mu          sync.Mutex
	succeeded   map[gitOperation]time.Time
	unsent      int
	unsentSince time.Time
	waiting     map[status.StageKey][]status.Reason
}

func newMeter() *meter {
	m := &meter{
		succeeded: map[gitOperation]time.Time{gitPoll: time.Now(), gitPush: time.Now()},
		waiting:   map[status.StageKey][]status.Reason{},
		gitErrors: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "sluice_git_errors_total", Help: "Polls, pushes of status and pushes of logs that failed.",
		}, []string{"operation"}),
		events: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "sluice_events_total", Help: "Things that happened, named as in notifications.",
		}, []string{"event"}),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "sluice_deployment_duration_seconds", Help: "Time from a deployment's start to its first result.",
			Buckets: []float64{5, 15, 30, 60, 120, 300, 600, 1800, 3600, 4 * 3600, 24 * 3600},
		}, []string{"result"}),
	}
	// A counter that first appears at 1 shows no increase.
	for _, operation := range []gitOperation{gitPoll, gitPush, gitLogs} {
		m.gitErrors.WithLabelValues(string(operation))
	}
	for _, kind := range notify.Kinds() {
		m.events.WithLabelValues(string(kind))
	}
	for _, kind := range []notify.Kind{notify.Passed, notify.Failed, notify.Unverified, notify.Interrupted, notify.RolledBack} {
		m.durations.WithLabelValues(string(kind))
	}
	return m
}

// git notes how an operation ended, and hands its error on.
func (m *meter) git(operation gitOperation, err error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil {
		m.gitErrors.WithLabelValues(string(operation)).Inc()
	} else if operation != gitLogs {
		m.succeeded[operation] = time.Now()
	}
	return err
}

func (m *meter) setUnsent(count int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.unsent == 0 {
		m.unsentSince = time.Now()
	}
	m.unsent = count
}

func (m *meter) setWaiting(key status.StageKey, waits []plan.Wait) {
	var reasons []status.Reason
	for _, wait := range waits {
		if !slices.Contains(reasons, wait.Reason) {
			reasons = append(reasons, wait.Reason)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.waiting[key] = reasons; reasons == nil {
		delete(m.waiting, key)
	}
}

func (m *meter) happened(event notify.Event) {
	m.events.WithLabelValues(string(event.Kind)).Inc()
	if event.Took != nil {
		m.durations.WithLabelValues(string(event.Kind)).Observe(event.Took.Seconds())
	}
}
