package objects

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"testing/fstest"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
)

func TestATreeIsAFileSystem(t *testing.T) {
	set := Set{}
	blob := set.Add(plumbing.BlobObject, []byte("text"))
	root, err := set.Edit(set, Entry{}, map[string]Hash{"a": blob, "b/c": blob, "b/d/e": blob})
	if err == nil {
		err = fstest.TestFS(&FS{Objects: set, Root: root.Hash}, "a", "b/c", "b/d/e")
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestUnpackStopsAtEachLimit(t *testing.T) {
	set := Set{}
	for i := range 3 {
		set.Add(plumbing.BlobObject, bytes.Repeat([]byte{byte(i)}, 100))
	}
	pack, err := set.Pack(nil)
	if err != nil {
		t.Fatal(err)
	}
	for limits, want := range map[Limits]error{{3, 100, 300}: nil, {2, 100, 300}: ErrTooLarge, {3, 99, 300}: ErrTooLarge, {3, 100, 299}: ErrTooLarge} {
		if _, err := Unpack(bytes.NewReader(pack), Set{}, limits); !errors.Is(err, want) {
			t.Errorf("%v: got %v, want %v", limits, err, want)
		}
	}
}

func TestATipCountsOneObjectUnderEachOfItsNames(t *testing.T) {
	set := Set{}
	folder := Folder(set.AddTree(nil))
	for range 12 {
		tree := Tree{}
		for i := range 10 {
			tree[fmt.Sprint(i)] = folder
		}
		folder = Folder(set.AddTree(tree))
	}
	commit, err := set.AddCommit(Draft{Tree: folder.Hash})
	if err == nil {
		_, err = NewTip(set, commit, Limits{Objects: 1000, Each: 1 << 20, Total: 1 << 20})
	}
	if !errors.Is(err, ErrTooLarge) {
		t.Fatalf("got %v, want ErrTooLarge", err)
	}
}

func TestATipMadeFromAnEarlierOneEqualsOneMadeAfresh(t *testing.T) {
	random, set := rand.New(rand.NewPCG(1, 0)), Set{}
	// Few names and contents, so that objects repeat and a path turns from one kind into another.
	var entry func(depth int) Entry
	entry = func(depth int) Entry {
		if depth > 0 && random.IntN(4) <= depth {
			return Entry{Mode: []filemode.FileMode{filemode.Regular, filemode.Regular, filemode.Symlink}[random.IntN(3)], Hash: set.Add(plumbing.BlobObject, make([]byte, random.IntN(3)))}
		}
		tree := Tree{}
		for range random.IntN(5) {
			tree[fmt.Sprint(random.IntN(3))] = entry(depth + 1)
		}
		return Folder(set.AddTree(tree))
	}
	var earlier *Tip
	refused := 0
	for i := range 500 {
		commit, err := set.AddCommit(Draft{Tree: entry(0).Hash})
		if err != nil {
			t.Fatal(err)
		}
		limits := Limits{Objects: 10, Each: 1 << 20, Total: 1 << 20}
		want, wantErr := NewTip(set, commit, limits)
		got, err := NextTip(earlier, set, commit, limits)
		if !reflect.DeepEqual(got, want) || errors.Is(err, ErrTooLarge) != (wantErr != nil) {
			t.Fatalf("commit %d: got %+v (%v), want %+v (%v)", i, got, err, want, wantErr)
		}
		if err == nil {
			earlier = got
		} else {
			refused++
		}
	}
	if refused == 0 || refused > 250 {
		t.Errorf("%d of 500 commits were past the limit, which says little", refused)
	}
}
