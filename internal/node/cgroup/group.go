// Package cgroup confines containers in control groups, version 2 or 1, nested under the NodeManager's own.
//
// The container runtimes' libraries would add D-Bus and an eBPF toolkit to every start of clew, for the sake of a
// dozen files and one small filter.
package cgroup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	cpuPeriodMicros = 100_000 // the kernel's default
	leastShares     = 2       // of version 1
	mostShares      = 1 << 18
	leastWeight     = 1 // of version 2
	mostWeight      = 10_000
	removeTimeout   = 5 * time.Second
)

// Group is one container's cgroup. It is stored with the container, so it stays valid wherever a restarted NodeManager runs.
type Group struct {
	V2     bool   `json:"v2,omitempty"`
	Memory string `json:"memory"`
	CPU    string `json:"cpu,omitempty"` // empty without the controller; under version 2, the same as Memory
	// Devices is set under version 1, on a node that confines its GPUs.
	Devices string `json:"devices,omitempty"`
}

// Limits are what a Group enforces. A zero is no limit.
type Limits struct {
	MemoryBytes int64
	VCores      int64   // the group's weight when processors are short
	CPUs        float64 // a ceiling even when they are not
	Least       bool    // the least weight, whatever VCores says
}

// Dirs returns the group's directory in each hierarchy.
func (g *Group) Dirs() []string {
	var dirs []string
	for _, dir := range []string{g.Memory, g.CPU, g.Devices} {
		if dir != "" && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func (g *Group) child(name string) *Group {
	child := &Group{V2: g.V2, Memory: filepath.Join(g.Memory, name)}
	if g.CPU != "" {
		child.CPU = filepath.Join(g.CPU, name)
	}
	if g.Devices != "" {
		child.Devices = filepath.Join(g.Devices, name)
	}
	return child
}

func (g *Group) make() error {
	for _, dir := range g.Dirs() {
		if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// Limit applies limits to the group, which may be running.
func (g *Group) Limit(l Limits) error {
	return errors.Join(g.limitMemory(l.MemoryBytes), g.limitCPU(l))
}

func (g *Group) limitMemory(bytes int64) error {
	if bytes == 0 {
		return nil
	}
	// Swap would hide a container that is over its limit. Not every kernel has these files.
	if g.V2 {
		_ = write(g.Memory, "memory.swap.max", 0)
		_ = write(g.Memory, "memory.oom.group", 1)
		return write(g.Memory, "memory.max", bytes)
	}
	_ = write(g.Memory, "memory.swappiness", 0)
	return write(g.Memory, "memory.limit_in_bytes", bytes)
}

func (g *Group) limitCPU(l Limits) error {
	if g.CPU == "" {
		return nil
	}
	var err error
	if l.Least {
		err = g.weigh(leastShares, leastWeight)
	} else if l.VCores > 0 {
		err = g.weigh(min(1024*l.VCores, mostShares), min(10*l.VCores, mostWeight))
	}
	if err == nil && l.CPUs > 0 {
		err = g.setQuota(strconv.FormatInt(max(1000, int64(l.CPUs*cpuPeriodMicros)), 10))
	}
	return err
}

// weigh gives the group its shares under version 1, or its weight under version 2.
func (g *Group) weigh(shares, weight int64) error {
	if !g.V2 {
		return write(g.CPU, "cpu.shares", shares)
	}
	// Version 2's least weight is a tenth of a vcore's. Linux 5.15 has one below it, and an idle group takes no other.
	_ = write(g.CPU, "cpu.idle", 0)
	err := write(g.CPU, "cpu.weight", weight)
	if weight == leastWeight {
		_ = write(g.CPU, "cpu.idle", 1)
	}
	return err
}

func (g *Group) setQuota(micros string) error {
	if g.V2 {
		return writeText(g.CPU, "cpu.max", micros)
	}
	return writeText(g.CPU, "cpu.cfs_quota_us", micros)
}

// Kill sends SIGKILL to the group's processes. A process frees its memory on its own processor time, so the group gets
// all of that which it can use. It does not wait.
func (g *Group) Kill() {
	if !g.V2 || write(g.Memory, "cgroup.kill", 1) != nil { // Linux 5.14 has that file
		killMembers(g.Memory)
	}
	if g.CPU == "" {
		return
	}
	// The group may be gone by now, and dies without these.
	_ = g.weigh(mostShares, mostWeight)
	if g.V2 {
		_ = g.setQuota("max")
	} else {
		_ = g.setQuota("-1")
	}
}

// OutOfMemory reports whether the kernel has killed one of the group's processes for lack of memory,
// and if so the most that the group used. That is 0 on kernels that do not record it.
func (g *Group) OutOfMemory() (killed bool, peakBytes int64) {
	events := "memory.oom_control"
	if g.V2 {
		events = "memory.events"
	}
	if readTable(g.Memory, events)["oom_kill"] == 0 {
		return false, 0
	}
	return true, g.peakBytes()
}

// ReachedLimit reports whether the group has run out of memory at its own limit. Version 1 says only that it has been
// at its limit, which it may have filled with cache.
func (g *Group) ReachedLimit() bool {
	if g.V2 {
		return readTable(g.Memory, "memory.events")["oom"] > 0
	}
	return readNumber(g.Memory, "memory.failcnt") > 0
}

// Remove deletes the group, first killing any process that is still in it.
func (g *Group) Remove() error {
	var failure error
	for _, dir := range g.Dirs() {
		err := syscall.Rmdir(dir)
		for start := time.Now(); errors.Is(err, syscall.EBUSY) && time.Since(start) < removeTimeout; err = syscall.Rmdir(dir) {
			killMembers(dir)
			time.Sleep(time.Millisecond + time.Since(start)/4)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			failure = &os.PathError{Op: "remove", Path: dir, Err: err}
		}
	}
	return failure
}

func killMembers(dir string) {
	for _, field := range read(dir, "cgroup.procs") {
		if pid, err := strconv.Atoi(field); err == nil && pid > 0 {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}

func write(dir, name string, value int64) error {
	return writeText(dir, name, strconv.FormatInt(value, 10))
}

func writeText(dir, name, text string) error {
	return os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644)
}

// read returns the words of a file, or none if it cannot be read.
func read(dir, name string) []string {
	content, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.Fields(string(content))
}

func readNumber(dir, name string) int64 {
	n, _ := strconv.ParseInt(strings.Join(read(dir, name), ""), 10, 64)
	return n
}
