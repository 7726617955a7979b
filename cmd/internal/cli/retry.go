package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
)

func (a *app) retryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retry PIPELINE STAGE [RELEASE]",
		Short: "Have a stage deploy and verify a release again",
		Long:  "Makes the stage forget its attempts at a release: by default the one that it runs, or a newer one that it has rolled back.",
		Example: `  sluice retry shop staging --push
  sluice retry shop prod r42 --reason "the test database was down"`,
		Args:              arguments(2, 3),
		ValidArgsFunction: a.completeNames,
	}
	w := a.newWriter(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return w.writeStage(cmd.Context(), args[0], args[1], func(v *view) (*edit, error) {
			return a.retry(cmd.Context(), v, argument(args, 2))
		})
	}
	return cmd
}

func (a *app) retry(ctx context.Context, v *view, named string) (*edit, error) {
	c, err := v.control()
	if err != nil {
		return nil, err
	}
	r := v.lastTried()
	if named != "" {
		release, err := a.findRelease(ctx, v, named)
		if err != nil {
			return nil, err
		}
		r = &release
	}
	if r == nil || v.stage.Gate {
		return nil, no("%s has deployed nothing, so there is nothing to retry", v.key)
	}
	if v.rejected(*r) {
		return nil, no("%s is rejected, so no stage starts it; remove %s first", r.Name, v.snapshot.Definitions.RejectionFile(v.key.Pipeline, r.Name))
	}
	c.Retry = new(v.plan.Retry(v.key.Stage, *r))
	e, err := v.setControl(c, "retry", fmt.Sprintf("Retry %s in %s", r.Name, v.key))
	if promotion := v.promotion(); promotion != nil && !promotion.Release.Same(*r) {
		e.warnings = append(e.warnings, fmt.Sprintf("%s is promoted to %s, and so will not start %s", v.key, promotion.Release.Name, r.Name))
	}
	if c.Paused != "" {
		e.warnings = append(e.warnings, fmt.Sprintf("%s is paused (%s); run `sluice resume %s %s`", v.key, c.Paused, v.key.Pipeline, v.key.Stage))
	}
	return e, err
}

// lastTried is the running release, unless an unpinned stage has rolled a newer one back.
func (v *view) lastTried() *spec.Release {
	r := v.plan.Running(v.key.Stage)
	if r == nil || v.promotion() != nil {
		return r
	}
	for _, member := range v.plan.Stage(v.key.Stage).Clusters {
		if member.Facts == nil {
			continue
		}
		for _, d := range member.Facts.Deployments {
			if d.Withdrawn == status.WithdrawnRolledBack && d.Release.Compare(*r) > 0 {
				r = &d.Release
			}
		}
	}
	return r
}
