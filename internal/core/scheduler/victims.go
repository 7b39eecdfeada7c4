package scheduler

import (
	"cmp"
	"slices"

	"github.com/clew-project/clew/internal/core/resource"
)

// cost is what a set of victims loses. Masters count most, then costly work, then resources times time run.
type cost struct {
	masters, costly int
	work            float64
}

func (c cost) compare(d cost) int {
	switch {
	case c.masters != d.masters:
		return c.masters - d.masters
	case c.costly != d.costly:
		return c.costly - d.costly
	}
	return cmp.Compare(c.work, d.work)
}

func (pr *preemptor) costOf(victims ...*Container) (total cost) {
	for _, c := range victims {
		total = total.plus(c, c.Node.part.calc.share(&c.shape.size)*float64(pr.nowMs-c.StartMs+1))
	}
	return total
}

func (c cost) plus(victim *Container, work float64) cost {
	if victim.AM {
		c.masters++
	}
	if victim.App.spec.Costly {
		c.costly++
	}
	c.work += work
	return c
}

// youngestFirst is the order of costs, if sizes are left out.
func youngestFirst(a, b *Container) int {
	return cost{}.plus(a, -float64(a.StartMs)).compare(cost{}.plus(b, -float64(b.StartMs)))
}

// standing is a way to read what an account holds: now, or once the preemptions under way are done.
type standing func(*account) resource.Vector

func (acct *account) projected() resource.Vector { return acct.used.size.Sub(acct.marked) }

// takenFrom sums the victims that an account is charged for.
func takenFrom(acct *account, victims []*Container) (taken resource.Vector) {
	for _, c := range victims {
		for at := c.acct; at != nil; at = at.parent {
			if at == acct {
				c.shape.addTo(&taken, 1)
			}
		}
	}
	return taken
}

// hasSurplus reports whether an application's party holds enough to give any up.
func (pr *preemptor) hasSurplus(ideal *idealAllocation, acct *account, holds standing) bool {
	party, leaf := ideal.party(acct), acct.leaf()
	used := holds(party)
	switch {
	case leaf.queue.cfg.NoPreemption || ideal.within != nil && ideal.within != leaf:
		return false
	case ideal.reason == ForPriority:
		return true
	case ideal.fraction(party, &used) <= 1 || pr.isSparedByLead(ideal, party, &used):
		return false
	case ideal.reason == ForGuarantee || ideal.reason == ForBalance:
		return ideal.part.calc.share(&used) > ideal.part.calc.share(&party.guarantee)*(1+pr.cfg.Preemption.DeadZone)
	}
	return true
}

// mayTake reports whether a rule lets an application take the last of the victims, on top of the others.
// A victim's party must end strictly better off than the beneficiary's was, as a fraction of what each is due.
// Every kill thus lifts the worst off, which is why preemption cannot go back and forth.
func (pr *preemptor) mayTake(ideal *idealAllocation, beneficiary *account, victims []*Container, holds standing) bool {
	victim := victims[len(victims)-1]
	party, own := ideal.party(victim.acct), ideal.party(beneficiary)
	if party == own || !pr.hasSurplus(ideal, victim.acct, holds) {
		return false
	}
	if victim.AM && victim.outlivedBy(victims) {
		return false // its application's other containers would go with it
	}
	left := func(acct *account) *resource.Vector { return new(holds(acct).Sub(takenFrom(acct, victims))) }
	lead := cmp.Compare(beneficiary.app.spec.Priority, victim.App.spec.Priority)
	user := victim.acct.parent
	switch ideal.reason {
	case ForPriority:
		overridesUserLimit := user == beneficiary.parent || pr.cfg.Preemption.PriorityFirst
		return lead > 0 && (overridesUserLimit || ideal.fraction(user, left(user)) >= 1)
	case ForUserLimit:
		return ideal.fraction(party, left(party)) >= 1 && (lead >= 0 || !pr.cfg.Preemption.PriorityFirst)
	}
	return ideal.fraction(party, left(party)) > ideal.fraction(own, new(holds(own)))
}

// outlivedBy reports whether a master's application has containers that are neither marked nor among the victims.
func (am *Container) outlivedBy(victims []*Container) bool {
	return slices.ContainsFunc(am.App.containers, func(c *Container) bool {
		return c.markedBy == nil && !c.Extra && !slices.Contains(victims, c)
	})
}

func (pr *preemptor) suffices(h *hold, going []*Container) bool {
	return h.hasRoom(going) && pr.limits.allowHold(h, going)
}

// needed returns the victims that a hold cannot do without, having put back the dearest first.
func (pr *preemptor) needed(h *hold, victims []*Container) []*Container {
	victims = slices.Clone(victims)
	slices.SortStableFunc(victims, func(a, b *Container) int { return pr.costOf(a).compare(pr.costOf(b)) })
	for i := len(victims) - 1; i >= 0; i-- {
		rest := slices.Delete(slices.Clone(victims), i, i+1)
		if pr.suffices(h, rest) {
			victims = rest
		}
	}
	return victims
}

// victimsOn returns the cheapest containers whose going would let an ask onto a node, or nil if none would.
// It takes the youngest until the ask fits and puts back the needless ones, unless a single container does it for less.
func (pr *preemptor) victimsOn(n *Node, k *ask, ideal *idealAllocation) (best []*Container) {
	_, ok := k.accepts(n)
	if !ok || !n.open || !k.shape.fits(&n.spec.Total) {
		return nil
	}
	candidates := make([]*Container, 0, len(n.containers))
	for _, victim := range n.containers {
		isFree := victim.markedBy == nil && !victim.growing && !victim.Extra
		if isFree && pr.hasSurplus(ideal, victim.acct, (*account).projected) {
			candidates = append(candidates, victim)
		}
	}
	slices.SortStableFunc(candidates, youngestFirst)
	proposed := &hold{ask: k, node: n, shape: k.shape}
	var taken []*Container
	for i, victim := range candidates {
		alone := candidates[i : i+1]
		if (best == nil || pr.costOf(victim).compare(pr.costOf(best...)) < 0) &&
			pr.mayTake(ideal, k.acct, alone, (*account).projected) && pr.suffices(proposed, alone) {
			best = []*Container{victim}
		}
		if best != nil {
			continue
		}
		taken = append(taken, victim)
		if !pr.mayTake(ideal, k.acct, taken, (*account).projected) {
			taken = taken[:len(taken)-1]
		} else if pr.suffices(proposed, taken) {
			best = pr.needed(proposed, taken)
		}
	}
	return best
}

// nodeSample bounds how many nodes that would do are compared for one set of victims.
const nodeSample = 64

// cheapestVictims returns the node and victims that make room for an ask at the least cost. A set costs at
// least as much as its cheapest member, so the search ends at the first candidate that is no better than the best set.
func (r *round) cheapestVictims(k *ask) (node *Node, best []*Container) {
	if k.isClaim() {
		node = k.grows.Node
		r.effort -= len(node.containers)
		best = r.victimsOn(node, k, r.ideal)
		if best == nil {
			return nil, nil
		}
		return node, best
	}
	for r.candidates.len() > 0 && !r.isAvailable(r.candidates.at(0)) {
		r.candidates.dropFirst()
	}
	tried, found := map[*Node]bool{}, 0
	for i := range r.candidates.len() {
		p := r.candidates.at(i)
		if best != nil && (found == nodeSample || p.cost.compare(r.costOf(best...)) >= 0) || r.effort <= 0 {
			break
		}
		r.effort--
		if tried[p.Node] || !r.isAvailable(p) {
			continue
		}
		tried[p.Node] = true
		r.effort -= len(p.Node.containers)
		victims := r.victimsOn(p.Node, k, r.ideal)
		if victims == nil {
			continue
		}
		found++
		if best == nil || r.costOf(victims...).compare(r.costOf(best...)) < 0 {
			node, best = p.Node, victims
		}
	}
	return node, best
}

func (r *round) isAvailable(p *candidate) bool {
	return p.markedBy == nil && r.hasSurplus(r.ideal, p.acct, (*account).projected)
}
