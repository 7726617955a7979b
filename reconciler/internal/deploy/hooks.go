package deploy

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sluice.dev/sluice/gitstate/status"
)

// Hook is the moment at which a hook runs.
type Hook string

// The moments: before anything is applied, and once everything is healthy.
const (
	Before Hook = "before"
	After  Hook = "after"
)

// runAnnotation on a hook is all that remembers which run made it.
const runAnnotation = "sluice.dev/run"

// Hooks takes the hooks of one moment as far as they go without waiting, one
// after another. It is Healthy when all are done and Failed when one has failed.
func (s *Stage) Hooks(ctx context.Context, set *Set, when Hook, run string) (Health, error) {
	if run == "" {
		return unknown, errors.New("running hooks: the run has no id")
	}
	hooks := slices.DeleteFunc(slices.Clone(set.hooks), func(o *object) bool { return o.hook != when })
	// A hook starts only after those before it, so they are done even if someone has deleted them.
	reached := 0
	for i, o := range slices.Backward(hooks) {
		if err := s.observe(ctx, set, o); err != nil {
			return unknown, err
		}
		if s.madeBy(o, run) {
			reached = i
			break
		}
	}
	for _, o := range hooks[reached:] {
		if !s.madeBy(o, run) {
			if err := s.startHook(ctx, set, o, run); errors.Is(err, ErrNotReady) {
				return progressing("%s hook %v", when, err), nil
			} else if err != nil {
				return unknown, fmt.Errorf("%s hook: %w", when, err)
			}
		}
		if health := s.hookHealth(ctx, o); health.State != status.Healthy {
			health.Message = fmt.Sprintf("%s hook %s: %s", when, o.ref, health.Message)
			return health, nil
		}
	}
	return healthy, nil
}

func (s *Stage) madeBy(o *object, run string) bool {
	return s.owns(o.live) && o.live.GetAnnotations()[runAnnotation] == run
}

func (s *Stage) hookHealth(ctx context.Context, o *object) Health {
	var health Health
	switch {
	case o.ref.is(jobKind):
		health = s.jobHealth(ctx, o.live)
	case o.ref.is(podKind):
		health = podHealth(o.live, true)
	default:
		return healthy
	}
	if health.State == status.Progressing && terminating(o.live) {
		return failed("it was deleted before it had finished")
	}
	return health
}

func (s *Stage) startHook(ctx context.Context, set *Set, o *object, run string) error {
	// A hook that runs before the apply may need one of the render's Namespaces or CRDs.
	for _, container := range set.objects {
		if container.live == nil && container.ref.holds(o.ref) {
			if err := s.apply(ctx, set, container); err != nil {
				return err
			}
		}
	}
	if !o.served {
		return errUnserved(o)
	}
	annotations := o.want.GetAnnotations()
	annotations[runAnnotation] = run
	o.want.SetAnnotations(annotations)
	return s.settled(ctx, o, func() error {
		if err := s.mayTake(o, set.claim); err != nil || s.madeBy(o, run) {
			return err
		}
		if o.live == nil || o.ref.precious() || o.once && !s.hookHealth(ctx, o).Failed {
			return s.write(ctx, o, set.claim)
		}
		// In the foreground, the Pods of an unfinished Job end before those of the new one start.
		policy := metav1.DeletePropagationBackground
		if o.ref.is(jobKind) && s.jobHealth(ctx, o.live).State == status.Progressing {
			policy = metav1.DeletePropagationForeground
		}
		if err := s.remove(ctx, o, policy); err != nil {
			return err
		}
		if err := s.read(ctx, o); err != nil {
			return err
		}
		if o.live != nil {
			return fmt.Errorf("%s is %w: an earlier one is still being deleted", o.ref, ErrNotReady)
		}
		return s.write(ctx, o, set.claim)
	})
}

// RemoveHooks stops the unfinished hook Jobs and Pods of an interrupted run. Finished ones stay, with their logs.
func (s *Stage) RemoveHooks(ctx context.Context, rendered []*unstructured.Unstructured, run string) error {
	set, err := s.newSet(rendered)
	var refusal *Refusal
	if errors.As(err, &refusal) {
		return nil // Such a render has started nothing, or nothing that the stage may still touch.
	} else if err != nil {
		return err
	}
	var errs []error
	for _, o := range set.hooks {
		if !o.ref.is(jobKind, podKind) {
			continue
		}
		err := s.observe(ctx, set, o)
		if err == nil {
			err = s.settled(ctx, o, func() error {
				if !s.madeBy(o, run) || s.hookHealth(ctx, o).State != status.Progressing {
					return nil
				}
				if o.ref.is(jobKind) {
					return s.remove(ctx, o, metav1.DeletePropagationForeground)
				}
				return s.remove(ctx, o, metav1.DeletePropagationBackground)
			})
		}
		if !errors.As(err, &refusal) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
