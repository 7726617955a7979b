package verify

import (
	"fmt"
	"strings"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"

	"sluice.dev/sluice/gitstate/status"
)

// What upstream writes on a measurement that it stopped, and on one whose image cannot be pulled.
const (
	terminatedMessage = "Metric Terminated"
	pullFailure       = "has terminal error"
)

// verdict is upstream's result, but stricter about a pass: upstream calls a
// run Successful as long as no limit was exceeded, even if nothing succeeded.
func verdict(s state) (status.VerificationPhase, string) {
	run := s.Status
	switch {
	case s.Ended != nil:
		return s.Ended.Phase, s.Ended.Message
	case run.Phase == "":
		return status.VerificationPending, ""
	case !run.Phase.Completed():
		return status.VerificationPhase(run.Phase), ""
	case run.Phase == v1alpha1.AnalysisPhaseSuccessful:
		return judgePass(run.MetricResults)
	}
	for _, result := range run.MetricResults {
		if result.DryRun || result.Phase != run.Phase {
			continue
		}
		if metricPhase(result, true) == status.VerificationError && run.Phase == v1alpha1.AnalysisPhaseInconclusive {
			return status.VerificationError, fmt.Sprintf("Metric %q has a Job that cannot start%s%s\"", result.Name, quotedCause, result.Message)
		}
		if run.Message == "" {
			run.Message = fmt.Sprintf("Metric %q assessed %s", result.Name, result.Phase)
			if result.Message != "" {
				run.Message += ": " + result.Message
			}
		}
	}
	return status.VerificationPhase(run.Phase), run.Message
}

// quotedCause is how upstream joins a provider's message to its own.
const quotedCause = `: "Error Message: `

func judgePass(results []v1alpha1.MetricResult) (status.VerificationPhase, string) {
	phase, message, successes := status.VerificationSuccessful, "", 0
	for _, result := range results {
		successes += int(result.Successful)
		if result.DryRun || result.Successful > 0 {
			continue
		}
		phase, message = status.VerificationInconclusive, fmt.Sprintf("Metric %q has no successful measurement", result.Name)
		if result.Failed > 0 {
			return status.VerificationFailed, fmt.Sprintf("%s, and %d failed", message, result.Failed)
		}
	}
	if message == "" && successes == 0 {
		return status.VerificationInconclusive, "No measurement was successful"
	}
	return phase, message
}

// metricPhase judges a metric as verdict does a run. Over says that the run has ended.
func metricPhase(result v1alpha1.MetricResult, over bool) status.VerificationPhase {
	switch phase := result.Phase; {
	case !phase.Completed() && over, result.Message == terminatedMessage:
		return status.VerificationAborted
	case phase == v1alpha1.AnalysisPhaseInconclusive && strings.Contains(result.Message, pullFailure):
		return status.VerificationError
	case phase != v1alpha1.AnalysisPhaseSuccessful || result.Successful > 0:
		return status.VerificationPhase(phase)
	case result.Failed > 0:
		return status.VerificationFailed
	case result.Inconclusive > 0:
		return status.VerificationInconclusive
	}
	return status.VerificationAborted
}
