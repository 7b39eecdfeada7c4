package cluster

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// Container describes a container of some application. It is small because one is copied for every grant.
type Container struct {
	Seq       int64
	Attempt   int32
	Priority  int32
	RequestID int64
	StartMs   int64
	// Size is shared: equal pointers mean equal sizes.
	Size    *resource.Vector
	Node    *NodeInfo
	Version int32
	AM      bool
	// Extra marks one that runs on lent memory.
	Extra    bool
	Locality scheduler.Level
}

// ID returns the container's id, given its application's.
func (k *Container) ID(app ids.App) ids.Container {
	return ids.Container{Attempt: ids.Attempt{App: app, Seq: k.Attempt}, Seq: k.Seq}
}

// Completion tells an AM that a container has ended.
type Completion struct {
	Seq         int64
	Attempt     int32
	Exit        int32
	Diagnostics string
	reporter    *node // the node that holds on to its report, if one does
}

// ID returns the container's id, given its application's.
func (k *Completion) ID(app ids.App) ids.Container {
	return ids.Container{Attempt: ids.Attempt{App: app, Seq: k.Attempt}, Seq: k.Seq}
}

// Phase is how far a container has come.
type Phase uint8

// The phases of a live container.
const (
	Unfetched Phase = iota // its AM does not know of it
	Fetched                // its node has not reported it
	Running
	ended
)

type container struct {
	scheduler.Container
	attempt   *attempt
	node      *node
	size      *resource.Vector // what its application is charged for; the scheduler's changes first
	fetchedMs int64
	version   int32
	beat      uint8 // the node's latest report that listed it
	phase     Phase
	awaited   bool    // it is being stopped, and its end is to be held back
	preparing bool    // its node has it, and has no process for it yet
	refused   bool    // its node would not start it, and Ends counts that
	evicted   bool    // it is ending to give lent memory back
	cores     float32 // its CPU between its node's last two measurements
	use       Use
	estimate  Estimate
}

// maxSpareContainers is about what one batch can grant.
const maxSpareContainers = 4096

// newContainer prefers one that has just ended: its memory is still in the cache, and it leaves nothing to collect.
func (c *Cluster) newContainer() *scheduler.Container {
	var k *container
	if last := len(c.spareContainers) - 1; last >= 0 && c.scheduling {
		k, c.spareContainers = c.spareContainers[last], c.spareContainers[:last]
	} else {
		k = &container{}
	}
	c.supplied = append(c.supplied, k)
	return &k.Container
}

// recycle takes an ended container for the next scheduling pass, by when no loop has it in hand. Those that
// were resized or recovered may still be on a session's lists, and are left alone.
func (c *Cluster) recycle(k *container) {
	if k.version == 0 && !k.attempt.recovered && len(c.spareContainers) < maxSpareContainers {
		c.spareContainers = append(c.spareContainers, k)
	}
}

func (k *container) facts() (facts Container) {
	k.describe(&facts)
	return facts
}

// describe writes in place. To copy a struct that has just been built makes the processor wait for all its stores.
func (k *container) describe(to *Container) {
	to.Seq, to.Attempt, to.Version = k.ID.Seq, k.ID.Attempt.Seq, k.version
	to.Priority, to.RequestID, to.StartMs = k.Priority, k.RequestID, k.StartMs
	to.Size, to.Node, to.Locality = k.size, k.node.info, k.Locality
	to.AM, to.Extra = k.AM, k.Extra
}

// tableOf returns an attempt's containers. It is nil, which is an empty table, if the application or the attempt is unknown.
func (a *app) tableOf(attempt int32) *containerTable {
	if a == nil {
		return nil
	}
	if t := a.findAttempt(attempt); t != nil {
		return &t.containers
	}
	return nil
}

func (a *app) findContainer(id ids.Container) *container {
	return a.tableOf(id.Attempt.Seq).find(id.Seq)
}

func (c *Cluster) findContainer(id ids.Container) (*container, error) {
	if k := c.apps[id.Attempt.App].findContainer(id); k != nil {
		return k, nil
	}
	return nil, refuse(ContainerNotFound, "Container with id '%s' doesn't exist in RM.", id)
}

// trackRunning gives an attempt a container that runs already.
func (c *Cluster) trackRunning(t *attempt, seq int64, n *node, spec scheduler.ContainerSpec) *container {
	c.sched.Adopt(t.app.sched, n.sched, spec)
	k := c.supplied[0]
	c.supplied = emptied(c.supplied)
	c.track(t, seq, k)
	return k
}

// track gives an attempt a container that the scheduler has placed.
func (c *Cluster) track(t *attempt, seq int64, k *container) {
	k.ID = ids.Container{Attempt: t.ID, Seq: seq}
	k.attempt, k.node, k.size = t, c.slots[k.Node.Slot], k.Size()
	k.phase, k.version = Unfetched, 0
	k.preparing, k.refused, k.evicted = false, false, false
	k.cores, k.use, k.estimate = 0, Use{}, Estimate{}
	t.containers.add(k)
	t.app.hold(k.size, 1, c.nowMs)
	k.node.report = nil
}

func (c *Cluster) granted(k *container) {
	t := c.appOf(k.App).attempt()
	t.lastSeq++
	c.track(t, t.lastSeq, k)
	c.noteGrant(k.node)
	if k.Extra {
		c.noteBorrowing(k, Borrowing{Containers: 1})
	}
	c.emitContainer(ContainerGranted, k)
	if k.AM {
		c.masterGranted(k)
	} else {
		t.unfetched = append(t.unfetched, k.ID.Seq)
		t.app.start.FirstGrantMs = cmp.Or(t.app.start.FirstGrantMs, c.nowMs)
	}
}

// handOver starts the time within which a container must be started.
func (c *Cluster) handOver(k *container) {
	k.phase, k.fetchedMs = Fetched, c.nowMs
	if n := k.node; n.sweep.slot == 0 && c.config.ContainerExpiryMs > 0 {
		c.timers.set(&n.sweep, after(c.nowMs, c.config.ContainerExpiryMs))
	}
}

// rejoinGraceMs is how long a node that registers again has to report the containers that AMs held for it. One that it
// started and forgot before its next heartbeat looks just like one that is yet to be started.
const rejoinGraceMs = 30_000

// expireUnstarted runs on one timer for each node, in place of one for each container.
func (c *Cluster) expireUnstarted(n *node) {
	nextMs := int64(Never)
	for _, k := range c.containersOn(n) {
		if k.phase != Fetched {
			continue
		}
		dueMs := after(k.fetchedMs, c.config.ContainerExpiryMs)
		doubtMs := int64(Never)
		if n.rejoinedMs != 0 && k.fetchedMs <= n.rejoinedMs {
			doubtMs = n.rejoinedMs + rejoinGraceMs
		}
		switch {
		case dueMs <= c.nowMs:
			c.noteAbandoned(k)
			c.stop(k, ExitAborted, containerExpired+human.ExactDuration(c.config.ContainerExpiryMs))
		case doubtMs <= c.nowMs:
			c.stop(k, ExitAborted, fmt.Sprintf("Container was lost or never started: %s registered again without it", n.info.ID))
		default:
			nextMs = min(nextMs, dueMs, doubtMs)
		}
	}
	c.timers.set(&n.sweep, nextMs)
}

func (c *Cluster) started(k *container) {
	if k.phase < Running {
		k.phase, k.beat = Running, k.node.beat-1
		k.node.running++
		k.countWorking(1)
		c.appRan(k.node, k.attempt.app)
	}
}

// ContainersExited ends containers as their nodes' heartbeats would. It is for a driver that sends none.
func (c *Cluster) ContainersExited(exit int32, list ...ids.Container) {
	c.exits = c.exits[:0]
	for _, id := range list {
		c.exits = append(c.exits, ContainerStatus{ID: id, Ended: true})
	}
	for _, k := range c.findAll(c.exits) {
		if k != nil && k.phase != ended {
			c.exited(k, exit, "", nil)
		}
	}
}

// ContainerMeasured takes a container's use as its node's heartbeat would, ahead of ContainersExited.
func (c *Cluster) ContainerMeasured(id ids.Container, use *Use) {
	k, err := c.findContainer(id)
	if err == nil {
		k.takeUse(use)
	}
}

func (c *Cluster) exited(k *container, exit int32, diagnostics string, reporter *node) {
	if k.phase != Unfetched { // only a replay runs one that its AM has not fetched
		c.started(k)
	}
	c.noteExit(k, exit)
	c.sched.Release(&k.Container)
	c.finish(k, exit, c.clip(diagnostics), reporter)
}

// stop ends a container by the ResourceManager's decision. Ending an AM ends others, so a loop may pass one that has ended.
func (c *Cluster) stop(k *container, exit int32, diagnostics string) {
	switch k.phase {
	case ended:
		return
	case Unfetched:
		if k.attempt.State == AttemptRunning {
			c.sched.Requeue(&k.Container)
		} else {
			c.sched.Release(&k.Container)
		}
	default:
		c.sched.Release(&k.Container)
		k.node.orderStop(k.ID)
	}
	c.finish(k, exit, diagnostics, nil)
}

func (c *Cluster) preempted(k *container) {
	usage := &k.attempt.app.Usage
	usage.Preempted.AddTimes(k.size, 1)
	usage.PreemptedSeconds.add(k.size, c.nowMs-k.StartMs)
	if k.AM {
		usage.PreemptedMasters++
	} else {
		usage.PreemptedTasks++
	}
	c.takeBack(k, "Container preempted by scheduler")
}

// takeBack ends, as preempted, a container that the scheduler has let go.
func (c *Cluster) takeBack(k *container, diagnostics string) {
	if k.phase != Unfetched {
		k.node.orderStop(k.ID)
	} else if k.attempt.State == AttemptRunning {
		c.sched.Requeue(&k.Container)
	}
	c.awaitEnd(k)
	c.finish(k, ExitPreempted, diagnostics, nil)
}

// finish records the end of a container that the scheduler has let go.
func (c *Cluster) finish(k *container, exit int32, diagnostics string, reporter *node) {
	t, a, n, was := k.attempt, k.attempt.app, k.node, k.phase
	k.countWorking(-1)
	k.phase = ended
	t.containers.remove(k)
	a.hold(k.size, -1, c.nowMs)
	n.report = nil
	if was == Running {
		n.running--
		if k.beat == n.beat {
			n.listed--
		}
	}
	if t.recovered && k.ID.Seq>>ids.EpochShift < c.config.Epoch {
		t.noteEndPassedOn(k.ID.Seq)
	}
	if exit != 0 || !c.config.Terse {
		c.emitEnd(k, was, exit)
	}
	if k.Extra || k.evicted {
		c.noteLoanEnd(k)
	}
	c.learn(k, exit)
	c.noteEnd(k, was, exit, diagnostics)
	if was == Running && !c.config.Terse {
		c.noteUse(k, exit)
	}

	completion := Completion{k.ID.Seq, t.ID.Seq, exit, diagnostics, reporter}
	switch {
	case k.awaited:
		c.holdBack(k, completion)
	case !k.AM && was != Unfetched && a.sched != nil && !c.config.Terse:
		a.completed = append(a.completed, completion)
	default:
		reporter.acknowledge(k.ID)
	}
	if k.AM && !t.State.Final() {
		c.masterExited(t, exit, diagnostics)
	}
	if n.drain != nil {
		c.reviewDrain(n)
	}
	c.recycle(k)
}

// stopContainers stops an application's containers, or with keepRunning all but its running tasks.
func (c *Cluster) stopContainers(a *app, keepRunning bool) {
	for _, k := range c.containersOf(a.sched.Containers()) {
		if !keepRunning || k.phase != Running || k.AM {
			if a.attempt().State == AttemptFailed { // another may follow
				c.awaitEnd(k)
			}
			c.stop(k, ExitAborted, attemptEnded)
		}
	}
}

// containersOf returns the records of the scheduler's containers, in a list that stays whole while they end.
func (c *Cluster) containersOf(placed []*scheduler.Container) []*container {
	list := make([]*container, len(placed))
	for i, p := range placed {
		list[i] = c.apps[p.ID.Attempt.App].findContainer(p.ID)
	}
	return list
}

func factsOf(containers []*container) []Container {
	list := make([]Container, len(containers))
	for i, k := range containers {
		list[i] = k.facts()
	}
	return list
}

func (a *app) acknowledge(completions []Completion) {
	for i := range completions {
		completions[i].reporter.acknowledge(completions[i].ID(a.Submission.ID))
	}
}

func (a *app) acknowledgeDelivered() {
	a.acknowledge(a.delivered)
	a.acknowledge(a.deliveredRepeats)
	a.delivered, a.deliveredRepeats = nil, nil
}

// discardCompletions lets the nodes forget the completions that no AM will fetch, once the attempt's end
// is stored. After a crash before then the attempt would go on, and need them.
func (c *Cluster) discardCompletions(a *app) {
	a.discarded = slices.Concat(a.discarded, a.delivered, a.deliveredRepeats, a.completed, a.repeats)
	a.delivered, a.deliveredRepeats, a.completed, a.repeats = nil, nil, nil, nil
	if a.state.Final() {
		a.acknowledgeDiscarded()
	}
}

func (a *app) acknowledgeDiscarded() {
	a.acknowledge(a.discarded)
	a.discarded, a.endUnstored = nil, false
}

// Signal is an order for a container's process.
type Signal struct {
	Container ids.Container
	Command   int32
}

// Signal passes a command to a container with its node's next heartbeat.
func (c *Cluster) Signal(s Signal) error {
	k, err := c.findContainer(s.Container)
	if err == nil && !slices.Contains(k.node.orders.Signals, s) {
		k.node.orders.Signals = append(k.node.orders.Signals, s)
	}
	return err
}
