package cluster

import (
	"testing"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
)

// using is a container that has had half of its peak and half a core for so many seconds.
func using(s ContainerStatus, peakMB int32, seconds int64) ContainerStatus {
	s.Use = Use{
		MemoryMB: peakMB / 2, PeakMB: peakMB, MBSeconds: int64(peakMB/2) * seconds,
		CPUMs: 500 * seconds, MeasuredMs: 1000 * seconds,
	}
	return s
}

func tasksOf(t *testing.T, sizes []SizeUse) SizeUse {
	t.Helper()
	for _, s := range sizes {
		if !s.AM {
			return s
		}
	}
	t.Fatalf("there are no tasks in %+v", sizes)
	return SizeUse{}
}

func TestUseIsKeptForEachContainerAndSummedBySize(t *testing.T) {
	h := newHarness(t, testConfig, 1)
	master, node := h.start(submission(1, "root.a"))
	tasks := h.obtain(master.Attempt, 3)
	am := using(isRunning(master), 100, 10)
	h.beat(node, am, using(isRunning(tasks[0]), 600, 10), using(isRunning(tasks[1]), 200, 10), isRunning(tasks[2]))
	equal(t, h.View().PresentUse(appID(1)), PresentUse{MemoryMB: 450, Cores: 1.5})
	equal(t, h.View().ContainerUseOf(tasks[0]).PeakMB, 600)

	h.take()
	// The first has no use in its last report, and the second a lower peak than before, as after its node's restart.
	h.beat(node, am, hasEnded(tasks[0], 0), using(hasEnded(tasks[1], ExitPhysicalMemory), 100, 30), hasEnded(tasks[2], 0))
	events := h.take().Events
	equal(t, [2]int32{events[0].Use.PeakMB, events[1].Use.PeakMB}, [2]int32{600, 200})
	got := tasksOf(t, h.report(1).Sizes)
	equal(t, [4]int64{got.Containers, got.Unmeasured, got.OutOfMemory, int64(got.PeakMB)}, [4]int64{3, 1, 1, 600})
	equal(t, got.Measured, UseSum{Ms: 40_000, HeldMBSeconds: 40 * 1024, MBSeconds: 4500, HeldVCoreMs: 40_000, CPUMs: 20_000})
	equal(t, len(h.report(1).Sizes), 1)
	equal(t, len(h.View().AppUse(appID(1))), 2) // with the master, which runs

	next := h.obtain(master.Attempt, 1)[0] // It takes the record of one that has ended.
	equal(t, h.View().ContainerUseOf(next), LiveUse{})
}

func TestTheSumOfHadoopsNodeIsOnlyAnEstimate(t *testing.T) {
	h := newHarness(t, testConfig, 1)
	master, node := h.start(submission(1, "root.a"))
	task := h.obtain(master.Attempt, 1)[0]
	beat := func(statuses ...ContainerStatus) {
		h.nextBeat(1, Heartbeat{Node: node, Containers: statuses, ContainerUse: Utilization{MemoryMB: 600, CPU: 1}})
	}
	beat(isRunning(master), isRunning(task))
	beat(isRunning(master), isRunning(task))
	equal(t, h.View().ContainerUseOf(task), LiveUse{Use: Use{MemoryMB: 300}, Cores: 0.5, Estimated: true})
	beat(isRunning(master), hasEnded(task, 0))
	got := tasksOf(t, h.report(1).Sizes)
	equal(t, got.Estimated, UseSum{Ms: 2000, HeldMBSeconds: 2048, MBSeconds: 600, HeldVCoreMs: 2000, CPUMs: 1000})
	equal(t, got.Unmeasured == 1 && got.PeakMB == 0 && got.Measured == UseSum{}, true)
}

// crashed returns the next ResourceManager, which has only what was last written of the first application.
func (h *harness) crashed() *harness {
	config := h.config
	config.Epoch++
	next := newHarness(h.t, config, 0)
	next.Cluster = New(config, h.sched.Config(), h.nowMs)
	next.Recover(h.effects.Writes.Apps, []NodeRecord{{ID: nodeID(0)}}, h.Labels())
	next.endBatch()
	return next
}

func TestPeaksOutliveACrashAndNoContainerCountsTwice(t *testing.T) {
	h := durableHarness(t, 1)
	master, node := h.start(submission(1, "root.a"))
	tasks := h.obtain(master.Attempt, 3)
	h.wait(5000)
	told := using(hasEnded(tasks[0], 0), 900, 4)
	h.beat(node, isRunning(master), told, isRunning(tasks[1]), isRunning(tasks[2]))
	h.wait(5000)

	h = h.crashed()
	task := func(s ContainerStatus) ReportedContainer {
		k := brought(s)
		k.Priority = ask(1).Priority
		return k
	}
	h.addNode(node, brought(isRunning(master)), task(told),
		task(using(hasEnded(tasks[1], 0), 300, 8)), task(using(isRunning(tasks[2]), 400, 10)))
	got := tasksOf(t, h.View().AppUse(appID(1)))
	equal(t, [4]int64{got.Containers, got.Unmeasured, int64(got.PeakMB), got.Measured.Ms}, [4]int64{3, 0, 900, 22_000})
}

func TestTheLastRecordHasTheContainersThatStillRan(t *testing.T) {
	h := durableHarness(t, 1)
	master, node := h.start(submission(1, "root.a"))
	task := h.obtain(master.Attempt, 1)[0]
	h.beat(node, using(isRunning(master), 100, 1), using(isRunning(task), 700, 1))
	h.must(h.Unregister(master.Attempt, StatusSucceeded, "", ""))
	got := tasksOf(t, h.crashed().View().AppUse(appID(1)))
	equal(t, [2]int64{got.Containers, int64(got.PeakMB)}, [2]int64{1, 700})
}

func TestSizesAreBoundedAndLoseNoContainer(t *testing.T) {
	var sizes []SizeUse
	for i := range 1000 {
		k := &container{size: new(resource.New(int64(1+i/20), 1))}
		k.ID, k.Priority = ids.Container{Seq: int64(i)}, int32(i%20)
		var s *SizeUse
		sizes, s = sizeOf(sizes, k)
		s.Containers++
		equal(t, s.MemoryMB == 0 || s.MemoryMB == k.size[resource.Memory], true)
	}
	equal(t, len(sizes), maxSizes+1)
}
