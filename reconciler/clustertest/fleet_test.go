package clustertest_test

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"sluice.dev/sluice/reconciler/clustertest"
)

func listSecrets(t *testing.T, config *rest.Config, namespace string) error {
	t.Helper()
	clientset, err := kubernetes.NewForConfig(config)
	must(t, err)
	_, err = clientset.CoreV1().Secrets(namespace).List(t.Context(), metav1.ListOptions{})
	return err
}

func TestClustersShareNeitherObjectsNorCredentials(t *testing.T) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "only-here-"}}
	must(t, cluster.Client.Create(t.Context(), namespace))
	if _, err := spare.Clientset.CoreV1().Namespaces().Get(t.Context(), namespace.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("reading another cluster's namespace: %v", err)
	}
	config, err := clientcmd.BuildConfigFromFlags("", cluster.Kubeconfig)
	must(t, err)
	must(t, listSecrets(t, config, "default"))
	config.Host, config.CAData = spare.Config.Host, spare.Config.CAData
	if err := listSecrets(t, config, "default"); !apierrors.IsUnauthorized(err) {
		t.Errorf("using another cluster's credentials: %v", err)
	}
}

func TestRBACIsEnforced(t *testing.T) {
	s := newSpace(t, cluster)
	config := rest.CopyConfig(cluster.Config)
	config.Impersonate.UserName = "tenant"
	if err := listSecrets(t, config, s.name); !apierrors.IsForbidden(err) {
		t.Errorf("without a role: %v", err)
	}
	s.create(&rbacv1.RoleBinding{
		ObjectMeta: s.meta("tenant"),
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "tenant"}},
	})
	eventually(t, "the role counts", func() (bool, any) {
		err := listSecrets(t, config, s.name)
		return err == nil, err
	})
}

func TestOutageKeepsObjectsAndPods(t *testing.T) {
	s := newSpace(t, spare)
	flag := filepath.Join(t.TempDir(), "finish")
	pod := s.pod("patient", once(shell("main", "until test -e '"+flag+"'; do sleep 0.2; done; echo done")))
	s.untilPhase(pod, corev1.PodRunning)

	spare.StopAPI()
	eventually(t, "connections are refused", func() (bool, any) {
		err := listSecrets(t, spare.Config, s.name)
		return errors.Is(err, syscall.ECONNREFUSED), err
	})
	must(t, os.WriteFile(flag, nil, 0o600))
	must(t, spare.StartAPI(t.Context()))

	s.untilPhase(pod, corev1.PodSucceeded)
	s.wantLog("patient", corev1.PodLogOptions{}, "done\n")
	s.untilReady(s.pod("later", once(shell("main", ""))), corev1.ConditionTrue)
}

func TestInstallCRDs(t *testing.T) {
	s := newSpace(t, cluster)
	file := filepath.Join(t.TempDir(), "crds.yaml")
	must(t, os.WriteFile(file, []byte("kind: ConfigMap\n"), 0o600))
	wantError(t, cluster.InstallCRDs(t.Context(), file), file, "no CustomResourceDefinition")

	must(t, os.WriteFile(file, []byte(`# An empty document comes first.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
    - {name: v1alpha1, served: false, storage: false, schema: {openAPIV3Schema: {type: object}}}
`), 0o600))
	for range 2 {
		must(t, cluster.InstallCRDs(t.Context(), file))
	}
	s.create(&unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "example.com/v1",
		"kind":       "Widget",
		"metadata":   map[string]any{"namespace": s.name, "name": "first"},
	}})
}

func TestFailedStartSaysWhy(t *testing.T) {
	dir, bin := t.TempDir(), t.TempDir()
	start := func(names ...string) error {
		_, err := clustertest.Start(t.Context(), dir, names...)
		return err
	}
	t.Setenv("PATH", bin)
	wantError(t, start("a"), "etcd is not on PATH", "make test")

	for _, program := range []string{"etcd", "kube-apiserver", "kube-controller-manager"} {
		must(t, os.WriteFile(filepath.Join(bin, program), []byte("#!/bin/sh\necho out of cheese\nexit 7\n"), 0o700))
	}
	wantError(t, start(), "at least one")
	wantError(t, start("a", "a"), "twice")
	wantError(t, start("../a"), `cluster name "../a"`)
	wantError(t, start("a"), "starting etcd", "status 7", "etcd.log", "out of cheese")
	wantError(t, start("a"), "left from another fleet")
}
