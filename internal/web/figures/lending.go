package figures

import (
	"cmp"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/record/driver"
)

// Unsupported is shown for a node that says nothing about lending, as Hadoop's NodeManager does.
const Unsupported cluster.LendingState = "unsupported"

// LendingStates are all that a node can be shown in.
var LendingStates = []cluster.LendingState{
	cluster.Lends, cluster.BackingOff, cluster.MemoryPressure, cluster.CPUPressure, cluster.CannotEnforce, Unsupported,
}

// ShownState names the state of a node that has said nothing.
func ShownState(state cluster.LendingState) cluster.LendingState { return cmp.Or(state, Unsupported) }

// Lending is the state of lending in the whole cluster. The sums run from when the ResourceManager became active.
type Lending struct {
	Mode scheduler.ReclaimMode
	scheduler.Loans
	Borrowing cluster.Borrowing
	Observed  scheduler.Observation
	// Nodes counts the running ones by their ShownState.
	Nodes map[cluster.LendingState]int
}

// LendingOf must run in the loop. It returns nil for Hadoop's ResourceManager, which lends nothing.
func LendingOf(v *driver.View) *Lending {
	if v.Reading != nil {
		return nil
	}
	s := v.Scheduler()
	l := &Lending{s.Config().Reclaim.Mode, s.Loans(), v.Borrowing(), s.Observation(), map[cluster.LendingState]int{}}
	for state, nodes := range v.NodesByLending() {
		l.Nodes[ShownState(state)] = nodes
	}
	return l
}
