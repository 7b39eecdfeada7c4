package scheduler

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
)

// world drives a scheduler through a seeded random history.
type world struct {
	*Scheduler
	t      testing.TB
	rand   *rand.Rand
	apps   []*App
	leaves []string
	nextID int32
	// manyAsks has applications send several like asks at once, which then sleep in line.
	manyAsks bool
	// log has a line for each decision, to compare two runs by.
	log []string
	// decided sees the result of each pass.
	decided func(*Decisions)
	// lending is nil unless nodes offer their idle memory.
	lending *lendingWorld
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func (w *world) chance(percent int) bool { return w.rand.IntN(100) < percent }

func plainConfig(policy Policy, children ...*QueueConfig) *Config {
	root := plainQueue("root", 100)
	root.Children, root.Order = children, OrderUtilization
	if policy == Fair {
		root.Order = OrderFair
	}
	return &Config{
		Policy: policy, Types: resource.DefaultTypes(), MemoryOnly: policy != Fair, Root: root, HeartbeatMs: 1000,
		MinAllocation: resource.New(1024, 1), Increment: resource.New(1024, 1), MaxAllocation: resource.New(1<<20, 128),
		MaxApplications: NoCountLimit, MaxRunningAppsPerUser: NoCountLimit,
		Preemption: Preemption{IntervalMs: 1000, WaitBeforeKillMs: 2000, PerRound: 1, NaturalTermination: 1, DeadZone: 0.1},
	}
}

func plainQueue(name string, percent float64) *QueueConfig {
	return &QueueConfig{
		Name: name, MaxAllocation: resource.Unlimited(), MaxRunningApps: NoCountLimit,
		CapacityQueue: CapacityQueue{
			Quotas: map[string]Quota{"": {Uniform(Percent, percent), Uniform(Percent, 100), 1}}, Labels: []string{"*"},
			MinUserLimitPercent: 100, UserLimitFactor: -1, MaxApplications: NoCountLimit,
		},
		FairQueue: FairQueue{Weight: percent, MaxAMShare: -1, MinShareTimeoutMs: -1, FairShareTimeoutMs: -1, FairShareThreshold: 1},
	}
}

func (w *world) randomConfig(policy Policy, dominant, gpus bool) *Config {
	cfg := plainConfig(policy, plainQueue("default", 100))
	defer w.lending.configure(cfg)
	cfg.MemoryOnly = !dominant && policy != Fair
	if gpus {
		cfg.Types = append(cfg.Types, resource.Type{Name: resource.GPUName})
		cfg.MaxAllocation[2] = 8
	}
	w.leaves = []string{"root.default"}
	if policy == FIFO {
		return cfg
	}
	w.leaves = nil
	cfg.Root = w.randomQueue(cfg, "root", "root", 100, dominant)
	cfg.MaxRunningAppsPerUser = oneOf(w.rand, 3, NoCountLimit, NoCountLimit)
	cfg.Pace = oneOf(w.rand, Pace{}, Pace{PerHeartbeat: 1}, Pace{PerHeartbeat: 1, HalfOfFree: true})
	cfg.Locality = oneOf(w.rand, Locality{}, Locality{40, -1, false, 500, 500}, Locality{2, 1, true, 300, 0})
	cfg.Preemption.Enabled, cfg.Preemption.ObserveOnly = w.chance(50), w.chance(20)
	cfg.Preemption.BalanceSpare, cfg.Preemption.BalanceWaitMs = w.chance(30), 3000
	cfg.Preemption.IntraQueue, cfg.Preemption.PriorityFirst, cfg.Preemption.IntraQueueLimit = w.chance(40), w.chance(50), 0.5
	cfg.Preemption.PerRound, cfg.Preemption.NaturalTermination = oneOf(w.rand, 0.1, 1), oneOf(w.rand, 0.2, 1)
	return cfg
}

// randomQueue varies the settings; the tree keeps its shape, so that any configuration can follow any other.
func (w *world) randomQueue(cfg *Config, name, path string, percent float64, dominant bool) *QueueConfig {
	q, r := plainQueue(name, percent), w.rand
	quota := Quota{Uniform(Percent, percent), Uniform(Percent, max(percent, oneOf(r, 30.0, 60, 100, 100))), oneOf(r, 0.1, 0.5, 1)}
	q.Quotas = map[string]Quota{"": quota, "x": quota}
	if path == "root" || w.chance(60) {
		q.Quotas["y"] = quota
	}
	q.Priority, q.NoPreemption = r.IntN(2), w.chance(10)
	q.MaxRunningApps = oneOf(r, 2, 5, NoCountLimit, NoCountLimit, NoCountLimit)
	q.MinUserLimitPercent, q.UserLimitFactor = oneOf(r, 100.0, 50, 10), oneOf(r, 1, 0.5, 3, -1)
	q.UserWeights = oneOf(r, nil, map[string]float64{"u0": 1.5, "u1": 0.5})
	q.SizeBasedWeight, q.MaxAMShare = w.chance(20), oneOf(r, -1, 0.5, 0.2)
	q.MinShareTimeoutMs, q.FairShareTimeoutMs, q.FairShareThreshold = oneOf[int64](r, -1, 1000), oneOf[int64](r, -1, 0, 2000), oneOf(r, 0.5, 1)
	if w.chance(10) {
		q.MaxPerApp = resource.New(6144, 0)
	}
	if cfg.Policy == Fair && path != "root" {
		q.MinResources = oneOf(r, resource.Vector{}, resource.New(4096, 4))
		q.MaxResources = oneOf(r, nil, new(Uniform(Percent, 50)))
	}
	names := map[string][]string{"root": {"a", "b", "p"}, "root.p": {"c", "d", "e"}}[path]
	for i, share := range oneOf(r, []float64{20, 50, 30}, []float64{0, 10, 90}, []float64{40, 40, 20})[:len(names)] {
		q.Children = append(q.Children, w.randomQueue(cfg, names[i], path+"."+names[i], share, dominant))
	}
	switch q.Order = oneOf(r, OrderFIFO, OrderFair); {
	case names == nil:
		w.leaves = append(w.leaves, path)
	case cfg.Policy == Capacity:
		q.Order = oneOf(r, OrderUtilization, OrderPriorityUtilization)
	default:
		q.Order = OrderFair
	}
	if cfg.Policy == Fair && dominant && q.Order == OrderFair {
		q.Order = OrderDRF
	}
	return q
}

func newWorld(t testing.TB, seed uint64, policy Policy) *world {
	w := &world{t: t, rand: rand.New(rand.NewPCG(seed, uint64(policy)))}
	dominant := w.chance(50)
	w.Scheduler = New(w.randomConfig(policy, dominant, dominant && w.chance(40)), 1)
	if policy == Capacity && w.chance(40) {
		w.SetLabel("x", true)
		w.SetLabel("y", false)
	}
	for range 2 + w.rand.IntN(8) {
		w.AddNode(w.randomNode())
	}
	return w
}

func (w *world) randomNode() NodeSpec {
	w.nextID++
	spec := NodeSpec{
		ID: ids.Node{Host: fmt.Sprint("h", w.rand.IntN(12)), Port: w.nextID}, Rack: fmt.Sprint("/r", w.rand.IntN(3)),
		Label: oneOf(w.rand, "", "", "", "x", "y"), Total: resource.New(oneOf[int64](w.rand, 4096, 8192, 9000), oneOf[int64](w.rand, 4, 8)),
	}
	if len(w.cfg.Types) > 2 {
		spec.Total[2] = oneOf[int64](w.rand, 0, 2)
	}
	return spec
}

func (w *world) randomAsk() []Request {
	r := w.rand
	total := Request{
		Priority: int32(r.IntN(3)), RequestID: int64(r.IntN(2)), Location: Anywhere, Count: int32(oneOf(r, 0, 1, 3, 10, 40)),
		Size: resource.New(oneOf[int64](r, 1024, 1024, 1500, 4096), oneOf[int64](r, 1, 1, 3)),
	}
	if len(w.cfg.Types) > 2 && w.chance(20) {
		total.Size[2] = 1
	}
	if !w.chance(25) {
		if w.chance(20) {
			total.Label, total.HasLabel = oneOf(r, "x", "y"), true
		}
		return []Request{total}
	}
	host, rack := total, total
	host.Location, rack.Location = fmt.Sprint("h", r.IntN(12)), fmt.Sprint("/r", r.IntN(3))
	total.Strict = w.chance(30)
	rack.Strict = total.Strict && w.chance(50)
	return []Request{host, rack, total}
}

func (w *world) askAlike(a *App) {
	size := resource.New(oneOf[int64](w.rand, 1024, 2048), 1)
	for range 4 {
		total := Request{RequestID: w.rand.Int64N(12), Location: Anywhere, Count: w.rand.Int32N(3), Size: size}
		total.Strict = w.chance(80)
		place := total
		place.Location = oneOf(w.rand, "h0", "h1", "/r0", oneOf(w.rand, w.nodes...).spec.ID.Host)
		place.Strict = w.chance(10)
		_ = w.Ask(a, []Request{place, total})
	}
}

func (w *world) submit() {
	w.nextID++
	a, err := w.Submit(w.lending.describe(AppSpec{
		ID: ids.App{ClusterMs: 1, Seq: w.nextID}, User: fmt.Sprint("u", w.rand.IntN(3)), Queue: oneOf(w.rand, w.leaves...),
		Priority: int32(w.rand.IntN(2)), Costly: w.chance(10),
	}))
	if err != nil {
		w.t.Fatal(err)
	}
	w.apps = append(w.apps, a)
	w.startAttempt(a)
}

func (w *world) startAttempt(a *App) {
	am := oneOf(w.rand, nil, []Request{{Location: Anywhere, Size: resource.New(oneOf[int64](w.rand, 1024, 2048), 1)}})
	if err := w.StartAttempt(a, am); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) releaseAll(containers []*Container) {
	for _, c := range slices.Clone(containers) {
		w.lose(c)
	}
}

// lose releases a container and, if it was a master, starts the next attempt.
func (w *world) lose(c *Container) {
	w.Learn(c, c.acct == nil)
	if w.Release(c); c.AM && c.App.stage != noAttempt {
		w.startAttempt(c.App)
	}
}

// act applies one random input. Refusals are part of the history.
func (w *world) act() {
	w.report()
	if len(w.apps) == 0 {
		w.submit()
	}
	a, n := oneOf(w.rand, w.apps...), oneOf(w.rand, w.nodes...)
	switch roll := w.rand.IntN(100); {
	case roll < 12:
		w.submit()
	case roll < 40 && !a.master.waiting:
		_ = w.Ask(a, w.randomAsk())
		if w.manyAsks {
			w.askAlike(a)
		}
	case roll < 76 && len(n.containers) > 0:
		w.actOnContainer(oneOf(w.rand, n.containers...))
	case roll < 76:
	case roll < 81:
		w.EndAttempt(a)
		w.releaseAll(a.containers)
		w.RemoveApp(a)
		w.apps = without(w.apps, a)
	case roll < 84:
		place := []string{oneOf(w.rand, n.spec.ID.Host, n.spec.Rack)}
		w.Blacklist(a, oneOf(w.rand, place, nil), oneOf(w.rand, place, nil))
	case roll < 87:
		_ = w.Move(a, oneOf(w.rand, w.leaves...))
	case roll < 89:
		w.SetPriority(a, int32(w.rand.IntN(3)))
	case roll < 91:
		if err := w.Configure(w.randomConfig(w.cfg.Policy, !w.cfg.MemoryOnly, len(w.cfg.Types) > 2)); err != nil {
			w.t.Fatal(err)
		}
	default:
		w.actOnNode(n)
	}
}

func (w *world) actOnContainer(c *Container) {
	switch roll := w.rand.IntN(10); {
	case roll == 0:
		w.Requeue(c)
	case roll == 1 && !c.AM:
		size := *c.Size()
		size[resource.Memory] = oneOf[int64](w.rand, 1024, 3072)
		_ = w.Resize(c, size)
	case !c.AM || roll == 2:
		w.lose(c)
	}
}

func (w *world) actOnNode(n *Node) {
	switch roll := w.rand.IntN(5); {
	case roll == 0 && len(w.nodes) > 1:
		w.releaseAll(n.containers)
		w.RemoveNode(n)
	case roll == 1:
		spec := w.randomNode()
		spec.ID = n.spec.ID
		w.UpdateNode(n, spec)
	case roll == 2:
		w.AddNode(w.randomNode())
	default:
		w.SetNodeOpen(n, w.chance(70))
	}
}

// run lets time pass, scheduling whenever the scheduler asks for it.
func (w *world) run(forMs int64) {
	endMs := w.nowMs + forMs
	for passes := 0; w.NextDeadlineMs() <= endMs; passes++ {
		if passes > 5000 {
			w.t.Fatal("the scheduler does not come to rest")
		}
		w.Advance(w.NextDeadlineMs())
		d := w.Schedule()
		for _, c := range d.Granted {
			w.log = append(w.log, fmt.Sprint(w.nowMs, " grant ", c.App.spec.ID, c.Node.spec.ID, *c.Size()))
		}
		w.log = append(w.log, fmt.Sprint(d.Ledger, d.Episodes))
		if w.decided != nil {
			w.decided(d)
		}
		for _, c := range slices.Concat(d.Preempted, d.Evicted) {
			w.lose(c)
		}
	}
	w.Advance(endMs)
}

// play runs a history, calling after whenever the scheduler has dealt with its inputs.
func (w *world) play(steps int, after func()) {
	for range steps {
		for range 1 + w.rand.IntN(3) {
			w.act()
		}
		w.run(oneOf[int64](w.rand, 0, 0, 100, 700, 3000))
		after()
	}
}

// eachWorld runs a test on the same histories every time, under each policy.
func eachWorld(t *testing.T, seeds int, test func(t *testing.T, w *world)) {
	eachLendingWorld(t, seeds/4, mostlyOn, test)
	if *moreSeeds > 0 {
		seeds = *moreSeeds
	} else if testing.Short() {
		seeds /= 5
	}
	for _, policy := range []Policy{Capacity, Fair, FIFO} {
		// Rare histories, in which a sleeping ask must be woken.
		chosen := []int{811, 957, 1177, 1393, 1559, 1659, 1855, 1965}
		for seed := range seeds / (1 + 3*count(policy == FIFO)) {
			chosen = append(chosen, seed)
		}
		for _, seed := range chosen {
			t.Run(fmt.Sprintf("%s-%d", policy, seed), func(t *testing.T) { test(t, newWorld(t, uint64(seed), policy)) })
		}
	}
}

func (s step) String() string {
	parts := []string{fmt.Sprint("action ", s.action)}
	if s.ask != nil {
		parts = append(parts, fmt.Sprint(s.ask.app.spec, s.ask.priority, s.ask.shape.size))
	}
	if s.node != nil {
		parts = append(parts, s.node.spec.ID.String())
	}
	return strings.Join(parts, " ")
}
