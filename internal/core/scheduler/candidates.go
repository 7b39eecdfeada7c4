package scheduler

import "container/heap"

// candidate is a container that an ideal allocation might take.
type candidate struct {
	*Container
	cost cost
	// place breaks ties.
	place int
}

func (c *candidate) before(other *candidate) bool {
	order := c.cost.compare(other.cost)
	return order < 0 || order == 0 && c.place < other.place
}

// candidateList gives candidates cheapest first. A round seldom looks at more than a few of a whole cluster's
// containers, so they are put in order only as far as they are read.
type candidateList struct {
	sorted []candidate
	// rest are those that come after them.
	rest candidateHeap
}

type candidateHeap []candidate

func (h candidateHeap) Len() int           { return len(h) }
func (h candidateHeap) Less(i, j int) bool { return h[i].before(&h[j]) }
func (h candidateHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *candidateHeap) Push(x any)        { *h = append(*h, *x.(*candidate)) }

// Pop returns a pointer, which spares an allocation. It is good until the next Push.
func (h *candidateHeap) Pop() any {
	last := &(*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// candidates lists the containers of the parties with a surplus.
func (pr *preemptor) candidates(ideal *idealAllocation) candidateList {
	var givers []*account
	var most int
	for acct := range pr.coveredApps(ideal) {
		if pr.hasSurplus(ideal, acct, (*account).projected) {
			givers = append(givers, acct)
			most += len(acct.app.containers)
		}
	}
	list := make([]candidate, 0, most)
	for _, acct := range givers {
		for _, victim := range acct.app.containers {
			if victim.acct == acct && !victim.Extra {
				list = append(list, candidate{victim, pr.costOf(victim), len(list)})
			}
		}
	}
	return newCandidateList(list)
}

func newCandidateList(candidates []candidate) candidateList {
	l := candidateList{rest: candidates}
	heap.Init(&l.rest)
	return l
}

func (l *candidateList) len() int { return len(l.sorted) + len(l.rest) }

// at returns the candidate that has i cheaper ones.
func (l *candidateList) at(i int) *candidate {
	for len(l.sorted) <= i {
		l.sorted = append(l.sorted, *heap.Pop(&l.rest).(*candidate))
	}
	return &l.sorted[i]
}

func (l *candidateList) dropFirst() {
	l.at(0)
	l.sorted = l.sorted[1:]
}
