// Package traceusage gives the usage figures of a trace.
package traceusage

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/record/history"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/record/usage"
	"github.com/clew-project/clew/internal/whatif/replay"
)

// ErrEmptyPeriod is the error for a question about a time that a trace does not cover.
var ErrEmptyPeriod = errors.New("the trace has nothing of that period")

// Of answers from a trace what history answers from its files. A trace says what was wanted and not when it was
// granted, so it is played first. An application's resource-seconds all count at its submission.
func Of(
	ctx context.Context, t trace.Trace, setup replay.Setup, options replay.Options, q history.Query,
) (*history.Usage, *replay.Accuracy, error) {
	t.FromMs, t.ToMs = max(t.FromMs, q.FromMs), min(t.ToMs, q.ToMs)
	if t.FromMs >= t.ToMs {
		return nil, nil, ErrEmptyPeriod
	}
	records, err := t.All()
	if err != nil {
		return nil, nil, err
	}
	records = slices.DeleteFunc(records, func(r trace.Record) bool { return r.App != nil && r.AtMs() >= t.ToMs })
	apps := map[appAt]*trace.App{}
	for _, r := range records {
		if r.App != nil {
			apps[appAt{r.App.ID, r.App.SubmitMs}] = r.App
		}
	}
	var share history.BorrowedShare
	if q.Split {
		share, err = sharesOf(ctx, trace.Of(t.Header, records), setup, options)
		if err != nil {
			return nil, nil, err
		}
	}
	options.Steps, options.Check = cmp.Or(q.Steps, replay.ChartSteps), true
	gridMs := t.FromMs
	if q.StepMs > 0 {
		// Steps count from the start that was asked for, so that days begin at the caller's midnight.
		gridMs = q.FromMs - q.FromMs%min(q.StepMs, 15*human.MinuteMs)
		gridMs = t.FromMs - (t.FromMs-gridMs)%q.StepMs
		options.Grid = &replay.Grid{FromMs: gridMs, StepMs: q.StepMs}
		options.Steps = int((t.ToMs-gridMs)/q.StepMs) + 1
	}
	books := history.NewBooks(q, gridMs)
	books.Share = share
	options.Job = func(_ int, j *sla.Job) {
		a := apps[appAt{j.ID, j.RecordedSubmitMs()}]
		if a != nil && j.RecordedSubmitMs() >= t.FromMs {
			booked := *j
			booked.SubmitMs = max(j.SubmitMs, t.FromMs)
			books.Add(&booked, secondsOf(a, j))
		}
	}
	c, err := replay.Run(ctx, trace.Of(t.Header, records), []replay.Setup{setup}, options)
	if err != nil {
		return nil, nil, err
	}
	result := c.Results[0]
	if q.StepMs > 0 && result.Usage.StepMs != q.StepMs {
		return nil, nil, history.ErrTooMuch
	}
	u := &history.Usage{Table: result.Usage, ToMs: t.ToMs, SLAs: result.SLAs, Damaged: t.Damaged}
	u.Gaps = slices.DeleteFunc(c.Gaps, func(g trace.Gap) bool { return g.ToMs <= t.FromMs || g.FromMs >= t.ToMs })
	if q.Queue != "" {
		wanted := func(queue string) bool { return sla.InQueue(queue, q.Queue) }
		u.SLAs = slices.DeleteFunc(u.SLAs, func(r sla.Result) bool { return !slices.ContainsFunc(r.Queues, wanted) })
		u.Queues = slices.DeleteFunc(u.Queues, func(table usage.QueueTable) bool {
			return table.Queue != "root" && !wanted(table.Queue)
		})
	}
	books.Close(u)
	return u, c.Accuracy, nil
}

// sharesOf plays the trace in steps as fine as history's, to learn when each queue borrows.
func sharesOf(
	ctx context.Context, t trace.Trace, setup replay.Setup, options replay.Options,
) (history.BorrowedShare, error) {
	options.Grid = &replay.Grid{FromMs: t.FromMs, StepMs: history.SplitStepMs}
	options.Steps = int((t.ToMs-t.FromMs)/history.SplitStepMs) + 1
	c, err := replay.Run(ctx, t, []replay.Setup{setup}, options)
	if err != nil {
		return nil, err
	}
	return history.ShareIn(c.Results[0].Usage), nil
}

type appAt struct {
	id       string
	submitMs int64
}

// secondsOf returns the resource-seconds of an application's recorded work, and of its master for as long as it ran.
func secondsOf(a *trace.App, j *sla.Job) trace.Size {
	seconds := trace.Size{}
	if j.Never || a.GiveUpMs > 0 {
		return seconds
	}
	add := func(size trace.Size, ms float64) {
		for name, amount := range size {
			seconds[name] += int64(float64(amount) * ms / human.SecondMs)
		}
	}
	if a.Master != nil {
		add(a.Master.Size, float64(a.Master.StartMs+j.CompletionMs-j.StartDelayMs+a.Master.ExitMs))
	}
	for _, stage := range a.Stages {
		if stage.Backlog > 0 && stage.Backlog == stage.Count {
			continue
		}
		stage.Count -= stage.Backlog
		add(stage.Size, stage.WorkMs())
	}
	return seconds
}
