package machine

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/clew-project/clew/internal/node/proctree"
)

// MemoryBytes returns how much memory the machine has.
func MemoryBytes() int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // a zero is reported as the node having no memory
	return int64(info.Totalram) * int64(info.Unit)
}

// Use returns the memory in use, and the processor time spent since the machine started.
func Use() (memoryBytes, swapBytes int64, cpuSeconds float64) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, 0, 0
	}
	if m, err := proc.Meminfo(); err == nil && m.MemAvailable != nil && m.SwapFree != nil {
		memoryBytes, swapBytes = int64(*m.MemTotal-*m.MemAvailable)<<10, int64(*m.SwapTotal-*m.SwapFree)<<10
	}
	stat, _ := proc.Stat()
	cpu := stat.CPUTotal
	return memoryBytes, swapBytes, cpu.User + cpu.Nice + cpu.System + cpu.IRQ + cpu.SoftIRQ
}

// ProportionalBytes is a process's resident memory with each shared page divided among those that share it.
// It costs a walk of the page tables.
func ProportionalBytes(process proctree.Process) int64 {
	p, err := procfs.NewProc(process.PID)
	if err != nil {
		return 0
	}
	rollup, err := p.ProcSMapsRollup()
	if err != nil {
		return process.RSSBytes
	}
	return int64(rollup.Pss)
}

// AvailableBytes returns how much more memory programs could take without swapping.
func AvailableBytes() int64 {
	usedBytes, _, _ := Use()
	return MemoryBytes() - usedBytes
}

// IdleTime returns how long the processors that this process may run on have had nothing to do.
func IdleTime() time.Duration {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0
	}
	var allowed unix.CPUSet
	allowedErr := unix.SchedGetaffinity(0, &allowed)
	stat, _ := proc.Stat()
	var seconds float64
	for number, cpu := range stat.CPU {
		if allowedErr != nil || allowed.IsSet(int(number)) {
			seconds += cpu.Idle + cpu.Iowait
		}
	}
	return time.Duration(seconds * float64(time.Second))
}

// HeldBytes returns the memory of some processes that cannot be dropped, and the most that one of them has mapped
// from files. It does not see a file in a tmpfs that none of them has mapped.
func HeldBytes(processes []proctree.Process) (held, mostMapped int64) {
	names := make(map[string]int, len(processes))
	for _, process := range processes {
		names[process.Name]++
	}
	for _, process := range processes {
		p, err := procfs.NewProc(process.PID)
		if err != nil {
			continue
		}
		status, _ := p.NewStatus()
		own := int64(status.RssAnon + status.RssShmem)
		if names[process.Name] > 1 { // forked workers share pages, which only a costly walk finds out
			own = proportionalHeldBytes(process.PID, own)
		}
		held += own + int64(status.VmPTE) + min(int64(status.VmLck), int64(status.RssFile))
		mostMapped = max(mostMapped, int64(status.RssFile))
	}
	return held, mostMapped
}

// proportionalHeldBytes returns otherwise on a kernel that does not say, which is one before Linux 5.3.
func proportionalHeldBytes(pid int, otherwise int64) int64 {
	rollup, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
	var totalKB int64
	for line := range strings.Lines(string(rollup)) {
		words := strings.Fields(line)
		if len(words) > 1 && (words[0] == "Pss_Anon:" || words[0] == "Pss_Shmem:") {
			kb, _ := strconv.ParseInt(words[1], 10, 64)
			totalKB += kb
		}
	}
	return cmp.Or(totalKB<<10, otherwise)
}
