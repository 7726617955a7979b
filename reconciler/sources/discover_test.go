package sources

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/reconciler/sources/registrytest"
)

func TestChoosingAVersion(t *testing.T) {
	t.Parallel()
	signed := "sha256-" + strings.Repeat("f", 64)
	for _, c := range []struct {
		name     string
		selector spec.Source
		tags     string
		want     string
	}{
		{"a version has three parts", spec.Source{Semver: ">=1.2.3"}, "1.4.0 482913", "1.4.0"},
		{"any stable version by default", spec.Source{}, "1.9.0 1.10.0 2.0.0-rc.1 latest", "1.10.0"},
		{"prereleases with a -0 range", spec.Source{Semver: ">=1.0.0-0"}, "1.10.0 2.0.0-rc.1", "2.0.0-rc.1"},
		{"spelled as in the registry", spec.Source{Semver: "1.x"}, "v1.0.1 1.0.0 2.0.0", "v1.0.1"},
		{"natural", spec.Source{Order: spec.OrderNatural}, "2025.12.1 2026.04.0 2026.3.9", "2026.04.0"},
		{"lexical", spec.Source{Order: spec.OrderLexical}, "b10 b9 a99", "b9"},
		{"a capture group is the key", spec.Source{Order: spec.OrderNatural, Include: `^main-\w+-(\d+)$`}, "main-ff-9 main-aa-10 pr-bb-11", "main-aa-10"},
		{"exclude", spec.Source{Exclude: `^1\.2\.`}, "1.1.0 1.2.0", "1.1.0"},
		{"never signatures", spec.Source{Order: spec.OrderLexical}, "a z.sig z.att z.sbom " + signed + " " + signed + ".sig", "a"},
	} {
		t.Run(c.name, func(t *testing.T) {
			tags := strings.Fields(c.tags)
			_, source := newRegistry(t, tags...)
			c.selector.Name, c.selector.Image = source.Name, source.Image
			d := newFinder(t, Options{}).Discover(t.Context(), pipelineOf(c.selector))
			if got := wantTag(t, d, "api", c.want); got.Repository != source.Image {
				t.Errorf("got the repository %q", got.Repository)
			}
			for _, tag := range slices.DeleteFunc(tags, func(tag string) bool { return tag == c.want }) {
				wantSkip(t, d, "api", tag, "")
			}
		})
	}
}

func TestOnlyPrereleasesSuggestARange(t *testing.T) {
	t.Parallel()
	_, source := newRegistry(t, "0.9.0", "2.0.0-rc.1", "nightly-01")
	f := newFinder(t, Options{})
	source.Semver = ">=1.0.0"
	wantProblem(t, f.Discover(t.Context(), pipelineOf(source)), "api", ">=1.0.0-0")
	source.Semver = ">=3.0.0"
	wantProblem(t, f.Discover(t.Context(), pipelineOf(source)), "api", "satisfies the selector")
	source.Semver = ">=3.0.0-0"
	wantProblem(t, f.Discover(t.Context(), pipelineOf(source)), "api", "satisfies the selector")
}

func TestTwoSpellingsOfAVersionHaveOneWinner(t *testing.T) {
	t.Parallel()
	var winners []string
	for _, list := range []string{`["v1.0.1", "1.0.1"]`, `["1.0.1", "v1.0.1"]`} {
		registry, source := newRegistry(t, "v1.0.1", "1.0.1")
		listing(registry, func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintf(w, `{"tags": %s}`, list) })
		winners = append(winners, newFinder(t, Options{}).Discover(t.Context(), pipelineOf(source)).Artifacts["api"].Tag)
	}
	if winners[0] != winners[1] || winners[0] == "" {
		t.Errorf("got the winners %q", winners)
	}
}

func TestAChartTagWithBuildMetadataIsPulledByItsOwnTag(t *testing.T) {
	t.Parallel()
	registry, _ := newRegistry(t)
	archive := chartArchive("1.2.3+build.7", "new")
	must(registry.PushChart("charts/redis", "1.2.2", chartArchive("1.2.2", "old")))
	digest := must(registry.PushChart("charts/redis", "1.2.3_build.7", archive))
	source := spec.Source{Name: "redis", Chart: "oci://" + registry.Repository("charts/redis"), Semver: "1.x"}
	f := newFinder(t, Options{})

	artifact := wantTag(t, f.Discover(t.Context(), pipelineOf(source)), "redis", "1.2.3_build.7")
	if artifact.Digest != digest || must(f.Resolve(t.Context(), source, "1.2.3+build.7")) != artifact {
		t.Errorf("got %+v, want the digest %s from both spellings", artifact, digest)
	}
	must(registry.PushChart("charts/redis", "1.2.3_build.7", chartArchive("1.2.3+build.7", "overwritten")))
	if !bytes.Equal(must(f.Fetch(t.Context(), source, artifact)).Chart, archive) {
		t.Error("the chart was not fetched by its digest")
	}
	registry.Requests()
	must(f.Fetch(t.Context(), source, artifact))
	if requests := registry.Requests(); len(requests) > 0 {
		t.Errorf("fetching again cost %v", requests)
	}
}

func TestAMultiArchitectureTagHasTheIndexDigest(t *testing.T) {
	t.Parallel()
	registry, source := newRegistry(t)
	index := must(registry.PushIndex("acme/api", "1.0.0"))
	if got := wantTag(t, newFinder(t, Options{}).Discover(t.Context(), pipelineOf(source)), "api", "1.0.0"); got.Digest != index {
		t.Errorf("got %s, want %s", got.Digest, index)
	}
}

func TestANewTagAndANewDigestAreBothChanges(t *testing.T) {
	t.Parallel()
	registry, source := newRegistry(t, "1.0.0")
	f := newFinder(t, Options{})
	first := wantTag(t, f.Discover(t.Context(), pipelineOf(source)), "api", "1.0.0")
	check(registry.Tag("acme/api", "1.0.1", first.Digest))
	if got := wantTag(t, f.Discover(t.Context(), pipelineOf(source)), "api", "1.0.1"); got.Digest != first.Digest {
		t.Errorf("got %s, want %s", got.Digest, first.Digest)
	}
	moved := must(registry.Push("acme/api", "1.0.1"))
	if got := wantTag(t, f.Discover(t.Context(), pipelineOf(source)), "api", "1.0.1"); got.Digest != moved {
		t.Errorf("got %s, want %s", got.Digest, moved)
	}
}

func TestFollowingATag(t *testing.T) {
	t.Parallel()
	registry, source := newRegistry(t, "1.0.0")
	source.Tag = "latest"
	f := newFinder(t, Options{})
	wantProblem(t, f.Discover(t.Context(), pipelineOf(source)), "api", `resolving "latest" in `+source.Image+": not found")

	registry.Requests()
	digest := must(registry.Push("acme/api", "latest"))
	if got := wantTag(t, f.Discover(t.Context(), pipelineOf(source)), "api", "latest"); got.Digest != digest {
		t.Errorf("got %s, want %s", got.Digest, digest)
	}
	wantRequests(t, registry, "HEAD /v2/acme/api/manifests/latest")
	wantProblem(t, f.Discover(t.Context(), rejecting(pipelineOf(source), digest)), "api", "rejected")
}

func TestRejectedDigestsYieldToTheNextBest(t *testing.T) {
	t.Parallel()
	registry, source := newRegistry(t, "1.0.0", "1.1.0")
	bad := must(registry.Push("acme/api", "1.2.0"))
	check(registry.Tag("acme/api", "1.2.1", bad))
	d := newFinder(t, Options{}).Discover(t.Context(), rejecting(pipelineOf(source), bad))
	wantTag(t, d, "api", "1.1.0")
	wantSkip(t, d, "api", "1.2.1", "rejected with r7")
	wantSkip(t, d, "api", "1.2.0", "rejected with r7")
	wantSkip(t, d, "api", "1.0.0", "1.1.0 ranks higher")
}

func TestAnUnreadableTagDoesNotYieldToAnOlderOne(t *testing.T) {
	t.Parallel()
	registry, source := newRegistry(t, "1.0.0")
	listing(registry, func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, `{"tags": ["1.0.0", "1.1.0"]}`) })
	wantProblem(t, newFinder(t, Options{}).Discover(t.Context(), pipelineOf(source)), "api", `"1.1.0"`)
}

func TestSameTagNeverMixesVersions(t *testing.T) {
	t.Parallel()
	registry, api := newRegistry(t, "1.0.0")
	web := spec.Source{Name: "web", Image: registry.Repository("acme/web")}
	p := pipelineOf(web, api)
	p.SameTag = []string{"api", "web"}
	f := newFinder(t, Options{})

	if d := f.Discover(t.Context(), p); len(d.Artifacts) > 0 || d.Problems["web"] == "" {
		t.Fatalf("without web, got %+v", d)
	}
	must(registry.Push("acme/web", "2.0.0"))
	wantProblem(t, f.Discover(t.Context(), p), "sameTag", "api, web")

	must(registry.Push("acme/web", "1.0.0"))
	d := f.Discover(t.Context(), p)
	wantTag(t, d, "api", "1.0.0")
	wantTag(t, d, "web", "1.0.0")
	wantSkip(t, d, "web", "2.0.0", "api does not have it")

	digest := must(registry.Push("acme/api", "2.0.0"))
	d = f.Discover(t.Context(), p)
	wantTag(t, d, "api", "2.0.0")
	wantTag(t, d, "web", "2.0.0")

	d = f.Discover(t.Context(), rejecting(p, digest))
	wantTag(t, d, "api", "1.0.0")
	wantTag(t, d, "web", "1.0.0")
	wantSkip(t, d, "web", "2.0.0", "that of api was rejected")
}

func TestNewestReadsEachDigestOnce(t *testing.T) {
	t.Parallel()
	registry, source := newRegistry(t)
	source.Order = spec.OrderNewest
	day := func(n int) registrytest.Option {
		return registrytest.Created(time.Date(2026, 1, n, 0, 0, 0, 0, time.UTC))
	}
	f := newFinder(t, Options{})
	must(registry.Push("acme/api", "epoch", registrytest.Created(time.Unix(0, 0))))
	wantProblem(t, f.Discover(t.Context(), pipelineOf(source)), "api", "creation time")

	must(registry.Push("acme/api", "old", day(1)))
	must(registry.PushIndex("acme/api", "index", day(2)))
	d := f.Discover(t.Context(), pipelineOf(source))
	wantTag(t, d, "api", "index")
	wantSkip(t, d, "api", "epoch", "creation time")

	must(registry.PushChart("acme/api", "annotated", chartArchive("1.0.0", "")))
	wantTag(t, f.Discover(t.Context(), pipelineOf(source)), "api", "annotated")
	registry.Requests()
	wantTag(t, f.Discover(t.Context(), pipelineOf(source)), "api", "annotated")
	for _, request := range registry.Requests() {
		if !strings.HasPrefix(request, "HEAD") && !strings.HasSuffix(request, "/tags/list") {
			t.Errorf("an unchanged source cost %s", request)
		}
	}
}

func TestAFailingSourceLeavesTheOthersTheirAnswer(t *testing.T) {
	t.Parallel()
	registry, api := newRegistry(t, "1.0.0")
	d := newFinder(t, Options{}).Discover(t.Context(), pipelineOf(api, spec.Source{Name: "web", Image: registry.Repository("acme/web")}))
	wantError(t, d.Err(), "source web: listing the tags of "+registry.Repository("acme/web")+": not found")
	if d.Artifacts["api"].Tag != "1.0.0" {
		t.Errorf("got %v", d.Artifacts)
	}
}

func TestResolveIgnoresTheSelectorAndRefusesWhatIsNoTag(t *testing.T) {
	t.Parallel()
	registry, source := newRegistry(t, "1.0.0")
	digest := must(registry.Push("acme/api", "hotfix"))
	f := newFinder(t, Options{})
	if got, want := must(f.Resolve(t.Context(), source, "hotfix")), (spec.Artifact{Repository: source.Image, Tag: "hotfix", Digest: digest}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for tag, message := range map[string]string{"9.9.9": "not found", "a/b": "not a valid tag", "": "not a valid tag"} {
		_, err := f.Resolve(t.Context(), source, tag)
		wantError(t, err, message)
	}
}
