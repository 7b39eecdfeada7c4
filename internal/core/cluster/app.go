package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// CostlyTag marks an application whose containers are preempted late.
const CostlyTag = "clew.costly"

type app struct {
	// What every container touches comes first, to share cache lines.
	attempts []*attempt
	sched    *scheduler.App // nil once it holds nothing and never will
	report   *AppReport
	ranOn    nodeSet
	failedOn *node // where a launch last failed, until one has worked elsewhere
	// A completion stays on its node until the AM has had it and called again.
	completed, delivered []Completion
	held                 resource.Vector
	state                AppState
	stopping             int // how many of its containers are in their nodes' stopping
	working              working
	endUnstored          bool // an attempt has been cut short, and a crash would bring it back
	AppRecord                 // without Attempts, which a report fills in

	// repeats are reports of containers that had already ended here, on their way to being acknowledged like the two lists above.
	repeats, deliveredRepeats []Completion
	// discarded were for an attempt whose end is not stored yet.
	discarded []Completion

	census       *census // nil unless it is kept
	counted      standing
	progress     float32
	logs         LogCounts
	start        Start
	storedAsOfMs int64 // how far the usage went in the record it was recovered from

	backOff            backOff
	lifetime, liveness timer
	write              uint64 // the number of the latest write that holds it
}

func (a *app) changed() { a.report = nil }

// attempt returns the latest attempt. Every application that was not rejected has one.
func (a *app) attempt() *attempt { return a.attempts[len(a.attempts)-1] }

func (a *app) findAttempt(seq int32) *attempt {
	for _, t := range slices.Backward(a.attempts) {
		if t.ID.Seq == seq {
			return t
		}
	}
	return nil
}

// hold adds n containers of a size to what the application is charged for from now on.
func (a *app) hold(size *resource.Vector, n, nowMs int64) {
	if nowMs != a.Usage.AsOfMs {
		a.Usage.Seconds.add(&a.held, nowMs-a.Usage.AsOfMs)
		a.Usage.AsOfMs = nowMs
	}
	a.held.AddTimes(size, n)
	if a.state == AppAccepted {
		a.recount()
	}
	a.changed()
}

// appOf returns the record of one of the scheduler's applications, or nil if it has been forgotten.
func (c *Cluster) appOf(queued *scheduler.App) *app { return c.apps[queued.Spec().ID] }

func (c *Cluster) findApp(id ids.App) (*app, error) {
	if a := c.apps[id]; a != nil {
		return a, nil
	}
	return nil, refuse(AppNotFound, "Application with id '%s' doesn't exist in RM: it was never submitted, or ended too long ago.", id)
}

// Submit adds an application, unless its id is known already. An impossible AM request is an error.
// If the queue refuses it, it is kept as FAILED with the reason, which is where YARN's clients look.
func (c *Cluster) Submit(s *Submission) error {
	if c.apps[s.ID] != nil {
		return nil
	}
	for _, row := range s.Master {
		if err := c.sched.Validate(c.sched.Queue(s.Queue), &row); err != nil {
			return err
		}
	}
	a := newApp(newRecord(s))
	if err := c.enqueue(a, false); err != nil {
		c.Reject(s, err.Error())
		return nil
	}
	if err := c.startAttempt(a, 1, 0); err != nil {
		c.sched.RemoveApp(a.sched)
		return err
	}
	c.keep(a)
	c.setExpiry(a, c.firstExpiryMs(a))
	return nil
}

// Reject records an application that failed before it reached a queue.
func (c *Cluster) Reject(s *Submission, reason string) {
	if c.apps[s.ID] == nil {
		a := newApp(newRecord(s))
		c.keep(a)
		c.decide(a, AppFailed, StatusFailed, reason)
	}
}

func newRecord(s *Submission) AppRecord {
	return AppRecord{Submission: s, Queue: s.Queue, Priority: s.Priority, FinalStatus: StatusUndefined, RanOnKept: true}
}

func newApp(record AppRecord) *app {
	a := &app{AppRecord: record, state: AppNewSaving}
	a.Ends, a.Sizes = record.Ends.clone(), slices.Clone(record.Sizes)
	a.lifetime = timer{kind: LifetimeEnds, app: a}
	a.liveness = timer{kind: MasterExpires, app: a}
	a.backOff.timer = timer{kind: BackOffEnds, app: a}
	return a
}

func (c *Cluster) keep(a *app) {
	c.apps[a.Submission.ID] = a
	c.appOrder = append(c.appOrder, a)
	c.census.enrol(a)
}

func (c *Cluster) enqueue(a *app, recovered bool) (err error) {
	s := a.Submission
	a.sched, err = c.sched.Submit(scheduler.AppSpec{
		ID: s.ID, User: s.User, Queue: a.Queue, Priority: a.Priority, Recovered: recovered,
		Costly: slices.Contains(s.Tags, CostlyTag), NoLending: slices.Contains(s.Tags, NoLendingTag),
		Type: s.Type, Job: jobName(s),
	})
	if err == nil {
		a.Queue = a.sched.Queue().Path()
	}
	return err
}

func (c *Cluster) accept(a *app) {
	if a.state == AppNewSaving {
		a.setState(AppAccepted)
		c.totals.Submitted++
		c.emitApp(AppSubmitted, a)
		c.emitApp(AttemptStarted, a)
	}
}

// drop takes back a submission that could not be stored.
func (c *Cluster) drop(a *app) {
	if a.sched != nil {
		c.endAttempt(a.attempt(), AttemptKilled, "", false)
		c.retire(a)
	}
	c.forget(a)
}

// Kill ends an application. It has no effect on one whose end is already decided.
func (c *Cluster) Kill(id ids.App, diagnostics string) error {
	a, err := c.findApp(id)
	if err == nil {
		c.end(a, AppKilled, diagnostics)
	}
	return err
}

// Fail ends an application that cannot go on. It has no effect on one that is unknown or has ended.
func (c *Cluster) Fail(id ids.App, diagnostics string) {
	if a := c.apps[id]; a != nil {
		c.end(a, AppFailed, diagnostics)
	}
}

func (c *Cluster) overdue(a *app) {
	c.sched.Refresh() // an application that was overdue before this one has just given up its room
	why := c.View().Diagnostics(a.currentReport())
	c.end(a, AppFailed, strings.TrimSpace(fmt.Sprintf("The application waited longer than queue %s allows. %s", a.Queue, why)))
}

// end stops an application that did not ask to end.
func (c *Cluster) end(a *app, outcome AppState, diagnostics string) {
	if a.Outcome != "" {
		return
	}
	c.decide(a, outcome, FinalStatus(outcome), diagnostics)
	if len(a.attempts) > 0 && !a.attempt().State.Final() {
		c.endAttempt(a.attempt(), AttemptState(outcome), diagnostics, false)
	}
	c.retire(a)
}

// decide fixes the outcome. Clients see it once it is stored, so that no restart can take it back.
func (c *Cluster) decide(a *app, outcome AppState, status FinalStatus, diagnostics string) {
	a.Outcome, a.FinalStatus, a.Diagnostics, a.FinishMs = outcome, status, c.clip(diagnostics), c.nowMs
	a.FinishMs = max(a.FinishMs, a.Submission.SubmitMs) // the clock may have been set back across a restart
	c.timers.set(&a.lifetime, Never)
	c.save(a)
}

// retire takes an application whose last attempt has ended out of the scheduler.
func (c *Cluster) retire(a *app) {
	c.timers.set(&a.lifetime, Never)
	if a.sched != nil {
		c.stopContainers(a, false)
		c.discardCompletions(a)
		a.Waits = c.sched.Waits(a.sched)
		c.sched.RemoveApp(a.sched)
		a.sched, a.failedOn = nil, nil
		for _, t := range a.attempts {
			t.endsPassedOn = nil
		}
	}
	c.save(a)
	c.tidy(a)
}

func (c *Cluster) publishOutcome(a *app) {
	if a.state.Final() {
		return
	}
	if a.state == AppNewSaving {
		c.totals.Submitted++
	}
	a.setState(a.Outcome)
	c.totals.count(a.state)
	c.emitApp(AppEnded, a)
	c.tidy(a)
}

// tidy lets go of an application once its outcome is stored and its AM is gone. Only then may
// nodes delete its data: a restart before that could bring the application back to life.
func (c *Cluster) tidy(a *app) {
	if a.sched != nil || !a.state.Final() {
		return
	}
	for slot := range a.ranOn.all() {
		c.appLeft(c.slots[slot], a)
	}
	a.ranOn = nil
	c.finished = append(c.finished, a)
	for len(c.finished) > c.config.MaxFinishedApps {
		oldest := c.finished[0]
		c.finished[0], c.finished = nil, c.finished[1:]
		c.forget(oldest)
		c.emitApp(AppForgotten, oldest)
	}
}

func (c *Cluster) forget(a *app) {
	delete(c.apps, a.Submission.ID)
	c.appOrder = without(c.appOrder, a)
	c.census.strike(a)
	c.unsave(a.Submission.ID)
}

func without[T comparable](list []T, item T) []T {
	if i := slices.Index(list, item); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}

func (c *Cluster) clip(text string) string { return clip(text, c.config.MaxDiagnosticsBytes) }

// clip keeps the start and the end of a long message: the first names the failure, and a log's last lines its cause.
func clip(text string, limitBytes int) string {
	const gap = "\n[...]\n"
	if limitBytes <= 0 || len(text) <= max(limitBytes, len(gap)) {
		return text
	}
	half := max(limitBytes-len(gap), 0) / 2
	return strings.ToValidUTF8(text[:half]+gap+text[len(text)-half:], "")
}

// Move puts an application in another leaf queue, with its containers.
func (c *Cluster) Move(id ids.App, queue string) error {
	return c.change(id, func(a *app) error {
		if err := c.sched.Move(a.sched, queue); err != nil {
			return err
		}
		a.Queue = a.sched.Queue().Path()
		return nil
	}, refuse(Invalid, "%s cannot be moved: it has ended", id))
}

// SetPriority changes an application's priority. It has no effect on one that has ended.
func (c *Cluster) SetPriority(id ids.App, priority int32) error {
	return c.change(id, func(a *app) error {
		a.Priority = priority
		c.sched.SetPriority(a.sched, priority)
		return nil
	}, nil)
}

// SetExpiry moves the end of an application's lifetime, as far as its queue allows. It has no effect on one that has ended.
func (c *Cluster) SetExpiry(id ids.App, atMs int64) error {
	return c.change(id, func(a *app) error {
		if atMs < c.nowMs {
			return refuse(Invalid, "the new end of %s's lifetime is in the past", id)
		}
		c.setExpiry(a, min(atMs, latestExpiryMs(a)))
		return nil
	}, nil)
}

func (c *Cluster) change(id ids.App, apply func(*app) error, ifEnded error) error {
	a, err := c.findApp(id)
	if err != nil {
		return err
	}
	if a.Outcome != "" {
		return ifEnded
	}
	if err := apply(a); err != nil {
		return err
	}
	c.save(a)
	c.emitApp(AppChanged, a)
	return nil
}

func (c *Cluster) firstExpiryMs(a *app) int64 {
	lifetimeMs := a.Submission.LifetimeMs
	if lifetimeMs <= 0 {
		lifetimeMs = a.sched.Queue().Config().DefaultLifetimeMs
	}
	return min(after(a.Submission.SubmitMs, lifetimeMs), latestExpiryMs(a))
}

func latestExpiryMs(a *app) int64 {
	return after(a.Submission.SubmitMs, a.sched.Queue().Config().MaxLifetimeMs)
}

func (c *Cluster) setExpiry(a *app, atMs int64) {
	c.timers.set(&a.lifetime, atMs)
	a.ExpiresMs = atMs
	if atMs == Never {
		a.ExpiresMs = 0
	}
}
