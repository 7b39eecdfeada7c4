package replay

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/base/stats"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/usage"
	"github.com/clew-project/clew/internal/whatif/report"
)

// Document sets the results side by side, with times in the given zone.
func (c *Comparison) Document(zone *time.Location) *report.Document {
	title := fmt.Sprintf("Replay of %s to %s (%s)", human.Time(c.FromMs, zone), human.Time(c.ToMs, zone), zone)
	d := &report.Document{Title: title}
	first, lead := c.Results[0], d.Add("")
	if c.Accuracy != nil {
		lead.Say("%s", c.Accuracy)
	}
	c.DescribeSetup(lead, first)
	if c.Grown != nil {
		lead.Say("%s", c.Grown)
	}
	for _, r := range c.Results {
		addFailures(lead, r)
		if r.Unmeasured() {
			lead.Say("DO NOT RELY ON THIS for lending: it is on under %s, but %v. Its figures are those without lending.",
				r.Name, ErrUnmeasured)
		}
	}
	c.addSummaries(d)
	c.addLending(d)
	if len(c.Results) == 1 {
		addVerdicts(d.Add("How it goes"), first)
	}
	c.AddCertainty(d, zone)
	if len(first.SLAs) > 0 {
		s := d.Add("SLAs").Row(c.header("SLA", "GOAL")...)
		s.Focus = c.Results[len(c.Results)-1].Name
		for i, goal := range first.SLAs {
			s.Row(c.row(func(r *Result) string { return r.SLAs[i].Verdict() }, goal.Name, goal.Goal)...)
		}
	}
	c.AddChains(d, zone, c.Results...)
	c.AddQueues(d)
	for _, changes := range c.Changes {
		addChanges(d, "Applications that gain most under "+changes.Name, changes.Gainers, zone)
		addChanges(d, "Applications that lose most under "+changes.Name, changes.Losers, zone)
	}
	for _, r := range c.Results {
		if r.All.Failed > 0 {
			s := d.Add("Applications that did not run to their end under " + r.Name)
			s.Say("There are %d. The first:", r.All.Failed).Row("APPLICATION", "QUEUE", "REASON")
			for _, f := range r.Failures[:min(len(r.Failures), maxChanges)] {
				s.Row(f.App, f.Queue, f.Reason)
			}
		}
	}
	c.AddAccuracy(d)
	c.AddCharts(d, zone, c.Results...)
	return d
}

// DescribeSetup says what one of the results was played on.
func (c *Comparison) DescribeSetup(s *report.Section, r *Result) {
	preemption := "off"
	p := c.setups[r.Name].Queues.Scheduler.Preemption
	if p.Enabled && !p.ObserveOnly {
		preemption = "on"
	}
	s.Say("%s: %s scheduler with preemption %s, on %s in all.", r.Name, r.Scheduler, preemption, r.cluster())
}

// addFailures says how many applications cannot run, and gives a reason from the queue that has most of them.
func addFailures(s *report.Section, r *Result) {
	if r.All.Failed == 0 {
		return
	}
	q := slices.MaxFunc(r.Queues, func(a, b Queue) int { return cmp.Compare(a.Failed, b.Failed) })
	s.Say("Under %s, %s of %s cannot run, so the times leave them out. %s has %s, and this stops the first: %s.",
		r.Name, human.Grouped(r.All.Failed), human.Counted(r.All.Apps, "application"),
		q.Queue, human.Grouped(q.Failed), q.FirstFailure)
}

// addVerdicts is the summary of a result that has no other to be compared with.
func addVerdicts(s *report.Section, r *Result) {
	s.Item("95%% of the applications start within %s, and 95%% finish within %s.",
		human.Duration(r.All.StartDelay.P95), human.Duration(r.All.Completion.P95))
	if len(r.Queues) > 1 {
		q := slices.MaxFunc(r.Queues, func(a, b Queue) int { return cmp.Compare(a.StartDelay.P95, b.StartDelay.P95) })
		s.Item("%s waits longest: 95%% of its applications start within %s.", q.Queue, human.Duration(q.StartDelay.P95))
	}
	s.Item("%s cannot run, and preemption takes %s.",
		human.Counted(r.All.Failed, "application"), human.Counted(r.All.Preemptions, "container"))
	if len(r.SLAs) > 0 {
		missed := slices.DeleteFunc(slices.Clone(r.SLAs), func(result sla.Result) bool { return result.Met })
		s.Item("SLAs that are missed: %d of %d.", len(missed), len(r.SLAs))
	}
}

// AddAccuracy adds each queue's error, if the trace was checked.
func (c *Comparison) AddAccuracy(d *report.Document) {
	if !c.Accuracy.Checked() {
		return
	}
	s := d.Add("P95 completion time, as recorded and as replayed")
	s.Row("QUEUE", "APPLICATIONS", "RECORDED", "REPLAYED", "ERROR")
	for _, q := range c.Accuracy.Queues {
		off := human.Percent(q.Error)
		if q.never() {
			off = "total"
		}
		s.Row(q.Queue, count(q.Apps), human.Duration(q.RecordedMs), q.replayed(), off)
	}
}

func (c *Comparison) header(first ...string) []string {
	return c.row(func(r *Result) string { return r.Name }, first...)
}

func (c *Comparison) row(cell func(*Result) string, first ...string) []string {
	for _, r := range c.Results {
		first = append(first, cell(r))
	}
	return first
}

// figure is a row of a queue's table.
type figure struct {
	label string
	cell  func(*Queue) string
	// trend, if set, compares a queue under the first setup with the same under another.
	trend func(was, is *Queue) trend
}

func countFigure(label string, of func(*Queue) int64) figure {
	return figure{
		label: label,
		cell:  func(q *Queue) string { return count(of(q)) },
		trend: func(was, is *Queue) trend { return trend(cmp.Compare(of(is), of(was))) },
	}
}

func timeFigure(label string, of func(*Queue) stats.Summary) figure {
	return figure{
		label: label + " P50 / P95 / max",
		cell:  func(q *Queue) string { return Spread(of(q)) },
		trend: func(was, is *Queue) trend {
			if of(was).Count == 0 {
				return same
			}
			return trendOf(of(was).P95, of(is).P95)
		},
	}
}

func waitFigure(what, class string) figure {
	cell := func(q *Queue) string { return human.Duration(q.MeanWaitMs[class]) }
	return figure{label: "mean wait for " + what, cell: cell}
}

func (c *Comparison) figures() []figure {
	figures := []figure{
		{label: "applications", cell: func(q *Queue) string { return count(q.Apps) }},
		countFigure("  not run to their end", func(q *Queue) int64 { return q.Failed }),
	}
	if len(c.Results[0].SLAs) > 0 {
		figures = append(figures, countFigure("  over an SLA's limit", func(q *Queue) int64 { return q.SLAMisses }))
	}
	figures = append(figures,
		timeFigure("start delay", func(q *Queue) stats.Summary { return q.StartDelay }),
		timeFigure("completion", func(q *Queue) stats.Summary { return q.Completion }),
		figure{
			label: "time to guarantee P50 / P95 / max",
			cell:  func(q *Queue) string { return Spread(q.TimeToGuarantee) },
		},
		waitFigure("admission", "admission"),
		waitFigure("the AM to start", "starting"),
		waitFigure("quota", "quota"),
		waitFigure("placement", "placement"),
		countFigure("preemptions", func(q *Queue) int64 { return q.Preemptions }),
	)
	if c.lends() {
		figures = append(figures, countFigure("evictions", func(q *Queue) int64 { return q.Evictions }))
	}
	return append(figures,
		figure{label: "  work lost", cell: func(q *Queue) string { return Work(q.LostSeconds) }},
		figure{label: "utilisation of memory / vcores", cell: func(q *Queue) string { return share(q.Utilization) }},
		figure{label: "  of which borrowed", cell: func(q *Queue) string { return share(q.Borrowed) }},
	)
}

func count(n int64) string { return strconv.FormatInt(n, 10) }

// Spread spells the median, 95th percentile and maximum of some durations.
func Spread(s stats.Summary) string {
	if s.Count == 0 {
		return "none"
	}
	return human.Duration(s.P50) + " / " + human.Duration(s.P95) + " / " + human.Duration(s.Max)
}

// Work spells resource-seconds as hours of memory and of vcores.
func Work(seconds map[string]float64) string {
	if seconds[resource.MemoryName] == 0 {
		return "0"
	}
	return fmt.Sprintf("%.2f GB-h, %.2f vcore-h",
		seconds[resource.MemoryName]/1024/3600, seconds[resource.VCoresName]/3600)
}

func share(of map[string]float64) string {
	return human.Percent(of[resource.MemoryName]) + " / " + human.Percent(of[resource.VCoresName])
}

// queuePaths returns the queues that any result has figures for.
func (c *Comparison) queuePaths() []string {
	paths := map[string]bool{}
	for _, r := range c.Results {
		for _, q := range r.Queues {
			paths[q.Queue] = true
		}
	}
	return slices.Sorted(maps.Keys(paths))
}

// AddQueues adds a table for each queue, and one for all together. It marks what is worse than under the first setup.
func (c *Comparison) AddQueues(d *report.Document) {
	add := func(heading string, of func(*Result) *Queue) {
		s := d.Add("").Row(c.header(heading)...)
		s.Focus = c.Results[len(c.Results)-1].Name
		for _, f := range c.figures() {
			s.Row(c.row(func(r *Result) string {
				if f.trend != nil && f.trend(of(c.Results[0]), of(r)) == worse {
					return report.Worse(f.cell(of(r)))
				}
				return f.cell(of(r))
			}, f.label)...)
		}
	}
	d.Add("Queues")
	paths := c.queuePaths()
	for _, path := range paths {
		add(path, func(r *Result) *Queue { return r.Queue(path) })
	}
	if len(paths) != 1 {
		add("all queues", func(r *Result) *Queue { return &r.All })
	}
}

func addChanges(d *report.Document, heading string, changes []Change, zone *time.Location) {
	if len(changes) == 0 {
		return
	}
	s := d.Add(heading).Row("APPLICATION", "NAME", "QUEUE", "SUBMITTED", "TOOK", "TAKES")
	for _, c := range changes {
		s.Row(c.App, c.Name, c.Queue, human.Time(c.SubmitMs, zone),
			human.Duration(c.BeforeMs), human.Duration(c.AfterMs))
	}
}

// AddCharts adds the usage of some of the results.
func (c *Comparison) AddCharts(d *report.Document, zone *time.Location, results ...*Result) {
	charts := &report.Charts{Zone: zone.String()}
	for _, r := range results {
		if r.Usage == nil {
			return
		}
		view := report.View{Name: r.Name, Table: r.Usage.Only(usage.Charted...), SLAs: r.SLAs, Gaps: c.Gaps}
		charts.Views = append(charts.Views, view)
	}
	d.Add("Usage").Charts = charts
}
