//go:build !linux

package sandbox

// limitMemory leaves the limit to watchMemory, since only Linux enforces one on address space.
func limitMemory(int64) {}
