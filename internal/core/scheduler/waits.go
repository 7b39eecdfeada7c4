package scheduler

import (
	"slices"

	"github.com/clew-project/clew/internal/core/resource"
)

// Class is the kind of thing an application waits for.
type Class uint8

// The classes of waiting.
const (
	NotWaiting Class = iota
	Admission        // its master may not start
	Starting         // its master has a container but has not registered, or is about to be tried again
	QuotaWait        // limits or other work hold its containers back
	Placement        // limits allow a container, but no node takes it
	ClassCount
)

func (c Class) String() string {
	return [...]string{"none", "admission", "starting", "quota", "placement"}[c]
}

// WaitTimes is milliseconds spent in each class. The entry for NotWaiting stays zero.
type WaitTimes [ClassCount]int64

// ForSchedulerMs returns the time spent waiting for admission, quota and placement.
func (w WaitTimes) ForSchedulerMs() int64 { return w[Admission] + w[QuotaWait] + w[Placement] }

// waitTracker times what applications wait for, and the episodes in which leaves are starved.
type waitTracker struct {
	*Scheduler
	waiting []*App     // those with a class other than NotWaiting, and some that have just lost it
	fresh   []*App     // to be classified at the end of this pass
	leaves  []*account // to be looked at for episodes at the end of this pass
	// With a perSweep above zero, each sweep saves up that much, and classifies only when it can pay for all that wait.
	perSweep, saved int
}

// appWaits times an application's waiting. Starting and ending a wait are timed exactly; a change of
// cause in the middle of one is noticed at the next sweep, within a heartbeat interval.
type appWaits struct {
	class         Class
	sinceMs       int64 // in this class
	beganMs       int64 // in any class
	times         WaitTimes
	starting      bool
	listed, fresh bool
	held          bool // its class is the one from before a restart
	overdueAtMs   int64
	backOffEndMs  int64 // when its next attempt starts, or zero
}

// Waits returns how long an application has waited in each class, the wait under way included.
func (s *Scheduler) Waits(a *App) WaitTimes {
	times := a.waits.times
	if a.waits.class != NotWaiting {
		times[a.waits.class] += s.nowMs - a.waits.sinceMs
	}
	return times
}

// Class returns what the application was last found to be waiting for.
func (a *App) Class() Class { return a.waits.class }

// WaitingSinceMs returns when the wait under way began, whatever classes it has gone through.
func (a *App) WaitingSinceMs() int64 { return a.waits.beganMs }

// Waiting returns the applications that are waiting, oldest first.
func (s *Scheduler) Waiting() []*App {
	list := slices.DeleteFunc(slices.Clone(s.waits.waiting), func(a *App) bool { return a.waits.class == NotWaiting })
	slices.SortFunc(list, compareAge)
	return list
}

// Registered notes that the attempt's master has registered, which ends its wait in class Starting.
func (s *Scheduler) Registered(a *App) {
	if a.waits.starting {
		a.waits.starting = false
		s.waits.reclassify(a)
		s.changed()
	}
}

func (wt *waitTracker) reclassify(a *App) {
	if !a.waits.fresh {
		a.waits.fresh = true
		wt.fresh = append(wt.fresh, a)
	}
}

func (wt *waitTracker) classifyWaits(all bool) {
	classify := func(a *App) {
		if a.waits.held {
			return
		}
		class := NotWaiting
		b := wt.explainer.firstBlocker(a)
		if b != nil {
			class = b.Code.Class()
		}
		wt.setWaitClass(a, class)
	}
	for _, a := range wt.fresh {
		a.waits.fresh = false
		classify(a)
	}
	wt.fresh = truncate(wt.fresh)
	if all && wt.affordsSweep() {
		wt.waiting = slices.DeleteFunc(wt.waiting, func(a *App) bool {
			classify(a)
			a.waits.listed = a.waits.class != NotWaiting
			return !a.waits.listed
		})
	}
}

// LimitClassifying has sweeps look at about perSweep waiting applications each, on average. A replay runs a sweep
// for almost every event, so a long backlog would cost it more than all else. No grant depends on this, nor
// the start or end of a wait: only a change of class in the middle of one is noticed later.
func (s *Scheduler) LimitClassifying(perSweep int) { s.waits.perSweep = perSweep }

func (wt *waitTracker) affordsSweep() bool {
	wt.saved += wt.perSweep
	if wt.perSweep > 0 && wt.saved < len(wt.waiting) {
		return false
	}
	wt.saved = 0
	return true
}

func (wt *waitTracker) setWaitClass(a *App, class Class) {
	w := &a.waits
	w.held = false
	if w.class == class {
		return
	}
	if w.class == NotWaiting {
		w.beganMs = wt.nowMs
	}
	w.times = wt.Waits(a)
	w.class, w.sinceMs = class, wt.nowMs
	if !w.listed {
		w.listed = true
		wt.waiting = append(wt.waiting, a)
	}
}

// limitWait reports the application as overdue if its master has no container within the queue's limit.
func (wt *waitTracker) limitWait(a *App) {
	limitMs := a.queue.cfg.MaxWaitMs
	if limitMs > 0 {
		wt.overdueAt(a, wt.nowMs+limitMs)
	}
}

func (wt *waitTracker) overdueAt(a *App, atMs int64) {
	a.waits.overdueAtMs = atMs
	wt.setTimer(timer{atMs: atMs, kind: overdueTimer, app: a})
}

// reportOverdue does nothing if the wait that was to end at atMs is over.
func (wt *waitTracker) reportOverdue(a *App, atMs int64) {
	if a.waits.overdueAtMs == atMs {
		a.waits.overdueAtMs = 0
		wt.decisions.Overdue = append(wt.decisions.Overdue, a)
	}
}

// PendingByClass returns what the applications at and below a queue ask for, by what they wait for.
func (s *Scheduler) PendingByClass(q *Queue) (pending [ClassCount]resource.Vector) {
	for leaf := range q.subtree {
		for _, a := range leaf.apps {
			class := a.waits.class
			if class != NotWaiting {
				pending[class] = pending[class].Add(a.Pending())
			}
		}
	}
	return pending
}
