package plan

import (
	"fmt"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
)

func (p *Pipeline) origin(r spec.Release) spec.Origin {
	return p.in.History.Origin(p.name, r.Manifests.Commit)
}

// originGate is rule 3. It keeps a cluster whose key was stolen from passing off
// a release that no watcher would have cut.
func (s *stage) originGate(m *member, st start) []Wait {
	r := st.release
	fault := s.originFault(r)
	if fault == "" && st.promotion == nil && !m.runs(r) && st.cause != status.CauseRebuild {
		fault = s.p.unvouchedFault(r, m.facts.Current())
	}
	if fault == "" {
		return nil
	}
	return wait(status.ReasonInvalid, "%s cannot be deployed: %s", r.Name, fault)
}

// originFault holds for every release, however it arrives.
func (s *stage) originFault(r spec.Release) string {
	origin, commit := s.p.origin(r), short(r.Manifests.Commit)
	switch {
	case origin.Err != nil:
		return fmt.Sprintf("its commit %s cannot be read: %v", commit, origin.Err)
	case !origin.InHistory:
		return fmt.Sprintf("its commit %s is not in the main branch's history", commit)
	case origin.Pipeline == nil:
		return fmt.Sprintf("its commit %s does not define pipeline %s", commit, s.p.name)
	case len(origin.Pipeline.Errors) > 0:
		return fmt.Sprintf("at its commit %s: %v", commit, origin.Pipeline.Errors[0])
	case origin.Pipeline.Stage(s.Name) == nil:
		return fmt.Sprintf("its commit %s does not define stage %s", commit, s.Name)
	}
	for _, source := range origin.Pipeline.Sources {
		if _, ok := r.Artifacts[source.Name]; !ok {
			return "it has no version of source " + source.Name
		}
	}
	return ""
}

// unvouchedFault holds for a release that no Promotion names. Its origin is known to be sound.
func (p *Pipeline) unvouchedFault(r spec.Release, running *status.Deployment) string {
	origin, commit := p.origin(r), short(r.Manifests.Commit)
	switch {
	case r.Name.Hotfix > 0:
		return "a hotfix moves only by Promotion"
	case origin.Height == 0:
		return fmt.Sprintf("its commit %s is not on the main branch's first-parent line", commit)
	case running != nil && origin.Height < p.origin(running.Release).Height:
		return fmt.Sprintf("its commit %s is older than that of %s, which runs", commit, running.Release.Name)
	}
	for _, source := range origin.Pipeline.Sources {
		tag := r.Artifacts[source.Name].Tag
		if err := source.Accepts(tag); err != nil {
			return fmt.Sprintf("source %s does not select %q: %v", source.Name, tag, err)
		}
	}
	return ""
}

func short(commit string) string { return commit[:min(len(commit), 10)] }
