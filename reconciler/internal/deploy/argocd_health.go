package deploy

import (
	"cmp"
	"context"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sluice.dev/sluice/gitstate/status"
)

const refreshAnnotation = "argocd.argoproj.io/refresh"

// Health is good only after a successful sync at the pin, and as assessed after that sync.
// An Application that stays OutOfSync can be healthy. Its only write asks for a refresh.
func (a *Application) Health(ctx context.Context, pin Pin) (Health, error) {
	live, err := a.get(ctx)
	if err != nil {
		return unknown, err
	}
	health, stale := progressing("it is missing, or someone has changed its source"), false
	if health.Changed = !a.pinned(live, pin) || !syncedAt(live, pin.Commit); !health.Changed {
		health, stale = judgeApplication(live)
	}
	if health.State != status.Healthy {
		health.Message = "Application " + a.name + ": " + health.Message
	}
	if stale && live.GetAnnotations()[refreshAnnotation] == "" {
		_ = unstructured.SetNestedField(live.Object, "normal", "metadata", "annotations", refreshAnnotation) // A pinned one has annotations.
		if err := a.put(ctx, live); err != nil && !apierrors.IsConflict(err) {
			return unknown, err
		}
	}
	return health, nil
}

// syncedAt is false if the last sync was of another commit, as after a rollback in Argo CD itself, or was called off.
func syncedAt(live *unstructured.Unstructured, commit string) bool {
	if live.Object["operation"] != nil {
		return true
	}
	phase := text(live, "status", "operationState", "phase")
	return phase != "" && (phase != "Succeeded" || text(live, "status", "operationState", "syncResult", "revision") == commit)
}

func judgeApplication(live *unstructured.Unstructured) (health Health, stale bool) {
	message := text(live, "status", "operationState", "message")
	phase := text(live, "status", "operationState", "phase")
	switch {
	case live.Object["operation"] != nil && phase == "":
		return progressing("Argo CD has not started the sync").because(applicationError(live)), false
	case live.Object["operation"] != nil, phase == "Running", phase == "Terminating":
		return progressing("it is syncing").because(message), false
	case phase != "Succeeded":
		return failed("the sync ended as %s", phase).because(message), false
	}
	finished, _ := time.Parse(time.RFC3339, text(live, "status", "operationState", "finishedAt"))
	reconciled, _ := time.Parse(time.RFC3339, text(live, "status", "reconciledAt"))
	if finished.IsZero() || reconciled.Before(finished) {
		return progressing("its health has not been assessed since the sync"), true
	}
	if problem := applicationError(live); problem != "" {
		return progressing("%s", problem), false
	}
	state := cmp.Or(text(live, "status", "health", "status"), "Unknown")
	if state == "Healthy" {
		return healthy, false
	}
	health = progressing("it is %s", state).because(text(live, "status", "health", "message"))
	if state == "Degraded" {
		health.State = status.Degraded
	}
	return health, false
}

// applicationError is the first condition that Argo CD itself counts as an error.
func applicationError(live *unstructured.Unstructured) string {
	conditions, _, _ := unstructured.NestedSlice(live.Object, "status", "conditions")
	for _, entry := range conditions {
		fields, _ := entry.(map[string]any)
		if c := (&unstructured.Unstructured{Object: fields}); strings.HasSuffix(text(c, "type"), "Error") {
			return text(c, "type") + ": " + text(c, "message")
		}
	}
	return ""
}
