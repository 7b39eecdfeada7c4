package ledger

import (
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// ForEviction marks the record of an extra container that was ended to give lent memory back. It has no beneficiary
// and no ID.
const ForEviction scheduler.PreemptionReason = "eviction"

// EvictionOf returns the record of an event that has Evicted set.
func EvictionOf(e *cluster.Event) *scheduler.PreemptionRecord {
	k := &e.Container
	return &scheduler.PreemptionRecord{AtMs: e.AtMs, Reason: ForEviction, Victims: []scheduler.Victim{{
		Party:     scheduler.Party{App: e.App.ID, Queue: e.Queue, User: e.App.User},
		Container: k.ID(e.App.ID), Node: k.Node.ID, Size: *k.Size, RanMs: e.RanMs,
	}}}
}

func (s *summary) addEviction(r *scheduler.PreemptionRecord) {
	for i := range r.Victims {
		s.Evicted.add(&r.Victims[i])
		s.queue(r.Victims[i].Queue).Evicted.add(&r.Victims[i])
	}
	if len(s.Evictions) < s.MaxEntries {
		s.Evictions = append(s.Evictions, s.entry(r))
	}
}
