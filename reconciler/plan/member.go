package plan

import (
	"slices"
	"sort"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
)

// member is one cluster of a stage, and what its account says of each release.
type member struct {
	cluster *spec.Cluster
	facts   *status.Stage
	retry   *spec.Retry
	wave    int

	// sorted holds the deployments by release, newest first, and then latest first.
	sorted []*status.Deployment
}

func newMember(cluster *spec.Cluster, facts *status.Stage, retry *spec.Retry) *member {
	if facts == nil {
		facts = &status.Stage{}
	}
	return &member{cluster: cluster, facts: facts, retry: retry}
}

func (m *member) name() string { return m.cluster.Name }

func (m *member) runs(r spec.Release) bool {
	current := m.facts.Current()
	return current != nil && current.Release.Same(r)
}

func (m *member) byRelease() []*status.Deployment {
	if m.sorted == nil {
		m.sorted = make([]*status.Deployment, len(m.facts.Deployments))
		for i := range m.sorted {
			m.sorted[i] = &m.facts.Deployments[i]
		}
		slices.SortStableFunc(m.sorted, func(a, b *status.Deployment) int { return b.Release.Compare(a.Release) })
	}
	return m.sorted
}

// deployments lists all of a release's deployments, latest first. The slice is shared.
func (m *member) deployments(r spec.Release) []*status.Deployment {
	all := m.byRelease()
	start := sort.Search(len(all), func(i int) bool { return all[i].Release.Name.Compare(r.Name) <= 0 })
	for start < len(all) && all[start].Release.Name == r.Name && !all[start].Release.Same(r) {
		start++
	}
	end := min(start+1, len(all))
	if start == end || all[start].Release.Name != r.Name {
		return nil
	}
	for end < len(all) && all[end].Release.Same(r) {
		end++
	}
	return all[start:end]
}

// attempt is the number that a deployment of the release would carry now.
func (m *member) attempt(r spec.Release) int { return m.attemptAfter(r, m.deployments(r)) }

func (m *member) attemptAfter(r spec.Release, earlier []*status.Deployment) int {
	attempt := 1
	if m.retry != nil && m.retry.Release == r.Name {
		attempt = m.retry.Attempt
	}
	for _, d := range earlier {
		attempt = max(attempt, d.Attempt)
	}
	return attempt
}

// remembered leaves out what a retry has forgotten (rule 8). A cluster that had passed the
// release and moved on keeps its pass, also when a rollback brings it back: it does not retry.
func (m *member) remembered(r spec.Release) []*status.Deployment {
	all := m.deployments(r)
	attempt := m.attemptAfter(r, all)
	if d := first(all, isVerified); d != nil && d.Attempt < attempt && standsPassed(d) && (!m.runs(r) || all[0].Attempt == attempt) {
		attempt = d.Attempt
	}
	if end := slices.IndexFunc(all, func(d *status.Deployment) bool { return d.Attempt < attempt }); end >= 0 {
		return all[:end]
	}
	return all
}

func first(all []*status.Deployment, match func(*status.Deployment) bool) *status.Deployment {
	if index := slices.IndexFunc(all, match); index >= 0 {
		return all[index]
	}
	return nil
}

// isVerified says whether a deployment is of the kind that is verified, as all but rollbacks are.
func isVerified(d *status.Deployment) bool { return !d.Cause.IsRollback() }

func standsPassed(d *status.Deployment) bool { return d.Phase == status.Passed && d.Withdrawn == "" }

func (m *member) started(r spec.Release) bool { return len(m.remembered(r)) > 0 }

func (m *member) latest(r spec.Release, match func(*status.Deployment) bool) *status.Deployment {
	return first(m.remembered(r), match)
}

// result is the release's last deployment that ended in a verdict.
func (m *member) result(r spec.Release) *status.Deployment {
	return m.latest(r, func(d *status.Deployment) bool { return d.Phase == status.Passed || d.Phase == status.Failed })
}

// passes is rules 4 and 6: the release passed here, and the pass is neither suspended nor withdrawn.
func (m *member) passes(r spec.Release) bool {
	if m.runs(r) && (m.facts.Current().Health == status.Degraded || m.facts.Vacant) {
		return false
	}
	d := m.latest(r, isVerified)
	return d != nil && standsPassed(d)
}

// passedOnce ignores what happened after the pass. It is enough for a person to go back to the release.
func (m *member) passedOnce(r spec.Release) bool {
	d := m.result(r)
	return d != nil && d.Phase == status.Passed
}

func (m *member) failure(r spec.Release) *status.Deployment {
	if d := m.result(r); d != nil && d.Phase == status.Failed {
		return d
	}
	return nil
}

func (m *member) rolledBack(r spec.Release) bool {
	return m.latest(r, func(d *status.Deployment) bool { return d.Withdrawn == status.WithdrawnRolledBack }) != nil
}

// takenBack says whether a person's Promotion took the cluster back from the release, or past it.
func (m *member) takenBack(r spec.Release) bool {
	all := m.facts.Deployments
	for i := 1; i < len(all) && !all[i-1].Release.Same(r); i++ {
		to, from := &all[i-1], &all[i]
		if to.Cause == status.CausePromotion && to.Release.Compare(r) < 0 && from.Release.Compare(r) >= 0 && m.started(from.Release) {
			return true
		}
	}
	return false
}

// counts is rule 5: a cluster has no say on releases from before it joined.
func (m *member) counts(r spec.Release) bool {
	return r.Name.Compare(m.facts.First) >= 0 || len(m.deployments(r)) > 0
}

// highest is the newest release that the cluster runs or remembers having started, or nil.
func (m *member) highest() *spec.Release {
	for _, d := range m.byRelease() {
		if m.runs(d.Release) || m.started(d.Release) {
			return &d.Release
		}
	}
	return nil
}
