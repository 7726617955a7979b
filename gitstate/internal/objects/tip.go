package objects

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/go-git/go-git/v5/plumbing"
)

// Tip is one commit with all its files, in memory and without its history. It never changes.
type Tip struct {
	*Commit
	Objects Set
	// Files maps the paths of regular files to their blobs.
	Files map[string]Hash
	// others has the folders, links and submodules.
	others map[string]Entry
}

// NewTip copies what a commit holds out of r.
func NewTip(r Reader, hash Hash, limits Limits) (*Tip, error) { return NextTip(nil, r, hash, limits) }

// NextTip is NewTip, but opens only the folders that differ from those of an earlier tip, which may be nil.
func NextTip(earlier *Tip, r Reader, hash Hash, limits Limits) (*Tip, error) {
	commit, err := ReadCommit(r, hash)
	if err != nil {
		return nil, err
	}
	tip, before := &Tip{Commit: commit, Files: map[string]Hash{}, others: map[string]Entry{}}, Entry{}
	if earlier != nil {
		tip.Files, tip.others, before = maps.Clone(earlier.Files), maps.Clone(earlier.others), Folder(earlier.Tree)
		r = Layers{earlier.Objects, r}
	}
	// Budgets are spent by path, so that one object under many names counts each time. This one only ends the walk early.
	walked := Budget{Limits: limits}
	err = diff(r, before, Folder(commit.Tree), "", func(path string, _, entry Entry) (err error) {
		delete(tip.Files, path)
		delete(tip.others, path)
		var size int64
		switch {
		case entry == Entry{}:
			return nil
		case len(path) > 1024:
			return fmt.Errorf("%w: a path has more than 1024 bytes", ErrTooLarge)
		case entry.IsFile():
			tip.Files[path] = entry.Hash
		default:
			tip.others[path] = entry
		}
		if entry.IsDir() {
			if size, err = r.Size(entry.Hash); err != nil {
				return err
			}
		}
		return walked.Spend(size)
	})
	if err == nil {
		err = tip.gather(r, &Budget{Limits: limits})
	}
	if err != nil {
		return nil, err
	}
	return tip, nil
}

// gather takes the objects at the tip's paths, and so leaves behind those that only earlier tips had.
func (t *Tip) gather(r Reader, budget *Budget) error {
	t.Objects = make(Set, 2+len(t.Files)+len(t.others))
	keep := func(hash Hash) error {
		o, err := r.Get(hash)
		if err != nil {
			return err
		}
		t.Objects[hash] = o
		return budget.Spend(int64(len(o.Data)))
	}
	err := cmp.Or(keep(t.Hash), keep(t.Tree))
	for _, hash := range t.Files {
		if err == nil {
			err = keep(hash)
		}
	}
	for _, entry := range t.others {
		if err == nil && entry.IsDir() {
			err = keep(entry.Hash)
		} else if err == nil {
			err = budget.Spend(0)
		}
	}
	return err
}

// File returns the content of a file, which is shared, or nil.
func (t *Tip) File(path string) []byte {
	if o := t.Objects[t.Files[path]]; o.Type == plumbing.BlobObject {
		return o.Data
	}
	return nil
}
