package cli

import (
	"bytes"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestColourKeepsColumnsAligned(t *testing.T) {
	rows := [][]string{{"Passed", "shop"}, {"RolledBack", "café"}, {"", "mail"}}
	var plain, coloured bytes.Buffer
	newPrinter(&plain).table([]string{"PHASE", "NAME"}, rows)
	(&printer{w: &coloured, colour: true}).table([]string{"PHASE", "NAME"}, rows)
	if want := "PHASE       NAME\nPassed      shop\nRolledBack  café\n-           mail\n"; plain.String() != want {
		t.Errorf("a pipe gets:\n%s", &plain)
	}
	contains(t, coloured.String(), "\x1b[32mPassed\x1b[0m", "\x1b[31mRolledBack\x1b[0m")
	if bare := strings.NewReplacer("\x1b[0m", "", "\x1b[1m", "", "\x1b[31m", "", "\x1b[32m", "").Replace(coloured.String()); bare != plain.String() {
		t.Errorf("without its colours, a terminal gets:\n%s", bare)
	}
}

func TestOnlyATerminalGetsColourAndProgress(t *testing.T) {
	// The master side of a pseudo-terminal is a terminal too.
	terminal := must(os.OpenFile("/dev/ptmx", os.O_RDWR, 0))
	defer terminal.Close()
	for _, c := range []struct {
		term, noColor    string
		colour, progress bool
	}{{"xterm", "", true, true}, {"xterm", "1", false, true}, {"dumb", "", false, false}} {
		t.Setenv("TERM", c.term)
		t.Setenv("NO_COLOR", c.noColor)
		if a := newApp(terminal, terminal); a.out.colour != c.colour || (a.activity != nil) != c.progress {
			t.Errorf("%+v: colour is %t, progress %t", c, a.out.colour, a.activity != nil)
		}
	}
	t.Setenv("TERM", "xterm")
	if a := newApp(new(bytes.Buffer), new(bytes.Buffer)); a.out.colour || a.activity != nil {
		t.Error("a pipe gets colour or progress")
	}
}

func TestLongWorkShowsProgressAndLeavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var screen bytes.Buffer
		line := &activity{w: &screen, width: func() int { return 30 }}
		out := &printer{w: &screen, activity: line}
		after := func(d time.Duration, want string) {
			t.Helper()
			time.Sleep(d)
			synctest.Wait()
			if screen.String() != want {
				t.Errorf("the terminal gets %q, not %q", &screen, want)
			}
			screen.Reset()
		}

		quick := line.begin("Reading", 0)
		after(quickWork/2, "")
		quick.end()
		after(quickWork, "")

		long := line.begin("Rendering the pipelines", 3)
		long.step()
		after(quickWork, "\rRendering the pi: 1 of 3 (1s)\x1b[K")
		out.line("a warning")
		after(0, "\r\x1b[Ka warning\n")
		long.step()
		after(quickWork/4, "\rRendering the pi: 2 of 3 (1s)\x1b[K")
		long.end()
		after(time.Minute, "\r\x1b[K")
	})
}
