package gitstate

import (
	"path"
	"strings"
	"time"

	"sluice.dev/sluice/gitstate/internal/objects"
)

// Commit describes a commit. Its text holds no control characters but newlines and tabs.
type Commit struct {
	Hash string
	// Author and Committer are names.
	Author, Committer string
	Subject, Body     string
	// Time is when it was committed.
	Time time.Time
}

func describe(c *objects.Commit) Commit {
	subject, body, _ := strings.Cut(plainText(c.Message, ""), "\n")
	return Commit{
		Hash: c.Hash.String(), Author: oneLine(c.Author.Name), Committer: oneLine(c.Committer.Name),
		Subject: subject, Body: strings.TrimSpace(body), Time: c.Committer.When.UTC(),
	}
}

func log(r objects.Reader, from, to string, paths []string, limit int) ([]Commit, error) {
	commit, err := readCommit(r, to)
	if err != nil {
		return nil, err
	}
	var before ancestry
	if from != "" {
		start, err := readCommit(r, from)
		if err != nil {
			return nil, err
		}
		before = ancestry{seen: map[objects.Hash]bool{start.Hash: true}, frontier: []*objects.Commit{start}}
	}
	var commits []Commit
	for commit != nil && (limit <= 0 || len(commits) < limit) {
		if old, err := before.has(r, commit); old || err != nil {
			return commits, err
		}
		var parent *objects.Commit
		if len(commit.Parents) > 0 {
			if parent, err = objects.ReadCommit(r, commit.Parent()); err != nil {
				return nil, err
			}
		}
		if changed, err := changes(r, parent, commit, paths); err != nil {
			return nil, err
		} else if changed {
			commits = append(commits, describe(commit))
		}
		commit = parent
	}
	return commits, nil
}

// ancestry is a commit's history, read only as far back as it is asked about.
type ancestry struct {
	seen     map[objects.Hash]bool
	frontier []*objects.Commit
}

// has relies, as git log does, on a parent being not much younger than its child.
func (a *ancestry) has(r objects.Reader, commit *objects.Commit) (bool, error) {
	horizon := commit.Committer.When.Add(-24 * time.Hour)
	var later []*objects.Commit
	for len(a.frontier) > 0 && !a.seen[commit.Hash] {
		next := a.frontier[0]
		if a.frontier = a.frontier[1:]; next.Committer.When.Before(horizon) {
			later = append(later, next)
			continue
		}
		for _, hash := range next.Parents {
			if a.seen[hash] {
				continue
			}
			parent, err := objects.ReadCommit(r, hash)
			if err != nil {
				return false, err
			}
			a.seen[hash], a.frontier = true, append(a.frontier, parent)
		}
	}
	a.frontier = append(a.frontier, later...)
	return a.seen[commit.Hash], nil
}

// changes says whether a commit differs from its parent, which may be nil, at one of the paths.
func changes(r objects.Reader, parent, commit *objects.Commit, paths []string) (bool, error) {
	for _, name := range paths {
		var was objects.Entry
		is, err := objects.Find(r, commit.Tree, path.Clean(name))
		if err == nil && parent != nil {
			was, err = objects.Find(r, parent.Tree, path.Clean(name))
		}
		if err != nil || was != is {
			return true, err
		}
	}
	return len(paths) == 0, nil
}
