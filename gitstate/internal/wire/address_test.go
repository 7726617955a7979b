package wire

import (
	"strings"
	"testing"
)

// These addresses are only parsed.
func TestAddresses(t *testing.T) {
	for address, want := range map[string]string{
		"https://example.com/a/b.git":        "https example.com /a/b.git",
		"git@example.com:a/b.git":            "ssh example.com a/b.git",
		"example.com:/srv/b":                 "ssh example.com /srv/b",
		"ssh://git@example.com:2222/~me/b":   "ssh example.com:2222 ~me/b",
		"http://127.0.0.1:1/a":               "http 127.0.0.1:1 /a",
		"http://localhost/a":                 "http localhost /a",
		"file:///srv/a":                      "file  /srv/a",
		"/srv/a:b":                           "file  /srv/a:b",
		"http://example.com/a":               "plain HTTP is refused",
		"http://localhost.example.com/a":     "plain HTTP is refused",
		"git://example.com/a":                "not supported",
		"https://me:se/cret@example.com/a":   "percent-encoded",
		"https://me:12/cret@example.com/a":   "percent-encoded",
		"https://example.com/a?token=secret": "no ? or #",
		"me:secret@example.com/a":            "needs https://",
		"":                                   "empty",
	} {
		var got string
		if u, err := parseAddress(address, false); err != nil {
			got = err.Error()
		} else {
			got = u.Scheme + " " + u.Host + " " + u.Path
		}
		if !strings.Contains(got, want) || strings.Contains(got+Redact(address), "cret") {
			t.Errorf("%s: got %q, shown as %q, want %q", address, got, Redact(address), want)
		}
	}
	if _, err := parseAddress("http://example.com/a", true); err != nil {
		t.Error(err)
	}
}

func TestRedact(t *testing.T) {
	for address, want := range map[string]string{
		"https://token@example.com/a":    "https://example.com/a",
		"https://me:p@ss@example.com/a":  "https://example.com/a",
		"ssh://me:secret@example.com/a":  "ssh://example.com/a",
		"ssh://git@example.com:22/a":     "ssh://git@example.com:22/a",
		"git@example.com:a/b":            "git@example.com:a/b",
		"me:secret@example.com/a://b":    "example.com/a://b",
		"https://me:a?b#c@example.com/a": "https://example.com/a",
	} {
		if got := Redact(address); got != want {
			t.Errorf("Redact(%q) = %q, want %q", address, got, want)
		}
	}
}
