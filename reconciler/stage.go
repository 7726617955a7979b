package reconciler

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/internal/deploy"
	"sluice.dev/sluice/reconciler/internal/store"
	"sluice.dev/sluice/reconciler/plan"
)

// memory is what a stage's worker keeps between turns, and can afford to lose.
// Its clocks start anew with each term, so downtime is never counted.
type memory struct {
	sync.Mutex
	// unwellSince is when the deployment was last known to be on time, or healthy.
	unwellSince time.Time
	// wellAt is the last healthy look during a soak, and unsaved the soak not yet in the record.
	wellAt  time.Time
	unsaved time.Duration

	nextLook, nextSweep time.Time

	// refused holds when to try again each release that could not be started.
	refused map[spec.ReleaseID]time.Time
	// swaps counts how often one refused release has taken another's place in the status.
	swaps int
	// storedFor is what the stored policy was derived from.
	storedFor policySource
	// fallbackAt is when to try again to store the render of the release to fall back to.
	fallbackAt time.Time

	searched []spec.Release
	restored []status.Deployment
}

func (m *memory) stopClocks() { m.unwellSince, m.wellAt = time.Time{}, time.Time{} }

// turn is one look at one stage. It never waits: it says when it wants the next.
type turn struct {
	*controller
	*memory
	key    status.StageKey
	record *store.Record
	log    logr.Logger
	// policyFor is what the policy in record was derived from.
	policyFor policySource
	// git is nil when the repository cannot be read, or does not say beyond doubt what the stage is.
	git *view
	// set is the current deployment's render, if this turn has checked it against the cluster.
	set   *deploy.Set
	again time.Duration
}

// now is the time as it is stored and published.
func now() time.Time { return time.Now().UTC().Truncate(time.Second) }

// comeBack asks for another turn, no later than this.
func (t *turn) comeBack(after time.Duration) {
	if after = max(after, time.Millisecond); t.again == 0 || after < t.again {
		t.again = after
	}
}

func (c *controller) reconcile(ctx context.Context, key status.StageKey) (time.Duration, error) {
	memory := c.memories.get(key)
	memory.Lock()
	defer memory.Unlock()
	record, err := c.store.Load(ctx, key)
	if err != nil {
		memory.stopClocks()
		return 0, err
	}
	t := &turn{
		controller: c, memory: memory, key: key, record: record, policyFor: memory.storedFor,
		git: c.fresh(), log: c.Log.WithValues("stage", key.String()),
	}
	signal(c.changed) // Load may have found a hold.
	c.notifier.Wake()

	decision := t.decide()
	c.meter.setWaiting(key, decision.Waiting)
	if c.store.Peek(key) == nil && (t.git == nil || decision.Action == plan.Leave) {
		return 0, nil
	}
	if err = t.act(ctx, decision); deploy.Unreachable(err) {
		memory.stopClocks()
	}
	if errors.Is(err, errUnsaved) {
		return 0, err
	}
	return t.again, errors.Join(err, t.save(ctx))
}

func (t *turn) act(ctx context.Context, decision plan.Decision) error {
	switch {
	case decision.Action == plan.Leave:
		return t.leave(ctx)
	case t.record.Left:
		return nil
	case decision.Action == plan.Deploy:
		if err := t.start(ctx, decision.Next); err != nil {
			return err
		}
	case decision.Action == plan.Interrupt:
		if err := t.interrupt(ctx, "the release was rejected"); err != nil {
			return err
		}
	}
	if t.git != nil && decision.Action != plan.Deploy {
		t.record.Facts.Refusal = nil
	}
	for _, wait := range decision.Waiting {
		if !wait.Until.IsZero() {
			t.comeBack(time.Until(wait.Until))
		}
	}
	if len(decision.Waiting) > 0 && t.git != nil {
		// A gate upstream may open with time alone.
		t.comeBack(t.lookInterval())
	}
	return t.advance(ctx)
}

// decide asks the plan and, where Git gives a clear answer, stores what is needed to go on without it.
func (t *turn) decide() plan.Decision {
	if t.git != nil {
		t.keepResults()
		own := t.store.Facts(append(t.git.dependencies(t.key), t.key.Pipeline)...)
		own.Stages[t.key] = &t.record.Facts
		decision := plan.Decide(t.input(t.git, own), t.key.Pipeline).Cluster(t.key.Stage, t.Cluster)
		switch decision.Action {
		case plan.Leave:
			return decision
		case plan.Doubt:
			t.git = nil
		default:
			t.record.Left = false
			t.readPolicy(decision.Standby)
			return decision
		}
	}
	if t.record.Policy.Barred {
		return plan.Decision{Action: plan.Continue}
	}
	return plan.Offline(&t.record.Facts, t.record.Policy.Standby)
}

// keepResults takes in results restored from history, and asks for those that are missing.
func (t *turn) keepResults() {
	if len(t.restored) > 0 {
		plan.Restore(&t.record.Facts, t.restored)
	}
	if len(t.lacks(t.git, t.record)) > 0 {
		t.restores.Add(t.key)
	}
}

// errUnsaved marks a turn whose record is not the stored one, so that it does nothing more.
var errUnsaved = errors.New("the record was not stored")

func (t *turn) save(ctx context.Context) error {
	before := t.store.Peek(t.key)
	err := t.store.Save(ctx, t.record)
	after := t.store.Peek(t.key)
	if after != before && (before == nil || before.Left != after.Left || !reflect.DeepEqual(before.Facts, after.Facts)) {
		t.stages.Add(t.key) // A failure calls for a rollback, even if no view lists the stage.
		t.wakePipeline(t.key.Pipeline)
	}
	if err != nil {
		t.storedFor = policySource{}
		return errors.Join(errUnsaved, err)
	}
	t.storedFor = t.policyFor
	if t.git != nil {
		t.restored = nil
	}
	return nil
}

// actor is the stage's access to the cluster, within its limits.
func (t *turn) actor(namespace string) (*deploy.Stage, error) {
	return t.deployer.For(deploy.Scope{
		Owner: t.key, Namespace: namespace, Tenant: t.record.Policy.Tenant,
		AllowedNamespaces: t.AllowedNamespaces, ControllerNamespace: t.Namespace,
	})
}
