package reconciler

import (
	"context"
	"slices"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/internal/deploy"
	"sluice.dev/sluice/reconciler/internal/store"
)

// prune deletes what the current render lacks, then shrinks the inventory.
// An object on its way to another stage stays until that stage has taken it.
func (t *turn) prune(ctx context.Context) error {
	work := t.record.Work
	wanted := deploy.Union(work.Objects, work.Hooks)
	// An Application that is let go must not bring back what is pruned next.
	if err := t.releaseApplications(ctx, t.record.Facts.Vacant); err != nil {
		return err
	}
	if work.Pin != nil {
		// What this controller never applied itself is Argo CD's to prune.
		applied := slices.DeleteFunc(slices.Clone(t.record.Inventory), func(ref deploy.Ref) bool { return ref.UID == "" && !ref.Hook })
		t.record.Inventory = deploy.Union(applied, wanted)
	}
	if stale := deploy.Subtract(t.record.Inventory, wanted); len(stale) > 0 {
		claimed := t.claimedElsewhere(ctx)
		wanted = deploy.Union(wanted, slices.DeleteFunc(stale, func(ref deploy.Ref) bool { return !claimed(ref) }))
	}
	stale := deploy.Subtract(t.record.Inventory, wanted)
	if len(stale) == 0 {
		return nil
	}
	actor, err := t.actor(work.Namespace)
	if err != nil {
		return err
	}
	left, err := actor.Prune(ctx, stale, work.Backward)
	t.record.Inventory = deploy.Union(wanted, left)
	return err
}

// leave ends this cluster's part in a stage. The record stays, so that a stage
// which returns does not take again what it failed or rolled back.
func (t *turn) leave(ctx context.Context) error {
	record := t.record
	if record.Left || record.Facts.Hold != nil {
		return nil
	}
	if pipeline := t.git.Definitions.Pipelines[t.key.Pipeline]; pipeline != nil && pipeline.Stage(t.key.Stage) != nil {
		record.Policy.OnRemove = pipeline.Stage(t.key.Stage).OnRemove
		if pipeline.Controls[t.key.Stage].Paused != "" {
			return nil
		}
	}
	// What follows must not read the stage at the head, where it may be gone.
	git := t.git
	t.git, t.policyFor = nil, policySource{}
	unfinished := record.Facts.Current() != nil && record.Facts.Current().Unfinished()
	if err := t.interrupt(ctx, "the cluster left the stage"); err != nil {
		return err
	}
	// Should the cluster return, it deploys again what it had not finished or has deleted.
	record.Facts.Vacant = record.Facts.Vacant || unfinished
	if record.Policy.OnRemove == spec.RemoveDelete && !record.Policy.Barred && record.Facts.Current() != nil {
		t.git = git
		record.Facts.Vacant, record.Renders = true, nil
		record.Work = store.Work{Step: store.StepDone, Namespace: record.Work.Namespace, Settled: true}
		if err := t.prune(ctx); err != nil {
			return err
		}
		if len(record.Inventory)+len(record.Applications) > 0 {
			t.comeBack(t.lookInterval())
			return nil
		}
	}
	t.log.Info("Left the stage", "objects", record.Policy.OnRemove)
	record.Left, record.Facts.Refusal = true, nil
	return nil
}

// claim says what this stage may take from other owners.
func (t *turn) claim() deploy.Claim {
	tenant := t.record.Policy.Tenant
	return deploy.Claim{Adopt: t.record.Policy.Adopt, FromArgoCD: len(t.record.Applications) > 0, Released: func(owner status.StageKey, object deploy.Ref) bool {
		other := t.store.Peek(owner)
		switch {
		case other == nil:
			return false
		case other.Left:
			return tenant == nil || tenant.Unrestricted || owner.Pipeline == t.key.Pipeline
		}
		return other.Work.Settled && !holds(other, object)
	}}
}

func holds(record *store.Record, object deploy.Ref) bool {
	same := func(ref deploy.Ref) bool { return ref.Name == object.Name && ref.ID() == object.ID() }
	return slices.ContainsFunc(record.Work.Objects, same) || slices.ContainsFunc(record.Work.Hooks, same)
}
