// Package plan searches, by replaying a trace, for queue settings that meet SLAs with the least guaranteed capacity.
// docs/planning.md describes the method.
package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/clew-project/clew/internal/human"
	"github.com/clew-project/clew/internal/queueconf"
	"github.com/clew-project/clew/internal/replay"
	"github.com/clew-project/clew/internal/resource"
	"github.com/clew-project/clew/internal/review"
	"github.com/clew-project/clew/internal/sla"
	"github.com/clew-project/clew/internal/stats"
	"github.com/clew-project/clew/internal/trace"
	"github.com/clew-project/clew/internal/usage"
)

// Version is that of a stored Plan.
const Version = 1

// Input is what a plan is made from. Options.SLAs is required.
type Input struct {
	Trace   trace.Trace
	Setup   replay.Setup
	Options replay.Options
	// HoldOut is the fraction of the days, the last ones, that the search does not see.
	HoldOut float64
	// Headroom is the fraction that is added to the least guarantees.
	Headroom float64
	// MaxReplays bounds the search. The evidence and the number of nodes take a few more.
	MaxReplays int
	// Previous, if set, is an earlier plan to report the drift from.
	Previous *Plan
	// Progress, if set, is called after each replay.
	Progress func()
}

// Plan is the settings that were found, and the evidence for them. Shares are fractions of the cluster.
type Plan struct {
	Version int   `json:"clewPlan"`
	FromMs  int64 `json:"fromMs"`
	// HeldOutMs is where the days begin that the search did not see. With none it is ToMs.
	HeldOutMs int64      `json:"heldOutMs"`
	ToMs      int64      `json:"toMs"`
	Total     trace.Size `json:"total"`
	Replays   int        `json:"replays"`

	// Met and MetHeldOut say whether the plan meets every SLA on the searched days, and on the others.
	Met        bool    `json:"met"`
	MetHeldOut bool    `json:"metHeldOut"`
	Queues     []Queue `json:"queues"`
	// Together is the demand of all the queues at once.
	Together Demand `json:"together"`
	// Evidence is for the current settings, a split by average use, one by P95 of demand, and the plan.
	Evidence []Evidence `json:"evidence"`
	// SiteKeys must be set in yarn-site.xml.
	SiteKeys map[string]string `json:"siteKeys,omitempty"`

	Clashes []Clash `json:"clashes,omitempty"`
	// MoreNodes of NodeSize would meet the SLAs that are missed. FewerNodes could go, where every queue has an SLA.
	MoreNodes  int        `json:"moreNodes,omitempty"`
	FewerNodes int        `json:"fewerNodes,omitempty"`
	NodeSize   trace.Size `json:"nodeSize"`
	Runaways   []Runaway  `json:"runaways,omitempty"`
	Drift      []Drift    `json:"drift,omitempty"`

	zone           *time.Location
	before, after  *queueconf.Result
	comparison     *replay.Comparison
	previous       *Plan
	searchCutShort bool
}

// Queue is one planned queue.
type Queue struct {
	Queue  string `json:"queue"`
	HasSLA bool   `json:"hasSLA"`
	Demand Demand `json:"demand"`
	// Guarantee is the plan's, in each resource type.
	Guarantee trace.Size `json:"guarantee"`
}

// Demand is what a queue used on average, and what it wanted, in the searched days and under the current settings.
// Each is its share of memory or of vcores, whichever is larger.
type Demand struct {
	AverageUse float64 `json:"averageUse"`
	P95        float64 `json:"p95"`
	Peak       float64 `json:"peak"`
}

// Evidence is how the whole trace goes under one way of sharing the cluster.
type Evidence struct {
	Name     string             `json:"name"`
	Shares   map[string]float64 `json:"shares"`
	Searched []sla.Result       `json:"searched"`
	HeldOut  []sla.Result       `json:"heldOut,omitempty"`
	Replay   *replay.Result     `json:"replay"`
}

// Clash is an SLA that the best settings miss.
type Clash struct {
	SLA string `json:"sla"`
	// Alone says that it is met once its queues have all the capacity that the bounds allow. With lists the SLAs missed then.
	Alone bool     `json:"alone"`
	With  []string `json:"with,omitempty"`
	When  string   `json:"when"`
}

// Drift is how a queue has changed since the previous plan. The amounts are memory, since the cluster may have changed too.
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
	Planned   = "plan"
)

// demandSteps is how finely demand is followed for its percentile: about two minutes over a fortnight.
const demandSteps = 10_000

// Make plans. The same input always gives the same plan.
func Make(ctx context.Context, in Input) (*Plan, error) {
	records, err := in.Trace.All()
	if err != nil {
		return nil, err
	}
	file := in.Options.SLAs
	p := &Plan{Version: Version, FromMs: in.Trace.FromMs, ToMs: in.Trace.ToMs, zone: file.Zone, before: in.Setup.Queues, previous: in.Previous}
	p.HeldOutMs = heldOutMs(in.Trace.Header, in.HoldOut, file.Zone)
	s, err := newSearch(ctx, &in, records, p.HeldOutMs)
	if err != nil {
		return nil, err
	}
	demand, err := s.survey(p)
	if err != nil {
		return nil, err
	}
	best := s.meet(demand)
	switch p.Met = best.fault == 0; {
	case best.result == nil:
		_, _, err := s.render(s.split(s.loosest(), s.units, s.current.share), s.protected)
		return nil, cmp.Or(s.err, fmt.Errorf("no settings within the bounds are valid: %w", err))
	case !p.Met:
		p.Clashes, p.MoreNodes = s.clashes(best), s.nodesNeeded(best.point)
	case len(s.others(s.protected)) == 0:
		best = s.simplify(best)
		p.FewerNodes = s.nodesToSpare(best.point)
	default:
		best = s.simplify(s.shrink(best))
	}
	if p.Replays, p.searchCutShort = s.replays, s.spent(0.85); s.err != nil {
		return nil, s.err
	}
	p.Total, p.NodeSize = trace.SizeOf(s.total, s.base.Scheduler.Types), trace.SizeOf(s.nodes[0].Size, s.base.Scheduler.Types)
	for _, queue := range s.units {
		guarantee := trace.SizeOf(s.total.Scale(best.point.share(queue)), s.base.Scheduler.Types)
		p.Queues = append(p.Queues, Queue{queue, slices.Contains(s.protected, queue), *demand[queue], guarantee})
	}
	if p.after, p.SiteKeys, err = s.render(best.point, s.protected); err != nil {
		return nil, err
	}
	p.Runaways, p.Drift = runaways(records, p.FromMs, file), p.driftFrom(in.Previous)
	return p, s.prove(p, trace.Of(in.Trace.Header, records), best.point, demand)
}

// heldOutMs returns the midnight from which the given fraction of the days is left. At least one day is on each side, or none is held out.
func heldOutMs(h trace.Header, fraction float64, zone *time.Location) int64 {
	first := time.UnixMilli(h.FromMs).In(zone)
	midnight := func(day int) int64 {
		return time.Date(first.Year(), first.Month(), first.Day()+day, 0, 0, 0, 0, zone).UnixMilli()
	}
	days := int(math.Round(float64(h.ToMs-midnight(0)) / human.DayMs))
	if h.ToMs-h.FromMs < 36*human.HourMs || fraction <= 0 {
		return h.ToMs
	}
	return midnight(days - min(max(int(math.Round(fraction*float64(days))), 1), days-1))
}

func newSearch(ctx context.Context, in *Input, records []trace.Record, untilMs int64) (s *search, err error) {
	header := in.Trace.Header
	header.ToMs = untilMs
	// The nodes go on changing, for the work that is still running at the end.
	searched := slices.DeleteFunc(slices.Clone(records), func(r trace.Record) bool { return r.App != nil && r.AtMs() >= untilMs })
	s = &search{ctx: ctx, in: in, days: trace.Of(header, searched), nodes: slices.Clone(in.Setup.Nodes), trials: map[string]trial{}}
	if s.nodes == nil {
		s.nodes = lastNodes(records, in.Setup.Queues.Scheduler.Types)
	}
	if len(s.nodes) == 0 {
		return nil, replay.ErrNoNodes
	}
	unlabelled := func(g review.NodeGroup) float64 { return truth(g.Label == "") * float64(g.Count) }
	slices.SortStableFunc(s.nodes, func(a, b review.NodeGroup) int { return cmp.Compare(unlabelled(b), unlabelled(a)) })
	s.space, err = newSpace(in.Setup.Queues, s.nodes, in.Options.SLAs)
	return s, err
}

// lastNodes returns the cluster as it was when the last application was submitted, or failing that at the end.
func lastNodes(records []trace.Record, types resource.Types) (groups []review.NodeGroup) {
	last := len(records) - 1
	for last > 0 && records[last].App == nil {
		last--
	}
	var roster trace.Roster
	for i, r := range records {
		if r.Node != nil && (i < last || len(r.Node.Size) > 0) {
			roster.Update(0, []*trace.Node{r.Node}, false)
		}
	}
	for _, n := range roster.Nodes() {
		size, _ := n.Size.Vector(types)
		at := slices.IndexFunc(groups, func(g review.NodeGroup) bool { return g.Size == size && g.Label == n.Label })
		if at < 0 {
			at, groups = len(groups), append(groups, review.NodeGroup{Size: size, Label: n.Label})
		}
		groups[at].Count++
	}
	return groups
}

// survey replays the current settings, to learn each queue's demand and which queues the SLAs are about.
func (s *search) survey(p *Plan) (map[string]*Demand, error) {
	options := s.in.Options
	options.Steps = demandSteps
	c, err := replay.Run(s.ctx, s.days, []replay.Setup{s.in.Setup}, options)
	if err != nil {
		return nil, err
	}
	now, errs := c.Results[0], []error{c.CheckSLAs(options.SLAs)}
	for i, r := range now.SLAs {
		if r.Jobs == 0 && errs[0] == nil {
			errs = append(errs, fmt.Errorf("%s:%d: SLA %s covers no application in the days that are searched", options.SLAs.Name, options.SLAs.SLAs[i].Line, r.Name))
		}
	}
	s.protected, s.mayFail = s.unitsOf(now.SLAs...), now.All.Failed
	demand := map[string]*Demand{}
	for _, queue := range s.units {
		demand[queue] = s.demandOf(now.Usage, queue)
	}
	p.Together = *s.demandOf(now.Usage, "root")
	return demand, errors.Join(errs...)
}

func (s *search) demandOf(table *usage.Table, queue string) *Demand {
	const parts = 1e6
	q, steps := table.Queue(queue), min(int((s.days.ToMs-table.FromMs+table.StepMs-1)/table.StepMs), len(table.CoveredMs))
	share := func(m usage.Measure, step int) float64 {
		memory, _ := q.At(m, resource.MemoryName, step)
		vcores, _ := q.At(m, resource.VCoresName, step)
		if s.base.Scheduler.MemoryOnly {
			vcores = 0
		}
		return max(memory/float64(s.total[resource.Memory]), vcores/float64(max(s.total[resource.VCores], 1)))
	}
	var d Demand
	var wanted stats.Distribution
	for step := range steps {
		d.AverageUse += share(usage.Allocated, step) / float64(steps)
		wanted.Add(int64(parts * share(usage.Demand, step)))
	}
	d.P95, d.Peak = float64(wanted.Percentile(95))/parts, float64(wanted.Percentile(100))/parts
	return &d
}

// prove replays the whole trace under the plan and under what it is set beside.
func (s *search) prove(p *Plan, whole trace.Trace, planned point, demand map[string]*Demand) (err error) {
	// The simple splits get all the plan's other settings, so that the guarantees are all that differs.
	points := []point{
		s.current,
		s.split(planned, s.units, func(queue string) float64 { return demand[queue].AverageUse }),
		s.split(planned, s.units, func(queue string) float64 { return demand[queue].P95 }),
		planned,
	}
	var setups []replay.Setup
	var tallies [][2]*sla.Tally
	options := s.in.Options
	for i, name := range []string{Current, ByAverage, ByP95, Planned} {
		if points[i] == nil {
			continue
		}
		if setup, err := s.setup(name, points[i], 0); err == nil {
			e := Evidence{Name: name, Shares: map[string]float64{}}
			for _, queue := range s.units {
				e.Shares[queue] = points[i].share(queue)
			}
			setups, p.Evidence, tallies = append(setups, setup), append(p.Evidence, e), append(tallies, [2]*sla.Tally{options.SLAs.NewTally(), options.SLAs.NewTally()})
		}
	}
	options.Steps = replay.ChartSteps
	options.Job = func(setup int, j *sla.Job) { tallies[setup][int(truth(j.SubmitMs >= p.HeldOutMs))].Add(j) }
	if p.comparison, err = replay.Run(s.ctx, whole, setups, options); err != nil {
		return err
	}
	for i := range p.Evidence {
		if p.Evidence[i].Replay, p.Evidence[i].Searched = p.comparison.Results[i], tallies[i][0].Results(); p.HeldOutMs < p.ToMs {
			p.Evidence[i].HeldOut = tallies[i][1].Results()
		}
	}
	p.MetHeldOut = p.HeldOutMs < p.ToMs && sla.AllMet(p.Evidence[len(p.Evidence)-1].HeldOut)
	return nil
}

func (s *search) clashes(best trial) (clashes []Clash) {
	for i, r := range best.result.SLAs {
		if r.Met {
			continue
		}
		clash, own := Clash{SLA: r.Name, When: when(r.Missed, s.in.Options.SLAs.Zone)}, s.unitsOf(r)
		alone := s.try(s.split(best.point, s.units, func(queue string) float64 { return truth(slices.Contains(own, queue)) }))
		if clash.Alone = alone.result != nil && alone.result.SLAs[i].Met; clash.Alone {
			for _, other := range alone.result.SLAs {
				if !other.Met {
					clash.With = append(clash.With, other.Name)
				}
			}
		}
		clashes = append(clashes, clash)
	}
	return clashes
}

// when spells the shortest stretch of the day that holds four in five of the misses, and their dates.
func when(misses []sla.Miss, zone *time.Location) string {
	var byHour [24]int
	days := map[string]bool{}
	for _, m := range misses {
		t := time.UnixMilli(m.SubmitMs).In(zone)
		byHour[t.Hour()]++
		days[t.Format(time.DateOnly)] = true
	}
	dates := slices.Sorted(maps.Keys(days))
	on := fmt.Sprintf("on %d days from %s to %s", len(dates), dates[0], dates[len(dates)-1])
	if len(dates) == 1 {
		on = "on " + dates[0]
	}
	for length := 1; length <= 12; length++ {
		for start := range byHour {
			var sum int
			for i := range length {
				sum += byHour[(start+i)%24]
			}
			if 5*sum >= 4*len(misses) {
				return fmt.Sprintf("mostly by what is submitted from %02d:00 to %02d:00, %s", start, (start+length)%24, on)
			}
		}
	}
	return "at all hours, " + on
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
			d.AverageUseMB[i], d.P95MB[i], d.GuaranteeMB[i] = q.Demand.AverageUse*totalMB, q.Demand.P95*totalMB, float64(q.Guarantee[resource.MemoryName])
			byQueue[q.Queue] = d
		}
	}
	for _, queue := range slices.Sorted(maps.Keys(byQueue)) {
		drift = append(drift, *byQueue[queue])
	}
	return drift
}
