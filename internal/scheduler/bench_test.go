package scheduler

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/clew-project/clew/internal/ids"
	"github.com/clew-project/clew/internal/resource"
)

// load describes a cluster that is kept full: every application has a backlog, and each batch
// ends the oldest containers and grants their room again.
type load struct {
	policy                     Policy
	nodes, apps, queues, users int
	// slack leaves half of the cluster free, and has each application ask again for what it releases.
	slack, dominant, shapes, locality, userLimits, preemption bool
}

const benchBatch = 256

func (l load) config() *Config {
	cfg := plainConfig(l.policy)
	cfg.MemoryOnly, cfg.Pace = !l.dominant && l.policy != Fair, Pace{PerHeartbeat: 1000}
	cfg.Locality, cfg.Preemption.Enabled = Locality{NodeDelay: 40, RackAdditionalDelay: -1}, l.preemption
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

func (l load) run(b *testing.B) {
	s, r := New(l.config(), 1), rand.New(rand.NewPCG(1, 1))
	for i := range l.nodes {
		s.AddNode(NodeSpec{ID: ids.Node{Host: fmt.Sprint("h", i)}, Rack: fmt.Sprint("/r", i/40), Total: resource.New(32<<10, 32)})
	}
	wanted := int32(1 << 30)
	if l.slack {
		wanted = int32(max(16*l.nodes/l.apps, 1))
	}
	for i := range l.apps {
		a, err := s.Submit(AppSpec{ID: ids.App{Seq: int32(i)}, User: fmt.Sprint("u", i%l.users), Queue: fmt.Sprint("root.q", i%l.queues)})
		if err != nil || s.StartAttempt(a, nil) != nil || s.Ask(a, l.ask(r, i, wanted)) != nil {
			b.Fatal("setting up failed: ", err)
		}
	}
	var running []*Container
	again := l.ask(r, 0, 1)
	batch := func(release int) int {
		s.Advance(s.nowMs + 1)
		for _, c := range running[:release] {
			if s.Release(c); l.slack {
				again[0].Count = int32(c.acctPending() + 1)
				_ = s.Ask(c.App, again)
			}
		}
		granted := s.Schedule().Granted
		running = append(running[release:], granted...)
		return len(granted)
	}
	for range 3000 {
		batch(0)
	}
	r.Shuffle(len(running), func(i, j int) { running[i], running[j] = running[j], running[i] })
	b.ReportAllocs()
	b.ResetTimer()
	for granted := 0; granted < b.N; {
		granted += batch(min(benchBatch, len(running)))
	}
}

func (c *Container) acctPending() int64 { return c.App.accounts[0].pending.count }

// BenchmarkGrant measures one release and one grant.
func BenchmarkGrant(b *testing.B) {
	for _, policy := range []Policy{Capacity, Fair, FIFO} {
		base := load{policy: policy, nodes: 1000, apps: 1000, queues: 50, users: 200}
		if policy == FIFO {
			base.queues = 1
		}
		vary := func(name string, applies bool, change func(*load)) {
			if l := base; applies {
				change(&l)
				b.Run(policy.String()+"/"+name, l.run)
			}
		}
		vary("base", true, func(*load) {})
		vary("10x-nodes", true, func(l *load) { l.nodes *= 10 })
		vary("10x-apps", true, func(l *load) { l.apps *= 10 })
		vary("10x-queues", policy != FIFO, func(l *load) { l.queues *= 10 })
		vary("half-empty", policy == Capacity, func(l *load) { l.slack = true })
		vary("half-empty-10x-nodes", policy == Capacity, func(l *load) { l.slack, l.nodes = true, 10*l.nodes })
		vary("32-shapes", policy != FIFO, func(l *load) { l.shapes, l.dominant = true, true })
		vary("locality", policy == Capacity, func(l *load) { l.locality = true })
		vary("5000-users-at-limits", policy == Capacity, func(l *load) { l.userLimits, l.users, l.apps, l.queues = true, 5000, 5000, 1 })
		vary("preemption-on", policy == Capacity, func(l *load) { l.preemption = true })
	}
}
