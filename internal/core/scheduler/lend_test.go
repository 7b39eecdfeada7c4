package scheduler

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
)

// idleCluster is nodes of 8 GB, whose containers use an eighth of their size and end only when a test ends them.
type idleCluster struct {
	*Scheduler
	t         *testing.T
	preempted int
}

func newIdleCluster(t *testing.T, cfg *Config, mode ReclaimMode, nodes int) *idleCluster {
	cfg.Reclaim = Reclaim{Mode: mode, MaxFactor: 3}
	c := &idleCluster{Scheduler: New(cfg, 1), t: t}
	c.addNodes(nodes)
	return c
}

func (c *idleCluster) addNodes(count int) {
	for range count {
		id := ids.Node{Host: fmt.Sprint("h", len(c.nodes))}
		c.AddNode(NodeSpec{ID: id, Rack: "/r", Total: resource.New(8192, 64)})
	}
}

func (c *idleCluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// submit gives an application a master only if masterMB is above zero.
func (c *idleCluster) submit(user, queue string, masterMB int64) *App {
	a, err := c.Submit(AppSpec{ID: ids.App{Seq: int32(c.root.appCount + 1)}, User: user, Queue: queue, Type: "SPARK"})
	c.must(err)
	var master []Request
	if masterMB > 0 {
		master = []Request{{Location: Anywhere, Size: resource.New(masterMB, 1)}}
	}
	c.must(c.StartAttempt(a, master))
	return a
}

func (c *idleCluster) ask(a *App, containers int32, sizeMB int64) *App {
	c.must(c.Ask(a, []Request{{Location: Anywhere, Count: containers, Size: resource.New(sizeMB, 1)}}))
	return a
}

// beat lets some seconds pass, each with a heartbeat from every node.
func (c *idleCluster) beat(seconds int) {
	for range seconds {
		c.Advance(c.nowMs + 1000)
		for _, n := range c.nodes {
			offer := Offer{Lends: true, LineMB: 7680}
			for _, k := range n.containers {
				usedMB := int32(k.Size()[resource.Memory] / 8)
				c.Measure(k, Measurement{NowMB: usedMB, PeakMB: usedMB, RanMs: c.nowMs - k.StartMs})
				offer.UsedMB += int64(usedMB)
			}
			c.Offer(n, offer)
		}
		for again := true; again; again = c.NextDeadlineMs() <= c.nowMs {
			c.preempted += len(c.Schedule().Preempted)
		}
		c.Refresh()
		c.must(c.Check())
	}
}

func (c *idleCluster) expectHolds(a *App, regularMB, extraMB int64) {
	c.t.Helper()
	regular, extra := a.Allocated()[resource.Memory], a.Extra()[resource.Memory]
	if regular != regularMB || extra != extraMB {
		c.t.Fatalf("it holds %d MB, and %d MB lent; want %d and %d", regular, extra, regularMB, extraMB)
	}
}

func oneQueue(policy Policy) *Config { return plainConfig(policy, plainQueue("a", 100)) }

func TestLendingWaitsForMeasurementsAndEndsAtTheFactor(t *testing.T) {
	for _, policy := range []Policy{Capacity, Fair, FIFO} {
		c := newIdleCluster(t, oneQueue(policy), ReclaimOn, 1)
		a := c.ask(c.submit("ann", "root.a", 0), 100, 1024)
		c.beat(SettleMs / 1000)
		c.expectHolds(a, 8192, 0)
		c.beat(5)
		c.expectHolds(a, 8192, 2*8192)
	}
}

func TestLentRoomIsSharedByGuarantee(t *testing.T) {
	for _, policy := range []Policy{Capacity, Fair} {
		c := newIdleCluster(t, plainConfig(policy, plainQueue("a", 25), plainQueue("b", 75)), ReclaimOn, 2)
		small, large := c.ask(c.submit("ann", "root.a", 0), 100, 1024), c.ask(c.submit("bob", "root.b", 0), 100, 1024)
		c.beat(15)
		c.expectHolds(small, 4096, 8192)
		c.expectHolds(large, 12288, 24576)
	}
}

func TestAUserLimitGrowsInProportion(t *testing.T) {
	cfg := oneQueue(Capacity)
	cfg.Root.Children[0].UserLimitFactor = 0.25
	c := newIdleCluster(t, cfg, ReclaimOn, 4)
	limited := c.ask(c.submit("ann", "root.a", 0), 100, 1024)
	for _, user := range []string{"bob", "carol", "dave"} {
		c.ask(c.submit(user, "root.a", 0), 8, 1024)
	}
	c.beat(60)
	// The cluster can hold at most three times its size, and a user's last container may go over the limit.
	heldMB := memoryOf(limited.containers)
	if heldMB < 2*8192 || heldMB > 3*8192+1024 {
		t.Errorf("a user who is limited to 8 GB without lending holds %d MB", heldMB)
	}
}

func TestFreedRoomPromotesBeforeItServesALaterApplication(t *testing.T) {
	for _, policy := range []Policy{Capacity, FIFO} {
		c := newIdleCluster(t, oneQueue(policy), ReclaimOn, 1)
		owner := c.ask(c.submit("ann", "root.a", 0), 8, 1024)
		c.beat(15)
		first, second := c.ask(c.submit("ann", "root.a", 0), 2, 1024), c.ask(c.submit("ann", "root.a", 0), 2, 1024)
		c.beat(1)
		before := slices.Clone(first.containers)
		for range 3 {
			c.Release(owner.containers[0])
		}
		c.beat(1)
		c.expectHolds(first, 2048, 0)
		c.expectHolds(second, 1024, 1024)
		if !slices.Equal(first.containers, before) {
			t.Error("the containers were replaced, and not promoted")
		}
	}
}

// FIFO has no limit on masters. Without lending, an application's tasks come before the next one's master.
func TestMastersLeaveRoomForATask(t *testing.T) {
	c := newIdleCluster(t, oneQueue(FIFO), ReclaimOn, 1)
	owner := c.ask(c.submit("ann", "root.a", 0), 8, 1024)
	c.beat(15)
	borrower := c.ask(c.submit("ann", "root.a", 0), 2, 1024)
	for range 10 {
		c.submit("ann", "root.a", 1024)
	}
	c.beat(15)
	for len(owner.containers) > 0 {
		c.Release(owner.containers[0])
	}
	c.beat(1)
	c.expectHolds(borrower, 1024, 1024)
}

func TestAPauseDoesNotKeepAMasterFromRoomThatNoPromotionCanUse(t *testing.T) {
	c := newIdleCluster(t, oneQueue(FIFO), ReclaimOn, 1)
	owner := c.ask(c.submit("ann", "root.a", 0), 8, 1024)
	c.beat(15)
	borrower := c.ask(c.submit("ann", "root.a", 0), 1, 2048)
	c.beat(15)
	c.expectHolds(borrower, 0, 2048)
	next := c.submit("ann", "root.a", 1024)
	c.Offer(c.nodes[0], Offer{LineMB: 7680})
	c.Release(owner.containers[0])
	c.Advance(c.nowMs + 5000)
	c.Schedule()
	c.expectHolds(next, 1024, 0)
}

func TestObservingReportsWhatLendingWouldDo(t *testing.T) {
	run := func(mode ReclaimMode) (*idleCluster, *App) {
		c := newIdleCluster(t, oneQueue(Capacity), mode, 2)
		a := c.ask(c.submit("ann", "root.a", 0), 40, 1024)
		c.beat(30)
		return c, a
	}
	_, borrower := run(ReclaimOn)
	c, _ := run(ReclaimObserve)
	seen := c.View().Observation()
	if seen.MemoryMB != 24*1024 || seen.MemoryMB != borrower.Extra()[resource.Memory] || seen.Evicted > 0 {
		t.Fatalf("observed %+v, where lending gave %v", seen, borrower.Extra())
	}
	for _, n := range c.nodes {
		c.Offer(n, Offer{LineMB: 7680, UsedMB: 7680})
	}
	if evicted := c.View().Observation().Evicted; evicted != 24 {
		t.Errorf("with no idle memory left, %d of 24 containers would have been evicted", evicted)
	}
}

// One queue holds a node within its guarantee, and a second all the others, when a third asks for a part of its
// guarantee or for more than that.
func TestLendingCostsNoQueueItsGuarantee(t *testing.T) {
	for seed := range uint64(max(*moreSeeds, 60)) {
		off, offKills := takeGuaranteeBack(t, seed, ReclaimOff)
		on, onKills := takeGuaranteeBack(t, seed, ReclaimOn)
		if off[len(off)-1] == 0 {
			t.Errorf("seed %d: the queue never got anything", seed)
		}
		if !slices.Equal(on, off) || onKills != offKills {
			t.Errorf("seed %d: regular MB by the second are %v after %d preemptions, and without lending %v after %d",
				seed, on, onKills, off, offKills)
		}
	}
}

func takeGuaranteeBack(t *testing.T, seed uint64, mode ReclaimMode) (regularMB []int64, preempted int) {
	r := rand.New(rand.NewPCG(seed, 0))
	percent, sizeMB := oneOf(r, 25.0, 50), oneOf[int64](r, 1024, 2048)
	policy := oneOf(r, Capacity, Fair)
	cfg := plainConfig(policy, plainQueue("a", 75-percent), plainQueue("b", percent), plainQueue("c", 25))
	cfg.Preemption.Enabled, cfg.Root.Children[1].FairShareTimeoutMs = true, 2000
	c, perNode := newIdleCluster(t, cfg, mode, 1), int32(8192/sizeMB)
	c.ask(c.submit("carol", "root.c", 0), perNode, sizeMB)
	c.beat(1)
	c.addNodes(3 + r.IntN(3))
	c.ask(c.submit("ann", "root.a", 0), perNode*int32(len(c.nodes)-1)+oneOf[int32](r, 0, 3, 200), sizeMB)
	c.beat(15)
	late := c.ask(c.submit("bob", "root.b", 0), oneOf[int32](r, 1, 3, 10, 200), sizeMB)
	for range 20 {
		c.beat(1)
		regularMB = append(regularMB, late.Allocated()[resource.Memory])
	}
	return regularMB, c.preempted
}
