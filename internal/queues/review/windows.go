package review

import (
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/core/calendar"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/queueconf"
)

// variant is the figures under one combination of windows.
type variant struct {
	*figures
	windows []string
}

// addWindows records when each window is open, and the figures under each combination.
func (f *figures) addWindows(result *queueconf.Result, nodes []NodeGroup) {
	table := result.Scheduler.Timetable
	if table == nil {
		return
	}
	for _, w := range table.Windows {
		f.put("", "window "+w.Name, table.Describe(w))
	}
	for _, set := range table.Combinations()[1:] {
		f.variants = append(f.variants, variant{figuresOf(result.During(set), nodes), table.Names(set)})
	}
}

func isAmong(some, all []string) bool {
	return !slices.ContainsFunc(some, func(name string) bool { return !slices.Contains(all, name) })
}

// during returns the figures under the most of some windows that the configuration has together.
func (f *figures) during(windows []string) *figures {
	for _, v := range slices.Backward(f.variants) {
		if isAmong(v.windows, windows) {
			return v.figures
		}
	}
	return f
}

// windowChanges returns what changes in windows, but for what changes just so outside them or in fewer of them. It
// files their briefs under the same names.
func windowChanges(before, after *figures, plain []Change) (changes []Change) {
	type told struct {
		windows []string
		changes []Change
	}
	all := []told{{nil, plain}}
	variants := slices.Concat(after.variants, before.variants)
	slices.SortStableFunc(variants, func(a, b variant) int { return len(a.windows) - len(b.windows) })
	for _, v := range variants {
		was, is := before.during(v.windows), after.during(v.windows)
		own := plainDiff(was, is)
		for _, c := range own {
			isTold := func(t told) bool { return isAmong(t.windows, v.windows) && slices.Contains(t.changes, c) }
			if c.Queue == "" || slices.ContainsFunc(all, isTold) {
				continue
			}
			id := figureID{c.Queue, c.Figure}
			c.Figure += " " + calendar.During(v.windows)
			named := figureID{c.Queue, c.Figure}
			before.briefs[named], after.briefs[named] = was.briefs[id], is.briefs[id]
			changes = append(changes, c)
		}
		all = append(all, told{v.windows, own})
	}
	return changes
}

// adviseWindows adds the warnings that hold only in some windows.
func adviseWindows(result *queueconf.Result, nodes []NodeGroup, warnings conf.Problems) conf.Problems {
	table := result.Scheduler.Timetable
	if table == nil {
		return warnings
	}
	for _, set := range table.Combinations()[1:] {
		for _, p := range Advise(result.During(set), nodes) {
			isTold := func(told conf.Problem) bool { return told.Key == p.Key && told.Origin == p.Origin }
			if !slices.ContainsFunc(warnings, isTold) {
				p.Message = calendar.During(table.Names(set)) + ": " + p.Message
				warnings = append(warnings, p)
			}
		}
	}
	return warnings
}

func isWindowFigure(figure string) bool { return strings.HasPrefix(figure, "window ") }
