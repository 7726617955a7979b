package ui_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"sluice.dev/sluice/gitstate/status"
)

// BenchmarkPages fetches each page of `sluice ui` over HTTP, from a real repository of 1,000 pipelines and 100 clusters.
// Twenty pipelines reach every production cluster, and the others a tenth of them. Each has had five releases.
func BenchmarkPages(b *testing.B) {
	w := onGit(b)
	w.addCluster("dev", "")
	w.addCluster("staging", "")
	for i := range 98 {
		w.addCluster(fmt.Sprint("prod-", i), fmt.Sprintf("tier: prod, region: r%d", i%10))
	}
	for i := range 1000 {
		selector := fmt.Sprint("region: r", i%10)
		if i < 20 {
			selector = "tier: prod"
		}
		w.addPipeline(fmt.Sprint("app-", i), devStage, "{name: staging, after: [dev], clusters: [staging], promotion: auto}",
			"{name: prod, after: [staging], promotion: auto, waves: [{percent: 25}], clusterSelector: {matchLabels: {"+selector+"}}}")
	}
	w.save("Add everything")
	for i := range 1000 {
		name := fmt.Sprint("app-", i)
		for n := range 5 {
			at, phase := ago(time.Duration(5-n)*day), status.Passed
			if n == 4 && i%7 == 0 {
				phase = status.Failed
			}
			r := w.cut(name, fmt.Sprintf("1.%d.0", n), at)
			w.deploy(name+"/dev", "dev", r, at, status.Passed)
			w.deploy(name+"/staging", "staging", r, at, status.Passed)
			for c := range 98 {
				if i < 20 || c%10 == i%10 {
					w.deploy(name+"/prod", fmt.Sprint("prod-", c), r, at, phase)
				}
			}
		}
	}
	w.publish()

	started := time.Now()
	address := w.serve("--interval", "10s")
	loaded := time.Since(started)
	for _, page := range [][2]string{
		{"overview", "/"}, {"search", "/?q=prod-7+failed"}, {"pipeline", "/pipelines/app-0"}, {"deployment", "/pipelines/app-0/prod/prod-7"},
		{"clusters", "/clusters"}, {"cluster", "/clusters/dev"}, {"delivery", "/delivery?stages=all"},
		{"change", "/changes/rollback/app-1/prod"},
	} {
		b.Run(page[0], func(b *testing.B) {
			var slowest time.Duration
			for b.Loop() {
				asked := time.Now()
				if got := get(address + page[1]); got.status != http.StatusOK || strings.Contains(got.body, `class="empty"`) {
					b.Fatalf("%d: %s", got.status, got.body)
				}
				slowest = max(slowest, time.Since(asked))
			}
			b.ReportMetric(float64(slowest.Milliseconds()), "ms-slowest")
			b.ReportMetric(loaded.Seconds(), "s-to-load")
		})
	}
}
