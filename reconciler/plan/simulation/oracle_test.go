package simulation

import (
	"slices"
	"time"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/plan"
)

// The oracle judges a cluster by what it had read: a stale view is no fault. A nil view is a cluster without Git.
// Each judgement is what is wrong, or "". The cause that the plan gives is a claim to be checked.

func (v *view) judgeAction(cluster, stage string, s *share, action plan.Action) string {
	if v == nil {
		return ""
	}
	if member := v.stageOf(cluster) == stage; action == plan.Doubt || member == (action == plan.Leave) {
		return "decides on " + string(action)
	}
	j := s.journal
	if action == plan.Leave || action == plan.Deploy || len(j.runs) == 0 {
		return ""
	}
	if action == plan.Interrupt && !v.rejected(j.running()) {
		return "interrupts a release that is not rejected"
	}
	bad := j.last().outcome == status.Failed && !j.last().reverified
	if bad && v.Stage(stage).OnFailure == spec.FailureRollback && s.facts.Hold == nil && slices.ContainsFunc(j.runs, func(x run) bool {
		return x.release < j.running() && j.passes(x.release) && !v.rejected(x.release) && !v.stepFailed(stage, x.release, true)
	}) {
		return "stays on a failed release, though it could roll back"
	}
	return ""
}

func (v *view) judgeStart(cluster, stage string, s *share, r int, cause status.Cause) string {
	j := s.journal
	switch {
	case s.facts.Hold != nil && (cause != status.CauseHold || !s.facts.Hold.Rollback):
		return "while held"
	case v != nil && v.rejected(r):
		return "though it is rejected"
	case run{cause: cause}.rollback():
		return v.judgeRollback(stage, s, r, cause)
	case v == nil:
		return "without Git"
	case cause == status.CauseSettings:
		if r != j.running() || !s.facts.Outdated {
			return "without new settings"
		}
		return v.judgeTime(cluster, stage, false)
	case v.failure(stage, j, r) != nil:
		return "though it failed there"
	case v.stepFailed(stage, r, true):
		return "though it has failed a wave"
	case cause == status.CauseRebuild:
		if !j.vacant || r != j.running() && !j.everPassed(r) {
			return "without having lost it"
		}
		return ""
	}
	if fault := v.judgeChoice(stage, j, r); fault != "" {
		return fault
	}
	return v.judgeGates(cluster, stage, j, r)
}

func (v *view) judgeRollback(stage string, s *share, r int, cause status.Cause) string {
	j := s.journal
	switch {
	case r >= j.running() || !j.everPassed(r):
		return "which is no earlier release that it passed"
	case v != nil && v.stepFailed(stage, r, true):
		return "though it has failed a wave"
	case cause == status.CauseHold:
		if s.facts.Hold == nil {
			return "without a hold"
		}
		return ""
	case v != nil && v.Stage(stage).OnFailure != spec.FailureRollback:
		return "in a stage that does not roll back"
	case j.last().outcome == status.Failed && !j.last().reverified, v != nil && v.rejected(j.running()):
		return ""
	case v == nil || !v.stepFailed(stage, j.running(), false):
		return "with no failure to roll back from"
	}
	for _, x := range slices.Backward(j.runs) {
		if x.cause == status.CausePeerFailure {
			return "as its second rollback on the word of others"
		}
		byPerson := slices.Contains([]status.Cause{status.CausePromotion, status.CauseRetry, status.CauseRejection, status.CauseHold}, x.cause)
		if byPerson || x.cause == status.CauseAuto && (x.outcome == status.Passed || x.reverified) {
			break
		}
	}
	return ""
}

// judgeChoice looks for flapping and undone rollbacks.
func (v *view) judgeChoice(stage string, j journal, r int) string {
	promotion, pinned := v.Promotions[stage]
	attempt := v.attempt(stage, j, r)
	switch {
	case pinned && promotion.Release.Name.Number != r:
		return "against its Promotion"
	case r == j.running() && attempt == j.last().attempt:
		return "which it runs, without a retry"
	case !pinned && r < j.running():
		return "going backward unasked"
	case !pinned && r != j.running() && v.Stage(stage).Promotion != spec.PromoteAuto:
		return "without a Promotion"
	}
	for i, x := range j.runs {
		retried := x.attempt < v.attempt(stage, j, x.release)
		switch {
		case retried:
		case x.release == r && x.head == v.head:
			return "again, though nobody has changed anything"
		case x.release == r && i+1 < len(j.runs) && j.runs[i+1].rollback():
			return "undoing its rollback"
		case !pinned && r != j.running() && x.release >= r:
			return "which is not newer than all it has started"
		}
	}
	if !pinned && r != j.running() && slices.ContainsFunc(v.members(stage), func(name string) bool { return v.takenBack(name, stage, r) }) {
		return "undoing a person's rollback"
	}
	return ""
}

func (v *view) takenBack(cluster, stage string, r int) bool {
	j := v.journal(cluster, stage)
	for i, x := range slices.Backward(j.runs) {
		if x.release == r {
			return i+1 < len(j.runs) && j.runs[i+1].cause == status.CausePromotion && j.runs[i+1].release < r && x.attempt == v.attempt(stage, j, r)
		}
	}
	return false
}

// judgeGates is rules 10 and 11.
func (v *view) judgeGates(cluster, stage string, j journal, r int) string {
	passedHere := func(name string) bool { return v.journal(name, stage).everPassed(r) }
	if r < j.running() && (j.everPassed(r) || slices.ContainsFunc(v.members(stage), passedHere)) {
		return ""
	}
	promotion := v.Promotions[stage]
	override := promotion.Override != ""
	switch {
	case !override && !v.upstreamPasses(stage, r):
		return "without evidence from upstream"
	case (!override || !promotion.SkipWaves) && !v.wavesPass(stage, r, v.waveOf(cluster, stage)):
		return "before the earlier waves have passed it"
	}
	return v.judgeTime(cluster, stage, override)
}

// judgeTime knows the three windows that the simulation uses by heart.
func (v *view) judgeTime(cluster, stage string, override bool) string {
	if v.Controls[stage].Paused != "" {
		return "while paused"
	}
	closed := !override && (v.Stage(stage).Windows != nil && v.now.Hour()%4 == 0 || v.Clusters[cluster].Windows != nil && v.now.Hour()%2 != 0)
	now := v.now.Format(time.RFC3339)
	for _, freeze := range v.Config.Windows {
		closed = closed || freeze.From <= now && now < freeze.Until && (!override || !*freeze.Overridable)
	}
	if closed {
		return "in a closed window"
	}
	return ""
}
