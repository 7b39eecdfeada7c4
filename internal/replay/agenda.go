package replay

import (
	"slices"

	"github.com/clew-project/clew/internal/cluster"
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
)

// plan is something that an application will do. It lapses if the application has moved on by then.
type plan struct {
	atMs int64
	app  *app
	// key is a container's, a phase timer's generation, or an attempt's number.
	key    int64
	stage  int32
	action action
}

// agenda is a four-way heap of plans. It is written out because container/heap would allocate for each one.
type agenda struct {
	plans []plan
	// purgeAt is the length at which lapsed plans are next thrown out.
	purgeAt int
}

func (g *agenda) nextMs() int64 {
	if len(g.plans) == 0 {
		return cluster.Never
	}
	return g.plans[0].atMs
}

func (g *agenda) push(p plan) {
	g.plans = append(g.plans, p)
	i := len(g.plans) - 1
	for parent := (i - 1) / 4; i > 0 && g.plans[parent].atMs > p.atMs; i, parent = parent, (parent-1)/4 {
		g.plans[i] = g.plans[parent]
	}
	g.plans[i] = p
}

func (g *agenda) pop() plan {
	first, last := g.plans[0], len(g.plans)-1
	g.plans[0], g.plans[last] = g.plans[last], plan{}
	if g.plans = g.plans[:last]; last > 0 {
		g.sink(0)
	}
	return first
}

func (g *agenda) sink(i int) {
	plans := g.plans
	p := plans[i]
	for {
		least, leastMs := -1, p.atMs
		for child := 4*i + 1; child < min(4*i+5, len(plans)); child++ {
			if plans[child].atMs < leastMs {
				least, leastMs = child, plans[child].atMs
			}
		}
		if least < 0 {
			plans[i] = p
			return
		}
		plans[i], i = plans[least], least
	}
}

// purge keeps lapsed plans, which may lie far ahead, from piling up.
func (g *agenda) purge() {
	if len(g.plans) < g.purgeAt {
		return
	}
	g.plans = slices.DeleteFunc(g.plans, plan.lapsed)
	for i := len(g.plans) - 1; i >= 0; i-- {
		g.sink(i)
	}
	g.purgeAt = 2*len(g.plans) + 4096
}
