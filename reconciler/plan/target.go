package plan

import (
	"slices"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
)

// decide takes the first deployment whose gates are open: what a person asks for, then
// a rollback, then a rebuild, then what automation offers, then new settings.
func (s *stage) decide(m *member, d *Decision) {
	current := m.facts.Current()
	fallback := s.fallback(m)
	d.Action = Continue
	d.Standby = Standby{Rollback: s.OnFailure == spec.FailureRollback, Fallback: fallback}

	asked := s.asked(m, d)
	for _, st := range []*start{s.heldRollback(m, fallback), asked, s.rollback(m, fallback), s.rebuild(m, fallback), s.offer(m, d, asked), s.resettle(m)} {
		if st == nil {
			continue
		}
		waits := s.gates(m, *st)
		if st.cause == status.CauseHold {
			waits = slices.DeleteFunc(waits, func(w Wait) bool { return w.Reason == status.ReasonHeld })
		}
		if len(waits) == 0 {
			d.Action, d.Next, d.Waiting = Deploy, s.deployment(m, *st), m.refusal(st.release)
			return
		}
		d.addWaits(waits)
	}
	d.addWaits(s.holdGate(m))
	if current != nil && len(s.rejectionGate(current.Release)) > 0 {
		d.addWaits(s.rejectionGate(current.Release))
		if current.Phase.Busy() {
			d.Action = Interrupt
		}
	}
	if current != nil && len(d.Waiting) == 0 {
		d.addWaits(s.afterFailure(m, d.Target))
	}
}

func (d *Decision) addWaits(waits []Wait) {
	for _, w := range waits {
		if !slices.Contains(d.Waiting, w) {
			d.Waiting = append(d.Waiting, w)
		}
	}
}

// afterFailure explains a cluster that has nothing to do because its newest release failed.
func (s *stage) afterFailure(m *member, target *spec.Release) []Wait {
	if _, pinned := s.p.def.Promotions[s.Name]; !pinned {
		target = m.highest()
	}
	if target == nil || m.failure(*target) == nil && !m.rolledBack(*target) {
		return nil
	}
	if waits := s.rejectionGate(*target); waits != nil {
		return waits
	}
	return s.failureGate(m, *target)
}

func (m *member) refusal(r spec.Release) []Wait {
	if refusal := m.facts.Refusal; refusal != nil && refusal.Release == r.ID() {
		return []Wait{{Reason: refusal.Reason, Message: refusal.Message}}
	}
	return nil
}

func (s *stage) deployment(m *member, st start) status.Deployment {
	d := status.Deployment{
		Release: st.release, Attempt: m.attempt(st.release), Cause: st.cause,
		Wave: m.wave + 1, WaveSize: len(s.waves[m.wave].members),
	}
	if st.promotion != nil {
		d.Override = st.promotion.Override
	}
	return d
}

// asked is the first half of rule 8: a Promotion is the target. It and a retry interrupt at once.
func (s *stage) asked(m *member, d *Decision) *start {
	if promotion, pinned := s.p.def.Promotions[s.Name]; pinned {
		r := promotion.Release
		d.Target = &r
		switch {
		case !m.runs(r):
			return &start{release: r, cause: status.CausePromotion, promotion: &promotion}
		case !m.started(r):
			return &start{release: r, cause: status.CauseRetry, promotion: &promotion}
		}
		return nil
	}
	if current := m.facts.Current(); current != nil && !m.started(current.Release) {
		d.Target = &current.Release
		return &start{release: current.Release, cause: status.CauseRetry}
	}
	return nil
}

// offer is the second half of rule 8, for an auto stage. When the cluster may take nothing,
// it gives the newest release that is on its way, so that the closed gates are reported.
func (s *stage) offer(m *member, d *Decision, asked *start) *start {
	if _, pinned := s.p.def.Promotions[s.Name]; pinned || s.Promotion != spec.PromoteAuto {
		return nil
	}
	current := m.facts.Current()
	if current != nil && asked == nil {
		d.Target = &current.Release
	}
	newer := s.newerThan(m.highest())
	allowed := slices.DeleteFunc(slices.Clone(newer), func(r spec.Release) bool { return m.runs(r) || !s.mayTake(m, r) })
	if current != nil && current.Unfinished() && !s.Supersede && len(s.rejectionGate(current.Release)) == 0 {
		// Rule 9: a cluster finishes what it has started, unless a person retries another release.
		allowed = slices.DeleteFunc(allowed, func(r spec.Release) bool { return m.attempt(r) == 1 || len(m.deployments(r)) == 0 })
		newer = nil
	}
	if len(allowed) > 0 {
		r := s.choose(m, allowed)
		d.Target = &r
		return &start{release: r, cause: status.CauseAuto}
	}
	if len(newer) > 0 && !m.runs(newer[0]) {
		d.addWaits(s.gates(m, start{release: newer[0], cause: status.CauseAuto}))
	}
	return nil
}

// mayTake holds the gates that depend on the release. The others delay every release alike.
func (s *stage) mayTake(m *member, r spec.Release) bool {
	return r.Name.Hotfix == 0 &&
		s.rejectionGate(r) == nil &&
		s.upstreamGate(r) == nil &&
		s.waveGate(m, r) == nil &&
		s.failureGate(m, r) == nil &&
		!s.passedOver(m, r) &&
		s.originGate(m, start{release: r}) == nil
}

// passedOver keeps a wave from walking down through bad releases one cluster at a time: once
// a release has failed there, older ones that none of the wave has started are left alone.
func (s *stage) passedOver(m *member, r spec.Release) bool {
	if slices.ContainsFunc(s.waves[m.wave].members, func(peer *member) bool { return len(peer.deployments(r)) > 0 }) {
		return false
	}
	return slices.ContainsFunc(s.newerThan(&r), func(newer spec.Release) bool { return s.verdict(newer).failedOn[m.wave] != nil })
}

// choose is rule 9. The releases are newest first.
func (s *stage) choose(m *member, releases []spec.Release) spec.Release {
	// A cluster moves on from a release that it refused as soon as there is a newer one.
	if refused := slices.IndexFunc(releases, func(r spec.Release) bool { return m.refusal(r) != nil }); refused >= 0 {
		releases = releases[:max(refused, 1)]
	}
	if len(releases) == 1 || m.facts.Current() == nil {
		return releases[0]
	}
	peers := slices.Clone(s.waves[m.wave].members)
	for _, name := range otherBranches(s.p.def, s.Name) {
		peers = append(peers, s.p.stage(name).members...)
	}
	best, most := releases[0], -1
	for _, r := range releases {
		started := 0
		for _, peer := range peers {
			if peer != m && peer.started(r) {
				started++
			}
		}
		if started > most {
			best, most = r, started
		}
	}
	return best
}

// resettle deploys the running release again when the cluster's vars or labels have changed its render.
func (s *stage) resettle(m *member) *start {
	current := m.facts.Current()
	if current == nil || !m.facts.Outdated || current.Unfinished() {
		return nil
	}
	return &start{release: current.Release, cause: status.CauseSettings}
}

// rebuild fills a vacant cluster with its last release or, if that is a bad one, with the one before.
func (s *stage) rebuild(m *member, fallback *spec.Release) *start {
	current := m.facts.Current()
	if current == nil || !m.facts.Vacant {
		return nil
	}
	if fallback != nil && (s.failureGate(m, current.Release) != nil || s.rejectionGate(current.Release) != nil) {
		return &start{release: *fallback, cause: status.CauseRebuild}
	}
	return &start{release: current.Release, cause: status.CauseRebuild}
}
