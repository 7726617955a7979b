package delivery

import (
	"context"
	"maps"
	"time"

	"sluice.dev/sluice/gitstate"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/plan"
)

// Recall puts back the results of a pipeline since a time that clusters have trimmed (rule 16), from the history
// of their status branches. It fetches nothing for a cluster whose status still reaches back so far.
func Recall(ctx context.Context, repo *gitstate.Repository, s *gitstate.Snapshot, in plan.Input, pipeline string, since time.Time) (plan.Input, error) {
	in.Reports = maps.Clone(in.Reports)
	for name, report := range in.Reports {
		if report.Cluster == nil {
			continue
		}
		short := map[status.StageKey]*status.Stage{}
		for key, facts := range report.Cluster.Stages {
			if key.Pipeline == pipeline && !reaches(facts, since) {
				own := *facts
				short[key] = &own
			}
		}
		if len(short) == 0 {
			continue
		}
		cluster := *report.Cluster
		cluster.Stages = maps.Clone(cluster.Stages)
		maps.Copy(cluster.Stages, short)
		err := repo.History(ctx, s, name, pipeline, func(past gitstate.Past) bool {
			for key, facts := range short {
				if old := past.Cluster.Stages[key]; old != nil {
					plan.Restore(facts, old.Deployments)
				}
				if reaches(facts, since) {
					delete(short, key)
				}
			}
			return len(short) > 0 && past.Time.After(since)
		})
		if err != nil {
			return in, err
		}
		report.Cluster = &cluster
		in.Reports[name] = report
	}
	return in, nil
}

// reaches says whether the deployments go back without a gap to the first, or to one before since.
func reaches(facts *status.Stage, since time.Time) bool {
	for i, d := range facts.Deployments {
		if d.Serial != facts.Current().Serial-i {
			return false
		}
		if d.Serial <= 1 || d.Started.Before(since) {
			return true
		}
	}
	return len(facts.Deployments) == 0
}
