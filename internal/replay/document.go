package replay

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/clew-project/clew/internal/human"
	"github.com/clew-project/clew/internal/report"
	"github.com/clew-project/clew/internal/resource"
	"github.com/clew-project/clew/internal/stats"
	"github.com/clew-project/clew/internal/usage"
)

// Document sets the results side by side, with times in the given zone.
func (c *Comparison) Document(zone *time.Location) *report.Document {
	d := &report.Document{Title: fmt.Sprintf("Replay of %s to %s (%s)", human.Time(c.FromMs, zone), human.Time(c.ToMs, zone), zone)}
	c.Describe(d.Add(""), zone)
	if first := c.Results[0]; len(first.SLAs) > 0 {
		s := d.Add("SLAs").Row(c.header("SLA", "GOAL")...)
		for i, goal := range first.SLAs {
			s.Row(c.row(func(r *Result) string { return r.SLAs[i].Verdict() }, goal.Name, goal.Goal)...)
		}
	}
	c.AddQueues(d)
	for _, changes := range c.Changes {
		addChanges(d, "Applications that gain most under "+changes.Name, changes.Gainers, zone)
		addChanges(d, "Applications that lose most under "+changes.Name, changes.Losers, zone)
	}
	for _, r := range c.Results {
		if r.All.Failed > 0 {
			s := d.Add("Applications that did not run to their end under "+r.Name).Say("There are %d. The first:", r.All.Failed).Row("APPLICATION", "QUEUE", "REASON")
			for _, f := range r.Failures[:min(len(r.Failures), maxChanges)] {
				s.Row(f.App, f.Queue, f.Reason)
			}
		}
	}
	c.AddCharts(d, zone, c.Results...)
	return d
}

// Describe says what was played, on what, and what the trace lacks.
func (c *Comparison) Describe(s *report.Section, zone *time.Location) {
	for _, r := range c.Results {
		s.Say("%s: %s scheduler, %d nodes with %s and %d vcores in all.", r.Name, r.Scheduler, r.Nodes, human.Memory(float64(r.Total[resource.MemoryName])), r.Total[resource.VCoresName])
	}
	s.Text = append(s.Text, c.Notes...)
	if n := c.Results[0].Incidents; n > 0 {
		s.Say("Applications marked as incidents, and left out: %d.", n)
	}
	if len(c.Gaps) > 0 {
		s.Say("Gaps in the record: %d, the first from %s for %s.", len(c.Gaps), human.Time(c.Gaps[0].FromMs, zone), human.Duration(c.Gaps[0].ToMs-c.Gaps[0].FromMs))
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

// figure is a row of a queue's table. It is left out if every cell is empty.
type figure struct {
	label string
	cell  func(*Queue) string
}

func figures() []figure {
	return []figure{
		{"applications", func(q *Queue) string { return count(q.Apps) }},
		{"  not run to their end", func(q *Queue) string { return count(q.Failed) }},
		{"  over an SLA's limit", func(q *Queue) string { return count(q.SLAMisses) }},
		{"start delay P50 / P95 / max", func(q *Queue) string { return Spread(q.StartDelay) }},
		{"completion P50 / P95 / max", func(q *Queue) string { return Spread(q.Completion) }},
		{"time to guarantee P50 / P95 / max", func(q *Queue) string { return Spread(q.TimeToGuarantee) }},
		{"mean wait for admission", func(q *Queue) string { return wait(q, "admission") }},
		{"mean wait for the AM to start", func(q *Queue) string { return wait(q, "starting") }},
		{"mean wait for quota", func(q *Queue) string { return wait(q, "quota") }},
		{"mean wait for placement", func(q *Queue) string { return wait(q, "placement") }},
		{"preemptions", func(q *Queue) string { return count(q.Preemptions) }},
		{"  work lost", func(q *Queue) string { return Work(q.LostSeconds) }},
		{"utilisation of memory / vcores", func(q *Queue) string { return share(q.Utilization) }},
		{"  of which borrowed", func(q *Queue) string { return share(q.Borrowed) }},
	}
}

func count(n int64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}

// Spread spells the median, 95th percentile and maximum of some durations, or nothing if there are none.
func Spread(s stats.Summary) string {
	if s.Count == 0 {
		return ""
	}
	return human.Duration(s.P50) + " / " + human.Duration(s.P95) + " / " + human.Duration(s.Max)
}

// Work spells resource-seconds as hours of memory and of vcores.
func Work(seconds map[string]float64) string {
	if seconds[resource.MemoryName] == 0 {
		return ""
	}
	return fmt.Sprintf("%.2f GB-h, %.2f vcore-h", seconds[resource.MemoryName]/1024/3600, seconds[resource.VCoresName]/3600)
}

func wait(q *Queue, class string) string {
	if q.MeanWaitMs[class] == 0 {
		return ""
	}
	return human.Duration(q.MeanWaitMs[class])
}

func share(of map[string]float64) string {
	if of[resource.MemoryName] == 0 {
		return ""
	}
	return human.Percent(of[resource.MemoryName]) + " / " + human.Percent(of[resource.VCoresName])
}

// AddQueues adds a table for each queue, and one for all together.
func (c *Comparison) AddQueues(d *report.Document) {
	paths := map[string]bool{}
	for _, r := range c.Results {
		for _, q := range r.Queues {
			paths[q.Queue] = true
		}
	}
	add := func(heading string, of func(*Result) *Queue) {
		s := d.Add("").Row(c.header(heading)...)
		for _, f := range figures() {
			if row := c.row(func(r *Result) string { return f.cell(of(r)) }, f.label); strings.Join(row[1:], "") != "" {
				s.Row(row...)
			}
		}
	}
	d.Add("Queues")
	for _, path := range slices.Sorted(maps.Keys(paths)) {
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
		s.Row(c.App, c.Name, c.Queue, human.Time(c.SubmitMs, zone), human.Duration(c.BeforeMs), human.Duration(c.AfterMs))
	}
}

// AddCharts adds the usage of some of the results.
func (c *Comparison) AddCharts(d *report.Document, zone *time.Location, results ...*Result) {
	charts := &report.Charts{Zone: zone.String()}
	for _, r := range results {
		if r.Usage == nil {
			return
		}
		charts.Views = append(charts.Views, report.View{Name: r.Name, Table: r.Usage.Only(usage.Charted...), SLAs: r.SLAs, Gaps: c.Gaps})
	}
	d.Add("Usage").Charts = charts
}
