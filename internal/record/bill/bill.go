// Package bill puts prices on usage. docs/plan/history.md describes the charges.
package bill

import (
	"cmp"
	"math"
	"slices"

	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/record/history"
	"github.com/clew-project/clew/internal/record/usage"
)

// Rates are prices by resource type: of a GB of memory for an hour, or of one of anything else.
type Rates map[string]float64

// Prices are the rates for use within a queue's guarantee, for use above it, and for a guarantee that is not used.
type Prices struct {
	Guaranteed Rates `json:"guaranteed"`
	Borrowed   Rates `json:"borrowed"`
	Idle       Rates `json:"idle,omitempty"`
}

// Charge is an amount of each resource type, in the units of Rates, and its cost.
type Charge struct {
	Hours map[string]float64 `json:"hours,omitempty"`
	Cost  float64            `json:"cost"`
}

// Line is the charges of one account, or those for one queue's idle guarantee.
type Line struct {
	AtMs  int64  `json:"atMs,omitempty"`
	Queue string `json:"queue"`
	Name  string `json:"name,omitempty"`
	Apps  int64  `json:"apps"`

	Guaranteed Charge `json:"guaranteed"`
	Borrowed   Charge `json:"borrowed"`
	// Lent costs nothing, since the container that holds the memory pays for it.
	Lent Charge  `json:"lent"`
	Idle Charge  `json:"idle"`
	Cost float64 `json:"cost"`
}

// Bill is the lines, by time and queue.
type Bill struct {
	Prices Prices `json:"prices"`
	Lines  []Line `json:"lines"`
}

// Of takes usage whose accounts are split. With byStep, an idle guarantee has a line for each step.
func Of(u *history.Usage, prices Prices, byStep bool) *Bill {
	b := &Bill{Prices: prices, Lines: []Line{}}
	for _, a := range u.Accounts {
		l := Line{AtMs: a.AtMs, Queue: a.Queue, Name: a.Name, Apps: a.Apps}
		for _, name := range u.Resources {
			lent := float64(a.Lent[name])
			l.Guaranteed.add(name, float64(a.Seconds[name])-lent-a.Borrowed[name], prices.Guaranteed)
			l.Borrowed.add(name, a.Borrowed[name], prices.Borrowed)
			l.Lent.add(name, lent, nil)
		}
		b.add(l)
	}
	for i := range u.Queues {
		if u.Queues[i].Leaf && len(prices.Idle) > 0 {
			b.addIdle(u.Table, &u.Queues[i], byStep)
		}
	}
	slices.SortStableFunc(b.Lines, func(x, y Line) int {
		return cmp.Or(cmp.Compare(x.AtMs, y.AtMs), cmp.Compare(x.Queue, y.Queue))
	})
	return b
}

func (c *Charge) add(resourceName string, seconds float64, rates Rates) {
	if seconds <= 0 {
		return
	}
	hours := seconds / 3600
	if resourceName == resource.MemoryName {
		hours /= 1024
	}
	if c.Hours == nil {
		c.Hours = map[string]float64{}
	}
	c.Hours[resourceName] += hours
	c.Cost += hours * rates[resourceName]
}

// round keeps millionths, so that the costs add up as they are printed.
func round(n float64) float64 { return math.Round(1e6*n) / 1e6 }

func (b *Bill) add(l Line) {
	for _, c := range []*Charge{&l.Guaranteed, &l.Borrowed, &l.Lent, &l.Idle} {
		for name, hours := range c.Hours {
			c.Hours[name] = round(hours)
		}
		c.Cost = round(c.Cost)
		l.Cost = round(l.Cost + c.Cost)
	}
	b.Lines = append(b.Lines, l)
}

func (b *Bill) addIdle(t *usage.Table, q *usage.QueueTable, byStep bool) {
	l := Line{Queue: q.Queue}
	for step, ms := range t.CoveredMs {
		for _, name := range t.Resources {
			guarantee, _ := q.At(usage.Guarantee, name, step)
			allocated, _ := q.At(usage.Allocated, name, step)
			borrowed, _ := q.At(usage.Borrowed, name, step)
			l.Idle.add(name, (guarantee-allocated+borrowed)*float64(ms)/1000, b.Prices.Idle)
		}
		if byStep {
			l.AtMs = t.FromMs + int64(step)*t.StepMs
		}
		if l.Idle.Hours != nil && (byStep || step == len(t.CoveredMs)-1) {
			b.add(l)
			l = Line{Queue: q.Queue}
		}
	}
}
