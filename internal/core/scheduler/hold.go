package scheduler

import (
	"slices"

	"github.com/clew-project/clew/internal/core/resource"
)

// holdKeeper makes and drops holds, and turns them into containers when their room has come.
type holdKeeper struct {
	*Scheduler
	unreserved []*ask // asks that found no node to reserve since the last sweep
}

// hold keeps room on a node for one container of an ask, and counts against the ask's queue and user as if
// it were granted. A reservation waits for the room to come free; a preemption names the victims that will make it.
type hold struct {
	ask   *ask
	node  *Node
	shape *shape
	plan  *plan // nil for a reservation
}

// canReserve bounds reservations to a tenth of a partition's nodes, or two.
func (p *partition) canReserve() bool { return p.reservations < max(2, p.nodeCount/10) }

// reserveNode holds the node that is nearest to having room for an ask, and reports whether it found one.
func (hk *holdKeeper) reserveNode(k *ask) bool {
	suits := func(n *Node) bool { return len(n.holds) == 0 && n.couldFit(k) }
	n := hk.placer.find(&nodeSearch{k, k.acct.part, bound{}, suits}, OffSwitch)
	if n == nil {
		return false
	}
	hk.addHold(k, n, nil)
	return true
}

// giveUpReserving keeps an ask from trying again before the next sweep.
func (hk *holdKeeper) giveUpReserving(k *ask) {
	k.noReserve = true
	hk.unreserved = append(hk.unreserved, k)
	hk.indexer.touchApp(k.app)
}

// couldFit reports whether an ask would fit once the node's tasks have ended. Masters are not waited for,
// since they may be waiting for this very ask.
func (n *Node) couldFit(k *ask) bool {
	if !k.shape.fits(&n.spec.Total) {
		return false
	}
	staying := n.heldByMasters()
	if k.grows != nil && k.grows.Node == n && !k.grows.AM && !k.isClaim() {
		k.grows.shape.addTo(&staying, 1)
	}
	return k.shape.short(&staying, &n.spec.Total) < 0
}

func (n *Node) heldByMasters() (held resource.Vector) {
	for _, c := range n.masters {
		c.shape.addTo(&held, 1)
	}
	return held
}

func (hk *holdKeeper) addHold(k *ask, n *Node, plan *plan) *hold {
	h, p := &hold{k, n, k.shape, plan}, n.part
	k.holds, n.holds, p.holds = append(k.holds, h), append(n.holds, h), append(p.holds, h)
	if plan == nil {
		p.reservations++
	}
	hk.charge(k.acct, h.shape, 0, 1, 0)
	h.shape.addTo(&n.free, -1)
	hk.placer.reindexNode(n)
	hk.sleepers.passOnRoom(k, false)
	return h
}

func (hk *holdKeeper) dropHold(h *hold) {
	k, n, p := h.ask, h.node, h.node.part
	k.holds, n.holds, p.holds = without(k.holds, h), without(n.holds, h), without(p.holds, h)
	if h.plan == nil {
		p.reservations--
	}
	hk.charge(k.acct, h.shape, 0, -1, 0)
	h.shape.addTo(&n.free, 1)
	hk.placer.noteFreed(n)
	for h.plan != nil && len(h.plan.victims) > 0 {
		hk.preemption.unmark(h.plan.victims[0])
	}
}

// dropHolds drops the newest holds of a list until keep are left.
func (hk *holdKeeper) dropHolds(list *[]*hold, keep int) {
	for len(*list) > keep {
		hk.dropHold((*list)[len(*list)-1])
	}
}

// dropUnwantedHolds drops the holds on nodes that an ask no longer accepts.
func (hk *holdKeeper) dropUnwantedHolds(k *ask) {
	for i := len(k.holds) - 1; i >= 0; i-- {
		_, ok := k.accepts(k.holds[i].node)
		if !ok {
			hk.dropHold(k.holds[i])
		}
	}
}

// reopenReservations lets go of every reservation, for the pass that follows to make anew. That is how one
// moves to a node with more room, yields to an ask that now ranks ahead, and ends when nothing competes with it.
func (hk *holdKeeper) reopenReservations() {
	for _, p := range hk.partitions {
		hk.redeemHolds(p)
		hk.dropReservations(p)
	}
	for _, k := range hk.unreserved {
		k.noReserve = false
		if k.count > 0 {
			hk.sleepers.wake(k)
			hk.indexer.touchApp(k.app)
		}
	}
	hk.unreserved = truncate(hk.unreserved)
	hk.refresh()
}

func (hk *holdKeeper) dropReservations(p *partition) {
	for i := len(p.holds) - 1; p.reservations > 0; i-- {
		if p.holds[i].plan == nil {
			hk.dropHold(p.holds[i])
		}
	}
}

// redeemHolds grants the holds whose room has come, on their own node or on any other.
func (hk *holdKeeper) redeemHolds(p *partition) {
	hk.refresh()
	if !p.redeemDue || hk.paused {
		return
	}
	for _, h := range slices.Clone(p.holds) {
		if !slices.Contains(h.node.holds, h) {
			continue // an earlier grant met its ask
		}
		if h.plan != nil {
			hk.preemption.unmarkNeedless(h)
			if !hk.limits.allowHold(h, nil) {
				continue
			}
		}
		room := p.room()
		if h.hasRoom(nil) {
			hk.redeem(h, h.node)
		} else if h.shape.need.within(&room) {
			n := hk.placer.findRoom(h.ask, p, OffSwitch)
			if n != nil {
				hk.redeem(h, n)
			}
		}
	}
	p.redeemDue = false
}

// hasRoom reports whether the hold's container fits its node if the given containers go. Room that the
// node's other holds count on is not taken.
func (h *hold) hasRoom(going []*Container) bool {
	free := h.node.free
	if slices.Contains(h.node.holds, h) {
		h.shape.addTo(&free, 1)
	}
	for _, c := range going {
		c.shape.addTo(&free, 1)
	}
	for _, other := range h.node.holds {
		if other != h {
			free = free.Add(other.plan.frees().Min(other.shape.size))
		}
	}
	return h.shape.fits(&free)
}

// redeem turns a hold into a container, unless it is a reservation and a limit has tightened since it was made.
func (hk *holdKeeper) redeem(h *hold, n *Node) {
	hk.dropHold(h)
	hk.refresh()
	k := h.ask
	if h.plan != nil || hk.limits.blocker(k, k.acct, respectExclusivity) == nil {
		hk.grant(k, n)
		hk.refresh()
	}
}
