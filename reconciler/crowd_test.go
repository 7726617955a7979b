package reconciler_test

import (
	"fmt"
	"testing"
	"time"

	"sluice.dev/sluice/gitstate"
	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/plan"
)

func TestACrowdedStageSeesAFailureThatItDidNotFollow(t *testing.T) {
	clusters := []string{"dev"}
	for i := range 24 {
		clusters = append(clusters, fmt.Sprintf("edge-%02d", i))
	}
	w := newWorld(t, clusters...)
	w.commit(pipeline("watcher: dev", "name: edge, clusterSelector: {matchExpressions: [{key: x, operator: DoesNotExist}]}, promotion: auto, "+probed))
	key := status.StageKey{Pipeline: "app", Stage: "edge"}

	// The watcher is stood in for, since a real one follows its whole pipeline.
	var cuts []status.Cut
	watcher := w.reader.Publisher("dev", w.keys["dev"], 0)
	cut := func(value string) spec.Release {
		r := spec.Release{Name: spec.ReleaseName{Number: len(cuts) + 1}, Manifests: spec.Manifests{Commit: w.commit(version(value))}}
		cuts = append([]status.Cut{{Release: r}}, cuts...)
		must(watcher.Publish(t.Context(), &status.Cluster{Watches: map[string]*status.Watch{"app": {Releases: cuts}}}, "Cut"))(t)
		return r
	}
	fail := func(peer *gitstate.Publisher, r spec.Release) {
		var facts status.Stage
		plan.Start(&facts, status.Deployment{Release: r, Attempt: 1, Cause: status.CauseAuto, Wave: 1, WaveSize: 25}, time.Now())
		facts.Current().Phase = status.Failed
		must(peer.Publish(t.Context(), &status.Cluster{Stages: map[status.StageKey]*status.Stage{key: &facts}}, "Fail"))(t)
	}

	cut("1")
	finish := w.stallProbe("/edge-00/r1", true)
	w.run("edge-00")
	w.awaitValue("edge-00", "version", "1")

	// r2 becomes due when r1 ends, between two polls, and nothing has pointed at the peer.
	second := cut("2")
	lull()
	fail(w.reader.Publisher("edge-17", w.keys["edge-17"], 0), second)
	finish()
	w.await("edge@edge-00", "r1 Passed")
	lull()
	w.expect("edge-00", w.value("edge-00", "version"), "1")
	cut("3")
	w.await("edge@edge-00", "r3 Passed Healthy Successful #2")
}
