package cli

import (
	"context"

	"sluice.dev/sluice/gitstate"
	"sluice.dev/sluice/gitstate/forge"
)

// pullRequests gives the open ones, and none where there is no forge or no token for it.
func (r *remote) pullRequests(ctx context.Context, s *gitstate.Snapshot) ([]forge.PullRequest, error) {
	found, err := r.openForge(ctx, s.Definitions.Config.Forge)
	if withoutForge(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return found.List(ctx)
}
