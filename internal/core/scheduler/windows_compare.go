package scheduler

import (
	"slices"

	"github.com/clew-project/clew/internal/core/calendar"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
)

// idleDuring returns a scheduler with the queues of this one and a partition of the same size, but no applications, and
// the settings of other windows. It has only the queues that are wanted, and their siblings, which they share with.
func (s *Scheduler) idleDuring(windows calendar.Set, p *partition, wanted func(path string) bool) *Scheduler {
	cfg := s.cfg.During(windows).Fixed()
	cfg = WithRoots(cfg, func(root *QueueConfig) *QueueConfig { return pruned(root, root.Name, wanted) })
	idle := New(cfg, s.nowMs)
	idle.addDynamicQueues(s.root, wanted)
	if p != s.home {
		idle.SetLabel(p.name, p.exclusive)
	}
	idle.AddNode(NodeSpec{Label: p.name, Total: p.calc.total})
	idle.refresh()
	return idle
}

func pruned(q *QueueConfig, path string, wanted func(path string) bool) *QueueConfig {
	kept := *q
	kept.Children = nil
	if wanted(path) {
		for _, child := range q.Children {
			kept.Children = append(kept.Children, pruned(child, path+"."+child.Name, wanted))
		}
	}
	return &kept
}

// addDynamicQueues creates the like of the dynamic queues below a queue of another scheduler.
func (s *Scheduler) addDynamicQueues(other *Queue, wanted func(path string) bool) {
	if !wanted(other.path) {
		return
	}
	for _, q := range other.children {
		if s.tree.queues[q.path] == nil {
			cfg, _ := successorOf(s.cfg, q, nil)
			if cfg == nil {
				cfg = q.cfg
			}
			s.tree.addQueue(s.tree.queues[other.path], cfg, true)
		}
		s.addDynamicQueues(q, wanted)
	}
}

func (s *Scheduler) accountOf(path string, p *partition) *account {
	return s.tree.queues[path].accounts.in(s.byLabel[p.name])
}

// isSparedByLead reports whether a leaf holds no more than it would be guaranteed but for a lead time. That time is
// for room to come back by itself, so nothing is killed in it for the sake of the settings that have come early.
func (pr *preemptor) isSparedByLead(ideal *idealAllocation, leaf *account, used *resource.Vector) bool {
	if !pr.windows.moment.Leads() || ideal.within != nil {
		return false
	}
	if ideal.withoutLead == nil {
		ideal.withoutLead = pr.idleDuring(pr.windows.moment.Open, ideal.part, func(string) bool { return true })
	}
	guarantee := ideal.withoutLead.accountOf(leaf.queue.path, ideal.part).guarantee
	return fractionOf(used, guarantee, ideal.part.calc.dims) <= 1+pr.cfg.Preemption.DeadZone
}

// movesWithWindows are the reasons that rest on a guarantee, a maximum or an AM share.
var movesWithWindows = []Code{
	QueueMaximum, AncestorMaximum, QueueAMLimit, UserAMLimit, UserLimit, GuaranteeLent, ClusterFull,
}

// WindowEasesAtMs returns when other windows will next allow more of what a blocker lacks, or calendar.Never.
func (v View) WindowEasesAtMs(a *App, b *Blocker) int64 {
	s := v.s
	p, path := s.byLabel[b.Partition], a.queue.path
	if s.cfg.Timetable == nil || p == nil || !slices.Contains(movesWithWindows, b.Code) {
		return never
	}
	if b.Code == ClusterFull && b.Never {
		return never
	}
	if b.Code == AncestorMaximum {
		path = b.Queue
	}
	key := easing{path, p, b.Code, b.Dimension, b.Need[b.Dimension]}
	atMs, known := s.windows.easesMs[key]
	if !known {
		atMs = s.easesAtMs(path, p, b)
		s.windows.easesMs[key] = atMs
	}
	return atMs
}

// easing is all of a blocker that decides when it eases.
type easing struct {
	path      string
	partition *partition
	code      Code
	dimension int
	need      int64
}

func (s *Scheduler) easesAtMs(path string, p *partition, b *Blocker) int64 {
	onPath := func(above string) bool { return ids.QueueWithin(path, above) }
	allowed := map[calendar.Set]float64{}
	allowance := func(windows calendar.Set) float64 {
		if _, known := allowed[windows]; !known {
			allowed[windows] = s.idleDuring(windows, p, onPath).allowance(path, p, b)
		}
		return allowed[windows]
	}
	now := allowance(s.cfg.InForce)
	return s.cfg.Timetable.FirstMs(s.nowMs, func(m calendar.Moment) bool { return allowance(m.InForce) > now })
}

// allowance is a figure of an idle scheduler that grows with the limit behind a blocker.
func (s *Scheduler) allowance(path string, p *partition, b *Blocker) float64 {
	acct, d := s.accountOf(path, p), b.Dimension
	switch b.Code {
	case QueueMaximum, AncestorMaximum:
		if acct.ceiling[d] < b.Need[d] {
			return 0
		}
		return float64(acct.ceiling[d])
	case UserLimit:
		return float64(s.View().LoneUserLimit(acct.queue, p.name)[d])
	case QueueAMLimit, UserAMLimit:
		share := acct.queue.cfg.Quotas[p.name].MaxAMFraction
		if s.cfg.Policy == Fair {
			share = acct.queue.cfg.MaxAMShare
		}
		if share < 0 {
			return resource.NoLimit
		}
		return share * float64(acct.guarantee[resource.Memory])
	}
	return float64(acct.guarantee[resource.Memory])
}
