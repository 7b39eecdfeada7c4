package scheduler

import (
	"iter"
	"math"
	"slices"
	"sort"

	"github.com/clew-project/clew/internal/core/resource"
)

// An extra container runs on lent memory, and is in none of the books that regular grants go by. In those its
// application still asks for it, with a claim: an ask that only the container's own node can meet. So order, limits,
// guarantees and preemption see the demand that they would see without lending. To grant a claim is to promote.

// claimID is the request id of every claim. It puts them ahead of the other asks of their priority, so that it is
// the youngest work that runs on lent memory.
const claimID = math.MinInt64

// accountLoans is an account's part in lending.
type accountLoans struct {
	// claims is the part of the account's pending that its extra containers stand for.
	extra, claims tally
	// An account with an ask that lent memory could meet is in its parent's ready, and an application whose master
	// waits for a container is in its leaf's masters.
	ready, masters     index[*account]
	entry, masterEntry entry[*account]
}

var noLoans accountLoans

// loans is for reading, and openLoans for writing.
func (acct *account) loans() *accountLoans {
	if acct.lending == nil {
		return &noLoans
	}
	return acct.lending
}

func (acct *account) openLoans() *accountLoans {
	if acct.lending == nil {
		acct.lending = &accountLoans{}
		acct.lending.entry.item, acct.lending.masterEntry.item = acct, acct
	}
	return acct.lending
}

// Extra returns what the application's extra containers hold.
func (a *App) Extra() resource.Vector {
	return a.accounts.sum(func(acct *account) resource.Vector { return acct.loans().extra.size })
}

// Extra returns what the node's extra containers hold.
func (n *Node) Extra() resource.Vector {
	if n.loans == nil {
		return nothing
	}
	return n.loans.extra.size
}

// ExtraContainers counts them.
func (n *Node) ExtraContainers() int {
	if n.loans == nil {
		return 0
	}
	return int(n.loans.extra.count)
}

func (k *ask) isClaim() bool { return k.grows != nil && k.grows.Extra }

// unmet counts the containers that an account asks for and does not have in any form.
func (acct *account) unmet() int64 { return acct.pending.count - acct.loans().claims.count }

// unmetAsks yields an application's asks in order, without the claims.
func (acct *account) unmetAsks() iter.Seq[*ask] {
	return func(yield func(*ask) bool) {
		for asks := acct.asks; len(asks) > 0; {
			k, skipped := asks[0], 1
			if k.isClaim() {
				skipped = sort.Search(len(asks), func(i int) bool {
					return asks[i].priority > k.priority || !asks[i].isClaim()
				})
			} else if !yield(k) {
				return
			}
			asks = asks[skipped:]
		}
	}
}

// chargeExtra adds an extra container to its node and its accounts, or takes it away.
func (ld *lender) chargeExtra(c *Container, sign int64) {
	for acct := c.acct; acct != nil; acct = acct.parent {
		acct.openLoans().extra.add(c.shape, sign)
	}
	ld.loansOf(c.Node).extra.add(c.shape, sign)
	c.App.extras += int32(sign)
	ld.touchApp(c.App)
	ld.touchNode(c.Node)
}

// countChanged follows a change in the count of an ask whose application has extra containers.
func (ld *lender) countChanged(k *ask, delta int64) {
	ld.waits.reclassify(k.app) // its claims keep it asking, whether or not it waits
	if k.isClaim() {
		for acct := k.acct; acct != nil; acct = acct.parent {
			acct.openLoans().claims.add(k.shape, delta)
		}
	}
}

// claim has an extra container wait for regular room, once its attempt has a master.
func (ld *lender) claim(c *Container) {
	a := c.App
	if c.Extra && !c.growing && a.stage != noAttempt && !a.master.waiting {
		c.growing = true
		ld.setTotal(a.askFor(c.growthKey()), c.acct, c.shape, 1, false)
	}
}

// claimAll is for the extra containers that an attempt has inherited.
func (ld *lender) claimAll(a *App) {
	if a.extras > 0 {
		for _, c := range a.containers {
			ld.claim(c)
		}
	}
}

// promote makes an extra container a regular one. Its claim has been met.
func (ld *lender) promote(c *Container) {
	ld.chargeExtra(c, -1)
	c.Extra, c.growing = false, false
	ld.occupy(c)
	ld.pacer.chargePace(c.acct.leaf(), c.shape)
	ld.decisions.Promoted = append(ld.decisions.Promoted, c)
}

// masterFirst gives a waiting master the turn of a claim in its leaf, for as long as there is memory to lend. The
// claim's container runs already. The master can run nowhere else, and its tasks can have that memory.
func (ld *lender) masterFirst(next step) step {
	claim := next.ask
	if claim.app.queue.waitingAMs == 0 || next.action == actPace || !ld.isOn() {
		return next
	}
	ld.refresh()
	p, need := claim.acct.part, claim.loanNeed()
	// A node's pause is soon over. A reservation made during it would keep the master out until more room came free.
	onlyPaused := next.action != actGrant && need.within(new(ld.idleRoom(claim.grows.Node)))
	if !onlyPaused && !need.within(new(p.mostLendable())) {
		return next
	}
	waiting := claim.acct.leaf().loans().masters.first
	for tried := 0; waiting != nil && tried < lookAhead; tried++ {
		acct := waiting.item
		k := acct.app.asks[askKey{requestID: -1, am: true}]
		waiting = waiting.behind
		if k == nil || k.count == 0 || k.acct != acct || !k.isReady(respectExclusivity) {
			continue
		}
		first := p.firstFit(k.shape)
		if first == nil {
			continue
		}
		instead := ld.try(k, acct, respectExclusivity, first)
		if instead.action == actGrant && leavesRoomForTask(instead, next) {
			return instead
		}
	}
	return next
}

// leavesRoomForTask reports whether the node of a claim could still meet it beside its masters, after one more has been
// granted. Masters that filled the nodes would leave their tasks nothing but lent memory, which can run out.
func leavesRoomForTask(master, claim step) bool {
	n := claim.ask.grows.Node
	staying := n.heldByMasters()
	if master.node == n {
		master.ask.shape.addTo(&staying, 1)
	}
	return claim.ask.shape.short(&staying, &n.spec.Total) < 0
}

// noteRegularGrant follows a grant that may have taken an account past a maximum, with its extra containers.
func (ld *lender) noteRegularGrant(acct *account) {
	for at := acct; at != nil; at = at.parent {
		if ld.isOverMaximum(at) && !slices.Contains(ld.overfull, at) {
			ld.overfull = append(ld.overfull, at)
		}
	}
}

// isOverMaximum leaves users out. Their limits move with every grant, and nobody loses a container to that.
func (ld *lender) isOverMaximum(at *account) bool {
	if at.user != nil || at.loans().extra.count == 0 {
		return false
	}
	held, most := at.allocated().Add(at.loans().extra.size), ld.limitOn(at, 0)
	return !held.FitsIn(most)
}

// keepMaximums evicts the cheapest extra containers of the accounts that regular grants have taken past a maximum.
// To refuse those grants instead would let extra containers lower a regular claim.
func (ld *lender) keepMaximums() {
	for _, at := range ld.overfull {
		extras := at.extraContainers()
		slices.SortStableFunc(extras, func(a, b *Container) int {
			return ld.preemption.costOf(a).compare(ld.preemption.costOf(b))
		})
		for ; len(extras) > 0 && ld.isOverMaximum(at); extras = extras[1:] {
			ld.unbook(extras[0])
			ld.decisions.Evicted = append(ld.decisions.Evicted, extras[0])
			ld.changed()
		}
	}
	ld.overfull = truncate(ld.overfull)
}

// extraContainers lists those of an application's or a queue's account.
func (acct *account) extraContainers() (extras []*Container) {
	apps := []*App{acct.app}
	if acct.app == nil {
		apps = nil
		for q := range acct.queue.subtree {
			apps = append(apps, q.apps...)
		}
	}
	for _, a := range apps {
		if a.extras == 0 {
			continue
		}
		for _, c := range a.containers {
			if c.Extra && c.acct.part == acct.part {
				extras = append(extras, c)
			}
		}
	}
	return extras
}
