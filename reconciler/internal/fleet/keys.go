package fleet

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sluice.dev/sluice/gitstate"
)

const (
	// memberLabel holds a Cluster's UID, on the Cluster and on all that is made for it.
	memberLabel         = "sluice.dev/member"
	namespaceAnnotation = "sluice.dev/cluster-namespace"
	keyField            = "identity"
)

// identity tells a Cluster from an earlier one of the same name.
type identity struct{ name, namespace, uid string }

func identityOf(cluster metav1.Object) identity {
	return identity{name: cluster.GetName(), namespace: cluster.GetNamespace(), uid: string(cluster.GetUID())}
}

// objectName names the key's Secret, the ClusterResourceSet and its Secret.
func (id identity) objectName(role string) string {
	return fmt.Sprintf("sluice-%s-%s-%.8s", role, id.name, id.uid)
}

func (id identity) labels() map[string]string { return map[string]string{memberLabel: id.uid} }

func (id identity) annotations() map[string]string {
	return map[string]string{clusterAnnotation: id.name, namespaceAnnotation: id.namespace}
}

// memberKey is kept in the controller's namespace. It is made before anything else, so the keys list all there is to undo.
type memberKey struct {
	identity
	private []byte
	public  string
}

func (a *Agent) listKeys(ctx context.Context) (map[string]*memberKey, error) {
	list, err := a.kube.CoreV1().Secrets(a.Namespace).List(ctx, metav1.ListOptions{LabelSelector: memberLabel})
	if err != nil {
		return nil, failed(err, "list the members' keys")
	}
	keys := map[string]*memberKey{}
	for _, secret := range list.Items {
		id := identity{name: secret.Annotations[clusterAnnotation], namespace: secret.Annotations[namespaceAnnotation], uid: secret.Labels[memberLabel]}
		if secret.Name == id.objectName("member") {
			keys[id.uid] = &memberKey{identity: id, private: secret.Data[keyField]}
		}
	}
	return keys, nil
}

// keyOf checks the stored key, or makes one if there is none.
func (a *Agent) keyOf(ctx context.Context, id identity, stored *memberKey) (*memberKey, error) {
	if stored != nil {
		key, err := gitstate.ParseKey(stored.private)
		if err != nil {
			return nil, faultf("Secret %s holds no key; delete it to have a new one made", id.objectName("member"))
		}
		return &memberKey{identity: id, private: stored.private, public: key.Public()}, nil
	}
	key, err := gitstate.NewKey()
	if err != nil {
		return nil, err
	}
	private, err := key.Private()
	if err != nil {
		return nil, err
	}
	_, err = a.kube.CoreV1().Secrets(a.Namespace).Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: id.objectName("member"), Labels: id.labels(), Annotations: id.annotations()},
		Data:       map[string][]byte{keyField: private},
	}, metav1.CreateOptions{})
	return &memberKey{identity: id, private: private, public: key.Public()}, failed(err, "store the member's key")
}

func (a *Agent) removeKey(ctx context.Context, id identity) error {
	return a.removeSecret(ctx, a.Namespace, id.objectName("member"), id)
}

// removeSecret deletes a Secret if it was made for this very member.
func (a *Agent) removeSecret(ctx context.Context, namespace, name string, id identity) error {
	secrets := a.kube.CoreV1().Secrets(namespace)
	secret, err := secrets.Get(ctx, name, metav1.GetOptions{})
	if err == nil && secret.Labels[memberLabel] == id.uid {
		err = secrets.Delete(ctx, name, exactly(secret))
	}
	return failed(ignoreMissing(err), "delete Secret %s/%s", namespace, name)
}
