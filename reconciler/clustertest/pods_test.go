package clustertest_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

func (s space) untilReady(pod *corev1.Pod, want corev1.ConditionStatus) {
	s.Helper()
	s.until(pod, "runs with Ready="+string(want), func() bool {
		return pod.Status.Phase == corev1.PodRunning && condition(pod, corev1.PodReady).Status == want
	})
}

func TestEnvironmentWaitsForItsSecret(t *testing.T) {
	s := newSpace(t, cluster)
	named := func(name string) corev1.LocalObjectReference { return corev1.LocalObjectReference{Name: name} }
	c := shell("main", `echo "$TOKEN $S_token $colour $COLOUR $POD $BOTH ${ABSENT-unset}" '$(BOTH) $$(BOTH) $(UNKNOWN)'`)
	c.EnvFrom = []corev1.EnvFromSource{
		{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: named("settings")}},
		{Prefix: "S_", SecretRef: &corev1.SecretEnvSource{LocalObjectReference: named("login")}},
	}
	c.Env = []corev1.EnvVar{
		{Name: "TOKEN", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: named("login"), Key: "token"}}},
		{Name: "ABSENT", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: named("none"), Key: "x", Optional: new(true)}}},
		{Name: "COLOUR", ValueFrom: &corev1.EnvVarSource{ConfigMapKeyRef: &corev1.ConfigMapKeySelector{LocalObjectReference: named("settings"), Key: "colour"}}},
		{Name: "POD", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}},
		{Name: "BOTH", Value: "$(COLOUR)-$(POD)"},
	}
	s.create(&corev1.ConfigMap{ObjectMeta: s.meta("settings"), Data: map[string]string{"colour": "red"}})
	pod := s.pod("env", once(c))
	if got := s.untilWaiting(pod, "CreateContainerConfigError").Message; got != `secrets "login" not found` {
		t.Errorf("message = %q", got)
	}
	_, err := cluster.Clientset.CoreV1().Pods(s.name).GetLogs("env", &corev1.PodLogOptions{}).DoRaw(t.Context())
	if !apierrors.IsBadRequest(err) {
		t.Errorf("log of a container that has not started: %v", err)
	}

	s.create(&corev1.Secret{ObjectMeta: s.meta("login"), StringData: map[string]string{"token": "t0"}})
	s.untilPhase(pod, corev1.PodSucceeded)
	s.wantLog("env", corev1.PodLogOptions{}, "t0 t0 red red env red-env unset red-env $(BOTH) $(UNKNOWN)\n")
}

func TestLogOptions(t *testing.T) {
	s := newSpace(t, cluster)
	pod := s.pod("logs", once(shell("a", "echo one; echo two; echo three"), shell("b", "echo early; sleep 2; printf late")))
	s.until(pod, "has started", func() bool { return pod.Status.Phase != corev1.PodPending })
	s.wantLog("logs", corev1.PodLogOptions{Container: "b", Follow: true}, "early\nlate")
	s.untilPhase(pod, corev1.PodSucceeded)
	s.wantLog("logs", corev1.PodLogOptions{Container: "b", TailLines: new(int64(1))}, "late")
	for lines, want := range map[int64]string{0: "", 2: "two\nthree\n", 9: "one\ntwo\nthree\n"} {
		s.wantLog("logs", corev1.PodLogOptions{Container: "a", TailLines: &lines}, want)
	}
	s.wantLog("logs", corev1.PodLogOptions{Container: "a", TailLines: new(int64(2)), LimitBytes: new(int64(6))}, "two\nth")
}

func TestInitContainers(t *testing.T) {
	s := newSpace(t, cluster)
	sidecar := shell("sidecar", "sleep 600")
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	spec := once(shell("main", "cat order"))
	spec.InitContainers = []corev1.Container{shell("a", "sleep 0.3; echo a >>order"), sidecar, shell("idle", ""), shell("b", "echo b >>order")}
	s.untilPhase(s.pod("good", spec), corev1.PodSucceeded)
	s.wantLog("good", corev1.PodLogOptions{}, "a\nb\n")

	spec = once(shell("main", "true"))
	spec.InitContainers = []corev1.Container{shell("a", "exit 1")}
	bad := s.pod("bad", spec)
	s.untilPhase(bad, corev1.PodFailed)
	s.untilWaiting(bad, "PodInitializing")
}

func TestRestartPolicies(t *testing.T) {
	s := newSpace(t, cluster)
	flaky := s.pod("flaky", corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyOnFailure,
		Containers:    []corev1.Container{shell("main", "test -e tried && echo second || { touch tried; echo first; exit 1; }")},
	})
	always := s.pod("always", corev1.PodSpec{Containers: []corev1.Container{shell("main", "true")}})
	missing := s.pod("missing", once(corev1.Container{Name: "main", Image: "x", Command: []string{"/no/such/program"}}))

	s.untilPhase(flaky, corev1.PodSucceeded)
	s.wantLog("flaky", corev1.PodLogOptions{}, "second\n")
	s.wantLog("flaky", corev1.PodLogOptions{Previous: true}, "first\n")
	s.untilWaiting(always, "CrashLoopBackOff")
	s.until(always, "is restarted", func() bool { return always.Status.ContainerStatuses[0].RestartCount > 0 })
	s.untilPhase(missing, corev1.PodFailed)
	if end := missing.Status.ContainerStatuses[0].State.Terminated; end.Reason != "StartError" || end.ExitCode != 128 {
		t.Errorf("a missing program ended as %v", end)
	}
}

func TestReadinessFollowsProbes(t *testing.T) {
	s := newSpace(t, cluster)
	var healthy atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !healthy.Load() || r.URL.Path != "/ready" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	port := int32(server.Listener.Addr().(*net.TCPAddr).Port)
	flag := filepath.Join(t.TempDir(), "ready")
	probed := func(name string, handler corev1.ProbeHandler) *corev1.Pod {
		c := shell("main", "sleep 600")
		c.Ports = []corev1.ContainerPort{{Name: "web", ContainerPort: port}}
		c.ReadinessProbe = &corev1.Probe{ProbeHandler: handler, PeriodSeconds: 1, FailureThreshold: 1}
		return s.pod(name, once(c))
	}
	byExec := probed("exec", corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"test", "-e", flag}}})
	byHTTP := probed("http", corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: intstr.FromString("web")}})
	byTCP := probed("tcp", corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(port)}})
	expect := func(want corev1.ConditionStatus, pods ...*corev1.Pod) {
		for _, pod := range pods {
			s.untilReady(pod, want)
		}
	}
	expect(corev1.ConditionFalse, byExec, byHTTP)

	healthy.Store(true)
	must(t, os.WriteFile(flag, nil, 0o600))
	expect(corev1.ConditionTrue, byExec, byHTTP, byTCP)

	healthy.Store(false)
	must(t, os.Remove(flag))
	expect(corev1.ConditionFalse, byExec, byHTTP)
	server.Close()
	expect(corev1.ConditionFalse, byTCP)
	must(t, cluster.Client.DeleteAllOf(t.Context(), &corev1.Pod{}, client.InNamespace(s.name)))
}

func TestNodeSelector(t *testing.T) {
	s := newSpace(t, cluster)
	spec := once(shell("main", ""))
	spec.NodeSelector = map[string]string{"gpu": "yes"}
	pod := s.pod("picky", spec)
	s.until(pod, "is unschedulable", func() bool { return condition(pod, corev1.PodScheduled).Reason == corev1.PodReasonUnschedulable })
	if pod.Spec.NodeName != "" || pod.Status.Phase != corev1.PodPending {
		t.Errorf("the Pod is %s on node %q", pod.Status.Phase, pod.Spec.NodeName)
	}
	spec.NodeSelector = map[string]string{corev1.LabelOSStable: "linux"}
	s.untilReady(s.pod("modest", spec), corev1.ConditionTrue)
}

func TestDeletingANamespaceKillsProcessGroups(t *testing.T) {
	s := newSpace(t, cluster)
	script, awaitStart := grandchild(t)
	s.pod("parent", once(shell("main", script)))
	awaitDeath := awaitStart()

	namespace := &corev1.Namespace{}
	namespace.Name = s.name
	must(t, cluster.Client.Delete(t.Context(), namespace))
	awaitDeath()
	eventually(t, "the namespace is gone", func() (bool, any) {
		err := cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(namespace), namespace)
		return apierrors.IsNotFound(err), namespace.Status
	})
}

// grandchild gives a script whose own child holds a pipe open while it lives.
func grandchild(t *testing.T) (script string, awaitStart func() (awaitDeath func())) {
	fifo := filepath.Join(t.TempDir(), "alive")
	script = fmt.Sprintf("mkfifo '%[1]s'; sleep 3600 >'%[1]s' & wait", fifo)
	return script, func() func() {
		var pipe *os.File
		eventually(t, "the script runs", func() (_ bool, seen any) {
			pipe, seen = os.Open(fifo)
			return seen == nil, seen
		})
		var closed atomic.Bool
		go func() {
			defer pipe.Close()
			_, _ = io.Copy(io.Discard, pipe)
			closed.Store(true)
		}()
		return func() {
			eventually(t, "the script's child is dead", func() (bool, any) { return closed.Load(), "an open pipe" })
		}
	}
}
