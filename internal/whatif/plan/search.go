package plan

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/whatif/replay"
)

// search keeps the first error, after which every trial is invalid.
type search struct {
	*space
	ctx context.Context
	in  *Input
	// records are the trace's, with the nodes that it is played on, and nodes are those there at its end.
	records iter.Seq[trace.Record]
	nodes   []*trace.Node
	// bulk is the sum of bulkOf, and measured says that some application has measured use.
	bulk     int64
	measured bool
	// apps counts the trace's applications, which bounds any limit on their number.
	apps      int
	heldOutMs int64
	// protected are the units in which applications with an SLA run.
	protected []*queue

	// days are those being searched. With meetHeldOut, the SLAs must also be met on the days held out taken alone.
	days, whole *period
	meetHeldOut bool
	// sample is nil unless the trace is too long to search whole.
	sample *sample
	// shared is nil unless scouts are out.
	shared *sharedReplays
	// The search stops when replays reaches limit, and is then cut short.
	replays, limit int
	cutShort       bool
	err            error
}

// try replays a point, unless the same files have been replayed before.
func (s *search) try(p point) trial {
	e := s.edit(p, s.protected)
	o, known := s.days.outcomes[e.key()]
	if !known && s.err == nil {
		o, s.err = s.playEdits(e)
		s.days.outcomes[e.key()] = o
	}
	if o == nil || s.err != nil {
		return trial{}
	}
	t := s.judge(p, o, s.days.today)
	t.size = s.sizeOf(e)
	if !known {
		s.days.trials = append(s.days.trials, t)
	}
	return t
}

// playEdits has no outcome, and no error, for settings that the scheduler would refuse together.
func (s *search) playEdits(e *edits) (*outcome, error) {
	queues, err := e.apply()
	if _, refused := errors.AsType[*queueconf.Invalid](err); refused {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", s.base.Files.Main, err)
	}
	key := replayKey{today: s.days.today, edits: e.key()}
	return s.play(key, s.days.Trace, replay.Setup{Name: "a candidate", Queues: queues}, 0)
}

// sizeOf counts the settings that change. Turning preemption or lending on or off counts twice, and so does a fifth
// of a partition that changes hands.
func (s *search) sizeOf(e *edits) float64 {
	size := float64(e.count()) + math.Abs(e.point[preemption]-s.current[preemption])
	size += math.Abs(e.point[lending] - s.current[lending])
	for _, at := range s.allPools(sla.Capacity) {
		for _, q := range s.units {
			size += 10 * max(s.gain(e.point, q, at), 0) / float64(len(s.pools(sla.Capacity, at.label)))
		}
	}
	return size
}

// spent reports whether no more replays may be taken.
func (s *search) spent() bool {
	s.cutShort = s.cutShort || s.replays >= s.limit
	return s.err != nil || s.replays >= s.limit
}

// strategy is a way to help the applications that miss an SLA: remedies, from the mildest on.
type strategy struct {
	remedies []remedy
	// loseReach lets a queue's users lose what the queue loses, so that less of it is borrowed.
	loseReach bool
	// caps marks the one that lowers maximums. It has a few replays of its own, since nothing else may do where many
	// queues borrow, and the strategies before it then take the most.
	caps bool
}

// strategies are tried in turn until one is good enough, but the first two always, to take the smaller change.
var strategies = []strategy{
	{remedies: []remedy{(*search).lifted, takeFromUnprotected, takeFromAll}},
	{remedies: []remedy{(*search).lifted, preempt, takeFromUnprotected, takeFromAll}},
	{remedies: []remedy{(*search).lifted, takeFromUnprotected, takeFromAll}, loseReach: true},
	{remedies: []remedy{(*search).lifted, reorder, shareAmongUsers, preempt, takeFromUnprotected, takeFromAll}},
	{remedies: []remedy{(*search).lifted, stopBorrowing, takeFromUnprotected}, caps: true},
	{remedies: []remedy{takeFromUnprotected, preempt, takeFromAll}},
	{remedies: []remedy{(*search).lifted, preempt, preemptHarder, takeFromUnprotected, takeFromAll}},
}

// solve returns the best plan that it finds for the days being searched. Seeds are points that may be near one.
func (s *search) solve(seeds ...point) trial {
	start := s.try(s.start)
	if !start.valid() {
		return start
	}
	best := s.tryLending(s.tryStrategies(start), start)
	for _, seed := range seeds {
		if !best.safe() {
			best = better(best, s.polish(s.try(seed), start))
		}
	}
	switch {
	case !best.safe():
		return s.trim(best, true)
	case s.in.Shrink:
		return s.shrink(best)
	}
	return s.widen(best)
}

func (s *search) tryStrategies(start trial) trial {
	if start.safe() {
		return start
	}
	var branches []func(*search)
	for _, way := range strategies {
		branches = append(branches, func(scout *search) { scout.pursue(way, start, start) })
	}
	recall := s.scout(branches...)
	defer recall()
	best := start
	for i, way := range strategies {
		if i >= 2 && way.isNeedless(best, start) {
			continue
		}
		if way.caps {
			s.ensureReplays()
		}
		if !s.spent() {
			best = s.pursue(way, start, best)
		}
	}
	return best
}

// isNeedless reports whether a plan is good enough without a strategy. One that holds a queue back by cutting its
// guarantee is not, nor for the strategy that caps one that loses more work: a maximum may do with far less.
func (way strategy) isNeedless(best, start trial) bool {
	if way.caps && best.lostWork() > start.lostWork() {
		return false
	}
	return best.safe() && best.point[keepReach] != off && !best.oversized
}

// ensureReplays leaves enough for one strategy to be followed, whatever has been spent.
func (s *search) ensureReplays() { s.limit = max(s.limit, s.replays+min(s.in.MaxReplays, maxSteps)) }

// pursue returns what a strategy leads to from the start, or the best so far if that is better.
func (s *search) pursue(way strategy, start, best trial) trial {
	for _, t := range s.follow(way, start) {
		best = better(best, s.polish(t, start))
	}
	return best
}

// maxSteps bounds each run of changes that build on one another.
const maxSteps = 16

// follow applies a strategy's remedies, each in full and on top of those before, until the trial works. It goes on
// where one does not help, since several obstacles may have to go before any job gains. It returns the nearest trial,
// and the first that mends what was missed at the cost of another SLA, which a smaller dose may spare.
func (s *search) follow(way strategy, start trial) (found []trial) {
	t, nearest := start, start
	if way.loseReach {
		t.point = s.with(t.point, keepReach, off)
	}
	seen := map[*outcome]bool{start.outcome: true}
	for step := 0; step < maxSteps && !t.works() && !s.spent(); step++ {
		t = s.nextStep(way, t, seen)
		if !t.valid() {
			break
		}
		if t.distance() < nearest.distance() {
			nearest = t
		}
		if found == nil && !t.works() && mends(t, start) {
			found = append(found, t)
		}
	}
	nearest = s.balance(nearest)
	return append([]trial{nearest}, found...)
}

// nextStep returns the trial of the first remedy that leads somewhere new.
func (s *search) nextStep(way strategy, from trial, seen map[*outcome]bool) trial {
	for _, apply := range way.remedies {
		t := s.try(apply(s, from.point, from.urgent()))
		if t.valid() && !seen[t.outcome] {
			seen[t.outcome] = true
			return t
		}
	}
	return trial{}
}

// mends reports whether a trial meets every goal that is missed at the start.
func mends(t, start trial) bool {
	for i, goal := range start.goals {
		if !goal.Met && !t.goals[i].Met {
			return false
		}
	}
	return true
}

// balance moves capacity among the queues that have SLAs, in ever smaller steps, for as long as that helps.
func (s *search) balance(best trial) trial {
	for step := 0.32; step > 0.015 && !best.works(); {
		before := best.distance()
		for _, p := range s.neighbours(best, step) {
			if s.spent() {
				return best
			}
			t := s.try(p)
			if t.distance() < before {
				best = t
				break
			}
		}
		if best.distance() > before-noticeable {
			step /= 2
		}
	}
	return best
}

func (s *search) neighbours(t trial, step float64) (points []point) {
	urgent := t.urgent()
	if len(s.protected) > 1 {
		points = append(points, s.favoured(t.point, urgent, s.units, step))
		for i := range t.SLAs {
			own := slices.DeleteFunc(slices.Clone(urgent), func(h hold) bool { return h.of != i })
			if len(own) > 0 && len(points) <= 3 {
				points = append(points, s.favoured(t.point, own, s.units, step))
			}
		}
	}
	if step > 0.3 {
		points = append(points, s.lifted(t.point, urgent), fewerMasters(s, t.point, urgent))
	}
	return points
}

// polish cuts a trial that gains an SLA down to what it needs, and then helps the queues that it still slows.
func (s *search) polish(t, start trial) trial {
	if !t.valid() || start.meetsAllOf(t) && !t.works() {
		return t
	}
	known := len(s.days.trials)
	t = s.trim(t, false)
	relieved := s.relieve(t)
	if relieved.outcome != t.outcome {
		t = s.trim(relieved, true)
	}
	// The first trim lets queues be slowed, in the hope of helping them. So it may have gone past a larger change
	// that slows none.
	var passed trial
	for _, seen := range s.days.trials[known:] {
		passed = better(passed, seen)
	}
	if passed.safe() && !t.safe() {
		t = s.trim(passed, true)
		t.oversized = true
	}
	return t
}

// relieve treats the queues that are slowed as follow treats those that miss an SLA, but keeps only what helps.
func (s *search) relieve(best trial) trial {
	for step := 0; step < maxSteps && len(best.slowed) > 0; step++ {
		before, slowing := best.harm(), best.slowing()
		for _, p := range []point{
			s.lifted(best.point, slowing), s.repaid(best.point, slowing), s.shielded(best, slowing),
			s.favoured(best.point, slowing, s.others(s.protected), 0.2), preempt(s, best.point, slowing),
		} {
			if s.spent() {
				return best
			}
			t := s.try(p)
			if t.meetsAllOf(best) && t.lostApps() <= best.lostApps() && t.harm() < before-noticeable {
				best = t
				break
			}
		}
		if best.harm() == before {
			break
		}
	}
	return best
}
