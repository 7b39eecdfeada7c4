package scheduler

import (
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
)

// Container is resources granted to an application on a node. Its exported fields, but for ID, are read-only.
type Container struct {
	// ID is the caller's to set. The scheduler only copies it into the preemption ledger.
	ID ids.Container

	App       *App
	Node      *Node
	RequestID int64
	StartMs   int64
	Priority  int32
	Locality  Level
	AM        bool
	// Extra marks one that runs on lent memory.
	Extra bool

	strict, growing bool
	inApp, inNode   int32
	shape           *shape
	acct            *account // nil once released
	askedIn         *partition
	markedBy        *hold
	expected        Expectation
}

// ContainerSpec describes a container that a node reports as already running.
type ContainerSpec struct {
	Size      resource.Vector
	RequestID int64
	StartMs   int64
	Priority  int32
	AM, Extra bool
}

// Size returns the container's resources. The vector never changes, and containers of one size often share it.
func (c *Container) Size() *resource.Vector { return &c.shape.size }

// Growing reports whether an increase that Resize asked for is still waiting, or a promotion.
func (c *Container) Growing() bool { return c.App.asks[c.growthKey()] != nil }

// Adopt accounts for a container that was granted before a restart. No limit applies.
func (s *Scheduler) Adopt(a *App, n *Node, spec ContainerSpec) *Container {
	c := s.NewContainer()
	*c = Container{
		App: a, Node: n, RequestID: spec.RequestID, StartMs: spec.StartMs, Priority: spec.Priority,
		Locality: OffSwitch, AM: spec.AM, shape: s.shapeOf(spec.Size), askedIn: n.part,
		Extra: spec.Extra && !spec.AM,
	}
	s.book(c)
	s.lender.claim(c)
	s.changed()
	return c
}

// book enters a container in the lists and accounts of its application and node.
func (s *Scheduler) book(c *Container) {
	a, n := c.App, c.Node
	c.acct, c.inApp, c.inNode = a.account(n.part), int32(len(a.containers)), int32(len(n.containers))
	a.containers, n.containers = append(a.containers, c), append(n.containers, c)
	if c.AM {
		n.masters = append(n.masters, c)
	}
	if c.Extra {
		s.lender.chargeExtra(c, 1)
	} else {
		s.occupy(c)
	}
	if n.loans != nil {
		s.lender.countOnNode(c)
	}
}

// occupy gives a container its regular room.
func (s *Scheduler) occupy(c *Container) {
	n := c.Node
	s.charge(c.acct, c.shape, 1, 0, 0)
	c.shape.addTo(&n.free, -1)
	n.turn = s.nextSeq()
	s.placer.reindexNode(n)
}

// chargeFor adds a container to its accounts, or takes it away.
func (s *Scheduler) chargeFor(c *Container, sign int64) {
	if c.Extra {
		s.lender.chargeExtra(c, sign)
	} else {
		s.charge(c.acct, c.shape, sign, 0, 0)
	}
}

// recharge moves a container's usage to the partition that its node is now in.
func (s *Scheduler) recharge(c *Container) {
	if c.acct.part != c.Node.part {
		s.stopGrowing(c)
		s.chargeFor(c, -1)
		c.acct = c.App.account(c.Node.part)
		s.chargeFor(c, 1)
		s.lender.claim(c)
	}
}

// Release frees a container's resources. Releasing it again does nothing.
func (s *Scheduler) Release(c *Container) {
	if c.acct != nil {
		s.pacer.creditPace(c)
		s.unbook(c)
		s.changed()
	}
}

func (s *Scheduler) unbook(c *Container) {
	a, n := c.App, c.Node
	s.stopGrowing(c)
	s.preemption.unmark(c)
	a.containers = swapOut(a.containers, c, func(c *Container) *int32 { return &c.inApp })
	n.containers = swapOut(n.containers, c, func(c *Container) *int32 { return &c.inNode })
	if c.AM {
		n.masters = without(n.masters, c)
	}
	s.chargeFor(c, -1)
	s.forecaster.countLive(c, -1)
	c.acct = nil
	if n.loans != nil {
		n.loans.expected.add(&c.expected, -1)
		s.lender.touchNode(n)
	}
	if !c.Extra {
		c.shape.addTo(&n.free, 1)
		s.placer.noteFreed(n)
	}
}

// Requeue releases a container that its application never learnt of, and asks for another like it.
// The container may have been released already, by preemption.
func (s *Scheduler) Requeue(c *Container) {
	s.Release(c)
	a := c.App
	if a.stage != admitted || c.AM && a.master.waiting {
		return
	}
	k := a.askFor(askKey{priority: c.Priority, requestID: c.RequestID, am: c.AM})
	putBack := func(location string, strict bool) {
		wanted := int32(1)
		r := k.named[location]
		if r != nil {
			wanted, strict = r.count+1, r.strict
		}
		s.setRow(k, location, wanted, strict)
	}
	if c.Locality == NodeLocal {
		putBack(c.Node.spec.ID.Host, false)
	}
	if c.Locality != OffSwitch {
		putBack(c.Node.spec.Rack, c.strict && c.Locality == NodeLocal)
	}
	if k.count > 0 {
		s.setCount(k, k.count+1)
	} else {
		s.setTotal(k, a.account(c.askedIn), c.shape, 1, c.strict)
	}
	if c.AM {
		a.master.waiting, a.waits.starting = true, false
		s.admission.countWaitingMaster(a.queue, 1)
		s.admission.chargeMaster(a, s.traits.admitsMasters)
	}
	s.sleepers.wake(k)
	s.changed()
}

// Resize changes a container's size. A decrease applies at once. An increase waits like an ask for the
// difference on the container's node, and is reported in Decisions.Grown.
func (s *Scheduler) Resize(c *Container, size resource.Vector) error {
	a := c.App
	if c.acct == nil || a.stage != admitted {
		return refuse(InvalidSize, "the container is no longer running")
	}
	if c.Extra {
		return refuse(InvalidSize, "a container cannot be resized while it runs on lent memory")
	}
	most := s.MaxAllocation(a.queue)
	if err := s.validate(a.queue, &Request{Location: Anywhere, Count: 1, Size: size}, &most); err != nil {
		return err
	}
	sh := s.normalize(size, &most)
	if s.cfg.MemoryOnly {
		size, size[resource.VCores] = sh.size, c.shape.size[resource.VCores]
		sh = s.shapeOf(size)
	}
	switch {
	case sh.size.FitsIn(c.shape.size):
		s.stopGrowing(c)
		s.reshape(c, sh)
	case c.shape.size.FitsIn(sh.size):
		c.growing = true
		s.setTotal(a.askFor(c.growthKey()), c.acct, s.shapeOf(sh.size.Sub(c.shape.size)), 1, false)
	default:
		return refuse(InvalidSize, "a container cannot grow in one resource type and shrink in another")
	}
	s.changed()
	return nil
}

// growthKey is the key of the ask for more room for a container, which for an extra one is its claim.
func (c *Container) growthKey() askKey {
	if c.Extra {
		return askKey{priority: c.Priority, requestID: claimID, grows: c}
	}
	return askKey{priority: c.Priority, requestID: c.RequestID, grows: c}
}

func (s *Scheduler) stopGrowing(c *Container) {
	if !c.growing {
		return
	}
	c.growing = false
	k := c.App.asks[c.growthKey()]
	if k != nil {
		s.dropAsk(k)
	}
}

func (s *Scheduler) reshape(c *Container, sh *shape) {
	if c.markedBy != nil {
		s.holds.dropHold(c.markedBy)
	}
	s.charge(c.acct, c.shape, -1, 0, 0)
	s.charge(c.acct, sh, 1, 0, 0)
	c.Node.free = c.Node.free.Add(c.shape.size).Sub(sh.size)
	// What was measured at the old size says nothing of the new one.
	s.forecaster.countLive(c, -1)
	c.shape, c.expected = sh, Expectation{CountsMB: c.expected.CountsMB, MarginMB: c.expected.MarginMB}
	if c.Node.loans != nil {
		s.lender.countOnNode(c)
	}
	s.placer.noteFreed(c.Node)
}
