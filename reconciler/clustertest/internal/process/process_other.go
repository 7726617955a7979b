//go:build !linux

package process

import "syscall"

// Without a parent-death signal, a child survives a parent that is killed.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}
