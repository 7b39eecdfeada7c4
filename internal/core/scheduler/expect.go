package scheduler

import (
	"slices"

	"github.com/clew-project/clew/internal/core/resource"
)

// What may be lent is a node's memory less what its containers are expected to use. A container is expected to use
// all that it holds until something better is known: first from its like, and later from itself.

const (
	// SettleMs is how long a container must have run before its own use says anything, unless its like has ended.
	SettleMs = 10_000
	// peakMemoryMs is about how long a container is expected to return to a peak that it has left.
	peakMemoryMs = 60_000
	// A like's mean is over about its last endedMemory containers.
	endedMemory = 16
	// A container's size has this many steps. A smaller rise is not growth, and estimates are rounded to them.
	sizeSteps = 32
	// maxLikes bounds the likes of one application and of one job, and maxIdleJobs the jobs that have no application.
	maxLikes, maxIdleJobs = 64, 4096
)

// Measurement is what a node has measured of a container.
type Measurement struct {
	NowMB, PeakMB int32
	RanMs         int64
}

// Expectation is what the scheduler keeps of a container's use.
type Expectation struct {
	Measurement
	// RecentMB is its peak, faded towards its present use, and RoseMs how long it had run when its peak last grew.
	RecentMB, RoseToMB int32
	RoseMs             int64
	// CountsMB is what it counts for on its node.
	CountsMB int32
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
	// PeakMB is their mean peak, and RiseMs about the longest that one of them went on growing.
	PeakMB, RiseMs float64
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

// peaks returns the mean peaks of a like's ended and live containers, rounded up to a step. Zero is not known.
// It accepts nil.
func (l *like) peaks() (peaks struct{ endedMB, liveMB int64 }) {
	if l == nil {
		return peaks
	}
	stepMB := l.key.SizeMB / sizeSteps
	peaks.endedMB = roundUp(ceil(l.ended.PeakMB), stepMB)
	if l.liveCount > 0 {
		peaks.liveMB = roundUp(l.livePeaksMB/l.liveCount, stepMB)
	}
	return peaks
}

// forecast returns the peak that a new container of an application is expected to reach, and how long it may go on
// growing. The application's own containers say more than those of other runs, and a live one has yet to show all.
func (a *App) forecast(key LikeKey) (peakMB, riseMs int64) {
	own, others := a.likes.find(key), a.job.likes.find(key)
	ended, live := own, own
	if own == nil || own.ended.Count == 0 {
		ended = others
	}
	if own == nil || own.liveCount == 0 {
		live = others
	}
	riseMs = SettleMs
	if ended != nil && ended.ended.Count > 0 {
		riseMs = int64(ended.ended.RiseMs)
	}
	peakMB = max(ended.peaks().endedMB, live.peaks().liveMB)
	if peakMB == 0 {
		return key.SizeMB, riseMs
	}
	return min(peakMB, key.SizeMB), riseMs
}

// expectedMB returns what a container is expected to use from now on.
func (c *Container) expectedMB() int32 {
	e := &c.expected
	peakMB, riseMs := c.App.forecast(c.likeKey())
	if e.isMeasured() && e.RanMs > riseMs && e.RanMs > e.RoseMs {
		return e.RecentMB
	}
	return max(e.RecentMB, int32(min(peakMB, maxCountedMB)))
}

// maxCountedMB keeps a container's figures within their 32 bits.
const maxCountedMB = 1<<31 - 1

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

// Learn takes the peak of a container that is about to be released. One that was cut short might have grown further,
// so it can only raise what its like is expected to use.
func (s *Scheduler) Learn(c *Container, cutShort bool) {
	e := &c.expected
	if !e.isMeasured() {
		return
	}
	if cutShort {
		peakMB, _ := c.App.forecast(c.likeKey())
		if int64(e.PeakMB) < peakMB {
			return
		}
	}
	s.forecaster.learn(c, func(l *like) {
		ended := &l.ended
		ended.Count = min(ended.Count+1, endedMemory)
		ended.PeakMB += (float64(e.PeakMB) - ended.PeakMB) / float64(ended.Count)
		ended.RiseMs = max(ended.RiseMs-ended.RiseMs/endedMemory, float64(e.RoseMs))
	})
}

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
		before := l.peaks()
		change(l)
		return l.peaks() != before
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
