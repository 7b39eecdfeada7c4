package scheduler

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/clew-project/clew/internal/core/resource"
)

// lendingWorld is the part of a world whose nodes measure their containers and offer what is idle. It has random
// numbers of its own, and what it draws does not depend on the mode.
type lendingWorld struct {
	rand *rand.Rand
	// modes are those that each new configuration chooses from.
	modes []ReclaimMode
	// measured has the likes of which any container has been reported, by job or application.
	measured map[string]bool
}

func newLendingWorld(t testing.TB, seed uint64, policy Policy, modes ...ReclaimMode) *world {
	w := newWorld(t, seed, policy)
	w.lending = &lendingWorld{rand.New(rand.NewPCG(seed, 25)), modes, map[string]bool{}}
	cfg := *w.cfg
	w.lending.configure(&cfg)
	if err := w.Configure(&cfg); err != nil {
		t.Fatal(err)
	}
	return w
}

// mostlyOn has a history pass through the other modes now and then.
var mostlyOn = []ReclaimMode{ReclaimOn, ReclaimOn, ReclaimOn, ReclaimOn, ReclaimObserve, ReclaimOff}

func (l *lendingWorld) configure(cfg *Config) {
	if l == nil {
		return
	}
	cfg.Reclaim = Reclaim{Mode: oneOf(l.rand, l.modes...), MaxFactor: oneOf(l.rand, 1.5, 3, 3)}
	var vary func(*QueueConfig)
	vary = func(q *QueueConfig) {
		q.Reclaim.OptOut = l.rand.IntN(10) == 0
		q.Reclaim.OtherTypes = oneOf(l.rand, nil, nil, []string{"apache flink"}, []string{"*"})
		for _, child := range q.Children {
			vary(child)
		}
	}
	vary(cfg.Root)
}

func (l *lendingWorld) describe(spec AppSpec) AppSpec {
	if l != nil {
		spec.Type = oneOf(l.rand, "SPARK", "MAPREDUCE", "TEZ", "clew-run", "Apache Flink", "YARN")
		spec.Job, spec.NoLending = oneOf(l.rand, "", "nightly", "hourly"), l.rand.IntN(10) == 0
	}
	return spec
}

func likeName(c *Container) string {
	owner := c.App.spec.Job
	if owner == "" {
		owner = c.App.spec.ID.String()
	}
	return fmt.Sprint(owner, c.Size()[resource.Memory], c.Priority, c.AM)
}

// report has some nodes send a heartbeat. Containers say that they have run long, since histories are short.
func (w *world) report() {
	l := w.lending
	if l == nil {
		return
	}
	for _, n := range w.nodes {
		if l.rand.IntN(3) > 0 {
			continue
		}
		totalMB := n.spec.Total[resource.Memory]
		offer := Offer{Lends: l.rand.IntN(8) > 0, LineMB: totalMB * 15 / 16, BusyVCores: l.rand.Int64N(3)}
		for _, c := range n.containers {
			usedMB := int32(c.Size()[resource.Memory]) / oneOf[int32](l.rand, 1, 4, 8, 8, 8, 8, 8, 8, 8, 8)
			w.Measure(c, Measurement{NowMB: usedMB, PeakMB: usedMB, RanMs: 40 * (w.nowMs - c.StartMs)})
			l.measured[likeName(c)] = true
			offer.UsedMB += int64(usedMB)
		}
		w.Offer(n, offer)
	}
	w.changed() // a driver schedules after every heartbeat
}

// eachLendingWorld runs a test on histories with lending, under each policy.
func eachLendingWorld(t *testing.T, seeds int, modes []ReclaimMode, test func(t *testing.T, w *world)) {
	if *moreSeeds > 0 {
		seeds = *moreSeeds
	}
	for _, policy := range []Policy{Capacity, Fair, FIFO} {
		for seed := range uint64(seeds / (1 + count(policy == FIFO))) {
			t.Run(fmt.Sprintf("%s-lending-%d", policy, seed), func(t *testing.T) {
				test(t, newLendingWorld(t, seed, policy, modes...))
			})
		}
	}
}

func extrasAmong(containers []*Container) []*Container {
	return slices.DeleteFunc(slices.Clone(containers), func(c *Container) bool { return !c.Extra })
}

func memoryOf(containers []*Container) (sumMB int64) {
	for _, c := range containers {
		sumMB += c.Size()[resource.Memory]
	}
	return sumMB
}
