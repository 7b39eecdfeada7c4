package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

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
		if !amounts[usage.Allocated].IsZero() || !amounts[usage.Lent].IsZero() {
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
	// Lending is the whole cluster's, if anything was lent or would have been.
	Lending *Lending `json:"lending,omitempty"`
	// Gaps are where damaged files or lost records leave applications out.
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
	tally, p := waste.NewTally(q), period{q.FromMs, q.ToMs}
	err = h.eachRun(ctx, p, known, tally.Add)
	if err == nil && tally.NeedsEvidence() {
		p = period{0, trace.MaxTimeMs}
		err = h.eachRun(ctx, p, known, func(run *waste.Run) error {
			tally.AddEvidence(run)
			return nil
		})
	}
	if errors.Is(err, waste.ErrTooMany) {
		return nil, ErrTooMuch
	}
	if err != nil {
		return nil, err
	}
	gaps, err := h.gapsInUse(ctx, p, state.nowMs)
	if err != nil {
		return nil, err
	}
	lent, err := h.scanLending(ctx, period{q.FromMs, q.ToMs}, state, func(int64, *lentQueue) {})
	if err != nil {
		return nil, err
	}
	answer := &Waste{Report: tally.Report(), Lending: lendingOf(lent, 0), Gaps: gaps}
	if len(gaps) > 0 {
		answer.WithdrawAdvice("history is damaged, and may lack a run with a higher peak")
	}
	return answer, nil
}

// eachRun visits the stored runs of about that period, and then the known ones. It stops at the first error.
func (h *History) eachRun(ctx context.Context, p period, known []knownRun, visit func(*waste.Run) error) error {
	err := h.writer.dir.scan(ctx, useStream, p, func(f *frame) error {
		var failure error
		err := decodeLines(f, func(run *waste.Run) {
			if failure == nil && run.Version != waste.RunVersion {
				failure = fmt.Errorf("the use of %s was recorded by another version of clew, in format %d",
					run.ID, run.Version)
			}
			if failure == nil {
				failure = visit(run)
			}
		})
		return cmp.Or(err, failure, ctx.Err())
	})
	for i := 0; i < len(known) && err == nil; i++ {
		err = visit(waste.RunOf(known[i].report, known[i].sizes))
	}
	return err
}

// gapsInUse returns where runs may be missing, as their records were damaged or never written.
func (h *History) gapsInUse(ctx context.Context, p period, nowMs int64) ([]trace.Gap, error) {
	gaps, err := h.damage(ctx, p, useStream)
	if err != nil {
		return nil, err
	}
	// The notes of losses are kept for longer than the runs would have been.
	kept := period{max(p.fromMs, nowMs-h.writer.settings.KeepDetail.Milliseconds()), p.toMs}
	losses := h.writer.unwrittenGaps()
	err = scanLines(ctx, &h.writer.dir, gapsStream, kept, func(g *trace.Gap) { losses = append(losses, *g) })
	// What the size limit removes has only expired early.
	losses = slices.DeleteFunc(losses, func(g trace.Gap) bool { return g.Reason == removedForRoom })
	return joinGaps(append(gaps, joinGaps(losses, kept)...), p), err
}
