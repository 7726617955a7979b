package plan_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// line is one command of a scenario. testdata/scenarios/README.md describes the language.
type line struct {
	at    string
	text  string
	block string
}

type scenario struct {
	name  string
	lines []line
}

func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("../../testdata/scenarios/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("found no scenarios: %v", err)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			t.Parallel()
			for _, s := range readScenarios(t, file) {
				t.Run(s.name, func(t *testing.T) {
					w := newWorld(t)
					for _, l := range s.lines {
						w.at, w.block = l.at+": "+l.text, l.block
						w.run(l.text)
					}
					if w.expectations == 0 {
						t.Error("the case expects nothing")
					}
				})
			}
		})
	}
}

// readScenarios gives a file's cases. Each begins with the lines before the first.
func readScenarios(t *testing.T, file string) []scenario {
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	all := []scenario{{}}
	for number, text := range strings.Split(string(data), "\n") {
		last := &all[len(all)-1]
		if indented, ok := strings.CutPrefix(text, "  "); ok {
			last.lines[len(last.lines)-1].block += indented + "\n"
		} else if name, ok := strings.CutPrefix(text, "case "); ok {
			all = append(all, scenario{name: name, lines: slices.Clone(all[0].lines)})
		} else if text, _, _ = strings.Cut(text, "#"); strings.TrimSpace(text) != "" {
			last.lines = append(last.lines, line{at: fmt.Sprintf("%s:%d", filepath.Base(file), number+1), text: strings.TrimSpace(text)})
		}
	}
	if len(all) == 1 {
		t.Fatalf("%s has no case", file)
	}
	return all[1:]
}

// run carries out one line, and compares each answer with what follows its "=>".
func (w *world) run(text string) {
	if rest, ok := strings.CutPrefix(text, "repeat "); ok {
		count, body, _ := strings.Cut(rest, ":")
		for range w.number(count) {
			w.run(body)
		}
		return
	}
	for command := range strings.SplitSeq(text, ";") {
		command, want, expects := strings.Cut(command, "=>")
		words := strings.Fields(command)
		verb, args := words[0], words[1:]
		if !expects {
			if !w.edit(verb, args) && !w.publish(verb, args) && !w.happen(verb, args) {
				w.fatalf("%q is no command, or is a question without an answer", verb)
			}
			continue
		}
		w.expectations++
		if got := w.ask(verb, args); got != strings.Join(strings.Fields(want), " ") {
			w.fatalf("%s gave %q%s", strings.TrimSpace(command), got, w.detail)
		}
	}
}
