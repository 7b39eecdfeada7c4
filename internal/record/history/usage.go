package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/record/usage"
)

// ErrTooMuch is part of the error for a question whose answer would be too large.
var ErrTooMuch = errors.New("that is too much for one answer: ask for a shorter period, a longer step or one queue")

const (
	maxSteps    = 50_000
	maxAccounts = 1_000_000
	// notRunning is the reason of a gap that nothing else explains.
	notRunning = "nothing was recorded"
	// maxReasonBytes is where a gap that is joined from many stops collecting their reasons.
	maxReasonBytes = 200
	// An account dominates a queue of at least dominantApps applications if it submitted dominantShare of them.
	dominantApps, dominantShare = 20, 0.9
)

// Query selects usage.
type Query struct {
	FromMs, ToMs int64
	// StepMs is a whole number of minutes. If it is zero, one is chosen that gives about Steps steps.
	StepMs int64
	Steps  int
	// Queue, if set, leaves out all but that queue, those below it, and the root.
	Queue string
	// By is "user", "tag" or empty.
	By string
	// ByStep parts the accounts by step too.
	ByStep bool
	// Split tells apart the borrowed and the lent part of each account.
	Split bool
}

// Usage is the answer to a Query.
type Usage struct {
	*usage.Table
	ToMs     int64        `json:"toMs"`
	Accounts []Account    `json:"accounts"`
	Dominant []Dominant   `json:"dominant,omitempty"`
	SLAs     []sla.Result `json:"slas,omitempty"`
	SLAError string       `json:"slaError,omitempty"`
	Gaps     []trace.Gap  `json:"gaps,omitempty"`
	// Unaccounted are the times before crashes, whose figures were written and whose accounts were not.
	Unaccounted []trace.Gap `json:"unaccounted,omitempty"`
	// Split says that the accounts have their Lent and Borrowed.
	Split bool `json:"split,omitempty"`
	// Lending is set if anything was lent, or would have been.
	Lending *Lending `json:"lending,omitempty"`
	// Damaged says that some of the gaps are records that were written and cannot be read.
	Damaged bool `json:"damaged,omitempty"`
	// UsedIsEstimate says that some of the real use is a share of the sum that a node of Hadoop's reports.
	UsedIsEstimate bool `json:"usedIsEstimate,omitempty"`
}

// Account is the applications submitted to a leaf and the resource-seconds that it was allocated, in all
// or for one user or tag. An application with several tags counts under each.
type Account struct {
	AtMs    int64      `json:"atMs,omitempty"`
	Queue   string     `json:"queue"`
	Name    string     `json:"name,omitempty"`
	Apps    int64      `json:"apps"`
	Seconds trace.Size `json:"seconds"`
	// Lent is the part of Seconds that extra containers had, and Borrowed the part of the rest that was above the
	// queue's guarantee.
	Lent     trace.Size         `json:"lent,omitempty"`
	Borrowed map[string]float64 `json:"borrowed,omitempty"`
}

// Dominant is a user who submits nearly all of a queue's applications, so that its user limits share out nothing.
type Dominant struct {
	Queue string `json:"queue"`
	User  string `json:"user"`
	Apps  int64  `json:"apps"`
	Of    int64  `json:"of"`
}

// Usage returns the queues' figures, accounts and SLAs. The period is cut to what has been recorded.
func (h *History) Usage(ctx context.Context, q Query) (*Usage, error) {
	var unwritten []account
	state, err := h.catchUp(ctx, func(r *recorder, nowMs int64) { unwritten = r.openAccounts(nowMs) })
	if err != nil {
		return nil, err
	}
	file, slaErr := h.SLAs()
	streams := []stream{accountsStream, lendingStream}
	if file != nil {
		streams = append(streams, outcomesStream)
	}
	known, err := h.coverage(ctx, period{q.FromMs, q.ToMs}, state, streams...)
	if err != nil {
		return nil, err
	}
	p := known.period
	if q.StepMs == 0 {
		q.StepMs = max(usage.StepFor(p.toMs-p.fromMs, max(q.Steps, 1)), human.MinuteMs)
	}
	// Steps count from the start that was asked for, so that days begin at the caller's midnight.
	gridMs := q.FromMs - q.FromMs%min(q.StepMs, 15*human.MinuteMs)
	p.fromMs -= (p.fromMs - gridMs) % q.StepMs
	u := &Usage{ToMs: p.toMs, Gaps: known.gaps, Damaged: known.damaged}
	var lent usage.Lending
	u.Table, lent, err = h.figures(ctx, q, p, state)
	if err != nil {
		return nil, err
	}
	u.Lending = lendingOf(lent, allocatedMBSeconds(u.Table))
	if err := h.accounts(ctx, u, q, p, state, unwritten); err != nil {
		return nil, err
	}
	if slaErr != nil {
		u.SLAError = slaErr.Error()
	}
	if file == nil {
		return u, nil
	}
	u.SLAs, err = h.Judge(ctx, file, p.fromMs, p.toMs)
	if q.Queue != "" {
		u.SLAs = slices.DeleteFunc(u.SLAs, func(r sla.Result) bool { return !slices.ContainsFunc(r.Queues, q.wants) })
	}
	return u, err
}

func (q *Query) wants(queue string) bool { return q.Queue == "" || sla.InQueue(queue, q.Queue) }

// covered is a period, cut to the time since history began and up to now, with the gaps in it.
type covered struct {
	period
	gaps []trace.Gap
	// damaged says that some of the gaps are records that were written and cannot be read.
	damaged bool
}

// damage returns the gaps that damaged files of some streams leave in a period.
func (h *History) damage(ctx context.Context, p period, streams ...stream) (gaps []trace.Gap, err error) {
	for _, s := range streams {
		found, err := h.writer.dir.survey(ctx, s, p, func(period) {})
		if err != nil {
			return nil, err
		}
		gaps = append(gaps, found...)
	}
	return gaps, nil
}

// coverage is for an answer that reads the figures and the given streams.
func (h *History) coverage(ctx context.Context, p period, state *open, streams ...stream) (covered, error) {
	p.toMs = max(min(p.toMs, state.nowMs+1), p.fromMs)
	seen := []period{{state.minute.fromMs, state.nowMs + 1}}
	// Looking back a day tells a gap at the start from the beginning of history.
	damage, err := h.writer.dir.survey(ctx, figuresStream, period{p.fromMs - human.DayMs, p.toMs}, func(about period) {
		seen = append(seen, about)
	})
	others, othersErr := h.damage(ctx, p, append(streams, gapsStream)...)
	err = cmp.Or(err, othersErr)
	damage = append(damage, others...)
	gaps := slices.Concat(damage, h.writer.unwrittenGaps())
	err = cmp.Or(err, scanLines(ctx, &h.writer.dir, gapsStream, p, func(g *trace.Gap) { gaps = append(gaps, *g) }))
	for _, g := range gaps {
		seen = append(seen, period{g.FromMs, g.ToMs})
	}
	slices.SortFunc(seen, func(a, b period) int { return cmp.Compare(a.fromMs, b.fromMs) })
	if seen[0].fromMs < p.toMs {
		p.fromMs = max(p.fromMs, seen[0].fromMs/human.MinuteMs*human.MinuteMs)
	}
	untilMs := p.fromMs
	if seen[0].fromMs < p.fromMs+human.MinuteMs {
		untilMs = max(untilMs, seen[0].fromMs) // the part of a minute before recording began is no gap
	}
	for _, s := range seen {
		if s.fromMs > untilMs {
			gaps = append(gaps, trace.Gap{FromMs: untilMs, ToMs: s.fromMs, Reason: notRunning})
		}
		untilMs = max(untilMs, s.toMs)
	}
	return covered{p, joinGaps(gaps, p), len(joinGaps(damage, p)) > 0}, err
}

// joinGaps cuts gaps to a period, and makes one of those that overlap.
func joinGaps(gaps []trace.Gap, p period) (joined []trace.Gap) {
	slices.SortStableFunc(gaps, func(a, b trace.Gap) int { return cmp.Compare(a.FromMs, b.FromMs) })
	for _, g := range gaps {
		g.FromMs, g.ToMs = max(g.FromMs, p.fromMs), min(g.ToMs, p.toMs)
		if last := len(joined) - 1; last >= 0 && g.FromMs <= joined[last].ToMs {
			joined[last].ToMs = max(joined[last].ToMs, g.ToMs)
			reason := &joined[last].Reason
			if g.FromMs < g.ToMs && !strings.Contains(*reason, g.Reason) && len(*reason) < maxReasonBytes {
				*reason += "; " + g.Reason
			}
		} else if g.FromMs < g.ToMs {
			joined = append(joined, g)
		}
	}
	return joined
}

func (h *History) figures(
	ctx context.Context, q Query, p period, state *open,
) (_ *usage.Table, lent usage.Lending, err error) {
	if (p.toMs-p.fromMs)/q.StepMs >= maxSteps {
		return nil, lent, ErrTooMuch
	}
	series := usage.NewSeries(h.types, p.fromMs, q.StepMs, maxSteps)
	keep := func(queue string) bool { return queue == "root" || q.wants(queue) }
	add := func(f *frame) error {
		if !p.holds(f.fromMs) {
			return nil
		}
		return addFigures(series, f, keep)
	}
	err = h.writer.dir.scan(ctx, figuresStream, p, func(f *frame) error {
		if f.toMs > state.minute.fromMs {
			return nil // closed since, and counted below
		}
		return add(f)
	})
	lent, lentErr := h.scanLending(ctx, p, state, func(fromMs int64, queue *lentQueue) {
		if keep(queue.Queue) {
			queue.addTo(series, fromMs)
		}
	})
	if err = cmp.Or(err, lentErr, add(state.minute)); err != nil {
		return nil, lent, err
	}
	if series.Step(max(p.toMs-1, p.fromMs)); series.StepMs != q.StepMs && q.Steps == 0 {
		return nil, lent, ErrTooMuch
	}
	return series.Table(), lent, nil
}

func (h *History) accounts(ctx context.Context, u *Usage, q Query, p period, state *open, unwritten []account) error {
	q.StepMs = u.StepMs
	books := NewBooks(q, u.FromMs)
	var sharesErr error
	books.Share = h.dailyShares(ctx, q, state, &sharesErr)
	add := func(a *account, atMs int64) {
		books.add(a, atMs)
		u.UsedIsEstimate = u.UsedIsEstimate || a.Estimated && q.wants(a.Queue)
	}
	var written []period
	// A frame belongs to the period that it starts in, so that adjoining periods never share one.
	err := h.writer.dir.scan(ctx, accountsStream, p, func(f *frame) error {
		written = append(written, period{f.fromMs, f.toMs})
		if len(books.sums) > maxAccounts {
			return ErrTooMuch
		} else if f.toMs > state.accountsFromMs || !p.holds(f.fromMs) {
			return nil
		}
		return decodeLines(f, func(list *[]account) {
			for i := range *list {
				add(&(*list)[i], f.fromMs)
			}
		})
	})
	for _, a := range unwritten {
		if a.Seconds = trace.SizeOf(a.seconds, h.types); p.holds(state.accountsFromMs) {
			add(&a, state.accountsFromMs)
		}
	}
	books.Close(u)
	u.Unaccounted = unaccounted(u, written)
	return cmp.Or(err, sharesErr)
}

// unaccounted returns the time from the last closing of the accounts to each stop at which they were not closed, unless
// the figures show that nothing was allocated then.
func unaccounted(u *Usage, written []period) (lost []trace.Gap) {
	beganMs := u.FromMs
	for _, g := range u.Gaps {
		fromMs := max(g.FromMs/accountsEveryMs*accountsEveryMs, beganMs)
		beganMs = g.ToMs
		isClosed := slices.ContainsFunc(written, func(w period) bool { return w.fromMs <= g.FromMs && w.toMs >= g.FromMs })
		if g.Reason == notRunning && !isClosed && fromMs < g.FromMs && u.wasBusy(period{fromMs, g.FromMs}) {
			lost = append(lost, trace.Gap{FromMs: fromMs, ToMs: g.FromMs, Reason: "a crash lost its resource-seconds"})
		}
	}
	return lost
}

func (u *Usage) wasBusy(p period) bool {
	root := u.Queue("root")
	for step := (p.fromMs - u.FromMs) / u.StepMs; u.FromMs+step*u.StepMs < p.toMs; step++ {
		_, peak := root.At(usage.Allocated, resource.MemoryName, int(step))
		if peak > 0 {
			return true
		}
	}
	return false
}

func (a *account) names(by string) []string {
	switch {
	case by == "user":
		return []string{a.User}
	case by == "tag" && len(a.Tags) > 0:
		return a.Tags
	}
	return []string{""}
}

func dominant(submitted map[string]map[string]int64) (found []Dominant) {
	for _, queue := range slices.Sorted(maps.Keys(submitted)) {
		top := Dominant{Queue: queue}
		for user, apps := range submitted[queue] {
			if top.Of += apps; apps > top.Apps {
				top.User, top.Apps = user, apps
			}
		}
		if top.Of >= dominantApps && float64(top.Apps) >= dominantShare*float64(top.Of) && !sla.InQueue(queue, top.User) {
			found = append(found, top)
		}
	}
	return found
}

func (d Dominant) String() string {
	return fmt.Sprintf("%s submitted %d of the %d applications in %s, so its user limits and per-user figures tell no tenants apart", d.User, d.Apps, d.Of, d.Queue)
}

// Peak returns the stretch of the given length, since fromMs, in which the cluster's demand was highest.
func (h *History) Peak(ctx context.Context, fromMs, lengthMs int64) (peakFromMs, peakToMs int64, err error) {
	state, err := h.catchUp(ctx, nil)
	if err != nil {
		return 0, 0, err
	}
	const stepMs = 15 * human.MinuteMs
	fromMs = max(fromMs, state.nowMs-h.writer.settings.KeepDetail.Milliseconds()) / stepMs * stepMs
	table, _, err := h.figures(ctx, Query{StepMs: stepMs, Queue: "."}, period{fromMs, state.nowMs + 1}, state)
	if err != nil {
		return 0, 0, err
	}
	root, steps := table.Queue("root"), int((lengthMs+stepMs-1)/stepMs)
	loads, best, sum, bestSum := make([]float64, len(table.CoveredMs)), 0, 0.0, 0.0
	for step, ms := range table.CoveredMs {
		for _, name := range table.Resources {
			meanDemand, demand := root.At(usage.Demand, name, step) // the peak counts for a second, so that no burst is nothing
			if _, total := root.At(usage.Guarantee, name, step); total > 0 {
				loads[step] = max(loads[step], (meanDemand*float64(ms)+demand*human.SecondMs)/total)
			}
		}
		if sum += loads[step]; step >= steps {
			sum -= loads[step-steps]
		}
		if sum > bestSum*(1+1e-9) || bestSum == 0 {
			best, bestSum = step, sum
		}
	}
	peakToMs = fromMs + int64(best+1)*stepMs
	return peakToMs - int64(steps)*stepMs, peakToMs, nil
}
