package replay

import (
	"fmt"
	"slices"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/record/trace"
)

// stage is a request under way. Its index in the application is its request id.
type stage struct {
	*trace.Stage
	// row.Count is what the scheduler still has to grant, or -1 if that is not known.
	row             scheduler.Request
	opened, changed bool
	running         int64
	// housed counts the uses that it has handed out.
	housed int

	// A rigid stage has handed out so many of its runs, and has to repeat these.
	begun   int64
	againMs []int64

	// An elastic stage is in a phase, of which leftMs of work remained at sinceMs.
	phase           int
	leftMs, sinceMs int64
	// aheadMs is what earlier phases did beyond their work.
	aheadMs    int64
	held       []int64
	generation int64
}

// wanted returns how many more containers the stage can use now.
func (st *stage) wanted() int32 {
	switch {
	case !st.opened:
		return 0
	case st.Elastic():
		return int32(max(st.width()-st.running, 0))
	case st.Parallel > 0:
		return int32(min(st.Count-st.begun+int64(len(st.againMs)), st.Parallel-st.running))
	}
	return int32(st.Count - st.begun + int64(len(st.againMs)))
}

func (st *stage) width() int64 {
	if st.phase == len(st.Phases) {
		return 0
	}
	return st.Phases[st.phase].Width
}

func (st *stage) nextRunMs() (ms int64) {
	last := len(st.againMs) - 1
	if last >= 0 {
		ms, st.againMs = st.againMs[last], st.againMs[:last]
		return ms
	}
	st.begun++
	return st.RunsMs[(st.begun-1)%int64(len(st.RunsMs))]
}

// review has the master send a stage's ask again if it is out of date.
func (s *sim) review(a *app, i int32) {
	st := &a.stages[i]
	if st.wanted() == st.row.Count {
		a.unheard++
		if a.unheard > maxUnheard {
			s.pollSoon(a)
		}
		return
	}
	if !st.changed {
		st.changed = true
		a.changed = append(a.changed, i)
	}
	s.pollSoon(a)
}

func (s *sim) openStage(a *app, i int32) {
	st := &a.stages[i]
	st.opened = true
	if st.Elastic() {
		st.enterPhase(s.nowMs)
		s.timePhase(a, i)
	}
	s.review(a, i)
}

func (s *sim) granted(a *app, k *cluster.Container) {
	if k.AM {
		a.masterSeq = k.Seq
		s.masterGranted(a, k.Attempt)
		s.house(a, k, 0)
		return
	}
	i, key := int32(k.RequestID), containerKey(k)
	st := &a.stages[i]
	if st.row.Count > 0 {
		st.row.Count--
	}
	if a.FirstGrantMs < 0 {
		a.FirstGrantMs = s.nowMs
	}
	startMs := s.nextPollMs(a)
	var runMs int64
	switch {
	case st.wanted() == 0: // the master has yet to withdraw its ask, and gives this one back when it hears of it
		s.planEnd(startMs, plan{app: a, key: key, stage: i, runMs: surplus})
	case st.Elastic():
		st.work(s.nowMs)
		st.running++
		st.held = append(st.held, key)
		st.leftMs += startMs - s.nowMs + st.StartupMs
		s.timePhase(a, i)
	default:
		runMs = st.nextRunMs()
		st.running++
		s.planEnd(endOf(startMs, runMs), plan{app: a, key: key, stage: i, runMs: runMs})
	}
	s.house(a, k, runMs)
}

func (s *sim) planEnd(atMs int64, task plan) {
	task.action = endTask
	if task.app.runsMs != nil {
		task.app.runsMs[task.key] = task.runMs
	}
	s.agenda.add(atMs, task)
}

// endOf moves the end of a long run, by at most 0.5% of it, to the nearest second or tenth. Those that end together are
// one batch, as they are in a node's heartbeat, and a batch costs the scheduler little more than one container does.
func endOf(startMs, runMs int64) int64 {
	endMs := startMs + runMs
	switch {
	case runMs >= 100_000:
		return (endMs + 500) / 1000 * 1000
	case runMs >= 10_000:
		return (endMs + 50) / 100 * 100
	default:
		return endMs
	}
}

// surplus is the run time of a container that its stage has no use for.
const surplus = -1

func (s *sim) endTask(task plan) {
	a, i := task.app, task.stage
	delete(a.runsMs, task.key)
	if task.runMs != surplus {
		a.stages[i].running--
		a.finished++
		s.moveOn(a)
	}
	s.review(a, i)
}

// loseTask puts a container's work back, and returns how much of it was done in vain.
func (s *sim) loseTask(a *app, k *cluster.Container) (lostMs int64) {
	i, key := int32(k.RequestID), containerKey(k)
	if a.over {
		return 0
	}
	if a.runsMs == nil {
		a.runsMs = s.agenda.tasksOf(a)
	}
	st, lostMs := &a.stages[i], s.nowMs-k.StartMs
	runMs, planned := a.runsMs[key]
	delete(a.runsMs, key)
	at := slices.Index(st.held, key)
	switch {
	case !planned && at < 0:
		return 0 // it came to its end in the same batch
	case runMs == surplus:
		lostMs = 0
	case st.Elastic():
		st.work(s.nowMs)
		lostMs = min(lostMs, trace.ElasticLossMs)
		st.running--
		st.held = slices.Delete(st.held, at, at+1)
		st.leftMs += lostMs
		s.timePhase(a, i)
	default:
		st.running--
		st.againMs = append(st.againMs, runMs)
	}
	st.row.Count = -1 // the cluster asks again by itself for some containers
	s.review(a, i)
	a.losses++
	if a.losses > maxLossesPerTask*(a.taskCount+st.running+1) {
		a.failure = fmt.Sprintf("it lost %d containers to preemption", a.losses)
		s.agenda.add(s.nowMs, plan{app: a, action: fail})
	}
	return lostMs
}

// enterPhase sets the work that the current phase has to do. The start-up of the recorded containers is taken out,
// since each container of the replay adds its own. If that leaves less than nothing, the next phase with work gets
// the difference.
func (st *stage) enterPhase(nowMs int64) {
	p := &st.Phases[st.phase]
	st.leftMs, st.sinceMs = p.WorkMs, nowMs
	if p.Width > 0 {
		st.leftMs -= p.Starts*st.StartupMs + st.aheadMs
		st.aheadMs = 0
	}
}

// work brings an elastic stage's progress up to now. A pause passes at the pace of one container.
func (st *stage) work(nowMs int64) {
	st.leftMs -= st.pace() * (nowMs - st.sinceMs)
	st.sinceMs = nowMs
}

// pace returns how many milliseconds of work the stage does in one.
func (st *stage) pace() int64 {
	if st.width() == 0 {
		return 1
	}
	return st.running
}

// timePhase plans the end of the current phase, in place of any earlier plan.
func (s *sim) timePhase(a *app, i int32) {
	st := &a.stages[i]
	st.generation++
	if st.pace() > 0 {
		takesMs := (max(st.leftMs, 0) + st.pace() - 1) / st.pace()
		s.agenda.add(s.nowMs+takesMs, plan{app: a, key: st.generation, stage: i, action: endPhase})
	}
}

func (s *sim) endPhase(a *app, i int32) {
	st := &a.stages[i]
	if st.StartupMs > 0 && st.width() > 0 {
		st.work(s.nowMs)
		st.aheadMs = max(-st.leftMs, 0)
	}
	st.phase++
	for st.running > st.width() {
		st.running--
		key := st.held[st.running]
		st.held = st.held[:st.running]
		a.unheard++
		s.exit(a.container(key))
	}
	if st.phase < len(st.Phases) {
		st.enterPhase(s.nowMs)
		s.timePhase(a, i)
	} else {
		a.finished++
		s.moveOn(a)
	}
	s.review(a, i)
}
