package calendar

import (
	"cmp"
	"math/bits"
	"slices"
	"time"
)

// cycleDays is 28 years, in which every date falls on every day of the week.
const cycleDays = 28*365 + 7

// Combinations returns every set of windows that is ever open, the empty one first and the largest last. The empty
// one is there even if the windows leave no time for it, since it is what Hadoop reads.
func (c *Calendar) Combinations() []Set {
	days := int64(7)
	if c.isMonthly() {
		days = cycleDays
	}
	// Days on which the same spans start, after days on which the same did, are alike.
	type starts [MaxWindows]uint16
	sets, seen := []Set{0}, map[[2]starts]bool{}
	var yesterday starts
	for day := int64(0); day <= days; day++ {
		var today starts
		date := dateOf(day)
		for i, w := range c.Windows {
			for k, s := range w.When.spans {
				if s.startsOn(date) {
					today[i] |= 1 << k
				}
			}
		}
		if day > 0 && !seen[[2]starts{yesterday, today}] {
			seen[[2]starts{yesterday, today}] = true
			sets = append(sets, c.openOn(day)...)
		}
		yesterday = today
	}
	slices.SortFunc(sets, func(a, b Set) int {
		return cmp.Or(cmp.Compare(bits.OnesCount16(uint16(a)), bits.OnesCount16(uint16(b))), cmp.Compare(a, b))
	})
	return slices.Compact(sets)
}

// openOn returns the sets that are open in the course of a day, going by the clock alone.
func (c *Calendar) openOn(day int64) []Set {
	openings := (&Calendar{Zone: time.UTC, Windows: c.Windows}).around(day)
	sets := []Set{openAt(openings, day*dayMs)}
	for _, o := range openings {
		for _, edgeMs := range [...]int64{o.fromMs, o.toMs} {
			if day*dayMs < edgeMs && edgeMs < (day+1)*dayMs {
				sets = append(sets, openAt(openings, edgeMs))
			}
		}
	}
	slices.Sort(sets)
	return slices.Compact(sets)
}
