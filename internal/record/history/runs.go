package history

import (
	"cmp"
	"math"
	"slices"
)

// run is how long the container with a key ran.
type run struct {
	Key int64 `json:"key"`
	Ms  int64 `json:"ms"`
}

// runLog has the exact number and sum of a stage's run times, and one in 1<<Thinning of them.
type runLog struct {
	Count    int64 `json:"count,omitempty"`
	TotalMs  int64 `json:"totalMs,omitempty"`
	Runs     []run `json:"runs,omitempty"`
	Thinning uint  `json:"thinning,omitempty"`
}

func (l *runLog) add(key, ms int64) {
	l.Runs, l.Thinning = sampled(l.Runs, l.Thinning, maxRuns, l.Count, run{key, max(ms, 0)})
	l.Count, l.TotalMs = l.Count+1, l.TotalMs+max(ms, 0)
}

// sampled offers the item of some index to a sample of one in 1<<thinning. A full sample loses every other item.
func sampled[T any](sample []T, thinning uint, most int, index int64, item T) ([]T, uint) {
	if index&(1<<thinning-1) != 0 {
		return sample, thinning
	}
	if len(sample) == most {
		for i := range most / 2 {
			sample[i] = sample[2*i]
		}
		sample, thinning = sample[:most/2], thinning+1
	}
	return append(sample, item), thinning
}

func (l *runLog) addAll(runs []run) {
	for _, r := range runs {
		l.add(r.Key, r.Ms)
	}
}

func (l *runLog) clone() runLog {
	twin := *l
	twin.Runs = slices.Clone(l.Runs)
	return twin
}

// runsMs returns the run times in the order of granting. A sample is scaled to the true mean.
func (l *runLog) runsMs() (runsMs []int64) {
	slices.SortFunc(l.Runs, func(a, b run) int { return cmp.Compare(a.Key, b.Key) })
	var sumMs int64
	for _, r := range l.Runs {
		sumMs += r.Ms
	}
	scale := float64(l.TotalMs) / float64(max(l.Count, 1)) * float64(len(l.Runs)) / float64(max(sumMs, 1))
	for _, r := range l.Runs {
		runsMs = append(runsMs, int64(math.Round(float64(r.Ms)*scale)))
	}
	return runsMs
}
