package cluster

import (
	"fmt"
	"slices"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// maxInactiveNodes bounds the nodes that are remembered after they left. Nodes on ephemeral ports never return.
const maxInactiveNodes = 10_000

// startGraceMs is how long an unhealthy node has to say whether an AM that it was starting has run.
const startGraceMs = 10_000

// NodeInfo is what stays the same while a node is registered.
type NodeInfo struct {
	ID       ids.Node
	HTTPPort int32
	Rack     string
	Version  string
	// Physical is the whole machine, if the node says.
	Physical resource.Vector
}

// Health is a node's verdict on itself.
type Health struct {
	Unhealthy bool
	Report    string
	AtMs      int64
}

// Utilization is real use. CPU is in vcores.
type Utilization struct {
	MemoryMB, VirtualMB int32
	CPU                 float32
}

type node struct {
	// What every container touches comes first, to share cache lines.
	info   *NodeInfo
	report *NodeReport
	drain  *Drain
	slot   int // its place in Cluster.slots, while active
	// running counts the containers that it has reported, and listed those of them that its latest report named.
	running, listed int
	beat            uint8 // tells a report from the one before
	active          bool
	suspected       bool // suspicion holds something
	sweep           timer
	rejoinedMs      int64          // when it last registered while it was active
	orders          HeartbeatReply // for the next heartbeat

	state    NodeState
	total    resource.Vector
	label    string
	ownLabel string          // the one it reports itself
	sched    *scheduler.Node // nil while unhealthy or inactive
	apps     int             // the live applications that have run on it

	health                Health
	containerUse, nodeUse Utilization
	lending               NodeLending
	borrowing             Borrowing
	measures              bool // it has reported a container's own use since it registered
	heardMs               int64
	excusedMs             int64 // how long the ResourceManager has stalled since then
	silent                bool
	suspicion             suspicion
	strangers             int // how many run there
	probedMs              int64
	healthChangedMs       int64

	skim skim

	stopping []stopping // oldest first
	stopWait timer

	rejoined   bool // it registered while active, and has had no reply since
	responseID int32
	lastReply  *HeartbeatReply

	liveness, drained timer
	change            uint64 // the cluster's nodeChanges when AMs last had to be told
}

func (c *Cluster) containersOn(n *node) []*container {
	if n.sched == nil {
		return nil
	}
	return c.containersOf(n.sched.Containers())
}

func (n *node) spec() scheduler.NodeSpec {
	return scheduler.NodeSpec{ID: n.info.ID, Rack: n.info.Rack, Label: n.label, Total: n.total}
}

func (c *Cluster) activeNode(id ids.Node) (*node, error) {
	if n := c.nodes[id]; n != nil && n.active {
		return n, nil
	}
	return nil, refuse(Invalid, "%s is not an active node", id)
}

// Registration is a node's request to join, or to join again.
type Registration struct {
	Info   *NodeInfo
	Total  resource.Vector
	Health Health
	// Excluded says that the site's host lists do not allow it.
	Excluded   bool
	Containers []ReportedContainer
	Apps       []ids.App
}

// RegisterNode adds a node, or reconciles one it knows with what the node now reports.
// An error means that the node must shut down.
func (c *Cluster) RegisterNode(r *Registration) error {
	id := r.Info.ID
	n, first := c.nodes[id], c.nodes[id] == nil
	drain := c.recovery.awaited[id].Drain
	if !first {
		drain = n.drain
	}
	if r.Excluded && drain == nil {
		c.giveUpOn(id, NodeDecommissioned)
		return refuse(Invalid, "%s is excluded from the cluster by the ResourceManager's host lists", id.Host)
	}
	if first {
		n = c.newNode(r.Info)
	}
	c.join(n, r)
	c.reconcile(n, r, first)
	if n.rejoined {
		n.rejoinedMs = c.nowMs
		c.expireUnstarted(n)
	}
	if drain != nil {
		c.startDrain(n, drain)
	}
	c.setHealth(n, r.Health)
	c.heard(n)
	c.saveNode(NodeRecord{id, n.drain}, false)
	c.emitNode(n)
	c.stopAwaiting(id)
	return nil
}

func (c *Cluster) newNode(info *NodeInfo) *node {
	n := &node{info: info}
	n.liveness = timer{kind: NodeNotHeard, node: n}
	n.sweep = timer{kind: ContainersExpire, node: n}
	n.drained = timer{kind: DrainEnds, node: n}
	n.suspicion.timer = timer{kind: SuspensionDue, node: n}
	n.stopWait = timer{kind: StopWaitEnds, node: n}
	c.nodes[info.ID] = n
	c.nodeOrder = append(c.nodeOrder, n)
	return n
}

// join makes a node active and healthy, as it has to be for its containers to be counted.
func (c *Cluster) join(n *node, r *Registration) {
	n.info, n.total = r.Info, r.Total
	n.label = c.labelOf(n)
	c.forgetSuspicion(n) // a restart is how an operator says that it is mended
	n.responseID, n.lastReply, n.health = 0, nil, Health{}
	n.rejoined = n.active
	if n.rejoined {
		for a := range c.liveApps() {
			a.attempt().tokens.remove(n.slot) // it may have lost the keys that go with them
		}
	} else {
		c.takeSlot(n)
	}
	if n.sched != nil {
		c.sched.UpdateNode(n.sched, n.spec())
	}
	c.offer(n, NodeLending{}) // it may have come back as another program
	c.refresh(n)
}

func (c *Cluster) takeSlot(n *node) {
	c.inactive = without(c.inactive, n)
	if free := len(c.freeSlots); free > 0 {
		n.slot, c.freeSlots = c.freeSlots[free-1], c.freeSlots[:free-1]
		c.slots[n.slot] = n
	} else {
		n.slot, c.slots = len(c.slots), append(c.slots, n)
	}
}

// refresh derives an active node's state and place in the scheduler from its health, drain, silence and suspension.
func (c *Cluster) refresh(n *node) {
	state := NodeRunning
	if n.drain != nil {
		state = NodeDecommissioning
	} else if n.health.Unhealthy && !c.awaitsMasterFate(n) {
		state = NodeUnhealthy
	}
	if state == NodeUnhealthy {
		c.vacate(n, "Container released on an unhealthy node: "+n.health.Report)
	} else {
		if n.sched == nil {
			n.sched = c.sched.AddNode(n.spec())
			n.sched.Slot = n.slot
			c.usableNodes++
		}
		c.sched.SetNodeOpen(n.sched, state == NodeRunning && n.isWilling())
		c.sched.CloseAfter(n.sched, n.suspicion.trial.left)
	}
	n.report, c.suspectsStale = nil, true
	c.setNodeState(n, state)
}

// isWilling reports whether a running node takes new containers.
func (n *node) isWilling() bool {
	return !n.silent && !n.health.Unhealthy && !n.suspicion.Suspended && !n.suspicion.trial.isSpent() &&
		n.strangers == 0
}

// awaitsMasterFate reports whether an unhealthy node is only closed for now. To empty it would fail an application that
// allows one attempt, though its AM may never have run there, which the node is about to say.
func (c *Cluster) awaitsMasterFate(n *node) bool {
	return c.nowMs < n.healthChangedMs+startGraceMs && slices.ContainsFunc(c.containersOn(n), func(k *container) bool {
		t := k.attempt
		return k.AM && t.app.Submission.MaxAttempts <= 1 && (t.State == AttemptAllocated || t.State == AttemptLaunched)
	})
}

// setNodeState tells the AMs of every change but a node's first appearance, which needs nothing of them.
func (c *Cluster) setNodeState(n *node, state NodeState) {
	was := n.state
	c.recountNode(n, state)
	if was == state || was == "" && state == NodeRunning {
		return
	}
	c.nodeChanges++
	n.change = c.nodeChanges
	c.nodeUpdates = append(without(c.nodeUpdates, n), n)
	c.emitNode(n)
}

func (c *Cluster) nodesChangedSince(change uint64) (reports []*NodeReport) {
	for _, n := range slices.Backward(c.nodeUpdates) {
		if n.change <= change {
			break
		}
		reports = append(reports, n.currentReport())
	}
	return reports
}

func (c *Cluster) vacate(n *node, diagnostics string) {
	if n.sched == nil {
		return
	}
	for _, k := range c.containersOn(n) {
		c.awaitEnd(k)
		c.stop(k, ExitAborted, diagnostics)
	}
	c.sched.RemoveNode(n.sched)
	n.sched = nil
	c.usableNodes--
}

func (c *Cluster) setHealth(n *node, health Health) {
	health.Report = clip(health.Report, maxOldDiagnosticsBytes)
	changed := health.Unhealthy != n.health.Unhealthy
	n.health = health
	if changed {
		n.healthChangedMs = c.nowMs
	}
	if changed || health.Unhealthy && n.state == NodeRunning {
		c.refresh(n)
	}
}

func (c *Cluster) heard(n *node) {
	n.heardMs, n.excusedMs, n.report = c.nowMs, 0, nil
	c.timers.set(&n.liveness, min(after(c.nowMs, c.config.NodeSilenceMs), after(c.nowMs, c.config.NodeExpiryMs)))
	if n.silent {
		n.silent = false
		c.refresh(n)
	}
}

func (c *Cluster) notHeard(n *node) {
	if expiryMs := after(n.heardMs+n.excusedMs, c.config.NodeExpiryMs); c.nowMs < expiryMs {
		n.silent = true
		c.refresh(n)
		c.timers.set(&n.liveness, expiryMs)
		return
	}
	c.deactivate(n, NodeLost)
}

// UnregisterNode removes a node that is shutting down.
func (c *Cluster) UnregisterNode(id ids.Node) {
	if n, err := c.activeNode(id); err == nil {
		c.deactivate(n, NodeShutdown)
	} else {
		c.giveUpOn(id, NodeShutdown)
	}
}

func (c *Cluster) deactivate(n *node, state NodeState) {
	n.drain, n.strangers, c.suspectsStale = nil, 0, true
	delete(c.strangers, n)
	c.forgetSuspicion(n)
	c.vacate(n, fmt.Sprintf("Container released on node %s, which is %s", n.info.ID, state))
	c.passOnEnds(n, func(stopping) bool { return true })
	for _, a := range c.appOrder {
		a.ranOn.remove(n.slot)
		if a.sched != nil {
			a.attempt().tokens.remove(n.slot)
		}
	}
	for _, t := range []*timer{&n.liveness, &n.sweep, &n.drained} {
		c.timers.set(t, Never)
	}
	c.slots[n.slot], c.freeSlots = nil, append(c.freeSlots, n.slot)
	n.apps, n.silent, n.orders, n.lastReply = 0, false, HeartbeatReply{}, nil
	c.setNodeUse(n, Utilization{}, Utilization{})
	n.lending = NodeLending{}
	n.measures = false
	c.remember(n, state)
}

// remember lists a node as gone.
func (c *Cluster) remember(n *node, state NodeState) {
	c.setNodeState(n, state)
	c.saveDeparture(n)
	c.inactive = append(c.inactive, n)
	if len(c.inactive) > maxInactiveNodes {
		oldest := c.inactive[0]
		delete(c.nodes, oldest.info.ID)
		c.recountNode(oldest, "")
		c.saveNode(NodeRecord{ID: oldest.info.ID}, true)
		c.inactive = without(c.inactive, oldest)
		c.nodeOrder = without(c.nodeOrder, oldest)
		c.nodeUpdates = without(c.nodeUpdates, oldest)
	}
}

// SetNodeTotal changes what a node offers, and tells the node. Containers beyond the new total run on.
func (c *Cluster) SetNodeTotal(id ids.Node, total resource.Vector) error {
	n, err := c.activeNode(id)
	if err == nil && n.total != total {
		n.total, n.orders.Total = total, &total
		c.respec(n)
	}
	return err
}

func (c *Cluster) respec(n *node) {
	c.suspectsStale = true
	if n.sched != nil {
		c.sched.UpdateNode(n.sched, n.spec())
	}
	c.emitNode(n)
}

// Decommission removes a node at once, with its containers.
func (c *Cluster) Decommission(id ids.Node) error {
	n, err := c.activeNode(id)
	if err == nil {
		c.deactivate(n, NodeDecommissioned)
	}
	return err
}

// Drain gives a node nothing new, and decommissions it once its containers and the applications that
// ran there, which may need its shuffle data, have ended, or after the timeout. A second call changes the timeout.
func (c *Cluster) Drain(id ids.Node, timeoutMs int64, listed bool) error {
	n, err := c.activeNode(id)
	if err != nil {
		return err
	}
	drain := &Drain{StartMs: c.nowMs, TimeoutMs: timeoutMs, Listed: listed}
	if n.drain != nil {
		drain.StartMs = n.drain.StartMs
	}
	c.startDrain(n, drain)
	c.saveNode(NodeRecord{id, drain}, false)
	return nil
}

func (c *Cluster) startDrain(n *node, drain *Drain) {
	n.drain = drain
	c.refresh(n)
	c.reviewDrain(n)
}

// reviewDrain waits for the node to have heard of the last application's end, which starts the upload of its logs.
// It sets a timer, and does not act: it is called in the middle of other changes.
func (c *Cluster) reviewDrain(n *node) {
	dueMs := after(n.drain.StartMs, n.drain.TimeoutMs)
	if n.drain.TimeoutMs == 0 || n.apps+len(n.sched.Containers())+len(n.orders.EndedApps) == 0 {
		dueMs = c.nowMs
	}
	c.timers.set(&n.drained, dueMs)
}

// Recommission ends a drain. It has no effect on a node that is not draining.
func (c *Cluster) Recommission(id ids.Node) error {
	n, err := c.activeNode(id)
	if err == nil && n.drain != nil {
		n.drain = nil
		c.timers.set(&n.drained, Never)
		c.refresh(n)
		c.saveNode(NodeRecord{ID: id}, false)
	}
	return err
}

// appRan notes that a node holds data of an application, which it must later be told to delete.
func (c *Cluster) appRan(n *node, a *app) {
	if !c.config.Terse && a.ranOn.add(n.slot) {
		n.apps++
		a.logs.Nodes++
		a.noteNode(n.info.ID)
		a.report, n.report = nil, nil
	}
}

func (c *Cluster) appLeft(n *node, a *app) {
	n.apps--
	n.report = nil
	n.orders.EndedApps = append(n.orders.EndedApps, a.Submission.ID)
	if n.drain != nil {
		c.reviewDrain(n)
	}
}
