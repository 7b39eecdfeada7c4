package estimate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/why"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/queues/review"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/record/history"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/whatif/replay"
)

const (
	second = int64(1000)
	minute = 60 * second
	hour   = 60 * minute
	// midnight is in UTC, on a Monday.
	midnight = int64(1_798_416_000_000)
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func setupOf(t testing.TB, nodes string, site map[string]string, files queueconf.Files) replay.Setup {
	t.Helper()
	queues, err := queueconf.Parse(conf.Of(site), files)
	must(t, err)
	groups, err := review.ParseNodes(nodes, queues.Scheduler.Types)
	must(t, err)
	return replay.Setup{Queues: queues, Nodes: groups}
}

// capacity takes key=value pairs. Keys that do not start with clew. are Capacity's.
func capacity(t testing.TB, nodes, settings string) replay.Setup {
	t.Helper()
	text := "<configuration>\n"
	for pair := range strings.FieldsSeq(settings + " per-node-heartbeat.maximum-offswitch-assignments=100") {
		key, value, _ := strings.Cut(pair, "=")
		if !strings.HasPrefix(key, "clew.") {
			key = queueconf.CapacityPrefix + key
		}
		text += fmt.Sprintf("<property><name>%s</name><value>%s</value></property>\n", key, value)
	}
	return setupOf(t, nodes, nil, queueconf.Text("capacity-scheduler.xml", text+"</configuration>"))
}

func fair(t testing.TB, nodes, allocations string) replay.Setup {
	t.Helper()
	site := map[string]string{
		queueconf.ClassKey:                   "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler",
		"yarn.scheduler.fair.assignmultiple": "true",
	}
	return setupOf(t, nodes, site, queueconf.Text("fair-scheduler.xml", "<allocations>"+allocations+"</allocations>"))
}

var gigabyte = trace.NewSize(1024, 1)

// job has a master, and so many tasks. Each is of 1 GB.
func job(name, queue string, submitMs, tasks int64, runsMs ...int64) *trace.App {
	return &trace.App{
		SubmitMs: midnight + submitMs, ID: fmt.Sprint(name, "@", submitMs), Name: name, User: "ann", Queue: queue,
		Master: &trace.Master{Size: gigabyte}, Stages: []trace.Stage{{Size: gigabyte, Count: tasks, RunsMs: runsMs}},
	}
}

// scene is a replay as a driver. Its estimator learns of an application's work only once that has ended.
type scene struct {
	*Estimator
	setup   replay.Setup
	view    *driver.View
	observe driver.Observer
	reads   int
	// work has the trace's records by the ids that the replay gave them, and ids has those by the records' own.
	work map[ids.App]*trace.App
	ids  map[string]ids.App
}

func (s *scene) Types() resource.Types           { return s.setup.Queues.Scheduler.Types }
func (s *scene) Observe(observe driver.Observer) { s.observe = observe }

func (s *scene) Read(read func(*driver.View)) error {
	s.reads++
	read(s.view)
	return nil
}

// play replays applications, and calls batch after each batch until that returns false.
func play(t testing.TB, setup replay.Setup, apps []*trace.App, batch func(*scene, []cluster.Event) bool) {
	t.Helper()
	s := &scene{setup: setup, work: map[ids.App]*trace.App{}, ids: map[string]ids.App{}}
	noHistory := func() (*history.History, error) { return nil, errors.New("no history") }
	s.Estimator = New(s, noHistory, slog.New(slog.NewTextHandler(t.Output(), nil)))
	defer s.Close()
	var records []trace.Record
	byTag := map[string]*trace.App{}
	for _, a := range apps {
		a.Tags, byTag[a.ID] = []string{a.ID}, a
		records = append(records, trace.Record{App: a})
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	follow := func(v cluster.View, events []cluster.Event) {
		if ctx.Err() != nil {
			return
		}
		s.view = &driver.View{View: v, Queues: setup.Queues}
		s.observe(s.view, events)
		for i := range events {
			switch e := &events[i]; e.Kind {
			case cluster.AppSubmitted:
				s.work[e.App.ID], s.ids[e.App.Tags[0]] = byTag[e.App.Tags[0]], e.App.ID
			case cluster.AppEnded:
				ended := *s.work[e.App.ID]
				ended.Queue = e.Report.Queue
				s.past.Add(&ended)
			}
		}
		if !batch(s, events) {
			stop()
		}
	}
	_, err := replay.Run(ctx, trace.Of(trace.Header{}, records), []replay.Setup{setup}, replay.Options{Batch: follow})
	if ctx.Err() == nil {
		must(t, err)
	}
}

// forecastNow makes one as the estimator does, whatever the time on the wall.
func (s *scene) forecastNow(t testing.TB) *Forecast {
	f, err := s.forecast(t.Context())
	must(t, err)
	return f
}

// reader may know of all applications, or of none.
type reader bool

func (r reader) MayView(*cluster.AppReport) bool { return bool(r) }
func (r reader) MayList(*cluster.AppReport) bool { return bool(r) }

// askAbout asks as the web port does. It asks again if the machine is too slow for the estimator's patience.
func (s *scene) askAbout(t testing.TB, a *trace.App, who reader) *Estimate {
	t.Helper()
	app, err := s.view.App(s.ids[a.ID])
	must(t, err)
	report, err := why.App(s.view, app.Submission.ID)
	must(t, err)
	for {
		e := s.Of(t.Context(), app, report)
		s.mu.Lock()
		working := s.working
		s.mu.Unlock()
		if working != nil {
			<-working
			continue
		}
		if e != nil {
			e.Word(who, s.view.NowMs(), time.UTC)
		}
		return e
	}
}

// onSubmission calls look once the last of the applications has been submitted. It returns when that one's master
// then gets its container.
func onSubmission(t *testing.T, setup replay.Setup, apps []*trace.App, look func(*scene)) (startMs int64) {
	t.Helper()
	last, hasLooked := apps[len(apps)-1], false
	play(t, setup, apps, func(s *scene, events []cluster.Event) bool {
		id, isSubmitted := s.ids[last.ID]
		if isSubmitted && !hasLooked {
			hasLooked = true
			look(s)
		}
		for i := range events {
			if isSubmitted && events[i].Kind == cluster.ContainerGranted && events[i].App.ID == id {
				startMs = events[i].AtMs
			}
		}
		return startMs == 0
	})
	if !hasLooked {
		t.Fatal("the last application was never submitted")
	}
	return startMs
}
