package scheduler

import "github.com/clew-project/clew/internal/core/resource"

// Offer is what a node says that it can lend.
type Offer struct {
	// Lends is false while it takes no more extra containers.
	Lends bool
	// LineMB is the use above which it evicts, and UsedMB its use now.
	LineMB, UsedMB int64
	// BusyVCores is what its containers' CPU comes to.
	BusyVCores int64
}

// nodeLoans is a node's part in lending. A node has one from its first Offer or extra container.
type nodeLoans struct {
	offer Offer
	// unownedMB is the use that no container accounts for, such as files that ended ones left in memory.
	unownedMB int64
	would     WouldHold

	expected expectedSum // of its containers
	extra    tally
	// What the partition's sums now include for this node.
	inLendableMB, inStretchMB int64
	entry                     entry[*Node]
	dirty                     bool
}

// partitionLoans is a partition's part in lending.
type partitionLoans struct {
	nodes index[*Node] // those with memory to lend, the roomiest first
	// stretchMB is how far beyond their sizes the nodes would be filled if all of lendableMB were lent.
	lendableMB, stretchMB int64
}

// Offer takes a node's word on lending, after Measure has taken its containers' figures.
func (s *Scheduler) Offer(n *Node, offer Offer) {
	if s.cfg.Reclaim.Mode == ReclaimOff {
		offer = Offer{}
	}
	if offer == (Offer{}) && (n.loans == nil || n.loans.offer == offer) {
		return
	}
	loans := s.lender.loansOf(n)
	loans.offer, loans.unownedMB, loans.expected = offer, offer.UsedMB, expectedSum{}
	for _, c := range n.containers {
		c.expect()
		loans.expected.add(&c.expected, 1)
		loans.unownedMB -= int64(c.expected.NowMB)
	}
	loans.unownedMB = max(loans.unownedMB, 0)
	s.lender.touchNode(n)
	s.observer.checkEvictions(n)
}

// loansOf gives a node its part in lending on first use. It lends nothing before its next Offer.
func (ld *lender) loansOf(n *Node) *nodeLoans {
	if n.loans == nil {
		n.loans = &nodeLoans{}
		n.loans.entry.item = n
	}
	return n.loans
}

// countOnNode enters a new or resized container in the sum of a node that takes part in lending.
func (ld *lender) countOnNode(c *Container) {
	e, loans := &c.expected, c.Node.loans
	loans.expected.add(e, -1)
	e.CountsMB, e.MarginMB = int32(min(c.shape.size[resource.Memory], maxCountedMB)), 0
	if ld.isOn() { // otherwise the next Offer is soon enough
		c.expect()
	}
	loans.expected.add(e, 1)
	ld.touchNode(c.Node)
}

// Both of the lender's indexes use a bound in a way of their own, since custom resources are never lent: memory is
// real use, and custom is the size in MB.
func loanBound(useMB, sizeMB, vcores int64) bound {
	return bound{memory: useMB, vcores: vcores, custom: sizeMB}
}

// lendable returns what a node could lend now, as a loanBound.
func (s *Scheduler) lendable(n *Node) bound {
	if n.loans == nil || !n.loans.offer.Lends || !n.open || s.cfg.Reclaim.Mode == ReclaimOff {
		return bound{}
	}
	return s.idleRoom(n)
}

// idleRoom is what a node that takes part in lending could lend, whether or not it has paused.
func (s *Scheduler) idleRoom(n *Node) bound {
	loans := n.loans
	// Extra containers keep to what is above the node's size, so that no regular grant can break the factor.
	total := &n.spec.Total
	beyond := func(d int) int64 {
		return int64(float64(total[d])*(s.cfg.Reclaim.MaxFactor-1)) - loans.extra.size[d]
	}
	useMB := min(loans.offer.LineMB, total[resource.Memory]) - loans.unownedMB - loans.expected.memoryMB()
	sizeMB := beyond(resource.Memory)
	if useMB <= 0 || sizeMB <= 0 {
		return bound{}
	}
	vcores := min(beyond(resource.VCores), total[resource.VCores]-loans.offer.BusyVCores)
	return loanBound(useMB, sizeMB, max(vcores, 0))
}

func (ld *lender) touchNode(n *Node) {
	if n.loans != nil && !n.loans.dirty {
		n.loans.dirty = true
		ld.dirtyNodes = append(ld.dirtyNodes, n)
	}
}

// reindexNode brings a node's entry, and its part of the partition's sums, up to date.
func (ld *lender) reindexNode(n *Node) {
	loans, room := n.loans, ld.lendable(n)
	lendableMB := min(room.memory, room.custom)
	var beyondMB int64 // what could be lent beyond the node's unallocated memory
	if lendableMB > 0 {
		beyondMB = max(lendableMB-max(n.free[resource.Memory]+n.Held()[resource.Memory], 0), 0)
	}
	n.enterSums(lendableMB, loans.extra.size[resource.Memory]+beyondMB)
	if lendableMB == 0 || !ld.isOn() {
		n.part.loans.nodes.remove(&loans.entry)
		return
	}
	room = room.negated()
	n.part.loans.nodes.put(&loans.entry, &rank{first: -float64(lendableMB), seq: n.turn}, &room)
}

func (n *Node) enterSums(lendableMB, stretchMB int64) {
	sums, loans := &n.part.loans, n.loans
	sums.lendableMB += lendableMB - loans.inLendableMB
	sums.stretchMB += stretchMB - loans.inStretchMB
	loans.inLendableMB, loans.inStretchMB = lendableMB, stretchMB
}

// unindexLoans takes a node out of its partition's index and sums.
func (n *Node) unindexLoans() {
	if n.loans != nil {
		n.part.loans.nodes.remove(&n.loans.entry)
		n.enterSums(0, 0)
	}
}
