package replay

import (
	"container/heap"
	"slices"

	"github.com/clew-project/clew/internal/core/cluster"
)

type action uint8

const (
	endTask action = iota
	endPhase
	openStage
	register
	poll
	finish
	exitMaster
	giveUp
	fail
	submitStep
	passStep
)

// plan is something that an application will do. It lapses if the application has moved on by then.
type plan struct {
	app *app
	// key is a container's, a phase timer's generation, or an attempt's number.
	key int64
	// runMs is how long a task runs, or surplus.
	runMs  int64
	stage  int32
	action action
}

// moment holds the plans for one time, in the order in which they were made.
type moment struct {
	atMs  int64
	plans []plan
}

// moments is a heap, the earliest first.
type moments []*moment

func (m moments) Len() int           { return len(m) }
func (m moments) Less(i, j int) bool { return m[i].atMs < m[j].atMs }
func (m moments) Swap(i, j int)      { m[i], m[j] = m[j], m[i] }
func (m *moments) Push(x any)        { *m = append(*m, x.(*moment)) }
func (m *moments) Pop() any {
	last := (*m)[len(*m)-1]
	*m = (*m)[:len(*m)-1]
	return last
}

// agenda holds the plans that are still to come. Many fall on the same time, so only the times are kept in order.
type agenda struct {
	ahead  moments
	byTime map[int64]*moment
	spare  []*moment
	// untilPurge counts down the plans that are added before the lapsed ones are next thrown out.
	untilPurge int
}

func (g *agenda) add(atMs int64, p plan) {
	m := g.byTime[atMs]
	if m == nil {
		last := len(g.spare) - 1
		if last >= 0 {
			m, g.spare = g.spare[last], g.spare[:last]
		} else {
			m = &moment{}
		}
		m.atMs, g.byTime[atMs] = atMs, m
		heap.Push(&g.ahead, m)
	}
	m.plans = append(m.plans, p)
	g.untilPurge--
}

// nextMs returns the time of the first plan that has not lapsed, or cluster.Never.
func (g *agenda) nextMs() int64 {
	for len(g.ahead) > 0 {
		first := g.ahead[0]
		if slices.ContainsFunc(first.plans, plan.stands) {
			return first.atMs
		}
		g.takeFirst(func([]plan) {})
	}
	return cluster.Never
}

// takeFirst removes the earliest moment and hands its plans to carryOut, which may add more.
func (g *agenda) takeFirst(carryOut func([]plan)) {
	m := heap.Pop(&g.ahead).(*moment)
	delete(g.byTime, m.atMs)
	carryOut(m.plans)
	clear(m.plans)
	m.plans, g.spare = m.plans[:0], append(g.spare, m)
}

// tasksOf returns the run times of the tasks that an application has plans to end, by their keys.
func (g *agenda) tasksOf(a *app) map[int64]int64 {
	runsMs := map[int64]int64{}
	for _, m := range g.ahead {
		for _, p := range m.plans {
			if p.app == a && p.action == endTask {
				runsMs[p.key] = p.runMs
			}
		}
	}
	return runsMs
}

// purge keeps lapsed plans, which may lie far ahead, from piling up.
func (g *agenda) purge() {
	if g.untilPurge > 0 {
		return
	}
	g.untilPurge, g.spare = 4096, nil
	g.ahead = slices.DeleteFunc(g.ahead, func(m *moment) bool {
		m.plans = slices.DeleteFunc(m.plans, func(p plan) bool { return !p.stands() })
		g.untilPurge += 4 * len(m.plans)
		if len(m.plans) == 0 {
			delete(g.byTime, m.atMs)
		}
		return len(m.plans) == 0
	})
	heap.Init(&g.ahead)
}
