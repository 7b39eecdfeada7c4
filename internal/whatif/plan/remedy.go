package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/record/sla"
)

// holds returns the obstacles that a filter picks, the longest first. It leaves out those of under a fiftieth of
// what the same applications waited.
func (t trial) holds(picked func(hold) bool) (holds []hold) {
	sums := map[hold]int64{}
	for h, ms := range t.waitMs {
		sums[hold{leaf: h.leaf, of: h.of}] += ms
	}
	for h, ms := range t.waitMs {
		if picked(h) && 50*ms >= sums[hold{leaf: h.leaf, of: h.of}] {
			holds = append(holds, h)
		}
	}
	slices.SortFunc(holds, func(a, b hold) int {
		return cmp.Or(cmp.Compare(t.waitMs[b], t.waitMs[a]), cmp.Compare(a.leaf, b.leaf), cmp.Compare(a.of, b.of),
			cmp.Compare(a.Code, b.Code), cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Partition, b.Partition),
			cmp.Compare(a.User, b.User), cmp.Compare(a.Dimension, b.Dimension), cmp.Compare(a.Setting, b.Setting))
	})
	return holds
}

// urgent returns what holds back the applications that miss an SLA, and those that no longer run.
func (t trial) urgent() []hold {
	missed := map[int]bool{}
	for i, goal := range t.goals {
		if !goal.Met {
			missed[i%len(t.SLAs)] = true
		}
	}
	return t.holds(func(h hold) bool { return missed[h.of] || h.of == failedApps && t.lost[h.leaf] > 0 })
}

// slowing returns what holds back the queues that are slowed.
func (t trial) slowing() []hold {
	return t.holds(func(h hold) bool {
		return h.of == allApps && slices.ContainsFunc(t.slowed, func(q Slowdown) bool { return q.Queue == h.leaf })
	})
}

// lifted opens each limit that is among the obstacles, as far as the bounds allow. Trimming takes back the excess.
func (s *search) lifted(p point, holds []hold) point {
	from := p
	for _, h := range holds {
		own := func(setting sla.Setting) knob { return knob{queue: h.Queue, setting: setting} }
		switch h.Code {
		case scheduler.QueueMaximum, scheduler.AncestorMaximum, scheduler.LabelDenied:
			p = s.maximumLifted(p, h)
		case scheduler.UserLimit:
			p = s.raised(p, own(sla.UserLimitFactor), unlimited)
			k := own(sla.UserLimitFactor)
			if p[k] == from[k] {
				p = s.raised(p, own(sla.MinUserLimit), 1)
			}
		case scheduler.QueueAMLimit, scheduler.UserAMLimit:
			k := knob{h.Queue, sla.AMShare, pool{label: h.Partition}}
			p = s.raised(p, k, s.nextAMShare(from[k]))
			if h.Code == scheduler.UserAMLimit {
				p = s.raised(p, own(sla.UserLimitFactor), unlimited)
			}
		case scheduler.QueueRunningApps:
			p = s.raised(p, own(sla.RunningApps), roundUp(float64(s.apps)))
		case tooManyApps:
			p = s.raised(p, own(sla.Applications), max(roundUp(float64(s.apps)), s.maxAppsToday(h.Queue)))
		}
	}
	return p
}

func (s *search) maximumLifted(p point, h hold) point {
	if h.Setting != scheduler.SettingMaximum {
		return p // who may use a label is not the planner's to change
	}
	pools := s.pools(sla.Maximum, h.Partition)
	for _, at := range pools {
		if at.dim == h.Dimension || len(pools) == 1 {
			p = s.raised(p, knob{h.Queue, sla.Maximum, at}, 1)
		}
	}
	return p
}

// nextAMShare goes up in steps, since masters that fill their queue leave no room for their own tasks.
func (s *search) nextAMShare(share float64) float64 {
	switch {
	case share < 0.5:
		return 0.5
	case share < 0.8:
		return 0.8
	case s.isFair():
		return unlimited
	}
	return 1
}

func (s *search) maxAppsToday(path string) float64 {
	q := s.idle.Queue(path)
	if q == nil {
		return 0
	}
	return float64(s.idle.QueueInfo(q, "").MaxApps)
}

// needy returns the units of the applications that wait in a partition.
func (s *search) needy(holds []hold, label string) (units []*queue) {
	for _, h := range holds {
		q := s.unitOf(h.leaf)
		if q != nil && h.Partition == label && !slices.Contains(units, q) {
			units = append(units, q)
		}
	}
	return units
}

// favoured gives the units that wait up to so much of each partition that they wait in, at the cost of some others.
func (s *search) favoured(p point, holds []hold, givers []*queue, amount float64) point {
	for _, at := range s.allPools(sla.Capacity) {
		needy := s.needy(holds, at.label)
		p = s.moved(p, at, needy, s.others(needy, s.others(givers)), amount)
	}
	return p
}

// A remedy is a change that may help the applications that some obstacles hold back. It returns p if it has none.
type remedy func(s *search, p point, holds []hold) point

func takeFromUnprotected(s *search, p point, holds []hold) point {
	return s.favoured(p, slices.DeleteFunc(holds, isNoSLA), s.others(s.protected), 1)
}

func takeFromAll(s *search, p point, holds []hold) point {
	return s.favoured(p, slices.DeleteFunc(holds, isNoSLA), s.units, 1)
}

func isNoSLA(h hold) bool { return h.of < 0 }

func preempt(s *search, p point, _ []hold) point {
	p = s.with(p, preemption, on)
	if p[preemption] == on {
		p = s.with(p, preemptionWait, min(p[preemptionWait], 15*human.SecondMs))
	}
	return p
}

// preemptHarder shortens the warning, and takes away the protection of the queues that have no SLA.
func preemptHarder(s *search, p point, _ []hold) point {
	if p[preemption] == off {
		return p
	}
	for _, q := range s.others(s.protected) {
		p = s.with(p, knob{queue: q.path, setting: sla.Preemptable}, on)
	}
	return s.with(p, preemptionWait, min(p[preemptionWait], 2*human.SecondMs))
}

// reorder lets applications past those that are ahead of them in their own queue.
func reorder(s *search, p point, holds []hold) point {
	for _, h := range holds {
		if h.Code == scheduler.AppAhead || h.Code == scheduler.QueueMaximum || h.Code == scheduler.UserLimit {
			p = s.with(p, knob{queue: h.leaf, setting: sla.FairOrdering}, on)
		}
	}
	return p
}

// shareAmongUsers keeps room in a queue for users other than the one that came first.
func shareAmongUsers(s *search, p point, holds []hold) point {
	for _, h := range holds {
		k := knob{queue: h.leaf, setting: sla.MinUserLimit}
		if h.Code == scheduler.AppAhead {
			p = s.with(p, k, min(p[k], 0.2))
		}
	}
	return p
}

// stopBorrowing holds the queues without an SLA to their guarantees, which is the one protection that kills nothing.
// Where each resource type has a maximum of its own, it lowers only those of the types that are short.
func stopBorrowing(s *search, p point, holds []hold) point {
	for _, at := range s.allPools(sla.Maximum) {
		inPool := slices.DeleteFunc(slices.Clone(holds), func(h hold) bool {
			namesType := h.Code == scheduler.ClusterFull || h.Code == scheduler.GuaranteeLent || h.Code == scheduler.AppAhead
			return namesType && h.Dimension != at.dim && len(s.pools(sla.Maximum, at.label)) > 1
		})
		if len(s.needy(inPool, at.label)) == 0 {
			continue
		}
		shared := at
		if !s.perResource {
			shared.dim = 0
		}
		for _, q := range s.others(s.protected) {
			k := knob{q.path, sla.Maximum, at}
			p = s.with(p, k, min(p[k], max(s.share(p, q, shared), shareStep)))
		}
	}
	return p
}

// fewerMasters is for a queue so full of masters that their tasks find no room.
func fewerMasters(s *search, p point, holds []hold) point {
	for _, h := range holds {
		k := knob{h.leaf, sla.AMShare, pool{label: h.Partition}}
		p = s.with(p, k, min(p[k], 0.2))
	}
	return p
}

// shielded keeps the containers of some applications from being preempted.
func (s *search) shielded(t trial, holds []hold) point {
	p := t.point
	for _, h := range holds {
		if t.Queue(h.leaf).Preemptions > 0 {
			p = s.with(p, knob{queue: h.leaf, setting: sla.Preemptable}, off)
		}
	}
	return p
}

// repaid gives the units that wait their guarantees back, at the cost of other units without an SLA.
func (s *search) repaid(p point, holds []hold) point {
	p = maps.Clone(p)
	for _, at := range s.allPools(sla.Capacity) {
		needy := s.needy(holds, at.label)
		for _, q := range needy {
			p = s.moved(p, at, []*queue{q}, s.others(s.protected, needy), -s.gain(p, q, at))
		}
	}
	return p
}
