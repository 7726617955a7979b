package ui

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/plan"
)

type pipeline struct {
	Name   string
	Def    *spec.Pipeline
	Mark   mark
	Stages []*stage
	// Releases are newest first.
	Releases []spec.Release
	// Problems are those of the pipeline as a whole.
	Problems []concern
	search   string
}

type stage struct {
	Key status.StageKey
	// Def is nil in an invalid pipeline, whose stages are known only from what clusters report.
	Def     *spec.Stage
	Mark    mark
	Release *spec.Release
	// Reached counts the members that run Release.
	Reached int
	// Members are ordered by wave.
	Members  []*member
	Waves    int
	Paused   string
	Promoted *spec.Promotion
	// Proposal is the watcher's open pull request. Promotable is a release that waits for a person.
	Proposal   *status.Proposal
	Promotable *spec.Release
	Gates      []gate
	Problems   []string
}

// member is one cluster in one stage.
type member struct {
	plan.Decision
	Key     status.StageKey
	Current *status.Deployment
	Mark    mark
	Message string
}

// gate is a closed gate, and the clusters that it holds back.
type gate struct {
	plan.Wait
	Release  spec.ReleaseName
	Clusters []string
}

func (g gate) Mark() mark { return mark{waitTone(g.Reason), string(g.Reason)} }

func (s *stage) Link() string {
	return link("pipelines", s.Key.Pipeline) + "#stage-" + url.PathEscape(s.Key.Stage)
}

func (m *member) Link() string { return link("pipelines", m.Key.Pipeline, m.Key.Stage, m.Cluster) }

func (p *pipeline) stage(name string) *stage {
	if index := slices.IndexFunc(p.Stages, func(s *stage) bool { return s.Key.Stage == name }); index >= 0 {
		return p.Stages[index]
	}
	return nil
}

func (f *fleet) addPipeline(def *spec.Pipeline) {
	decided := plan.Decide(f.input, def.Name)
	p := &pipeline{Name: def.Name, Def: def}
	for _, problem := range def.Errors {
		p.Problems = append(p.Problems, concern{Mark: mark{bad, "Invalid"}, Text: problem.Error()})
	}
	if watch := decided.Watch(); watch != nil {
		for _, message := range watch.Problems {
			p.Problems = append(p.Problems, concern{Mark: mark{warning, "Watcher"}, Text: message})
		}
	}
	if len(def.Errors) > 0 {
		p.Stages = f.reportedStages(def.Name, decided)
	} else {
		p.Releases = decided.Releases()
		for i := range def.Stages {
			p.Stages = append(p.Stages, f.newStage(def, &def.Stages[i], decided))
		}
	}

	var concerns []concern
	for _, c := range p.Problems {
		c.Subject, c.Link = p.Name, link("pipelines", p.Name)
		concerns = append(concerns, c)
	}
	words := []string{p.Name}
	for _, s := range p.Stages {
		s.sumUp()
		p.Mark = worse(p.Mark, s.Mark)
		if len(def.Errors) == 0 {
			concerns = append(concerns, s.concerns()...)
		}
		words = append(words, s.Key.Stage, s.Mark.Word)
		if s.Release != nil {
			words = append(words, s.Release.Name.String(), versions(*s.Release))
		}
		for _, m := range s.Members {
			words = append(words, m.Cluster)
			if c := f.clusterNamed[m.Cluster]; c != nil {
				c.Members = append(c.Members, m)
			}
		}
	}
	for _, c := range concerns {
		p.Mark, c.search = worse(p.Mark, c.Mark), &p.search
		f.concerns, words = append(f.concerns, c), append(words, c.Mark.Word)
	}
	p.search = strings.ToLower(strings.Join(words, " "))
	f.pipelines, f.pipelineNamed[p.Name] = append(f.pipelines, p), p
}

func (f *fleet) newStage(p *spec.Pipeline, def *spec.Stage, decided *plan.Pipeline) *stage {
	decisions := decided.Stage(def.Name)
	s := &stage{
		Key: status.StageKey{Pipeline: p.Name, Stage: def.Name}, Def: def, Waves: decisions.Waves,
		Paused: p.Controls[def.Name].Paused, Promotable: decided.Proposal(def.Name), Problems: decisions.Problems,
	}
	var promoted spec.ReleaseName
	if promotion, pinned := p.Promotions[def.Name]; pinned {
		s.Promoted, promoted = &promotion, promotion.Release.Name
		if def.Gate {
			s.Release, s.Mark = &promotion.Release, mark{good, "Passed"}
			if lack := decided.Lack(def.Name, promotion.Release); lack != "" {
				s.Mark = mark{waiting, "Waiting"}
				s.Gates = []gate{{Wait: plan.Wait{Reason: status.ReasonUpstream, Message: lack}, Release: promoted}}
			}
		}
	}
	if watch := decided.Watch(); watch != nil {
		// The watcher may not have seen the merge yet.
		if open := watch.Proposals[def.Name]; !open.Release.IsZero() && open.Release != promoted {
			open.URL = webLink(open.URL)
			s.Proposal = &open
		}
	}
	for _, d := range decisions.Clusters {
		s.Members = append(s.Members, f.newMember(s.Key, d))
	}
	if len(s.Members) == 0 {
		// Otherwise each member waits for these.
		for _, problem := range p.StageErrors[def.Name] {
			s.Problems = append(s.Problems, problem.Error())
		}
	}
	return s
}

// reportedStages shows what still runs of a pipeline whose file cannot be relied on.
func (f *fleet) reportedStages(pipeline string, decided *plan.Pipeline) []*stage {
	stages := map[string]*stage{}
	for _, c := range f.clusters {
		if c.Report.Cluster == nil {
			continue
		}
		for key := range c.Report.Cluster.Stages {
			if key.Pipeline == pipeline {
				s := cmp.Or(stages[key.Stage], &stage{Key: key})
				stages[key.Stage], s.Members = s, append(s.Members, f.newMember(key, decided.Cluster(key.Stage, c.Name)))
			}
		}
	}
	return slices.SortedFunc(maps.Values(stages), func(a, b *stage) int { return cmp.Compare(a.Key.Stage, b.Key.Stage) })
}

func (f *fleet) newMember(key status.StageKey, d plan.Decision) *member {
	m := &member{Decision: d, Key: key, Current: d.Facts.Current()}
	m.Mark = deploymentMark(m.Current)
	switch report := f.snapshot.Reports[d.Cluster]; {
	case report.Cluster == nil:
		m.Mark, m.Message = trustMark(report.Trust), report.Problem
	case m.Current != nil:
		m.Message = explain(m.Current)
	case len(d.Waiting) > 0:
		m.Mark = mark{waiting, "Waiting"}
	}
	return m
}

// explain gives a deployment's message, or else that of a verification that did not succeed.
func explain(d *status.Deployment) string {
	if d.Message == "" && d.Verification != nil && d.Verification.Phase != status.VerificationSuccessful {
		return d.Verification.Message
	}
	return d.Message
}
