package scheduler

import (
	"slices"

	"github.com/clew-project/clew/internal/core/resource"
)

// partition is the nodes that share a label, or those that have none.
type partition struct {
	name               string
	index              int
	exclusive, removed bool
	stale              bool // its quotas must be worked out again
	calc               calculator
	smallest           *shape

	nodeCount int
	largest   resource.Vector // in each dimension
	shrunk    bool            // largest may be too large
	closed    []*Node
	nodes     index[*Node] // the open ones that have room
	freed     []*Node      // those whose room has grown since the last pass
	unfit     []bound      // needs found to fit no node since room last grew

	holds        []*hold
	reservations int
	redeemDue    bool // room has grown since the holds were last tried
	// sleepers counts the asks that fit only nodes that they may not use.
	// delayed holds those of them that will take more later.
	sleepers int
	delayed  map[*ask]struct{}
	anywhere place // watched by the sleepers that room on any node wakes

	underCount int // queues with room left in their guarantee
	paced      []*account

	loans partitionLoans
}

// Label is a named partition.
type Label struct {
	Name      string
	Exclusive bool
}

func (s *Scheduler) addPartition(name string, exclusive bool) *partition {
	p := &partition{name: name, index: len(s.partitions), exclusive: exclusive}
	p.smallest = s.shapeOf(s.cfg.MinAllocation)
	p.calc.minimum, p.calc.types, p.calc.dims = s.cfg.MinAllocation, len(s.cfg.Types), len(s.cfg.Types)
	if s.cfg.MemoryOnly {
		p.calc.dims = 1
	}
	p.delayed = map[*ask]struct{}{}
	s.partitions, s.byLabel[name] = append(s.partitions, p), p
	if s.root != nil {
		for q := range s.Queues() {
			q.openAccount(p)
		}
	}
	return p
}

// partition returns the partition of a label, or nil. Only Capacity has any but the default one.
func (s *Scheduler) partition(label string) *partition {
	if label == "" {
		return s.home
	}
	p := s.byLabel[label]
	if p != nil && !p.removed && s.traits.hasPartitions {
		return p
	}
	return nil
}

// SetLabel adds a label, or changes whether it is exclusive.
func (s *Scheduler) SetLabel(name string, exclusive bool) {
	if name == "" {
		return
	}
	p := s.byLabel[name]
	if p == nil {
		p = s.addPartition(name, exclusive)
	}
	p.exclusive, p.removed = exclusive, false
	s.relabel(p)
}

// RemoveLabel removes a label that no queue names. Its nodes return to the default partition.
func (s *Scheduler) RemoveLabel(name string) error {
	p := s.byLabel[name]
	if p == nil || p == s.home || p.removed {
		return refuse(InvalidLabel, "node label %q does not exist", name)
	}
	for q := range s.Queues() {
		if slices.Contains(q.cfg.Labels, name) {
			return refuse(InvalidLabel, "cannot remove node label %q: queue %s uses it", name, q.path)
		}
	}
	p.removed = true
	s.relabel(p)
	return nil
}

func (s *Scheduler) relabel(changed *partition) {
	s.shared = nil
	for _, p := range s.partitions {
		if p.takesGuests() && s.traits.hasPartitions {
			s.shared, s.modes = append(s.shared, p), modeCount
		}
	}
	for _, n := range s.nodes {
		if n.spec.Label == changed.name {
			s.UpdateNode(n, n.spec)
		}
	}
	s.invalidatePartition(changed)
}

func (p *partition) takesGuests() bool { return !p.exclusive && !p.removed }

// Labels returns the labels in the order they were added.
func (s *Scheduler) Labels() []Label {
	var labels []Label
	for _, p := range s.partitions[1:] {
		if !p.removed {
			labels = append(labels, Label{p.name, p.exclusive})
		}
	}
	return labels
}

// Total returns the resources of all nodes.
func (s *Scheduler) Total() (total resource.Vector) {
	for _, p := range s.partitions {
		total.AddTimes(&p.calc.total, 1)
	}
	return total
}

// invalidate notes a change to the queues. Many in a batch cost one recalculation.
func (s *Scheduler) invalidate() {
	for _, p := range s.partitions {
		s.invalidatePartition(p)
	}
}

// invalidatePartition notes a change to one partition's size.
func (s *Scheduler) invalidatePartition(p *partition) {
	s.stale, p.stale = true, true
	clear(s.windows.easesMs)
	s.changed()
}

// refresh brings quotas and indexes up to date. Everything that reads either calls it first.
func (s *Scheduler) refresh() {
	if s.stale {
		s.stale = false
		s.recalculate()
	}
	if len(s.placer.freedIn) > 0 {
		for _, p := range s.placer.freedIn {
			s.placer.absorbFreed(p)
		}
		s.placer.freedIn = s.placer.freedIn[:0]
	}
	s.indexer.reindex()
}

func (s *Scheduler) recalculate() {
	var stale []*partition
	for _, p := range s.partitions {
		s.sleepers.wakeDelayed(p)
		if p.stale {
			p.stale, stale = false, append(stale, p)
			p.calc.minimum = s.cfg.MinAllocation
			s.findLargest(p)
			s.tree.setQuotas(p)
		}
	}
	for q := range s.Queues() {
		for _, p := range stale {
			acct := q.accounts.in(p)
			s.indexer.touch(acct)
			_, configured := acct.configured()
			if !configured {
				acct.am.base = nothing // no review of the AM limit comes here
			}
		}
		if q.leaf {
			s.recalculateLeaf(q)
		}
	}
}

func (s *Scheduler) recalculateLeaf(q *Queue) {
	for _, a := range q.apps {
		s.indexer.touchApp(a)
		for acct := range a.accounts.all {
			s.indexer.touch(acct.parent)
		}
	}
	s.policy.quotasChanged(q)
}

func (s *Scheduler) findLargest(p *partition) {
	if !p.shrunk {
		return
	}
	p.shrunk, p.largest = false, resource.Vector{}
	for _, n := range s.nodes {
		if n.part == p {
			p.largest = p.largest.Max(n.spec.Total)
		}
	}
}
