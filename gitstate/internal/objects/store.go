package objects

import (
	"bufio"
	"bytes"
	"crypto/sha1"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

const (
	manifestFile = "packs.json"
	// maxTips is how many fetched commits are offered to the server as already here.
	maxTips = 16
)

// Store is a folder of packs that only grows. Each commit in it comes with all its history.
// Reading is safe for concurrent use, also during one Add.
//
// The packs stay open, so a Store goes on working when its folder is removed or given to a new Store.
type Store struct {
	dir     string
	damaged atomic.Bool
	trees   Memo[Hash, Tree]

	// mu is never held while the network is waited for. go-git's readers are not safe for concurrent use.
	mu       sync.Mutex
	packs    []pack
	cache    cache.Object
	manifest manifest
}

// manifest is written last, so a pack that it does not name was never complete.
type manifest struct {
	Packs []string `json:"packs"`
	Tips  []string `json:"tips"`
	// Base is the tips of the first pack.
	Base []string `json:"base"`
}

type pack struct {
	index idxfile.Index
	*packfile.Packfile
}

// NewStore starts an empty store in dir. Its first Add replaces what is there.
func NewStore(dir string) *Store {
	return &Store{
		dir:   dir,
		cache: cache.NewObjectLRU(16 * cache.MiByte),
		trees: Memo[Hash, Tree]{Size: 40_000, Weigh: func(t Tree) int { return len(t) + 4 }},
	}
}

// OpenStore takes up what an earlier process left in dir, if all of it is intact. Else it starts empty.
func OpenStore(dir string) *Store {
	s := NewStore(dir)
	data, err := os.ReadFile(filepath.Join(dir, manifestFile))
	if err != nil || json.Unmarshal(data, &s.manifest) != nil {
		return NewStore(dir)
	}
	for _, name := range s.manifest.Packs {
		if s.reopen(filepath.Base(name)) != nil {
			s.Close()
			return NewStore(dir)
		}
	}
	return s
}

// Restart gives a store with only the first pack, so that one fetch replaces all the others.
// The store is empty if those outweigh the first, since a clone then costs little more.
func (s *Store) Restart() *Store {
	s.mu.Lock()
	old := s.manifest
	s.mu.Unlock()
	var lead int64
	for i, name := range old.Packs {
		stat, err := os.Stat(filepath.Join(s.dir, name))
		switch {
		case err != nil:
			return NewStore(s.dir)
		case i == 0:
			lead = stat.Size()
		default:
			lead -= stat.Size()
		}
	}
	next := NewStore(s.dir)
	if lead > 0 && next.reopen(filepath.Base(old.Packs[0])) == nil {
		next.manifest = manifest{Packs: slices.Clone(old.Packs[:1]), Tips: slices.Clone(old.Base), Base: old.Base}
	}
	return next
}

func (s *Store) reopen(name string) error {
	path := filepath.Join(s.dir, name)
	if err := errors.Join(checkTrailer(path), checkTrailer(path+".idx")); err != nil {
		return err
	}
	file, err := os.Open(path + ".idx")
	if err != nil {
		return err
	}
	defer file.Close()
	index := idxfile.NewMemoryIndex()
	if err := idxfile.NewDecoder(file).Decode(index); err != nil {
		return err
	}
	return s.attach(name, index)
}

// checkTrailer checks the sum that ends both a pack and its index.
func checkTrailer(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	stat, err := file.Stat()
	if err != nil {
		return err
	}
	sum := sha1.New()
	if _, err := io.CopyN(sum, file, stat.Size()-sha1.Size); err != nil {
		return err
	}
	if trailer, err := io.ReadAll(file); err != nil || !bytes.Equal(trailer, sum.Sum(nil)) {
		return fmt.Errorf("%s does not match its checksum", path)
	}
	return nil
}

func (s *Store) attach(name string, index idxfile.Index) error {
	file, err := osfs.New(s.dir).Open(name)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.packs = append(s.packs, pack{index, packfile.NewPackfileWithCache(index, nil, file, s.cache, 0)})
	return nil
}

// Add stores a pack that is not thin and that completes the history of the tips.
func (s *Store) Add(content io.Reader, tips []Hash) error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(s.dir, "*.pack")
	if err != nil {
		return err
	}
	defer s.sweep()
	defer file.Close()
	if _, err := io.Copy(file, content); err != nil {
		return err
	}
	index, err := writeIndex(file)
	if err != nil {
		return fmt.Errorf("indexing a pack: %w", err)
	}
	name := filepath.Base(file.Name())
	if err := s.attach(name, index); err != nil {
		return err
	}
	s.mu.Lock()
	s.manifest.Packs = append(s.manifest.Packs, name)
	for _, tip := range tips {
		s.manifest.Tips = append(s.manifest.Tips, tip.String())
	}
	s.manifest.Tips = s.manifest.Tips[max(0, len(s.manifest.Tips)-maxTips):]
	if len(s.manifest.Packs) == 1 {
		s.manifest.Base = slices.Clone(s.manifest.Tips)
	}
	data, err := json.Marshal(s.manifest)
	s.mu.Unlock()
	if err != nil {
		return err
	}
	// A manifest that is half written cannot be parsed, which costs one clone.
	return os.WriteFile(filepath.Join(s.dir, manifestFile), data, 0o600)
}

func writeIndex(file *os.File) (idxfile.Index, error) {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	var writer idxfile.Writer
	parser, err := packfile.NewParser(packfile.NewScanner(file), &writer)
	if err != nil {
		return nil, err
	}
	if _, err := parser.Parse(); err != nil {
		return nil, err
	}
	index, err := writer.Index()
	if err != nil {
		return nil, err
	}
	out, err := os.Create(file.Name() + ".idx")
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewWriter(out)
	_, err = idxfile.NewEncoder(buffered).Encode(index)
	return index, errors.Join(err, buffered.Flush(), out.Close())
}

// sweep removes the packs of failed fetches and of earlier stores.
func (s *Store) sweep() {
	entries, _ := os.ReadDir(s.dir)
	for _, entry := range entries {
		name := entry.Name()
		if name != manifestFile && !slices.ContainsFunc(s.manifest.Packs, func(pack string) bool { return name == pack || name == pack+".idx" }) {
			_ = os.Remove(filepath.Join(s.dir, name))
		}
	}
}

// Tips are the commits that were fetched last, newest first.
func (s *Store) Tips() (tips []Hash) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, tip := range slices.Backward(s.manifest.Tips) {
		tips = append(tips, plumbing.NewHash(tip))
	}
	return tips
}

// Packs counts the packs.
func (s *Store) Packs() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.packs)
}

// Damaged says whether a read has failed for another reason than a missing object.
func (s *Store) Damaged() bool { return s.damaged.Load() }

// Condemn marks the store as damaged.
func (s *Store) Condemn() { s.damaged.Store(true) }

// Close closes the packs. A Store that is merely dropped closes them when it is collected.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.packs {
		p.Close()
	}
}

// Has says whether an object is there, without reading it.
func (s *Store) Has(hash Hash) bool {
	return s.with(hash, func(pack, int64) error { return nil }) == nil
}

// Get implements Reader. It checks the content against its name.
func (s *Store) Get(hash Hash) (o Object, err error) {
	err = s.with(hash, func(p pack, _ int64) error {
		encoded, err := p.Get(hash)
		if err != nil {
			return err
		}
		if encoded.Hash() != hash {
			return errors.New("the content does not match its name")
		}
		content, err := encoded.Reader()
		if err != nil {
			return err
		}
		defer content.Close()
		o = Object{Type: encoded.Type(), Data: make([]byte, encoded.Size())}
		_, err = io.ReadFull(content, o.Data)
		return err
	})
	return o, err
}

// Size implements Reader.
func (s *Store) Size(hash Hash) (size int64, err error) {
	err = s.with(hash, func(p pack, offset int64) (err error) {
		if cached, ok := s.cache.Get(hash); ok {
			size = cached.Size()
			return nil
		}
		size, err = p.GetSizeByOffset(offset)
		return err
	})
	return size, err
}

func (s *Store) with(hash Hash, read func(p pack, offset int64) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.packs {
		offset, err := p.index.FindOffset(hash)
		if err != nil {
			continue
		}
		if err := read(p, offset); err != nil {
			s.Condemn()
			return fmt.Errorf("the cache in %s is damaged and will be fetched anew: object %s: %w", s.dir, hash, err)
		}
		return nil
	}
	return fmt.Errorf("%w: %s", ErrMissing, hash)
}
