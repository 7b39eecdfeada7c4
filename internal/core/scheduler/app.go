package scheduler

import (
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
)

// AppSpec describes an application whose queue has been chosen and whose submitter has been authorised.
type AppSpec struct {
	ID    ids.App
	User  string
	Queue string // a leaf's full path
	// Priority orders applications in a Capacity leaf, the highest first.
	Priority int32
	// Costly asks preemption to take this application's containers last.
	Costly bool
	// Recovered marks one that was accepted before a restart, so a stopped or full queue takes it back.
	Recovered bool
	// Type is its framework, and NoLending keeps it off lent memory. Those of one Job, if that is set, are expected to use
	// their memory alike.
	Type, Job string
	NoLending bool
}

// stage is how far an application's current attempt has come.
type stage uint8

const (
	noAttempt   stage = iota
	nonRunnable       // waits for a limit on running applications
	unadmitted        // waits for Capacity's AM limit
	admitted
)

// App is an application in a queue. It lasts across attempts.
type App struct {
	spec     AppSpec
	seq      int64
	queue    *Queue
	user     *user
	position int32 // in queue.apps
	accounts accounts

	dirty, removed bool
	asking         bool // has an outstanding ask, as of the last reindex
	stage          stage
	waitsFor       *runningLimit // where it waits while non-runnable
	master         master

	asks       map[askKey]*ask
	rowCount   int
	blacklist  map[string]bool
	containers []*Container
	waits      appWaits
	warned     bool // listed in Decisions.Warned
	marked     []*Container

	extras     int32 // how many of its containers are extra ones
	inJob      int32
	job        *job
	likes      likes
	loansDirty bool
}

// master is what an attempt's ApplicationMaster counts for against the AM limit.
type master struct {
	size    resource.Vector
	part    *partition
	managed bool
	waiting bool // for its container
	charged bool
}

// Spec returns the application's description, with its current queue and priority.
func (a *App) Spec() AppSpec { return a.spec }

// Queue returns the application's leaf.
func (a *App) Queue() *Queue { return a.queue }

// Containers returns the application's containers. The slice is the scheduler's own, and changes with each release.
func (a *App) Containers() []*Container { return a.containers }

// Allocated returns what the application's regular containers hold.
func (a *App) Allocated() resource.Vector { return a.accounts.sum((*account).allocated) }

// Pending returns what the application has asked for and not got.
func (a *App) Pending() resource.Vector { return a.accounts.sum((*account).asked) }

// Reserved returns the room held for the application's asks.
func (a *App) Reserved() resource.Vector { return a.accounts.sum((*account).reserved) }

// Admitted reports whether the current attempt has passed the limits on running applications and Capacity's AM limit.
func (a *App) Admitted() bool { return a.stage == admitted }

// account returns the application's account in p, opening it and its user's on first use.
func (a *App) account(p *partition) *account {
	acct := a.accounts.in(p)
	if acct != nil {
		return acct
	}
	acct = a.accounts.set(newAccount(a.userAccount(p), p))
	acct.app = a
	return acct
}

func (a *App) userAccount(p *partition) *account {
	acct := a.user.accounts.in(p)
	if acct == nil {
		acct = a.user.accounts.set(newAccount(a.queue.accounts.in(p), p))
		acct.user = &userAccount{user: a.user}
	}
	return acct
}

// Submit puts an application in its queue, creating the queue if the configuration allows that.
func (s *Scheduler) Submit(spec AppSpec) (*App, error) {
	if !spec.Recovered {
		if err := s.policy.checkClusterAccepts(); err != nil {
			return nil, err
		}
	}
	q, err := s.tree.ensureQueue(spec.Queue, true)
	if err == nil && !spec.Recovered {
		err = s.checkAccepts(q, spec.User)
	}
	if err != nil {
		return nil, err
	}
	a := &App{spec: spec, seq: s.nextSeq()}
	s.join(a, q)
	s.forecaster.joinJob(a)
	return a, nil
}

func (s *Scheduler) checkAccepts(q *Queue, userName string) error {
	for at := range q.upward {
		if at.cfg.Stopped {
			return refuse(QueueRefused, "queue %s is STOPPED and accepts no applications", at.path)
		}
	}
	return s.policy.checkLeafAccepts(q, userName)
}

// join enters an application, with whatever it holds and asks for, in a leaf's books.
func (s *Scheduler) join(a *App, q *Queue) {
	a.queue, a.spec.Queue, a.position = q, q.path, int32(len(q.apps))
	q.apps = append(q.apps, a)
	a.user = s.userIn(q, a.spec.User)
	a.user.apps++
	for acct := range a.accounts.all {
		acct.parent = a.userAccount(acct.part)
		s.carry(acct, 1)
	}
	s.lender.touchApp(a)
	s.countApp(q, 1)
}

// leaveQueue undoes join.
func (s *Scheduler) leaveQueue(a *App) {
	q, u := a.queue, a.user
	// Clear its dirty mark first. The reindex below would otherwise count it as asking again, for the user it leaves.
	s.indexer.reindex()
	s.setAsking(a, false)
	for acct := range a.accounts.all {
		for mode := range modeCount {
			s.indexer.indexOwner(acct).ready[mode].remove(&acct.entries[mode])
		}
		s.carry(acct, -1)
	}
	s.lender.unindexApp(a)
	q.apps = swapOut(q.apps, a, func(b *App) *int32 { return &b.position })
	u.apps--
	if u.apps == 0 {
		delete(q.users, u.name)
	}
	// A user's entry is keyed by its best application, which must not come back under another user entry.
	s.indexer.reindex()
	s.countApp(q, -1)
}

// carry adds an application's totals to the accounts above it, or takes them away.
func (s *Scheduler) carry(acct *account, sign int64) {
	s.indexer.touch(acct.parent)
	for above := acct.parent; above != nil; above = above.parent {
		above.used.addTimes(&acct.used, sign)
		above.held.addTimes(&acct.held, sign)
		above.pending.addTimes(&acct.pending, sign)
		if acct.lending != nil {
			above.openLoans().extra.addTimes(&acct.lending.extra, sign)
			above.lending.claims.addTimes(&acct.lending.claims, sign)
		}
	}
}

func (s *Scheduler) countApp(q *Queue, delta int) {
	for at := range q.upward {
		at.appCount += delta
	}
	if q.parent.cfg.ManagedParent && q.appCount == max(delta, 0) {
		s.invalidate()
	}
	s.tree.removeWhenIdle(q)
	s.changed()
}

// RemoveApp forgets an application whose containers have been released.
func (s *Scheduler) RemoveApp(a *App) {
	if len(a.containers) > 0 {
		panic("scheduler: removing an application that has containers")
	}
	s.EndAttempt(a)
	a.removed = true
	s.forecaster.leaveJob(a)
	s.leaveQueue(a)
}

// StartAttempt begins an attempt whose master needs a container as the rows of am describe.
// An unmanaged master has none.
func (s *Scheduler) StartAttempt(a *App, am []Request) error {
	s.EndAttempt(a)
	a.master = master{size: s.cfg.MinAllocation, part: s.home}
	if len(am) > 0 {
		k, err := s.askForMaster(a, am)
		if err != nil {
			return err
		}
		a.master = master{size: k.shape.size, part: k.acct.part, managed: true, waiting: true}
		s.waits.limitWait(a)
	}
	s.admission.tryToRun(a)
	s.lender.claimAll(a)
	return nil
}

// BackOff notes that an application between attempts waits for the time at which the caller starts the next.
func (s *Scheduler) BackOff(a *App, untilMs int64) {
	a.waits.backOffEndMs = untilMs
	s.waits.setWaitClass(a, Starting)
}

// ResumeAttempt continues, after a restart, an attempt whose master already runs. No limit holds it back.
// The size of an unmanaged master is zero.
func (s *Scheduler) ResumeAttempt(a *App, amSize resource.Vector, label string) {
	s.EndAttempt(a)
	a.master = master{size: amSize, part: s.partition(label), managed: !amSize.IsZero()}
	if a.master.part == nil {
		a.master.part = s.home
	}
	if s.traits.admitsMasters {
		a.master.size = amSize.Max(s.cfg.MinAllocation)
	}
	s.admission.setStage(a, admitted)
	s.admission.chargeMaster(a, true)
	s.lender.claimAll(a)
}

// EndAttempt drops the attempt's asks, blacklist and admission. Its containers stay until they are released.
func (s *Scheduler) EndAttempt(a *App) {
	if a.waits.backOffEndMs != 0 {
		a.waits.backOffEndMs = 0
		s.waits.setWaitClass(a, NotWaiting)
	}
	if a.stage == noAttempt {
		return
	}
	s.CancelAsks(a)
	s.admission.chargeMaster(a, false)
	s.admission.setStage(a, noAttempt)
	a.master.waiting, a.waits.starting, a.waits.overdueAtMs = false, false, 0
	s.waits.setWaitClass(a, NotWaiting)
	s.admission.runWaiting(s.admission.runningLimitsOf(a))
}

// Move puts an application, with its containers and asks, in another leaf.
func (s *Scheduler) Move(a *App, path string) error {
	from, to := a.queue, s.tree.queues[path]
	switch {
	case !s.traits.hasQueues:
		return refuse(QueueRefused, "the FIFO scheduler has one queue, so applications cannot move")
	case to == nil || !to.leaf:
		return refuse(QueueRefused, "%s is not a leaf queue", path)
	case to == from:
		return nil
	}
	if err := s.checkMove(a, to); err != nil {
		return err
	}
	was, charged, limits := a.stage, a.master.charged, s.admission.runningLimitsOf(a)
	for acct := range a.accounts.all {
		for _, k := range acct.asks {
			s.holds.dropHolds(&k.holds, 0)
		}
	}
	for len(a.marked) > 0 {
		s.holds.dropHold(a.marked[0].markedBy)
	}
	s.admission.chargeMaster(a, false)
	s.admission.setStage(a, noAttempt)
	s.leaveQueue(a)
	s.join(a, to)
	if was == admitted && !a.master.waiting {
		s.admission.setStage(a, admitted)
		s.admission.chargeMaster(a, charged)
	} else if was != noAttempt {
		s.admission.tryToRun(a)
	}
	s.admission.runWaiting(limits)
	return nil
}

func (s *Scheduler) checkMove(a *App, to *Queue) error {
	s.refresh()
	if err := s.checkAccepts(to, a.spec.User); err != nil {
		return err
	}
	for acct := range a.accounts.all {
		if acct.unmet() > 0 && !to.mayUse(acct.part.name) {
			return refuse(InvalidLabel, "queue %s may not use node label %q, which the application asks for",
				to.path, acct.part.name)
		}
	}
	return s.policy.checkMove(a, to)
}

func (q *Queue) isWithin(ancestor *Queue) bool {
	for q != nil && q != ancestor {
		q = q.parent
	}
	return q != nil
}

// SetPriority changes an application's priority.
func (s *Scheduler) SetPriority(a *App, priority int32) {
	a.spec.Priority = priority
	q := a.queue
	if a.stage == unadmitted {
		q.unadmitted = insertSorted(without(q.unadmitted, a), a, compareAdmission)
	}
	s.indexer.touchApp(a)
	s.changed()
}
