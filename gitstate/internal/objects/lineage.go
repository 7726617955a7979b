package objects

import (
	"slices"
	"strings"
	"sync"
)

// Lineage is the history behind one head. It never changes. The zero value has no commits.
//
// While a branch only grows along its first-parent line, the lineages of all its heads share one index.
type Lineage struct {
	index  *index
	height int32
}

type index struct {
	mu     sync.RWMutex
	places map[Hash]place
	head   Hash
}

type place struct {
	// height is 0 off the first-parent line. since is the height of the first head known to reach the commit.
	height, since int32
}

// Advance returns the lineage of another head. It reads only the new commits, unless history was rewritten.
// Calls on lineages that came from one another must not overlap.
func (l Lineage) Advance(r Reader, head Hash) (Lineage, error) {
	x := l.index
	if x == nil {
		x = &index{places: map[Hash]place{}}
	}
	var line, merged []Hash
	at := head
	for !at.IsZero() && x.places[at] == (place{}) {
		commit, err := ReadCommit(r, at)
		if err != nil {
			return l, err
		}
		line = append(line, at)
		merged = append(merged, commit.Parents[min(1, len(commit.Parents)):]...)
		at = commit.Parent()
	}
	if at != x.head {
		return Lineage{}.Advance(r, head)
	}
	height := x.places[at].height + int32(len(line))
	added := make(map[Hash]place, len(line))
	for i, hash := range line {
		added[hash] = place{height: height - int32(i), since: height}
	}
	for len(merged) > 0 {
		hash := merged[len(merged)-1]
		merged = merged[:len(merged)-1]
		if added[hash] != (place{}) || x.places[hash] != (place{}) {
			continue
		}
		commit, err := ReadCommit(r, hash)
		if err != nil {
			return l, err
		}
		added[hash] = place{since: height}
		merged = append(merged, commit.Parents...)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	for hash, p := range added {
		x.places[hash] = p
	}
	x.head = head
	return Lineage{index: x, height: height}, nil
}

// Place says whether the head reaches a commit, and gives its height on the first-parent line, or 0.
func (l Lineage) Place(hash Hash) (height int, reached bool) {
	if l.index == nil {
		return 0, false
	}
	l.index.mu.RLock()
	defer l.index.mu.RUnlock()
	p, ok := l.index.places[hash]
	if !ok || p.since > l.height {
		return 0, false
	}
	return int(p.height), true
}

// Matching returns the commits whose names start with a prefix, sorted.
func (l Lineage) Matching(prefix string) (names []string) {
	l.index.mu.RLock()
	defer l.index.mu.RUnlock()
	for hash, p := range l.index.places {
		if name := hash.String(); p.since <= l.height && strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
