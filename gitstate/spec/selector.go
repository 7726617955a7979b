package spec

import "slices"

// Selector chooses clusters by label, as a Kubernetes label selector does. An empty one matches all.
type Selector struct {
	// MatchLabels are labels that a cluster must all have.
	MatchLabels      map[string]string `yaml:"matchLabels"`
	MatchExpressions []Requirement     `yaml:"matchExpressions"`
}

// Operator relates a label to a Requirement's values.
type Operator string

// The operators.
const (
	OperatorIn           Operator = "In"
	OperatorNotIn        Operator = "NotIn"
	OperatorExists       Operator = "Exists"
	OperatorDoesNotExist Operator = "DoesNotExist"
)

// Requirement is one condition on a label.
type Requirement struct {
	// Key is the label's key.
	Key      string   `yaml:"key"`
	Operator Operator `yaml:"operator"`
	// Values go with In and NotIn.
	Values []string `yaml:"values"`
}

// Matches says whether labels meet every condition.
func (s *Selector) Matches(labels map[string]string) bool {
	for key, want := range s.MatchLabels {
		if got, ok := labels[key]; !ok || got != want {
			return false
		}
	}
	for _, r := range s.MatchExpressions {
		value, has := labels[r.Key]
		if r.Operator == OperatorIn || r.Operator == OperatorNotIn {
			has = has && slices.Contains(r.Values, value)
		}
		if has != (r.Operator == OperatorIn || r.Operator == OperatorExists) {
			return false
		}
	}
	return true
}
