// Package fleettest follows one cluster into a fleet and out again, through the command line and the chart.
package fleettest

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"sluice.dev/sluice/templates"
)

func TestMain(m *testing.M) {
	templates.ServeIfWorker()
	os.Exit(m.Run())
}

const clusterFile = "clusters/edge-1.yaml"

func TestOneFileMakesAFinishedClusterAndDeletingItUndoesThat(t *testing.T) {
	w := newWorld(t)
	file := string(must(os.ReadFile(filepath.Join(example, clusterFile))))
	w.until("the management cluster", "mgmt Trusted", w.clusterList)

	w.commit(clusterFile, file)
	w.until("a Cluster that is not up", "edge-1 NotEnrolled mgmt Provisioning", w.clusterList)
	dashboard := w.serveDashboard()
	w.provisioned.Store(true)
	w.until("the member", "edge-1 Trusted mgmt Reporting 2/2 Ready Ready Joined", w.clusterList)

	w.checkStartsWithoutCNI()
	w.expect("the add-on", w.names(w.edge, "v1", "ConfigMap", "cert-manager"), "[cert-manager]")
	argo := w.secret(w.mgmt, "argocd", "cluster-edge-1")
	w.expect("Argo CD's Secret", fmt.Sprintf("%s %s %s", argo.Data["server"], argo.Labels["region"], argo.Annotations["sluice.dev/cluster"]), w.edge.Config.Host+" eu edge-1")
	config := must(clientcmd.RESTConfigFromKubeConfig([]byte(w.sluice("kubeconfig", "edge-1"))))
	w.expect("the kubeconfig", fmt.Sprint(config.Host, " ", config.ExecProvider.Command, " ", bytes.Equal(config.CAData, w.edge.Config.CAData)), w.edge.Config.Host+" pinniped true")
	const served = "/kubeconfigs/mgmt/edge-1/kubeconfig"
	w.until("the index", served, func() string { return dashboard("/kubeconfigs/") })
	w.expect("the served kubeconfig", dashboard(served), w.sluice("kubeconfig", "edge-1"))
	w.until("the table", "mgmt Reporting 2/2 Ready Ready Joined addons-cert-manager=true,region=eu,tier=edge", func() string {
		return strings.Join(strings.Fields(w.sluice("cluster", "list")), " ")
	})
	w.until("a key by hand", "exit 1: sluice: mgmt has registered cluster edge-1", func() string {
		return w.sluice("cluster", "add", "edge-1", "--dry-run", "--key-file", w.cache+"/key")
	})
	w.expect("Kasten's Clusters", w.names(w.mgmt, kastenAPI, "Cluster", primaryNamespace), "[edge-1][mgmt]")
	w.expect("join tokens", w.names(w.mgmt, "v1", "Secret", primaryNamespace), "")
	secrets := [][]byte{
		w.edge.Config.KeyData, w.edge.Config.CertData, []byte(gitToken),
		w.secret(w.edge, system, "sluice-key").Data["identity"], w.secret(w.edge, kastenNamespace, "mc-join").Data["token"],
	}

	// Facts that have not changed cause no push, not even after a restart.
	quiet := w.awaitQuiet()
	w.restartManagement()
	time.Sleep(10 * interval)
	w.expect("the status branches after a restart", w.tips(), quiet)

	// A management cluster whose file is broken takes nothing away.
	const managerFile = "sluice/clusters/mgmt.yaml"
	manager := string(must(os.ReadFile(filepath.Join(example, managerFile))))
	w.commit(managerFile, strings.Replace(manager, "registers:", "register:", 1))
	w.until("the status", "did you mean", func() string { return w.sluice("status") })
	time.Sleep(10 * interval)
	w.expect("the add-on, in doubt", w.names(w.edge, "v1", "ConfigMap", "cert-manager"), "[cert-manager]")
	w.expect("Kasten, in doubt", w.names(w.mgmt, kastenAPI, "Cluster", primaryNamespace), "[edge-1][mgmt]")
	w.until("the kubeconfig, in doubt", "the members of mgmt are not known", func() string { return w.sluice("kubeconfig", "edge-1") })
	w.until("the index, in doubt", `"incomplete"`, func() string { return dashboard("/kubeconfigs/") })
	w.until("the served kubeconfig, in doubt", "503 Service Unavailable", func() string { return dashboard(served) })
	w.commit(managerFile, manager)

	w.commit(clusterFile, strings.Replace(file, `addons-cert-manager: "true"`, "", 1))
	w.until("the add-on without its label", "none.", func() string { return "none" + w.names(w.edge, "v1", "ConfigMap", "cert-manager") + "." })

	w.commit(clusterFile, "")
	w.until("the deleted member", "edge-1 NotEnrolled mgmt Removed\n", w.clusterList)
	w.expect("what is left", fmt.Sprint(
		w.names(w.mgmt, "v1", "Secret", "argocd"), w.names(w.mgmt, kastenAPI, "Cluster", primaryNamespace),
		w.names(w.mgmt, "addons.cluster.x-k8s.io/v1beta2", "ClusterResourceSet", fleetNamespace), w.names(w.mgmt, "v1", "Secret", fleetNamespace),
	), "[mgmt]")
	if own := w.names(w.mgmt, "v1", "Secret", system); strings.Contains(own, "edge-1") {
		t.Errorf("Secrets are left: %s", own)
	}
	w.until("the kubeconfig", "exit 1: sluice: there is no kubeconfig", func() string { return w.sluice("kubeconfig", "edge-1") })
	w.until("the index", `"kubeconfigs": []`, func() string { return dashboard("/kubeconfigs/") })
	w.checkHistory(secrets)
}

func (w *world) checkStartsWithoutCNI() {
	pod := w.deployment(w.edge).Spec.Template.Spec
	env := pod.Containers[0].Env
	w.expect("the member's network", fmt.Sprintf("%t %s https://%s:%s", pod.HostNetwork, pod.DNSPolicy, env[0].Value, env[1].Value), "true Default "+w.edge.Config.Host)
	w.expect("the member's image", pod.Containers[0].Image, "registry.example.com/sluice:1.2.3")
	if !slices.ContainsFunc(pod.Tolerations, func(t corev1.Toleration) bool { return t.Key == corev1.TaintNodeNotReady }) {
		w.Errorf("the member waits for a ready node: %v", pod.Tolerations)
	}
}

// checkHistory looks through every object that was ever pushed, for each secret as it is and in base64.
func (w *world) checkHistory(secrets [][]byte) {
	history := must(w.repo.Bare("cat-file", "--batch-all-objects", "--batch"))
	if !strings.Contains(history, "BEGIN AGE ENCRYPTED FILE") {
		w.Error("the history lacks the sealed token")
	}
	marks := map[string]bool{"PRIVATE KEY": true}
	for _, secret := range secrets {
		// The start of PEM is the same for all of a kind, and its last line may be short.
		lines := strings.Split(strings.TrimSpace(string(secret)), "\n")
		marks[lines[max(0, len(lines)-3)]], marks[base64.StdEncoding.EncodeToString(secret)] = true, true
	}
	for _, mark := range slices.Sorted(maps.Keys(marks)) {
		if strings.Contains(history, mark) {
			w.Errorf("Git's history has %q", mark)
		}
	}
}
