// Package analysis turns Argo Rollouts AnalysisTemplates and a stage's verify
// list into the one run that a cluster carries out. It uses no network.
package analysis

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"

	"sluice.dev/sluice/gitstate/spec"
)

// Run is all of a stage's templates as one AnalysisRun. Every arg has a value
// or names a Secret; it holds no value of a Secret.
type Run struct {
	Spec v1alpha1.AnalysisRunSpec `json:"spec"`
}

// Digest identifies what the run measures. It survives a trip through JSON, and is empty for nil.
func (r *Run) Digest() string {
	if r == nil {
		return ""
	}
	// Only a hand-made run with malformed raw JSON fails to marshal, and nothing will run that.
	data, _ := json.Marshal(r)
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

// Resolve builds the stage's run, or returns nil if the stage verifies
// nothing. Expand evaluates the expressions in args. The error is the first
// spec.Problem that Check reports and that is not a warning.
func Resolve(defs *spec.Definitions, p *spec.Pipeline, stage *spec.Stage, expand func(string) (string, error)) (*Run, error) {
	run, problems := flatten(defs, p, stage, expand)
	for _, problem := range problems {
		if !problem.Warning {
			return nil, problem
		}
	}
	return run, nil
}

// Check reports what would stop the stage's verification, and warns of what would make it pointless.
func Check(defs *spec.Definitions, p *spec.Pipeline, stage *spec.Stage, expand func(string) (string, error)) []spec.Problem {
	_, problems := flatten(defs, p, stage, expand)
	return problems
}

// CheckFiles reports the faults of every analysis file, whether or not a stage uses it.
func CheckFiles(defs *spec.Definitions) []spec.Problem {
	problems := readFolder(defs.Analysis).problems()
	for _, name := range slices.Sorted(maps.Keys(defs.Pipelines)) {
		problems = append(problems, readFolder(defs.Pipelines[name].Analysis).problems()...)
	}
	return problems
}
