package history

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/record/trace"
)

func TestAnExportHasTheUseOfEndedAndRunningContainers(t *testing.T) {
	w := newWorld(t, t.TempDir(), hourAgoMs)
	m := w.submit("ana", "MAPREDUCE")
	m.ask(20, 3)
	m.pass(0)
	m.ask(20, 0)
	m.pass(10)
	status := func(seq int64, peakMB int32, ended bool, exit int32) cluster.ContainerStatus {
		use := cluster.Use{MemoryMB: 1, PeakMB: peakMB, MBSeconds: 5 * int64(peakMB), CPUMs: 2500, MeasuredMs: 10_000}
		return cluster.ContainerStatus{ID: ids.Container{Attempt: m.id, Seq: seq}, Ended: ended, Exit: exit, Use: use}
	}
	w.c.Heartbeat(&cluster.Heartbeat{Node: ids.Node{Host: "n", Port: 1}, Containers: []cluster.ContainerStatus{
		status(1, 100, false, 0), status(2, 200, true, 0), status(3, 300, true, cluster.ExitPreempted), status(4, 400, false, 0),
	}})
	m.pass(1)
	of := func(peakMB int64) trace.Use {
		return trace.Use{MeanMB: peakMB / 2, PeakMB: peakMB, MilliCores: 250, Ms: 10_000}
	}
	for range 2 { // an export changes nothing
		apps, _ := w.export(0)
		got := append([]trace.Use{apps[0].Master.Use}, apps[0].Stages[0].Uses...)
		if diff := cmp.Diff([]trace.Use{of(100), of(200), of(400)}, got); diff != "" {
			t.Error(diff)
		}
	}
}

func TestUsesAreSampledOverTheWholeStage(t *testing.T) {
	var log useLog
	for i := range int64(1000) {
		log.add(trace.Use{PeakMB: i})
	}
	last := log.Uses[len(log.Uses)-1]
	if len(log.Uses) > maxUses || len(log.Uses) < maxUses/2 || last.PeakMB < 900 {
		t.Errorf("the sample is %v", log.Uses)
	}
}
