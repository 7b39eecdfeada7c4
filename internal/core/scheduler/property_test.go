package scheduler

import (
	"flag"
	"slices"
	"testing"

	"github.com/clew-project/clew/internal/core/resource"
)

var moreSeeds = flag.Int("seeds", 0, "random histories for each property and policy, in place of the quick default")

func TestIndexedEngineAgreesWithPlainScan(t *testing.T) {
	eachWorld(t, 120, func(t *testing.T, w *world) {
		w.manyAsks = len(w.nodes)%2 == 0
		w.observe = func(p *partition, mode schedulingMode, got step) {
			want := referencePick(w.Scheduler, p, mode)
			if got.action == actEndTurn {
				// The reference ends turns as it goes, so it must find nothing in that queue either.
				if want.action == actGrant && want.ask.app.queue.isWithin(got.queue.queue) {
					t.Fatalf("the turn of %s ended, but the reference finds %v", got.queue.queue.path, want)
				}
			} else if got != want {
				t.Fatalf("at %d ms in partition %q, mode %d:\n got %v\nwant %v", w.nowMs, p.name, mode, got, want)
			}
		}
		w.play(120, func() {
			if err := w.Check(); err != nil {
				t.Fatal(err)
			}
		})
	})
}

func TestSameHistoryGivesSameDecisions(t *testing.T) {
	for seed := range uint64(20) {
		first, second := newWorld(t, seed, Policy(seed%2)), newWorld(t, seed, Policy(seed%2))
		first.play(120, func() {})
		// Asking must change nothing either.
		second.play(120, func() {
			for _, a := range second.apps {
				second.Explain(a)
				second.Headroom(a)
				second.QueueInfo(a.queue, "")
			}
		})
		if !slices.Equal(first.log, second.log) {
			t.Errorf("seed %d: the decisions differ", seed)
		}
	}
}

// The limits come from the oracle, not from the code that enforces them.
func TestNoGrantBreaksALimit(t *testing.T) {
	eachWorld(t, 80, func(t *testing.T, w *world) {
		w.observe = func(p *partition, mode schedulingMode, next step) {
			if next.action != actGrant || mode == ignoreExclusivity || w.cfg.Policy != Capacity {
				return
			}
			a := next.ask.app
			checkUserLimit(t, w, a, p.name)
			info := w.QueueInfo(a.queue, p.name)
			if !a.Admitted() || info.RunningApps < info.ActiveApps {
				t.Fatalf("%s gets a container without being admitted", a.spec.ID)
			}
		}
		w.decided = func(d *Decisions) {
			for _, c := range slices.Concat(d.Granted, d.Grown, d.Promoted) {
				if !c.Extra {
					checkFits(t, w, c)
				}
			}
		}
		w.play(120, func() {})
	})
}

func checkFits(t *testing.T, w *world, c *Container) {
	within := func(what string, used, limit resource.Vector) {
		for d := range w.cfg.Types {
			// An increase is of memory alone, and on a node that has shrunk the other types may be over already.
			if counts := c.shape.counted[d] > 0 && (d == resource.Memory || c.StartMs == w.nowMs && c.Size()[0] != 3072); counts && used[d] > limit[d] {
				t.Fatalf("after a grant of %v, %s holds %v of %v", *c.Size(), what, used, limit)
			}
		}
	}
	if within("the node", c.Node.Allocated(), c.Node.spec.Total); !c.Node.open {
		t.Fatal("a closed node got a container")
	}
	// Guests are not bound by a queue's maximum, but count against it.
	if c.Node.part.takesGuests() {
		return
	}
	for q := range c.App.queue.upward {
		info := w.QueueInfo(q, c.Node.Partition())
		if q.parent != nil && w.cfg.Policy != FIFO {
			within(q.path, info.Allocated, newOracle(w, c.Node.Partition()).maximum(q))
		}
	}
}

func TestEveryWaitingApplicationHasARealBlocker(t *testing.T) {
	eachWorld(t, 80, func(t *testing.T, w *world) {
		w.play(120, func() {
			for _, a := range w.apps {
				causes := w.Explain(a).Causes
				waits := !a.Pending().IsZero() || !a.Admitted() || a.waits.starting
				if waits != (len(causes) > 0) || waits && causes[0].Code == InLine {
					t.Fatalf("%s asks for %v and has the causes %+v", a.spec.ID, a.Asks(), causes)
				}
				if waits != (a.Class() != NotWaiting) {
					t.Fatalf("%s is in class %s with the causes %+v", a.spec.ID, a.Class(), causes)
				}
			}
		})
	})
}

func TestEveryKillIsFollowedByItsGrant(t *testing.T) {
	kills := 0
	eachWorld(t, 80, func(t *testing.T, w *world) {
		w.decided = func(d *Decisions) {
			victims := 0
			for _, r := range d.Ledger {
				if r.Observed {
					continue
				}
				victims += len(r.Victims)
				if !slices.ContainsFunc(slices.Concat(d.Granted, d.Grown, d.Promoted), func(c *Container) bool {
					return c.App.spec.ID == r.Beneficiary.App && c.Node.spec.ID == r.Victims[0].Node
				}) {
					t.Fatalf("no grant follows %+v", r)
				}
			}
			if kills += victims; victims != len(d.Preempted) {
				t.Fatalf("%d containers died, and the ledger names %d", len(d.Preempted), victims)
			}
			if w.cfg.Preemption.ObserveOnly && slices.ContainsFunc(w.apps, func(a *App) bool { return len(a.Warnings()) > 0 }) {
				t.Fatal("a master was warned while only observing")
			}
		}
		w.play(120, func() {})
	})
	if kills == 0 && !testing.Short() {
		t.Error("no history had a preemption")
	}
}

// With no outside change, and victims asking for their containers back, the killing must stop.
func TestPreemptionDoesNotOscillate(t *testing.T) {
	eachWorld(t, 80, func(t *testing.T, w *world) {
		w.play(60, func() {})
		kills := 0
		w.decided = func(d *Decisions) {
			kills += len(d.Preempted)
			for _, c := range d.Preempted {
				if !c.AM {
					w.Requeue(c)
				}
			}
		}
		w.run(300_000)
		if before := kills; w.NextDeadlineMs() != never {
			if w.run(100_000); kills > before {
				t.Fatalf("still killing after %d kills:\n%v", before, w.log[len(w.log)-12:])
			}
		}
	})
}
