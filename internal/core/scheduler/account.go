package scheduler

import "github.com/clew-project/clew/internal/core/resource"

// schedulingMode says whose asks a partition serves. Its own go first. Then, if it is not exclusive, those of the
// default partition may take what is left, as guests.
type schedulingMode uint8

const (
	respectExclusivity schedulingMode = iota
	ignoreExclusivity
	modeCount
)

// tally is an amount of resources, and the number of containers that make it up.
type tally struct {
	count int64
	size  resource.Vector
}

func (t *tally) add(sh *shape, count int64) {
	sh.addTo(&t.size, count)
	t.count += count
}

func (t *tally) addTimes(other *tally, times int64) {
	t.size.AddTimes(&other.size, times)
	t.count += other.count * times
}

// account is the standing of an application, of a user in a leaf, or of a queue, in one partition.
// Accounts form a tree (application, user, leaf, ancestors) along which usage adds up, and each one
// that has something to ask is in its parent's index.
type account struct {
	parent *account
	part   *partition
	// Exactly one of the three is set.
	app  *App
	user *userAccount
	*queueAccount
	asks []*ask // an application's outstanding asks, in the order of service
	// inTurn is asks without the sleepers that later ones pass.
	inTurn []*ask
	dirty  bool
	ready  [modeCount]index[*account]

	// used includes held, the room kept for asks; pending still includes those asks.
	used, pending, held tally
	marked              resource.Vector // the part of used that preemption is about to take
	lending             *accountLoans   // nil until it has any part in lending
	entries             [modeCount]entry[*account]
}

// userAccount is what only a user's account has.
type userAccount struct {
	*user
	amUsed resource.Vector
	// What the leaf's sums now include for this user.
	inActive    resource.Vector
	dominant    int
	inDominants int64
}

// queueAccount is what only a queue's account has.
type queueAccount struct {
	queue *Queue
	quota
	// Under Fair, demandMB is the memory of cappedDemand, and childrenDemandMB the sum of the children's.
	demandMB, childrenDemandMB int64
	// endedBy is the application whose blocked ask has ended the queue's turn for this pass.
	endedBy *App

	// The rest is for leaves. A user or AM whose load exceeds loadLimit cannot be served.
	loadLimit [modeCount]int64
	users     userSums
	am        amLimit
	pace      paceState
	// under means that there is room for another container within the guarantee.
	under   bool
	episode episodeState
}

func newAccount(parent *account, p *partition) *account {
	acct := &account{parent: parent, part: p}
	for mode := range acct.entries {
		acct.entries[mode].item = acct
	}
	return acct
}

// accounts holds an entity's accounts by partition index. Those it never needed are nil.
type accounts []*account

func (list accounts) in(p *partition) *account {
	if p.index < len(list) {
		return list[p.index]
	}
	return nil
}

func (list *accounts) set(acct *account) *account {
	for len(*list) <= acct.part.index {
		*list = append(*list, nil)
	}
	(*list)[acct.part.index] = acct
	return acct
}

func (list accounts) all(yield func(*account) bool) {
	for _, acct := range list {
		if acct != nil && !yield(acct) {
			return
		}
	}
}

// sum adds up one figure over all partitions.
func (list accounts) sum(figure func(*account) resource.Vector) (total resource.Vector) {
	for acct := range list.all {
		total = total.Add(figure(acct))
	}
	return total
}

func (acct *account) allocated() resource.Vector { return acct.used.size.Sub(acct.held.size) }
func (acct *account) reserved() resource.Vector  { return acct.held.size }
func (acct *account) asked() resource.Vector     { return acct.pending.size.Sub(acct.loans().claims.size) }
func (acct *account) demand() resource.Vector    { return acct.allocated().Add(acct.pending.size) }

// leaf returns the queue's account above an application's.
func (acct *account) leaf() *account { return acct.parent.parent }

// charge is the one way usage changes. It adds containers of one size to an application's account and all
// above it: running ones, ones that room is held for, and ones that are asked for.
func (s *Scheduler) charge(acct *account, sh *shape, running, held, pending int64) {
	s.indexer.touchApp(acct.app)
	s.indexer.touch(acct.parent)
	for ; acct != nil; acct = acct.parent {
		if running+held != 0 {
			acct.used.add(sh, running+held)
		}
		if held != 0 {
			acct.held.add(sh, held)
		}
		if pending != 0 {
			acct.pending.add(sh, pending)
		}
	}
}
