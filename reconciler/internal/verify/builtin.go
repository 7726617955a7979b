package verify

import (
	"context"
	"fmt"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// runBuiltin takes the run to its end, unless ctx ends first.
func (t *task) runBuiltin(ctx context.Context) {
	if !t.state.done() {
		err := t.measure(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			t.state.Ended = endInError("%v", err)
		}
	}
	if persist(ctx, func() error { return t.finish(ctx) }) == nil {
		t.announce()
	}
}

func (t *task) announce() {
	if t.options.Changed != nil {
		t.options.Changed(t.Key)
	}
}

func (t *task) measure(ctx context.Context) error {
	if err := t.admitNamespace(); err != nil {
		return err
	}
	var metrics []v1alpha1.Metric
	err := persist(ctx, func() (err error) {
		metrics, err = t.prepare(ctx)
		return err
	})
	if err != nil {
		return fmt.Errorf("reading Secrets: %w", err)
	}
	if err := t.admitAll(metrics); err != nil {
		return err
	}

	providers := newProviders(ctx, t)
	defer providers.close()
	run := &v1alpha1.AnalysisRun{
		// Upstream names Jobs after the UID, and keeps a histogram for each name.
		ObjectMeta: metav1.ObjectMeta{Namespace: t.Namespace, Name: "sluice", UID: types.UID(t.ID)},
		Spec:       *t.Run.Spec.DeepCopy(),
		Status:     t.state.Status,
	}
	return runEngine(ctx, run, providers.argSecrets, providers.create, func(current v1alpha1.AnalysisRunStatus) {
		t.state.Status = current
		if !current.Phase.Completed() && t.publish(false) {
			t.announce()
		}
	})
}
