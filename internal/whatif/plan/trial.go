package plan

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/whatif/replay"
)

// period is some days of the trace, and what has been learnt by replaying them.
type period struct {
	trace.Trace
	// today is how they go under the current file, which harm is measured from.
	today    *outcome
	outcomes map[string]*outcome
	// trials are in the order in which they were first replayed.
	trials   []trial
	isSample bool
}

// outcome is one replay.
type outcome struct {
	*replay.Result
	// heldOut is the SLAs on the days held out alone.
	heldOut []sla.Result
	// failed counts the applications that did not run to their end. An import may give several the same key.
	failed map[appKey]int
	waitMs map[hold]int64
	// failureOf says why the first of them did not, by the index of an SLA.
	failureOf map[int]string
	// losersMs are when the applications that lose most were submitted. Only the evidence knows.
	losersMs []int64
}

type appKey struct {
	id, user, queue string
	submitMs        int64
}

// hold is an obstacle to the applications of a leaf: to those that miss one SLA, or to all, or to those that failed.
type hold struct {
	replay.Obstacle
	leaf string
	// of is the index of an SLA, or one of the two constants.
	of int
}

const (
	allApps = -1 - iota
	failedApps
)

// tooManyApps is the obstacle of a submission that was refused, and so never had a blocker.
const tooManyApps scheduler.Code = "maximum-applications"

// play replays a trace under one setup, unless a scout has done so.
func (s *search) play(key replayKey, t trace.Trace, setup replay.Setup, steps int) (*outcome, error) {
	options := s.in.Options
	options.Steps = steps
	o, err := s.shared.once(key, func() (*outcome, error) {
		o, c, err := s.compare(t, []replay.Setup{setup}, options)
		if err == nil && steps > 0 {
			err = c.CheckSLAs(options.SLAs)
		}
		return o, err
	})
	if err != nil {
		return nil, err
	}
	if s.in.Progress != nil {
		s.in.Progress()
	}
	s.replays++
	return o, nil
}

// compare replays a trace under some setups at once. The outcome is that of the last.
func (s *search) compare(
	t trace.Trace, setups []replay.Setup, options replay.Options,
) (*outcome, *replay.Comparison, error) {
	o := &outcome{failed: map[appKey]int{}, waitMs: map[hold]int64{}, failureOf: map[int]string{}}
	last, heldOut, tell := len(setups)-1, options.SLAs.NewTally(), options.Job
	options.Job = func(setup int, j *sla.Job) {
		if setup == last && j.RecordedSubmitMs() >= s.heldOutMs {
			heldOut.Add(j)
		}
		if tell != nil {
			tell(setup, j)
		}
	}
	options.Hindered = func(j *sla.Job, missed bool, h replay.Hindrance) {
		o.addHindrance(options.SLAs, j, missed, h)
		if j.Never && j.RecordedSubmitMs() >= t.FromMs {
			o.addFailure(options.SLAs, j, h.Failure)
		}
	}
	c, err := replay.Run(s.ctx, t, setups, options)
	if err != nil {
		return nil, nil, err
	}
	o.Result, o.heldOut = c.Results[last], heldOut.Results()
	if last > 0 {
		o.losersMs = mapped(c.Changes[last-1].Losers, func(c replay.Change) int64 { return c.SubmitMs })
	}
	return o, c, nil
}

func (o *outcome) addHindrance(file *sla.File, j *sla.Job, missed bool, h replay.Hindrance) {
	if j.Never {
		o.failed[appKey{j.ID, j.User, j.Queue, j.RecordedSubmitMs()}]++
	}
	if strings.Contains(h.Failure, string(tooManyApps)) {
		h.WaitMs = map[replay.Obstacle]int64{{Code: tooManyApps, Queue: j.Queue}: human.DayMs}
	}
	for obstacle, ms := range h.WaitMs {
		started := obstacle.Started
		obstacle.Started = false
		o.waitMs[hold{obstacle, j.Queue, allApps}] += ms
		if j.Never {
			o.waitMs[hold{obstacle, j.Queue, failedApps}] += ms
		}
		for i, goal := range file.SLAs {
			if missed && goal.Covers(j) && (goal.Measure != sla.Wait || !started || j.Never) {
				o.waitMs[hold{obstacle, j.Queue, i}] += ms
			}
		}
	}
}

// Slowdown is a queue whose P95 completion time grows by both more than a quarter and more than a minute.
type Slowdown struct {
	Queue    string `json:"queue"`
	BeforeMs int64  `json:"beforeMs"`
	AfterMs  int64  `json:"afterMs"`
	// WithEarlier says that the times count the applications which already ran when the trace began.
	WithEarlier bool `json:"withEarlier,omitempty"`
}

// slowdownsOf takes a queue with the applications that began before the trace and without, since either kind can hide
// the other in a percentile. Of two slowdowns, that to the longer time comes first.
func slowdownsOf(was, is *replay.Queue) (found []Slowdown) {
	add := func(beforeMs, afterMs int64, withEarlier bool) {
		if replay.IsSlowdown(beforeMs, afterMs) {
			found = append(found, Slowdown{is.Queue, beforeMs, afterMs, withEarlier})
		}
	}
	if was.Completion.Count > 0 {
		add(was.Completion.P95, is.Completion.P95, false)
	}
	if was.WithEarlierMs > 0 {
		add(was.WithEarlierMs, is.WithEarlierMs, true)
	}
	slices.SortStableFunc(found, func(a, b Slowdown) int { return cmp.Compare(b.AfterMs, a.AfterMs) })
	return found
}

// trial is a point, and how a period goes under it by the three rules.
type trial struct {
	point point
	*outcome
	// goals are the SLAs and then, if they must be met there too, the same on the days held out.
	goals []sla.Result
	// missed counts the goals that are, and broken those of them that are met today.
	missed, broken int
	// lost counts by queue the applications that run today and no longer do.
	lost map[string]int
	// slowed are the slowdowns that the SLA file does not accept, and accepted the others.
	slowed, accepted []Slowdown
	// size grows with how much is changed.
	size float64
	// oversized marks a change that is larger than the SLAs need, because less of it slows a queue.
	oversized bool
}

func (s *search) judge(p point, o, today *outcome) trial {
	t := trial{point: p, outcome: o, goals: o.SLAs, lost: map[string]int{}}
	before := today.SLAs
	if s.meetHeldOut {
		t.goals, before = slices.Concat(o.SLAs, o.heldOut), slices.Concat(before, today.heldOut)
	}
	for i, goal := range t.goals {
		if !goal.Met {
			t.missed++
		}
		if !goal.Met && before[i].Met {
			t.broken++
		}
	}
	for app, count := range o.failed {
		if count > today.failed[app] {
			t.lost[app.queue] += count - today.failed[app]
		}
	}
	for _, q := range o.Queues {
		slowdowns := slowdownsOf(today.Queue(q.Queue), &q)
		switch {
		case slowdowns == nil:
		case s.in.Options.SLAs.Accepts(q.Queue, slowdowns[0].AfterMs):
			t.accepted = append(t.accepted, slowdowns[0])
		default:
			t.slowed = append(t.slowed, slowdowns[0])
		}
	}
	return t
}

// valid is false for settings that the scheduler would refuse.
func (t trial) valid() bool { return t.outcome != nil }

// works reports whether every SLA is met, and every application that runs today still runs.
func (t trial) works() bool { return t.valid() && t.missed == 0 && len(t.lost) == 0 }

// safe reports whether all three rules are kept.
func (t trial) safe() bool { return t.works() && len(t.slowed) == 0 }

func (t trial) lostApps() (n int) {
	for count := range maps.Values(t.lost) {
		n += count
	}
	return n
}

// harm is zero if no queue is slowed, and grows with how many are and how far.
func (t trial) harm() (harm float64) {
	for _, q := range t.slowed {
		harm += 1 + math.Log(float64(q.AfterMs)/float64(max(q.BeforeMs, human.SecondMs)))
	}
	return harm
}

// distance is zero if the trial works, and grows with how far it is from that.
func (t trial) distance() float64 {
	if !t.valid() {
		return math.Inf(1)
	}
	sum := math.Log1p(float64(t.lostApps()))
	for i := range t.goals {
		sum += shortfall(&t.goals[i])
	}
	return sum
}

func shortfall(r *sla.Result) float64 {
	if r.Met {
		return 0
	}
	over := float64(max(r.ValueMs-r.LimitMs, 0)) / float64(max(r.LimitMs, human.MinuteMs))
	return 1 + float64(r.Misses)/float64(r.Jobs) + math.Log1p(over)/4
}

// noticeable is the least difference in harm or distance that is worth a change.
const noticeable = 0.02

// better returns the trial that makes the better plan, and of two as good the first. What works today comes first,
// then the SLAs, then the queues that are slowed. So no queue is slowed merely to miss an SLA by less.
func better(a, b trial) trial {
	if !a.valid() || !b.valid() {
		if b.valid() {
			return b
		}
		return a
	}
	for _, difference := range []float64{
		float64(a.lostApps() - b.lostApps()), float64(a.broken - b.broken), float64(a.missed - b.missed),
		a.harm() - b.harm(), a.distance() - b.distance(), a.size - b.size,
	} {
		if difference > noticeable {
			return b
		} else if difference < -noticeable {
			return a
		}
	}
	return a
}

// meetsAllOf reports whether t meets each goal that another trial meets.
func (t trial) meetsAllOf(other trial) bool {
	for i, goal := range other.goals {
		if !t.valid() || goal.Met && !t.goals[i].Met {
			return false
		}
	}
	return true
}
