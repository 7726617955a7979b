package verify

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/argoproj/argo-rollouts/metricproviders/job"
	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"sluice.dev/sluice/gitstate/spec"
)

// These are on a run's Jobs, or on its AnalysisRun.
const (
	pipelineLabel = "verify.sluice.dev/pipeline"
	stageLabel    = "verify.sluice.dev/stage"
	runLabel      = "verify.sluice.dev/run"
)

// keptRuns is how many of a stage's runs leave their Jobs for people to look at.
const keptRuns = 3

func (t *task) labels() map[string]string {
	return map[string]string{pipelineLabel: t.Key.Pipeline, stageLabel: t.Key.Stage, runLabel: t.ID}
}

func (t *task) mayHaveJobs() bool {
	return t.Run == nil || t.Run.Digest() != t.state.Digest ||
		slices.ContainsFunc(t.Run.Spec.Metrics, func(m v1alpha1.Metric) bool { return m.Provider.Job != nil })
}

// stopJobs deletes the run's unfinished Jobs. It finds them by label, as the state may not know them all.
func (t *task) stopJobs(ctx context.Context) error {
	uid := t.ID
	if t.Verifier == spec.VerifierRollouts {
		uid = t.state.UID
	}
	if uid == "" || !t.mayHaveJobs() {
		return nil
	}
	list, err := t.client.BatchV1().Jobs(t.Namespace).List(ctx, metav1.ListOptions{LabelSelector: job.AnalysisRunUIDLabelKey + "=" + uid})
	if err != nil {
		return err
	}
	for _, found := range list.Items {
		if !jobPhase(&found).Completed() {
			if err := t.jobs.remove(ctx, found.Name); err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
	}
	return nil
}

// cleanUp deletes what the stage's older runs left. Active says whether a run is still in use.
func (t *task) cleanUp(ctx context.Context, active func(id string) bool) error {
	ofStage := metav1.ListOptions{LabelSelector: labels.Set{pipelineLabel: t.Key.Pipeline, stageLabel: t.Key.Stage}.String()}
	var objects []metav1.ObjectMeta
	var remove func(context.Context, string, metav1.DeleteOptions) error
	switch {
	case t.Verifier == spec.VerifierRollouts && t.rolloutsUnavailable() == nil:
		list, err := t.runs.List(ctx, ofStage)
		if err != nil {
			return err
		}
		for _, run := range list.Items {
			objects = append(objects, run.ObjectMeta)
		}
		remove = t.runs.Delete
	case t.Verifier != spec.VerifierRollouts && t.mayHaveJobs():
		jobs := t.client.BatchV1().Jobs(t.Namespace)
		list, err := jobs.List(ctx, ofStage)
		if err != nil {
			return err
		}
		for _, found := range list.Items {
			objects = append(objects, found.ObjectMeta)
		}
		remove = jobs.Delete
	}

	older := map[string]time.Time{}
	for _, object := range objects {
		if id := object.Labels[runLabel]; id != t.ID && !active(id) && object.CreationTimestamp.After(older[id]) {
			older[id] = object.CreationTimestamp.Time
		}
	}
	byAge := slices.SortedFunc(maps.Keys(older), func(a, b string) int { return older[a].Compare(older[b]) })
	stale := byAge[:max(0, len(byAge)-(keptRuns-1))]
	for _, object := range objects {
		if slices.Contains(stale, object.Labels[runLabel]) {
			if err := remove(ctx, object.Name, withDependents()); err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
	}
	return nil
}
