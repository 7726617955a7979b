package reconciler

import (
	"cmp"
	"context"
	"errors"
	"math/rand"
	"time"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/internal/deploy"
)

// lookShare keeps routine looks to ten a second, so that with many stages they do not crowd out deployments.
const lookShare = 100 * time.Millisecond

func (t *turn) lookInterval() time.Duration {
	interval := max(t.Interval, time.Second)
	if v := t.view.Load(); v != nil {
		interval = max(interval, time.Duration(len(v.share))*lookShare)
	}
	return min(interval, time.Minute)
}

// watchHealth follows a finished deployment's health, which can suspend its pass (rule 6).
// Progress, as when an autoscaler adds Pods, is no news until it has lasted for the stage's timeout.
func (t *turn) watchHealth(ctx context.Context) error {
	current, work := t.record.Facts.Current(), t.record.Work
	if !work.Applied || !t.nextLook.IsZero() && !t.due(t.nextLook) {
		return nil
	}
	health, err := t.look(ctx)
	if errors.As(err, &unavailable{}) {
		health = deploy.Health{State: status.Unknown, Message: err.Error()}
	} else if err != nil {
		return err
	}
	t.nextLook = time.Now().Add(t.lookInterval())
	t.comeBack(t.lookInterval())

	if health.State != status.Progressing {
		t.unwellSince = time.Time{}
	} else if t.unwellSince = cmp.Or(t.unwellSince, time.Now()); time.Since(t.unwellSince) < cmp.Or(t.record.Policy.Timeout, spec.DefaultTimeout) {
		return nil
	} else {
		health.State = status.Degraded
	}
	if current.Health != health.State {
		t.log.Info("Health has changed", "release", current.Release.Name, "health", health.State, "message", health.Message)
		if current.Health = health.State; current.Phase == status.Passed || current.Phase == status.RolledBack {
			current.Message = health.Message
		}
	}
	return nil
}

// sweep repairs drift, and prunes what could not be pruned before.
func (t *turn) sweep(ctx context.Context) error {
	if t.nextSweep.IsZero() {
		// After a restart the stages take turns, and none waits a whole period.
		t.nextSweep = time.Now().Add(time.Duration(rand.Int63n(int64(min(t.Resync, time.Minute)))))
	}
	// A sync that failed or was stopped is no drift: another would deploy the release after all.
	if work := t.record.Work; !work.Applied || work.Pin != nil && !work.Settled || !t.due(t.nextSweep) {
		return nil
	}
	err := t.repair(ctx, true)
	if t.record.Work.Settled {
		err = errors.Join(err, t.prune(ctx))
	}
	wait := t.Resync
	if err != nil {
		wait = min(wait, time.Minute)
	}
	t.nextSweep = time.Now().Add(jittered(wait))
	t.due(t.nextSweep)
	return err
}

// repair puts right what someone has changed. Argo CD is asked to sync again only in a sweep, since an Application may be OutOfSync for ever.
func (t *turn) repair(ctx context.Context, sweep bool) error {
	if t.record.Work.Pin != nil {
		application, pin, err := t.application()
		if err != nil {
			return nil // The stage's health says so.
		}
		repaired, err := application.Repair(ctx, pin, sweep)
		if repaired {
			t.log.Info("Repaired drift", "application", pin.Application)
		}
		return err
	}
	actor, objects, err := t.running(ctx)
	if err != nil {
		return err
	}
	if err := actor.EnsureNamespace(ctx); err != nil {
		return err
	}
	refs, repaired, err := actor.Repair(ctx, objects)
	t.remember(refs)
	if len(repaired) > 0 {
		t.log.Info("Repaired drift", "objects", repaired)
	}
	return err
}
