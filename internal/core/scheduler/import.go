package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
)

// Import gives a new scheduler a state, and returns its nodes and applications in the state's order. It calls
// NewContainer for each container in that order too, and keeps nothing mutable of the state. After an error the
// scheduler is of no use.
//
// With the configuration that the state was exported under, the scheduler decides just as the exported one does.
// To try another, import first and then call Configure.
func (s *Scheduler) Import(state *State) ([]*Node, []*App, error) {
	if len(s.nodes)+s.root.appCount > 0 || len(s.partitions) > 1 {
		return nil, nil, errors.New("only a new scheduler can import a state")
	}
	s.nowMs, s.paused, s.graceUntilMs = state.NowMs, state.Paused, state.GraceUntilMs
	s.preemption.lastID = state.LastRecordID
	if s.cfg.Timetable != nil {
		s.swap(s.cfg) // the state may be from another hour
	}
	im := &importer{
		Scheduler: s, state: state, lastSeq: state.LastSeq, usedSeqs: map[int64]bool{},
		nodeByID: make(map[ids.Node]*Node, len(state.Nodes)), appByID: make(map[ids.App]*App, len(state.Apps)),
	}
	for _, step := range []func() error{
		im.addPartitions, im.addQueues, im.addJobs, im.addNodes, im.addApps, im.openNodes, im.addHolds,
		im.restoreQueues, im.restorePreemption, im.restoreAgenda,
	} {
		if err := step(); err != nil {
			return nil, nil, err
		}
	}
	s.lender.refresh()
	return slices.Clone(s.nodes), im.apps, nil
}

// importer enters everything in the books by the functions that a running scheduler uses, so the totals and indexes
// come out as they would there. Those functions also call for passes and reviews, which restoreAgenda takes back.
type importer struct {
	*Scheduler
	state    *State
	apps     []*App
	nodeByID map[ids.Node]*Node
	appByID  map[ids.App]*App
	lastSeq  int64
	usedSeqs map[int64]bool
}

// takeSeq checks a Seq or a Turn. For zero it returns a new one, behind all others.
func (im *importer) takeSeq(seq int64) (int64, error) {
	if seq == 0 {
		im.lastSeq++
		return im.lastSeq, nil
	}
	if seq < 0 || seq > im.state.LastSeq || im.usedSeqs[seq] {
		return 0, fmt.Errorf("sequence number %d is used twice, or is not between 1 and LastSeq", seq)
	}
	im.usedSeqs[seq] = true
	return seq, nil
}

func checkSize(size *resource.Vector) error {
	for _, amount := range size {
		if amount < 0 || amount >= resource.NoLimit {
			return fmt.Errorf("%d is not an amount of a resource", amount)
		}
	}
	return nil
}

// lookUp returns the record that another one names.
func lookUp[K comparable, V any](records map[K]*V, key K, what string) (*V, error) {
	record := records[key]
	if record == nil {
		return nil, fmt.Errorf("%s %q is unknown", what, fmt.Sprint(key))
	}
	return record, nil
}

// findPartition also finds one that has been removed.
func (im *importer) findPartition(name string) (*partition, error) {
	if name == "" {
		return im.home, nil
	}
	return lookUp(im.byLabel, name, "partition")
}

func (im *importer) findQueue(path string) (*Queue, error) {
	return lookUp(im.tree.queues, path, "queue")
}
func (im *importer) findNode(id ids.Node) (*Node, error) { return lookUp(im.nodeByID, id, "node") }
func (im *importer) findApp(id ids.App) (*App, error)    { return lookUp(im.appByID, id, "application") }

func (im *importer) findAccount(ref AccountRef) (*account, error) {
	q, err := im.findQueue(ref.Queue)
	if err != nil {
		return nil, err
	}
	p, err := im.findPartition(ref.Partition)
	if err != nil {
		return nil, err
	}
	return q.accounts.in(p), nil
}

func (a *App) containerAt(position int32) (*Container, error) {
	if position < 0 || int(position) >= len(a.containers) {
		return nil, fmt.Errorf("%s has no container at position %d", a.spec.ID, position)
	}
	return a.containers[position], nil
}

func (a *App) keyOf(id AskID) (key askKey, err error) {
	key = askKey{priority: id.Priority, requestID: id.RequestID, am: id.AM}
	if id.Grows != 0 {
		key.grows, err = a.containerAt(id.Grows - 1)
	}
	return key, err
}

func (im *importer) findAsk(ref AskRef) (*ask, error) {
	a, err := im.findApp(ref.App)
	if err != nil {
		return nil, err
	}
	key, err := a.keyOf(ref.AskID)
	if err != nil {
		return nil, err
	}
	if a.asks[key] == nil {
		return nil, fmt.Errorf("%s has no ask %+v", ref.App, ref.AskID)
	}
	return a.asks[key], nil
}

func (im *importer) addPartitions() error {
	for _, e := range im.state.Partitions {
		if im.byLabel[e.Name] != nil {
			return fmt.Errorf("partition %q is listed twice", e.Name)
		}
		p := im.addPartition(e.Name, e.Exclusive)
		p.removed = e.Removed
		im.relabel(p)
	}
	return nil
}

func (im *importer) addQueues() error {
	for i := range im.state.Queues {
		e := &im.state.Queues[i]
		if err := im.addQueueOf(e); err != nil {
			return fmt.Errorf("queue %s: %w", e.Path, err)
		}
	}
	for q := range im.Queues() {
		im.policy.orderChildren(q)
	}
	return nil
}

func (im *importer) addQueueOf(e *ExportedQueue) error {
	q := im.tree.queues[e.Path]
	switch {
	case q != nil && (e.Dynamic || q.dynamic):
		return errors.New("it is dynamic, and is configured or listed already")
	case q != nil && q.leaf != e.Leaf:
		return errors.New("the configuration differs on whether it is a leaf")
	case q != nil:
		return nil
	case !e.Dynamic:
		return errors.New("the configuration does not have it")
	}
	dot := strings.LastIndexByte(e.Path, '.')
	parent := im.tree.queues[e.Path[:max(dot, 0)]]
	if parent == nil || parent.leaf {
		return errors.New("it has no parent queue")
	}
	cfg := cmp.Or(im.cfg.dynamicQueue(e.Path, e.Leaf), e.Kept)
	if cfg == nil || cfg.Name != e.Path[dot+1:] || cfg.isLeaf() != e.Leaf {
		return errors.New("the configuration does not allow it")
	}
	im.tree.addQueue(parent, cfg, true).idleMs = e.IdleMs
	return nil
}

// addNodes leaves the nodes closed, which keeps them out of the index while their containers are booked.
func (im *importer) addNodes() error {
	nodes := im.state.Nodes
	for i := range nodes {
		e := &nodes[i]
		if im.nodeByID[e.ID] != nil {
			return fmt.Errorf("node %s is listed twice", e.ID)
		}
		if err := checkSize(&e.Total); err != nil {
			return fmt.Errorf("node %s: %w", e.ID, err)
		}
		n := im.AddNode(e.NodeSpec)
		n.open, n.allowance = false, max(e.Allowance, 0)
		n.free = n.free.Sub(e.Unlisted)
		im.restoreOffer(n, e.Offer)
		im.nodeByID[e.ID] = n
	}
	for _, at := range im.placer.places {
		position := func(n *Node) int {
			if n.host == at {
				return nodes[n.position].InHost
			}
			return nodes[n.position].InRack
		}
		slices.SortStableFunc(at.nodes, func(m, n *Node) int { return cmp.Compare(position(m), position(n)) })
	}
	return nil
}

// openNodes follows addApps, which leaves each container's InNode in its inNode.
func (im *importer) openNodes() error {
	for i, n := range im.nodes {
		e := &im.state.Nodes[i]
		turn, err := im.takeSeq(e.Turn)
		if err != nil {
			return fmt.Errorf("node %s: %w", e.ID, err)
		}
		n.turn, n.open = turn, !e.Closed
		if e.Closed {
			n.listIfClosed()
		}
		im.placer.noteFreed(n)
		slices.SortStableFunc(n.containers, func(c, d *Container) int { return cmp.Compare(c.inNode, d.inNode) })
		for j, c := range n.containers {
			c.inNode = int32(j)
		}
	}
	return nil
}

func (im *importer) addApps() error {
	for i := range im.state.Apps {
		e := &im.state.Apps[i]
		if err := im.addApp(e); err != nil {
			return fmt.Errorf("%s: %w", e.ID, err)
		}
	}
	return nil
}

func (im *importer) addApp(e *ExportedApp) error {
	if im.appByID[e.ID] != nil {
		return errors.New("it is listed twice")
	}
	q, err := im.tree.ensureQueue(e.Queue, true)
	if err != nil {
		return err
	}
	seq, err := im.takeSeq(e.Seq)
	if err != nil {
		return err
	}
	a := &App{spec: e.AppSpec, seq: seq, containers: make([]*Container, 0, len(e.Containers))}
	a.likes = importLikes(e.Likes)
	im.join(a, q)
	im.forecaster.joinJob(a)
	im.apps, im.appByID[e.ID] = append(im.apps, a), a
	for _, name := range e.Partitions {
		p, err := im.findPartition(name)
		if err != nil {
			return err
		}
		a.account(p)
	}
	for i := range e.Containers {
		if err := im.addContainer(a, &e.Containers[i]); err != nil {
			return fmt.Errorf("%s: %w", e.Containers[i].ID, err)
		}
	}
	if err := im.restoreAttempt(a, e); err != nil {
		return err
	}
	for i := range e.Asks {
		if err := im.addAsk(a, &e.Asks[i]); err != nil {
			return fmt.Errorf("ask %+v: %w", e.Asks[i].AskID, err)
		}
	}
	return im.restoreWait(a, e)
}

func (im *importer) addContainer(a *App, e *ExportedContainer) error {
	n, err := im.findNode(e.Node)
	if err != nil {
		return err
	}
	askedIn, err := im.findPartition(e.AskedIn)
	if err != nil {
		return err
	}
	if err := checkSize(&e.Size); err != nil {
		return err
	}
	if e.Extra && e.AM {
		return errors.New("a master cannot be an extra container")
	}
	if e.Locality > OffSwitch {
		return fmt.Errorf("%d is not a level of locality", e.Locality)
	}
	c := im.NewContainer()
	*c = Container{
		ID: e.ID, App: a, Node: n, RequestID: e.RequestID, StartMs: e.StartMs, Priority: e.Priority,
		Locality: e.Locality, AM: e.AM, strict: e.Strict, shape: im.shapeOf(e.Size), askedIn: askedIn,
		Extra: e.Extra,
	}
	im.book(c)
	im.restoreExpectation(c, e.Expected)
	c.growing, c.inNode = e.Growing, e.InNode
	return nil
}

func (im *importer) restoreAttempt(a *App, e *ExportedApp) error {
	m := &e.Master
	p, err := im.findPartition(m.Partition)
	if err != nil {
		return err
	}
	if err := checkSize(&m.Size); err != nil {
		return err
	}
	asksForMaster := slices.ContainsFunc(e.Asks, func(k ExportedAsk) bool { return k.AM && k.Count > 0 })
	switch {
	case e.Stage > Admitted:
		return fmt.Errorf("%d is not a stage", e.Stage)
	case e.Stage == NoAttempt && len(e.Asks) > 0:
		return errors.New("it has asks, and no attempt")
	case e.Stage != Admitted && m.Charged:
		return errors.New("its master is charged, and it is not admitted")
	case m.Waiting != asksForMaster:
		return errors.New("a master that waits and an ask for it go together")
	}
	a.master = master{size: m.Size, part: p, managed: m.Managed, waiting: m.Waiting}
	if e.Stage == NonRunnable {
		limits := im.admission.runningLimitsOf(a)
		i := slices.IndexFunc(limits, func(limit *runningLimit) bool {
			_, path := limit.setting()
			return path == e.WaitsFor
		})
		if i < 0 {
			return fmt.Errorf("it waits for queue %s, and is not in that", e.WaitsFor)
		}
		a.waitsFor = limits[i]
	}
	im.admission.setStage(a, stage(e.Stage))
	im.admission.chargeMaster(a, m.Charged)
	im.Blacklist(a, e.Blacklist, nil)
	return nil
}

func (im *importer) addAsk(a *App, e *ExportedAsk) error {
	key, err := a.keyOf(e.AskID)
	if err != nil {
		return err
	}
	switch {
	case a.asks[key] != nil:
		return errors.New("it is listed twice")
	case e.Count < 0 || e.Cursor < 0:
		return errors.New("its count or its cursor is negative")
	case e.Count > 1 && (e.AM || e.Grows != 0):
		return errors.New("it can be for one container only")
	case key.grows != nil && key != key.grows.growthKey():
		return errors.New("it does not match the container that it grows")
	}
	k := a.askFor(key)
	for _, r := range e.Rows {
		if r.Count <= 0 || r.Location == Anywhere || k.named[r.Location] != nil {
			return fmt.Errorf("the row for %q is listed twice, or wants nothing on a host or a rack", r.Location)
		}
		im.setRow(k, r.Location, r.Count, r.Strict)
	}
	if e.Count > 0 {
		if err := im.restoreTotal(k, e); err != nil {
			return err
		}
	}
	k.cursor = e.Cursor
	if e.Declined {
		k.declinedAtMs = e.DeclinedAtMs
	}
	return nil
}

func (im *importer) restoreTotal(k *ask, e *ExportedAsk) error {
	p, err := im.findPartition(e.Partition)
	if err != nil {
		return err
	}
	if err := checkSize(&e.Size); err != nil {
		return err
	}
	seq, err := im.takeSeq(e.Seq)
	if err != nil {
		return err
	}
	if k.grows != nil {
		k.grows.growing = true
	}
	im.seq = seq - 1 // the ask takes the next number, and is sorted by it
	im.setTotal(k, k.app.account(p), im.shapeOf(e.Size), e.Count, e.Strict)
	k.sinceMs = e.SinceMs
	return nil
}

func (im *importer) restoreWait(a *App, e *ExportedApp) error {
	if e.Wait.Class >= ClassCount {
		return fmt.Errorf("%d is not a class of waiting", e.Wait.Class)
	}
	w := &a.waits
	w.times, w.class, w.sinceMs, w.beganMs = e.Wait.Times, e.Wait.Class, e.Wait.SinceMs, e.Wait.BeganMs
	w.starting, w.held, w.overdueAtMs, w.backOffEndMs = e.Starting, e.WaitHeld, e.OverdueAtMs, e.BackOffEndMs
	w.listed = e.WaitListed || w.class != NotWaiting
	if w.listed {
		im.waits.waiting = append(im.waits.waiting, a)
	}
	return nil
}

func (im *importer) addHolds() error {
	for i := range im.state.Holds {
		e := &im.state.Holds[i]
		if err := im.addHoldOf(e); err != nil {
			return fmt.Errorf("the room held on %s: %w", e.Node, err)
		}
	}
	for i, a := range im.apps {
		containers := im.state.Apps[i].Containers
		slices.SortStableFunc(a.marked, func(c, d *Container) int {
			return cmp.Compare(containers[c.inApp].InWarnings, containers[d.inApp].InWarnings)
		})
	}
	return nil
}

func (im *importer) addHoldOf(e *ExportedHold) error {
	k, err := im.findAsk(e.Ask)
	if err != nil {
		return err
	}
	n, err := im.findNode(e.Node)
	if err != nil {
		return err
	}
	switch {
	case int(k.count) <= len(k.holds):
		return fmt.Errorf("%s holds more than it asks for", e.Ask.App)
	case !n.open || n.part != k.acct.part || k.grows != nil && k.grows.Node != n:
		return fmt.Errorf("the ask of %s cannot have that node", e.Ask.App)
	case !e.Preempts && len(e.Victims) > 0:
		return errors.New("a reservation has victims")
	case !e.Preempts:
		im.holds.addHold(k, n, nil)
		return nil
	}
	h := im.holds.addHold(k, n, &plan{reason: e.Reason, killAtMs: e.KillAtMs})
	for _, victim := range e.Victims {
		a, err := im.findApp(victim.App)
		if err != nil {
			return err
		}
		c, err := a.containerAt(victim.Position)
		if err != nil {
			return err
		}
		if c.Node != n || c.markedBy != nil {
			return fmt.Errorf("victim %s is on another node, or is marked twice", c.ID)
		}
		im.preemption.markForPreemption(c, h)
	}
	return nil
}

// restoreQueues follows the first working out of the quotas, which takes a new look at the AM limits.
func (im *importer) restoreQueues() error {
	im.refresh()
	for i := range im.state.Queues {
		e := &im.state.Queues[i]
		if err := im.restoreQueue(im.tree.queues[e.Path], e); err != nil {
			return fmt.Errorf("queue %s: %w", e.Path, err)
		}
	}
	return nil
}

func (im *importer) restoreQueue(q *Queue, e *ExportedQueue) error {
	q.idleMs, q.usersAtArrival = e.IdleMs, e.UsersAtArrival
	for _, exported := range e.Users {
		u, err := lookUp(q.users, exported.Name, "user")
		if err != nil {
			return err
		}
		for _, name := range exported.Partitions {
			p, err := im.findPartition(name)
			if err != nil {
				return err
			}
			(&App{queue: q, user: u}).userAccount(p)
		}
	}
	for i := range e.Accounts {
		exported := &e.Accounts[i]
		acct, err := im.findAccount(AccountRef{e.Path, exported.Partition})
		if err != nil {
			return err
		}
		acct.am.reach, acct.am.base, acct.am.users = exported.AMReach, exported.AMBase, exported.AMUsers
		pace := &exported.Pace
		acct.pace = paceState{
			untilMs: pace.UntilMs, credits: pace.Credits, window: pace.Window, yieldsUntilMs: pace.YieldsUntilMs,
		}
	}
	return nil
}

func (im *importer) restorePreemption() error {
	im.preemption.starved = map[starvation]int64{}
	for _, e := range im.state.Starved {
		party, err := im.findStarved(e)
		if err != nil {
			return fmt.Errorf("the starved: %w", err)
		}
		im.preemption.starved[starvation{party, e.MinShare}] = e.SinceMs
	}
	for i := range im.state.Shortages {
		e := &im.state.Shortages[i]
		acct, err := im.findBeneficiary(e)
		if err != nil {
			return fmt.Errorf("shortage %d: %w", e.ID, err)
		}
		record := e.PreemptionRecord
		record.Victims = slices.Clone(record.Victims)
		im.preemption.shortages = append(im.preemption.shortages, &shortage{acct, record})
	}
	return nil
}

func (im *importer) findStarved(e Starvation) (*account, error) {
	if e.Queue != "" {
		return im.findAccount(AccountRef{Queue: e.Queue})
	}
	a, err := im.findApp(e.App)
	if err != nil {
		return nil, err
	}
	return a.account(im.home), nil
}

func (im *importer) findBeneficiary(e *ExportedShortage) (*account, error) {
	if e.Gone {
		return &account{app: removedApp(e.Beneficiary)}, nil
	}
	a, err := im.findApp(e.Beneficiary.App)
	if err != nil {
		return nil, err
	}
	p, err := im.findPartition(e.Partition)
	if err != nil {
		return nil, err
	}
	return a.account(p), nil
}

// removedApp stands for an application that has been removed, and that something still names.
func removedApp(party Party) *App {
	spec := AppSpec{ID: party.App, User: party.User, Queue: party.Queue}
	return &App{spec: spec, queue: &Queue{path: party.Queue}, removed: true}
}
