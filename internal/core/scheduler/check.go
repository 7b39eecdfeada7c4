package scheduler

import (
	"errors"
	"fmt"
	"slices"

	"github.com/clew-project/clew/internal/core/resource"
)

// Check recomputes the totals and indexes from the containers, holds and asks, and reports what differs.
// Simulations call it after every step.
func (s *Scheduler) Check() error {
	s.refresh()
	c := &checker{Scheduler: s, sums: map[*account]*account{}}
	for _, n := range s.nodes {
		c.checkNode(n)
	}
	for q := range s.Queues() {
		for _, a := range q.apps {
			c.checkApp(a)
		}
	}
	for q := range s.Queues() {
		c.checkQueue(q)
	}
	c.checkIndexes()
	c.checkLoans()
	return errors.Join(c.faults...)
}

type checker struct {
	*Scheduler
	sums   map[*account]*account // what each account should hold
	faults []error
}

func (c *checker) require(ok bool, format string, args ...any) {
	if !ok {
		c.faults = append(c.faults, fmt.Errorf(format, args...))
	}
}

func (c *checker) add(acct *account, change func(sum *account)) {
	for ; acct != nil; acct = acct.parent {
		if c.sums[acct] == nil {
			c.sums[acct] = &account{}
		}
		change(c.sums[acct])
	}
}

func (c *checker) checkNode(n *Node) {
	var allocated resource.Vector
	masters := 0
	for _, container := range n.containers {
		if container.AM {
			masters++
		}
		if !container.Extra {
			allocated.AddTimes(container.Size(), 1)
		}
		c.require(container.acct.part == n.part, "a container on %s is charged to another partition", n.spec.ID)
	}
	c.require(masters == len(n.masters), "node %s miscounts its masters", n.spec.ID)
	c.require(allocated == n.Allocated(), "node %s has %v allocated, not %v", n.spec.ID, allocated, n.Allocated())
	c.require(n.entry.linked == (n.open && n.part.smallest.fits(&n.free)),
		"node %s is wrongly in or out of the index", n.spec.ID)
	c.require(!n.entry.linked || n.entry.own == n.room().negated(), "node %s is indexed with stale room", n.spec.ID)
}

func (c *checker) checkApp(a *App) {
	for _, container := range a.containers {
		c.add(container.acct, func(sum *account) {
			if container.Extra {
				sum.openLoans().extra.add(container.shape, 1)
				return
			}
			sum.used.add(container.shape, 1)
			if container.markedBy != nil {
				sum.marked.AddTimes(container.Size(), 1)
			}
		})
	}
	for acct := range a.accounts.all {
		inTurn := slices.DeleteFunc(slices.Clone(acct.asks), func(k *ask) bool {
			return k.asleep && c.sleepers.isPassedOver(k)
		})
		c.require(slices.Equal(inTurn, acct.inTurn), "%s has the wrong asks in turn", a.spec.ID)
		for _, k := range acct.asks {
			c.add(acct, func(sum *account) {
				sum.pending.add(k.shape, int64(k.count))
				if k.isClaim() {
					sum.openLoans().claims.add(k.shape, 1)
				}
				sum.used.add(k.shape, int64(len(k.holds)))
				sum.held.add(k.shape, int64(len(k.holds)))
			})
			c.require(len(k.holds) <= int(k.count), "%s holds more than it asks for", a.spec.ID)
			if k.asleep {
				n, _ := c.placer.place(k)
				due := k.delayedUntilMs != 0 && k.delayedUntilMs <= c.nowMs
				c.require(n == nil || due || k.waitsInLine(), "%s sleeps although a node would do", a.spec.ID)
			}
		}
	}
	c.require(a.stage != nonRunnable || c.admission.isReached(a.waitsFor),
		"%s waits for a limit that has room", a.spec.ID)
}

// waitsInLine reports whether an ask that is awake, and ahead of this one, leads a line that it is in.
func (k *ask) waitsInLine() bool {
	return slices.ContainsFunc(k.acct.inTurn, func(leader *ask) bool {
		return !leader.asleep && compareAsks(leader, k) < 0 &&
			slices.ContainsFunc(leader.leads, k.waitsIn)
	})
}

func (k *ask) waitsIn(l *line) bool {
	return slices.ContainsFunc(l.waiting, func(w *watch) bool { return w.ask == k })
}

func (c *checker) checkQueue(q *Queue) {
	apps, running, admittedApps := 0, 0, 0
	for leaf := range q.subtree {
		for _, a := range leaf.apps {
			apps++
			if a.stage >= unadmitted {
				running++
			}
			if a.stage == admitted {
				admittedApps++
			}
		}
	}
	c.require(apps == q.appCount && running == q.running.count && (!q.leaf || admittedApps == q.admitted),
		"%s miscounts its applications", q.path)
	for acct := range q.accounts.all {
		c.checkTotals(acct, q.path)
		c.policy.checkQueue(acct, c)
		var masters resource.Vector
		for _, a := range q.apps {
			if a.master.charged && a.master.part == acct.part {
				masters.AddTimes(&a.master.size, 1)
			}
		}
		c.require(masters == acct.am.used, "%s has masters of %v, not %v", q.path, masters, acct.am.used)
		c.require(!acct.pace.parked || c.pacer.mustPace(acct) || acct.pace.untilMs <= float64(c.nowMs),
			"%s is parked for no reason", q.path)
	}
	for _, a := range q.apps {
		for acct := range a.accounts.all {
			c.checkTotals(acct, a.spec.ID.String())
			c.checkTotals(acct.parent, a.spec.User)
		}
	}
}

func (c *checker) checkTotals(acct *account, name string) {
	sum := c.sums[acct]
	if sum == nil {
		sum = &account{}
	}
	tallied := sum.used == acct.used && sum.held == acct.held && sum.pending == acct.pending
	lent := sum.loans().extra == acct.loans().extra && sum.loans().claims == acct.loans().claims
	c.require(tallied && lent && sum.marked == acct.marked,
		"the totals of %s in partition %q do not add up", name, acct.part.name)
}

// checkIndexes recomputes every key. None may change, or an update was missed.
func (c *checker) checkIndexes() {
	type keys struct {
		linked bool
		rank   rank
		own    bound
	}
	snapshot := func(acct *account) (entries [modeCount]keys) {
		for mode, e := range acct.entries {
			if e.linked {
				entries[mode] = keys{true, e.rank, e.own}
			}
		}
		return entries
	}
	before := map[*account][modeCount]keys{}
	// A parked leaf whose time has come goes on at its timer, a moment later, or when it is next looked at.
	unparking := slices.ContainsFunc(c.partitions, func(p *partition) bool {
		return slices.ContainsFunc(p.paced, func(leaf *account) bool { return !c.pacer.mustPace(leaf) })
	})
	for q := range c.Queues() {
		for _, a := range q.apps {
			c.indexer.touchApp(a)
			for acct := range a.accounts.all {
				for ; acct != nil; acct = acct.parent {
					before[acct] = snapshot(acct)
					c.indexer.touch(acct.parent)
				}
			}
		}
	}
	c.indexer.reindex()
	for acct, entries := range before {
		// Fair's AM limit is brought up to date at the start of each pass.
		lags := (unparking || len(c.admission.watched) > 0) && acct.queueAccount != nil
		c.require(lags || snapshot(acct) == entries,
			"a stale index entry in partition %q: %+v, not %+v", acct.part.name, entries, snapshot(acct))
	}
}
