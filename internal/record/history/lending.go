package history

import (
	"context"
	"maps"
	"slices"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/record/ledger"
	"github.com/clew-project/clew/internal/record/usage"
)

// lendingLine goes with a frame of figures, unless nothing was lent or would have been.
type lendingLine struct {
	usage.Lending
	Queues []lentQueue `json:"queues,omitempty"`
}

// lentQueue has the memory and the vcores of a queue's extra containers.
type lentQueue struct {
	Queue string        `json:"queue"`
	Leaf  bool          `json:"leaf,omitempty"`
	Cells [2]usage.Cell `json:"cells"`
}

// Lending is what lending gained and cost in the whole cluster, in some period.
type Lending struct {
	usage.Lending
	Summary []string `json:"summary"`
}

// lendingOf returns nil if there is nothing to tell.
func lendingOf(sum usage.Lending, heldMBSeconds float64) *Lending {
	if sum == (usage.Lending{}) {
		return nil
	}
	return &Lending{sum, sum.Sentences(heldMBSeconds)}
}

func (r *recorder) evicted(e *cluster.Event) {
	record := ledger.EvictionOf(e)
	lostMBSeconds := float64(record.Victims[0].Size[resource.Memory]) * float64(record.Victims[0].RanMs) / 1000
	r.out.lending.Real.Add(usage.Yield{Evicted: 1, LostMBSeconds: lostMBSeconds}, 1)
	r.out.ledger = bounded(r.out.ledger, ledgerLine{Preemption: record}, &r.out.dropped)
}

// takeObserved returns what the scheduler's estimate has grown by since the last call.
func (r *recorder) takeObserved() usage.Yield {
	before := r.observed
	r.observed = usage.ObservedYield(r.cluster.Scheduler().Observation())
	more := r.observed
	more.Add(before, -1)
	return more
}

func lentCells(s *usage.Series, cells []usage.Cell) []usage.Cell {
	return cells[int(usage.Lent)*len(s.Types):][:len(lentQueue{}.Cells)]
}

// minuteLending returns the line for the minute so far.
func (h *History) minuteLending() lendingLine {
	line := lendingLine{Lending: h.lending}
	for _, queue := range slices.Sorted(maps.Keys(h.minute.Tracks)) {
		track := h.minute.Tracks[queue]
		cells := [2]usage.Cell(lentCells(h.minute, track.Cells))
		if cells[resource.Memory].Peak > 0 {
			line.Queues = append(line.Queues, lentQueue{queue, track.Leaf, cells})
		}
		if queue == "root" {
			line.Real.LentMBSeconds = cells[resource.Memory].Sum / 1000
		}
	}
	return line
}

func (h *History) closeLending() {
	line := h.minuteLending()
	if line.Lending != (usage.Lending{}) {
		h.writer.addLine(frame{stream: lendingStream, fromMs: h.minuteFromMs, toMs: h.tickMs}, line)
	}
	h.lending = usage.Lending{}
}

// scanLending visits the minutes that start in a period, the open one too, and returns their sum.
func (h *History) scanLending(
	ctx context.Context, p period, state *open, visit func(fromMs int64, q *lentQueue),
) (sum usage.Lending, err error) {
	add := func(fromMs int64, line *lendingLine) {
		if !p.holds(fromMs) {
			return
		}
		sum.Add(line.Lending)
		for i := range line.Queues {
			visit(fromMs, &line.Queues[i])
		}
	}
	err = h.writer.dir.scan(ctx, lendingStream, p, func(f *frame) error {
		if f.toMs > state.minute.fromMs {
			return nil // closed since, and counted below
		}
		return decodeLines(f, func(line *lendingLine) { add(f.fromMs, line) })
	})
	add(state.minute.fromMs, &state.lending)
	return sum, err
}

func (q *lentQueue) addTo(s *usage.Series, atMs int64) {
	cells := lentCells(s, s.Cells(q.Queue, q.Leaf, s.Step(atMs)))
	for i := range cells {
		cells[i].Add(q.Cells[i])
	}
}

// allocatedMBSeconds is the whole cluster's.
func allocatedMBSeconds(t *usage.Table) (sum float64) {
	root := t.Queue("root")
	for step, ms := range t.CoveredMs {
		mean, _ := root.At(usage.Allocated, resource.MemoryName, step)
		sum += mean * float64(ms) / 1000
	}
	return sum
}
