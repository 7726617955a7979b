package notify

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"sluice.dev/sluice/gitstate/status"
)

// The bounds of the queue, which all targets share. Its oldest events go first, so only a target that is behind loses any.
const (
	maxAge    = 24 * time.Hour
	maxQueued = 1000
	// maxQueuedBytes keeps the ledger inside one Secret.
	maxQueuedBytes = 700 << 10
)

// Ledger is what outlives a restart. Marks and queue are stored in one piece,
// so an event is either queued or still to be found in the facts.
type Ledger struct {
	// Since is when the ledger began. What happened before is not told.
	Since   time.Time             `json:"since"`
	Stages  map[string]*stageMark `json:"stages"`
	Watches map[string]*watchMark `json:"watches"`
	Queue   []*entry              `json:"queue,omitempty"`
}

// entry is an event and the targets that have yet to get it.
type entry struct {
	Event Event    `json:"event"`
	To    []string `json:"to"`
	size  int
}

func newLedger(facts *status.Cluster, now time.Time) *Ledger {
	l := &Ledger{Since: now, Stages: map[string]*stageMark{}, Watches: map[string]*watchMark{}}
	l.advance(&status.Cluster{}, facts, now)
	return l
}

// advance moves all marks. It skips what is shared with the facts that it saw before.
func (l *Ledger) advance(before, facts *status.Cluster, now time.Time) (events []Event) {
	for pipeline, watch := range facts.Watches {
		if before.Watches[pipeline] == watch {
			continue
		}
		for _, event := range markOf(l.Watches, pipeline).advance(watch, now) {
			event.Pipeline = pipeline
			events = append(events, event)
		}
	}
	// A stage that has deployed nothing has no facts left once its hold is lifted.
	stages := map[status.StageKey]*status.Stage{}
	for key := range before.Stages {
		stages[key] = &status.Stage{}
	}
	maps.Copy(stages, facts.Stages)
	for key, stage := range stages {
		if before.Stages[key] == stage {
			continue
		}
		for _, event := range markOf(l.Stages, key.String()).advance(stage, now) {
			event.Pipeline, event.Stage = key.Pipeline, key.Stage
			events = append(events, event)
		}
	}
	// Times are too coarse to sort by, but a release is cut, then deployed, then proposed.
	order := map[Kind]int{ReleaseCut: -1, PullRequestOpened: 1}
	slices.SortStableFunc(events, func(a, b Event) int { return order[a.Kind] - order[b.Kind] })
	return slices.DeleteFunc(events, func(event Event) bool { return event.Time.Before(l.Since) })
}

func markOf[M any](marks map[string]*M, key string) *M {
	if marks[key] == nil {
		marks[key] = new(M)
	}
	return marks[key]
}

// next gives the oldest entry that waits for a target, or nil.
func (l *Ledger) next(target string) *entry {
	for _, e := range l.Queue {
		if slices.Contains(e.To, target) {
			return e
		}
	}
	return nil
}

// strike takes targets off entries, and says whether there were any.
func (l *Ledger) strike(done func(e *entry, target string) bool) (struck bool) {
	l.Queue = slices.DeleteFunc(l.Queue, func(e *entry) bool {
		before := len(e.To)
		e.To = slices.DeleteFunc(e.To, func(target string) bool { return done(e, target) })
		struck = struck || len(e.To) < before
		return len(e.To) == 0
	})
	return struck
}

// trim enforces the bounds, and counts what each target loses.
func (l *Ledger) trim(now time.Time) map[string]int {
	lost, over := map[string]int{}, map[*entry]bool{}
	count, size := 0, 0
	for _, e := range slices.Backward(l.Queue) {
		if e.size == 0 {
			text, _ := json.Marshal(e) // Plain fields cannot fail.
			e.size = len(text)
		}
		if count, size = count+1, size+e.size; count > maxQueued || size > maxQueuedBytes || now.Sub(e.Event.Time) > maxAge {
			over[e] = true
		}
	}
	l.strike(func(e *entry, target string) bool {
		if over[e] {
			lost[target]++
		}
		return over[e]
	})
	return lost
}
