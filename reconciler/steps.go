package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/internal/deploy"
	"sluice.dev/sluice/reconciler/internal/store"
)

// advance takes the current deployment through its steps until one has to wait.
// Every step can be repeated, so a crash between any two loses nothing.
func (t *turn) advance(ctx context.Context) error {
	current, work := t.record.Facts.Current(), &t.record.Work
	if current == nil || t.record.Facts.Vacant || t.record.Policy.Barred {
		return nil
	}
	t.pullBackLastCheck()
	t.stockFallback(ctx)
	if t.record.Facts.Hold != nil && (current.Cause != status.CauseHold || !current.Unfinished()) {
		if current.Unfinished() {
			t.stopClocks()
			return nil
		}
		return t.watchHealth(ctx)
	}
	for work.Step != store.StepDone {
		step := work.Step
		if err := t.step(ctx, step); err != nil {
			return t.stumble(ctx, err)
		}
		if work.Step == step {
			break
		}
	}
	if current.Unfinished() {
		return nil
	}
	return errors.Join(t.watchHealth(ctx), t.sweep(ctx), t.reverify(ctx), t.compareSettings(ctx))
}

func (t *turn) step(ctx context.Context, step store.Step) error {
	switch step {
	case store.StepBefore:
		return t.runHooks(ctx, deploy.Before, store.StepApply)
	case store.StepApply:
		if t.record.Work.Pin != nil {
			return t.pin(ctx)
		}
		return t.apply(ctx)
	case store.StepHealth:
		return t.awaitHealth(ctx)
	case store.StepAfter:
		return t.runHooks(ctx, deploy.After, store.StepPrune)
	case store.StepPrune:
		return t.settle(ctx)
	case store.StepVerify:
		return t.verify(ctx)
	case store.StepSoak:
		return t.soak(ctx)
	}
	return fmt.Errorf("the record names step %q, which this version of Sluice does not know", step)
}

// prepared gives the current render, checked against the cluster in this turn.
func (t *turn) prepared(ctx context.Context) (*deploy.Stage, *deploy.Set, error) {
	if t.set != nil {
		actor, err := t.actor(t.record.Work.Namespace)
		return actor, t.set, err
	}
	actor, objects, err := t.running(ctx)
	if err != nil {
		return nil, nil, err
	}
	t.set, err = actor.Prepare(ctx, objects, t.claim())
	return actor, t.set, err
}

func (t *turn) runHooks(ctx context.Context, when deploy.Hook, next store.Step) error {
	work := &t.record.Work
	if len(work.Hooks) > 0 && !work.Backward {
		actor, set, err := t.prepared(ctx)
		if err == nil && when == deploy.Before {
			err = actor.EnsureNamespace(ctx)
		}
		if err != nil {
			return err
		}
		health, err := actor.Hooks(ctx, set, when, work.ID)
		if err != nil {
			return err
		}
		if health.State != status.Healthy {
			health.Message = fmt.Sprintf("%s hook: %s", when, health.Message)
			t.await(health)
			return nil
		}
		t.stopClocks()
	}
	work.Step = next
	return nil
}

func (t *turn) apply(ctx context.Context) error {
	actor, set, err := t.prepared(ctx)
	if err != nil {
		return err
	}
	if !set.FoundIn(t.record.Work.Namespace) {
		if err := actor.EnsureNamespace(ctx); err != nil {
			return err
		}
	}
	applied, err := actor.Apply(ctx, set)
	// The plan is recorded anew: a CRD that is served by now may have settled an object's scope.
	t.record.Work.Objects = set.Refs()
	t.remember(deploy.Union(set.Refs(), applied))
	if err != nil {
		return err
	}
	t.record.Work.Applied, t.record.Work.Step = true, store.StepHealth
	return nil
}

// remember records what has been applied.
func (t *turn) remember(refs []deploy.Ref) {
	t.record.Work.Objects = deploy.Union(t.record.Work.Objects, refs)
	t.record.Inventory = deploy.Union(t.record.Inventory, refs)
}

// look judges the deployment's objects as they are.
func (t *turn) look(ctx context.Context) (deploy.Health, error) {
	if t.record.Work.Pin != nil {
		application, pin, err := t.application()
		if err != nil {
			return deploy.Health{}, err
		}
		return application.Health(ctx, pin)
	}
	actor, err := t.actor(t.record.Work.Namespace)
	if err != nil {
		return deploy.Health{}, err
	}
	return actor.Health(ctx, t.record.Work.Objects)
}

// health judges the deployment's very revision: what someone has changed is put right first.
func (t *turn) health(ctx context.Context) (deploy.Health, error) {
	health, err := t.look(ctx)
	if err != nil || !health.Changed {
		return health, err
	}
	if err := t.repair(ctx, false); err != nil {
		return health, err
	}
	if health, err = t.look(ctx); health.Changed && health.State == status.Healthy {
		health.State, health.Message = status.Progressing, "something else keeps changing its objects"
	}
	return health, err
}

func (t *turn) awaitHealth(ctx context.Context) error {
	health, err := t.health(ctx)
	if err != nil {
		return err
	}
	if health.State != status.Healthy {
		t.await(health)
		return nil
	}
	current := t.record.Facts.Current()
	current.Health, current.Message, t.record.Work.Step = status.Healthy, "", store.StepAfter
	t.stopClocks()
	return nil
}

// settle prunes. What cannot be pruned now stays in the inventory for the sweep, and fails nothing.
func (t *turn) settle(ctx context.Context) error {
	t.record.Work.Settled = true
	if err := t.prune(ctx); deploy.Unreachable(err) || ctx.Err() != nil {
		return err
	} else if err != nil {
		t.log.Error(err, "Cannot prune yet")
	}
	if t.record.Facts.Current().Cause.IsRollback() {
		t.finish(status.RolledBack, "")
	} else {
		t.record.Work.Step = store.StepVerify
	}
	return nil
}

// await gives something that is not ready the rest of the stage's timeout. It looks less often as time passes.
func (t *turn) await(health deploy.Health) {
	current := t.record.Facts.Current()
	if t.unwellSince.IsZero() {
		t.unwellSince = time.Now()
	}
	timeout, waited := cmp.Or(t.record.Policy.Timeout, spec.DefaultTimeout), time.Since(t.unwellSince)
	switch {
	case health.Failed:
		t.fail(health.Message)
	case waited >= timeout:
		t.fail(fmt.Sprintf("not healthy after %s: %s", timeout, health.Message))
	default:
		current.Message = health.Message
		t.comeBack(min(max(waited/4, 100*time.Millisecond), 5*time.Second, timeout-waited))
	}
}

// stumble sorts a step's error: the API server's fault, the release's, or one that time may mend.
func (t *turn) stumble(ctx context.Context, err error) error {
	current := t.record.Facts.Current()
	if errors.As(err, &unavailable{}) {
		t.stopClocks()
		current.Health, current.Message = status.Unknown, err.Error()
		return nil
	}
	if deploy.Unreachable(err) || ctx.Err() != nil || errors.Is(err, errUnsaved) || !current.Unfinished() || t.record.Work.Step == store.StepVerify {
		return err
	}
	t.wellAt = time.Time{}
	t.await(deploy.Health{Message: err.Error(), Failed: deploy.Permanent(err)})
	return nil
}

// fail ends a deployment that did not become, or stay, healthy. A rollback has nowhere further to go.
func (t *turn) fail(message string) {
	current := t.record.Facts.Current()
	switch t.record.Work.Step {
	case store.StepBefore:
		current.Health = status.Unknown // Nothing of it was applied.
	case store.StepApply, store.StepHealth, store.StepSoak:
		current.Health = status.Degraded
	}
	if current.Cause.IsRollback() {
		t.finish(status.RolledBack, message)
	} else {
		t.finish(status.Failed, message)
	}
}

func (t *turn) finish(phase status.Phase, message string) {
	current := t.record.Facts.Current()
	current.Phase, current.Message, current.Finished, current.SoakEnds = phase, message, now(), time.Time{}
	t.record.Work.Step = store.StepDone
	t.stopClocks()
	t.nextLook = time.Now().Add(t.lookInterval())
	t.log.Info("Finished", "release", current.Release.Name, "phase", phase, "message", message)
}
