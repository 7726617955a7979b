package cli

import (
	"github.com/spf13/cobra"

	"sluice.dev/sluice/gitstate/status"
)

func (a *app) unholdCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "unhold PIPELINE STAGE",
		Short:             "Lift a hold, after which changes made by hand are repaired as drift",
		Example:           "  sluice unhold shop prod --context prod-eu",
		Args:              arguments(2, 2),
		ValidArgsFunction: a.completeNames,
	}
	var kube kubeFlags
	kube.bind(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		brake, err := kube.brake()
		if err != nil {
			return err
		}
		key := status.StageKey{Pipeline: args[0], Stage: args[1]}
		held, err := brake.Unhold(cmd.Context(), key)
		if err == nil && held {
			a.out.line("%s is no longer held.", key)
		} else if err == nil {
			a.out.line("%s was not held on this cluster.", key)
		}
		return err
	}
	return cmd
}
