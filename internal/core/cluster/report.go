package cluster

import (
	"iter"
	"slices"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// AppReport is an application at one moment. The Cluster hands out the same pointer until the
// application changes, so listing is cheap and a reader can cache what it makes of a report.
type AppReport struct {
	AppRecord
	// State lags Outcome until that is stored. Until then FinalStatus and FinishMs are not for clients either.
	State    AppState
	Progress float32

	Allocated, Reserved, Pending resource.Vector
	Containers                   int
	// Extra is the part of Allocated that runs on lent memory.
	Extra resource.Vector
	Logs  LogCounts
}

// Attempt returns the latest attempt, or nil for an application that was rejected.
func (r *AppReport) Attempt() *AttemptRecord {
	if len(r.Attempts) == 0 {
		return nil
	}
	return &r.Attempts[len(r.Attempts)-1]
}

// FindAttempt returns one of the attempts that are remembered.
func (r *AppReport) FindAttempt(id ids.Attempt) (*AttemptRecord, error) {
	i := slices.IndexFunc(r.Attempts, func(t AttemptRecord) bool { return t.ID == id })
	if i >= 0 {
		return &r.Attempts[i], nil
	}
	return nil, attemptNotFound(id)
}

// Result returns the final status and the time of the end, as clients may know them.
func (r *AppReport) Result() (status FinalStatus, finishMs int64) {
	if !r.State.Final() {
		return StatusUndefined, 0
	}
	return r.FinalStatus, r.FinishMs
}

// ResourceSeconds returns what the application has been charged for by nowMs.
func (r *AppReport) ResourceSeconds(nowMs int64) resource.Vector {
	seconds := r.Usage.Seconds
	seconds.add(&r.Allocated, max(nowMs-r.Usage.AsOfMs, 0))
	return seconds.Vector()
}

func (a *app) currentReport() *AppReport {
	// Reservations are the one thing that the scheduler changes without the Cluster's knowing.
	if a.report == nil || a.sched != nil && a.report.Reserved != a.sched.Reserved() {
		a.report = a.newReport()
	}
	return a.report
}

func (a *app) newReport() *AppReport {
	r := &AppReport{AppRecord: a.AppRecord, State: a.state, Progress: a.progress, Allocated: a.held, Logs: a.logs}
	r.Ends = a.Ends.forReport()
	r.Sizes = slices.Clone(a.Sizes)
	r.Attempts = make([]AttemptRecord, len(a.attempts))
	for i, t := range a.attempts {
		r.Attempts[i] = t.AttemptRecord
	}
	if a.sched != nil {
		r.Reserved, r.Pending, r.Containers = a.sched.Reserved(), a.sched.Pending(), len(a.sched.Containers())
		r.Extra = a.sched.Extra()
	}
	if a.state.Final() {
		r.Progress = 1
	}
	return r
}

// App reports on one application.
func (c *Cluster) App(id ids.App) (*AppReport, error) {
	a, err := c.findApp(id)
	if err != nil {
		return nil, err
	}
	return a.currentReport(), nil
}

// Apps reports on every application that is live or retained, in the order of submission.
func (c *Cluster) Apps() []*AppReport {
	reports := make([]*AppReport, len(c.appOrder))
	for i, a := range c.appOrder {
		reports[i] = a.currentReport()
	}
	return reports
}

// RunningApps reports on the applications that are RUNNING, in the order of submission.
func (c *Cluster) RunningApps() (reports []*AppReport) {
	for a := range c.liveApps() {
		if a.state == AppRunning {
			reports = append(reports, a.currentReport())
		}
	}
	return reports
}

// Scheduled returns the scheduler's side of an application, or nil if it is unknown or holds nothing any more.
func (c *Cluster) Scheduled(id ids.App) *scheduler.App {
	a := c.apps[id]
	if a != nil {
		return a.sched
	}
	return nil
}

func (c *Cluster) liveApps() iter.Seq[*app] {
	return func(yield func(*app) bool) {
		for _, a := range c.appOrder {
			if a.sched != nil && !yield(a) {
				return
			}
		}
	}
}

// Containers lists an application's live containers, oldest first.
func (c *Cluster) Containers(id ids.App) []Container {
	a := c.Scheduled(id)
	if a == nil {
		return nil
	}
	list := factsOf(c.containersOf(a.Containers()))
	slices.SortFunc(list, func(j, k Container) int { return j.ID(id).Compare(k.ID(id)) })
	return list
}

// Container reports on one live container.
func (c *Cluster) Container(id ids.Container) (Container, error) {
	k, err := c.findContainer(id)
	if err != nil {
		return Container{}, err
	}
	return k.facts(), nil
}

// NodeReport is a node at one moment. Like an AppReport, it is shared until the node changes.
type NodeReport struct {
	*NodeInfo
	State NodeState
	Label string
	// Silent marks a node that gets nothing new because its heartbeats are late.
	Silent  bool
	HeardMs int64
	Health  Health
	Drain   *Drain
	// Trouble is nil unless it has failed launches.
	Trouble *Trouble
	// Strangers counts the running containers that the state knows nothing of. They close the node.
	Strangers int

	Total, Allocated resource.Vector
	// Apps counts the live applications that have run there, and may need its shuffle data.
	Containers, Apps      int
	ContainerUse, NodeUse Utilization

	// Lending is what it last said. Extra is what it has lent, which is no part of Allocated.
	Lending NodeLending
	Extra   resource.Vector
	// ExtraContainers are among Containers.
	ExtraContainers int
	// Borrowing is what applications have had of its memory since this ResourceManager became active.
	Borrowing Borrowing
}

func (n *node) currentReport() *NodeReport {
	if n.report == nil {
		n.report = n.newReport()
	}
	return n.report
}

func (n *node) newReport() *NodeReport {
	r := &NodeReport{
		NodeInfo: n.info, State: n.state, Label: n.label, Silent: n.silent, HeardMs: n.heardMs, Health: n.health,
		Drain: n.drain, Total: n.total, Apps: n.apps, ContainerUse: n.containerUse, NodeUse: n.nodeUse,
	}
	r.Strangers, r.Lending, r.Borrowing = n.strangers, n.lending, n.borrowing
	if n.suspicion.Cause != "" {
		r.Trouble = new(n.suspicion.Trouble)
	}
	if n.sched != nil {
		r.Allocated, r.Containers = n.sched.Allocated(), len(n.sched.Containers())
		r.Extra, r.ExtraContainers = n.sched.Extra(), n.sched.ExtraContainers()
	}
	return r
}

// Node reports on one node, or returns nil.
func (c *Cluster) Node(id ids.Node) *NodeReport {
	n := c.nodes[id]
	if n != nil {
		return n.currentReport()
	}
	return nil
}

// Nodes reports on every node, active or gone, in the order in which they first registered.
func (c *Cluster) Nodes() []*NodeReport {
	reports := make([]*NodeReport, len(c.nodeOrder))
	for i, n := range c.nodeOrder {
		reports[i] = n.currentReport()
	}
	return reports
}

// AppTotals counts applications since this ResourceManager became active. Submitted includes those it recovered.
type AppTotals struct{ Submitted, Finished, Failed, Killed int }

func (t *AppTotals) count(outcome AppState) {
	switch outcome {
	case AppFailed:
		t.Failed++
	case AppKilled:
		t.Killed++
	default:
		t.Finished++
	}
}

// DrainDeadlineMs returns when the node's drain gives up waiting, or zero if there is no drain or no timeout.
func (n *NodeReport) DrainDeadlineMs() int64 {
	if n.Drain == nil || n.Drain.TimeoutMs < 0 {
		return 0
	}
	return n.Drain.StartMs + n.Drain.TimeoutMs
}
