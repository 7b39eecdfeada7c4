package scheduler

import (
	"iter"

	"github.com/clew-project/clew/internal/core/resource"
)

// Code names a reason for waiting. Codes are stable: scripts and alerts may depend on them.
type Code string

// Reasons of class Admission.
const (
	QueueRunningApps Code = "queue-running-apps"
	UserRunningApps  Code = "user-running-apps"
	QueueAMLimit     Code = "queue-am-limit"
	UserAMLimit      Code = "user-am-limit"
)

// Reasons of class Starting.
const (
	AMStarting Code = "am-starting"
	AMBackOff  Code = "am-back-off"
)

// Reasons of class QuotaWait.
const (
	QueueMaximum    Code = "queue-maximum"
	AncestorMaximum Code = "ancestor-maximum"
	UserLimit       Code = "user-limit"
	AppLimit        Code = "app-limit"
	AppAhead        Code = "app-ahead"
	GuaranteeLent   Code = "guarantee-lent"
	ClusterFull     Code = "cluster-full"
	BorrowingPace   Code = "borrowing-pace"
	Recovering      Code = "recovering"
	// InLine means that nothing blocks the ask, and the scheduler has not come to it yet.
	InLine Code = "in-line"
)

// Reasons of class Placement.
const (
	NoHealthyNode Code = "no-healthy-node"
	TooLarge      Code = "too-large"
	Fragmented    Code = "fragmented"
	LabelDenied   Code = "label-denied"
	Blacklisted   Code = "blacklisted"
	LocalityDelay Code = "locality-delay"
	LocalityOnly  Code = "locality-strict"
	Reserved      Code = "reserved"
	NodesClosed   Code = "nodes-closed"
)

// Class returns the class that a reason belongs to.
func (c Code) Class() Class {
	switch c {
	case QueueRunningApps, UserRunningApps, QueueAMLimit, UserAMLimit:
		return Admission
	case AMStarting, AMBackOff:
		return Starting
	case NoHealthyNode, TooLarge, Fragmented, LabelDenied, Blacklisted,
		LocalityDelay, LocalityOnly, Reserved, NodesClosed:
		return Placement
	}
	return QuotaWait
}

// Blocker is one thing that holds an application back.
type Blocker struct {
	Code Code
	// Queue, Partition and User say whose limit it is, where that applies.
	Queue, Partition, User string
	// Need is one container. In Dimension, Used and Need together exceed Limit. For the reasons about
	// nodes, Used and Limit are the partition's, and for TooLarge Limit is the largest node.
	Dimension         int
	Need, Used, Limit resource.Vector
	// Count and CountLimit are for the limits on running applications.
	Count, CountLimit int
	// Never means that no amount of waiting helps while the configuration and the nodes stay as they are.
	Never bool
	// UntilMs is when a pace, a back-off or a locality delay ends, or when a preemption for this ask is due.
	UntilMs int64
	// Ahead is the application to be served first, for AppAhead.
	Ahead   *Party
	Setting Setting

	at       *account
	ask      *ask
	endsTurn bool
}

// FirstBlocker returns the main reason why an application waits, or nil if it does not. It is cheap.
func (s *Scheduler) FirstBlocker(a *App) *Blocker { return s.explainer.firstBlocker(a) }

func (ex *explainer) firstBlocker(a *App) *Blocker {
	for b := range ex.blockers(a) {
		return b
	}
	return nil
}

// blockers yields all that holds an application back, what it would have to get past first leading.
func (ex *explainer) blockers(a *App) iter.Seq[*Blocker] {
	return func(yield func(*Blocker) bool) {
		if a.stage == noAttempt {
			endMs := a.waits.backOffEndMs
			if endMs != 0 {
				yield(&Blocker{Code: AMBackOff, Queue: a.queue.path, Need: a.master.size, UntilMs: endMs})
			}
			return
		}
		found, stopped := false, false
		var k *ask
		emit := func(b *Blocker) bool {
			if b != nil && !stopped {
				b.ask, found = k, true
				stopped = !yield(b)
			}
			return !stopped
		}
		if a.waits.starting {
			emit(&Blocker{Code: AMStarting, Queue: a.queue.path, Need: a.master.size})
		}
		k = a.firstAsk()
		if ex.paused && k != nil {
			emit(&Blocker{Code: Recovering, Queue: a.queue.path, Need: k.shape.size})
		}
		var unsatisfiable *Blocker
		if k != nil {
			unsatisfiable = ex.unsatisfiableBlocker(k)
			emit(unsatisfiable)
		}
		if a.stage != admitted {
			ex.admissionBlockers(a, emit)
		}
		if k != nil && !stopped {
			ex.askBlockers(k, unsatisfiable, emit)
		}
		if !found && (k != nil || a.stage != admitted) {
			emit(&Blocker{Code: InLine, Queue: a.queue.path})
		}
	}
}

// firstAsk returns the unmet ask of the highest priority.
func (a *App) firstAsk() (first *ask) {
	for acct := range a.accounts.all {
		for k := range acct.unmetAsks() {
			if first == nil || compareAsks(k, first) < 0 {
				first = k
			}
			break
		}
	}
	return first
}

func (ex *explainer) admissionBlockers(a *App, emit func(*Blocker) bool) {
	if a.stage == nonRunnable {
		for _, limit := range ex.admission.runningLimitsOf(a) {
			if !emit(ex.admission.runningLimitBlocker(limit)) {
				return
			}
		}
	}
	if len(ex.nodes) == 0 && a.firstAsk() == nil {
		emit(&Blocker{Code: NoHealthyNode, Queue: a.queue.path, Need: a.master.size})
	} else {
		emit(ex.policy.admissionBlocker(a))
	}
}

// unsatisfiableBlocker returns what would keep an ask out even if nothing else were running.
func (ex *explainer) unsatisfiableBlocker(k *ask) *Blocker {
	acct, p := k.acct, k.acct.part
	if p.nodeCount == len(p.closed) {
		b := acct.blocker(NoHealthyNode, NoSetting, resource.Memory, &k.shape.size, &nothing, &p.calc.total)
		b.Never = false
		return b
	}
	d := k.shape.short(&nothing, &p.largest)
	if d >= 0 {
		return acct.blocker(TooLarge, NoSetting, d, &k.shape.size, &nothing, &p.largest)
	}
	for queue := acct.leaf(); queue.parent != nil; queue = queue.parent {
		b := queueMaximum{ex.Scheduler}.blocker(k, queue, &nothing, respectExclusivity)
		switch {
		case b == nil:
		case !queue.queue.mayUse(p.name):
			b.Code, b.Setting = LabelDenied, SettingLabels
			return b
		case p != ex.home && queue.ceiling.IsZero() && !queue.parent.ceiling.IsZero():
			b.Code = LabelDenied
			return b
		case queue.setsOwnMaximum(b.Dimension):
			b.Used = queue.used.size
			return b
		}
	}
	return nil
}

// setsOwnMaximum tells a queue whose setting is what limits it from one that merely has all of its parent's.
func (acct *account) setsOwnMaximum(d int) bool {
	return acct.parent == nil || acct.ceiling[d] < acct.parent.maximum[d] || acct.queue.cfg.MaxResources != nil
}

// askBlockers emits what holds an ask back. unsatisfiable, which may be nil, has been emitted already.
func (ex *explainer) askBlockers(k *ask, unsatisfiable *Blocker, emit func(*Blocker) bool) {
	if len(k.holds) > 0 {
		emit(ex.holdBlocker(k))
		return
	}
	emitLimits := func(at *account) bool {
		for b := range ex.limits.blockersAt(k, at) {
			if !emit(b) {
				return false
			}
		}
		return true
	}
	if !emitLimits(k.acct) || unsatisfiable != nil && unsatisfiable.Code == NoHealthyNode {
		return
	}
	// Queues come before the user. In a full leaf the user's limit is usually reached too,
	// but raising it would not help.
	var full, bySetting bool
	for queue := k.acct.leaf(); queue != nil; queue = queue.parent {
		for b := range ex.limits.blockersAt(k, queue) {
			if b.Never && unsatisfiable != nil {
				continue
			}
			full = true
			if b.Setting == SettingMaximum && !queue.setsOwnMaximum(b.Dimension) {
				continue
			}
			bySetting = true
			b.Never = b.Never || k.excludedByMaster(&b.Limit)
			if !emit(b) {
				return
			}
		}
	}
	if !emitLimits(k.acct.parent) || unsatisfiable != nil {
		return
	}
	room := ex.roomBlocker(k)
	if room != nil {
		if emit(room) && room.Code == Fragmented && ex.hasLentRoom(k) {
			emit(ex.lentBlocker(k, resource.Memory))
		}
	} else if full && !bySetting {
		emit(ex.partitionBlocker(Reserved, k, resource.Memory))
	}
	if emit(ex.turnBlocker(k)) {
		emit(ex.pacer.paceBlocker(k.acct.leaf()))
	}
}

// holdBlocker says what an ask with a hold waits for. It is no limit: those were met when the room was put on hold.
func (ex *explainer) holdBlocker(k *ask) *Blocker {
	plan := k.holds[0].plan
	if plan == nil {
		return ex.roomBlocker(k)
	}
	b := ex.fullBlocker(k, resource.Memory)
	if plan.reason == ForGuarantee || plan.reason == ForFairShare {
		b = ex.lentBlocker(k, resource.Memory)
	}
	b.UntilMs, b.Setting = plan.killAtMs, NoSetting
	return b
}

// excludedByMaster reports whether one container of the ask and its application's own master exceed a limit.
func (k *ask) excludedByMaster(limit *resource.Vector) bool {
	a := k.app
	return a.master.managed && !k.am && a.master.part == k.acct.part && k.shape.short(&a.master.size, limit) >= 0
}

// turnBlocker names the application whose larger ask has ended the turn of one of the ask's queues.
func (ex *explainer) turnBlocker(k *ask) *Blocker {
	for queue := k.acct.leaf(); queue != nil; queue = queue.parent {
		ahead, used := queue.endedBy, &queue.used.size
		if ahead == nil || ahead == k.app {
			continue
		}
		atMaximum := queueMaximum{ex.Scheduler}.blocker(k, queue, used, respectExclusivity)
		if atMaximum == nil {
			b := queue.blocker(AppAhead, NoSetting, resource.Memory, &k.shape.size, used, &queue.ceiling)
			b.Ahead = new(ahead.party())
			return b
		}
	}
	return nil
}

func (ex *explainer) partitionBlocker(code Code, k *ask, d int) *Blocker {
	p := k.acct.part
	b := k.acct.blocker(code, NoSetting, d, &k.shape.size, new(ex.root.accounts.in(p).allocated()), &p.calc.total)
	b.at, b.Never = ex.root.accounts.in(p), false
	return b
}

// roomBlocker says why no node takes an ask, or returns nil if one would.
func (ex *explainer) roomBlocker(k *ask) *Blocker {
	p := k.acct.part
	if p.firstFit(k.shape) != nil {
		return ex.choiceBlocker(k)
	}
	d := k.shape.short(new(ex.root.accounts.in(p).allocated()), &p.calc.total)
	if d >= 0 {
		return ex.fullBlocker(k, d)
	}
	code := Fragmented
	for _, h := range p.holds {
		if h.ask != k && k.shape.fits(new(h.node.free.Add(h.node.Held()))) {
			code = Reserved
			break
		}
	}
	for _, n := range p.closed {
		if k.shape.fits(&n.free) {
			code = NodesClosed
			break
		}
	}
	return ex.partitionBlocker(code, k, resource.Memory)
}

// choiceBlocker says why an ask declines all the nodes that have room for it.
func (ex *explainer) choiceBlocker(k *ask) *Blocker {
	n, laterMs := ex.placer.place(k)
	switch {
	case n != nil:
		return nil
	case laterMs != 0 && ex.placer.findRoom(k, k.acct.part, OffSwitch) != nil:
		b := ex.partitionBlocker(LocalityDelay, k, resource.Memory)
		b.Setting, b.UntilMs = SettingLocality, laterMs
		return b
	case k.isPinned() || len(k.app.blacklist) == 0:
		b := ex.partitionBlocker(LocalityOnly, k, resource.Memory)
		b.Never = k.strict && !ex.placer.namesLive(k, NodeLocal) && !ex.placer.namesLive(k, RackLocal)
		return b
	}
	return ex.partitionBlocker(Blacklisted, k, resource.Memory)
}

// fullBlocker says who has the room when a partition as a whole has too little left.
func (ex *explainer) fullBlocker(k *ask, d int) *Blocker {
	leaf, b := k.acct.leaf(), ex.partitionBlocker(ClusterFull, k, d)
	b.Never = k.excludedByMaster(&b.Limit)
	ahead := ex.appAhead(k)
	switch {
	case b.Never:
	case ex.traits.hasQueues && leaf.allocated()[d]+k.shape.size[d] <= ex.policy.currentShare(leaf)[d]:
		return ex.lentBlocker(k, d)
	case ahead != nil:
		b.Code, b.Ahead = AppAhead, new(ahead.party())
		if leaf.queue.cfg.Order == OrderFIFO && ex.traits.hasQueues {
			b.Setting = SettingOrder
		}
	}
	return b
}

// hasLentRoom reports whether an ask is within its leaf's share,
// and the free room does not cover what is left of that share.
func (ex *explainer) hasLentRoom(k *ask) bool {
	leaf := k.acct.leaf()
	unusedMB := ex.policy.currentShare(leaf)[resource.Memory] - leaf.allocated()[resource.Memory]
	return unusedMB >= k.shape.size[resource.Memory] && unusedMB > ex.unallocated(leaf.part)[resource.Memory]
}

func (ex *explainer) lentBlocker(k *ask, d int) *Blocker {
	leaf, b := k.acct.leaf(), ex.partitionBlocker(GuaranteeLent, k, d)
	b.Setting, b.Used, b.Limit = SettingPreemption, leaf.allocated(), ex.policy.currentShare(leaf)
	return b
}

// appAhead returns the application that is first in line in the ask's leaf, if that is another.
func (ex *explainer) appAhead(k *ask) *App {
	leaf := k.acct.leaf()
	search := picker{ex.Scheduler, leaf.part, respectExclusivity, filter{limit: noBound, room: noBound}}
	search.limit.load = leaf.loadLimit[respectExclusivity]
	first := search.nextApp(leaf, nil)
	own := ex.policy.appRank(k.app)
	if first == nil || !first.rank.before(&own) {
		return nil
	}
	return first.item.app
}

func (acct *account) blocker(code Code, setting Setting, d int, need, used, limit *resource.Vector) *Blocker {
	b := &Blocker{
		Code: code, Setting: setting, Partition: acct.part.name, Dimension: d, at: acct,
		Need: *need, Used: *used, Limit: *limit, Never: need[d] > limit[d],
	}
	switch {
	case acct.app != nil:
		b.Queue = acct.app.queue.path
	case acct.user != nil:
		b.Queue, b.User = acct.parent.queue.path, acct.user.name
	default:
		b.Queue = acct.queue.path
	}
	return b
}

// masterBlocker checks one more master against an AM limit, against which used is held already.
func (acct *account) masterBlocker(code Code, size, used *resource.Vector, most resource.Vector) *Blocker {
	for d := range acct.part.calc.dims {
		if used[d]+size[d] > most[d] {
			b := acct.blocker(code, SettingAMShare, d, size, used, &most)
			b.Never = false
			return b
		}
	}
	return nil
}
