package scheduler

import (
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
)

// State is a scheduler as plain data, without its configuration. Records name each other by id, path or position.
// It holds no total, quota or index: Import works those out. It is not a stored format, and has no version.
//
// A State that is built by hand needs only NowMs, the labels, and the nodes and applications with the fields
// above their first blank line. The others are the scheduler's memory of its own past, and zero means none.
type State struct {
	NowMs      int64
	Partitions []ExportedPartition // all but the default one, as they were added
	Nodes      []ExportedNode
	Apps       []ExportedApp

	Paused       bool
	GraceUntilMs int64
	Queues       []ExportedQueue // each parent before its children
	Holds        []ExportedHold  // those of a partition oldest first
	Starved      []Starvation
	Shortages    []ExportedShortage
	Jobs         []ExportedJob
	Observation  Observation
	// LastSeq is the highest Seq or Turn given out, and LastRecordID the highest ID in the ledger.
	LastSeq, LastRecordID int64
	// Agenda is what the scheduler has yet to do. Without it, the next pass looks at everything afresh.
	Agenda *Agenda
}

// ExportedPartition is a label. A Removed one is kept for the asks that still name it.
type ExportedPartition struct {
	Label
	Removed bool
}

// ExportedNode is a node.
type ExportedNode struct {
	NodeSpec
	Closed bool
	// Unlisted is what it holds beyond the containers that the state puts there. It is for a state that is built
	// from totals, in which they may be on the wrong nodes, and so it can be negative.
	Unlisted resource.Vector

	Allowance int   // see CloseAfter
	Turn      int64 // of equally loaded nodes, the one with the lowest gets the next container
	// InHost and InRack order the nodes of one host, and of one rack.
	InHost, InRack int
	Offer          *ExportedOffer `json:",omitempty"`
}

// Stage is how far an application's current attempt has come.
type Stage stage

// The stages. Without an Agenda, an import decides anew which of the two limits an application waits for, if any.
const (
	NoAttempt   = Stage(noAttempt)
	NonRunnable = Stage(nonRunnable) // it waits for a limit on running applications
	Unadmitted  = Stage(unadmitted)  // it waits for Capacity's AM limit
	Admitted    = Stage(admitted)
)

// ExportedApp is an application.
type ExportedApp struct {
	AppSpec
	Stage      Stage
	Master     ExportedMaster
	Containers []ExportedContainer
	Asks       []ExportedAsk
	Blacklist  []string
	Wait       Wait

	Seq int64 // its place in the order of submission
	// WaitsFor is the queue whose limit holds a non-runnable application back. It is empty if the user's does.
	WaitsFor string
	// Partitions are those in which it has ever held or asked for anything.
	Partitions []string
	// Starting marks one whose master has a container and has not registered.
	Starting bool
	// WaitHeld marks one whose class is from before a restart, and WaitListed one that the next sweep looks at.
	WaitHeld, WaitListed      bool
	OverdueAtMs, BackOffEndMs int64
	Likes                     []ExportedLike `json:",omitempty"`
}

// ExportedMaster is what an attempt's ApplicationMaster counts for against the AM limit.
type ExportedMaster struct {
	Size      resource.Vector
	Partition string
	Managed   bool
	// Waiting marks one that has no container yet. It goes with an ask that has AM set.
	Waiting bool
	// Charged marks one that counts: under Capacity once it is admitted, and otherwise once it has its container.
	Charged bool
}

// ExportedContainer is a container.
type ExportedContainer struct {
	ID   ids.Container
	Node ids.Node
	ContainerSpec
	Locality Level

	// Strict and AskedIn describe the ask that it came from, for Requeue.
	Strict  bool
	AskedIn string
	// Growing keeps it from being preempted. An ask that Grows it implies this, which outlasts one that is cancelled.
	Growing bool
	// InNode orders the containers of one node, and InWarnings those of one application that are marked for preemption.
	InNode, InWarnings int32
	Expected           Expectation `json:",omitzero"`
}

// AskID tells an application's asks apart.
type AskID struct {
	Priority  int32
	RequestID int64
	AM        bool
	// Grows is set if the ask is for more room for a container: it is the position in Containers, counted from 1.
	Grows int32
}

// AskRef names an ask.
type AskRef struct {
	App ids.App
	AskID
}

// ExportedAsk is an ask. With a Count of zero it has only Rows, which wait for their total.
type ExportedAsk struct {
	AskID
	Count     int32
	Size      resource.Vector
	Partition string
	Strict    bool
	SinceMs   int64
	Rows      []ExportedRow

	Seq    int64 // orders the asks of one priority and request id
	Cursor int
	// Declined marks one whose locality delay began at DeclinedAtMs.
	Declined     bool
	DeclinedAtMs int64
	// The rest is read only along with an Agenda.
	Asleep                  bool
	DelayedUntilMs, TimerMs int64
	Watch                   ExportedWatch
}

// ExportedRow is the number of an ask's containers wanted on one host or rack.
type ExportedRow struct {
	Location string
	Count    int32
	Strict   bool

	Watch ExportedWatch
}

// ExportedWatch is an ask's standing in the line of like asks that wait for room at one place.
type ExportedWatch struct {
	Linked, Waiting bool
	// InPlace orders the lines of one place. Lead, counted from 1, orders those that the ask has been woken from.
	InPlace, Lead int32
}

// ExportedQueue is what a queue has beside its settings and its applications.
type ExportedQueue struct {
	Path          string
	Dynamic, Leaf bool
	// Kept holds the settings of a dynamic queue that the configuration no longer allows, and that is still busy.
	Kept           *QueueConfig
	IdleMs         int64
	UsersAtArrival int
	Users          []ExportedUser
	Accounts       []ExportedAccount
}

// ExportedUser lists the partitions in which a user of a leaf has ever held or asked for anything.
type ExportedUser struct {
	Name       string
	Partitions []string
}

// ExportedAccount is what a leaf remembers in one partition.
type ExportedAccount struct {
	Partition string
	// The figures of the last look at the AM limit.
	AMReach, AMBase resource.Vector
	AMUsers         int
	// LoadLimit is as of the last change in the leaf. Fair's moves with other queues, and lags until the next pass.
	LoadLimit [modeCount]int64
	Pace      ExportedPace
}

// ExportedPace is a leaf's standing against the pace of borrowing.
type ExportedPace struct {
	UntilMs                        float64
	Credits                        [2]int64
	Window, YieldsUntilMs, TimerMs int64
}

// AccountRef names a queue in one partition.
type AccountRef struct{ Queue, Partition string }

// ExportedHold is room kept on a node for an ask: a reservation or, if Preempts is set, a preemption.
type ExportedHold struct {
	Ask      AskRef
	Node     ids.Node
	Preempts bool
	Reason   PreemptionReason
	KillAtMs int64
	Victims  []ContainerRef
}

// ContainerRef names a container by its position in its application's Containers.
type ContainerRef struct {
	App      ids.App
	Position int32
}

// Starvation says since when a Fair leaf or, if Queue is empty, an application has been below a share.
type Starvation struct {
	Queue    string
	App      ids.App
	MinShare bool
	SinceMs  int64
}

// ExportedShortage is an open entry of the ledger. Gone says that its beneficiary has been removed since.
type ExportedShortage struct {
	PreemptionRecord
	Gone bool
}

// Agenda is the work that waits for the next pass or for a deadline. Its lists are in the order of that work.
type Agenda struct {
	Due, KillsDue bool
	// SweepAtMs and RoundAtMs are math.MaxInt64 while none is planned.
	SweepAtMs, RoundAtMs int64
	Deadlines            []Deadline

	// AMReviews are Capacity leaves whose AM limit must be looked at again, and AMWatches Fair leaves in which a
	// master waits.
	AMReviews, AMWatches []string
	RedeemIn             []string // the partitions whose room has grown since their holds were tried
	Parked               []AccountRef
	EndedTurns           []EndedTurn
	Unreserved           []AskRef
	Warned, Unclassified []ids.App
	Episodes             []ExportedEpisode
	// ClassifyPerSweep is what LimitClassifying was given, and ClassifySaved what the sweeps have saved up.
	ClassifyPerSweep, ClassifySaved int
}

// Deadline is a time at which a pass is due. Of Ask, Ask.App, Account and Account.Queue it sets what its kind is about.
type Deadline struct {
	AtMs    int64
	Kind    timerKind
	Ask     AskRef
	Account AccountRef
}

// EndedTurn is a queue whose turn ended in the last pass, at a blocked ask of By.
type EndedTurn struct {
	AccountRef
	By Party
}

// ExportedEpisode is a leaf that is starved of its guarantee since SinceMs, or is Watched for that.
type ExportedEpisode struct {
	AccountRef
	SinceMs          int64
	Watched, Resumed bool
	Gone             bool // the leaf has been removed
}
