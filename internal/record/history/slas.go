package history

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
)

// Outcome is a finished application.
type Outcome struct {
	sla.Job
	Type        string              `json:"type,omitempty"`
	State       cluster.AppState    `json:"state"`
	FinalStatus cluster.FinalStatus `json:"finalStatus"`
	// Rejected marks one that no queue took.
	Rejected  bool             `json:"rejected,omitempty"`
	WaitsMs   map[string]int64 `json:"waitsMs,omitempty"`
	Seconds   trace.Size       `json:"seconds,omitempty"`
	Preempted int              `json:"preempted,omitempty"`
}

func outcomeOf(w *workload, types resource.Types) *Outcome {
	r := w.report
	o := &Outcome{
		Job: w.job(r.Waits, 0), Type: w.Type, State: r.Outcome, FinalStatus: r.FinalStatus, Rejected: len(r.Attempts) == 0, WaitsMs: map[string]int64{},
		Seconds: trace.SizeOf(r.Usage.Seconds.Vector(), types), Preempted: r.Usage.PreemptedMasters + r.Usage.PreemptedTasks,
	}
	for class, ms := range r.Waits {
		if ms > 0 {
			o.WaitsMs[scheduler.Class(class).String()] = ms
		}
	}
	return o
}

// outcomes visits the finished applications that were submitted in a period, in no particular order.
func (h *History) outcomes(ctx context.Context, p period, visit func(*Outcome)) error {
	// Files go by the day on which applications ended, and that can be any time later.
	return h.writer.dir.scan(ctx, outcomesStream, period{p.fromMs, trace.MaxTimeMs}, func(f *frame) error {
		if f.fromMs >= p.toMs {
			return nil
		}
		return decodeLines(f, func(o *Outcome) {
			if p.holds(o.SubmitMs) {
				visit(o)
			}
		})
	})
}

func (r *recorder) liveJobs(nowMs int64) []sla.Job {
	jobs := make([]sla.Job, 0, len(r.apps))
	for _, w := range r.apps {
		waits := w.report.Waits
		if scheduled := r.cluster.Scheduled(w.ID); scheduled != nil && w.finishMs == 0 {
			waits = r.cluster.Scheduler().Waits(scheduled)
		}
		if r.polled != nil {
			r.takeProgress(w)
			waits = w.polledWaits
		}
		jobs = append(jobs, w.job(waits, nowMs))
	}
	return jobs
}

// Judge evaluates an SLA file on the applications submitted in a period. One that still runs counts once it
// has broken a limit, or can no longer break it.
func (h *History) Judge(ctx context.Context, file *sla.File, fromMs, toMs int64) ([]sla.Result, error) {
	tally := file.NewTally()
	err := h.jobs(ctx, period{fromMs, toMs}, func(j *sla.Job) { tally.Add(j) })
	if err == nil {
		err = h.judgeChains(ctx, file, period{fromMs, toMs}, tally)
	}
	return tally.Results(), err
}

// CheckOutcomes returns an error if damage may hide applications that were submitted since a moment from Judge and
// Slowdowns.
func (h *History) CheckOutcomes(ctx context.Context, fromMs int64) error {
	gaps, err := h.damage(ctx, period{fromMs, trace.MaxTimeMs}, outcomesStream)
	if len(gaps) > 0 {
		return fmt.Errorf("the history lacks finished applications: %s", gaps[0].Reason)
	}
	return err
}

// jobs visits the applications that a queue took in a period, live or finished.
func (h *History) jobs(ctx context.Context, p period, visit func(*sla.Job)) error {
	var live []sla.Job
	if _, err := h.catchUp(ctx, func(r *recorder, nowMs int64) { live = r.liveJobs(nowMs) }); err != nil {
		return err
	}
	counted := map[string]bool{}
	for i := range live {
		counted[live[i].ID] = true
		if p.holds(live[i].SubmitMs) {
			visit(&live[i])
		}
	}
	return h.outcomes(ctx, p, func(o *Outcome) {
		if !counted[o.ID] && !o.Rejected {
			visit(&o.Job)
		}
	})
}

// SLAs returns the site's SLA file, or nil, and what is wrong with the file now on disk.
func (h *History) SLAs() (*sla.File, error) {
	h.slas.refresh()
	h.slas.mu.Lock()
	defer h.slas.mu.Unlock()
	return h.slas.file, h.slas.err
}

// Standing returns the site's SLAs as judged on the applications that have finished since the file was read,
// and on those that run now. It reads no file.
func (h *History) Standing() (finished, running []sla.Result, err error) {
	h.slas.mu.Lock()
	file := h.slas.file
	if file != nil {
		finished = h.slas.tally.Results()
	}
	h.slas.mu.Unlock()
	if file == nil {
		return nil, nil, nil
	}
	var live []sla.Job
	err = h.read(func(c Cluster) { live = h.recorder.liveJobs(c.NowMs()) })
	tally := file.NewTally()
	for i := range live {
		tally.Add(&live[i])
	}
	h.OpenRuns(live, func(r *sla.Run, _ []sla.Job) { tally.AddRun(r) })
	return finished, tally.Results(), err
}

// watchedSLAs follows the site's SLA file. An edit that is wrong leaves the last good one in force.
type watchedSLAs struct {
	path      string
	log       *slog.Logger
	tagPrefix string
	// settledMs is guarded by the lock on ticks.
	settledMs int64

	mu       sync.Mutex
	file     *sla.File
	err      error
	tally    *sla.Tally
	modified time.Time
	// unsettled are the finished applications of runs that may yet go on.
	unsettled []sla.Job
}

func (s *watchedSLAs) refresh() {
	var modified time.Time
	if info, err := os.Stat(s.path); err == nil {
		modified = info.ModTime()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if modified.Equal(s.modified) {
		return
	}
	var file *sla.File
	if s.modified, s.err = modified, nil; !modified.IsZero() {
		file, s.err = sla.Load(s.path)
	}
	if s.err != nil {
		s.log.Error("the SLA file cannot be used", "error", s.err)
		return
	}
	s.file, s.tally, s.unsettled = file, file.NewTally(), nil
}

func (s *watchedSLAs) add(j *sla.Job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keepForChain(j)
	if s.file != nil && s.tally.Add(j) {
		s.log.Warn("an application broke the limit of an SLA", "app", j.ID, "queue", j.Queue, "startDelay", human.Duration(j.StartDelayMs), "completion", human.Duration(j.CompletionMs))
	}
}
