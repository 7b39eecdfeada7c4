package plan

import (
	"encoding/json"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/clew-project/clew/internal/record/sla"
)

func TestScoutsChangeNothingOfAPlan(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	// No settings are enough for the second, so every strategy is tried.
	for _, tasks := range []int64{24, 40} {
		var plans []string
		for _, processors := range []int{1, maxScouts} {
			runtime.GOMAXPROCS(processors)
			in := fortnightOf(t, halves,
				nightly{queue: "etl", minute: 600, tasks: tasks, length: 10, untilDay: 14},
				nightly{queue: "default", minute: 590, tasks: 32, length: 30, untilDay: 14})
			in.MaxReplays = 30
			text, err := json.Marshal(mustMake(t, in))
			if err != nil {
				t.Fatal(err)
			}
			plans = append(plans, string(text))
		}
		if plans[0] != plans[1] {
			t.Errorf("alone: %s\nwith scouts: %s", plans[0], plans[1])
		}
	}
}

func TestWhatAScoutHasReplayedIsNotReplayedAgain(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	in := fortnightOf(t, halves, nightly{queue: "etl", minute: 600, tasks: 24, length: 10, untilDay: 14})
	var jobs atomic.Int64
	in.Options.Job = func(int, *sla.Job) { jobs.Add(1) }
	s, err := newSearch(t.Context(), &in, in.Trace.ToMs)
	if err != nil {
		t.Fatal(err)
	}
	s.sample = &sample{period: s.whole}
	changed, done := s.with(s.start, preemption, on), make(chan struct{})
	recall := s.scout(func(scout *search) {
		scout.try(changed)
		close(done)
	})
	defer recall()
	<-done
	before := jobs.Load()
	found := s.try(changed)
	if !found.valid() || jobs.Load() != before || s.replays != 2 {
		t.Errorf("%d more jobs were played, and %d replays are counted", jobs.Load()-before, s.replays)
	}
}
