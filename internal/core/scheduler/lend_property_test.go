package scheduler

import (
	"slices"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/core/resource"
)

func TestObservingChangesNoDecision(t *testing.T) {
	t.Parallel()
	var gained float64
	for seed := range uint64(max(*moreSeeds, 30)) {
		policy := Policy(seed % 3)
		off, observing := newLendingWorld(t, seed, policy, ReclaimOff), newLendingWorld(t, seed, policy, ReclaimObserve)
		off.play(120, func() {})
		observing.play(120, func() {})
		if !slices.Equal(off.log, observing.log) {
			t.Errorf("%s, seed %d: observing changed the decisions", policy, seed)
		}
		if off.View().Observation() != (Observation{}) {
			t.Errorf("%s, seed %d: something was observed while lending was off", policy, seed)
		}
		gained += observing.View().Observation().GainedMBSeconds
	}
	if gained == 0 {
		t.Error("no history would have gained anything")
	}
}

func TestLendingKeepsItsRules(t *testing.T) {
	seen := map[string]int{}
	eachLendingWorld(t, 60, mostlyOn, func(t *testing.T, w *world) {
		w.decided = func(d *Decisions) {
			for _, c := range extrasAmong(d.Granted) {
				checkBorrower(t, w, c)
				checkLender(t, w, c)
				seen[w.cfg.Policy.String()]++
				seen["partition "+c.Node.Partition()]++
				seen[c.App.spec.Type]++
			}
			for _, c := range slices.Concat(d.Granted, d.Promoted) {
				checkMaximumsWithExtras(t, w, c)
			}
			if len(extrasAmong(d.Evicted)) < len(d.Evicted) || len(extrasAmong(d.Preempted)) > 0 {
				t.Fatal("a regular container was evicted, or an extra one preempted")
			}
			for _, c := range d.Promoted {
				if c.Extra || !slices.Contains(slices.Concat(c.Node.containers, d.Preempted), c) {
					t.Fatal("a promoted container is still extra, or has left its node")
				}
			}
			seen["promoted"] += len(d.Promoted)
			seen["evicted"] += len(d.Evicted)
		}
		w.play(120, func() {})
	})
	t.Log(seen)
	for _, what := range []string{"capacity", "fair", "fifo", "partition x", "Apache Flink", "promoted", "evicted"} {
		if seen[what] == 0 && *moreSeeds == 0 {
			t.Errorf("no history had %q", what)
		}
	}
}

func checkBorrower(t *testing.T, w *world, c *Container) {
	spec, queue := c.App.spec, c.App.queue.cfg.Reclaim
	survives := slices.Contains(strings.Fields("SPARK MAPREDUCE TEZ clew-run"), spec.Type)
	optedIn := slices.Contains(queue.OtherTypes, "*") || slices.Contains(queue.OtherTypes, strings.ToLower(spec.Type))
	switch {
	case w.cfg.Reclaim.Mode != ReclaimOn:
		t.Fatalf("memory was lent in the mode %s", w.cfg.Reclaim.Mode)
	case c.AM || !c.App.Admitted():
		t.Fatal("a master, or an application without one, runs on lent memory")
	case spec.NoLending || queue.OptOut || !survives && !optedIn:
		t.Fatalf("%+v runs on lent memory in a queue with %+v", spec, queue)
	case c.askedIn != c.Node.part || c.App.shuns(c.Node):
		t.Fatal("an extra container is on a node that was not asked for")
	case c.Size()[2] > 0:
		t.Fatal("a GPU was lent")
	}
}

func checkLender(t *testing.T, w *world, granted *Container) {
	n := granted.Node
	offer, totalMB := n.loans.offer, n.spec.Total[resource.Memory]
	if !offer.Lends || !n.open {
		t.Fatal("a node that lends nothing got an extra container")
	}
	// The node may fill up with regular containers at any time.
	extraMB := memoryOf(extrasAmong(n.containers))
	if float64(totalMB+extraMB) > w.cfg.Reclaim.MaxFactor*float64(totalMB) {
		t.Fatalf("a node of %d MB has lent %d MB, with a factor of %g", totalMB, extraMB, w.cfg.Reclaim.MaxFactor)
	}
	var leastMB int64
	for _, c := range n.containers {
		if w.lending.measured[likeName(c)] {
			leastMB += int64(c.expected.NowMB)
		} else {
			leastMB += c.Size()[resource.Memory]
		}
	}
	if leastMB > offer.LineMB {
		t.Fatalf("what is used or was never measured comes to %d MB, above the line of %d", leastMB, offer.LineMB)
	}
}

// checkMaximumsWithExtras takes the maximums from the oracle.
func checkMaximumsWithExtras(t *testing.T, w *world, c *Container) {
	partition := c.Node.Partition()
	for q := range c.App.queue.upward {
		if q.parent == nil || w.cfg.Policy == FIFO {
			continue
		}
		info, mostMB := w.QueueInfo(q, partition), newOracle(w, partition).maximum(q)[resource.Memory]
		heldMB := info.Allocated[resource.Memory] + info.Extra[resource.Memory]
		isBelowWhole := mostMB < w.PartitionTotal(partition)[resource.Memory]
		if isBelowWhole && info.ExtraContainers > 0 && heldMB > mostMB {
			t.Fatalf("%s holds %d MB with its extra containers, and its maximum is %d", q.path, heldMB, mostMB)
		}
	}
}

// The lender's indexes must hide nothing that a scan of every ask and node would lend.
func TestNothingLendableIsLeftOver(t *testing.T) {
	eachLendingWorld(t, 40, mostlyOn, func(t *testing.T, w *world) {
		w.play(120, func() {
			for _, a := range w.apps {
				for acct := range a.accounts.all {
					checkNothingToLend(t, w, acct)
				}
			}
		})
	})
}

func checkNothingToLend(t *testing.T, w *world, acct *account) {
	if !w.lender.isOn() || acct.leaf().pace.parked {
		return
	}
	for k := range acct.asksToLendTo() {
		need := k.loanNeed()
		if w.lender.limiter(acct, &need) != nil || w.lender.wouldPreempt(k) {
			continue
		}
		for _, n := range w.nodes {
			_, accepted := k.accepts(n)
			if accepted && n.part == acct.part && need.within(new(w.lendable(n))) {
				t.Fatalf("%s could lend to %s, which waits", n.spec.ID, acct.app.spec.ID)
			}
		}
	}
}
