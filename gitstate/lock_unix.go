//go:build unix

package gitstate

import (
	"os"
	"syscall"
)

// tryLock takes a lock that lasts until unlock or the end of the process.
func tryLock(file *os.File) bool {
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil
}

// unlock does not leave it to Close, since a child that is just starting shares the file and would keep the lock.
func unlock(file *os.File) error { return syscall.Flock(int(file.Fd()), syscall.LOCK_UN) }
