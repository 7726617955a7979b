package deploy

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// claimHealth does not wait for a volume that is made only once a Pod uses it. Such a Pod waits itself.
func (s *Stage) claimHealth(ctx context.Context, u *unstructured.Unstructured) (Health, error) {
	switch text(u, "status", "phase") {
	case "Bound":
		return healthy, nil
	case "Lost":
		return failed("its volume is lost"), nil
	}
	unbound := progressing("it is not bound to a volume")
	name, annotations := text(u, "spec", "storageClassName"), u.GetAnnotations()
	if name == "" || text(u, "spec", "volumeName") != "" ||
		annotations["volume.kubernetes.io/selected-node"]+annotations["volume.kubernetes.io/storage-provisioner"] != "" {
		return unbound, nil
	}
	// As the deployer, because tenants rarely may read cluster-scoped objects.
	class, err := s.cluster.deployer.dynamic.Resource(storagev1.SchemeGroupVersion.WithResource("storageclasses")).Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return unbound.because("StorageClass " + name + " does not exist"), nil
	case apierrors.IsForbidden(err):
		// No provisioner is at work, which is how a claim that waits for a Pod looks.
		return healthy, nil
	case err != nil:
		return unknown, fmt.Errorf("reading StorageClass %s: %w", name, err)
	case text(class, "volumeBindingMode") == string(storagev1.VolumeBindingWaitForFirstConsumer):
		return healthy, nil
	}
	return unbound, nil
}

// rolloutHealth judges a Rollout of Argo Rollouts, which writes generations as strings.
func (s *Stage) rolloutHealth(ctx context.Context, o *object) (Health, error) {
	u := o.live
	if text(u, "status", "observedGeneration") != strconv.FormatInt(u.GetGeneration(), 10) {
		return unseen, nil
	}
	if name := text(u, "spec", "workloadRef", "name"); name != "" {
		ref := Ref{APIVersion: text(u, "spec", "workloadRef", "apiVersion"), Kind: text(u, "spec", "workloadRef", "kind"), Namespace: o.ref.Namespace, Name: name}
		workload, err := s.lookUp(ctx, ref)
		if err != nil {
			return unknown, err
		}
		if workload.live != nil && text(u, "status", "workloadObservedGeneration") != strconv.FormatInt(workload.live.GetGeneration(), 10) {
			return unseen, nil
		}
	}
	message := text(u, "status", "message")
	switch text(u, "status", "phase") {
	case "Healthy":
		return healthy, nil
	case "Degraded":
		return failed("it is degraded").because(message).because(s.podTrouble(ctx, u)), nil
	case "Paused":
		return progressing("it is paused").because(message), nil
	}
	return progressing("it is rolling out").because(message).because(s.podTrouble(ctx, u)), nil
}

// customHealth follows the conventions of kstatus. That library is not used,
// because it believes a condition of an earlier generation and fails on a status of another shape.
func (s *Stage) customHealth(ctx context.Context, o *object) (Health, error) {
	u := o.live
	if seen, ok, _ := unstructured.NestedInt64(u.Object, "status", "observedGeneration"); ok && seen < u.GetGeneration() {
		return unseen, nil
	}
	if c := conditionOf(u, "Stalled"); c.status == "True" {
		if c.stale {
			return unseen, nil
		}
		return failed("it has stalled: %s", c), nil
	}
	if c := conditionOf(u, "Reconciling"); c.status == "True" {
		return progressing("it is reconciling: %s", c), nil
	}
	if conditionOf(u, "Ready").status != "" {
		return conditionHealth(u, "Ready"), nil
	}
	if reported, _ := u.Object["status"].(map[string]any); len(reported) > 0 {
		return healthy, nil
	}
	if expected, err := s.showsReady(ctx, o); expected || err != nil {
		return unseen, err
	}
	return healthy, nil
}

// showsReady tells a kind whose status is yet to come from one that has none:
// `kubectl get` has a Ready column for it. Unlike reading the CRD, this needs no further right.
func (s *Stage) showsReady(ctx context.Context, o *object) (bool, error) {
	request := s.as.rest.Get().SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io, application/json").Param("includeObject", "None")
	location := versionPath(o.resource.GroupVersion())
	if o.ref.Namespace != "" {
		location = path.Join(location, "namespaces", o.ref.Namespace)
	}
	body, err := request.AbsPath(location, o.resource.Resource, o.ref.Name).DoRaw(ctx)
	var table metav1.Table
	if err == nil {
		err = json.Unmarshal(body, &table)
	}
	if err != nil {
		return false, fmt.Errorf("reading the columns of %s: %w", o.ref, err)
	}
	return slices.ContainsFunc(table.ColumnDefinitions, func(c metav1.TableColumnDefinition) bool { return strings.EqualFold(c.Name, "Ready") }), nil
}
