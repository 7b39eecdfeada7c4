//go:build interop

// These tests run windows on real daemons: a plan's on clew, and files that have some on Hadoop.
package windows_test

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/test/rig"
	"github.com/clew-project/clew/test/twopeaks"
)

func TestMain(m *testing.M) { rig.Main(m, rig.HadoopDist, rig.ClewBinary) }

const (
	// speed is how many times faster than in the plan everything goes: jobs, windows, lead times and preemption.
	speed      = 30
	day        = 24 * time.Hour
	queueFile  = "capacity-scheduler.xml"
	monitorKey = "yarn.resourcemanager.scheduler.monitor.enable"
)

// A part is a stretch of the last day that no other overlaps, so each can have a cluster of its own. The SLA is on
// its last job.
type part struct {
	jobs  []string
	limit time.Duration
}

var parts = []part{
	{[]string{"train", "load"}, 110 * time.Minute},
	{[]string{"backfill", "reports"}, 55 * time.Minute},
	{[]string{"cube"}, 110 * time.Minute},
}

type setting struct {
	name    string
	queues  rig.Props
	preempt bool
}

// result is in the plan's time. A job that is a quarter over its limit is not waited for.
type result struct {
	took        time.Duration
	kills       int
	lostGBHours float64
}

func split(etl, etlMost, biMost int) rig.Props {
	return rig.Props{
		"root.queues": "etl,bi", "user-limit-factor": "100",
		"root.etl.capacity": fmt.Sprint(etl), "root.etl.maximum-capacity": fmt.Sprint(etlMost),
		"root.bi.capacity": fmt.Sprint(100 - etl), "root.bi.maximum-capacity": fmt.Sprint(biMost),
	}.Under(queueconf.CapacityPrefix)
}

// planned returns the keys of the scheduler's file that clew plan writes, starting from halves.
func planned(t *testing.T, preempt bool) rig.Props {
	dir := rig.WriteFiles(rig.TempDir("plan"), map[string]string{
		queueFile: split(50, 100, 100).XML(), "yarn-site.xml": rig.Props{monitorKey: fmt.Sprint(preempt)}.XML(),
		"sla.yaml": fmt.Sprintf("%splan: {preemption: %v}\n", twopeaks.SLAs, preempt),
	})
	path, out := filepath.Join(dir, "days.trace"), filepath.Join(dir, "plan")
	_, err := trace.WriteFile(path, twopeaks.Trace())
	rig.Check(t, err)
	rig.GiveToUser(dir)
	c := rig.New(rig.Config{RM: rig.Clew})
	_, err = rig.Output(c.Clew("plan", path, "--config", dir, "--sla", filepath.Join(dir, "sla.yaml"), "-o", out))
	rig.Check(t, err)
	keys, queues := conf.New(), rig.Props{}
	rig.Check(t, keys.AddXML(queueFile, []byte(rig.Run(t, c.Command("cat", filepath.Join(out, queueFile))))))
	for _, p := range keys.Properties() {
		queues[p.Key] = p.Value
	}
	return queues
}

// hastened moves the windows to where they fall if the plan's clock shows origin at start, and runs faster.
func hastened(t *testing.T, queues rig.Props, origin, start time.Time) rig.Props {
	parse := func(clock string) time.Time {
		at, err := time.Parse("15:04", clock)
		rig.Check(t, err)
		return at
	}
	queues = queues.With()
	for key, value := range queues {
		switch {
		case strings.HasSuffix(key, "."+queueconf.WindowLead):
			lead, err := time.ParseDuration(value)
			rig.Check(t, err)
			queues[key] = fmt.Sprint((lead / speed).Milliseconds(), "ms")
		case strings.HasSuffix(key, "."+queueconf.WindowWhen):
			from, to, _ := strings.Cut(value, "-")
			opens := start.Add((parse(from).Sub(parse("00:00")) - origin.Sub(origin.Truncate(day))) / speed)
			closes := opens.Add((parse(to).Sub(parse(from)) + day) % day / speed)
			queues[key] = opens.UTC().Format("15:04:05-") + closes.UTC().Format("15:04:05")
		}
	}
	return queues
}

func startCluster(t *testing.T, preempt bool) *rig.Cluster {
	const preemption = "yarn.resourcemanager.monitor.capacity.preemption."
	return rig.StartFor(t, rig.Config{
		RM: rig.Clew, NMs: []rig.Impl{rig.Clew}, Files: map[string]string{queueFile: split(50, 100, 100).XML()},
		Yarn: rig.Props{
			"yarn.nodemanager.resource.memory-mb": "131072", "yarn.nodemanager.resource.cpu-vcores": "64",
			"yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "200", monitorKey: fmt.Sprint(preempt),
			preemption + "monitoring_interval":  fmt.Sprint(3000 / speed),
			preemption + "max_wait_before_kill": fmt.Sprint(15000 / speed),
		},
	})
}

// lastDay returns the jobs of a part, from a day that the planner held out.
func lastDay(t *testing.T, p part) (apps []*trace.App) {
	for r, err := range twopeaks.Trace().Records {
		rig.Check(t, err)
		isLast := r.AtMs() >= twopeaks.FromMs+(twopeaks.Days-1)*day.Milliseconds()
		if r.App != nil && isLast && slices.Contains(p.jobs, r.App.Name) {
			apps = append(apps, r.App)
		}
	}
	return apps
}

// submit starts a job whose tasks sleep as long as the trace says. The context ends when the job does.
func submit(t *testing.T, c *rig.Cluster, a *trace.App) context.Context {
	args := []string{
		"run", "--unmanaged", "--queue", a.Queue, "--tag", a.Name, "--memory", "4g", "-n", fmt.Sprint(a.Stages[0].Count),
		"--", "sh", "-c", `shift "$CLEW_TASK_INDEX"; exec sleep "$1"`, "sh",
	}
	for _, ms := range a.Stages[0].RunsMs {
		args = append(args, fmt.Sprintf("%.3f", float64(ms)/1000/speed))
	}
	cmd := c.Clew(args...)
	rig.Check(t, cmd.Start())
	running, ended := context.WithCancel(context.Background())
	go func() {
		_ = cmd.Wait() // the application's report says how it went
		ended()
	}()
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	return running
}

func runPart(t *testing.T, s setting, p part) (r result) {
	c, apps := startCluster(t, s.preempt), lastDay(t, p)
	origin, start := time.UnixMilli(apps[0].SubmitMs), time.Now().Add(10*time.Second).Truncate(time.Second)
	dir := rig.WriteFiles(rig.TempDir("queues"), map[string]string{queueFile: hastened(t, s.queues, origin, start).XML()})
	rig.Run(t, c.Clew("config", "apply", filepath.Join(dir, queueFile)))
	versions := rig.Run(t, c.Clew("config", "history", "--json"))
	var last context.Context
	for _, a := range apps {
		time.Sleep(time.Until(start.Add(time.UnixMilli(a.SubmitMs).Sub(origin) / speed))) // the workload's own schedule
		last = submit(t, c, a)
	}
	r.took = p.limit * 5 / 4
	select {
	case <-last.Done():
		app := c.AwaitSuccess(t, apps[len(apps)-1].Name)
		r.took = time.Duration(app.GetFinishTime()-app.GetStartTime()) * time.Millisecond * speed
	case <-time.After(r.took / speed):
	}
	var ledger struct {
		Killed struct {
			Containers  int
			WorkSeconds map[string]float64
		}
	}
	rig.Check(t, json.Unmarshal([]byte(rig.Run(t, c.Clew("preemptions", "--json"))), &ledger))
	r.kills, r.lostGBHours = ledger.Killed.Containers, ledger.Killed.WorkSeconds["memory-mb"]*speed/1024/3600
	if rig.Run(t, c.Clew("config", "history", "--json")) != versions {
		t.Error("a switch added a version")
	}
	return r
}

// runDay runs the parts side by side, and adds up what they lose and miss.
func runDay(t *testing.T, s setting) (missed int, lostGBHours float64) {
	results := make([]result, len(parts))
	var runs sync.WaitGroup
	for i, p := range parts {
		runs.Go(func() { t.Run(p.jobs[len(p.jobs)-1], func(t *testing.T) { results[i] = runPart(t, s, p) }) })
	}
	runs.Wait()
	for i, r := range results {
		t.Logf("%v: %v of %v allowed, %d kills, %.1f GB-hours lost",
			parts[i].jobs, r.took.Round(time.Second), parts[i].limit, r.kills, r.lostGBHours)
		lostGBHours += r.lostGBHours
		if r.took > parts[i].limit {
			missed++
		}
	}
	return missed, lostGBHours
}

// TestPlannedWindowsLive needs a machine that is otherwise idle, since a second's delay counts as half a minute.
func TestPlannedWindowsLive(t *testing.T) {
	rig.Slow(t)
	fixed := split(twopeaks.BestSplit())
	settings := []setting{
		{"windows", nil, false}, {"fixed", fixed, false},
		{"windows with preemption", nil, true}, {"fixed with preemption", fixed, true},
	}
	missed, lost := make([]int, len(settings)), make([]float64, len(settings))
	var runs sync.WaitGroup
	for i, s := range settings {
		runs.Go(func() {
			t.Run(s.name, func(t *testing.T) {
				if s.queues == nil {
					s.queues = planned(t, s.preempt)
				}
				missed[i], lost[i] = runDay(t, s)
			})
		})
	}
	runs.Wait()
	if missed[0] > 0 || missed[1] == 0 {
		t.Errorf("without preemption the windows miss %d SLAs, and the fixed split %d", missed[0], missed[1])
	}
	if missed[2] > 0 || lost[3] == 0 || lost[2] > lost[3]/2 {
		t.Errorf("with preemption the windows miss %d SLAs and lose %.1f GB-hours, and the fixed split loses %.1f",
			missed[2], lost[2], lost[3])
	}
}
