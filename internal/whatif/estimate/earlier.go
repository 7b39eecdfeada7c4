package estimate

import (
	"math"
	"slices"
	"sort"

	"github.com/clew-project/clew/internal/core/resource"
)

// A job's next run is taken to be like one of its earlier runs, a little faster or slower. What the run has done so
// far makes some of those courses likelier than others, and rules out those in which it would have ended.

const (
	// maxOverrun is how many times as long as its longest earlier run a job may take before those runs say nothing.
	maxOverrun = 3
	// firstSpread is the standard deviation of the logarithm of a run's length that is assumed before any is seen.
	firstSpread = 0.15
	// leastSpread is the same for the tasks of a stage, however alike they were.
	leastSpread = 0.04
	// surprise is the chance of a run unlike all earlier ones, and of a task unlike all in its stage.
	surprise = 0.01
	// weighedTasks is how many running containers, and how many finished ones, weigh on a course.
	weighedTasks = 6
)

// nearScales are the sevenths of a normal distribution, and farScales the paces of a surprising run.
var (
	nearScales = []float64{-1.58, -0.8, -0.37, 0, 0.37, 0.8, 1.58}
	farScales  = []float64{0.5, 0.7, 1.2, 1.4, 1.7, 2, 2.5, maxOverrun}
)

func (d *dice) logNormal(spread float64) float64 { return math.Exp(spread * d.NormFloat64()) }

func byEarlierRuns(a *liveApp, runs []*profile, nowMs int64) *outlook {
	if len(runs) == 0 {
		return nil
	}
	blur := blurOf(runs)
	if a.isFresh() {
		return &outlook{EarlierRuns, len(runs), func(d *dice) course {
			return course{runs[d.IntN(len(runs))], d.logNormal(blur)}
		}}
	}
	seen := evidenceOf(a, nowMs)
	var courses []course
	var sums []float64 // of the weights up to each course
	var total float64
	weigh := func(c course, prior float64) {
		weight := prior * seen.likelihood(c)
		if weight > 0 {
			total += weight
			courses, sums = append(courses, c), append(sums, total)
		}
	}
	longest := runs[0]
	for _, run := range runs {
		for _, z := range nearScales {
			weigh(course{run, math.Exp(blur * z)}, 1/float64(len(runs)*len(nearScales)))
		}
		if run.lengthMs > longest.lengthMs {
			longest = run
		}
	}
	for _, scale := range farScales {
		weigh(course{longest, scale}, surprise/scale/scale/float64(len(farScales)))
	}
	if len(courses) == 0 {
		return nil
	}
	return &outlook{EarlierRuns, len(runs), func(d *dice) course {
		return courses[min(sort.SearchFloat64s(sums, d.Float64()*total), len(courses)-1)]
	}}
}

// blurOf returns how far a new run may lie from the nearest earlier one. It shrinks as they fill the gaps.
func blurOf(runs []*profile) float64 {
	lengthsMs := make([]int64, len(runs))
	for i, run := range runs {
		lengthsMs[i] = run.holdMs + run.tailMs
	}
	n := float64(len(runs))
	_, spread := logMoments(lengthsMs)
	return math.Sqrt((spread*spread*(n-1)+firstSpread*firstSpread)/n) * math.Pow(n, -0.25)
}

// logMoments returns the mean and the standard deviation of the logarithms.
func logMoments(valuesMs []int64) (mean, spread float64) {
	var sum, squares float64
	for _, ms := range valuesMs {
		x := math.Log(float64(max(ms, 1)))
		sum += x
		squares += x * x
	}
	n := float64(len(valuesMs))
	return sum / n, math.Sqrt(max(squares-sum*sum/n, 0) / max(n-1, 1))
}

// evidence is what a live application has done so far.
type evidence struct {
	*liveApp
	isIdle         bool
	idleMs         int64
	worked         float64 // in MB times milliseconds
	youngestMs     int64
	sampledRunning []runningTask
	moments        map[*stage][2]float64
}

type runningTask struct {
	priority int32
	ageMs    int64
}

func evidenceOf(a *liveApp, nowMs int64) *evidence {
	e := &evidence{
		liveApp: a, idleMs: nowMs - a.movedMs(), worked: a.workedMBMs(nowMs), moments: map[*stage][2]float64{},
	}
	running := a.running()
	e.isIdle = running+a.asked() == 0
	step, i := max(running/weighedTasks, 1), int64(0)
	for k := range a.tasks {
		if i%step == 0 {
			e.sampledRunning = append(e.sampledRunning, runningTask{k.Priority, nowMs - k.StartMs})
		}
		i++
	}
	if running > 0 {
		e.youngestMs = nowMs - a.newestTaskMs()
	}
	return e
}

// likelihood returns how well a course agrees with the evidence, and zero if it cannot be the one.
func (e *evidence) likelihood(c course) float64 {
	switch {
	case c.isElastic() && e.isIdle && e.worked > 0:
		// It pauses or winds down, and for no longer than the whole run takes.
		return chance(e.idleMs < maxOverrun*c.lengthMs)
	case c.isElastic():
		return chance(e.worked < c.workMBMs() && (!e.isIdle || e.idleMs < scaled(c.lengthMs, c.scale)))
	case e.isIdle && e.finishedOn(c) >= c.tasks():
		return chance(e.idleMs <= scaled(c.tailMs, c.scale)+usualTailMs*min(c.tasks(), 1))
	case e.isIdle:
		return chance(e.idleMs < scaled(c.lengthMs, c.scale)) * e.likelihoodOfTasks(c)
	case len(c.stages) == 0 || e.youngestMs > scaled(c.holdMs, c.scale):
		return 0
	}
	return e.likelihoodOfTasks(c)
}

func chance(possible bool) float64 {
	if possible {
		return 1
	}
	return 0
}

func (c course) workMBMs() float64 {
	s := &c.stages[0]
	return float64(workOf(s.phases)) * c.scale * float64(s.row.Size[resource.Memory])
}

// finishedOn returns how many tasks have finished. After a restart that follows from the work that has been done.
func (e *evidence) finishedOn(c course) int64 {
	if !e.partial {
		return e.finished
	}
	left, tasks := e.worked, int64(0)
	for i := range c.stages {
		s := &c.stages[i]
		each := max(float64(mean(s.runsMs))*c.scale*float64(s.row.Size[resource.Memory]), 1)
		count := min(int64(left/each), s.count)
		tasks += count
		left -= float64(count) * each
		if count < s.count {
			break
		}
	}
	return max(tasks-e.running()/2, e.finished)
}

// likelihoodOfTasks takes a stage's run times to be log-normal. A running task has lasted at least its age, and a
// finished one just as long as it did.
func (e *evidence) likelihoodOfTasks(c course) float64 {
	deviation := func(s *stage, ms int64) (z, spread float64) {
		m, known := e.moments[s]
		if !known {
			m[0], m[1] = logMoments(s.runsMs)
			e.moments[s] = m
		}
		spread = max(m[1], leastSpread)
		return (math.Log(float64(max(ms, 1))/c.scale) - m[0]) / spread, spread
	}
	likelihood, finished := 1.0, e.finishedOn(c)
	for _, task := range e.sampledRunning {
		z, _ := deviation(c.stageAt(task.priority, finished), task.ageMs)
		likelihood *= math.Erfc(z/math.Sqrt2)/2 + surprise
	}
	for back := range min(e.finished, weighedTasks) {
		s := c.stageOfTask(finished - 1 - back)
		z, spread := deviation(s, e.recentMs[(e.finished-1-back)%recentTasks])
		likelihood *= math.Exp(-z*z/2)/spread + surprise
	}
	return likelihood
}

// stageOfTask returns the stage that has the nth task, counted from zero, or the last.
func (p *profile) stageOfTask(n int64) *stage {
	i := slices.IndexFunc(p.stages, func(s stage) bool {
		n -= s.count
		return n < 0
	})
	if i < 0 {
		i = len(p.stages) - 1
	}
	return &p.stages[i]
}
