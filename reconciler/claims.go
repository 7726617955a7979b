package reconciler

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/internal/deploy"
)

// claims remembers what this cluster's stages would render at one head of the main branch.
type claims struct {
	sync.Mutex
	head string
	// objects holds the IDs of each stage's objects.
	objects map[status.StageKey]map[string]bool
}

// claimedElsewhere gives a test for objects that another stage here has been given, but has not taken yet.
// Deleting one of those would recreate it.
func (t *turn) claimedElsewhere(ctx context.Context) func(deploy.Ref) bool {
	v := t.view.Load()
	if v == nil {
		// Nobody knows until Git has been read, so a later sweep prunes. Only going back cannot wait.
		return func(deploy.Ref) bool { return !t.record.Work.Backward }
	}
	var coming []map[string]bool
	for _, key := range v.share {
		if key != t.key && mayInherit(v.Definitions.Clusters[t.Cluster], key.Pipeline, t.key.Pipeline) {
			coming = append(coming, t.coming(ctx, v, key))
		}
	}
	return func(ref deploy.Ref) bool {
		return slices.ContainsFunc(coming, func(ids map[string]bool) bool { return ids[ref.ID()] })
	}
}

// mayInherit keeps a tenant from preserving, by naming them, objects that it could never take.
func mayInherit(cluster *spec.Cluster, heir, owner string) bool {
	tenant, allowed := cluster.Tenant(heir)
	return allowed && (tenant == nil || tenant.Unrestricted ||
		slices.ContainsFunc(tenant.Pipelines, func(pattern string) bool { return spec.Match(pattern, owner) }))
}

// coming lists the objects of a stage's render at the head, unless it has applied that already.
func (c *controller) coming(ctx context.Context, v *view, key status.StageKey) map[string]bool {
	pipeline, record := v.Definitions.Pipelines[key.Pipeline], c.store.Peek(key)
	release := spec.Release{Name: spec.ReleaseName{Number: 1}, Manifests: spec.Manifests{Commit: v.Head()}, Artifacts: map[string]spec.Artifact{}}
	var running map[string]spec.Artifact
	if record != nil && record.Facts.Current() != nil && record.Work.Applied {
		current := record.Facts.Current().Release
		origin := v.Origin(key.Pipeline, current.Manifests.Commit)
		if origin.Pipeline != nil && origin.Manifests == v.Origin(key.Pipeline, v.Head()).Manifests && pipeline.SameContent(origin.Pipeline) {
			return nil
		}
		running = current.Artifacts
	}
	if len(pipeline.Errors) > 0 {
		return nil
	}
	if watcher := c.input(v, c.store.Facts(key.Pipeline)).Reports[pipeline.Watcher].Cluster; watcher != nil {
		if watch := watcher.Watches[key.Pipeline]; watch != nil && len(watch.Releases) > 0 {
			running = watch.Releases[0].Release.Artifacts
		}
	}
	for _, source := range pipeline.Sources {
		// Names rarely depend on versions, so any will do.
		release.Artifacts[source.Name] = cmp.Or(running[source.Name], spec.Artifact{Repository: source.Repository(), Tag: "0.0.0"})
	}
	return c.claims.of(v.Head(), key, func() (map[string]bool, error) { return c.renderIDs(ctx, v, key, release) })
}

func (c *claims) of(head string, key status.StageKey, render func() (map[string]bool, error)) map[string]bool {
	c.Lock()
	defer c.Unlock()
	if c.head != head {
		c.head, c.objects = head, map[status.StageKey]map[string]bool{}
	}
	ids, known := c.objects[key]
	if !known {
		// A stage that does not render claims nothing: it must not stop others from pruning.
		var err error
		if ids, err = render(); !errors.Is(err, context.Canceled) {
			c.objects[key] = ids
		}
	}
	return ids
}

func (c *controller) renderIDs(ctx context.Context, v *view, key status.StageKey, release spec.Release) (map[string]bool, error) {
	rendered, err := c.renderer.Render(ctx, v.Snapshot, key, v.Definitions.Clusters[c.Cluster], c.abilities.capabilities(), release)
	if err != nil {
		return nil, err
	}
	ids := map[string]bool{}
	for _, object := range rendered.Objects {
		// Without a namespace it is either cluster-scoped, or of a kind that the render does not know.
		for _, namespace := range []string{object.GetNamespace(), cmp.Or(object.GetNamespace(), rendered.Namespace)} {
			ids[deploy.Ref{APIVersion: object.GetAPIVersion(), Kind: object.GetKind(), Namespace: namespace, Name: object.GetName()}.ID()] = true
		}
	}
	return ids, nil
}
