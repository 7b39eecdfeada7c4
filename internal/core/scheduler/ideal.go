package scheduler

import (
	"iter"
	"math"

	"github.com/clew-project/clew/internal/core/resource"
)

// PreemptionReason names the rule under which containers are preempted.
type PreemptionReason string

// The rules, in the order in which a round applies them.
const (
	ForGuarantee PreemptionReason = "guarantee"  // Capacity: a queue is below its guarantee
	ForBalance   PreemptionReason = "balance"    // Capacity: spare capacity is shared unevenly
	ForUserLimit PreemptionReason = "user-limit" // Capacity: a user in the queue holds more than a due part
	ForPriority  PreemptionReason = "priority"   // Capacity: an application in the queue has a lower priority
	ForFairShare PreemptionReason = "fair-share" // Fair: a queue is below its minimum or fair share
	ForAppShare  PreemptionReason = "app-share"  // Fair: an application is below its part of the queue's share
)

// idealAllocation is what each party is due under one rule of preemption, in a partition or in one leaf of it.
// The parties are the accounts of leaves, users or applications.
type idealAllocation struct {
	reason PreemptionReason
	part   *partition
	within *account // the leaf, for a rule inside a queue
	// due is each party's entitlement. target, for the parties that may preempt, is how far they may.
	due, target map[*account]resource.Vector
	waitMs      int64
	// withoutLead has the guarantees as they would be but for a lead time, once they have been needed.
	withoutLead *Scheduler
}

// party returns who an application's account competes as.
func (ideal *idealAllocation) party(acct *account) *account {
	switch ideal.reason {
	case ForUserLimit:
		return acct.parent
	case ForPriority, ForAppShare:
		return acct
	}
	return acct.leaf()
}

// coveredApps yields the accounts of the applications that an ideal allocation covers.
func (pr *preemptor) coveredApps(ideal *idealAllocation) iter.Seq[*account] {
	scope := pr.root
	if ideal.within != nil {
		scope = ideal.within.queue
	}
	return func(yield func(*account) bool) {
		for q := range scope.subtree {
			for _, a := range q.apps {
				acct := a.accounts.in(ideal.part)
				if acct != nil && !yield(acct) {
					return
				}
			}
		}
	}
}

// fraction returns used over what a party is due, in the dimension where that is greatest.
func (ideal *idealAllocation) fraction(party *account, used *resource.Vector) float64 {
	return fractionOf(used, ideal.due[party], ideal.part.calc.dims)
}

func fractionOf(used *resource.Vector, due resource.Vector, dims int) (most float64) {
	if due[resource.Memory] <= 0 && used[resource.Memory] > 0 {
		return math.Inf(1)
	}
	for d := range dims {
		if due[d] > 0 {
			most = max(most, float64(used[d])/float64(due[d]))
		}
	}
	return most
}

// wants reports whether a party that holds used may preempt for more.
func (ideal *idealAllocation) wants(party *account, used *resource.Vector) bool {
	target, ok := ideal.target[party]
	return ok && target[resource.Memory] > 0 && fractionOf(used, target, ideal.part.calc.dims) < 1
}

func (pr *preemptor) newIdealAllocation(reason PreemptionReason, p *partition, within *account) *idealAllocation {
	return &idealAllocation{
		reason: reason, part: p, within: within, waitMs: pr.cfg.Preemption.WaitBeforeKillMs,
		due: map[*account]resource.Vector{}, target: map[*account]resource.Vector{},
	}
}

// busyLeaves returns the leaves that hold or ask for anything in a partition.
func (pr *preemptor) busyLeaves(p *partition) (leaves []*account) {
	for q := range pr.Queues() {
		acct := q.accounts.in(p)
		if q.leaf && acct.used.count+acct.pending.count > 0 {
			leaves = append(leaves, acct)
		}
	}
	return leaves
}
