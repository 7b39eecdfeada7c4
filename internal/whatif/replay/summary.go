package replay

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/queues/review"
	"github.com/clew-project/clew/internal/whatif/report"
)

const (
	// maxSentences keeps each part of the summary to what a reader takes in at once.
	maxSentences = 6
	// A time has moved if it differs by both this share and a second.
	notableShare = 0.05
	// fewApps is the number of applications below which the P95 is simply the slowest.
	fewApps = 20
)

// AddSummary says what changes from one of the comparison's results to another, who gains, and who pays.
func (c *Comparison) AddSummary(d *report.Document, before, after *Result) {
	d.Add("").Say("%s", c.inShort(before, after))
	c.addChanges(d, before, after)
	c.addOutcomes(d, before, after, "")
}

// addSummaries sets each result beside the first. One that would read like an earlier one is told from that instead.
func (c *Comparison) addSummaries(d *report.Document) {
	told := map[string]*Result{}
	for _, r := range c.Results[1:] {
		d.Add("").Say("%s", c.inShort(c.Results[0], r))
		var draft report.Document
		text := strings.Join(c.addChanges(&draft, c.Results[0], r).Items, "\n")
		c.addChanges(d, cmp.Or(told[text], c.Results[0]), r)
		told[text] = r
		if len(c.Results) > 2 {
			c.addOutcomes(d, c.Results[0], r, fmt.Sprintf(" from %s to %s", c.Results[0].Name, r.Name))
		} else {
			c.addOutcomes(d, c.Results[0], r, "")
		}
	}
}

// inShort puts the price where the smallest screen shows it.
func (c *Comparison) inShort(before, after *Result) string {
	var gainers []string
	for _, o := range c.outcomes(before, after, better) {
		gainers = append(gainers, o.queue)
	}
	gain := someOf(gainers) + " gain"
	if len(gainers) < 2 {
		gain = cmp.Or(someOf(gainers), "no queue") + " gains"
	}
	payers := c.outcomes(before, after, worse)
	slowed := c.slowedApps(before, after)
	if len(payers) == 0 && slowed != "" {
		return fmt.Sprintf("In short, under %s %s. No queue pays at its P95, but %s.", after.Name, gain, slowed)
	}
	if len(payers) == 0 {
		return fmt.Sprintf("In short, under %s %s, and no queue pays.", after.Name, gain)
	}
	pays := "pays"
	if len(payers) > 1 {
		pays = "pays most"
	}
	worst := payers[0]
	return fmt.Sprintf("In short, under %s %s. %s %s: it %s.",
		after.Name, gain, worst.queue, pays, human.List(worst.clauses))
}

// someOf lists the first few names, and counts the rest.
func someOf(names []string) string {
	if len(names) > maxSentences {
		names = append(slices.Clone(names[:maxSentences]), fmt.Sprint(len(names)-maxSentences, " more"))
	}
	return human.List(names)
}

func (c *Comparison) addChanges(d *report.Document, before, after *Result) *report.Section {
	s := d.Add(fmt.Sprintf("What changes from %s to %s", before.Name, after.Name))
	none := fmt.Sprintf("Nothing: %s has the same guarantees, limits and nodes as %s.", after.Name, before.Name)
	addSentences(s, c.changes(before, after), none, "clew config diff lists every change")
	return s
}

func (c *Comparison) addOutcomes(d *report.Document, before, after *Result, suffix string) {
	var gains, costs []string
	for i := range after.SLAs {
		was, is := &before.SLAs[i], &after.SLAs[i]
		figures := fmt.Sprintf("(%s): %s, against %s before.", is.Goal, is.Value(), was.Value())
		if is.Met && !was.Met {
			gains = append(gains, fmt.Sprintf("The SLA %s is now met %s", is.Name, figures))
		} else if was.Met && !is.Met {
			costs = append(costs, fmt.Sprintf("The SLA %s is now MISSED %s", is.Name, figures))
		}
	}
	for _, o := range c.outcomes(before, after, better) {
		gains = append(gains, o.String())
	}
	for _, o := range c.outcomes(before, after, worse) {
		costs = append(costs, o.String())
	}
	const (
		rest = "the tables of the queues have them all"
		none = "No queue: none has its P95 start delay or completion time "
	)
	addSentences(d.Add("Who gains"+suffix), gains, none+"cut by 5%.", rest)
	pays := d.Add("Who pays" + suffix)
	addSentences(pays, costs, none+"grow by 5%, or loses more containers.", rest)
	slowed := c.slowedApps(before, after)
	if slowed != "" {
		pays.Item("In all, %s.", slowed)
	}
	losers := c.changesTo(before, after).Losers
	if len(losers) > 0 {
		worst := losers[0]
		if trendOf(worst.BeforeMs, worst.AfterMs) == worse {
			name := cmp.Or(worst.Name, worst.App)
			pays.Item("The application that loses most is %s in %s: it takes %s instead of %s.",
				name, worst.Queue, human.Duration(worst.AfterMs), human.Duration(worst.BeforeMs))
		}
	}
}

// changesTo is empty unless before is the first result, which alone is compared by application.
func (c *Comparison) changesTo(before, after *Result) Changes {
	at := slices.IndexFunc(c.Changes, func(changes Changes) bool { return changes.Name == after.Name })
	if at < 0 || before != c.Results[0] {
		return Changes{}
	}
	return c.Changes[at]
}

// slowedApps counts what a queue's P95 can hide. A lone one needs no count: it is named as the one that loses most.
func (c *Comparison) slowedApps(before, after *Result) string {
	slowed := c.changesTo(before, after).Slowed
	if slowed < 2 {
		return ""
	}
	return fmt.Sprintf("%s of %s take longer by both a quarter and a minute",
		human.Grouped(slowed), human.Counted(after.All.Apps, "application"))
}

func addSentences(s *report.Section, sentences []string, none, rest string) {
	if len(sentences) == 0 {
		s.Item("%s", none)
	} else if len(sentences) > maxSentences+1 {
		more := fmt.Sprintf("And so on for %d more; %s.", len(sentences)-maxSentences, rest)
		sentences = append(sentences[:maxSentences], more)
	}
	s.Items = append(s.Items, sentences...)
}

func (c *Comparison) changes(before, after *Result) (sentences []string) {
	if before.Nodes != after.Nodes || !maps.Equal(before.Total, after.Total) {
		sentences = append(sentences, fmt.Sprintf("The cluster goes from %s to %s.", before.cluster(), after.cluster()))
	}
	was, is := c.setups[before.Name], c.setups[after.Name]
	if !slices.Equal(was.Nodes, is.Nodes) && sentences == nil {
		sentences = append(sentences, "The nodes add up to the same, but differ in their sizes or labels.")
	}
	if len(is.Nodes) == 0 { // they have all left by the end
		is.Nodes = review.Assume(was.Queues.Scheduler, is.Queues.Scheduler)
	}
	return append(sentences, review.Summarize(was.Queues, is.Queues, is.Nodes)...)
}

func (r *Result) cluster() string {
	return fmt.Sprintf("%s with %s and %s", human.Plural(r.Nodes, "node"),
		human.Memory(float64(r.Total[resource.MemoryName])), human.Counted(r.Total[resource.VCoresName], "vcore"))
}

// trend is the way that a figure has gone, of which less is better.
type trend int

const (
	better trend = -1
	same   trend = 0
	worse  trend = 1
)

func trendOf(beforeMs, afterMs int64) trend {
	if math.Abs(float64(afterMs-beforeMs)) < max(notableShare*float64(beforeMs), human.SecondMs) {
		return same
	}
	return trend(cmp.Compare(afterMs, beforeMs))
}

// outcome is how one queue fares in one direction. Its weight orders it among the others.
type outcome struct {
	queue   string
	clauses []string
	weight  float64
}

func (o outcome) String() string { return o.queue + " " + human.List(o.clauses) + "." }

// outcomes returns the queues of which some figure has gone one way, the most affected first.
func (c *Comparison) outcomes(before, after *Result, way trend) (all []outcome) {
	for _, path := range c.queuePaths() {
		o := outcomeOf(before.Queue(path), after.Queue(path), way)
		if len(o.clauses) > 0 {
			all = append(all, o)
		}
	}
	sortLargestFirst(all, func(o outcome) float64 { return o.weight })
	return all
}

func outcomeOf(was, is *Queue, way trend) outcome {
	o := outcome{queue: is.Queue}
	add := func(weight float64, format string, args ...any) {
		o.clauses, o.weight = append(o.clauses, fmt.Sprintf(format, args...)), max(o.weight, weight)
	}
	if trend(cmp.Compare(is.Failed, was.Failed)) == way {
		add(math.Inf(1), "has %s of %s that cannot run (%s before)",
			human.Grouped(is.Failed), human.Counted(is.Apps, "application"), human.Grouped(was.Failed))
	}
	addTime := func(verb string, beforeMs, afterMs int64) {
		if trendOf(beforeMs, afterMs) == way {
			if len(o.clauses) == 0 {
				verb += " of its applications"
			}
			add(math.Abs(float64(afterMs-beforeMs)), "%s within %s (%s before)",
				verb, human.Duration(afterMs), human.Duration(beforeMs))
		}
	}
	if was.Completion.Count > 0 && is.Completion.Count > 0 {
		addTime("starts 95%", was.StartDelay.P95, is.StartDelay.P95)
		addTime("finishes 95%", was.Completion.P95, is.Completion.P95)
	}
	hasEarlier := was.WithEarlierMs > 0 && is.WithEarlierMs > 0
	if hasEarlier && len(o.clauses) == 0 && trendOf(was.WithEarlierMs, is.WithEarlierMs) == way {
		add(math.Abs(float64(is.WithEarlierMs-was.WithEarlierMs)),
			"finishes 95%% of its applications within %s (%s before), with those that began before the trace",
			human.Duration(is.WithEarlierMs), human.Duration(was.WithEarlierMs))
	}
	if trend(cmp.Compare(is.Preemptions, was.Preemptions)) == way {
		add(0, "loses %s to preemption (%s before), which costs %s GB-hours of work",
			human.Counted(is.Preemptions, "container"), human.Grouped(was.Preemptions), gbHours(is.LostSeconds))
	}
	if trend(cmp.Compare(is.Evictions, was.Evictions)) == way {
		add(0, "has %s evicted (%s before)", human.Counted(is.Evictions, "extra container"), human.Grouped(was.Evictions))
	}
	return o
}

func gbHours(seconds map[string]float64) string {
	hours := seconds[resource.MemoryName] / 1024 / 3600
	if hours < 100 {
		return strconv.FormatFloat(hours, 'f', 2, 64)
	}
	return human.Grouped(int64(math.Round(hours)))
}

func sortLargestFirst[T any](items []T, size func(T) float64) {
	slices.SortStableFunc(items, func(a, b T) int { return cmp.Compare(size(b), size(a)) })
}

// AddCertainty adds a section on what the figures rest on, and what the trace lacks. It returns the section.
// The Accuracy is not in it: a report leads with that.
func (c *Comparison) AddCertainty(d *report.Document, zone *time.Location) *report.Section {
	s, first := d.Add("How sure this is"), c.Results[0]
	s.Item("It rests on %s submitted over %s. They are taken to come at the same times, "+
		"and their tasks to take as long, under any configuration.",
		human.Counted(first.All.Apps, "application"), human.Duration(c.ToMs-c.FromMs))
	c.addChainCertainty(s)
	var thin []string
	for _, q := range first.Queues {
		if q.Apps > 0 && q.Apps < fewApps {
			thin = append(thin, q.Queue)
		}
	}
	if len(thin) > 0 {
		s.Item("With fewer than %d applications, the P95 of %s is that of the slowest one.", fewApps, someOf(thin))
	}
	if c.Running > 0 {
		s.Item(
			"Applications that still ran when the trace ended: %d. Their times are for the work seen until then.",
			c.Running,
		)
	}
	if c.assumedZone != "" {
		s.Item("The SLA file names no zone, so its times of day are read in %s.", c.assumedZone)
	}
	if first.Incidents > 0 {
		s.Item("Applications marked as incidents, and left out: %d.", first.Incidents)
	}
	if len(c.Gaps) > 0 {
		g := c.Gaps[0]
		s.Item("Gaps in the record: %d, the first from %s for %s.",
			len(c.Gaps), human.Time(g.FromMs, zone), human.Duration(g.ToMs-g.FromMs))
	}
	s.Items = append(s.Items, c.Notes...)
	return s
}
