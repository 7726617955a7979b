package deploy

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sluice.dev/sluice/gitstate/status"
)

const ttlField = "ttlSecondsAfterFinished"

func hasTTL(job *unstructured.Unstructured) bool {
	_, ok, _ := unstructured.NestedInt64(job.Object, "spec", ttlField)
	return ok
}

func observed(u *unstructured.Unstructured) bool {
	return number(u, "status", "observedGeneration") >= u.GetGeneration()
}

// replicas counts the Pods of a workload.
type replicas struct {
	// desired Pods must be available, and toUpdate of them at this revision.
	desired, toUpdate         int64
	total, updated, available int64
}

func replicasOf(u *unstructured.Unstructured) replicas {
	desired := number(u, "spec", "replicas")
	return replicas{
		desired: desired, toUpdate: desired,
		total: number(u, "status", "replicas"), updated: number(u, "status", "updatedReplicas"), available: number(u, "status", "availableReplicas"),
	}
}

func (r replicas) rolledOut() bool { return r.updated >= r.toUpdate && r.total <= r.desired }

func (r replicas) health() Health {
	switch {
	case r.updated < r.toUpdate:
		return progressing("%d of %d Pods are at this revision", r.updated, r.toUpdate)
	case r.total > r.desired:
		return progressing("old Pods have not been replaced yet")
	case r.available < r.desired:
		return progressing("%d of %d Pods are available", r.available, r.desired)
	}
	return healthy
}

func (h Health) because(cause string) Health {
	if cause != "" {
		h.Message = clip(h.Message + ": " + cause)
	}
	return h
}

// stalledAt identifies the missed progress deadline that a Deployment shows, if it does.
func stalledAt(deployment *unstructured.Unstructured) string {
	if c := conditionOf(deployment, "Progressing"); c.reason == "ProgressDeadlineExceeded" {
		return c.updated
	}
	return ""
}

// deploymentHealth overlooks the missed deadline that was there before the
// apply: Kubernetes keeps that condition until the new revision makes progress.
func (s *Stage) deploymentHealth(ctx context.Context, u *unstructured.Unstructured, stalledBefore string) Health {
	if !observed(u) {
		return unseen
	}
	count := replicasOf(u)
	health := count.health()
	if health.State == status.Healthy {
		return health
	}
	paused, _, _ := unstructured.NestedBool(u.Object, "spec", "paused")
	switch stalled := stalledAt(u); {
	case paused:
		return health.because("it is paused")
	case stalled != "" && stalled != stalledBefore:
		health = failed("its progress deadline has passed")
	case count.total == count.updated && conditionOf(u, "Progressing").reason == "NewReplicaSetAvailable" && conditionOf(u, "Available").status == "False":
		health.State = status.Degraded
	}
	if c := conditionOf(u, "ReplicaFailure"); c.status == "True" {
		return health.because("its Pods cannot be created; see the events of its ReplicaSet")
	}
	return health.because(s.podTrouble(ctx, u))
}

func (s *Stage) statefulSetHealth(ctx context.Context, u *unstructured.Unstructured) Health {
	count := replicasOf(u)
	count.toUpdate -= number(u, "spec", "updateStrategy", "rollingUpdate", "partition")
	return s.podSetHealth(ctx, u, count)
}

func (s *Stage) daemonSetHealth(ctx context.Context, u *unstructured.Unstructured) Health {
	desired := number(u, "status", "desiredNumberScheduled")
	return s.podSetHealth(ctx, u, replicas{
		desired: desired, toUpdate: desired,
		total: number(u, "status", "currentNumberScheduled"), updated: number(u, "status", "updatedNumberScheduled"), available: number(u, "status", "numberAvailable"),
	})
}

func (s *Stage) replicaSetHealth(ctx context.Context, u *unstructured.Unstructured) Health {
	count := replicasOf(u)
	count.toUpdate = 0
	return s.podSetHealth(ctx, u, count)
}

// podSetHealth is for workloads that do not record whether they ever were
// complete. Their Pods tell one that is broken from one that is starting.
func (s *Stage) podSetHealth(ctx context.Context, u *unstructured.Unstructured, count replicas) Health {
	if !observed(u) {
		return unseen
	}
	if text(u, "spec", "updateStrategy", "type") == "OnDelete" {
		count.toUpdate = 0
	}
	health := count.health()
	if health.State == status.Healthy {
		return health
	}
	trouble := s.podTrouble(ctx, u)
	if trouble != "" && count.rolledOut() {
		health.State = status.Degraded
	}
	return health.because(trouble)
}

func (s *Stage) jobHealth(ctx context.Context, u *unstructured.Unstructured) Health {
	if conditionOf(u, "Complete").status == "True" {
		return healthy
	}
	if c := conditionOf(u, "Failed"); c.status == "True" {
		return failed("%s", c).because(s.podTrouble(ctx, u))
	}
	if conditionOf(u, "Suspended").status == "True" {
		return progressing("it is suspended")
	}
	return progressing("it has not finished").because(s.podTrouble(ctx, u))
}
