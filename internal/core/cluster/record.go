package cluster

import (
	"errors"
	"fmt"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// The types of this file are stored under their fields' names. Add fields freely; renaming one needs a new store version.

// Submission is an application as it was handed in, with its queue already chosen. It never changes.
type Submission struct {
	ID   ids.App
	User string
	Name string
	Type string
	Tags []string
	// Queue is a leaf's full path. It and Priority are the first ones: AppRecord has those in force.
	Queue    string
	Priority int32
	SubmitMs int64

	// Master holds the rows that ask for the AM's container, "*" first. It is empty for an unmanaged AM.
	Master []scheduler.Request
	// Label, if HasLabel is set, is the partition of asks that name none.
	Label    string
	HasLabel bool

	KeepContainers bool
	// MaxAttempts counts failures within FailureWindowMs, or ever if that is not positive.
	MaxAttempts     int32
	FailureWindowMs int64
	// LifetimeMs is the lifetime asked for. If it is not positive, the queue's default applies.
	LifetimeMs int64

	ViewACL, ModifyACL string
}

// Unmanaged reports whether the AM runs outside the cluster.
func (s *Submission) Unmanaged() bool { return len(s.Master) == 0 }

// AppRecord is all of an application that outlives the ResourceManager.
type AppRecord struct {
	Submission *Submission
	Queue      string
	Priority   int32
	// ExpiresMs is when its lifetime ends. It and the other times are zero when not set.
	ExpiresMs, LaunchMs, FinishMs int64

	// Outcome is the final state, once decided.
	Outcome     AppState
	FinalStatus FinalStatus
	Diagnostics string

	// Attempts holds the latest ones, oldest first.
	Attempts []AttemptRecord
	// FailuresMs are the times of the failures that count against MaxAttempts.
	FailuresMs []int64
	// AvoidHosts are where its AMs failed.
	AvoidHosts []string
	// RanOn holds the first maxRanOn nodes that had its containers, and so its logs.
	RanOn []ids.Node `json:",omitempty"`
	// RanOnKept is false in a record from a version that had no RanOn, and where a restart may have lost part of it.
	RanOnKept bool `json:",omitempty"`
	// Ends is empty in a record from a version that kept none.
	Ends Ends `json:",omitzero"`
	// MostVCores is the most that it has asked for in one container, if that is more than one.
	MostVCores int64 `json:",omitzero"`

	Usage Usage
	// Sizes sums up what its ended containers used, and SizesSavedMs is when that last caused a write.
	Sizes        []SizeUse `json:",omitempty"`
	SizesSavedMs int64     `json:",omitzero"`
	// Waits is the time it spent in each class of waiting. It is set when the application ends.
	Waits scheduler.WaitTimes
}

// AttemptRecord is one run of an AM.
type AttemptRecord struct {
	ID                ids.Attempt
	State             AttemptState
	StartMs, FinishMs int64

	// The AM's container. ContainerSeq is zero until there is one.
	ContainerSeq int64
	Node         ids.Node `json:",omitzero"`
	NodeHTTPPort int32
	Size         resource.Vector

	// What the AM said of itself.
	Host        string
	RPCPort     int32
	TrackingURL string

	Exit        int32
	Diagnostics string
}

// MasterID returns the id of the AM's container, if it has had one.
func (r *AttemptRecord) MasterID() (ids.Container, bool) {
	return ids.Container{Attempt: r.ID, Seq: r.ContainerSeq}, r.ContainerSeq != 0
}

// Seconds is resources multiplied by time, in seconds.
type Seconds [resource.MaxTypes]float64

func (s *Seconds) add(size *resource.Vector, ms int64) {
	seconds := float64(ms) / 1000
	for i, amount := range size {
		s[i] += float64(amount) * seconds
	}
}

// Vector returns whole seconds.
func (s Seconds) Vector() (v resource.Vector) {
	for i, seconds := range s {
		v[i] = int64(min(seconds, resource.NoLimit))
	}
	return v
}

// Usage is what an application has consumed up to AsOfMs, over all its attempts.
type Usage struct {
	AsOfMs  int64
	Seconds Seconds

	Preempted                        resource.Vector
	PreemptedSeconds                 Seconds
	PreemptedMasters, PreemptedTasks int

	// Borrowing counts evictions, which are not among the preempted.
	Borrowing Borrowing `json:",omitzero"`
}

// NodeRecord is an active node, which a restarted ResourceManager waits for.
type NodeRecord struct {
	ID    ids.Node
	Drain *Drain
}

// Drain is a graceful decommission in progress.
type Drain struct {
	// TimeoutMs is negative for a drain that waits as long as it takes.
	StartMs, TimeoutMs int64
	// Listed marks one that the exclude file asked for, and that ends if the file no longer does.
	Listed bool
}

// LabelRecord is the cluster's labels, and the nodes that an administrator gave them to.
type LabelRecord struct {
	Labels []scheduler.Label
	Nodes  []NodeLabel
}

// NodeLabel gives a label to a node or, with port 0, to every node of a host.
type NodeLabel struct {
	Node  ids.Node
	Label string
}

// Check reports whether a record from the store is one that a Cluster could have written.
func (r *AppRecord) Check() error {
	switch last := len(r.Attempts) - 1; {
	case r.Submission == nil:
		return errors.New("it has no submission")
	case r.Outcome != "" && !r.Outcome.Final():
		return fmt.Errorf("its outcome is %q", r.Outcome)
	case r.Outcome == "" && (last < 0 || r.Attempts[last].State.Final() || r.Attempts[last].ID.App != r.Submission.ID):
		return errors.New("it has neither an outcome nor a live attempt")
	}
	return nil
}

// ReorderApp moves every amount in a record to the dimension that a changed list of resource types gives it.
// It is no method, since reports embed the record and share its submission with the Cluster.
func ReorderApp(r *AppRecord, from, to resource.Types) {
	for i := range r.Submission.Master {
		reorder((*[resource.MaxTypes]int64)(&r.Submission.Master[i].Size), from, to)
	}
	for i := range r.Attempts {
		reorder((*[resource.MaxTypes]int64)(&r.Attempts[i].Size), from, to)
	}
	reorder((*[resource.MaxTypes]int64)(&r.Usage.Preempted), from, to)
	reorder((*[resource.MaxTypes]float64)(&r.Usage.Seconds), from, to)
	reorder((*[resource.MaxTypes]float64)(&r.Usage.PreemptedSeconds), from, to)
}

func reorder[T any](amounts *[resource.MaxTypes]T, from, to resource.Types) {
	var moved [resource.MaxTypes]T
	for i, t := range to {
		if old := from.Index(t.Name); old >= 0 && old < len(amounts) {
			moved[i] = amounts[old]
		}
	}
	*amounts = moved
}
