package replay

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/base/recurring"
	"github.com/clew-project/clew/internal/base/stats"
	"github.com/clew-project/clew/internal/record/chain"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/whatif/report"
)

const (
	// maxChains bounds the chains that have figures, and the others what a document lists. JSON has them all.
	maxChains                        = 10_000
	maxListedChains, maxListedPaths  = 20, 3
	maxListedLinks, maxListedOnAPath = 50, 30
)

// Chain is how the runs of one chain went.
type Chain struct {
	// Name has a # for each part that differs from run to run.
	Name   string       `json:"name"`
	Source chain.Source `json:"source"`
	Runs   int64        `json:"runs"`
	// Failed counts the runs with an application that did not run to its end. They are in none of the times.
	Failed     int64         `json:"failed"`
	Completion stats.Summary `json:"completionMs"`
	// Slowest is the critical path of the run that took longest.
	Slowest *sla.Path `json:"slowest,omitempty"`
}

type chainKey struct {
	name   string
	source chain.Source
}

type chainScore struct {
	Chain
	completion stats.Distribution
}

func (s *sim) scoreRun(record *trace.Run, r *sla.Run) {
	key := chainKey{recurring.Pattern(record.Name), record.Source}
	if s.chains.scores == nil {
		s.chains.scores = map[chainKey]*chainScore{}
	}
	c := s.chains.scores[key]
	if c == nil {
		if len(s.chains.scores) == maxChains {
			return
		}
		c = &chainScore{Chain: Chain{Name: key.name, Source: key.source}}
		s.chains.scores[key] = c
	}
	c.Runs++
	if r.Never {
		c.Failed++
		return
	}
	c.completion.Add(r.CompletionMs)
	if c.Slowest == nil || r.CompletionMs > c.Slowest.CompletionMs {
		c.Slowest = r.CriticalPath()
	}
}

// results has the chain that takes longest first.
func (c *chains) results() (all []Chain) {
	for score := range maps.Values(c.scores) {
		score.Completion = score.completion.Summary()
		all = append(all, score.Chain)
	}
	slices.SortFunc(all, func(a, b Chain) int {
		byTime := cmp.Compare(b.Completion.Max, a.Completion.Max)
		return cmp.Or(byTime, cmp.Compare(a.Name, b.Name), cmp.Compare(a.Source, b.Source))
	})
	return all
}

func (r *Result) chain(like Chain) Chain {
	at := slices.IndexFunc(r.Chains, func(c Chain) bool { return c.Name == like.Name && c.Source == like.Source })
	if at < 0 {
		return Chain{}
	}
	return r.Chains[at]
}

// AddChains adds each chain's times under some results, the critical paths under the last, and the inferred links.
func (c *Comparison) AddChains(d *report.Document, zone *time.Location, results ...*Result) {
	last := results[len(results)-1]
	if len(last.Chains) > 0 {
		addChainTimes(d.Add("Chains, from first submission to last end, as P50 / P95 / max"), results)
	}
	var paths int
	for _, goal := range last.SLAs {
		if goal.CriticalPath != nil {
			paths++
			AddPath(d, fmt.Sprintf("SLA %s under %s", goal.Name, last.Name), "worst", goal.CriticalPath, zone)
		}
	}
	for _, ch := range last.Chains[:min(len(last.Chains), maxListedPaths)] {
		if paths == 0 && ch.Slowest != nil {
			AddPath(d, ch.Name+" under "+last.Name, "slowest", ch.Slowest, zone)
		}
	}
	if len(c.Links.Inferred) > 0 {
		addInferred(d.Add("Links that were inferred"), c.Links.Inferred)
	}
}

func addChainTimes(s *report.Section, results []*Result) {
	first, last := results[0], results[len(results)-1]
	header := []string{"CHAIN", "LINKS", "RUNS"}
	for _, r := range results {
		header = append(header, r.Name)
	}
	s.Row(header...).Focus = last.Name
	for _, ch := range last.Chains[:min(len(last.Chains), maxListedChains)] {
		row, was := []string{ch.Name, string(ch.Source), count(ch.Runs)}, first.chain(ch)
		for _, r := range results {
			is := r.chain(ch)
			cell := Spread(is.Completion)
			if is.Failed > 0 {
				cell += fmt.Sprintf(", and %d not run to the end", is.Failed)
			}
			if is.Failed > was.Failed || was.Completion.Count > 0 && trendOf(was.Completion.P95, is.Completion.P95) == worse {
				cell = report.Worse(cell)
			}
			row = append(row, cell)
		}
		s.Row(row...)
	}
	if len(last.Chains) > maxListedChains {
		s.Say("These are the %d that take longest. The JSON has all %d.", maxListedChains, len(last.Chains))
	}
}

// AddPath adds a critical path. Which says how its run was chosen, as "worst".
func AddPath(d *report.Document, of, which string, p *sla.Path, zone *time.Location) {
	s := d.Add("Critical path of " + of)
	s.Row("APPLICATION", "NAME", "QUEUE", "SUBMITTED-AFTER", "START-DELAY", "WAIT", "TAKES")
	for _, step := range p.Steps[:min(len(p.Steps), maxListedOnAPath)] {
		takes := human.Duration(step.CompletionMs)
		if step.Never {
			takes = "never ends"
		}
		s.Row(step.App, step.Name, step.Queue, human.Duration(step.SubmitMs),
			human.Duration(step.StartDelayMs), human.Duration(step.WaitMs), takes)
	}
	began := fmt.Sprintf("The %s run, of %s, begins at %s", which, p.Chain, human.Time(p.SubmitMs, zone))
	most := slices.MaxFunc(p.Steps, func(a, b sla.PathStep) int { return cmp.Compare(a.WaitMs, b.WaitMs) })
	switch {
	case slices.ContainsFunc(p.Steps, func(step sla.PathStep) bool { return step.Never }):
		s.Say("%s and does not run to its end.", began)
	case most.WaitMs < human.SecondMs:
		s.Say("%s and takes %s. Nothing on its path waits.", began, human.Duration(p.CompletionMs))
	default:
		s.Say("%s and takes %s. The longest wait on its path is %s, by %s in %s.", began,
			human.Duration(p.CompletionMs), human.Duration(most.WaitMs), cmp.Or(most.Name, most.App), most.Queue)
	}
	if len(p.Steps) > maxListedOnAPath {
		s.Say("These are the first %d of its %d applications. The JSON has them all.", maxListedOnAPath, len(p.Steps))
	}
}

func addInferred(s *report.Section, links []chain.Inference) {
	s.Say("The time of each of these jobs moves from day to day, and keeps a steady gap to the end of another. " +
		"If that is not why it starts, --chains named replays it at its recorded times.")
	s.Row("JOB", "USER", "FOLLOWS", "RUNS", "GAP", "MOVES-DAILY-BY")
	for _, l := range links[:min(len(links), maxListedLinks)] {
		gap := human.Duration(l.GapMs) + " ± " + human.Duration(l.SpreadMs)
		s.Row(l.Job, l.User, human.List(l.Follows), fmt.Sprintf("%d of %d", l.Linked, l.Runs), gap,
			human.Duration(l.WanderMs))
	}
	if len(links) > maxListedLinks {
		s.Say("These are the first %d. The JSON has all %d.", maxListedLinks, len(links))
	}
}

func (c *Comparison) addChainCertainty(s *report.Section) {
	var runs int64
	for _, ch := range c.Results[0].Chains {
		runs += ch.Runs
	}
	if runs > 0 {
		s.Item("In %s of chains, though, an application comes when those that it follows have ended, "+
			"after its recorded gap.", human.Counted(runs, "run"))
	}
	if c.Links.Missing > 0 {
		s.Item("Links to applications that the trace lacks, which are left out: %d. The first: %s.",
			c.Links.Missing, c.Links.FirstMissing)
	}
}
