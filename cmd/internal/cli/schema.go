package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/cmd/internal/schema"
)

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema KIND",
		Short: "Print the JSON Schema of a kind of file, for editors",
		Long: "The kinds are " + strings.Join(schema.Kinds(), ", ") + `.
A schema knows single fields. Only "sluice validate" knows how they go together.`,
		Example:   "  sluice schema pipeline > sluice/.schemas/pipeline.json",
		Args:      arguments(1, 1),
		ValidArgs: schema.Kinds(),
		RunE: func(_ *cobra.Command, args []string) error {
			data, err := schema.For(args[0])
			a.out.raw(string(data))
			return err
		},
	}
}
