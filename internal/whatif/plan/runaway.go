package plan

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
)

// Runaway is an application far larger than anything that recurs among its kind.
type Runaway struct {
	App      string  `json:"app"`
	Name     string  `json:"name,omitempty"`
	Queue    string  `json:"queue"`
	SubmitMs int64   `json:"submitMs"`
	GBHours  float64 `json:"gbHours"`
	// Times is its work over the most that its kind reaches on recurringDays days.
	Times float64 `json:"times"`
}

const (
	// A size recurs if it is reached on this many days. So a nightly or a weekly burst is never a runaway.
	recurringDays = 3
	runawayTimes  = 5
	// runawayShare is the least part of its queue's work that a runaway has. A smaller one does not sway a plan.
	runawayShare = 0.01
	maxRunaways  = 20
)

// runaways compares each application with those of its queue that have the same name but for digits, or if
// that name is not seen on enough days, with the whole queue.
func runaways(records iter.Seq[trace.Record], fromMs int64, file *sla.File) (found []Runaway) {
	type kind struct{ queue, name string }
	var all []Runaway
	dailyMost, totals := map[kind]map[int64]float64{}, map[string]float64{}
	for r := range records {
		a := r.App
		if a == nil || a.SubmitMs < fromMs || file.IsIncident(a.ID, "root."+strings.TrimPrefix(a.Queue, "root."), a.SubmitMs) {
			continue
		}
		one := Runaway{App: a.ID, Name: a.Name, Queue: a.Queue, SubmitMs: a.SubmitMs, GBHours: gbHours(a)}
		all, totals[a.Queue] = append(all, one), totals[a.Queue]+one.GBHours
		for _, k := range []kind{{a.Queue, family(a.Name)}, {a.Queue, ""}} {
			if dailyMost[k] == nil {
				dailyMost[k] = map[int64]float64{}
			}
			day := a.SubmitMs / human.DayMs
			dailyMost[k][day] = max(dailyMost[k][day], one.GBHours)
		}
	}
	recurring := map[kind]float64{}
	for k, days := range dailyMost {
		if len(days) > recurringDays {
			recurring[k] = slices.Sorted(maps.Values(days))[len(days)-recurringDays]
		}
	}
	for _, one := range all {
		usual := cmp.Or(recurring[kind{one.Queue, family(one.Name)}], recurring[kind{one.Queue, ""}])
		if usual > 0 && one.GBHours >= runawayTimes*usual && one.GBHours >= runawayShare*totals[one.Queue] {
			one.Times = one.GBHours / usual
			found = append(found, one)
		}
	}
	slices.SortStableFunc(found, func(a, b Runaway) int { return cmp.Compare(b.GBHours, a.GBHours) })
	return found[:min(len(found), maxRunaways)]
}

func family(name string) string { return strings.Join(strings.FieldsFunc(name, unicode.IsDigit), "") }

func gbHours(a *trace.App) (sum float64) {
	for i := range a.Stages {
		sum += a.Stages[i].WorkMs() / human.HourMs * float64(a.Stages[i].Size[resource.MemoryName]) / 1024
	}
	return sum
}
