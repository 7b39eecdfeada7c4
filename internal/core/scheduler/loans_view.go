package scheduler

import "github.com/clew-project/clew/internal/core/resource"

// Loans is the state of lending on a node, in a partition, or in the cluster.
type Loans struct {
	// Lent is what the extra containers hold.
	Lent       resource.Vector
	Containers int64
	// LendableMB is the idle memory that could still be lent. It is known under ReclaimObserve too.
	LendableMB int64
}

// NodeLoans returns the state of lending on a node.
func (s *Scheduler) NodeLoans(n *Node) Loans {
	if n.loans == nil {
		return Loans{}
	}
	room := s.lendable(n)
	return Loans{n.loans.extra.size, n.loans.extra.count, min(room.memory, room.custom)}
}

// Loans returns the state of lending in the whole cluster.
func (v View) Loans() (sum Loans) {
	for _, p := range v.s.partitions {
		extra := &v.s.root.accounts.in(p).loans().extra
		sum.Lent = sum.Lent.Add(extra.size)
		sum.Containers += extra.count
		sum.LendableMB += p.loans.lendableMB
	}
	return sum
}

// Observation returns what lending would have done. Only time under ReclaimObserve counts.
func (v View) Observation() Observation {
	seen := v.s.observer.seen
	if v.s.cfg.Reclaim.Mode != ReclaimObserve {
		seen.Containers, seen.MemoryMB = 0, 0
	}
	return seen
}

// LoanCode says whether lent memory could meet what an application waits for, or why not. Codes are stable.
type LoanCode string

// The findings. The first two mean that it could.
const (
	LoanPossible     LoanCode = "possible"
	LoanInLine       LoanCode = "in-line" // no node that it may use has the memory now, or others go first
	LoanOff          LoanCode = "off"
	LoanForMaster    LoanCode = "master"
	LoanAppOptOut    LoanCode = "app-opted-out"
	LoanQueueOptOut  LoanCode = "queue-opted-out"
	LoanOtherType    LoanCode = "other-framework"
	LoanNotMemory    LoanCode = "not-only-memory"
	LoanLimit        LoanCode = "limit"
	LoanNoLender     LoanCode = "no-node-lends"
	LoanNothingIdle  LoanCode = "too-little-idle"
	LoanAboutToBeMet LoanCode = "about-to-be-met"
)

// LoanProspect says what lending can do for an application's first unmet ask.
type LoanProspect struct {
	// Code is empty if there is no such ask.
	Code LoanCode
	// Containers and MemoryMB are what it could get now, if no other application went first.
	// With Tested, they are what it did get when lending was turned on in a copy of the scheduler.
	Containers, MemoryMB int64
	Tested               bool
	// Partition is where it asks.
	Partition string
	// NeedMB is what one container is expected to use, and MostMB the most use that any one node has room for.
	NeedMB, MostMB int64
	// For LoanLimit, Setting is the limit, of Queue.
	Setting Setting
	Queue   string
}

// LoanProspect looks at every node, and is for explanations.
func (v View) LoanProspect(a *App) LoanProspect {
	s, k := v.s, a.firstAsk()
	if k == nil {
		return LoanProspect{}
	}
	code := s.whyNeverLent(k)
	if code != "" {
		return LoanProspect{Code: code}
	}
	paper, _ := s.newPaperLoans()
	need, most := k.loanNeed(), paper.most[k.acct.part]
	p := LoanProspect{NeedMB: need.memory, MostMB: most.memory, Partition: k.acct.part.name}
	limiter := s.lender.limiter(k.acct, &need)
	p.Containers, p.MemoryMB = paper.lendTo(a)
	switch {
	case p.Containers > 0 && !s.lender.isOn():
		p.Code = LoanPossible
		s.testLending(a, &p)
	case k.isAboutToBeMet() || k.acct.leaf().pace.parked:
		p.Code = LoanAboutToBeMet
	case !s.anyNodeLends(k.acct.part):
		p.Code = LoanNoLender
	case !need.within(&most):
		p.Code = LoanNothingIdle
	case limiter != nil:
		p.Code = LoanLimit
		p.Setting, p.Queue = limiter.loanLimit(a)
	default:
		p.Code = LoanInLine
	}
	return p
}

// mostToCopy bounds the nodes, applications, asks and containers of a scheduler that is copied for one explanation.
const mostToCopy = 5000

func (s *Scheduler) isSmall() bool {
	parts := len(s.nodes) + len(s.tree.queues)
	for q := range s.Queues() {
		for _, a := range q.apps {
			parts += 1 + len(a.containers) + len(a.asks) + a.rowCount
		}
		if parts > mostToCopy {
			return false
		}
	}
	return true
}

// testLending turns lending on in a copy of the scheduler, and puts what the application gets there in its prospect.
func (s *Scheduler) testLending(a *App, p *LoanProspect) {
	if s.isMidBatch() || !s.isSmall() {
		return
	}
	trial, cfg := New(s.cfg, s.nowMs), *s.cfg
	cfg.Reclaim.Mode = ReclaimOn
	_, _, err := trial.Import(s.Export())
	if err != nil || trial.Configure(&cfg) != nil {
		return
	}
	p.Tested, p.Containers, p.MemoryMB = true, 0, 0
	for _, c := range trial.Schedule().Granted {
		if c.Extra && c.App.spec.ID == a.spec.ID {
			p.Containers++
			p.MemoryMB += c.shape.size[resource.Memory]
		}
	}
	if p.Containers == 0 {
		p.Code = LoanInLine
	}
}

func (s *Scheduler) whyNeverLent(k *ask) LoanCode {
	a := k.app
	switch {
	case s.cfg.Reclaim.Mode == ReclaimOff:
		return LoanOff
	case !a.hasMaster():
		return LoanForMaster
	case a.spec.NoLending:
		return LoanAppOptOut
	case a.queue.cfg.Reclaim.OptOut:
		return LoanQueueOptOut
	case !a.mayBorrow():
		return LoanOtherType
	case !k.isLendable():
		return LoanNotMemory
	}
	return ""
}

func (s *Scheduler) anyNodeLends(p *partition) bool {
	for _, n := range s.nodes {
		if n.part == p && n.open && n.loans != nil && n.loans.offer.Lends {
			return true
		}
	}
	return false
}

// loanLimit names the limit on one of an application's accounts.
func (acct *account) loanLimit(a *App) (Setting, string) {
	switch {
	case acct.app != nil:
		return SettingMaxPerApp, a.queue.path
	case acct.user != nil:
		return SettingUserLimitFactor, a.queue.path
	}
	return SettingMaximum, acct.queue.path
}
