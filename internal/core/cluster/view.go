package cluster

import (
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// View reads a Cluster and cannot change it: no call, whenever it is made, has any effect on a later decision.
//
// A View is not a copy. A driver lends it to readers on its own goroutine, between batches, when every figure is
// up to date. Two Views are equal if they read the same Cluster.
type View struct{ c *Cluster }

// View returns the cluster as its readers see it.
func (c *Cluster) View() View { return View{c} }

// Scheduler returns the view of the queues, their limits and the reasons for waiting.
func (v View) Scheduler() scheduler.View { return v.c.sched.View() }

// NowMs returns the time of the latest batch.
func (v View) NowMs() int64 { return v.c.NowMs() }

// Summary counts what the cluster holds.
func (v View) Summary() Summary { return v.c.Summary() }

// CountApps counts the applications, live or retained, of a type or of AnyType, that are in a state.
func (v View) CountApps(kind string, state AppState) int { return v.c.CountApps(kind, state) }

// Recovering reports whether scheduling is paused after a restart, and for how many nodes it waits.
func (v View) Recovering() (paused bool, awaitedNodes int) { return v.c.Recovering() }

// App reports on one application.
func (v View) App(id ids.App) (*AppReport, error) { return v.c.App(id) }

// Apps reports on every application that is live or retained, in the order of submission.
func (v View) Apps() []*AppReport { return v.c.Apps() }

// RunningApps reports on the applications that are RUNNING, in the order of submission.
func (v View) RunningApps() []*AppReport { return v.c.RunningApps() }

// Diagnostics returns what to tell an application's user: how it ended, or else why it waits.
func (v View) Diagnostics(r *AppReport) string {
	waits := r.State == AppAccepted || !r.Pending.IsZero()
	if r.Outcome != "" || !waits || v.c.config.Explain == nil {
		return r.Diagnostics
	}
	return v.c.config.Explain(v, r.Submission.ID)
}

// Scheduled returns the scheduler's side of an application, or nil if it is unknown or holds nothing any more.
func (v View) Scheduled(id ids.App) *scheduler.App { return v.c.Scheduled(id) }

// StartOf returns an application's Start, from before a restart too.
func (v View) StartOf(id ids.App) Start { return v.c.StartOf(id) }

// Waiting returns who has waited for how long.
func (v View) Waiting() Waiting { return v.c.Waiting() }

// Container reports on one live container.
func (v View) Container(id ids.Container) (Container, error) { return v.c.Container(id) }

// Containers lists an application's live containers, oldest first.
func (v View) Containers(id ids.App) []Container { return v.c.Containers(id) }

// ContainerUse sums what the nodes measure their containers to use.
func (v View) ContainerUse() (memoryMB int64, cores float64) { return v.c.ContainerUse() }

// Node reports on one node, or returns nil.
func (v View) Node(id ids.Node) *NodeReport { return v.c.Node(id) }

// Nodes reports on every node, active or gone, in the order in which they first registered.
func (v View) Nodes() []*NodeReport { return v.c.Nodes() }

// NodeContainers lists the live containers on a node.
func (v View) NodeContainers(id ids.Node) []OwnedContainer { return v.c.NodeContainers(id) }

// NodesWithLogs returns the nodes that may hold an application's logs.
func (v View) NodesWithLogs(r *AppRecord) []ids.Node { return v.c.NodesWithLogs(r) }

// Labels returns the labels and where an administrator has put them.
func (v View) Labels() LabelRecord { return v.c.Labels() }

// Strangers counts the running containers that the state knows nothing of, and the nodes that run them.
func (v View) Strangers() (containers, nodes int) { return v.c.Strangers() }

// IsStranger reports whether an application may belong to a state that was lost.
func (v View) IsStranger(id ids.App) bool { return v.c.IsStranger(id) }
