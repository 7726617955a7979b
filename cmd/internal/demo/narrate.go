package demo

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

const (
	bold   = "1"
	cyan   = "36"
	indent = "       "
)

func takesStyles(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

func (d *demo) print(format string, args ...any) { _, _ = fmt.Fprintf(d.out, format, args...) }

func (d *demo) style(code, text string) string {
	if !d.styled {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

// timed prints a line after the minutes and seconds since the start.
func (d *demo) timed(gap, text string) {
	if seconds := int(time.Since(d.started).Seconds()); !d.failed() {
		d.print("%s[%d:%02d] %s\n", gap, seconds/60, seconds%60, text)
	}
}

func (d *demo) chapter(title string) { d.timed("\n", d.style(bold, title)) }

func (d *demo) announce(command string) { d.timed("", d.style(cyan, "$ "+command)) }

// say prints the narrator's words, as comments among the commands.
func (d *demo) say(format string, args ...any) { d.quote("# ", fmt.Sprintf(format, args...)) }

func (d *demo) quote(prefix, text string) {
	if d.failed() {
		return
	}
	for line := range strings.Lines(text) {
		d.print("%s\n", strings.TrimRight(indent+prefix+line, " \n"))
	}
}
