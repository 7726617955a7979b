package gitstate

import (
	"context"
	"crypto/rand"
	"errors"
	"regexp"

	"sluice.dev/sluice/gitstate/internal/wire"
)

// pastAccessControl matches what a server says once it has let a push in and come to the ref itself.
var pastAccessControl = regexp.MustCompile(`(?i)non-?existent|ref(erence)? does not exist|cannot lock ref|deletion prohibited`)

// CheckPush says why the credentials cannot push to the repository. It changes nothing.
// Rules that hold only for some branches are not tried.
func (r *Repository) CheckPush(ctx context.Context) error { return checkPush(ctx, r.remote) }

// CheckStatusPush is CheckPush for the repository that takes the status branches.
func (r *Repository) CheckStatusPush(ctx context.Context) error {
	place, err := r.statusPlace(ctx)
	if err != nil {
		return err
	}
	return checkPush(ctx, place)
}

// checkPush deletes a branch that does not exist. A server's greeting would not tell: Gitea greets readers too.
func checkPush(ctx context.Context, remote *wire.Remote) error {
	err := remote.Push(ctx, wire.Update{Ref: branchRefs + "sluice/probe-" + rand.Text()[:10]})
	if refusal, ok := errors.AsType[*wire.Refusal](err); ok && pastAccessControl.MatchString(refusal.Message) {
		return nil
	}
	return err
}
