package deploy

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Prune deletes objects that the stage no longer renders; stale comes from
// Subtract. It returns those that must stay in the inventory: with an error
// those that it could not deal with, and without one those that may not go yet.
func (s *Stage) Prune(ctx context.Context, stale []Ref, rollback bool) (left []Ref, err error) {
	// The reverse of applying, with the CRDs and Namespaces last.
	order := slices.Clone(stale)
	slices.Reverse(order)
	order = slices.Concat(
		slices.DeleteFunc(slices.Clone(order), Ref.isContainer),
		slices.DeleteFunc(order, func(r Ref) bool { return !r.isContainer() }),
	)
	var errs []error
	var stop bool
	for _, ref := range order {
		done := false
		if !stop {
			ref.InUse = ref.InUse || ref.isContainer() && slices.ContainsFunc(left, ref.holds)
			if done, err = s.prune(ctx, ref, rollback); err != nil {
				errs = append(errs, err)
				stop = Unreachable(err) || ctx.Err() != nil
			}
		}
		if !done {
			ref.InUse = false
			left = append(left, ref)
		}
	}
	slices.Reverse(left)
	return left, errors.Join(errs...)
}

func (s *Stage) prune(ctx context.Context, ref Ref, rollback bool) (done bool, err error) {
	if s.allow(ref) != nil {
		// The limits have narrowed since. It is pruned if they widen again.
		return false, nil
	}
	o, err := s.lookUp(ctx, ref)
	if err != nil {
		return false, err
	}
	err = s.settled(ctx, o, func() error {
		done = true
		if !s.owns(o.live) || ref.UID != "" && ref.UID != o.live.GetUID() || terminating(o.live) {
			return nil
		}
		// A value that was mistyped in the cluster spares the object.
		wish, stated := o.live.GetAnnotations()[pruneAnnotation]
		switch {
		case wish != "true" && (stated || ref.precious()), ref.is(namespaceKind) && ref.Name == s.scope.ControllerNamespace:
			return s.patchMetadata(ctx, o, map[string]any{"labels": map[string]any{PipelineLabel: nil, StageLabel: nil}})
		case ref.precious() && rollback, ref.InUse:
			done = false
			return nil
		}
		return s.remove(ctx, o, metav1.DeletePropagationBackground)
	})
	return done && err == nil, err
}

// precious says whether deleting the object destroys data that no render can bring back.
func (r Ref) precious() bool { return r.is(namespaceKind, claimKind, crdKind, clusterAPIKind) }
