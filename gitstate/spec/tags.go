package spec

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"
)

var (
	compiledPatterns memo[string, *regexp.Regexp]
	compiledRanges   memo[string, *semver.Constraints]

	attachmentTag = regexp.MustCompile(`\.(sig|att|sbom)$|^sha256-[0-9a-f]+$`)
)

// Accepts gives nil if a tag satisfies the source's selector and filters (rule 3), and otherwise why not.
func (s Source) Accepts(tag string) error {
	switch {
	case s.Branch != "" && tag != s.Branch:
		return fmt.Errorf("not the branch %s", s.Branch)
	case s.Branch != "":
		return nil
	case attachmentTag.MatchString(tag):
		return errors.New("a signature, attestation or SBOM")
	case s.Tag != "" && s.spelling(tag) != s.spelling(s.Tag):
		return fmt.Errorf("not the tag %s", s.Tag)
	case s.Tag != "":
		return nil
	}
	if err := s.filter(tag); err != nil || s.Order != "" {
		return err
	}
	version, err := s.version(tag)
	if err != nil {
		return err
	}
	wanted, err := compiledRanges.get(cmp.Or(s.Semver, "*"), semver.NewConstraint)
	if err != nil {
		return fmt.Errorf("semver: %w", err)
	}
	if wanted.Check(version) {
		return nil
	}
	if stable, _ := version.SetPrerelease(""); version.Prerelease() != "" && wanted.Check(&stable) {
		return fmt.Errorf(`a prerelease; a range that ends in -0, such as ">=%d.%d.%d-0", takes those`, stable.Major(), stable.Minor(), stable.Patch())
	}
	return fmt.Errorf("outside the range %s", s.Semver)
}

func (s Source) filter(tag string) error {
	for _, f := range []struct {
		name, pattern, refusal string
		want                   bool
	}{
		{"include", s.Include, "does not match", true},
		{"exclude", s.Exclude, "matches", false},
	} {
		if f.pattern == "" {
			continue
		}
		pattern, err := compiledPatterns.get(f.pattern, regexp.Compile)
		if err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
		if pattern.MatchString(tag) != f.want {
			return fmt.Errorf("%s %s %s", f.refusal, f.name, f.pattern)
		}
	}
	return nil
}

// spelling undoes what Helm does to a version to make it an OCI tag.
func (s Source) spelling(tag string) string {
	if s.Chart != "" {
		return strings.ReplaceAll(tag, "_", "+")
	}
	return tag
}

// sortKey is the first capture group of Include that matched text, or else the tag.
func (s Source) sortKey(tag string) string {
	if s.Include == "" {
		return tag
	}
	pattern, err := compiledPatterns.get(s.Include, regexp.Compile)
	if err != nil {
		return tag
	}
	if groups := pattern.FindStringSubmatch(tag); len(groups) > 1 {
		return cmp.Or(cmp.Or(groups[1:]...), tag)
	}
	return tag
}

// version is strict, or the commit hash 482913 would beat every real version.
func (s Source) version(tag string) (*semver.Version, error) {
	key := s.sortKey(tag)
	version, err := semver.StrictNewVersion(strings.TrimPrefix(s.spelling(key), "v"))
	switch {
	case err == nil:
		return version, nil
	case key != tag:
		return nil, fmt.Errorf("include captures %s, which is not a version of three parts; (?:...) groups without capturing", quote(key))
	case errors.Is(err, semver.ErrSegmentStartsZero):
		return nil, errors.New(`not a semantic version: a part starts with 0; "order: natural" ranks such tags`)
	}
	return nil, errors.New("not a version of three parts, such as 1.2.3")
}

// Compare orders accepted tags; the greatest wins. Only equal tags tie. It knows nothing of OrderNewest.
func (s Source) Compare(a, b string) int {
	var order int
	switch s.Order {
	case OrderLexical:
		order = strings.Compare(s.sortKey(a), s.sortKey(b))
	case "":
		x, _ := s.version(a)
		y, _ := s.version(b)
		if order = btoi(x != nil) - btoi(y != nil); x != nil && y != nil {
			order = cmp.Or(x.Compare(y), compareNatural(x.Metadata(), y.Metadata()))
		}
	default:
		order = compareNatural(s.sortKey(a), s.sortKey(b))
	}
	if order != 0 {
		return order
	}
	return cmp.Or(compareNatural(a, b), strings.Compare(a, b))
}

// compareNatural compares runs of digits as numbers, of any length, and all else by byte.
func compareNatural(a, b string) int {
	for a != "" && b != "" {
		restA, restB := strings.TrimLeft(a, "0123456789"), strings.TrimLeft(b, "0123456789")
		order := 0
		if len(restA) < len(a) && len(restB) < len(b) {
			x, y := strings.TrimLeft(a[:len(a)-len(restA)], "0"), strings.TrimLeft(b[:len(b)-len(restB)], "0")
			order, a, b = cmp.Or(cmp.Compare(len(x), len(y)), strings.Compare(x, y)), restA, restB
		} else {
			order, a, b = cmp.Compare(a[0], b[0]), a[1:], b[1:]
		}
		if order != 0 {
			return order
		}
	}
	return cmp.Compare(len(a), len(b))
}
