package spec

import "time"

// Closure is why no deployment may start now.
type Closure struct {
	Window Window
	// Until is when all levels are next open. It is zero if that is never, or unknown.
	Until time.Time
}

// The search for an opening gives up after about a week of steps by the minute, or 600 longer ones.
const (
	searchBudget = 12_000
	longStepCost = 20
)

// Closed says whether the windows of any level keep a cluster with these labels
// from deploying. With override, only windows that are not overridable can.
// A window that makes no sense is closed.
func Closed(now time.Time, labels map[string]string, override bool, levels ...[]Window) (Closure, bool) {
	at := now.UTC()
	first, until := closedAt(at, labels, override, levels)
	if first == nil {
		return Closure{}, false
	}
	for budget := searchBudget; budget > 0 && !until.IsZero(); budget-- {
		if until.Sub(at) >= time.Hour {
			budget -= longStepCost
		}
		at = until
		var still *Window
		if still, until = closedAt(at, labels, override, levels); still == nil {
			return Closure{Window: *first, Until: at}, true
		}
	}
	return Closure{Window: *first}, true
}

// closedAt gives a window that blocks at t, and the earliest time at which it might not. That is zero for never.
func closedAt(t time.Time, labels map[string]string, override bool, levels [][]Window) (*Window, time.Time) {
	var blocker *Window
	var opens time.Time
	for _, level := range levels {
		var allow allowance
		for i := range level {
			w := &level[i]
			if w.ClusterSelector != nil && !w.ClusterSelector.Matches(labels) {
				continue
			}
			binding := !override || w.Overridable != nil && !*w.Overridable
			if !binding && w.Allow == "" {
				continue
			}
			times, err := w.times()
			if err != nil {
				return w, time.Time{}
			}
			if w.Allow != "" {
				allow.add(w, binding, times.starts.next(t.Add(-w.Duration)))
			} else if end, active := times.activeUntil(t); active {
				return w, end
			}
		}
		if blocker == nil && allow.binding != nil && (allow.start.IsZero() || allow.start.After(t)) {
			blocker, opens = allow.binding, allow.start
		}
	}
	return blocker, opens
}

// allowance sums up a level's allow windows. Those that an override lifts can
// still open the level, or an override would close what is open without it.
type allowance struct {
	// binding is the window to blame, and bindingStart its next start.
	binding      *Window
	bindingStart time.Time
	// start is the earliest start of a period that has not ended.
	start time.Time
}

func (a *allowance) add(w *Window, binding bool, start time.Time) {
	if a.start.IsZero() || !start.IsZero() && start.Before(a.start) {
		a.start = start
	}
	if binding && (a.binding == nil || start.Before(a.bindingStart)) {
		a.binding, a.bindingStart = w, start
	}
}

// activeUntil says whether a deny or dated window covers t, and gives a time up to which it goes on.
func (w *windowTimes) activeUntil(t time.Time) (time.Time, bool) {
	if w.starts == nil {
		return w.until, !t.Before(w.from) && (w.until.IsZero() || t.Before(w.until))
	}
	start := w.starts.next(t.Add(-w.duration))
	if start.IsZero() || start.After(t) {
		return time.Time{}, false
	}
	// Where periods overlap, a later start takes the search much further.
	if later := w.starts.next(start.Add(t.Sub(start) / 2)); !later.IsZero() && !later.After(t) {
		start = later
	}
	return start.Add(w.duration), true
}
