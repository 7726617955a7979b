package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/reconciler/plan"
)

// completeNames completes the arguments that a command's usage line calls PIPELINE, STAGE and RELEASE.
func (a *app) completeNames(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var names []string
	switch wanted := strings.Trim(argument(strings.Fields(cmd.Use), len(args)+1), "[]"); wanted {
	case "PIPELINE":
		names = sortedKeys(a.definitionsAtHand(cmd.Context()).Pipelines)
	case "STAGE":
		if p := a.definitionsAtHand(cmd.Context()).Pipelines[args[0]]; p != nil {
			names = stageNames(p)
		}
	case "RELEASE":
		if s, err := a.glance(cmd.Context()); err == nil {
			for _, r := range plan.Decide(planInput(s, time.Now()), args[0]).Releases() {
				names = append(names, r.Name.String())
			}
		}
	}
	return slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasPrefix(name, typed) || spec.ValidName(name) != nil
	}), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

// definitionsAtHand prefers the working tree, so that completion seldom waits for the network.
func (a *app) definitionsAtHand(ctx context.Context) *spec.Definitions {
	if tree, err := a.workingTree(ctx); err == nil && a.flags.repo == "" && len(tree.defs.Pipelines) > 0 {
		return tree.defs
	}
	if s, err := a.glance(ctx); err == nil {
		return s.Definitions
	}
	return &spec.Definitions{}
}
