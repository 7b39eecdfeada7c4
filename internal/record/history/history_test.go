package history

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/record/usage"
)

// world is a real cluster of one node with 4 GB, on a clock that the test moves.
type world struct {
	testing.TB
	*History
	c       *cluster.Cluster
	startMs int64
	granted []cluster.Container
	apps    int32
}

var hourAgoMs = time.Now().UnixMilli()/human.HourMs*human.HourMs - human.HourMs

func newWorld(t testing.TB, dir string, startMs int64) *world {
	queues, err := queueconf.Parse(conf.New(), queueconf.Files{})
	w := &world{TB: t, startMs: startMs}
	w.check(err)
	w.c = cluster.New(cluster.Config{}, queues.Scheduler, startMs)
	w.History = New(ReadSettings(conf.New().Reader(), dir), resource.DefaultTypes(), slog.New(slog.DiscardHandler), func(read func(Cluster)) error {
		read(w.c.View())
		return nil
	})
	w.stop = func() {}
	go w.writer.run(t.Context())
	w.check(w.c.RegisterNode(&cluster.Registration{Info: &cluster.NodeInfo{ID: ids.Node{Host: "n", Port: 1}}, Total: resource.New(4096, 4)}))
	w.pass(0)
	return w
}

func (w *world) check(err error) {
	if w.Helper(); err != nil {
		w.Fatal(err)
	}
}

// pass ends the batch, and lets so many seconds go by.
func (w *world) pass(seconds int) {
	for ; seconds >= 0; seconds-- {
		events := w.c.EndBatch().Events
		for _, e := range events {
			if e.Kind == cluster.ContainerGranted {
				w.granted = append(w.granted, e.Container)
			}
		}
		w.Observe(w.c.View(), events)
		if w.check(w.tick(nil)); seconds > 0 {
			w.c.Advance(w.c.NowMs() + 1000)
		}
	}
}

type master struct {
	*world
	id         ids.Attempt
	responseID int32
}

var gigabyte = resource.New(1024, 1)

// submit takes two seconds to start the master.
func (w *world) submit(user, kind string, tags ...string) *master {
	w.apps++
	m := &master{world: w, id: ids.Attempt{App: ids.App{ClusterMs: w.startMs, Seq: w.apps}, Seq: 1}}
	w.check(w.c.Submit(&cluster.Submission{
		ID: m.id.App, User: user, Type: kind, Tags: tags, Queue: "root.default", SubmitMs: w.c.NowMs(),
		Master: []scheduler.Request{{Location: "*", Count: 1, Size: gigabyte}},
	}))
	w.pass(2)
	_, err := w.c.RegisterMaster(m.id, cluster.MasterAddress{})
	w.check(err)
	w.granted = nil
	return m
}

func (m *master) ask(priority, count int32) {
	_, err := m.c.Allocate(m.id, &cluster.AllocateRequest{ResponseID: m.responseID, Asks: []scheduler.Request{{Priority: priority, Location: "*", Count: count, Size: gigabyte}}})
	m.check(err)
	m.responseID++
}

// exit ends the oldest containers.
func (m *master) exit(count int, status int32) {
	for _, k := range m.granted[:count] {
		m.c.ContainersExited(status, k.ID(m.id.App))
	}
	m.granted = m.granted[count:]
}

func (m *master) finish() {
	m.check(m.c.Unregister(m.id, cluster.StatusSucceeded, "", ""))
	m.pass(1)
	m.c.ContainersExited(0, ids.Container{Attempt: m.id, Seq: 1})
	m.pass(0)
}

// mapReduce wants 5 maps, of which 3 fit, and then a reduce. It takes a minute, the master's exit included.
func (w *world) mapReduce(user string, tags ...string) {
	m := w.submit(user, "MAPREDUCE", tags...)
	m.ask(20, 5)
	m.pass(20)
	m.exit(3, 0)
	m.pass(10)
	m.exit(2, 0)
	m.pass(4)
	m.ask(10, 1)
	m.pass(20)
	m.exit(1, 0)
	m.pass(3)
	m.finish()
}

func (w *world) export(fromMs int64) (apps []*trace.App, others []trace.Record) {
	t, err := w.Export(w.Context(), fromMs, trace.MaxTimeMs)
	w.check(err)
	for r, err := range t.Records {
		if w.check(errors.Join(err, r.Check())); r.App != nil {
			apps = append(apps, r.App)
		} else {
			others = append(others, r)
		}
	}
	return apps, others
}

func (w *world) usage(q Query) *Usage {
	q.FromMs, q.ToMs, q.StepMs = hourAgoMs, trace.MaxTimeMs, human.MinuteMs
	u, err := w.Usage(w.Context(), q)
	w.check(err)
	return u
}

func TestStagesAndPhasesAreWorkedOut(t *testing.T) {
	w := newWorld(t, t.TempDir(), hourAgoMs)
	w.mapReduce("ann")
	m := w.submit("bo", "SPARK")
	m.ask(0, 5)
	m.pass(10)
	m.ask(0, 0)
	m.exit(3, 0)
	m.pass(7)
	m.ask(0, 1)
	m.pass(4)
	size := trace.NewSize(1024, 1)
	apps, nodes := w.export(0)
	if len(apps) != 2 || len(nodes) != 1 || nodes[0].Node.Size["memory-mb"] != 4096 || !apps[1].Partial {
		t.Fatalf("%+v, %+v", apps, nodes)
	}
	want := &trace.App{
		SubmitMs: hourAgoMs, ID: apps[0].ID, Type: "MAPREDUCE", User: "ann", Queue: "root.default", TailMs: 3000, RecordedMs: 59_000, RecordedDelayMs: 2000,
		Master: &trace.Master{Size: size, StartMs: 2000, ExitMs: 1000},
		Stages: []trace.Stage{
			{Size: size, Priority: 20, Count: 5, RunsMs: []int64{20_000, 20_000, 20_000, 10_000, 10_000}},
			{Size: size, Priority: 10, After: 5, DelayMs: 4000, Count: 1, RunsMs: []int64{20_000}},
		},
	}
	phases := []trace.Stage{{Size: size, StartupMs: 4250, Phases: []trace.Phase{
		{Width: 5, WorkMs: 30_000, Starts: 3}, {WorkMs: 7000}, {Width: 1, WorkMs: 4000, Starts: 1},
	}}}
	if diff := cmp.Diff(want, apps[0]) + cmp.Diff(phases, apps[1].Stages); diff != "" {
		t.Error(diff)
	}
	if later, _ := w.export(hourAgoMs + 70_000); len(later) != 1 || later[0].User != "bo" {
		t.Errorf("a later period has %+v", later)
	}
}

func TestALongApplicationStaysSmallAndKeepsItsWork(t *testing.T) {
	const tasks = 20_000
	w := newWorkload(&cluster.Submission{})
	w.registered(1)
	var wantMs int64
	for i := range int64(tasks) {
		nowMs, runMs := 1+i*1000, 200+i*7%500
		k := cluster.Container{Seq: i, Size: &gigabyte, StartMs: nowMs}
		w.asked(&scheduler.Request{Location: "*", Count: 1, Size: gigabyte}, nowMs)
		w.granted(&k, nowMs)
		w.ended(&k, 0, nowMs+runMs)
		wantMs += runMs
	}
	var count, kept int64
	var workMs float64
	stages := w.app(resource.DefaultTypes()).Stages
	for _, s := range stages {
		count, kept, workMs = count+s.Count, kept+int64(len(s.RunsMs)), workMs+s.WorkMs()
	}
	if ratio := workMs / float64(wantMs); count != tasks || kept > maxStages+maxRuns || ratio < 0.995 || ratio > 1.005 || stages[len(stages)-1].Parallel != 1 {
		t.Errorf("%d tasks in %d stages with %d runs have %v of the work", count, len(stages), kept, ratio)
	}
}

func TestFiguresSurviveARestartWithAGap(t *testing.T) {
	dir := t.TempDir()
	w := newWorld(t, dir, hourAgoMs)
	w.mapReduce("ann", "nightly", "etl")
	w.check(w.Close())
	torn, _ := filepath.Glob(filepath.Join(dir, "history", "figures-*"))
	w.check(appendFile(torn[0], encodeFrame(&frame{payload: []byte("lost in a crash")})[:30]))

	w = newWorld(t, dir, hourAgoMs+3*human.MinuteMs)
	w.mapReduce("bo")
	u := w.usage(Query{By: "tag"})
	const memory, gbSeconds = resource.MemoryName, 60 + 3*20 + 2*10 + 20
	for _, step := range []int{0, 3} {
		allocated, allocatedPeak := u.Queue("root.default").At(usage.Allocated, memory, step)
		_, demandPeak := u.Queue("root.default").At(usage.Demand, memory, step)
		if quota, _ := u.Queue("root").At(usage.Quota, memory, step); allocated != 2730.67 || allocatedPeak != 4096 || demandPeak != 6144 || quota != 682.67 {
			t.Errorf("minute %d: allocated %v, at most %v, of %v; %v waited for quota", step, allocated, allocatedPeak, demandPeak, quota)
		}
	}
	if want := []trace.Gap{{FromMs: hourAgoMs + 60_000, ToMs: hourAgoMs + 180_000, Reason: "nothing was recorded"}}; !slices.Equal(u.Gaps, want) || u.CoveredMs[1] != 0 {
		t.Errorf("gaps: %+v", u.Gaps)
	}
	var want []Account
	for _, tag := range []string{"", "etl", "nightly"} {
		want = append(want, Account{Queue: "root.default", Name: tag, Apps: 1, Seconds: trace.NewSize(1024*gbSeconds, gbSeconds)})
	}
	if diff := cmp.Diff(want, u.Accounts); diff != "" {
		t.Error(diff)
	}
}

func TestAccountsThatACrashLostAreNamed(t *testing.T) {
	for _, crashes := range []bool{false, true} {
		dir := t.TempDir()
		w := newWorld(t, dir, hourAgoMs)
		w.submit("ann", "")
		w.pass(7*60 + 10)
		w.writer.flush(t.Context())
		var want []trace.Gap
		if crashes {
			want = []trace.Gap{
				{FromMs: hourAgoMs + 300_000, ToMs: hourAgoMs + 420_000, Reason: "a crash lost its resource-seconds"},
			}
		} else {
			w.check(w.Close())
		}
		u := newWorld(t, dir, hourAgoMs+8*human.MinuteMs).usage(Query{})
		if !slices.Equal(u.Unaccounted, want) || len(u.Gaps) != 1 {
			t.Errorf("with a crash %v, unaccounted are %+v and the gaps %+v", crashes, u.Unaccounted, u.Gaps)
		}
	}
}

func TestSLAsAndADominantUser(t *testing.T) {
	w := newWorld(t, t.TempDir(), hourAgoMs)
	for range dominantApps {
		w.submit("service", "").finish()
	}
	w.submit("ann", "")
	w.pass(30)
	file, err := sla.Parse("f", []byte("slas: [{queue: default, complete-within: 10s, percentile: 99}]"))
	w.check(err)
	results, err := w.Judge(t.Context(), file, 0, trace.MaxTimeMs)
	if w.check(err); results[0].Verdict() != "MISSED: 32s, 1 of 21 over" {
		t.Error(results[0].Verdict())
	}
	if got := w.usage(Query{}).Dominant; !slices.Equal(got, []Dominant{{"root.default", "service", 20, 21}}) {
		t.Errorf("dominant: %+v", got)
	}
}

func TestABadDiskLeavesAGapAndStallsNothing(t *testing.T) {
	w := newWorld(t, t.TempDir(), hourAgoMs)
	w.writer.flush(t.Context())
	var full atomic.Bool
	entered, hung := make(chan struct{}, 100), make(chan struct{})
	w.writer.put = func(f *frame) (int64, error) {
		entered <- struct{}{}
		if <-hung; full.Load() {
			return 0, errors.New("no space left")
		}
		return w.writer.dir.append(f)
	}
	full.Store(true)
	w.mapReduce("ann")
	go w.writer.flush(t.Context())
	<-entered
	w.mapReduce("ann") // while the disk hangs
	close(hung)
	w.writer.flush(t.Context())
	full.Store(false)
	w.mapReduce("bo")
	apps, others := w.export(0)
	gap := slices.IndexFunc(others, func(r trace.Record) bool { return r.Gap != nil })
	if len(apps) != 1 || gap < 0 || others[gap].Gap.FromMs > hourAgoMs+60_000 || others[gap].Gap.ToMs != hourAgoMs+120_000 {
		t.Errorf("%d applications and %+v", len(apps), others)
	}
}

func TestPruning(t *testing.T) {
	w, now := newWriter(ReadSettings(conf.New().Reader(), t.TempDir()), slog.Default()), time.Now()
	for _, days := range []int{400, 40, 10, 0} {
		for _, s := range []stream{figuresStream, appsStream} {
			if _, err := w.dir.append(&frame{stream: s, toMs: now.AddDate(0, 0, -days).UnixMilli()}); err != nil {
				t.Fatal(err)
			}
		}
	}
	foreign := filepath.Join(w.dir.path, "notes.txt")
	_ = os.WriteFile(foreign, nil, 0o600)
	left := func() (streams []stream) {
		w.prune(now)
		files, _ := w.dir.list()
		for _, f := range files {
			streams, w.settings.MaxBytes = append(streams, f.stream), 4*f.bytes
		}
		return streams
	}
	if got := left(); !slices.Equal(got, []stream{figuresStream, appsStream, figuresStream, appsStream, figuresStream}) || w.lost != nil {
		t.Errorf("by age: %v", got)
	}
	if got := left(); !slices.Equal(got, []stream{figuresStream, figuresStream, appsStream, figuresStream}) || w.lost == nil {
		t.Errorf("by size: %v", got)
	}
	if _, err := os.Stat(foreign); err != nil {
		t.Error(err)
	}
}

// BenchmarkContainer is what the loop spends on recording one container, among 1,000 applications that ask for ten at a time.
func BenchmarkContainer(b *testing.B) {
	const apps, batch = 1000, 10
	r := recorder{accounts: map[accountKey]*account{}, apps: map[*cluster.Submission]*workload{}}
	var submissions []*cluster.Submission
	for range apps {
		submissions = append(submissions, &cluster.Submission{})
		r.observe([]cluster.Event{{Kind: cluster.AppSubmitted, App: submissions[len(submissions)-1], Report: &cluster.AppReport{}}})
	}
	events := []cluster.Event{{Kind: cluster.Asked, Ask: &scheduler.Request{Location: "*", Count: batch, Size: gigabyte}}}
	for _, kind := range []cluster.EventKind{cluster.ContainerGranted, cluster.ContainerEnded} {
		events = append(events, slices.Repeat([]cluster.Event{{Kind: kind, Container: cluster.Container{Size: &gigabyte}}}, batch)...)
	}
	b.ResetTimer()
	for n := 0; n < b.N; n += batch {
		for i := range events {
			e := &events[i]
			e.App, e.AtMs, e.Container.StartMs, e.Container.Seq = submissions[n/batch%apps], int64(n), int64(n), int64(n+i%batch)
		}
		r.observe(events)
	}
}
