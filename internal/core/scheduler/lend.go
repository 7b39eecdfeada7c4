package scheduler

import (
	"iter"

	"github.com/clew-project/clew/internal/core/evict"
	"github.com/clew-project/clew/internal/core/resource"
)

// lender gives extra containers to the asks that a pass has left unmet. It has two indexes of its own, which are
// kept only while lending is on: the nodes with memory to lend, and the accounts that could use it.
type lender struct {
	*Scheduler
	dirtyApps  []*App
	dirtyNodes []*Node
	overfull   []*account // see keepMaximums
}

func (ld *lender) isOn() bool { return ld.cfg.Reclaim.Mode == ReclaimOn }

func (ld *lender) touchApp(a *App) {
	if !a.loansDirty && ld.isOn() {
		a.loansDirty = true
		ld.dirtyApps = append(ld.dirtyApps, a)
	}
}

// refresh brings the indexes up to date. They depend on nothing but the present state, so it may run at any time.
func (ld *lender) refresh() {
	for _, n := range ld.dirtyNodes {
		n.loans.dirty = false
		ld.reindexNode(n)
	}
	for _, a := range ld.dirtyApps {
		a.loansDirty = false
		if !a.removed {
			ld.reindexApp(a)
		}
	}
	ld.dirtyNodes, ld.dirtyApps = truncate(ld.dirtyNodes), truncate(ld.dirtyApps)
}

// hasMaster reports whether an attempt has its master's container, or needs none.
func (a *App) hasMaster() bool { return a.stage == admitted && !a.master.waiting }

// mayBorrow reports whether an application is of those that get extra containers.
func (a *App) mayBorrow() bool {
	queue := &a.queue.cfg.Reclaim
	return !a.spec.NoLending && !queue.OptOut && queue.admits(a.spec.Type)
}

// isLendable reports whether an extra container could meet an ask. Only memory and vcores are lent.
func (k *ask) isLendable() bool {
	return !k.am && k.grows == nil && k.shape.need.custom == 0 && k.shape.fits(&k.acct.part.largest)
}

// asksToLendTo yields, in order, the asks of an application's account that may get an extra container now.
// As in a pass, later ones wait behind an earlier one unless that is confined to certain nodes.
func (acct *account) asksToLendTo() iter.Seq[*ask] {
	return func(yield func(*ask) bool) {
		if !acct.app.hasMaster() || acct.unmet() == 0 || !acct.app.mayBorrow() {
			return
		}
		left := lookAhead
		for k := range acct.unmetAsks() {
			if k.isLendable() && !k.isAboutToBeMet() && (!yield(k) || !k.strict) {
				return
			}
			left--
			if left == 0 {
				return
			}
		}
	}
}

// isAboutToBeMet reports whether an ask only waits for locality, or for preemptions that are under way.
func (k *ask) isAboutToBeMet() bool {
	return k.delayedUntilMs != 0 || int(k.count) == len(k.holds) && k.holds[len(k.holds)-1].plan != nil
}

// loanNeed returns what one extra container for an ask takes of a node, as a loanBound.
func (k *ask) loanNeed() bound {
	sizeMB := k.shape.size[resource.Memory]
	useMB := k.app.forecast(LikeKey{SizeMB: sizeMB, Priority: k.priority}).usualMB
	return loanBound(max(useMB, evict.LeastRoomMB(sizeMB), 1), max(sizeMB, 1), k.shape.need.vcores)
}

func (ld *lender) reindexApp(a *App) {
	r := ld.appRank(a)
	for acct := range a.accounts.all {
		need := noBound
		for k := range acct.asksToLendTo() {
			need.lower(new(k.loanNeed()))
		}
		waits := a.stage == admitted && a.master.waiting && a.master.part == acct.part
		ld.indexApp(acct, &r, &need, waits)
	}
}

// unindexApp is for an application that leaves its queue.
func (ld *lender) unindexApp(a *App) {
	for acct := range a.accounts.all {
		if acct.lending != nil {
			ld.indexApp(acct, &rank{}, new(noBound), false)
		}
	}
}

func (ld *lender) indexApp(acct *account, r *rank, need *bound, masterWaits bool) {
	masters, own := &acct.leaf().openLoans().masters, &acct.openLoans().masterEntry
	if masterWaits {
		masters.put(own, r, &bound{})
	} else {
		masters.remove(own)
	}
	for ; acct.parent != nil; acct = acct.parent {
		above, own := acct.parent.openLoans(), &acct.openLoans().entry
		if need.memory == noBound.memory {
			above.ready.remove(own)
		} else {
			above.ready.put(own, r, need)
		}
		*need = noBound
		if above.ready.root != nil {
			*need, r = above.ready.root.least, new(acct.parent.loanRank())
		}
	}
}

// appRank is the leaf's own order, in which extra containers count as held.
func (ld *lender) appRank(a *App) rank {
	order := a.queue.cfg.Order
	if order == OrderFIFO {
		return ld.policy.appRank(a)
	}
	return ld.shareRank(order, new(a.Allocated().Add(a.Extra())), 1, a.seq)
}

// loanRank puts a user where its best application is, and first the queue that has least lent memory for its guarantee.
func (acct *account) loanRank() rank {
	loans := acct.lending
	if acct.user != nil {
		return loans.ready.first.rank
	}
	lentMB, guaranteeMB := float64(loans.extra.size[resource.Memory]), float64(acct.guarantee[resource.Memory])
	if guaranteeMB <= 0 {
		return rank{tier: 1, first: lentMB, seq: acct.queue.position}
	}
	return rank{first: lentMB / guaranteeMB, second: -guaranteeMB, seq: acct.queue.position}
}

// limitOn returns what an account's regular and extra containers may hold together. It is what the list of limits
// allows, except that a user's limit grows as the partition does, and that a maximum of all of it is none.
// moreMB enlarges the partition further.
func (ld *lender) limitOn(at *account, moreMB int64) resource.Vector {
	most, p := unlimited, at.part
	for _, l := range ld.limits.on(at) {
		amount, dims := l.most(at, atPresent)
		for d := range min(dims, p.calc.dims, resource.VCores+1) {
			if at.queueAccount == nil || amount[d] < p.calc.total[d] {
				most[d] = min(most[d], amount[d])
			}
		}
	}
	if at.user == nil {
		return most
	}
	return most.Scale(1 + fraction(p.loans.stretchMB+moreMB, max(p.calc.total[resource.Memory], 1)))
}

// roomUnder returns what limitOn leaves to an account. It can be negative.
func (ld *lender) roomUnder(at *account, moreMB int64) resource.Vector {
	return ld.limitOn(at, moreMB).Sub(at.used.size).Sub(at.loans().extra.size)
}

// containersWithin returns how many containers of a need fit in the room that an account's limit leaves.
// As with regular containers, a user's last one may go over.
func (at *account) containersWithin(room resource.Vector, need *bound) int64 {
	if room[resource.Memory] < 0 || room[resource.VCores] < 0 {
		return 0
	}
	containers := room[resource.Memory] / need.custom
	if need.vcores > 0 {
		containers = min(containers, room[resource.VCores]/need.vcores)
	}
	return containers + int64(count(at.user != nil))
}

// limiter returns the lowest account, from at upwards, whose limit leaves no room for a need, or nil.
func (ld *lender) limiter(at *account, need *bound) *account {
	for at != nil && at.containersWithin(ld.roomUnder(at, 0), need) > 0 {
		at = at.parent
	}
	return at
}

// mostLendable returns the most that any one node can lend, in each dimension.
func (p *partition) mostLendable() bound {
	if p.loans.nodes.root == nil {
		return bound{memory: -1}
	}
	return p.loans.nodes.root.least.negated()
}

// lendAll grants extra containers until none is left to grant, up to a bound on its work.
func (ld *lender) lendAll() {
	budget := maxSteps
	for _, p := range ld.partitions {
		for ; budget > 0; budget-- {
			ld.Refresh()
			search := loanSearch{lender: ld, filter: filter{limit: noBound, room: p.mostLendable()}, effort: maxSkipped}
			k, n := search.below(ld.root.accounts.in(p))
			if k == nil {
				break
			}
			ld.lend(k, n)
		}
	}
}

// loanSearch looks for the first ask, in the order of lending, that a node can lend to.
type loanSearch struct {
	*lender
	filter
	effort int // how many more applications it may try in vain
}

func (ls *loanSearch) below(at *account) (*ask, *Node) {
	if at.app != nil {
		return ls.inApp(at)
	}
	ready := &at.loans().ready
	child := ready.next(nil, &ls.filter)
	waitsForPace := at.queueAccount != nil && at.pace.parked
	if child == nil || waitsForPace || at.containersWithin(ls.roomUnder(at, 0), &ready.root.least) == 0 {
		return nil, nil
	}
	for ; child != nil && ls.effort > 0; child = ready.next(&child.rank, &ls.filter) {
		k, n := ls.below(child.item)
		if k != nil {
			return k, n
		}
	}
	return nil, nil
}

func (ls *loanSearch) inApp(acct *account) (*ask, *Node) {
	for k := range acct.asksToLendTo() {
		need := k.loanNeed()
		if ls.limiter(acct, &need) != nil {
			continue
		}
		n := ls.nodeFor(k, &need)
		if n != nil {
			return k, n
		}
	}
	ls.effort--
	return nil, nil
}

// nodeFor returns the node with the best locality, and then the most to lend, of some that could lend to an ask.
func (ld *lender) nodeFor(k *ask, need *bound) (best *Node) {
	p, limit, bestLevel, wanted := k.acct.part, need.negated(), OffSwitch, OffSwitch
	switch {
	case len(k.rows[NodeLocal]) > 0:
		wanted = NodeLocal
	case len(k.rows[RackLocal]) > 0:
		wanted = RackLocal
	}
	preempts, left := ld.wouldPreempt(k), sample
	consider := func(n *Node) bool {
		level, accepted := k.accepts(n)
		if accepted && (best == nil || level < bestLevel) && (!preempts || ld.couldPreemptOn(n, k)) {
			best, bestLevel = n, level
		}
		left--
		return left > 0 && (best == nil || bestLevel > wanted)
	}
	p.loans.nodes.root.walk(&limit, consider)
	hosts := k.rows[NodeLocal]
	for i := 0; i < min(len(hosts), sample) && (best == nil || bestLevel > NodeLocal); i++ {
		at := ld.placer.places[hosts[(k.cursor+i)%len(hosts)].name]
		if at == nil {
			continue
		}
		for _, n := range at.nodes {
			if n.part == p && need.within(new(ld.lendable(n))) {
				consider(n)
			}
		}
	}
	return best
}

// wouldPreempt reports whether an ask is for a part of its leaf's share that preemption is to take back from others.
func (ld *lender) wouldPreempt(k *ask) bool {
	if !ld.cfg.Preemption.Enabled || ld.cfg.Preemption.ObserveOnly {
		return false
	}
	leaf := k.acct.leaf()
	wantedMB := leaf.loans().extra.size[resource.Memory] + k.shape.size[resource.Memory]
	return wantedMB <= ld.unusedShareMB(leaf) && ld.explainer.hasLentRoom(k)
}

func (ld *lender) unusedShareMB(leaf *account) int64 {
	return ld.policy.currentShare(leaf)[resource.Memory] - leaf.allocated()[resource.Memory]
}

// couldPreemptOn reports whether queues above their shares hold enough of a node for an ask to be promoted there, beside
// the claims of that kind that the node has already. On any other node, an extra container would cost it its guarantee.
func (ld *lender) couldPreemptOn(n *Node, k *ask) bool {
	roomMB := n.free[resource.Memory] + n.Held()[resource.Memory]
	for _, c := range n.containers {
		unusedMB := ld.unusedShareMB(c.acct.leaf())
		switch {
		case c.Extra && unusedMB > 0:
			roomMB -= c.shape.size[resource.Memory]
		case !c.Extra && !c.AM && unusedMB < 0:
			roomMB += c.shape.size[resource.Memory]
		}
	}
	return roomMB >= k.shape.size[resource.Memory]
}

// lend gives an ask one extra container, which takes over that much of the ask as its claim.
func (ld *lender) lend(k *ask, n *Node) {
	a := k.app
	level, _ := k.accepts(n)
	ld.setCount(k, k.count-1)
	c := ld.NewContainer()
	*c = k.newContainer(n, level, ld.nowMs)
	c.Extra = true
	ld.book(c)
	ld.claim(c)
	a.asks[c.growthKey()].sinceMs = k.sinceMs
	n.loans.offer.BusyVCores += k.shape.need.vcores // until the node says otherwise
	ld.decisions.Granted = append(ld.decisions.Granted, c)
	if level != OffSwitch {
		ld.placer.noteLocalGrant(k, n, level)
	}
	a.forgetIfEmpty(k)
	ld.useAllowance(n)
	ld.changed()
}

// headroom returns the lent memory that an application could have at once. One that still waits has had all there is.
func (ld *lender) headroom(acct *account, regular resource.Vector) resource.Vector {
	if !ld.isOn() || acct.unmet() > 0 || !acct.app.mayBorrow() {
		return regular
	}
	ld.refresh()
	p := acct.part
	room := resource.New(p.loans.lendableMB, p.loans.lendableMB/max(p.smallest.size[resource.Memory], 1))
	for at := acct; at != nil; at = at.parent {
		room = room.Min(ld.roomUnder(at, 0))
	}
	// Unallocated memory is in both figures.
	return regular.Max(room.RoundDown(ld.cfg.MinAllocation))
}
