package estimate

import (
	"container/heap"
	"context"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/scheduler"
)

const (
	never = math.MaxInt64
	// laterClusterMs begins the ids of later work. Queues order by id, so it lies beyond any real one.
	laterClusterMs = 1 << 50
	// horizonMs is how far ahead a run looks.
	horizonMs = 14 * human.DayMs
	// stuckAfterMs is how long the scheduler gets to move by itself, as by preempting, when nothing else is planned.
	stuckAfterMs = human.DayMs
)

// world is one run forward: a copy of the scheduler, and an actor for each application.
type world struct {
	*dice
	sched         *scheduler.Scheduler
	fromMs, nowMs int64
	plans         plans
	planned       int64

	actors map[*scheduler.App]*actor
	tasks  map[*scheduler.Container]*task
	// unlisted are the nodes of a state that was built from totals, until a container ends on them.
	unlisted  map[*scheduler.Node]bool
	submitted int32

	// live has the actors of the snapshot's applications. Of what is to be found out about them, openStarts and
	// openEnds count what has not been.
	live                 []*actor
	openStarts, openEnds int
	// freed is who last gave up room, at freedMs.
	freed   *actor
	freedMs int64
	// switchedMs is when a window's settings last came or went.
	switchedMs int64
	// steps counts the work done.
	steps int
}

// plan is something that will happen.
type plan struct {
	atMs, seq int64
	do        func()
}

// plans is a heap, the earliest first.
type plans []plan

func (p plans) Len() int      { return len(p) }
func (p plans) Swap(i, j int) { p[i], p[j] = p[j], p[i] }
func (p *plans) Push(x any)   { *p = append(*p, x.(plan)) }

func (p plans) Less(i, j int) bool {
	return p[i].atMs < p[j].atMs || p[i].atMs == p[j].atMs && p[i].seq < p[j].seq
}

func (p *plans) Pop() any {
	last := (*p)[len(*p)-1]
	*p = (*p)[:len(*p)-1]
	return last
}

func (w *world) planExactly(atMs int64, do func()) {
	w.planned++
	heap.Push(&w.plans, plan{max(atMs, w.nowMs), w.planned, do})
}

// planIn moves what is planned by up to a 256th of the time until then, so that much falls together. A pass costs the
// scheduler little more for many containers than for one.
func (w *world) planIn(ms int64, do func()) {
	ms = max(ms, 0)
	gridMs := int64(1) << max(bits.Len64(uint64(ms))-8, 0)
	w.planExactly((w.nowMs+ms+gridMs/2)/gridMs*gridMs, do)
}

// newWorld imports a snapshot, and casts its applications. With the same seed, they take the same courses under any
// configuration.
func (f *Forecast) newWorld(config *scheduler.Config, seed uint64) (*world, error) {
	state := f.state
	w := &world{
		dice:  &dice{rand.New(rand.NewPCG(seed, uint64(state.NowMs))), map[string]float64{}},
		sched: scheduler.New(f.config, state.NowMs), fromMs: state.NowMs, nowMs: state.NowMs,
		actors: make(map[*scheduler.App]*actor, len(f.apps)), tasks: make(map[*scheduler.Container]*task, f.containers),
		unlisted: map[*scheduler.Node]bool{}, steps: f.containers + len(f.apps) + len(state.Nodes),
	}
	nodes, apps, err := w.sched.Import(state)
	if err != nil {
		return nil, err
	}
	for i, n := range nodes {
		if !state.Nodes[i].Unlisted.IsZero() {
			w.unlisted[n] = true
		}
	}
	w.sched.LimitClassifying(1)
	if config != f.config {
		if err := w.sched.Configure(config); err != nil {
			return nil, err
		}
	}
	for i, app := range apps {
		a := &actor{world: w, app: app, course: f.outlooks[i].draw(w.dice), index: i, outcome: noOutcome}
		w.actors[app] = a
		w.live = append(w.live, a)
		a.resume(&f.apps[i])
	}
	return w, nil
}

// run plays until all is found out, or nothing more can be. It takes at most so many more steps for the starts, and a
// quarter of that for the ends alone. It returns the time up to which it has looked, which is never if that is for good.
func (w *world) run(ctx context.Context, steps int) (untilMs int64) {
	forStarts, forEnds := w.steps+steps, w.steps+steps/4
	busyMs := w.nowMs
	for turn := 0; ; turn++ {
		w.pass()
		isDone := w.openStarts == 0 && (w.openEnds == 0 || w.steps > forEnds)
		if isDone || w.steps > forStarts || turn%256 == 0 && ctx.Err() != nil {
			return w.nowMs
		}
		nextMs := w.sched.NextDeadlineMs()
		if len(w.plans) > 0 {
			nextMs = min(nextMs, w.plans[0].atMs)
			busyMs = nextMs
		}
		switch {
		case nextMs-busyMs > w.patienceMs():
			return never
		case nextMs-w.fromMs > horizonMs:
			return w.fromMs + horizonMs
		}
		w.advance(max(w.nowMs, nextMs))
	}
}

// patienceMs is stuckAfterMs, or long enough for a window to let an application go on.
func (w *world) patienceMs() int64 {
	table := w.sched.Config().Timetable
	if table == nil {
		return stuckAfterMs
	}
	return stuckAfterMs + table.CycleMs()
}

func (w *world) advance(toMs int64) {
	inForce := w.sched.Config().InForce
	w.nowMs = toMs
	w.sched.Advance(toMs)
	if w.sched.Config().InForce != inForce {
		w.switchedMs = toMs
	}
	for len(w.plans) > 0 && w.plans[0].atMs <= toMs {
		w.steps++
		heap.Pop(&w.plans).(plan).do()
	}
}

func (w *world) pass() {
	d := w.sched.Schedule()
	w.steps += 1 + len(d.Granted)
	// The actors first hear of all their containers, since what they do about one can release another.
	granted := make([]*task, len(d.Granted))
	for i, c := range d.Granted {
		granted[i] = w.actors[c.App].hold(c)
	}
	for _, c := range slices.Concat(d.Preempted, d.Evicted) {
		t := w.tasks[c]
		if t != nil {
			t.actor.lose(t)
		}
	}
	for _, t := range granted {
		if !t.released {
			t.actor.granted(t)
		}
	}
	for _, app := range d.Overdue {
		a := w.actors[app]
		if a != nil {
			a.exit()
		}
	}
}

// submit adds an application that has yet to come. One that its queue refuses is left out.
func (w *world) submit(c course) {
	w.submitted++
	spec := scheduler.AppSpec{
		ID: ids.App{ClusterMs: laterClusterMs, Seq: w.submitted}, User: c.job.User, Queue: c.queue, Priority: c.priority,
		Type: c.job.Type, Job: cluster.JobKey(c.job),
	}
	app, err := w.sched.Submit(spec)
	if err != nil {
		return
	}
	a := &actor{world: w, app: app, course: c, index: laterWork}
	if c.master != nil {
		a.masterRows = []scheduler.Request{*c.master}
	}
	w.actors[app] = a
	a.addStages(0, 0)
	a.startAttempt()
}
