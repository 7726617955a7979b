package cli

import (
	"github.com/spf13/cobra"

	"sluice.dev/sluice/templates"
)

func (a *app) kubeconfigCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "kubeconfig NAME",
		Short: "Print a kubeconfig that logs in to a cluster through Pinniped",
		Long: `Prints a kubeconfig without any credential. It runs the pinniped CLI, with the issuer that config.yaml names.
It exits with 1, and says why, if the cluster has none.`,
		Example:           "  sluice kubeconfig edge-1 > ~/.kube/edge-1",
		Args:              arguments(1, 1),
		ValidArgsFunction: a.complete("CLUSTER"),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := a.read(cmd.Context())
			if err != nil {
				return err
			}
			if defs := s.Definitions; defs.Clusters[args[0]] == nil && defs.Registrar(args[0]) == nil && defs.Hidden(args[0]) == "" && len(defs.Config.Errors) == 0 {
				return unknown("the repository", "cluster", args[0], sortedKeys(defs.Clusters))
			}
			data, err := templates.Kubeconfig(s.Definitions, s.Reports, args[0])
			if err != nil {
				return no("%v", err)
			}
			a.out.raw(string(data))
			return nil
		},
	}
}
