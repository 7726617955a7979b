package verify_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/internal/verify/verifytest"
)

// service is a stand-in for a vendor's API. In its texts, URL is the stand-in's address.
type service struct {
	provider, condition, reply string
	secret                     string
	credentials                map[string]string
}

const vendorKey = "vendor-key-0123"

var services = map[string]service{
	"web": {provider: `web: {url: "URL"}`, condition: "result.ok", reply: `{"ok": true}`},
	"prometheus": {
		provider: `prometheus: {address: "URL", query: up}`, condition: "result[0] == 1",
		reply: `{"status": "success", "data": {"resultType": "vector", "result": [{"metric": {}, "value": [1, "1"]}]}}`,
	},
	"graphite":   {provider: `graphite: {address: "URL", query: target=a}`, condition: "result[0] == 1", reply: `[{"target": "a", "datapoints": [[1, 1621348420]]}]`},
	"skywalking": {provider: `skywalking: {address: "URL", query: q, interval: 5m}`, condition: "result.n == 1", reply: `{"data": {"n": 1}}`},
	"kayenta": {
		provider:  `kayenta: {address: "URL", canaryConfigName: c, threshold: {pass: 90, marginal: 50}, scopes: [{name: s, controlScope: {start: a, end: b}, experimentScope: {start: a, end: b}}]}`,
		condition: "true",
		reply:     `{"canaryExecutionId": "e1", "complete": true, "result": {"judgeResult": {"score": {"score": 95}}}}`,
	},
	"datadog": {
		provider: "datadog: {query: q, secretRef: {name: dd}}", condition: "result == 1", reply: `{"series": [{"pointlist": [[1, 1]]}]}`,
		secret: "dd", credentials: map[string]string{"address": "URL", "api-key": vendorKey, "app-key": vendorKey},
	},
	"newRelic": {
		provider: "newRelic: {query: q}", condition: "result.n == 1", reply: `{"data": {"actor": {"account": {"nrql": {"results": [{"n": 1, "key": "` + vendorKey + `"}]}}}}}`,
		secret: "newrelic", credentials: map[string]string{"base-url-rest": "URL", "base-url-nerdgraph": "URL", "personal-api-key": vendorKey, "account-id": "98765"},
	},
	"influxdb": {
		provider: "influxdb: {query: q}", condition: "result[0] == 1", reply: "#datatype,string,long,double\n#group,false,false,false\n#default,_result,,\n,result,table,_value\n,,0,1\n\n",
		secret: "influxdb", credentials: map[string]string{"address": "URL", "authToken": vendorKey, "org": "acme"},
	},
}

func (v service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/canaryConfig" {
		answer(`[{"id": "1", "name": "c"}]`)(w, r)
	} else {
		answer(v.reply)(w, r)
	}
}

// use makes the stage query url, with the credentials in the namespace of holder.
func (v service) use(s, holder *verifytest.Stage, url string) {
	if v.secret != "" {
		data := map[string]string{}
		for key, value := range v.credentials {
			data[key] = strings.ReplaceAll(value, "URL", url)
		}
		holder.Secret(v.secret, data)
	}
	s.UseSpec("metrics:", fmt.Sprintf("- {name: m, consecutiveErrorLimit: 0, successCondition: %q, provider: {%s}}", v.condition, strings.ReplaceAll(v.provider, "URL", url)))
}

func TestProviders(t *testing.T) {
	t.Parallel()
	for name, v := range services {
		t.Run(name, func(t *testing.T) {
			s, controller := newStage(t), verifytest.New(t, cluster)
			s.Options.Namespace = controller.Request.Namespace
			v.use(s, controller, serve(t, v.ServeHTTP).URL)
			wantAbsent(t, s.Expect(status.VerificationSuccessful), vendorKey)
		})
	}
}

func TestCredentialsInTheStagesNamespaceComeFirst(t *testing.T) {
	s, controller := newStage(t), verifytest.New(t, cluster)
	s.Options.Namespace = controller.Request.Namespace
	v := services["datadog"]
	v.use(s, controller, serve(t, http.NotFound).URL)
	v.use(s, s, serve(t, v.ServeHTTP).URL)
	s.Expect(status.VerificationSuccessful)
}

func newTenant(t *testing.T, hosts ...string) *verifytest.Stage {
	s := newStage(t)
	s.Request.Tenant = &spec.Tenant{Namespaces: []string{"stage-*"}, AnalysisHosts: hosts}
	return s
}

func TestATenantReachesOnlyItsHosts(t *testing.T) {
	t.Parallel()
	for name, v := range services {
		t.Run(name, func(t *testing.T) {
			listed, unlisted := serve(t, v.ServeHTTP), serve(t, v.ServeHTTP)
			redirect := func(to *server) *server {
				return serve(t, func(w http.ResponseWriter, r *http.Request) {
					http.Redirect(w, r, to.URL+r.URL.RequestURI(), http.StatusTemporaryRedirect)
				})
			}
			within, beyond := redirect(listed), redirect(unlisted)
			s := newTenant(t, listed.host(), within.host(), beyond.host())
			if v.secret != "" {
				v.use(s, s, listed.URL)
				s.Expect(status.VerificationError, "reads credentials in the controller's namespace")
				return
			}
			v.use(s, s, within.URL)
			s.Expect(status.VerificationSuccessful)
			for _, refused := range []*server{unlisted, beyond} {
				v.use(s, s, refused.URL)
				s.Expect(status.VerificationError, unlisted.host()+" is not among this tenant's analysisHosts")
			}
			if unlisted.hits.Load() != 0 {
				t.Error("the unlisted host was called")
			}
		})
	}
}

func TestATenantsHostFromASecretIsCheckedBeforeAnythingStarts(t *testing.T) {
	unlisted := serve(t, answer(`{"ok": true}`))
	s := newTenant(t)
	s.Secret("creds", map[string]string{"token": unlisted.URL})
	s.UseSpec(tokenArg, "metrics:", job{script: "true"}.String(), web("a", "{{args.token}}"))
	s.Expect(status.VerificationError, "analysisHosts")
	if unlisted.hits.Load() != 0 || len(s.Jobs()) != 0 {
		t.Errorf("%d requests, %d Jobs", unlisted.hits.Load(), len(s.Jobs()))
	}
}

func TestATenantsTokenURLIsCheckedToo(t *testing.T) {
	token := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		answer(`{"access_token": "granted-for-an-hour"}`)(w, r)
	}
	issuer, unlisted := serve(t, token), serve(t, token)
	beyond := serve(t, http.RedirectHandler(unlisted.URL, http.StatusTemporaryRedirect).ServeHTTP)
	api := serve(t, func(w http.ResponseWriter, r *http.Request) {
		auth := r.Header.Get("Authorization")
		_, _ = fmt.Fprintf(w, `{"ok": %t, "echo": %q}`, auth == "Bearer granted-for-an-hour", auth)
	})
	s := newTenant(t, api.host(), issuer.host(), beyond.host())
	for tokens, want := range map[*server]status.VerificationPhase{issuer: status.VerificationSuccessful, unlisted: status.VerificationError, beyond: status.VerificationError} {
		s.UseSpec("metrics:", fmt.Sprintf(`- {name: a, successCondition: result.ok, consecutiveErrorLimit: 0, `+
			`provider: {web: {url: %q, authentication: {oauth2: {tokenUrl: %q, clientId: a, clientSecret: b}}}}}`, api.URL, tokens.URL))
		wantAbsent(t, s.Expect(want), "granted-for-an-hour")
	}
	if unlisted.hits.Load() != 0 {
		t.Error("the unlisted host was called")
	}
}

func TestATenantStaysInItsNamespaces(t *testing.T) {
	s := newTenant(t)
	s.Request.Tenant.Namespaces = []string{"other"}
	s.UseSpec("metrics:", job{script: "true"}.String())
	s.Expect(status.VerificationError, "may not verify in namespace")
}
