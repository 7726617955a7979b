package objects

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"io/fs"
	"slices"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
)

var smallLimits = Limits{Objects: 100, Each: 1 << 10, Total: 4 << 10}

// deltaPack holds deltas against the objects with the given hashes.
func deltaPack(bases []Hash, deltas ...[]byte) []byte {
	pack := bytes.NewBuffer(binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(len(deltas))))
	zip := zlib.NewWriter(nil)
	for i, delta := range deltas {
		pack.WriteByte(0x80 | byte(plumbing.REFDeltaObject)<<4 | byte(len(delta)&15))
		pack.Write(binary.AppendUvarint(nil, uint64(len(delta)>>4)))
		pack.Write(bases[i][:])
		zip.Reset(pack)
		_, _ = zip.Write(delta)
		_ = zip.Close()
	}
	sum := sha1.Sum(pack.Bytes())
	return append(pack.Bytes(), sum[:]...)
}

func TestALongChainOfDeltasInReverseIsRefused(t *testing.T) {
	for length, want := range map[byte]error{maxPasses: nil, maxPasses + 1: ErrTooLarge} {
		base := Set{}
		bases, deltas := []Hash{base.Add(plumbing.BlobObject, []byte{0})}, [][]byte{}
		for i := range length {
			bases, deltas = append(bases, plumbing.ComputeHash(plumbing.BlobObject, []byte{i + 1})), append(deltas, []byte{1, 1, 1, i + 1})
		}
		slices.Reverse(bases[:length])
		slices.Reverse(deltas)
		if _, err := Unpack(bytes.NewReader(deltaPack(bases, deltas...)), base, Limits{Objects: 1000, Each: 10, Total: 1000}); !errors.Is(err, want) {
			t.Errorf("%d deltas: got %v, want %v", length, err, want)
		}
	}
}

// FuzzUnpack takes its input as a pack, and as a delta in a sound one. No result is past the limits.
func FuzzUnpack(f *testing.F) {
	base := Set{}
	blob := base.Add(plumbing.BlobObject, []byte("0123456789"))
	whole, _ := base.Pack(nil)
	f.Add(whole)
	f.Add([]byte("\x0a\x06\x91\x02\x04\x02ab"))
	f.Add([]byte("\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x90\x0a"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, pack := range [][]byte{data, deltaPack([]Hash{blob}, data)} {
			set, _ := Unpack(bytes.NewReader(pack), base, smallLimits)
			budget := Budget{Limits: smallLimits}
			for _, object := range set {
				if err := budget.Spend(int64(len(object.Data))); err != nil {
					t.Fatal(err)
				}
			}
		}
	})
}

// FuzzCommit checks that no field comes from outside the text that a signature covers.
func FuzzCommit(f *testing.F) {
	const hash = " 0123456789012345678901234567890123456789\n"
	f.Add([]byte("tree" + hash + "parent" + hash + "committer a <b> 1 +0100\ngpgsig one\n two\n parent" + hash + "\ntext\n"))
	f.Add([]byte("gpgsig\ntree" + hash + "author <> -1"))
	f.Fuzz(func(t *testing.T, data []byte) {
		set := Set{}
		whole, err := ReadCommit(set, set.Add(plumbing.CommitObject, data))
		if err != nil {
			return
		}
		signed, err := ReadCommit(set, set.Add(plumbing.CommitObject, whole.Signed))
		if err != nil || signed.Tree != whole.Tree || !slices.Equal(signed.Parents, whole.Parents) ||
			signed.Message != whole.Message || !signed.Committer.When.Equal(whole.Committer.When) {
			t.Errorf("got %+v, and of its signed part %+v, %v", whole, signed, err)
		}
	})
}

// FuzzTree checks that no path leaves the tree.
func FuzzTree(f *testing.F) {
	objects := func() (Set, Hash, Hash) {
		set := Set{}
		blob := set.Add(plumbing.BlobObject, []byte("text"))
		return set, blob, set.AddTree(Tree{"a": {Mode: 0o100644, Hash: blob}})
	}
	_, blob, folder := objects()
	f.Add([]byte("100644 a\x00" + string(blob[:]) + "40000 b\x00" + string(folder[:])))
	f.Add([]byte("40000 ..\x00" + string(folder[:])))
	f.Add([]byte("120000 link\x00" + string(blob[:])))
	f.Fuzz(func(t *testing.T, data []byte) {
		set, _, _ := objects()
		commit, _ := set.AddCommit(Draft{Tree: set.Add(plumbing.TreeObject, data)})
		tip, err := NewTip(set, commit, smallLimits)
		if err != nil {
			return
		}
		for path := range tip.Files {
			if !fs.ValidPath(string(bytes.ToValidUTF8([]byte(path), []byte("?")))) {
				t.Errorf("got the path %q", path)
			}
		}
	})
}
