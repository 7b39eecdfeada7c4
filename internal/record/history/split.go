package history

import (
	"context"
	"math"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/record/usage"
)

// SplitStepMs is the time within which a queue's borrowing is shared among those who use it.
const SplitStepMs = accountsEveryMs

// BorrowedShare says how much of what a queue held in a period was above its guarantee, from 0 to 1.
type BorrowedShare func(queue, resourceName string, fromMs, toMs int64) float64

// ShareIn reads the shares from a table, by the steps that a period touches.
func ShareIn(t *usage.Table) BorrowedShare {
	queues := map[string]*usage.QueueTable{}
	for i := range t.Queues {
		queues[t.Queues[i].Queue] = &t.Queues[i]
	}
	return func(queue, resourceName string, fromMs, toMs int64) float64 {
		q := queues[queue]
		if q == nil {
			return 0
		}
		var held, borrowed float64
		last := min(int((max(toMs-1, fromMs)-t.FromMs)/t.StepMs), len(t.CoveredMs)-1)
		for step := max(int((fromMs-t.FromMs)/t.StepMs), 0); step <= last; step++ {
			all, _ := q.At(usage.Allocated, resourceName, step)
			above, _ := q.At(usage.Borrowed, resourceName, step)
			startMs := t.FromMs + int64(step)*t.StepMs
			ms := float64(max(min(toMs, startMs+t.StepMs)-max(fromMs, startMs), 1))
			held += all * ms
			borrowed += above * ms
		}
		if held == 0 {
			return 0
		}
		return min(borrowed/held, 1)
	}
}

// dailyShares reads the figures a day at a time, as the accounts come, so that a long period takes no more memory.
func (h *History) dailyShares(ctx context.Context, q Query, state *open, failure *error) BorrowedShare {
	var day period
	var share BorrowedShare
	return func(queue, resourceName string, fromMs, _ int64) float64 {
		if !day.holds(fromMs) {
			day.fromMs = fromMs / human.DayMs * human.DayMs
			day.toMs = day.fromMs + human.DayMs
			table, _, err := h.figures(ctx, Query{StepMs: SplitStepMs, Queue: q.Queue}, day, state)
			if err != nil {
				*failure, table = err, &usage.Table{}
			}
			share = ShareIn(table)
		}
		return share(queue, resourceName, fromMs, fromMs) // an account lies within one step
	}
}

// loan is an extra container, which has been booked up to sinceMs.
type loan struct {
	owner   *workload
	size    resource.Vector
	sinceMs int64
}

type loanKey struct {
	owner     *workload
	container int64
}

// followLoans books the time that containers spend on lent memory.
func (r *recorder) followLoans(w *workload, e *cluster.Event) {
	if len(r.loans) == 0 && !e.Container.Extra {
		return
	}
	key := loanKey{w, keyOf(&e.Container)}
	switch e.Kind {
	case cluster.ContainerGranted, cluster.ContainerRecovered:
		if e.Container.Extra {
			r.loans[key] = &loan{w, *e.Container.Size, e.AtMs}
		}
	case cluster.ContainerPromoted, cluster.ContainerEnded:
		if r.loans[key] != nil {
			r.bookLoan(r.loans[key], e.AtMs)
			delete(r.loans, key)
		}
	}
}

func (r *recorder) bookLoan(l *loan, nowMs int64) {
	r.account(l.owner).lentMs.AddTimes(&l.size, max(nowMs-l.sinceMs, 0))
	l.sinceMs = nowMs
}

// bookLoans brings the accounts' lent seconds up to now.
func (r *recorder) bookLoans(nowMs int64) {
	for key, l := range r.loans {
		if r.apps[l.owner.Submission] == nil {
			delete(r.loans, key)
			continue
		}
		r.bookLoan(l, nowMs)
	}
	for _, a := range r.accounts {
		if a.lentMs.IsZero() {
			continue
		}
		a.Lent = trace.SizeOf(a.lentMs, r.types)
		for name, ms := range a.Lent {
			a.Lent[name] = ms / human.SecondMs
		}
	}
}

// split adds to a sum the parts of an account that were lent and borrowed.
func (b *Books) split(sum *Account, a *account, fromMs, toMs int64) {
	if sum.Lent == nil {
		sum.Lent, sum.Borrowed = trace.Size{}, map[string]float64{}
	}
	for name, seconds := range a.Seconds {
		lent := min(a.Lent[name], seconds)
		sum.Lent[name] += lent
		borrowed := sum.Borrowed[name] + float64(seconds-lent)*b.Share(a.Queue, name, fromMs, toMs)
		sum.Borrowed[name] = math.Round(1000*borrowed) / 1000
	}
}
