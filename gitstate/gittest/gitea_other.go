//go:build unix && !linux

package gittest

import "syscall"

// endWithParent does nothing, because only Linux can tie a process to its parent.
func endWithParent(*syscall.SysProcAttr) {}
