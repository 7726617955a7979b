package sources

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"sluice.dev/sluice/gitstate/spec"
)

var errTooManyTags = plainf("it has more than the limit of %d tags; delete old ones, or follow one tag", maxTags)

// search is the way of one source to its version.
type search struct {
	source   spec.Source
	rejected map[string]spec.ReleaseName
	repo     repository

	ranked  []string          // the accepted tags, best first
	digests map[string]string // those that ranking has read
	reasons map[string]string // why an accepted tag was passed over
	refused []Skip

	chosen *spec.Artifact
	err    error
}

// rank lists the tags that the selector accepts. It fails if there are none.
func (s *search) rank(ctx context.Context, f *Finder) (err error) {
	if s.repo, err = f.open(s.source); err != nil {
		return failure(s.source, "reading", err)
	}
	if followed := cmp.Or(s.source.Branch, s.source.Tag); followed != "" {
		if isOCIChart(s.source) {
			followed = registryTag(followed)
		}
		s.ranked = []string{followed}
		return nil
	}
	tags, err := s.repo.tags(ctx)
	if len(tags) > maxTags {
		err = errTooManyTags
	}
	if err != nil {
		return failure(s.source, "listing the tags of", err)
	}
	var accepted []string
	for _, tag := range slices.Backward(tags) {
		if why := s.source.Accepts(tag); why != nil {
			s.refused = append(s.refused, Skip{Tag: tag, Reason: why.Error()})
		} else {
			accepted = append(accepted, tag)
		}
	}
	switch {
	case len(accepted) == 0:
		return s.nothingAccepted()
	case s.source.Order == spec.OrderNewest:
		return s.rankByTime(ctx, accepted)
	}
	slices.SortFunc(accepted, func(a, b string) int { return s.source.Compare(b, a) })
	s.ranked = accepted
	return nil
}

func (s *search) nothingAccepted() error {
	where := address(s.source)
	switch {
	case len(s.refused) == 0 && s.source.Git != "":
		return fmt.Errorf("%s has no tags; to follow a branch, set branch", where)
	case len(s.refused) == 0:
		return fmt.Errorf("%s has no tags", where)
	case slices.ContainsFunc(s.refused, func(skip Skip) bool { return strings.HasPrefix(skip.Reason, "a prerelease") }):
		return fmt.Errorf(`only prereleases of %s are in range; to take them, end the range's lower bound with -0, as in semver: ">=1.0.0-0"`, where)
	}
	return fmt.Errorf("no tag of %s satisfies the selector; `sluice discover` gives the reason for each", where)
}

// rankByTime reads the digest of every tag, and the time of each digest that is new.
func (s *search) rankByTime(ctx context.Context, tags []string) error {
	if len(tags) > maxNewestTags {
		return fmt.Errorf("order: newest takes at most %d tags, and more of %s match; narrow them with include or exclude", maxNewestTags, address(s.source))
	}
	type version struct {
		tag, digest string
		created     time.Time
		err         error
	}
	versions := make([]version, len(tags))
	reading, ctx := errgroup.WithContext(ctx)
	reading.SetLimit(8)
	for i, tag := range tags {
		reading.Go(func() error {
			v := &versions[i]
			v.tag = tag
			if v.digest, v.err = s.repo.digest(ctx, tag); v.err == nil {
				v.created, v.err = s.repo.created(ctx, tag, v.digest)
			}
			// Registries go on listing old tags whose content they have cleaned up.
			if isNotFound(v.err) {
				return nil
			}
			return v.err
		})
	}
	if err := reading.Wait(); err != nil {
		return failure(s.source, "reading creation times in", err)
	}
	slices.SortFunc(versions, func(a, b version) int { return cmp.Or(b.created.Compare(a.created), strings.Compare(b.tag, a.tag)) })
	s.digests = map[string]string{}
	for _, v := range versions {
		switch {
		case v.err != nil:
			s.refused = append(s.refused, Skip{Tag: v.tag, Reason: "its content is gone"})
		case v.created.Year() <= 1980:
			// Reproducible builds write 1970 or 1980.
			s.refused = append(s.refused, Skip{Tag: v.tag, Reason: "it has no real creation time"})
		default:
			s.ranked = append(s.ranked, v.tag)
			s.digests[v.tag] = v.digest
		}
	}
	if len(s.ranked) == 0 {
		return fmt.Errorf("no tag of %s has a real creation time; set one when building, or use another order", address(s.source))
	}
	return nil
}

func (s *search) digest(ctx context.Context, tag string) (string, error) {
	if digest, ok := s.digests[tag]; ok {
		return digest, nil
	}
	return s.repo.digest(ctx, tag)
}

func (s *search) skipped() []Skip {
	var skipped []Skip
	var outranked string
	if s.chosen != nil {
		outranked = s.chosen.Tag + " ranks higher"
	}
	for _, tag := range s.ranked {
		if reason := cmp.Or(s.reasons[tag], outranked); reason != "" && (s.chosen == nil || tag != s.chosen.Tag) {
			skipped = append(skipped, Skip{Tag: tag, Reason: reason})
		}
	}
	return append(skipped, s.refused...)
}
