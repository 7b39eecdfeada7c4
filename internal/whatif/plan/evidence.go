package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/clew-project/clew/internal/base/stats"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/record/usage"
	"github.com/clew-project/clew/internal/whatif/replay"
)

// Queue is one planned queue.
type Queue struct {
	Queue  string `json:"queue"`
	HasSLA bool   `json:"hasSLA"`
	Demand Demand `json:"demand"`
	// Guarantee is the plan's on the nodes without a label, in each resource type.
	Guarantee trace.Size `json:"guarantee"`
}

// Demand is what a queue used on average, and what it wanted, before the days held out and under the current settings.
// Each is its share of the resource type of which that is largest.
type Demand struct {
	AverageUse float64 `json:"averageUse"`
	P95        float64 `json:"p95"`
	Peak       float64 `json:"peak"`
}

// Evidence is how the whole trace goes under one way of sharing the cluster.
type Evidence struct {
	Name string `json:"name"`
	// Shares are of the memory of the nodes without a label.
	Shares map[string]float64 `json:"shares"`
	// Searched and HeldOut are the SLAs before Plan.HeldOutMs and from then on.
	Searched []sla.Result   `json:"searched"`
	HeldOut  []sla.Result   `json:"heldOut,omitempty"`
	Replay   *replay.Result `json:"replay"`
}

// Drift is how a queue has changed since the previous plan. The amounts are memory, since the cluster may have
// changed too.
type Drift struct {
	Queue        string     `json:"queue"`
	AverageUseMB [2]float64 `json:"averageUseMB"`
	P95MB        [2]float64 `json:"p95MB"`
	GuaranteeMB  [2]float64 `json:"guaranteeMB"`
}

// The names of the evidence.
const (
	Current   = "current"
	ByAverage = "by average"
	ByP95     = "by P95"
	Fixed     = "best fixed"
	Planned   = "plan"
)

// demandSteps is how finely demand is followed for its percentile: about two minutes over a fortnight.
const demandSteps = 10_000

// demands returns the root's and each unit's.
func (s *search) demands() map[string]Demand {
	demand := map[string]Demand{}
	for _, q := range append([]*queue{s.root}, s.units...) {
		demand[q.path] = s.demandOf(s.days.today.Usage, q.path)
	}
	return demand
}

func (s *search) demandOf(table *usage.Table, path string) (d Demand) {
	const parts = 1e6
	var total resource.Vector
	for _, partition := range s.totals {
		total = total.Add(partition)
	}
	q := table.Queue(path)
	share := func(m usage.Measure, step int) (most float64) {
		for dim, t := range s.base.Scheduler.Types {
			if total[dim] > 0 && (dim == resource.Memory || !s.base.Scheduler.MemoryOnly) {
				mean, _ := q.At(m, t.Name, step)
				most = max(most, mean/float64(total[dim]))
			}
		}
		return most
	}
	steps := min(int((s.heldOutMs-table.FromMs+table.StepMs-1)/table.StepMs), len(table.CoveredMs))
	var wanted stats.Distribution
	for step := range steps {
		d.AverageUse += share(usage.Allocated, step) / float64(steps)
		wanted.Add(int64(parts * share(usage.Demand, step)))
	}
	d.P95, d.Peak = float64(wanted.Percentile(95))/parts, float64(wanted.Percentile(100))/parts
	return d
}

func (s *space) guarantee(p point, q *queue) trace.Size {
	total := s.totals[""]
	size := total.Scale(s.share(p, q, pool{}))
	for _, at := range s.pools(sla.Capacity, "") {
		size[at.dim] = int64(float64(total[at.dim])*s.share(p, q, at) + 1e-4)
	}
	return trace.SizeOf(size, s.base.Scheduler.Types)
}

// splits returns a plan with its guarantees cut by average use, and by P95 of demand, and all else the same.
func (s *space) splits(planned point, demand map[string]Demand) []point {
	return []point{
		s.split(planned, func(q *queue) float64 { return demand[q.path].AverageUse }),
		s.split(planned, func(q *queue) float64 { return demand[q.path].P95 }),
	}
}

// prove replays the whole trace under the plan and under what it is set beside, by their names in the evidence, and
// against the recorded times. It returns the plan's outcome, or nil after an error.
func (s *search) prove(p *Plan, points map[string]point) *outcome {
	if s.err != nil {
		return nil
	}
	p.Evidence = nil
	var setups []replay.Setup
	var searched, heldOut []*sla.Tally
	for _, name := range []string{Current, ByAverage, ByP95, Fixed, Planned} {
		if points[name] == nil {
			continue
		}
		queues, refusal := s.edit(points[name], s.protected).apply()
		if refusal != nil {
			continue // a split that the scheduler would not take
		}
		e := Evidence{Name: name, Shares: map[string]float64{}}
		for _, q := range s.units {
			e.Shares[q.path] = s.share(points[name], q, pool{})
		}
		p.Evidence = append(p.Evidence, e)
		setups = append(setups, replay.Setup{Name: name, Queues: queues, Nodes: s.in.Setup.Nodes})
		searched, heldOut = append(searched, p.file.NewTally()), append(heldOut, p.file.NewTally())
	}
	options := s.in.Options
	options.Steps, options.Check = replay.ChartSteps, true
	options.Job = func(setup int, j *sla.Job) {
		if j.RecordedSubmitMs() < p.HeldOutMs {
			searched[setup].Add(j)
		} else {
			heldOut[setup].Add(j)
		}
	}
	o, comparison, err := s.compare(s.in.Trace, setups, options)
	if err != nil {
		s.err = err
		return nil
	}
	p.comparison, p.Accuracy = comparison, comparison.Accuracy
	for i := range p.Evidence {
		e := &p.Evidence[i]
		e.Replay, e.Searched = p.comparison.Results[i], searched[i].Results()
		if p.HeldOutMs < p.ToMs {
			e.HeldOut = heldOut[i].Results()
		}
	}
	return o
}

func (p *Plan) driftFrom(previous *Plan) (drift []Drift) {
	if previous == nil {
		return nil
	}
	byQueue := map[string]*Drift{}
	for i, plan := range []*Plan{previous, p} {
		totalMB := float64(plan.Total[resource.MemoryName])
		for _, q := range plan.Queues {
			d := cmp.Or(byQueue[q.Queue], &Drift{Queue: q.Queue})
			d.AverageUseMB[i], d.P95MB[i] = q.Demand.AverageUse*totalMB, q.Demand.P95*totalMB
			d.GuaranteeMB[i] = float64(q.Guarantee[resource.MemoryName])
			byQueue[q.Queue] = d
		}
	}
	for _, queue := range slices.Sorted(maps.Keys(byQueue)) {
		drift = append(drift, *byQueue[queue])
	}
	return drift
}
