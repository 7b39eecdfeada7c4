package cluster

import (
	"cmp"
	"math"
	"slices"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// session is the conversation with a registered AM. A restart of the ResourceManager loses it.
type session struct {
	registered bool
	responseID int32
	lastReply  *AllocateReply

	unfetched []int64      // sequence numbers, so that a container which ends meanwhile can be recycled
	inherited []*container // from earlier attempts, on nodes that came back after the AM registered
	resized   []resizeNotice
	tokens    nodeSet // the nodes for which the AM has a token
	seenNodes uint64  // the cluster's nodeChanges at the last reply
	// released holds what the AM gave back before its node had reported it to this ResourceManager.
	released map[ids.Container]bool
}

// MasterAddress is where an AM says it can be reached.
type MasterAddress struct {
	Host        string
	RPCPort     int32
	TrackingURL string
}

// Welcome is the reply to an AM that registers.
type Welcome struct {
	App           *Submission
	Queue         string
	MaxAllocation resource.Vector
	// Inherited are the containers kept from earlier attempts, and NewNodes the nodes to send tokens for.
	Inherited []Container
	NewNodes  []*NodeInfo
}

// RegisterMaster opens an AM's session.
func (c *Cluster) RegisterMaster(id ids.Attempt, address MasterAddress) (*Welcome, error) {
	t, err := c.liveAttempt(id)
	if err != nil {
		return nil, err
	}
	a, s := t.app, t.app.Submission
	switch {
	case t.registered && (!s.Unmanaged() || !s.KeepContainers), a.Outcome != "":
		// Hadoop's clients look for these very words.
		return nil, refuse(InvalidMasterRequest, "Application Master is already registered : %s", s.ID)
	case !t.recovered && (t.State == AttemptScheduled || t.State == AttemptSaving):
		return nil, refuse(InvalidMasterRequest, "%s has not been launched", id)
	case len(address.Host) > maxAddressBytes || len(address.TrackingURL) > maxAddressBytes:
		return nil, refuse(InvalidMasterRequest, "an AM's host and tracking URL may each have %d bytes at most", maxAddressBytes)
	}
	if t.State == AttemptSaving {
		t.State = AttemptAllocated
	}
	c.launched(t)
	t.Host, t.RPCPort, t.TrackingURL = address.Host, address.RPCPort, address.TrackingURL
	t.registered, t.responseID, t.lastReply, t.tokens, t.inherited, t.seenNodes = true, 0, nil, nil, nil, c.nodeChanges
	t.State = AttemptRunning
	a.setState(AppRunning)
	a.start.RegisteredMs = cmp.Or(a.start.RegisteredMs, c.nowMs)
	c.sched.Registered(a.sched)
	if k := t.master(); k != nil {
		c.noteGoodLaunch(k)
	}
	c.heardFrom(t)
	c.save(a)
	c.emitApp(MasterRegistered, a)
	return c.welcome(t), nil
}

func (c *Cluster) welcome(t *attempt) *Welcome {
	a := t.app
	w := &Welcome{App: a.Submission, Queue: a.Queue, MaxAllocation: c.sched.MaxAllocation(a.sched.Queue())}
	if a.Submission.KeepContainers {
		kept := slices.DeleteFunc(c.containersOf(a.sched.Containers()), func(k *container) bool { return k.AM || k.phase == Unfetched })
		w.Inherited = t.introduce(kept, &w.NewNodes)
	}
	return w
}

// introduce lists the containers that still live, and adds the nodes for which the AM lacks a token.
func (t *attempt) introduce(containers []*container, newNodes *[]*NodeInfo) []Container {
	list := make([]Container, 0, len(containers))
	for _, k := range containers {
		if k.phase != ended {
			list = append(list, t.introduceOne(k, newNodes))
		}
	}
	return list
}

func (t *attempt) introduceOne(k *container, newNodes *[]*NodeInfo) Container {
	if t.tokens.add(k.node.slot) {
		*newNodes = append(*newNodes, k.node.info)
	}
	return k.facts()
}

// RenewNodeTokens makes each AM get a new token with its next container on any node. It follows a change of key.
func (c *Cluster) RenewNodeTokens() {
	for a := range c.liveApps() {
		a.attempt().tokens = nil
	}
}

func (c *Cluster) registeredAttempt(id ids.Attempt) (*attempt, error) {
	t, err := c.liveAttempt(id)
	if err != nil {
		return nil, err
	}
	c.heardFrom(t)
	if !t.registered {
		return nil, refuse(NotRegistered, "%s has not registered with this ResourceManager, which may have restarted: register again.", id)
	}
	return t, nil
}

// Unregister takes an AM's verdict on its application. The AM may be told so once this batch's writes are
// stored. The application keeps its containers until the AM exits.
func (c *Cluster) Unregister(id ids.Attempt, status FinalStatus, diagnostics, trackingURL string) error {
	if a := c.apps[id.App]; a != nil && a.Outcome != "" {
		return nil
	}
	t, err := c.registeredAttempt(id)
	if err != nil {
		return err
	}
	a := t.app
	t.State, t.Diagnostics, a.progress = AttemptFinishing, c.clip(diagnostics), 1
	if len(trackingURL) <= maxAddressBytes {
		t.TrackingURL = trackingURL
	}
	c.decide(a, AppFinished, status, diagnostics)
	a.Waits = c.sched.Waits(a.sched)
	if a.Submission.Unmanaged() {
		c.masterGone(t, "")
	} else {
		c.withdrawAsks(t)
	}
	return nil
}

// withdrawAsks keeps an AM that is shutting down from getting more.
func (c *Cluster) withdrawAsks(t *attempt) {
	for k := range t.unfetchedContainers {
		c.stop(k, ExitAborted, "")
	}
	c.sched.CancelAsks(t.app.sched)
}

// AllocateRequest is an AM's heartbeat.
type AllocateRequest struct {
	ResponseID int32
	Progress   float32
	// Asks belongs to the Cluster after the call.
	Asks                   []scheduler.Request
	Releases               []ids.Container
	Blacklist, Unblacklist []string
	Resizes                []ResizeRequest
	TrackingURL            string
}

// AllocateReply is the answer to an AM's heartbeat.
type AllocateReply struct {
	App        *Submission
	AtMs       int64
	ResponseID int32
	Priority   int32
	Nodes      int
	Headroom   resource.Vector

	Granted, Inherited []Container
	// NewNodes are those to send tokens for.
	NewNodes     []*NodeInfo
	Completed    []Completion
	UpdatedNodes []*NodeReport
	// Warned are the containers that will be preempted unless others are released first.
	Warned         []Container
	Resized        []Resize
	RefusedResizes []RefusedResize
}

type owedReply struct {
	attempt *attempt
	reply   *AllocateReply
}

// nextResponseID wraps as Hadoop's clients expect.
func nextResponseID(id int32) int32 { return (id + 1) & math.MaxInt32 }

// Allocate applies an AM's heartbeat, whole or not at all. The reply is complete after EndBatch, and so carries
// what this very batch granted. A repeated request gets the same reply.
func (c *Cluster) Allocate(id ids.Attempt, request *AllocateRequest) (*AllocateReply, error) {
	t, err := c.registeredAttempt(id)
	switch {
	case err != nil:
		return nil, err
	case t.lastReply != nil && nextResponseID(request.ResponseID) == t.responseID:
		return t.lastReply, nil
	case request.ResponseID != t.responseID:
		// Hadoop's clients parse this sentence for the id.
		return nil, refuse(InvalidMasterRequest, "Invalid responseId in AllocateRequest from application attempt: %s, expect responseId to be %d, but get %d", id, t.responseID, request.ResponseID)
	}
	reply := &AllocateReply{App: t.app.Submission, AtMs: c.nowMs, ResponseID: nextResponseID(t.responseID)}
	if t.State == AttemptRunning {
		if err := c.applyRequest(t, request, reply); err != nil {
			return nil, err
		}
	}
	t.app.acknowledgeDelivered()
	t.responseID, t.lastReply = reply.ResponseID, reply
	c.owed = append(c.owed, owedReply{t, reply})
	return reply, nil
}

func (c *Cluster) applyRequest(t *attempt, request *AllocateRequest, reply *AllocateReply) error {
	a := t.app
	if err := t.checkRequest(request); err != nil {
		return err
	}
	if err := c.ask(a, request.Asks); err != nil {
		return err
	}
	if len(request.Blacklist)+len(request.Unblacklist) > 0 {
		c.sched.Blacklist(a.sched, request.Blacklist, request.Unblacklist)
	}
	c.noteProgress(t, request)
	reply.RefusedResizes = c.requestResizes(a, request.Resizes)
	for _, id := range request.Releases {
		c.release(t, id) // last, since an AM can release its own container
	}
	return nil
}

func (t *attempt) checkRequest(request *AllocateRequest) error {
	if slices.Contains(request.Blacklist, scheduler.Anywhere) {
		return refuse(InvalidBlacklist, "%q cannot be added to a blacklist", scheduler.Anywhere)
	}
	for _, id := range request.Releases {
		if id.Attempt != t.ID && (id.Attempt.App != t.ID.App || !t.app.Submission.KeepContainers) {
			return refuse(InvalidRelease, "%s cannot release %s, which is not its own", t.ID, id)
		}
	}
	return nil
}

func (c *Cluster) ask(a *app, asks []scheduler.Request) error {
	if len(asks) == 0 {
		return nil
	}
	if a.Submission.HasLabel {
		for i := range asks {
			asks[i].InheritLabel(a.Submission.Label)
		}
	}
	if err := c.sched.Ask(a.sched, asks); err != nil {
		return err
	}
	a.changed()
	for i := range asks {
		c.noteAsk(a, &asks[i])
		c.emit(Event{Kind: Asked, App: a.Submission, Queue: a.Queue, Ask: &asks[i]})
	}
	return nil
}

func (c *Cluster) noteProgress(t *attempt, request *AllocateRequest) {
	progress := float32(0)
	if request.Progress > 0 { // false for NaN
		progress = min(request.Progress, 1)
	}
	if progress != t.app.progress {
		t.app.progress = progress
		t.app.changed()
	}
	if url := request.TrackingURL; url != "" && url != t.TrackingURL && len(url) <= maxAddressBytes {
		t.TrackingURL = url
		c.save(t.app)
	}
}

func (c *Cluster) release(t *attempt, id ids.Container) {
	if k := t.app.findContainer(id); k != nil {
		if k.phase == Fetched {
			c.noteAbandoned(k)
		}
		if k.phase != Unfetched { // the AM can only have guessed the id of one that it has not fetched
			c.stop(k, ExitAborted, releasedByMaster)
		}
	} else if c.mayComeBack(t.app, id) && len(t.released) < maxEarlyReleases {
		if t.released == nil {
			t.released = map[ids.Container]bool{}
		}
		t.released[id] = true
	}
}

const releasedByMaster = "Container released by application"

func (c *Cluster) fillReplies() {
	for _, owed := range c.owed {
		if !owed.attempt.State.Final() {
			c.fill(owed.attempt, owed.reply)
		}
	}
	c.owed = emptied(c.owed)
}

// unfetchedContainers yields those of the list that have not ended.
func (t *attempt) unfetchedContainers(yield func(*container) bool) {
	for _, seq := range t.unfetched {
		k := t.containers.find(seq)
		if k != nil && !yield(k) {
			return
		}
	}
}

// fetch hands an AM the containers that were granted since its last call.
func (c *Cluster) fetch(t *attempt, reply *AllocateReply) {
	if !c.config.Terse {
		reply.Granted = make([]Container, 0, len(t.unfetched))
	}
	for k := range t.unfetchedContainers {
		if !c.config.Terse {
			reply.Granted = append(reply.Granted, t.introduceOne(k, &reply.NewNodes))
		}
		if k.phase == Unfetched {
			c.handOver(k)
		}
	}
	t.unfetched = emptied(t.unfetched)
}

func (c *Cluster) fill(t *attempt, reply *AllocateReply) {
	a := t.app
	reply.Priority, reply.Nodes, reply.Headroom = a.Priority, c.usableNodes, c.sched.Headroom(a.sched)
	c.fetch(t, reply)
	reply.Inherited = t.introduce(t.inherited, &reply.NewNodes)
	reply.Resized = t.takeResized(&reply.NewNodes)
	t.inherited = nil

	if len(a.completed) > 0 && a.delivered == nil {
		reply.Completed, a.delivered, a.completed = a.completed, a.completed, likeLast(a.completed)
	}
	if len(a.completed) == 0 {
		a.deliveredRepeats, a.repeats = append(a.deliveredRepeats, a.repeats...), nil
	}
	reply.UpdatedNodes = c.nodesChangedSince(t.seenNodes)
	t.seenNodes = c.nodeChanges
	for _, k := range c.containersOf(a.sched.Warnings()) {
		if k.phase != Unfetched {
			reply.Warned = append(reply.Warned, k.facts())
		}
	}
}
