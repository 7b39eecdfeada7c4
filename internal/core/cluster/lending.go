package cluster

import (
	"slices"

	"github.com/clew-project/clew/internal/base/recurring"
	"github.com/clew-project/clew/internal/core/evict"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// NoLendingTag on an application keeps it off lent memory.
const NoLendingTag = "clew.no-lent-memory"

// LendingState is a node's word on whether it takes more extra containers.
type LendingState string

// The states. Hadoop's NodeManager says nothing, and lends nothing.
const (
	LendingUnsaid  LendingState = ""
	Lends          LendingState = "lends"
	CannotEnforce  LendingState = "cannot-enforce"
	MemoryPressure LendingState = "memory-pressure"
	CPUPressure    LendingState = "cpu-pressure"
	BackingOff     LendingState = "backing-off"
)

// Able reports whether the node can lend at all, though perhaps not now.
func (s LendingState) Able() bool { return s != LendingUnsaid && s != CannotEnforce }

// NodeLending is what a node says about lending in each heartbeat.
type NodeLending struct {
	State LendingState
	// Reason is a clause for people, unless the state is Lends.
	Reason string
	// MemoryMB is the real memory for all containers together, and UsedMB how much of it is in use.
	MemoryMB, UsedMB int64
}

// Promotion tells a node that an extra container has become a regular one.
type Promotion struct {
	App *Submission
	Container
}

// Borrowing is what an application has had of lent memory.
type Borrowing struct {
	// Containers counts the extra containers that it was granted. Promoted and Evicted are among them.
	Containers, Promoted, Evicted int
	// MBSeconds is their sizes times the time on lent memory, added when each is promoted or ends.
	// LostMBSeconds is the work that was lost with the evicted ones.
	MBSeconds, LostMBSeconds float64
}

func (b *Borrowing) add(other Borrowing) {
	b.Containers += other.Containers
	b.Promoted += other.Promoted
	b.Evicted += other.Evicted
	b.MBSeconds += other.MBSeconds
	b.LostMBSeconds += other.LostMBSeconds
}

// catchUp takes the later of two stored accounts of one application. Every figure only ever grows.
func (b *Borrowing) catchUp(other Borrowing) {
	*b = Borrowing{
		max(b.Containers, other.Containers), max(b.Promoted, other.Promoted), max(b.Evicted, other.Evicted),
		max(b.MBSeconds, other.MBSeconds), max(b.LostMBSeconds, other.LostMBSeconds),
	}
}

// Borrowing sums that of all applications, since this ResourceManager became active.
func (v View) Borrowing() Borrowing { return v.c.borrowing }

// NodeLoans returns what a node has lent, and could lend.
func (v View) NodeLoans(id ids.Node) scheduler.Loans {
	n := v.c.nodes[id]
	if n == nil || n.sched == nil {
		return scheduler.Loans{}
	}
	return v.c.sched.NodeLoans(n.sched)
}

// noteBorrowing counts something for a container's application, its node and the cluster.
func (c *Cluster) noteBorrowing(k *container, b Borrowing) {
	k.attempt.app.Usage.Borrowing.add(b)
	k.node.borrowing.add(b)
	c.borrowing.add(b)
	k.attempt.app.changed()
	k.node.report = nil
}

// jobName is the same for all runs of a recurring job.
func jobName(s *Submission) string { return JobKey(recurring.JobOf(s.User, s.Type, s.Name)) }

// JobKey returns the name by which the scheduler knows a recurring job.
func JobKey(job recurring.Job) string { return job.User + "\n" + job.Type + "\n" + job.Name }

// measure tells the scheduler what a container's node last measured.
func (c *Cluster) measure(k *container) {
	use := &k.use
	if use.PeakMB <= 0 {
		return
	}
	m := scheduler.Measurement{NowMB: use.MemoryMB, PeakMB: use.PeakMB, RanMs: use.MeasuredMs}
	if use.MeasuredMs > 0 {
		m.MeanMB = int32(min(max(1000*float64(use.MBSeconds)/float64(use.MeasuredMs), 0), float64(use.PeakMB)))
	}
	c.sched.Measure(&k.Container, m)
}

// heardOffer takes a heartbeat's word on lending. History wants to know which nodes are able to lend.
func (c *Cluster) heardOffer(n *node, lending NodeLending) {
	wasAble := n.lending.State.Able()
	c.offer(n, lending)
	if lending.State.Able() != wasAble {
		c.emitNode(n)
	}
}

// offer tells the scheduler what a node can lend, once its containers have been reported.
func (c *Cluster) offer(n *node, lending NodeLending) {
	lending.Reason = clip(lending.Reason, maxOldDiagnosticsBytes)
	n.lending, n.report = lending, nil
	if n.sched == nil {
		return
	}
	var offer scheduler.Offer
	if lending.State.Able() {
		offer = scheduler.Offer{
			Lends: lending.State == Lends, LineMB: evict.LineMB(lending.MemoryMB), UsedMB: lending.UsedMB,
			BusyVCores: int64(n.containerUse.CPU),
		}
	}
	c.sched.Offer(n.sched, offer)
}

// learn tells the scheduler the peak of a container that ends.
func (c *Cluster) learn(k *container, exit int32) {
	if k.use.Measured() {
		failedEarly := exit != 0 && k.use.MeasuredMs < scheduler.YouthMs
		c.sched.Learn(&k.Container, exit == ExitPreempted || failedEarly)
	}
}

// ranMs leaves out the time for which a container's end waited for a ResourceManager to come back.
func (k *container) ranMs(nowMs int64) int64 {
	if k.fetchedMs == broughtEnded && k.use.Measured() {
		return min(nowMs-k.StartMs, k.use.MeasuredMs)
	}
	return nowMs - k.StartMs
}

func (k *container) mbSeconds(nowMs int64) float64 {
	return float64(k.size[resource.Memory]) * float64(k.ranMs(nowMs)) / 1000
}

// promoted tells the node at once of a container that it may not have started yet. Of one that runs, it hears when
// it next reports it as extra.
func (c *Cluster) promoted(k *container) {
	c.noteBorrowing(k, Borrowing{Promoted: 1, MBSeconds: k.mbSeconds(c.nowMs)})
	if k.phase == Fetched {
		k.orderPromotion()
	}
	c.emitContainer(ContainerPromoted, k)
}

func (k *container) orderPromotion() {
	app, orders := k.attempt.app.Submission, &k.node.orders
	isOrdered := slices.ContainsFunc(orders.Promotions, func(p Promotion) bool { return p.ID(p.App.ID) == k.ID })
	if !isOrdered {
		orders.Promotions = append(orders.Promotions, Promotion{app, k.facts()})
	}
}

// evicted ends an extra container that the scheduler has let go.
func (c *Cluster) evicted(k *container) {
	k.evicted = k.phase != Unfetched
	c.takeBack(k, "Container preempted: it ran on lent memory, and a maximum of its queue has no more room for it")
}

// noteLoanEnd follows the end of a container that was extra to the last, or whose eviction crossed its promotion.
func (c *Cluster) noteLoanEnd(k *container) {
	var b Borrowing
	if k.Extra {
		b.MBSeconds = k.mbSeconds(c.nowMs)
	}
	if k.evicted {
		b.Evicted, b.LostMBSeconds = 1, k.mbSeconds(c.nowMs)
	}
	c.noteBorrowing(k, b)
}

// NodesByLending counts the running nodes by what they last said.
func (v View) NodesByLending() map[LendingState]int {
	counts := map[LendingState]int{}
	for _, n := range v.c.nodeOrder {
		if n.state == NodeRunning {
			counts[n.lending.State]++
		}
	}
	return counts
}
