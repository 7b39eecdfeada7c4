// Package usage follows what each queue wants, holds and is guaranteed over time, for history and for replay alike.
package usage

import (
	"maps"
	"math"
	"slices"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// Measure is one of the figures that are kept of a queue. History stores them in this order.
type Measure int

// The measures. The four classes of waiting split Pending.
const (
	Demand Measure = iota
	Allocated
	Used
	Pending
	Admission
	Starting
	Quota
	Placement
	Guarantee
	Borrowed
	Lent // held by extra containers, and no part of Allocated
	MeasureCount
)

func (m Measure) String() string {
	return [...]string{
		"demand", "allocated", "used", "pending", "admission", "starting", "quota", "placement", "guarantee",
		"borrowed", "lent",
	}[m]
}

// Level is a queue's figures at one moment, over all partitions. The root's guarantee is the whole cluster.
type Level struct {
	Queue   string
	Leaf    bool
	Amounts [MeasureCount]resource.Vector
}

// Read appends the level of every queue, each parent before its children. It leaves Used at zero.
func Read(s scheduler.View, levels []Level) []Level {
	for q := range s.Queues() {
		total, guarantee := s.QueueUsage(q)
		if q.Parent() == nil {
			guarantee = s.Total()
		}
		levels = append(levels, Level{Queue: q.Path(), Leaf: q.IsLeaf()})
		a := &levels[len(levels)-1].Amounts
		a[Demand], a[Allocated], a[Pending] = total.Demand, total.Allocated, total.Pending
		a[Guarantee], a[Borrowed] = guarantee, scheduler.Borrowed(total.Allocated, guarantee)
		a[Lent] = total.Extra
		if total.PendingContainers > 0 {
			byClass := s.PendingByClass(q)
			copy(a[Admission:Placement+1], byClass[scheduler.Admission:])
		}
	}
	return levels
}

// Cell is one measure of one resource type in one step. Sum is the integral over time, in milliseconds.
type Cell struct{ Sum, Peak float64 }

// Track is one queue's cells, by step, then measure, then resource type. It ends at the last step that the queue existed in.
type Track struct {
	Leaf  bool
	Cells []Cell
}

// Series adds levels up in steps of equal length. When it outgrows its bound, its steps double.
type Series struct {
	Types          resource.Types
	FromMs, StepMs int64
	// CoveredMs is how much of each step was observed.
	CoveredMs []int64
	Tracks    map[string]*Track
	maxSteps  int
}

// MaxCells bounds a series, at 16 bytes each.
const MaxCells = 8 << 20

// NewSeries returns an empty series.
func NewSeries(types resource.Types, fromMs, stepMs int64, maxSteps int) *Series {
	return &Series{Types: types, FromMs: fromMs, StepMs: stepMs, Tracks: map[string]*Track{}, maxSteps: maxSteps}
}

// StepFor returns a round step that parts a period into at most so many.
func StepFor(periodMs int64, steps int) int64 {
	least := (periodMs + int64(steps) - 1) / int64(steps)
	for _, seconds := range []int64{1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 14400, 43200} {
		if seconds*human.SecondMs >= least {
			return seconds * human.SecondMs
		}
	}
	return (least + human.DayMs - 1) / human.DayMs * human.DayMs
}

// Width returns the number of cells in a step.
func (s *Series) Width() int { return int(MeasureCount) * len(s.Types) }

// Step returns the step that holds a time, which is not before FromMs.
func (s *Series) Step(atMs int64) int {
	most := max(min(s.maxSteps, MaxCells/s.Width()/max(len(s.Tracks), 1)), 1)
	for (atMs-s.FromMs)/s.StepMs >= int64(most) {
		s.coarsen()
	}
	step := int((atMs - s.FromMs) / s.StepMs)
	s.CoveredMs = extended(s.CoveredMs, step+1)
	return step
}

func extended[T any](list []T, length int) []T {
	return append(list, make([]T, max(length-len(list), 0))...)
}

// Cells returns a queue's cells in a step, to be added to.
func (s *Series) Cells(queue string, leaf bool, step int) []Cell {
	t := s.Tracks[queue]
	if t == nil {
		t = &Track{}
		s.Tracks[queue] = t
	}
	width := s.Width()
	t.Leaf, t.Cells = leaf, extended(t.Cells, (step+1)*width)
	return t.Cells[step*width : (step+1)*width]
}

// Add takes in another cell.
func (c *Cell) Add(d Cell) {
	if c.Sum += d.Sum; d.Peak > c.Peak {
		c.Peak = d.Peak
	}
}

// Hold records that the queues stood at the given levels for a period. With an empty period they count for the peaks alone.
func (s *Series) Hold(levels []Level, fromMs, toMs int64) {
	if toMs < s.FromMs {
		return
	}
	s.Step(max(toMs-1, s.FromMs))
	for fromMs = max(fromMs, s.FromMs); ; {
		step := s.Step(fromMs)
		untilMs := min(toMs, s.FromMs+int64(step+1)*s.StepMs)
		s.CoveredMs[step] += untilMs - fromMs
		for i := range levels {
			levels[i].addTo(s.Cells(levels[i].Queue, levels[i].Leaf, step), len(s.Types), float64(untilMs-fromMs))
		}
		if fromMs = untilMs; fromMs >= toMs {
			return
		}
	}
}

func (l *Level) addTo(cells []Cell, types int, lengthMs float64) {
	for m := range l.Amounts {
		for i, amount := range l.Amounts[m][:types] {
			cells[m*types+i].Add(Cell{float64(amount) * lengthMs, float64(amount)})
		}
	}
}

func (s *Series) coarsen() {
	fine := *s
	s.StepMs, s.CoveredMs, s.Tracks = 2*fine.StepMs, make([]int64, (len(fine.CoveredMs)+1)/2), map[string]*Track{}
	for step, ms := range fine.CoveredMs {
		s.CoveredMs[step/2] += ms
	}
	width := s.Width()
	for queue, t := range fine.Tracks {
		for i, cell := range t.Cells {
			s.Cells(queue, t.Leaf, i/width/2)[i%width].Add(cell)
		}
	}
}

// Table is a series as reports and charts take it.
type Table struct {
	FromMs    int64    `json:"fromMs"`
	StepMs    int64    `json:"stepMs"`
	Resources []string `json:"resources"`
	// CoveredMs is how much of each step was recorded. Means are over that part, and a step with none is a gap.
	CoveredMs []int64      `json:"coveredMs"`
	Queues    []QueueTable `json:"queues"`
}

// QueueTable holds a value for each step, by the names of the measure and the resource type.
// A measure that was zero throughout is left out.
type QueueTable struct {
	Queue string                          `json:"queue"`
	Leaf  bool                            `json:"leaf"`
	Mean  map[string]map[string][]float64 `json:"mean"`
	Peak  map[string]map[string][]float64 `json:"peak"`
}

// Table returns the means and peaks, with the queues in the order of their paths.
func (s *Series) Table() *Table {
	table := &Table{FromMs: s.FromMs, StepMs: s.StepMs, CoveredMs: append([]int64{}, s.CoveredMs...), Queues: []QueueTable{}}
	for _, t := range s.Types {
		table.Resources = append(table.Resources, t.Name)
	}
	for _, queue := range slices.Sorted(maps.Keys(s.Tracks)) {
		q := QueueTable{queue, s.Tracks[queue].Leaf, map[string]map[string][]float64{}, map[string]map[string][]float64{}}
		for i := range s.Width() {
			measure, name := Measure(i/len(s.Types)).String(), table.Resources[i%len(s.Types)]
			if means, peaks := s.column(s.Tracks[queue], i); slices.ContainsFunc(peaks, func(v float64) bool { return v > 0 }) {
				if q.Mean[measure] == nil {
					q.Mean[measure], q.Peak[measure] = map[string][]float64{}, map[string][]float64{}
				}
				q.Mean[measure][name], q.Peak[measure][name] = means, peaks
			}
		}
		table.Queues = append(table.Queues, q)
	}
	return table
}

func (s *Series) column(t *Track, offset int) (means, peaks []float64) {
	means, peaks = make([]float64, len(s.CoveredMs)), make([]float64, len(s.CoveredMs))
	for step := range len(t.Cells) / s.Width() {
		cell := t.Cells[step*s.Width()+offset]
		means[step], peaks[step] = math.Round(100*cell.Sum/float64(max(s.CoveredMs[step], 1)))/100, cell.Peak
	}
	return means, peaks
}

// Queue returns one queue's figures, which are all zero if the table lacks it.
func (t *Table) Queue(path string) *QueueTable {
	if i := slices.IndexFunc(t.Queues, func(q QueueTable) bool { return q.Queue == path }); i >= 0 {
		return &t.Queues[i]
	}
	return &QueueTable{Queue: path}
}

// At returns the mean and the peak in one step.
func (q *QueueTable) At(m Measure, resourceName string, step int) (mean, peak float64) {
	if means := q.Mean[m.String()][resourceName]; means != nil {
		return means[step], q.Peak[m.String()][resourceName][step]
	}
	return 0, 0
}

// Overall returns the mean and the peak over all the recorded time.
func (t *Table) Overall(q *QueueTable, m Measure, resourceName string) (mean, peak float64) {
	var sum, totalMs float64
	for step, ms := range t.CoveredMs {
		stepMean, stepPeak := q.At(m, resourceName, step)
		sum, totalMs, peak = sum+stepMean*float64(ms), totalMs+float64(ms), max(peak, stepPeak)
	}
	return sum / max(totalMs, 1), peak
}

// Charted are the measures that charts show.
var Charted = []Measure{Demand, Allocated, Pending, Guarantee}

// Only returns the table with just some of the measures.
func (t *Table) Only(measures ...Measure) *Table {
	only := *t
	only.Queues = make([]QueueTable, len(t.Queues))
	for i, q := range t.Queues {
		only.Queues[i] = QueueTable{q.Queue, q.Leaf, map[string]map[string][]float64{}, map[string]map[string][]float64{}}
		for _, m := range measures {
			if name := m.String(); q.Mean[name] != nil {
				only.Queues[i].Mean[name], only.Queues[i].Peak[name] = q.Mean[name], q.Peak[name]
			}
		}
	}
	return &only
}
