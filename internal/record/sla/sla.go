// Package sla reads files of service level agreements, and judges applications by them. docs/plan/slas.md describes the format.
package sla

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// File is an SLA file.
type File struct {
	Name      string
	Zone      *time.Location
	SLAs      []*SLA
	Incidents []Incident
	Plan      Bounds
	Accept    []Acceptance

	text      []byte
	namesZone bool
}

// Measure is what an SLA limits. Each is spelt as its key.
type Measure string

// The measures.
const (
	Wait           Measure = "wait"
	TotalWait      Measure = "total-wait"
	CompleteWithin Measure = "complete-within"
	FinishBy       Measure = "finish-by"
)

// SLA says that a percentage of some applications keep a limit.
type SLA struct {
	Name string
	Line int
	// An application must match each of these that is set.
	Queue, Tag string
	App        *regexp.Regexp
	Window     *Window
	Zone       *time.Location
	// Chain, if set, takes the place of Queue, Tag and App. The SLA is then on whole runs.
	Chain *Chain

	Percentile float64
	Measure    Measure
	// LimitMs is a duration or, for FinishBy, a time of day.
	LimitMs int64

	namesZone bool
}

// Window is a part of each day, in which applications are submitted. One that ends before it starts spans midnight.
type Window struct{ FromMs, ToMs int64 }

// Incident marks an application, or what was submitted in a period to a queue or to any, as not to be judged or planned for.
type Incident struct {
	App, Queue   string
	FromMs, ToMs int64
}

// Job is how an application fared. While it has not started or finished, the times are those so far.
type Job struct {
	ID       string   `json:"id"`
	Name     string   `json:"name,omitempty"`
	User     string   `json:"user"`
	Queue    string   `json:"queue"`
	Tags     []string `json:"tags,omitempty"`
	SubmitMs int64    `json:"submitMs"`

	// StartDelayMs is the time until its master had registered, plus the wait for its first container after that.
	StartDelayMs int64 `json:"startDelayMs"`
	// WaitMs is all the time that it spent waiting for admission, quota or placement.
	WaitMs       int64 `json:"waitMs"`
	CompletionMs int64 `json:"completionMs"`
	Started      bool  `json:"started"`
	Finished     bool  `json:"finished"`
	// Never marks one that a replay could not run to its end. It misses every SLA.
	Never bool `json:"never,omitempty"`

	// A replay sets these for an application in a chain. ShiftMs is how much later than recorded it was submitted,
	// and the last one of a run to end Completes it.
	Chain     string `json:"-"`
	ShiftMs   int64  `json:"-"`
	Completes *Run   `json:"-"`
	// LentMBSeconds is what it had of lent memory in a replay.
	LentMBSeconds float64 `json:"-"`
}

// RecordedSubmitMs is what windows and deadlines go by, so that a job cannot escape them by coming late.
func (j *Job) RecordedSubmitMs() int64 { return j.SubmitMs - j.ShiftMs }

// Milestones are when an application's master first registered, asked for a container and was granted one.
type Milestones struct{ RegisteredMs, FirstAskMs, FirstGrantMs int64 }

// NoMilestones has the value that each has until it is reached.
var NoMilestones = Milestones{-1, -1, -1}

// Time sets a job's times as of nowMs, which for a finished one is its end.
func (j *Job) Time(m Milestones, waits scheduler.WaitTimes, nowMs int64, finished bool) {
	j.CompletionMs, j.Finished = nowMs-j.SubmitMs, finished
	j.WaitMs = waits.ForSchedulerMs()
	switch launchMs := m.RegisteredMs - j.SubmitMs; {
	case m.RegisteredMs < 0:
		j.StartDelayMs = j.CompletionMs
	case m.FirstAskMs < 0:
		j.StartDelayMs, j.Started = launchMs, finished
	case m.FirstGrantMs < 0:
		j.StartDelayMs = launchMs + nowMs - m.FirstAskMs
	default:
		j.StartDelayMs, j.Started = launchMs+m.FirstGrantMs-m.FirstAskMs, true
	}
}

// InQueue reports whether a queue's full path is the named queue or lies below it. The name may
// be a full path, one without "root.", or a last part.
func InQueue(path, name string) bool {
	if ids.QueueWithin(name, "root") {
		return ids.QueueWithin(path, name)
	}
	return strings.Contains(path+".", "."+name+".")
}

// Covers reports whether the SLA is about an application, or about the chain that it is in.
func (s *SLA) Covers(j *Job) bool {
	if s.Chain != nil {
		return j.Chain != "" && s.Chain.matches(j.Chain)
	}
	return (s.Queue == "" || InQueue(j.Queue, s.Queue)) &&
		(s.Tag == "" || slices.ContainsFunc(j.Tags, func(tag string) bool { return strings.EqualFold(tag, s.Tag) })) &&
		(s.App == nil || s.App.MatchString(j.Name)) &&
		s.inWindow(j)
}

func (s *SLA) inWindow(j *Job) bool {
	return s.Window == nil || s.Window.holds(clockMs(time.UnixMilli(j.RecordedSubmitMs()).In(s.Zone)))
}

func clockMs(t time.Time) int64 {
	hour, minute, second := t.Clock()
	return int64(hour*3600+minute*60+second) * human.SecondMs
}

func (w *Window) holds(ms int64) bool {
	if w.FromMs < w.ToMs {
		return w.FromMs <= ms && ms < w.ToMs
	}
	return w.FromMs <= ms || ms < w.ToMs
}

// deadlineMs returns the first time that the clock shows the limit after the window opened, or with none after submission.
func (s *SLA) deadlineMs(submitMs int64) int64 {
	t := time.UnixMilli(submitMs).In(s.Zone)
	day, openedMs := t.Day(), clockMs(t)
	if s.Window != nil {
		if openedMs < s.Window.FromMs {
			day--
		}
		openedMs = s.Window.FromMs
	}
	if s.LimitMs <= openedMs {
		day++
	}
	return time.Date(t.Year(), t.Month(), day, 0, 0, int(s.LimitMs/human.SecondMs), 0, s.Zone).UnixMilli()
}

// measure returns a job's value and the most that it may be, and whether the value can no longer grow.
// For FinishBy the value is how late the job is.
func (s *SLA) measure(j *Job) (valueMs, limitMs int64, final bool) {
	switch s.Measure {
	case Wait:
		return j.StartDelayMs, s.LimitMs, j.Started
	case TotalWait:
		return j.WaitMs, s.LimitMs, j.Finished
	case CompleteWithin:
		return j.CompletionMs, s.LimitMs, j.Finished
	}
	return max(j.SubmitMs+j.CompletionMs-s.deadlineMs(j.RecordedSubmitMs()), 0), 0, j.Finished
}

// Goal spells what the SLA asks, as "P95 wait 5m". It names a zone that the file leaves open.
func (s *SLA) Goal() string {
	limit := human.Duration(s.LimitMs)
	if s.Measure == FinishBy {
		limit = time.UnixMilli(s.LimitMs).UTC().Format("15:04")
	}
	if s.assumesZone() {
		limit += ", " + s.Zone.String() + " time"
	}
	if s.Chain != nil {
		limit += ", whole chain"
	}
	return fmt.Sprintf("P%v %s %s", s.Percentile, s.Measure, limit)
}

// IsIncident reports whether an application is marked. It accepts a nil File.
func (f *File) IsIncident(id, queue string, submitMs int64) bool {
	return f != nil && slices.ContainsFunc(f.Incidents, func(i Incident) bool {
		if i.App != "" {
			return i.App == id
		}
		return i.FromMs <= submitMs && submitMs < i.ToMs && (i.Queue == "" || InQueue(queue, i.Queue))
	})
}
