package replay

import (
	"cmp"
	"slices"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/record/trace"
)

const (
	// Nodes report every second, or less often where that would take more than beatBudget reports in all.
	quickestBeatMs = human.SecondMs
	slowestBeatMs  = 30 * human.SecondMs
	beatBudget     = 1_000_000
)

// lender follows each container, as nodes do where memory is lent. Without lending a replay needs none of this.
type lender struct {
	tenants map[ids.Container]*tenant
	// polled are the masters that have called in the open batch. They fetch all that they have by its end.
	polled []*app
	// exited are the containers that have done their work in it.
	exited []ids.Container
	// measuring holds from the first container with a measured use. Until then the nodes have nothing to report.
	measuring bool
	// All nodes report at nextBeatMs, and those in early at once, because a container of theirs has ended.
	nextBeatMs int64
	early      []*node
	statuses   []cluster.ContainerStatus
	score      lendingScore
}

// tenant is a container on a node.
type tenant struct {
	id     ids.Container
	app    *app
	node   *node
	stage  int32
	sizeMB int64
	// use is zero if it was not measured. It is spread over lifeMs.
	use    trace.Use
	lifeMs int64

	grantMs int64
	// started holds once its master has it, and reported once its node has told of it.
	started, reported, extra bool
	// workedMs is its progress at seenMs, and owedMs how far it has fallen behind since its end was planned.
	workedMs, seenMs, owedMs int64
	// sums is what its node has measured.
	sums        cluster.Use
	mbMs, cpuUs int64
}

// house takes note of a container that will run for lifeMs, or with zero for as long as it did when it was recorded.
func (s *sim) house(a *app, k *cluster.Container, lifeMs int64) {
	l := s.lender
	if l == nil {
		return
	}
	t := &tenant{
		id: k.ID(a.id), app: a, node: s.nodes[k.Node.ID.Host], stage: int32(k.RequestID),
		sizeMB: k.Size[resource.Memory], grantMs: s.nowMs, extra: k.Extra,
	}
	if k.AM {
		t.use = a.Master.Use
		t.start(s.nowMs)
	} else {
		a.unfetched = append(a.unfetched, t)
		t.use = a.stages[t.stage].nextUse()
		s.pollSoon(a) // a node may report only what a master has fetched
	}
	t.lifeMs = cmp.Or(lifeMs, t.use.Ms)
	l.tenants[t.id] = t
	t.node.tenants = append(t.node.tenants, t)
	l.measuring = l.measuring || t.measured()
	l.nextBeatMs = min(l.nextBeatMs, s.beatAfter(s.nowMs))
	if k.Extra {
		l.score.extras++
	}
}

func (st *stage) nextUse() trace.Use {
	if len(st.Uses) == 0 {
		return trace.Use{}
	}
	st.housed++
	return st.Uses[(st.housed-1)%len(st.Uses)]
}

func (t *tenant) measured() bool { return t.use.PeakMB > 0 }

// followLending keeps the tenants up to date with a batch's events, after the masters have seen them.
func (s *sim) followLending(events []cluster.Event) {
	l := s.lender
	if l == nil {
		return
	}
	for _, id := range l.exited {
		s.vacate(id)
	}
	l.exited = l.exited[:0]
	for i := range events {
		e := &events[i]
		switch e.Kind {
		case cluster.ContainerEnded:
			s.vacate(e.Container.ID(e.App.ID))
		case cluster.ContainerPromoted:
			l.promote(e.Container.ID(e.App.ID), s.nowMs)
		}
	}
	for _, a := range l.polled {
		for _, t := range a.unfetched {
			t.start(s.nowMs)
		}
		a.unfetched = nil
	}
	l.polled = l.polled[:0]
}

// start is for a container that the cluster has handed to its master, or a master's own.
func (t *tenant) start(nowMs int64) { t.started, t.seenMs = true, nowMs }

func (l *lender) promote(id ids.Container, nowMs int64) {
	t := l.tenants[id]
	if t != nil && t.extra {
		t.extra = false
		l.score.promotions++
		l.score.lentMBMs += float64(t.sizeMB) * float64(nowMs-t.grantMs)
	}
}

// exit ends containers that have done their work.
func (s *sim) exit(list ...ids.Container) {
	if s.lender != nil {
		for _, id := range list {
			s.measureLast(id)
		}
		s.lender.exited = append(s.lender.exited, list...)
	}
	s.cluster.ContainersExited(0, list...)
}

// measureLast gives the cluster a container's last figures, from which it judges the like of it.
func (s *sim) measureLast(id ids.Container) {
	t := s.lender.tenants[id]
	if t == nil || !t.started || !t.measured() {
		return
	}
	t.advance(s.nowMs, 1)
	s.cluster.ContainerMeasured(id, &t.sums)
	if s.beatEveryMs() == quickestBeatMs && !slices.Contains(s.lender.early, t.node) {
		s.lender.early = append(s.lender.early, t.node)
	}
}

func (s *sim) vacate(id ids.Container) {
	l := s.lender
	t := l.tenants[id]
	if t == nil {
		return
	}
	delete(l.tenants, id)
	t.node.tenants = slices.DeleteFunc(t.node.tenants, func(other *tenant) bool { return other == t })
	l.score.add(t, s.nowMs)
}

// postponed plans a task's end again if it has been short of CPU.
func (s *sim) postponed(task plan) bool {
	if s.lender == nil {
		return false
	}
	t := s.lender.tenants[task.app.container(task.key)]
	if t == nil || t.owedMs == 0 {
		return false
	}
	s.planEnd(s.nowMs+t.owedMs, task)
	t.owedMs = 0
	return true
}

func (s *sim) beatEveryMs() int64 {
	spanMs := max(s.header.ToMs, s.nowMs) - s.header.FromMs
	seconds := spanMs / human.SecondMs * int64(s.present) / beatBudget
	return min(max(seconds*human.SecondMs, quickestBeatMs), slowestBeatMs)
}

func (s *sim) beatAfter(ms int64) int64 {
	everyMs := s.beatEveryMs()
	return (ms/everyMs + 1) * everyMs
}

// nextBeatMs returns when a node next reports, or cluster.Never.
func (s *sim) nextBeatMs() int64 {
	l := s.lender
	switch {
	case l == nil || !l.measuring:
		return cluster.Never
	case len(l.early) > 0:
		return s.nowMs
	}
	return l.nextBeatMs
}

// beat has the nodes report that are due to.
func (s *sim) beat() {
	if s.nextBeatMs() > s.nowMs {
		return
	}
	l := s.lender
	due := l.early
	if l.nextBeatMs <= s.nowMs {
		due, l.nextBeatMs = s.nodeOrder, cluster.Never
		if len(l.tenants) > 0 {
			l.nextBeatMs = s.beatAfter(s.nowMs)
		}
	}
	for _, n := range due {
		s.report(n)
	}
	l.early = l.early[:0]
}
