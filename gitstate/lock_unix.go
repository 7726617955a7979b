//go:build unix

package gitstate

import (
	"os"
	"syscall"
)

// tryLock takes a lock that lasts until the file is closed or the process ends.
func tryLock(file *os.File) bool {
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil
}
