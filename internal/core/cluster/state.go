package cluster

import (
	"slices"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// State is a cluster between two batches, as plain data and without its configuration. It is a tree: records name
// each other by id or position, and JSON or gob carry it whole. It is not a stored format, and has no version.
//
// A State that is built by hand needs only the fields above the first blank line of each record. The others are the
// cluster's memory of its own past, and zero means none. Counts, totals and indexes are worked out by Import.
type State struct {
	// Scheduler has the time, and the containers and asks of each live application. Its Nodes may leave out any of
	// those below.
	Scheduler scheduler.State
	Nodes     []ExportedNode // as they first registered
	Apps      []ExportedApp  // as they were submitted

	// NodeLabels are those that an administrator gave.
	NodeLabels []NodeLabel
	Totals     AppTotals
	Borrowing  Borrowing
	// Deadlines are in the order in which they come. A lifetime that is not listed follows from its ExpiresMs.
	Deadlines []Deadline
	Recovery  ExportedRecovery
	// LastWrite is the number of the latest Writes, and Unstored what waits for Stored.
	LastWrite uint64
	Unstored  []UnstoredApp

	// Slots has the active nodes in the order in which the cluster goes through them, with a zero id for each of
	// FreeSlots. An active node that it does not name comes last.
	Slots     []ids.Node
	FreeSlots []int
	// Finished orders the ended applications, Inactive the nodes that have left and Suspects those with an UntilMs,
	// each oldest first. What they do not name comes last.
	Finished           []ids.App
	Inactive, Suspects []ids.Node
	// SuspectsReviewed says that nothing has changed since it was decided which suspects to shut out.
	SuspectsReviewed bool
}

// Deadline is a time at which a batch is due. It sets App or Node if its kind is about one.
type Deadline struct {
	AtMs int64
	Kind DeadlineKind
	App  ids.App  `json:",omitzero"`
	Node ids.Node `json:",omitzero"`
}

// ExportedRecovery is what is left to do after a restart.
type ExportedRecovery struct {
	Awaited []NodeRecord
	// Masters are the recovered attempts whose node has yet to bring their AM.
	Masters []ids.Attempt
	// Held are the applications whose wait was resumed, and Unsure those whose RanOn may not be whole.
	Held, Unsure []ids.App
}

// UnstoredApp is an application in a write that is not known to be durable.
type UnstoredApp struct {
	Write uint64
	App   ids.App
}

// ExportedNode is a node, active or gone.
type ExportedNode struct {
	Info    NodeInfo
	State   NodeState
	Total   resource.Vector
	Label   string
	Health  Health
	HeardMs int64
	Drain   *Drain // set while it is DECOMMISSIONING

	OwnLabel                                         string
	ContainerUse, NodeUse                            Utilization
	Silent, Rejoined, Measures                       bool
	ExcusedMs, RejoinedMs, ProbedMs, HealthChangedMs int64
	Lending                                          NodeLending `json:",omitzero"`
	Borrowing                                        Borrowing   `json:",omitzero"`
	// Change numbers its latest change that AMs are told of.
	Change     uint64
	ResponseID int32
	Orders     HeartbeatReply
	LastReply  *HeartbeatReply
	Stopping   []ExportedStop
	Suspicion  *ExportedSuspicion
	Strangers  *ExportedStrangers
}

// ExportedStop is a container whose end is held back until its node no longer runs it.
type ExportedStop struct {
	Container   ids.Container
	Exit        int32
	Diagnostics string
	IsTask      bool
	GiveUpMs    int64
	// Forgotten says that its application is no longer retained.
	Forgotten bool
}

// ExportedSuspicion is what is held against a node.
type ExportedSuspicion struct {
	Failures []ExportedFailure
	// Shelved is the verdict that holds again once an unreachable node answers.
	Verdict, Shelved ExportedVerdict
	Untold           bool
	// TrialRound is how many containers the node may have in this round of its trial, and TrialLeft how many more.
	TrialRound, TrialLeft int
}

// ExportedFailure is an application's latest failure to start on a node. Proven says that the fault is the node's.
type ExportedFailure struct {
	App    ids.App
	AtMs   int64
	Exit   int32
	Proven bool
}

// ExportedVerdict is a Trouble, with the failure that brought it and the length of the suspension.
type ExportedVerdict struct {
	Trouble
	Exit              int32
	SinceMs, LengthMs int64
}

// ExportedStrangers is what a node has of applications that were submitted to some other state.
type ExportedStrangers struct {
	Running int
	Ended   []ids.Container
	Apps    []ids.App
}

// ExportedApp is an application, live or retained.
type ExportedApp struct {
	AppRecord
	State    AppState
	Progress float32

	// Sessions has the rest of each of the record's Attempts. An AM without one has to register.
	Sessions []ExportedSession
	// Containers adds to the scheduler's. One that is not listed is running, and has never been resized or measured.
	Containers []ExportedContainer
	// DataOn lists the nodes that hold its data, by their position in State.Nodes. Those that run its containers do.
	DataOn   []int32
	FailedOn ids.Node `json:",omitzero"`
	// The completions that its AM is to have and has had, the repeated ones likewise, and those that no AM will fetch.
	Completed, Delivered, Repeats, DeliveredRepeats, Discarded []ExportedCompletion

	Logs         LogCounts
	Start        Start
	StoredAsOfMs int64
	EndUnstored  bool
	Write        uint64
	// MasterGrantedMs is when its latest AM got a container, and FailuresInRow what lengthens its back-off.
	MasterGrantedMs int64
	FailuresInRow   int
}

// ExportedContainer is what the cluster knows of a container and the scheduler does not.
type ExportedContainer struct {
	ID        ids.Container
	Phase     Phase
	FetchedMs int64 // while it is Fetched
	Version   int32
	Cores     float32  `json:",omitzero"`
	Use       Use      `json:",omitzero"`
	Estimate  Estimate `json:",omitzero"`
}

// ExportedCompletion is a Completion, with the node that holds on to its report if one does.
type ExportedCompletion struct {
	Seq           int64
	Attempt, Exit int32
	Diagnostics   string
	Reporter      ids.Node `json:",omitzero"`
}

// ExportedSession is what an attempt has beside its record.
type ExportedSession struct {
	Attempt    int32
	Registered bool
	ResponseID int32

	// LastSeq is the number of its latest container.
	LastSeq int64
	// LastReply has no App.
	LastReply            *AllocateReply
	Unfetched, Inherited []ids.Container
	Resized              []ExportedResize
	// TokensFor lists the nodes for which the AM has a token, by their position in State.Nodes.
	TokensFor []int32
	// SeenNodes is the highest Change of a node that the AM has been told of.
	SeenNodes uint64
	// Released and EndsPassedOn are of containers from before a restart.
	Released     []ids.Container
	EndsPassedOn []int64

	Recovered, Unstarted, Unanswered, AwaitsStops, Unlocalised bool
}

// ExportedResize is a container whose AM has yet to hear of its new size.
type ExportedResize struct {
	Container ids.Container
	Grown     bool
}

// The copies below keep a State apart from every cluster, in both directions.

// convert returns nil for an empty list.
func convert[T, U any](list []T, each func(T) U) []U {
	if len(list) == 0 {
		return nil
	}
	converted := make([]U, len(list))
	for i, item := range list {
		converted[i] = each(item)
	}
	return converted
}

func copyOf[T any](value *T) *T {
	if value == nil {
		return nil
	}
	return new(*value)
}

func (s *Submission) clone() *Submission {
	if s == nil {
		return nil
	}
	clone := *s
	clone.Tags, clone.Master = slices.Clone(s.Tags), slices.Clone(s.Master)
	return &clone
}

// clone leaves out the Attempts.
func (r *AppRecord) clone() AppRecord {
	clone := *r
	clone.Submission, clone.Attempts = r.Submission.clone(), nil
	clone.FailuresMs = slices.Clone(r.FailuresMs)
	clone.AvoidHosts = slices.Clone(r.AvoidHosts)
	clone.RanOn = slices.Clone(r.RanOn)
	clone.Ends, clone.Sizes = r.Ends.clone(), slices.Clone(r.Sizes)
	return clone
}

func cloneContainer(k Container) Container {
	k.Size, k.Node = copyOf(k.Size), copyOf(k.Node)
	return k
}

func cloneResize(r Resize) Resize { return Resize{r.App.clone(), cloneContainer(r.Container), r.Grown} }

func (r *NodeReport) clone() *NodeReport {
	clone := copyOf(r)
	if r != nil {
		clone.NodeInfo, clone.Drain, clone.Trouble = copyOf(r.NodeInfo), copyOf(r.Drain), copyOf(r.Trouble)
	}
	return clone
}

func (r *HeartbeatReply) clone() *HeartbeatReply {
	if r == nil {
		return nil
	}
	clone := *r
	clone.Acknowledged, clone.Stop = slices.Clone(r.Acknowledged), slices.Clone(r.Stop)
	clone.EndedApps, clone.Signals = slices.Clone(r.EndedApps), slices.Clone(r.Signals)
	clone.Resizes, clone.Total = convert(r.Resizes, cloneResize), copyOf(r.Total)
	clone.Promotions = convert(r.Promotions, func(p Promotion) Promotion {
		resize := cloneResize(Resize{App: p.App, Container: p.Container})
		return Promotion{resize.App, resize.Container}
	})
	return &clone
}

// cloneFor returns a copy that is addressed to app.
func (r *AllocateReply) cloneFor(app *Submission) *AllocateReply {
	if r == nil {
		return nil
	}
	clone := *r
	clone.App = app
	clone.Granted = convert(r.Granted, cloneContainer)
	clone.Inherited = convert(r.Inherited, cloneContainer)
	clone.Warned = convert(r.Warned, cloneContainer)
	clone.NewNodes = convert(r.NewNodes, copyOf)
	clone.UpdatedNodes = convert(r.UpdatedNodes, (*NodeReport).clone)
	clone.Resized = convert(r.Resized, cloneResize)
	clone.RefusedResizes = slices.Clone(r.RefusedResizes)
	clone.Completed = convert(r.Completed, func(k Completion) Completion {
		k.reporter = nil
		return k
	})
	return &clone
}
