package scheduler

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/core/ids"
)

// TestImportChangesNoDecision plays each history twice. One scheduler is replaced by a copy of itself again and again,
// after a pass or between inputs, and must all along decide, explain and export what the other does.
func TestImportChangesNoDecision(t *testing.T) {
	t.Parallel()
	seeds := 12
	if *moreSeeds > 0 {
		seeds = *moreSeeds
	}
	for _, policy := range []Policy{Capacity, Fair, FIFO} {
		for seed := range uint64(seeds / (1 + 3*count(policy == FIFO))) {
			t.Run(fmt.Sprintf("%s-%d", policy, seed), func(t *testing.T) { playTwice(t, seed, policy, false) })
			if seed%4 < 2 {
				t.Run(fmt.Sprintf("%s-lending-%d", policy, seed), func(t *testing.T) { playTwice(t, seed, policy, true) })
			}
		}
	}
}

func playTwice(t *testing.T, seed uint64, policy Policy, lends bool) {
	plain, copied := newWorld(t, seed, policy), newWorld(t, seed, policy)
	if lends {
		plain, copied = newLendingWorld(t, seed, policy, mostlyOn...), newLendingWorld(t, seed, policy, mostlyOn...)
	}
	r := rand.New(rand.NewPCG(seed, 7))
	both := func(do func(*world)) {
		for _, w := range []*world{plain, copied} {
			do(w)
			w.Refresh()
		}
		got, want := copied.outlook(), plain.outlook()
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("at %d ms the copy differs: %s", plain.nowMs, difference(got, want))
		}
		if seed%2 == 0 || r.IntN(8) == 0 {
			copied.replaceWith(got.State)
		}
	}
	both(func(w *world) {
		w.manyAsks = seed%3 == 0
		w.LimitClassifying(int(seed % 4))
	})
	for range 120 {
		for range 1 + r.IntN(3) {
			both((*world).actWidely)
		}
		endMs := plain.nowMs + oneOf[int64](r, 0, 0, 10, 100, 700, 3000)
		for plain.NextDeadlineMs() <= endMs {
			both((*world).pass)
		}
		both(func(w *world) { w.Advance(endMs) })
	}
	if err := copied.Check(); err != nil {
		t.Fatal(err)
	}
}

// actWidely adds dynamic queues, limits on waiting, pauses, resumed waits and changes of labels to the usual inputs.
func (w *world) actWidely() {
	switch roll := w.rand.IntN(100); {
	case roll >= 12 || w.cfg.Policy == FIFO:
		w.act()
	case roll < 2:
		cfg := w.randomConfig(w.cfg.Policy, !w.cfg.MemoryOnly, len(w.cfg.Types) > 2)
		cfg.Root.Children[0].MaxWaitMs = 2000
		cfg.DynamicQueue = func(path string, leaf bool) *QueueConfig {
			q := plainQueue(path[strings.LastIndexByte(path, '.')+1:], 10)
			q.Parent, q.IdleRemovalMs = !leaf, 1500
			return q
		}
		_ = w.Configure(cfg)
	case roll < 7 && w.cfg.DynamicQueue != nil:
		configured := w.leaves
		w.leaves = []string{"root.z", "root.m.n"}
		w.submit()
		w.leaves = configured
	case roll == 7:
		w.Pause(w.chance(30))
	case roll == 8:
		w.SetLabel("x", w.chance(50))
	case roll == 9:
		_ = w.RemoveLabel("x")
	case roll == 10 && len(w.apps) > 0:
		a := oneOf(w.rand, w.apps...)
		w.ResumeWait(a, a.Wait())
		w.ResumeEpisode(Episode{Queue: a.queue.path, StartMs: 1})
	default:
		for _, a := range w.apps {
			w.ReleaseWait(a)
		}
	}
}

// pass runs the next pass that is due, and logs all that it decided.
func (w *world) pass() {
	w.Advance(w.NextDeadlineMs())
	d := w.Schedule()
	w.log = []string{fmt.Sprint(d.Ledger, d.Episodes, idsOf(d.Warned), idsOf(d.Overdue))}
	for _, c := range slices.Concat(d.Granted, d.Grown, d.Preempted, d.Promoted, d.Evicted) {
		w.log = append(w.log, fmt.Sprint(c.App.spec.ID, c.Node.spec.ID, *c.Size(), c.Priority, c.RequestID, c.Locality))
	}
	for _, c := range d.Preempted {
		w.lose(c)
	}
}

// outlook is all that can be seen of a scheduler.
type outlook struct {
	Decided    []string
	NextMs     int64
	State      *State
	Blockers   map[ids.App]string
	QueueInfos []QueueInfo
}

func (w *world) outlook() outlook {
	o := outlook{Decided: w.log, NextMs: w.NextDeadlineMs(), Blockers: map[ids.App]string{}}
	for _, a := range w.apps {
		if b := w.FirstBlocker(a); b != nil {
			o.Blockers[a.spec.ID] = fmt.Sprint(b.Code, b.Queue, b.UntilMs, b.Ahead, w.Headroom(a))
		}
	}
	for q := range w.Queues() {
		o.QueueInfos = append(o.QueueInfos, w.QueueInfo(q, ""))
	}
	o.State = w.Export()
	return o
}

// difference shows where two values first differ.
func difference(got, want any) string {
	a, _ := json.Marshal(got)
	b, _ := json.Marshal(want)
	i := 0
	for i < min(len(a), len(b)) && a[i] == b[i] {
		i++
	}
	from := max(i-300, 0)
	return fmt.Sprintf("\n got %.400s\nwant %.400s", a[from:], b[from:])
}

func (w *world) replaceWith(state *State) {
	s := New(w.cfg, 0)
	_, apps, err := s.Import(state)
	if err != nil {
		w.t.Fatal(err)
	}
	for i, old := range w.apps {
		w.apps[i] = apps[slices.IndexFunc(apps, func(a *App) bool { return a.spec.ID == old.spec.ID })]
	}
	w.Scheduler = s
}

// Without its deadline, a preemption would never kill, and an ask or a leaf would wait until something else woke it.
func TestImportRefusesAnAgendaThatLacksADeadline(t *testing.T) {
	t.Parallel()
	accepted := []timerKind{killTimer, localityTimer, paceTimer, overdueTimer}
	for seed := uint64(0); seed < 40 && len(accepted) > 0; seed++ {
		w := newWorld(t, seed, Capacity)
		for range 120 {
			w.actWidely()
			w.run(oneOf[int64](w.rand, 0, 10, 700))
			w.Refresh()
			accepted = slices.DeleteFunc(accepted, w.refusesStateWithout)
		}
	}
	if len(accepted) > 0 {
		t.Errorf("no state was refused for lacking the deadlines of kinds %v", accepted)
	}
}

func (w *world) refusesStateWithout(kind timerKind) bool {
	if !slices.ContainsFunc(w.timers, func(t *timer) bool { return t.kind == kind }) {
		return false
	}
	state := w.Export()
	state.Agenda.Deadlines = slices.DeleteFunc(state.Agenda.Deadlines, func(d Deadline) bool { return d.Kind == kind })
	_, _, err := New(w.cfg, 0).Import(state)
	return strings.Contains(fmt.Sprint(err), "no deadline")
}
