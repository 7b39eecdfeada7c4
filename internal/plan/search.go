package plan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/clew-project/clew/internal/human"
	"github.com/clew-project/clew/internal/replay"
	"github.com/clew-project/clew/internal/review"
	"github.com/clew-project/clew/internal/sla"
	"github.com/clew-project/clew/internal/trace"
)

// trial is a point and how the days of the search went under it.
type trial struct {
	point  point
	result *replay.Result
	// fault is zero if every SLA is met, and grows with how far they are from that.
	fault float64
}

// search keeps the first error, after which every trial fails at once.
type search struct {
	*space
	ctx   context.Context
	in    *Input
	days  trace.Trace
	nodes []review.NodeGroup
	// protected are the planned queues in which applications with an SLA run.
	protected []string
	// mayFail is how many applications do not run to their end even now.
	mayFail int64
	trials  map[string]trial
	replays int
	err     error
}

var hopeless = trial{fault: math.Inf(1)}

func (s *search) try(p point) trial { return s.tryWith(p, 0) }

// tryWith replays a point with so many nodes more, or fewer.
func (s *search) tryWith(p point, moreNodes int) trial {
	key := fmt.Sprint(p, moreNodes)
	if known, ok := s.trials[key]; ok {
		return known
	}
	if p == nil || s.err != nil {
		return hopeless
	}
	setup, err := s.setup("a candidate", p, moreNodes)
	if err != nil {
		return hopeless // the scheduler would refuse these settings together
	}
	options := s.in.Options
	options.Steps = 0
	c, err := replay.Run(s.ctx, s.days, []replay.Setup{setup}, options)
	if s.err = err; err != nil {
		return hopeless
	}
	if s.replays++; s.in.Progress != nil {
		s.in.Progress()
	}
	s.trials[key] = trial{p, c.Results[0], s.faultOf(c.Results[0])}
	return s.trials[key]
}

func (s *search) setup(name string, p point, moreNodes int) (setup replay.Setup, err error) {
	setup = replay.Setup{Name: name, Nodes: s.in.Setup.Nodes}
	if common := s.nodes[0]; moreNodes > 0 {
		setup.MoreNodes = []review.NodeGroup{{Count: moreNodes, Size: common.Size}}
	} else if moreNodes < 0 {
		setup.Nodes = slices.Clone(s.nodes)
		setup.Nodes[0].Count += moreNodes
	}
	setup.Queues, _, err = s.render(p, s.protected)
	return setup, err
}

func (s *search) faultOf(r *replay.Result) (fault float64) {
	for i := range r.SLAs {
		fault += shortfall(&r.SLAs[i])
	}
	return fault + math.Log1p(float64(max(r.All.Failed-s.mayFail, 0)))
}

func shortfall(r *sla.Result) float64 {
	if r.Met {
		return 0
	}
	return 1 + float64(r.Misses)/float64(r.Jobs) + math.Log1p(float64(max(r.ValueMs-r.LimitMs, 0))/float64(max(r.LimitMs, human.MinuteMs)))/4
}

func (s *search) spent(fraction float64) bool {
	return s.err != nil || float64(s.replays) >= fraction*float64(s.in.MaxReplays)
}

func (s *search) unitsOf(results ...sla.Result) []string {
	units := map[string]bool{}
	for _, r := range results {
		for _, queue := range r.Queues {
			units[s.unitOf(queue)] = true
		}
	}
	delete(units, "")
	return slices.Sorted(maps.Keys(units))
}

// loosest returns the point that gives the protected queues every help but a guarantee.
func (s *search) loosest() point {
	p := s.with(s.opened(s.clamped(s.current), s.protected), sla.Preemption, 1, "")
	return s.with(p, sla.PreemptionWait, min(p[preemptionWait], 15*human.SecondMs), "")
}

// meet looks for any point that meets the SLAs, and returns the best that it saw.
func (s *search) meet(demand map[string]*Demand) trial {
	loose := s.loosest()
	best := s.try(s.split(loose, s.units, s.current.share))
	if best.fault > 0 {
		best = better(best, s.try(s.split(loose, s.units, func(queue string) float64 {
			return truth(slices.Contains(s.protected, queue)) * min(max(demand[queue].P95, demand[queue].Peak/10), 1)
		})))
	}
	if best.fault > 0 {
		best = better(best, s.try(s.split(s.clamped(s.current), s.units, s.current.share)))
	}
	for step := 0.16; best.fault > 0 && best.result != nil && step > 0.015 && !s.spent(0.6); {
		before := best.fault
		for _, p := range s.neighbours(best, step) {
			if best = better(best, s.try(p)); best.fault < before || s.spent(0.6) {
				break
			}
		}
		if best.fault > before-0.01 {
			step /= 2
		}
	}
	return best
}

func better(a, b trial) trial {
	if b.fault < a.fault {
		return b
	}
	return a
}

// neighbours returns the changes that could help the SLAs that are missed, the likeliest first.
func (s *search) neighbours(t trial, step float64) []point {
	missed := slices.DeleteFunc(slices.Clone(t.result.SLAs), func(r sla.Result) bool { return r.Met })
	slices.SortStableFunc(missed, func(a, b sla.Result) int { return cmp.Compare(shortfall(&a), shortfall(&b)) })
	short := s.unitsOf(missed...)
	points := []point{s.shifted(t.point, short, s.others(s.protected), step), s.shifted(t.point, short, s.others(short), step)}
	for _, r := range missed[:min(len(missed), 2)] { // the nearest to being met
		units := s.unitsOf(r)
		points = append(points, s.shifted(t.point, units, s.others(units), step))
	}
	if step > 0.1 {
		points = append(points,
			s.with(t.point, sla.AMShare, 0.9, short...), s.with(t.point, sla.AMShare, 0.2, short...),
			s.with(t.point, sla.MinUserLimit, 0.2, short...), s.with(t.point, sla.PreemptionWait, 2*human.SecondMs, ""),
			s.with(t.point, sla.Preemption, 1-t.point[preemption], ""), s.with(t.point, sla.Preemptable, 1, s.others(short)...),
			s.capped(t.point, s.others(s.protected), 1-step))
	}
	return points
}

// shifted moves up to so much of the cluster from some queues to others, or returns nil.
func (s *search) shifted(p point, to, from []string, amount float64) point {
	var spare float64
	for _, queue := range from {
		least, _ := s.shareRange(p, queue)
		spare += p.share(queue) - least
	}
	moved := p
	for _, queue := range to {
		_, most := s.shareRange(p, queue)
		moved = s.with(moved, sla.Capacity, min(p.share(queue)+min(amount, spare)/float64(len(to)), most), queue)
	}
	if spare < 0.005 {
		return nil
	}
	return s.split(moved, from, p.share)
}

// capped keeps queues from borrowing, which is the one protection where preemption is ruled out.
func (s *search) capped(p point, queues []string, most float64) point {
	for _, queue := range queues {
		p = s.with(p, sla.Maximum, min(p[knob{queue, sla.Maximum}], max(p.share(queue), most/2/float64(len(queues)))), queue)
	}
	return p
}

// resized gives a protected queue another guarantee, at the cost or to the gain of the queues without an SLA.
func (s *search) resized(p point, queue string, share float64) point {
	least, most := s.shareRange(p, queue)
	return s.split(s.with(p, sla.Capacity, min(max(share, least), most), queue), s.others(s.protected), s.current.share)
}

// shrink finds by bisection, for one protected queue after another, the least whole percentage that keeps all SLAs.
// Then it adds the headroom.
func (s *search) shrink(best trial) trial {
	order := slices.Clone(s.protected)
	slices.SortStableFunc(order, func(a, b string) int { return cmp.Compare(best.point.share(b), best.point.share(a)) })
	for _, queue := range order {
		least, _ := s.shareRange(best.point, queue)
		for low, high := int(math.Ceil(100*least-1e-6))-1, int(math.Ceil(100*best.point.share(queue)-1e-6)); high-low > 1 && !s.spent(0.85); {
			middle := (low + high) / 2
			if t := s.try(s.resized(best.point, queue, float64(middle)/100)); t.fault == 0 {
				best, high = t, middle
			} else {
				low = middle
			}
		}
	}
	for headroom := s.in.Headroom; headroom > 0.02; headroom /= 2 {
		roomy := best.point
		for i := 0; i < len(order) && roomy != nil; i++ {
			roomy = s.resized(roomy, order[i], math.Ceil(100*roomy.share(order[i])*(1+headroom)-1e-6)/100)
		}
		if t := s.try(roomy); t.fault == 0 {
			return t
		}
	}
	return best
}

// simplify puts back the settings that turn out not to be needed, so that the change is as small as it can be.
func (s *search) simplify(best trial) trial {
	putBack := func(setting sla.Setting, queues ...string) bool {
		p := best.point
		for _, queue := range queues {
			p = s.with(p, setting, s.current[knob{queue, setting}], queue)
		}
		if maps.Equal(p, best.point) || s.spent(1) {
			return true
		}
		t := s.try(p)
		if t.fault == 0 {
			best = t
		}
		return t.fault == 0
	}
	putBack(sla.Preemption, "")
	putBack(sla.PreemptionWait, "")
	for _, setting := range []sla.Setting{sla.Preemptable, sla.Maximum, sla.AMShare, sla.MinUserLimit, sla.UserLimitFactor} {
		if !putBack(setting, s.units...) {
			for _, queue := range s.units {
				putBack(setting, queue)
			}
		}
	}
	return best
}

// nodesToSpare returns how many nodes of the commonest size could go with every SLA still met.
func (s *search) nodesToSpare(p point) int {
	count := s.nodes[0].Count
	return count - bisect(0, count, func(kept int) bool { return s.tryWith(p, kept-count).fault == 0 })
}

// maxGrowth bounds the search for more nodes, as a multiple of those there are.
const maxGrowth = 16

// nodesNeeded returns how many more nodes of the commonest size meet the SLAs, or 0 if no number within reason does.
func (s *search) nodesNeeded(p point) int {
	var count int
	for _, g := range s.nodes {
		count += g.Count
	}
	enough := func(more int) bool { return s.tryWith(p, more).fault == 0 }
	for low, high := 0, (count+3)/4; high <= min(maxGrowth*count, trace.MaxNodes-count); low, high = high, 2*high {
		if enough(high) {
			return bisect(low, high, enough)
		}
	}
	return 0
}

// bisect returns the least number above low for which holds is true, to within 2%. It is taken to be true for high.
func bisect(low, high int, holds func(int) bool) int {
	for high-low > max(1, high/50) {
		if middle := (low + high) / 2; holds(middle) {
			high = middle
		} else {
			low = middle
		}
	}
	return high
}
