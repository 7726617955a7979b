package statusfile

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
)

// awkwardText gives a source of strings that YAML has trouble with.
func awkwardText(random *rand.Rand) func() string {
	pieces := []string{
		"1.20", "0123456", "12e45", "true", "no", "~", "null", "2026-01-02", "<<", "a", "a", "b c", " ", "\n", "\n", "\n", "\t", "\r", "\x1b", "\x00",
		"\x7f", "\xff", "\u0085", "\u2028", "\ufeff", "é", "😀", "#", ": ", "- ", "|", "'", `"`, `\`, "---", "{", ",", "*", "&", "!",
		"\n  - ", "\ndeployments:\n",
	}
	return func() string {
		var b strings.Builder
		for range 1 + random.IntN(4) {
			b.WriteString(pieces[random.IntN(len(pieces))])
		}
		return b.String()
	}
}

func TestEveryStringSurvivesAWriteAndARead(t *testing.T) {
	text := awkwardText(rand.New(rand.NewPCG(1, 2)))
	for range 3000 {
		want := status.Stage{Deployments: []status.Deployment{{
			Release: spec.Release{Name: spec.ReleaseName{Number: 4, Hotfix: 1}, Artifacts: map[string]spec.Artifact{"1.20": {Tag: text()}}},
			Started: time.Unix(1e9, 5).UTC(), Verification: &status.Verification{Metrics: []status.Metric{{Value: text()}}},
		}}}
		data, err := Marshal(want)
		var got status.Stage
		if err == nil {
			err = Unmarshal("stage", data, &got)
		}
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Fatalf("%v\n%s\n%s", err, diff, data)
		}
	}
}

func TestOutputIsReadable(t *testing.T) {
	data, err := Marshal(status.Measurement{Phase: status.VerificationFailed, Time: time.Unix(0, 0).UTC(), Output: "one\n  two\n"})
	if want := "phase: Failed\ntime: 1970-01-01T00:00:00Z\noutput: |\n  one\n    two\n"; err != nil || string(data) != want {
		t.Fatalf("got %v\n%s", err, data)
	}
}
