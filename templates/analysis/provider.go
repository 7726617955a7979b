package analysis

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"
	"github.com/argoproj/argo-rollouts/utils/evaluate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/util/jsonpath"

	"sluice.dev/sluice/gitstate/spec"
)

// provider reports what a provider would refuse at every measurement.
func (c *checker) provider(verifier spec.Verifier) {
	switch p := c.Provider; {
	case len(p.Plugin) > 0 && verifier != spec.VerifierRollouts:
		c.fail("provider.plugin", "the builtin verifier runs no plugins; set verifier: rollouts on the stage")
	case p.Job != nil:
		c.job(p.Job)
	case p.Web != nil:
		c.web(p.Web)
	case p.Prometheus != nil:
		c.prometheus(p.Prometheus)
	case p.Datadog != nil:
		c.datadog(p.Datadog)
	case p.Kayenta != nil:
		c.address("provider.kayenta.address", p.Kayenta.Address)
	case p.Graphite != nil:
		c.address("provider.graphite.address", p.Graphite.Address)
	case p.SkyWalking != nil:
		c.address("provider.skywalking.address", p.SkyWalking.Address)
		c.require("provider.skywalking.interval", string(p.SkyWalking.Interval))
		c.duration("provider.skywalking.interval", p.SkyWalking.Interval)
	case p.NewRelic != nil:
		c.require("provider.newRelic.query", p.NewRelic.Query)
	case p.CloudWatch != nil:
		c.duration("provider.cloudWatch.interval", p.CloudWatch.Interval)
	}
}

func (c *checker) require(field, value string) {
	if value == "" {
		c.fail(field, "%s is missing", field)
	}
}

// address never repeats the URL, which may hold a password.
func (c *checker) address(field, text string) {
	if strings.Contains(text, fromSecret) {
		return
	}
	if u, err := url.Parse(text); err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		c.fail(field, "%s must be a URL that starts with http:// or https://", field)
	}
}

func (c *checker) oauth(provider string, config v1alpha1.OAuth2Config) {
	if field := provider + ".authentication.oauth2"; config.TokenURL != "" {
		c.address(field+".tokenUrl", config.TokenURL)
		c.require(field+".clientId", config.ClientID)
		c.require(field+".clientSecret", config.ClientSecret)
	}
}

func (c *checker) web(web *v1alpha1.WebMetric) {
	c.address("provider.web.url", web.URL)
	c.oauth("provider.web", web.Authentication.OAuth2)
	if web.Body != "" && web.JSONBody != nil {
		c.fail("provider.web.body", "use body or jsonBody, not both")
	} else if (web.Body != "" || web.JSONBody != nil) && (web.Method == "" || web.Method == v1alpha1.WebMetricMethodGet) {
		c.fail("provider.web.method", "a body needs method POST or PUT")
	}
	if err := jsonpath.New("").Parse(web.JSONPath); err != nil {
		c.fail("provider.web.jsonPath", "jsonPath %q: %v", web.JSONPath, err)
	} else if web.JSONPath != "" && !strings.Contains(web.JSONPath, "{") {
		c.warn("provider.web.jsonPath", `jsonPath %q has no braces, so the result is that very text; write it like "{$.status}"`, web.JSONPath)
	}
}

func (c *checker) prometheus(p *v1alpha1.PrometheusMetric) {
	// Without an address, the controller's environment may give one.
	if p.Address != "" {
		c.address("provider.prometheus.address", p.Address)
	}
	c.require("provider.prometheus.query", p.Query)
	c.oauth("provider.prometheus", p.Authentication.OAuth2)
	if p.Timeout != nil && *p.Timeout <= 0 {
		c.fail("provider.prometheus.timeout", "timeout must be at least 1 (second)")
	}
	if p.RangeQuery == nil {
		return
	}
	const field = "provider.prometheus.rangeQuery"
	c.require(field+".step", string(p.RangeQuery.Step))
	c.duration(field+".step", p.RangeQuery.Step)
	for _, bound := range [][2]string{{"start", p.RangeQuery.Start}, {"end", p.RangeQuery.End}} {
		if _, err := evaluate.EvalTime(bound[1]); err != nil && !strings.Contains(bound[1], fromSecret) {
			c.fail(field+"."+bound[0], `rangeQuery.%s must give a time, like now() - duration("1h"): %v`, bound[0], err)
		}
	}
}

func (c *checker) datadog(d *v1alpha1.DatadogMetric) {
	const field = "provider.datadog"
	c.duration(field+".interval", d.Interval)
	c.duration(field+".requestTimeout", d.RequestTimeout)
	aggregators := []string{"avg", "min", "max", "sum", "last", "percentile", "mean", "l2norm", "area"}
	switch {
	case d.ApiVersion != "v1" && d.ApiVersion != "v2":
		c.fail(field+".apiVersion", "apiVersion must be v1 or v2, not %q", d.ApiVersion)
	case (d.Query == "") == (len(d.Queries) == 0):
		c.fail(field, "datadog needs either query or queries")
	case d.ApiVersion == "v1" && (d.Query == "" || d.Aggregator != ""):
		c.fail(field, "queries and aggregator need apiVersion: v2")
	case d.Formula != "" && len(d.Queries) == 0, d.Formula == "" && len(d.Queries) > 1:
		c.fail(field+".formula", "a formula needs queries, and several queries need a formula")
	case d.Aggregator != "" && !slices.Contains(aggregators, d.Aggregator):
		c.fail(field+".aggregator", "unknown aggregator %q%s", d.Aggregator, suggest(d.Aggregator, aggregators))
	case d.SecretRef.Namespaced:
		c.require(field+".secretRef.name", d.SecretRef.Name)
	}
}

func (c *checker) job(job *v1alpha1.JobMetric) {
	const field = "provider.job.spec.template.spec"
	pod := job.Spec.Template.Spec
	if pod.RestartPolicy != corev1.RestartPolicyNever && pod.RestartPolicy != corev1.RestartPolicyOnFailure {
		c.fail(field+".restartPolicy", "a Job's Pod needs restartPolicy: Never or OnFailure")
	}
	if len(pod.Containers) == 0 {
		c.fail(field+".containers", "the Job has no containers")
	}
	for i, container := range pod.Containers {
		c.require(fmt.Sprintf("%s.containers[%d].name", field, i), container.Name)
		c.require(fmt.Sprintf("%s.containers[%d].image", field, i), container.Image)
	}
}

// jobStem is the part of a metric's name that is sure to be in its Jobs' names.
// Upstream names them UID.METRIC.NUMBER and shortens METRIC to fit a label.
func jobStem(m metric) string {
	const uid = 36
	room := validation.LabelValueMaxLength - uid - len("..") - len(strconv.Itoa(intOf(m.Count)))
	return m.Name[:min(len(m.Name), room)]
}

// checkJobNames refuses metrics whose Jobs could not be made, or would be taken for each other's.
func checkJobNames(metrics []metric) []spec.Problem {
	var problems []spec.Problem
	for i, m := range metrics {
		if m.Provider.Job == nil {
			continue
		}
		stem := jobStem(m)
		if len(validation.IsDNS1123Subdomain(stem)) > 0 {
			problems = append(problems, errorAt(m.at("name"),
				"metric %q: its Jobs are named after %q, which must be lower-case letters and digits, with - or . between them", m.Name, stem))
		}
		for _, other := range metrics[:i] {
			if other.Provider.Job != nil && jobStem(other) == stem {
				problems = append(problems, errorAt(m.at("name"),
					"metrics %q and %q would share Jobs, which are named after the first %d characters; rename one", other.Name, m.Name, len(stem)))
			}
		}
	}
	return problems
}
