package cli

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"sluice.dev/sluice/gitstate"
	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/plan"
)

// report is the JSON of `sluice status`, which is a public interface: add to it, and change nothing.
type report struct {
	Pipelines []pipelineReport `json:"pipelines"`
	Clusters  []clusterReport  `json:"clusters"`
	Problems  []spec.Problem   `json:"problems"`
}

type pipelineReport struct {
	Name     string          `json:"name"`
	Watcher  string          `json:"watcher,omitempty"`
	Releases []releaseReport `json:"releases"`
	Stages   []stageReport   `json:"stages"`
}

type releaseReport struct {
	Name      spec.ReleaseName         `json:"name"`
	ID        spec.ReleaseID           `json:"id"`
	Manifests spec.Manifests           `json:"manifests"`
	Artifacts map[string]spec.Artifact `json:"artifacts"`
	Rejected  bool                     `json:"rejected,omitempty"`
}

type stageReport struct {
	Name   string `json:"name"`
	Gate   bool   `json:"gate,omitempty"`
	Paused string `json:"paused,omitempty"`
	// Promoted is what the Promotion names, and Promotable a newer release that waits for a person.
	Promoted   spec.ReleaseName `json:"promoted,omitzero"`
	Promotable spec.ReleaseName `json:"promotable,omitzero"`
	Proposal   *proposalReport  `json:"proposal,omitempty"`
	Clusters   []memberReport   `json:"clusters"`
}

type proposalReport struct {
	Release spec.ReleaseName `json:"release"`
	Branch  string           `json:"branch"`
	URL     string           `json:"url,omitempty"`
}

// memberReport is one cluster in one stage.
type memberReport struct {
	Name         string               `json:"name"`
	Wave         int                  `json:"wave,omitempty"`
	Release      spec.ReleaseName     `json:"release,omitzero"`
	Target       spec.ReleaseName     `json:"target,omitzero"`
	Phase        status.Phase         `json:"phase"`
	Health       status.Health        `json:"health"`
	Message      string               `json:"message,omitempty"`
	SoakEnds     time.Time            `json:"soakEnds,omitzero"`
	Verification *status.Verification `json:"verification,omitempty"`
	Waiting      []plan.Wait          `json:"waiting"`

	versions string
	starts   spec.ReleaseName
}

type clusterReport struct {
	Name         string                        `json:"name"`
	Labels       map[string]string             `json:"labels"`
	Trust        status.Trust                  `json:"trust"`
	LastSeen     time.Time                     `json:"lastSeen,omitzero"`
	Silent       bool                          `json:"silent,omitempty"`
	Message      string                        `json:"message,omitempty"`
	Fingerprint  string                        `json:"fingerprint,omitempty"`
	Controller   string                        `json:"controller,omitempty"`
	KubeVersion  string                        `json:"kubeVersion,omitempty"`
	Integrations map[string]status.Integration `json:"integrations,omitempty"`
}

// newReport describes one pipeline, or all if only is empty.
func newReport(s *gitstate.Snapshot, now time.Time, only string) (report, error) {
	defs := s.Definitions
	names := sortedKeys(defs.Pipelines)
	if only != "" {
		if _, err := findPipeline(defs, only); err != nil {
			return report{}, err
		}
		names = []string{only}
	}
	r := report{Pipelines: []pipelineReport{}, Clusters: clusterReports(s), Problems: list(slices.Clone(defs.Problems))}
	for _, name := range names {
		r.addPipeline(s, defs.Pipelines[name], plan.Decide(planInput(s, now), name))
	}
	return r, nil
}

func (r *report) addPipeline(s *gitstate.Snapshot, p *spec.Pipeline, decided *plan.Pipeline) {
	out := pipelineReport{Name: p.Name, Watcher: p.Watcher, Releases: []releaseReport{}, Stages: []stageReport{}}
	for _, release := range decided.Releases() {
		_, rejected := p.Rejections[release.Name]
		out.Releases = append(out.Releases, releaseReport{
			Name: release.Name, ID: release.ID(), Manifests: release.Manifests, Artifacts: object(release.Artifacts), Rejected: rejected,
		})
	}
	if watch := decided.Watch(); watch != nil {
		for _, message := range watch.Problems {
			r.Problems = append(r.Problems, spec.Problem{Position: p.Position, Message: "watcher " + p.Watcher + ": " + message})
		}
	}
	if len(p.Errors) > 0 {
		out.Stages = reportedStages(s, p.Name, decided)
	} else {
		for _, def := range p.Stages {
			stage := decided.Stage(def.Name)
			for _, message := range stage.Problems {
				r.Problems = append(r.Problems, spec.Problem{Position: def.Position, Message: message})
			}
			out.Stages = append(out.Stages, newStageReport(s, p, decided, stage))
		}
	}
	r.Pipelines = append(r.Pipelines, out)
}

// reportedStages shows what still runs of a pipeline whose file cannot be relied on.
func reportedStages(s *gitstate.Snapshot, pipeline string, decided *plan.Pipeline) []stageReport {
	members := map[string][]memberReport{}
	for _, cluster := range sortedKeys(s.Reports) {
		if facts := s.Reports[cluster].Cluster; facts != nil {
			for key := range facts.Stages {
				if key.Pipeline == pipeline {
					members[key.Stage] = append(members[key.Stage], newMemberReport(s, decided.Cluster(key.Stage, cluster)))
				}
			}
		}
	}
	stages := []stageReport{}
	for _, name := range sortedKeys(members) {
		stages = append(stages, stageReport{Name: name, Clusters: members[name]})
	}
	return stages
}

func newStageReport(s *gitstate.Snapshot, p *spec.Pipeline, decided *plan.Pipeline, stage plan.Stage) stageReport {
	out := stageReport{
		Name: stage.Name, Gate: p.Stage(stage.Name).Gate, Paused: p.Controls[stage.Name].Paused,
		Promoted: p.Promotions[stage.Name].Release.Name, Clusters: []memberReport{},
	}
	if release := decided.Proposal(stage.Name); release != nil {
		out.Promotable = release.Name
	}
	if watch := decided.Watch(); watch != nil {
		// The watcher may not have seen the merge yet.
		if open := watch.Proposals[stage.Name]; !open.Release.IsZero() && open.Release != out.Promoted {
			out.Proposal = &proposalReport{Release: open.Release, Branch: open.Branch, URL: open.URL}
		}
	}
	for _, d := range stage.Clusters {
		out.Clusters = append(out.Clusters, newMemberReport(s, d))
	}
	return out
}

func newMemberReport(s *gitstate.Snapshot, d plan.Decision) memberReport {
	m := memberReport{
		Name: d.Cluster, Wave: d.Wave, Phase: status.Idle, Health: status.Unknown,
		Message: s.Reports[d.Cluster].Problem, Waiting: list(d.Waiting),
	}
	if d.Target != nil {
		m.Target = d.Target.Name
	}
	if d.Action == plan.Deploy && len(d.Waiting) == 0 && m.Message == "" {
		m.starts = d.Next.Release.Name
	}
	if current := d.Facts.Current(); current != nil {
		m.Release, m.versions = current.Release.Name, versions(current.Release)
		m.Phase, m.Health = current.Phase, cmp.Or(current.Health, status.Unknown)
		m.Message, m.SoakEnds, m.Verification = current.Message, current.SoakEnds, current.Verification
	}
	return m
}

func clusterReports(s *gitstate.Snapshot) []clusterReport {
	reports := []clusterReport{}
	for _, name := range sortedKeys(s.Definitions.Clusters) {
		known := s.Reports[name]
		c := clusterReport{Name: name, Labels: object(s.Definitions.Clusters[name].Labels), Trust: known.Trust, Message: known.Problem}
		if facts := known.Cluster; facts != nil {
			// Any other key's would tempt people to enroll it without asking the cluster.
			c.Fingerprint, _ = gitstate.Fingerprint(known.Key)
			c.LastSeen, c.Silent = known.Time, silent(s, name)
			c.Controller, c.KubeVersion, c.Integrations = facts.Controller, facts.Capabilities.KubeVersion, facts.Integrations
		}
		reports = append(reports, c)
	}
	return reports
}

// silent says whether a trusted cluster has missed two heartbeats. It is a hint for people, and decides nothing.
func silent(s *gitstate.Snapshot, cluster string) bool {
	known := s.Reports[cluster]
	return known.Cluster != nil && time.Since(known.Time) > 2*s.Definitions.Config.Heartbeat+time.Minute
}

// object keeps a JSON object from being null.
func object[V any](m map[string]V) map[string]V {
	out := map[string]V{}
	maps.Copy(out, m)
	return out
}
