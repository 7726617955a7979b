package plan_test

import (
	"fmt"
	"testing"

	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/plan"
)

// fleet has 1,000 clusters in three waves, with 50 results each. The first two waves have passed three releases more.
func fleet(tb testing.TB) *world {
	w := newWorld(tb)
	names := make([]string, 1000)
	for i := range names {
		names[i] = fmt.Sprintf("c%03d", i)
	}
	w.edit("cluster", append(names, "tier=prod"))
	w.run("cluster dev last")
	w.block = `- {name: dev, clusters: [dev]}
- {name: prod, after: [dev], clusterSelector: {matchLabels: {tier: prod}}, waves: [{percent: 1}, {percent: 25}], onFailure: rollback}
- {name: last, after: [prod], clusters: [last]}
`
	w.run("pipeline")
	w.run("repeat 53: release; pass next dev")
	passed := w.facts("dev").Deployments
	for i, name := range names {
		results := passed[3:]
		if i < 250 {
			results = passed[:50]
		}
		w.facts("prod/" + name).Deployments = append([]status.Deployment(nil), results...)
	}
	w.facts("last").Deployments = passed[4:]
	return w
}

func TestAFleetsStageAgreesWithItsClusters(t *testing.T) {
	t.Parallel()
	w := fleet(t)
	for i, d := range w.plan().Stage("prod").Clusters {
		want := "Continue"
		if i >= 250 {
			want = "Deploy r53 Auto"
		}
		if got := w.describe(d); got != want || i%111 == 0 && w.describe(w.decide("prod/"+d.Cluster)) != want {
			t.Fatalf("%s: the stage says %q, want %q there and from the cluster alone", d.Cluster, got, want)
		}
	}
}

func BenchmarkFleet(b *testing.B) {
	in := fleet(b).input()
	for _, c := range []struct {
		name   string
		decide func(*plan.Pipeline) plan.Decision
	}{
		{"one cluster", func(p *plan.Pipeline) plan.Decision { return p.Cluster("prod", "c999") }},
		{"a cluster behind it", func(p *plan.Pipeline) plan.Decision { return p.Cluster("last", "last") }},
		{"whole stage", func(p *plan.Pipeline) plan.Decision { return p.Stage("prod").Clusters[999] }},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if d := c.decide(plan.Decide(in, "shop")); d.Action != plan.Deploy {
					b.Fatalf("decided %+v", d)
				}
			}
		})
	}
}
