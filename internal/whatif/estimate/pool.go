package estimate

import (
	"math"
	"slices"
	"sort"
)

const (
	// sharedLuck is how much the lengths of a queue's live applications go together, as a correlation. People submit
	// like jobs in batches, and if each were drawn alone their errors would cancel and the range come out too narrow.
	sharedLuck = 0.5
	// leastOwnRuns is how many runs a user needs in a queue for those alone to stand for the user's next.
	leastOwnRuns = 5
)

// pool is what is known of a queue's applications, for those of which nothing better is.
type pool struct {
	queue  string
	runs   []*profile
	byUser map[string][]*profile
	// holds are about containers, and lengths about whole applications.
	holds, lengths lifetimes
}

// lifetimes has how long some things lasted, and how long others have lasted so far, each sorted.
type lifetimes struct{ endedMs, livingMs []int64 }

// poolsOf returns a pool for each queue with a live application. It is filled when it is first used.
func poolsOf(s *Snapshot, known *knownRuns) map[string]*pool {
	pools := map[string]*pool{}
	for i := range s.apps {
		a := &s.apps[i]
		p := pools[a.Queue]
		if p == nil {
			p = &pool{queue: a.Queue, runs: known.byQueue[a.Queue]}
			pools[a.Queue] = p
		}
		if a.isOver() || a.isFresh() || len(p.runs) == 0 || isSession(a.report.Submission) {
			continue
		}
		// An older one would stand against finished runs that are no longer kept.
		if a.report.Submission.SubmitMs >= p.runs[0].submitMs {
			p.holds.livingMs = append(p.holds.livingMs, a.oldestTaskAgeMs(s.state.NowMs))
			p.lengths.livingMs = append(p.lengths.livingMs, s.state.NowMs-a.registeredMs())
		}
	}
	return pools
}

func (a *liveApp) oldestTaskAgeMs(nowMs int64) (ms int64) {
	for k := range a.tasks {
		ms = max(ms, nowMs-k.StartMs)
	}
	return ms
}

func (p *pool) fill() {
	p.byUser = map[string][]*profile{}
	for _, run := range p.runs {
		p.byUser[run.job.User] = append(p.byUser[run.job.User], run)
		p.lengths.endedMs = append(p.lengths.endedMs, run.lengthMs)
		if run.holdMs > 0 {
			p.holds.endedMs = append(p.holds.endedMs, run.holdMs)
		}
	}
	for _, list := range [][]int64{p.holds.endedMs, p.holds.livingMs, p.lengths.endedMs, p.lengths.livingMs} {
		slices.Sort(list)
	}
}

// outlookOf returns nil for an application that has outlasted all that have finished in its queue.
func (p *pool) outlookOf(a *liveApp, nowMs int64) *outlook {
	if len(p.runs) == 0 {
		return nil
	}
	if p.byUser == nil {
		p.fill()
	}
	if a.isFresh() {
		runs := p.byUser[a.User]
		if len(runs) < leastOwnRuns {
			runs = p.runs
		}
		return &outlook{Queue, len(runs), func(d *dice) course { return course{runs[d.IntN(len(runs))], 1} }}
	}
	isIdle := a.running()+a.asked() == 0
	known, ageMs := &p.holds, a.oldestTaskAgeMs(nowMs)
	if isIdle {
		known, ageMs = &p.lengths, nowMs-a.movedMs()
	}
	longer := len(beyond(known.endedMs, ageMs))
	if longer == 0 {
		return nil
	}
	return &outlook{Queue, longer, func(d *dice) course {
		lengthMs := known.draw(ageMs, d.shareIn(p.queue), d)
		if isIdle {
			return course{&profile{tailMs: lengthMs}, 1}
		}
		return course{&profile{stages: []stage{{runsMs: []int64{lengthMs}}}, tailMs: p.runs[len(p.runs)-1].endingMs()}, 1}
	}}
}

// endingMs returns how long a master took to end after its last task.
func (p *profile) endingMs() int64 {
	if len(p.stages) == 0 {
		return usualTailMs
	}
	return p.tailMs
}

// shareIn returns a number that is spread evenly from 0 to 1, and leans the same way for a whole queue.
func (d *dice) shareIn(queue string) float64 {
	luck, known := d.luck[queue]
	if !known {
		luck = d.NormFloat64()
		d.luck[queue] = luck
	}
	z := math.Sqrt(sharedLuck)*luck + math.Sqrt(1-sharedLuck)*d.NormFloat64()
	return math.Erfc(-z/math.Sqrt2) / 2
}

func beyond(sortedMs []int64, ms int64) []int64 {
	return sortedMs[sort.Search(len(sortedMs), func(i int) bool { return sortedMs[i] > ms }):]
}

// draw returns the lifetime at a share of those longer than an age. Finished ones alone would make it too short,
// since the long ones are still running. So a share that falls on a living one draws again among those longer than
// that, which gives Kaplan and Meier's estimate. Beyond the longest, half last twice as long again.
func (l *lifetimes) draw(ageMs int64, share float64, d *dice) int64 {
	for {
		ended, living := beyond(l.endedMs, ageMs), beyond(l.livingMs, ageMs)
		if len(ended) == 0 {
			return scaled(ageMs, 1/(1-d.Float64()))
		}
		rank := min(int(share*float64(len(ended)+len(living))), len(ended)+len(living)-1)
		// i counts the living ones that come before that rank, in the order of both lists together.
		rankOf := func(i int) int { return i + len(ended) - len(beyond(ended, living[i])) }
		i := sort.Search(len(living), func(i int) bool { return rankOf(i) >= rank })
		if i == len(living) || rankOf(i) > rank {
			return ended[rank-i]
		}
		ageMs, share = living[i], d.Float64()
	}
}
