package reconciler

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/internal/deploy"
	"sluice.dev/sluice/reconciler/internal/store"
	"sluice.dev/sluice/reconciler/plan"
)

// start begins a deployment, or records why it cannot. What runs is left
// alone until the new render has been made and checked against the cluster.
func (t *turn) start(ctx context.Context, next status.Deployment) error {
	id := next.Release.ID()
	if t.refused == id && time.Now().Before(t.retryAt) {
		t.comeBack(time.Until(t.retryAt))
		return nil
	}
	made, err := t.renderFor(ctx, next)
	var set *deploy.Set
	if err == nil {
		set, err = t.check(ctx, made, next)
	}
	if err != nil {
		return t.refuse(ctx, next.Release, err)
	}

	if err := t.halt(ctx); err != nil {
		return err
	}
	stored, err := t.store.PutRender(ctx, t.key, made.Render, made.objects)
	if err != nil {
		return err
	}
	t.begin(next, stored, set)
	if err := t.save(ctx); err != nil {
		return err
	}
	t.set = set
	t.log.Info("Deploying", "release", next.Release.Name, "cause", next.Cause)
	return nil
}

func (t *turn) check(ctx context.Context, made rendering, next status.Deployment) (*deploy.Set, error) {
	actor, err := t.actor(made.Namespace)
	if err != nil {
		return nil, err
	}
	set, err := actor.Prepare(ctx, made.objects, t.claim())
	if err != nil || len(set.Refs()) > 0 || t.git == nil || next.Cause.IsRollback() {
		return set, err
	}
	_, _, stage := t.head()
	released := t.git.Origin(t.key.Pipeline, next.Release.Manifests.Commit).Pipeline.Stage(t.key.Stage)
	onlyVerifies := released.Render == nil || len(set.HookRefs()) > 0
	if stage.AllowEmpty || onlyVerifies && len(t.record.Work.Objects) == 0 {
		return set, nil
	}
	return nil, spec.Problem{Position: stage.Position, Message: fmt.Sprintf(
		"stage %s renders no objects, which would delete all that it has; set allowEmpty: true if that is meant", stage.Name)}
}

// refuse publishes why a release does not start. It is no failure of the release: it is tried again.
func (t *turn) refuse(ctx context.Context, release spec.Release, cause error) error {
	if ctx.Err() != nil {
		return cause
	}
	refusal := &status.Refusal{Release: release.ID(), Reason: status.ReasonUnavailable, Message: fmt.Sprintf("%s cannot start: %v", release.Name, cause)}
	var limit *deploy.Refusal
	var problem spec.Problem
	if errors.As(cause, &limit) {
		refusal.Reason = limit.Reason
	} else if errors.As(cause, &problem) {
		refusal.Reason = status.ReasonInvalid
	}
	if old := t.record.Facts.Refusal; old == nil || *old != *refusal {
		t.log.Info("Warning: refusing a release", "release", release.Name, "why", cause.Error())
		t.record.Facts.Refusal = refusal
	}
	wait := max(t.Interval, time.Second)
	if refusal.Reason == status.ReasonUnavailable {
		wait = min(wait, 10*time.Second)
	}
	t.refused, t.retryAt = refusal.Release, time.Now().Add(wait)
	t.comeBack(wait)
	return nil
}

// begin changes the record in one piece: the attempt, the union of both inventories, and what to fall back to.
func (t *turn) begin(next status.Deployment, render store.Render, set *deploy.Set) {
	record := t.record
	current := record.Facts.Current()
	backward := current != nil && next.Cause != status.CauseRebuild && next.Release.Compare(current.Release) < 0
	record.Work = store.Work{
		Step: store.StepBefore, ID: string(uuid.NewUUID()), Namespace: render.Namespace, Backward: backward,
		Settings: t.settings(), Objects: set.Refs(), Hooks: set.HookRefs(),
	}
	record.Inventory = deploy.Union(record.Inventory, deploy.Union(set.Refs(), set.HookRefs()))
	plan.Start(&record.Facts, next, now())
	if t.git != nil {
		_, pipeline, _ := t.head()
		plan.Trim(&record.Facts, plan.Promoted(pipeline), now())
		t.decide()
	} else {
		record.Policy.Standby.Fallback = nil
	}
	t.keepRenders(render)
	t.stopClocks()
	t.refused, t.unsaved, t.nextSweep = "", 0, time.Now().Add(jittered(t.Resync))
}

// interrupt ends the deployment under way without starting another.
func (t *turn) interrupt(ctx context.Context, why string) error {
	if err := t.halt(ctx); err != nil {
		return err
	}
	if current := t.record.Facts.Current(); current != nil && current.Unfinished() {
		t.log.Info("Interrupting", "release", current.Release.Name, "why", why)
		plan.Abandon(current, why, now())
	}
	t.record.Work.Step = store.StepDone
	return nil
}

// halt stops the Jobs of what is under way. Only an API server that does not answer holds up what follows.
func (t *turn) halt(ctx context.Context) error {
	work := t.record.Work
	var errs []error
	if work.Check != nil {
		errs = append(errs, t.stopCheck(ctx))
	}
	if len(work.Hooks) > 0 && (work.Step == store.StepBefore || work.Step == store.StepAfter) {
		actor, objects, err := t.running(ctx)
		if err == nil {
			err = actor.RemoveHooks(ctx, objects, work.ID)
		}
		errs = append(errs, err)
	}
	for _, err := range errs {
		if err != nil && (deploy.Unreachable(err) || ctx.Err() != nil) {
			return err
		} else if err != nil {
			t.log.Error(err, "Cannot stop all Jobs of the interrupted deployment")
		}
	}
	t.record.Work.Check = nil
	return nil
}
