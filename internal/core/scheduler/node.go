package scheduler

import (
	"cmp"
	"slices"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
)

// NodeSpec describes a node. A label that the scheduler does not know puts it in the default partition.
type NodeSpec struct {
	ID          ids.Node
	Rack, Label string
	Total       resource.Vector
}

// Node is a machine that containers can be placed on.
type Node struct {
	// Slot is the caller's to set: its own number for the node. The scheduler does not read it.
	Slot int

	entry entry[*Node]
	// free is the total less what is allocated and held. It can be negative.
	free       resource.Vector
	part       *partition
	open       bool
	freed      bool  // listed in part.freed
	turn       int64 // when it last got a container; equally loaded nodes take turns
	spec       NodeSpec
	host, rack *place
	containers []*Container
	masters    []*Container // those of them that are ApplicationMasters
	holds      []*hold
	loans      *nodeLoans
	position   int32 // in Scheduler.nodes
	allowance  int   // see CloseAfter
}

// Spec returns the node's description.
func (n *Node) Spec() NodeSpec { return n.spec }

// Partition returns the name of the node's partition.
func (n *Node) Partition() string { return n.part.name }

// Open reports whether the node takes new containers.
func (n *Node) Open() bool { return n.open }

// CouldRunMaster reports whether the node would take an application's master if it were empty.
func (n *Node) CouldRunMaster(a *App) bool {
	if !n.open || !a.master.waiting || n.part != a.master.part {
		return false
	}
	fits := func(k *ask) bool { return k.shape.fits(&n.spec.Total) }
	return slices.ContainsFunc(a.accounts.in(n.part).asks, fits)
}

// CloseAfter has a node closed once it has been given so many more containers. Zero is no limit.
func (s *Scheduler) CloseAfter(n *Node, containers int) { n.allowance = containers }

// Allocated returns what the node's regular containers hold.
func (n *Node) Allocated() resource.Vector { return n.spec.Total.Sub(n.free).Sub(n.Held()) }

// Held returns the room kept on the node for asks that do not fit yet.
func (n *Node) Held() (held resource.Vector) {
	for _, h := range n.holds {
		h.shape.addTo(&held, 1)
	}
	return held
}

// Containers returns the node's containers. The slice is the scheduler's own, and changes with each release.
func (n *Node) Containers() []*Container { return n.containers }

// AddNode adds an open node.
func (s *Scheduler) AddNode(spec NodeSpec) *Node {
	n := &Node{spec: spec, free: spec.Total, open: true, turn: s.nextSeq(), position: int32(len(s.nodes))}
	n.entry.item = n
	s.nodes = append(s.nodes, n)
	s.attach(n)
	return n
}

// UpdateNode changes a node's size, rack or label. Its containers follow it to the new partition.
func (s *Scheduler) UpdateNode(n *Node, spec NodeSpec) {
	if spec == n.spec && s.partitionOf(spec) == n.part {
		return // the preemptions under way there go on
	}
	s.detach(n)
	n.free = n.free.Add(spec.Total).Sub(n.spec.Total)
	n.spec = spec
	s.attach(n)
	for _, c := range n.containers {
		s.recharge(c)
	}
}

// SetNodeOpen says whether a node takes new containers. A closed node still counts in the totals.
func (s *Scheduler) SetNodeOpen(n *Node, open bool) {
	if n.open == open {
		return
	}
	n.open = open
	n.listIfClosed()
	s.lender.touchNode(n)
	s.holds.dropHolds(&n.holds, 0)
	s.placer.roomGrew(n)
	s.sleepers.wakeDelayed(n.part)
}

// useAllowance follows the grant of a container.
func (s *Scheduler) useAllowance(n *Node) {
	if n.allowance == 1 {
		s.SetNodeOpen(n, false)
	}
	n.allowance = max(n.allowance-1, 0)
}

// RemoveNode takes away a node whose containers have been released.
func (s *Scheduler) RemoveNode(n *Node) {
	if len(n.containers) > 0 {
		panic("scheduler: removing a node that has containers")
	}
	s.detach(n)
	n.open = false
	s.nodes = swapOut(s.nodes, n, func(m *Node) *int32 { return &m.position })
}

func (s *Scheduler) partitionOf(spec NodeSpec) *partition {
	return cmp.Or(s.partition(spec.Label), s.home)
}

func (s *Scheduler) attach(n *Node) {
	n.part = s.partitionOf(n.spec)
	n.part.nodeCount++
	n.listIfClosed()
	n.part.calc.total.AddTimes(&n.spec.Total, 1)
	n.part.largest = n.part.largest.Max(n.spec.Total)
	n.host, n.rack = s.placer.enter(n.spec.ID.Host, n), s.placer.enter(n.spec.Rack, n)
	s.placer.roomGrew(n)
	s.lender.touchNode(n)
	s.invalidatePartition(n.part)
}

func (s *Scheduler) detach(n *Node) {
	s.holds.dropHolds(&n.holds, 0)
	n.part.nodes.remove(&n.entry)
	n.unindexLoans()
	n.part.nodeCount--
	n.part.calc.total.AddTimes(&n.spec.Total, -1)
	n.part.shrunk = true
	n.freed = false
	n.part.freed, n.part.closed = without(n.part.freed, n), without(n.part.closed, n)
	s.placer.leave(n.host, n)
	s.placer.leave(n.rack, n)
	s.invalidatePartition(n.part)
}

func (n *Node) listIfClosed() {
	n.part.closed = without(n.part.closed, n)
	if !n.open {
		n.part.closed = append(n.part.closed, n)
	}
}
