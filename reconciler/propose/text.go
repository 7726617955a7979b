package propose

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// joiner cannot be seen, but breaks the words that forges act on.
const joiner = "\u2060"

// triggers match what a forge acts on, in two parts. A code span is not enough: GitLab closes
// issues from within one, and a squash merge copies the body into a commit message.
var triggers = []*regexp.Regexp{
	regexp.MustCompile(`(\B@)(\w)`),
	regexp.MustCompile(`(?i)(\[)((?:skip[ _-](?:ci|actions)|(?:ci|actions)[ _-]skip|no[ _-]ci)\])`),
	regexp.MustCompile(`(?i)(skip-)(checks:)`),
	regexp.MustCompile(`(?i)\b(clo|fi|reso|imple|reo)((?:s(?:e[sd]?|ing)|x(?:e[sd]|ing)?|lv(?:e[sd]?|ing)|ment(?:s|ed|ing)?|pen(?:s|ed)?)` +
		`[:\s]+(?:issues?\s+)?(?:[\w./-]*[#!]\d|https?://|[a-z][a-z\d_]+-\d))`),
	// GitLab's quick actions.
	regexp.MustCompile(`(?m)^(/)(\w)`),
}

// defuse keeps text from mentioning people, closing issues, skipping CI or giving commands.
func defuse(text string) string {
	for _, trigger := range triggers {
		text = trigger.ReplaceAllString(text, "${1}"+joiner+"${2}")
	}
	return text
}

// defuseMessage is defuse for a commit message. Those lose all invisible characters, so it uses a hair space.
func defuseMessage(text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) || r == '\n' || r == '\t' {
			return r
		}
		return -1
	}, text)
	return strings.ReplaceAll(defuse(text), joiner, "\u200a")
}

// printable drops what could steer a terminal or reorder a line.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\t':
			return r
		case r == '\r':
			return -1
		case unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			return utf8.RuneError
		}
		return r
	}, text)
}

const maxLine = 400

func oneLine(text string) string {
	text = strings.Join(strings.Fields(printable(text)), " ")
	if len(text) > maxLine {
		return strings.ToValidUTF8(text[:maxLine], "") + "…"
	}
	return text
}

// Quote makes one line of Markdown that shows a person's text as it is, cut at 400 bytes.
func Quote(text string) string {
	text = defuse(oneLine(text))
	if text == "" {
		return ""
	}
	ticks := fence(text, 1)
	if len(ticks) > 1 {
		text = " " + text + " "
	}
	return ticks + text + ticks
}

// fence is a run of at least so many backticks, and longer than any in the text.
func fence(text string, least int) string {
	run := 0
	for i := range len(text) {
		if run++; text[i] != '`' {
			run = 0
		}
		least = max(least, run+1)
	}
	return strings.Repeat("`", least)
}
