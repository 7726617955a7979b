package objects

import (
	"fmt"

	"github.com/go-git/go-git/v5/plumbing"
)

// Tip is one commit with all its files, in memory and without its history. It never changes.
type Tip struct {
	*Commit
	Objects Set
	// Files maps the paths of regular files to their blobs.
	Files map[string]Hash
}

// NewTip copies what a commit holds out of r.
func NewTip(r Reader, hash Hash, limits Limits) (*Tip, error) {
	commit, err := ReadCommit(r, hash)
	if err != nil {
		return nil, err
	}
	tip := &Tip{Commit: commit, Objects: Set{}, Files: map[string]Hash{}}
	// The budget is spent by path, so that one object under many names counts each time.
	budget := Budget{Limits: limits}
	keep := func(hash Hash) (err error) {
		if tip.Objects[hash], err = r.Get(hash); err != nil {
			return err
		}
		return budget.Spend(int64(len(tip.Objects[hash].Data)))
	}
	for _, hash := range []Hash{hash, commit.Tree} {
		if err := keep(hash); err != nil {
			return nil, err
		}
	}
	err = Diff(r, Entry{}, Folder(commit.Tree), func(path string, entry Entry) error {
		switch {
		case len(path) > 1024:
			return fmt.Errorf("%w: a path has more than 1024 bytes", ErrTooLarge)
		case entry.IsFile():
			tip.Files[path] = entry.Hash
		case !entry.IsDir():
			return budget.Spend(0)
		}
		return keep(entry.Hash)
	})
	if err != nil {
		return nil, err
	}
	return tip, nil
}

// File returns the content of a file, which is shared, or nil.
func (t *Tip) File(path string) []byte {
	if o := t.Objects[t.Files[path]]; o.Type == plumbing.BlobObject {
		return o.Data
	}
	return nil
}
