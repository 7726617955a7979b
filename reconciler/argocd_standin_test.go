package reconciler_test

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/reconciler"
	"sluice.dev/sluice/reconciler/clustertest"
)

// argo stands in for Argo CD's application controller. It syncs ConfigMaps from the pinned commit, and
// assesses health only when asked to refresh. The value of the ConfigMap "version" can be "degraded", "unsyncable",
// or "unhookable", which fails only a sync with hooks.
type argo struct {
	w      *world
	apps   dynamic.ResourceInterface
	asleep atomic.Bool
}

func (w *world) argoNamespace(o *reconciler.Options) { o.ArgoCDNamespace = w.id + "-argocd" }

// installArgo uses the real schema if SLUICE_UPSTREAM_CRDS names a folder that has it.
func (w *world) installArgo(cluster string) *argo {
	home := w.homes[cluster]
	w.check(home.InstallCRDs(w.t.Context(), filepath.Join(cmp.Or(os.Getenv("SLUICE_UPSTREAM_CRDS"), "../testdata/crds"), "argocd-application.yaml")))
	w.ensureNamespace(cluster, w.id+"-argocd")
	resource := schema.GroupVersionResource{Group: "argoproj.io", Version: "v1alpha1", Resource: "applications"}
	config := *home.Config
	config.QPS = -1
	a := &argo{w: w, apps: dynamic.NewForConfigOrDie(&config).Resource(resource).Namespace(w.id + "-argocd")}
	done := make(chan struct{})
	w.t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		for ctx := w.t.Context(); ctx.Err() == nil; time.Sleep(interval / 2) {
			if list, err := a.apps.List(ctx, metav1.ListOptions{}); err == nil {
				for i := range list.Items {
					a.reconcile(ctx, home, &list.Items[i])
				}
			}
		}
	}()
	return a
}

func field(u *unstructured.Unstructured, path string) string {
	value, _, _ := unstructured.NestedString(u.Object, strings.Split(path, ".")...)
	return value
}

func (a *argo) reconcile(ctx context.Context, home *clustertest.Cluster, app *unstructured.Unstructured) {
	set := func(path string, value any) {
		_ = unstructured.SetNestedField(app.Object, value, strings.Split(path, ".")...)
	}
	manifests, _ := a.w.repo.Bare("show", field(app, "spec.source.targetRevision")+":"+field(app, "spec.source.path")+"/manifests.yaml")
	each := func(do func(*unstructured.Unstructured)) {
		for document := range strings.SplitSeq(manifests, "\n---\n") {
			object := &unstructured.Unstructured{}
			if yaml.Unmarshal([]byte(document), &object.Object) == nil && object.GetKind() == "ConfigMap" && field(app, "spec.destination.name") == "" {
				do(object)
			}
		}
	}
	now := time.Now().UTC().Format(time.RFC3339)
	switch {
	case app.GetDeletionTimestamp() != nil:
		each(func(object *unstructured.Unstructured) { _ = home.Client.Delete(ctx, object) })
		app.SetFinalizers(nil)
	case app.Object["operation"] != nil:
		phase, sync := "Failed", "OutOfSync"
		_, hooks, _ := unstructured.NestedMap(app.Object, "operation", "sync", "syncStrategy", "hook")
		if !strings.Contains(manifests, "unsyncable") && (!hooks || !strings.Contains(manifests, "unhookable")) {
			phase, sync = "Succeeded", "Synced"
			each(func(object *unstructured.Unstructured) {
				_ = home.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("argocd-controller"), client.ForceOwnership)
			})
		}
		set("status.operationState", map[string]any{
			"operation": app.Object["operation"], "phase": phase, "message": "as the stand-in sees it", "startedAt": now, "finishedAt": now,
			"syncResult": map[string]any{"revision": field(app, "operation.sync.revision")},
		})
		// What was said of health before the sync stays, and so does its time.
		set("status.reconciledAt", "2020-01-01T00:00:00Z")
		set("status.sync.status", sync)
		delete(app.Object, "operation")
	case app.GetAnnotations()["argocd.argoproj.io/refresh"] != "" && !a.asleep.Load():
		unstructured.RemoveNestedField(app.Object, "metadata", "annotations", "argocd.argoproj.io/refresh")
		set("status.reconciledAt", now)
		if set("status.health.status", "Healthy"); strings.Contains(manifests, "degraded") {
			set("status.health.status", "Degraded")
		}
	default:
		return
	}
	// A lost race is tried again at the next look.
	_, _ = a.apps.Update(ctx, app, metav1.UpdateOptions{FieldValidation: "Strict"})
}

func (a *argo) get(name string) *unstructured.Unstructured {
	a.w.t.Helper()
	return must(a.apps.Get(a.w.t.Context(), name, metav1.GetOptions{}))(a.w.t)
}

func (a *argo) edit(name, path, value string) {
	a.w.t.Helper()
	a.w.until("editing Application "+name, "<nil>", func() string {
		app := a.get(name)
		a.w.check(unstructured.SetNestedField(app.Object, value, strings.Split(path, ".")...))
		if _, err := a.apps.Update(a.w.t.Context(), app, metav1.UpdateOptions{}); err != nil {
			return err.Error()
		}
		return "<nil>"
	})
}

func (a *argo) create(name, spec string) {
	a.w.t.Helper()
	app := &unstructured.Unstructured{}
	a.w.check(yaml.Unmarshal([]byte("apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: "+name+"}\nspec: {"+spec+"}"), &app.Object))
	must(a.apps.Create(a.w.t.Context(), app, metav1.CreateOptions{}))(a.w.t)
}

func (a *argo) names() string {
	names := "["
	for _, app := range must(a.apps.List(a.w.t.Context(), metav1.ListOptions{}))(a.w.t).Items {
		names += app.GetName()
	}
	return names + "]"
}
