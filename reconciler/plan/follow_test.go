package plan_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/plan"
)

// follower polls as a controller in a crowded stage does, but never reads all just because time has passed.
type follower struct {
	name    string
	reports map[string]status.Report
	// asked counts the reports that it has asked for.
	asked int
}

func (f *follower) poll(w *world) plan.Decision {
	in := w.input()
	in.Reports = f.reports
	read := func(names []string) {
		for _, name := range names {
			c := *w.cluster(name)
			c.Stages, c.Watches = maps.Clone(c.Stages), maps.Clone(c.Watches)
			for key, facts := range c.Stages {
				c.Stages[key] = &status.Stage{First: facts.First, Deployments: slices.Clone(facts.Deployments)}
			}
			f.reports[name] = status.Report{Trust: status.Trusted, Cluster: &c}
			f.asked++
		}
	}
	read([]string{f.name})
	before := plan.Follows(in, f.name)
	read(before)
	if after := plan.Follows(in, f.name); after == nil || slices.ContainsFunc(after, func(name string) bool { return !slices.Contains(before, name) }) {
		read(plan.Reads(in.Definitions, f.name))
	}
	return plan.Decide(in, "shop").Cluster("prod", f.name)
}

func TestFollowingAFewPeersDelaysNoStartAndNoRollback(t *testing.T) {
	for seed, fields := range []string{"onFailure: stay", "onFailure: rollback", "tolerate: 1", "tolerate: 1, onFailure: rollback", "promotion: pullRequest, onFailure: rollback"} {
		t.Run(fields, func(t *testing.T) {
			t.Parallel()
			w, random := newWorld(t), rand.New(rand.NewPCG(uint64(seed), 0))
			followers := make([]*follower, 30)
			for i := range followers {
				followers[i] = &follower{name: fmt.Sprintf("c%02d", i), reports: map[string]status.Report{}}
				w.run("cluster " + followers[i].name + " tier=prod")
			}
			w.run("cluster dev")
			w.block = "- {name: dev, clusters: [dev]}\n- {name: prod, after: [dev], clusterSelector: {matchLabels: {tier: prod}}, waves: [{percent: 10}, {percent: 40}], " + fields + "}\n"
			w.run("pipeline")
			const releases, pollsEach = 6, 15
			started := map[status.Cause]int{}
			for number := 1; number <= releases; number++ {
				w.run("release; pass next dev")
				if seed == 4 {
					w.run(fmt.Sprint("promote prod r", number))
				}
				for range pollsEach {
					for _, f := range followers {
						target := "prod/" + f.name
						if current := w.facts(target).Current(); current != nil && current.Unfinished() && random.IntN(2) == 0 {
							// Even releases are bad in one wave or another.
							if current.Wave*2 == current.Release.Name.Number && random.IntN(3) > 0 {
								w.finish(target, status.Failed)
							} else {
								w.finish(target, status.Passed)
							}
						}
						got, want := f.poll(w), w.plan().Cluster("prod", f.name)
						if got.Action != want.Action || w.describeNext(got) != w.describeNext(want) {
							t.Fatalf("at r%d, %s decides %q, but %q from fresh reports", number, f.name, w.describe(got), w.describe(want))
						}
						if got.Action == plan.Deploy {
							w.start(target, got.Next)
							started[got.Next.Cause]++
						}
					}
				}
			}
			if rollsBack := seed == 1 || seed >= 3; started[status.CauseAuto]+started[status.CausePromotion] < 90 || rollsBack != (started[status.CausePeerFailure] > 0) {
				t.Errorf("too little happened: %v", started)
			}
			if asked, all := followers[20].asked, releases*pollsEach*len(followers); asked > all*2/3 {
				t.Errorf("a cluster asked for %d reports, of %d", asked, all)
			}
		})
	}
}
