package deploy

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sluice.dev/sluice/gitstate/status"
)

const (
	argoHook        = "argocd.argoproj.io/hook"
	argoHookDelete  = "argocd.argoproj.io/hook-delete-policy"
	argoWave        = "argocd.argoproj.io/sync-wave"
	argoSyncOptions = "argocd.argoproj.io/sync-options"
	argoSkipMarker  = "+argocd:skip-file-rendering"
)

// Handover is a render in Argo CD's terms.
type Handover struct {
	Objects []*unstructured.Unstructured
	// Refs lists the objects that are no hooks. They are this cluster's only if the destination is.
	Refs []Ref
}

// HandOver checks a render against the stage's limits and translates its annotations. It changes nothing.
// With local, the destination is this cluster, so other owners' objects are refused too.
func (s *Stage) HandOver(ctx context.Context, rendered []*unstructured.Unstructured, claim Claim, local, rollback bool) (Handover, error) {
	set, err := s.newSet(rendered)
	if err != nil {
		return Handover{}, err
	}
	var out Handover
	for index, o := range slices.Concat(set.objects, set.hooks) {
		if err := s.survey(ctx, set, o, claim, local); err != nil {
			return Handover{}, err
		}
		annotations := o.want.GetAnnotations()
		if rollback && (o.hook != "" || annotations[argoHook] != "") {
			continue
		}
		if err := translate(o, index-len(set.objects)); err != nil {
			return Handover{}, err
		}
		if out.Objects = append(out.Objects, o.want); o.hook == "" {
			out.Refs = append(out.Refs, o.ref)
		}
	}
	return out, nil
}

// survey settles an object's scope by this cluster's kinds, which is the best guess for another cluster too.
func (s *Stage) survey(ctx context.Context, set *Set, o *object, claim Claim, local bool) error {
	found, err := s.cluster.kinds.find(ctx, o.ref.gvk())
	namespaced := found.namespaced
	switch crd := set.definition(o.ref); {
	case errors.Is(err, errNotServed):
		namespaced, local = crd == nil || text(crd.want, "spec", "scope") != "Cluster", false
	case err != nil:
		return err
	}
	if err := s.place(o, namespaced); err != nil || !local {
		return err
	}
	// Argo CD does the deploying, so a tenant's account need not be able to read what it deploys.
	reader := &Stage{cluster: s.cluster, scope: s.scope, as: s.cluster.deployer}
	o.resource = found
	if err := reader.read(ctx, o); err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	return s.mayTake(o, claim)
}

func translate(o *object, wave int) error {
	if data, _, _ := unstructured.NestedMap(o.want.Object, "data"); o.ref.is(secretKind) && len(data) > 0 {
		return o.invalid("a stage that deploys through Argo CD commits its render to Git, so it cannot hold a Secret's values; use a SealedSecret or an ExternalSecret")
	}
	if err := checkReadAsWritten(o); err != nil {
		return err
	}
	if o.once {
		return refuse(status.ReasonInvalid, "%s: Argo CD has no equivalent of %s; use the Application's ignoreDifferences", o.ref, applyAnnotation)
	}
	if o.ref.Expires {
		_ = unstructured.SetNestedField(o.want.Object, o.ref.TTL, "spec", ttlField) // It was read from there.
	}
	annotations := o.want.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	if o.hook != "" {
		annotations[argoHook] = map[Hook]string{Before: "PreSync", After: "PostSync"}[o.hook]
		annotations[argoHookDelete], annotations[argoWave] = "BeforeHookCreation", strconv.Itoa(wave)
	}
	// Argo CD reads this from the live object, where it cannot tell a rollback from any other sync.
	if annotations[pruneAnnotation] == "false" || o.ref.precious() {
		annotations[argoSyncOptions] = strings.TrimPrefix(annotations[argoSyncOptions]+",Prune=false,Delete=false", ",")
	}
	if len(annotations) > 0 {
		o.want.SetAnnotations(annotations)
	}
	return nil
}

// checkReadAsWritten refuses an object for which Argo CD would apply something else than was checked here.
func checkReadAsWritten(o *object) error {
	if o.want.IsList() {
		return o.invalid("Argo CD would apply its items in its place; write them as objects of their own, or in a List")
	}
	encoded, err := json.Marshal(o.want.Object)
	if bytes.Contains(encoded, []byte(argoSkipMarker)) {
		return o.invalid("it has the text %s, for which Argo CD would skip the whole render and prune all of it", argoSkipMarker)
	}
	return err
}
