package plan

import (
	"errors"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/whatif/replay"
)

// fortnightOf returns the input for jobs on 14 days, with every trace counted as long.
func fortnightOf(t *testing.T, config string, jobs ...nightly) Input {
	tr := traceOf(jobs)
	tr.ToMs = tr.FromMs + 14*human.DayMs
	in := inputOf(t, tr, config, prompt)
	in.SampleAbove = 1
	return in
}

// checkByReplay judges a plan's file with a replay of its own.
func checkByReplay(t *testing.T, in Input, p *Plan, more []Nodes) bool {
	c, err := replay.Run(t.Context(), withMoreNodes(in.Trace, more), []replay.Setup{{Queues: p.after}}, in.Options)
	if err != nil {
		t.Fatal(err)
	}
	return sla.AllMet(c.Results[0].SLAs)
}

func TestALongTraceIsSearchedOnItsHardestDay(t *testing.T) {
	in := fortnightOf(t, halves,
		nightly{queue: "etl", minute: 600, tasks: 8, length: 10, untilDay: 14},
		nightly{queue: "etl", minute: 600, tasks: 16, length: 10, fromDay: 4, untilDay: 5})
	var wholeReads int
	records := in.Trace.Records
	in.Trace.Records = func(yield func(trace.Record, error) bool) {
		wholeReads++
		records(yield)
	}
	p := mustMake(t, in)
	if !p.Safe || p.Unchanged || p.SearchedAll || len(p.SampledMs) != 1 || wholeReads > 6 {
		t.Fatalf("after %d reads of the trace, with days %v: %s", wholeReads, p.SampledMs, p.told())
	}
	jobMs := in.Trace.FromMs + 4*human.DayMs + 600*human.MinuteMs
	if jobMs < p.SampledMs[0] || jobMs >= p.SampledMs[0]+human.DayMs || !strings.Contains(p.told(), "hardest days") {
		t.Errorf("the day from %d was searched: %s", p.SampledMs[0], p.told())
	}
	if !checkByReplay(t, in, p, nil) {
		t.Error("the plan misses the SLA")
	}
}

func TestADayOnWhichTheSamplesPlanFailsIsAdded(t *testing.T) {
	in := fortnightOf(t, halves,
		nightly{queue: "etl", minute: 600, tasks: 18, length: 10, untilDay: 12},
		nightly{queue: "etl", minute: 600, tasks: 31, length: 10, fromDay: 12, untilDay: 13})
	p := mustMake(t, in)
	if !p.Safe || len(p.SampledMs) != 2 || !p.SearchedAll || !checkByReplay(t, in, p, nil) {
		t.Errorf("with days %v: %s", p.SampledMs, p.told())
	}
}

func TestNodesFoundOnASampleHoldForTheWholeTrace(t *testing.T) {
	var jobs []nightly
	for day := range int64(14) {
		jobs = append(jobs, nightly{queue: "etl", minute: 600, tasks: 40 + 4*day, length: 10, fromDay: day, untilDay: day + 1})
	}
	in := fortnightOf(t, "root.queues=etl root.etl.capacity=100", jobs...)
	p := mustMake(t, in)
	if p.Met || p.MoreNodes != 8 || !checkByReplay(t, in, p, p.AddNodes) {
		t.Errorf("with %d more nodes: %s", p.MoreNodes, p.told())
	}
}

func TestASampleHasAChainThatBeganOnAnEarlierDay(t *testing.T) {
	in := fortnightOf(t, halves,
		nightly{queue: "etl", minute: 600, tasks: 8, length: 10, untilDay: 14},
		nightly{queue: "default", tasks: 1, length: 1, fromDay: 2, untilDay: 3,
			change: func(a *trace.App) { a.ID = "first" }},
		nightly{queue: "etl", minute: 700, tasks: 24, length: 10, fromDay: 4, untilDay: 5,
			change: func(a *trace.App) { a.Follows = []string{"first"} }})
	var err error
	in.Trace, err = replay.Link(in.Trace, in.Setup.Queues, in.Options.SLAs, false)
	if err != nil {
		t.Fatal(err)
	}
	p := mustMake(t, in)
	if !p.Safe || !checkByReplay(t, in, p, nil) {
		t.Error(p.told())
	}
}

func TestMoreNodesAreInVainOnlyIfTheyAreOverTheWholeTrace(t *testing.T) {
	// Two jobs of one day are too long for any cluster, but the percentile over the fortnight allows for them.
	tooLong := nightly{queue: "etl", minute: 700, tasks: 1, length: 30, fromDay: 4, untilDay: 5}
	in := fortnightOf(t, "root.queues=etl root.etl.capacity=100",
		nightly{queue: "etl", minute: 600, tasks: 40, length: 10, untilDay: 14}, tooLong, tooLong)
	in.Options.SLAs.SLAs[0].Percentile = 80
	p := mustMake(t, in)
	if p.MoreNodes != 1 || !checkByReplay(t, in, p, p.AddNodes) {
		t.Errorf("with %d more nodes: %s", p.MoreNodes, p.told())
	}
}

func TestTheReportSaysWhatWasTriedOnASampleAndNoMore(t *testing.T) {
	easy := nightly{queue: "etl", minute: 600, tasks: 8, length: 10, untilDay: 14}
	told := mustMake(t, fortnightOf(t, halves, easy)).told()
	if strings.Contains(told, "hardest days") || strings.Contains(told, "The splits") {
		t.Errorf("with nothing to search for: %s", told)
	}

	// Each day has a job that no settings help, so that the search gives up with days left that it has not seen.
	hopeless := nightly{queue: "etl", minute: 900, tasks: 1, length: 30, untilDay: 14}
	in := fortnightOf(t, halves, easy, hopeless)
	p := mustMake(t, in)
	if p.Met || !strings.Contains(p.told(), "hardest days") || strings.Contains(p.told(), " settings meet it") {
		t.Errorf("with nothing to find: %s", p.told())
	}
}

func TestWindowsFromASampleMustLowerThePriceOfTheWholeTrace(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes hundreds of replays")
	}
	in := fortnightOf(t, halves, nightly{queue: "etl", minute: 600, tasks: 8, length: 10, untilDay: 14})
	p := &Plan{FromMs: in.Trace.FromMs, ToMs: in.Trace.ToMs, HeldOutMs: in.Trace.ToMs, file: in.Options.SLAs}
	s, err := newSearch(t.Context(), &in, p.HeldOutMs)
	if err != nil {
		t.Fatal(err)
	}
	start := s.try(s.start)
	s.peaks, s.windowZone, p.fixed = s.findPeaks(), "UTC", start
	needless := s.confirm(p, s.generous(s.start, 0.9, 0))
	if !needless.safe() || needless.outcome == start.outcome {
		t.Fatalf("the windows are %+v", s.peaks)
	}
	if s.chooseOverWhole(p, needless, start).outcome != start.outcome || p.fixed.valid() {
		t.Error("the plan keeps windows that save nothing")
	}
}

func TestACostlySampleGetsFewerReplays(t *testing.T) {
	for bulk, want := range map[int64]int{cheapBulk: 300, 2 * cheapBulk: 150, 100 * cheapBulk: 30} {
		s := search{in: &Input{MaxReplays: 300}, sample: &sample{bulk: bulk}}
		if s.maxReplays() != want {
			t.Errorf("a bulk of %d gets %d", bulk, s.maxReplays())
		}
	}
}

func TestACostlySampleIsWidenedOnlyIfItMisled(t *testing.T) {
	slowing := trial{outcome: &outcome{}, goals: []sla.Result{{Met: true}}, slowed: []Slowdown{{}}}
	missing := trial{outcome: &outcome{}, goals: []sla.Result{{}}, missed: 1}
	cheap, costly := &sample{bulk: cheapBulk}, &sample{bulk: 2 * cheapBulk}
	if !costly.isSettled(slowing, slowing, 0) || costly.isSettled(slowing, missing, 0) {
		t.Error("a costly sample is not judged by whether its SLAs held")
	}
	if cheap.isSettled(slowing, slowing, 0) {
		t.Error("a cheap sample gets no second round")
	}
}

func TestATraceThatCannotBeReadAgainFailsThePlan(t *testing.T) {
	unreadable := errors.New("unreadable")
	for goodReads := range 4 {
		in := fortnightOf(t, halves, nightly{queue: "etl", minute: 600, tasks: 4, length: 10, untilDay: 14})
		in.Shrink = true
		records, reads := in.Trace.Records, 0
		in.Trace.Records = func(yield func(trace.Record, error) bool) {
			reads++
			if reads > goodReads {
				yield(trace.Record{}, unreadable)
				return
			}
			records(yield)
		}
		_, err := Make(t.Context(), in)
		if !errors.Is(err, unreadable) {
			t.Errorf("after %d reads, got %v", goodReads, err)
		}
	}
}

func TestNodesAreCountedRoughlyOverAllOfACostlyTrace(t *testing.T) {
	const needed = 57
	for _, c := range []struct {
		isSample        bool
		most, mostTries int
	}{{true, needed, 10}, {false, needed * 5 / 4, 6}} {
		s, tries := search{sample: &sample{bulk: 2 * cheapBulk}, days: &period{isSample: c.isSample}}, 0
		got := s.leastThat(250, func(count int) bool {
			tries++
			return count >= needed
		})
		if got < needed || got > c.most || tries > c.mostTries {
			t.Errorf("%+v: got %d in %d tries", c, got, tries)
		}
	}
}
