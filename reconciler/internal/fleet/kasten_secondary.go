package fleet

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
)

const (
	joinLabel                   = "sluice.dev/kasten-join"
	joinField                   = "join.json"
	tokenType corev1.SecretType = kastenGroup + "/join-token"

	clusterInfoFinalizer = kastenGroup + "/cluster-info"
	// resyncsARetry spaces out new tokens for a cluster that was rejected.
	resyncsARetry = 6
)

// join is the primary's memory of one secondary, in a Secret of the controller's namespace.
// It is stored before the token is asked for, and says which of Kasten's Clusters are Sluice's.
type join struct {
	status.KastenJoin
	// Keys are those that Token is sealed to.
	Keys       []string  `json:"keys"`
	ClusterUID string    `json:"clusterUID,omitempty"`
	Since      time.Time `json:"since"`

	version string
}

func joinName(cluster string) string { return "sluice-kasten-" + cluster }

func (a *Agent) listJoins(ctx context.Context) (map[string]*join, error) {
	list, err := a.kube.CoreV1().Secrets(a.Namespace).List(ctx, metav1.ListOptions{LabelSelector: joinLabel})
	if err != nil {
		return nil, failed(err, "list the records of joins")
	}
	joins := map[string]*join{}
	for _, secret := range list.Items {
		j := &join{version: secret.ResourceVersion}
		if json.Unmarshal(secret.Data[joinField], j) != nil {
			return nil, faultf("Secret %s is damaged; delete it", secret.Name)
		}
		joins[secret.Labels[joinLabel]] = j
	}
	return joins, nil
}

// secondary is the primary's look at one cluster. join and cluster, which is Kasten's, may be nil.
type secondary struct {
	*Agent
	Input
	name    string
	join    *join
	cluster *unstructured.Unstructured
}

// sync takes one step, and gives what to publish, which is empty when there is nothing left.
func (s *secondary) sync(ctx context.Context) (status.KastenJoin, error) {
	c := s.Definitions.Clusters[s.name]
	var own status.KastenJoin
	if facts := s.Reports[s.name].Cluster; facts != nil && facts.Kasten != nil {
		own = *facts.Kasten
	}
	var err error
	switch {
	case s.Definitions.Hidden(s.name) != "" || c != nil && len(c.Errors) > 0:
	case s.join == nil && (s.cluster != nil || own.State == status.JoinForeign):
		return status.KastenJoin{State: status.JoinForeign, Message: "Sluice did not make this join, and leaves it alone"}, nil
	case s.join == nil && c.Enrolled && len(c.Keys) > 0:
		s.join = &join{KastenJoin: status.KastenJoin{State: status.JoinJoining, Offer: strings.ToLower(rand.Text()[:10])}, Keys: c.Keys}
		if err = s.save(ctx); err == nil {
			err = s.offer(ctx, c)
		}
	case s.join != nil:
		err = s.advance(ctx, c, own)
	}
	if s.join == nil {
		return status.KastenJoin{}, err
	}
	return s.join.KastenJoin, err
}

func (s *secondary) advance(ctx context.Context, c *spec.Cluster, own status.KastenJoin) error {
	j := s.join
	// A Cluster is Sluice's only if it came after the secondary said that it had this token.
	if answered := own.Offer == j.Offer; answered && j.ClusterUID == "" && s.cluster != nil {
		j.ClusterUID = string(s.cluster.GetUID())
		if err := s.save(ctx); err != nil {
			return err
		}
	} else if !answered && own.State != status.JoinWaiting && own.State != status.JoinForeign {
		own = status.KastenJoin{}
	}
	// A registered cluster with a new key is a new cluster.
	gone := c == nil || c.Management != "" && len(c.Keys) > 0 && !slices.Equal(c.Keys, j.Keys)
	lapsed := j.State == status.JoinJoined && (!s.owned() || own.State == status.JoinWaiting) ||
		j.State == status.JoinRejected && time.Since(j.Since) > resyncsARetry*s.Resync
	switch {
	case gone || lapsed || j.State == status.JoinLeaving || !s.Definitions.Config.Kasten.Selects(c):
		return s.leave(ctx, gone || own.State == status.JoinWaiting)
	case j.State != status.JoinJoining:
		return nil
	case own.State == status.JoinForeign:
		return s.leave(ctx, false)
	case own.State == status.JoinRejected, own.State == status.JoinJoined && s.owned():
		return s.settle(ctx, own.State, own.Message)
	}
	return s.offer(ctx, c)
}

func (s *secondary) owned() bool {
	return s.cluster != nil && string(s.cluster.GetUID()) == s.join.ClusterUID
}

func (s *secondary) tokenName() string { return fmt.Sprintf("sluice-join-%s-%s", s.name, s.join.Offer) }

// offer asks Kasten for a token, and seals it once it is there. The sealed text is stored, so that it changes no more.
func (s *secondary) offer(ctx context.Context, c *spec.Cluster) error {
	if s.join.Token != "" && slices.Equal(s.join.Keys, c.Keys) || len(c.Keys) == 0 {
		return nil
	}
	secrets := s.kube.CoreV1().Secrets(primaryNamespace)
	secret, err := present(secrets.Get(ctx, s.tokenName(), metav1.GetOptions{}))
	if secret == nil && err == nil {
		request := metav1.ObjectMeta{Name: s.tokenName(), Annotations: map[string]string{clusterAnnotation: s.name}}
		secret, err = secrets.Create(ctx, &corev1.Secret{ObjectMeta: request, Type: tokenType}, metav1.CreateOptions{})
	}
	if err != nil || len(secret.Data["token"]) == 0 {
		return failed(err, "ask for a join token")
	}
	sealed, err := seal(secret.Data["token"], c.Keys)
	if err != nil {
		return failed(err, "encrypt the join token")
	}
	s.join.Token, s.join.Keys = sealed, c.Keys
	return s.save(ctx)
}

// settle deletes the token, whose work is done one way or the other.
func (s *secondary) settle(ctx context.Context, state status.JoinState, message string) error {
	if err := s.removeToken(ctx); err != nil {
		return err
	}
	s.join.State, s.join.Token, s.join.Message, s.join.Since = state, "", fmt.Sprintf("%.300s", message), time.Now()
	return s.save(ctx)
}

// leave deletes the secondary's Cluster. If the secondary is gone, Kasten would wait for it for ever.
func (s *secondary) leave(ctx context.Context, gone bool) error {
	if !s.owned() {
		return s.forget(ctx)
	}
	if s.join.State != status.JoinLeaving {
		if err := s.settle(ctx, status.JoinLeaving, ""); err != nil {
			return err
		}
	}
	clusters := s.objects.Resource(kastenClusters).Namespace(primaryNamespace)
	var err error
	switch since, finalizers := s.cluster.GetDeletionTimestamp(), s.cluster.GetFinalizers(); {
	case since == nil:
		err = clusters.Delete(ctx, s.name, exactly(s.cluster))
	case gone && time.Since(since.Time) >= s.KastenGrace && slices.Contains(finalizers, clusterInfoFinalizer):
		s.cluster.SetFinalizers(slices.DeleteFunc(finalizers, func(name string) bool { return name == clusterInfoFinalizer }))
		_, err = clusters.Update(ctx, s.cluster, metav1.UpdateOptions{})
	}
	return failed(ignoreMissing(err), "delete Kasten's Cluster")
}

func (s *secondary) removeToken(ctx context.Context) error {
	err := s.kube.CoreV1().Secrets(primaryNamespace).Delete(ctx, s.tokenName(), metav1.DeleteOptions{})
	return failed(ignoreMissing(err), "delete the join token")
}

func (s *secondary) forget(ctx context.Context) error {
	if err := s.removeToken(ctx); err != nil {
		return err
	}
	if err := s.kube.CoreV1().Secrets(s.Namespace).Delete(ctx, joinName(s.name), metav1.DeleteOptions{}); ignoreMissing(err) != nil {
		return failed(err, "delete Secret %s", joinName(s.name))
	}
	s.join = nil
	return nil
}

func (s *secondary) save(ctx context.Context) error {
	data, err := json.Marshal(s.join)
	if err != nil {
		return err
	}
	secrets, secret := s.kube.CoreV1().Secrets(s.Namespace), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: joinName(s.name), ResourceVersion: s.join.version, Labels: map[string]string{joinLabel: s.name}},
		Data:       map[string][]byte{joinField: data},
	}
	if s.join.version == "" {
		secret, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
	} else {
		secret, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	if err != nil {
		return failed(err, "write Secret %s", joinName(s.name))
	}
	s.join.version = secret.ResourceVersion
	return nil
}
