package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/record/usage"
	"github.com/clew-project/clew/internal/record/waste"
)

// realUse sums by queue what applications' containers use. The last sum was taken sinceMs ago.
func (h *History) realUse(apps []*workload, sinceMs int64) map[string]resource.Vector {
	r, sums := &h.recorder, map[string]cluster.PresentUse{}
	h.inTurns(apps, func(w *workload, _ int64) {
		use, scheduled := r.cluster.PresentUse(w.ID), r.cluster.Scheduled(w.ID)
		if scheduled == nil {
			return
		}
		for q := scheduled.Queue(); q != nil; q = q.Parent() {
			sum := sums[q.Path()]
			sum.Add(use)
			sums[q.Path()] = sum
		}
		if use.Estimated {
			r.account(w).Estimated = true
			r.addPolledUse(w, use, min(sinceMs, breakAfterMs+usedEveryMs))
		}
	})
	used := map[string]resource.Vector{}
	for path, sum := range sums {
		used[path] = resource.New(sum.MemoryMB, int64(sum.Cores+0.5))
	}
	return used
}

// addUsed gives the queues that hold something their latest real use.
func (h *History) addUsed(levels []usage.Level) {
	for i := range levels {
		amounts := &levels[i].Amounts
		if !amounts[usage.Allocated].IsZero() {
			amounts[usage.Used] = h.used[levels[i].Queue]
		}
	}
}

// addPolledUse does for a Polled cluster what the core does with each heartbeat.
func (r *recorder) addPolledUse(w *workload, use cluster.PresentUse, ms int64) {
	if r.polled == nil {
		return
	}
	report, err := r.cluster.App(w.ID)
	if err == nil {
		ms = min(ms, max(r.cluster.NowMs()-w.SubmitMs, 0))
		mbSeconds := float64(use.MemoryMB) * float64(ms) / 1000
		w.polledUse.Add(cluster.UseOver(ms, &report.Allocated, mbSeconds, use.Cores*float64(ms)))
	}
}

// sizesOf returns the sums of an application's containers so far, in a list of their own.
func (r *recorder) sizesOf(w *workload) []cluster.SizeUse {
	if r.polled != nil {
		return []cluster.SizeUse{{Estimated: w.polledUse}}
	}
	sizes := r.cluster.AppUse(w.ID)
	if sizes == nil { // It was forgotten as soon as it ended.
		return w.report.Sizes
	}
	return sizes
}

// knownRun is an application that the cluster still knows.
type knownRun struct {
	report *cluster.AppReport
	sizes  []cluster.SizeUse
}

// knownRuns has the ended applications too. Their records are stored before they end, and history's only after, so
// these make up for the last seconds before a crash.
func (r *recorder) knownRuns() (runs []knownRun) {
	for _, w := range r.apps {
		report, err := r.cluster.App(w.ID)
		if err == nil && report.LaunchMs+int64(report.Containers) > 0 {
			runs = append(runs, knownRun{report, r.sizesOf(w)})
		}
	}
	for _, report := range r.cluster.Apps() {
		if report.State.Final() && len(report.Sizes) > 0 {
			runs = append(runs, knownRun{report, report.Sizes})
		}
	}
	return runs
}

// Waste is a waste.Report, and what it may lack.
type Waste struct {
	*waste.Report
	// Gaps are where damaged files leave applications out.
	Gaps []trace.Gap `json:"gaps,omitempty"`
}

// Waste compares what applications asked for with what they used.
func (h *History) Waste(ctx context.Context, q waste.Query) (*Waste, error) {
	var known []knownRun
	state, err := h.catchUp(ctx, func(r *recorder, _ int64) {
		known = r.knownRuns()
		config := r.cluster.Scheduler().Config()
		q.Rounding = waste.Rounding{Minimum: config.MinAllocation, Increment: config.Increment}
	})
	if err != nil {
		return nil, err
	}
	q.NowMs = state.nowMs
	tally, seen := waste.NewTally(q), map[string]bool{}
	var failure error
	add := func(run *waste.Run) {
		switch {
		case failure != nil || seen[run.ID]:
		case run.Version != waste.RunVersion:
			failure = fmt.Errorf("the use of %s was recorded by another version of clew, in format %d",
				run.ID, run.Version)
		default:
			seen[run.ID] = true
			failure = tally.Add(run)
		}
	}
	p := period{q.FromMs, q.ToMs}
	if tally.NeedsAllRuns() {
		p = period{0, trace.MaxTimeMs}
	}
	err = scanLines(ctx, &h.writer.dir, useStream, p, add)
	for _, run := range known {
		add(waste.RunOf(run.report, run.sizes))
	}
	gaps, damageErr := h.damage(ctx, p, useStream)
	if errors.Is(failure, waste.ErrTooMany) {
		return nil, ErrTooMuch
	}
	if err := cmp.Or(err, failure, damageErr); err != nil {
		return nil, err
	}
	answer := &Waste{Report: tally.Report(), Gaps: joinGaps(gaps, p)}
	if len(answer.Gaps) > 0 {
		answer.WithdrawAdvice("history is damaged, and may lack a run with a higher peak")
	}
	return answer, nil
}
