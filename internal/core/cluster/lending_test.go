package cluster

import (
	"slices"
	"testing"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
)

func withMode(queues *scheduler.Config, mode scheduler.ReclaimMode) *scheduler.Config {
	changed := *queues
	changed.Reclaim.Mode = mode
	return &changed
}

func lendIn(mode scheduler.ReclaimMode) func(*simulation) {
	return func(s *simulation) { s.lends, s.queues = true, withMode(s.queues, mode) }
}

// measureAndEvict has containers age ten times as fast as the simulation, whose histories are short.
func (n *simNode) measureAndEvict() {
	if !n.s.lends {
		return
	}
	for _, k := range n.sorted() {
		if k.Ended {
			continue
		}
		usedMB := int32(k.Size[resource.Memory] / 8)
		k.Use = Use{MemoryMB: usedMB, PeakMB: usedMB, MeasuredMs: k.Use.MeasuredMs + 10*tickMs}
		if k.Extra && n.s.chance(0.05) {
			n.end(k.ID, ExitPreempted)
			k.Evicted = true
		}
	}
}

func (n *simNode) offer() NodeLending {
	if !n.s.lends {
		return NodeLending{}
	}
	word := NodeLending{State: pick(n.s, Lends, Lends, Lends, BackingOff), MemoryMB: 4096}
	for _, k := range n.containers {
		if !k.Ended {
			word.UsedMB += int64(k.Use.MemoryMB)
		}
	}
	return word
}

func (n *simNode) promote(promotions []Promotion) {
	for _, p := range promotions {
		if p.Extra {
			n.s.failf("a promotion leaves %s extra", p.ID(p.App.ID))
		}
		k := n.containers[p.ID(p.App.ID)]
		if k != nil && !k.Ended && k.Extra {
			k.Extra = false
			n.s.seen["promoted on its node"]++
		}
	}
}

func (s *simulation) observeLending(e *Event) {
	k := &e.Container
	switch {
	case k.Extra && k.AM:
		s.failf("a master runs on lent memory: %+v", e)
	case e.Evicted && e.Exit != ExitPreempted:
		s.failf("a container was evicted with the exit code %d", e.Exit)
	case e.Evicted:
		s.seen["evicted"]++
	case e.Kind == ContainerPromoted:
		s.seen["promoted"]++
	case e.Kind == ContainerGranted && k.Extra:
		s.seen["extra"]++
		s.seen["extra under "+s.queues.Policy.String()]++
	case e.Kind == ContainerRecovered && k.Extra:
		s.seen["extra adopted"]++
	}
}

// TestSimulationWithLending requires all that TestSimulation does.
func TestSimulationWithLending(t *testing.T) {
	t.Parallel()
	seen := map[string]int{}
	for i := range uint64(*histories / 5) {
		for what, count := range simulate(t, *firstSeed+i, widen, lendIn(scheduler.ReclaimOn)).seen {
			seen[what] += count
		}
	}
	t.Log(seen)
	for _, what := range []string{
		"extra under capacity", "extra under fair", "extra under fifo", "extra adopted", "evicted", "promoted",
		"promoted on its node", "preempted",
	} {
		if seen[what] == 0 && *histories >= 500 {
			t.Errorf("no history had %q", what)
		}
	}
}

func TestObservingChangesNoEvent(t *testing.T) {
	t.Parallel()
	for seed := range uint64(30) {
		off := simulate(t, seed, widen, lendIn(scheduler.ReclaimOff))
		observing := simulate(t, seed, widen, lendIn(scheduler.ReclaimObserve))
		if off.digest != observing.digest {
			t.Errorf("seed %d: observing changed the events", seed)
		}
	}
}

func idle(id ids.Container, extra bool) ContainerStatus {
	return ContainerStatus{ID: id, Extra: extra, Use: Use{MemoryMB: 100, PeakMB: 100, MeasuredMs: 60_000}}
}

func (h *harness) beatLending(statuses ...ContainerStatus) *HeartbeatReply {
	id := nodeID(0)
	reply := h.Heartbeat(&Heartbeat{
		Node: id, ResponseID: h.nodeIDs[id], Containers: statuses,
		Lending: NodeLending{State: Lends, MemoryMB: 8192, UsedMB: 100 * int64(len(statuses))},
	})
	h.nodeIDs[id] = reply.ResponseID
	h.endBatch()
	return reply
}

// lendTwo fills a node with one application, and gives it two extra containers there.
func lendTwo(t *testing.T, config Config) (h *harness, regular []ContainerStatus, extras []ids.Container) {
	h = newHarness(t, config, 1)
	h.must(h.Configure(withMode(testQueues[0](), scheduler.ReclaimOn)))
	app := submission(1, "root.a")
	app.Type = "MAPREDUCE"
	master, _ := h.start(app)
	for _, id := range append(h.obtain(master.Attempt, 7), master) {
		regular = append(regular, idle(id, false))
	}
	h.beatLending(regular...)
	return h, regular, h.obtain(master.Attempt, 2)
}

func TestPromotionAndEviction(t *testing.T) {
	h, regular, extras := lendTwo(t, testConfig)
	equal(t, h.Node(nodeID(0)).Extra, resource.New(2048, 2))
	regular[0] = hasEnded(regular[0].ID, 0)
	h.beatLending(append(regular, idle(extras[0], true), idle(extras[1], true))...)
	regular = regular[1:]
	for range 2 { // the first order may be lost
		reply := h.beatLending(append(regular, idle(extras[0], true), idle(extras[1], true))...)
		equal(t, len(reply.Promotions), 1)
		equal(t, reply.Promotions[0].ID(appID(1)), extras[0])
		equal(t, reply.Stop, nil)
	}
	evicted := ContainerStatus{ID: extras[1], Ended: true, Extra: true, Evicted: true, Exit: ExitPreempted}
	equal(t, h.beatLending(append(regular, idle(extras[0], false), evicted)...).Promotions, nil)

	completed := h.allocate(extras[0].Attempt, AllocateRequest{}).Completed
	equal(t, len(completed), 2)
	equal(t, completed[1].Exit, ExitPreempted)
	usage := h.report(1).Usage
	equal(t, usage.Borrowing, Borrowing{Containers: 2, Promoted: 1, Evicted: 1})
	equal(t, usage.PreemptedTasks, 0)
}

func TestLendingSurvivesARestart(t *testing.T) {
	config := testConfig
	config.Durable = true
	h, regular, extras := lendTwo(t, config)
	record := h.recordToStore(h.apps[appID(1)])
	record.Usage.Borrowing = Borrowing{} // it was last stored before any loan
	var running []ReportedContainer
	for _, status := range append(regular, idle(extras[0], true), idle(extras[1], true)) {
		running = append(running, ReportedContainer{ContainerStatus: status, Size: resource.New(1024, 1), Priority: 1})
	}

	config.Epoch++
	next := newHarness(t, config, 0)
	next.must(next.Configure(withMode(testQueues[0](), scheduler.ReclaimOn)))
	next.Recover([]*AppRecord{record}, []NodeRecord{{ID: nodeID(0)}}, LabelRecord{})
	next.ResumeWaiting(h.Waiting())
	next.addNode(nodeID(0), running...)
	equal(t, next.Node(nodeID(0)).Allocated, resource.New(8192, 8))
	equal(t, next.report(1).Extra, resource.New(2048, 2))

	regular[0] = hasEnded(regular[0].ID, 0)
	next.beatLending(append(regular, idle(extras[0], true), idle(extras[1], true))...)
	borrowing := next.report(1).Usage.Borrowing
	equal(t, [2]int{borrowing.Containers, borrowing.Promoted}, [2]int{2, 1})
}

func TestAnEvictionDuringAnOutageLosesOnlyTheTimeThatItRan(t *testing.T) {
	h := durableHarness(t, 1)
	master, node := h.start(submission(1, "root.a"))
	tasks := h.obtain(master.Attempt, 2)
	h.beat(node, isRunning(master), using(hasEnded(tasks[0], 0), 100, 1), isRunning(tasks[1])) // which causes a write
	h.wait(20_000)

	h = h.crashed()
	evicted := using(hasEnded(tasks[1], ExitPreempted), 100, 5)
	evicted.Extra, evicted.Evicted = true, true
	h.take()
	h.addNode(node, brought(isRunning(master)), brought(evicted))
	equal(t, h.report(1).Usage.Borrowing.LostMBSeconds, 5*1024)
	events := h.take().Events
	equal(t, events[slices.IndexFunc(events, func(e Event) bool { return e.Evicted })].RanMs, 5000)
}
