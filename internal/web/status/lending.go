package status

import (
	"cmp"
	"fmt"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/record/usage"
	"github.com/clew-project/clew/internal/web/figures"
)

// Lending is the state of lending in the whole cluster.
type Lending struct {
	// Mode is off, observe or on.
	Mode string `json:"mode"`
	// Summary says the rest in a sentence.
	Summary string `json:"summary"`
	// Lent is what the extra containers hold, and LendableMB the idle memory that could still be lent.
	Lent       resource.Amounts `json:"lent"`
	Containers int64            `json:"containers"`
	LendableMB int64            `json:"lendableMB"`
	// WouldLendMB and WouldLendContainers are what would run on lent memory now, under observe.
	WouldLendMB         int64 `json:"wouldLendMB"`
	WouldLendContainers int64 `json:"wouldLendContainers"`
	// Nodes counts the running ones by the state of their NodeLending.
	Nodes map[cluster.LendingState]int `json:"nodes"`

	// Borrowing and Observed count from when the ResourceManager became active.
	Borrowing Borrowing   `json:"borrowing"`
	Observed  usage.Yield `json:"observed"`
}

// Borrowing is what applications have had of lent memory.
type Borrowing struct {
	// Granted counts extra containers. Promoted and Evicted are among them.
	Granted  int `json:"granted"`
	Promoted int `json:"promoted"`
	Evicted  int `json:"evicted"`
	// LostMBSeconds is the sizes of the evicted ones times how long they had run.
	LostMBSeconds float64 `json:"lostMBSeconds"`
}

func borrowingOf(b cluster.Borrowing) Borrowing {
	return Borrowing{b.Containers, b.Promoted, b.Evicted, b.LostMBSeconds}
}

func lendingOf(types resource.Types, l *figures.Lending) *Lending {
	if l == nil {
		return nil
	}
	return &Lending{
		Mode: l.Mode.String(), Summary: summarizeLending(l), Nodes: l.Nodes,
		Lent: types.Amounts(l.Lent), Containers: l.Containers, LendableMB: l.LendableMB,
		WouldLendMB: l.Observed.MemoryMB, WouldLendContainers: l.Observed.Containers,
		Borrowing: borrowingOf(l.Borrowing), Observed: usage.ObservedYield(l.Observed),
	}
}

func summarizeLending(l *figures.Lending) string {
	mode := [...]string{"Lending is off", "Lending is only observed", "Lending is on"}[l.Mode]
	idle := human.Memory(float64(l.LendableMB))
	if l.LendableMB == 0 {
		idle = "no"
	}
	switch {
	case l.Containers > 0:
		return fmt.Sprintf("%s. %s is lent to %s, and %s more could be.", mode,
			human.Memory(float64(l.Lent[resource.Memory])), human.Counted(l.Containers, "extra container"), idle)
	case l.Mode == scheduler.ReclaimOff:
		return mode + "."
	case l.Nodes[cluster.Lends] == 0:
		return mode + ", and no node can lend now."
	case l.Observed.Containers > 0:
		return fmt.Sprintf("%s. If it were on, %s of %s in all would be running instead of waiting.", mode,
			human.Counted(l.Observed.Containers, "container"), human.Memory(float64(l.Observed.MemoryMB)))
	}
	if l.LendableMB == 0 {
		return mode + ", and no node has memory to lend now."
	}
	return fmt.Sprintf("%s. %s could be lent, and nothing that waits can use it.", mode, idle)
}

// NodeLending is a node's part in lending.
type NodeLending struct {
	// State is one of figures.LendingStates. Reason is set unless the node can lend.
	State  cluster.LendingState `json:"state"`
	Reason string               `json:"reason,omitempty"`
	// Lent is no part of the node's Allocated, but Containers are among the node's.
	Lent       resource.Amounts `json:"lent,omitempty"`
	Containers int              `json:"containers"`
	// Borrowing counts from when the ResourceManager became active.
	Borrowing Borrowing `json:"borrowing,omitzero"`
}

// nodeLendingOf returns nil for a node that has left.
func nodeLendingOf(types resource.Types, n *cluster.NodeReport) *NodeLending {
	if !n.State.Active() {
		return nil
	}
	l := &NodeLending{
		State: figures.ShownState(n.Lending.State), Reason: n.Lending.Reason,
		Lent: lentAmounts(types, n.Extra), Containers: n.ExtraContainers, Borrowing: borrowingOf(n.Borrowing),
	}
	if l.State == figures.Unsupported {
		l.Reason = cmp.Or(l.Reason, "its NodeManager is Hadoop's or an older clew, or has only just registered")
	}
	return l
}

// lentAmounts returns nil for nothing.
func lentAmounts(types resource.Types, extra resource.Vector) resource.Amounts {
	if extra.IsZero() {
		return nil
	}
	return types.Amounts(extra)
}

// hasLendingState takes a state, "not-lending" for all states but one, or "" for any node.
func hasLendingState(n *cluster.NodeReport, wanted cluster.LendingState) bool {
	state := figures.ShownState(n.Lending.State)
	matches := state == wanted || wanted == notLending && state != cluster.Lends
	return wanted == "" || matches && n.State == cluster.NodeRunning
}

const notLending cluster.LendingState = "not-lending"

// lending is empty for a queue that has had no lent memory.
func (g *glossary) lending() []Figure {
	counters := &g.q.Counters
	if g.p.ExtraContainers == 0 && counters.Extra == 0 && counters.Evicted.Containers == 0 {
		return nil
	}
	const since = "Since the ResourceManager became active."
	lost := human.Work(counters.Evicted.WorkMs[resource.Memory] / 1000)
	return []Figure{
		figure("On lent memory", g.amount(g.p.Extra), fmt.Sprintf(
			"Held by %s in memory that others do not use. It is not counted as used, or against the guarantee.",
			human.Counted(g.p.ExtraContainers, "extra container"))),
		figure("Promoted", human.Grouped(counters.Promoted), "Extra containers that became regular ones. "+since),
		figure("Evicted", human.Grouped(counters.Evicted.Containers),
			"Extra containers that were ended to give memory back, losing "+lost+" of work. "+since),
	}
}
