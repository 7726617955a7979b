package gitstate

import (
	"context"
	"maps"

	"github.com/go-git/go-git/v5/plumbing"

	"sluice.dev/sluice/gitstate/internal/objects"
	"sluice.dev/sluice/gitstate/status"
)

const (
	renderedPrefix = "sluice/rendered/"
	renderedFile   = "manifests.yaml"
)

// RenderedFolder is where a stage's manifests are on a cluster's rendered branch.
func RenderedFolder(key status.StageKey) string { return key.String() }

// PublishRender puts a stage's manifests on the cluster's rendered branch, and returns a commit that has them.
// The branch only grows, so a commit that an Application is pinned to stays within reach.
func (p *Publisher) PublishRender(ctx context.Context, key status.StageKey, manifests []byte, summary string) (commit string, err error) {
	if err := checkNames(key.Pipeline, key.Stage); err != nil {
		return "", err
	}
	w := &p.rendered
	// Someone may have deleted the branch, and nothing else watches it.
	if err := w.forget(ctx); err != nil {
		return "", err
	}
	err = w.write(ctx, p.repository, func() error {
		set, files := objects.Set{}, map[string]objects.Hash{}
		if w.own != nil {
			maps.Copy(set, w.own.Objects)
			maps.Copy(files, w.own.Files)
		}
		files[RenderedFolder(key)+"/"+renderedFile] = set.Add(plumbing.BlobObject, manifests)
		if w.own == nil || !maps.Equal(files, w.own.Files) {
			tip, err := w.commit(set, files, w.head, summary, w.sequence+1)
			if err != nil {
				return err
			}
			if err := w.push(ctx, tip, w.sequence+1); err != nil {
				return err
			}
		}
		commit = w.head.String()
		return nil
	})
	return commit, err
}
