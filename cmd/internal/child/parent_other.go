//go:build !linux

package child

import "syscall"

// endWithParent can do nothing here: only Linux signals a parent's death.
func endWithParent(*syscall.SysProcAttr) {}
