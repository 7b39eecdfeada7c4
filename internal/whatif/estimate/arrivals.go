package estimate

import (
	"cmp"
	"slices"
	"sort"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/base/recurring"
)

// Work that is submitted later can overtake an application that waits. A job that has kept a steady period is
// expected to keep it. All other work is expected to come as it did on an earlier day, at the same time of day.

const (
	// leastBeats is how many submissions show a period.
	leastBeats = 4
	// A gap may differ from the period by the period divided by beatSlack.
	beatSlack = 5
	// maxDaysBack is how old the day that is played again may be.
	maxDaysBack = 14
)

// arrivals is the work that is expected.
type arrivals struct {
	beats []beat
	// others are the runs of all that has no beat, the earliest first.
	others []*profile
}

// beat is a job with a steady period.
type beat struct {
	runs             []*profile
	nextMs, periodMs int64
	// swayMs is how far a submission usually lies from its time.
	swayMs int64
}

func arrivalsOf(s *Snapshot, known *knownRuns) *arrivals {
	liveMs := map[recurring.Job][]int64{}
	for i := range s.apps {
		report := s.apps[i].report
		if report != nil {
			job := jobOf(report.Submission)
			liveMs[job] = append(liveMs[job], report.Submission.SubmitMs)
		}
	}
	expected, steady := &arrivals{}, map[recurring.Job]bool{}
	for job, runs := range known.byJob {
		b, isSteady := beatOf(runs, liveMs[job])
		steady[job] = isSteady
		// One that has missed two beats has been stopped.
		if isSteady && s.state.NowMs < b.nextMs+b.periodMs+b.periodMs/beatSlack {
			expected.beats = append(expected.beats, b)
		}
	}
	slices.SortFunc(expected.beats, func(a, b beat) int { return cmp.Compare(a.runs[0].id, b.runs[0].id) })
	for _, run := range known.log {
		if !steady[run.job] {
			expected.others = append(expected.others, run)
		}
	}
	return expected
}

func beatOf(runs []*profile, liveMs []int64) (b beat, isSteady bool) {
	if len(runs)+len(liveMs) < leastBeats {
		return b, false
	}
	timesMs := slices.Clone(liveMs)
	for _, run := range runs {
		timesMs = append(timesMs, run.submitMs)
	}
	slices.Sort(timesMs)
	timesMs = slices.Compact(timesMs)
	gaps := int64(len(timesMs) - 1)
	b = beat{runs: runs, periodMs: (timesMs[gaps] - timesMs[0]) / max(gaps, 1)}
	if b.periodMs < human.SecondMs {
		return b, false
	}
	for i := range gaps {
		offMs := timesMs[i+1] - timesMs[i] - b.periodMs
		offMs = max(offMs, -offMs)
		if offMs > b.periodMs/beatSlack {
			return b, false
		}
		b.swayMs += offMs
	}
	b.nextMs, b.swayMs = timesMs[gaps]+b.periodMs, b.swayMs/gaps
	return b, true
}

func (e *arrivals) isEmpty() bool { return len(e.beats) == 0 && len(e.others) < leastBeats }

// expect plans the first arrival of each kind. Each then plans the next.
func (e *arrivals) expect(w *world) {
	for i := range e.beats {
		b := &e.beats[i]
		dueMs := b.nextMs
		if dueMs+b.periodMs/beatSlack < w.nowMs {
			dueMs += b.periodMs
		}
		b.expect(w, dueMs)
	}
	if len(e.others) < leastBeats {
		return
	}
	spanMs := w.nowMs - e.others[0].submitMs
	backMs := spanMs/2 + w.Int64N(max(spanMs/2, 1))
	days := min(spanMs/human.DayMs, maxDaysBack)
	switch {
	case days >= 7 && w.IntN(3) == 0:
		backMs = 7 * human.DayMs
	case days > 0:
		backMs = (1 + w.Int64N(days)) * human.DayMs
	}
	first := sort.Search(len(e.others), func(i int) bool { return e.others[i].submitMs > w.nowMs-backMs })
	if first < len(e.others) && backMs >= human.SecondMs {
		again{e.others[first:], backMs}.expect(w, 0, backMs)
	}
}

func (b *beat) expect(w *world, dueMs int64) {
	w.planExactly(dueMs+int64(w.NormFloat64()*float64(b.swayMs)), func() {
		w.submit(course{b.runs[w.IntN(len(b.runs))], 1})
		b.expect(w, dueMs+b.periodMs)
	})
}

// again is the latest stretch of the past, which is played over and over.
type again struct {
	runs     []*profile
	lengthMs int64
}

func (a again) expect(w *world, i int, shiftMs int64) {
	if i == len(a.runs) {
		i, shiftMs = 0, shiftMs+a.lengthMs
	}
	w.planExactly(a.runs[i].submitMs+shiftMs, func() {
		w.submit(course{a.runs[i], 1})
		a.expect(w, i+1, shiftMs)
	})
}
