package clustertest_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func template(app string) (*metav1.LabelSelector, corev1.PodTemplateSpec) {
	labels := map[string]string{"app": app}
	return &metav1.LabelSelector{MatchLabels: labels}, corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{shell(app, "")}},
	}
}

func (s space) pods(count int) []corev1.Pod {
	s.Helper()
	var list corev1.PodList
	eventually(s.T, "the number of Pods is right", func() (bool, any) {
		must(s.T, s.cluster.Client.List(s.Context(), &list, client.InNamespace(s.name)))
		return len(list.Items) == count, len(list.Items)
	})
	return list.Items
}

func TestDeploymentRollsOutStallsAndIsCollected(t *testing.T) {
	s := newSpace(t, cluster)
	d := &appsv1.Deployment{ObjectMeta: s.meta("web"), Spec: appsv1.DeploymentSpec{Replicas: new(int32(2))}}
	d.Spec.Selector, d.Spec.Template = template("web")
	rolledOut := func() bool {
		return d.Status.ObservedGeneration == d.Generation && d.Status.Replicas == 2 &&
			d.Status.UpdatedReplicas == 2 && d.Status.AvailableReplicas == 2
	}
	s.create(d)
	s.until(d, "is rolled out", rolledOut)

	restore := cluster.FailPulls("web:2")
	before := d.DeepCopy()
	d.Spec.Template.Spec.Containers[0].Image = "registry.invalid/web:2"
	must(t, cluster.Client.Patch(t.Context(), d, client.MergeFrom(before)))
	for _, pod := range s.pods(3) {
		if pod.Spec.Containers[0].Image == "registry.invalid/web:2" {
			s.untilWaiting(&pod, "ImagePullBackOff")
		}
	}
	s.until(d, "keeps its old Pods", func() bool { return d.Status.UpdatedReplicas == 1 && d.Status.AvailableReplicas == 2 })

	restore()
	s.until(d, "is rolled out again", rolledOut)
	must(t, cluster.Client.Delete(t.Context(), d))
	s.pods(0)
}

func TestStatefulSetAndDaemonSetBecomeReady(t *testing.T) {
	s := newSpace(t, cluster)
	set := &appsv1.StatefulSet{ObjectMeta: s.meta("db"), Spec: appsv1.StatefulSetSpec{Replicas: new(int32(2))}}
	set.Spec.Selector, set.Spec.Template = template("db")
	daemon := &appsv1.DaemonSet{ObjectMeta: s.meta("agent")}
	daemon.Spec.Selector, daemon.Spec.Template = template("agent")
	s.create(set, daemon)
	s.until(set, "is ready", func() bool { return set.Status.ReadyReplicas == 2 })
	s.until(daemon, "is ready", func() bool { return daemon.Status.NumberAvailable == 1 })
}

func TestJobs(t *testing.T) {
	for name, test := range map[string]struct {
		script   string
		deadline *int64
		want     batchv1.JobConditionType
		exitCode int32
	}{
		"success":  {script: "echo out; echo err >&2", want: batchv1.JobComplete},
		"failure":  {script: "echo out; echo err >&2; exit 3", want: batchv1.JobFailed, exitCode: 3},
		"deadline": {script: "sleep 600", deadline: new(int64(2)), want: batchv1.JobFailed},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSpace(t, cluster)
			job := &batchv1.Job{ObjectMeta: s.meta("job"), Spec: batchv1.JobSpec{
				BackoffLimit:          new(int32(0)),
				ActiveDeadlineSeconds: test.deadline,
				Template:              corev1.PodTemplateSpec{Spec: once(shell("main", test.script))},
			}}
			s.create(job)
			s.until(job, "is "+string(test.want), func() bool {
				all := job.Status.Conditions
				return len(all) > 0 && all[len(all)-1].Type == test.want
			})
			if test.deadline != nil {
				s.pods(0)
				return
			}
			pod := s.pods(1)[0]
			if got := pod.Status.ContainerStatuses[0].State.Terminated.ExitCode; got != test.exitCode {
				t.Errorf("exit code = %d, want %d", got, test.exitCode)
			}
			s.wantLog(pod.Name, corev1.PodLogOptions{}, "out\nerr\n")
		})
	}
}
