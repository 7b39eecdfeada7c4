package cluster

import (
	"fmt"
	"slices"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
)

// Heartbeat is a node's periodic report. The Cluster keeps none of its slices.
type Heartbeat struct {
	Node                  ids.Node
	ResponseID            int32
	Health                Health
	ContainerUse, NodeUse Utilization
	Lending               NodeLending
	// Containers lists all that run, and those that have ended since the last heartbeat.
	Containers []ContainerStatus
	// Digest is that of Containers. With none, they are always read.
	Digest ListDigest
	Logs   []LogReport
	// Refused lists those that it would not start. Only clew's nodes tell.
	Refused []ContainerStatus
}

// ContainerStatus is a container as its node sees it.
type ContainerStatus struct {
	ID          ids.Container
	Ended       bool
	Preparing   bool // it has no process yet
	Extra       bool // the node takes it for an extra container
	Evicted     bool // the node ended it to give lent memory back
	Exit        int32
	Diagnostics string
	Use         Use
}

// ReportedContainer is a container that a registering node brings, with all that is needed to count it again.
type ReportedContainer struct {
	ContainerStatus
	Size               resource.Vector
	Priority, Version  int32
	RequestID, StartMs int64
}

// NodeAction is what a node must do as a whole.
type NodeAction uint8

// The actions.
const (
	CarryOn NodeAction = iota
	Resync             // register again
	ShutDown
)

// HeartbeatReply holds a node's orders.
type HeartbeatReply struct {
	// Acknowledged lists the containers whose completion the node may forget, and Stop those to kill.
	Acknowledged, Stop []ids.Container
	EndedApps          []ids.App
	Signals            []Signal
	Resizes            []Resize
	// Promotions are repeated for as long as the node reports those containers as extra.
	Promotions []Promotion
	// Total is set when an administrator has changed what the node offers.
	Total *resource.Vector

	ResponseID int32
	Action     NodeAction
	Message    string
}

// Heartbeat applies a node's report. A repeated one gets the same reply.
func (c *Cluster) Heartbeat(h *Heartbeat) *HeartbeatReply {
	n := c.nodes[h.Node]
	switch {
	case n != nil && n.state == NodeDecommissioned:
		return &HeartbeatReply{Action: ShutDown, Message: fmt.Sprintf("%s has been decommissioned", h.Node)}
	case n == nil || !n.active:
		return &HeartbeatReply{Action: Resync, Message: fmt.Sprintf("%s is not registered with this ResourceManager", h.Node)}
	case n.lastReply != nil && nextResponseID(h.ResponseID) == n.responseID:
		c.heard(n)
		// The first heartbeat after a registration may have been answered for a late copy from before it, with the same
		// id, and a node tells of an end only once.
		if h.ResponseID == 0 {
			c.takeEnds(n, h.Containers)
		}
		return n.lastReply
	case h.ResponseID != n.responseID:
		// Its containers stay: it lists them when it registers, and those it lacks end then.
		return &HeartbeatReply{Action: Resync, Message: fmt.Sprintf("%s sent response id %d, where %d was due", h.Node, h.ResponseID, n.responseID)}
	}
	sinceMs := max(c.nowMs-n.heardMs, 0)
	c.heard(n)
	c.setNodeUse(n, h.ContainerUse, h.NodeUse)
	if c.maySkim(n, h, sinceMs) {
		c.skimList(n, h, sinceMs)
	} else {
		c.readList(n, h, n.skim.unreadMs+sinceMs)
	}
	for _, report := range h.Logs {
		c.logsReported(report)
	}
	reply := n.takeOrders()
	if n.drain != nil {
		c.reviewDrain(n)
	}
	return reply
}

// readList applies what a heartbeat says of containers. The last list was read sinceMs ago.
func (c *Cluster) readList(n *node, h *Heartbeat, sinceMs int64) {
	n.skim = skim{digest: h.Digest.running, usedMB: h.Lending.UsedMB}
	c.estimateUse(n, h.Containers, sinceMs)
	c.beginReport(n)
	for i, k := range c.findAll(h.Containers) {
		c.reported(n, k, &h.Containers[i])
	}
	for i := range h.Refused {
		c.noteRefusal(n, &h.Refused[i])
	}
	c.endUnlisted(n)
	c.reviewStrangers(n)
	c.setHealth(n, h.Health)
	c.heardOffer(n, h.Lending)
}

// takeEnds applies only the ends in a list.
func (c *Cluster) takeEnds(n *node, statuses []ContainerStatus) {
	for i := range statuses {
		s := &statuses[i]
		if s.Ended {
			c.reported(n, c.apps[s.ID.Attempt.App].findContainer(s.ID), s)
		}
	}
}

func (c *Cluster) reported(n *node, k *container, s *ContainerStatus) {
	switch {
	case k == nil || k.node != n || k.phase == ended:
		c.stray(n, s)
	case s.Ended:
		k.takeUse(&s.Use)
		c.measure(k)
		k.evicted = s.Evicted
		c.exited(k, s.Exit, s.Diagnostics, n)
	case k.phase != Running || k.beat != n.beat:
		c.started(k)
		k.takeUse(&s.Use)
		c.measure(k)
		if s.Extra && !k.Extra {
			k.orderPromotion()
		}
		k.beat = n.beat
		k.setPreparing(s.Preparing)
		n.listed++
	}
}

// stray deals with a container that the ResourceManager does not count: released, expired, or of an ended attempt.
func (c *Cluster) stray(n *node, s *ContainerStatus) {
	if c.IsStranger(s.ID.Attempt.App) {
		c.strangerReported(n, s)
		return
	}
	c.stoppingReported(n, s)
	if s.Ended {
		c.strayEnded(n, s)
	} else {
		n.orderStop(s.ID)
	}
	c.appReported(n, s.ID.Attempt.App)
}

// maxRepeats bounds what an application keeps for a node that reports the same ends again and again.
const maxRepeats = 1 << 16

// strayEnded lets the node forget a completion only once the AM is sure to know: if this ResourceManager
// crashes, the node's copy is the only one.
func (c *Cluster) strayEnded(n *node, s *ContainerStatus) {
	a, seq := c.apps[s.ID.Attempt.App], s.ID.Attempt.Seq
	completion := Completion{s.ID.Seq, seq, s.Exit, "", n}
	switch {
	case c.mayComeBack(a, s.ID) && a.findContainer(s.ID) == nil && a.findAttempt(seq).noteEndPassedOn(s.ID.Seq):
		// Its node did not bring it when it registered, so it was never counted here, but its AM has it.
		completion.Diagnostics = c.clip(s.Diagnostics)
		a.completed = append(a.completed, completion)
	case a != nil && len(a.completed)+len(a.delivered) > 0 && len(a.repeats) < maxRepeats:
		a.repeats = append(a.repeats, completion)
	case a != nil && a.endUnstored && len(a.discarded) < maxRepeats:
		a.discarded = append(a.discarded, completion)
	default:
		n.acknowledge(s.ID)
	}
}

func (c *Cluster) appReported(n *node, id ids.App) {
	if c.IsStranger(id) {
		c.strangersOn(n).apps[id] = true
		return
	}
	if a := c.apps[id]; a != nil && (a.sched != nil || !a.state.Final()) {
		c.appRan(n, a)
	} else {
		n.orders.EndedApps = append(n.orders.EndedApps, id)
	}
}

func (c *Cluster) endUnlisted(n *node) {
	c.passOnEnds(n, func(s stopping) bool { return s.beat != n.beat })
	if n.listed == n.running {
		return
	}
	for _, k := range c.containersOn(n) {
		if k.phase == Running && k.beat != n.beat {
			c.stop(k, ExitAborted, fmt.Sprintf("Container was running, but %s no longer reports it", n.info.ID))
		}
	}
}

// reconcile applies what a registering node lists. Only at its first word since a restart can it bring containers
// that are not counted yet: later, the AMs of such containers have been told that they ended.
func (c *Cluster) reconcile(n *node, r *Registration, first bool) {
	n.skim = skim{}
	c.beginReport(n)
	var released []*container
	if first {
		released = c.adopt(n, r.Containers)
	}
	for i := range r.Containers {
		s := &r.Containers[i].ContainerStatus
		c.reported(n, c.apps[s.ID.Attempt.App].findContainer(s.ID), s)
	}
	for _, k := range released {
		c.stop(k, ExitAborted, releasedByMaster)
	}
	c.endUnlisted(n)
	c.endMissingMasters(n.info.ID, "its node no longer has it")
	for _, id := range r.Apps {
		c.appReported(n, id)
	}
	c.reviewStrangers(n)
}

func (n *node) orderStop(id ids.Container) { n.orders.Stop = append(n.orders.Stop, id) }

// acknowledge accepts nil, for a completion that no node reported.
func (n *node) acknowledge(id ids.Container) {
	if n != nil && n.active {
		n.orders.Acknowledged = append(n.orders.Acknowledged, id)
	}
}

func (n *node) takeOrders() *HeartbeatReply {
	reply := new(n.orders)
	n.responseID = nextResponseID(n.responseID)
	n.orders, n.lastReply = HeartbeatReply{Acknowledged: likeLast(reply.Acknowledged)}, reply
	reply.ResponseID = n.responseID
	if n.rejoined {
		// If that registration was a late duplicate, the node may have had its reply to this id already,
		// and will drop this one. Orders to clean up are never repeated, so they wait for the next.
		n.rejoined, n.orders.Acknowledged, n.orders.EndedApps = false, reply.Acknowledged, reply.EndedApps
		reply.Acknowledged, reply.EndedApps = nil, nil
	}
	slices.SortFunc(reply.Stop, ids.Container.Compare)
	slices.SortFunc(reply.EndedApps, ids.App.Compare)
	reply.Stop, reply.EndedApps = slices.Compact(reply.Stop), slices.Compact(reply.EndedApps)
	return reply
}

// LogReport is a node's word on the upload of an application's logs. With neither flag set, it is under way.
type LogReport struct {
	App               ids.App
	Succeeded, Failed bool
}

// LogCounts sums the log reports for an application, and counts the nodes that owe one.
type LogCounts struct {
	Nodes, Succeeded, Failed int
	Started                  bool
}

func (c *Cluster) logsReported(report LogReport) {
	a := c.apps[report.App]
	if a == nil {
		return
	}
	a.logs.Started = true
	if report.Succeeded {
		a.logs.Succeeded++
	} else if report.Failed {
		a.logs.Failed++
	}
	a.changed()
}
