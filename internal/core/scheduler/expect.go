package scheduler

import (
	"cmp"
	"math"
	"slices"

	"github.com/clew-project/clew/internal/core/resource"
)

// What may be lent is a node's memory less what its containers are expected to use. A container is expected to use
// all that it holds until something better is known: first from its like, and later from itself. It counts at its usual
// use, and a node keeps one margin for the peaks of all.

const (
	// SettleMs is how long a container must have run before its use says anything of its like.
	SettleMs = 2000
	// YouthMs is how long a container is expected to go on growing, if none of its like has ended.
	YouthMs = 10_000
	// peakMemoryMs is about how long a container is expected to return to a peak that it has left.
	peakMemoryMs = 60_000
	// A like's mean is over about its last endedMemory containers.
	endedMemory = 16
	// Each costly eviction adds waryStep to a like's wariness, and so many containers that end in peace undo that.
	waryStep, endsPerEviction = 0.25, 64
	// A container's size has this many steps. A smaller rise is not growth, and estimates are rounded to them.
	sizeSteps = 32
	// maxLikes bounds the likes of one application and of one job, and maxIdleJobs the jobs that have no application.
	maxLikes, maxIdleJobs = 64, 4096
)

// Measurement is what a node has measured of a container.
type Measurement struct {
	NowMB, MeanMB, PeakMB int32
	RanMs                 int64
}

// Expectation is what the scheduler keeps of a container's use.
type Expectation struct {
	Measurement
	// RecentMB is its peak, faded towards its present use, and RoseMs how long it had run when its peak last grew.
	RecentMB, RoseToMB int32
	RoseMs             int64
	// CountsMB is what it counts for on its node, and MarginMB how far it may rise above that.
	CountsMB, MarginMB int32
}

func (e *Expectation) isMeasured() bool { return e.PeakMB > 0 }
func (e *Expectation) isSettled() bool  { return e.isMeasured() && e.RanMs >= SettleMs }

// LikeKey tells which containers of one application, or of one job, are alike. Frameworks give each kind of task a
// priority of its own.
type LikeKey struct {
	SizeMB   int64
	Priority int32
	AM       bool
}

// Ended is what the ended containers of a like have shown.
type Ended struct {
	Count int32 // up to endedMemory
	// MeanMB is their mean use, PeakMB their mean peak, and RiseMs about the longest that one went on growing.
	MeanMB, PeakMB, RiseMs float64
	// Wariness, from 0 to 1, is how far evictions have moved their usual use from their mean to their peak.
	Wariness float64
}

// like sums up containers that are alike.
type like struct {
	key   LikeKey
	ended Ended
	// The settled containers that still run, and the sum of their peaks.
	liveCount, livePeaksMB int64
}

type likes []*like

func (list likes) find(key LikeKey) *like {
	for _, l := range list {
		if l.key == key {
			return l
		}
	}
	return nil
}

// ensure returns nil if the list is full.
func (list *likes) ensure(key LikeKey) *like {
	l := list.find(key)
	if l == nil && len(*list) < maxLikes {
		l = &like{key: key}
		*list = append(*list, l)
	}
	return l
}

// job is the runs of one recurring job. It outlives them, so that the next run starts with what they have shown.
type job struct {
	name  string
	apps  []*App
	likes likes
}

// forecaster keeps the likes.
type forecaster struct {
	*Scheduler
	jobs     map[string]*job
	idleJobs []*job // as they lost their last application
}

func (f *forecaster) joinJob(a *App) {
	j := f.jobs[a.spec.Job]
	switch {
	case a.spec.Job == "":
		j = &job{} // it learns nothing
	case j == nil:
		j = &job{name: a.spec.Job}
		f.jobs[j.name] = j
	case len(j.apps) == 0:
		f.idleJobs = without(f.idleJobs, j)
	}
	a.job, a.inJob = j, int32(len(j.apps))
	j.apps = append(j.apps, a)
}

func (f *forecaster) leaveJob(a *App) {
	j := a.job
	j.apps = swapOut(j.apps, a, func(b *App) *int32 { return &b.inJob })
	if len(j.apps) > 0 || j.name == "" {
		return
	}
	j.likes = slices.DeleteFunc(j.likes, func(l *like) bool { return l.ended.Count == 0 })
	if len(j.likes) == 0 {
		delete(f.jobs, j.name)
		return
	}
	f.idleJobs = append(f.idleJobs, j)
	if len(f.idleJobs) > maxIdleJobs {
		delete(f.jobs, f.idleJobs[0].name)
		f.idleJobs = without(f.idleJobs, f.idleJobs[0])
	}
}

func (c *Container) likeKey() LikeKey {
	return LikeKey{c.shape.size[resource.Memory], c.Priority, c.AM}
}

// likeLevels are a like's means, rounded to a step. Zero is not known.
type likeLevels struct{ usualMB, endedPeakMB, livePeakMB int64 }

// levels accepts nil.
func (l *like) levels() (levels likeLevels) {
	if l == nil {
		return levels
	}
	stepMB := max(l.key.SizeMB/sizeSteps, 1)
	usualMB := l.ended.MeanMB + l.ended.Wariness*(l.ended.PeakMB-l.ended.MeanMB)
	levels.usualMB, levels.endedPeakMB = roundUp(ceil(usualMB), stepMB), roundUp(ceil(l.ended.PeakMB), stepMB)
	if l.liveCount > 0 {
		levels.livePeakMB = roundUp(l.livePeaksMB/l.liveCount, stepMB)
	}
	return levels
}

// prospect is what is expected of a new container: its usual use, how far it may rise above that, and for how long.
type prospect struct {
	usualMB, marginMB, riseMs int64
	wariness                  float64
}

// forecast goes by the application's own containers, or failing those by the job's other runs.
func (a *App) forecast(key LikeKey) prospect {
	own, others := a.likes.find(key), a.job.likes.find(key)
	ended, live := own, own
	if own == nil || own.ended.Count == 0 {
		ended = others
	}
	if own == nil || own.liveCount == 0 {
		live = others
	}
	whole, liveMB := ended.levels(), min(live.levels().livePeakMB, key.SizeMB)
	switch {
	case whole.endedPeakMB > 0:
		// Live containers that have outgrown the ended ones raise the usual use by as much.
		peakMB := min(whole.endedPeakMB, key.SizeMB)
		marginMB := max(peakMB-whole.usualMB, 0)
		return prospect{max(peakMB, liveMB) - marginMB, marginMB, int64(ended.ended.RiseMs), ended.ended.Wariness}
	case liveMB > 0: // no whole life has been seen, so it may yet grow to its size
		return prospect{liveMB, key.SizeMB - liveMB, YouthMs, 0}
	}
	return prospect{key.SizeMB, 0, YouthMs, 0}
}

// expect sets what a container counts for on its node. Its like's word fades as it nears the age at which they stop
// growing, unless they are wary. One that is older, and has stopped, is expected to go no higher than it has been.
func (c *Container) expect() {
	e, like := &c.expected, c.App.forecast(c.likeKey())
	countsMB, marginMB := int64(e.NowMB), like.marginMB
	switch {
	case !e.isMeasured() || like.usualMB == c.shape.size[resource.Memory] && e.RanMs <= like.riseMs:
		countsMB = max(countsMB, like.usualMB)
	case e.RanMs < like.riseMs:
		toCome := max(fraction(like.riseMs-e.RanMs, like.riseMs), like.wariness)
		countsMB += int64(float64(max(like.usualMB-countsMB, 0)) * toCome)
	case e.RanMs > e.RoseMs:
		marginMB = 0
	}
	marginMB = max(min(marginMB, c.shape.size[resource.Memory]-countsMB), int64(e.RecentMB)-countsMB, 0)
	e.CountsMB, e.MarginMB = int32(min(countsMB, maxCountedMB)), int32(min(marginMB, maxMarginMB))
}

// These keep a container's figures within their 32 bits, and a node's sum of squares within its 64.
const maxCountedMB, maxMarginMB = 1<<31 - 1, 1 << 22

// expectedSum adds up what is expected of a node's containers.
type expectedSum struct{ countsMB, squaredMargins int64 }

func (s *expectedSum) add(e *Expectation, sign int64) {
	s.countsMB += sign * int64(e.CountsMB)
	s.squaredMargins += sign * int64(e.MarginMB) * int64(e.MarginMB)
}

// memoryMB leaves room for one standard deviation of the sum. A peak lies about two above a container's usual use,
// and containers seldom reach theirs together. When they do, the node evicts, and Learn makes their like more careful.
func (s *expectedSum) memoryMB() int64 {
	return s.countsMB + ceil(math.Sqrt(float64(s.squaredMargins))/2)
}

// Measure takes a node's latest figures for a container. They count from the node's next Offer.
func (s *Scheduler) Measure(c *Container, m Measurement) {
	e := &c.expected
	if s.cfg.Reclaim.Mode == ReclaimOff || c.acct == nil || m.PeakMB <= 0 {
		return
	}
	before := *e
	m.PeakMB, m.RanMs = max(m.PeakMB, e.PeakMB), max(m.RanMs, e.RanMs)
	faded := int64(e.RecentMB-m.NowMB) * min(m.RanMs-e.RanMs, peakMemoryMs) / peakMemoryMs
	e.RecentMB = max(e.RecentMB-int32(faded), m.NowMB)
	if m.PeakMB > e.PeakMB {
		e.RecentMB = m.PeakMB
	}
	if int64(m.PeakMB-e.RoseToMB)*sizeSteps > c.shape.size[resource.Memory] {
		e.RoseToMB, e.RoseMs = m.PeakMB, m.RanMs
	}
	e.Measurement = m
	if e.isSettled() && (!before.isSettled() || before.PeakMB != e.PeakMB) {
		s.forecaster.learn(c, func(l *like) {
			l.countLive(&before, -1)
			l.countLive(e, 1)
		})
	}
}

func (l *like) countLive(e *Expectation, sign int64) {
	if e.isSettled() {
		l.liveCount += sign
		l.livePeaksMB += sign * int64(e.PeakMB)
	}
}

// Learn takes the figures of a container that is about to be released. One that was cut short might have grown further,
// so it can only raise what its like is expected to use.
func (s *Scheduler) Learn(c *Container, cutShort bool) {
	e := &c.expected
	if !e.isMeasured() {
		return
	}
	meanMB := cmp.Or(e.MeanMB, e.PeakMB)
	if cutShort {
		if c.Extra && e.RanMs >= YouthMs {
			s.forecaster.learn(c, (*like).beWary)
		}
		expected := c.App.forecast(c.likeKey())
		if int64(e.PeakMB) < expected.usualMB+expected.marginMB {
			return
		}
		meanMB = e.PeakMB
	}
	s.forecaster.learn(c, func(l *like) {
		ended := &l.ended
		ended.Count = min(ended.Count+1, endedMemory)
		ended.MeanMB += (float64(meanMB) - ended.MeanMB) / float64(ended.Count)
		ended.PeakMB += (float64(e.PeakMB) - ended.PeakMB) / float64(ended.Count)
		ended.RiseMs = max(ended.RiseMs-ended.RiseMs/endedMemory, float64(e.RoseMs))
		ended.Wariness = max(ended.Wariness-waryStep/endsPerEviction, 0)
	})
}

// beWary follows an eviction that has cost real work.
func (l *like) beWary() { l.ended.Wariness = min(l.ended.Wariness+waryStep, 1) }

// countLive adds a container to the live ones of its likes, or takes it away.
func (f *forecaster) countLive(c *Container, sign int64) {
	if c.expected.isSettled() {
		f.learn(c, func(l *like) { l.countLive(&c.expected, sign) })
	}
}

// learn changes a container's two likes. What asks are expected to use is in the lender's index, which must follow.
func (f *forecaster) learn(c *Container, change func(*like)) {
	changes := func(list *likes) bool {
		l := list.ensure(c.likeKey())
		if l == nil {
			return false
		}
		before := l.levels()
		change(l)
		return l.levels() != before
	}
	a := c.App
	if changes(&a.likes) {
		f.lender.touchApp(a)
	}
	if a.job.name != "" && changes(&a.job.likes) && f.lender.isOn() {
		for _, run := range a.job.apps {
			f.lender.touchApp(run)
		}
	}
}
