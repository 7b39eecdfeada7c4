package replay

import (
	"fmt"
	"slices"

	"github.com/clew-project/clew/internal/cluster"
	"github.com/clew-project/clew/internal/scheduler"
	"github.com/clew-project/clew/internal/trace"
)

// stage is a request under way. Its index in the application is its request id.
type stage struct {
	*trace.Stage
	// row.Count is what the scheduler still has to grant, or -1 if that is not known.
	row             scheduler.Request
	opened, changed bool
	running         int64

	// A rigid stage has handed out so many of its runs, and has to repeat these.
	begun   int64
	againMs []int64

	// An elastic stage is in a phase, of which leftMs of work remained at sinceMs.
	phase           int
	leftMs, sinceMs int64
	held            []int64
	generation      int64
}

type task struct{ runMs int64 }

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
	if last := len(st.againMs) - 1; last >= 0 {
		ms, st.againMs = st.againMs[last], st.againMs[:last]
		return ms
	}
	st.begun++
	return st.RunsMs[(st.begun-1)%int64(len(st.RunsMs))]
}

// review has the master send a stage's ask again if it is out of date.
func (s *sim) review(a *app, i int32) {
	if st := &a.stages[i]; st.wanted() != st.row.Count {
		if !st.changed {
			st.changed, a.changed = true, append(a.changed, i)
		}
		s.pollSoon(a)
	} else if a.unheard++; a.unheard > maxUnheard {
		s.pollSoon(a)
	}
}

func (s *sim) openStage(a *app, i int32) {
	st := &a.stages[i]
	if st.opened = true; st.Elastic() {
		st.leftMs, st.sinceMs = st.Phases[0].WorkMs, s.nowMs
		s.timePhase(a, i)
	}
	s.review(a, i)
}

func (s *sim) granted(a *app, k *cluster.Container) {
	if k.AM {
		a.masterSeq = k.Seq
		s.masterGranted(a, k.Attempt)
		return
	}
	i, key := int32(k.RequestID), containerKey(k)
	st := &a.stages[i]
	if st.row.Count > 0 {
		st.row.Count--
	}
	if a.tasks == nil {
		a.tasks, a.FirstGrantMs = map[int64]task{}, s.nowMs
	}
	switch startMs := s.nextPollMs(a); {
	case st.wanted() == 0: // the master has yet to withdraw its ask, and gives this one back when it hears of it
		a.tasks[key] = task{surplus}
		s.agenda.push(plan{atMs: startMs, app: a, key: key, stage: i, action: endTask})
	case st.Elastic():
		st.work(s.nowMs)
		st.running, st.held, st.leftMs, a.tasks[key] = st.running+1, append(st.held, key), st.leftMs+startMs-s.nowMs, task{}
		s.timePhase(a, i)
	default:
		runMs := st.nextRunMs()
		st.running, a.tasks[key] = st.running+1, task{runMs}
		s.agenda.push(plan{atMs: endOf(startMs, runMs), app: a, key: key, stage: i, action: endTask})
	}
}

// endOf moves the end of a long run, by at most 0.5% of it, to the nearest second or tenth. Those that end together are
// one batch, as they are in a node's heartbeat, and a batch costs the scheduler little more than one container does.
func endOf(startMs, runMs int64) int64 {
	switch endMs := startMs + runMs; {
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

func (s *sim) endTask(a *app, key int64, i int32) {
	t := a.tasks[key]
	delete(a.tasks, key)
	s.cluster.ContainerExited(a.container(key), 0)
	if t.runMs != surplus {
		a.stages[i].running--
		a.finished++
		s.moveOn(a)
	}
	s.review(a, i)
}

// loseTask puts a container's work back, and returns how much of it was done in vain.
func (s *sim) loseTask(a *app, k *cluster.Container) (lostMs int64) {
	i, key := int32(k.RequestID), containerKey(k)
	t, known := a.tasks[key]
	if !known || a.over {
		return 0
	}
	delete(a.tasks, key)
	st, lostMs := &a.stages[i], s.nowMs-k.StartMs
	switch {
	case t.runMs == surplus:
		lostMs = 0
	case st.Elastic():
		st.work(s.nowMs)
		lostMs = min(lostMs, trace.ElasticLossMs)
		at := slices.Index(st.held, key)
		st.running, st.held, st.leftMs = st.running-1, slices.Delete(st.held, at, at+1), st.leftMs+lostMs
		s.timePhase(a, i)
	default:
		st.running, st.againMs = st.running-1, append(st.againMs, t.runMs)
	}
	st.row.Count = -1 // the cluster asks again by itself for some containers
	s.review(a, i)
	if a.losses++; a.losses > maxLossesPerTask*(a.taskCount+st.running+1) {
		a.failure = fmt.Sprintf("it lost %d containers to preemption", a.losses)
		s.agenda.push(plan{atMs: s.nowMs, app: a, action: fail})
	}
	return lostMs
}

// work brings an elastic stage's progress up to now. A pause passes at the pace of one container.
func (st *stage) work(nowMs int64) {
	st.leftMs, st.sinceMs = st.leftMs-st.pace()*(nowMs-st.sinceMs), nowMs
}

func (st *stage) pace() int64 {
	if st.width() == 0 {
		return 1
	}
	return st.running
}

// timePhase plans the end of the current phase, in place of any earlier plan.
func (s *sim) timePhase(a *app, i int32) {
	st := &a.stages[i]
	if st.generation++; st.pace() > 0 {
		s.agenda.push(plan{atMs: s.nowMs + (max(st.leftMs, 0)+st.pace()-1)/st.pace(), app: a, key: st.generation, stage: i, action: endPhase})
	}
}

func (s *sim) endPhase(a *app, i int32) {
	st := &a.stages[i]
	for st.phase++; st.running > st.width(); {
		st.running--
		key := st.held[st.running]
		st.held, a.unheard = st.held[:st.running], a.unheard+1
		delete(a.tasks, key)
		s.cluster.ContainerExited(a.container(key), 0)
	}
	if st.phase < len(st.Phases) {
		st.leftMs, st.sinceMs = st.Phases[st.phase].WorkMs, s.nowMs
		s.timePhase(a, i)
	} else {
		a.finished++
		s.moveOn(a)
	}
	s.review(a, i)
}
