package scheduler

import (
	"cmp"
	"maps"
	"slices"

	"github.com/clew-project/clew/internal/core/ids"
)

func (s *Scheduler) isMidBatch() bool {
	return s.stale || len(s.placer.freedIn)+len(s.indexer.dirtyApps)+len(s.indexer.dirtyAccounts) > 0
}

// Export returns the scheduler's state, and changes nothing. It must follow Refresh, with no input in between.
// The result shares nothing with the scheduler but the immutable settings in ExportedQueue.Kept.
func (s *Scheduler) Export() *State {
	if s.isMidBatch() {
		panic("scheduler: exporting in the middle of a batch")
	}
	state := s.exportOutline((*ask).export)
	state.Agenda = s.exportAgenda()
	for i, n := range s.nodes {
		for _, c := range n.containers {
			if !c.Extra {
				c.shape.addTo(&state.Nodes[i].Unlisted, -1)
			}
		}
	}
	for i, a := range s.allApps() {
		state.Apps[i].Containers = a.exportContainers()
	}
	return state
}

// allApps lists the applications in the order in which a State has them.
func (s *Scheduler) allApps() []*App {
	apps := make([]*App, 0, s.root.appCount)
	for q := range s.Queues() {
		apps = append(apps, q.apps...)
	}
	return apps
}

// exportOutline returns the state without its agenda and its containers, which count as Unlisted on their nodes.
func (s *Scheduler) exportOutline(exportAsk func(*ask) ExportedAsk) *State {
	state := &State{
		NowMs: s.nowMs, Paused: s.paused, GraceUntilMs: s.graceUntilMs,
		LastSeq: s.seq, LastRecordID: s.preemption.lastID,
		Nodes: s.exportNodes(), Starved: s.exportStarved(),
		Apps: make([]ExportedApp, 0, s.root.appCount), Jobs: s.forecaster.exportJobs(), Observation: s.observer.seen,
	}
	for _, p := range s.partitions {
		if p != s.home {
			state.Partitions = append(state.Partitions, ExportedPartition{Label{p.name, p.exclusive}, p.removed})
		}
		for _, h := range p.holds {
			state.Holds = append(state.Holds, h.export())
		}
	}
	for q := range s.Queues() {
		state.Queues = append(state.Queues, s.exportQueue(q))
		for _, a := range q.apps {
			state.Apps = append(state.Apps, a.export(exportAsk))
		}
	}
	for _, open := range s.preemption.shortages {
		record := open.record
		record.Victims = slices.Clone(record.Victims)
		state.Shortages = append(state.Shortages, ExportedShortage{record, open.acct.app.removed})
	}
	return state
}

func (s *Scheduler) exportNodes() []ExportedNode {
	nodes := make([]ExportedNode, len(s.nodes))
	for i, n := range s.nodes {
		nodes[i] = ExportedNode{NodeSpec: n.spec, Closed: !n.open, Allowance: n.allowance, Turn: n.turn}
		nodes[i].Offer, nodes[i].Unlisted = n.exportOffer(), n.Allocated()
	}
	for _, at := range s.placer.places {
		for i, n := range at.nodes {
			if n.host == at {
				nodes[n.position].InHost = i
			} else {
				nodes[n.position].InRack = i
			}
		}
	}
	return nodes
}

func (s *Scheduler) exportQueue(q *Queue) ExportedQueue {
	e := ExportedQueue{
		Path: q.path, Dynamic: q.dynamic, Leaf: q.leaf, IdleMs: q.idleMs, UsersAtArrival: q.usersAtArrival,
	}
	if q.dynamic && s.cfg.dynamicQueue(q.path, q.leaf) == nil {
		e.Kept = q.cfg
	}
	for _, name := range slices.Sorted(maps.Keys(q.users)) {
		e.Users = append(e.Users, ExportedUser{name, q.users[name].accounts.partitionNames()})
	}
	for acct := range q.accounts.all {
		pace := &acct.pace
		e.Accounts = append(e.Accounts, ExportedAccount{
			Partition: acct.part.name, AMReach: acct.am.reach, AMBase: acct.am.base, AMUsers: acct.am.users,
			LoadLimit: acct.loadLimit,
			Pace:      ExportedPace{pace.untilMs, pace.credits, pace.window, pace.yieldsUntilMs, pace.timerMs},
		})
	}
	return e
}

func (list accounts) partitionNames() (names []string) {
	for acct := range list.all {
		names = append(names, acct.part.name)
	}
	return names
}

func (a *App) export(exportAsk func(*ask) ExportedAsk) ExportedApp {
	m, w := &a.master, &a.waits
	e := ExportedApp{
		AppSpec: a.spec, Stage: Stage(a.stage), Seq: a.seq, Partitions: a.accounts.partitionNames(),
		Master:    ExportedMaster{Size: m.size, Managed: m.managed, Waiting: m.waiting, Charged: m.charged},
		Blacklist: slices.Sorted(maps.Keys(a.blacklist)),
		Wait:      Wait{w.times, w.class, w.sinceMs, w.beganMs},
		Starting:  w.starting, WaitHeld: w.held, WaitListed: w.listed,
		OverdueAtMs: w.overdueAtMs, BackOffEndMs: w.backOffEndMs, Likes: a.likes.export(),
	}
	if m.part != nil {
		e.Master.Partition = m.part.name
	}
	if a.stage == nonRunnable && a.waitsFor.queue != nil {
		e.WaitsFor = a.waitsFor.queue.path
	}
	for _, k := range a.asks {
		e.Asks = append(e.Asks, exportAsk(k))
	}
	slices.SortFunc(e.Asks, func(j, k ExportedAsk) int {
		return cmp.Or(
			cmp.Compare(j.Priority, k.Priority), cmp.Compare(j.RequestID, k.RequestID),
			cmp.Compare(j.Grows, k.Grows), cmp.Compare(count(j.AM), count(k.AM)),
		)
	})
	return e
}

func (a *App) exportContainers() []ExportedContainer {
	list := make([]ExportedContainer, len(a.containers))
	for i, c := range a.containers {
		list[i] = c.export()
	}
	for i, c := range a.marked {
		list[c.inApp].InWarnings = int32(i)
	}
	return list
}

func (c *Container) export() ExportedContainer {
	return ExportedContainer{
		ID: c.ID, Node: c.Node.spec.ID, Locality: c.Locality,
		ContainerSpec: ContainerSpec{c.shape.size, c.RequestID, c.StartMs, c.Priority, c.AM, c.Extra},
		Strict:        c.strict, Growing: c.growing, AskedIn: c.askedIn.name, InNode: c.inNode, Expected: c.expected,
	}
}

func (k *ask) ref() AskRef {
	id := AskID{Priority: k.priority, RequestID: k.requestID, AM: k.am}
	if k.grows != nil {
		id.Grows = k.grows.inApp + 1
	}
	return AskRef{k.app.spec.ID, id}
}

// isDropped reports whether an ask's application has let go of it. It may have another of the same key by now.
func (k *ask) isDropped() bool { return k.app.asks[k.askKey] != k }

func (k *ask) export() ExportedAsk {
	e := k.exportTotal()
	for _, rows := range k.rows {
		for _, r := range rows {
			e.Rows = append(e.Rows, ExportedRow{r.name, r.count, r.strict, r.watch.export()})
		}
	}
	return e
}

func (k *ask) exportTotal() ExportedAsk {
	e := ExportedAsk{
		AskID: k.ref().AskID, Count: k.count, Cursor: k.cursor,
		Asleep: k.asleep, DelayedUntilMs: k.delayedUntilMs, TimerMs: k.timerMs, Watch: k.ownWatch.export(),
	}
	if k.count > 0 {
		e.Size, e.Partition, e.Strict = k.shape.size, k.acct.part.name, k.strict
		e.Seq, e.SinceMs = k.seq, k.sinceMs
	}
	if k.declinedAtMs != never {
		e.Declined, e.DeclinedAtMs = true, k.declinedAtMs
	}
	return e
}

func (w *watch) export() ExportedWatch {
	if w.line == nil {
		return ExportedWatch{}
	}
	e := ExportedWatch{Linked: true, Waiting: w.waiting, Lead: int32(slices.Index(w.ask.leads, w.line) + 1)}
	if w.waiting {
		e.InPlace = w.line.position
	}
	return e
}

func (h *hold) export() ExportedHold {
	e := ExportedHold{Ask: h.ask.ref(), Node: h.node.spec.ID}
	if h.plan != nil {
		e.Preempts, e.Reason, e.KillAtMs = true, h.plan.reason, h.plan.killAtMs
		for _, c := range h.plan.victims {
			e.Victims = append(e.Victims, ContainerRef{c.App.spec.ID, c.inApp})
		}
	}
	return e
}

// exportStarved leaves out the parties that have been removed, since no round looks them up again.
func (s *Scheduler) exportStarved() (list []Starvation) {
	for clock, sinceMs := range s.preemption.starved {
		e := Starvation{MinShare: clock.minShare, SinceMs: sinceMs}
		switch party := clock.party; {
		case party.app != nil && !party.app.removed:
			e.App = party.app.spec.ID
		case party.app == nil && !party.queue.removed:
			e.Queue = party.queue.path
		default:
			continue
		}
		list = append(list, e)
	}
	slices.SortFunc(list, func(a, b Starvation) int {
		return cmp.Or(cmp.Compare(a.Queue, b.Queue), a.App.Compare(b.App), count(a.MinShare)-count(b.MinShare))
	})
	return list
}

func (acct *account) ref() AccountRef { return AccountRef{acct.queue.path, acct.part.name} }

// exportAgenda leaves out the work for what has been removed, where that work would come to nothing.
func (s *Scheduler) exportAgenda() *Agenda {
	agenda := &Agenda{
		Due: s.due, KillsDue: s.preemption.killsDue, SweepAtMs: s.sweepAtMs, RoundAtMs: s.preemption.nextRoundMs,
		AMReviews: pathsOf(s.admission.reviews), AMWatches: pathsOf(s.admission.watched),
		Warned: idsOf(s.decisions.Warned), Unclassified: idsOf(s.waits.fresh), Episodes: s.exportEpisodes(),
		ClassifyPerSweep: s.waits.perSweep, ClassifySaved: s.waits.saved,
	}
	for _, a := range s.waits.waiting {
		if a.removed {
			agenda.ClassifySaved-- // the next sweep would have had to pay for it
		}
	}
	for _, t := range slices.SortedFunc(slices.Values(s.timers), compareTimers) {
		agenda.Deadlines = append(agenda.Deadlines, t.export())
	}
	for _, p := range s.partitions {
		if p.redeemDue {
			agenda.RedeemIn = append(agenda.RedeemIn, p.name)
		}
		for _, leaf := range p.paced {
			agenda.Parked = append(agenda.Parked, leaf.ref())
		}
	}
	for _, acct := range s.ended {
		if !acct.queue.removed {
			agenda.EndedTurns = append(agenda.EndedTurns, EndedTurn{acct.ref(), acct.endedBy.party()})
		}
	}
	for _, k := range s.holds.unreserved {
		if !k.isDropped() {
			agenda.Unreserved = append(agenda.Unreserved, k.ref())
		}
	}
	return agenda
}

func pathsOf(queues []*Queue) (paths []string) {
	for _, q := range queues {
		if !q.removed {
			paths = append(paths, q.path)
		}
	}
	return paths
}

func idsOf(apps []*App) (list []ids.App) {
	for _, a := range apps {
		if !a.removed {
			list = append(list, a.spec.ID)
		}
	}
	return list
}

// export keeps the time of a timer whose object is gone, because even a pass that fires nothing can decide something.
func (t *timer) export() Deadline {
	d := Deadline{AtMs: t.atMs, Kind: t.kind}
	switch {
	case t.ask != nil && !t.ask.isDropped():
		d.Ask = t.ask.ref()
	case t.app != nil && !t.app.removed:
		d.Ask.App = t.app.spec.ID
	case t.leaf != nil && !t.leaf.queue.removed:
		d.Account = t.leaf.ref()
	case t.queue != nil && !t.queue.removed:
		d.Account.Queue = t.queue.path
	case t.kind != killTimer:
		d.Kind = lapsedTimer
	}
	return d
}

// exportEpisodes lists the watched leaves first, in the order in which they will be looked at.
func (s *Scheduler) exportEpisodes() (list []ExportedEpisode) {
	add := func(leaf *account) {
		e := &leaf.episode
		list = append(list, ExportedEpisode{leaf.ref(), e.sinceMs, e.watched, e.resumed, leaf.queue.removed})
	}
	for _, leaf := range s.waits.leaves {
		add(leaf)
	}
	for q := range s.Queues() {
		for leaf := range q.accounts.all {
			if !leaf.episode.watched && leaf.episode.sinceMs != 0 {
				add(leaf)
			}
		}
	}
	return list
}
