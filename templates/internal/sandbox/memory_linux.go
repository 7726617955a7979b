package sandbox

import (
	"fmt"
	"os"
	"syscall"
)

// addressSlack is for address space that is reserved but not used: heap arenas, and threads under cgo.
const addressSlack = 1 << 30

// limitMemory has the kernel refuse one huge allocation, which watchMemory would see only
// once it was made. Where the kernel will not, watchMemory is the only limit.
func limitMemory(memory int64) {
	// If the machine runs out of memory, a worker is the one to lose.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)

	sizes, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return
	}
	var pages uint64
	if _, err := fmt.Sscan(string(sizes), &pages); err != nil {
		return
	}
	limit := pages*uint64(os.Getpagesize()) + uint64(memory) + addressSlack
	_ = syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{Cur: limit, Max: limit})
}
