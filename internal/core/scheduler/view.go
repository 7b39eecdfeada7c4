package scheduler

import (
	"iter"

	"github.com/clew-project/clew/internal/core/resource"
)

// View reads a Scheduler and cannot change it: no call, whenever it is made, has any effect on a later decision.
//
// A View is not a copy. It must be used on the scheduler's goroutine, and so must the queues, applications and
// nodes that it hands out. Their slices and configurations are the scheduler's own, and must not be written to.
//
// Quotas and limits are as the last Schedule or Refresh worked them out, so read between batches.
type View struct{ s *Scheduler }

// View returns the scheduler as its readers see it.
func (s *Scheduler) View() View { return View{s} }

// Refresh brings quotas and limits up to date with the inputs that have come since Schedule, and grants nothing.
// It is an input like any other, since a limit that is worked out earlier can come out differently.
func (s *Scheduler) Refresh() {
	s.refresh()
	s.lender.refresh()
}

// Config returns the configuration in force.
func (v View) Config() *Config { return v.s.Config() }

// CheckConfig returns the error that Configure would.
func (v View) CheckConfig(cfg *Config) error { return v.s.CheckConfig(cfg) }

// StrandedBy returns the queues with applications that a configuration has no place for.
func (v View) StrandedBy(cfg *Config) []StrandedQueue { return v.s.StrandedBy(cfg) }

// NowMs returns the time of the latest batch.
func (v View) NowMs() int64 { return v.s.NowMs() }

// Total returns the resources of all nodes.
func (v View) Total() resource.Vector { return v.s.Total() }

// Labels returns the node labels.
func (v View) Labels() []Label { return v.s.Labels() }

// Partitions returns the names of the partitions in use, the default one, "", first.
func (v View) Partitions() []string { return v.s.Partitions() }

// PartitionTotal returns the resources of the nodes in the named partition.
func (v View) PartitionTotal(name string) resource.Vector { return v.s.PartitionTotal(name) }

// MaxAllocation returns the largest container that a queue allows or, for nil, that the cluster does.
func (v View) MaxAllocation(q *Queue) resource.Vector { return v.s.MaxAllocation(q) }

// Queue returns the queue with the given full path, or nil.
func (v View) Queue(path string) *Queue { return v.s.Queue(path) }

// QueuesNamed returns the queues whose path ends in name.
func (v View) QueuesNamed(name string) []*Queue { return v.s.QueuesNamed(name) }

// Queues yields all queues, each parent before its children.
func (v View) Queues() iter.Seq[*Queue] { return v.s.Queues() }

// QueueInfo returns a queue's figures in the named partition. Those of an unknown partition are zero.
func (v View) QueueInfo(q *Queue, partition string) QueueInfo { return v.s.QueueInfo(q, partition) }

// QueueUsage returns what a queue holds and asks for, and its guarantee, over all partitions. It is cheap.
func (v View) QueueUsage(q *Queue) (total Usage, guarantee resource.Vector) { return v.s.QueueUsage(q) }

// QueueUsers returns the figures of a leaf's users in the named partition, by name.
func (v View) QueueUsers(q *Queue, partition string) []UserInfo { return v.s.QueueUsers(q, partition) }

// LoneUserLimit returns the most that the only user of a Capacity leaf may come to hold in a partition.
func (v View) LoneUserLimit(q *Queue, partition string) resource.Vector {
	return v.s.LoneUserLimit(q, partition)
}

// PendingByClass returns what the applications at and below a queue ask for, by what they wait for.
func (v View) PendingByClass(q *Queue) [ClassCount]resource.Vector { return v.s.PendingByClass(q) }

// Waiting returns the applications that are waiting, oldest first.
func (v View) Waiting() []*App { return v.s.Waiting() }

// Waits returns how long an application has waited in each class, the wait under way included.
func (v View) Waits(a *App) WaitTimes { return v.s.Waits(a) }

// FirstBlocker returns the main reason why an application waits, or nil if it does not. It is cheap.
func (v View) FirstBlocker(a *App) *Blocker { return v.s.FirstBlocker(a) }

// Explain returns all that holds an application back.
func (v View) Explain(a *App) Explanation { return v.s.Explain(a) }
