package cluster

import (
	"errors"
	"maps"
	"slices"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// simNode follows a NodeManager's side of the protocol.
type simNode struct {
	s               *simulation
	id              ids.Node
	down, unhealthy bool
	full            bool // while faults last, it fails every launch

	registered bool
	epoch      int64 // of the ResourceManager whose tokens it takes
	responseID int32
	// call numbers its calls: a reply reaches only the call that is waiting. A call without a reply is made again, unchanged.
	call    int
	pending func()

	containers map[ids.Container]*simContainer
	used       map[ids.Container]bool
	data       map[ids.App]bool
}

type simContainer struct {
	ReportedContainer
	endReported bool
}

func newSimNode(s *simulation, id ids.Node) *simNode {
	return &simNode{s: s, id: id, containers: map[ids.Container]*simContainer{}, used: map[ids.Container]bool{}, data: map[ids.App]bool{}}
}

func (n *simNode) crash(keepsContainers bool) {
	if !keepsContainers {
		clear(n.containers)
		clear(n.data)
	}
	n.registered, n.pending, n.call = false, nil, n.call+1
}

func (n *simNode) start(id ids.Container, k Container, epoch int64) bool {
	if n.down || !n.registered || n.epoch != epoch || n.used[id] {
		return false
	}
	n.used[id], n.data[id.Attempt.App] = true, true
	n.containers[id] = &simContainer{ReportedContainer: ReportedContainer{
		ContainerStatus: ContainerStatus{ID: id, Extra: k.Extra},
		Size:            *k.Size, Priority: k.Priority, RequestID: k.RequestID, StartMs: k.StartMs,
	}}
	if n.full && n.s.faulty {
		n.end(id, ExitDisksFailed)
	}
	return true
}

func (n *simNode) end(id ids.Container, exit int32) {
	if k := n.containers[id]; k != nil && !k.Ended {
		k.Ended, k.Exit = true, exit
	}
}

func (n *simNode) sorted() []*simContainer {
	return slices.SortedFunc(maps.Values(n.containers), func(a, b *simContainer) int { return a.ID.Compare(b.ID) })
}

func (n *simNode) act() {
	for _, k := range n.sorted() {
		if isTask := k.Priority > 0; isTask && n.s.chance(0.08) {
			n.end(k.ID, 0)
		} else if n.s.fault(0.01) {
			n.end(k.ID, 1)
		}
	}
	n.measureAndEvict() // it needs no ResourceManager for that
	if n.down {
		return
	}
	if n.pending == nil && n.registered {
		n.pending = n.heartbeat()
	} else if n.pending == nil {
		n.pending = n.registration()
	}
	n.s.send(n.pending)
}

// answer returns a function that delivers the reply to the next call.
func (n *simNode) answer() func(func()) {
	n.call++
	call := n.call
	return func(receive func()) {
		n.s.reply(func() {
			if n.call == call {
				n.pending, n.call = nil, call+1
				receive()
			}
		})
	}
}

func (n *simNode) registration() func() {
	r := &Registration{
		Info: &NodeInfo{ID: n.id, Rack: "/rack"}, Total: resource.New(4096, 8), Health: Health{Unhealthy: n.unhealthy},
		Apps: slices.SortedFunc(maps.Keys(n.data), ids.App.Compare),
	}
	for _, k := range n.sorted() {
		r.Containers = append(r.Containers, k.ReportedContainer)
	}
	answer := n.answer()
	return func() {
		epoch := n.s.epoch
		if err := n.s.rm.RegisterNode(r); err != nil {
			n.s.failf("%v", err)
		}
		answer(func() { n.registered, n.epoch, n.responseID = true, epoch, 0 })
	}
}

func (n *simNode) heartbeat() func() {
	h := &Heartbeat{Node: n.id, ResponseID: n.responseID, Health: Health{Unhealthy: n.unhealthy}}
	h.Lending = n.offer()
	var ends []*simContainer
	for _, k := range n.sorted() {
		if !k.endReported {
			h.Containers = append(h.Containers, k.ContainerStatus)
		}
		if k.Ended {
			ends = append(ends, k)
		}
	}
	answer := n.answer()
	return func() {
		reply := n.s.rm.Heartbeat(h)
		n.s.answers = append(n.s.answers, reply)
		answer(func() {
			for _, k := range ends {
				k.endReported = reply.Action == CarryOn
			}
			n.obey(reply)
		})
	}
}

func (n *simNode) obey(reply *HeartbeatReply) {
	if reply.Action != CarryOn {
		n.crash(reply.Action == Resync)
		return
	}
	n.responseID = reply.ResponseID
	n.promote(reply.Promotions)
	for _, id := range reply.Stop {
		n.end(id, ExitKilledByRM)
	}
	for _, id := range reply.Acknowledged {
		if k := n.containers[id]; k != nil && k.Ended {
			n.s.checkTold(id)
			delete(n.containers, id)
		}
	}
	for _, id := range reply.EndedApps {
		if r, err := n.s.rm.App(id); err == nil && r.Outcome == "" && !n.s.diskFailed {
			n.s.failf("%s was told to delete the data of %s, which lives", n.id, id)
		}
		delete(n.data, id)
	}
}

// simMaster follows an AM's side of the protocol. It asks, starts, resizes and releases at random, and then finishes.
type simMaster struct {
	s         *simulation
	container ids.Container
	node      *simNode

	registered bool
	responseID int32
	call       int
	pending    func()
	work       int // allocate calls left

	held  map[ids.Container]Container
	ended map[ids.Container]bool
}

func newSimMaster(s *simulation, id ids.Container, n *simNode) *simMaster {
	return &simMaster{s: s, container: id, node: n, work: 3 + s.rand.IntN(25), held: map[ids.Container]Container{}, ended: map[ids.Container]bool{}}
}

func (m *simMaster) alive() bool {
	k := m.node.containers[m.container]
	return k != nil && !k.Ended
}

func (m *simMaster) act() {
	if m.pending == nil {
		m.call++
		switch {
		case !m.registered:
			m.pending = m.register()
		case m.work > 0:
			m.pending = m.allocate()
		default:
			m.pending = m.unregister()
		}
	}
	if !m.node.down {
		m.s.send(m.pending)
	}
}

// answer delivers a reply, and reacts to its error as Hadoop's client library does.
func (m *simMaster) answer(call int, err error, receive func()) {
	m.s.answers = append(m.s.answers, err)
	m.s.reply(func() {
		if m.call != call || !m.alive() {
			return
		}
		m.pending, m.call = nil, call+1
		refusal, _ := errors.AsType[*Error](err)
		switch {
		case err == nil:
			receive()
		case refusal != nil && refusal.Fault == NotRegistered:
			m.registered = false
		case refusal != nil && refusal.Fault == InvalidMasterRequest && !m.registered:
			m.registered, m.responseID = true, 0 // the first reply was lost
		default:
			m.node.end(m.container, 1)
		}
	})
}

func (m *simMaster) register() func() {
	call := m.call
	return func() {
		welcome, err := m.s.rm.RegisterMaster(m.container.Attempt, MasterAddress{Host: "am"})
		m.s.answers = append(m.s.answers, welcome)
		m.answer(call, err, func() {
			m.registered, m.responseID = true, 0
			m.s.seen["inherited"] += len(welcome.Inherited)
		})
	}
}

func (m *simMaster) unregister() func() {
	call := m.call
	return func() {
		err := m.s.rm.Unregister(m.container.Attempt, StatusSucceeded, "", "")
		if r, _ := m.s.rm.App(m.container.Attempt.App); err != nil || r.State.Final() {
			m.answer(call, err, func() { m.node.end(m.container, 0) })
		}
	}
}

func (m *simMaster) allocate() func() {
	s, call := m.s, m.call
	m.work--
	request := AllocateRequest{ResponseID: m.responseID, Progress: s.rand.Float32()}
	if s.chance(0.5) {
		request.Asks = []scheduler.Request{ask(s.rand.Int32N(6))}
		if s.lends {
			request.Asks[0].Count *= 4 // so that the nodes fill up
		}
		if len(s.labels.Labels) > 0 && s.chance(0.3) {
			request.Asks[0].Label, request.Asks[0].HasLabel = s.labels.Labels[0].Name, true
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(m.held), ids.Container.Compare) {
		if k := m.held[id]; s.chance(0.05) {
			request.Releases = append(request.Releases, id)
		} else if s.chance(0.03) {
			size := pick[int64](s, 512, 2048)
			request.Resizes = append(request.Resizes, ResizeRequest{id, k.Version, resource.New(size, 1), size > k.Size[resource.Memory]})
		}
	}
	return func() {
		sent, epoch := request, s.epoch
		sent.Asks = slices.Clone(sent.Asks)
		reply, err := s.rm.Allocate(m.container.Attempt, &sent)
		s.answers = append(s.answers, reply)
		m.answer(call, err, func() { m.receive(reply, epoch) })
		if err == nil && !s.crashes && m.call == call && reply.AtMs == s.rm.nowMs {
			s.replies = append(s.replies, func() { m.checkInformed(reply) })
		}
	}
}

// checkTold requires that a node forgets a completion only once no AM waits for it. Until then a crash could lose it.
func (s *simulation) checkTold(id ids.Container) {
	for _, m := range s.masters {
		t, err := s.rm.liveAttempt(m.container.Attempt)
		if _, waits := m.held[id]; waits && err == nil && t.app.Outcome == "" && !s.diskFailed {
			s.failf("%s is forgotten before its AM has heard of its end", id)
		}
	}
}

// checkInformed requires that every container which the AM believes it has is alive, or is named in the reply.
func (m *simMaster) checkInformed(reply *AllocateReply) {
	t, err := m.s.rm.liveAttempt(m.container.Attempt)
	if err != nil || t.lastReply != reply {
		return
	}
	for id, k := range m.held {
		names := func(k Completion) bool { return k.ID(id.Attempt.App) == id }
		isStopping := func(s stopping) bool { return s.id() == id }
		if n := m.s.rm.nodes[k.Node.ID]; n != nil && slices.ContainsFunc(n.stopping, isStopping) {
			continue
		}
		if t.app.findContainer(id) == nil && !slices.ContainsFunc(reply.Completed, names) && !slices.ContainsFunc(t.app.completed, names) {
			m.s.failf("%s ended, and its AM is never told", id)
		}
	}
}

func (m *simMaster) receive(reply *AllocateReply, epoch int64) {
	app := m.container.Attempt.App
	m.responseID = reply.ResponseID
	for _, k := range reply.Granted {
		id := k.ID(app)
		if m.held[id] = k; m.s.chance(0.9) {
			m.s.send(func() { m.s.node(k.Node.ID).start(id, k, epoch) })
		}
	}
	for _, r := range reply.Resized {
		if _, ok := m.held[r.ID(app)]; ok {
			m.held[r.ID(app)] = r.Container
		}
	}
	for _, k := range reply.Completed {
		id := k.ID(app)
		if m.ended[id] && !m.s.crashes {
			m.s.failf("the end of %s was delivered twice", id)
		}
		m.ended[id] = true
		delete(m.held, id)
	}
}
