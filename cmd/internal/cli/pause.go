package cli

import (
	"cmp"

	"github.com/spf13/cobra"
)

func (a *app) pauseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "pause PIPELINE STAGE",
		Short:             "Keep a stage from starting deployments",
		Long:              "Keeps the stage from starting deployments. What is under way finishes, and rollbacks still happen.",
		Example:           `  sluice pause shop prod --reason "database move" --push`,
		Args:              arguments(2, 2),
		ValidArgsFunction: a.completeNames,
	}
	w := a.newWriter(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return w.writeStage(cmd.Context(), args[0], args[1], func(v *view) (*edit, error) {
			c, err := v.control()
			if err != nil {
				return nil, err
			}
			if c.Paused != "" && (w.reason == "" || w.reason == c.Paused) {
				return unchanged("%s is paused already (%s)", v.key, c.Paused)
			}
			c.Paused = cmp.Or(w.reason, "no reason given")
			return v.setControl(c, "pause", "Pause "+v.key.String())
		})
	}
	return cmd
}
