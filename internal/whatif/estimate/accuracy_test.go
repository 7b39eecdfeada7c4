package estimate

import (
	"flag"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/whatif/replay"
	"github.com/clew-project/clew/test/waits"
)

var (
	daysFlag   = flag.Int64("days", 0, "play each workload of recurring jobs for so many days, and not just one for two")
	seedFlag   = flag.Uint64("seed", 1, "the seed of the recurring jobs")
	publicFlag = flag.String("public-trace", "", "the `directory` with the CSV files of the ElasticFlow traces")
	nodesFlag  = flag.Int("public-nodes", 200, "the nodes, of eight GPUs each, that the public trace runs on")
	everyFlag  = flag.Int("every", 25, "ask about one in so many of the public trace's waits")
)

// examiner asks about each application at the moment that it first has to wait, for its master or its first task.
type examiner struct {
	waits.Score
	// Waits that begin before fromMs are not asked about, and of the rest one in every.
	fromMs      int64
	every, seen int
	// unasked have yet to wait or to get a task, and waiting have yet to get the container that they wait for.
	unasked []ids.App
	waiting map[ids.App]*waits.Guess
}

func examine(t *testing.T, setup replay.Setup, apps []*trace.App, fromMs int64, every int) *waits.Score {
	x := &examiner{fromMs: fromMs, every: every, waiting: map[ids.App]*waits.Guess{}}
	play(t, setup, apps, func(s *scene, events []cluster.Event) bool {
		x.follow(events)
		x.askAboutNewWaits(t, s)
		return true
	})
	if len(x.waiting) > 0 {
		t.Errorf("%d applications never started", len(x.waiting))
	}
	t.Log(&x.Score)
	return &x.Score
}

func (x *examiner) follow(events []cluster.Event) {
	for i := range events {
		switch e := &events[i]; {
		case e.Kind == cluster.AppSubmitted:
			x.unasked = append(x.unasked, e.App.ID)
		case e.Kind == cluster.ContainerGranted && x.waiting[e.App.ID] != nil:
			x.End(x.waiting[e.App.ID], e.AtMs)
			delete(x.waiting, e.App.ID)
		}
	}
}

func (x *examiner) askAboutNewWaits(t *testing.T, s *scene) {
	var left []ids.App
	for _, id := range x.unasked {
		app, err := s.view.App(id)
		if err != nil || app.Outcome != "" || s.view.StartOf(id).FirstGrantMs != 0 {
			continue
		}
		lacksMaster := len(app.Submission.Master) > 0 && app.Allocated.IsZero()
		if !lacksMaster && app.Pending.IsZero() {
			left = append(left, id)
			continue
		}
		g := x.Begin(app.Queue, jobOf(app.Submission).Name, s.view.NowMs())
		x.waiting[id] = g
		x.seen++
		g.IsScored = g.AtMs >= x.fromMs && x.seen%x.every == 0
		if g.IsScored {
			e := s.forecastNow(t).Of(id)
			g.StartMs, g.EarliestMs, g.LatestMs = e.StartMs, e.EarliestStartMs, e.LatestStartMs
		}
	}
	x.unasked = left
}

// The first day is for learning, and is not scored.
func TestAccuracyOnRecurringJobs(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes hundreds of replays")
	}
	t.Parallel()
	halves := capacity(t, workloadNodes, "root.queues=a,b root.a.capacity=50 root.b.capacity=50 "+
		"root.a.user-limit-factor=2 root.b.user-limit-factor=2")
	shares := fair(t, workloadNodes, `<queue name="a"><maxRunningApps>3</maxRunningApps></queue>`+
		`<queue name="b"><maxRunningApps>3</maxRunningApps></queue>`)
	cases := []struct {
		name      string
		setup     replay.Setup
		onTheHour bool
	}{{"capacity", halves, false}, {"capacity-crontab", halves, true}, {"fair", shares, false}}
	days := *daysFlag
	if days == 0 {
		cases, days = cases[:1], 2
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			score := examine(t, c.setup, recurringJobs(*seedFlag, days, c.onTheHour), midnight+24*hour, 1)
			if score.Count() < 30 || score.Ratio() > 0.5 || score.Held() < 0.8 {
				t.Error("the error should be at most half that of the better rule, and the range hold 80%")
			}
		})
	}
}

// Each of the trace's ten clusters is a queue, and each GPU a container. The first week is not scored.
func TestAccuracyOnThePublicTrace(t *testing.T) {
	if *publicFlag == "" {
		t.Skip("needs -public-trace")
	}
	paths, err := filepath.Glob(filepath.Join(*publicFlag, "cluster*.csv"))
	must(t, err)
	if len(paths) == 0 {
		t.Fatalf("%s has no cluster*.csv", *publicFlag)
	}
	imported, err := trace.Import{
		Columns: map[string]string{"submit": "submission_time", "containers": "num_gpu", "id": "job_id"},
		Values:  map[string]string{"queue": "{file}", "memory": "8g", "vcores": "1"}, StartMs: midnight,
	}.Files(paths...)
	must(t, err)
	var apps []*trace.App
	for r, err := range imported.Records {
		must(t, err)
		if r.App != nil {
			apps = append(apps, r.App)
		}
	}
	var queues []string
	settings := "maximum-am-resource-percent=1 maximum-applications=1000000"
	for _, path := range paths {
		queue := strings.TrimSuffix(filepath.Base(path), ".csv")
		queues = append(queues, queue)
		settings += fmt.Sprintf(" root.%s.capacity=1w root.%[1]s.user-limit-factor=-1", queue)
	}
	setup := capacity(t, fmt.Sprint(*nodesFlag, "x64g:8"), settings+" root.queues="+strings.Join(queues, ","))
	score := examine(t, setup, apps, midnight+7*24*hour, *everyFlag)
	if score.Count() < 30 || score.Held() < 0.8 {
		t.Error("at least 30 waits should be scored, and the range should hold 80% of them")
	}
}
