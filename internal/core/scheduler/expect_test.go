package scheduler

import "testing"

// lendableAfterWave has eight tasks of 1 GB end with this mean and a peak of 768 MB, and eight more take their place.
// It returns what the node can lend before those have been measured.
func lendableAfterWave(t *testing.T, meanMB int32, between func(*idleCluster, *App)) int64 {
	c := newIdleCluster(t, oneQueue(Capacity), ReclaimOn, 1)
	a, n := c.ask(c.submit("ann", "root.a", 0), 8, 1024), c.nodes[0]
	c.beat(1)
	for len(a.containers) > 0 {
		k := a.containers[0]
		c.Measure(k, Measurement{MeanMB: meanMB, PeakMB: 768, RanMs: 60_000})
		c.Learn(k, false)
		c.Release(k)
	}
	c.ask(a, 8, 1024)
	c.beat(1)
	between(c, a)
	c.Offer(n, Offer{Lends: true, LineMB: 7680})
	c.must(c.Check())
	return c.NodeLoans(n).LendableMB
}

func TestANodeKeepsOneMarginForAllPeaks(t *testing.T) {
	nothing := func(*idleCluster, *App) {}
	steady, varying := lendableAfterWave(t, 768, nothing), lendableAfterWave(t, 512, nothing)
	// Eight margins of 256 MB have a root sum of squares of 724.
	if steady != 7680-8*768 || varying != 7680-8*512-363 {
		t.Errorf("it can lend %d MB beside steady tasks, and %d beside those that vary", steady, varying)
	}
}

func TestOnlyACostlyEvictionMakesALikeCountForMore(t *testing.T) {
	evictAfter := func(ranMs int64) func(*idleCluster, *App) {
		return func(c *idleCluster, a *App) {
			c.Offer(c.nodes[0], Offer{Lends: true, LineMB: 7680})
			c.ask(a, 1, 1024)
			k := c.Schedule().Granted[0]
			c.Measure(k, Measurement{NowMB: 100, PeakMB: 100, RanMs: ranMs})
			c.Learn(k, true)
			c.Release(k)
		}
	}
	cheap, costly := lendableAfterWave(t, 512, evictAfter(1000)), lendableAfterWave(t, 512, evictAfter(YouthMs))
	if cheap != 7680-8*512-363 || costly != 7680-8*576-272 {
		t.Errorf("it can lend %d MB after a cheap eviction, and %d after a costly one", cheap, costly)
	}
}
