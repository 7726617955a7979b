package cli

import (
	"fmt"
	"maps"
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
	if stage.Gate && pinned && promotion.Release.Compare(r) > 0 {
		return ended("Skipped", "was skipped in %s, which is promoted to %s", where, promotion.Release.Name)
	}
	var started bool
	var waits string
	sizes, losses := map[int]int{}, map[int][]outcome{}
	for _, m := range members {
		if joinedLater(m, members, r) || !v.snapshot.Definitions.Clusters[m.Cluster].Enrolled {
			continue
		}
		sizes[m.Wave]++
		if o := loss(m, r, promoted, v.pipeline.Controls[stage.Name].Retry); o.Result != "" {
			losses[m.Wave] = append(losses[m.Wave], o)
		}
		if deploymentOf(m, r) != nil {
			started = true
		} else if waits == "" && len(m.Waiting) > 0 {
			waits = fmt.Sprintf("; %s waits: %s", m.Cluster, waitText(m.Waiting[0]))
		}
	}
	for _, wave := range slices.Sorted(maps.Keys(losses)) {
		if lost := losses[wave]; len(lost) > stage.Tolerate.Of(sizes[wave]) {
			var messages []string
			for _, o := range lost {
				messages = append(messages, o.Message)
			}
			return ended(lost[0].Result, "will not pass %s: %s", where, some(messages, 3))
		}
	}
	if !started && (!promoted || promotion.Override == "") {
		if o, stopped := v.stoppedUpstream(stage, r); stopped && (!promoted || o.Result != "Skipped") {
			return o
		}
	}
	return ended("", "has not passed %s: %s%s", where, v.plan.Lack(stage.Name, r), waits)
}

// loss gives a result if one cluster will not pass a release unless a person acts.
func loss(m plan.Decision, r spec.Release, promoted bool, retry *spec.Retry) outcome {
	lost := func(result, format string, args ...any) outcome {
		return outcome{Result: result, Message: m.Cluster + " " + fmt.Sprintf(format, args...)}
	}
	if m.Facts != nil && m.Facts.Refusal != nil && m.Facts.Refusal.Release == r.ID() && m.Facts.Refusal.Reason == status.ReasonInvalid {
		return lost("Refused", "refuses it: %s", m.Facts.Refusal.Message)
	}
	d, current := deploymentOf(m, r), m.Facts.Current()
	switch {
	case current == nil || m.Action == plan.Deploy && m.Next.Release.Same(r):
	case !promoted && current.Release.Compare(r) > 0 && (d == nil || d.Phase != status.Passed || d.Withdrawn != ""):
		return lost("Skipped", "runs %s", current.Release.Name)
	case d == nil || retry != nil && retry.Release == r.Name && retry.Attempt > d.Attempt:
	case d.Phase == status.Failed:
		return lost("Failed", "%s", joinText(": ", "failed it", d.Message))
	case current.Release.Same(r) && d.Phase == status.Unverified && d.Verification != nil:
		// An Error is run again by itself.
		if phase := d.Verification.Phase; phase == status.VerificationInconclusive || phase == status.VerificationAborted {
			return lost("Unverified", "has no verdict: its verification is %s", phase)
		}
	}
	return outcome{}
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

// failureUpstream says where a release has failed on its way to the stage, or nothing.
func (v *view) failureUpstream(r spec.Release) string {
	if o, _ := v.stoppedUpstream(v.stage, r); o.Result == "Failed" {
		return o.Message
	}
	return ""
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
