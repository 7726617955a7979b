//go:build unix

package gitstate

import (
	"syscall"
	"testing"
)

func TestAClosedCacheIsFreeWhileAChildStillHasItsLockFile(t *testing.T) {
	options := Options{URL: t.TempDir(), CacheDir: t.TempDir()}
	var dirs [2]string
	for i := range dirs {
		m, err := openMirror(options, true)
		if err != nil {
			t.Fatal(err)
		}
		// A child has such a copy between its fork and its exec.
		inherited, err := syscall.Dup(int(m.lock.Fd()))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = syscall.Close(inherited) })
		if err := m.close(); err != nil {
			t.Fatal(err)
		}
		dirs[i] = m.dir
	}
	if dirs[0] != dirs[1] {
		t.Errorf("the cache moved from %s to %s", dirs[0], dirs[1])
	}
}
