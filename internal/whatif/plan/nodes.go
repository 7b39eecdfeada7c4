package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/queues/review"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/whatif/replay"
)

// Nodes is some nodes of one kind.
type Nodes struct {
	Count int        `json:"count"`
	Size  trace.Size `json:"size"`
	Label string     `json:"label,omitempty"`

	shared bool
}

func (g *Nodes) has(n *trace.Node) bool { return g.Label == n.Label && maps.Equal(g.Size, n.Size) }

// sizesOf groups nodes by size and label, the commonest first.
func sizesOf(nodes []*trace.Node) (groups []Nodes) {
	for _, n := range nodes {
		at := slices.IndexFunc(groups, func(g Nodes) bool { return g.has(n) })
		if at < 0 {
			at, groups = len(groups), append(groups, Nodes{Size: n.Size, Label: n.Label, shared: n.Shared})
		}
		groups[at].Count++
	}
	slices.SortStableFunc(groups, func(a, b Nodes) int { return cmp.Compare(b.Count, a.Count) })
	return groups
}

func groupsOf(nodes []*trace.Node, types resource.Types) (groups []review.NodeGroup) {
	for _, g := range sizesOf(nodes) {
		size, _ := g.Size.Vector(types)
		groups = append(groups, review.NodeGroup{Count: g.Count, Size: size, Label: g.Label})
	}
	return groups
}

// kindsOf has the commonest size for each label and set of resource types, and counts all the nodes that have those.
// The plainest come first.
func kindsOf(nodes []*trace.Node) (kinds []Nodes) {
	for _, g := range sizesOf(nodes) {
		at := slices.IndexFunc(kinds, func(kind Nodes) bool {
			return kind.Label == g.Label && maps.EqualFunc(kind.Size, g.Size, func(int64, int64) bool { return true })
		})
		if at < 0 {
			kinds = append(kinds, g)
		} else {
			kinds[at].Count += g.Count
		}
	}
	slices.SortStableFunc(kinds, func(a, b Nodes) int {
		return cmp.Or(cmp.Compare(a.Label, b.Label), cmp.Compare(len(a.Size), len(b.Size)))
	})
	return kinds
}

// tryOn replays the days being searched under a point, with other nodes, and judges that against the cluster of today.
func (s *search) tryOn(p point, t trace.Trace) trial {
	queues, err := s.edit(p, s.protected).apply()
	if err != nil || s.err != nil {
		return trial{}
	}
	o, err := s.play(replayKey{}, t, replay.Setup{Name: Planned, Queues: queues}, 0)
	if err != nil {
		s.err = err
		return trial{}
	}
	return s.judge(p, o, s.days.today)
}

func nodeRecords(more []Nodes) (records []trace.Record) {
	for _, g := range more {
		for range g.Count {
			n := &trace.Node{ID: fmt.Sprint("added-", len(records)), Label: g.Label, Shared: g.shared, Size: g.Size}
			records = append(records, trace.Record{Node: n})
		}
	}
	return records
}

func (s *search) tryWithMore(p point, more []Nodes) trial {
	return s.tryOn(p, withMoreNodes(s.days.Trace, more))
}

// maxGrowth bounds the search for more nodes, as a multiple of those there are.
const maxGrowth = 16

// nodesNeeded returns the fewest nodes that make a trial good enough, or if no number within reason does, the trial
// with the most. What it finds on a sample, either way, stands only if it holds for the whole trace.
func (s *search) nodesNeeded(p point, enough func(trial) bool) (more []Nodes, most trial) {
	var found bool
	search := func() {
		more, most = s.searchNodes(p, enough)
		found = enough(most)
	}
	s.onSample(search)
	if s.sample != nil && more != nil {
		most = s.tryWithMore(p, more)
		if enough(most) != found {
			search()
		}
	}
	if !found {
		return nil, most
	}
	return more, most
}

// nodesInstead returns the nodes with which the settings of today keep all three rules, if that takes fewer than the
// plan needs, which is zero if no number does. A plan's low maximums can leave most of each new node idle.
func (s *search) nodesInstead(best trial, forThePlan int) []Nodes {
	if best.outcome == s.days.today || forThePlan == 1 {
		return nil
	}
	if forThePlan > 0 && !s.isSafeTodayWith(forThePlan-1) {
		return nil
	}
	more, _ := s.nodesNeeded(s.current, trial.safe)
	count := 0
	for _, g := range more {
		count += g.Count
	}
	if count == 0 || forThePlan > 0 && count >= forThePlan {
		return nil
	}
	return more
}

// isSafeTodayWith tries the current settings with so many more nodes of every kind, on the sample if there is one.
func (s *search) isSafeTodayWith(count int) (safe bool) {
	more := kindsOf(s.nodes)
	for i := range more {
		more[i].Count = min(count, trace.MaxNodes/4/len(more))
	}
	s.onSample(func() { safe = s.tryWithMore(s.current, more).safe() })
	return safe
}

// searchNodes adds some of every kind, and then takes back what it can, the special kinds first. If no number is
// enough, it returns the most that it tried.
func (s *search) searchNodes(p point, enough func(trial) bool) (more []Nodes, most trial) {
	kinds := kindsOf(s.nodes)
	for quarters := 1; !enough(most); quarters *= 4 {
		if quarters > 4*maxGrowth || quarters*len(s.nodes) > trace.MaxNodes || s.err != nil {
			return more, most
		}
		more = slices.Clone(kinds)
		for i := range more {
			more[i].Count = (quarters*more[i].Count + 3) / 4
		}
		most = s.tryWithMore(p, more)
	}
	for i := len(more) - 1; i >= 0; i-- {
		more[i].Count = s.leastThat(more[i].Count, func(count int) bool {
			fewer := slices.Clone(more)
			fewer[i].Count = count
			return enough(s.tryWithMore(p, fewer))
		})
	}
	return slices.DeleteFunc(more, func(g Nodes) bool { return g.Count == 0 }), most
}

// nodesToSpare returns how many nodes of a kind could go with a plan still safe.
func (s *search) nodesToSpare(p point, kind Nodes) int {
	rest := slices.DeleteFunc(slices.Clone(s.nodes), kind.has)
	own := slices.DeleteFunc(slices.Clone(s.nodes), func(n *trace.Node) bool { return !kind.has(n) })
	isSafeWith := func(kept int) bool {
		nodes := slices.Concat(own[:kept], rest)
		return len(nodes) > 0 && s.tryOn(p, withNodes(s.days.Trace, nodes)).safe()
	}
	var spare int
	s.onSample(func() { spare = len(own) - s.leastThat(len(own), isSafeWith) })
	for s.sample != nil && spare > 0 && !isSafeWith(len(own)-spare) {
		spare /= 2
	}
	return spare
}

// leastThat returns the least number for which something holds. It is taken to hold for high. The answer is within 2%,
// or within a quarter where each try is a replay of all of a costly trace.
func (s *search) leastThat(high int, holds func(int) bool) int {
	parts := 50
	if s.sample.isCostly() && !s.days.isSample {
		parts = 5
	}
	if holds(0) {
		return 0
	}
	for low := 0; high-low > max(1, high/parts); {
		middle := (low + high) / 2
		if holds(middle) {
			high = middle
		} else {
			low = middle
		}
	}
	return high
}
