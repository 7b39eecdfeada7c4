// Package cluster is the state machine of applications, attempts, containers and nodes around the scheduler.
//
// It has no I/O, clock or goroutine. A driver works in batches: Advance sets the time, the other methods
// apply inputs, and EndBatch schedules and returns what the driver must now do. The ResourceManager drives
// it from RPCs and the wall clock, and replay from a trace and a virtual clock.
//
// Reports, replies and all that an Event points to are immutable, and may be kept and shared between goroutines.
package cluster

import (
	"fmt"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// Config holds the lifecycle settings. A period of zero never ends, so the zero Config, with which
// nothing expires and nothing waits for a store, suits a driver that sends no heartbeats.
type Config struct {
	// Epoch goes into container ids. It must be higher than in any earlier run on the same stored state.
	Epoch int64
	// Durable makes submissions, launches and final states wait for Stored.
	Durable bool
	// Lineage tells the applications of this state from those of one that may have been lost.
	Lineage Lineage

	// NodeSilenceMs is how long after its last heartbeat a node stops getting containers, and NodeExpiryMs when it is lost.
	NodeSilenceMs, NodeExpiryMs int64
	// MasterExpiryMs bounds the time between an AM's calls, and ContainerExpiryMs that from fetching a container to starting it.
	MasterExpiryMs, ContainerExpiryMs int64
	// RecoveryWaitMs bounds how long scheduling waits, after Recover, for the nodes to report.
	RecoveryWaitMs int64
	// NodesUnknown says that the state comes from Hadoop, which stores no nodes. That wait then lasts its whole time.
	NodesUnknown bool

	// StopWaitMs bounds the wait for a node to end a container that the ResourceManager has stopped.
	// With zero, its AM is told at once.
	StopWaitMs int64

	// MaxFinishedApps is how many ended applications are remembered.
	MaxFinishedApps int
	// MaxDiagnosticsBytes, if positive, bounds each message that is kept.
	MaxDiagnosticsBytes int
	// MasterBlacklistFraction is the part of the cluster up to which an application avoids the hosts where its AMs failed.
	MasterBlacklistFraction float64
	// MaxSuspendedFraction is the part of a partition's working nodes that may be shut out for failing launches.
	MaxSuspendedFraction float64
	// MaxBackOffMs is the longest pause between the attempts of an application. With zero there is none.
	MaxBackOffMs int64
	// AutoUpdateContainers tells a node of a container's growth directly, where otherwise the AM does.
	AutoUpdateContainers bool
	// Terse is for a driver that plays the AMs itself, and learns of containers from events. Replies then list none that
	// were granted or have ended, an exit with zero has no event, and an application's record has no nodes and no
	// sizes. No decision changes.
	Terse bool
	// Explain, if set, puts into words why an application waits.
	Explain func(View, ids.App) string
}

// Effects is what a batch asks of its driver. It is valid until the next EndBatch.
type Effects struct {
	// Launches are AMs to start. Answer each with Launched or LaunchFailed.
	Launches []Master
	// Stops are AMs to stop without waiting for their node's next heartbeat.
	Stops []Master
	// Probes are nodes to connect to. Answer each with NodeReached or NodeUnreachable.
	Probes []*NodeInfo
	// Writes go to the store, in order. They are always empty unless Config.Durable is set.
	Writes Writes
	Events []Event
}

// Master is an AM's container.
type Master struct {
	App       *Submission
	Container Container
}

// Cluster is the state machine. It is for one goroutine.
type Cluster struct {
	config Config
	sched  *scheduler.Scheduler
	nowMs  int64
	timers timers

	apps      map[ids.App]*app
	appOrder  []*app // as submitted
	finished  []*app // as ended
	totals    AppTotals
	census    census
	borrowing Borrowing

	nodes       map[ids.Node]*node
	nodeOrder   []*node // as first registered
	slots       []*node // the active nodes; nil where a slot is free
	freeSlots   []int
	usableNodes int     // those in the scheduler
	inactive    []*node // as they left
	nodeUpdates []*node // as they last changed in a way that AMs are told of
	nodeChanges uint64
	labels      map[ids.Node]string // port 0 stands for every node of the host

	strangers map[*node]*strangers

	suspects      []*node // those whose suspension has not run out, as it began
	suspectsStale bool    // they, or the nodes that work, have changed since the last review

	spareContainers []*container
	supplied        []*container // what newContainer has given the scheduler, and is not tracked yet
	scheduling      bool
	lookup          lookup
	exits           []ContainerStatus

	recovery recovery
	saving   saving
	owed     []owedReply
	out      *Effects
	spare    *Effects
}

// New returns a cluster with no nodes and no applications.
func New(config Config, queues *scheduler.Config, nowMs int64) *Cluster {
	c := &Cluster{
		config: config, sched: scheduler.New(queues, nowMs), nowMs: nowMs,
		apps: map[ids.App]*app{}, nodes: map[ids.Node]*node{}, labels: map[ids.Node]string{},
		strangers: map[*node]*strangers{}, census: newCensus(),
		out: &Effects{}, spare: &Effects{},
	}
	c.sched.NewContainer = c.newContainer
	c.recovery.resume.kind = RecoveryWaitEnds
	c.recovery.giveUp.kind = AwaitedNodesLost
	c.recovery.release.kind = HeldWaitsDue
	return c
}

// SetMaxAllocationGrace keeps the maximum allocation from shrinking to the largest node until the given time.
func (c *Cluster) SetMaxAllocationGrace(untilMs int64) { c.sched.SetMaxAllocationGrace(untilMs) }

// LimitClassifying has each of the scheduler's sweeps look at about perSweep waiting applications, on average.
func (c *Cluster) LimitClassifying(perSweep int) { c.sched.LimitClassifying(perSweep) }

// Refresh brings the figures that a View shows up to date with the batch so far, and schedules nothing.
// It is for a driver that only looks. EndBatch does the same for all others.
func (c *Cluster) Refresh() { c.sched.Refresh() }

// Check works out the scheduler's books afresh, and reports what differs. Simulations call it after EndBatch.
func (c *Cluster) Check() error { return c.sched.Check() }

// NowMs returns the time of the current batch.
func (c *Cluster) NowMs() int64 { return c.nowMs }

// Advance starts a batch. Time never runs backwards.
func (c *Cluster) Advance(nowMs int64) {
	c.nowMs = max(c.nowMs, nowMs)
	before, _ := c.sched.View().Windows()
	c.sched.Advance(c.nowMs)
	after, _ := c.sched.View().Windows()
	if after != before {
		c.emit(Event{Kind: WindowsChanged})
	}
}

// EndBatch ends a batch: it fires the deadlines that have come, schedules, and completes the batch's allocate replies.
// Deadlines fire after the inputs, so a driver that stalled does not expire those whose calls were waiting.
func (c *Cluster) EndBatch() *Effects {
	c.fireTimers()
	c.reviewSuspensions()
	c.scheduling = true
	decisions := c.sched.Schedule()
	c.scheduling = false
	c.apply(decisions)
	c.sched.Refresh() // a decision can end an attempt, and readers are to see the limits after that
	c.collectWrites()
	c.fillReplies()
	done := c.out
	c.out, c.spare = c.spare, done
	c.out.reset()
	return done
}

// NextDeadlineMs returns when the next batch is due even without an input, or Never.
func (c *Cluster) NextDeadlineMs() int64 { return min(c.timers.nextMs(), c.sched.NextDeadlineMs()) }

// Configure replaces the queue configuration, or leaves the old one whole.
func (c *Cluster) Configure(queues *scheduler.Config) error {
	if err := c.sched.Configure(queues); err != nil {
		return err
	}
	c.emit(Event{Kind: QueuesConfigured})
	return nil
}

// apply takes grants first: what follows can end an attempt, and must find all its containers known.
func (c *Cluster) apply(d *scheduler.Decisions) {
	for _, k := range c.supplied {
		c.granted(k)
	}
	c.supplied = emptied(c.supplied)
	for _, k := range c.containersOf(d.Grown) {
		c.resized(k, true)
	}
	for _, k := range c.containersOf(d.Promoted) {
		c.promoted(k)
	}
	for _, k := range c.containersOf(d.Evicted) {
		c.evicted(k)
	}
	for _, k := range c.containersOf(d.Preempted) {
		c.preempted(k)
	}
	for _, waiting := range d.Overdue {
		if a := c.appOf(waiting); a != nil { // a preemption may just have ended it
			c.overdue(a)
		}
	}
	for _, record := range d.Ledger {
		c.emit(Event{Kind: Preemption, Preemption: &record})
	}
	for _, episode := range d.Episodes {
		c.emit(Event{Kind: GuaranteeEpisode, Episode: &episode})
	}
}

func (e *Effects) reset() {
	*e = Effects{Launches: emptied(e.Launches), Stops: emptied(e.Stops), Events: emptied(e.Events)}
}

// emptied returns a buffer for reuse, holding on to nothing. One that a burst made huge is let go.
func emptied[T any](buffer []T) []T {
	if cap(buffer) > 1<<15 {
		return nil
	}
	clear(buffer)
	return buffer[:0]
}

// likeLast returns an empty list to follow one that a reply has taken, with room for a little more than that held.
func likeLast[T any](last []T) []T { return make([]T, 0, len(last)+len(last)/4) }

// Fault is the kind of an Error. Clients act on it.
type Fault uint8

// The faults.
const (
	Invalid Fault = iota
	AppNotFound
	AttemptNotFound
	ContainerNotFound
	NotRegistered
	InvalidMasterRequest
	InvalidRelease
	InvalidBlacklist
)

// Error is the refusal of an input. Asks are refused with a *scheduler.Refusal instead.
type Error struct {
	Fault   Fault
	Message string
}

func (e *Error) Error() string { return e.Message }

func refuse(fault Fault, format string, args ...any) error {
	return &Error{fault, fmt.Sprintf(format, args...)}
}
