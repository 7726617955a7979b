package deploy

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Apply writes each object once, server-side, and lists those that it applied,
// also beside an error. It goes on past an object that is not ready, since a
// later one may be the operator that installs its CRD, and stops at any other error.
func (s *Stage) Apply(ctx context.Context, set *Set) ([]Ref, error) {
	var applied []Ref
	var notReady error
	redefined := map[*object]bool{}
	for _, o := range set.objects {
		before := o.applied()
		err := s.apply(ctx, set, o)
		var answer *rejection
		if errors.As(err, &answer) && answer.permanent && redefined[set.definition(o.ref)] {
			// The API server may still have judged by the old schema.
			err = fmt.Errorf("%s is %w: its CRD has just changed", o.ref, ErrNotReady)
		}
		switch {
		case err == nil:
			applied = append(applied, o.applied())
			if o.ref.is(crdKind) && before.UID != "" && before.Generation != o.applied().Generation {
				redefined[o] = true
			}
		case !errors.Is(err, ErrNotReady):
			return applied, err
		case notReady == nil:
			notReady = err
		}
	}
	return applied, notReady
}

func (s *Stage) apply(ctx context.Context, set *Set, o *object) error {
	if !o.served || terminating(o.live) {
		if err := s.observe(ctx, set, o); err != nil {
			return err
		}
	}
	if !o.served {
		return errUnserved(o)
	}
	return s.settled(ctx, o, func() error {
		if err := s.mayTake(o, set.claim); err != nil {
			return err
		}
		err := s.write(ctx, o, set.claim)
		if o.ref.is(jobKind) && s.owns(o.live) && isImmutable(err) {
			return s.replace(ctx, set, o)
		}
		return err
	})
}

func errUnserved(o *object) error {
	return fmt.Errorf("%s is %w: the cluster does not serve %s %s; is its CRD installed?", o.ref, ErrNotReady, o.ref.APIVersion, o.ref.Kind)
}

// write makes the live object, which the stage may take, what the render says.
func (s *Stage) write(ctx context.Context, o *object, claim Claim) error {
	if terminating(o.live) {
		return fmt.Errorf("%s is %w: an earlier one is still being deleted", o.ref, ErrNotReady)
	}
	if o.live != nil && (!s.owns(o.live) || claim.FromArgoCD && slices.ContainsFunc(o.live.GetManagedFields(), byArgoCD)) {
		// An object that could never become what the render says stays with its owner.
		if !o.once && !o.ref.is(jobKind) {
			if _, err := s.send(ctx, o, o.want, true); isImmutable(err) {
				return err
			}
		}
		if err := s.take(ctx, o, claim); err != nil {
			return err
		}
	}
	if o.live != nil && o.once {
		return s.syncPruneAnnotation(ctx, o)
	}
	live, err := s.send(ctx, o, o.want, false)
	if err == nil {
		o.live = live
	}
	return err
}

// syncPruneAnnotation lets a release protect or release an object that is applied once.
func (s *Stage) syncPruneAnnotation(ctx context.Context, o *object) error {
	value := o.want.GetAnnotations()[pruneAnnotation]
	if value == "" || value == o.live.GetAnnotations()[pruneAnnotation] {
		return nil
	}
	return s.patchMetadata(ctx, o, map[string]any{"annotations": map[string]any{pruneAnnotation: value}})
}

// send is one server-side apply. It overrules others only on the very version
// whose owner was checked; a creation is not forced, so it loses to another stage's.
func (s *Stage) send(ctx context.Context, o *object, fields *unstructured.Unstructured, dryRun bool) (*unstructured.Unstructured, error) {
	options := metav1.ApplyOptions{FieldManager: s.manager()}
	if dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	if o.live != nil {
		options.Force = true
		fields.SetResourceVersion(o.live.GetResourceVersion())
		defer fields.SetResourceVersion("")
	}
	live, err := s.client(o).Apply(ctx, o.ref.Name, fields, options)
	if err != nil {
		return nil, explain("applying", o.ref, err)
	}
	return live, nil
}

// replace runs a Job whose template has changed.
func (s *Stage) replace(ctx context.Context, set *Set, o *object) error {
	if err := s.remove(ctx, o, metav1.DeletePropagationBackground); err != nil {
		return err
	}
	if err := s.read(ctx, o); err != nil {
		return err
	}
	if err := s.mayTake(o, set.claim); err != nil {
		return err
	}
	return s.write(ctx, o, set.claim)
}
