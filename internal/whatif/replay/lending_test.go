package replay

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/record/trace"
)

func lendingIn(t testing.TB, setup Setup) Setup {
	queues, err := WithLending(setup.Queues, scheduler.ReclaimOn)
	if err != nil {
		t.Fatal(err)
	}
	setup.Name, setup.Queues = "lending", queues
	return setup
}

// mapReduce has 240 tasks of 1 GB and a minute, each with this use.
func mapReduce(use trace.Use) *trace.App {
	a := appOf("x", "default", 0, rigid(240, 60_000))
	a.Type = "MAPREDUCE"
	if use.PeakMB > 0 {
		a.Stages[0].Uses = []trace.Use{use}
	}
	return a
}

// compareLending plays an application on one node of 8 GB, where without lending it takes 30 minutes.
func compareLending(t *testing.T, a *trace.App, machine trace.Machine) (gain float64, c *Comparison) {
	node := &trace.Node{ID: "n", Size: trace.NewSize(8192, 32), Machine: machine}
	without := capacity(t, "1x8g:32", "")
	without.Nodes = nil
	c, jobs := play(t, trace.Of(trace.Header{}, []trace.Record{{Node: node}, {App: a}}), without, lendingIn(t, without))
	if jobs["x"].Never {
		t.Fatalf("it did not finish: %+v", c.Results[1].Failures)
	}
	return 30 * 60_000 / float64(jobs["x"].CompletionMs), c
}

func TestTheGainFromLendingIsWhatFitsInRealMemory(t *testing.T) {
	half, tenth := trace.Use{MeanMB: 512, PeakMB: 512}, trace.Use{MeanMB: 100, PeakMB: 100}
	computing := trace.Use{MeanMB: 100, PeakMB: 100, MilliCores: 1000}
	for name, test := range map[string]struct {
		use     trace.Use
		machine trace.Machine
		change  func(*trace.App)
		want    float64
	}{
		"15 fit below the line, in place of 8": {use: half, want: 15.0 / 8},
		"the factor bounds it":                 {use: tenth, want: 3},
		"less real memory than it offers":      {use: half, machine: trace.Machine{RealMB: 5600}, want: 10.0 / 8},
		"tasks that use all they ask for":      {use: trace.Use{MeanMB: 1024, PeakMB: 1024}, want: 1},
		"no processor to spare":                {use: computing, machine: trace.Machine{Cores: 8}, want: 1},
		"a node that cannot enforce":           {use: half, machine: trace.Machine{CannotLend: true}, want: 1},
		"a framework that may not survive":     {use: half, change: func(a *trace.App) { a.Type = "Flink" }, want: 1},
		"an application that opts out": {
			use: half, change: func(a *trace.App) { a.Tags = []string{cluster.NoLendingTag} }, want: 1,
		},
	} {
		a := mapReduce(test.use)
		if test.change != nil {
			test.change(a)
		}
		gain, c := compareLending(t, a, test.machine)
		if gain < 0.93*test.want || gain > 1.03*test.want || c.Results[1].Lending.Evictions > 0 {
			t.Errorf("%s: the gain is %.2f, not %.2f: %+v", name, gain, test.want, c.Results[1].Lending)
		}
	}
}

func TestEvictionsAreCountedAsTheCostOfLending(t *testing.T) {
	_, c := compareLending(t, mapReduce(trace.Use{MeanMB: 300, PeakMB: 1000}), trace.Machine{})
	on := c.Results[1]
	l := on.Lending
	if l.Evictions == 0 || l.Evictions != on.All.Evictions || on.All.Preemptions != 0 {
		t.Errorf("%+v, and %d evictions and %d preemptions in all", l, on.All.Evictions, on.All.Preemptions)
	}
	// Whatever was held beyond the tasks' own 240 GB-minutes was lost.
	held := l.LostSeconds / l.Lost
	done := (held - l.LostSeconds) / 1024 / 60
	if done < 239 || done > 241 {
		t.Errorf("%.1f GB-minutes were done: %+v", done, l)
	}
	page := string(c.Document(time.UTC).HTML())
	if !strings.Contains(page, "The gain: ") || !strings.Contains(page, "The cost: ") {
		t.Error("the report lacks the gain or the cost")
	}
}

func TestATraceWithoutUseSaysNothingOfLending(t *testing.T) {
	gain, c := compareLending(t, mapReduce(trace.Use{}), trace.Machine{})
	warned := strings.Contains(string(c.Document(time.UTC).HTML()), "DO NOT RELY ON THIS for lending")
	if gain != 1 || !warned || !c.Results[1].Unmeasured() || c.Results[0].Unmeasured() {
		t.Errorf("the gain is %v, and a warning %v", gain, warned)
	}
}

func drawUse(t *rapid.T) trace.Use {
	peakMB := rapid.Int64Range(1, 1024).Draw(t, "peak")
	return trace.Use{
		PeakMB: peakMB, MeanMB: rapid.Int64Range(0, peakMB).Draw(t, "mean"),
		MilliCores: rapid.Int64Range(0, 4000).Draw(t, "cpu"), Ms: rapid.Int64Range(0, 90_000).Draw(t, "measured"),
	}
}

// With lending and preemption on, every application ends, and neither a second run nor pseudonyms change a figure.
func TestRandomWorkloadsWithLending(t *testing.T) {
	setup := lendingIn(t, capacity(t, "3x4g:8", halves+" maximum-am-resource-percent=0.2"+preempting))
	var extras, evictions int64
	rapid.Check(t, func(r *rapid.T) {
		var apps []*trace.App
		for i := range rapid.IntRange(1, 8).Draw(r, "apps") {
			a := drawApp(r, i)
			a.Type, a.Name = "SPARK", rapid.SampledFrom([]string{"etl-1", "etl-2", "report"}).Draw(r, "name")
			for j := range a.Stages {
				a.Stages[j].Uses = rapid.SliceOfN(rapid.Custom(drawUse), 0, 3).Draw(r, "uses")
			}
			apps = append(apps, a)
		}
		tr := traceOf(apps...)
		first, _ := play(t, tr, setup)
		result := first.Results[0]
		if result.All.Apps != int64(len(apps)) || result.All.Failed > 0 {
			r.Fatalf("%+v", result.Failures)
		}
		extras, evictions = extras+result.Lending.ExtraContainers, evictions+result.Lending.Evictions
		masked, err := trace.Anonymize(func() (trace.Trace, error) { return tr, nil })
		if err != nil {
			r.Fatal(err)
		}
		second, _ := play(t, masked, setup)
		diff := cmp.Diff(first.Results, second.Results)
		if diff != "" {
			r.Fatal(diff)
		}
		if _, err := json.Marshal(first); err != nil {
			r.Fatal(err)
		}
	})
	if extras == 0 || evictions == 0 {
		t.Errorf("the workloads had %d extra containers and %d evictions", extras, evictions)
	}
}

// Tasks that reach their peaks together are the worst case for counting them at their mean.
func TestLendingLearnsFromTasksThatPeakTogether(t *testing.T) {
	gain, c := compareLending(t, mapReduce(trace.Use{MeanMB: 600, PeakMB: 900}), trace.Machine{})
	l := c.Results[1].Lending
	if gain < 1 || l.Lost > 0.06 {
		t.Errorf("the gain is %.2f: %+v", gain, l)
	}
}
