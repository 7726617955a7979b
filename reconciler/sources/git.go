package sources

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"sluice.dev/sluice/gitstate"
	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/templates"
)

var commitPattern = regexp.MustCompile(`^[0-9a-f]{40}$`)

// gitRepository is a Git source. Sources with one URL share a clone.
//
// Whatever may fetch runs for the Finder's lifetime, under gitstate's own longer limit.
// Callers stop waiting at their timeout, but a large first clone goes on and serves a later poll.
type gitRepository struct {
	finder *Finder
	source spec.Source
	clone  *gitstate.Source
}

func (f *Finder) openGit(source spec.Source) (gitRepository, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.clones == nil {
		return gitRepository{}, context.Canceled
	}
	if f.clones[source.Git] == nil {
		clone, err := gitstate.OpenSource(gitstate.Options{
			URL: source.Git, CacheDir: f.options.CacheDir, Credentials: f.gitCredentials,
			AllowHTTP: f.options.AllowHTTP, Timeout: f.options.Timeout,
		})
		if err != nil {
			return gitRepository{}, err
		}
		f.clones[source.Git] = clone
	}
	return gitRepository{finder: f, source: source, clone: f.clones[source.Git]}, nil
}

func (f *Finder) gitCredentials(ctx context.Context, url string) (credentials gitstate.Credentials, err error) {
	if f.options.Git != nil {
		credentials, err = f.options.Git(ctx, url)
	}
	if len(f.options.CA) > 0 {
		credentials.CA = slices.Concat(credentials.CA, []byte("\n"), f.options.CA)
	}
	return credentials, err
}

func (r gitRepository) commits(ctx context.Context) (map[string]string, error) {
	return r.finder.gitTags.get(ctx, r.source.Git, r.clone.Tags)
}

func (r gitRepository) tags(ctx context.Context) ([]string, error) {
	commits, err := r.commits(ctx)
	return slices.Sorted(maps.Keys(commits)), err
}

// digest takes a tag. In a source that follows a branch, it also takes a branch or a commit.
func (r gitRepository) digest(ctx context.Context, revision string) (string, error) {
	if revision != r.source.Branch {
		commits, err := r.commits(ctx)
		switch {
		case err != nil || commits[revision] != "":
			return commits[revision], err
		case r.source.Branch == "":
			return "", errNotFound
		case commitPattern.MatchString(revision):
			_, err := r.created(ctx, "", revision)
			return revision, err
		}
	}
	key := fmt.Sprintf("%q %q %q", r.source.Git, revision, r.source.Paths)
	return r.finder.digests.get(ctx, key, func(context.Context) (string, error) {
		return r.clone.LastChange(r.finder.lifetime, revision, r.source.Paths)
	})
}

func (r gitRepository) created(ctx context.Context, _, commit string) (time.Time, error) {
	return r.finder.times.get(ctx, r.source.Git+"@"+commit, func(context.Context) (time.Time, error) {
		return r.clone.Time(r.finder.lifetime, commit)
	})
}

func (r gitRepository) content(_ context.Context, artifact spec.Artifact) (templates.Content, error) {
	if !commitPattern.MatchString(artifact.Digest) {
		return templates.Content{}, plainf("%q is not a full commit hash", artifact.Digest)
	}
	files, err := r.clone.Files(r.finder.lifetime, artifact.Digest, r.source.Paths)
	return templates.Content{Files: files}, err
}
