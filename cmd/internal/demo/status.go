package demo

import (
	"encoding/json"
	"fmt"
	"slices"
)

// state is what `sluice status -o json` says of a stage and its first cluster. Empty fields of a wanted state match anything.
type state struct {
	release, phase, health string
	// waitsFor is one of the reasons for waiting, and proposed the release on a promotion branch.
	waitsFor, proposed string
}

// await polls until a stage is in a state.
func (d *demo) await(pipeline, stage string, want state) {
	d.until(fmt.Sprintf("%s/%s is %+v", pipeline, stage, want), func() bool { return d.is(pipeline, stage, want) })
}

// expect demands that a stage is in a state now.
func (d *demo) expect(pipeline, stage string, want state) {
	if !d.is(pipeline, stage, want) {
		d.fail(fmt.Errorf("%s/%s is not %+v. `sluice status` says:\n%s", pipeline, stage, want, d.quietly("sluice status")))
	}
}

func (d *demo) is(pipeline, stage string, want state) bool {
	var report struct {
		Pipelines [1]struct {
			Stages []struct {
				Name     string
				Proposal struct{ Release string }
				Clusters [1]struct {
					Release, Phase, Health string
					Waiting                []struct{ Reason string }
				}
			}
		}
	}
	if err := json.Unmarshal([]byte(d.quietly("sluice status -o json "+pipeline)), &report); err != nil {
		d.fail(fmt.Errorf("reading the output of `sluice status`: %w", err))
	}
	fits := func(wanted, got string) bool { return wanted == "" || wanted == got }
	for _, s := range report.Pipelines[0].Stages {
		if c := s.Clusters[0]; s.Name == stage {
			return fits(want.release, c.Release) && fits(want.phase, c.Phase) && fits(want.health, c.Health) &&
				fits(want.proposed, s.Proposal.Release) &&
				(want.waitsFor == "" || slices.Contains(c.Waiting, struct{ Reason string }{want.waitsFor}))
		}
	}
	return false
}
