package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/prometheus/procfs"
)

// daemonLeaf is where the NodeManager moves itself under version 2, which allows processes only in leaves.
const daemonLeaf = "clew-daemon"

// Tree is the cgroup that holds the groups of one NodeManager's containers. It exists only while it is needed, so
// that a NodeManager killed while idle leaves nothing behind.
type Tree struct {
	parent *Group
	cpus   float64
	// lender is the cgroup of another systemd unit, if the tree is in that.
	lender string
	// devicesBase is where the tree would go in the devices hierarchy of version 1.
	devicesBase string
	unfitToLend error

	mu     sync.Mutex
	exists bool
}

// Open returns a tree of the given name under this process's cgroup or its companion's, or says why there can be none.
// If cpus is not zero, all containers together get no more processors than that.
func Open(name string, cpus float64) (*Tree, error) {
	base, err := own()
	var lender string
	if err == nil && base.V2 {
		lender = companion(base.Memory)
		base, err = vacate(cmp.Or(lender, base.Memory), lender != "")
	}
	if err != nil {
		return nil, err
	}
	tree := &Tree{parent: base.child(name), cpus: cpus, lender: lender, devicesBase: base.Devices}
	tree.parent.Devices = "" // until ControlDevices
	defer tree.Prune()
	probe, err := tree.Create("probe", Limits{MemoryBytes: 1 << 30, VCores: 1})
	if err != nil {
		return nil, err
	}
	tree.unfitToLend = checkLending(probe)
	if probe.V2 {
		err = trySpawn(probe.Memory)
	}
	if err = errors.Join(err, probe.Remove()); err != nil {
		return nil, err
	}
	return tree, nil
}

// Version returns 1 or 2.
func (t *Tree) Version() int {
	if t.parent.V2 {
		return 2
	}
	return 1
}

// Create makes a container's group.
func (t *Tree) Create(name string, limits Limits) (*Group, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	group := t.parent.child(name)
	if _, err := os.Stat(t.parent.Memory); err != nil { // systemd removes a stopped unit's empty cgroups
		t.exists = false
	}
	err := t.ensure()
	if err == nil {
		err = group.make()
	}
	if err == nil {
		err = group.Limit(limits)
	}
	if err != nil {
		t.exists = false
		_ = group.Remove()
		return nil, err
	}
	return group, nil
}

func (t *Tree) ensure() error {
	if t.exists {
		return nil
	}
	if t.lender != "" { // its unit may have been restarted
		if _, err := vacate(t.lender, true); err != nil {
			return err
		}
	}
	err := t.parent.make()
	if err == nil && t.parent.V2 {
		err = delegate(t.parent)
	} else if err == nil {
		_ = write(t.parent.Memory, "memory.use_hierarchy", 1) // always on since Linux 5.11
	}
	if err == nil {
		err = t.parent.Limit(Limits{CPUs: t.cpus})
	}
	t.exists = err == nil
	return err
}

// Prune removes the tree if it holds no group.
func (t *Tree) Prune() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, dir := range t.parent.Dirs() {
		if syscall.Rmdir(dir) == nil {
			t.exists = false
		}
	}
}

// delegate lets the children of a version 2 group use its controllers.
func delegate(g *Group) error {
	controllers := "+memory"
	if g.CPU != "" {
		controllers += " +cpu"
	}
	return writeText(g.Memory, "cgroup.subtree_control", controllers)
}

// companion returns the cgroup of the unit NAME-containers.service for that of NAME.service, or "" if none runs.
//
// Before version 254, systemd starts a service in the unit's own cgroup. The kernel refuses that once the cgroup has
// children with limits, so a NodeManager could not be restarted above its containers. From 254 it is started in
// daemonLeaf, and keeps them.
func companion(dir string) string {
	stem, isService := strings.CutSuffix(dir, ".service")
	other := stem + "-containers.service"
	if _, err := os.Stat(other); err != nil || !isService {
		return ""
	}
	return other
}

// vacate makes a version 2 cgroup fit to have children, and returns it. Unless that is lent for the purpose, it
// changes nothing about one that it shares with other processes, such as a login session's.
func vacate(dir string, lent bool) (*Group, error) {
	if filepath.Base(dir) == daemonLeaf {
		dir = filepath.Dir(dir)
	}
	base := &Group{V2: true, Memory: dir}
	available := read(dir, "cgroup.controllers")
	if !slices.Contains(available, "memory") {
		return nil, fmt.Errorf("%s has no memory controller", dir)
	}
	if slices.Contains(available, "cpu") {
		base.CPU = dir
	}
	if enabled := read(dir, "cgroup.subtree_control"); slices.Contains(enabled, "memory") {
		if !slices.Contains(enabled, "cpu") {
			base.CPU = ""
		}
		return base, nil
	}
	self := strconv.Itoa(os.Getpid())
	members := read(dir, "cgroup.procs")
	if !lent && slices.ContainsFunc(members, func(pid string) bool { return pid != self }) {
		return nil, fmt.Errorf("%s is shared with other processes: give the NodeManager a cgroup of its own, as systemd's Delegate=yes does", dir)
	}
	leaf := base.child(daemonLeaf)
	if err := leaf.make(); err != nil {
		return nil, err
	}
	for _, pid := range members {
		if err := writeText(leaf.Memory, "cgroup.procs", pid); err != nil {
			return nil, err
		}
	}
	return base, delegate(base)
}

// own finds the directories of this process's cgroup.
func own() (*Group, error) {
	self, err := procfs.Self()
	if err != nil {
		return nil, errors.New("this system has no cgroups")
	}
	memberships, err := self.Cgroups()
	if err != nil {
		return nil, err
	}
	mounts, err := self.MountInfo()
	if err != nil {
		return nil, err
	}
	if memory := locate("memory", memberships, mounts); memory != "" {
		return &Group{
			Memory:  memory,
			CPU:     locate("cpu", memberships, mounts),
			Devices: locate("devices", memberships, mounts),
		}, nil
	}
	if unified := locate("", memberships, mounts); unified != "" {
		return &Group{V2: true, Memory: unified}, nil
	}
	return nil, errors.New("no cgroup file system with a memory controller is mounted")
}

// locate returns the directory for a version 1 controller, or for version 2 if the controller is empty.
func locate(controller string, memberships []procfs.Cgroup, mounts []*procfs.MountInfo) string {
	i := slices.IndexFunc(memberships, func(m procfs.Cgroup) bool {
		return slices.Contains(m.Controllers, controller) || controller == "" && m.HierarchyID == 0
	})
	if i < 0 {
		return ""
	}
	for _, mount := range mounts {
		_, has := mount.SuperOptions[controller]
		if mount.FSType == "cgroup" && has || mount.FSType == "cgroup2" && controller == "" {
			if below, err := filepath.Rel(mount.Root, memberships[i].Path); err == nil && !strings.HasPrefix(below, "..") {
				return filepath.Join(mount.MountPoint, below)
			}
		}
	}
	return ""
}

// OwnMemoryLimit returns the least of most and the memory limits on this process's cgroup and its ancestors.
func OwnMemoryLimit(most int64) int64 {
	group, err := own()
	if err != nil {
		return most
	}
	for dir := group.Memory; dir != "/"; dir = filepath.Dir(dir) {
		most = min(most, memoryLimit(dir))
	}
	return most
}
