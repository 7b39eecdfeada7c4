package replay

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/base/stats"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
)

const (
	// MaxError is the largest Accuracy.Error at which a replay is fit to advise from.
	MaxError = 0.25
	// errorBaseMs is the least time that an error is a share of: a few polls' difference in a short job says nothing.
	errorBaseMs = 20 * human.SecondMs
	// Recorded names the configuration that a trace holds.
	Recorded = "recorded"
)

// Accuracy sets a replay of the cluster as it was beside the times that the trace recorded.
type Accuracy struct {
	// Setup names what was replayed. Assumed says that the trace does not tell whether that is how the cluster was.
	Setup   string `json:"setup"`
	Assumed bool   `json:"assumed,omitempty"`
	// Apps counts the applications that were compared, and Unchecked those with no recorded time for their whole life.
	Apps      int64 `json:"apps"`
	Unchecked int64 `json:"unchecked"`
	// Error is the largest of the queues' errors.
	Error float64 `json:"error"`
	// Queues has the worst first.
	Queues []QueueAccuracy `json:"queues,omitempty"`
}

// QueueAccuracy is the P95 of the completion times of one queue's applications, as recorded and as replayed.
type QueueAccuracy struct {
	Queue      string `json:"queue"`
	Apps       int64  `json:"apps"`
	RecordedMs int64  `json:"recordedMs"`
	ReplayedMs int64  `json:"replayedMs"`
	// Error is their difference, as a fraction of the recorded time or of errorBaseMs if that is longer.
	Error float64 `json:"error"`
}

// Checked reports whether the trace had any recorded time. It accepts a nil Accuracy.
func (a *Accuracy) Checked() bool { return a != nil && a.Apps > 0 }

// Poor reports whether the replay is known to be too far from what happened.
func (a *Accuracy) Poor() bool { return a.Checked() && a.Error > MaxError }

// String says in sentences how far the replay is from what happened.
func (a *Accuracy) String() string {
	if !a.Checked() {
		return "This trace is unchecked: it has no recorded completion times to hold the replay against."
	}
	worst, under := a.Queues[0], "the recorded configuration"
	if a.Assumed {
		under = a.Setup + ", taken for the configuration of that time"
	}
	verdict := fmt.Sprintf("The replay is within %s of what happened.", human.Percent(a.Error))
	switch {
	case worst.never():
		verdict = "DO NOT RELY ON THIS: applications that really ran cannot run in the replay."
	case a.Poor():
		verdict = fmt.Sprintf("DO NOT RELY ON THIS: the replay is %s off what happened, and more than %s is too far.",
			human.Percent(a.Error), human.Percent(MaxError))
	case a.Error < 0.0005:
		verdict = "The replay matches what happened, with an error of 0%."
	}
	return fmt.Sprintf("%s Under %s, the P95 completion time of the worst queue, %s, is %s replayed and %s recorded "+
		"(%s of %s checked).", verdict, under, worst.Queue, worst.replayed(), human.Duration(worst.RecordedMs),
		human.Grouped(a.Apps), human.Counted(a.Apps+a.Unchecked, "application"))
}

func (q *QueueAccuracy) never() bool { return q.ReplayedMs >= human.MaxDurationMs*99/100 }

func (q *QueueAccuracy) replayed() string {
	if q.never() {
		return "never"
	}
	return human.Duration(q.ReplayedMs)
}

// checker gathers one setup's completion times beside the recorded ones.
type checker struct {
	queues    map[string]*checkedQueue
	unchecked int64
}

type checkedQueue struct{ recorded, replayed stats.Distribution }

func (c *checker) add(record *trace.App, j *sla.Job) {
	if record.RecordedMs <= 0 || record.Partial {
		c.unchecked++
		return
	}
	q := c.queues[j.Queue]
	if q == nil {
		q = &checkedQueue{}
		c.queues[j.Queue] = q
	}
	q.recorded.Add(record.RecordedMs)
	// One that was refused or killed before it ran is no fault of the replay if it fails there too.
	if j.Never && record.GiveUpMs == 0 {
		q.replayed.Add(human.MaxDurationMs)
	} else {
		q.replayed.Add(j.CompletionMs)
	}
}

func (s *sim) accuracy() *Accuracy {
	c := s.checker
	a := &Accuracy{Setup: s.setup.Name, Assumed: !s.asRecorded, Unchecked: c.unchecked}
	for _, path := range slices.Sorted(maps.Keys(c.queues)) {
		times := c.queues[path]
		q := QueueAccuracy{Queue: path, Apps: times.recorded.Count()}
		q.RecordedMs, q.ReplayedMs = times.recorded.Percentile(95), times.replayed.Percentile(95)
		q.Error = math.Abs(float64(q.ReplayedMs-q.RecordedMs)) / float64(max(q.RecordedMs, errorBaseMs))
		a.Queues = append(a.Queues, q)
		a.Apps += q.Apps
		a.Error = max(a.Error, q.Error)
	}
	sortLargestFirst(a.Queues, func(q QueueAccuracy) float64 { return q.Error })
	return a
}

// prepareCheck chooses the setup that is held against the recorded times. If none is the cluster as the trace has it,
// one more is played for that alone. The first setup stands in if the trace does not say, or cannot be played so.
func (d *driver) prepareCheck(header *trace.Header) {
	d.sims[0].checker = &checker{queues: map[string]*checkedQueue{}}
	options := &Options{SLAs: d.options.SLAs, Moves: d.options.Moves}
	if d.grower != nil { // no setup plays the trace as it is
		d.control, _ = newSim(d.sims[0].setup, options, header) // the setup has been accepted once
		d.control.checker, d.sims[0].checker = d.sims[0].checker, &checker{queues: map[string]*checkedQueue{}}
	}
	queues := d.recordedQueues(header)
	if queues == nil {
		return
	}
	config := trace.ConfigOf(queues)
	at := slices.IndexFunc(d.sims, func(s *sim) bool {
		sameNodes := s.setup.Nodes == nil && s.setup.MoreNodes == nil
		return d.grower == nil && sameNodes && reflect.DeepEqual(trace.ConfigOf(s.setup.Queues), config)
	})
	var s *sim
	if at >= 0 {
		s = d.sims[at]
	} else {
		s, _ = newSim(&Setup{Name: Recorded, Queues: queues}, options, header) // only nodes of its own can fail it
		d.control = s
	}
	s.checker, s.asRecorded = &checker{queues: map[string]*checkedQueue{}}, true
}

// recordedQueues returns the configuration that the trace was made under, or nil if nothing is known of it.
func (d *driver) recordedQueues(header *trace.Header) *queueconf.Result {
	if header.Config != nil {
		queues, _ := header.Config.Load()
		return queues
	}
	first := d.sims[0].setup
	if header.FromHadoop() != nil && first.Queues.Scheduler.Timetable != nil && first.Nodes == nil {
		return first.Queues.During(0) // Hadoop applied no windows, whatever its file had
	}
	return nil
}

func (d *driver) accuracy() *Accuracy {
	for _, s := range d.sims {
		if s.asRecorded {
			return s.accuracy()
		}
	}
	if d.control != nil {
		return d.control.accuracy()
	}
	return d.sims[0].accuracy()
}
