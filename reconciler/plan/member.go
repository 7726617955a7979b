package plan

import (
	"slices"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
)

// member is one cluster of a stage, and what its account says of each release.
type member struct {
	cluster *spec.Cluster
	facts   *status.Stage
	retry   *spec.Retry
	wave    int

	byName map[spec.ReleaseName][]*status.Deployment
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

// deployments lists all of a release's deployments, newest first.
func (m *member) deployments(r spec.Release) []*status.Deployment {
	if m.byName == nil {
		m.byName = map[spec.ReleaseName][]*status.Deployment{}
		for i := range m.facts.Deployments {
			d := &m.facts.Deployments[i]
			m.byName[d.Release.Name] = append(m.byName[d.Release.Name], d)
		}
	}
	return slices.DeleteFunc(slices.Clone(m.byName[r.Name]), func(d *status.Deployment) bool { return !d.Release.Same(r) })
}

// attempt is the number that a deployment of the release would carry now.
func (m *member) attempt(r spec.Release) int {
	attempt := 1
	if m.retry != nil && m.retry.Release == r.Name {
		attempt = m.retry.Attempt
	}
	for _, d := range m.deployments(r) {
		attempt = max(attempt, d.Attempt)
	}
	return attempt
}

// remembered leaves out what a retry has forgotten (rule 8). A cluster that has
// passed the release and moved on keeps its pass: it will not run it again.
func (m *member) remembered(r spec.Release) []*status.Deployment {
	all, attempt := m.deployments(r), m.attempt(r)
	if len(all) > 0 && !m.runs(r) && all[0].Phase == status.Passed && all[0].Withdrawn == "" {
		attempt = all[0].Attempt
	}
	return slices.DeleteFunc(all, func(d *status.Deployment) bool { return d.Attempt < attempt })
}

func (m *member) started(r spec.Release) bool { return len(m.remembered(r)) > 0 }

func (m *member) latest(r spec.Release, match func(*status.Deployment) bool) *status.Deployment {
	all := m.remembered(r)
	if index := slices.IndexFunc(all, match); index >= 0 {
		return all[index]
	}
	return nil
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
	d := m.latest(r, func(d *status.Deployment) bool { return !d.Cause.IsRollback() })
	return d != nil && d.Phase == status.Passed && d.Withdrawn == ""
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

// counts is rule 5: a cluster has no say on releases from before it joined.
func (m *member) counts(r spec.Release) bool {
	return r.Name.Compare(m.facts.First) >= 0 || m.started(r)
}

// highest is the newest release that the cluster has started, or nil.
func (m *member) highest() *spec.Release {
	var highest *spec.Release
	for i := range m.facts.Deployments {
		r := &m.facts.Deployments[i].Release
		if (highest == nil || r.Compare(*highest) > 0) && m.started(*r) {
			highest = r
		}
	}
	return highest
}
