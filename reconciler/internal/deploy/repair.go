package deploy

import (
	"context"
	"errors"
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Repair restores the objects that have drifted, and names them. It runs no
// hook and takes nothing from another owner. One object's error does not stop
// the others, and refs then lists that object without a UID.
func (s *Stage) Repair(ctx context.Context, rendered []*unstructured.Unstructured) (refs []Ref, repaired []string, err error) {
	set, err := s.newSet(rendered)
	if err != nil {
		return nil, nil, err
	}
	var errs []error
	for i, o := range set.objects {
		wrote, err := s.repair(ctx, set, o)
		ref := o.applied()
		switch {
		case err != nil:
			errs = append(errs, err)
			ref = o.ref
		case wrote:
			repaired = append(repaired, ref.String())
		case s.foreign(o.live):
			ref = o.ref
			ref.Ceded = true
		default:
			// Nothing changed, so a missed deadline is that of this very revision.
			ref.StalledAt = ""
		}
		refs = append(refs, ref)
		if Unreachable(err) || ctx.Err() != nil {
			return append(refs, refsOf(set.objects[i+1:])...), repaired, errors.Join(err, ctx.Err())
		}
	}
	return refs, repaired, errors.Join(errs...)
}

func (s *Stage) repair(ctx context.Context, set *Set, o *object) (wrote bool, err error) {
	if err := s.observe(ctx, set, o); err != nil {
		return false, err
	}
	if !o.served {
		return false, errUnserved(o)
	}
	err = s.settled(ctx, o, func() error {
		drifted, err := s.drifted(ctx, o)
		if wrote = drifted; !drifted {
			return err
		}
		if o.live == nil && o.ref.Namespace == s.scope.Namespace {
			if err := s.EnsureNamespace(ctx); err != nil {
				return err
			}
		}
		return s.write(ctx, o, set.claim)
	})
	return wrote, err
}

func (s *Stage) drifted(ctx context.Context, o *object) (bool, error) {
	switch {
	case o.live == nil:
		return !o.ref.Expires, nil
	case s.foreign(o.live), terminating(o.live):
		return false, nil
	case !s.owns(o.live):
		return true, nil
	case o.once:
		return false, nil
	}
	// Only the API server knows the defaults, and how lists merge.
	would, err := s.send(ctx, o, o.want, true)
	if err != nil {
		return false, err
	}
	return !reflect.DeepEqual(substance(would), substance(o.live)), nil
}

// substance is an object without the API server's bookkeeping.
func substance(u *unstructured.Unstructured) map[string]any {
	fields := maps.Clone(u.Object)
	delete(fields, "status")
	metadata, _ := fields["metadata"].(map[string]any)
	metadata = maps.Clone(metadata)
	for _, key := range []string{"managedFields", "resourceVersion", "generation"} {
		delete(metadata, key)
	}
	fields["metadata"] = metadata
	return fields
}
