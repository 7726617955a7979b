package spec

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
)

const imageComponent = `[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*`

var (
	imagePattern  = regexp.MustCompile(`^(([A-Za-z0-9][-A-Za-z0-9.]*|\[[0-9a-fA-F:]+\])(:[0-9]+)?/)?` + imageComponent + `(/` + imageComponent + `)*$`)
	scpPattern    = regexp.MustCompile(`^([-\w.]+@)?[-\w.]+:[^@\s]+$`)
	tagPattern    = regexp.MustCompile(`^\w[-\w.+]{0,127}$`)
	badRefPattern = regexp.MustCompile(`^[-/.]|[/.]$|\.lock$|\.\.|//|@\{|[\x00-\x20\x7f~^:?*\[\\]`)

	errCredentials = errors.New("the address holds credentials or a query, which do not belong in Git; give the controller a Secret instead")
)

// maxSources keeps a stage's results, each of which lists them all, inside one file of the status.
const maxSources = 200

func (d *decoder) checkSources(sources []Source, sameTag []string) {
	if len(sources) > maxSources {
		d.errorf(&sources[maxSources], "a pipeline may have at most %d sources; split it", maxSources)
		return
	}
	names := sourceNames(sources)
	byName := map[string]*Source{}
	byImage := map[string]string{}
	for i := range sources {
		s := &sources[i]
		switch {
		case s.Name == "":
			d.errorf(s, "a source needs a name")
		case !wordPattern.MatchString(s.Name):
			d.errorf(&s.Name, "name: %s is not a source's name: use up to 63 letters, digits and inner dots, hyphens and underscores", quote(s.Name))
		case byName[s.Name] != nil:
			d.errorf(&s.Name, "there is already a source named %s", quote(s.Name))
		}
		byName[s.Name] = s
		d.checkAddress(s)
		d.checkVersionSelector(s)
		for _, image := range append([]string{s.Image}, s.Aliases...) {
			if other, taken := byImage[image]; taken && image != "" && other != s.Name && validImage(image) == nil {
				d.errorf(s, "image %s already belongs to source %s, and can be pinned to only one version", quote(image), quote(other))
			}
			byImage[image] = s.Name
		}
	}
	d.checkNames("sameTag", sameTag, func(name string) error {
		switch s := byName[name]; {
		case s == nil:
			return fmt.Errorf("there is no source %s%s", quote(name), d.suggest(name, names))
		case s.Branch != "":
			return fmt.Errorf("source %s follows a branch, and has no tag", quote(name))
		case len(sameTag) == 1:
			return errors.New("it takes at least two sources")
		}
		return nil
	})
}

func sourceNames(sources []Source) []string {
	names := make([]string, len(sources))
	for i := range sources {
		names[i] = sources[i].Name
	}
	return names
}

func (d *decoder) checkAddress(s *Source) {
	switch {
	case btoi(s.Image != "")+btoi(s.Chart != "")+btoi(s.Git != "") != 1:
		d.errorf(s, "a source needs exactly one of image, chart and git")
		return
	case s.Image != "":
		d.check(&s.Image, "image", validImage(s.Image))
	case s.Chart != "":
		s.Chart = strings.TrimRight(s.Chart, "/")
		d.check(&s.Chart, "chart", validChart(s.Chart))
	default:
		d.check(&s.Git, "git", validGitURL(s.Git))
	}
	if s.Image == "" && len(s.Aliases) > 0 {
		d.errorf(&s.Aliases, "only an image source has aliases")
	}
	if s.Git == "" && s.Branch != "" {
		d.errorf(&s.Branch, "only a git source has a branch")
	}
	if s.Git == "" && len(s.Paths) > 0 {
		d.errorf(&s.Paths, "only a git source has paths")
	}
	d.checkNames("aliases", s.Aliases, validImage)
	d.checkLiteralPaths("paths", s.Paths)
}

func (d *decoder) checkVersionSelector(s *Source) {
	if btoi(s.Semver != "")+btoi(s.Tag != "")+btoi(s.Order != "")+btoi(s.Branch != "") > 1 {
		d.errorf(s, "a source selects by only one of semver, tag, order and branch")
	}
	if _, err := compiledRanges.get(s.Semver, semver.NewConstraint); err != nil && d.has(&s.Semver) {
		d.errorf(&s.Semver, `semver: %s is not a version range such as ">=1.2.0", "1.x" or "~1.4"; one that starts with > needs quotes`, quote(s.Semver))
	}
	switch {
	case s.Tag == "":
	case s.Git != "" && badRefPattern.MatchString(s.Tag), s.Git == "" && !tagPattern.MatchString(s.Tag):
		d.errorf(&s.Tag, "tag: %s is not a tag; for a pattern or a range, use include or semver", quote(s.Tag))
	case attachmentTag.MatchString(s.Tag):
		d.errorf(&s.Tag, "tag: %s names a signature, attestation or SBOM", quote(s.Tag))
	}
	if badRefPattern.MatchString(s.Branch) {
		d.errorf(&s.Branch, "branch: %s is not the name of a branch", quote(s.Branch))
	}
	d.checkFilter(s, "include", &s.Include)
	d.checkFilter(s, "exclude", &s.Exclude)
}

func (d *decoder) checkFilter(s *Source, label string, pattern *string) {
	if *pattern == "" {
		return
	}
	if _, err := compiledPatterns.get(*pattern, regexp.Compile); err != nil {
		cause, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "error parsing regexp: "), ": ")
		d.errorf(pattern, "%s: %s is not a regular expression: %s", label, quote(*pattern), cause)
	}
	if s.Tag != "" || s.Branch != "" {
		d.errorf(pattern, "%s: a source that follows one tag or branch has nothing to filter", label)
	}
}

func validImage(image string) error {
	last := image[strings.LastIndex(image, "/")+1:]
	switch {
	case strings.Contains(image, "@") && !strings.Contains(last, "@sha256:"):
		return errCredentials
	case strings.Contains(image, "://"):
		return errors.New("write the repository without a scheme, such as ghcr.io/acme/api")
	case strings.Contains(last, ":"):
		return errors.New("write the repository without a tag or digest, and choose the version with semver, tag or order")
	case !imagePattern.MatchString(image):
		return fmt.Errorf("%s is not a repository such as ghcr.io/acme/api, in lower case", quote(image))
	}
	return nil
}

func validChart(chart string) error {
	address, err := parseURL(chart, "oci", "https", "http")
	switch {
	case err != nil:
		return err
	case address.Path == "" || strings.HasSuffix(address.Path, "/index.yaml") || strings.HasSuffix(address.Path, ".tgz"):
		return errors.New("write the repository's address followed by /NAME, such as https://charts.example.com/redis")
	case address.Scheme == "oci":
		return validImage(address.Host + address.Path)
	}
	return nil
}

func validGitURL(address string) error {
	if !strings.Contains(address, "://") && scpPattern.MatchString(address) {
		return nil
	}
	_, err := parseURL(address, "https", "ssh", "http")
	return err
}

// parseURL never repeats the address in its error, because a broken one may hold a password.
func parseURL(text string, schemes ...string) (*url.URL, error) {
	address, err := url.Parse(text)
	if err != nil || address.Host == "" || !slices.Contains(schemes, address.Scheme) || strings.ContainsAny(text, " #") {
		return nil, fmt.Errorf("expected a URL that starts with %s://", strings.Join(schemes, ":// or "))
	}
	_, password := address.User.Password()
	if password || address.User != nil && address.Scheme != "ssh" || address.RawQuery != "" {
		return nil, errCredentials
	}
	return address, nil
}
