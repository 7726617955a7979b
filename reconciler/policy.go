package reconciler

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/reconciler/internal/store"
	"sluice.dev/sluice/reconciler/plan"
	"sluice.dev/sluice/templates"
	"sluice.dev/sluice/templates/analysis"
)

// policySource is all that a Policy depends on, besides the plan's Standby.
type policySource struct {
	definitions *spec.Definitions
	serial      int
}

// head gives the stage's definitions at the head. It needs a turn with Git that has not decided to leave.
func (t *turn) head() (*spec.Cluster, *spec.Pipeline, *spec.Stage) {
	pipeline := t.git.Definitions.Pipelines[t.key.Pipeline]
	return t.git.Definitions.Clusters[t.Cluster], pipeline, pipeline.Stage(t.key.Stage)
}

func (t *turn) readPolicy(standby plan.Standby) {
	t.record.Policy.Standby = standby
	source := policySource{definitions: t.git.Definitions}
	current := t.record.Facts.Current()
	if current != nil {
		source.serial = current.Serial
	}
	if source == t.policyFor {
		return
	}
	t.policyFor, t.refused, t.swaps = source, nil, 0

	cluster, _, stage := t.head()
	tenant, allowed := cluster.Tenant(t.key.Pipeline)
	t.record.Policy = store.Policy{
		Timeout: stage.Timeout, Soak: stage.Soak, Adopt: stage.Adopt, OnRemove: stage.OnRemove,
		ArgoCD: stage.ArgoCD, Standby: standby, Tenant: tenant, Barred: !allowed, Reverify: stage.Reverify.String(),
	}
	if current != nil {
		t.record.Policy.Analysis = t.resolveAnalysis(current.Release)
	}
}

func (t *turn) resolveAnalysis(release spec.Release) store.Analysis {
	cluster, pipeline, stage := t.head()
	scope := templates.Scope{Pipeline: t.key.Pipeline, Stage: t.key.Stage, Cluster: cluster, Release: release}
	run, err := analysis.Resolve(t.git.Definitions, pipeline, stage, scope.Expand)
	switch {
	case err != nil:
		return store.Analysis{Problem: err.Error(), Digest: digest(err.Error())}
	case run == nil:
		return store.Analysis{}
	}
	return store.Analysis{Verifier: stage.Verifier, Run: run, Digest: digest(string(stage.Verifier) + run.Digest())}
}

// settings identifies the cluster's vars and labels, and the way through Argo CD. Without Git they are taken to be unchanged.
func (t *turn) settings() string {
	if t.git == nil {
		return t.record.Work.Settings
	}
	cluster, _, stage := t.head()
	return digest(fmt.Sprintf("%q %q %q", cluster.Labels, cluster.Vars, *cmp.Or(stage.ArgoCD, &spec.ArgoCD{})))
}

func digest(text string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text))) }
