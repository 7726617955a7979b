package plan

import (
	"slices"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
)

// crowd is the most clusters that a stage can have with each of them following all the others.
const crowd = 20

// Crowded says whether a stage's clusters follow only some of their peers.
// They must read all that Reads names before they start anything there but a rollback.
func Crowded(definitions *spec.Definitions, key status.StageKey) bool {
	p := definitions.Pipelines[key.Pipeline]
	return p != nil && p.Stage(key.Stage) != nil && len(clustersOf(definitions, p.Stage(key.Stage))) > crowd
}

// Follows lists the clusters of Reads whose news could now give a cluster something to do.
// It is nil, which stands for all, if the cluster reads few or is about to start a deployment in a crowded stage.
func Follows(in Input, cluster string) []string {
	if len(in.Reports) <= crowd {
		return nil
	}
	var follows []string
	crowded := map[status.StageKey]bool{}
	for _, key := range Share(in.Definitions, cluster) {
		if crowded[key] = Crowded(in.Definitions, key); !crowded[key] {
			continue
		}
		p := Decide(in, key.Pipeline)
		switch p.Cluster(key.Stage, cluster).Action {
		case Deploy:
			return nil
		case Continue, Interrupt:
			s := p.stage(key.Stage)
			for _, peer := range slices.Concat(s.awaited(s.member(cluster)), s.undecided(s.member(cluster))) {
				follows = append(follows, peer.name())
			}
		}
	}
	follows = append(follows, reads(in.Definitions, cluster, crowded)...)
	slices.Sort(follows)
	return slices.Compact(follows)
}

// awaited picks, for each release that the cluster may come to start, just enough peers to keep its wave gate closed.
func (s *stage) awaited(m *member) []*member {
	var releases []spec.Release
	if promotion, pinned := s.p.def.Promotions[s.Name]; pinned {
		releases = append(releases, promotion.Release)
	} else if s.Promotion == spec.PromoteAuto {
		releases = append(releases, s.newerThan(m.highest())...)
	}
	if current := m.facts.Current(); current != nil && !m.started(current.Release) {
		releases = append(releases, current.Release)
	}
	var peers []*member
	for _, r := range releases {
		index := s.openWave(r)
		if index >= m.wave || m.runs(r) && m.started(r) {
			continue
		}
		counting := slices.DeleteFunc(slices.Clone(s.waves[index].members), func(peer *member) bool { return !peer.counts(r) })
		enough := s.Tolerate.Of(len(counting)) + 1
		behind := slices.DeleteFunc(counting, func(peer *member) bool { return peer.passes(r) })
		peers = append(peers, behind[:min(enough, len(behind))]...)
	}
	return peers
}

// undecided lists the peers that may yet fail the running release, where that would roll this cluster back.
func (s *stage) undecided(m *member) []*member {
	current := m.facts.Current()
	if s.OnFailure != spec.FailureRollback || current == nil || s.verdict(current.Release).broken {
		return nil
	}
	r := current.Release
	promotion := s.p.def.Promotions[s.Name]
	open := s.openWave(r)
	if promotion.SkipWaves {
		open = len(s.waves)
	}
	return slices.DeleteFunc(slices.Clone(s.members), func(peer *member) bool {
		theirs := peer.facts.Current()
		if peer.runs(r) {
			return !theirs.Unfinished() && peer.started(r)
		}
		if theirs != nil && theirs.Release.Compare(r) > 0 {
			// Only a Promotion brings it back.
			return !promotion.Release.Same(r)
		}
		return peer.wave > open
	})
}

// openWave is the first wave that the release has not passed, or the number of waves.
func (s *stage) openWave(r spec.Release) int {
	if index := slices.IndexFunc(s.verdict(r).lacks, func(lack string) bool { return lack != "" }); index >= 0 {
		return index
	}
	return len(s.waves)
}
