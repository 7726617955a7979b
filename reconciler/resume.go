package reconciler

import (
	"context"
	"fmt"
	"slices"
	"time"

	"sluice.dev/sluice/gitstate"
	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/internal/store"
	"sluice.dev/sluice/reconciler/plan"
)

// resume takes from the cluster's own branch whatever its records lack, as after a rebuild or
// the restore of a backup. It runs before the first snapshot is used, so nothing starts in ignorance.
func (c *controller) resume(ctx context.Context) error {
	published, err := c.branch.Resume(ctx)
	if err != nil {
		return fmt.Errorf("reading this cluster's own status: %w", err)
	}
	if published != nil {
		for key, facts := range published.Stages {
			if err := c.resumeStage(ctx, key, facts); err != nil {
				return err
			}
		}
		for pipeline, watch := range published.Watches {
			_, err := c.store.UpdateWatch(ctx, pipeline, func(own *status.Watch) {
				if len(watch.Releases) > 0 && (len(own.Releases) == 0 || own.Releases[0].Release.Compare(watch.Releases[0].Release) < 0) {
					*own = *watch
				}
			})
			if err != nil {
				return err
			}
		}
	}
	if err := c.branch.SkipTo(ctx, c.state.Floor); err != nil {
		return err
	}
	c.fleet.resume(published)
	c.resumed <- published
	return nil
}

func (c *controller) resumeStage(ctx context.Context, key status.StageKey, published *status.Stage) error {
	if published.Current() == nil || c.store.Damaged(key) {
		return nil
	}
	memory := c.memories.get(key)
	memory.Lock()
	defer memory.Unlock()
	record, err := c.store.Load(ctx, key)
	if err != nil {
		return err
	}
	if own := record.Facts.Current(); own != nil && own.Serial >= published.Current().Serial {
		return nil
	}
	record.Facts = status.Stage{First: published.First, Hold: record.Facts.Hold, Vacant: true, Deployments: slices.Clone(published.Deployments)}
	record.Work = store.Work{Step: store.StepDone}
	plan.Abandon(record.Facts.Current(), "the cluster lost its records", now())
	record.Facts.Current().Health = status.Unknown
	c.Log.Info("Resuming from the status branch", "stage", key, "release", record.Facts.Current().Release.Name)
	return c.store.Save(ctx, record)
}

// restore brings back results that were trimmed before a Promotion came to name them (rule 16).
func (c *controller) restore(ctx context.Context, key status.StageKey) (time.Duration, error) {
	v, record, memory := c.fresh(), c.store.Peek(key), c.memories.get(key)
	if v == nil || record == nil || v.Reports[c.Cluster].Trust != status.Trusted {
		return 0, nil
	}
	memory.Lock()
	wanted := memory.lacks(v, record)
	memory.Unlock()

	for _, release := range wanted {
		var found []status.Deployment
		err := c.repo.History(ctx, v.Snapshot, c.Cluster, key.Pipeline, func(past gitstate.Past) bool {
			facts := past.Cluster.Stages[key]
			if facts == nil {
				return true
			}
			found = slices.DeleteFunc(slices.Clone(facts.Deployments), func(d status.Deployment) bool { return !d.Release.Same(release) })
			return len(found) == 0 && plan.Forgotten(facts, release)
		})
		if err != nil {
			return 0, fmt.Errorf("looking for %s in the status branch's history: %w", release.Name, err)
		}
		memory.Lock()
		memory.searched, memory.restored = append(memory.searched, release), append(memory.restored, found...)
		memory.Unlock()
		c.stages.Add(key)
	}
	return 0, nil
}

// lacks lists the promoted releases whose results may be in the branch's history only.
func (m *memory) lacks(v *view, record *store.Record) []spec.Release {
	promoted := plan.Promoted(v.Definitions.Pipelines[record.Key.Pipeline])
	m.searched = slices.DeleteFunc(m.searched, func(r spec.Release) bool { return !slices.ContainsFunc(promoted, r.Same) })
	return slices.DeleteFunc(promoted, func(r spec.Release) bool {
		return !plan.Forgotten(&record.Facts, r) || slices.ContainsFunc(m.searched, r.Same)
	})
}
