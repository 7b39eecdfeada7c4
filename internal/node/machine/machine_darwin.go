package machine

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/clew-project/clew/internal/node/proctree"
)

// MemoryBytes returns how much memory the machine has.
func MemoryBytes() int64 {
	bytes, _ := unix.SysctlUint64("hw.memsize")
	return int64(bytes)
}

// Use adds up the processes, since the kernel's own totals need cgo.
func Use() (memoryBytes, swapBytes int64, cpuSeconds float64) {
	table, _ := proctree.Snapshot()
	for _, process := range table.Descendants(0) {
		memoryBytes, cpuSeconds = memoryBytes+process.RSSBytes, cpuSeconds+process.CPU.Seconds()
	}
	return memoryBytes, 0, cpuSeconds
}

// ProportionalBytes counts shared pages in full here.
func ProportionalBytes(process proctree.Process) int64 { return process.RSSBytes }

// AvailableBytes is needed only where there are cgroups.
func AvailableBytes() int64 { return 0 }

// IdleTime is needed only where there are cgroups.
func IdleTime() time.Duration { return 0 }

// HeldBytes counts mapped files and shared pages in full here.
func HeldBytes(processes []proctree.Process) (held, mostMapped int64) {
	for _, process := range processes {
		held += process.RSSBytes
	}
	return held, 0
}
