package cluster

import (
	"cmp"
	"container/heap"
	"math"
)

// Never is the time of a deadline that does not come.
const Never = math.MaxInt64

// DeadlineKind says what happens when a deadline comes.
type DeadlineKind uint8

// The kinds of deadline.
const (
	// Those of an application.
	LifetimeEnds  DeadlineKind = iota // it is killed
	MasterExpires                     // its AM has made no call for too long
	BackOffEnds                       // its next attempt asks for a master

	// Those of a node.
	NodeNotHeard     // it falls silent, or is lost
	ContainersExpire // some of its containers may not have been started in time
	DrainEnds        // it is decommissioned
	SuspensionDue    // its suspension, its trial or a round of that is over
	StopWaitEnds     // it has not ended a container that it was told to stop

	// Those of a recovery.
	RecoveryWaitEnds // scheduling goes on without the awaited nodes
	AwaitedNodesLost // they are given up
	HeldWaitsDue     // the applications whose wait was resumed are looked at
)

// timer is a deadline that lives inside the application, node or recovery that it belongs to.
type timer struct {
	kind DeadlineKind
	app  *app  // if it is an application's
	node *node // if it is a node's

	due moment
	// filed is what the heap is ordered by. Each heartbeat puts a deadline off, so that is earlier than due until
	// the timer comes to the top.
	filed moment
	slot  int // position in the heap plus one; zero when not set
}

type moment struct {
	atMs  int64
	order uint64 // breaks ties, so that timers fire in the order they were set
}

func (m moment) compare(other moment) int {
	return cmp.Or(cmp.Compare(m.atMs, other.atMs), cmp.Compare(m.order, other.order))
}

type timers struct {
	heap timerHeap
	sets uint64
}

// set moves t to atMs. Never clears it.
func (ts *timers) set(t *timer, atMs int64) {
	ts.sets++
	t.due = moment{atMs, ts.sets}
	switch {
	case t.slot > 0 && atMs == Never:
		heap.Remove(&ts.heap, t.slot-1)
	case t.slot > 0 && atMs < t.filed.atMs:
		ts.refile(t)
	case t.slot == 0 && atMs != Never:
		t.filed = t.due
		heap.Push(&ts.heap, t)
	}
	for len(ts.heap) > 0 && ts.heap[0].filed != ts.heap[0].due {
		ts.refile(ts.heap[0])
	}
}

func (ts *timers) refile(t *timer) {
	t.filed = t.due
	heap.Fix(&ts.heap, t.slot-1)
}

// postpone leaves a timer that is not set as it is.
func (ts *timers) postpone(t *timer, ms int64) {
	if t.slot > 0 {
		ts.set(t, after(t.due.atMs, ms))
	}
}

func (ts *timers) nextMs() int64 {
	if len(ts.heap) == 0 {
		return Never
	}
	return ts.heap[0].due.atMs
}

func (c *Cluster) fireTimers() {
	for c.timers.nextMs() <= c.nowMs {
		t := c.timers.heap[0]
		c.timers.set(t, Never)
		c.fire(t)
	}
}

func (c *Cluster) fire(t *timer) {
	switch t.kind {
	case LifetimeEnds:
		c.end(t.app, AppKilled, "The ResourceManager killed the application because it outlived its lifetime.")
	case MasterExpires:
		c.masterExpired(t.app.attempt())
	case BackOffEnds:
		c.backOffEnded(t.app)
	case NodeNotHeard:
		c.notHeard(t.node)
	case ContainersExpire:
		c.expireUnstarted(t.node)
	case DrainEnds:
		c.deactivate(t.node, NodeDecommissioned)
	case SuspensionDue:
		c.suspensionDue(t.node)
	case StopWaitEnds:
		c.passOnEnds(t.node, func(s stopping) bool { return s.giveUpMs <= c.nowMs })
	case RecoveryWaitEnds:
		c.resumeScheduling()
	case AwaitedNodesLost:
		c.giveUpOnAll()
	case HeldWaitsDue:
		c.releaseWaits()
	}
}

// after returns the end of a period that starts at startMs. A period of zero or less never ends.
func after(startMs, periodMs int64) int64 {
	if periodMs <= 0 || startMs > Never-periodMs {
		return Never
	}
	return startMs + periodMs
}

type timerHeap []*timer

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool { return h[i].filed.compare(h[j].filed) < 0 }

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].slot, h[j].slot = i+1, j+1
}

func (h *timerHeap) Push(x any) {
	t := x.(*timer)
	*h = append(*h, t)
	t.slot = len(*h)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	t.slot = 0
	return t
}
