// Package calendar says which named windows of the day, week or month are open at a given time. It reads no clock
// and keeps no state, so the answer is the same after a restart, a failover or a pause of any length.
package calendar

import (
	"math"
	"slices"
	"time"
)

const (
	// MaxWindows is the number of windows that a Set can hold.
	MaxWindows = 16
	// MaxLeadMs bounds a window's lead time.
	MaxLeadMs = dayMs / 2
	// Never is the time of a change that does not come.
	Never = math.MaxInt64

	dayMs = 24 * 3600 * 1000
)

// Calendar is immutable.
type Calendar struct {
	Zone    *time.Location
	Windows []Window
}

// Window is a named part of the day, week or month.
type Window struct {
	Name string
	When When
	// LeadMs is how long before it opens its settings come into force.
	LeadMs int64
}

// Set holds windows by their place in Calendar.Windows.
type Set uint16

// Only returns the set of one window.
func Only(window int) Set { return 1 << window }

// Has reports whether a window is in the set.
func (s Set) Has(window int) bool { return s&Only(window) != 0 }

// Names returns the names of a set's windows, in the calendar's order.
func (c *Calendar) Names(s Set) (names []string) {
	for i, w := range c.Windows {
		if s.Has(i) {
			names = append(names, w.Name)
		}
	}
	return names
}

// Moment is the state of the windows at one time.
type Moment struct {
	// Open are the windows that are open, and InForce those whose settings apply. They differ only in a lead time,
	// when InForce is what will be open at its end. So lead times make no combination of their own.
	Open, InForce Set
}

// Leads reports whether settings are in force ahead of their time.
func (m Moment) Leads() bool { return m.Open != m.InForce }

// opening is one stretch of time for which a window is open.
type opening struct {
	window               int
	leadMs, fromMs, toMs int64
}

// At returns the state of the windows at a time.
func (c *Calendar) At(nowMs int64) Moment { return momentOf(c.around(c.dayOf(nowMs)), nowMs) }

func momentOf(openings []opening, nowMs int64) Moment {
	aheadMs := nowMs
	for _, o := range openings {
		// A window that is open already, as when one day's opening runs into the next, has nothing to prepare for.
		if o.leadMs <= nowMs && o.fromMs > aheadMs && !openAt(openings, o.fromMs-1).Has(o.window) {
			aheadMs = o.fromMs
		}
	}
	return Moment{Open: openAt(openings, nowMs), InForce: openAt(openings, aheadMs)}
}

func openAt(openings []opening, atMs int64) (open Set) {
	for _, o := range openings {
		if o.fromMs <= atMs && atMs < o.toMs {
			open |= Only(o.window)
		}
	}
	return open
}

// NextMs returns the first time after nowMs at which the state differs, or Never.
func (c *Calendar) NextMs(nowMs int64) int64 {
	now := c.At(nowMs)
	return c.FirstMs(nowMs, func(m Moment) bool { return m != now })
}

// FirstMs returns the first time after nowMs at which a window or a lead time begins or ends and leaves a state that
// is wanted, or Never.
func (c *Calendar) FirstMs(nowMs int64, wanted func(Moment) bool) int64 {
	today := c.dayOf(nowMs)
	for day := today; day <= today+c.searchDays(); day++ {
		openings := c.around(day)
		var edges []int64
		for _, o := range openings {
			edges = append(edges, o.leadMs, o.fromMs, o.toMs)
		}
		slices.Sort(edges)
		fromMs, toMs := max(c.instant(day*dayMs), nowMs+1), c.instant((day+1)*dayMs)
		for _, edgeMs := range edges {
			if fromMs <= edgeMs && edgeMs < toMs && wanted(momentOf(openings, edgeMs)) {
				return edgeMs
			}
		}
	}
	return Never
}

// searchDays is long enough for anything that happens at all to happen again. A weekly window may lose one opening
// to daylight saving, and a Monday that is the 31st can take years.
func (c *Calendar) searchDays() int64 {
	if c.isMonthly() {
		return 3 * 366
	}
	return 16
}

// CycleMs is a time within which the usual windows have all opened: some more than a day, a week or two months.
func (c *Calendar) CycleMs() int64 {
	switch {
	case c.isMonthly():
		return 63 * dayMs
	case c.has(func(s span) bool { return s.weekdays != everyDay }):
		return 8 * dayMs
	}
	return 2 * dayMs
}

func (c *Calendar) isMonthly() bool {
	return c.has(func(s span) bool { return s.monthDays != everyDay })
}

func (c *Calendar) has(is func(span) bool) bool {
	return slices.ContainsFunc(c.Windows, func(w Window) bool { return slices.ContainsFunc(w.When.spans, is) })
}

// around returns the openings that bear on a day: one that began the day before may still be open, and the lead time
// of one on the day after may have begun.
func (c *Calendar) around(day int64) (openings []opening) {
	for d := day - 1; d <= day+1; d++ {
		date := dateOf(d)
		for i, w := range c.Windows {
			for _, s := range w.When.spans {
				if !s.startsOn(date) {
					continue
				}
				fromMs, toMs := c.instant(d*dayMs+s.fromMs), c.instant(d*dayMs+s.toMs)
				if fromMs < toMs {
					openings = append(openings, opening{i, fromMs - w.LeadMs, fromMs, toMs})
				}
			}
		}
	}
	return openings
}

func (c *Calendar) offsetMs(atMs int64) int64 {
	_, seconds := time.UnixMilli(atMs).In(c.Zone).Zone()
	return 1000 * int64(seconds)
}

// dayOf counts the zone's days from 1970. Where the clock is put back over midnight, the new day has begun for good.
func (c *Calendar) dayOf(atMs int64) int64 {
	day := int64(math.Floor(float64(atMs+c.offsetMs(atMs)) / dayMs))
	if atMs >= c.instant((day+1)*dayMs) {
		day++
	}
	return day
}

// instant returns when the zone's clock first shows a time or a later one. So a time that is shown twice counts the
// first time, and one that is skipped comes with the jump. Either way the order of times is kept, and daylight saving
// cannot bring together windows that are otherwise apart.
func (c *Calendar) instant(clockMs int64) int64 {
	before, after := c.offsetMs(clockMs-dayMs), c.offsetMs(clockMs+dayMs)
	early, late := clockMs-after, clockMs-before
	if before == after || c.offsetMs(late) == before {
		return late
	}
	if c.offsetMs(early) == after {
		return early
	}
	for early+1 < late {
		middle := early + (late-early)/2
		if c.offsetMs(middle) == after {
			late = middle
		} else {
			early = middle
		}
	}
	return late
}
