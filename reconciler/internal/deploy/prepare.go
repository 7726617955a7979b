package deploy

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sluice.dev/sluice/gitstate/status"
)

// Set is a render that has been checked against the cluster. It is not safe for concurrent use.
type Set struct {
	objects []*object // CRDs and Namespaces first
	hooks   []*object
	claim   Claim
}

// Refs lists the objects, without the hooks.
func (s *Set) Refs() []Ref { return refsOf(s.objects) }

// HookRefs lists the hooks. Keep them in the inventory, so that Prune deletes those that a release drops.
func (s *Set) HookRefs() []Ref { return refsOf(s.hooks) }

// FoundIn says whether one of the objects was read in that namespace, which therefore exists.
func (s *Set) FoundIn(namespace string) bool {
	return slices.ContainsFunc(s.objects, func(o *object) bool { return o.live != nil && o.ref.Namespace == namespace })
}

func refsOf(objects []*object) []Ref {
	refs := make([]Ref, len(objects))
	for i, o := range objects {
		refs[i] = o.ref
	}
	return refs
}

// Prepare reads each object once and changes nothing. It returns a *Refusal
// for a render that is malformed, beyond the stage's limits or someone else's.
func (s *Stage) Prepare(ctx context.Context, rendered []*unstructured.Unstructured, claim Claim) (*Set, error) {
	set, err := s.newSet(rendered)
	if err != nil {
		return nil, err
	}
	set.claim = claim
	seen := map[string]bool{}
	for _, o := range slices.Concat(set.objects, set.hooks) {
		if err := s.observe(ctx, set, o); apierrors.IsForbidden(err) {
			return nil, s.refuseForbidden(err)
		} else if err != nil {
			return nil, err
		}
		if seen[o.ref.ID()] {
			return nil, o.invalid("it is rendered twice")
		}
		seen[o.ref.ID()] = true
		if err := s.mayTake(o, claim); err != nil {
			return nil, err
		}
	}
	return set, nil
}

func (s *Stage) refuseForbidden(err error) error {
	if s.as != s.cluster.deployer {
		return refuse(status.ReasonTenant, "%v; grant that to the tenant's service account %s/%s", err, s.scope.Namespace, s.scope.Tenant.ServiceAccount)
	}
	return refuse(status.ReasonInvalid, "%v; grant that to the controller's deployer", err)
}

// newSet does the part of Prepare that needs no cluster.
func (s *Stage) newSet(rendered []*unstructured.Unstructured) (*Set, error) {
	if err := s.CheckNamespace(); err != nil {
		return nil, err
	}
	set := &Set{}
	var rest []*object
	for _, u := range rendered {
		o, err := s.newObject(u)
		switch {
		case err != nil:
			return nil, err
		case o.hook != "":
			if o.want.GetName() == "" {
				o.rename(s.hookName(o.ref.Name, len(set.hooks)))
			}
			set.hooks = append(set.hooks, o)
		case o.ref.isContainer():
			set.objects = append(set.objects, o)
		default:
			rest = append(rest, o)
		}
	}
	set.objects = append(set.objects, rest...)
	return set, nil
}

// hookName stands in for generateName. It is the same in every run, so a hook is found again after a restart.
func (s *Stage) hookName(prefix string, position int) string {
	const limit = 63 // A Job's name becomes a label.
	if len(prefix) > limit-digestLength {
		return strings.TrimRight(prefix[:limit-digestLength], ".") + digest(fmt.Sprint(s.scope.Owner, prefix, position))
	}
	return prefix + digest(fmt.Sprint(s.scope.Owner, position))
}

func (o *object) rename(name string) {
	o.ref.Name = name
	o.want.SetName(name)
	o.want.SetGenerateName("")
}

// observe settles the object's namespace, checks the limits and reads it. The
// scope of a kind that is not served yet is a guess, checked again once it is.
func (s *Stage) observe(ctx context.Context, set *Set, o *object) error {
	err := s.locate(ctx, o, s.cluster.kinds.find, func() (bool, error) {
		return true, s.place(o, o.resource.namespaced)
	})
	if err != nil || o.served {
		return err
	}
	if builtIn(o.ref.gvk().Group) {
		return o.invalid("this cluster has no kind %s in %s; check the spelling, and the versions that its Kubernetes serves", o.ref.Kind, o.ref.APIVersion)
	}
	crd := set.definition(o.ref)
	return s.place(o, crd == nil || text(crd.want, "spec", "scope") != "Cluster")
}

func (s *Stage) place(o *object, namespaced bool) error {
	switch {
	case !namespaced:
		o.ref.Namespace = ""
	case o.ref.Namespace == "":
		o.ref.Namespace = s.scope.Namespace
	}
	o.want.SetNamespace(o.ref.Namespace)
	return s.allow(o.ref)
}

// definition is the render's CRD for the object's kind, or nil.
func (s *Set) definition(ref Ref) *object {
	for _, objects := range [][]*object{s.objects, s.hooks} {
		for _, o := range objects {
			if o.ref.Defines == ref.Kind && o.ref.is(crdKind) && o.ref.holds(ref) {
				return o
			}
		}
	}
	return nil
}
