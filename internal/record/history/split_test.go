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

// restartWith replaces the cluster, before anything has been submitted.
func (w *world) restartWith(keys map[string]string) {
	site := conf.New()
	for key, value := range keys {
		site.Set(key, value)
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
	const root = queueconf.CapacityPrefix + "root."
	w.restartWith(map[string]string{
		root + "queues": "default,other", root + "default.capacity": "50", root + "other.capacity": "50",
		root + "default.user-limit-factor": "2",
	})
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

func TestLentTimeSpansAccountsAndEndsWithAPromotion(t *testing.T) {
	w := newWorld(t, t.TempDir(), hourAgoMs)
	w.restartWith(map[string]string{queueconf.ReclaimModeKey: "on"})
	m := w.submit("ann", "MAPREDUCE")
	m.ask(20, 3)
	m.pass(0)
	m.ask(20, 1)
	m.pass(60)
	beat := &cluster.Heartbeat{
		Node: ids.Node{Host: "n", Port: 1}, Lending: cluster.NodeLending{State: cluster.Lends, MemoryMB: 4096, UsedMB: 400},
	}
	for _, k := range w.c.View().Containers(m.id.App) {
		use := cluster.Use{MemoryMB: 100, PeakMB: 100, MeasuredMs: 60_000}
		beat.Containers = append(beat.Containers, cluster.ContainerStatus{ID: k.ID(m.id.App), Use: use})
	}
	for range 2 { // the first may yet be growing
		w.c.Heartbeat(beat)
		beat.ResponseID++
		for i := range beat.Containers {
			beat.Containers[i].Use.MeasuredMs += 120_000
		}
	}
	m.pass(0)
	if len(w.granted) != 4 || !w.granted[3].Extra {
		t.Fatalf("nothing was lent: %+v", w.granted)
	}
	m.ask(20, 0)
	m.pass(280)
	m.exit(1, 0)
	m.pass(10)
	a := w.usage(Query{Split: true}).Accounts[0]
	// Four regular containers fill the node throughout, but for the master's first two seconds.
	regular := a.Seconds[resource.MemoryName] - a.Lent[resource.MemoryName]
	if a.Lent[resource.MemoryName] != 1024*280 || a.Lent["vcores"] != 280 || regular != 4096*350+1024*2 {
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

func TestAChildOfAnotherOozieWorkflowIsNoStepOfAChain(t *testing.T) {
	file, err := sla.Parse("sla.yaml", []byte("slas: [{chain: sales, complete-within: 1h}]"))
	if err != nil {
		t.Fatal(err)
	}
	judge := newChainJudge(file, "")
	jobs := []sla.Job{
		{ID: "launcher", Name: "oozie:launcher:T=spark:W=sales:A=a:ID=1-W", CompletionMs: 900_000},
		{ID: "other", Name: "oozie:launcher:T=spark:W=other:A=a:ID=2-W", CompletionMs: 200_000},
		{ID: "stranger", Tags: []string{"oozie-1a"}, SubmitMs: 10_000, CompletionMs: 185_000},
		{ID: "child", Tags: []string{"oozie-2b"}, SubmitMs: 20_000, CompletionMs: 875_000},
	}
	tally := file.NewTally()
	var kept []sla.Job
	for _, j := range jobs {
		j.Finished = true
		if judge.concerns(&j) {
			kept = append(kept, j)
		}
	}
	judge.runs(kept, func(r *sla.Run, _ []sla.Job) { tally.AddRun(r) })
	result := tally.Results()[0]
	if result.Jobs != 1 || result.CriticalPath.Steps[1].App != "child" {
		t.Errorf("%d runs, with the path %+v", result.Jobs, result.CriticalPath)
	}
}
