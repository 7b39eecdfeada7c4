package cluster

import (
	"slices"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
)

// Bounds on an application's Ends.
const (
	maxKeptEnds      = 10
	maxKeptFailed    = 20
	maxFailureGroups = 12
	// maxExitGroups keeps a job that exits with many different codes from crowding out the faults that have names.
	maxExitGroups   = 6
	maxFailureNodes = 8
	// The first promptFailures are each stored at once, and so is each new group. Later ones cause a write at most
	// every saveFailuresEveryMs, so that a job that fails in a loop does not keep the store busy.
	promptFailures      = 32
	saveFailuresEveryMs = 5000
)

// Ends is the bounded record of an application's ended containers. First is shared with reports,
// so it is appended to or replaced. The failures change in place, and each report takes a copy of them.
type Ends struct {
	// Stopped counts those that the application itself stopped or released, or that ended with it.
	Succeeded, Stopped, Failed int `json:",omitzero"`
	// First holds the first that did not fail, and LastFailed the latest that did.
	First, LastFailed []EndedContainer `json:",omitempty"`
	// Groups are in the order of their first failure.
	Groups []FailureGroup `json:",omitempty"`
	// Returned counts those released unstarted since a task last ended on its node, the latest at ReturnedMs.
	Returned   int   `json:",omitzero"`
	ReturnedMs int64 `json:",omitzero"`
	// SavedMs is when a failure last caused a write.
	SavedMs int64 `json:",omitzero"`
}

// EndedContainer is what is remembered of one container.
type EndedContainer struct {
	Seq      int64
	Attempt  int32
	Exit     int32 `json:",omitzero"`
	Node     ids.Node
	MemoryMB int64 `json:",omitzero"`
	EndMs    int64
	AM       bool        `json:",omitzero"`
	Fault    FailureCode `json:",omitzero"`
}

// ID returns the container's id, given its application's.
func (k *EndedContainer) ID(app ids.App) ids.Container {
	return ids.Container{Attempt: ids.Attempt{App: app, Seq: k.Attempt}, Seq: k.Seq}
}

// FailureGroup is the containers that failed in one way. Masters and tasks are never in the same.
type FailureGroup struct {
	// Example is the first of them, and Lines the telling lines of its diagnostics.
	Example EndedContainer
	Lines   string
	Count   int
	LastMs  int64
	// Nodes counts them on at most maxFailureNodes nodes. A further node takes the place of the one with the fewest.
	Nodes []NodeFailures
}

// NodeFailures is how many of a group failed on one node.
type NodeFailures struct {
	Node  ids.Node
	Count int
}

func (e Ends) clone() Ends {
	e.First = slices.Clone(e.First)
	return e.forReport()
}

func (e Ends) forReport() Ends {
	e.LastFailed, e.Groups = slices.Clone(e.LastFailed), slices.Clone(e.Groups)
	for i := range e.Groups {
		e.Groups[i].Nodes = slices.Clone(e.Groups[i].Nodes)
	}
	return e
}

func (c *Cluster) endOf(k *container, exit int32, fault FailureCode) EndedContainer {
	return EndedContainer{
		Seq: k.ID.Seq, Attempt: k.ID.Attempt.Seq, Exit: exit, Node: k.node.info.ID,
		MemoryMB: k.size[resource.Memory], EndMs: c.nowMs, AM: k.AM, Fault: fault,
	}
}

// noteEnd runs for every container. Past an application's first few, one that did not fail costs only a count.
func (c *Cluster) noteEnd(k *container, was Phase, exit int32, diagnostics string) {
	a := k.attempt.app
	e := &a.Ends
	if k.refused {
		if was != Running {
			return // it counts as refused
		}
		// A second start was accepted, so it counts by how that ended. The refusal stays in its group.
		e.Failed--
		e.LastFailed = withoutEnd(e.LastFailed, k.ID.Attempt.Seq, k.ID.Seq)
	}
	if was == Running && !k.AM {
		e.Returned = 0
	}
	if exit != 0 || k.AM {
		fault := k.faultAtEnd(exit, diagnostics)
		if fault != "" {
			c.noteFailure(a, c.endOf(k, exit, fault), diagnostics)
			return
		}
		if e.hasFailed(k.ID.Attempt.Seq, k.ID.Seq) {
			return
		}
	}
	if exit == 0 {
		e.Succeeded++
	} else {
		e.Stopped++
	}
	if was == Fetched && diagnostics == releasedByMaster {
		e.Returned++
		e.ReturnedMs = c.nowMs
	}
	if len(e.First) < maxKeptEnds {
		e.First = append(e.First, c.endOf(k, exit, ""))
	}
}

func (k *container) faultAtEnd(exit int32, diagnostics string) FailureCode {
	t := k.attempt
	switch {
	case t.app.Outcome != "" && (!k.AM || t.app.FinalStatus != StatusFailed):
		return "" // the outcome came first, so this end is its effect and not its cause
	case k.evicted:
		return FaultEvicted
	case exit != 0 || t.State == AttemptFinishing || t.State.Final():
		fault := faultOf(exit, diagnostics)
		ofTasks := func(g FailureGroup) bool { return !g.Example.AM && g.Example.Fault == fault }
		if k.AM && exit > 0 && slices.ContainsFunc(t.app.Ends.Groups, ofTasks) {
			return FaultExit // a master's log quotes the errors of its tasks
		}
		return fault
	case t.State == AttemptRunning:
		return FaultUnfinished
	}
	return FaultUnregistered
}

func (e *Ends) hasFailed(attempt int32, seq int64) bool {
	return indexOfEnd(e.LastFailed, attempt, seq) >= 0
}

// noteFailure counts a container once, though it may be refused and then expire, or be reported again after a restart.
func (c *Cluster) noteFailure(a *app, k EndedContainer, diagnostics string) {
	e := &a.Ends
	if e.hasFailed(k.Attempt, k.Seq) {
		return
	}
	e.Failed++
	if len(e.LastFailed) >= maxKeptFailed {
		e.LastFailed = slices.Delete(e.LastFailed, 0, 1)
	}
	e.LastFailed = append(e.LastFailed, k)
	if k.Fault == FaultRefused {
		e.First = withoutEnd(e.First, k.Attempt, k.Seq) // It may have been released before its node told of the refusal.
	}
	groups := len(e.Groups)
	e.group(k, diagnostics)
	a.changed()
	if e.Failed <= promptFailures || len(e.Groups) > groups || c.nowMs-e.SavedMs >= saveFailuresEveryMs {
		e.SavedMs = c.nowMs
		c.save(a)
	}
}

// withoutEnd leaves the list itself as it is.
func withoutEnd(list []EndedContainer, attempt int32, seq int64) []EndedContainer {
	i := indexOfEnd(list, attempt, seq)
	if i < 0 {
		return list
	}
	return slices.Concat(list[:i], list[i+1:])
}

func indexOfEnd(list []EndedContainer, attempt int32, seq int64) int {
	for i := range list {
		if list[i].Seq == seq && list[i].Attempt == attempt {
			return i
		}
	}
	return -1
}

func (e *Ends) group(k EndedContainer, diagnostics string) {
	i := slices.IndexFunc(e.Groups, func(g FailureGroup) bool {
		return g.Example.Fault == k.Fault && g.Example.AM == k.AM && (k.Fault != FaultExit || g.Example.Exit == k.Exit)
	})
	if i < 0 && !e.hasRoomFor(k) {
		return
	}
	if i < 0 {
		i = len(e.Groups)
		e.Groups = append(e.Groups, FailureGroup{Example: k, Lines: TellingLines(k.Fault, diagnostics)})
	}
	g := &e.Groups[i]
	g.Count++
	g.LastMs = k.EndMs
	g.countOn(k.Node)
}

func (g *FailureGroup) countOn(node ids.Node) {
	fewest := 0
	for i := range g.Nodes {
		if g.Nodes[i].Node == node {
			g.Nodes[i].Count++
			return
		}
		if g.Nodes[i].Count < g.Nodes[fewest].Count {
			fewest = i
		}
	}
	if len(g.Nodes) < maxFailureNodes {
		g.Nodes = append(g.Nodes, NodeFailures{node, 1})
	} else {
		g.Nodes[fewest] = NodeFailures{node, 1}
	}
}

func (e *Ends) hasRoomFor(k EndedContainer) bool {
	isTaskExit := func(k EndedContainer) bool { return k.Fault == FaultExit && !k.AM }
	exits := 0
	for _, g := range e.Groups {
		if isTaskExit(g.Example) {
			exits++
		}
	}
	return len(e.Groups) < maxFailureGroups && (exits < maxExitGroups || !isTaskExit(k))
}

// noteMasterFailure is for an attempt that the ResourceManager gives up while its master's container still counts.
func (c *Cluster) noteMasterFailure(t *attempt, fault FailureCode, diagnostics string) {
	k := t.master()
	if k != nil && t.State != AttemptFinishing {
		c.noteFailure(t.app, c.endOf(k, ExitAborted, fault), diagnostics)
	}
}

// noteRefusal only keeps the record. The container stays its master's, to start again or to release.
func (c *Cluster) noteRefusal(n *node, s *ContainerStatus) {
	a := c.apps[s.ID.Attempt.App]
	// A master may give up, and so end its application, before the heartbeat that tells of the refusal.
	if a == nil || a.FinalStatus == StatusSucceeded || a.Ends.hasFailed(s.ID.Attempt.Seq, s.ID.Seq) {
		return
	}
	k := a.findContainer(s.ID)
	switch {
	case k == nil:
		// Its master was quicker than the heartbeat, and has released it.
		a.Ends.Stopped = max(a.Ends.Stopped-1, 0)
		end := EndedContainer{
			Seq: s.ID.Seq, Attempt: s.ID.Attempt.Seq, Exit: ExitAborted,
			Node: n.info.ID, EndMs: c.nowMs, Fault: FaultRefused,
		}
		c.noteFailure(a, end, s.Diagnostics)
	case k.node == n && k.phase != Running && !k.refused:
		k.refused = true
		c.noteFailure(a, c.endOf(k, ExitAborted, FaultRefused), s.Diagnostics)
	}
}

// SlowStarts are the containers in one phase that have been without a process for long.
type SlowStarts struct {
	Count  int
	Oldest Container
}

// working counts an application's containers that have a process.
type working struct{ tasks, masters int32 }

func (k *container) isWorking() bool { return k.phase == Running && !k.preparing }

// countWorking adds a container to its application's count, or takes it off, if it is one that counts.
func (k *container) countWorking(by int32) {
	switch {
	case !k.isWorking():
	case k.AM:
		k.attempt.app.working.masters += by
	default:
		k.attempt.app.working.tasks += by
	}
}

func (k *container) setPreparing(preparing bool) {
	if k.preparing != preparing {
		k.countWorking(-1)
		k.preparing = preparing
		k.countWorking(1)
	}
}

// Unstarted sums up, by phase, an application's containers that were granted by some time and have no process yet.
// It also counts the tasks that have one. A master counts only once its node has it.
func (v View) Unstarted(id ids.App, grantedByMs int64) (slow [Running + 1]SlowStarts, runningTasks int) {
	a := v.c.apps[id]
	if a == nil || a.sched == nil {
		return slow, 0
	}
	// Most have none, and then no container is looked at. The latest granted are the likeliest, and tend to be last.
	containers := a.sched.Containers()
	left := len(containers) - int(a.working.tasks+a.working.masters)
	for i := len(containers) - 1; i >= 0 && left > 0; i-- {
		k := a.findContainer(containers[i].ID)
		if k.isWorking() {
			continue
		}
		left--
		if k.StartMs <= grantedByMs && (!k.AM || k.phase == Running) {
			slow[k.phase].add(k)
		}
	}
	return slow, int(a.working.tasks)
}

func (s *SlowStarts) add(k *container) {
	if s.Count == 0 || k.ID.Compare(s.Oldest.ID(k.ID.Attempt.App)) < 0 {
		s.Oldest = k.facts()
	}
	s.Count++
}
