package reconciler_test

import (
	"slices"
	"testing"
	"time"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/plan"
)

// longPast writes a year of dev's past as its controller would have, and returns r1, whose result has been trimmed.
func (w *world) longPast(result status.Phase) spec.Release {
	t := w.t
	first := w.commit(version("old"), pipeline("", autoDev, manualProd))
	last := w.commit(version("new"))
	branch, facts := w.reader.Publisher("dev", w.keys["dev"], 0), status.Stage{}
	old := spec.Release{Name: spec.ReleaseName{Number: 1}, Manifests: spec.Manifests{Commit: first}}
	for number := 1; number <= 201; number++ {
		release, day := old, time.Now().AddDate(0, 0, 2*(number-201))
		if number > 1 {
			release = spec.Release{Name: spec.ReleaseName{Number: number}, Manifests: spec.Manifests{Commit: last}}
		}
		plan.Start(&facts, status.Deployment{Release: release, Attempt: 1, Cause: status.CauseAuto, Wave: 1, WaveSize: 1}, day)
		facts.Current().Phase, facts.Current().Health, facts.Current().Finished = status.Passed, status.Healthy, day
		if number == 1 {
			facts.Current().Phase = result
		}
		plan.Trim(&facts, nil, day)
		if published := facts; number%25 == 1 {
			must(branch.Publish(t.Context(), &status.Cluster{Stages: map[status.StageKey]*status.Stage{appDev: &published}}, "Pass"))(t)
		}
	}
	if slices.ContainsFunc(w.decision("dev").Facts.Deployments, func(d status.Deployment) bool { return d.Release.Same(old) }) {
		t.Fatal("r1 was not trimmed")
	}
	return old
}

func TestAPromotionMergedAfter200MoreReleasesDeploys(t *testing.T) {
	w := newWorld(t, "dev", "prod")
	old := w.longPast(status.Passed)
	w.runAll()
	w.await("dev", "r201 Passed Healthy #202")
	w.commit(files{"sluice/pipelines/app/promotions/prod.yaml": string(must(spec.Promotion{Release: old}.Marshal())(t))})
	w.await("prod", "r1 Passed")
	w.expect("prod", w.value("prod", "version"), "old")
}

func TestATrimmedFailureStillKeepsAReleaseFromStarting(t *testing.T) {
	w := newWorld(t, "dev", "prod")
	old := w.longPast(status.Failed)
	w.run("dev")
	w.await("dev", "r201 Passed Healthy #202")
	w.commit(files{"sluice/pipelines/app/promotions/dev.yaml": string(must(spec.Promotion{Release: old}.Marshal())(t))})
	w.awaitWaiting("dev", status.ReasonFailed, "r1 failed on dev")
	w.await("dev", "r201 Passed Healthy #202")
	w.commit(control("dev", "retry: {release: r1, attempt: 2}"))
	w.await("dev", "r1 Passed Healthy #203")
}
