package scheduler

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
	// rest is a heap of those that come after them.
	rest []candidate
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
	for i := len(candidates)/2 - 1; i >= 0; i-- {
		l.siftDown(i)
	}
	return l
}

func (l *candidateList) len() int { return len(l.sorted) + len(l.rest) }

// at returns the candidate that has i cheaper ones.
func (l *candidateList) at(i int) *candidate {
	for len(l.sorted) <= i {
		last := len(l.rest) - 1
		l.sorted = append(l.sorted, l.rest[0])
		l.rest[0] = l.rest[last]
		l.rest = l.rest[:last]
		l.siftDown(0)
	}
	return &l.sorted[i]
}

func (l *candidateList) dropFirst() {
	l.at(0)
	l.sorted = l.sorted[1:]
}

func (l *candidateList) siftDown(i int) {
	heap := l.rest
	for child := 2*i + 1; child < len(heap); child = 2*i + 1 {
		if child+1 < len(heap) && heap[child+1].before(&heap[child]) {
			child++
		}
		if !heap[child].before(&heap[i]) {
			return
		}
		heap[i], heap[child] = heap[child], heap[i]
		i = child
	}
}
