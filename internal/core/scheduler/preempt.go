package scheduler

import (
	"cmp"
	"iter"
	"slices"

	"github.com/clew-project/clew/internal/core/resource"
)

// preemptor plans preemptions in rounds, carries them out, and keeps the ledger.
type preemptor struct {
	*Scheduler
	nextRoundMs int64
	killsDue    bool
	observing   bool                 // a round is planning only to report
	starved     map[starvation]int64 // since when, under Fair
	shortages   []*shortage          // those that observe-only mode has reported and that still stand
	lastID      int64
}

// plan is the part of a hold that makes it a preemption.
type plan struct {
	victims  []*Container
	reason   PreemptionReason
	killAtMs int64
}

// frees returns what a plan's victims hold. A reservation, which has no plan, frees nothing.
func (p *plan) frees() (size resource.Vector) {
	if p != nil {
		for _, c := range p.victims {
			c.shape.addTo(&size, 1)
		}
	}
	return size
}

// Warnings returns the application's containers that will be preempted unless room turns up first.
// The slice is the scheduler's own.
func (a *App) Warnings() []*Container { return a.marked }

func (pr *preemptor) markForPreemption(c *Container, h *hold) {
	c.markedBy = h
	h.plan.victims, c.App.marked = append(h.plan.victims, c), append(c.App.marked, c)
	pr.countMarked(c, 1)
}

func (pr *preemptor) unmark(c *Container) {
	h := c.markedBy
	if h != nil {
		c.markedBy = nil
		h.plan.victims, c.App.marked = without(h.plan.victims, c), without(c.App.marked, c)
		pr.countMarked(c, -1)
	}
}

func (pr *preemptor) countMarked(c *Container, sign int64) {
	for acct := c.acct; acct != nil; acct = acct.parent {
		c.shape.addTo(&acct.marked, sign)
	}
	a := c.App
	if !a.warned && !pr.observing {
		a.warned = true
		pr.decisions.Warned = append(pr.decisions.Warned, a)
	}
}

// unmarkNeedless lets off the victims that other containers, by ending, have made unnecessary.
func (pr *preemptor) unmarkNeedless(h *hold) {
	needed := pr.needed(h, h.plan.victims)
	for _, c := range slices.Clone(h.plan.victims) {
		if !slices.Contains(needed, c) {
			pr.unmark(c)
		}
	}
}

// preempt carries out the kills that are due, and then plans new ones if it is time for a round.
// It runs after granting, so it sees only the demand that free room cannot meet.
func (pr *preemptor) preempt() {
	if pr.due {
		return // granting is not finished
	}
	if pr.killsDue {
		pr.killsDue = false
		for _, p := range pr.partitions {
			pr.killDue(p)
		}
	}
	if pr.nextRoundMs > pr.nowMs {
		return
	}
	pr.nextRoundMs = never
	pr.observing = pr.cfg.Preemption.ObserveOnly
	var wishes []*hold
	for _, p := range pr.partitions {
		if pr.cfg.Preemption.Enabled && pr.root.accounts.in(p).pending.count > 0 {
			wishes = append(wishes, pr.planRound(p)...)
		} else if p == pr.home {
			pr.starved = nil
		}
	}
	pr.updateShortages(wishes)
	pr.observing = false
}

// maxEffort bounds the containers that one round looks at in a partition.
const maxEffort = 1 << 20

// round plans the preemptions of one ideal allocation.
type round struct {
	*preemptor
	ideal      *idealAllocation
	candidates candidateList
	effort     int
	// allowance is the share of the partition that the round may still take. Its first set of victims may exceed it.
	allowance   float64
	planned     []*hold
	triedClaims map[*ask]bool
}

// planRound plans what each rule calls for. When only observing, it returns the holds, for the caller to undo.
func (pr *preemptor) planRound(p *partition) (wishes []*hold) {
	pr.refresh()
	effort := maxEffort
	for _, ideal := range pr.policy.idealAllocations(p) {
		starved := pr.starvedParties(ideal)
		if len(starved) == 0 {
			continue
		}
		r := round{preemptor: pr, ideal: ideal, candidates: pr.candidates(ideal), effort: effort}
		if r.candidates.len() == 0 {
			continue
		}
		if p.reservations > 0 {
			pr.holds.dropReservations(p)
			pr.due = true
		}
		r.allowance, r.triedClaims = 1, map[*ask]bool{}
		if !pr.cfg.Preemption.ObserveOnly {
			r.allowance = pr.policy.roundAllowance(ideal)
		}
		r.serve(starved)
		effort = r.effort
		if pr.observing {
			wishes = append(wishes, r.planned...)
		} else if len(r.planned) > 0 {
			pr.setTimer(timer{atMs: pr.nowMs + ideal.waitMs, kind: killTimer})
			pr.changed()
		}
	}
	return wishes
}

// starvedParty is a party that may preempt, with the applications that it may preempt for, in the order of service.
type starvedParty struct {
	party *account
	apps  []*account
}

func (pr *preemptor) starvedParties(ideal *idealAllocation) []*starvedParty {
	var list []*starvedParty
	byParty := map[*account]*starvedParty{}
	for acct := range pr.coveredApps(ideal) {
		if acct.app.stage != admitted || len(acct.asks) == 0 {
			continue
		}
		party := ideal.party(acct)
		if byParty[party] == nil {
			if !ideal.wants(party, new(party.allocated())) {
				continue
			}
			byParty[party] = &starvedParty{party: party}
			list = append(list, byParty[party])
		}
		byParty[party].apps = append(byParty[party].apps, acct)
	}
	return list
}

func (pr *preemptor) compareApps(a, b *account) int {
	x, y := pr.policy.appRank(a.app), pr.policy.appRank(b.app)
	switch {
	case x.before(&y):
		return -1
	case y.before(&x):
		return 1
	}
	return 0
}

// serve plans one set of victims at a time, each for the party that is furthest below what it is due.
func (r *round) serve(starved []*starvedParty) {
	ideal := r.ideal
	for _, t := range starved {
		slices.SortFunc(t.apps, r.compareApps)
	}
	worseOff := func(a, b *starvedParty) int {
		if ideal.reason == ForPriority {
			return r.compareApps(a.party, b.party)
		}
		usedByA, usedByB := a.party.projected(), b.party.projected()
		return cmp.Compare(ideal.fraction(a.party, &usedByA), ideal.fraction(b.party, &usedByB))
	}
	slices.SortStableFunc(starved, worseOff)
	for len(starved) > 0 && r.effort > 0 {
		t := starved[0]
		starved = starved[1:]
		if ideal.wants(t.party, new(t.party.projected())) && r.planFor(t) {
			starved = insertSorted(starved, t, worseOff)
		}
	}
}

// planFor plans one container for a starved party, and reports whether it did.
func (r *round) planFor(t *starvedParty) bool {
	for ; len(t.apps) > 0; t.apps = t.apps[1:] {
		acct := t.apps[0]
		for k := range r.asksToPlanFor(acct) {
			if r.planOne(k) {
				t.apps = t.apps[1:]
				if r.effort > 0 {
					t.apps = insertSorted(t.apps, acct, r.compareApps)
				}
				return true
			}
			if int(k.count) > len(k.holds) && !k.isPinned() && k.shape.fits(&acct.part.largest) {
				break
			}
		}
	}
	return false
}

// asksToPlanFor yields an application's first asks in order. Its claims are each for one container on one node, so
// they do not count towards those, and each is yielded once in a round.
func (r *round) asksToPlanFor(acct *account) iter.Seq[*ask] {
	return func(yield func(*ask) bool) {
		left := lookAhead
		for _, k := range acct.asks {
			switch {
			case !k.isClaim():
				left--
			case r.triedClaims[k]:
				continue
			default:
				r.triedClaims[k] = true
			}
			if !yield(k) || left == 0 {
				return
			}
		}
	}
}

func (r *round) planOne(k *ask) bool {
	p := r.ideal.part
	r.refresh()
	if int(k.count) <= len(k.holds) || !k.shape.fits(&p.largest) {
		return false
	}
	b := r.limits.blocker(k, k.acct, respectExclusivity)
	switch {
	case b == nil && r.placer.findRoom(k, p, OffSwitch) != nil:
		return false // there is room; it waits for locality or for its pace
	case b != nil && (b.Never || b.Code == QueueAMLimit || r.ideal.within == nil && b.Code != AncestorMaximum):
		return false // no kill that this rule allows would lift the limit
	}
	n, victims := r.cheapestVictims(k)
	if n == nil {
		return false
	}
	made := &plan{victims: victims}
	r.allowance -= p.calc.share(new(made.frees()))
	if r.allowance < -1e-9 && len(r.planned) > 0 {
		r.effort = 0
		return false
	}
	h := r.holds.addHold(k, n, &plan{reason: r.ideal.reason, killAtMs: r.nowMs + r.ideal.waitMs})
	for _, c := range victims {
		r.markForPreemption(c, h)
	}
	r.planned = append(r.planned, h)
	return true
}

// killDue carries out the plans whose warning time is over and that still hold good, and cancels the others.
func (pr *preemptor) killDue(p *partition) {
	due := slices.DeleteFunc(slices.Clone(p.holds), func(h *hold) bool {
		return h.plan == nil || h.plan.killAtMs > pr.nowMs
	})
	if len(due) == 0 {
		return
	}
	rules := pr.rulesOf(p)
	for _, h := range due {
		if !slices.Contains(h.node.holds, h) {
			continue
		}
		pr.unmarkNeedless(h)
		if pr.isSound(h, rules) {
			pr.kill(h)
		} else {
			pr.holds.dropHold(h)
		}
		pr.refresh()
	}
	pr.changed()
}

// isJustified checks a plan against what the parties hold and are due at this moment.
func (pr *preemptor) isJustified(h *hold, ideal *idealAllocation) bool {
	victims, beneficiary := h.plan.victims, h.ask.acct
	if len(victims) == 0 {
		return true
	}
	if ideal == nil || !ideal.wants(ideal.party(beneficiary), new(ideal.party(beneficiary).allocated())) {
		return false
	}
	for i := range victims {
		if !pr.mayTake(ideal, beneficiary, victims[:i+1], (*account).allocated) {
			return false
		}
	}
	return true
}

// kill releases a plan's victims and gives their room to its ask in the same step, so no kill is wasted.
func (pr *preemptor) kill(h *hold) {
	victims := slices.Clone(h.plan.victims)
	if len(victims) > 0 {
		pr.decisions.Ledger = append(pr.decisions.Ledger, pr.record([]*hold{h}))
	}
	for _, c := range victims {
		pr.unbook(c)
	}
	pr.decisions.Preempted = append(pr.decisions.Preempted, victims...)
	pr.holds.redeem(h, h.node)
}
