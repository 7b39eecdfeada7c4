package replay

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/queues/review"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
)

func setupOf(t testing.TB, nodes string, keys map[string]string, files queueconf.Files) Setup {
	queues, err := queueconf.Parse(conf.Of(keys), files)
	if err != nil {
		t.Fatal(err)
	}
	groups, err := review.ParseNodes(nodes, queues.Scheduler.Types)
	if err != nil {
		t.Fatal(err)
	}
	return Setup{Name: queues.Scheduler.Policy.String(), Queues: queues, Nodes: groups}
}

// capacity takes key=value pairs. Keys that do not start with yarn. are Capacity's.
func capacity(t testing.TB, nodes, settings string) Setup {
	keys := map[string]string{}
	for pair := range strings.FieldsSeq(settings) {
		key, value, _ := strings.Cut(pair, "=")
		if !strings.HasPrefix(key, "yarn.") {
			key = queueconf.CapacityPrefix + key
		}
		keys[key] = value
	}
	return setupOf(t, nodes, keys, queueconf.Files{})
}

const (
	halves = "root.queues=a,b root.a.capacity=50 root.b.capacity=50 root.a.user-limit-factor=2 root.b.user-limit-factor=2 " +
		"maximum-am-resource-percent=0.5 per-node-heartbeat.maximum-offswitch-assignments=100"
	preempting = " yarn.resourcemanager.scheduler.monitor.enable=true yarn.resourcemanager.monitor.capacity.preemption.max_wait_before_kill=0" +
		" yarn.resourcemanager.monitor.capacity.preemption.natural_termination_factor=1 yarn.resourcemanager.monitor.capacity.preemption.total_preemption_per_round=1"
)

var gigabyte = trace.NewSize(1024, 1)

func rigid(count, runMs int64) trace.Stage {
	return trace.Stage{Size: gigabyte, Count: count, RunsMs: []int64{runMs}}
}

func appOf(id, queue string, submitMs int64, stages ...trace.Stage) *trace.App {
	return &trace.App{SubmitMs: submitMs, ID: id, User: "u", Queue: queue, Stages: stages}
}

func traceOf(apps ...*trace.App) trace.Trace {
	var records []trace.Record
	for _, a := range apps {
		records = append(records, trace.Record{App: a})
	}
	return trace.Of(trace.Header{}, records)
}

func play(t testing.TB, tr trace.Trace, setups ...Setup) (*Comparison, map[string]sla.Job) {
	jobs := map[string]sla.Job{}
	c, err := Run(t.Context(), tr, setups, Options{Steps: ChartSteps, Job: func(setup int, j *sla.Job) {
		if setup == len(setups)-1 {
			jobs[j.ID] = *j
		}
	}})
	if err != nil {
		t.Fatal(err)
	}
	return c, jobs
}

func TestTimesOfOneApplication(t *testing.T) {
	reduces := rigid(2, 5000)
	reduces.After, reduces.DelayMs = 6, 700
	paired := rigid(6, 10_000)
	paired.Parallel = 2
	elastic := func(phases ...trace.Phase) []trace.Stage { return []trace.Stage{{Size: gigabyte, Phases: phases}} }
	for name, test := range map[string]struct {
		app                        trace.App
		startDelayMs, completionMs int64
	}{
		"two waves, and then a later stage": {trace.App{Stages: []trace.Stage{rigid(6, 10_000), reduces}, TailMs: 300}, 2000, 2000 + 20_000 + 700 + 5000 + 300},
		"two at a time":                     {trace.App{Stages: []trace.Stage{paired}}, 2000, 32_000},
		"enough for the node to report":     {trace.App{Stages: []trace.Stage{rigid(400, 1000)}}, 2000, 102_000},
		"polling delays each wave":          {trace.App{Stages: []trace.Stage{rigid(5, 1200)}, PollMs: 1000}, 2000, 2000 + 2000 + 2000},
		"elastic, with less than it wants":  {trace.App{Stages: elastic(trace.Phase{Width: 8, WorkMs: 80_000})}, 2000, 22_000},
		"elastic, no wider than its demand": {trace.App{Stages: elastic(trace.Phase{Width: 2, WorkMs: 20_000}, trace.Phase{WorkMs: 7000}, trace.Phase{Width: 4, WorkMs: 4000})}, 2000, 20_000},
		"a master alone":                    {trace.App{TailMs: 9000}, 2000, 11_000},
	} {
		a := test.app
		a.ID, a.User, a.Queue, a.Master = "x", "u", "default", &trace.Master{Size: gigabyte, StartMs: 2000}
		_, jobs := play(t, traceOf(&a), capacity(t, "1x5g:8", ""))
		if j := jobs["x"]; j.StartDelayMs != test.startDelayMs || j.CompletionMs != test.completionMs || j.Never {
			t.Errorf("%s: %+v", name, j)
		}
	}
}

func TestPreemptedWorkRunsAgain(t *testing.T) {
	tr := traceOf(appOf("hog", "a", 0, rigid(8, 600_000)), appOf("late", "b", 60_000, rigid(4, 30_000)))
	c, jobs := play(t, tr, capacity(t, "2x4g:8", halves), capacity(t, "2x4g:8", halves+preempting))
	off, on := c.Results[0], c.Results[1]
	if got := off.Queue("root.b").StartDelay.Max; got < 539_000 || off.All.Preemptions != 0 || off.Queue("root.b").TimeToGuarantee.Max != got {
		t.Errorf("without preemption: %+v", off.Queue("root.b"))
	}
	a := on.Queue("root.a")
	if lost := a.LostSeconds["vcores"]; a.Preemptions != 4 || lost < 4*59 || lost > 4*67 || jobs["late"].StartDelayMs > 7000 || jobs["hog"].CompletionMs < 690_000 {
		t.Errorf("with preemption: %+v, %+v", a, jobs)
	}
	if changes := c.Changes[0]; len(changes.Gainers) != 1 || changes.Gainers[0].App != "late" || changes.Losers[0].App != "hog" {
		t.Errorf("changes: %+v", changes)
	}
	if got := off.Queue("root.a").Borrowed["memory-mb"]; got < 0.46 || got > 0.49 { // half the cluster for 600 of 630 s
		t.Errorf("a borrowed %v of the cluster", got)
	}
}

func TestWhatCannotRunIsReported(t *testing.T) {
	huge := appOf("huge", "a", 0, trace.Stage{Size: trace.NewSize(1<<20, 1), Count: 1, RunsMs: []int64{1}})
	stuck := appOf("stuck", "b", 0, rigid(1, 1))
	stuck.Master = &trace.Master{Size: trace.NewSize(4096, 1)}
	c, _ := play(t, traceOf(huge, stuck), capacity(t, "2x4g:8", halves+" root.b.maximum-capacity=50"))
	if f := c.Results[0].Failures; len(f) != 2 || !strings.Contains(f[0].Reason, "maximum allocation") || !strings.Contains(f[1].Reason, "queue-maximum") {
		t.Errorf("failures: %+v", f)
	}
	lost := traceOf(appOf("x", "gone", 0, rigid(1, 1)))
	if _, err := Run(t.Context(), lost, []Setup{capacity(t, "1x4g:4", halves)}, Options{}); !errors.Is(err, ErrNoQueue) {
		t.Errorf("a missing queue gave %v", err)
	}
	if c, err := Run(t.Context(), lost, []Setup{capacity(t, "1x4g:4", halves)}, Options{Moves: map[string]string{"gone": "b"}}); err != nil || c.Results[0].Queue("root.b").Apps != 1 {
		t.Errorf("a moved queue gave %v", err)
	}
}

func TestRecordedNodesComeAndGo(t *testing.T) {
	node := func(atMs int64, id string, size trace.Size) trace.Record {
		return trace.Record{Node: &trace.Node{AtMs: atMs, ID: id, Size: size}}
	}
	tr := trace.Of(trace.Header{}, []trace.Record{
		node(0, "n1", gigabyte), {App: appOf("x", "default", 0, rigid(2, 10_000))}, node(5000, "n1", nil),
		{App: appOf("y", "default", 20_000, rigid(1, 1000))}, node(50_000, "n2", trace.NewSize(2048, 2)),
	})
	setup := capacity(t, "1x1g:1", "maximum-am-resource-percent=1")
	setup.Nodes = nil
	if _, jobs := play(t, tr, setup); jobs["x"].CompletionMs != 60_000 || jobs["y"].CompletionMs != 31_000 {
		t.Errorf("%+v", jobs)
	}
}

// An export has a second record of a node after each restart, and whenever it becomes able or unable to lend.
func TestANodeThatChangesKeepsItsContainers(t *testing.T) {
	large := trace.NewSize(8192, 8)
	for name, size := range map[string]trace.Size{"same": large, "smaller": trace.NewSize(2048, 2), "gone": nil} {
		a := appOf("x", "default", 0, rigid(2, 3_600_000))
		a.Master = &trace.Master{Size: gigabyte}
		tr := trace.Of(trace.Header{}, []trace.Record{
			{Node: &trace.Node{ID: "n1", Size: large}}, {App: a}, {Node: &trace.Node{AtMs: 60_000, ID: "n1", Size: size}},
		})
		setup := capacity(t, "1x1g:1", "maximum-am-resource-percent=1")
		setup.Nodes = nil
		c, jobs := play(t, tr, setup)
		lost := c.Results[0].All.LostSeconds["memory-mb"]
		if lost > 0 || !jobs["x"].Finished || jobs["x"].CompletionMs > 3_620_000 {
			t.Errorf("%s: %v MB-seconds were lost: %+v", name, lost, jobs["x"])
		}
	}
}

func TestMarkupStaysText(t *testing.T) {
	const markup = "</script><img src=x>"
	tr := traceOf(appOf(markup, "default", 0, rigid(8, 1000)))
	small, large := capacity(t, "1x2g:8", ""), capacity(t, "1x8g:8", "")
	large.Name = markup
	c, _ := play(t, tr, small, large)
	if page := string(c.Document(time.UTC).HTML()); strings.Contains(page, "<img") || !strings.Contains(page, "&lt;img") {
		t.Error("markup was not escaped")
	}
}

func drawApp(t *rapid.T, i int) *trace.App {
	a := appOf(fmt.Sprint("app", i), rapid.SampledFrom([]string{"a", "b"}).Draw(t, "queue"), rapid.Int64Range(0, 200_000).Draw(t, "submit"))
	a.User, a.PollMs = rapid.SampledFrom([]string{"zoe", "ann"}).Draw(t, "user"), rapid.SampledFrom([]int64{0, 1000}).Draw(t, "poll")
	if rapid.Bool().Draw(t, "managed") {
		a.Master = &trace.Master{Size: gigabyte, StartMs: 1500, ExitMs: 200}
	}
	var tasks int64
	for range rapid.IntRange(0, 3).Draw(t, "stages") {
		s := rigid(rapid.Int64Range(1, 20).Draw(t, "count"), rapid.Int64Range(0, 90_000).Draw(t, "run"))
		if rapid.Bool().Draw(t, "elastic") {
			s = trace.Stage{Size: gigabyte, Phases: []trace.Phase{{Width: s.Count, WorkMs: s.Count * s.RunsMs[0]}, {WorkMs: 500}, {Width: 2, WorkMs: 9000}}}
		}
		s.After = rapid.Int64Range(0, tasks).Draw(t, "after")
		a.Stages, tasks = append(a.Stages, s), tasks+s.Tasks()
	}
	return a
}

// Under each scheduler every application ends, and neither a second run nor pseudonyms change a figure.
func TestRandomWorkloads(t *testing.T) {
	fair := setupOf(t, "3x4g:8", map[string]string{queueconf.ClassKey: "FairScheduler", "yarn.scheduler.fair.preemption": "true"},
		queueconf.Text("fair.xml", `<allocations><defaultFairSharePreemptionTimeout>5</defaultFairSharePreemptionTimeout>
			<queueMaxAMShareDefault>0.3</queueMaxAMShareDefault><queue name="a"/><queue name="b"/></allocations>`))
	setups := []Setup{capacity(t, "3x4g:8", halves+" maximum-am-resource-percent=0.2 root.a.user-settings.zoe.weight=2 root.a.minimum-user-limit-percent=30"+preempting), fair}
	rapid.Check(t, func(r *rapid.T) {
		var apps []*trace.App
		for i := range rapid.IntRange(1, 8).Draw(r, "apps") {
			apps = append(apps, drawApp(r, i))
		}
		for _, setup := range setups {
			tr := traceOf(apps...)
			tr.Config = trace.ConfigOf(setup.Queues)
			first, _ := play(t, tr, setup)
			if all := first.Results[0].All; all.Apps != int64(len(apps)) || all.Failed > 0 || all.Preemptions == 0 && all.LostSeconds["vcores"] > 0 {
				r.Fatalf("%s: %+v", setup.Name, first.Results[0].Failures)
			}
			masked, err := trace.Anonymize(func() (trace.Trace, error) { return tr, nil })
			if err == nil {
				setup.Queues, err = masked.Config.Load()
			}
			if err != nil {
				r.Fatal(err)
			}
			second, _ := play(t, masked, setup)
			if diff := cmp.Diff(first.Results, second.Results); diff != "" {
				r.Fatalf("%s: %s", setup.Name, diff)
			}
			if _, err := json.Marshal(first); err != nil {
				r.Fatal(err)
			}
		}
	})
}
