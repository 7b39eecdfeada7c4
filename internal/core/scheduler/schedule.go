package scheduler

// maxSteps bounds the work of one pass by count, which keeps the caller responsive and a replay exact.
const maxSteps = 4096

// Schedule makes every grant that the inputs so far allow, in policy order, up to a bound on its work.
// The result is valid until the next call.
func (s *Scheduler) Schedule() *Decisions {
	if s.NextDeadlineMs() <= s.nowMs {
		s.pass()
	}
	switch {
	case s.due || s.paused: // regular grants come first
	case s.cfg.Reclaim.Mode == ReclaimOn:
		s.lender.lendAll()
	case s.cfg.Reclaim.Mode == ReclaimObserve:
		s.observer.survey()
	}
	for _, a := range s.decisions.Warned {
		a.warned = false
	}
	s.delivered.reset()
	s.decisions, s.delivered = s.delivered, s.decisions
	return &s.delivered
}

func (s *Scheduler) pass() {
	sweep := s.sweepAtMs <= s.nowMs
	s.fireTimers()
	s.resumeTurns()
	s.refresh()
	s.admission.admit()
	if sweep {
		s.sweepAtMs = never
		s.holds.reopenReservations()
	}
	s.due = false
	if !s.paused {
		s.grantAll()
		s.preemption.preempt()
	} else {
		s.preemption.nextRoundMs = never
	}
	s.lender.keepMaximums()
	s.refresh()
	s.admission.endPass()
	s.waits.classifyWaits(sweep)
	s.waits.updateEpisodes()
}

func (s *Scheduler) grantAll() {
	for _, p := range s.partitions {
		s.holds.redeemHolds(p)
	}
	s.admission.admit() // room that holds gave up may have raised Fair's AM limit
	budget := maxSteps
	// A grant in one partition can make a user inactive, and so raise the user limit in another.
	for again := true; again; {
		before := budget
		for _, p := range s.partitions {
			budget = s.serve(p, respectExclusivity, budget)
		}
		for _, p := range s.shared {
			budget = s.serve(p, ignoreExclusivity, budget)
		}
		again = budget < before && len(s.partitions) > 1
	}
	s.due = s.due || budget == 0
}

// serve takes steps in one mode until none is left or the budget is spent, and returns the rest of the budget.
func (s *Scheduler) serve(p *partition, mode schedulingMode, budget int) int {
	for ; budget > 0; budget-- {
		s.refresh()
		next := s.pick(p, mode)
		if s.observe != nil {
			s.observe(p, mode, next)
		}
		if next.action == actNone {
			break
		}
		if next.ask.isClaim() {
			next = s.lender.masterFirst(next)
		}
		s.take(next)
	}
	return budget
}

func (s *Scheduler) take(next step) {
	k := next.ask
	switch next.action {
	case actGrant:
		s.grant(k, next.node)
	case actReserve:
		if !s.holds.reserveNode(k) {
			s.holds.giveUpReserving(k)
		}
	case actSleep:
		if next.untilMs != 0 {
			k.declinedAtMs = min(k.declinedAtMs, s.nowMs)
		} else if k.isPinned() && !k.isClaim() && k.mayReserve(respectExclusivity) && k.acct.part.canReserve() {
			// Without a reservation, smaller containers would keep its nodes full.
			reserved := s.holds.reserveNode(k)
			if reserved {
				return
			}
		}
		s.sleepers.sleep(k, next.untilMs)
	case actPace:
		s.pacer.parkForPace(next.queue)
	case actEndTurn:
		next.queue.endedBy = k.app
		s.ended = append(s.ended, next.queue)
		s.indexer.touch(next.queue)
	}
}

func (s *Scheduler) resumeTurns() {
	for _, queue := range s.ended {
		queue.endedBy = nil
		s.indexer.touch(queue)
	}
	s.ended = truncate(s.ended)
}

func (k *ask) newContainer(n *Node, level Level, nowMs int64) Container {
	return Container{
		App: k.app, Node: n, RequestID: k.requestID, StartMs: nowMs, Priority: k.priority, Locality: level, AM: k.am,
		strict: k.strict, shape: k.shape, askedIn: k.acct.part,
	}
}

// grant gives an ask one container on a node, the larger size that it wanted, or the room for its extra container.
func (s *Scheduler) grant(k *ask, n *Node) {
	a, isNew := k.app, k.grows == nil
	level, _ := k.accepts(n)
	// If this makes a hold needless, the room that it frees calls for another pass.
	s.due = s.due || int(k.count) == len(k.holds)
	s.setCount(k, k.count-1)
	c := k.grows
	switch {
	case k.isClaim():
		s.lender.promote(c)
	case c != nil:
		c.growing = false
		s.reshape(c, s.shapeOf(c.shape.size.Add(k.shape.size)))
		s.decisions.Grown = append(s.decisions.Grown, c)
	default:
		c = s.NewContainer()
		*c = k.newContainer(n, level, s.nowMs)
		s.book(c)
		s.pacer.chargePace(c.acct.leaf(), k.shape)
		s.decisions.Granted = append(s.decisions.Granted, c)
	}
	if s.root.accounts.in(n.part).loans().extra.count > 0 {
		s.lender.noteRegularGrant(c.acct)
	}
	if level != OffSwitch {
		s.placer.noteLocalGrant(k, n, level)
	}
	if k.am {
		s.dropAsk(k)
		s.admission.masterGranted(a)
		s.lender.claimAll(a)
	}
	a.forgetIfEmpty(k)
	if isNew {
		s.useAllowance(n)
	}
	s.admission.noteGrant(a.queue)
	s.sweepSoon()
}
