package scheduler

import "math"

// indexer keeps the accounts' indexes up to date. A change only marks what it touches, and reindex works out
// the new keys once, however many changes there were.
type indexer struct {
	*Scheduler
	dirtyApps     []*App
	dirtyAccounts []*account
}

// touchApp and touch mark index entries as stale; reindex brings them up to date.
func (ix *indexer) touchApp(a *App) {
	if !a.dirty {
		a.dirty = true
		ix.dirtyApps = append(ix.dirtyApps, a)
	}
}

func (ix *indexer) touch(acct *account) {
	if acct != nil && !acct.dirty {
		acct.dirty = true
		ix.dirtyAccounts = append(ix.dirtyAccounts, acct)
	}
}

// reindex recomputes the keys of everything touched, from the applications up. Each account
// touches its parent, so a parent shared by many comes after them and is done about once.
func (ix *indexer) reindex() {
	for _, a := range ix.dirtyApps {
		a.dirty = false
		ix.reindexApp(a)
	}
	ix.dirtyApps = truncate(ix.dirtyApps)
	for i := 0; i < len(ix.dirtyAccounts); i++ {
		acct := ix.dirtyAccounts[i]
		acct.dirty = false
		if acct.user != nil {
			ix.reindexUser(acct)
		} else {
			ix.reindexQueue(acct)
		}
		ix.touch(acct.parent)
	}
	ix.dirtyAccounts = truncate(ix.dirtyAccounts)
}

func (ix *indexer) reindexApp(a *App) {
	if a.removed {
		return
	}
	ix.noteAsking(a)
	ix.lender.touchApp(a)
	home := a.accounts.in(ix.home)
	if home != nil && len(home.asks) > 0 {
		for _, p := range ix.shared {
			a.account(p)
		}
	}
	r := ix.policy.appRank(a)
	for acct := range a.accounts.all {
		above := ix.indexOwner(acct)
		for mode := range ix.modes {
			need := noBound
			for k := range ix.asksInTurn(acct, mode) {
				b := ix.askBound(k, mode)
				need.lower(&b)
			}
			if acct.putIn(above, mode, &r, &need) {
				ix.touch(above)
			}
		}
	}
}

func (ix *indexer) askBound(k *ask, mode schedulingMode) bound {
	b := k.shape.need
	if !k.mayReserve(mode) {
		b.noReserve = 1
	}
	if k.am {
		b.load = ix.policy.masterLoad(k)
	}
	return b
}

// indexOwner returns the account in whose index an application sits.
func (ix *indexer) indexOwner(acct *account) *account {
	if ix.traits.groupsByUser {
		return acct.parent
	}
	return acct.leaf()
}

// putIn puts acct in the index of above, or takes it out if it needs nothing. It reports any change.
func (acct *account) putIn(above *account, mode schedulingMode, r *rank, need *bound) bool {
	if need.memory == noBound.memory {
		return above.ready[mode].remove(&acct.entries[mode])
	}
	return above.ready[mode].put(&acct.entries[mode], r, need)
}

// need returns the least that anything in the account's index needs.
func (acct *account) need(mode schedulingMode) bound {
	root := acct.ready[mode].root
	if root != nil {
		return root.least
	}
	return noBound
}

// reindexUser indexes a user where its best application ranks.
func (ix *indexer) reindexUser(acct *account) {
	if !ix.traits.groupsByUser {
		return
	}
	acct.parent.users.update(acct)
	for mode := range ix.modes {
		var r rank
		need := acct.need(mode)
		best := acct.ready[mode].first
		if best != nil {
			r, need.load = best.rank, acct.part.calc.measurePer(&acct.used.size, acct.user.weight)
		}
		acct.putIn(acct.parent, mode, &r, &need)
	}
}

func (ix *indexer) reindexQueue(acct *account) {
	ix.pacer.noteGuarantee(acct)
	ix.policy.usageChanged(acct)
	if acct.parent == nil || acct.queue.removed {
		return
	}
	acct.users.known = [modeCount]bool{}
	for mode := range ix.modes {
		if acct.ready[mode].root == nil {
			continue
		}
		acct.loadLimit[mode] = math.MaxInt64
		if acct.queue.leaf {
			acct.loadLimit[mode] = ix.policy.loadLimit(acct, mode)
		}
	}
	ix.indexQueue(acct)
}

// indexQueue puts a queue in its parent's index, by the load limit that it has.
func (ix *indexer) indexQueue(acct *account) {
	for mode := range ix.modes {
		var r rank
		need := ix.queueNeed(acct, mode)
		if need.memory != noBound.memory {
			r = ix.policy.queueRank(acct, mode)
		}
		acct.putIn(acct.parent, mode, &r, &need)
	}
}

// queueNeed returns the least that a queue's asks need, or noBound if none of them can be served.
func (ix *indexer) queueNeed(acct *account, mode schedulingMode) bound {
	need := acct.need(mode)
	if need.memory == noBound.memory {
		return noBound
	}
	if need.load > acct.loadLimit[mode] {
		return noBound
	}
	if mode == respectExclusivity {
		room := ix.limits.queueRoom(acct, false)
		if acct.endedBy != nil || acct.pace.parked || !need.within(&room) {
			return noBound
		}
	}
	need.load = 0
	return need
}
