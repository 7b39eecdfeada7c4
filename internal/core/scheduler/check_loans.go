package scheduler

import "github.com/clew-project/clew/internal/core/resource"

// checkLoans is the part of Check that is about lending.
func (c *checker) checkLoans() {
	c.lender.refresh()
	sums := map[*partition]partitionLoans{}
	for _, n := range c.nodes {
		c.checkNodeLoans(n)
		sum := sums[n.part]
		sum.lendableMB += c.NodeLoans(n).LendableMB
		sums[n.part] = sum
	}
	for _, p := range c.partitions {
		c.require(sums[p].lendableMB == p.loans.lendableMB, "partition %q miscounts its lendable memory", p.name)
	}
	for q := range c.Queues() {
		for _, a := range q.apps {
			c.checkAppLoans(a)
		}
	}
}

func (c *checker) checkNodeLoans(n *Node) {
	var extra tally
	var expected expectedSum
	for _, container := range n.containers {
		expected.add(&container.expected, 1)
		if container.Extra {
			extra.add(container.shape, 1)
		}
	}
	loans := n.loans
	if loans == nil {
		c.require(extra.count == 0, "node %s does not count its extra containers", n.spec.ID)
		return
	}
	c.require(extra == loans.extra && expected == loans.expected, "the loans of node %s do not add up", n.spec.ID)
	room := c.lendable(n)
	c.require(loans.entry.linked == (room.memory > 0 && c.lender.isOn()),
		"node %s is wrongly in or out of the lender's index", n.spec.ID)
	c.require(!loans.entry.linked || loans.entry.own == room.negated(), "node %s lends stale room", n.spec.ID)
}

func (c *checker) checkAppLoans(a *App) {
	var extras int32
	live := map[LikeKey]int64{}
	for _, container := range a.containers {
		if container.expected.isSettled() {
			live[container.likeKey()] += int64(container.expected.PeakMB)
		}
		if container.Extra {
			extras++
			c.require(!container.AM && container.markedBy == nil, "%s is extra, and a master or a victim", container.ID)
			c.require(container.growing == container.Growing(), "%s is wrong about its claim", container.ID)
		}
	}
	c.require(extras == a.extras, "%s miscounts its extra containers", a.spec.ID)
	for _, l := range a.likes {
		c.require(l.livePeaksMB == live[l.key], "%s miscounts its containers of %d MB", a.spec.ID, l.key.SizeMB)
	}
	if !c.lender.isOn() {
		return
	}
	for acct := range a.accounts.all {
		need, e := noBound, &acct.loans().entry
		for k := range acct.asksToLendTo() {
			need.lower(new(k.loanNeed()))
		}
		isCurrent := e.linked && e.own == need && e.rank == c.lender.appRank(a)
		c.require(isCurrent || !e.linked && need == noBound, "%s has a stale entry in the lender's index", a.spec.ID)
		for at := acct.parent; e.linked && at.parent != nil; at = at.parent {
			loans := at.loans()
			c.require(loans.entry.linked && loans.entry.own == loans.ready.root.least && loans.entry.rank == at.loanRank(),
				"the lender's index is stale above %s, at %d MB", a.spec.ID, loans.extra.size[resource.Memory])
		}
	}
}
