package cluster

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/test/reads"
)

var (
	histories = flag.Int("histories", 1000, "how many seeded histories to simulate")
	firstSeed = flag.Uint64("first-seed", 1, "the seed of the first history")
)

// TestSimulation runs the real core among nodes, AMs and clients that follow the protocols, while messages are lost,
// repeated and late, the disk fails, and the ResourceManager, nodes and AMs crash. Then the faults stop, and all must come to rest.
func TestSimulation(t *testing.T) {
	t.Parallel()
	seen := map[string]int{}
	for i := range uint64(*histories) {
		s := simulate(t, *firstSeed+i)
		for what, count := range s.seen {
			seen[what] += count
		}
	}
	t.Log(seen)
	for _, what := range []string{
		"crash", "paused", "clock forward", "clock back", "adopted", "inherited", "preempted", "dropped", "resized",
		"trial", "LOST", "DECOMMISSIONED", "FINISHED", "FAILED", "KILLED",
	} {
		if seen[what] == 0 && *histories >= 500 {
			t.Errorf("no history had %q", what)
		}
	}
}

func TestASeedGivesOneHistory(t *testing.T) {
	t.Parallel()
	for seed := range uint64(30) {
		if first, second := simulate(t, seed), simulate(t, seed); first.digest != second.digest {
			t.Errorf("seed %d gave two histories", seed)
		}
	}
}

const (
	tickMs      = 500
	faultyTicks = 40
	calmTicks   = 400
)

type simulation struct {
	t      *testing.T
	seed   uint64
	rand   *rand.Rand
	nowMs  int64
	faulty bool
	// stepMs is how far the wall clock has been set since the ResourceManager started. It keeps its own time until the next start.
	stepMs int64
	// crashes says whether the ResourceManager crashes in this history. If not, AMs are told of every container's end.
	crashes bool

	// lends has the nodes measure their containers, offer what is idle, and evict.
	lends bool

	// reader, if set, reads the cluster at random points.
	reader *reads.Reader

	// afterBatch, if set, sees each batch's effects and answers, and may replace rm.
	afterBatch func(*Effects)
	answers    []any

	queues *scheduler.Config
	leaves []string
	labels LabelRecord

	rm    *Cluster
	epoch int64
	// wire holds the messages in flight, and replies the steps that follow the batch.
	wire, replies []func()

	apps      map[ids.App][]byte
	stored    map[ids.Node]NodeRecord
	departed  map[ids.Node]Departure
	waiting   Waiting
	unflushed []Writes
	// diskFailed says that an outcome may have been shown before it was stored, so that a crash can take it back.
	diskFailed bool

	nodes   []*simNode
	masters []*simMaster

	submitted    int32
	acknowledged []ids.App
	outcomes     map[ids.App]AppState
	granted      map[ids.Container]bool
	launched     map[ids.Attempt]bool
	seen         map[string]int
	digest       uint64
}

func simulate(t *testing.T, seed uint64, options ...func(*simulation)) *simulation {
	s := &simulation{
		t: t, seed: seed, rand: rand.New(rand.NewPCG(seed, 0)), nowMs: startMs, faulty: true, crashes: seed%4 != 0,
		queues: testQueues[seed%uint64(len(testQueues))](), apps: map[ids.App][]byte{}, stored: map[ids.Node]NodeRecord{},
		outcomes: map[ids.App]AppState{}, granted: map[ids.Container]bool{}, launched: map[ids.Attempt]bool{}, seen: map[string]int{},
		departed: map[ids.Node]Departure{}, leaves: []string{"root.a", "root.b"},
	}
	defer func() {
		if cause := recover(); cause != nil {
			panic(fmt.Sprintf("seed %d: %v", seed, cause))
		}
	}()
	for _, option := range options {
		option(s)
	}
	for i := range 3 {
		s.nodes = append(s.nodes, newSimNode(s, nodeID(i)))
	}
	s.nodes[0].full = seed%5 == 0
	s.restart()
	for range faultyTicks {
		s.disturb()
		s.tick()
	}
	s.faulty = false
	for _, n := range s.nodes {
		n.down, n.unhealthy = false, false
	}
	for tick := 0; s.unrest() != nil; tick++ {
		if s.tick(); tick > calmTicks {
			s.failf("no rest: %v", s.unrest())
		}
	}
	return s
}

func (s *simulation) failf(format string, args ...any) {
	s.t.Helper()
	s.t.Fatalf("seed %d at %d ms: %s", s.seed, s.nowMs-startMs, fmt.Sprintf(format, args...))
}

func (s *simulation) chance(p float64) bool { return s.rand.Float64() < p }
func (s *simulation) fault(p float64) bool  { return s.faulty && s.chance(p) }

func pick[T any](s *simulation, list ...T) T { return list[s.rand.IntN(len(list))] }

// send may lose a message or repeat it.
func (s *simulation) send(deliver func()) {
	if s.fault(0.06) {
		return
	}
	if s.wire = append(s.wire, deliver); s.fault(0.06) {
		s.wire = append(s.wire, deliver)
	}
}

// reply sends a message once the batch is over.
func (s *simulation) reply(deliver func()) { s.replies = append(s.replies, func() { s.send(deliver) }) }

func (s *simulation) tick() {
	s.nowMs += tickMs
	for _, n := range s.nodes {
		n.act()
	}
	s.masters = slices.DeleteFunc(s.masters, func(m *simMaster) bool { return !m.alive() })
	for _, m := range s.masters {
		m.act()
	}
	s.rm.Advance(s.nowMs)
	s.deliver()
	s.flush()
	s.carryOut(s.rm.EndBatch())
	if s.rand.IntN(4) == 0 {
		if err := s.rm.check(); err != nil {
			s.failf("%v", err)
		}
	}
	s.deliver()
	s.carryOut(s.rm.EndBatch())
	s.checkPromises()
	if s.chance(0.5) {
		s.waiting = s.rm.Waiting()
	}
}

// deliver hands over the messages in any order, and holds some back.
func (s *simulation) deliver() {
	due := s.wire
	s.wire = nil
	s.rand.Shuffle(len(due), func(i, j int) { due[i], due[j] = due[j], due[i] })
	for _, message := range due {
		if s.fault(0.15) {
			s.wire = append(s.wire, message)
		} else {
			message()
			s.letRead()
		}
	}
}

func (s *simulation) carryOut(effects *Effects) {
	if effects.Writes.Number != 0 {
		s.unflushed = append(s.unflushed, effects.Writes)
	}
	for _, m := range effects.Launches {
		s.launch(m)
	}
	for _, m := range effects.Stops {
		s.send(func() { s.node(m.Container.Node.ID).end(m.Container.ID(m.App.ID), ExitKilledByAM) })
	}
	for i := range effects.Events {
		s.observe(&effects.Events[i])
	}
	s.letRead()
	replies := s.replies
	s.replies = nil
	for _, reply := range replies {
		reply()
	}
	if s.afterBatch != nil {
		s.afterBatch(effects)
	}
	s.answers = nil
}

func (s *simulation) observe(e *Event) {
	digest := fnv.New64()
	digest.Write([]byte{byte(e.Kind), byte(e.Container.Seq), byte(e.Exit), byte(e.AtMs / tickMs)})
	s.digest = s.digest*31 + digest.Sum64()
	s.observeLending(e)
	switch e.Kind {
	case ContainerGranted:
		id := e.Container.ID(e.App.ID)
		if s.granted[id] {
			s.failf("%s was granted twice", id)
		}
		s.granted[id] = true
		if s.rm.Node(e.Container.Node.ID).Label != "" {
			s.seen["labelled"]++
		}
	case ContainerRecovered:
		s.seen["adopted"]++
	case ContainerResized:
		s.seen["resized"]++
	case ContainerEnded:
		if e.Exit == ExitPreempted {
			s.seen["preempted"]++
		}
	case AppEnded:
		s.seen[string(e.Report.State)]++
		r := e.Report
		if r.FinishMs < r.Submission.SubmitMs || slices.Min(r.Waits[:]) < 0 || slices.Min(r.Usage.Seconds[:]) < 0 {
			s.failf("%s took negative time: %+v", e.App.ID, r.AppRecord)
		}
	case GuaranteeEpisode:
		if e.Episode.EndMs < e.Episode.StartMs {
			s.failf("an episode took negative time: %+v", e.Episode)
		}
	case NodeTroubled:
		if t := e.Node.Trouble; t != nil && t.UntilMs == 0 {
			s.seen["trial"]++
		}
	case NodeChanged:
		s.seen[string(e.Node.State)]++
	}
}

func (s *simulation) launch(m Master) {
	id := m.Container.ID(m.App.ID)
	if s.launched[id.Attempt] {
		s.failf("%s was launched twice", id.Attempt)
	}
	s.launched[id.Attempt] = true
	n, epoch := s.node(m.Container.Node.ID), s.epoch
	// The outcome is for the ResourceManager that made the call, and is lost with it.
	tell := func(outcome func()) {
		s.send(func() {
			if s.epoch == epoch {
				outcome()
			}
		})
	}
	s.send(func() {
		if n.start(id, m.Container, epoch) {
			s.masters = append(s.masters, newSimMaster(s, id, n))
			tell(func() { s.rm.Launched(id.Attempt) })
		} else if n.containers[id] == nil {
			tell(func() { s.rm.LaunchFailed(id.Attempt, LaunchRefused, "refused") })
		}
	})
}

func (s *simulation) node(id ids.Node) *simNode {
	return s.nodes[slices.IndexFunc(s.nodes, func(n *simNode) bool { return n.id == id })]
}

// flush commits the writes so far, or fails to, or is slow.
func (s *simulation) flush() {
	if len(s.unflushed) == 0 || s.fault(0.3) {
		return
	}
	last := s.unflushed[len(s.unflushed)-1].Number
	if s.seed%2 == 0 && s.fault(0.1) {
		s.diskFailed = true
		s.seen["dropped"] += len(s.rm.StoreFailed(last))
		return
	}
	s.write(s.unflushed)
	s.unflushed = nil
	s.rm.Stored(last)
}

func (s *simulation) write(batches []Writes) {
	for _, w := range batches {
		for _, id := range w.RemovedApps {
			delete(s.apps, id)
		}
		for _, record := range w.Apps {
			s.apps[record.Submission.ID], _ = json.Marshal(record)
		}
		for _, n := range w.Nodes {
			if s.stored[n.ID] = n.NodeRecord; n.Gone {
				delete(s.stored, n.ID)
				delete(s.departed, n.ID)
			}
			if n.Departure != nil {
				s.departed[n.ID] = *n.Departure
			}
		}
	}
}

func (s *simulation) restart() {
	s.write(s.unflushed[:s.rand.IntN(len(s.unflushed)+1)]) // a crash can come between a commit and the news of it
	s.unflushed, s.replies = nil, nil
	s.epoch++
	s.nowMs += s.stepMs
	s.stepMs = 0
	s.rm = New(Config{
		Epoch: s.epoch, Durable: true, NodeSilenceMs: 3 * tickMs, NodeExpiryMs: 10 * tickMs, MasterExpiryMs: 12 * tickMs,
		ContainerExpiryMs: 8 * tickMs, RecoveryWaitMs: 5 * tickMs, MaxFinishedApps: 1000, MasterBlacklistFraction: 0.5,
		MaxSuspendedFraction: 0.5, MaxBackOffMs: 2 * tickMs, StopWaitMs: 4 * tickMs,
	}, s.queues, s.nowMs)
	var records []*AppRecord
	for _, data := range s.apps {
		record := &AppRecord{}
		if err := errors.Join(json.Unmarshal(data, record), record.Check()); err != nil {
			s.failf("%v in %s", err, data)
		}
		records = append(records, record)
	}
	s.rm.Recover(records, slices.Collect(maps.Values(s.stored)), s.labels)
	s.rm.RecoverDepartures(slices.Collect(maps.Values(s.departed)))
	s.rm.ResumeWaiting(s.waiting)
	s.carryOut(s.rm.EndBatch())
}

// pause stops the ResourceManager for longer than any expiry. That must cost no node and no AM.
func (s *simulation) pause() {
	const pauseMs = 100 * tickMs
	s.seen["paused"]++
	s.carryOut(s.rm.EndBatch())
	s.nowMs += pauseMs
	s.rm.Advance(s.nowMs)
	s.rm.Stalled(pauseMs)
	effects := s.rm.EndBatch()
	for _, e := range effects.Events {
		lostNode := e.Kind == NodeChanged && e.Node.State == NodeLost
		expiredMaster := e.Kind == AttemptEnded && strings.Contains(e.Report.Attempt().Diagnostics, "timed out")
		if lostNode || expiredMaster {
			s.failf("a pause was taken for another's silence: %+v", e)
		}
	}
	s.carryOut(effects)
}

func (s *simulation) disturb() {
	s.rm.Advance(s.nowMs)
	if s.chance(0.2) {
		s.submit()
	}
	n, app := pick(s, s.nodes...), appID(1+s.rand.Int32N(s.submitted+1))
	switch s.rand.IntN(70) {
	case 0, 1, 2:
		if s.crashes {
			s.seen["crash"]++
			s.restart()
		}
	case 3:
		n.crash(s.chance(0.5))
	case 4, 5:
		n.down = !n.down
	case 6:
		n.unhealthy = !n.unhealthy
	case 7:
		_ = s.rm.Drain(n.id, pick[int64](s, -1, 0, 6*tickMs), false)
	case 8:
		_ = s.rm.Recommission(n.id)
	case 9:
		_ = s.rm.Kill(app, "killed")
	case 10:
		_ = s.rm.Move(app, pick(s, s.leaves...))
	case 11:
		_ = s.rm.SetPriority(app, s.rand.Int32N(3))
	case 12:
		_ = s.rm.FailAttempt(ids.Attempt{App: app, Seq: 1}, "failed")
	case 13:
		_ = s.rm.SetNodeTotal(n.id, resource.New(pick[int64](s, 2048, 8192), 8))
	case 14:
		s.rm.UnregisterNode(n.id)
	case 15:
		s.pause()
	case 16:
		s.seen["clock forward"]++
		s.stepMs += pick[int64](s, 3*tickMs, 3600_000)
	case 17:
		s.seen["clock back"]++
		s.stepMs -= pick[int64](s, 3*tickMs, 3600_000)
	}
}

func (s *simulation) submit() {
	s.submitted++
	app := submission(s.submitted, pick(s, s.leaves...))
	app.SubmitMs, app.KeepContainers, app.MaxAttempts = s.nowMs, s.chance(0.5), 1+s.rand.Int32N(3)
	if s.lends {
		app.Type = "SPARK"
	}
	app.LifetimeMs = pick[int64](s, 0, 0, 0, 20*tickMs)
	if err := s.rm.Submit(app); err != nil {
		s.failf("%v", err)
	}
}

// checkPromises takes whatever a client could have been told as told.
func (s *simulation) checkPromises() {
	for _, id := range s.acknowledged {
		r, err := s.rm.App(id)
		if err != nil {
			s.failf("an acknowledged application is lost: %v", err)
		}
		if told := s.outcomes[id]; told != "" && r.State != told {
			s.failf("%s was %s, and now is %s", id, told, r.State)
		}
	}
	for _, r := range s.rm.Apps() {
		id := r.Submission.ID
		if r.State != AppNewSaving && !slices.Contains(s.acknowledged, id) {
			s.acknowledged = append(s.acknowledged, id)
		}
		if r.State.Final() && (!s.diskFailed || len(s.unflushed) == 0) {
			s.outcomes[id] = r.State
		}
	}
}

// unrest returns what has yet to end, be freed or be cleaned up.
func (s *simulation) unrest() error {
	for _, r := range s.rm.Apps() {
		if !r.State.Final() || s.rm.Scheduled(r.Submission.ID) != nil {
			return fmt.Errorf("%s is %s with attempt %+v", r.Submission.ID, r.State, r.Attempt())
		}
	}
	for _, n := range s.nodes {
		if r := s.rm.Node(n.id); r == nil || r.State != NodeRunning || !r.Allocated.IsZero() || r.Apps > 0 {
			return fmt.Errorf("%s is %+v", n.id, r)
		}
		if len(n.containers)+len(n.data) > 0 {
			return fmt.Errorf("%s keeps containers %v and the data of %v", n.id, slices.Collect(maps.Keys(n.containers)), n.data)
		}
	}
	if usage, _ := s.rm.sched.QueueUsage(s.rm.sched.Queue("root")); usage != (scheduler.Usage{}) {
		return fmt.Errorf("the root queue has %+v", usage)
	}
	return s.rm.check()
}
