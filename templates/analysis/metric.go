package analysis

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"
	upstream "github.com/argoproj/argo-rollouts/utils/analysis"
	"github.com/expr-lang/expr"
	exprfile "github.com/expr-lang/expr/file"
	"k8s.io/apimachinery/pkg/util/intstr"

	"sluice.dev/sluice/gitstate/spec"
)

// checker collects the problems of one metric.
type checker struct {
	metric
	problems []spec.Problem
}

func (c *checker) fail(field, format string, args ...any) {
	c.problems = append(c.problems, errorAt(c.at(field), "metric %q: %s", c.Name, fmt.Sprintf(format, args...)))
}

func (c *checker) warn(field, format string, args ...any) {
	c.problems = append(c.problems, warningAt(c.at(field), "metric %q: %s", c.Name, fmt.Sprintf(format, args...)))
}

func checkMetric(m metric, verifier spec.Verifier) []spec.Problem {
	c := &checker{metric: m}
	if m.Name == "" || strings.Contains(m.Name, fromSecret) {
		c.fail("name", "it needs a name, and not one from a Secret")
	}
	if len(m.Name) > maxMetricName {
		return []spec.Problem{errorAt(m.at("name"), "a metric's name is longer than the limit of %d bytes", maxMetricName)}
	}
	c.wellFormed()
	if len(c.problems) == 0 {
		if err := upstream.ValidateMetric(m.Metric); err != nil {
			c.fail("name", "%v", err)
		} else {
			c.canEndAndFail()
		}
	}
	c.condition("successCondition", m.SuccessCondition)
	c.condition("failureCondition", m.FailureCondition)
	c.provider(verifier)
	return c.problems
}

// wellFormed names the field, where upstream would name none or read a bad number as zero.
func (c *checker) wellFormed() {
	number := func(field string, value *intstr.IntOrString, least int) {
		if value == nil {
			return
		}
		if n, err := strconv.ParseInt(value.String(), 10, 32); err != nil || int(n) < least {
			c.fail(field, "%s must be a whole number from %d, not %q", field, least, value.String())
		}
	}
	number("count", c.Count, 0)
	number("failureLimit", c.FailureLimit, -1)
	number("inconclusiveLimit", c.InconclusiveLimit, 0)
	number("consecutiveErrorLimit", c.ConsecutiveErrorLimit, 0)
	number("consecutiveSuccessLimit", c.ConsecutiveSuccessLimit, 0)
	c.duration("interval", c.Interval)
	c.duration("initialDelay", c.InitialDelay)
}

func (c *checker) duration(field string, value v1alpha1.DurationString) {
	if d, err := value.Duration(); value != "" && (err != nil || d < 0) {
		c.fail(field, "%s must be a duration with a unit, such as 30s or 5m, not %q", field, value)
	}
}

func intOf(value *intstr.IntOrString) int {
	if value == nil {
		return 0
	}
	return value.IntValue()
}

func (c *checker) canEndAndFail() {
	count, limit, successes := intOf(c.EffectiveCount()), intOf(c.FailureLimit), intOf(c.ConsecutiveSuccessLimit)
	switch {
	case count == 0 && successes == 0:
		c.fail("interval", "it can never end, because it has an interval but no count; add count or consecutiveSuccessLimit")
	case count == 0 && limit < 0:
		c.warn("failureLimit", "it can never fail, and runs for as long as measurements fail; add a count")
	case count > 0 && successes > count:
		c.fail("consecutiveSuccessLimit", "it can never pass, because consecutiveSuccessLimit (%d) is above count (%d)", successes, count)
	case count > 0 && limit >= count && !c.dryRun:
		c.warn("failureLimit", "failureLimit (%d) allows all %d measurements to fail, so Argo Rollouts can never fail it; "+
			"Sluice fails it only if none succeeds. Lower failureLimit", limit, count)
	}
}

// conditionScope is what upstream lets a condition see.
type conditionScope struct {
	Result  any                `expr:"result"`
	AsInt   func(any) int64    `expr:"asInt"`
	AsFloat func(any) float64  `expr:"asFloat"`
	IsNaN   func(float64) bool `expr:"isNaN"`
	IsInf   func(float64) bool `expr:"isInf"`
	IsNil   func(any) bool     `expr:"isNil"`
	Default func(any, any) any `expr:"default"`
}

func (c *checker) condition(field, text string) {
	if text == "" || strings.Contains(text, fromSecret) {
		return
	}
	if c.Provider.Job != nil {
		c.warn(field, "%s is ignored: a Job passes or fails by its exit status", field)
		return
	}
	_, err := expr.Compile(text, expr.Env(conditionScope{}), expr.AsBool())
	if err == nil {
		return
	}
	cause := err.Error()
	if located, ok := errors.AsType[*exprfile.Error](err); ok {
		cause = located.Message
	}
	c.fail(field, "%s %q: %s", field, text, cause)
}
