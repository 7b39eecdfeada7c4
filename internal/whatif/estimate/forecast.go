// Package estimate says when the applications that wait will start, and when those that run will end. It copies the
// live state, and runs the real scheduler forward from it several times, each with other run times and later arrivals
// drawn from the past. docs/operate/estimates.md describes the method and its accuracy.
package estimate

import (
	"cmp"
	"context"
	"slices"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/core/why"
)

// Work is bounded by count, so that the same state always gives the same estimates. A step is one container, plan or
// pass, and takes a few microseconds.
const (
	// A forecast makes leastRuns runs, and more, up to mostRuns, while it has taken fewer than enoughSteps.
	leastRuns   = 9
	mostRuns    = 39
	enoughSteps = 150_000
	// One run takes at most stepsPerRun, and stepsPerContainer for each container that runs now.
	stepsPerRun       = 80_000
	stepsPerContainer = 4
)

// Forecast is what became of a snapshot's applications in some runs forward. It never changes.
type Forecast struct {
	*Snapshot
	outlooks []outlook
	arrivals *arrivals
	// only, if set, is the one application whose start is looked for.
	only  ids.App
	index map[ids.App]int
	runs  []run
	// stalled are the applications that no run waits for.
	stalled map[int]int64
}

// run is what one world came to.
type run struct {
	outcomes []outcome
	// untilMs is how far it looked, or never if nothing more would happen.
	untilMs int64
}

// Forecast runs a snapshot forward.
func (s *Snapshot) Forecast(ctx context.Context, past *Past) (*Forecast, error) {
	known := past.runs()
	f := &Forecast{
		Snapshot: s, outlooks: outlooksOf(s, known), arrivals: arrivalsOf(s, known),
		index: make(map[ids.App]int, len(s.apps)),
	}
	for i := range s.apps {
		f.index[s.apps[i].ID] = i
	}
	return f, f.play(ctx, s.config)
}

// With returns the forecast of one application's start as it would be if changes were applied now.
func (f *Forecast) With(ctx context.Context, app ids.App, changes []why.Change) (*Forecast, error) {
	config, err := configWith(f.queues, changes)
	if err != nil {
		return nil, err
	}
	other := *f
	other.only, other.runs = app, nil
	return &other, other.play(ctx, config)
}

// startOnly returns an estimate that says nothing of the end.
func (f *Forecast) startOnly(id ids.App) *Estimate {
	e := &Estimate{AsOfMs: f.state.NowMs, Runs: len(f.runs)}
	if f.has(id) {
		e.For = f.apps[f.index[id]].awaits()
	}
	switch {
	case f.state.Paused:
		e.Unknown = Recovering
	case e.For != "":
		f.estimateStart(f.index[id], e)
	}
	return e
}

func (f *Forecast) isAskedAbout(app int) bool { return f.only == ids.App{} || f.only == f.apps[app].ID }

func (f *Forecast) stepsPerRun() int { return stepsPerRun + stepsPerContainer*f.containers }

// watch has a world go on for the starts and the ends that it can find out.
func (f *Forecast) watch(w *world) {
	for i, a := range w.live {
		_, isStalled := f.stalled[i]
		if f.isAskedAbout(i) && !isStalled {
			a.watch(f.only == ids.App{} && f.outlooks[i].basis.givesEnd())
		}
	}
}

func (f *Forecast) play(ctx context.Context, config *scheduler.Config) (err error) {
	if f.state.Paused {
		return nil
	}
	f.stalled, err = f.findStalled(ctx, config)
	if err != nil {
		return err
	}
	for steps := 0; len(f.runs) < leastRuns || len(f.runs) < mostRuns && steps < enoughSteps; {
		w, err := f.newWorld(config, uint64(len(f.runs)))
		if err != nil {
			return err
		}
		f.watch(w)
		f.arrivals.expect(w)
		r := run{untilMs: w.run(ctx, f.stepsPerRun())}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		for _, a := range w.live {
			r.outcomes = append(r.outcomes, a.result())
		}
		f.runs = append(f.runs, r)
		steps += w.steps
	}
	return nil
}

// has reports whether the forecast is about an application.
func (f *Forecast) has(id ids.App) bool {
	i, known := f.index[id]
	return known && !f.apps[i].isOver()
}

// spread is a time over all runs.
type spread struct{ earliestMs, medianMs, latestMs int64 }

const (
	// outsideShare is the share of the runs that lie beyond each end of a range.
	outsideShare = 0.05
	// A range is widened at each end by a heartbeat, and by the time until then divided by modelSlack: no run has
	// failures, nodes that leave, or work unlike all that has been seen.
	modelSlack = 20
)

func (f *Forecast) spreadOf(app int, time func(*outcome) int64) spread {
	timesMs := make([]int64, len(f.runs))
	for i := range f.runs {
		timesMs[i] = time(&f.runs[i].outcomes[app])
	}
	slices.Sort(timesMs)
	outside := max(int(outsideShare*float64(len(timesMs)+1))-1, 0)
	s := spread{timesMs[outside], timesMs[len(timesMs)/2], timesMs[len(timesMs)-1-outside]}
	nowMs := f.state.NowMs
	if s.earliestMs != never {
		s.earliestMs = max(s.earliestMs-(s.earliestMs-nowMs)/modelSlack-f.config.HeartbeatMs, nowMs)
	}
	if s.latestMs != never {
		s.latestMs += (s.latestMs-nowMs)/modelSlack + f.config.HeartbeatMs
	}
	return s
}

func startOf(o *outcome) int64 { return o.startMs }
func endOf(o *outcome) int64   { return o.endMs }

// known returns zero for never.
func known(ms int64) int64 {
	if ms == never {
		return 0
	}
	return ms
}

// Of returns the estimate for an application, or nil if there is nothing to say: it is unknown, or it neither waits nor
// has a basis for its end. Word must be called before it is shown.
func (f *Forecast) Of(id ids.App) *Estimate {
	if !f.has(id) {
		return nil
	}
	i := f.index[id]
	e := f.startOnly(id)
	if f.state.Paused {
		return e
	}
	basis := &f.outlooks[i]
	end := f.spreadOf(i, endOf)
	if basis.basis.givesEnd() && end.medianMs != never && e.Unknown == "" {
		e.EndMs, e.EarliestEndMs, e.LatestEndMs = end.medianMs, end.earliestMs, known(end.latestMs)
		e.EndBasis, e.EndSamples = basis.basis, basis.samples
	}
	if e.For == "" && e.EndMs == 0 {
		return nil
	}
	return e
}

func (f *Forecast) estimateStart(app int, e *Estimate) {
	start := f.spreadOf(app, startOf)
	e.EarliestStartMs = known(start.earliestMs)
	if start.medianMs == never {
		f.explainUnknown(app, e)
		return
	}
	e.StartMs, e.LatestStartMs = start.medianMs, known(start.latestMs)
	e.After = f.usualCause(app)
	if e.For == MasterStep {
		e.FirstContainerMs = known(f.spreadOf(app, func(o *outcome) int64 { return o.firstGrantMs }).medianMs)
	}
}

// usualCause returns whose room an application most often started in, or nil if that was mostly nobody's.
func (f *Forecast) usualCause(app int) *Holder {
	type cause struct {
		after int
		how   freeing
	}
	counts := map[cause]int{}
	usual := cause{after: nobody}
	for i := range f.runs {
		o := &f.runs[i].outcomes[app]
		if o.startMs == never {
			continue
		}
		c := cause{o.after, o.how}
		counts[c]++
		if counts[c] > counts[usual] {
			usual = c
		}
	}
	events := [...]Event{byTasks: TasksFinish, byEnd: Ends, byPreemption: IsPreempted}
	switch usual.after {
	case nobody:
		return nil
	case windowChange:
		return &Holder{Event: WindowChanges}
	case laterWork:
		return &Holder{Event: LaterWorkEnds}
	}
	h := f.holder(usual.after)
	h.Event, h.isSelf = events[usual.how], usual.after == app
	if usual.how == byEnd {
		h.EndMs = known(f.spreadOf(usual.after, endOf).medianMs)
	}
	return &h
}

func (f *Forecast) holder(app int) Holder {
	a, basis := &f.apps[app], &f.outlooks[app]
	h := Holder{App: a.ID.String(), Basis: basis.basis, Samples: basis.samples, report: a.report}
	if a.report != nil {
		h.Name = a.report.Submission.Name
	}
	return h
}

// maxNamed is how many sessions an estimate names.
const maxNamed = 3

// explainUnknown blames the applications with no known end if the runs came to a stop, or if those hold most of what
// is held in the queue or the cluster.
func (f *Forecast) explainUnknown(app int, e *Estimate) {
	var lookedMs []int64
	for i := range f.runs {
		if f.runs[i].outcomes[app].startMs == never {
			lookedMs = append(lookedMs, f.untilMs(app, &f.runs[i]))
		}
	}
	slices.Sort(lookedMs)
	untilMs := lookedMs[len(lookedMs)/2]
	queue := f.apps[app].Queue
	var sessions []int
	var inAll, inQueue int64 // what sessions hold, less what others do
	for i := range f.apps {
		mb := f.apps[i].heldMB()
		switch {
		case i == app:
			continue
		case !f.runs[0].outcomes[i].endless:
			mb = -mb
		case mb > 0:
			sessions = append(sessions, i)
		}
		inAll += mb
		if f.apps[i].Queue == queue {
			inQueue += mb
		}
	}
	isStopped := untilMs >= f.state.NowMs+horizonMs
	switch {
	case len(sessions) > 0 && (isStopped || inAll > 0 || inQueue > 0):
		e.Unknown, e.SessionCount = Sessions, len(sessions)
		e.Sessions = f.nameSessions(sessions, queue)
	case untilMs == never:
		e.Unknown = Stuck
	default:
		e.Unknown, e.EarliestStartMs = TooFar, cmp.Or(e.EarliestStartMs, lookedMs[0])
	}
}

// nameSessions takes those of a queue first, and then the largest.
func (f *Forecast) nameSessions(sessions []int, queue string) (named []Holder) {
	weights := map[int]int64{}
	for _, i := range sessions {
		weights[i] = f.apps[i].heldMB()
		if f.apps[i].Queue == queue {
			weights[i] += never / 2
		}
	}
	slices.SortStableFunc(sessions, func(i, j int) int { return cmp.Compare(weights[j], weights[i]) })
	for _, i := range sessions[:min(len(sessions), maxNamed)] {
		named = append(named, f.holder(i))
	}
	return named
}
