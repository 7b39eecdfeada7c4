package cluster

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/queueconf"
)

var importHistories = flag.Int("import-histories", 60, "how many seeded histories to run with exports and imports")

var fifoQueues = parseQueues(map[string]string{
	queueconf.ClassKey: "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fifo.FifoScheduler",
}, "")

// labelledQueues preempts, and shares the partition x out between its two leaves.
var labelledQueues = parseQueues(map[string]string{
	"yarn.node-labels.enabled":                                              "true",
	"yarn.resourcemanager.scheduler.monitor.enable":                         "true",
	"yarn.resourcemanager.monitor.capacity.preemption.monitoring_interval":  "500",
	"yarn.resourcemanager.monitor.capacity.preemption.max_wait_before_kill": "1000",
}, labelledXML())

func labelledXML() string {
	var properties []conf.Property
	add := func(key, value string) {
		properties = append(properties, conf.Property{Key: queueconf.CapacityPrefix + key, Value: value})
	}
	add("root.queues", "a,b")
	add("root.accessible-node-labels.x.capacity", "100")
	add("maximum-am-resource-percent", "0.5")
	for _, leaf := range []string{"root.a", "root.b"} {
		add(leaf+".capacity", "50")
		add(leaf+".user-limit-factor", "2")
		add(leaf+".accessible-node-labels", "x")
		add(leaf+".accessible-node-labels.x.capacity", "50")
	}
	return string(conf.MarshalXML(properties))
}

// simulateWidely adds FIFO and labels to the configurations of the usual histories.
func simulateWidely(t *testing.T, seed uint64, afterBatch func(*simulation, *Effects)) *simulation {
	return simulate(t, seed, widen, func(s *simulation) {
		s.afterBatch = func(effects *Effects) { afterBatch(s, effects) }
	})
}

func widen(s *simulation) {
	switch s.seed % 7 {
	case 0:
		s.queues, s.leaves = fifoQueues(), []string{"root.default"}
	case 1, 2:
		s.queues = labelledQueues()
		s.labels = LabelRecord{
			Labels: []scheduler.Label{{Name: "x", Exclusive: s.seed%7 == 1}},
			Nodes:  []NodeLabel{{nodeID(2), "x"}},
		}
	}
	if s.seed%5 < 2 {
		lendIn(scheduler.ReclaimOn)(s)
	}
}

// TestImportChangesNothing runs each history twice. In the second run the cluster is replaced by a copy of itself
// after every batch, or after some, and every batch must still have the same effects, replies and reports.
func TestImportChangesNothing(t *testing.T) {
	t.Parallel()
	seen, wire := map[string]int{}, newStateWire()
	for i := range uint64(*importHistories) {
		seed := *firstSeed + i
		var want [][]byte
		simulateWidely(t, seed, func(s *simulation, effects *Effects) {
			want = append(want, s.outlook(effects))
		})
		r := rand.New(rand.NewPCG(seed, 1))
		copied := simulateWidely(t, seed, func(s *simulation, effects *Effects) {
			outlook := s.outlook(effects)
			if !bytes.Equal(outlook, want[0]) {
				s.failf("the copy went another way: %s", difference(outlook, want[0]))
			}
			want = want[1:]
			state := s.rm.Export()
			if seed/7%2 == 0 || r.IntN(6) == 0 {
				c, err := Import(s.rm.config, s.queues, wire.carry(t, state, r.IntN(24)))
				if err != nil {
					s.failf("%v", err)
				}
				s.rm = c
			}
		})
		seen[copied.queues.Policy.String()]++
		for what, count := range copied.seen {
			seen[what] += count
		}
	}
	t.Log(seen)
	for _, what := range []string{
		"capacity", "fair", "fifo", "labelled", "preempted", "resized", "crash", "adopted", "trial", "paused",
		"extra", "promoted",
	} {
		if seen[what] == 0 && *importHistories >= 60 {
			t.Errorf("no history had %q", what)
		}
	}
}

// outlook spells all that a batch has shown to the outside.
func (s *simulation) outlook(effects *Effects) []byte {
	var waits []any
	for a := range s.rm.liveApps() {
		if b := s.rm.sched.FirstBlocker(a.sched); b != nil {
			waits = append(waits, b.Code, b.UntilMs)
		}
	}
	c := s.rm
	all := []any{effects, s.answers, c.NextDeadlineMs(), c.Apps(), c.Nodes(), c.Summary(), c.Waiting(), waits}
	return spell(nil, reflect.ValueOf(all))
}

// spell appends the exported parts of a value. It does not tell an empty list from nil.
func spell(b []byte, v reflect.Value) []byte {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if v.IsNil() {
			return append(b, "nil "...)
		}
		return spell(b, v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanInterface() {
				b = spell(b, v.Field(i))
			}
		}
		return append(b, ';')
	case reflect.Slice, reflect.Array:
		if v.IsZero() {
			return append(b, ']')
		}
		for i := range v.Len() {
			b = spell(b, v.Index(i))
		}
		return append(b, ']')
	case reflect.Int, reflect.Int32, reflect.Int64:
		return append(strconv.AppendInt(b, v.Int(), 10), ' ')
	case reflect.Uint8, reflect.Uint64:
		return append(strconv.AppendUint(b, v.Uint(), 10), ' ')
	case reflect.Float32, reflect.Float64:
		return append(strconv.AppendFloat(b, v.Float(), 'b', -1, 64), ' ')
	case reflect.Bool:
		return strconv.AppendBool(b, v.Bool())
	case reflect.String:
		return append(append(b, v.String()...), ' ')
	}
	return append(fmt.Append(b, v), ' ')
}

// difference shows where two spellings first differ.
func difference(got, want []byte) string {
	i := 0
	for i < min(len(got), len(want)) && got[i] == want[i] {
		i++
	}
	from := max(i-200, 0)
	return fmt.Sprintf("\n got %.400s\nwant %.400s", got[from:], want[from:])
}

func sameState(a, b *State) bool {
	return bytes.Equal(spell(nil, reflect.ValueOf(a)), spell(nil, reflect.ValueOf(b)))
}

// stateWire keeps one gob stream, since a new one costs more than all that it carries.
type stateWire struct {
	out *gob.Encoder
	in  *gob.Decoder
}

func newStateWire() stateWire {
	buffer := &bytes.Buffer{}
	return stateWire{gob.NewEncoder(buffer), gob.NewDecoder(buffer)}
}

// carry sends a state through JSON on route 0 and through gob on route 1. On any other it stays as it is.
func (w stateWire) carry(t *testing.T, state *State, route int) *State {
	carried := &State{}
	switch route {
	case 0:
		data, err := json.Marshal(state)
		must(t, err)
		must(t, json.Unmarshal(data, carried))
	case 1:
		must(t, w.out.Encode(state))
		must(t, w.in.Decode(carried))
	default:
		return state
	}
	return carried
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// reimport requires that a state is taken, and comes out again as it went in.
func reimport(t *testing.T, from *Cluster, state *State) *Cluster {
	t.Helper()
	c, err := Import(from.config, from.sched.Config(), state)
	must(t, err)
	if again := c.Export(); !sameState(again, state) {
		got, _ := json.Marshal(again)
		want, _ := json.Marshal(state)
		t.Fatalf("the state changed on its way through a cluster:\n got %s\nwant %s", got, want)
	}
	return c
}

// eachState calls visit with the cluster of some batches of some histories.
func eachState(t *testing.T, histories uint64, visit func(*simulation)) {
	for seed := range histories {
		batches := 0
		simulateWidely(t, seed, func(s *simulation, _ *Effects) {
			batches++
			if batches%8 == 0 && s.faulty {
				visit(s)
			}
		})
	}
}

// eachValue visits every part of a value that a State can have.
func eachValue(v reflect.Value, visit func(reflect.Value)) {
	visit(v)
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			eachValue(v.Elem(), visit)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			eachValue(v.Field(i), visit)
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			eachValue(v.Index(i), visit)
		}
	}
}

// scribble changes a number, a flag or a text. It reports false for anything else.
func scribble(v reflect.Value, by int64) bool {
	switch {
	case !v.CanSet():
		return false
	case v.CanInt():
		v.SetInt(v.Int() + by)
	case v.CanUint():
		v.SetUint(v.Uint() + uint64(by))
	case v.Kind() == reflect.Bool:
		v.SetBool(!v.Bool())
	case v.Kind() == reflect.String:
		v.SetString(v.String() + "?")
	default:
		return false
	}
	return true
}

func TestAStateSharesNothingWithItsClusters(t *testing.T) {
	t.Parallel()
	eachState(t, 20, func(s *simulation) {
		state := s.rm.Export()
		imported := reimport(t, s.rm, state)
		want := spell(nil, reflect.ValueOf(state))
		eachValue(reflect.ValueOf(state), func(v reflect.Value) {
			if v.Type() == reflect.TypeFor[*node]() && !v.IsNil() {
				t.Fatal("the state points into the cluster")
			}
			scribble(v, 1)
		})
		for _, c := range []*Cluster{s.rm, imported} {
			if !bytes.Equal(spell(nil, reflect.ValueOf(c.Export())), want) {
				s.failf("a change to the state reached a cluster")
			}
		}
	})
}

// A state with one value changed, or one record dropped or repeated, may well be sound. If it is taken it must run.
func TestADamagedStateIsRefusedOrRuns(t *testing.T) {
	t.Parallel()
	r, refused := rand.New(rand.NewPCG(1, 1)), 0
	eachState(t, uint64(*importHistories/5), func(s *simulation) {
		for range 20 {
			state := s.rm.Export()
			damage(r, state)
			c, err := Import(s.rm.config, s.queues, state)
			if err != nil {
				refused++
				continue
			}
			for range 12 {
				c.Stored(c.saving.last)
				c.EndBatch()
				c.Advance(s.nowMs + r.Int64N(40*tickMs))
			}
		}
	})
	if refused == 0 {
		t.Error("no damage was refused")
	}
}

func damage(r *rand.Rand, state *State) {
	var values []reflect.Value
	eachValue(reflect.ValueOf(state), func(v reflect.Value) {
		if v.CanSet() && (!v.IsZero() || v.Kind() == reflect.Bool) {
			values = append(values, v)
		}
	})
	for {
		v := values[r.IntN(len(values))]
		switch {
		case v.Kind() == reflect.Slice && v.Len() > 0 && r.IntN(2) == 0:
			v.Set(reflect.Append(v, v.Index(0)))
		case v.Kind() == reflect.Slice && v.Len() > 0:
			v.Set(v.Slice(1, v.Len()))
		case r.IntN(3) == 0:
			v.SetZero()
		case !scribble(v, []int64{1, -1, 100, -100_000}[r.IntN(4)]):
			continue
		}
		return
	}
}

// reportedState is what a ResourceManager's REST API tells of a cluster: one application runs with its master and
// two tasks and wants ten more, and another waits for its master.
func reportedState(nodes int) *State {
	state := &State{Scheduler: scheduler.State{NowMs: startMs}}
	for i := range nodes {
		info := NodeInfo{ID: nodeID(i), Rack: "/rack"}
		state.Nodes = append(state.Nodes, ExportedNode{Info: info, State: NodeRunning, Total: resource.New(4096, 8)})
	}
	size := resource.New(1024, 1)
	for i, queue := range []string{"root.a", "root.b"} {
		s := submission(int32(i+1), queue)
		e := ExportedApp{AppRecord: newRecord(s), State: AppAccepted}
		e.Usage.AsOfMs = startMs
		e.Attempts = []AttemptRecord{{ID: ids.Attempt{App: s.ID, Seq: 1}, State: AttemptScheduled}}
		state.Apps = append(state.Apps, e)
		state.Scheduler.Apps = append(state.Scheduler.Apps, scheduler.ExportedApp{
			AppSpec: scheduler.AppSpec{ID: s.ID, User: s.User, Queue: queue},
			Master:  scheduler.ExportedMaster{Size: size, Managed: true},
		})
	}
	runs, waits := &state.Scheduler.Apps[0], &state.Scheduler.Apps[1]
	attempt := &state.Apps[0].Attempts[0]
	state.Apps[0].State, attempt.State, attempt.ContainerSeq = AppRunning, AttemptRunning, 1
	runs.Stage, runs.Master.Charged = scheduler.Admitted, true
	for seq := range int64(3) {
		runs.Containers = append(runs.Containers, scheduler.ExportedContainer{
			ID: ids.Container{Attempt: attempt.ID, Seq: seq + 1}, Node: nodeID(0),
			ContainerSpec: scheduler.ContainerSpec{Size: size, StartMs: startMs, AM: seq == 0},
		})
	}
	runs.Asks = []scheduler.ExportedAsk{{AskID: scheduler.AskID{Priority: 1}, Count: 10, Size: size}}
	waits.Stage, waits.Master.Waiting = scheduler.NonRunnable, true
	waits.Asks = []scheduler.ExportedAsk{{AskID: scheduler.AskID{AM: true}, Count: 1, Size: size}}
	return state
}

func TestAStateBuiltByHandNeedsNoDerivedFigures(t *testing.T) {
	for _, queues := range testQueues {
		c, err := Import(Config{}, queues(), reportedState(2))
		must(t, err)
		must(t, c.check())
		if r := c.Node(nodeID(0)); r.Allocated != resource.New(3072, 3) || r.Containers != 3 || r.Apps != 1 {
			t.Errorf("the first node is %+v", r)
		}
		launches := len(c.EndBatch().Launches)
		for c.NextDeadlineMs() < startMs+10_000 {
			c.Advance(c.NextDeadlineMs())
			launches += len(c.EndBatch().Launches)
		}
		must(t, c.check())
		// The two nodes have room for eight: the waiting master, and four more for the application that runs.
		var seqs []int64
		for _, k := range c.Containers(appID(1)) {
			seqs = append(seqs, k.Seq)
		}
		if launches != 1 || !slices.Equal(seqs, []int64{1, 2, 3, 4, 5, 6, 7}) {
			t.Errorf("under %s %d masters were launched, and the containers are %v", queues().Policy, launches, seqs)
		}
	}
}

func TestImportSaysWhatIsWrong(t *testing.T) {
	runs := func(s *State) *scheduler.ExportedApp { return &s.Scheduler.Apps[0] }
	for want, damage := range map[string]func(*State){
		"node0:8041: it has no host, or is listed twice": func(s *State) { s.Nodes[1] = s.Nodes[0] },
		`node node1:8041: "BUSY" is not a state`:         func(s *State) { s.Nodes[1].State = "BUSY" },
		`_000001: node "node0:8041" is unknown`:          func(s *State) { s.Nodes[0].State = NodeLost },
		"_000002: it is listed twice":                    func(s *State) { runs(s).Containers[2].ID.Seq = 2 },
		"_000003: -1 is not an amount":                   func(s *State) { runs(s).Containers[2].Size[0] = -1 },
		"_0001: queue root.c does not exist":             func(s *State) { runs(s).Queue = "root.c" },
		"differ on application_1700000000000_0001":       func(s *State) { runs(s).Queue = "root.b" },
		`partition "gpu" is unknown`:                     func(s *State) { runs(s).Asks[0].Partition = "gpu" },
		"_0002: it has not ended, and the scheduler":     func(s *State) { s.Scheduler.Apps = s.Scheduler.Apps[:1] },
		"_0002: a master that waits and an ask for it":   func(s *State) { s.Scheduler.Apps[1].Asks = nil },
		"position 1 has no submission":                   func(s *State) { s.Apps[1].Submission = nil },
		"no active node at position 9":                   func(s *State) { s.Apps[0].DataOn = []int32{9} },
		"is for nothing that could meet it":              func(s *State) { s.Deadlines = []Deadline{{Kind: DrainEnds}} },
		"scheduling is paused, with no deadline":         func(s *State) { s.Scheduler.Paused = true },
		"_0002 backs off, with no deadline": func(s *State) {
			waits := &s.Scheduler.Apps[1]
			waits.Stage, waits.Master.Waiting = scheduler.NoAttempt, false
			waits.Asks, waits.BackOffEndMs = nil, startMs+1000
		},
		"node1:8041 is suspended or on trial, with no deadline": func(s *State) {
			verdict := ExportedVerdict{Trouble: Trouble{Cause: "it gave no answer", UntilMs: startMs + 1000}}
			s.Nodes[1].Suspicion = &ExportedSuspicion{Verdict: verdict}
		},
		"_000002 has yet to start, with no deadline": func(s *State) {
			s.Apps[0].Containers = []ExportedContainer{{ID: runs(s).Containers[1].ID, Phase: Fetched}}
		},
		"nodes are awaited, with no deadline": func(s *State) { s.Recovery.Awaited = []NodeRecord{{ID: nodeID(7)}} },
		`the agenda: partition "gpu" is unknown`: func(s *State) {
			s.Scheduler.Agenda = &scheduler.Agenda{RedeemIn: []string{"gpu"}}
		},
	} {
		state := reportedState(2)
		damage(state)
		c, err := Import(Config{ContainerExpiryMs: 1000, NodeExpiryMs: 1000}, testQueues[0](), state)
		if c != nil || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestExportRefusesHalfABatch(t *testing.T) {
	c := New(Config{}, testQueues[0](), startMs)
	c.EndBatch()
	must(t, c.Submit(submission(1, "root.a")))
	defer func() {
		if recover() == nil {
			t.Error("a state was exported without the batch's writes")
		}
	}()
	c.Export()
}

// fullCluster has 5,000 nodes with 16 containers each, of 2,000 applications that all want more.
func fullCluster(b *testing.B) *Cluster {
	const nodes, apps = 5000, 2000
	c := New(testConfig, testQueues[2](), startMs)
	run := func() {
		for c.EndBatch(); c.NextDeadlineMs() <= startMs; {
			c.EndBatch()
		}
	}
	for i := range nodes {
		info := &NodeInfo{ID: nodeID(i), Rack: fmt.Sprint("/rack", i/40)}
		must(b, c.RegisterNode(&Registration{Info: info, Total: resource.New(16<<10, 16)}))
	}
	for i := range int32(apps) {
		must(b, c.Submit(submission(i+1, []string{"root.a", "root.b"}[i%2])))
	}
	run()
	allocate := func(request AllocateRequest) {
		for i := range int32(apps) {
			request.Asks = slices.Clone(request.Asks)
			_, err := c.Allocate(ids.Attempt{App: appID(i + 1), Seq: 1}, &request)
			must(b, err)
		}
		run()
	}
	for i := range int32(apps) {
		_, err := c.RegisterMaster(ids.Attempt{App: appID(i + 1), Seq: 1}, MasterAddress{})
		must(b, err)
	}
	allocate(AllocateRequest{Asks: []scheduler.Request{ask(100)}})
	allocate(AllocateRequest{ResponseID: 1})
	allocate(AllocateRequest{ResponseID: 2})
	for i := range nodes {
		h := &Heartbeat{Node: nodeID(i)}
		for _, k := range c.containersOn(c.nodes[h.Node]) {
			h.Containers = append(h.Containers, ContainerStatus{ID: k.ID})
		}
		c.Heartbeat(h)
	}
	run()
	if got := c.Summary().Containers; got != 16*nodes {
		b.Fatalf("the cluster has %d containers", got)
	}
	return c
}

func BenchmarkExport(b *testing.B) {
	c := fullCluster(b)
	b.ReportAllocs()
	for b.Loop() {
		c.Export()
	}
}

func BenchmarkImport(b *testing.B) {
	c := fullCluster(b)
	state := c.Export()
	b.ReportAllocs()
	for b.Loop() {
		_, err := Import(c.config, c.sched.Config(), state)
		must(b, err)
	}
}
