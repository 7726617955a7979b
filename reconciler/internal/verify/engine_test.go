package verify

import (
	"strings"
	"testing"

	engine "github.com/argoproj/argo-rollouts/analysis"
	"github.com/argoproj/argo-rollouts/metric"
	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"
)

func TestAProviderThatCrashesIsAnError(t *testing.T) {
	p := &remoteProvider{ctx: t.Context(), name: "Web", open: func() (metric.Provider, error) { panic("index out of range") }}
	if m := p.Run(nil, v1alpha1.Metric{}); m.Phase != v1alpha1.AnalysisPhaseError || !strings.Contains(m.Message, "Web provider crashed") {
		t.Errorf("measurement = %+v", m)
	}
}

func TestAFieldThatUpstreamChangedIsNotWritten(t *testing.T) {
	for _, name := range []string{"renamed", "resyncPeriod"} {
		if err := setField[providerFunc](&engine.Controller{}, name, nil); err == nil {
			t.Errorf("%s was set", name)
		}
	}
}
