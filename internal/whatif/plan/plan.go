// Package plan searches, by replaying a trace, for the smallest change of queue settings that meets SLAs and harms
// no queue. docs/plan/planning.md describes the method.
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

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/record/chain"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/whatif/replay"
)

// Version is that of a stored Plan.
const Version = 1

// Input is what a plan is made from. Options.SLAs is required.
type Input struct {
	// Trace must be one that can be played any number of times.
	Trace   trace.Trace
	Setup   replay.Setup
	Options replay.Options
	// Shrink also cuts the guarantees of the queues with an SLA to the least that is safe.
	Shrink bool
	// HoldOut is the fraction of the days, the last ones, that the first search does not see.
	HoldOut float64
	// Headroom is the fraction that is added to each guarantee or limit that the search has set.
	Headroom float64
	// MaxReplays is when the search stops trying new changes. Trimming those it has, and the evidence, take more.
	MaxReplays int
	// SampleAbove, unless zero, is the number of containers above which only some days are searched.
	SampleAbove int64
	// GrowthReplays bounds the replays for the Outlook. With none there is no outlook, and AutoReplays goes by the
	// size of the trace.
	GrowthReplays int
	// Previous, if set, is an earlier plan to report the drift from.
	Previous *Plan
	// SiteKeys are those that Setup has from an earlier plan. The cluster may lack them, so the new plan keeps them.
	SiteKeys []string
	// Hadoop, if set, is where the plan is to be applied. It then has nothing that only clew honours.
	Hadoop *Hadoop
	// Progress, if set, is called after each replay.
	Progress func()
}

// Plan is the settings that were found, and the evidence for them. Shares are fractions of a partition.
type Plan struct {
	Version int   `json:"clewPlan"`
	FromMs  int64 `json:"fromMs"`
	// HeldOutMs is where the days begin that the first search did not see. With none it is ToMs.
	HeldOutMs int64      `json:"heldOutMs"`
	ToMs      int64      `json:"toMs"`
	Total     trace.Size `json:"total"`
	Replays   int        `json:"replays"`

	// Safe says that over the whole trace every SLA is met, nothing is lost and nothing is slowed, and that the replay
	// is not known to be far from what happened, nor lacks most of a queue.
	Safe bool `json:"safe"`
	// Met says that every SLA is met over the whole trace, and MetHeldOut that each has jobs on the days held out and
	// is met on them.
	Met        bool `json:"met"`
	MetHeldOut bool `json:"metHeldOut"`
	// SearchedAll says that the days held out were searched after all, so that they are no test.
	SearchedAll bool `json:"searchedAll,omitempty"`
	Unchanged   bool `json:"unchanged,omitempty"`
	// SampledMs are the starts of the days that were searched, if the trace is too long to search whole.
	SampledMs []int64 `json:"sampledMs,omitempty"`
	// Lost counts by queue the applications that run today, and would not.
	Lost     map[string]int `json:"lost,omitempty"`
	Stranded []Stranded     `json:"stranded,omitempty"`
	// Slowed are the slowdowns that the SLA file does not accept, and AcceptLine is the line of it that would.
	Slowed     []Slowdown       `json:"slowed,omitempty"`
	AcceptLine string           `json:"acceptLine,omitempty"`
	Accepted   []Slowdown       `json:"accepted,omitempty"`
	Accuracy   *replay.Accuracy `json:"accuracy,omitempty"`

	// Windows is set if the plan adds any.
	Windows *Windows `json:"windows,omitempty"`

	Queues []Queue `json:"queues"`
	// Together is the demand of all the queues at once.
	Together Demand `json:"together"`
	// Evidence is for the current settings, a split by average use, one by P95 of demand, the best fixed settings
	// if the plan has windows, and the plan.
	Evidence []Evidence `json:"evidence"`
	// Base is the fingerprint of the queues that the plan starts from.
	Base string `json:"base,omitempty"`
	// SiteKeys must be set in yarn-site.xml.
	SiteKeys map[string]string `json:"siteKeys,omitempty"`
	// Hadoop is set in a plan for it.
	Hadoop *Hadoop `json:"hadoop,omitempty"`

	// Lending is nil in a plan for Hadoop.
	Lending *Lending `json:"lending,omitempty"`

	Clashes []Clash `json:"clashes,omitempty"`
	// AddNodes, which are MoreNodes in all, would meet the SLAs that are missed or, if none is, slow no queue.
	AddNodes  []Nodes `json:"addNodes,omitempty"`
	MoreNodes int     `json:"moreNodes,omitempty"`
	// NodesInstead would do as much under the settings of today. It is set only if they are fewer than AddNodes.
	NodesInstead []Nodes `json:"nodesInstead,omitempty"`
	// FewerNodes of NodeSize could go, where every queue has an SLA.
	FewerNodes int        `json:"fewerNodes,omitempty"`
	NodeSize   trace.Size `json:"nodeSize"`
	Runaways   []Runaway  `json:"runaways,omitempty"`
	Drift      []Drift    `json:"drift,omitempty"`

	// Grown is the load that the plan is for, if it is not the recorded one.
	Grown   *replay.Grown  `json:"growth,omitempty"`
	Outlook *Outlook       `json:"outlook,omitempty"`
	Links   chain.Findings `json:"links,omitzero"`
	// NoOutlook says that the trace was too large to get one unasked.
	NoOutlook bool `json:"noOutlook,omitempty"`

	file          *sla.File
	before, after *queueconf.Result
	comparison    *replay.Comparison
	previous      *Plan
	cutShort      bool
	// fixed is the best trial without windows, if the plan has some.
	fixed trial
	// nodesInVain is what was found with the most nodes that were tried, if even they would not do.
	nodesInVain string
}

// Make plans. The same input always gives the same plan.
func Make(ctx context.Context, in Input) (_ *Plan, err error) {
	if in.Hadoop != nil {
		in.Setup.Queues, err = asHadoopReads(in.Setup.Queues)
		if err != nil {
			return nil, err
		}
	}
	file := in.Options.SLAs
	p := &Plan{
		Version: Version, FromMs: in.Trace.FromMs, ToMs: in.Trace.ToMs,
		HeldOutMs: heldOutMs(in.Trace.Header, in.HoldOut, file.Zone),
		file:      file, before: in.Setup.Queues, previous: in.Previous,
	}
	s, err := newSearch(ctx, &in, p.HeldOutMs)
	if err != nil {
		return nil, err
	}
	demand := s.demands()
	best := s.choose(p, demand)
	if s.err != nil {
		return nil, s.err
	}
	p.Replays, p.cutShort = s.replays, s.cutShort
	if err := s.describe(p, best, demand); err != nil {
		return nil, err
	}
	s.advise(p, best)
	p.Lending = s.weighLending(best)
	p.Runaways, p.Drift = runaways(s.records, p.FromMs, file), p.driftFrom(in.Previous)
	if s.err != nil {
		return nil, s.err
	}
	p.Safe = best.safe() && !p.Accuracy.Poor() && !p.lacksAQueue()
	p.Grown, p.Links = p.comparison.Grown, p.comparison.Links
	p.Outlook, err = s.outlook(p)
	if err != nil {
		return nil, err
	}
	return p, nil
}

// choose returns the best plan, as it goes over the whole trace, and gives p the evidence for it.
func (s *search) choose(p *Plan, demand map[string]Demand) trial {
	if s.isLong() && s.try(s.start).valid() {
		return s.searchSample(p, demand)
	}
	best := s.seek(p, demand)
	splits := s.splits(best.point.fixed(), demand)
	s.prove(p, map[string]point{
		Current: s.current, ByAverage: splits[0], ByP95: splits[1], Fixed: p.fixed.point, Planned: best.point,
	})
	return best
}

// seek returns the best plan for the days being searched.
func (s *search) seek(p *Plan, demand map[string]Demand) trial {
	return s.withWindows(p, s.outdo(s.find(p), demand))
}

// heldOutMs returns the midnight from which the given fraction of the days is left. At least one day is on each
// side, or none is held out.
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

// newSearch replays the whole trace under the current settings, to learn which queues the SLAs are about.
func newSearch(ctx context.Context, in *Input, heldOutMs int64) (s *search, err error) {
	s = &search{ctx: ctx, in: in, heldOutMs: heldOutMs, limit: in.MaxReplays}
	whole, types := in.Trace, in.Setup.Queues.Scheduler.Types
	if in.Setup.Nodes != nil {
		whole = withNodes(whole, trace.Nodes(in.Setup.Nodes, types, "node", 0))
	}
	s.records = s.recordsOf(whole)
	s.survey()
	if len(s.nodes) == 0 {
		return nil, cmp.Or(s.err, replay.ErrNoNodes)
	}
	s.whole = s.periodOf(whole, demandSteps)
	s.days = s.whole
	if s.err != nil {
		return nil, s.err
	}
	today := s.days.today
	var leaves []string
	for _, q := range today.Queues {
		leaves = append(leaves, q.Queue)
	}
	s.space, err = newSpace(in.Setup.Queues, groupsOf(s.nodes, types), leaves, in.Options.SLAs)
	if err != nil {
		return nil, err
	}
	if in.Hadoop != nil {
		s.keepToHadoop(in.Hadoop)
	}
	if err := s.prepareLending(); err != nil {
		return nil, err
	}
	s.apps = max(int(today.All.Apps), 1)
	if _, err := s.edit(s.start, nil).apply(); err != nil {
		return nil, fmt.Errorf("the bounds of %s make the settings invalid: %w", in.Options.SLAs.Name, err)
	}
	return s, s.findProtected(today.SLAs)
}

func (s *search) findProtected(results []sla.Result) error {
	var errs []error
	file := s.in.Options.SLAs
	for i, r := range results {
		if r.Jobs == 0 {
			line := file.SLAs[i].Line
			errs = append(errs, fmt.Errorf("%s:%d: SLA %s covers no application of the trace", file.Name, line, r.Name))
		}
		for _, leaf := range r.Queues {
			q := s.unitOf(leaf)
			if q != nil && !slices.Contains(s.protected, q) {
				s.protected = append(s.protected, q)
			}
		}
	}
	return errors.Join(errs...)
}

// periodUntil returns those of the days being searched that are before a time.
func (s *search) periodUntil(untilMs int64) *period {
	// The nodes go on changing, for the work that is still running at the end.
	t := filtered(s.days.Trace, nil, func(r trace.Record) bool { return r.App == nil || r.AtMs() < untilMs })
	t.ToMs = untilMs
	return s.periodOf(t, 0)
}

// periodOf replays some days under the current settings.
func (s *search) periodOf(t trace.Trace, steps int) *period {
	days := &period{Trace: t}
	today, err := s.play(replayKey{}, days.Trace, replay.Setup{Name: s.in.Setup.Name, Queues: s.in.Setup.Queues}, steps)
	days.today, s.err = today, cmp.Or(s.err, err)
	days.outcomes = map[string]*outcome{(&edits{}).key(): today}
	return days
}

// find returns the best plan, as it goes over the whole trace. It searches without the days held out, and if the
// result fails on them, again with them.
func (s *search) find(p *Plan) trial {
	whole, limit, start := s.days, s.limit, s.try(s.start)
	hasJobs := func(r sla.Result) bool { return r.Jobs > 0 }
	switch {
	case !start.valid() || start.safe() && !s.in.Shrink:
		return start
	case !slices.ContainsFunc(start.heldOut, hasJobs) || whole.isSample:
		return s.solve()
	}
	s.days, s.limit = s.periodUntil(s.heldOutMs), limit-s.in.MaxReplays/2
	first := s.solve()
	s.days, s.limit = whole, limit
	if !first.valid() {
		return start
	}
	first = s.try(first.point)
	if first.safe() && sla.AllMet(first.heldOut) {
		return first
	}
	p.SearchedAll, s.cutShort = true, false
	// Percentiles can hide the last days' misses among the others. It is then worth a change to meet them there too.
	s.meetHeldOut = first.safe()
	second := s.solve(first.point)
	s.meetHeldOut = false
	if !second.valid() || first.safe() && !second.safe() {
		return first
	}
	return s.try(second.point)
}

// outdo sets beside a plan that misses an SLA all that the report will: the splits, each missed SLA given everything,
// and whatever else has been replayed. If one of them makes the better plan, it takes that.
func (s *search) outdo(best trial, demand map[string]Demand) trial {
	for before := (trial{}); best.valid() && best.missed > 0 && best.outcome != before.outcome; {
		before = best
		for _, split := range s.splits(best.point, demand) {
			s.try(split)
		}
		s.tryAlone(best)
		rival := best
		for _, seen := range s.days.trials {
			t := s.try(seen.point)
			if t.missed < best.missed {
				rival = better(rival, t)
			}
		}
		if rival.outcome != best.outcome {
			best = better(rival, s.polish(rival, best))
		}
	}
	return best
}

// maxAlone bounds the missed SLAs that are each given everything.
const maxAlone = 5

// tryAlone gives one missed SLA after another every help, whatever that does to the rest.
func (s *search) tryAlone(best trial) {
	tried := 0
	for i, goal := range best.goals {
		if goal.Met || tried == maxAlone {
			continue
		}
		tried++
		for t, step := best, 0; step < 3 && t.valid() && !t.goals[i].Met; step++ {
			own := t.holds(func(h hold) bool { return h.of == i })
			t = s.try(takeFromAll(s, preempt(s, s.lifted(t.point, own), own), own))
		}
	}
}

// describe fills in what the best trial is, and what it costs.
func (s *search) describe(p *Plan, best trial, demand map[string]Demand) (err error) {
	e := s.edit(best.point, s.protected)
	p.after, err = e.apply()
	p.SiteKeys, p.Unchanged = map[string]string{}, e.count() == 0
	for _, key := range s.in.SiteKeys {
		if value, ok := p.before.Site.Lookup(key); ok {
			p.SiteKeys[key] = value
		}
	}
	maps.Copy(p.SiteKeys, e.site)
	if s.in.Hadoop != nil {
		p.Hadoop = s.in.Hadoop.with(e, p.SiteKeys)
	}
	if e.windows != nil {
		p.Windows = &Windows{s.windowZone, e.windows, priceOf(best), priceOf(p.fixed)}
	}
	p.Met, p.Lost, p.Slowed, p.Accepted = best.missed == 0, best.lost, best.slowed, best.accepted
	p.Stranded, p.Base = best.stranded(s.days.today, p.FromMs), Fingerprint(p.before)
	p.MetHeldOut = !slices.ContainsFunc(best.heldOut, func(r sla.Result) bool { return !r.Met || r.Jobs == 0 })
	if len(p.Slowed) > 0 {
		completionMs := map[string]int64{}
		for _, q := range p.Slowed {
			completionMs[q.Queue] = q.AfterMs
		}
		p.AcceptLine = p.file.AcceptLine(completionMs)
	}
	p.Total, p.Together = trace.SizeOf(s.totals[""], s.base.Scheduler.Types), demand[s.root.path]
	for _, q := range s.units {
		if !q.created {
			hasSLA := slices.Contains(s.protected, q)
			p.Queues = append(p.Queues, Queue{q.path, hasSLA, demand[q.path], s.guarantee(best.point, q)})
		}
	}
	return err
}
