package scheduler

import (
	"testing"
	"time"

	"github.com/clew-project/clew/internal/core/calendar"
	"github.com/clew-project/clew/internal/core/resource"
)

const minuteMs = 60_000

// byTheHour gives queue b one percentage outside a window and another in it. Queue a has the rest.
func byTheHour(t *testing.T, policy Policy, zone, hours string, leadMs int64, outside, inside float64) *Config {
	of := func(percent float64) *Config {
		cfg := plainConfig(policy, plainQueue("a", 100-percent), plainQueue("b", percent))
		cfg.Preemption.Enabled, cfg.Preemption.WaitBeforeKillMs = true, 15_000
		for _, q := range cfg.Root.Children {
			q.FairShareTimeoutMs = 0
		}
		return cfg
	}
	when, err := calendar.ParseWhen(hours)
	if err != nil {
		t.Fatal(err)
	}
	location, err := time.LoadLocation(zone)
	if err != nil {
		t.Fatal(err)
	}
	cfg := of(outside)
	cfg.Timetable = &Timetable{
		calendar.Calendar{Zone: location, Windows: []calendar.Window{{Name: "w", When: when, LeadMs: leadMs}}},
		map[calendar.Set]Variant{0: {Root: cfg.Root}, 1: {Root: of(inside).Root}},
	}
	return cfg
}

// borrowed returns a node of 8 GB that queue a has filled, and a count of the kills.
func borrowed(t *testing.T, cfg *Config) (w *world, borrower *App, killed *int) {
	w, killed = &world{Scheduler: New(cfg, 1), t: t}, new(0)
	w.decided = func(d *Decisions) { *killed += len(d.Preempted) }
	w.AddNode(hostSpec(0, 8192))
	borrower = startApp(t, w.Scheduler, "u", "root.a", tasks(8))
	w.run(0)
	return w, borrower, killed
}

func TestSwitchKeepsThePreemptionsThatStillMakeSense(t *testing.T) {
	for _, policy := range []Policy{Capacity, Fair} {
		for inside, want := range map[float64]int{75: 4, 25: 2} {
			w, _, killed := borrowed(t, byTheHour(t, policy, "UTC", "00:00:10-01:00", 0, 50, inside))
			startApp(t, w.Scheduler, "u", "root.b", tasks(4))
			w.run(17_000) // past the first warning's end, and short of that of one given at the switch
			err := w.Check()
			if *killed != want || err != nil {
				t.Errorf("%v, from 50%% to %v%%: %d were killed, want %d: %v", policy, inside, *killed, want, err)
			}
		}
	}
}

// The borrower's containers end one a minute, and it always wants more. Queue b asks when the window opens, or early.
func TestLeadTimeSparesKills(t *testing.T) {
	for _, policy := range []Policy{Capacity, Fair} {
		kills := func(leadMs int64) int {
			w, borrower, killed := borrowed(t, byTheHour(t, policy, "UTC", "00:05-01:00", leadMs, 12.5, 75))
			w.run(minuteMs / 2)
			owner := startApp(t, w.Scheduler, "u", "root.b", tasks(6))
			err := w.Ask(borrower, []Request{tasks(100)})
			for range 4 {
				w.run(minuteMs)
				w.lose(borrower.Containers()[0])
			}
			w.run(minuteMs / 4)
			if *killed > 1 {
				t.Errorf("%v: %d were killed before the window opened, for a guarantee of one", policy, *killed)
			}
			w.run(2 * minuteMs)
			if err != nil || owner.Allocated()[resource.Memory] != 6144 {
				t.Errorf("%v: the owner holds %v: %v", policy, owner.Allocated(), err)
			}
			return *killed
		}
		without, with := kills(0), kills(5*minuteMs)
		if without < 6 || with > 2 {
			t.Errorf("%v: %d kills without a lead time, and %d with one", policy, without, with)
		}
	}
}

// A scheduler that runs through the night on which the clock is put back agrees with one that starts, or is copied,
// at any time of it.
func TestWindowsAfterARestartAndDaylightSaving(t *testing.T) {
	cfg := byTheHour(t, Capacity, "Europe/Berlin", "02:30-04:00", 0, 25, 75)
	midnightMs := time.Date(2027, 10, 31, 0, 0, 0, 0, time.UTC).UnixMilli()
	w := &world{Scheduler: New(cfg, midnightMs), t: t}
	w.AddNode(hostSpec(0, 8192))
	for minute := 10; minute < 300; minute += 10 {
		w.run(10 * minuteMs)
		want := int64(2048)
		if 30 <= minute && minute < 180 {
			want = 6144
		}
		restarted, copied := New(cfg, w.nowMs), New(cfg, midnightMs)
		restarted.AddNode(hostSpec(0, 8192))
		_, _, err := copied.Import(w.Export())
		for i, s := range []*Scheduler{w.Scheduler, restarted, copied} {
			s.Schedule()
			_, guarantee := s.View().QueueUsage(s.View().Queue("root.b"))
			if guarantee[resource.Memory] != want || err != nil {
				t.Fatalf("scheduler %d after %d minutes: %v, want %d MB: %v", i, minute, guarantee, want, err)
			}
		}
	}
}
