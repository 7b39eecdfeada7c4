package scheduler

import "github.com/clew-project/clew/internal/core/resource"

// Headroom returns how much more an application could get now, in the partitions that it asks for.
func (s *Scheduler) Headroom(a *App) (headroom resource.Vector) {
	s.refresh()
	asking := false
	for acct := range a.accounts.all {
		if len(acct.asks) > 0 {
			headroom, asking = headroom.Add(s.headroomIn(acct)), true
		}
	}
	if asking {
		return headroom
	}
	p := s.partition(a.queue.cfg.DefaultLabel)
	if p == nil {
		p = s.home
	}
	return s.headroomIn(a.account(p))
}

func (s *Scheduler) headroomIn(acct *account) resource.Vector {
	room := s.limits.headroom(acct, s.freeFor(acct.app, acct.part))
	return s.lender.headroom(acct, s.policy.trimHeadroom(acct.leaf(), room))
}

// freeFor returns what a partition has free on the nodes that an application has not blacklisted.
func (s *Scheduler) freeFor(a *App, p *partition) resource.Vector {
	room := s.unallocated(p)
	for name := range a.blacklist {
		at := s.placer.places[name]
		if at == nil {
			continue
		}
		for _, n := range at.nodes {
			// A node is taken off once, even if its host and rack are both listed.
			if n.part == p && (at == n.rack || !a.blacklist[n.rack.name]) {
				room = room.Excess(n.free.Max(nothing))
			}
		}
	}
	return room
}

func (s *Scheduler) unallocated(p *partition) resource.Vector {
	return p.calc.total.Excess(s.root.accounts.in(p).allocated())
}
