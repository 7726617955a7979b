package cli

import (
	"fmt"
	"slices"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/plan"
)

// fate says whether a release has passed a stage, is on its way, or will not pass it unless a person acts.
func (v *view) fate(stage *spec.Stage, r spec.Release) outcome {
	where := v.key.Pipeline + "/" + stage.Name
	ended := func(result, format string, args ...any) outcome {
		return outcome{Result: result, Message: describe(r) + " " + fmt.Sprintf(format, args...)}
	}
	members := v.plan.Stage(stage.Name).Clusters
	promotion, pinned := v.pipeline.Promotions[stage.Name]
	promoted := pinned && promotion.Release.Same(r)
	switch {
	case v.rejected(r):
		return ended("Rejected", "%s", joinText(": ", "is rejected", v.pipeline.Rejections[r.Name].Reason))
	case v.plan.Passed(stage.Name, r):
		return ended("Passed", "has passed %s", where)
	case v.plan.Failed(stage.Name, r):
		return ended("Failed", "has failed %s: %s", where, joinText(": ", v.plan.Lack(stage.Name, r), failureMessage(members, r)))
	}
	var started, inconclusive, movedOn []string
	var waits string
	for _, m := range members {
		if m.Facts != nil && m.Facts.Refusal != nil && m.Facts.Refusal.Release == r.ID() && m.Facts.Refusal.Reason == status.ReasonInvalid {
			return ended("Refused", "is refused in %s by %s: %s", where, m.Cluster, m.Facts.Refusal.Message)
		}
		d, current := deploymentOf(m, r), m.Facts.Current()
		if d != nil {
			started = append(started, m.Cluster)
		}
		switch again := m.Action == plan.Deploy && m.Next.Release.Same(r); {
		case again || current == nil:
		case current.Release.Same(r) && current.Verification != nil && current.Verification.Phase == status.VerificationInconclusive:
			inconclusive = append(inconclusive, m.Cluster)
		case !promoted && current.Release.Compare(r) > 0 && (d == nil || d.Phase != status.Passed || d.Withdrawn != "") && !joinedLater(m, members, r):
			movedOn = append(movedOn, fmt.Sprintf("%s runs %s", m.Cluster, current.Release.Name))
		}
		if waits == "" && len(m.Waiting) > 0 && d == nil {
			waits = fmt.Sprintf("; %s waits: %s", m.Cluster, waitText(m.Waiting[0]))
		}
	}
	switch tolerated := stage.Tolerate.Of(len(members)); {
	case len(inconclusive) > tolerated:
		return ended("Unverified", "has an inconclusive verification in %s, on %s", where, some(inconclusive, 3))
	case len(movedOn) > tolerated:
		return ended("Skipped", "was skipped in %s for a newer release: %s", where, some(movedOn, 3))
	}
	if len(started) == 0 && (!promoted || promotion.Override == "") {
		if o, stopped := v.stoppedUpstream(stage, r); stopped && (!promoted || o.Result != "Skipped") {
			return o
		}
	}
	return ended("", "has not passed %s: %s%s", where, v.plan.Lack(stage.Name, r), waits)
}

// stoppedUpstream gives the end of a release that can no longer reach the stage.
func (v *view) stoppedUpstream(stage *spec.Stage, r spec.Release) (o outcome, stopped bool) {
	var ends []outcome
	for _, name := range stage.Upstream() {
		if o := v.fate(v.pipeline.Stage(name), r); o.Result != "" && o.Result != "Passed" {
			ends = append(ends, o)
		}
	}
	if len(ends) == 0 || len(ends) < len(stage.AfterAny) {
		return outcome{}, false
	}
	return ends[0], true
}

// joinedLater is rule 5: a newcomer has no say on an older release, as long as another cluster has.
func joinedLater(m plan.Decision, members []plan.Decision, r spec.Release) bool {
	counts := func(d plan.Decision) bool { return d.Facts == nil || d.Facts.First.Compare(r.Name) <= 0 }
	return !counts(m) && slices.ContainsFunc(members, counts)
}

// deploymentOf gives a cluster's last deployment of a release that was not a rollback, or nil.
func deploymentOf(m plan.Decision, r spec.Release) *status.Deployment {
	if m.Facts == nil {
		return nil
	}
	index := slices.IndexFunc(m.Facts.Deployments, func(d status.Deployment) bool { return d.Release.Same(r) && !d.Cause.IsRollback() })
	if index < 0 {
		return nil
	}
	return &m.Facts.Deployments[index]
}

func failureMessage(members []plan.Decision, r spec.Release) string {
	for _, m := range members {
		if d := deploymentOf(m, r); d != nil && d.Phase == status.Failed {
			return d.Message
		}
	}
	return ""
}
