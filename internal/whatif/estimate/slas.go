package estimate

import (
	"cmp"
	"slices"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/scheduler"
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
	j := slaJobOf(a.report)
	if file.IsIncident(j.ID, j.Queue, j.SubmitMs) {
		return nil
	}
	for _, s := range file.SLAs {
		if !s.Covers(&j) {
			continue
		}
		soFar := noOutcome
		soFar.waitMs = a.waitedMs(f.state.NowMs)
		f.time(&j, app, &soFar, f.state.NowMs)
		if s.BrokenBy(&j) {
			continue
		}
		broken := 0
		for i := range f.runs {
			r := &f.runs[i]
			f.time(&j, app, &r.outcomes[app], min(r.untilMs, f.state.NowMs+horizonMs))
			if s.BrokenBy(&j) {
				broken++
			}
		}
		if 2*broken > len(f.runs) {
			missed = append(missed, s)
		}
	}
	return missed
}

func (a *liveApp) waitedMs(nowMs int64) int64 {
	waits := a.Wait.Times
	waits[a.Wait.Class] += nowMs - a.Wait.SinceMs
	return waits[scheduler.Admission] + waits[scheduler.QuotaWait] + waits[scheduler.Placement]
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
