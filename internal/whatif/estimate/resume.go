package estimate

import (
	"slices"

	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/record/trace"
)

// overrunShare is how much longer, on average, a task runs that has outlasted all those of its stage.
const overrunShare = 0.1

// resume takes up a live application where it stands on its course.
func (a *actor) resume(live *liveApp) {
	var tasks []*task
	for _, c := range a.app.Containers() {
		t := a.hold(c)
		if !c.AM {
			tasks = append(tasks, t)
		}
	}
	if live.isOver() {
		a.planIn(usualTailMs, a.exit)
		return
	}
	a.awaited, a.masterRows = live.awaits(), live.report.Submission.Master
	if live.report.ExpiresMs > 0 {
		a.planExactly(live.report.ExpiresMs, a.exit)
	}
	a.registered = a.awaited != MasterStep && a.awaited != RegistrationStep
	passedMs := a.nowMs - live.movedMs()
	switch {
	case a.profile == nil:
	case live.isFresh():
		a.addStages(0, 0)
		passedMs = 0
	case a.isElastic():
		passedMs = a.resumeElastic(live, tasks)
	default:
		a.resumeRigid(live, tasks)
	}
	switch {
	case live.Stage == scheduler.NoAttempt:
		a.later(live.BackOffEndMs-a.nowMs, a.startAttempt)
	case a.awaited == RegistrationStep:
		startingMs := a.nowMs - live.Wait.SinceMs
		a.later(max(a.masterStartMs()-startingMs, scaled(startingMs, a.ExpFloat64()/2)), a.register)
	case a.registered:
		a.moveOn(passedMs)
	}
}

// rowOfAsk has a Count of zero, which marks its request id as its own.
func rowOfAsk(k *scheduler.ExportedAsk) scheduler.Request {
	return scheduler.Request{
		Priority: k.Priority, RequestID: k.RequestID, Location: scheduler.Anywhere, Size: k.Size, Strict: k.Strict,
		Label: k.Partition, HasLabel: true,
	}
}

// resumeRigid keeps the containers and asks that there are. The course gives their run times, and the stages to come.
func (a *actor) resumeRigid(live *liveApp, tasks []*task) {
	done := (&evidence{liveApp: live, worked: live.workedMBMs(a.nowMs)}).finishedOn(a.course)
	a.finished, a.taskCount = done, done+int64(len(tasks))
	if len(a.profile.stages) == 0 {
		return
	}
	running := map[*stage]*request{}
	for _, t := range tasks {
		s := a.stageAt(t.Priority, done)
		if running[s] == nil {
			running[s] = &request{stage: *s}
		}
		ageMs := a.nowMs - t.StartMs
		a.begin(running[s], t, a.runTimeAfter(s, ageMs), ageMs)
	}
	for i := range live.Asks {
		k := &live.Asks[i]
		if isForTasks(k) {
			r := a.addRequest(stage{row: rowOfAsk(k), count: int64(k.Count), runsMs: a.stageAt(k.Priority, done).runsMs})
			r.opened, r.asked = true, r.count
			a.busy += r.count
			a.triggered++
		}
	}
	a.addStages(a.taskCount, done)
}

// runTimeAfter draws how long a task runs in all that has lasted so long already.
func (a *actor) runTimeAfter(s *stage, ageMs int64) int64 {
	longer := beyond(s.runsMs, scaled(ageMs, 1/a.scale))
	if len(longer) == 0 {
		return scaled(ageMs, 1+overrunShare*a.ExpFloat64())
	}
	return scaled(longer[a.IntN(len(longer))], a.scale)
}

// resumeElastic skips the phases whose work has been done, and gives the present one the width that the application
// now wants. It returns how much of the delay before its next step has passed.
func (a *actor) resumeElastic(live *liveApp, tasks []*task) (passedMs int64) {
	s := a.profile.stages[0]
	width := live.running() + live.asked()
	workedMs := int64(live.workedMBMs(a.nowMs) / float64(max(s.row.Size[resource.Memory], 1)) / a.scale)
	switch {
	case width == 0 && workedMs < usualTailMs:
		a.addStages(0, 0)
		return a.nowMs - live.movedMs()
	case width == 0 && 4*workedMs > 3*workOf(s.phases):
		return 0 // it winds down
	}
	s.phases = phasesAfter(s.phases, workedMs)
	if width > 0 {
		s.phases[0].Width = width
	}
	s.delayMs = 0
	var asked int64
	for i := range live.Asks {
		k := &live.Asks[i]
		switch {
		case !isForTasks(k):
		case asked == 0:
			s.row, asked = rowOfAsk(k), int64(k.Count)
		default: // one ask stands for all
			_ = a.sched.Ask(a.app, []scheduler.Request{rowOfAsk(k)})
		}
	}
	r := a.addRequest(s)
	r.asked, r.held = asked, slices.Clone(tasks)
	for _, t := range tasks {
		t.of = r
	}
	a.busy = asked + int64(len(tasks))
	a.triggered++
	a.open(r)
	return 0
}

// phasesAfter returns a copy of what is left of phases after some work. That is at least one with a width.
func phasesAfter(phases []trace.Phase, workedMs int64) []trace.Phase {
	for i, p := range phases {
		if p.Width == 0 {
			continue
		}
		if workedMs < p.WorkMs {
			left := slices.Clone(phases[i:])
			left[0].WorkMs -= workedMs
			return left
		}
		workedMs -= p.WorkMs
	}
	return []trace.Phase{{Width: 1}}
}
