package replay

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
)

// stepOf was submitted and ended at two seconds of the record, and has tasks of 10 s.
func stepOf(id string, from, to, tasks int64, follows ...string) *trace.App {
	a := appOf(id, "default", 1000*from, rigid(tasks, 10_000))
	a.Name, a.RecordedMs, a.Follows = id, 1000*(to-from), follows
	return a
}

func playLinked(t *testing.T, setup Setup, slas string, g *Growth, apps ...*trace.App) (*Comparison, map[string]sla.Job) {
	t.Helper()
	jobs := map[string]sla.Job{}
	options := Options{Growth: g, Check: true, Job: func(_ int, j *sla.Job) { jobs[j.ID] = *j }}
	var err error
	if slas != "" {
		options.SLAs, err = sla.Parse("sla.yaml", []byte("zone: UTC\n"+slas))
	}
	if err != nil {
		t.Fatal(err)
	}
	tr, err := Link(traceOf(apps...), setup.Queues, options.SLAs, true)
	if err != nil {
		t.Fatal(err)
	}
	c, err := Run(t.Context(), tr, []Setup{setup}, options)
	if err != nil {
		t.Fatal(err)
	}
	return c, jobs
}

// diamond was recorded with room for two tasks.
func diamond() []*trace.App {
	return []*trace.App{
		stepOf("a", 0, 20, 4), stepOf("b", 23, 33, 1, "a"), stepOf("c", 23, 43, 2, "a"), stepOf("d", 48, 58, 1, "b", "c"),
	}
}

func TestAFollowerComesSoonerOrLaterAndKeepsItsGap(t *testing.T) {
	for nodes, want := range map[string][3]int64{"1x2g:8": {23, 48, 58}, "1x8g:8": {13, 28, 38}, "1x1g:8": {43, 78, 88}} {
		setup := capacity(t, nodes, "maximum-am-resource-percent=1")
		c, jobs := playLinked(t, setup, "slas: [{chain: A, complete-within: 1m}]", nil, diamond()...)
		r := c.Results[0]
		got := [3]int64{jobs["c"].SubmitMs / 1000, jobs["d"].SubmitMs / 1000, r.Chains[0].Completion.Max / 1000}
		if got != want || r.SLAs[0].Jobs != 1 || r.SLAs[0].Met != (want[2] <= 60) {
			t.Errorf("on %s: got %v, want %v; %+v", nodes, got, want, r.SLAs)
		}
		var path string
		for _, step := range r.SLAs[0].CriticalPath.Steps {
			path += step.App
		}
		page := string(c.Document(time.UTC).HTML())
		if nodes != "1x8g:8" && path != "acd" || !strings.Contains(page, "Critical path of SLA A") {
			t.Errorf("on %s the critical path is %s", nodes, path)
		}
	}
}

func TestComingLateEscapesNoWindowOrDeadline(t *testing.T) {
	const slas = "slas: [{app: d, window: '00:00-00:01', finish-by: '00:01'}]"
	c, _ := playLinked(t, capacity(t, "1x1g:8", ""), slas, nil, diamond()...)
	if r := c.Results[0].SLAs[0]; r.Misses != 1 || r.ValueMs != 28_000 {
		t.Errorf("%+v", r)
	}
}

func TestWhatFollowsAFailureDoesNotRun(t *testing.T) {
	apps := diamond()
	apps[1].Stages[0].Size = trace.NewSize(4096, 1)
	c, jobs := playLinked(t, capacity(t, "1x2g:8", ""), "slas: [{chain: a, complete-within: 1d}]", nil, apps...)
	r := c.Results[0]
	if jobs["c"].Never || r.All.Failed != 2 || r.Chains[0].Failed != 1 || r.SLAs[0].Value() != "never" ||
		r.Failures[1].Reason != "it follows b, which did not run to its end" {
		t.Errorf("%+v", r)
	}
}

func TestAnIncidentTakesItsRecordedTimeAndSparesTheRun(t *testing.T) {
	const slas = "slas: [{chain: a, complete-within: 1s}]\nincidents: [{app: a}]"
	c, jobs := playLinked(t, capacity(t, "1x8g:8", ""), slas, nil, diamond()...)
	if len(jobs) != 3 || jobs["b"].SubmitMs != 23_000 || c.Results[0].SLAs[0].Jobs != 0 {
		t.Errorf("%+v", jobs)
	}
}

func TestALauncherRunsWhileItsChildDoes(t *testing.T) {
	launcher := func(action string, from, to int64) *trace.App {
		a := appOf(action, "default", 1000*from)
		a.Name, a.RecordedMs = "oozie:launcher:T=hive:W=wf:A="+action+":ID=1-W", 1000*(to-from)
		a.Master, a.TailMs = &trace.Master{Size: gigabyte, StartMs: 2000}, a.RecordedMs-2000
		return a
	}
	child := stepOf("child", 5, 25, 4)
	child.Name, child.Master = "oozie:action:T=hive:W=wf:A=one:ID=1-W", &trace.Master{Size: gigabyte}
	apps := []*trace.App{launcher("one", 0, 29), child, launcher("two", 30, 40)}
	for nodes, want := range map[string]int64{"1x4g:8": 29_000, "1x8g:8": 19_000, "1x3g:8": 49_000} {
		_, jobs := playLinked(t, capacity(t, nodes, "maximum-am-resource-percent=1"), "", nil, apps...)
		if jobs["child"].SubmitMs != 5000 || jobs["one"].CompletionMs != want || jobs["two"].SubmitMs != want+1000 {
			t.Errorf("on %s: %+v", nodes, jobs)
		}
	}
	// With room for one master, the launcher keeps its own child from starting.
	c, _ := playLinked(t, capacity(t, "1x8g:8", "maximum-am-resource-percent=0.1"), "", nil, apps...)
	if c.Results[0].All.Failed != 3 {
		t.Errorf("%+v", c.Results[0].Failures)
	}
}

// twoQueues has chains that go from a to b, and single applications of many sizes in b.
func twoQueues() (apps []*trace.App) {
	for i := range int64(200) {
		first, second := stepOf(fmt.Sprint("x", i), 100*i, 100*i+10, 1), stepOf(fmt.Sprint("y", i), 100*i+11, 100*i+21, 1)
		first.Queue, second.Queue, second.Follows = "a", "root.b", []string{first.ID}
		apps = append(apps, first, second, appOf(fmt.Sprint("z", i), "b", 100_000*i, rigid(1+i*i%13, 1000)))
	}
	return apps
}

func TestGrowth(t *testing.T) {
	setup := capacity(t, "1x500g:500", "root.queues=a,b,c root.a.capacity=40 root.b.capacity=40 root.c.capacity=20")
	var lower map[string]sla.Job
	for _, test := range []struct {
		growth  Growth
		a, b, c float64
	}{
		{Growth{Load: 0.5}, 100, 200, 0},
		{Growth{Load: 1.3}, 260, 520, 0},
		{Growth{Load: 2.25}, 450, 900, 0},
		{Growth{Load: 1, Queues: []QueueLoad{{"root.a", 1.5}}}, 300, 500, 0},
		{Growth{Load: 1, Tenants: []Tenant{{"c", "a", 0.5}}}, 200, 500, 100},
	} {
		c, jobs := playLinked(t, setup, "", &test.growth, twoQueues()...)
		for queue, want := range map[string]float64{"root.a": test.a, "root.b": test.b, "root.c": test.c} {
			if got := c.Results[0].Queue(queue).Apps; math.Abs(float64(got)-want) > 0.02*want {
				t.Errorf("%+v: %s has %d applications, want %v", test.growth, queue, got, want)
			}
		}
		for id, j := range jobs {
			first, known := jobs[strings.Replace(id, "y", "x", 1)]
			if strings.Contains(id, "y") && (!known || j.SubmitMs != first.SubmitMs+first.CompletionMs+human.SecondMs) {
				t.Fatalf("%+v: %s is apart from its chain", test.growth, id)
			}
		}
		if c.Accuracy.Apps != 400 || c.Grown.Apps != int64(len(jobs)) {
			t.Errorf("%+v: %+v, %+v", test.growth, c.Accuracy, c.Grown)
		}
		if test.growth.Load == 1 {
			continue
		}
		for id := range lower {
			if _, kept := jobs[id]; !kept {
				t.Fatalf("%+v lacks %s, which a lower load has", test.growth, id)
			}
		}
		lower = jobs
		if math.Abs(c.Grown.Work/test.growth.Load-1) > 0.03 {
			t.Errorf("%+v has %v times the work", test.growth, c.Grown.Work)
		}
	}
}

func TestATenantNeedsItsQueue(t *testing.T) {
	options := Options{Growth: &Growth{Load: 1, Tenants: []Tenant{{"c", "a", 1}}}}
	setup := capacity(t, "1x8g:8", halves+" queue-mappings=u:%user:a")
	_, err := Run(t.Context(), traceOf(slices.Clone(twoQueues()[:1])...), []Setup{setup}, options)
	if err == nil || !strings.Contains(err.Error(), "no leaf queue for the new tenant c") {
		t.Error(err)
	}
}

func TestAQueuesOwnLoadGoesOverItsParents(t *testing.T) {
	leaf, parent := QueueLoad{"daily", 3}, QueueLoad{"root.etl", 2}
	for _, loads := range [][]QueueLoad{{leaf, parent}, {parent, leaf}} {
		g := newGrower(&Growth{Load: 1, Queues: loads}, 0)
		for queue, want := range map[string]int{"root.etl.daily": 3, "etl.daily": 3, "root.etl.other": 2, "root.bi": 1} {
			got := len(g.unitsFor(appOf("a", queue, 0, rigid(1, 1000))))
			if got != want {
				t.Errorf("%v: an application in %s is played %d times, want %d", loads, queue, got, want)
			}
		}
	}
}
