package scheduler

import (
	"slices"
	"testing"

	"github.com/clew-project/clew/internal/core/calendar"
	"github.com/clew-project/clew/test/reads"
)

// Two schedulers get the same inputs. One is never read, and the other is read in every way, inside batches too.
func TestReadsChangeNoDecision(t *testing.T) {
	t.Parallel()
	seeds := 60
	if *moreSeeds > 0 {
		seeds = *moreSeeds
	}
	reader := reads.New(t, 1)
	for seed := range uint64(seeds) {
		for _, policy := range []Policy{Capacity, Fair, FIFO} {
			unread := newReadWorld(t, seed, policy)
			unread.playWithReads(func() {})
			read := newReadWorld(t, seed, policy)
			read.playWithReads(func() { read.readAtRandom(reader) })
			if !slices.Equal(unread.log, read.log) {
				t.Errorf("%s, seed %d: reading changed the decisions", policy, seed)
			}
		}
	}
	missed := reader.NeverCalled()
	if len(missed) > 0 {
		t.Errorf("there were no arguments for %v", missed)
	}
}

func newReadWorld(t *testing.T, seed uint64, policy Policy) *world {
	if seed%3 == 0 {
		return newLendingWorld(t, seed, policy, mostlyOn...)
	}
	return newWorld(t, seed, policy)
}

// playWithReads runs a history, and calls read after each input and each batch.
func (w *world) playWithReads(read func()) {
	for range 120 {
		for range 1 + w.rand.IntN(3) {
			w.act()
			read()
		}
		w.run(oneOf[int64](w.rand, 0, 0, 100, 700, 3000))
		read()
	}
}

func (w *world) readAtRandom(reader *reads.Reader) {
	v := w.View()
	v.QueueUsage(v.Queue("root"))
	for _, a := range w.apps {
		v.FirstBlocker(a)
	}
	reader.Maybe(40, v, "", "x", "y", "root.a", "c", calendar.Set(0), w.nowMs)
}
