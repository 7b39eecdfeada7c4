package history

import (
	"math"
	"testing"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/record/sla"
)

// guaranteeHalf leaves the default queue 2 GB of its own, and lets it borrow the rest.
func (w *world) guaranteeHalf() {
	site := conf.New()
	for key, value := range map[string]string{
		"queues": "default,other", "default.capacity": "50", "other.capacity": "50", "default.user-limit-factor": "2",
	} {
		site.Set("yarn.scheduler.capacity.root."+key, value)
	}
	queues, err := queueconf.Parse(site, queueconf.Files{})
	w.check(err)
	w.c = cluster.New(cluster.Config{}, queues.Scheduler, w.startMs)
	node := &cluster.NodeInfo{ID: ids.Node{Host: "n", Port: 1}}
	w.check(w.c.RegisterNode(&cluster.Registration{Info: node, Total: resource.New(4096, 4)}))
	w.pass(0)
}

func TestOnlyThoseWhoRunWhileTheQueueBorrowsAreChargedForIt(t *testing.T) {
	w := newWorld(t, t.TempDir(), hourAgoMs)
	w.guaranteeHalf()
	for _, job := range []struct {
		user  string
		tasks int32
	}{{"ann", 3}, {"bo", 1}} {
		m := w.submit(job.user, "MAPREDUCE")
		m.ask(20, job.tasks)
		m.pass(100)
		m.exit(int(job.tasks), 0)
		m.finish()
		w.pass(200)
	}
	accounts := w.usage(Query{By: "user", Split: true}).Accounts
	if len(accounts) != 2 {
		t.Fatalf("%+v", accounts)
	}
	for i, want := range []float64{2048 * 100, 0} {
		if math.Abs(accounts[i].Borrowed[resource.MemoryName]-want) > want/100 {
			t.Errorf("got %+v, want %v borrowed", accounts[i], want)
		}
	}
}

func TestLentTimeEndsWithAPromotionAndSpansAccounts(t *testing.T) {
	w := newWorld(t, t.TempDir(), hourAgoMs)
	m := w.submit("ann", "MAPREDUCE")
	m.ask(20, 2)
	m.pass(0)
	report, err := w.c.View().App(m.id.App)
	w.check(err)
	tell := func(kind cluster.EventKind, k cluster.Container) {
		k.Extra = kind == cluster.ContainerGranted
		e := &cluster.Event{Kind: kind, AtMs: w.c.NowMs(), Container: k}
		w.recorder.followLoans(w.recorder.apps[report.Submission], e)
	}
	tell(cluster.ContainerGranted, w.granted[0])
	tell(cluster.ContainerGranted, w.granted[1])
	m.pass(40)
	tell(cluster.ContainerPromoted, w.granted[0])
	m.pass(360)
	m.exit(2, 0)
	m.pass(10)
	a := w.usage(Query{Split: true}).Accounts[0]
	if a.Lent[resource.MemoryName] != 1024*440 || a.Lent["vcores"] != 440 || a.Seconds["vcores"] != 800+412 {
		t.Errorf("%+v", a)
	}
}

func TestALiveChainIsOverdueAtOnceAndCountedWhenItHasPaused(t *testing.T) {
	w := newWorld(t, t.TempDir(), hourAgoMs)
	file, err := sla.Parse("sla.yaml", []byte("slas: [{chain: night, complete-within: 90s}]"))
	w.check(err)
	w.slas.file, w.slas.tally = file, file.NewTally()
	w.mapReduce("ann", "workflowid:night")
	m := w.submit("ann", "MAPREDUCE", "workflowid:night")
	m.pass(40)
	finished, running, err := w.Standing()
	if err != nil || finished[0].Jobs != 0 || running[0].Misses != 1 {
		t.Errorf("while it runs: %+v, %+v, %v", finished, running, err)
	}
	m.finish()
	judged, err := w.Judge(t.Context(), file, hourAgoMs, w.c.NowMs())
	if err != nil || judged[0].Misses != 1 || len(judged[0].CriticalPath.Steps) != 2 {
		t.Errorf("from the files: %+v, %v", judged, err)
	}
	w.c.Advance(w.c.NowMs() + 3_700_000)
	w.settleChains()
	finished, running, err = w.Standing()
	if err != nil || finished[0].Jobs != 1 || finished[0].Misses != 1 || running[0].Jobs != 0 {
		t.Errorf("an hour later: %+v, %+v, %v", finished, running, err)
	}
}
