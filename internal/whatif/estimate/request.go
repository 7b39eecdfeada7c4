package estimate

import (
	"cmp"
	"slices"

	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/record/trace"
)

// firstRequestID lies beyond those that real masters use.
const firstRequestID = 1 << 50

type askKey struct {
	priority  int32
	requestID int64
}

// request is a stage under way.
type request struct {
	stage
	opened bool
	// asked is how many containers the scheduler has yet to grant it.
	asked int64

	// A rigid one has so many tasks left to begin. It goes through its run times from next on.
	left int64
	next int

	// An elastic one holds containers, and is in a phase of which leftMs of work remained at sinceMs.
	held            []*task
	leftMs, sinceMs int64
	generation      int
}

func (r *request) isElastic() bool { return r.phases != nil }

func (r *request) width() int64 {
	if len(r.phases) == 0 {
		return 0
	}
	return r.phases[0].Width
}

// addRequest adds a stage that is yet to be triggered.
func (a *actor) addRequest(s stage) *request {
	r := a.newRequest(s)
	a.stages = append(a.stages, r)
	a.taskCount += s.count
	return r
}

// newRequest gives a stage a request id, unless it has its own.
func (a *actor) newRequest(s stage) *request {
	if a.byAsk == nil {
		a.byAsk = map[askKey]*request{}
	}
	if s.row.Count != 0 {
		s.row.RequestID = firstRequestID + int64(len(a.byAsk))
	}
	r := &request{stage: s, left: s.count, next: a.IntN(maxRunTimes)}
	a.byAsk[askKey{s.row.Priority, s.row.RequestID}] = r
	return r
}

// addStages adds what is left of the course when so many tasks have been asked for, and so many of those are over.
// A stage that has begun has asked for all that it will, unless it asks for a few at a time.
func (a *actor) addStages(known, finished int64) {
	if a.profile == nil {
		return
	}
	var before int64
	for _, s := range a.profile.stages {
		count := s.count
		hasBegun := known > before && s.after <= finished
		if s.after >= before {
			s.after = a.taskCount
		}
		s.after = min(s.after, a.taskCount)
		switch {
		case hasBegun && s.parallel > 0:
			s.count, s.after, s.delayMs = before+count-known, 0, 0
		case hasBegun:
			s.count = 0
		}
		if s.count > 0 {
			a.addRequest(s)
		}
		before += count
	}
}

func (a *actor) open(r *request) {
	r.opened = true
	if r.isElastic() && !a.over {
		a.enterPhase(r)
	}
	a.ask(r)
}

// ask tells the scheduler how many more containers a request can use, if that has changed.
func (a *actor) ask(r *request) {
	wanted := r.left
	switch {
	case !r.opened || !a.registered || a.over:
		return
	case r.isElastic():
		wanted = max(r.width()-int64(len(r.held)), 0)
	case r.parallel > 0:
		wanted = max(min(r.left, r.parallel-a.busy+r.asked), 0)
	}
	if wanted == r.asked {
		return
	}
	a.outcome.firstAskMs = min(a.outcome.firstAskMs, a.nowMs)
	a.busy += wanted - r.asked
	r.asked = wanted
	row := r.row
	row.Count = int32(wanted)
	if err := a.sched.Ask(a.app, []scheduler.Request{row}); err != nil {
		a.later(0, a.finish) // a real master fails on a refusal too
	}
}

// take puts a granted container to work.
func (a *actor) take(r *request, t *task) {
	if r.asked > 0 {
		r.asked--
		a.busy--
	}
	if r.isElastic() {
		a.join(r, t)
		return
	}
	r.left--
	// The step shares no factor with the number of run times, so it comes to each, and to long and short ones in turn.
	r.next += 17
	a.begin(r, t, scaled(r.runsMs[r.next%len(r.runsMs)], a.scale), 0)
}

// begin plans the end of a task that has run for ageMs.
func (a *actor) begin(r *request, t *task, runMs, ageMs int64) {
	t.of, t.runMs = r, runMs
	a.busy++
	a.dueMs = max(a.dueMs, a.nowMs+runMs-ageMs)
	a.planIn(runMs-ageMs, func() {
		if t.released {
			return
		}
		a.release(t)
		a.busy--
		a.finished++
		a.moveOn(0)
		for _, limited := range a.stages[:a.triggered] {
			if limited.parallel > 0 {
				a.ask(limited)
			}
		}
	})
}

// redo asks again for the work of a container that has been lost.
func (a *actor) redo(t *task) {
	switch r := t.of; {
	case r == nil:
	case r.isElastic():
		a.work(r)
		a.busy--
		r.held = slices.DeleteFunc(r.held, func(held *task) bool { return held == t })
		r.leftMs += min(a.nowMs-t.StartMs, trace.ElasticLossMs)
		a.timePhase(r)
		a.ask(r)
	default:
		a.busy--
		row := scheduler.Request{Priority: t.Priority, Location: scheduler.Anywhere, Count: 1, Size: *t.Size()}
		row.Label, row.HasLabel = r.row.Label, r.row.HasLabel
		again := a.newRequest(stage{row: row, count: 1, runsMs: []int64{scaled(t.runMs, 1/a.scale)}})
		a.stages = slices.Insert(a.stages, a.triggered, again)
		a.triggered++
		a.open(again)
	}
}

func (a *actor) join(r *request, t *task) {
	a.work(r)
	t.of = r
	a.busy++
	r.held = append(r.held, t)
	a.timePhase(r)
}

// pace returns how many milliseconds of work a request does in one. A pause passes at the pace of one container.
func (r *request) pace() int64 {
	if r.width() == 0 {
		return 1
	}
	return int64(len(r.held))
}

func (a *actor) work(r *request) {
	r.leftMs -= r.pace() * (a.nowMs - r.sinceMs)
	r.sinceMs = a.nowMs
}

func (a *actor) enterPhase(r *request) {
	r.leftMs, r.sinceMs = scaled(r.phases[0].WorkMs, a.scale), a.nowMs
	a.timePhase(r)
}

// timePhase plans the end of the present phase, in place of any earlier plan.
func (a *actor) timePhase(r *request) {
	r.generation++
	generation := r.generation
	if !r.opened || r.pace() == 0 || len(r.phases) == 0 {
		return
	}
	a.later(r.leftMs/r.pace(), func() {
		if r.generation == generation {
			a.endPhase(r)
		}
	})
}

func (a *actor) endPhase(r *request) {
	r.phases = r.phases[1:]
	for int64(len(r.held)) > r.width() {
		last := len(r.held) - 1
		a.release(r.held[last])
		a.busy--
		r.held = r.held[:last]
	}
	if len(r.phases) > 0 {
		a.enterPhase(r)
	} else {
		a.finished++
		a.moveOn(0)
	}
	a.ask(r)
}

// expectedEndMs returns when the application ends if what it has asked for runs as wide as it does now, and later
// stages get all that they ask for.
func (a *actor) expectedEndMs() int64 {
	if a.finished >= a.taskCount && a.registered {
		return a.dueMs
	}
	running := a.busy
	for _, r := range a.stages {
		running -= r.asked
	}
	endMs := max(a.dueMs, a.nowMs)
	for _, r := range a.stages {
		switch {
		case r.isElastic() && r.opened && len(r.phases) > 0:
			a.work(r)
			endMs += max(r.leftMs, 0)/max(r.pace(), 1) + scaled(phasesMs(r.phases[1:]), a.scale)
		case r.isElastic():
			endMs += scaled(phasesMs(r.phases), a.scale)
		case r.left > 0 && r.opened:
			endMs += scaled(mean(r.runsMs), a.scale*float64(r.left)/float64(max(running, 1)))
		case r.left > 0:
			waves := float64(r.left) / float64(min(cmp.Or(r.parallel, r.left), r.left))
			endMs += r.delayMs + scaled(mean(r.runsMs), a.scale*waves)
		}
	}
	return endMs + scaled(a.tailMs, a.scale)
}
