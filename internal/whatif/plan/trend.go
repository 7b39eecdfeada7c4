package plan

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
)

// Trend is how the work submitted in a day has changed over the trace, as a straight line.
type Trend struct {
	Shape Shape `json:"shape"`
	// Days counts the whole days, which have no gap. Resource is the type of which they ask most of the cluster.
	Days     int    `json:"days"`
	Resource string `json:"resource,omitempty"`
	// PerDay is the slope, as a fraction of the mean day's work, which the line passes at MiddleMs.
	PerDay   float64 `json:"perDay,omitempty"`
	MiddleMs int64   `json:"middleMs,omitempty"`
	// LeastPerDay and MostPerDay hold the true slope about 19 times in 20.
	LeastPerDay float64 `json:"leastPerDay,omitempty"`
	MostPerDay  float64 `json:"mostPerDay,omitempty"`
}

// Shape is what can be said of a trend.
type Shape string

// The shapes. A flat trend is one that the differences between days could hide.
const (
	TooShort Shape = "too short"
	Flat     Shape = "flat"
	Falling  Shape = "falling"
	Rising   Shape = "rising"
)

const (
	// leastTrendDays gives each day of the week a second one to be compared with.
	leastTrendDays = 14
	// horizonMs is the furthest that a line is drawn.
	horizonMs = 3 * 365 * human.DayMs
	// mostGapMs is the most that a day may lack and still count.
	mostGapMs = 30 * human.MinuteMs
	// maxTrendDays bounds the days that are compared with each other, the last ones.
	maxTrendDays = 3 * 365
)

// dayWork is the resource-seconds submitted on a day, which counts from the start of the trace.
type dayWork struct {
	day     int64
	seconds map[string]float64
}

func wholeDays(h *trace.Header, records iter.Seq[trace.Record], file *sla.File) (days []dayWork) {
	count := (h.ToMs - h.FromMs + mostGapMs) / human.DayMs
	first := max(count-maxTrendDays, 0)
	for day := first; day < count; day++ {
		days = append(days, dayWork{day, map[string]float64{}})
	}
	lacksMs := map[int64]int64{}
	for r := range records {
		if r.Gap != nil {
			for _, d := range days {
				fromMs := h.FromMs + d.day*human.DayMs
				lacksMs[d.day] += max(min(r.Gap.ToMs, fromMs+human.DayMs)-max(r.Gap.FromMs, fromMs), 0)
			}
		}
		a, day := r.App, (r.AtMs()-h.FromMs)/human.DayMs
		if a == nil || a.SubmitMs < h.FromMs || day < first || day >= count || file.IsIncident(a.ID, a.Queue, a.SubmitMs) {
			continue
		}
		for name, seconds := range a.Work() {
			days[day-first].seconds[name] += seconds
		}
	}
	return slices.DeleteFunc(days, func(d dayWork) bool { return lacksMs[d.day] > mostGapMs })
}

// trendOf compares each day only with the same day of other weeks, so that a weekend is no trend. The slope is the
// median over those pairs, which one odd day does not move, and it counts if the pairs agree on its sign more than
// chance would have them: the seasonal Kendall test, at about 5%.
func trendOf(days []dayWork, fromMs int64, total trace.Size) Trend {
	t := Trend{Shape: TooShort, Days: len(days)}
	if len(days) < leastTrendDays {
		return t
	}
	sums := map[string]float64{}
	var middle float64
	var weekdays [7][]dayWork
	for _, d := range days {
		for name, seconds := range d.seconds {
			sums[name] += seconds
		}
		middle += (float64(d.day) + 0.5) / float64(len(days))
		weekdays[d.day%7] = append(weekdays[d.day%7], d)
	}
	t.Shape = Flat
	var most float64
	for _, name := range slices.Sorted(maps.Keys(total)) {
		share := sums[name] / float64(max(total[name], 1))
		if share > most {
			t.Resource, most = name, share
		}
	}
	var slopes []float64
	var agreement, variance float64
	for _, same := range weekdays {
		var mean float64
		for _, d := range same {
			mean += d.seconds[t.Resource] / float64(len(same))
		}
		if mean == 0 {
			continue
		}
		for i, later := range same {
			for _, earlier := range same[:i] {
				rise := later.seconds[t.Resource] - earlier.seconds[t.Resource]
				slopes = append(slopes, rise/mean/float64(later.day-earlier.day))
				agreement += float64(cmp.Compare(rise, 0))
			}
		}
		n := float64(len(same))
		variance += n * (n - 1) * (2*n + 5) / 18
	}
	chance := 2 * math.Sqrt(variance)
	if math.Abs(agreement)-1 < chance {
		return t
	}
	slices.Sort(slopes)
	t.PerDay = slopes[len(slopes)/2]
	beyond := max((len(slopes)-int(math.Ceil(chance)))/2, 0)
	t.LeastPerDay, t.MostPerDay = slopes[beyond], slopes[len(slopes)-1-beyond]
	t.MiddleMs = fromMs + int64(middle*human.DayMs)
	if t.PerDay > 0 {
		t.Shape = Rising
	} else if t.PerDay < 0 {
		t.Shape = Falling
	}
	return t
}

// reachesMs returns when a day's work is some multiple of the trace's mean, or zero if the trend does not lead there.
func (t *Trend) reachesMs(load float64) int64 {
	if t.Shape != Rising {
		return 0
	}
	afterMs := (load - 1) / t.PerDay * human.DayMs
	if afterMs > horizonMs {
		return 0
	}
	return max(t.MiddleMs+int64(afterMs), 1)
}
