package why

import (
	"fmt"
	"strings"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// Lending says what an application has of lent memory, and what that could do for its wait.
// Its sentences are among the report's notes.
type Lending struct {
	// Containers counts its extra containers, and Holds is their sum.
	Containers int     `json:"containers"`
	Holds      Amounts `json:"holds,omitempty"`
	// Code is set while it waits for more.
	Code scheduler.LoanCode `json:"code,omitempty"`
	// Change turns lending on. It is set only if that gave the application containers in a copy of the cluster.
	Change *Change `json:"change,omitempty"`
}

const reclaimModeKey = "clew.reclaim.mode"

// explainLending says why nothing is lent only where lending is on. Elsewhere it speaks only of a gain.
func (r *Report) explainLending(w *wording) {
	if w.scheduled == nil || r.Reading != nil {
		return
	}
	s, lending := w.cluster.Scheduler(), Lending{Holds: w.amounts(w.app.Extra)}
	for _, k := range w.scheduled.Containers() {
		if k.Extra {
			lending.Containers++
		}
	}
	if lending.Containers > 0 {
		r.Notes = append(r.Notes, w.onLentMemory(lending.Containers))
	}
	mode, prospect := s.Config().Reclaim.Mode, s.LoanProspect(w.scheduled)
	switch {
	case prospect.Code == scheduler.LoanPossible:
		lending.Code = prospect.Code
		r.Notes = append(r.Notes, gainSentence(&prospect))
		if prospect.Tested {
			lending.Change = &Change{Source: scheduler.Source{Key: reclaimModeKey, Value: mode.String()}, To: "on"}
		}
	case prospect.Code != "" && mode == scheduler.ReclaimOn:
		lending.Code = prospect.Code
		r.Notes = append(r.Notes, "Lent memory does not end its wait: "+w.noLoanClause(&prospect)+".")
	}
	if lending.Containers > 0 || lending.Code != "" {
		r.Lending = &lending
	}
}

func (w *wording) onLentMemory(containers int) string {
	return fmt.Sprintf("It has %s, of %s in all, on lent memory. An extra container becomes a regular one when the "+
		"application's turn comes on its node. Until then it is evicted if the memory's owners need it back.",
		human.Plural(containers, "extra container"), human.Memory(float64(w.app.Extra[resource.Memory])))
}

func gainSentence(p *scheduler.LoanProspect) string {
	gain := fmt.Sprintf("%s (%s)", human.Plural(int(p.Containers), "container"), human.Memory(float64(p.MemoryMB)))
	if !p.Tested {
		return "Memory that others hold and do not use has room for up to " + gain + " of it. That is an estimate, " +
			"which leaves out the other applications that wait; clew lending shows what the whole cluster would gain."
	}
	return "It would get " + gain + " now, in memory that others hold and do not use, with " + reclaimModeKey +
		" set to on. That was tried on a copy of the cluster."
}

func (w *wording) noLoanClause(p *scheduler.LoanProspect) string {
	switch p.Code {
	case scheduler.LoanForMaster:
		return "an ApplicationMaster never runs on it"
	case scheduler.LoanAppOptOut:
		return "it has the tag " + cluster.NoLendingTag
	case scheduler.LoanQueueOptOut:
		return "use-lent-memory is false for " + w.app.Queue
	case scheduler.LoanOtherType:
		return fmt.Sprintf("its type, %q, is not known to survive an eviction, and is not among the "+
			"lent-memory-application-types of %s", w.app.Submission.Type, w.app.Queue)
	case scheduler.LoanNotMemory:
		return "only new containers of memory and vcores that fit a node can run on it"
	case scheduler.LoanAboutToBeMet:
		return "it waits only for locality, for its queue's pace, or for a preemption that is under way"
	case scheduler.LoanNoLender:
		return "no node that it may use lends now" + w.whyNodesDoNotLend(p.Partition)
	case scheduler.LoanNothingIdle:
		return nothingIdleClause(p)
	case scheduler.LoanLimit:
		return fmt.Sprintf("%s of %s holds for lent memory too", loanLimits[p.Setting], p.Queue)
	}
	return "the nodes that have some are not those where it may run, or other applications come first"
}

var loanLimits = map[scheduler.Setting]string{
	scheduler.SettingMaxPerApp:       "the limit on one application",
	scheduler.SettingUserLimitFactor: "the user limit, raised in proportion,",
	scheduler.SettingMaximum:         "the maximum",
}

func nothingIdleClause(p *scheduler.LoanProspect) string {
	if p.MostMB == 0 {
		return "no node has idle memory left that clew.reclaim.max-factor lets it lend"
	}
	if p.MostMB >= p.NeedMB {
		return "the nodes with idle memory have too few idle vcores, or too little room within clew.reclaim.max-factor"
	}
	return fmt.Sprintf("one of its containers is expected to use %s, and no node can lend more than %s",
		human.Memory(float64(p.NeedMB)), human.Memory(float64(p.MostMB)))
}

// notLending is in the order in which the states are listed.
var notLending = []struct {
	state  cluster.LendingState
	clause string
}{
	{cluster.MemoryPressure, "under memory pressure"},
	{cluster.CPUPressure, "under CPU pressure"},
	{cluster.BackingOff, "backing off after an eviction"},
	{cluster.CannotEnforce, "unable to take memory back"},
	{cluster.LendingUnsaid, "with a NodeManager that does not lend"},
}

func (w *wording) whyNodesDoNotLend(partition string) string {
	counts := map[cluster.LendingState]int{}
	for _, n := range w.cluster.Nodes() {
		if n.Label == partition && n.State == cluster.NodeRunning {
			counts[n.Lending.State]++
		}
	}
	var parts []string
	for _, kind := range notLending {
		if counts[kind.state] > 0 {
			parts = append(parts, human.Plural(counts[kind.state], "node")+" "+kind.clause)
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return " (" + strings.Join(parts, ", ") + ")"
}
