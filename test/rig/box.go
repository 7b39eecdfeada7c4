//go:build linux

package rig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// A Box is a cgroup that stands for a machine with a fixed amount of real memory, and no swap. It lies below this
// process's own cgroups. Making one takes root and cgroups of version 1.
type Box struct {
	// dirs has the box's directory for each controller. Controllers that are mounted together share one.
	dirs map[string]string
}

// NewBox makes a box that [User] may make cgroups in. The caller must remove it.
func NewBox(memoryMB int) (*Box, error) {
	b := &Box{dirs: map[string]string{}}
	if err := b.make(memoryMB); err != nil {
		return nil, errors.Join(fmt.Errorf("making a cgroup, which takes root and cgroups v1: %w", err), b.Remove())
	}
	return b, nil
}

func (b *Box) make(memoryMB int) error {
	own, err := must(procfs.Self()).Cgroups()
	if err != nil {
		return err
	}
	name := filepath.Base(runDir()) + "-" + FreePort()
	for _, group := range own {
		if !slices.ContainsFunc(group.Controllers, func(c string) bool { return c == "memory" || c == "cpu" || c == "cpuacct" }) {
			continue
		}
		dir := filepath.Join("/sys/fs/cgroup", group.Controllers[0], group.Path, name)
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		for _, controller := range group.Controllers {
			b.dirs[controller] = dir
		}
		GiveToUser(dir)
	}
	if b.dirs["memory"] == "" || b.dirs["cpuacct"] == "" {
		return errors.New("the memory or cpuacct controller is missing")
	}
	set := func(file string, value int) error {
		return os.WriteFile(filepath.Join(b.dirs["memory"], file), []byte(strconv.Itoa(value)), 0)
	}
	return errors.Join(set("memory.limit_in_bytes", memoryMB<<20), set("memory.swappiness", 0))
}

// Hold makes a daemon that has not been started run in the box, with all that it starts.
func (b *Box) Hold(d *Daemon) {
	var script strings.Builder
	for _, dir := range b.dirs {
		fmt.Fprintf(&script, "echo $$ >'%s/cgroup.procs' && ", dir)
	}
	d.Command.Args = append([]string{"sh", "-c", script.String() + `exec "$@"`, "sh"}, d.Command.Args...)
	d.Command.Path = "/bin/sh"
}

// CPU returns the processor time of all that has run in the box.
func (b *Box) CPU() (time.Duration, error) {
	text, err := os.ReadFile(filepath.Join(b.dirs["cpuacct"], "cpuacct.usage"))
	if err != nil {
		return 0, err
	}
	return time.ParseDuration(strings.TrimSpace(string(text)) + "ns")
}

// UsedMB returns the anonymous memory in the box.
func (b *Box) UsedMB() (float64, error) {
	text, err := os.ReadFile(filepath.Join(b.dirs["memory"], "memory.stat"))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(text), "\ntotal_rss ")
	var used float64
	_, err = fmt.Sscan(rest, &used)
	return used / (1 << 20), err
}

// Remove kills what is in the box, and removes it with the cgroups that were made in it.
func (b *Box) Remove() (err error) {
	Poll(func() bool {
		err = nil
		for _, dir := range b.dirs {
			err = errors.Join(err, removeCgroup(dir))
		}
		return err == nil
	})
	return err
}

func removeCgroup(dir string) error {
	members, err := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for member := range strings.FieldsSeq(string(members)) {
		pid, _ := strconv.Atoi(member)
		if pid > 0 { // zero is a process that this namespace cannot see
			_ = syscall.Kill(pid, syscall.SIGKILL) // It may have ended.
		}
	}
	entries, _ := os.ReadDir(dir) // Whatever is missed keeps the directory from being removed.
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, removeCgroup(filepath.Join(dir, entry.Name())))
		}
	}
	return errors.Join(err, os.Remove(dir))
}
