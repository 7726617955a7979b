package deploy

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Ref is an entry of a stage's inventory.
type Ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	// UID is empty until the object has been applied.
	UID types.UID `json:"uid,omitempty"`
	// Generation is the one that was applied, or 0 where others may change the object.
	Generation int64 `json:"generation,omitempty"`

	// Hook marks an object that each run makes anew, so that no UID is kept for it.
	Hook bool `json:"hook,omitempty"`
	// Defines is the kind that a CRD defines.
	Defines string `json:"defines,omitempty"`
	// Expires marks a Job that is to be deleted TTL seconds after it has completed.
	Expires bool  `json:"expires,omitempty"`
	TTL     int64 `json:"ttl,omitempty"`
	// StalledAt identifies a missed progress deadline that a Deployment already showed when it was applied.
	StalledAt string `json:"stalledAt,omitempty"`
	// Ceded marks an object that another owner has taken over. Its health is no longer this stage's.
	Ceded bool `json:"ceded,omitempty"`
	// InUse is set by Subtract on a Namespace or CRD that holds objects which are still wanted.
	InUse bool `json:"-"`
}

// ID is group/kind/namespace/name: the same in every API version.
func (r Ref) ID() string {
	return r.gvk().Group + "/" + r.Kind + "/" + r.Namespace + "/" + r.Name
}

// String names the object for people.
func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

func (r Ref) gvk() schema.GroupVersionKind { return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind) }

func (r Ref) is(kinds ...schema.GroupKind) bool { return slices.Contains(kinds, r.gvk().GroupKind()) }

// isContainer says whether other objects cannot exist without this one.
func (r Ref) isContainer() bool { return r.is(namespaceKind, crdKind) }

// holds says whether deleting r would delete the other too.
func (r Ref) holds(other Ref) bool {
	if r.is(namespaceKind) {
		return other.Namespace == r.Name
	}
	_, group, _ := strings.Cut(r.Name, ".")
	return r.is(crdKind) && other.is(schema.GroupKind{Group: group, Kind: r.Defines})
}

// Union lists each object once. An entry of next wins, but one not yet applied keeps what old knew.
func Union(old, next []Ref) []Ref {
	var union []Ref
	index := make(map[string]int, len(old)+len(next))
	for _, ref := range slices.Concat(old, next) {
		i, seen := index[ref.ID()]
		if !seen {
			index[ref.ID()] = len(union)
			union = append(union, ref)
			continue
		}
		if ref.UID == "" && !ref.Hook {
			ref.UID, ref.Generation, ref.StalledAt = union[i].UID, union[i].Generation, union[i].StalledAt
		}
		union[i] = ref
	}
	return union
}

// Subtract lists the objects of all that are not wanted. It marks those that
// hold a wanted object, so that Prune keeps them.
func Subtract(all, wanted []Ref) []Ref {
	ids := make(map[string]bool, len(wanted))
	for _, ref := range wanted {
		ids[ref.ID()] = true
	}
	var rest []Ref
	for _, ref := range all {
		if !ids[ref.ID()] {
			ref.InUse = ref.InUse || ref.isContainer() && slices.ContainsFunc(wanted, ref.holds)
			rest = append(rest, ref)
		}
	}
	return rest
}
