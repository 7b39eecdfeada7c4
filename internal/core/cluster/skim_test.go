package cluster

import "testing"

func TestAVastClusterReadsAnUnchangedListOnlyNowAndThen(t *testing.T) {
	h := newHarness(t, testConfig, 1)
	master, node := h.start(submission(1, "root.a"))
	tasks := h.obtain(master.Attempt, 2)
	// beat returns the peak of the first task that is known after a heartbeat in a cluster of so many nodes.
	beat := func(nodes int, peakMB int32, usedMB int64, others ...ContainerStatus) int32 {
		list := append([]ContainerStatus{isRunning(master), using(isRunning(tasks[0]), peakMB, 10)}, others...)
		h.nextBeat(nodes, Heartbeat{
			Node: node, Containers: list, Digest: Digest(list),
			Lending: NodeLending{State: Lends, MemoryMB: 8192, UsedMB: usedMB},
		})
		return h.View().ContainerUseOf(tasks[0]).PeakMB
	}
	const vast = 3 * readListsPerSecond
	second := isRunning(tasks[1])
	equal(t, beat(vast, 100, 1000, second), 100)
	equal(t, beat(vast, 101, 1000, second), 100)
	equal(t, beat(vast, 102, 1200, second), 100)
	equal(t, beat(vast, 103, 1000, second), 103) // three seconds have passed
	equal(t, beat(vast, 104, 1300, second), 104) // the node's use has moved
	equal(t, beat(100, 105, 1300, second), 105)
	equal(t, beat(vast, 106, 1300, hasEnded(tasks[1], 0)), 105) // an end is taken by itself
	equal(t, len(h.allocate(master.Attempt, AllocateRequest{}).Completed), 1)
	equal(t, beat(vast, 107, 1300), 105)
	equal(t, beat(vast, 108, 1300), 108)

	// A container that is no longer listed is noticed at once.
	list := []ContainerStatus{isRunning(master)}
	h.usableNodes = vast
	h.Heartbeat(&Heartbeat{Node: node, ResponseID: h.nodeIDs[node], Containers: list, Digest: Digest(list)})
	equal(t, len(h.Containers(appID(1))), 1)
}

func TestAContainerThatEndsBetweenReadsKeepsItsShareOfItsNodesSum(t *testing.T) {
	h := newHarness(t, testConfig, 1)
	master, node := h.start(submission(1, "root.a"))
	task := h.obtain(master.Attempt, 1)[0]
	beat := func(list ...ContainerStatus) {
		sum := Utilization{MemoryMB: 600, CPU: 1}
		h.nextBeat(10*readListsPerSecond, Heartbeat{Node: node, Containers: list, Digest: Digest(list), ContainerUse: sum})
	}
	beat(isRunning(master), isRunning(task))
	beat(isRunning(master), isRunning(task))
	beat(isRunning(master), hasEnded(task, 0))
	got := tasksOf(t, h.report(1).Sizes).Estimated
	equal(t, got, UseSum{Ms: 2000, HeldMBSeconds: 2048, MBSeconds: 600, HeldVCoreMs: 2000, CPUMs: 1000})
}
