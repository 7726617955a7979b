package verify

import (
	"fmt"
	"strings"
	"testing"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"

	"sluice.dev/sluice/gitstate/spec"
)

// These metrics are only judged, never measured: their providers would look for a cloud.
func TestAdmission(t *testing.T) {
	type provider = v1alpha1.MetricProvider
	cloudWatch := provider{CloudWatch: &v1alpha1.CloudWatchMetric{}}
	signed := provider{Prometheus: &v1alpha1.PrometheusMetric{
		Address: "https://listed.invalid", Authentication: v1alpha1.Authentication{Sigv4: v1alpha1.Sigv4Config{Region: "r"}},
	}}
	web := func(url string) provider { return provider{Web: &v1alpha1.WebMetric{URL: url}} }
	tenant := Request{Tenant: &spec.Tenant{AnalysisHosts: []string{"listed.invalid:443"}}}
	viaRollouts := Request{Tenant: tenant.Tenant, Verifier: spec.VerifierRollouts}
	for i, c := range []struct {
		request  Request
		cloud    bool
		provider provider
		want     string
	}{
		{Request{}, false, cloudWatch, "--cloud-identity"},
		{Request{}, false, signed, "--cloud-identity"},
		{Request{Tenant: &spec.Tenant{Unrestricted: true}}, false, cloudWatch, "--cloud-identity"},
		{Request{}, true, cloudWatch, "<nil>"},
		{Request{Verifier: spec.VerifierRollouts}, false, cloudWatch, "<nil>"},
		{tenant, true, cloudWatch, "may not use the controller's cloud identity"},
		{tenant, true, signed, "may not use the controller's cloud identity"},
		{tenant, false, provider{Wavefront: &v1alpha1.WavefrontMetric{}}, "controller's namespace"},
		{tenant, false, provider{Datadog: &v1alpha1.DatadogMetric{SecretRef: v1alpha1.SecretRef{Namespaced: true}}}, "redirects cannot be checked"},
		{tenant, false, provider{Prometheus: &v1alpha1.PrometheusMetric{}}, "needs a URL"},
		{tenant, false, web("https://listed.invalid/x"), "<nil>"},
		{tenant, false, web("http://listed.invalid/x"), "listed.invalid:80 is not among"},
		{tenant, false, web("https://listed.invalid@other.invalid"), "other.invalid:443 is not among"},
		{viaRollouts, false, web("https://listed.invalid"), "may run only Jobs"},
		{viaRollouts, false, provider{Job: &v1alpha1.JobMetric{}}, "<nil>"},
	} {
		run := &task{Request: c.request, options: Options{CloudIdentity: c.cloud}}
		if got := fmt.Sprint(run.admit(v1alpha1.Metric{Provider: c.provider})); !strings.Contains(got, c.want) {
			t.Errorf("case %d: %s, want %s", i, got, c.want)
		}
	}
}
