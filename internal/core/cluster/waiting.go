package cluster

import (
	"cmp"
	"slices"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// releaseEveryMs is how often the applications whose wait was resumed are looked at.
const releaseEveryMs = 100

// Waiting is who has waited for how long. It changes too often to go with each application's record, so a driver
// stores it from time to time. These types are stored under their fields' names.
type Waiting struct {
	Apps      []AppWait                    `json:",omitempty"`
	Episodes  []scheduler.Episode          `json:",omitempty"`
	Shortages []scheduler.PreemptionRecord `json:",omitempty"`
}

// AppWait is one live application's part of Waiting.
type AppWait struct {
	ID ids.App
	scheduler.Wait
	Start
	// Borrowing changes as often as waits do.
	Borrowing Borrowing `json:",omitzero"`
}

// Start is when an application's AM first registered, asked for a container and was granted one.
// Each is zero until then.
type Start struct {
	RegisteredMs, FirstAskMs, FirstGrantMs int64 `json:",omitzero"`
}

// ReorderWaiting moves every amount to the dimension that a changed list of resource types gives it.
func ReorderWaiting(w *Waiting, from, to resource.Types) {
	for i := range w.Shortages {
		r := &w.Shortages[i]
		reorder((*[resource.MaxTypes]int64)(&r.Gained), from, to)
		for j := range r.Victims {
			reorder((*[resource.MaxTypes]int64)(&r.Victims[j].Size), from, to)
		}
	}
}

// Waiting returns what ResumeWaiting takes.
func (c *Cluster) Waiting() Waiting {
	w := Waiting{Episodes: c.sched.OpenEpisodes(), Shortages: c.sched.Shortages()}
	for a := range c.liveApps() {
		w.Apps = append(w.Apps, AppWait{a.Submission.ID, a.sched.Wait(), a.start, a.Usage.Borrowing})
	}
	return w
}

// StartOf returns an application's Start, from before a restart too.
func (c *Cluster) StartOf(id ids.App) Start {
	if a := c.apps[id]; a != nil {
		return a.start
	}
	return Start{}
}

func (c *Cluster) noteAsk(a *app, r *scheduler.Request) {
	if r.Count > 0 {
		a.start.FirstAskMs = cmp.Or(a.start.FirstAskMs, c.nowMs)
		if r.Size[resource.VCores] > max(a.MostVCores, 1) {
			a.MostVCores = r.Size[resource.VCores]
			a.changed()
		}
	}
}

// ResumeWaiting follows Recover. The waits that were under way go on, and so include the time with no ResourceManager.
func (c *Cluster) ResumeWaiting(w Waiting) {
	r := &c.recovery
	for _, old := range w.Apps {
		if a := c.apps[old.ID]; a != nil && a.sched != nil {
			a.start = old.Start
			a.Usage.Borrowing.catchUp(old.Borrowing)
			a.changed()
			c.sched.ResumeWait(a.sched, old.Wait)
			r.held = append(r.held, a)
		}
	}
	for _, e := range w.Episodes {
		if !c.sched.ResumeEpisode(e) {
			e.EndMs = max(c.nowMs, e.StartMs)
			c.emit(Event{Kind: GuaranteeEpisode, Episode: &e})
		}
	}
	for _, record := range w.Shortages {
		record.Resumed = true
		beneficiary := c.Scheduled(record.Beneficiary.App)
		record.Open = beneficiary != nil && c.sched.ResumeShortage(beneficiary, record)
		c.emit(Event{Kind: Preemption, Preemption: &record})
	}
	c.releaseWaits()
}

// releaseWaits lets the scheduler judge the applications whose asks it has again.
func (c *Cluster) releaseWaits() {
	r := &c.recovery
	r.held = slices.DeleteFunc(r.held, func(a *app) bool {
		if a.sched == nil {
			return true
		}
		t := a.attempt()
		awaitsMaster := t.recovered && t.State == AttemptRunning && t.lastReply == nil
		isStarting := t.recovered && t.State != AttemptRunning && a.sched.Class() == scheduler.Starting
		if r.paused || awaitsMaster || isStarting {
			return false
		}
		c.sched.ReleaseWait(a.sched)
		return true
	})
	if len(r.held) > 0 {
		c.timers.set(&r.release, c.nowMs+releaseEveryMs)
	}
}
