package ui

import (
	"context"
	"slices"
	"strings"
	"time"

	"sluice.dev/sluice/gitstate/forge"
)

// requestsMaxAge spares the forge. A button, or a commit to the main branch, renews the list sooner.
const requestsMaxAge = time.Minute

// requests is what the forge said of its open pull requests, and at which commit. An error is kept as long as a list is.
type requests struct {
	open      []forge.PullRequest
	err       error
	head      string
	submitted int64
}

// loadRequests gives a pipeline's open pull requests, but for the watcher's, which its stages show.
func (s *Server) loadRequests(f *fleet, p *pipeline) ([]forge.PullRequest, error) {
	if s.options.PullRequests == nil {
		return nil, nil
	}
	now := requests{head: f.snapshot.Head(), submitted: s.submitted.Load()}
	stale := func(kept requests, age time.Duration) bool {
		return age > requestsMaxAge || kept.head != now.head || kept.submitted != now.submitted
	}
	all := s.requests.get("", stale, func(ctx context.Context) (requests, error) {
		fresh := now
		fresh.open, fresh.err = s.options.PullRequests(ctx, f.snapshot)
		return fresh, nil
	}).Value

	var own []forge.PullRequest
	for _, request := range all.open {
		// Commands name their branches sluice/VERB/PIPELINE/...
		parts := strings.Split(request.Branch, "/")
		shown := slices.ContainsFunc(p.Stages, func(s *stage) bool { return s.Proposal != nil && s.Proposal.Branch == request.Branch })
		if len(parts) > 3 && parts[0] == "sluice" && parts[2] == p.Name && request.Base == f.snapshot.Branch && !shown {
			request.URL = webLink(request.URL)
			own = append(own, request)
		}
	}
	return own, all.err
}
