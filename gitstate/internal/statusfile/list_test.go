package statusfile

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
)

func TestFilesBuiltOnEarlierOnesReadBackWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	text := awkwardText(random)
	var stage *status.Stage
	var watch *status.Watch
	var stageFile, watchFile []byte
	var results []status.Deployment
	for serial := range 500 {
		results = slices.Clone(results)
		switch at := random.IntN(len(results) + 1); {
		case at == len(results) || at%3 == 0 && len(results) < 8:
			release := spec.Release{Name: spec.ReleaseName{Number: serial + 1}, Artifacts: map[string]spec.Artifact{"a" + text(): {Tag: text()}}}
			results = slices.Insert(results, 0, status.Deployment{Release: release, Serial: serial, Message: text(), Started: time.Unix(1e9, 0).UTC()})
		case at%2 == 0:
			results[at].Verification = &status.Verification{Metrics: []status.Metric{{Value: text()}}}
		default:
			results = slices.Delete(results, at-1, at+1)
		}
		nextStage, nextWatch := &status.Stage{Deployments: results}, &status.Watch{}
		for _, d := range results {
			nextWatch.Releases = append(nextWatch.Releases, status.Cut{Release: d.Release, Time: d.Started})
		}
		if random.IntN(2) == 0 {
			nextStage.Refusal, nextWatch.Problems = &status.Refusal{Message: text()}, []string{text()}
		}
		stage, stageFile = nextStage, rewrite(t, MarshalStage, nextStage, stage, stageFile)
		watch, watchFile = nextWatch, rewrite(t, MarshalWatch, nextWatch, watch, watchFile)
	}
}

func rewrite[T any](t *testing.T, marshal func(value, earlier *T, file []byte) ([]byte, error), value, earlier *T, earlierFile []byte) []byte {
	t.Helper()
	file, err := marshal(value, earlier, earlierFile)
	var got T
	if err == nil {
		err = Unmarshal("file", file, &got)
	}
	if diff := cmp.Diff(value, &got, cmpopts.EquateEmpty()); err != nil || diff != "" {
		t.Fatalf("%v\n%s\n%s", err, diff, file)
	}
	return file
}

func TestUnchangedResultsAreCopied(t *testing.T) {
	earlier := &status.Stage{Deployments: []status.Deployment{{Serial: 2}, {Serial: 1}}}
	stage := &status.Stage{Deployments: []status.Deployment{{Serial: 3}, {Serial: 2, Message: "changed"}, {Serial: 1}}}
	file, err := MarshalStage(stage, earlier, []byte("deployments:\n  - serial: 2\n  - serial: 1 # as it was\n"))
	if texts := splitList(file, []byte("deployments:\n")); err != nil || len(texts) != 3 || string(texts[2]) != "  - serial: 1 # as it was\n" {
		t.Fatalf("got %v\n%s", err, file)
	}
}
