package objects

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/go-git/go-git/v5/plumbing"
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
