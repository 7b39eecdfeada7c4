package estimate

import (
	"strings"
	"testing"
	"time"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/whatif/replay"
)

// oneAtATime lets one application run in the queue a.
const oneAtATime = "root.queues=a root.a.capacity=100 root.a.max-parallel-apps=1 maximum-am-resource-percent=1"

// nightlies are three runs of one job, of about an hour each, and a fourth that begins at 72 hours.
func nightlies() []*trace.App {
	return []*trace.App{
		job("nightly 2027-01-01", "a", 0, 3, 58*minute), job("nightly 2027-01-02", "a", 24*hour, 3, 60*minute),
		job("nightly 2027-01-03", "a", 48*hour, 3, 62*minute), job("nightly 2027-01-04", "a", 72*hour, 3, 61*minute),
	}
}

func expectStart(t *testing.T, e *Estimate, trueMs, withinMs int64) {
	t.Helper()
	if max(e.StartMs-trueMs, trueMs-e.StartMs) > withinMs || e.EarliestStartMs > trueMs || e.LatestStartMs < trueMs {
		t.Errorf("it started at %d, and the estimate was %+v", trueMs, e)
	}
}

func expectWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q lacks %q", text, word)
		}
	}
}

func TestAStartGoesByEarlierRunsAndTheTimeAlreadyRun(t *testing.T) {
	t.Parallel()
	waiter := job("report", "a", 72*hour+40*minute, 1, minute)
	var open, closed *Estimate
	startMs := onSubmission(t, capacity(t, "1x8g:8", oneAtATime), append(nightlies(), waiter), func(s *scene) {
		closed, open = s.askAbout(t, waiter, false), s.askAbout(t, waiter, true)
	})
	expectStart(t, open, startMs, 4*minute)
	expectWords(t, open.RestsOn, "after application_0_0004 (nightly 2027-01-04) ends", "3 earlier runs")
	expectWords(t, closed.RestsOn, "after another application ends")
	if closed.After.App != "" || closed.After.Name != "" || closed.StartMs != open.StartMs {
		t.Errorf("one who may not list the other application is told %+v", closed.After)
	}
	if open.EndMs != 0 {
		t.Errorf("a job that has never run is expected to end at %d", open.EndMs)
	}
}

func TestLaterWorkWaitsItsTurn(t *testing.T) {
	t.Parallel()
	var apps []*trace.App
	for i := range int64(12) {
		apps = append(apps, job("steady", "a", i*10*minute, 7, 9*minute))
	}
	// The first takes the room until the next steady run has come, which the second is then ahead of.
	waiter := job("report", "a", 112*minute, 7, 9*minute)
	apps = append(apps, job("other", "a", 111*minute, 7, 9*minute), waiter)
	var e *Estimate
	startMs := onSubmission(t, capacity(t, "1x8g:8", "root.queues=a root.a.capacity=100"), apps, func(s *scene) {
		e = s.askAbout(t, waiter, true)
	})
	expectStart(t, e, startMs, 2*minute)
}

func TestARunningJobHasAnExpectedEnd(t *testing.T) {
	t.Parallel()
	apps := append(nightlies(), job("report", "a", 72*hour+40*minute, 1, minute))
	onSubmission(t, capacity(t, "1x8g:8", oneAtATime), apps, func(s *scene) {
		e, endMs := s.askAbout(t, apps[3], true), midnight+72*hour+61*minute
		if e.For != "" || e.EndBasis != EarlierRuns || e.EarliestEndMs > endMs || e.LatestEndMs < endMs {
			t.Errorf("it ends at %d, and the estimate is %+v", endMs, e)
		}
	})
}

func TestWithoutEarlierRunsItGoesByOwnContainersAndThenByTheQueue(t *testing.T) {
	t.Parallel()
	var others []*trace.App
	for i, name := range []string{"red", "green", "blue", "grey", "pink"} {
		others = append(others, job(name, "a", int64(i-10)*hour, 3, 28*minute+int64(i)*minute))
	}
	for basis, apps := range map[Basis][]*trace.App{
		OwnContainers: {job("waves", "a", 0, 70, 3*minute)},
		Queue:         append(others, job("first of its kind", "a", 0, 3, 30*minute)),
	} {
		waiter := job("report", "a", 10*minute, 1, minute)
		var e *Estimate
		startMs := onSubmission(t, capacity(t, "1x8g:8", oneAtATime), append(apps, waiter), func(s *scene) {
			e = s.askAbout(t, waiter, true)
		})
		expectStart(t, e, startMs, 3*minute)
		if e.After == nil || e.After.Basis != basis {
			t.Errorf("the estimate should rest on %s: %s", basis, e.RestsOn)
		}
	}
}

// That earlier shells were closed after an hour says nothing about this one.
func TestRoomHeldByASessionGivesUnknown(t *testing.T) {
	t.Parallel()
	waiter := job("report", "a", 24*hour+minute, 1, minute)
	apps := []*trace.App{job("Spark shell", "a", 0, 3, hour), job("Spark shell", "a", 24*hour, 3, hour), waiter}
	onSubmission(t, capacity(t, "1x8g:8", oneAtATime), apps, func(s *scene) {
		closed, open := s.askAbout(t, waiter, false), s.askAbout(t, waiter, true)
		if open.Unknown != Sessions || open.StartMs != 0 || len(closed.Sessions) > 0 {
			t.Errorf("the estimates are %+v and %+v", open, closed)
		}
		expectWords(t, open.Start, "Unknown", "application_0_0002 (Spark shell), with no known end")
		expectWords(t, closed.Start, "1 application with no known end")
	})
}

// Frequent jobs go on coming for as long as a run lasts.
func TestNoRunWaitsForAStartThatCannotCome(t *testing.T) {
	t.Parallel()
	apps := []*trace.App{job("Spark shell", "a", 0, 1, hour)}
	for i := range int64(6) {
		apps = append(apps, job("frequent", "b", i*10*second, 1, 5*second))
	}
	waiter := job("report", "a", 58*second, 1, minute)
	file, err := sla.Parse("sla.yaml", []byte("zone: UTC\nslas: [{app: report, wait: 300h}]"))
	must(t, err)
	setup := capacity(t, "1x8g:8", oneAtATime+" root.queues=a,b root.a.capacity=50 root.b.capacity=50")
	onSubmission(t, setup, append(apps, waiter), func(s *scene) {
		f := s.forecastNow(t)
		e := f.Of(s.ids[waiter.ID])
		if e.Unknown != Sessions || e.Runs != mostRuns || f.AtRisk(file)["report"] != 1 {
			t.Errorf("the estimate is %+v, and at risk are %v", e, f.AtRisk(file))
		}
	})
}

func TestAForecastFromBeforeTheMasterRegisteredIsNotUsedAfterwards(t *testing.T) {
	t.Parallel()
	waiter := job("report", "a", minute, 1, minute)
	waiter.Master.StartMs = 5 * second
	setup := capacity(t, "1x8g:8", "root.queues=a root.a.capacity=100 maximum-am-resource-percent=1")
	var steps []Step
	play(t, setup, []*trace.App{job("Spark shell", "a", 0, 6, hour), waiter, job("next", "a", 2*minute, 1, minute)},
		func(s *scene, _ []cluster.Event) bool {
			if len(s.ids) == len(steps)+2 {
				s.latestAt, s.restUntil = time.Now(), time.Time{}
				steps = append(steps, s.askAbout(t, waiter, true).For)
			}
			return len(steps) < 2
		})
	if len(steps) != 2 || steps[0] == ContainerStep || steps[1] != ContainerStep {
		t.Errorf("it was said to wait for %v", steps)
	}
}

func TestTheStartIfTheSuggestionWereApplied(t *testing.T) {
	t.Parallel()
	for name, setup := range map[string]replay.Setup{
		"capacity":     capacity(t, "1x8g:8", oneAtATime),
		"fair's queue": fair(t, "1x8g:8", `<queue name="a"><maxRunningApps>1</maxRunningApps></queue>`),
		"fair's user":  fair(t, "1x8g:8", `<queue name="a"/><user name="ann"><maxRunningApps>1</maxRunningApps></user>`),
	} {
		waiter := job("report", "a", 72*hour+10*minute, 1, minute)
		onSubmission(t, setup, append(nightlies(), waiter), func(s *scene) {
			e := s.askAbout(t, waiter, true)
			if e.StartMs < waiter.SubmitMs+40*minute || e.IfApplied == nil {
				t.Fatalf("%s: the estimate is %+v", name, e)
			}
			expectStart(t, e.IfApplied, waiter.SubmitMs, 2*second)
		})
	}
}

func TestAWindowMakesRoom(t *testing.T) {
	t.Parallel()
	setup := capacity(t, "1x8g:8", "root.queues=a root.a.capacity=100 maximum-am-resource-percent=0.1 "+
		"clew.scheduler.windows=night clew.scheduler.windows.zone=UTC clew.scheduler.window.night.when=03:00-05:00 "+
		"clew.scheduler.window.night.root.a.maximum-am-resource-percent=0.5")
	waiter := job("report", "a", 6*hour, 1, minute)
	var e *Estimate
	apps := []*trace.App{job("Spark shell", "a", 4*hour, 3, 100*hour), waiter}
	startMs := onSubmission(t, setup, apps, func(s *scene) { e = s.askAbout(t, waiter, true) })
	if startMs != midnight+27*hour {
		t.Fatalf("it started %d ms after the window began", startMs-midnight-27*hour)
	}
	expectStart(t, e, startMs, second)
	expectWords(t, e.RestsOn, "window")
	expectStart(t, e.IfApplied, waiter.SubmitMs, 2*second)
}

// The job before it has room for one task, and runs three more in what a session leaves idle.
func TestLentMemoryCounts(t *testing.T) {
	t.Parallel()
	startsMs := map[string]int64{}
	for _, mode := range []string{"off", "on"} {
		setup := capacity(t, "1x8g:32", "root.queues=a root.a.capacity=100 root.a.max-parallel-apps=2 "+
			"maximum-am-resource-percent=1")
		setup = setupOf(t, "1x8g:32", map[string]string{"clew.reclaim.mode": mode}, setup.Queues.Files)
		waiter := job("report", "a", 6*hour+5*minute, 1, minute)
		apps := []*trace.App{
			job("Spark shell", "a", 0, 5, 9*hour), job("load", "a", hour, 4, 15*minute),
			job("load", "a", 6*hour, 4, 15*minute), waiter,
		}
		for _, a := range apps {
			a.Type, a.Stages[0].Uses = "MAPREDUCE", []trace.Use{{MeanMB: 200, PeakMB: 200}}
		}
		for _, load := range apps[1:3] {
			load.Stages = append(load.Stages, load.Stages[0])
			load.Stages[1].After = 4
		}
		var e *Estimate
		startsMs[mode] = onSubmission(t, setup, apps, func(s *scene) { e = s.askAbout(t, waiter, true) })
		expectStart(t, e, startsMs[mode], 8*minute)
	}
	if startsMs["off"]-startsMs["on"] < hour {
		t.Errorf("lending should bring the start forward by over an hour: %v", startsMs)
	}
}

func TestAnSLAIsAtRiskBeforeItIsMissed(t *testing.T) {
	t.Parallel()
	file, err := sla.Parse("sla.yaml", []byte(`
zone: UTC
slas:
  - {name: soon, app: report, wait: 10m}
  - {name: patient, app: report, wait: 1h}
  - {name: early, app: "nightly*", finish-by: "00:50"}
  - {name: late, app: "nightly*", finish-by: "02:00"}
  - {name: broken, app: "nightly*", complete-within: 5m}
`))
	must(t, err)
	apps := append(nightlies(), job("report", "a", 72*hour+20*minute, 1, minute))
	onSubmission(t, capacity(t, "1x8g:8", oneAtATime), apps, func(s *scene) {
		counts := s.forecastNow(t).AtRisk(file)
		if len(counts) != 2 || counts["soon"] != 1 || counts["early"] != 1 {
			t.Errorf("at risk are %v", counts)
		}
	})
}

func TestItWorksOnlyWhenAskedAndRestsAfterwards(t *testing.T) {
	t.Parallel()
	file, err := sla.Parse("sla.yaml", []byte("slas: [{name: other, app: other, wait: 10m}]"))
	must(t, err)
	waiter := job("report", "a", 72*hour+20*minute, 1, minute)
	onSubmission(t, capacity(t, "1x8g:8", oneAtATime), append(nightlies(), waiter), func(s *scene) {
		if s.reads != 0 || len(s.AtRisk(t.Context(), file)) != 0 || s.latest != nil {
			t.Fatalf("with no question and no application under an SLA, it has read the state %d times", s.reads)
		}
		s.askAbout(t, waiter, true)
		reads := s.reads
		s.latestAt, s.restUntil = s.latestAt.Add(-2*freshFor), s.latestAt.Add(usableFor)
		if s.askAbout(t, waiter, true).StartMs == 0 || s.reads != reads {
			t.Error("while it rests, it should answer from the latest forecast")
		}
		s.restUntil = s.latestAt
		if s.askAbout(t, waiter, true).StartMs == 0 || s.reads == reads {
			t.Error("after its rest, it should replace an old forecast")
		}
	})
}

func TestThePastIsBounded(t *testing.T) {
	t.Parallel()
	past := NewPast(trace.ImportTypes())
	for i := range int64(maxLogged + 100) {
		past.Add(job("", "root.a", i, 1, minute))
	}
	for range 2 {
		past.Add(job("weekly", "root.a", -7*24*hour, 1, minute))
	}
	past.Add(job("forgotten", "root.a", -pastMs, 1, minute))
	known := past.runs()
	if len(known.log) != maxLogged || len(past.kept) != maxLogged+1 || len(known.byJob) != 1 {
		t.Errorf("it has %d runs of %d jobs, and %d in its log", len(past.kept), len(known.byJob), len(known.log))
	}
}
