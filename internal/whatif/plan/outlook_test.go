package plan

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/whatif/replay"
)

func TestTrend(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	of := func(count int64, perDay, noise float64) Trend {
		var days []dayWork
		for day := range count {
			work := (1 + perDay*(float64(day)-float64(count-1)/2)) * (1 + noise*random.NormFloat64())
			if day%7 >= 5 {
				work /= 2
			}
			days = append(days, dayWork{day, map[string]float64{"memory-mb": work}})
		}
		return trendOf(days, 0, trace.NewSize(1, 1))
	}
	if of(13, 0.02, 0).Shape != TooShort || of(28, 0, 0).Shape != Flat || of(28, -0.01, 0.01).Shape != Falling {
		t.Error("a short, flat or falling record is taken for something else")
	}
	// At 1% a day, 1.5 times the mean comes 50 days after the middle.
	rising := of(28, 0.01, 0.01)
	if day := float64(rising.reachesMs(1.5)) / human.DayMs; math.Abs(day-64) > 4 {
		t.Errorf("%+v gives day %v", rising, day)
	}
	var held int
	for range 200 {
		noisy := of(28, 0.02, 0.1)
		if noisy.LeastPerDay <= 0.02 && 0.02 <= noisy.MostPerDay {
			held++
		}
	}
	if held < 170 {
		t.Errorf("the range held the true slope %d times in 200", held)
	}
	var imagined int
	for range 400 {
		if of(28, 0, 0.2).Shape != Flat {
			imagined++
		}
	}
	if imagined > 30 {
		t.Errorf("%d of 400 flat records got a trend", imagined)
	}
}

// Twenty jobs of one task come together, and 32 fit. So some wait from 1.6 times the load on.
func TestOutlook(t *testing.T) {
	var jobs []nightly
	for range 20 {
		jobs = append(jobs, nightly{queue: "default", minute: 60, tasks: 1, length: 30})
	}
	const slas = "slas: [{name: quick, queue: default, percentile: 100, wait: 1m}, {name: lax, queue: default, wait: 5h}]"
	for _, budget := range []int{2, AutoReplays} {
		in := inputOf(t, traceOf(jobs), "root.queues=default root.default.capacity=100 maximum-am-resource-percent=1", slas)
		in.GrowthReplays = budget
		p := mustMake(t, in)
		quick, lax := p.Outlook.SLAs[0], p.Outlook.SLAs[1]
		if quick.HoldsAt > 1.61 || quick.BreaksAt < 1.5 || lax.BreaksAt != 0 || budget == 2 && p.Outlook.Replays > 2 {
			t.Errorf("with %d replays: %+v", budget, p.Outlook)
		}
		if budget != 2 && (quick.BreaksAt > 1.66 || quick.MoreNodes != 1 || lax.HoldsAt != 3 || p.Outlook.CutShort) {
			t.Errorf("with enough replays: %+v", p.Outlook)
		}
		if !strings.Contains(p.told(), "too short for a trend") {
			t.Error(p.told())
		}
	}
}

// Each step keeps a limit of its own that the chain does not, and the one to help is not the last.
func TestAPlanMeetsAnSLAOnAChain(t *testing.T) {
	step := func(name string, follows ...string) func(*trace.App) {
		return func(a *trace.App) { a.ID, a.Name, a.Follows = name, name, follows }
	}
	tr := traceOf([]nightly{
		{queue: "a", minute: 60, tasks: 16, length: 10, change: step("extract")},
		{queue: "b", minute: 70, tasks: 4, length: 10, change: step("load", "extract")},
	})
	const config = "root.queues=a,b root.a.capacity=12.5 root.b.capacity=87.5"
	in := inputOf(t, tr, config, "slas: [{chain: extract, complete-within: 25m}]")
	var err error
	in.Trace, err = replay.Link(tr, in.Setup.Queues, in.Options.SLAs, true)
	if err != nil {
		t.Fatal(err)
	}
	p := mustMake(t, in)
	before, after := p.Evidence[0].Replay.SLAs[0], p.planned().Replay.SLAs[0]
	got := fmt.Sprint(before.Value(), " ", after.Value())
	if !p.Safe || !p.MetHeldOut || !strings.HasPrefix(got, "50m 20m") {
		t.Errorf("%s\n%s", got, p.told())
	}
}
