package cli

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

var update = flag.Bool("update", false, "rewrite the generated files that the chosen tests compare with")

func manual(t *testing.T, cmd *cobra.Command) string {
	if cmd.Short == "" || cmd.Example == "" {
		t.Errorf("%s needs a summary and an example", cmd.CommandPath())
	}
	var text string
	if !cmd.HasParent() {
		text = "\nThese flags apply to every command:\n\n```\n" + cmd.PersistentFlags().FlagUsages() + "```\n"
	} else if !cmd.HasSubCommands() {
		about := cmd.Long
		if about == "" {
			about = cmd.Short + "."
		}
		text = "\n### " + cmd.CommandPath() + "\n\n" + about + "\n\n```\n" + cmd.UseLine() + "\n\n" +
			cmd.NonInheritedFlags().FlagUsages() + "\n" + cmd.Example + "\n```\n"
	}
	for _, child := range cmd.Commands() {
		text += manual(t, child)
	}
	return text
}

func TestDocsMatchTheCommands(t *testing.T) {
	const file, mark = "../../../docs/commands.md", "<!-- The rest is generated: go test ./cmd/internal/cli -run TestDocs -update -->\n"
	prose, written, found := strings.Cut(string(must(os.ReadFile(file))), mark)
	generated := manual(t, new(app).rootCommand())
	if *update && found {
		must(0, os.WriteFile(file, []byte(prose+mark+generated), 0o644))
	} else if written != generated {
		t.Errorf("docs/commands.md is out of date; run: go test ./cmd/internal/cli -run TestDocs -update")
	}
}

// A command starts a line of a block or a span of code, and ends where the shell or the span takes over.
var shownCommand = regexp.MustCompile("(?m)(?:^ *(?:- |- run: )?|`|&& )sluice ([a-z][^`#|>&\n]*)")

func TestDocsShowOnlyCommandsAndFlagsThatExist(t *testing.T) {
	root, shown := new(app).rootCommand(), 0
	root.InitDefaultCompletionCmd()
	for _, page := range append(must(filepath.Glob("../../../docs/*.md")), "../../../README.md") {
		for _, match := range shownCommand.FindAllStringSubmatch(string(must(os.ReadFile(page))), -1) {
			shown++
			cmd, rest, err := root.Find(strings.Fields(match[1]))
			if err != nil || cmd == root || cmd.HasSubCommands() && len(rest) > 0 && cmd.Name() != "completion" {
				t.Errorf("%s: there is no command %q", filepath.Base(page), match[1])
				continue
			}
			cmd.InitDefaultHelpFlag()
			for _, word := range rest {
				word, _, _ = strings.Cut(word, "=")
				if name, isFlag := strings.CutPrefix(word, "--"); isFlag && cmd.Flag(name) == nil {
					t.Errorf("%s: %s has no flag %s", filepath.Base(page), cmd.CommandPath(), word)
				}
			}
		}
	}
	if shown == 0 {
		t.Error("no command was found in the docs")
	}
}
