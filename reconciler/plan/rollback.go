package plan

import (
	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
)

// Standby is the part of a Decision that stays true while Git cannot be read.
type Standby struct {
	// Rollback says that the stage rolls back on failure.
	Rollback bool `json:"rollback,omitempty"`
	// Fallback is the release to return to from the running one, if there is any.
	Fallback *spec.Release `json:"fallback,omitempty"`
}

// Offline decides from a cluster's own account alone. It can only go back: by a
// hold, or from a release that has failed on this very cluster.
func Offline(facts *status.Stage, standby Standby) Decision {
	d := Decision{Action: Continue, Facts: facts, Standby: standby}
	current := facts.Current()
	if current == nil || standby.Fallback == nil || standby.Fallback.Compare(current.Release) >= 0 {
		return d
	}
	m := newMember(nil, facts, nil)
	d.Next = status.Deployment{Release: *standby.Fallback, Attempt: m.attempt(*standby.Fallback), Wave: current.Wave, WaveSize: current.WaveSize}
	switch {
	case facts.Hold != nil && facts.Hold.Rollback:
		d.Action, d.Next.Cause = Deploy, status.CauseHold
	case facts.Hold == nil && standby.Rollback && m.failedItself():
		d.Action, d.Next.Cause = Deploy, status.CauseFailure
	}
	return d
}

// rollback is rule 12.
func (s *stage) rollback(m *member, fallback *spec.Release) *start {
	if s.OnFailure != spec.FailureRollback || fallback == nil {
		return nil
	}
	r := m.facts.Current().Release
	switch {
	case s.rejectionGate(r) != nil:
		return &start{release: *fallback, cause: status.CauseRejection}
	case m.failedItself():
		return &start{release: *fallback, cause: status.CauseFailure}
	case s.verdict(r).broken && !m.movedByPeers():
		return &start{release: *fallback, cause: status.CausePeerFailure}
	}
	return nil
}

// heldRollback is rule 13.
func (s *stage) heldRollback(m *member, fallback *spec.Release) *start {
	if m.facts.Hold == nil || !m.facts.Hold.Rollback || fallback == nil {
		return nil
	}
	return &start{release: *fallback, cause: status.CauseHold}
}

func (m *member) failedItself() bool {
	current := m.facts.Current()
	return current.Phase == status.Failed && current.Withdrawn != status.WithdrawnReverified
}

// movedByPeers says whether other clusters' reports have caused a rollback since
// a release last passed here or a person last acted.
func (m *member) movedByPeers() bool {
	for _, d := range m.facts.Deployments {
		switch d.Cause {
		case status.CausePeerFailure:
			return true
		case status.CausePromotion, status.CauseRetry, status.CauseRejection, status.CauseHold:
			return false
		case status.CauseAuto:
			if d.Phase == status.Passed {
				return false
			}
		}
	}
	return false
}

// fallback is the newest release before the running one that passed here and is not known to be bad.
func (s *stage) fallback(m *member) *spec.Release {
	for _, d := range m.byRelease() {
		r := d.Release
		if standsPassed(d) && r.Compare(m.facts.Current().Release) < 0 && m.result(r) == d && !s.knownBad(r) {
			return &r
		}
	}
	return nil
}

func (s *stage) knownBad(r spec.Release) bool {
	return s.rejectionGate(r) != nil || s.failedWave(r) >= 0
}
