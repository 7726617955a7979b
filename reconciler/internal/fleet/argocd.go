package fleet

import (
	"context"
	"encoding/json"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
)

const (
	argoTypeLabel = "argocd.argoproj.io/secret-type"
	argoName      = "Argo CD"
)

func argoSecretName(id identity) string { return "cluster-" + id.name }

// argoSecrets indexes Argo CD's cluster Secrets.
type argoSecrets struct {
	byName map[string]*corev1.Secret
	// foreign maps the cluster names and servers of those that Sluice did not make to the Secret's name.
	foreign map[string]string
}

func (a *Agent) listArgoSecrets(ctx context.Context) (*argoSecrets, error) {
	if a.ArgoCDNamespace == "" {
		return nil, faultf("registers.argocd is set, but the controller runs with --argocd=disabled")
	}
	list, err := a.kube.CoreV1().Secrets(a.ArgoCDNamespace).List(ctx, metav1.ListOptions{LabelSelector: argoTypeLabel + "=cluster"})
	if err != nil {
		return nil, failed(err, "list Argo CD's cluster Secrets in namespace %s", a.ArgoCDNamespace)
	}
	found := &argoSecrets{byName: map[string]*corev1.Secret{}, foreign: map[string]string{}}
	for i := range list.Items {
		secret := &list.Items[i]
		if found.byName[secret.Name] = secret; secret.Labels[memberLabel] == "" {
			found.foreign[string(secret.Data["name"])], found.foreign[strings.TrimRight(string(secret.Data["server"]), "/")] = secret.Name, secret.Name
		}
	}
	return found, nil
}

// keepArgoSecret applies on the server, so that the labels of others stay and its own can be taken off.
func (r *registration) keepArgoSecret(ctx context.Context, id identity, labels map[string]string, admin *access) (topic string, err error) {
	all, err := r.argocd()
	if err != nil {
		return argoName, err
	}
	secrets, name := r.kube.CoreV1().Secrets(r.ArgoCDNamespace), argoSecretName(id)
	topic = "Argo CD for " + id.name
	found := all.byName[name]
	if found == nil {
		// Argo CD goes wrong with two Secrets for one cluster.
		for _, taken := range []string{id.name, strings.TrimRight(admin.server.Server, "/")} {
			if other := all.foreign[taken]; other != "" {
				return topic, faultf("Argo CD has this cluster in Secret %s, which Sluice did not make and leaves alone", other)
			}
		}
		if found, err = secrets.Get(ctx, name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			found = nil
		} else if err != nil {
			return topic, failed(err, "read Secret %s/%s", r.ArgoCDNamespace, name)
		}
	}
	if found != nil && found.Labels[memberLabel] == "" {
		return topic, faultf("Secret %s/%s was not made by Sluice, and is left alone", r.ArgoCDNamespace, name)
	}
	config, err := admin.argoConfig()
	if err != nil {
		return topic, err
	}
	want := corev1ac.Secret(name, r.ArgoCDNamespace).WithAnnotations(id.annotations()).
		WithLabels(labels).WithLabels(id.labels()).WithLabels(map[string]string{argoTypeLabel: "cluster"}).
		WithData(map[string][]byte{"name": []byte(id.name), "server": []byte(admin.server.Server), "config": config})
	if found != nil {
		if have, err := corev1ac.ExtractSecret(found, fieldManager); err == nil && reflect.DeepEqual(have, want) {
			return topic, nil
		}
	}
	if _, err = secrets.Apply(ctx, want, applying); apierrors.IsNotFound(err) {
		return argoName, faultf("Argo CD is not installed (namespace %s is missing); it is found without a restart", r.ArgoCDNamespace)
	} else if err == nil {
		r.warn(argoName, nil)
	}
	return topic, failed(err, "write Secret %s/%s", r.ArgoCDNamespace, name)
}

// argoConfig passes on no command and no file name: whoever can write a kubeconfig must not thereby act inside Argo CD.
func (a *access) argoConfig() ([]byte, error) {
	type tls struct {
		Insecure   bool   `json:"insecure"`
		ServerName string `json:"serverName,omitempty"`
		CA         []byte `json:"caData,omitempty"`
		Cert       []byte `json:"certData,omitempty"`
		Key        []byte `json:"keyData,omitempty"`
	}
	if a.user.Token == "" && len(a.user.ClientKeyData) == 0 {
		return nil, faultf("the kubeconfig has neither a token nor a client key in it, so Argo CD gets no Secret; commands and files are not passed on")
	}
	return json.Marshal(struct {
		Token string `json:"bearerToken,omitempty"`
		Proxy string `json:"proxyUrl,omitempty"`
		TLS   tls    `json:"tlsClientConfig"`
	}{a.user.Token, a.server.ProxyURL, tls{
		a.server.InsecureSkipTLSVerify, a.server.TLSServerName, a.server.CertificateAuthorityData, a.user.ClientCertificateData, a.user.ClientKeyData,
	}})
}

func (a *Agent) removeArgoSecret(ctx context.Context, id identity) error {
	if a.ArgoCDNamespace == "" {
		return nil
	}
	return a.removeSecret(ctx, a.ArgoCDNamespace, argoSecretName(id), id)
}
