//go:build linux

package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A leadingFigure is a row of the table that the page begins with.
type leadingFigure struct{ caseName, measure, label string }

const jobTimeMeasure = "submit to finished, ms"

var leadingFigures = []leadingFigure{
	{"lend-spark", rateMeasure, "Spark jobs finished an hour on the same node, with lending on"},
	{"lend-slack", rateMeasure, "The same for jobs that use 54% of the memory that they ask for"},
	{"capacity", "containers/s", "Containers a second, Capacity"},
	{"fair", "containers/s", "Containers a second, Fair"},
	{"latency", "ask to grant P99, ms", "Ask to grant with room free, P99, ms"},
	{"shell", jobTimeMeasure, "A small shell job, submit to finished, ms"},
	{"spark-upload", jobTimeMeasure, "A small Spark job that uploads its jars, submit to finished, ms"},
	{"restart", "kill to the next container, ms", "ResourceManager killed, to its next container, ms"},
	{"capacity", residentMeasure, "ResourceManager's memory when saturated, MB"},
	{"memory", residentMeasure, "The same at 2,000 containers a second, MB"},
}

const (
	leadingHead = "| Measure | Case | clew | Hadoop | clew's advantage | Runs |\n|---|---|--:|--:|--:|--:|\n"
	// leadingRuns is how often a case with a leading figure is run, unless -runs says otherwise.
	leadingRuns = 3
)

func (c benchCase) leads() bool {
	return slices.ContainsFunc(leadingFigures, func(l leadingFigure) bool { return l.caseName == c.name })
}

// repeated holds the figures of each run of a case.
type repeated map[side][][]figure

// sorted returns one measure's figures, the least first.
func (r repeated) sorted(s side, index int) (figures []figure) {
	for _, run := range r[s] {
		figures = append(figures, run[index])
	}
	slices.SortFunc(figures, func(a, b figure) int { return cmp.Compare(a.value, b.value) })
	return figures
}

// medians takes each measure by itself.
func (r repeated) medians() results {
	middle := results{}
	for s, runs := range r {
		for i := range runs[0] {
			middle[s] = append(middle[s], r.sorted(s, i)[len(runs)/2])
		}
	}
	return middle
}

// spread spells a median, with the least and the most if there were several runs.
func (r repeated) spread(s side, index int) string {
	all := r.sorted(s, index)
	median := formatNumber(all[len(all)/2].value)
	if len(all) == 1 {
		return median
	}
	return fmt.Sprintf("%s (%s to %s)", median, formatNumber(all[0].value), formatNumber(all[len(all)-1].value))
}

// rival returns the best of Hadoop's sides that have the same nodes as clew, and the figure's place among the measures.
// The side is empty if clew or all of those are missing.
func (r repeated) rival(l leadingFigure) (best side, index int) {
	middle := r.medians()
	index = slices.IndexFunc(middle[clewSide], func(f figure) bool { return f.measure == l.measure })
	if index < 0 {
		return "", index
	}
	alone := results{}
	for s, figures := range middle {
		alone[s] = figures[min(index, len(figures)):]
	}
	return alone.best(defaultSide, tunedSide, batchedSide), index
}

// isQuoted reports whether the leading table would now show a figure of a side.
func (r repeated) isQuoted(caseName string, s side) bool {
	return s == clewSide || slices.ContainsFunc(leadingFigures, func(l leadingFigure) bool {
		best, _ := r.rival(l)
		return l.caseName == caseName && best == s
	})
}

// leadingRow is empty if clew has no rival.
func (r repeated) leadingRow(l leadingFigure) string {
	rival, index := r.rival(l)
	if rival == "" {
		return ""
	}
	middle := r.medians()
	ratio := advantage(middle[clewSide][index], middle[rival][index])
	return fmt.Sprintf("| %s | `%s` | %s | %s | %sx | %d |\n", l.label, l.caseName, r.spread(clewSide, index),
		r.spread(rival, index), formatNumber(ratio), min(len(r[clewSide]), len(r[rival])))
}

// mergeLeading returns the leading table with one case's rows replaced.
func (r repeated) mergeLeading(old, caseName string) string {
	rows := map[string]string{}
	for line := range strings.Lines(old) {
		label, _, _ := strings.Cut(strings.TrimPrefix(line, "| "), " |")
		rows[label] = line
	}
	table := leadingHead
	for _, l := range leadingFigures {
		if l.caseName == caseName {
			rows[l.label] = cmp.Or(r.leadingRow(l), rows[l.label])
		}
		table += rows[l.label]
	}
	return table
}
