package plan_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/plan"
)

func TestABusyStageWithTheMostSourcesFitsInAStatusFile(t *testing.T) {
	now, artifacts := time.Unix(1e9, 0), map[string]spec.Artifact{}
	for i := range 200 {
		artifacts[fmt.Sprint("service-", i)] = spec.Artifact{Repository: fmt.Sprint("registry.example/acme/service-", i), Tag: "1.20.3", Digest: strings.Repeat("a", 71)}
	}
	var facts status.Stage
	for number := 1000; number > 0; number-- {
		release := spec.Release{Name: spec.ReleaseName{Number: number}, Artifacts: artifacts}
		facts.Deployments = append(facts.Deployments, status.Deployment{Release: release, Phase: status.Passed, Started: now})
	}
	plan.Trim(&facts, nil, now)
	written, err := yaml.Marshal(facts)
	if kept := len(facts.Deployments); err != nil || kept <= 50 || len(written) > 8<<20 {
		t.Errorf("%d results take %d bytes: %v", kept, len(written), err)
	}
}
