package fleet

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestNoInClusterAddressIsPublished(t *testing.T) {
	r := newRig(t)
	a := r.agent("mgmt", func(o *Options) { o.Register = false })
	r.write("config", "Config", `pinniped: {clusterSelector: {}, issuer: "https://id", authenticator: $}`)
	authenticator := `apiVersion: authentication.concierge.pinniped.dev/v1alpha1, kind: JWTAuthenticator, metadata: {name: $}, spec: {audience: a, issuer: "https://id"}`
	r.apply(authenticator)
	serviceIP := must(server.Clientset.CoreV1().Services("default").Get(t.Context(), "kubernetes", metav1.GetOptions{})).Spec.ClusterIP
	const direct, proxy = `tokenCredentialRequestInfo: {server: "https://%s"}`, `impersonationProxyInfo: {endpoint: "https://%s"}`
	for _, c := range []struct{ frontend, host, service, want string }{
		{direct, serviceIP + ":443", "", "[ ]"},
		{direct, "kubernetes.default.svc", "", "[ ]"},
		{proxy, "10.0.0.7", "ClusterIP", "[ the impersonation proxy has only an in-cluster address"},
		{proxy, "proxy.example.com", "LoadBalancer", "[https://proxy.example.com ]"},
		{direct, "edge:6443", "", "[https://edge:6443 ]"},
	} {
		r.apply(fmt.Sprintf(`apiVersion: config.concierge.pinniped.dev/v1alpha1, kind: CredentialIssuer, metadata: {name: c}, spec: {impersonationProxy: {service: {type: %q}}}, `+
			`status: {strategies: [{status: Error, frontend: {%s}}, {status: Success, frontend: {%s}}]}`, c.service, fmt.Sprintf(direct, "broken"), fmt.Sprintf(c.frontend, c.host)))
		r.sync(a)
		facts := r.facts("mgmt").Pinniped
		r.expectIn(c.host, []string{facts.Concierge.Endpoint, facts.Problem}, c.want)
	}
	r.apply(strings.Replace(authenticator, "//id", "//other", 1))
	r.sync(a)
	r.expectIn("with another issuer", r.facts("mgmt").Pinniped.Problem, "another issuer")
	clear(r.served)
	r.sync(a)
	r.expect("warnings", strings.Count(r.log, "Concierge is not installed"), "1")
}

// kasten is a primary and the secondary $-1, on one API server. The test plays Kasten's part.
type kasten struct {
	*rig
	primary, member *Agent
}

func newKasten(t *testing.T) *kasten {
	r := newRig(t)
	r.define("mgmt", "")
	r.define("$-1", "")
	r.choose("{}")
	plain := func(o *Options) { o.Register, o.KastenGrace = false, time.Hour }
	r.namespace(kastenNamespace)
	r.namespace(primaryNamespace)
	for _, object := range []string{"Secret " + joinSecret, "Secret " + joinStatus, "ConfigMap " + joinConfig} {
		kind, name, _ := strings.Cut(object, " ")
		r.remove(r.object(fmt.Sprintf("apiVersion: v1, kind: %s, metadata: {namespace: %s, name: %s}", kind, kastenNamespace, name)))
	}
	return &kasten{r, r.agent("mgmt", plain), r.agent("$-1", plain)}
}

func (r *rig) choose(selector string) {
	r.write("config", "Config", `kasten: {primary: mgmt, ingress: "https://k10", clusterSelector: `+selector+`}`)
}

const kastenCluster = "apiVersion: dist.kio.kasten.io/v1alpha1, kind: Cluster, metadata: {namespace: kasten-io-mc, name: $-1"

// state is the primary's verdict, and how many tokens there are.
func (k *kasten) state() string {
	k.sync(k.primary, k.member)
	join := k.facts("mgmt").KastenPrimary.Secondaries[k.expand("$-1")]
	return fmt.Sprint(join.State, " ", len(k.secrets(primaryNamespace, "sluice-join-$-")), " ", join.Token != "")
}

func (k *kasten) issue(token string) {
	k.Helper()
	k.expect("before Kasten has made the token", k.state(), "Joining 1 false")
	k.putSecret(primaryNamespace, k.secrets(primaryNamespace, "sluice-join-$-")[0].Name, "token: "+token)
	k.expect("with the token", k.state(), "Joining 1 true")
	k.expect("the secondary's token", string(k.secret(kastenNamespace, joinSecret).Data["token"]), token)
}

func (k *kasten) admit(finalizers string) *unstructured.Unstructured {
	k.Helper()
	k.putSecret(kastenNamespace, joinStatus, "status: joined")
	cluster := k.apply(kastenCluster + ", finalizers: [" + finalizers + "]}")
	k.expect("after the join", k.state(), "Joined 0 false")
	return cluster
}

func (k *kasten) cluster() string {
	cluster := k.object(kastenCluster + "}")
	if server.Client.Get(k.Context(), client.ObjectKeyFromObject(cluster), cluster) != nil {
		return "absent"
	}
	return fmt.Sprint("deleted=", cluster.GetDeletionTimestamp() != nil, " ", cluster.GetFinalizers())
}

func TestKastenGivesANewTokenAfterARejectionOrADisconnect(t *testing.T) {
	k := newKasten(t)
	k.issue("first-token")
	k.putSecret(kastenNamespace, joinStatus, `status: REJECTED, msg: "first-token has expired"`)
	k.expect("rejected", k.state(), "Rejected 0 false")
	k.expect("the message", k.facts("$-1").Kasten.Message, "[token] has expired")

	k.primary.Resync = 0
	k.issue("second-token")
	cluster := k.admit("")
	// The secondary goes on saying "joined".
	k.remove(cluster)
	k.issue("third-token")
	k.admit("")

	k.choose("{matchLabels: {no: one}}")
	k.expect("no longer selected", []string{k.state(), k.cluster(), k.secret(kastenNamespace, joinSecret).Name}, "[ 0 false absent ]")
}

func TestOnlyKastensOwnFinalizerGoesAndOnlyAfterTheGrace(t *testing.T) {
	k := newKasten(t)
	k.issue("token")
	k.admit(clusterInfoFinalizer + ", example.com/other")

	k.define("$-1", "windows: 3")
	k.expect("with an invalid file", k.state(), "Joined 0 false")
	k.define("mgmt", registers)
	delete(k.files, k.expand("sluice/clusters/$-1.yaml"))
	k.expect("while it may be a member", k.state(), "Joined 0 false")
	k.define("mgmt", "")
	k.define("second", registers+", vars: [")
	k.expect("while its management cluster's file is not even YAML", k.state(), "Joined 0 false")

	k.define("second", "")
	k.expect("within the grace", []string{k.state(), k.cluster()}, "[Leaving 0 false deleted=true ["+clusterInfoFinalizer+" example.com/other]]")
	k.primary.KastenGrace = 0
	k.expect("after it", []string{k.state(), k.cluster()}, "[Leaving 0 false deleted=true [example.com/other]]")
}

func TestAKastenJoinThatSluiceDidNotMakeIsUntouched(t *testing.T) {
	k := newKasten(t)
	theirs := k.putSecret(kastenNamespace, joinSecret, "token: theirs")
	k.expect("with their Secret", k.state(), "Foreign 0 false")
	k.apply(kastenCluster + "}")
	k.expect("with their Cluster", k.state(), "Foreign 0 false")
	k.choose("{matchLabels: {no: one}}")
	k.expect("no longer selected", []string{k.state(), k.cluster()}, "[ 0 false deleted=false []]")
	k.expect("their Secret", k.secret(kastenNamespace, joinSecret).ResourceVersion, theirs.GetResourceVersion())
	k.expect("the secondary's facts", k.facts("$-1").Kasten == nil, "true")
}
