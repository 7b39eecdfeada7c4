//go:build linux

package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/test/play"
)

const (
	slotMB = 1024
	// Nodes and ApplicationMasters call once an interval, or sooner when busy, as real ones do. So the load rises with
	// the ResourceManager's speed, and a slow one is not flooded with calls that carry nothing.
	interval     = time.Second
	busyInterval = 200 * time.Millisecond
	busyGrants   = 64 // in one reply
	busyNodePart = 4  // a node is busy when this part of its slots hold finished containers
	setUpCalls   = 32 // at a time
)

// A workload describes played nodes and unmanaged ApplicationMasters.
type workload struct {
	nodes, slots int
	// meanSlots, if set, is about how many slots a container takes, in place of one.
	meanSlots int
	apps      int
	owner     func(app int) (user, queue string)
	// asks are sent with every call. Counts are absolute, so each call tops the backlog up.
	asks func(app int) []*yarnpb.ResourceRequest
	// label, if set, is the exclusive partition of every second node.
	label string
}

// A load is a running workload. Each container ends at the first heartbeat of its node after its ApplicationMaster has
// received it.
type load struct {
	stage      *play.Stage
	received   atomic.Int64
	heartbeats atomic.Int64
	// reportsUse makes the nodes report each container's use, as clew's do.
	reportsUse atomic.Bool

	ctx    context.Context
	cancel context.CancelCauseFunc
	loops  sync.WaitGroup
	nodes  map[string]*loadNode
}

type loadNode struct {
	*play.Node
	finished atomic.Int32
	busyAt   int32
	busy     chan struct{}
}

func newLoad(stage *play.Stage) *load {
	l := &load{stage: stage, nodes: map[string]*loadNode{}}
	l.ctx, l.cancel = context.WithCancelCause(context.Background())
	return l
}

// start registers everything before anything is asked for, so that the measured state is the steady one.
func (l *load) start(w workload) error {
	masters, err := l.populate(w, w.apps)
	if err == nil {
		l.runMasters(w, masters)
	}
	return err
}

// populate adds w's nodes, submits so many applications, and registers the masters of w's own. Of the rest, half
// wait to start and half have ended.
func (l *load) populate(w workload, count int) (masters []*play.App, err error) {
	if err := l.addNodes(w); err != nil {
		return nil, err
	}
	masters = make([]*play.App, w.apps)
	err = inParallel(count, func(i int) error {
		user, queue := w.owner(i)
		app, err := l.stage.Submit(l.ctx, user, play.Unmanaged(queue))
		if i < len(masters) {
			masters[i] = app
		} else if err == nil && i%2 == 0 {
			return app.Kill(l.ctx)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return masters, inParallel(w.apps, func(i int) error { _, err := masters[i].Register(l.ctx); return err })
}

// runMasters lets the first master ask alone. Hadoop registers a partition's metrics at the first ask, and fails
// another that comes at the same moment.
func (l *load) runMasters(w workload, masters []*play.App) {
	for i, app := range masters {
		if i == 0 {
			_, err := l.allocate(app, &yarnpb.AllocateRequest{Ask: w.asks(i)})
			if err != nil {
				l.cancel(err)
			}
		}
		l.loop(func() error { return l.runMaster(app, w.asks(i), phase(interval, i, w.apps)) })
	}
}

func (l *load) addNodes(w workload) error {
	if w.label != "" {
		if err := l.stage.Label(l.ctx, w.label, true, everySecondNode(w.nodes)...); err != nil {
			return err
		}
	}
	for i := range w.nodes {
		l.nodes[play.NodeID(i).Host] = &loadNode{busyAt: int32(w.slots / max(w.meanSlots, 1) / busyNodePart), busy: make(chan struct{}, 1)}
	}
	return inParallel(w.nodes, func(i int) (err error) {
		n := l.nodes[play.NodeID(i).Host]
		if n.Node, err = l.stage.AddNode(l.ctx, play.NodeID(i), play.Size(int64(w.slots)*slotMB, int32(w.slots))); err == nil {
			l.loop(func() error { return l.runNode(n, phase(interval, i, w.nodes)) })
		}
		return err
	})
}

func everySecondNode(count int) (nodes []ids.Node) {
	for i := 0; i < count; i += 2 {
		nodes = append(nodes, play.NodeID(i))
	}
	return nodes
}

// phase spreads calls evenly over their period.
func phase(period time.Duration, index, count int) time.Duration {
	return period * time.Duration(index) / time.Duration(count)
}

func inParallel(count int, do func(index int) error) error { return atOnce(setUpCalls, count, do) }

func atOnce(limit, count int, do func(index int) error) error {
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(limit)
	for i := 0; i < count && failed.Err() == nil; i++ {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

// loop runs until the load stops. Its failure stops the load.
func (l *load) loop(run func() error) { l.loops.Go(func() { l.cancel(run()) }) }

func (l *load) stop() {
	l.cancel(nil)
	l.stage.Close()
	l.loops.Wait()
}

// wait lets the load run. It returns early if any call fails.
func (l *load) wait(d time.Duration) error {
	select {
	case <-time.After(d):
	case <-l.ctx.Done():
	}
	return context.Cause(l.ctx)
}

func (l *load) runNode(n *loadNode, delay time.Duration) error {
	for timer := time.NewTimer(delay); ; {
		select {
		case <-timer.C:
		case <-n.busy:
		case <-l.ctx.Done():
			return nil
		}
		timer.Reset(interval)
		n.finished.Store(0)
		if err := n.HeartbeatEncoded(l.ctx); err != nil {
			return err
		}
		l.heartbeats.Add(1)
	}
}

func (l *load) runMaster(app *play.App, asks []*yarnpb.ResourceRequest, delay time.Duration) error {
	request := &yarnpb.AllocateRequest{Ask: asks}
	for l.wait(delay) == nil {
		called := time.Now()
		grants, err := l.allocate(app, request)
		if err != nil {
			return err
		}
		delay = interval
		if grants >= busyGrants {
			delay = busyInterval
		}
		delay -= time.Since(called)
	}
	return nil
}

// allocate makes one call, and hands what it brings to the nodes to finish.
func (l *load) allocate(app *play.App, request *yarnpb.AllocateRequest) (grants int, err error) {
	err = app.AllocateEncoded(l.ctx, request, func(id, host []byte) {
		n := l.nodes[string(host)]
		if n == nil {
			l.cancel(fmt.Errorf("%v was granted a container on the unknown host %q", app.ID, host))
			return
		}
		grants++
		n.FinishEncoded(id, l.reportsUse.Load())
		if n.finished.Add(1) == n.busyAt {
			select {
			case n.busy <- struct{}{}:
			default:
			}
		}
	})
	l.received.Add(int64(grants))
	return grants, err
}
