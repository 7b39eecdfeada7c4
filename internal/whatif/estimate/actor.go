package estimate

import (
	"slices"

	"github.com/clew-project/clew/internal/core/scheduler"
)

// laterWork is the index of an application that has yet to be submitted, and nobody that of none. windowChange stands
// in the place of one where the hour has made the room.
const (
	laterWork    = -1
	nobody       = -2
	windowChange = -3
)

// outcome is how a live application fared in one run. Each time is never unless the run came to it.
type outcome struct {
	// startMs is when it got what it waited for.
	startMs                                int64
	registeredMs, firstAskMs, firstGrantMs int64
	endMs                                  int64
	// waitMs is all the time that it has then waited for admission, quota and placement.
	waitMs int64
	// after is the index of the application whose room it started in.
	after int
	how   freeing
	// endless is set if it had no known end.
	endless bool
}

// freeing is how room came free.
type freeing uint8

const (
	byTasks freeing = iota
	byEnd
	byPreemption
)

var noOutcome = outcome{
	startMs: never, registeredMs: never, firstAskMs: never, firstGrantMs: never, endMs: never, after: nobody,
}

// actor plays an ApplicationMaster, and the nodes that run its containers.
type actor struct {
	*world
	app *scheduler.App
	course
	masterRows []scheduler.Request

	// stages are in the order in which they are triggered, and triggered counts those that have been.
	stages    []*request
	triggered int
	byAsk     map[askKey]*request
	// Of taskCount in all, finished are over, and busy run or are asked for.
	taskCount, finished, busy int64
	// attempt counts the masters that it has lost. What was planned for an earlier one lapses.
	attempt                     int
	registered, over, hasExited bool
	// lostMs is when it last lost a container to preemption, and dueMs when its last running task will end.
	lostMs, dueMs int64

	index   int
	outcome outcome
	awaited Step
	// The world goes on for as long as one of these is set.
	wantsStart, wantsEnd bool
}

// task is a container.
type task struct {
	*scheduler.Container
	actor    *actor
	of       *request // nil for a master, and for one that never ends
	runMs    int64
	released bool
}

// watch has the world go on until the application has started and, if so wanted, ended.
func (a *actor) watch(end bool) {
	a.wantsStart, a.wantsEnd = a.awaited != "", end
	if a.wantsStart {
		a.openStarts++
	}
	if end {
		a.openEnds++
	}
}

// reach notes that the application has come to a step.
func (a *actor) reach(step Step) {
	if a.awaited == step {
		a.awaited, a.outcome.startMs = "", a.nowMs
		a.noteCause()
	}
	// The wait for its first task counts for SLAs, so that is followed too.
	hasTasks := a.profile != nil && len(a.stages) > 0
	if a.awaited == "" && (step == ContainerStep || step == RegistrationStep && !hasTasks) {
		a.settleStart()
	}
}

func (a *actor) noteCause() {
	by, recentMs := a.freed, a.nowMs-a.sched.Config().HeartbeatMs
	if a.switchedMs >= recentMs {
		a.outcome.after = windowChange
		return
	}
	if by == nil || a.freedMs < recentMs {
		return
	}
	a.outcome.after = by.index
	switch {
	case by.lostMs == a.freedMs:
		a.outcome.how = byPreemption
	case by.over || by.finished >= by.taskCount:
		a.outcome.how = byEnd
	}
}

func (a *actor) settleStart() {
	if a.wantsStart {
		a.wantsStart = false
		a.openStarts--
	}
}

// later plans something for the present attempt.
func (a *actor) later(ms int64, do func()) {
	attempt := a.attempt
	a.planIn(ms, func() {
		if !a.over && a.attempt == attempt {
			do()
		}
	})
}

func (a *actor) startAttempt() {
	err := a.sched.StartAttempt(a.app, a.masterRows)
	switch {
	case err != nil:
		a.exit()
	case len(a.masterRows) == 0:
		a.register()
	}
}

func (a *actor) hold(c *scheduler.Container) *task {
	t := &task{Container: c, actor: a}
	a.tasks[c] = t
	return t
}

func (a *actor) granted(t *task) {
	if t.AM {
		a.reach(MasterStep)
		a.later(a.masterStartMs(), a.register)
		return
	}
	a.outcome.firstGrantMs = min(a.outcome.firstGrantMs, a.nowMs)
	a.reach(ContainerStep)
	r := a.byAsk[askKey{t.Priority, t.RequestID}]
	if r != nil {
		a.take(r, t)
	}
}

// usualStartMs is how long a master takes to register, if nothing better is known.
const usualStartMs = 3000

func (a *actor) masterStartMs() int64 {
	if a.profile == nil {
		return usualStartMs
	}
	return a.startMs
}

func (a *actor) register() {
	a.registered = true
	a.outcome.registeredMs = min(a.outcome.registeredMs, a.nowMs)
	a.sched.Registered(a.app)
	a.reach(RegistrationStep)
	for _, r := range a.stages[:a.triggered] {
		if r.isElastic() {
			a.timePhase(r)
		}
		a.ask(r)
	}
	a.moveOn(0)
}

// moveOn triggers the stages that the finished tasks allow, and after the last task the end. So much of the time until
// then has passed already.
func (a *actor) moveOn(passedMs int64) {
	if a.profile == nil {
		return
	}
	for ; a.triggered < len(a.stages) && a.stages[a.triggered].after <= a.finished; a.triggered++ {
		r := a.stages[a.triggered]
		a.planIn(r.delayMs-passedMs, func() { a.open(r) })
	}
	if a.finished >= a.taskCount && a.registered {
		tailMs := scaled(a.tailMs, a.scale) - passedMs
		a.dueMs = a.nowMs + max(tailMs, 0)
		a.later(tailMs, a.finish)
	}
}

func (a *actor) release(t *task) {
	t.released = true
	delete(a.tasks, t.Container)
	a.sched.Release(t.Container)
	a.freed, a.freedMs = a, a.nowMs
	if a.unlisted[t.Node] {
		delete(a.unlisted, t.Node)
		a.sched.DropUnlisted(t.Node)
	}
}

// lose deals with a container that has been preempted. A new master keeps the work that has been finished.
func (a *actor) lose(t *task) {
	a.lostMs = a.nowMs
	a.release(t)
	if !t.AM {
		a.redo(t)
		return
	}
	if a.over {
		return
	}
	a.attempt++
	a.registered = false
	for _, c := range slices.Clone(a.app.Containers()) {
		other := a.tasks[c]
		a.release(other)
		a.redo(other)
	}
	for _, r := range a.stages {
		a.busy -= r.asked
		r.asked = 0
	}
	a.startAttempt()
}

// finish is the application's end. Its master exits a little later.
func (a *actor) finish() {
	a.noteEnd()
	a.sched.CancelAsks(a.app)
	a.planIn(a.exitMs, a.exit)
}

func (a *actor) noteEnd() {
	if a.over {
		return
	}
	a.over = true
	a.outcome.endMs, a.outcome.waitMs = a.nowMs, a.waitedMs()
	a.settleStart()
	if a.wantsEnd {
		a.openEnds--
	}
}

func (a *actor) waitedMs() int64 { return a.sched.Waits(a.app).ForSchedulerMs() }

func (a *actor) exit() {
	if a.hasExited {
		return
	}
	a.hasExited = true
	a.noteEnd()
	a.sched.EndAttempt(a.app)
	for _, c := range slices.Clone(a.app.Containers()) {
		a.release(a.tasks[c])
	}
	a.freed, a.freedMs = a, a.nowMs
	a.sched.RemoveApp(a.app)
	delete(a.actors, a.app)
}

// result returns the outcome at the end of a run. An end that the run did not come to is worked out from the work
// that is left, as if nothing held that up any further.
func (a *actor) result() outcome {
	o := a.outcome
	o.endless = a.profile == nil && !a.over
	if a.over {
		return o
	}
	o.waitMs = a.waitedMs()
	isTask := func(c *scheduler.Container) bool { return !c.AM }
	isStuck := a.busy > 0 && !slices.ContainsFunc(a.app.Containers(), isTask)
	if a.wantsEnd && a.awaited == "" && !isStuck {
		o.endMs = a.expectedEndMs()
	}
	return o
}
