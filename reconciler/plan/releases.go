package plan

import (
	"fmt"
	"maps"
	"slices"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
)

// Releases lists every release that the watcher, a cluster or a Promotion names, newest first.
func (p *Pipeline) Releases() []spec.Release {
	if p.def == nil {
		return nil
	}
	releases := append(p.cut(), Promoted(p.def)...)
	for _, def := range p.def.Stages {
		releases = append(releases, p.stage(def.Name).seen()...)
	}
	return newestFirst(releases)
}

// Watch is the account of the pipeline's watcher, or nil. That of a former watcher means nothing.
func (p *Pipeline) Watch() *status.Watch {
	if p.def == nil || p.in.Reports[p.def.Watcher].Cluster == nil {
		return nil
	}
	return p.in.Reports[p.def.Watcher].Cluster.Watches[p.name]
}

func (p *Pipeline) cut() []spec.Release {
	watch := p.Watch()
	if watch == nil {
		return nil
	}
	releases := make([]spec.Release, len(watch.Releases))
	for i, cut := range watch.Releases {
		releases[i] = cut.Release
	}
	return releases
}

// seen lists the releases that the stage's clusters have started, or that a gate is promoted to.
func (s *stage) seen() []spec.Release {
	var releases []spec.Release
	if promotion, pinned := s.p.def.Promotions[s.Name]; pinned && s.Gate {
		releases = append(releases, promotion.Release)
	}
	for _, m := range s.members {
		for i := range m.facts.Deployments {
			releases = append(releases, m.facts.Deployments[i].Release)
		}
	}
	return releases
}

// newerThan lists the releases on their way to the stage, newest first. A nil floor gives all.
func (s *stage) newerThan(floor *spec.Release) []spec.Release {
	if s.offered == nil {
		releases := s.p.cut()
		names, _ := feeders(s.p.def, s.Stage)
		for _, name := range names {
			releases = append(releases, s.p.stage(name).seen()...)
		}
		s.offered = newestFirst(slices.DeleteFunc(releases, func(r spec.Release) bool { return r.Name.Hotfix > 0 }))
	}
	end := 0
	for end < len(s.offered) && (floor == nil || s.offered[end].Compare(*floor) > 0) {
		end++
	}
	return s.offered[:end]
}

func newestFirst(releases []spec.Release) []spec.Release {
	slices.SortFunc(releases, func(a, b spec.Release) int { return b.Compare(a) })
	return slices.CompactFunc(releases, spec.Release.Same)
}

// Cut is rule 2. Given the version that each source selects now, it returns the release that
// should be the watcher's newest: the newest in use if that has the same content, else a new one.
func (p *Pipeline) Cut(artifacts map[string]spec.Artifact) (spec.Release, error) {
	head := p.in.History.Origin(p.name, p.in.History.Head())
	if head.Err != nil {
		return spec.Release{}, fmt.Errorf("reading pipeline %s at the head: %w", p.name, head.Err)
	}
	releases := p.Releases()
	if index := slices.IndexFunc(releases, func(r spec.Release) bool { return r.Name.Hotfix == 0 }); index >= 0 {
		newest := releases[index]
		origin := p.origin(newest)
		if origin.Err != nil {
			return spec.Release{}, fmt.Errorf("reading the commit of %s: %w", newest.Name, origin.Err)
		}
		if origin.Height > 0 && origin.Pipeline != nil && origin.Manifests == head.Manifests &&
			p.def.SameContent(origin.Pipeline) && maps.Equal(newest.Artifacts, artifacts) {
			return newest, nil
		}
	}
	highest := 0
	if len(releases) > 0 {
		highest = releases[0].Name.Number
	}
	for name := range p.def.Rejections {
		highest = max(highest, name.Number)
	}
	name, err := spec.ParseReleaseName(fmt.Sprint(highest + 1))
	if err != nil {
		return spec.Release{}, fmt.Errorf("numbering the release after r%d: %w", highest, err)
	}
	return spec.Release{Name: name, Manifests: spec.Manifests{Commit: p.in.History.Head()}, Artifacts: artifacts}, nil
}

// HotfixName is the next free name for a hotfix of a release.
func (p *Pipeline) HotfixName(base spec.ReleaseName) spec.ReleaseName {
	names := slices.Collect(maps.Keys(p.def.Rejections))
	for _, r := range p.Releases() {
		names = append(names, r.Name)
	}
	next := spec.ReleaseName{Number: base.Number, Hotfix: base.Hotfix + 1}
	for _, name := range names {
		if name.Number == base.Number {
			next.Hotfix = max(next.Hotfix, name.Hotfix+1)
		}
	}
	return next
}
