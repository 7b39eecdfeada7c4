package scheduler

import "github.com/clew-project/clew/internal/core/resource"

// In ReclaimObserve, a survey now and then shares the lendable memory out among the asks that wait, on paper. It sets
// no timer and changes nothing that a decision reads. Its figures are estimates, since those asks go on waiting.

const (
	surveyIntervalMs = 5000
	// wouldRunMs is how long the containers of a survey are taken to run, and so to risk eviction.
	wouldRunMs = 60_000
)

// Observation is what lending would have done since the scheduler started.
type Observation struct {
	// Containers and MemoryMB would run on lent memory as of the survey at AtMs.
	AtMs, Containers, MemoryMB int64
	// GainedMBSeconds sums MemoryMB over time, and HeldMBSeconds what regular containers held meanwhile.
	GainedMBSeconds, HeldMBSeconds float64
	// Evicted counts the containers that growth would have evicted, and LostMBSeconds is their work.
	Evicted       int64
	LostMBSeconds float64
}

// WouldHold is the extra containers that a survey has put on a node.
type WouldHold struct {
	Containers, MemoryMB, UseMB int64
	SinceMs                     int64
}

// observer keeps the Observation.
type observer struct {
	*Scheduler
	seen Observation
}

// paperLoans shares out lendable memory without changing the books.
type paperLoans struct {
	*Scheduler
	nodes map[*partition][]*paperNode // without those that have been found full
	most  map[*partition]bound
	taken map[*account]resource.Vector
	// stretchMB is what the loans so far would add to partitionLoans.stretchMB.
	stretchMB map[*partition]int64
}

type paperNode struct {
	node *Node
	room bound
	WouldHold
}

func (s *Scheduler) newPaperLoans() (paper *paperLoans, all []*paperNode) {
	paper = &paperLoans{
		Scheduler: s, nodes: map[*partition][]*paperNode{}, most: map[*partition]bound{},
		taken: map[*account]resource.Vector{}, stretchMB: map[*partition]int64{},
	}
	for _, n := range s.nodes {
		room := s.lendable(n)
		if room.memory > 0 {
			sheet, most := &paperNode{node: n, room: room}, paper.most[n.part].negated()
			most.lower(new(room.negated()))
			all, paper.nodes[n.part] = append(all, sheet), append(paper.nodes[n.part], sheet)
			paper.most[n.part] = most.negated()
		}
	}
	return paper, all
}

// lendTo returns how many extra containers an application would get, and their memory.
func (paper *paperLoans) lendTo(a *App) (containers, memoryMB int64) {
	if !a.hasMaster() || !a.mayBorrow() {
		return 0, 0
	}
	for acct := range a.accounts.all {
		left := lookAhead + maxSkipped
		for k := range acct.unmetAsks() {
			if k.isLendable() && !k.isAboutToBeMet() && !acct.leaf().pace.parked {
				got := paper.lendToAsk(k)
				containers += got
				memoryMB += got * k.shape.size[resource.Memory]
			}
			left--
			if left == 0 {
				break
			}
		}
	}
	return containers, memoryMB
}

// lendToAsk goes in rounds, since each loan raises the user limit for the next.
func (paper *paperLoans) lendToAsk(k *ask) (got int64) {
	p, need := k.acct.part, k.loanNeed()
	if len(paper.nodes[p]) == 0 || !need.within(new(paper.most[p])) {
		return 0
	}
	for {
		wanted := int64(k.count) - got
		for at := k.acct; at != nil; at = at.parent {
			room := paper.lender.roomUnder(at, paper.stretchMB[p]).Sub(paper.taken[at])
			wanted = min(wanted, at.containersWithin(room, &need))
		}
		placed := paper.place(k, &need, wanted)
		if placed == 0 {
			return got
		}
		got += placed
		paper.stretchMB[p] += placed * (need.custom - need.memory)
		for at := k.acct; at != nil; at = at.parent {
			paper.taken[at] = paper.taken[at].Add(k.shape.counted.Times(placed))
		}
	}
}

// place returns how many of the wanted containers the nodes have room for.
func (paper *paperLoans) place(k *ask, need *bound, wanted int64) (placed int64) {
	for ; placed < wanted; placed++ {
		sheet := paper.sheetFor(k, need)
		if sheet == nil {
			break
		}
		room := &sheet.room
		*room = loanBound(room.memory-need.memory, room.custom-need.custom, room.vcores-need.vcores)
		sheet.Containers++
		sheet.MemoryMB += need.custom
		sheet.UseMB += need.memory
	}
	return placed
}

// sheetFor returns the first of some nodes that could lend to an ask, or nil. Leading ones without the room are
// dropped for good, so that a survey looks at each node about once.
func (paper *paperLoans) sheetFor(k *ask, need *bound) *paperNode {
	sheets := paper.nodes[k.acct.part]
	for len(sheets) > 0 && !need.within(&sheets[0].room) {
		sheets = sheets[1:]
	}
	paper.nodes[k.acct.part] = sheets
	for _, sheet := range sheets[:min(len(sheets), sample)] {
		_, accepted := k.accepts(sheet.node)
		if accepted && need.within(&sheet.room) {
			return sheet
		}
	}
	return nil
}

// survey follows a pass, once in an interval.
func (ob *observer) survey() {
	seen := &ob.seen
	if ob.nowMs < seen.AtMs+surveyIntervalMs {
		return
	}
	// Nodes that lend send heartbeats, so a longer gap is time of which nothing is known.
	seconds := float64(min(ob.nowMs-seen.AtMs, 2*surveyIntervalMs)) / 1000
	seen.GainedMBSeconds += float64(seen.MemoryMB) * seconds
	seen.AtMs, seen.Containers, seen.MemoryMB = ob.nowMs, 0, 0
	ob.lender.refresh()
	var lendableMB int64
	for _, p := range ob.partitions {
		seen.HeldMBSeconds += float64(ob.root.accounts.in(p).allocated()[resource.Memory]) * seconds
		lendableMB += p.loans.lendableMB
	}
	if lendableMB == 0 || len(ob.waits.waiting) == 0 {
		return
	}
	paper, sheets := ob.newPaperLoans()
	for _, a := range ob.Waiting() {
		containers, memoryMB := paper.lendTo(a)
		seen.Containers += containers
		seen.MemoryMB += memoryMB
	}
	for _, sheet := range sheets {
		would := &sheet.node.loans.would
		if sheet.UseMB > would.UseMB || ob.nowMs >= would.SinceMs+wouldRunMs {
			*would = sheet.WouldHold
			would.SinceMs = ob.nowMs
		}
	}
}

// checkEvictions counts the containers of earlier surveys that a node's present use would have evicted.
func (ob *observer) checkEvictions(n *Node) {
	would, offer := &n.loans.would, &n.loans.offer
	if ob.cfg.Reclaim.Mode != ReclaimObserve || ob.nowMs >= would.SinceMs+wouldRunMs {
		*would = WouldHold{}
	}
	for would.Containers > 0 && offer.UsedMB+would.UseMB > offer.LineMB {
		sizeMB := would.MemoryMB / would.Containers
		would.MemoryMB -= sizeMB
		would.UseMB -= would.UseMB / would.Containers
		would.Containers--
		ob.seen.Evicted++
		ob.seen.LostMBSeconds += float64(sizeMB) * float64(ob.nowMs-would.SinceMs) / 1000
	}
}
