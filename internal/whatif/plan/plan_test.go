package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/whatif/replay"
)

const testDays = 5

// nightly is an application of so many tasks of 4 GB, on each day from one to another.
type nightly struct {
	queue                 string
	minute, tasks, length int64
	fromDay, untilDay     int64
	change                func(*trace.App)
}

// traceOf puts jobs on four nodes that have room for 32 tasks in all, and any others.
func traceOf(jobs []nightly, more ...*trace.Node) trace.Trace {
	var records []trace.Record
	for i := range 4 {
		more = append(more, &trace.Node{ID: fmt.Sprint("n", i), Size: trace.NewSize(32<<10, 16)})
	}
	for _, n := range more {
		records = append(records, trace.Record{Node: n})
	}
	for _, j := range jobs {
		if j.untilDay == 0 {
			j.untilDay = testDays
		}
		for day := j.fromDay; day < j.untilDay; day++ {
			a := &trace.App{
				SubmitMs: siteFromMs + day*human.DayMs + j.minute*human.MinuteMs,
				ID:       fmt.Sprint("app-", len(records)),
				User:     "ann",
				Queue:    "root." + j.queue,
				Stages: []trace.Stage{
					{Size: trace.NewSize(4<<10, 1), Count: j.tasks, RunsMs: []int64{j.length * human.MinuteMs}},
				},
			}
			if j.change != nil {
				j.change(a)
			}
			records = append(records, trace.Record{App: a})
		}
	}
	return trace.Of(trace.Header{FromMs: siteFromMs, ToMs: siteFromMs + testDays*human.DayMs}, records)
}

// inputOf takes a file, or Capacity's keys as words of the form key=value.
func inputOf(t testing.TB, tr trace.Trace, config, slas string) Input {
	site := conf.New()
	var properties []conf.Property
	for word := range strings.FieldsSeq(config) {
		key, value, _ := strings.Cut(word, "=")
		if strings.HasPrefix(key, "yarn.") {
			site.Set(key, value)
		} else {
			properties = append(properties, conf.Property{Key: queueconf.CapacityPrefix + key, Value: value})
		}
	}
	if strings.HasPrefix(config, "<allocations") {
		site.Set(queueconf.ClassKey, "FairScheduler")
	} else if !strings.HasPrefix(config, "<") {
		config = string(conf.MarshalXML(properties))
	}
	queues, err := queueconf.Parse(site, queueconf.Text("queues.xml", config))
	if err != nil {
		t.Fatal(err)
	}
	file, err := sla.Parse("sla.yaml", []byte(slas))
	if err == nil {
		file, err = file.OrZone(time.UTC)
	}
	if err != nil {
		t.Fatal(err)
	}
	return Input{
		Trace: tr, Setup: replay.Setup{Queues: queues}, Options: replay.Options{SLAs: file},
		HoldOut: 0.3, Headroom: 0.1, MaxReplays: 300,
	}
}

func mustMake(t *testing.T, in Input) *Plan {
	p, err := Make(t.Context(), in)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// told is the report's sentences and the planned file.
func (p *Plan) told() string {
	var lines []string
	for _, s := range p.Document(false).Sections {
		lines = slices.Concat(lines, s.Text, s.Items, []string{s.Code})
	}
	return strings.Join(lines, "\n") + strings.Join(strings.Fields(string(p.after.Files.Content["queues.xml"])), "")
}

const (
	halves = "root.queues=etl,default root.etl.capacity=50 root.default.capacity=50 "
	nested = "root.queues=prod,dev root.prod.capacity=50 root.prod.maximum-capacity=50 root.dev.capacity=50 " +
		"root.prod.queues=etl,bi root.prod.etl.capacity=50 root.prod.bi.capacity=50 root.prod.etl.user-limit-factor=4"
	dominant = " resource-calculator=DominantResourceCalculator yarn.resource-types=yarn.io/gpu "
	prompt   = "slas: [{queue: etl, percentile: 100, complete-within: 15m}]\n"
)

func TestAdvice(t *testing.T) {
	wantsGPU := func(a *trace.App) { a.Stages[0].Size[gpu] = 1 }
	withMaster := func(a *trace.App) { a.Master = &trace.Master{Size: trace.NewSize(2048, 1)} }
	gpuNode := &trace.Node{ID: "g", Size: trace.Size{"memory-mb": 32 << 10, "vcores": 16, gpu: 4}}
	hog := nightly{queue: "default", tasks: 32, length: 60}
	burst := slices.Repeat([]nightly{{queue: "etl", minute: 600, tasks: 1, length: 1, fromDay: 1, untilDay: 2}}, 20)
	for name, c := range map[string]struct {
		jobs         []nightly
		nodes        []*trace.Node
		config, slas string
		shrink, safe bool
		// The plan's sentences and file have each of want, and none of never.
		want, never []string
	}{
		"what meets its SLAs is left alone": {
			jobs:   []nightly{{queue: "etl", minute: 10, tasks: 16, length: 10}, hog},
			config: halves,
			slas:   "slas: [{queue: etl, wait: 5m}]",
			safe:   true, want: []string{"changes nothing", "etl.capacity</name><value>50<"},
		},
		"shrinking does not gut a queue whose SLA is on waiting": {
			jobs:   []nightly{{queue: "etl", minute: 10, tasks: 8, length: 10}, hog},
			config: halves,
			slas:   "slas: [{queue: etl, wait: 5m}]",
			shrink: true, safe: true, want: []string{"etl.capacity</name><value>2"},
		},
		"shrinking gets no application refused": {
			jobs:   append(burst, nightly{queue: "etl", minute: 10, tasks: 1, length: 10}),
			config: halves + "maximum-applications=60",
			slas:   "slas: [{queue: etl, window: 00:00-01:00, wait: 5m}]", shrink: true, safe: true,
			want: []string{"etl.maximum-applications"},
		},
		"a price is named": {
			jobs:   []nightly{{queue: "etl", minute: 10, tasks: 28, length: 10}, hog},
			config: halves + "root.default.user-limit-factor=2",
			slas:   prompt,
			want: []string{
				"AT A PRICE", "root.default gets slower. Its P95 completion time goes from 1h to",
				"5 of 10 applications take longer", "accept: {root.default: ",
			},
		},
		"a price can be accepted": {
			jobs:   []nightly{{queue: "etl", minute: 10, tasks: 28, length: 10}, hog},
			config: halves + "root.default.user-limit-factor=2",
			slas:   prompt + "accept: {default: any}", safe: true, want: []string{"Accepted: root.default"},
		},
		"a month-end among the days held out": {
			jobs: []nightly{
				{queue: "etl", tasks: 2, length: 10},
				{queue: "etl", minute: 60, tasks: 24, length: 10, fromDay: 4},
			},
			config: halves,
			slas:   prompt,
			safe:   true,
			want:   []string{"made again with them", "etl.user-limit-factor"},
			never:  []string{"held out too"},
		},
		"days with no jobs": {
			jobs: []nightly{{queue: "etl", tasks: 24, length: 10, untilDay: 2}}, config: halves, slas: prompt,
			safe: true, want: []string{"prove nothing"}, never: []string{"held out too"},
		},
		"a parent's maximum": {
			jobs: []nightly{{queue: "prod.etl", tasks: 24, length: 10}}, config: nested, slas: prompt,
			safe: true,
			want: []string{"prod.maximum-capacity</name><value>83<", "prod.capacity</name><value>50<", "held out too"},
		},
		"a parent's maximum that is pinned": {
			jobs:   []nightly{{queue: "prod.etl", tasks: 24, length: 10}},
			config: nested,
			slas:   prompt + "plan: {queues: {prod: {maximum: keep}}}",
			want:   []string{"the maximum of root.prod on memory", "line 2 of sla.yaml bounds", "With 2 more nodes"},
		},
		"too few GPUs": {
			jobs:   []nightly{{queue: "etl", tasks: 8, length: 10, change: wantsGPU}},
			nodes:  []*trace.Node{gpuNode},
			config: halves + "root.etl.user-limit-factor=2" + dominant, slas: prompt,
			want: []string{"With 1 more node of 32G, 16 vcores and 4 yarn.io/gpu, the plan", "changes nothing"},
		},
		"a maximum on GPUs alone": {
			jobs:  []nightly{{queue: "etl", tasks: 3, length: 10, change: wantsGPU}},
			nodes: []*trace.Node{gpuNode},
			config: "root.queues=etl root.etl.capacity=[memory=32768,vcores=8,yarn.io/gpu=1] " +
				"root.etl.user-limit-factor=8 " +
				"root.etl.maximum-capacity=[memory=65536,vcores=16,yarn.io/gpu=1]" + dominant,
			slas: prompt, safe: true, want: []string{"[memory=65536,vcores=16,yarn.io/gpu=3]"},
		},
		"a limit shorter than the job": {
			jobs: []nightly{{queue: "etl", tasks: 1, length: 20}}, config: halves, slas: prompt,
			want: []string{"More nodes would not do", "shorter than they need by themselves"},
		},
		"a queue that the replay lacks": {
			jobs:   []nightly{{queue: "etl", minute: 10, tasks: 2, length: 10}, hog},
			config: halves + "root.default.state=STOPPED", slas: prompt,
			want: []string{"DO NOT RELY ON THIS", "In root.default, 5 of 5 applications cannot run", "STOPPED"},
		},
		"a few applications that cannot run": {
			jobs: []nightly{{queue: "etl", tasks: 2, length: 10}, hog, {
				queue: "default", tasks: 1, length: 1, untilDay: 1,
				change: func(a *trace.App) { a.Stages[0].Size = trace.NewSize(64<<10, 1) },
			}},
			config: halves, slas: prompt, safe: true, want: []string{"1 of 6 applications cannot run"},
		},
		"an SLA whose applications are refused": {
			jobs:   []nightly{{queue: "etl", tasks: 2, length: 10}},
			config: halves + "root.etl.state=STOPPED", slas: prompt,
			want: []string{"cannot run there: queue root.etl is STOPPED"}, never: []string{"by themselves"},
		},
		"no wait is blamed for a limit shorter than the job": {
			jobs:   []nightly{{queue: "etl", tasks: 40, length: 20}},
			config: halves, slas: prompt, want: []string{"by themselves"}, never: []string{"wait longest"},
		},
		"two SLAs that clash": {
			jobs:   []nightly{{queue: "etl", tasks: 24, length: 10}, {queue: "default", tasks: 24, length: 10}},
			config: halves + "user-limit-factor=2",
			slas:   "slas: [{queue: etl, complete-within: 15m}, {queue: default, complete-within: 15m}]",
			want:   []string{"Other settings meet it, but miss", "from 00:00 to 01:00", "With 2 more nodes"},
		},
		"peaks at different hours are not added up": {
			jobs: []nightly{
				{queue: "etl", tasks: 28, length: 10},
				{queue: "default", minute: 600, tasks: 28, length: 10},
			},
			config: halves,
			slas:   "slas: [{queue: etl, complete-within: 15m}, {queue: default, complete-within: 15m}]",
			safe:   true, want: []string{"etl.capacity</name><value>50<"}, never: []string{"fewer node"},
		},
		"nodes to spare are counted on every day": {
			jobs: []nightly{
				{queue: "etl", tasks: 2, length: 10},
				{queue: "etl", minute: 60, tasks: 20, length: 10, fromDay: 4},
			},
			config: "root.queues=etl root.etl.capacity=100",
			slas:   prompt,
			safe:   true,
			want:   []string{"with 1 fewer node "},
		},
		"a tiny maxAMShare": {
			jobs: []nightly{{queue: "etl", tasks: 4, length: 10, change: withMaster}},
			config: `<allocations><!-- kept --><queue name="zoo"/>` +
				`<queue name="etl"><maxAMShare>0.001</maxAMShare></queue></allocations>`,
			slas: prompt,
			safe: true,
			want: []string{`<!--kept--><queuename="zoo"/><queuename="etl"><maxAMShare>0.0`},
		},
		"a weight beside created queues": {
			jobs:   []nightly{{queue: "etl", tasks: 22, length: 10}, {queue: "bob", tasks: 64, length: 30}},
			config: `<allocations><queue name="etl"/></allocations>`,
			slas:   prompt + "accept: {bob: any}\nplan: {preemption: off}",
			safe:   true, want: []string{`<queuename="etl"><weight>`}, never: []string{`name="bob"`},
		},
		"a created queue's limit": {
			jobs: []nightly{{queue: "etl", tasks: 1, length: 10}, {queue: "etl", tasks: 1, length: 10}},
			config: `<allocations><queue name="a"/><queueMaxAppsDefault>1</queueMaxAppsDefault>` +
				`<queue name="b"/></allocations>`,
			slas: prompt,
			safe: true,
			want: []string{`<queuename="etl"><maxRunningApps>`, `<queuename="root"><queuename="a"/><queuename="b"/>`},
		},
		"capacities in mixed units": {
			jobs: []nightly{{queue: "etl", tasks: 20, length: 10}},
			config: "legacy-queue-mode.enabled=false root.queues=etl,default,bi " +
				"root.etl.capacity=[memory=16384,vcores=25%] " +
				"root.default.capacity=3w root.bi.capacity=1w",
			slas: prompt + "plan: {queues: {etl: {user-limit-factor: keep}}}",
			safe: true,
			want: []string{"etl.capacity</name><value>[memory=6"},
		},
		"a parent gives as one": {
			jobs: []nightly{{queue: "etl", tasks: 20, length: 10}},
			config: "root.queues=etl,rest root.etl.capacity=20 root.rest.capacity=80 root.rest.queues=a,b " +
				"root.rest.a.capacity=70 root.rest.b.capacity=30",
			slas: prompt + "plan: {queues: {etl: {user-limit-factor: keep}}}",
			safe: true,
			want: []string{"etl.capacity</name><value>6", "a.capacity</name><value>70<"},
		},
		"a template's limit": {
			jobs: []nightly{{queue: "users.etl", tasks: 20, length: 10}},
			config: "root.queues=users root.users.capacity=100 root.users.auto-create-child-queue.enabled=true " +
				"root.users.leaf-queue-template.capacity=25",
			slas: prompt,
			safe: true,
			want: []string{"root.users.leaf-queue-template.user-limit-factor</name><value>3<"},
		},
		"a label's quota": {
			jobs: []nightly{
				{queue: "etl", tasks: 6, length: 10, change: func(a *trace.App) { a.Stages[0].Label = new("big") }},
			},
			nodes: []*trace.Node{{ID: "b", Label: "big", Size: trace.NewSize(32<<10, 16)}},
			config: halves + "root.etl.accessible-node-labels.big.capacity=20 " +
				"root.default.accessible-node-labels.big.capacity=80 " +
				"root.etl.accessible-node-labels.big.maximum-capacity=20",
			slas: prompt,
			safe: true,
			want: []string{"big.maximum-capacity</name><value>83<", "etl.capacity</name><value>50<"},
		},
		"a file that is not in UTF-8": {
			jobs: []nightly{{queue: "etl", tasks: 4, length: 10}},
			config: "<?xml version='1.0' encoding='ISO-8859-1'?><!-- f\xfcr alle -->" +
				strings.SplitN(string(conf.MarshalXML([]conf.Property{
					{Key: queueconf.CapacityPrefix + "root.queues", Value: "etl"},
					{Key: queueconf.CapacityPrefix + "root.etl.capacity", Value: "100"},
					{Key: queueconf.CapacityPrefix + "root.etl.user-limit-factor", Value: "0.05"},
				})), "?>", 2)[1],
			slas: prompt, safe: true, want: []string{"encoding='UTF-8'?><!--füralle-->"},
		},
		"bounds that the file is outside": {
			jobs: []nightly{{queue: "etl", tasks: 2, length: 10}}, config: halves,
			slas: prompt + "plan: {queues: {default: {maximum: 40%}, etl: {capacity: 33%..}}}", safe: true,
			want: []string{"default.maximum-capacity</name><value>40<", "etl.capacity</name><value>60<"},
		},
		"a replay that is far from what happened": {
			jobs: []nightly{
				{queue: "etl", tasks: 2, length: 10, change: func(a *trace.App) { a.RecordedMs = 14 * human.MinuteMs }},
			},
			config: halves, slas: prompt, want: []string{"DO NOT RELY ON THIS"},
		},
		"a replay that is near it": {
			jobs: []nightly{
				{queue: "etl", tasks: 2, length: 10, change: func(a *trace.App) { a.RecordedMs = 12 * human.MinuteMs }},
			},
			config: halves, slas: prompt, safe: true, never: []string{"unchecked"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			in := inputOf(t, traceOf(c.jobs, c.nodes...), c.config, c.slas)
			in.Shrink = c.shrink
			p := mustMake(t, in)
			told := p.told()
			has := func(text string) bool { return strings.Contains(told, text) }
			lacks := slices.DeleteFunc(slices.Clone(c.want), has)
			if p.Safe != c.safe || len(lacks) > 0 || slices.ContainsFunc(c.never, has) {
				t.Errorf("safe is %v, and it lacks %q or has one of %q:\n%s", p.Safe, lacks, c.never, told)
			}
		})
	}
}

func TestRunawaysIncidentsAndDrift(t *testing.T) {
	named := func(id string) func(*trace.App) { return func(a *trace.App) { a.ID = id } }
	jobs := []nightly{
		{queue: "etl", tasks: 2, length: 10},
		{queue: "default", tasks: 2, length: 10},
		{queue: "default", minute: 60, tasks: 10, length: 600, fromDay: 3, untilDay: 4, change: named("marked")},
		{queue: "default", minute: 60, tasks: 10, length: 600, fromDay: 4, change: named("unmarked")},
	}
	in, dir := inputOf(t, traceOf(jobs), halves, prompt+"incidents: [{app: marked}]"), t.TempDir()
	p := mustMake(t, in)
	if len(p.Runaways) != 1 || p.Runaways[0].App != "unmarked" || p.planned().Replay.Incidents != 1 {
		t.Errorf("runaways: %+v", p.Runaways)
	}
	err := p.WriteDir(dir)
	if err == nil {
		in.Previous, err = Read(dir)
	}
	if err != nil {
		t.Fatal(err)
	}
	jobs[0].tasks *= 2
	in.Trace = traceOf(jobs)
	if etl := mustMake(t, in).Drift[1]; etl.AverageUseMB[1] < 1.9*etl.AverageUseMB[0] || etl.AverageUseMB[0] == 0 {
		t.Errorf("drift: %+v", etl)
	}
}

func TestASearchCutShortStillTrimsItsChange(t *testing.T) {
	pinned := prompt + "plan: {queues: {etl: {user-limit-factor: keep}}}"
	in := inputOf(t, traceOf([]nightly{{queue: "etl", tasks: 20, length: 10}}), halves, pinned)
	in.HoldOut, in.MaxReplays = 0, 2
	p := mustMake(t, in)
	// Twenty tasks are 62.5% of the cluster.
	if share := p.planned().Shares["root.etl"]; !p.Safe || share > 0.7 {
		t.Errorf("etl gets %v:\n%s", share, p.told())
	}
}

func TestImpossibleBounds(t *testing.T) {
	bounds := "plan: {queues: {etl: {capacity: 60%}, default: {capacity: 50%..}, nope: {maximum: 1%}}}"
	_, err := Make(
		t.Context(),
		inputOf(t, traceOf([]nightly{{queue: "etl", tasks: 1, length: 1}}), halves, prompt+bounds),
	)
	if err == nil || !strings.Contains(err.Error(), "must make 100%") ||
		!strings.Contains(err.Error(), "sla.yaml:2: maximum") {
		t.Error(err)
	}
}

// The example's bursts overlap, so a split by average use misses what the plan meets.
func TestTheExample(t *testing.T) {
	night := Example{Days: 1, ReportsAtMs: WorkedExample.ReportsAtMs, Load: 1}
	p := mustMake(t, inputOf(t, night.Trace(), exampleQueues, exampleSLAs))
	if !p.Met || p.Evidence[1].Name != ByAverage || sla.AllMet(p.Evidence[1].Replay.SLAs) ||
		!strings.Contains(p.told(), "<!--Cutby") {
		t.Error(p.told())
	}
}

// Cutting the borrower's guarantee to a tenth would also work, through its user limit.
func TestABorrowerIsCappedAndNotGutted(t *testing.T) {
	jobs := []nightly{{queue: "etl", minute: 60, tasks: 2, length: 5}}
	for i := range int64(4) {
		user := func(a *trace.App) { a.User = fmt.Sprint("user", i) }
		jobs = append(jobs, nightly{queue: "default", minute: i, tasks: 10, length: 120, change: user})
	}
	config := "root.queues=etl,default root.etl.capacity=10 root.default.capacity=90 root.default.user-limit-factor=2"
	p := mustMake(t, inputOf(t, traceOf(jobs), config, "slas: [{queue: etl, wait: 1m}]\nplan: {preemption: off}"))
	if !p.Safe || p.planned().Shares["root.default"] < 0.8 {
		t.Error(p.told())
	}
}
