package ui_test

import (
	"encoding/json"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"sluice.dev/sluice/gitstate/status"
)

func TestKubeconfigs(t *testing.T) {
	t.Parallel()
	const (
		config = "apiVersion: sluice.dev/v1\nkind: Config\nspec:\n  pinniped: {clusterSelector: {}, issuer: 'https://login.example.com', clientID: kubernetes, scopes: [openid], authenticator: oidc}\n"
		path   = "/kubeconfigs/standalone/prod/kubeconfig"
	)
	w := onGit(t).smallShop()
	address := w.serve()
	w.await(address+"/kubeconfigs/", `"kubeconfigs": []`)

	w.files["sluice/config.yaml"] = config
	w.save("Log in through Pinniped")
	w.facts["prod"].Pinniped = &status.Pinniped{
		Concierge: status.Server{Endpoint: "https://prod.example.com"}, Issuer: status.Server{Endpoint: "https://login.example.com"}, Authenticator: "oidc", Audience: "prod",
	}
	w.publish("prod")
	var index map[string][]map[string]string
	must(0, json.Unmarshal([]byte(w.await(address+"/kubeconfigs/", path).body), &index))
	if want := []map[string]string{{"management": "standalone", "cluster": "prod", "path": path}}; !reflect.DeepEqual(index["kubeconfigs"], want) {
		t.Errorf("the index is %v", index)
	}
	loaded := must(clientcmd.Load([]byte(get(address + path).body)))
	if context := loaded.Contexts[loaded.CurrentContext]; loaded.Clusters[context.Cluster].Server != "https://prod.example.com" || loaded.AuthInfos[context.AuthInfo].Exec.Command != "pinniped" {
		t.Errorf("the kubeconfig is %+v", loaded)
	}
	w.await(address+"/clusters/prod", path)

	off := w.serve("--kubeconfigs=false")
	for absent, why := range map[string]string{
		address + "/kubeconfigs/other/prod/kubeconfig":     "is at " + path,
		address + "/kubeconfigs/standalone/dev/kubeconfig": "has not reported on Pinniped",
		off + "/kubeconfigs/":                              "no such page",
		off + path:                                         "no such page",
	} {
		if got := get(absent); got.status != http.StatusNotFound || !strings.Contains(got.body, why) {
			t.Errorf("%s gives %d: %s", absent, got.status, got.body)
		}
	}

	w.files["sluice/config.yaml"] = config + "  misspelled: true\n"
	w.save("Break the config")
	if got := w.await(address+"/kubeconfigs/", "config.yaml:"); got.status != http.StatusServiceUnavailable {
		t.Errorf("with an invalid config the index gives %d: %s", got.status, got.body)
	}
}
