package analysis_test

import (
	"slices"
	"testing"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/templates/analysis"
)

// FuzzTemplate checks that a template gives either a run with metrics, or an error with a place.
func FuzzTemplate(f *testing.F) {
	f.Add(document("t", "  args: [{name: a, value: x}]\n  dryRun: [{metricName: m}]\n"+probe("m", "http://h/{{args.a}}")))
	f.Add(document("t", "  templates: [{templateName: u}]") + "---\n" + document("u", "  metrics:\n"+job("m")))
	f.Add(metric("<<: &a {count: 2, interval: 1s}", "successCondition: result[0] > 1", "provider: {prometheus: {query: up}}").files["own/t.yaml"])
	f.Fuzz(func(t *testing.T, text string) {
		problems := analysis.Check(one(text).load())
		if slices.ContainsFunc(problems, func(p spec.Problem) bool { return p.File == "" }) {
			t.Errorf("a problem names no file: %v", problems)
		}
		if run, err := analysis.Resolve(one(text).load()); err == nil && (run == nil || len(run.Spec.Metrics) == 0) {
			t.Errorf("a stage that verifies got the run %v, and no error", run)
		}
	})
}
