package node

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientretry "k8s.io/client-go/util/retry"
)

// report writes the containers' present state to the API server.
func (p *pod) report(ctx context.Context) error {
	return p.updateStatus(ctx, func(status *corev1.PodStatus) {
		if status.StartTime == nil {
			status.StartTime = new(metav1.Now())
		}
		status.HostIP, status.PodIP = loopback, loopback
		status.InitContainerStatuses, status.ContainerStatuses = snapshots(p.init), snapshots(p.main)
		status.Phase = phase(status)

		initialized, ready := true, status.Phase == corev1.PodRunning
		for i, s := range status.InitContainerStatuses {
			initialized = initialized && (succeeded(s) || p.init[i].sidecar() && s.ContainerID != "")
			ready = ready && s.Ready
		}
		for _, s := range status.ContainerStatuses {
			ready = ready && s.Ready
		}
		reason := "ContainersNotReady"
		if status.Phase == corev1.PodSucceeded {
			reason = "PodCompleted"
		}
		setCondition(status, corev1.PodScheduled, true, "", "")
		setCondition(status, corev1.PodInitialized, initialized, "ContainersNotInitialized", "")
		setCondition(status, corev1.ContainersReady, ready, reason, "")
		setCondition(status, corev1.PodReady, ready, reason, "")
	})
}

func (p *pod) updateStatus(ctx context.Context, change func(*corev1.PodStatus)) error {
	return clientretry.RetryOnConflict(clientretry.DefaultRetry, func() error {
		current, err := p.api.Get(ctx, p.object.Name, metav1.GetOptions{})
		if err != nil || current.UID != p.object.UID {
			return err
		}
		before := current.Status.DeepCopy()
		if change(&current.Status); equality.Semantic.DeepEqual(before, &current.Status) {
			return nil
		}
		_, err = p.api.UpdateStatus(ctx, current, metav1.UpdateOptions{})
		return err
	})
}

func snapshots(containers []*container) (statuses []corev1.ContainerStatus) {
	for _, c := range containers {
		statuses = append(statuses, c.snapshot())
	}
	return statuses
}

// phase relies on a container being Terminated only when it will not run again.
func phase(status *corev1.PodStatus) corev1.PodPhase {
	main := status.ContainerStatuses
	neverRan := func(s corev1.ContainerStatus) bool { return s.ContainerID == "" && s.State.Terminated == nil }
	unfinished := func(s corev1.ContainerStatus) bool { return s.State.Terminated == nil }
	switch {
	case slices.ContainsFunc(main, neverRan):
		if slices.ContainsFunc(status.InitContainerStatuses, failed) {
			return corev1.PodFailed
		}
		return corev1.PodPending
	case slices.ContainsFunc(main, unfinished):
		return corev1.PodRunning
	case slices.ContainsFunc(main, failed):
		return corev1.PodFailed
	}
	return corev1.PodSucceeded
}

func succeeded(s corev1.ContainerStatus) bool {
	return s.State.Terminated != nil && s.State.Terminated.ExitCode == 0
}

func failed(s corev1.ContainerStatus) bool {
	return s.State.Terminated != nil && s.State.Terminated.ExitCode != 0
}

// setCondition records reason and message only if the condition does not hold.
func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, holds bool, reason, message string) {
	next := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}
	if !holds {
		next.Status, next.Reason, next.Message = corev1.ConditionFalse, reason, message
	}
	i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	if i < 0 {
		status.Conditions = append(status.Conditions, next)
		return
	}
	if status.Conditions[i].Status == next.Status {
		next.LastTransitionTime = status.Conditions[i].LastTransitionTime
	}
	status.Conditions[i] = next
}
