package cluster

import (
	"maps"
	"slices"

	"github.com/clew-project/clew/internal/core/ids"
)

// Export returns the cluster's state. It changes nothing, and the result shares nothing mutable with the cluster,
// so another goroutine may take it over. It must be called between batches: after EndBatch, and before any input.
func (c *Cluster) Export() *State {
	if len(c.owed)+len(c.saving.dirty) > 0 || !c.out.isEmpty() {
		panic("cluster: exporting in the middle of a batch")
	}
	ex := exporter{c, make([]int32, len(c.slots))}
	state := &State{
		Scheduler: *c.sched.Export(), NodeLabels: c.Labels().Nodes, Totals: c.totals, Borrowing: c.borrowing,
		Nodes: make([]ExportedNode, len(c.nodeOrder)), Apps: make([]ExportedApp, len(c.appOrder)),
		Recovery: c.recovery.export(), LastWrite: c.saving.last,
		Slots: convert(c.slots, (*node).id), FreeSlots: slices.Clone(c.freeSlots),
		Finished: convert(c.finished, (*app).id), Inactive: convert(c.inactive, (*node).id),
		Suspects: convert(c.suspects, (*node).id), SuspectsReviewed: !c.suspectsStale,
	}
	for i, n := range c.nodeOrder {
		state.Nodes[i] = ex.node(n)
		if n.active {
			ex.positions[n.slot] = int32(i)
		}
	}
	for i, a := range c.appOrder {
		state.Apps[i] = ex.app(a)
	}
	due := slices.Clone(c.timers.heap)
	slices.SortFunc(due, func(a, b *timer) int { return a.due.compare(b.due) })
	state.Deadlines = convert(due, func(t *timer) Deadline { return Deadline{t.due.atMs, t.kind, t.app.id(), t.node.id()} })
	for _, w := range c.saving.waiting {
		if c.retains(w.app) {
			state.Unstored = append(state.Unstored, UnstoredApp{w.number, w.app.id()})
		}
	}
	return state
}

func (e *Effects) isEmpty() bool {
	writes := len(e.Writes.RemovedApps) + len(e.Writes.Nodes)
	return len(e.Launches)+len(e.Stops)+len(e.Probes)+len(e.Events)+writes == 0
}

// retains reports whether a record is still the one that its id stands for.
func (c *Cluster) retains(a *app) bool { return c.apps[a.id()] == a }

// id is zero for nil.
func (a *app) id() ids.App {
	if a == nil {
		return ids.App{}
	}
	return a.Submission.ID
}

// id is zero for nil.
func (n *node) id() ids.Node {
	if n == nil {
		return ids.Node{}
	}
	return n.info.ID
}

func (r *recovery) export() ExportedRecovery {
	var e ExportedRecovery
	for _, id := range slices.SortedFunc(maps.Keys(r.awaited), ids.Node.Compare) {
		e.Awaited = append(e.Awaited, NodeRecord{id, copyOf(r.awaited[id].Drain)})
	}
	for _, id := range slices.SortedFunc(maps.Keys(r.masters), ids.Node.Compare) {
		for _, t := range r.masters[id] {
			if !t.State.Final() {
				e.Masters = append(e.Masters, t.ID)
			}
		}
	}
	e.Held, e.Unsure = idsOfLive(r.held), idsOfLive(r.unsure)
	return e
}

func idsOfLive(apps []*app) (live []ids.App) {
	for _, a := range apps {
		if a.sched != nil {
			live = append(live, a.id())
		}
	}
	return live
}

type exporter struct {
	c         *Cluster
	positions []int32 // of the active nodes in State.Nodes, by slot
}

func (ex exporter) nodeSet(set nodeSet) (positions []int32) {
	for slot := range set.all() {
		positions = append(positions, ex.positions[slot])
	}
	return positions
}

func (ex exporter) node(n *node) ExportedNode {
	e := ExportedNode{
		Info: *n.info, State: n.state, Total: n.total, Label: n.label, OwnLabel: n.ownLabel, Health: n.health,
		Lending: n.lending, Borrowing: n.borrowing,
		Drain: copyOf(n.drain), ContainerUse: n.containerUse, NodeUse: n.nodeUse,
		Silent: n.silent, Rejoined: n.rejoined, Measures: n.measures,
		HeardMs: n.heardMs, ExcusedMs: n.excusedMs, RejoinedMs: n.rejoinedMs, ProbedMs: n.probedMs,
		HealthChangedMs: n.healthChangedMs, Change: n.change,
		ResponseID: n.responseID, Orders: *n.orders.clone(), LastReply: n.lastReply.clone(),
	}
	for _, s := range n.stopping {
		e.Stopping = append(e.Stopping, ExportedStop{
			Container: s.id(), Exit: s.completion.Exit, Diagnostics: s.completion.Diagnostics,
			IsTask: s.isTask, GiveUpMs: s.giveUpMs, Forgotten: !ex.c.retains(s.attempt.app),
		})
	}
	if n.suspected {
		e.Suspicion = n.suspicion.export()
	}
	if s := ex.c.strangers[n]; s != nil {
		e.Strangers = &ExportedStrangers{
			Running: s.running,
			Ended:   slices.SortedFunc(maps.Keys(s.ended), ids.Container.Compare),
			Apps:    slices.SortedFunc(maps.Keys(s.apps), ids.App.Compare),
		}
	}
	return e
}

func (s *suspicion) export() *ExportedSuspicion {
	return &ExportedSuspicion{
		Failures: convert(s.failures, func(f launchFailure) ExportedFailure {
			return ExportedFailure{f.app, f.atMs, f.exit, f.proven}
		}),
		Verdict: s.verdict.export(), Shelved: s.shelved.export(), Untold: s.untold,
		TrialRound: s.trial.round, TrialLeft: s.trial.left,
	}
}

func (v *verdict) export() ExportedVerdict {
	return ExportedVerdict{v.Trouble, v.exit, v.sinceMs, v.lengthMs}
}

func (ex exporter) app(a *app) ExportedApp {
	e := ExportedApp{
		AppRecord: a.clone(), State: a.state, Progress: a.progress, Logs: a.logs, Start: a.start,
		Sessions: convert(a.attempts, ex.session), Containers: exportContainers(a), DataOn: ex.nodeSet(a.ranOn),
		FailedOn:  a.failedOn.id(),
		Completed: convert(a.completed, ex.completion), Delivered: convert(a.delivered, ex.completion),
		Repeats: convert(a.repeats, ex.completion), DeliveredRepeats: convert(a.deliveredRepeats, ex.completion),
		Discarded:    convert(a.discarded, ex.completion),
		StoredAsOfMs: a.storedAsOfMs, EndUnstored: a.endUnstored, Write: a.write,
		MasterGrantedMs: a.backOff.grantedMs, FailuresInRow: a.backOff.failures,
	}
	e.Attempts = convert(a.attempts, func(t *attempt) AttemptRecord { return t.AttemptRecord })
	return e
}

func exportContainers(a *app) (list []ExportedContainer) {
	for k := range a.liveContainers {
		e := ExportedContainer{Phase: k.phase, Version: k.version, Cores: k.cores, Use: k.use, Estimate: k.estimate}
		if k.phase == Fetched {
			e.FetchedMs = k.fetchedMs
		}
		if e != (ExportedContainer{Phase: Running}) {
			e.ID = k.ID
			list = append(list, e)
		}
	}
	return list
}

// completion names no reporter that the cluster has forgotten. Such a node is never active again.
func (ex exporter) completion(k Completion) ExportedCompletion {
	e := ExportedCompletion{Seq: k.Seq, Attempt: k.Attempt, Exit: k.Exit, Diagnostics: k.Diagnostics}
	if k.reporter != nil && ex.c.nodes[k.reporter.id()] == k.reporter {
		e.Reporter = k.reporter.id()
	}
	return e
}

// session leaves out the containers that have ended, which a reply would pass over.
func (ex exporter) session(t *attempt) ExportedSession {
	e := ExportedSession{
		Attempt: t.ID.Seq, Registered: t.registered, ResponseID: t.responseID, LastSeq: t.lastSeq,
		LastReply: t.lastReply.cloneFor(nil), TokensFor: ex.nodeSet(t.tokens), SeenNodes: t.seenNodes,
		Unfetched: idsOfUnended(slices.Collect(t.unfetchedContainers)), Inherited: idsOfUnended(t.inherited),
		Released:     slices.SortedFunc(maps.Keys(t.released), ids.Container.Compare),
		EndsPassedOn: slices.Sorted(maps.Keys(t.endsPassedOn)),
		Recovered:    t.recovered, Unstarted: t.unstarted, Unanswered: t.unanswered,
		AwaitsStops: t.awaitsStops, Unlocalised: t.unlocalised,
	}
	for _, notice := range t.resized {
		if notice.container.phase != ended {
			e.Resized = append(e.Resized, ExportedResize{notice.container.ID, notice.grown})
		}
	}
	return e
}

func idsOfUnended(containers []*container) (list []ids.Container) {
	for _, k := range containers {
		if k.phase != ended {
			list = append(list, k.ID)
		}
	}
	return list
}
