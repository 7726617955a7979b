package delivery

import (
	"cmp"
	"slices"
	"time"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
)

// births holds the first sign of each release: its cut, or its first deployment where the watcher has forgotten that.
type births map[spec.ReleaseName]time.Time

func (b births) note(name spec.ReleaseName, at time.Time) { b[name] = earlier(b[name], at) }

// trail is what the clusters of a stage say of one release.
type trail struct {
	release        spec.Release
	passed, failed time.Time
	// broke is when the release started on the first cluster that it failed on, and restored when the last had recovered.
	broke, restored time.Time
	open            bool
}

type trails struct{ list []*trail }

func (all *trails) of(r spec.Release) *trail {
	index := slices.IndexFunc(all.list, func(t *trail) bool { return t.release.Same(r) })
	if index < 0 {
		index, all.list = len(all.list), append(all.list, &trail{release: r})
	}
	return all.list[index]
}

// follow adds one cluster's deployments, which are newest first.
func (all *trails) follow(deployments []status.Deployment, born births) {
	passedHere := map[*trail]bool{}
	for i, d := range slices.Backward(deployments) {
		born.note(d.Release.Name, d.Started)
		t, later := all.of(d.Release), deployments[:i]
		switch {
		case d.Cause.IsRollback():
		case failed(d, later):
			t.failed, t.broke = earlier(t.failed, cmp.Or(d.Finished, d.Started)), earlier(t.broke, d.Started)
			back := recovery(later)
			t.restored, t.open = latest(t.restored, back), t.open || back.IsZero()
		case d.Phase == status.Passed && !passedHere[t]:
			// Coming back to a release, or applying it again with other settings, does not deliver it again.
			passedHere[t], t.passed = true, latest(t.passed, d.Finished)
		}
	}
}

// failed says whether a deployment went wrong, at once or after it had passed.
func failed(d status.Deployment, later []status.Deployment) bool {
	if len(later) > 0 && later[len(later)-1].Release.Compare(d.Release) < 0 {
		return true
	}
	return d.Phase == status.Failed || d.Withdrawn == status.WithdrawnReverified || d.Withdrawn == status.WithdrawnDegraded ||
		d.Phase == status.Passed && d.Health == status.Degraded
}

// recovery is when the first of the later deployments ended well, or zero.
func recovery(later []status.Deployment) time.Time {
	for _, d := range slices.Backward(later) {
		if d.Phase == status.Passed || d.Phase == status.RolledBack && !d.Unfinished() && d.Health == status.Healthy {
			return d.Finished
		}
	}
	return time.Time{}
}

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
