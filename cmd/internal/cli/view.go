package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"sluice.dev/sluice/gitstate"
	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/plan"
)

// view is one pipeline, and perhaps one of its stages, with the decisions about it.
type view struct {
	snapshot *gitstate.Snapshot
	input    plan.Input
	plan     *plan.Pipeline
	pipeline *spec.Pipeline
	// stage is nil, and key.Stage empty, for a command about the whole pipeline.
	stage *spec.Stage
	key   status.StageKey
}

func planInput(s *gitstate.Snapshot, now time.Time) plan.Input {
	return plan.Input{Definitions: s.Definitions, Reports: s.Reports, History: s, Now: now}
}

// look reads the remote, and finds a valid pipeline and its stage there.
func (a *app) look(ctx context.Context, pipeline, stage string) (*view, error) {
	s, err := a.read(ctx)
	if err != nil {
		return nil, err
	}
	return newView(s, time.Now(), pipeline, stage)
}

func newView(s *gitstate.Snapshot, now time.Time, pipeline, stage string) (*view, error) {
	p, def, err := findStage(s.Definitions, pipeline, stage)
	if err != nil {
		return nil, err
	}
	in := planInput(s, now)
	return &view{snapshot: s, input: in, plan: plan.Decide(in, pipeline), pipeline: p, stage: def, key: status.StageKey{Pipeline: pipeline, Stage: stage}}, nil
}

func findPipeline(defs *spec.Definitions, name string) (*spec.Pipeline, error) {
	if p := defs.Pipelines[name]; p != nil {
		return p, nil
	}
	if len(defs.Pipelines) == 0 && len(defs.Config.Errors) > 0 {
		return nil, errors.New(defs.Config.Errors[0].Error())
	}
	return nil, unknown("the repository", "pipeline", name, sortedKeys(defs.Pipelines))
}

// findStage demands a valid pipeline. An empty stage gives none.
func findStage(defs *spec.Definitions, pipeline, stage string) (*spec.Pipeline, *spec.Stage, error) {
	p, err := findPipeline(defs, pipeline)
	switch {
	case err != nil:
		return nil, nil, err
	case len(p.Errors) > 0:
		return nil, nil, no("pipeline %s is invalid: %v", pipeline, p.Errors[0])
	case stage != "" && p.Stage(stage) == nil:
		return nil, nil, unknown("pipeline "+pipeline, "stage", stage, stageNames(p))
	}
	return p, p.Stage(stage), nil
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func stageNames(p *spec.Pipeline) []string {
	var names []string
	for _, stage := range p.Stages {
		names = append(names, stage.Name)
	}
	return names
}

func findSource(p *spec.Pipeline, name string) (spec.Source, error) {
	var names []string
	for _, source := range p.Sources {
		if source.Name == name {
			return source, nil
		}
		names = append(names, source.Name)
	}
	return spec.Source{}, unknown("pipeline "+p.Name, "source", name, names)
}

// clustersOf names the clusters of a stage. It needs no status, so it works on a working tree.
func clustersOf(defs *spec.Definitions, key status.StageKey) []string {
	var names []string
	for _, name := range sortedKeys(defs.Clusters) {
		stage, c := defs.Pipelines[key.Pipeline].Stage(key.Stage), defs.Clusters[name]
		if slices.Contains(stage.Clusters, name) || stage.ClusterSelector != nil && !c.LabelsUnknown && stage.ClusterSelector.Matches(c.Labels) {
			names = append(names, name)
		}
	}
	return names
}

// chooseClusters gives the one cluster that --cluster names, or else all of the stage.
func chooseClusters(defs *spec.Definitions, key status.StageKey, wanted string) ([]string, error) {
	names := clustersOf(defs, key)
	switch {
	case wanted == "":
		return names, nil
	case !slices.Contains(names, wanted):
		return nil, unknown("stage "+key.String(), "cluster", wanted, names)
	}
	return []string{wanted}, nil
}

func capabilities(s *gitstate.Snapshot, cluster string) status.Capabilities {
	if s == nil || s.Reports[cluster].Cluster == nil {
		return status.Capabilities{}
	}
	return s.Reports[cluster].Cluster.Capabilities
}

// promotion gives the stage's Promotion, or nil.
func (v *view) promotion() *spec.Promotion {
	if promotion, pinned := v.pipeline.Promotions[v.key.Stage]; pinned {
		return &promotion
	}
	return nil
}

// describe names a release with its versions, as in "r42 (api 1.5.0)".
func describe(r spec.Release) string {
	if len(r.Artifacts) == 0 {
		return r.Name.String()
	}
	return fmt.Sprintf("%s (%s)", r.Name, versions(r))
}

func versions(r spec.Release) string {
	var parts []string
	for _, name := range sortedKeys(r.Artifacts) {
		parts = append(parts, name+" "+r.Artifacts[name].Tag)
	}
	return strings.Join(parts, ", ")
}

// waitText gives a closed gate with the time at which it opens.
func waitText(w plan.Wait) string {
	if w.Until.IsZero() {
		return w.Message
	}
	return w.Message + "; it opens at " + when(w.Until)
}

// gate is a closed gate, and the clusters that it holds back.
type gate struct {
	plan.Wait
	Clusters []string `json:"clusters"`
}

func (g gate) String() string {
	if len(g.Clusters) == 0 {
		return waitText(g.Wait)
	}
	return some(g.Clusters, 3) + ": " + waitText(g.Wait)
}

// closedGates lists what would hold a Promotion back if it were merged now.
// Waves are left out: they are the order of the rollout, and open as it goes.
func closedGates(in plan.Input, key status.StageKey, promotion spec.Promotion) []gate {
	decided := plan.Decide(in.WithPromotion(key, promotion), key.Pipeline)
	p, gates := in.Definitions.Pipelines[key.Pipeline], []gate{}
	_, rejected := p.Rejections[promotion.Release.Name]
	if p.Stage(key.Stage).Gate {
		if lack := decided.Lack(key.Stage, promotion.Release); lack != "" {
			gates = append(gates, gate{Wait: plan.Wait{Reason: status.ReasonUpstream, Message: lack}, Clusters: []string{}})
		}
	}
	for _, d := range decided.Stage(key.Stage).Clusters {
		for _, w := range d.Waiting {
			switch index := slices.IndexFunc(gates, func(g gate) bool { return g.Wait == w }); {
			case w.Reason == status.ReasonWave:
			case w.Reason == status.ReasonRejected && !rejected: // That is about the running release.
			case index >= 0:
				gates[index].Clusters = append(gates[index].Clusters, d.Cluster)
			default:
				gates = append(gates, gate{Wait: w, Clusters: []string{d.Cluster}})
			}
		}
	}
	return gates
}
