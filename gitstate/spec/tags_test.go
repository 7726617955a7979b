package spec

import (
	"slices"
	"strings"
	"testing"
)

func TestChoosingAVersion(t *testing.T) {
	for _, c := range []struct {
		source     Source
		tags, want string
	}{
		{Source{Semver: ">=1.2.3"}, "1.4.0 482913 2.0", "1.4.0"},
		{Source{}, "1.9.0 1.10.0 2.0.0-rc.1 latest", "1.10.0"},
		{Source{Semver: ">=2.0.0"}, "1.0.0 2.1.0-rc.1", ""},
		{Source{Semver: ">=2.0.0-0"}, "2.0.0-rc.9 2.0.0-rc.10", "2.0.0-rc.10"},
		{Source{}, "v1.0.1 1.0.1", "v1.0.1"},
		{Source{Order: OrderNatural}, "2025.12.1 2026.04.0 2026.3.9", "2026.04.0"},
		{Source{Order: OrderNatural}, "b99999999999999999999 b100000000000000000000", "b100000000000000000000"},
		{Source{Order: OrderLexical}, "b9 b10", "b9"},
		{Source{Chart: "oci://h/c"}, "1.2.2 1.2.3_build.7 1.2.3_build.10", "1.2.3_build.10"},
		{Source{Chart: "oci://h/c", Tag: "1.2.3+b"}, "1.2.3_b 1.2.3", "1.2.3_b"},
		{Source{Image: "h/c"}, "1.2.2 1.2.3_build.7", "1.2.2"},
		{Source{Order: OrderLexical}, "a z.sig z.att z.sbom sha256-" + strings.Repeat("a", 64), "a"},
		{Source{Order: OrderNatural, Include: `^main-\w+-(\d+)$`}, "main-fff-9 main-aaa-10 pr-zzz-11", "main-aaa-10"},
		{Source{Semver: "1.x", Include: `^(.*)-alpine$`, Exclude: `^1\.3`}, "1.2.0-alpine 1.3.0-alpine 1.4.0", "1.2.0-alpine"},
		{Source{Tag: "latest"}, "latest 1.0.0", "latest"},
		{Source{Git: "g", Branch: "main"}, "main v1.0.0", "main"},
	} {
		tags := slices.DeleteFunc(strings.Fields(c.tags), func(tag string) bool { return c.source.Accepts(tag) != nil })
		for range 2 {
			got := ""
			if len(tags) > 0 {
				got = slices.MaxFunc(tags, c.source.Compare)
			}
			if got != c.want {
				t.Errorf("%+v chose %q from %s, want %q", c.source, got, c.tags, c.want)
			}
			slices.Reverse(tags)
		}
	}
}

func TestASkippedTagSaysWhy(t *testing.T) {
	for tag, want := range map[string]string{
		"2.0.0-rc.1": `">=2.0.0-0"`, "latest": "three parts", "0.9.0": "outside the range >=1.0.0",
		"2026.04.0": "order: natural", "1.0.0.sig": "signature", "1.6.6": "matches exclude",
	} {
		if err := (Source{Semver: ">=1.0.0", Exclude: `6\.6`}).Accepts(tag); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", tag, err, want)
		}
	}
}

func TestCompareIsATotalOrder(t *testing.T) {
	tags := strings.Fields("1.0.0 v1.0.0 1.0.0+a 1.0.0-rc.1 1.00.0 1.2.0 1.10.0 01 1 1a 1- a a1 a01 a_ 10")
	for _, s := range []Source{{}, {Order: OrderNatural}, {Order: OrderLexical}, {Order: OrderNatural, Include: `(\d+)$`}} {
		slices.SortFunc(tags, s.Compare)
		for i, a := range tags {
			for _, b := range tags[i+1:] {
				if s.Compare(a, b) >= 0 || s.Compare(b, a) <= 0 {
					t.Errorf("%+v: %s and %s are out of order", s, a, b)
				}
			}
		}
	}
}
