package estimate

import (
	"cmp"
	"slices"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/record/sla"
)

func slaJobOf(r *cluster.AppReport) sla.Job {
	s := r.Submission
	return sla.Job{ID: s.ID.String(), Name: s.Name, User: s.User, Queue: r.Queue, Tags: s.Tags, SubmitMs: s.SubmitMs}
}

// isCovered reports whether an application is live, and one of a file's SLAs applies to it.
func isCovered(app *cluster.AppReport, file *sla.File) bool {
	if app.Outcome != "" {
		return false
	}
	j := slaJobOf(app)
	return slices.ContainsFunc(file.SLAs, func(s *sla.SLA) bool { return s.Covers(&j) })
}

// misses returns the SLAs whose limit an application has kept so far, and breaks in most runs.
func (f *Forecast) misses(app int, file *sla.File) (missed []*sla.SLA) {
	a := &f.apps[app]
	if file == nil || a.isOver() {
		return nil
	}
	j := f.soFar(app)
	if file.IsIncident(j.ID, j.Queue, j.SubmitMs) {
		return nil
	}
	for _, s := range file.SLAs {
		if s.Covers(&j) && f.breaksLater(s, &j, func(r *run) sla.Job { return f.expected(j, app, r) }) {
			missed = append(missed, s)
		}
	}
	return missed
}

func (a *liveApp) waitedMs(nowMs int64) int64 { return a.Wait.TimesAt(nowMs).ForSchedulerMs() }

// soFar returns a live application with its times until the snapshot.
func (f *Forecast) soFar(app int) sla.Job {
	j, o := slaJobOf(f.apps[app].report), noOutcome
	o.waitMs = f.apps[app].waitedMs(f.state.NowMs)
	f.time(&j, app, &o, f.state.NowMs)
	return j
}

// expected returns a live application with its times in one run forward.
func (f *Forecast) expected(j sla.Job, app int, r *run) sla.Job {
	f.time(&j, app, &r.outcomes[app], min(f.untilMs(app, r), f.state.NowMs+horizonMs))
	return j
}

// breaksLater reports whether a job has kept an SLA's limit so far, and breaks it in most runs.
func (f *Forecast) breaksLater(s *sla.SLA, soFar *sla.Job, expected func(*run) sla.Job) bool {
	if s.BrokenBy(soFar) {
		return false
	}
	broken := 0
	for i := range f.runs {
		j := expected(&f.runs[i])
		if s.BrokenBy(&j) {
			broken++
		}
	}
	return 2*broken > len(f.runs)
}

// time sets a job's times to the least that an outcome allows, in a run that has looked as far as untilMs.
func (f *Forecast) time(j *sla.Job, app int, o *outcome, untilMs int64) {
	a, nowMs := &f.apps[app], f.state.NowMs
	step := a.awaits()
	startMs := nowMs
	if step != "" {
		startMs = min(o.startMs, untilMs)
	}
	j.CompletionMs, j.WaitMs = startMs-j.SubmitMs, o.waitMs
	if o.endMs != never && f.outlooks[app].basis.givesEnd() {
		j.CompletionMs = o.endMs - j.SubmitMs
	}
	if step != "" && o.startMs == never && o.endMs == never {
		j.WaitMs = max(j.WaitMs, a.waitedMs(nowMs)+untilMs-nowMs)
	}
	launchMs := a.registeredMs() - j.SubmitMs
	switch hasStarted := a.start.FirstGrantMs != 0 || a.running() > 0; {
	case hasStarted || step == "":
		j.StartDelayMs = 0 // it is final, and either kept or broken already
	case step == ContainerStep:
		j.StartDelayMs = launchMs + startMs - cmp.Or(a.start.FirstAskMs, a.Wait.BeganMs, nowMs)
	default:
		j.StartDelayMs = min(o.registeredMs, untilMs) - j.SubmitMs
		if o.firstAskMs != never {
			j.StartDelayMs += min(o.firstGrantMs, untilMs) - o.firstAskMs
		}
	}
}

// AtRisk counts, for each SLA of a file, the live applications that are expected to break its limit.
func (f *Forecast) AtRisk(file *sla.File) map[string]int {
	counts := map[string]int{}
	for i := range f.apps {
		for _, s := range f.misses(i, file) {
			counts[s.Name]++
		}
	}
	return counts
}
