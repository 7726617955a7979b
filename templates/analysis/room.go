package analysis

import (
	"encoding/json"
	"regexp"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"

	"sluice.dev/sluice/gitstate/spec"
)

// room counts a run against its limits before it is made: a long arg, used often, multiplies a small file.
type room struct{ args, bytes int }

func (r *room) exceeded() bool { return r.args > maxArgs || r.bytes > maxRunBytes }

func (r *room) takeArgs(entry spec.Verification, templates []*template) bool {
	names := map[string]bool{}
	for name := range entry.Args {
		names[name] = true
	}
	for _, t := range templates {
		for _, arg := range t.spec.Args {
			if names[arg.Name] = true; arg.Value != nil {
				r.bytes += len(*arg.Value)
			}
		}
	}
	r.args += len(names)
	return !r.exceeded()
}

// metered stops expanding once the results are too large.
func (r *room) metered(expand func(string) (string, error)) func(string) (string, error) {
	return func(text string) (string, error) {
		if r.exceeded() {
			return "", nil
		}
		value, err := expand(text)
		r.bytes += len(value)
		return value, err
	}
}

var placeholder = regexp.MustCompile(`\{\{\s*args\.(.*?)\s*\}\}`)

func (r *room) takeMetrics(templates []*template, args []v1alpha1.Argument) bool {
	sizes := map[string]int{}
	for _, arg := range args {
		if arg.Value != nil {
			sizes[arg.Name] = len(*arg.Value)
		}
	}
	for _, t := range templates {
		for _, m := range t.spec.Metrics {
			if r.exceeded() {
				return false
			}
			// What cannot be written is reported when it is filled.
			written, _ := json.Marshal(m)
			r.bytes += len(written)
			for _, use := range placeholder.FindAllSubmatch(written, -1) {
				r.bytes += sizes[string(use[1])]
			}
		}
	}
	return !r.exceeded()
}
