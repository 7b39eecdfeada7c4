//go:build interop

package observer_test

import (
	"strings"
	"testing"
	"time"

	"github.com/clew-project/clew/internal/whatif/estimate"
	"github.com/clew-project/clew/test/rig"
)

// One application runs at a time. A job's first run is observed, and its second holds up another application.
func TestEstimatesBesideHadoop(t *testing.T) {
	files := rig.CapacityFile(rig.Props{
		"root.queues": "a", "root.a.capacity": "100", "root.a.max-parallel-apps": "1", "maximum-am-resource-percent": "1",
	})
	c := rig.StartFor(t, rig.Config{
		RM: rig.Hadoop, NMs: []rig.Impl{rig.Clew}, Files: files, Yarn: rig.Props{"clew.observe.interval": "500ms"},
	})
	w := newWatch(t, c, "observer", nil, "--rm", "http://"+c.Addr.Web).start()
	run := func(tag, name, seconds string) {
		job := c.Clew("run", "--queue", "a", "--tag", tag, "--name", name, "--memory", "512m", "--", "sleep", seconds)
		rig.Check(t, c.Daemon(tag, job).Launch())
	}
	run("first", "load 1", "15")
	c.AwaitSuccess(t, "first")
	w.awaitMetric(`clew_queue_apps_ended_total{queue="root.a",state="finished"} 1`)
	run("second", "load 2", "15")
	w.awaitMetric(`clew_queue_apps{queue="root.a",state="running"} 1`)
	run("waiter", "report", "0")

	var e *estimate.Estimate
	rig.Eventually(t, "an estimate", func() bool {
		apps, _ := w.export()
		if len(apps) == 3 {
			e = decode[estimate.Explained](t, w.clew("why", apps[2].ID, "--json")).Estimate
		}
		return e != nil && e.StartMs != 0 && e.IfApplied != nil && e.IfApplied.StartMs != 0
	})
	endMs := c.AwaitSuccess(t, "second").GetFinishTime()
	t.Logf("%s %s It ended at %s. With the suggestion: %s",
		e.Start, e.RestsOn, time.UnixMilli(endMs).Format(time.TimeOnly), e.IfApplied.Start)
	if !strings.Contains(e.RestsOn, "(load 2) ends") || e.After.Basis != estimate.EarlierRuns {
		t.Error("it should rest on the job's first run")
	}
	if e.IfApplied.StartMs >= e.StartMs {
		t.Error("the suggestion should bring the start forward")
	}
}
