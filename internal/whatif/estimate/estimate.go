package estimate

import (
	"fmt"
	"slices"
	"time"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/why"
)

// Explained is the answer to why an application waits, with when it will start.
type Explained struct {
	*why.Report
	Estimate *Estimate `json:"estimate,omitempty"`
}

// Estimate is when one application is expected to start and to end. Times are in milliseconds since the epoch, and
// are left out where they are not known.
type Estimate struct {
	// AsOfMs is the time of the state that was run forward, and Runs how often that was done.
	AsOfMs int64 `json:"asOfMs,omitempty"`
	Runs   int   `json:"runs,omitempty"`
	// For is what it waits for, and so what the start is the time of. It is empty if it does not wait.
	For     Step   `json:"for,omitempty"`
	Unknown Reason `json:"unknown,omitempty"`

	StartMs         int64 `json:"startMs,omitempty"`
	EarliestStartMs int64 `json:"earliestStartMs,omitempty"`
	LatestStartMs   int64 `json:"latestStartMs,omitempty"`
	// FirstContainerMs is when one that waits for its master gets its first other container.
	FirstContainerMs int64   `json:"firstContainerMs,omitempty"`
	After            *Holder `json:"after,omitempty"`
	// Sessions are a few of the SessionCount applications that hold room and have no known end.
	Sessions     []Holder `json:"sessions,omitempty"`
	SessionCount int      `json:"sessionCount,omitempty"`

	EndMs         int64 `json:"endMs,omitempty"`
	EarliestEndMs int64 `json:"earliestEndMs,omitempty"`
	LatestEndMs   int64 `json:"latestEndMs,omitempty"`
	EndBasis      Basis `json:"endBasis,omitempty"`
	EndSamples    int   `json:"endSamples,omitempty"`

	// IfApplied is the start if the changes of the first cause were made now.
	IfApplied *Estimate `json:"ifApplied,omitempty"`
	// Misses names the SLAs whose limit it is expected to break.
	Misses []string `json:"misses,omitempty"`

	// These say the same in words.
	Start   string `json:"start,omitempty"`
	RestsOn string `json:"restsOn,omitempty"`
	End     string `json:"end,omitempty"`
	Risk    string `json:"risk,omitempty"`
}

// Step is something that an application waits for.
type Step string

// The steps.
const (
	MasterStep       Step = "master"       // its master's container
	RegistrationStep Step = "registration" // its master, which has a container, to register
	ContainerStep    Step = "container"    // its next container
)

// Reason is why a start is unknown.
type Reason string

// The reasons.
const (
	Sessions   Reason = "sessions"
	Stuck      Reason = "stuck"
	TooFar     Reason = "too-far"
	Recovering Reason = "recovering"
	NotReady   Reason = "not-ready"
	NoHistory  Reason = "no-history"
	Failed     Reason = "failed"
)

// Event is how an application gives up room.
type Event string

// The events.
const (
	Ends          Event = "ends"
	TasksFinish   Event = "tasks-finish"
	IsPreempted   Event = "preempted"
	LaterWorkEnds Event = "later-work"
	WindowChanges Event = "window"
)

// Holder is an application that a start depends on. It has no App or Name for a reader who may not list it.
type Holder struct {
	App     string `json:"app,omitempty"`
	Name    string `json:"name,omitempty"`
	Event   Event  `json:"event,omitempty"`
	EndMs   int64  `json:"endMs,omitempty"`
	Basis   Basis  `json:"basis,omitempty"`
	Samples int    `json:"samples,omitempty"`

	report *cluster.AppReport
	isSelf bool
}

// Word removes the applications that a reader may not know of, and then puts the estimate into words, as of nowMs.
func (e *Estimate) Word(reader why.Reader, nowMs int64, zone *time.Location) {
	isHidden := func(h Holder) bool { return h.report == nil || !reader.MayList(h.report) }
	e.Sessions = slices.DeleteFunc(e.Sessions, isHidden)
	if e.After != nil && isHidden(*e.After) {
		e.After = &Holder{Event: e.After.Event, EndMs: e.After.EndMs, isSelf: e.After.isSelf}
	}
	c := clock{nowMs, zone}
	switch {
	case e.Unknown != "":
		e.Start = "Unknown: " + e.unknownText(c)
	case e.For != "":
		e.Start = startLeads[e.For] + c.span(e.StartMs, e.EarliestStartMs, e.LatestStartMs) + "."
		if e.FirstContainerMs-e.StartMs >= human.MinuteMs {
			e.Start += " Its first other container follows at about " + c.at(e.FirstContainerMs) + "."
		}
		e.RestsOn = e.After.text(c)
	}
	if e.EndMs != 0 {
		when := c.span(e.EndMs, e.EarliestEndMs, e.LatestEndMs)
		e.End = "Expected " + when + basisText(e.EndBasis, e.EndSamples) + "."
	}
	if len(e.Misses) > 0 {
		e.Risk = "It is expected to break the limit of " + human.List(e.Misses) + "."
	}
	if e.IfApplied != nil {
		e.IfApplied.Word(reader, nowMs, zone)
		if e.StartMs != 0 && e.IfApplied.StartMs >= e.StartMs {
			e.IfApplied.Start += " That is no sooner, so the change is not expected to help this application."
		}
	}
}

var startLeads = map[Step]string{
	MasterStep:       "Expected ",
	RegistrationStep: "Its master is expected to register ",
	ContainerStep:    "Its next container is expected ",
}

func (e *Estimate) unknownText(c clock) string {
	switch e.Unknown {
	case Sessions:
		return e.sessionsText()
	case Stuck:
		return "as configured, it does not start even when all other work has ended."
	case TooFar:
		return fmt.Sprintf("not before %s, and probably later than clew can look ahead.", c.at(e.EarliestStartMs))
	case Recovering:
		return "nothing is scheduled until the ResourceManager has recovered."
	case NotReady:
		return "the estimate is still being worked out. Ask again in a few seconds."
	case NoHistory:
		return "an estimate needs earlier runs, and Hadoop's ResourceManager does not tell how they went. " +
			"Run clew observe, and ask that."
	}
	return "the estimate could not be worked out. The daemon's log says why."
}

func (e *Estimate) sessionsText() string {
	var names []string
	for i := range e.Sessions {
		names = append(names, e.Sessions[i].title())
	}
	others := int64(e.SessionCount - len(names))
	switch {
	case len(names) == 0:
		return fmt.Sprintf("the room is held by %s with no known end.", human.Counted(others, "application"))
	case others > 0:
		names = append(names, fmt.Sprint(others, " more"))
	}
	return fmt.Sprintf("the room is held by %s, with no known end.", human.List(names))
}

func (h *Holder) title() string {
	switch {
	case h.App == "":
		return "another application"
	case h.Name == "":
		return h.App
	}
	return fmt.Sprintf("%s (%.80s)", h.App, h.Name)
}

func (h *Holder) text(c clock) string {
	switch {
	case h == nil:
		return ""
	case h.Event == LaterWorkEnds:
		return "It comes after work that has yet to be submitted, as on earlier occasions, and that goes first."
	case h.Event == WindowChanges:
		return "It starts when a window changes the queues' quotas."
	case h.Event == IsPreempted:
		return "It gets room by preemption from " + h.title() + "."
	case h.isSelf:
		return "It gets room as its own containers finish" + basisText(h.Basis, h.Samples) + "."
	case h.Event == TasksFinish:
		return "It starts as containers of " + h.title() + " finish" + basisText(h.Basis, h.Samples) + "."
	}
	when := ""
	if h.EndMs != 0 {
		when = ", expected at " + c.at(h.EndMs)
	}
	return "It starts after " + h.title() + " ends" + when + basisText(h.Basis, h.Samples) + "."
}

func basisText(b Basis, samples int) string {
	switch b {
	case EarlierRuns:
		return ", going by " + human.Counted(int64(samples), "earlier run") + " of that job"
	case OwnContainers:
		return ", going by its " + human.Counted(int64(samples), "finished container")
	case Queue:
		return ", going only by " + human.Counted(int64(samples), "other application") + " of its queue"
	}
	return ""
}

// clock spells times for a reader at one moment.
type clock struct {
	nowMs int64
	zone  *time.Location
}

// at gives seconds only for what is near, and the date only for what is far.
func (c clock) at(ms int64) string {
	layout := "15:04"
	switch aheadMs := ms - c.nowMs; {
	case aheadMs < 10*human.MinuteMs:
		layout = "15:04:05"
	case aheadMs > 12*human.HourMs:
		layout = "Jan 2 15:04"
	}
	return time.UnixMilli(max(ms, c.nowMs)).In(c.zone).Format(layout)
}

func (c clock) span(ms, earliestMs, latestMs int64) string {
	text := "at any moment"
	if ms-c.nowMs >= human.SecondMs {
		unitMs := int64(human.SecondMs)
		if ms-c.nowMs >= 10*human.MinuteMs {
			unitMs = human.MinuteMs
		}
		zone, _ := time.UnixMilli(ms).In(c.zone).Zone()
		text = fmt.Sprintf("at %s %s, in %s", c.at(ms), zone, human.Duration((ms-c.nowMs+unitMs/2)/unitMs*unitMs))
	}
	switch {
	case latestMs == 0:
		return fmt.Sprintf("%s (from %s, with no known latest time)", text, c.at(earliestMs))
	case latestMs-c.nowMs < 2*human.SecondMs:
		return text
	}
	return fmt.Sprintf("%s (%s to %s)", text, c.at(earliestMs), c.at(latestMs))
}
