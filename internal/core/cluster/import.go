package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// Import builds a cluster from a state, or says what is wrong with it. It changes nothing in the state and keeps
// nothing mutable of it, so one state can start many clusters, also at the same time.
//
// With the configuration that the state was exported under, the cluster answers and decides just as the exported one
// does. To try other queues, import first and then call Configure.
func Import(config Config, queues *scheduler.Config, state *State) (*Cluster, error) {
	im := &importer{New(config, queues, state.Scheduler.NowMs), state}
	for _, step := range []func() error{
		im.addNodes, im.restoreNodeLists, im.addApps, im.importScheduler, im.restoreApps, im.restoreFinished,
		im.restoreStops, im.restoreRecovery, im.restoreWrites, im.restoreDeadlines, im.checkWaitsEnd,
	} {
		if err := step(); err != nil {
			return nil, fmt.Errorf("cannot import the cluster's state: %w", err)
		}
	}
	return im.Cluster, nil
}

type importer struct {
	*Cluster
	state *State
}

func (im *importer) knownNode(id ids.Node) (*node, error) {
	if n := im.nodes[id]; n != nil {
		return n, nil
	}
	return nil, fmt.Errorf("node %s is unknown", id)
}

func (im *importer) knownApp(id ids.App) (*app, error) {
	if a := im.apps[id]; a != nil {
		return a, nil
	}
	return nil, fmt.Errorf("%s is unknown", id)
}

func (im *importer) liveApp(id ids.App) (*app, error) {
	if a := im.apps[id]; a != nil && a.sched != nil {
		return a, nil
	}
	return nil, fmt.Errorf("%s is not live", id)
}

// resolve returns the records that a list names.
func resolve[K, V any](keys []K, find func(K) (V, error)) (found []V, err error) {
	for _, key := range keys {
		record, err := find(key)
		if err != nil {
			return nil, err
		}
		found = append(found, record)
	}
	return found, nil
}

// inOrder returns the records of all that belong to a list: first those that order names, and then the others.
func inOrder[K comparable, V any](all []V, id func(V) K, belongs func(V) bool, order []K) ([]V, error) {
	left := map[K]V{}
	for _, record := range all {
		if belongs(record) {
			left[id(record)] = record
		}
	}
	list := make([]V, 0, len(left))
	for _, key := range order {
		record, ok := left[key]
		if !ok {
			return nil, fmt.Errorf("%v is listed twice, or does not belong there", key)
		}
		list = append(list, record)
		delete(left, key)
	}
	for _, record := range all {
		if _, ok := left[id(record)]; ok {
			list = append(list, record)
		}
	}
	return list, nil
}

func (im *importer) addNodes() error {
	for i := range im.state.Nodes {
		e := &im.state.Nodes[i]
		if err := im.addNode(e); err != nil {
			return fmt.Errorf("node %s: %w", e.Info.ID, err)
		}
	}
	for _, label := range im.state.NodeLabels {
		im.labels[label.Node] = label.Label
	}
	return nil
}

func (im *importer) addNode(e *ExportedNode) error {
	hasLeft := e.State == NodeDecommissioned || e.State == NodeLost || e.State == NodeShutdown
	switch {
	case e.Info.ID.Host == "" || im.nodes[e.Info.ID] != nil:
		return errors.New("it has no host, or is listed twice")
	case !e.State.Active() && !hasLeft:
		return fmt.Errorf("%q is not a state", e.State)
	case (e.Drain != nil) != (e.State == NodeDecommissioning):
		return errors.New("a drain and the state DECOMMISSIONING go together")
	case hasLeft && (e.Suspicion != nil || e.Strangers != nil || len(e.Stopping) > 0):
		return errors.New("it has left, and is still watched")
	}
	n := im.newNode(new(e.Info))
	im.recountNode(n, e.State)
	im.setNodeUse(n, e.ContainerUse, e.NodeUse)
	n.total, n.drain = e.Total, copyOf(e.Drain)
	n.label, n.ownLabel, n.health = e.Label, e.OwnLabel, e.Health
	n.lending, n.borrowing = e.Lending, e.Borrowing
	n.silent, n.rejoined = e.Silent, e.Rejoined
	n.measures = e.Measures
	n.heardMs, n.excusedMs, n.rejoinedMs = e.HeardMs, e.ExcusedMs, e.RejoinedMs
	n.probedMs, n.healthChangedMs, n.change = e.ProbedMs, e.HealthChangedMs, e.Change
	n.responseID, n.orders, n.lastReply = e.ResponseID, *e.Orders.clone(), e.LastReply.clone()
	if e.Suspicion != nil {
		n.suspected = true
		n.suspicion.restore(e.Suspicion)
	}
	if e.Strangers != nil {
		n.strangers = e.Strangers.Running
		im.strangers[n] = &strangers{e.Strangers.Running, setOf(e.Strangers.Ended), setOf(e.Strangers.Apps)}
	}
	return nil
}

func setOf[T comparable](list []T) map[T]bool {
	set := make(map[T]bool, len(list))
	for _, item := range list {
		set[item] = true
	}
	return set
}

func (s *suspicion) restore(e *ExportedSuspicion) {
	s.failures = convert(e.Failures, func(f ExportedFailure) launchFailure {
		return launchFailure{f.App, f.AtMs, f.Exit, f.Proven}
	})
	s.verdict, s.shelved, s.untold = e.Verdict.restored(), e.Shelved.restored(), e.Untold
	s.trial = trial{e.TrialRound, e.TrialLeft}
}

func (e *ExportedVerdict) restored() verdict {
	return verdict{e.Trouble, e.Exit, e.SinceMs, e.LengthMs}
}

func (im *importer) restoreNodeLists() (err error) {
	if err := im.restoreSlots(); err != nil {
		return fmt.Errorf("the slots: %w", err)
	}
	hasLeft := func(n *node) bool { return !n.active }
	im.inactive, err = inOrder(im.nodeOrder, (*node).id, hasLeft, im.state.Inactive)
	if err != nil {
		return fmt.Errorf("the inactive nodes: %w", err)
	}
	isSuspect := func(n *node) bool { return n.suspicion.UntilMs != 0 }
	im.suspects, err = inOrder(im.nodeOrder, (*node).id, isSuspect, im.state.Suspects)
	if err != nil {
		return fmt.Errorf("the suspects: %w", err)
	}
	im.suspectsStale = !im.state.SuspectsReviewed
	for _, n := range im.nodeOrder {
		if n.change != 0 {
			im.nodeUpdates = append(im.nodeUpdates, n)
			im.nodeChanges = max(im.nodeChanges, n.change)
		}
	}
	slices.SortStableFunc(im.nodeUpdates, func(m, n *node) int { return cmp.Compare(m.change, n.change) })
	return nil
}

func (im *importer) restoreSlots() error {
	var free []int
	var taken []ids.Node
	for slot, id := range im.state.Slots {
		if id == (ids.Node{}) {
			free = append(free, slot)
		} else {
			taken = append(taken, id)
		}
	}
	if !slices.Equal(free, slices.Sorted(slices.Values(im.state.FreeSlots))) {
		return errors.New("those without a node are not the free ones")
	}
	active, err := inOrder(im.nodeOrder, (*node).id, func(n *node) bool { return n.active }, taken)
	if err != nil {
		return err
	}
	im.freeSlots = slices.Clone(im.state.FreeSlots)
	im.slots = make([]*node, len(free)+len(active))
	for slot := range im.slots {
		if len(free) > 0 && free[0] == slot {
			free = free[1:]
			continue
		}
		im.slots[slot], active[0].slot = active[0], slot
		active = active[1:]
	}
	return nil
}

// isUsable reports whether a node belongs in the scheduler.
func (n *node) isUsable() bool { return n.state == NodeRunning || n.state == NodeDecommissioning }

func (n *node) isOpen() bool { return n.state == NodeRunning && n.isWilling() }

// schedulerNodes returns the scheduler's list of nodes, with the usable ones that it leaves out.
func (im *importer) schedulerNodes() ([]scheduler.ExportedNode, error) {
	list := slices.Clip(im.state.Scheduler.Nodes)
	isListed := make([]bool, len(im.slots))
	for i := range list {
		e := &list[i]
		n := im.nodes[e.ID]
		if n == nil || !n.isUsable() || e.NodeSpec != n.spec() || e.Closed == n.isOpen() {
			return nil, fmt.Errorf("the cluster and the scheduler differ on node %s", e.ID)
		}
		isListed[n.slot] = true
	}
	for _, n := range im.nodeOrder {
		if n.isUsable() && !isListed[n.slot] {
			e := scheduler.ExportedNode{NodeSpec: n.spec(), Closed: !n.isOpen(), Allowance: n.suspicion.trial.left}
			list = append(list, e)
		}
	}
	return list, nil
}

func (im *importer) importScheduler() (err error) {
	state := im.state.Scheduler
	state.Nodes, err = im.schedulerNodes()
	if err != nil {
		return err
	}
	nodes, apps, err := im.sched.Import(&state)
	if err != nil {
		return err
	}
	for _, placed := range nodes {
		n := im.nodes[placed.Spec().ID]
		n.sched, placed.Slot = placed, n.slot
	}
	im.usableNodes, im.recovery.paused = len(nodes), state.Paused
	for _, queued := range apps {
		spec, a := queued.Spec(), im.appOf(queued)
		if a == nil || spec.User != a.Submission.User || spec.Queue != a.Queue || spec.Priority != a.Priority {
			return fmt.Errorf("the cluster and the scheduler differ on %s", spec.ID)
		}
		a.sched = queued
	}
	for _, k := range im.supplied {
		if err := im.addContainer(k); err != nil {
			return fmt.Errorf("%s: %w", k.ID, err)
		}
	}
	im.supplied = nil
	return nil
}

func (im *importer) restoreFinished() (err error) {
	isOver := func(a *app) bool { return a.sched == nil && a.state.Final() }
	im.finished, err = inOrder(im.appOrder, (*app).id, isOver, im.state.Finished)
	if err != nil {
		return fmt.Errorf("the finished applications: %w", err)
	}
	im.totals, im.borrowing = im.state.Totals, im.state.Borrowing
	return nil
}

func (im *importer) restoreStops() error {
	for i, n := range im.nodeOrder {
		for _, e := range im.state.Nodes[i].Stopping {
			t, err := im.attemptOfStop(&e)
			if err != nil {
				return fmt.Errorf("node %s stops %s: %w", n.id(), e.Container, err)
			}
			t.app.stopping++
			completion := Completion{Seq: e.Container.Seq, Attempt: t.ID.Seq, Exit: e.Exit, Diagnostics: e.Diagnostics}
			n.stopping = append(n.stopping, stopping{t, completion, e.IsTask, n.beat, e.GiveUpMs})
		}
	}
	return nil
}

// attemptOfStop returns a stand-in for an attempt, or a whole application, that is no longer remembered.
func (im *importer) attemptOfStop(e *ExportedStop) (*attempt, error) {
	id := e.Container.Attempt
	standIn := &attempt{AttemptRecord: AttemptRecord{ID: id, State: AttemptFailed}}
	if e.Forgotten {
		standIn.app = newApp(newRecord(&Submission{ID: id.App}))
		return standIn, nil
	}
	a, err := im.knownApp(id.App)
	if err != nil {
		return nil, err
	}
	standIn.app = a
	return cmp.Or(a.findAttempt(id.Seq), standIn), nil
}

func (im *importer) restoreRecovery() (err error) {
	r, e := &im.recovery, &im.state.Recovery
	r.awaited, r.masters = map[ids.Node]NodeRecord{}, map[ids.Node][]*attempt{}
	for _, n := range e.Awaited {
		if im.nodes[n.ID] != nil {
			return fmt.Errorf("node %s is awaited, and is known already", n.ID)
		}
		r.awaited[n.ID] = NodeRecord{n.ID, copyOf(n.Drain)}
	}
	masters, mastersErr := resolve(e.Masters, im.liveAttempt)
	for _, t := range masters {
		r.masters[t.Node] = append(r.masters[t.Node], t)
	}
	var heldErr, unsureErr error
	r.held, heldErr = resolve(e.Held, im.liveApp)
	r.unsure, unsureErr = resolve(e.Unsure, im.liveApp)
	if err := errors.Join(mastersErr, heldErr, unsureErr); err != nil {
		return fmt.Errorf("the recovery: %w", err)
	}
	return nil
}

func (im *importer) restoreWrites() error {
	s := &im.saving
	s.last = im.state.LastWrite
	earliest := uint64(1)
	for _, e := range im.state.Unstored {
		a, err := im.knownApp(e.App)
		if err != nil {
			return fmt.Errorf("write %d: %w", e.Write, err)
		}
		if e.Write < earliest || e.Write > s.last {
			return fmt.Errorf("write %d is out of order", e.Write)
		}
		earliest = e.Write
		s.waiting = append(s.waiting, savedApp{e.Write, a})
	}
	return nil
}

func (im *importer) restoreDeadlines() error {
	for _, d := range im.state.Deadlines {
		t := im.timerFor(d)
		if t == nil || t.slot > 0 {
			return fmt.Errorf("deadline %+v is listed twice, or is for nothing that could meet it", d)
		}
		im.timers.set(t, d.AtMs)
	}
	for a := range im.liveApps() {
		if a.Outcome == "" && a.ExpiresMs != 0 && a.lifetime.slot == 0 {
			im.setExpiry(a, a.ExpiresMs)
		}
	}
	for _, n := range im.nodeOrder {
		if n.drain != nil && n.drained.slot == 0 {
			im.reviewDrain(n)
		}
	}
	return nil
}

// checkWaitsEnd refuses a state in which something waits for a deadline that is not listed, and so would for ever.
func (im *importer) checkWaitsEnd() error {
	for _, n := range im.nodeOrder {
		if len(n.stopping) > 0 && n.stopWait.slot == 0 {
			return fmt.Errorf("node %s has containers to stop, and no deadline for that", n.id())
		}
		if n.suspicion.Cause != "" && n.suspicion.timer.slot == 0 {
			return fmt.Errorf("node %s is suspended or on trial, with no deadline", n.id())
		}
	}
	for i := range im.state.Scheduler.Apps {
		queued := &im.state.Scheduler.Apps[i]
		a := im.apps[queued.ID]
		if a.attempt().State == AttemptScheduled && !queued.Master.Waiting && a.backOff.timer.slot == 0 {
			return fmt.Errorf("%s backs off, with no deadline", a.id())
		}
		for _, t := range a.attempts {
			for k := range t.containers.all {
				if k.phase == Fetched && im.config.ContainerExpiryMs > 0 && k.node.sweep.slot == 0 {
					return fmt.Errorf("%s has yet to start, with no deadline", k.ID)
				}
			}
		}
	}
	if len(im.recovery.awaited) > 0 && im.config.NodeExpiryMs > 0 && im.recovery.giveUp.slot == 0 {
		return errors.New("nodes are awaited, with no deadline")
	}
	if im.recovery.paused && im.recovery.resume.slot == 0 {
		return errors.New("scheduling is paused, with no deadline")
	}
	return nil
}

// timerFor returns nil unless what the deadline is about is in a state in which it can come.
func (im *importer) timerFor(d Deadline) *timer {
	a, n := im.apps[d.App], im.nodes[d.Node]
	isLive, isActive := a != nil && a.sched != nil, n != nil && n.active
	switch {
	case d.Kind == LifetimeEnds && isLive:
		return &a.lifetime
	case d.Kind == MasterExpires && isLive:
		return &a.liveness
	case d.Kind == BackOffEnds && isLive && a.attempt().State == AttemptScheduled:
		return &a.backOff.timer
	case d.Kind == NodeNotHeard && isActive:
		return &n.liveness
	case d.Kind == ContainersExpire && isActive:
		return &n.sweep
	case d.Kind == DrainEnds && isActive && n.drain != nil:
		return &n.drained
	case d.Kind == SuspensionDue && isActive && n.suspicion.Cause != "":
		return &n.suspicion.timer
	case d.Kind == StopWaitEnds && isActive:
		return &n.stopWait
	case d.Kind == RecoveryWaitEnds:
		return &im.recovery.resume
	case d.Kind == AwaitedNodesLost:
		return &im.recovery.giveUp
	case d.Kind == HeldWaitsDue:
		return &im.recovery.release
	}
	return nil
}
