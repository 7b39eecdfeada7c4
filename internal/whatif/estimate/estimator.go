package estimate

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/clew-project/clew/internal/base/background"
	"github.com/clew-project/clew/internal/base/wait"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/why"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/record/history"
	"github.com/clew-project/clew/internal/record/sla"
)

const (
	// A forecast is made anew once it is older than freshFor, or for the metrics than freshForScrapes. Until the new
	// one is there it is still used, unless it is older than usableFor.
	freshFor        = time.Second
	freshForScrapes = 10 * time.Second
	usableFor       = 5 * time.Minute
	// A caller waits for so long if there is no answer at all, and for so long for a newer one.
	patience         = 5 * time.Second
	patienceForNewer = 500 * time.Millisecond
	// Work takes at most one part in timeShare of the time. After a quiet spell, savedUp of that time is at hand.
	timeShare = 4
	savedUp   = 8 * time.Second
	// maxSuggestions is how many starts under a suggestion are kept for one forecast.
	maxSuggestions = 1000
)

// Estimator answers questions about a live cluster. It works only when it is asked, on one goroutine, and all who ask
// share its latest forecast. It is safe for concurrent use.
type Estimator struct {
	source  driver.Source
	history func() (*history.History, error)
	log     *slog.Logger
	tracker Tracker
	past    *Past
	tasks   *background.Group
	// pastTermMs is the term for which past was filled. Only the task under way uses it.
	pastTermMs int64

	mu sync.Mutex
	// latest was finished at latestAt. It is nil if that attempt failed.
	latest   *Forecast
	latestAt time.Time
	// applied has the starts under suggestions that were tried on latest.
	applied map[string]*Estimate
	// working is closed when the task under way ends, and nil if there is none. No task begins before restUntil.
	working   chan struct{}
	restUntil time.Time
}

// New must come before a driver's first event. Without a history, only the live applications' own containers tell
// how long work takes.
func New(source driver.Source, history func() (*history.History, error), log *slog.Logger) *Estimator {
	s := &Estimator{
		source: source, history: history, log: log, past: NewPast(source.Types()), tasks: background.NewGroup(),
	}
	source.Observe(s.tracker.Observe)
	return s
}

// Close ends the work under way.
func (s *Estimator) Close() error {
	s.tasks.Stop()
	s.tasks.Wait()
	return nil
}

// question is what a caller needs of a forecast. That of the metrics names no application.
type question struct {
	app     ids.App
	state   cluster.AppState
	waits   bool
	changes []why.Change
	maxAge  time.Duration
}

func (q *question) key() string { return fmt.Sprint(q.app, q.changes) }

// isPast reports whether the application has moved on from a copy of it, and so waits for something else or nothing.
func (q *question) isPast(a *liveApp) bool {
	return q.waits != (a.awaits() != "") || q.state != a.report.State
}

// Of returns the estimate that goes with a report on an application, or nil if there is nothing to say. Word must be
// called before it is shown.
func (s *Estimator) Of(ctx context.Context, app *cluster.AppReport, report *why.Report) *Estimate {
	if app.Outcome != "" || !report.Waiting && isSession(app.Submission) {
		return nil
	}
	q := &question{app: app.Submission.ID, state: app.State, waits: report.Waiting, maxAge: freshFor}
	if len(report.Causes) > 0 {
		q.changes = report.Causes[0].Changes
	}
	f, applied, hasFailed := s.ask(ctx, q)
	switch {
	case f == nil && !q.waits:
		return nil
	case hasFailed:
		return &Estimate{Unknown: Failed}
	case f == nil:
		return &Estimate{Unknown: NotReady}
	}
	e := f.Of(q.app)
	if e == nil {
		return nil
	}
	if report.Never && e.Unknown != "" {
		e = &Estimate{AsOfMs: e.AsOfMs, Runs: e.Runs, For: e.For, Unknown: Stuck}
	}
	if e.For != "" && len(q.changes) > 0 {
		e.IfApplied = applied
	}
	e.Misses = s.missesOf(f, app)
	return e
}

// missesOf names the SLAs whose limit an application, or the chain that it is in, is expected to break.
func (s *Estimator) missesOf(f *Forecast, app *cluster.AppReport) (names []string) {
	file := s.SLAs()
	for _, missed := range f.misses(f.index[app.Submission.ID], file) {
		names = append(names, missed.Name)
	}
	if !s.mayBeInChain(app, file) {
		return names
	}
	for _, miss := range s.chainMisses(f, file) {
		if miss.has(app) {
			names = append(names, miss.sla.Name)
		}
	}
	return names
}

// AtRisk counts, for each SLA of a file, the live applications or runs of chains that keep its limit so far and are
// expected to break it. It returns nil if that is not known yet.
func (s *Estimator) AtRisk(ctx context.Context, file *sla.File) map[string]int {
	var apps []*cluster.AppReport
	if err := s.source.Read(func(v *driver.View) { apps = v.Apps() }); err != nil {
		return nil
	}
	hasSLA := func(app *cluster.AppReport) bool { return isCovered(app, file) || s.mayBeInChain(app, file) }
	if !slices.ContainsFunc(apps, hasSLA) {
		return map[string]int{}
	}
	f, _, _ := s.ask(ctx, &question{maxAge: freshForScrapes})
	if f == nil {
		return nil
	}
	counts := f.AtRisk(file)
	for _, miss := range s.chainMisses(f, file) {
		counts[miss.sla.Name]++
	}
	return counts
}

// SLAs returns the site's SLA file, or nil.
func (s *Estimator) SLAs() *sla.File {
	past, err := s.history()
	if err != nil {
		return nil
	}
	file, _ := past.SLAs() // after a wrong edit, the last good one is in force
	return file
}

// ask returns the best that there is by the time that the caller's patience ends.
func (s *Estimator) ask(ctx context.Context, q *question) (f *Forecast, applied *Estimate, hasFailed bool) {
	askedAt := time.Now()
	for isLast := false; ; {
		s.mu.Lock()
		f, applied = s.lookUp(q)
		hasFailed = s.latest == nil && s.latestAt.After(askedAt)
		isWhole := f != nil && (applied != nil || len(q.changes) == 0)
		isBest := isWhole && (time.Since(s.latestAt) <= q.maxAge || time.Now().Before(s.restUntil))
		if isBest || isLast {
			s.mu.Unlock()
			return f, copyOf(applied), hasFailed
		}
		isLast = s.working == nil
		if isLast {
			s.begin(q)
		}
		working, limit := s.working, patienceForNewer
		if q.waits && !isWhole && s.restUntil.Before(askedAt.Add(patience)) {
			limit = patience
		}
		s.mu.Unlock()

		select {
		case <-working:
		case <-time.After(time.Until(askedAt.Add(limit))):
			isLast = true
		case <-ctx.Done():
			isLast = true
		}
	}
}

// lookUp returns the latest forecast if it can answer a question, and the start under the question's changes.
func (s *Estimator) lookUp(q *question) (*Forecast, *Estimate) {
	f := s.latest
	switch {
	case f == nil || time.Since(s.latestAt) > usableFor:
		return nil, nil
	case q.app == ids.App{}:
		return f, nil
	case !f.has(q.app) || q.isPast(&f.apps[f.index[q.app]]):
		return nil, nil
	}
	return f, s.applied[q.key()]
}

// copyOf returns a start under a suggestion that Word may change. One that is not there is still being worked out.
func copyOf(applied *Estimate) *Estimate {
	if applied == nil {
		return &Estimate{Unknown: NotReady}
	}
	e := *applied
	e.Sessions = slices.Clone(e.Sessions)
	return &e
}

// begin starts the task that works out what a question lacks. The caller holds mu.
func (s *Estimator) begin(q *question) {
	f, _ := s.lookUp(q)
	if time.Since(s.latestAt) > q.maxAge {
		f = nil
	}
	working, rest := make(chan struct{}), time.Until(s.restUntil)
	s.working = working
	s.tasks.Go(func() {
		defer close(working)
		wait.Sleep(s.tasks.Context(), rest)
		began := time.Now()
		s.work(q, f)
		s.mu.Lock()
		defer s.mu.Unlock()
		oldest := began.Add(-savedUp)
		if s.restUntil.Before(oldest) {
			s.restUntil = oldest
		}
		s.working, s.restUntil = nil, s.restUntil.Add(timeShare*time.Since(began))
	})
}

// work makes a forecast unless it is given one, and tries the question's changes on it.
func (s *Estimator) work(q *question, f *Forecast) {
	if f == nil {
		f = s.attempt(s.forecast)
		s.mu.Lock()
		s.latest, s.latestAt, s.applied = f, time.Now(), map[string]*Estimate{}
		s.mu.Unlock()
		s.tasks.After(usableFor, s.forgetOld)
	}
	if f == nil || len(q.changes) == 0 {
		return
	}
	applied := &Estimate{Unknown: Failed}
	changed := s.attempt(func(ctx context.Context) (*Forecast, error) { return f.With(ctx, q.app, q.changes) })
	if changed != nil {
		applied = changed.startOnly(q.app)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.applied) >= maxSuggestions {
		clear(s.applied)
	}
	s.applied[q.key()] = applied
}

// forgetOld frees the copy of the state once nobody asks any more.
func (s *Estimator) forgetOld() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.latestAt) >= usableFor {
		s.latest = nil
		clear(s.applied)
	}
}

// attempt returns nil if a forecast fails. Even a fault in the copy must not take the daemon with it.
func (s *Estimator) attempt(forecast func(context.Context) (*Forecast, error)) *Forecast {
	defer func() {
		fault := recover()
		if fault != nil {
			s.log.Error("an estimate has failed", "cause", fault, "stack", string(debug.Stack()))
		}
	}()
	f, err := forecast(s.tasks.Context())
	if err == nil {
		return f
	}
	if !s.tasks.Stopped() {
		s.log.Warn("an estimate has failed", "cause", err)
	}
	return nil
}

func (s *Estimator) forecast(ctx context.Context) (*Forecast, error) {
	if err := s.readPast(ctx); err != nil {
		return nil, fmt.Errorf("reading history: %w", err)
	}
	snapshot, err := s.tracker.Take(s.source.Read)
	if err != nil {
		return nil, err
	}
	return snapshot.Forecast(ctx, s.past)
}

// readPast reads history's files once in each term, since after a failover they have what the other half saw.
func (s *Estimator) readPast(ctx context.Context) error {
	past, err := s.history()
	if err != nil {
		return nil
	}
	var termMs, nowMs int64
	err = s.source.Read(func(v *driver.View) { termMs, nowMs = v.StartMs, v.NowMs() })
	if err != nil || termMs == s.pastTermMs {
		return err
	}
	if err := past.FollowFinished(ctx, nowMs-pastMs, maxKept, s.past.Add); err != nil {
		return err
	}
	s.pastTermMs = termMs
	return nil
}
