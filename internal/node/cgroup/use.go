package cgroup

import (
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// The lines of memory.stat that add up to what the kernel cannot drop. Its lists of anonymous pages hold tmpfs and
// shared memory too. Version 1 does not tell the kernel's caches from its other memory, so neither counts there.
var (
	heldV1 = []string{"total_active_anon", "total_inactive_anon", "total_unevictable"}
	heldV2 = []string{
		"active_anon", "inactive_anon", "unevictable",
		"slab_unreclaimable", "kernel_stack", "pagetables", "percpu", "sock", "vmalloc",
	}
)

// Use is what a group uses.
type Use struct {
	HeldBytes  int64 // memory that cannot be dropped
	CacheBytes int64 // the rest
	// PeakBytes is the most that both have come to together. It is 0 under version 2 before Linux 5.19.
	PeakBytes int64
	CPU       time.Duration // 0 under version 1 unless cpuacct is mounted with cpu
}

// HeldBytes returns the memory of the group and those below it that cannot be dropped, or 0 if it is gone.
func (g *Group) HeldBytes() (bytes int64) {
	names := heldV1
	if g.V2 {
		names = heldV2
	}
	stat := readTable(g.Memory, "memory.stat")
	for _, name := range names {
		bytes += stat[name]
	}
	return bytes
}

// Use returns false if the group is gone.
func (g *Group) Use() (Use, bool) {
	current := "memory.usage_in_bytes"
	if g.V2 {
		current = "memory.current"
	}
	// Memory may move between these reads. The larger total makes the cache no smaller than it is, so that growth is
	// not taken for a peak.
	total := readNumber(g.Memory, current)
	use := Use{PeakBytes: g.peakBytes(), HeldBytes: g.HeldBytes()}
	use.CacheBytes = max(total-use.HeldBytes, readNumber(g.Memory, current)-use.HeldBytes, 0)
	if g.V2 {
		use.CPU = time.Duration(readTable(g.Memory, "cpu.stat")["usage_usec"]) * time.Microsecond
	} else if g.CPU != "" {
		use.CPU = time.Duration(readNumber(g.CPU, "cpuacct.usage"))
	}
	_, err := os.Stat(g.Memory)
	return use, err == nil
}

func (g *Group) peakBytes() int64 {
	if g.V2 {
		return readNumber(g.Memory, "memory.peak")
	}
	return readNumber(g.Memory, "memory.max_usage_in_bytes")
}

// HeldBytes returns the memory of all containers that cannot be dropped. That includes what ended ones left in a tmpfs.
func (t *Tree) HeldBytes() int64 { return t.parent.HeldBytes() }

// SpareBytes returns how much more memory the groups around the tree allow, once their caches are dropped.
func (t *Tree) SpareBytes() int64 {
	spare := int64(math.MaxInt64)
	for _, dir := range ancestors(t.parent.Memory) {
		limit := memoryLimit(dir)
		if high := readNumber(dir, "memory.high"); high > 0 {
			limit = min(limit, high)
		}
		if limit < noLimit {
			around := Group{V2: t.parent.V2, Memory: dir}
			spare = min(spare, limit-around.HeldBytes())
		}
	}
	return spare
}

// noLimit is below the number that version 1 shows for a group without a limit, whatever the size of a page.
const noLimit = 1 << 62

func memoryLimit(dir string) int64 {
	limit := max(readNumber(dir, "memory.max"), readNumber(dir, "memory.limit_in_bytes"))
	if limit <= 0 {
		return noLimit
	}
	return limit
}

// CPULimit returns the least of most and the numbers of processors that the tree and the groups around it are held to.
func (t *Tree) CPULimit(most float64) float64 {
	if t.cpus > 0 {
		most = min(most, t.cpus)
	}
	for _, dir := range ancestors(t.parent.CPU) {
		words := read(dir, "cpu.max")
		if !t.parent.V2 {
			words = append(read(dir, "cpu.cfs_quota_us"), read(dir, "cpu.cfs_period_us")...)
		}
		if len(words) != 2 {
			continue
		}
		quota, _ := strconv.ParseFloat(words[0], 64)
		period, _ := strconv.ParseFloat(words[1], 64)
		if quota > 0 && period > 0 {
			most = min(most, quota/period)
		}
	}
	return most
}

// ancestors returns the directories above dir, nearest first.
func ancestors(dir string) (above []string) {
	for dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		above = append(above, dir)
	}
	return above
}

// Stalls returns how long some task has waited for a processor, and all tasks for memory, by the kernel's pressure
// stall information. Version 2 keeps both for the cgroup that holds the tree. Version 1 has only the machine's, of
// which the wait for a processor says little about containers, and is left out.
func (t *Tree) Stalls() (cpu, memory time.Duration) {
	if !t.parent.V2 {
		return 0, stalled(read("/proc/pressure", "memory"), "full")
	}
	dir := filepath.Dir(t.parent.Memory)
	return stalled(read(dir, "cpu.pressure"), "some"), stalled(read(dir, "memory.pressure"), "full")
}

// stalled finds the total in the line of this kind: "some avg10=0.00 avg60=0.00 avg300=0.00 total=12".
func stalled(words []string, kind string) time.Duration {
	reached := false
	for _, word := range words {
		reached = reached || word == kind
		total, isTotal := strings.CutPrefix(word, "total=")
		if reached && isTotal {
			micros, _ := strconv.ParseInt(total, 10, 64)
			return time.Duration(micros) * time.Microsecond
		}
	}
	return 0
}

// readTable reads a file that has a name and a number on each line.
func readTable(dir, name string) map[string]int64 {
	words := read(dir, name)
	table := make(map[string]int64, len(words)/2)
	for ; len(words) >= 2; words = words[2:] {
		table[words[0]], _ = strconv.ParseInt(words[1], 10, 64)
	}
	return table
}
