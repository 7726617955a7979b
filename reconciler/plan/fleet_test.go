package plan_test

import (
	"slices"
	"testing"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/plan"
)

func TestMembersThatCannotBeSeenAreNotTakenForRemoved(t *testing.T) {
	release := spec.Release{Name: spec.ReleaseName{Number: 1}}
	passed := &status.Stage{Deployments: []status.Deployment{{Release: release, Attempt: 1, Phase: status.Passed}}}
	stage := spec.Stage{Name: "all", ClusterSelector: &spec.Selector{}}
	defs := &spec.Definitions{Clusters: map[string]*spec.Cluster{"mgmt": {Name: "mgmt", Enrolled: true}}}
	decide := func() *plan.Pipeline {
		defs.Pipelines = map[string]*spec.Pipeline{"app": {Name: "app", Stages: []spec.Stage{stage}}}
		own := &status.Cluster{Stages: map[status.StageKey]*status.Stage{{Pipeline: "app", Stage: "all"}: passed}}
		return plan.Decide(plan.Input{Definitions: defs, Reports: map[string]status.Report{"mgmt": {Trust: status.Trusted, Cluster: own}}}, "app")
	}
	defs.Clusters["edge-2"] = &spec.Cluster{Name: "edge-2", Management: "mgmt"}
	if lack := decide().Lack("all", release); lack != "" {
		t.Fatalf("a member that has not reported holds the stage up: %s", lack)
	}

	const reason = "the members of mgmt are not known"
	defs.Blind = []spec.Blind{{Registers: spec.Registers{Names: []string{"edge-*"}}, Reason: reason}}
	if lack := decide().Lack("all", release); lack != reason {
		t.Errorf("the stage lacks %q", lack)
	}
	doubt := plan.Wait{Reason: status.ReasonInvalid, Message: reason}
	if d := decide().Cluster("all", "edge-1"); d.Action != plan.Doubt || !slices.Contains(d.Waiting, doubt) {
		t.Errorf("the hidden member: %+v", d)
	}
	stage.Waves = []spec.Wave{{Percent: 10}}
	if d := decide().Cluster("all", "mgmt"); d.Action != plan.Doubt {
		t.Errorf("a cluster whose wave depends on the hidden ones: %+v", d)
	}
}
