package scheduler

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
)

// load describes a cluster that is kept full: every application has a backlog, and each batch
// ends the oldest containers and grants their room again.
type load struct {
	policy                     Policy
	nodes, apps, queues, users int
	// slack leaves half of the cluster free, and has each application ask again for what it releases.
	slack, dominant, shapes, locality, userLimits, preemption bool
	// With a mode other than off, each batch has one heartbeat, of a node whose containers use half of their size.
	reclaim ReclaimMode
}

const benchBatch = 256

func (l load) config() *Config {
	cfg := plainConfig(l.policy)
	cfg.MemoryOnly, cfg.Pace = !l.dominant && l.policy != Fair, Pace{PerHeartbeat: 1000}
	cfg.Locality, cfg.Preemption.Enabled = Locality{NodeDelay: 40, RackAdditionalDelay: -1}, l.preemption
	cfg.Reclaim = Reclaim{Mode: l.reclaim, MaxFactor: 3}
	for i := range l.queues {
		q := plainQueue(fmt.Sprint("q", i), 100/float64(l.queues))
		if q.Order = OrderFair; l.userLimits {
			q.Order, q.MinUserLimitPercent, q.UserLimitFactor = OrderFIFO, 0.01, 100/float64(l.users)*float64(l.queues)/100
		}
		if l.policy == FIFO {
			q.Order = OrderFIFO
		}
		cfg.Root.Children = append(cfg.Root.Children, q)
	}
	return cfg
}

func (l load) ask(r *rand.Rand, app int, wanted int32) []Request {
	total := Request{Location: Anywhere, Count: wanted, Size: resource.New(1024, 1)}
	if l.shapes {
		total.Size = resource.New(int64(1+app%8)*1024, int64(1+app/8%4))
	}
	rows := []Request{total}
	for i := 0; l.locality && i < 60; i++ {
		node := r.IntN(l.nodes)
		host, rack := total, total
		host.Location, rack.Location = fmt.Sprint("h", node), fmt.Sprint("/r", node/40)
		rows = append(rows, host, rack)
	}
	return rows
}

// start fills the cluster, and returns a function that releases and grants at least so many containers, and says how many.
func (l load) start(b *testing.B) (churn func(containers int) int) {
	s, r := New(l.config(), 1), rand.New(rand.NewPCG(1, 1))
	var spare []*Container // the cluster uses containers again too
	s.NewContainer = func() (c *Container) {
		if len(spare) == 0 {
			return new(Container)
		}
		c, spare = spare[len(spare)-1], spare[:len(spare)-1]
		return c
	}
	for i := range l.nodes {
		s.AddNode(NodeSpec{ID: ids.Node{Host: fmt.Sprint("h", i)}, Rack: fmt.Sprint("/r", i/40), Total: resource.New(32<<10, 32)})
	}
	wanted := int32(1 << 30)
	if l.slack {
		wanted = int32(max(16*l.nodes/l.apps, 1))
	}
	for i := range l.apps {
		a, err := s.Submit(AppSpec{
			ID: ids.App{Seq: int32(i)}, User: fmt.Sprint("u", i%l.users), Queue: fmt.Sprint("root.q", i%l.queues),
			Type: "SPARK",
		})
		if err != nil || s.StartAttempt(a, nil) != nil || s.Ask(a, l.ask(r, i, wanted)) != nil {
			b.Fatal("setting up failed: ", err)
		}
	}
	var running []*Container
	again := l.ask(r, 0, 1)
	batch := func(release int) int {
		s.Advance(s.nowMs + 1)
		if l.reclaim != ReclaimOff {
			reportHalfUsed(s, s.nodes[s.nowMs%int64(l.nodes)])
		}
		s.Prefetch(running[:release]) // as the cluster does
		for _, c := range running[:release] {
			if s.Release(c); l.slack {
				again[0].Count = int32(c.acctPending() + 1)
				_ = s.Ask(c.App, again)
			}
		}
		spare = append(spare, running[:release]...)
		granted := s.Schedule().Granted
		running = append(running[release:], granted...)
		return len(granted)
	}
	for range 3000 {
		batch(0)
	}
	r.Shuffle(len(running), func(i, j int) { running[i], running[j] = running[j], running[i] })
	return func(containers int) (granted int) {
		for granted < containers {
			granted += batch(min(benchBatch, len(running)))
		}
		return granted
	}
}

func reportHalfUsed(s *Scheduler, n *Node) {
	offer := Offer{Lends: true, LineMB: n.spec.Total[resource.Memory]}
	for _, c := range n.containers {
		usedMB := int32(c.Size()[resource.Memory] / 2)
		s.Measure(c, Measurement{NowMB: usedMB, PeakMB: usedMB, RanMs: SettleMs + s.nowMs - c.StartMs})
		offer.UsedMB += int64(usedMB)
	}
	s.Offer(n, offer)
}

func (l load) run(b *testing.B) {
	churn := l.start(b)
	b.ReportAllocs()
	b.ResetTimer()
	churn(b.N)
}

func baseLoad(policy Policy) load {
	if policy == FIFO {
		return load{policy: policy, nodes: 1000, apps: 1000, queues: 1, users: 200}
	}
	return load{policy: policy, nodes: 1000, apps: 1000, queues: 50, users: 200}
}

// BenchmarkGrowth measures how many times as much a release and a grant cost at ten times the size. The two
// clusters take turns, so that both meet the same noise, and the median turn counts.
func BenchmarkGrowth(b *testing.B) {
	for _, policy := range []Policy{Capacity, Fair, FIFO} {
		base := baseLoad(policy)
		nodes, apps, queues := base, base, base
		nodes.nodes, apps.apps, queues.queues = 10*base.nodes, 10*base.apps, 10*base.queues
		b.Run(policy.String()+"/nodes", base.against(nodes))
		b.Run(policy.String()+"/applications", base.against(apps))
		if policy != FIFO {
			b.Run(policy.String()+"/queues", base.against(queues))
		}
	}
}

func (l load) against(grown load) func(*testing.B) {
	cost := func(churn func(int) int) float64 {
		start := time.Now()
		granted := churn(50_000)
		return float64(time.Since(start)) / float64(granted)
	}
	return func(b *testing.B) {
		small, large := l.start(b), grown.start(b)
		var ratios []float64
		for b.Loop() {
			ratios = append(ratios, cost(large)/cost(small))
		}
		b.ReportMetric(slices.Sorted(slices.Values(ratios))[len(ratios)/2], "x-base")
	}
}

func (c *Container) acctPending() int64 { return c.App.accounts[0].pending.count }

// BenchmarkGrant measures one release and one grant.
func BenchmarkGrant(b *testing.B) {
	for _, policy := range []Policy{Capacity, Fair, FIFO} {
		base := baseLoad(policy)
		vary := func(name string, applies bool, change func(*load)) {
			if l := base; applies {
				change(&l)
				b.Run(policy.String()+"/"+name, l.run)
			}
		}
		vary("base", true, func(*load) {})
		vary("half-empty", policy == Capacity, func(l *load) { l.slack = true })
		vary("half-empty-10x-nodes", policy == Capacity, func(l *load) { l.slack, l.nodes = true, 10*l.nodes })
		vary("32-shapes", policy != FIFO, func(l *load) { l.shapes, l.dominant = true, true })
		vary("locality", policy == Capacity, func(l *load) { l.locality = true })
		vary("5000-users-at-limits", policy == Capacity, func(l *load) { l.userLimits, l.users, l.apps, l.queues = true, 5000, 5000, 1 })
		vary("preemption-on", policy == Capacity, func(l *load) { l.preemption = true })
		vary("lending-observed", policy == Capacity, func(l *load) { l.reclaim = ReclaimObserve })
		vary("lending-on", policy == Capacity, func(l *load) { l.reclaim = ReclaimOn })
	}
}
