package replay

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/record/trace"
)

func TestEachExecutorBringsItsOwnStartup(t *testing.T) {
	// 120 s of tasks, and 8 s for each executor, as recorded with one executor and with three.
	for _, recorded := range []int64{1, 3} {
		phases := []trace.Phase{{Width: 3, WorkMs: 120_000 + recorded*8000, Starts: recorded}}
		tr := traceOf(appOf("x", "a", 0, trace.Stage{Size: gigabyte, StartupMs: 8000, Phases: phases}))
		for nodes, wantMs := range map[string]int64{"1x1g:1": 128_000, "1x3g:3": 48_000} {
			if _, jobs := play(t, tr, capacity(t, nodes, halves)); jobs["x"].CompletionMs/100 != wantMs/100 {
				t.Errorf("recorded with %d, on %s: %d ms", recorded, nodes, jobs["x"].CompletionMs)
			}
		}
	}
}

func TestStartupKeepsTheWorkOfARamp(t *testing.T) {
	phases := []trace.Phase{
		{Width: 1, WorkMs: 1000, Starts: 1},
		{Width: 2, WorkMs: 2000, Starts: 1},
		{Width: 4, WorkMs: 240_000, Starts: 2},
	}
	tr := traceOf(appOf("x", "a", 0, trace.Stage{Size: gigabyte, StartupMs: 8000, Phases: phases}))
	if _, jobs := play(
		t,
		tr,
		capacity(t, "1x8g:8", halves),
	); jobs["x"].CompletionMs < 60_000 ||
		jobs["x"].CompletionMs > 62_000 {
		t.Errorf("it took 62 s, and takes %d ms", jobs["x"].CompletionMs)
	}
}

func TestAStoppedApplicationKeepsItsBacklogAndItsAge(t *testing.T) {
	// Of 40 tasks, 4 had run for a minute when the trace ended.
	stage := rigid(40, 60_000)
	stage.Backlog = 36
	cut := appOf("cut", "a", 0, stage)
	cut.StopMs, cut.Running = 60_000, true
	tr := traceOf(cut, appOf("next", "b", 30_000, rigid(1, 1000)))
	own := capacity(t, "1x4g:4", halves)
	for nodes, want := range map[string][2]int64{
		"1x4g:4": {60_000, 31_000}, "1x40g:40": {60_000, 31_000}, "1x64g:64": {60_000, 1000}, "1x1g:1": {240_000, 211_000},
	} {
		c, jobs := play(t, tr, own, capacity(t, nodes, halves))
		if got := [2]int64{
			jobs["cut"].CompletionMs,
			jobs["next"].CompletionMs,
		}; got != want || jobs["cut"].Finished ||
			c.Running != 1 {
			t.Errorf("on %s they take %v", nodes, got)
		}
		for _, change := range append(c.Changes[0].Gainers, c.Changes[0].Losers...) {
			if change.App == "cut" {
				t.Errorf("on %s it is listed: %+v", nodes, change)
			}
		}
	}
}

func TestWatchingTheBatchesChangesNoResult(t *testing.T) {
	var apps []*trace.App
	for i := range int64(40) {
		stage := rigid(30, 20_000+1700*i)
		stage.Uses = []trace.Use{{MeanMB: 200, PeakMB: 250 + i/5%2*750, MilliCores: 100}}
		a := appOf(fmt.Sprint(i), []string{"a", "a", "b"}[i%3], 45_000*i, stage)
		a.Type, a.PollMs = "MAPREDUCE", 1000
		a.Master = &trace.Master{Size: gigabyte, StartMs: 2000}
		apps = append(apps, a)
	}
	setup := capacity(t, "4x8g:16", halves+preempting)
	setups := []Setup{setup, lendingIn(t, setup)}
	var results [2][]*Result
	for i, watch := range []func(cluster.View, []cluster.Event){nil, func(cluster.View, []cluster.Event) {}} {
		c, err := Run(t.Context(), traceOf(apps...), setups, Options{Steps: ChartSteps, Batch: watch})
		if err != nil {
			t.Fatal(err)
		}
		results[i] = c.Results
	}
	if results[0][0].All.Preemptions == 0 || results[0][1].Lending.Evictions == 0 {
		t.Errorf("nothing was preempted, or nothing evicted: %+v", results[0][1].Lending)
	}
	if !reflect.DeepEqual(results[0], results[1]) {
		t.Errorf("unwatched: %+v\nwatched: %+v", results[0][1], results[1][1])
	}
}
