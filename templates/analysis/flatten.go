package analysis

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"
	upstream "github.com/argoproj/argo-rollouts/utils/analysis"

	"sluice.dev/sluice/gitstate/spec"
)

// These bound a stage's run, which is made in the controller's own process and stored in the stage's record.
const (
	maxMetrics    = 100
	maxMetricName = 253
	maxArgs       = 1000
	maxReported   = 200
	// maxRunBytes is for the args, and the metrics with their args filled in.
	maxRunBytes = 2 << 20
)

// flattener joins the entries of a stage's verify list. Each entry is a scope
// of its own for args, dryRun and measurementRetention, so that one template
// cannot change another's meaning.
type flattener struct {
	library  library
	stage    *spec.Stage
	expand   func(string) (string, error)
	run      v1alpha1.AnalysisRunSpec
	metrics  []metric
	problems []spec.Problem
	room     room
}

// metric is a metric with its args filled in, and where it is written.
type metric struct {
	v1alpha1.Metric
	template *template
	index    int
	dryRun   bool
}

func (m metric) written() v1alpha1.Metric { return m.template.spec.Metrics[m.index] }

func (m metric) at(field string) spec.Position {
	return m.template.at(fmt.Sprintf("spec.metrics[%d].%s", m.index, field))
}

func flatten(defs *spec.Definitions, p *spec.Pipeline, stage *spec.Stage, expand func(string) (string, error)) (*Run, []spec.Problem) {
	if len(stage.Verify) == 0 {
		return nil, nil
	}
	f := &flattener{library: library{readFolder(p.Analysis), readFolder(defs.Analysis)}, stage: stage, expand: expand}
	for _, entry := range stage.Verify {
		if f.addEntry(entry); f.room.exceeded() {
			f.report(errorAt(entry.Position, "the verification of stage %s is past the limit of %d args, or of %d MiB with them filled in", stage.Name, maxArgs, maxRunBytes>>20))
			return nil, f.problems
		}
	}
	f.report(checkJobNames(f.metrics)...)
	if len(f.metrics) > 0 && !slices.ContainsFunc(f.metrics, func(m metric) bool { return !m.dryRun }) {
		f.report(warningAt(stage.Verify[0].Position, "every metric of stage %s is a dry run, so its verification can never fail", stage.Name))
	}
	return &Run{Spec: f.run}, f.problems
}

func (f *flattener) report(problems ...spec.Problem) {
	for _, problem := range problems {
		if len(f.problems) >= maxReported && (problem.Warning || !f.problems[len(f.problems)-1].Warning) {
			continue
		}
		if !slices.Contains(f.problems, problem) {
			f.problems = append(f.problems, problem)
		}
	}
}

func (f *flattener) addEntry(entry spec.Verification) {
	root, faults := f.library.find(entry.Position, entry.Template, kindTemplate, kindCluster)
	var templates []*template
	if root != nil {
		faults = f.library.gather(root, nil, &templates)
	}
	if len(faults) > 0 {
		f.report(faults...)
		return
	}
	count := 0
	for _, t := range templates {
		count += len(t.spec.Metrics)
	}
	if count == 0 {
		f.report(errorAt(root.at("spec"), "template %q has no metrics", root.name))
		return
	}
	if count+len(f.metrics) > maxMetrics {
		f.report(errorAt(entry.Position, "stage %s has more than %d metrics", f.stage.Name, maxMetrics))
		return
	}
	if !f.room.takeArgs(entry, templates) {
		return
	}
	args, faults := bind(entry, templates, f.room.metered(f.expand))
	if len(faults) > 0 || !f.room.takeMetrics(templates, args) {
		f.report(faults...)
		return
	}
	metrics, faults := fill(templates, args)
	if len(faults) > 0 {
		f.report(faults...)
		return
	}
	retention := f.applyRules(templates, metrics)
	renames := f.addArgs(args)
	for _, m := range metrics {
		f.report(checkMetric(m, f.stage.Verifier)...)
		f.addMetric(m, renames, retention[m.Name])
	}
}

// gather adds a template and those that it nests, each once. Path is the way to it.
func (l library) gather(t *template, path []*template, all *[]*template) []spec.Problem {
	if slices.Contains(*all, t) {
		return nil
	}
	*all = append(*all, t)
	path = append(slices.Clip(path), t)
	var faults []spec.Problem
	for i, ref := range t.spec.Templates {
		at, kind := t.at(fmt.Sprintf("spec.templates[%d]", i)), kindTemplate
		if ref.ClusterScope != nil && *ref.ClusterScope {
			kind = kindCluster
		}
		nested, problems := l.find(at, ref.TemplateName, kind)
		if start := slices.Index(path, nested); start >= 0 {
			var names []string
			for _, step := range path[start:] {
				names = append(names, step.name)
			}
			problems = []spec.Problem{errorAt(at, "templates nest in a cycle: %s -> %s", strings.Join(names, " -> "), nested.name)}
		} else if nested != nil {
			problems = l.gather(nested, path, all)
		}
		faults = append(faults, problems...)
	}
	return faults
}

// applyRules marks an entry's dry-run metrics and returns how many measurements each keeps.
func (f *flattener) applyRules(templates []*template, metrics []metric) map[string]int32 {
	retention := map[string]int32{}
	matching := func(t *template, field string, index int, rule string, apply func(*metric)) {
		at := t.at(fmt.Sprintf("spec.%s[%d].metricName", field, index))
		pattern, err := regexp.Compile(rule)
		if err != nil || rule == "" {
			f.report(errorAt(at, "%s: metricName %q is not a regular expression; .* matches every metric", field, rule))
			return
		}
		matched := false
		for i := range metrics {
			if pattern.MatchString(metrics[i].Name) {
				matched = true
				apply(&metrics[i])
			}
		}
		if !matched {
			f.report(errorAt(at, "%s: metricName %q matches no metric", field, rule))
		}
	}
	for _, t := range templates {
		for i, rule := range t.spec.DryRun {
			matching(t, "dryRun", i, rule.MetricName, func(m *metric) { m.dryRun = true })
		}
		for i, rule := range t.spec.MeasurementRetention {
			matching(t, "measurementRetention", i, rule.MetricName, func(m *metric) { retention[m.Name] = rule.Limit })
		}
	}
	return retention
}

// addArgs adds an entry's args to the run. One that an earlier entry gave
// another value gets a new name. The result maps each to its new placeholder.
func (f *flattener) addArgs(args []v1alpha1.Argument) (renames []v1alpha1.Argument) {
	for _, arg := range args {
		name := arg.Name
		for n := 2; ; n++ {
			i := slices.IndexFunc(f.run.Args, func(a v1alpha1.Argument) bool { return a.Name == arg.Name })
			if i < 0 {
				f.run.Args = append(f.run.Args, *arg.DeepCopy())
			}
			if i < 0 || reflect.DeepEqual(f.run.Args[i], arg) {
				break
			}
			arg.Name = fmt.Sprintf("%s-%d", name, n)
		}
		renames = append(renames, v1alpha1.Argument{Name: name, Value: new("{{args." + arg.Name + "}}")})
	}
	return renames
}

func (f *flattener) addMetric(m metric, renames []v1alpha1.Argument, retention int32) {
	renamed, err := upstream.ResolveMetricArgs(m.written(), renames)
	if err != nil {
		f.report(errorAt(m.at("name"), "metric %q: %v", m.Name, err))
		return
	}
	if i := slices.IndexFunc(f.metrics, func(other metric) bool { return other.Name == m.Name }); i >= 0 {
		// Two entries may nest the same template. It runs once, if they mean the same by it.
		first := f.metrics[i]
		if first.template != m.template || first.index != m.index || first.dryRun != m.dryRun || !reflect.DeepEqual(f.run.Metrics[i], *renamed) {
			at := first.at("name")
			f.report(errorAt(m.at("name"), "stage %s has two metrics named %q, the other at %s:%d; rename one, or put an arg in the name",
				f.stage.Name, m.Name, at.File, at.Line))
		}
		return
	}
	f.metrics = append(f.metrics, m)
	f.run.Metrics = append(f.run.Metrics, *renamed)
	exactly := "^" + regexp.QuoteMeta(m.Name) + "$"
	if m.dryRun {
		f.run.DryRun = append(f.run.DryRun, v1alpha1.DryRun{MetricName: exactly})
	}
	if retention > 0 {
		f.run.MeasurementRetention = append(f.run.MeasurementRetention, v1alpha1.MeasurementRetention{MetricName: exactly, Limit: retention})
	}
}
