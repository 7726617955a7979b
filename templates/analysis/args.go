package analysis

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"
	upstream "github.com/argoproj/argo-rollouts/utils/analysis"

	"sluice.dev/sluice/gitstate/spec"
)

// fromSecret stands for a Secret's value, which only the cluster knows.
const fromSecret = "value-of-a-secret"

// bind gives every arg that the templates declare a value or a Secret. The stage's value wins.
func bind(entry spec.Verification, templates []*template, expand func(string) (string, error)) ([]v1alpha1.Argument, []spec.Problem) {
	declared, faults := declaredArgs(templates, entry.Args)
	names := slices.Sorted(maps.Keys(declared))
	for _, name := range slices.Sorted(maps.Keys(entry.Args)) {
		if _, ok := declared[name]; !ok {
			faults = append(faults, errorAt(entry.Position, "template %q has no arg %q%s", entry.Template, name, suggest(name, names)))
			continue
		}
		value, err := expand(entry.Args[name])
		if err != nil {
			faults = append(faults, errorAt(entry.Position, "arg %q of template %q: %v", name, entry.Template, err))
		}
		declared[name] = v1alpha1.Argument{Name: name, Value: &value}
	}
	var args []v1alpha1.Argument
	for _, name := range names {
		if !isBound(declared[name]) {
			faults = append(faults, errorAt(entry.Position, "template %q needs a value for arg %q; add it to args", entry.Template, name))
		}
		args = append(args, declared[name])
	}
	return args, faults
}

func isBound(arg v1alpha1.Argument) bool { return arg.Value != nil || arg.ValueFrom != nil }

func declaredArgs(templates []*template, given map[string]string) (map[string]v1alpha1.Argument, []spec.Problem) {
	declared := map[string]v1alpha1.Argument{}
	var faults []spec.Problem
	for _, t := range templates {
		for i, arg := range t.spec.Args {
			at := t.at(fmt.Sprintf("spec.args[%d]", i))
			if arg.ValueFrom != nil && arg.ValueFrom.SecretKeyRef == nil {
				// A fieldRef reads a Rollout, and there is none: the stage must give the value.
				arg.ValueFrom = nil
			} else if arg.ValueFrom != nil {
				// As upstream, a Secret wins over a value beside it.
				arg.Value = nil
				if ref := arg.ValueFrom.SecretKeyRef; ref.Name == "" || ref.Key == "" || strings.Contains(ref.Name+ref.Key, "{{") {
					faults = append(faults, errorAt(at, "arg %q: secretKeyRef needs a name and a key, and they cannot use args", arg.Name))
				}
			}
			_, overridden := given[arg.Name]
			switch earlier := declared[arg.Name]; {
			case arg.Name == "":
				faults = append(faults, errorAt(at, "the arg has no name"))
			case !isBound(earlier):
				declared[arg.Name] = arg
			case isBound(arg) && !overridden && !reflect.DeepEqual(earlier, arg):
				faults = append(faults, errorAt(at, "arg %q already has another default; make them agree, or set it in the stage", arg.Name))
			}
		}
	}
	return declared, faults
}

// fill puts the args into the templates' metrics, as the engine will.
func fill(templates []*template, args []v1alpha1.Argument) ([]metric, []spec.Problem) {
	args = slices.Clone(args)
	for i, arg := range args {
		if arg.Value == nil {
			args[i].Value = new(fromSecret)
		}
	}
	var metrics []metric
	var faults []spec.Problem
	for _, t := range templates {
		for i, written := range t.spec.Metrics {
			m := metric{template: t, index: i}
			filled, err := upstream.ResolveMetricArgs(written, args)
			if err != nil {
				cause := err.Error()
				if strings.HasPrefix(cause, "Cannot find end tag") {
					cause = "a {{ is not closed"
				}
				faults = append(faults, errorAt(m.at("name"), "metric %q: %.200s; {{ }} takes only args.NAME, for a NAME under spec.args", written.Name, cause))
				continue
			}
			m.Metric = *filled
			metrics = append(metrics, m)
		}
	}
	return metrics, faults
}
