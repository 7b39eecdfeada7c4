package chain

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/base/stats"
)

// That one job comes soon after another every day proves nothing: so do two that cron starts ten minutes apart.
// What shows a link is that the later job's time moves from day to day, and that the earlier one's end moves with it
// for a reason of its own: jobs whose scheduler runs late all move together.
const (
	leastDays = 5
	// leastWanderMs is more than a client's start-up varies by.
	leastWanderMs = 20 * human.SecondMs
	maxGapMs      = 5 * human.MinuteMs
	// steadyPercent of the runs must keep the gap. The rest may be started by hand.
	steadyPercent = 80
	// maxChance bounds the chance that any of the jobs which were tried fits a job so well by accident.
	maxChance = 0.001

	// These bound the work for one job.
	maxSampled, maxNearby, maxCandidates, maxFanIn = 30, 2000, 16, 4
)

// Inference is one recurring job that was found to follow some others.
type Inference struct {
	Job     string   `json:"job"`
	User    string   `json:"user"`
	Follows []string `json:"follows"`
	// Linked of its Runs came about GapMs after the last of those had ended, most within SpreadMs of that.
	Linked   int   `json:"linked"`
	Runs     int   `json:"runs"`
	GapMs    int64 `json:"gapMs"`
	SpreadMs int64 `json:"spreadMs"`
	// WanderMs is how far its time of day usually moves from one day to the next.
	WanderMs int64 `json:"wanderMs"`
}

type inferrer struct {
	*finder
	// runsOf has the jobs of each kind that are in no chain yet, and byEnd all of those that have ended.
	runsOf [][]int
	byEnd  []int
	// follower marks the kinds that have been linked.
	follower map[int]bool
}

func (f *finder) infer() {
	in := inferrer{finder: f, runsOf: make([][]int, len(f.kinds)), follower: map[int]bool{}}
	for i, n := range f.nodes {
		if n.source == "" && !n.fixed && f.jobs[i].Name != "" {
			in.runsOf[n.kind] = append(in.runsOf[n.kind], i)
		}
	}
	for _, runs := range in.runsOf {
		if len(runs) >= leastDays {
			in.byEnd = append(in.byEnd, runs...)
		}
	}
	slices.SortStableFunc(in.byEnd, func(a, b int) int { return cmp.Compare(f.jobs[a].doneMs(), f.jobs[b].doneMs()) })
	for kind := range in.runsOf {
		in.explain(kind)
	}
}

// explain links the runs of one job, if the ends of some others account for their times.
func (in *inferrer) explain(kind int) {
	runs := in.runsOf[kind]
	wanderMs := in.wanderMs(runs)
	if wanderMs < leastWanderMs {
		return
	}
	candidates, tried := in.candidates(kind)
	best := in.bestFit(runs, candidates)
	if best == nil || best.gapMs > maxGapMs || 4*best.spreadMs > wanderMs {
		return
	}
	mayShareAClock := func(other int) bool { return !in.follower[other] && in.lengthSpreadMs(other) < 2*best.spreadMs }
	if slices.ContainsFunc(best.kinds, mayShareAClock) {
		return
	}
	// One of the steady runs only sets the gap. Each other would fall so near it by accident with about this chance.
	steady := float64(stats.Rank(steadyPercent, int64(len(runs))))
	each := float64(best.spreadMs) / float64(wanderMs)
	if math.Pow(float64(tried), float64(len(best.kinds)))*math.Pow(each, steady-1) > maxChance {
		return
	}
	found := Inference{
		Job: in.kinds[kind].Name, User: in.jobs[runs[0]].User,
		Runs: len(runs), GapMs: best.gapMs, SpreadMs: best.spreadMs, WanderMs: wanderMs,
	}
	for _, other := range best.kinds {
		found.Follows = append(found.Follows, in.kinds[other].Name)
	}
	slices.Sort(found.Follows)
	for at, i := range runs {
		if best.gapsMs[at] > best.gapMs+max(4*best.spreadMs, human.MinuteMs) {
			continue
		}
		found.Linked++
		for _, other := range best.kinds {
			in.link(i, in.before(runs, at, other), Inferred)
		}
	}
	in.Inferred = append(in.Inferred, found)
	in.follower[kind] = true
}

// lengthSpreadMs returns how near to its usual length most runs of a job are.
func (in *inferrer) lengthSpreadMs(kind int) int64 {
	var lengthsMs []int64
	for _, i := range in.runsOf[kind] {
		lengthsMs = append(lengthsMs, in.jobs[i].EndMs-in.jobs[i].SubmitMs)
	}
	slices.Sort(lengthsMs)
	usualMs := lengthsMs[(len(lengthsMs)-1)/2]
	for at, ms := range lengthsMs {
		lengthsMs[at] = max(ms-usualMs, usualMs-ms)
	}
	return spreadOf(lengthsMs)
}

// spreadOf returns the distance that the steady runs stay within.
func spreadOf(offMs []int64) int64 {
	slices.Sort(offMs)
	return max(offMs[stats.Rank(steadyPercent, int64(len(offMs)))-1], human.SecondMs)
}

// wanderMs returns the median distance from a run's time of day to the nearest run a day later, or as many days later
// as the next one is. It is zero for too few days.
func (in *inferrer) wanderMs(runs []int) int64 {
	if len(runs) < leastDays {
		return 0
	}
	var distances stats.Distribution
	days := map[int64]bool{}
	for _, i := range runs {
		atMs := in.jobs[i].SubmitMs
		days[(atMs-in.jobs[runs[0]].SubmitMs+human.DayMs/2)/human.DayMs] = true
		next := in.firstFrom(runs, atMs+human.DayMs/2)
		if next == len(runs) {
			continue
		}
		dueMs := atMs + (in.jobs[runs[next]].SubmitMs-atMs+human.DayMs/2)/human.DayMs*human.DayMs
		after := in.firstFrom(runs, dueMs)
		distanceMs := dueMs - in.jobs[runs[after-1]].SubmitMs
		if after < len(runs) {
			distanceMs = min(distanceMs, in.jobs[runs[after]].SubmitMs-dueMs)
		}
		distances.Add(distanceMs)
	}
	if len(days) < leastDays {
		return 0
	}
	return distances.Percentile(50)
}

// candidates returns the kinds that most often end just before a job, and how many ever do. One that runs much more
// often always has an end nearby, and is left out.
func (in *inferrer) candidates(kind int) (kinds []int, tried int) {
	runs, counts := in.runsOf[kind], map[int]int{}
	for at := 0; at < len(runs); at += (len(runs) + maxSampled - 1) / maxSampled {
		atMs := in.jobs[runs[at]].SubmitMs
		end, _ := slices.BinarySearchFunc(in.byEnd, atMs+1, func(i int, ms int64) int {
			return cmp.Compare(in.jobs[i].doneMs(), ms)
		})
		for _, i := range slices.Backward(in.byEnd[max(end-maxNearby, 0):end]) {
			if atMs-in.jobs[i].doneMs() > maxGapMs {
				break
			}
			other := in.nodes[i].kind
			if other != kind && len(in.runsOf[other]) <= 2*len(runs) {
				counts[other]++
			}
		}
	}
	kinds = slices.SortedFunc(maps.Keys(counts), func(a, b int) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
	return kinds[:min(len(kinds), maxCandidates)], len(kinds)
}

// before returns the run of another kind that ended last before one of some runs, and since the one before that.
func (in *inferrer) before(runs []int, at, kind int) int {
	others, atMs := in.runsOf[kind], in.jobs[runs[at]].SubmitMs
	end := in.firstFrom(others, atMs)
	for _, i := range slices.Backward(others[max(end-maxFanIn, 0):end]) {
		j := &in.jobs[i]
		if j.Running || j.doneMs() > atMs {
			continue
		}
		if at > 0 && j.doneMs() <= in.jobs[runs[at-1]].SubmitMs {
			break
		}
		return i
	}
	return None
}

// fit is how steadily some runs come after the last end among some kinds.
type fit struct {
	kinds []int
	// gapsMs has one for each run. It is noGapMs where one of the kinds had not ended.
	gapsMs          []int64
	gapMs, spreadMs int64
	// errorMs is the mean distance from the usual gap, in which no run counts for more than maxGapMs.
	errorMs int64
}

const noGapMs = human.MaxDurationMs

// bestFit adds one kind after another while that makes the gap much steadier, as it does for a job that waits for
// several.
func (in *inferrer) bestFit(runs, candidates []int) (best *fit) {
	var kinds []int
	for len(kinds) < maxFanIn {
		var next *fit
		for _, other := range candidates {
			try := in.fit(runs, append(slices.Clone(kinds), other))
			if next == nil || cmp.Or(cmp.Compare(try.errorMs, next.errorMs), cmp.Compare(try.gapMs, next.gapMs)) < 0 {
				next = try
			}
		}
		if next == nil || best != nil && 4*next.errorMs >= 3*best.errorMs {
			break
		}
		best, kinds = next, next.kinds
	}
	return best
}

func (in *inferrer) fit(runs, kinds []int) *fit {
	f := &fit{kinds: kinds, gapsMs: make([]int64, len(runs))}
	for at, i := range runs {
		f.gapsMs[at] = noGapMs
		for _, kind := range kinds {
			earlier := in.before(runs, at, kind)
			if earlier == None {
				f.gapsMs[at] = noGapMs
				break
			}
			f.gapsMs[at] = min(f.gapsMs[at], max(in.jobs[i].SubmitMs-in.jobs[earlier].EndMs, 0))
		}
	}
	f.gapMs = slices.Sorted(slices.Values(f.gapsMs))[(len(runs)-1)/2]
	offMs := make([]int64, len(runs))
	for at, gapMs := range f.gapsMs {
		offMs[at] = max(gapMs-f.gapMs, f.gapMs-gapMs)
		if gapMs == noGapMs {
			offMs[at] = noGapMs
		}
		f.errorMs += min(offMs[at], maxGapMs)
	}
	f.errorMs /= int64(len(runs))
	f.spreadMs = spreadOf(offMs)
	return f
}
