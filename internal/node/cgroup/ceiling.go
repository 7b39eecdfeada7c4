package cgroup

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
)

// checkLending says why a tree, of which probe is a group, cannot keep extra containers from harming the others.
func checkLending(probe *Group) error {
	switch {
	case probe.CPU == "":
		return errors.New("its cgroup has no cpu controller")
	case probe.V2:
		return nil
	case readNumber(probe.Memory, "memory.use_hierarchy") != 1:
		return errors.New("its cgroup has memory.use_hierarchy off")
	case readTable(probe.Memory, "memory.oom_control")["oom_kill_disable"] != 0:
		return errors.New("its cgroup has the kernel's OOM killer off")
	case !slices.Contains(read(probe.Memory, "memory.oom_control"), "oom_kill"):
		return errors.New("its kernel is older than 4.13, and does not say what it has killed")
	}
	return nil
}

// CheckLending returns nil if the tree has all that extra containers need, or else what it lacks.
func (t *Tree) CheckLending() error { return t.unfitToLend }

// Holds reports whether a group, which may be nil or of an earlier NodeManager, is in the tree.
func (t *Tree) Holds(g *Group) bool { return g != nil && filepath.Dir(g.Memory) == t.parent.Memory }

// SetCeiling limits the memory of all containers together. It returns once the kernel has dropped enough of their
// cache. If that cannot be done, version 1 fails, and version 2 kills.
func (t *Tree) SetCeiling(bytes int64) error {
	if t.parent.V2 {
		return write(t.parent.Memory, "memory.max", bytes)
	}
	return write(t.parent.Memory, "memory.limit_in_bytes", bytes)
}

// LiftCeiling undoes SetCeiling, also that of an earlier NodeManager.
func (t *Tree) LiftCeiling() error {
	file, unlimited := "memory.limit_in_bytes", "-1"
	if t.parent.V2 {
		file, unlimited = "memory.max", "max"
	}
	err := writeText(t.parent.Memory, file, unlimited)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// ReachedCeiling reports whether the containers have ever come up against a ceiling of version 1.
func (t *Tree) ReachedCeiling() bool { return readNumber(t.parent.Memory, "memory.failcnt") > 0 }

// WatchShortage calls notify each time that the kernel is about to kill because the tree, or a group around it, is out
// of memory. The tree must hold a group. It does nothing under version 2, which needs no watcher: that kills a whole
// group, and records whose limit was the cause.
func (t *Tree) WatchShortage(notify func()) (io.Closer, error) {
	if t.parent.V2 {
		return io.NopCloser(nil), nil
	}
	return watchOutOfMemory(t.parent.Memory, notify)
}
