package scheduler

import (
	"cmp"
	"iter"
	"strings"
)

// Level says how close a container is to where it was asked for.
type Level uint8

// The levels of locality.
const (
	NodeLocal Level = iota
	RackLocal
	OffSwitch
)

type askKey struct {
	requestID int64
	priority  int32
	am        bool
	grows     *Container // set if the ask is for more room for this container, or is its claim
}

// ask is an attempt's demand for containers of one priority and request id.
type ask struct {
	askKey
	app   *App
	seq   int64
	acct  *account // in the partition it asks for
	shape *shape
	count int32
	// sinceMs is when the count last rose from zero.
	sinceMs int64
	// strict confines it to the hosts and racks that it names.
	strict bool

	rows  [OffSwitch][]*row
	named map[string]*row
	// marks has a bit for every place that the ask has named, and saves looking up most of those that it has not.
	marks  *[markWords]uint64
	cursor int // where the next look through the rows starts

	// An ask sleeps while the only nodes with room are ones that it declines.
	asleep bool
	// delayedUntilMs is when a sleeper will accept less locality; zero if it never will.
	delayedUntilMs, timerMs int64
	declinedAtMs            int64 // when its locality delay began, or never

	holds     []*hold
	noReserve bool

	linked   bool    // ownWatch, or a row's, may point to a line
	leads    []*line // those that it was woken from, and whose next ask it must wake
	ownWatch watch
}

// row is the number of an ask's containers wanted on one host or rack.
type row struct {
	name     string
	count    int32
	position int32
	strict   bool
	watch    watch
}

func compareAsks(a, b *ask) int {
	return cmp.Or(cmp.Compare(a.priority, b.priority), cmp.Compare(a.requestID, b.requestID), cmp.Compare(a.seq, b.seq))
}

func levelOf(location string) Level {
	if strings.HasPrefix(location, "/") {
		return RackLocal
	}
	return NodeLocal
}

func (a *App) askFor(key askKey) *ask {
	k := a.asks[key]
	if k == nil {
		if a.asks == nil {
			a.asks = map[askKey]*ask{}
		}
		k = &ask{askKey: key, app: a, declinedAtMs: never}
		a.asks[key] = k
	}
	return k
}

func (a *App) forgetIfEmpty(k *ask) {
	if k.count == 0 && len(k.named) == 0 {
		delete(a.asks, k.askKey)
	}
}

// setTotal sets how many containers an ask wants, of what size and in which partition.
func (s *Scheduler) setTotal(k *ask, acct *account, sh *shape, total int32, strict bool) {
	if k.count > 0 && (k.acct != acct || k.strict != strict || k.shape.size != sh.size) {
		s.setCount(k, 0)
	}
	if k.count == 0 {
		k.acct, k.shape, k.strict = acct, sh, strict
	}
	s.setCount(k, total)
}

// setCount is the one way an ask's total changes.
func (s *Scheduler) setCount(k *ask, total int32) {
	if total == k.count {
		return
	}
	s.holds.dropHolds(&k.holds, int(total))
	s.charge(k.acct, k.shape, 0, 0, int64(total)-int64(k.count))
	if k.app.extras > 0 {
		s.lender.countChanged(k, int64(total)-int64(k.count))
	}
	if k.count == 0 {
		k.seq, k.sinceMs = s.nextSeq(), s.nowMs
		k.acct.asks = insertSorted(k.acct.asks, k, compareAsks)
		k.acct.inTurn = insertSorted(k.acct.inTurn, k, compareAsks)
	}
	if total < k.count {
		s.sleepers.wake(k) // under Capacity a smaller ask may have a shorter locality delay
		s.sleepers.passOnRoom(k, false)
	}
	k.count = total
	if total == 0 {
		k.declinedAtMs = never
		k.acct.asks = removeSorted(k.acct.asks, k, compareAsks)
		k.acct.inTurn = removeSorted(k.acct.inTurn, k, compareAsks)
		s.sleepers.unlinkAll(k)
	}
}

func (s *Scheduler) dropAsk(k *ask) {
	if k.grows != nil {
		k.grows.growing = false
	}
	s.setCount(k, 0)
	k.app.rowCount -= len(k.named)
	k.named, k.rows = nil, [OffSwitch][]*row{}
	k.app.forgetIfEmpty(k)
}

func (s *Scheduler) setRow(k *ask, location string, wanted int32, strict bool) {
	r, level := k.named[location], levelOf(location)
	switch {
	case r == nil && wanted > 0:
		if k.named == nil {
			k.named, k.marks = map[string]*row{}, new([markWords]uint64)
		}
		mark := markOf(location)
		k.marks[mark/64] |= 1 << (mark % 64)
		r = &row{name: location, count: wanted, strict: strict, position: int32(len(k.rows[level]))}
		k.named[location], k.rows[level] = r, append(k.rows[level], r)
		k.app.rowCount++
	case wanted > 0:
		r.count, r.strict = wanted, strict
	case r != nil:
		s.sleepers.unlink(&r.watch)
		s.sleepers.passOnRoom(k, false)
		delete(k.named, location)
		k.rows[level] = swapOut(k.rows[level], r, func(r *row) *int32 { return &r.position })
		k.app.rowCount--
	}
	s.holds.dropUnwantedHolds(k)
}

const markWords = 16

// markOf hashes the name of a place to one of an ask's marks.
func markOf(name string) (hash uint32) {
	for i := range len(name) {
		hash = (hash ^ uint32(name[i])) * 0x9e3779b1
	}
	return hash >> 16 % (64 * markWords)
}

func (k *ask) mayName(at *place) bool { return k.marks[at.mark/64]&(1<<(at.mark%64)) != 0 }

func (k *ask) rowFor(at *place) *row {
	if len(k.named) == 0 || !k.mayName(at) {
		return nil
	}
	return k.named[at.name]
}

// takeRow counts a grant against the row for a place, if there is one.
func (s *Scheduler) takeRow(k *ask, at *place) {
	r := k.rowFor(at)
	if r != nil {
		s.setRow(k, r.name, r.count-1, r.strict)
	}
}

// One turn tries at most lookAhead of an application's asks, and skips at most maxSkipped that cannot be tried.
// Sleeping asks count against neither.
const lookAhead, maxSkipped = 16, 256

// asksInTurn yields, in order, the asks that an application's account could be served for in a mode.
// Lower priorities wait behind a higher one, unless that one is pinned to certain nodes or fits none.
func (s *Scheduler) asksInTurn(acct *account, mode schedulingMode) iter.Seq[*ask] {
	return func(yield func(*ask) bool) {
		left := lookAhead
		asks := s.asksFor(acct, mode)
		for _, k := range asks[:min(len(asks), lookAhead+maxSkipped)] {
			oversize := !k.shape.fits(&acct.part.largest)
			if !oversize && k.isReady(mode) && !s.isAtMaxPerApp(k, acct) {
				left--
				if !yield(k) || left == 0 {
					return
				}
			}
			if !oversize && !s.sleepers.isPassedOver(k) {
				return
			}
		}
	}
}

func (s *Scheduler) asksFor(acct *account, mode schedulingMode) []*ask {
	switch {
	case acct.app.stage != admitted:
		return nil
	case mode == respectExclusivity:
		return acct.inTurn
	}
	home := acct.app.accounts.in(s.home)
	if home != nil && acct.part.takesGuests() {
		return home.asks
	}
	return nil
}

func (k *ask) isPinned() bool { return k.strict || k.grows != nil }

func (k *ask) isReady(mode schedulingMode) bool {
	if mode == ignoreExclusivity {
		return !k.am && k.grows == nil && k.delayedUntilMs == 0
	}
	return !k.asleep && int(k.count) > len(k.holds)
}

func (k *ask) mayReserve(mode schedulingMode) bool { return mode == respectExclusivity && !k.noReserve }
