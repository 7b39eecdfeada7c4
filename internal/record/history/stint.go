package history

import (
	"maps"
	"slices"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/record/trace"
)

const (
	stintVersion = 1
	// windDownMs is how long before its end a failing application may withdraw asks that still count as backlog.
	windDownMs = 30 * human.SecondMs
)

// stint is what one ResourceManager saw of an application. One that lives through a restart has several.
type stint struct {
	Version int `json:"clewStint"`
	// FromMs is when the application was recovered, or zero. ToMs is its end, or when it was last looked at.
	FromMs int64 `json:"fromMs"`
	ToMs   int64 `json:"toMs"`
	// MovedMs is when it registered or last finished a task, or zero.
	MovedMs int64 `json:"movedMs"`
	// App lacks its stages and its tail.
	App     trace.App    `json:"app"`
	Elastic bool         `json:"elastic,omitempty"`
	Stages  []stintStage `json:"stages,omitempty"`
	// Recovered are the keys of the containers that it had when it was recovered.
	Recovered []int64 `json:"recovered,omitempty"`
}

type stintStage struct {
	// Stage lacks its count and run times. An elastic one's phases start after Carried, the life so far of the
	// containers that were recovered.
	Stage   trace.Stage `json:"stage"`
	Carried trace.Phase `json:"carried,omitzero"`
	AskedMs int64       `json:"askedMs"`
	Ended   runLog      `json:"ended"`
	Uses    useLog      `json:"uses,omitzero"`
	// Running has the age of the containers that still ran at ToMs, and Waiting counts those that it never got.
	Running []run `json:"running,omitempty"`
	Waiting int64 `json:"waiting,omitempty"`
}

// app returns the record of a workload that no event changes any more. It runs outside the loop.
func (w *workload) app(types resource.Types) *trace.App {
	if w.polledWork != nil {
		return w.polledWork
	}
	return w.stint(types).app()
}

func (w *workload) stint(types resource.Types) *stint {
	s := &stint{
		Version:   stintVersion,
		FromMs:    w.recoveredMs,
		ToMs:      w.finishMs,
		Elastic:   w.elastic,
		Recovered: w.recoveredKeys,
	}
	s.App = trace.App{
		SubmitMs:        w.SubmitMs,
		ID:              w.ID.String(),
		Name:            w.Name,
		Type:            w.Type,
		User:            w.User,
		Queue:           w.queue,
		Tags:            w.Tags,
		Priority:        w.report.Priority,
		RecordedMs:      w.finishMs - w.SubmitMs,
		RecordedDelayMs: w.job(w.report.Waits, 0).StartDelayMs,
		Running:         w.isCut,
		Partial:         w.partial || w.isCut,
	}
	a := &s.App
	if !w.Unmanaged() {
		row := &w.Master[0]
		a.Master = &trace.Master{Size: trace.SizeOf(row.Size, types), Label: labelOf(row), StartMs: w.masterStartMs}
		a.Master.ExitMs, a.Master.Use = max(w.masterEndMs-w.finishMs, 0), w.masterUse
	}
	switch {
	case w.RegisteredMs >= 0:
		s.MovedMs = w.movedMs
	case w.masterGrantMs > 0:
		a.Master.StartMs = max(w.finishMs-w.masterGrantMs, 0)
	default:
		a.GiveUpMs = max(a.RecordedMs, 1)
	}
	stopped := w.isCut || w.report.Outcome == cluster.AppKilled || w.report.FinalStatus == cluster.StatusKilled
	for _, st := range w.stages {
		saved := w.stintStage(st, types)
		s.Stages, stopped = append(s.Stages, saved), stopped || saved.Waiting > 0
	}
	if stopped {
		a.StopMs = max(a.RecordedMs, 1)
	}
	return s
}

func (w *workload) stintStage(st *stage, types resource.Types) stintStage {
	g := st.group
	saved := stintStage{AskedMs: st.askedMs, Ended: st.ended.clone(), Uses: st.uses.clone(), Running: st.running}
	saved.Stage = trace.Stage{
		Size:     trace.SizeOf(g.size, types),
		Priority: g.priority,
		Label:    g.label,
		After:    st.after,
		DelayMs:  st.delayMs,
	}
	switch {
	case w.elastic:
		saved.Carried, saved.Stage.Phases = g.recovered, g.log.Phases()
		return saved
	case w.isCut:
		saved.Waiting = st.unfilled
	case w.report.FinalStatus != cluster.StatusSucceeded:
		saved.Waiting = st.unfilled
		if w.finishMs-st.withdrawnMs <= windDownMs {
			saved.Waiting += st.withdrawn
		}
	}
	saved.Stage.Parallel = st.parallel
	return saved
}

// app uses up the stint. Containers that still ran count for as long as they had.
func (s *stint) app() *trace.App {
	a := &s.App
	if s.MovedMs > 0 {
		a.TailMs = max(s.ToMs-s.MovedMs, 0)
	}
	var tasks int64
	for i := range s.Stages {
		st := &s.Stages[i]
		record := st.Stage
		record.After, record.Uses = min(record.After, tasks), st.Uses.Uses
		if s.Elastic {
			record.Phases = st.phases()
		} else {
			record.Count, record.Backlog, record.RunsMs = st.tasks(s.ToMs)
		}
		if record.Elastic() || len(st.Running) > 0 {
			a.TailMs = 0 // its work lasts to the end
		}
		if record.Tasks() > 0 {
			a.Stages, tasks = append(a.Stages, record), tasks+record.Tasks()-record.Backlog
		}
	}
	a.AssumeStartup()
	return a
}

func (st *stintStage) phases() []trace.Phase {
	if st.Carried.Width > 0 {
		return append([]trace.Phase{st.Carried}, st.Stage.Phases...)
	}
	return st.Stage.Phases
}

// tasks takes those that never ran to last as long as the others, or with none as long as they waited.
func (st *stintStage) tasks(endMs int64) (count, backlog int64, runsMs []int64) {
	st.Ended.addAll(st.Running)
	count = min(st.Ended.Count+st.Waiting, trace.MaxContainers)
	backlog, runsMs = max(count-st.Ended.Count, 0), st.Ended.runsMs()
	if len(runsMs) == 0 && count > 0 {
		runsMs = []int64{max(endMs-st.AskedMs, 1)}
	}
	return count, backlog, runsMs
}

func (st *stintStage) sameGroup(other *stintStage) bool {
	a, b := &st.Stage, &other.Stage
	return a.Priority == b.Priority && maps.Equal(a.Size, b.Size) && sameLabel(a.Label, b.Label)
}

func sameLabel(a, b *string) bool { return a == b || a != nil && b != nil && *a == *b }

// join adds the stint that came next.
func (s *stint) join(next *stint) {
	if next.App.Master != nil && s.App.Master != nil {
		next.App.Master.StartMs = s.App.Master.StartMs
	}
	recovered := map[int64]bool{}
	for _, key := range next.Recovered {
		recovered[key] = true
	}
	if s.Elastic {
		s.joinPhases(next, recovered)
	} else {
		s.joinTasks(next, recovered)
	}
	s.App, s.ToMs, s.MovedMs = next.App, next.ToMs, max(s.MovedMs, next.MovedMs)
}

func (s *stint) joinPhases(next *stint, recovered map[int64]bool) {
	for _, later := range next.Stages {
		at := slices.IndexFunc(s.Stages, func(st stintStage) bool { return st.sameGroup(&later) })
		if at < 0 {
			s.Stages = append(s.Stages, later)
			continue
		}
		st := &s.Stages[at]
		st.Uses.join(later.Uses)
		// What is left of the recovered containers' life is the time in which nothing was recorded.
		var known int64
		for _, r := range st.Running {
			if recovered[r.Key] {
				later.Carried.WorkMs = max(later.Carried.WorkMs-r.Ms, 0)
				known++
			}
		}
		for i := range later.Stage.Phases { // their start has been counted already
			p := &later.Stage.Phases[i]
			p.Starts, known = max(p.Starts-known, 0), max(known-p.Starts, 0)
		}
		st.Stage.Phases, st.Running = append(st.Stage.Phases, later.phases()...), later.Running
	}
}

func (s *stint) joinTasks(next *stint, recovered map[int64]bool) {
	var tasks int64
	var open []int
	for i := range s.Stages {
		st := &s.Stages[i]
		if len(st.Running) > 0 || st.Waiting > 0 {
			open = append(open, i)
		}
		// One that was not recovered ended unseen. One that was is in the next stint, for the whole of its life.
		unseen := slices.DeleteFunc(st.Running, func(r run) bool { return recovered[r.Key] })
		if len(unseen) > 0 {
			s.MovedMs = s.ToMs
		}
		st.Ended.addAll(unseen)
		st.Running, st.Waiting = nil, 0
		tasks += st.Ended.Count
	}
	for _, later := range next.Stages {
		at := slices.IndexFunc(open, func(i int) bool { return s.Stages[i].sameGroup(&later) })
		switch {
		case later.Stage.After > 0:
			later.Stage.After += tasks
		case at < 0:
			later.Stage.After, later.Stage.DelayMs = tasks, max(later.AskedMs-s.MovedMs, 0)
		case later.Ended.Thinning > 0:
			earlier := s.Stages[open[at]].Stage
			later.Stage.After, later.Stage.DelayMs = earlier.After, earlier.DelayMs
		default: // it is the rest of an earlier stage, which the master has asked for again
			st := &s.Stages[open[at]]
			st.Ended.addAll(later.Ended.Runs.unpack())
			st.Uses.join(later.Uses)
			st.Running, st.Waiting = append(st.Running, later.Running...), st.Waiting+later.Waiting
			continue
		}
		s.Stages = append(s.Stages, later)
	}
}
