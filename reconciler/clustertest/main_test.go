package clustertest_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sluice.dev/sluice/reconciler/clustertest"
)

// cluster is shared by all tests; spare is the one that may be taken down.
var cluster, spare *clustertest.Cluster

func TestMain(m *testing.M) {
	if err := runWithFleet(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runWithFleet(m *testing.M) error {
	dir, err := os.MkdirTemp("", "clustertest-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	fleet, err := clustertest.Start(context.Background(), dir, "shared", "spare")
	if err != nil {
		return err
	}
	defer fleet.Stop()
	cluster, spare = fleet.Cluster("shared"), fleet.Cluster("spare")
	m.Run()
	return nil
}

// space is one test's namespace.
type space struct {
	*testing.T
	cluster *clustertest.Cluster
	name    string
}

func newSpace(t *testing.T, c *clustertest.Cluster) space {
	t.Helper()
	t.Parallel()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	must(t, c.Client.Create(t.Context(), namespace))
	s := space{T: t, cluster: c, name: namespace.Name}
	account := &corev1.ServiceAccount{ObjectMeta: s.meta("default")}
	s.until(account, "exists", func() bool { return true })
	return s
}

func (s space) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.name, Name: name}
}

func (s space) create(objects ...client.Object) {
	s.Helper()
	for _, object := range objects {
		must(s.T, s.cluster.Client.Create(s.Context(), object))
	}
}

func (s space) pod(name string, spec corev1.PodSpec) *corev1.Pod {
	s.Helper()
	pod := &corev1.Pod{ObjectMeta: s.meta(name), Spec: spec}
	s.create(pod)
	return pod
}

// until reads object again and again, until holds is true.
func (s space) until(object client.Object, what string, holds func() bool) {
	s.Helper()
	eventually(s.T, object.GetName()+" "+what, func() (bool, any) {
		err := s.cluster.Client.Get(s.Context(), client.ObjectKeyFromObject(object), object)
		if err != nil {
			return false, err
		}
		return holds(), object
	})
}

func (s space) untilPhase(pod *corev1.Pod, phase corev1.PodPhase) {
	s.Helper()
	s.until(pod, "is "+string(phase), func() bool { return pod.Status.Phase == phase })
}

func (s space) untilWaiting(pod *corev1.Pod, reason string) *corev1.ContainerStateWaiting {
	s.Helper()
	s.until(pod, "waits with "+reason, func() bool {
		all := pod.Status.ContainerStatuses
		return len(all) > 0 && all[0].State.Waiting != nil && all[0].State.Waiting.Reason == reason
	})
	return pod.Status.ContainerStatuses[0].State.Waiting
}

func (s space) wantLog(pod string, options corev1.PodLogOptions, want string) {
	s.Helper()
	got, err := s.cluster.Clientset.CoreV1().Pods(s.name).GetLogs(pod, &options).DoRaw(s.Context())
	if err != nil || string(got) != want {
		s.Errorf("log of %s with %v = %q, %v; want %q", pod, &options, got, err, want)
	}
}

func eventually(t *testing.T, what string, check func() (holds bool, seen any)) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		holds, seen := check()
		if holds {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s; last saw %v", what, seen)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error = %v, want one with %q", err, part)
		}
	}
}

// shell is a container that runs script, or has no command if script is empty.
func shell(name, script string) corev1.Container {
	c := corev1.Container{Name: name, Image: "registry.invalid/shell:1"}
	if script != "" {
		c.Command, c.Args = []string{"sh", "-c"}, []string{script}
	}
	return c
}

func once(containers ...corev1.Container) corev1.PodSpec {
	return corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: containers}
}
