package trace

import (
	"cmp"
	"slices"

	"github.com/clew-project/clew/internal/record/chain"
)

// Run is one run of a chain, which a replay takes up whole when it meets the first application.
type Run struct {
	chain.Run
	// Apps has one for each step.
	Apps []*App
	// Waits has, for each step, how it is tied to the others in time.
	Waits []Wait
}

// Wait is the part of a step's times that a replay keeps.
type Wait struct {
	// GapMs runs to its submission from the last end among those that it follows, or else from its launcher's start.
	GapMs int64
	// Awaited marks a child that its launcher waits for. A launcher with such children ends TailMs after the last.
	Awaited bool
	TailMs  int64
}

// Link finds the chains of a trace, and returns it with App.Run set. The result can be played any number of times.
func Link(t Trace, rules chain.Rules) (Trace, error) {
	var jobs []chain.Job
	t, err := spool(t, func(a *App) { jobs = append(jobs, a.job()) })
	if err != nil {
		return t, err
	}
	runs, findings, err := chain.Find(jobs, rules)
	t.Links = findings
	if err != nil || runs == nil {
		return t, err
	}
	records := t.Records
	t.Records = func(yield func(Record, error) bool) {
		l := linker{runs: runs, places: map[int]place{}}
		for r, err := range records {
			if err != nil {
				yield(r, err)
				return
			}
			if !l.add(r, yield) {
				return
			}
		}
	}
	return t, nil
}

// linker holds records back until the runs that they begin are whole.
type linker struct {
	// runs have yet to begin, and places has the steps that are still to come of those that have.
	runs   []chain.Run
	places map[int]place
	apps   int
	held   []Record
}

type place struct {
	run  *Run
	step int
}

func (l *linker) add(r Record, yield func(Record, error) bool) bool {
	if r.App != nil {
		r.App = l.take(r.App)
	}
	l.held = append(l.held, r)
	for len(l.held) > 0 {
		first := l.held[0]
		if first.App != nil && first.App.Run != nil && first.App.Run.Waits == nil {
			break
		}
		l.held = l.held[1:]
		if !yield(first, nil) {
			return false
		}
	}
	return true
}

func (l *linker) take(a *App) *App {
	job := l.apps
	l.apps++
	if len(l.runs) > 0 && l.runs[0].Steps[0].Job == job {
		run := &Run{Run: l.runs[0]}
		l.runs = l.runs[1:]
		for step, s := range run.Steps {
			l.places[s.Job] = place{run, step}
		}
	}
	at, linked := l.places[job]
	if !linked {
		return a
	}
	delete(l.places, job)
	twin := *a
	twin.Run, twin.Step = at.run, at.step
	at.run.Apps = append(at.run.Apps, &twin)
	if len(at.run.Apps) == len(at.run.Steps) {
		at.run.measure()
	}
	return &twin
}

// measure works out the Waits from the recorded times.
func (r *Run) measure() {
	r.Waits = make([]Wait, len(r.Steps))
	jobs := make([]chain.Job, len(r.Steps))
	for i, a := range r.Apps {
		jobs[i] = a.job()
		r.Waits[i].TailMs = a.TailMs
	}
	for i, s := range r.Steps {
		sinceMs := jobs[i].SubmitMs
		if s.Launcher != chain.None {
			launcher := &jobs[s.Launcher]
			sinceMs = r.Apps[s.Launcher].registeredMs()
			r.Waits[i].Awaited = chain.Awaits(launcher, &jobs[i])
			if r.Waits[i].Awaited {
				r.Waits[s.Launcher].TailMs = min(r.Waits[s.Launcher].TailMs, max(launcher.EndMs-jobs[i].EndMs, 0))
			}
		}
		for k, earlier := range s.Follows {
			if k == 0 || jobs[earlier].EndMs > sinceMs {
				sinceMs = jobs[earlier].EndMs
			}
		}
		r.Waits[i].GapMs = max(jobs[i].SubmitMs-sinceMs, 0)
	}
}

func (a *App) job() chain.Job {
	return chain.Job{
		ID: a.ID, Name: a.Name, Type: a.Type, User: a.User, Tags: a.Tags,
		SubmitMs: a.SubmitMs, EndMs: a.SubmitMs + a.TookMs(), Running: a.Running,
		Follows: a.Follows, Launcher: a.Launcher, Chain: a.Chain,
	}
}

// TookMs returns the recorded completion time or, with none, how long the application takes if it never waits.
func (a *App) TookMs() int64 {
	if a.RecordedMs > 0 {
		return min(a.RecordedMs, MaxTimeMs)
	}
	return a.unhinderedMs()
}

func (a *App) unhinderedMs() int64 {
	var endMs int64
	for i := range a.Stages {
		s := &a.Stages[i]
		startMs := s.DelayMs
		if s.After > 0 {
			startMs += endMs
		}
		endMs = min(max(endMs, startMs+s.leastMs()), MaxTimeMs)
	}
	return cmp.Or(a.GiveUpMs, max(a.startMs()+endMs+a.TailMs, a.StopMs))
}

func (a *App) startMs() int64 {
	if a.Master == nil {
		return 0
	}
	return a.Master.StartMs
}

// registeredMs returns when the master registered. Only for one without stages is that known exactly.
func (a *App) registeredMs() int64 {
	if len(a.Stages) == 0 {
		return a.SubmitMs + max(a.TookMs()-a.TailMs, 0)
	}
	return a.SubmitMs + max(a.RecordedDelayMs, a.startMs())
}

// leastMs returns how long the stage takes with all the containers that it wants.
func (s *Stage) leastMs() (ms int64) {
	for _, p := range s.Phases {
		ms = min(ms+p.WorkMs/max(p.Width, 1), MaxTimeMs)
	}
	if s.Elastic() {
		return ms
	}
	return max(slices.Max(s.RunsMs), int64(min(s.WorkMs()/float64(cmp.Or(s.Parallel, s.Count)), MaxTimeMs)))
}

// Work returns the resource-seconds of the application's containers, and of its master if it never waits.
func (a *App) Work() map[string]float64 {
	seconds := map[string]float64{}
	add := func(size Size, ms float64) {
		for name, amount := range size {
			seconds[name] += float64(amount) * ms / 1000
		}
	}
	if a.Master != nil && a.GiveUpMs == 0 {
		add(a.Master.Size, float64(a.unhinderedMs()))
	}
	for i := range a.Stages {
		add(a.Stages[i].Size, a.Stages[i].WorkMs())
	}
	return seconds
}

// TagPrefix returns the workflow tags' prefix, if the trace has one.
func (h *Header) TagPrefix() string {
	if h.Config == nil {
		return h.WorkflowTag
	}
	return cmp.Or(h.WorkflowTag, h.Config.Properties[chain.TagPrefixKey])
}
