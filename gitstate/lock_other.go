//go:build !unix

package gitstate

import "os"

// tryLock always fails here, so each process has a cache of its own.
func tryLock(*os.File) bool { return false }

func unlock(*os.File) error { return nil }
