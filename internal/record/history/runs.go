package history

import (
	"cmp"
	"math"
	"slices"
)

// runLog has the exact number and sum of a stage's run times, and one in 1<<Thinning of them.
type runLog struct {
	Count    int64   `json:"count,omitempty"`
	TotalMs  int64   `json:"totalMs,omitempty"`
	Runs     runList `json:"runs,omitzero"`
	Thinning uint    `json:"thinning,omitempty"`
}

func (l *runLog) add(key, ms int64) {
	if isSampled(l.Count, l.Thinning) {
		if l.Runs.count == maxRuns {
			l.Runs, l.Thinning = packRuns(everyOther(l.Runs.unpack())), l.Thinning+1
		}
		l.Runs.add(run{key, max(ms, 0)})
	}
	l.Count, l.TotalMs = l.Count+1, l.TotalMs+max(ms, 0)
}

// isSampled reports whether the item of some index belongs in a sample of one in 1<<thinning.
func isSampled(index int64, thinning uint) bool { return index&(1<<thinning-1) == 0 }

// everyOther thins a full sample, in place.
func everyOther[T any](sample []T) []T {
	half := sample[:len(sample)/2]
	for i := range half {
		half[i] = sample[2*i]
	}
	return half
}

func (l *runLog) addAll(runs []run) {
	for _, r := range runs {
		l.add(r.Key, r.Ms)
	}
}

func (l *runLog) clone() runLog {
	twin := *l
	twin.Runs = l.Runs.clone()
	return twin
}

// runsMs returns the run times in the order of granting. A sample is scaled to the true mean.
func (l *runLog) runsMs() (runsMs []int64) {
	runs := l.Runs.unpack()
	slices.SortFunc(runs, func(a, b run) int { return cmp.Compare(a.Key, b.Key) })
	var sumMs int64
	for _, r := range runs {
		sumMs += r.Ms
	}
	scale := float64(l.TotalMs) / float64(max(l.Count, 1)) * float64(len(runs)) / float64(max(sumMs, 1))
	for _, r := range runs {
		runsMs = append(runsMs, int64(math.Round(float64(r.Ms)*scale)))
	}
	return runsMs
}
