package cli

import (
	"strings"

	"github.com/spf13/cobra"
)

func (a *app) clusterListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the clusters, and whether their status is trusted",
		Example: "  sluice cluster list -o json",
		Args:    arguments(0, 0),
	}
	output := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		s, err := a.read(cmd.Context())
		if err != nil {
			return err
		}
		if len(s.Definitions.Config.Errors) > 0 {
			a.log.line("warning: %v", s.Definitions.Config.Errors[0])
		}
		clusters := clusterReports(s)
		if output.json() {
			return a.out.json(map[string][]clusterReport{"clusters": clusters})
		}
		var rows [][]string
		for _, c := range clusters {
			var labels []string
			for _, key := range sortedKeys(c.Labels) {
				labels = append(labels, key+"="+c.Labels[key])
			}
			if c.Silent {
				c.Message = "it has missed two heartbeats"
			}
			rows = append(rows, []string{c.Name, string(c.Trust), when(c.LastSeen), c.Controller, c.KubeVersion, strings.Join(labels, ","), c.Message})
		}
		a.out.table([]string{"CLUSTER", "TRUST", "LAST SEEN", "CONTROLLER", "KUBERNETES", "LABELS", "NOTE"}, rows)
		return nil
	}
	return cmd
}
