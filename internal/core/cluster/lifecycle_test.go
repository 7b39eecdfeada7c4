package cluster

import (
	"slices"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
)

func TestAnApplicationFromSubmissionToCleanUp(t *testing.T) {
	h := newHarness(t, testConfig, 1)
	master, node := h.start(submission(1, "root.a"))
	equal(t, master.String(), "container_1700000000000_0001_01_000001")
	task := h.obtain(master.Attempt, 1)[0]
	h.beat(node, isRunning(master), isRunning(task))
	h.wait(1500)

	// The node keeps the completion until the AM has had it and called again.
	equal(t, h.beat(node, isRunning(master), hasEnded(task, 3)).Acknowledged, nil)
	equal(t, h.allocate(master.Attempt, AllocateRequest{}).Completed[0].Exit, 3)
	equal(t, h.beat(node, isRunning(master)).Acknowledged, nil)
	equal(t, h.allocate(master.Attempt, AllocateRequest{}).Completed, nil)
	equal(t, h.beat(node, isRunning(master)).Acknowledged, []ids.Container{task})

	// The AM may tidy up after it unregisters, so the node hears of the end only when it exits.
	h.must(h.Unregister(master.Attempt, StatusSucceeded, "done", ""))
	equal(t, h.report(1).State, AppFinished)
	orders := h.beat(node, isRunning(master))
	equal(t, len(orders.Stop)+len(orders.EndedApps), 0)
	h.wait(500)
	equal(t, h.beat(node, hasEnded(master, 0)).EndedApps, []ids.App{appID(1)})
	equal(t, h.report(1).Attempt().State, AttemptFinished)
	equal(t, h.report(1).ResourceSeconds(h.nowMs+99_000), resource.New(2*1024+1536, 3))
}

func TestResponseIDs(t *testing.T) {
	h := newHarness(t, testConfig, 1)
	h.must(h.Submit(submission(1, "root.a")))
	_, err := h.Allocate(ids.Attempt{App: appID(1), Seq: 1}, &AllocateRequest{})
	h.refused(err, NotRegistered)
	master, node, _ := h.register()
	_, err = h.RegisterMaster(master.Attempt, MasterAddress{})
	h.refused(err, InvalidMasterRequest)

	request := AllocateRequest{Asks: []scheduler.Request{ask(2)}}
	first := h.allocate(master.Attempt, request)
	again, err := h.Allocate(master.Attempt, &request)
	h.must(err)
	equal(t, again == first && h.report(1).Containers == 3, true)
	_, err = h.Allocate(master.Attempt, &AllocateRequest{ResponseID: 7})
	h.refused(err, InvalidMasterRequest)

	reply := h.beat(node)
	equal(t, h.Heartbeat(&Heartbeat{Node: node}) == reply, true)
	equal(t, h.Heartbeat(&Heartbeat{Node: node, ResponseID: 7}).Action, Resync)
	equal(t, h.Heartbeat(&Heartbeat{Node: nodeID(9)}).Action, Resync)
	equal(t, nextResponseID(1<<31-1), 0)
}

func TestARefusedRequestChangesNothing(t *testing.T) {
	h := newHarness(t, testConfig, 1)
	master, _ := h.start(submission(1, "root.a"))
	task := h.obtain(master.Attempt, 1)[0]
	huge, foreign := ask(1), task
	huge.Priority, huge.Size, foreign.Attempt.App = 2, resource.New(1<<20, 1), appID(2)
	for _, request := range []AllocateRequest{
		{Asks: []scheduler.Request{ask(1), huge}, Releases: []ids.Container{task}},
		{Asks: []scheduler.Request{ask(1)}, Releases: []ids.Container{task, foreign}},
		{Asks: []scheduler.Request{ask(1)}, Blacklist: []string{"*"}},
	} {
		request.ResponseID = 1
		_, err := h.Allocate(master.Attempt, &request)
		h.endBatch()
		equal(t, err != nil && h.report(1).Containers == 2, true)
	}
}

func TestNodeTokensGoOncePerNodeUntilItRegistersAgain(t *testing.T) {
	h := newHarness(t, testConfig, 1)
	master, node := h.start(submission(1, "root.a"))
	tokens := func() int {
		reply := h.allocate(master.Attempt, AllocateRequest{Asks: []scheduler.Request{ask(1)}})
		equal(t, len(reply.Granted), 1)
		return len(reply.NewNodes)
	}
	equal(t, []int{tokens(), tokens()}, []int{1, 0})
	h.addNode(node)
	equal(t, tokens(), 1)
	h.RenewNodeTokens()
	equal(t, tokens(), 1)
}

func TestAttempts(t *testing.T) {
	for name, c := range map[string]struct {
		maxAttempts int32
		windowMs    int64
		exits       []int32
		want        AppState
	}{
		"two failures end it":              {2, 0, []int32{1, 1}, AppFailed},
		"the cluster's faults are free":    {2, 0, []int32{ExitPreempted, ExitAborted, ExitDisksFailed, ExitKilledByRM, 1}, AppAccepted},
		"old failures are forgotten":       {2, 1200, []int32{1, 1, 1}, AppAccepted},
		"one attempt means one":            {1, 0, []int32{ExitPreempted}, AppFailed},
		"exit 0 without a verdict is none": {1, 0, []int32{0}, AppFailed},
	} {
		t.Run(name, func(t *testing.T) {
			h, s := newHarness(t, testConfig, 1), submission(1, "root.a")
			s.MaxAttempts, s.FailureWindowMs = c.maxAttempts, c.windowMs
			h.must(h.Submit(s))
			for _, exit := range c.exits {
				master, node, _ := h.register()
				h.wait(1500)
				h.beat(node, hasEnded(master, exit))
			}
			equal(t, h.report(1).State, c.want)
		})
	}
}

func TestTheNextAttemptAvoidsTheHostAndInheritsRunningContainers(t *testing.T) {
	h, s := newHarness(t, testConfig, 1), submission(1, "root.a")
	s.KeepContainers = true
	master, node := h.start(s)
	tasks := h.obtain(master.Attempt, 3)
	h.must(h.RegisterNode(&Registration{Info: &NodeInfo{ID: nodeID(1)}, Total: resource.New(1024, 1)}))
	orders := h.beat(node, isRunning(tasks[0]), hasEnded(tasks[1], 0), hasEnded(master, 1))
	equal(t, orders.Stop, tasks[2:])

	second, elsewhere, welcome := h.register()
	equal(t, elsewhere, nodeID(1))
	equal(t, len(welcome.Inherited) == 1 && welcome.Inherited[0].ID(s.ID) == tasks[0] && len(welcome.NewNodes) == 1, true)
	equal(t, len(h.allocate(second.Attempt, AllocateRequest{}).Completed), 2)
	_, err := h.Allocate(master.Attempt, &AllocateRequest{})
	h.refused(err, AttemptNotFound)
}

func TestTheNextAttemptReturnsToTheOnlyHostThatCanRunIt(t *testing.T) {
	h := newHarness(t, testConfig, 1)
	master, node := h.start(submission(1, "root.a"))
	for i := 1; i < 4; i++ {
		h.must(h.RegisterNode(&Registration{Info: &NodeInfo{ID: nodeID(i)}, Total: resource.New(64, 1)}))
	}
	h.beat(node, hasEnded(master, 1))
	_, again, _ := h.register()
	equal(t, again, node)
}

func TestWhatIsKeptOfAFailingApplicationIsBounded(t *testing.T) {
	h, s := newHarness(t, testConfig, 1), submission(1, "root.a")
	s.MaxAttempts = 50
	h.must(h.Submit(s))
	for range s.MaxAttempts {
		master, node, _ := h.register()
		diagnostics := "first" + strings.Repeat("é", 5000) + "last"
		h.beat(node, ContainerStatus{ID: master, Ended: true, Exit: 1, Diagnostics: diagnostics})
	}
	r := h.report(1)
	equal(t, len(r.Attempts), maxKeptAttempts)
	equal(t, len(r.Diagnostics) <= 1000 && strings.Contains(r.Diagnostics, "failed 50 times") && strings.Contains(r.Diagnostics, "last"), true)
}

func TestExpiry(t *testing.T) {
	h := newHarness(t, testConfig, 1)
	master, node := h.start(submission(1, "root.a"))
	tasks := h.obtain(master.Attempt, 2)
	pass := func(seconds int) {
		for range seconds {
			h.beat(node, isRunning(master), isRunning(tasks[0]))
			h.wait(1000)
		}
	}
	pass(39)
	equal(t, h.report(1).Containers, 3)
	pass(1)
	completed := h.allocate(master.Attempt, AllocateRequest{}).Completed
	equal(t, len(completed) == 1 && completed[0].Seq == tasks[1].Seq && completed[0].Exit == ExitAborted, true)

	pass(49)
	equal(t, h.report(1).State, AppRunning)
	pass(1)
	equal(t, h.report(1).Attempts[0].State, AttemptFailed)
	equal(t, len(h.take().Stops), 1)
}

func TestASilentNodeGetsNothingAndALostOneIsReported(t *testing.T) {
	h := newHarness(t, Config{NodeSilenceMs: 2000, NodeExpiryMs: 10_000}, 1)
	s := submission(1, "root.a")
	s.Master = nil
	h.must(h.Submit(s))
	am := h.report(1).Attempt().ID
	_, err := h.RegisterMaster(am, MasterAddress{})
	h.must(err)

	h.wait(2000)
	equal(t, len(h.allocate(am, AllocateRequest{Asks: []scheduler.Request{ask(1)}}).Granted), 0)
	h.beat(nodeID(0))
	equal(t, len(h.allocate(am, AllocateRequest{}).Granted), 1)

	// A second container is granted, and lost before the AM has fetched it: it is asked for again.
	h.wait(2000)
	h.allocate(am, AllocateRequest{Asks: []scheduler.Request{ask(1)}})
	h.beat(nodeID(0))
	h.wait(10_000)
	h.addNode(nodeID(1))
	reply := h.allocate(am, AllocateRequest{})
	equal(t, []int{len(reply.Completed), len(reply.Granted), len(reply.UpdatedNodes), reply.Nodes}, []int{1, 1, 1, 1})
	equal(t, reply.UpdatedNodes[0].State, NodeLost)
}

func TestAnUnhealthyNodeLosesItsContainersUntilItRecovers(t *testing.T) {
	h := newHarness(t, testConfig, 1)
	master, node := h.start(submission(1, "root.a"))
	reply := h.Heartbeat(&Heartbeat{Node: node, Health: Health{Unhealthy: true, Report: "disk"}, Containers: []ContainerStatus{isRunning(master)}})
	h.endBatch()
	equal(t, reply.Stop, []ids.Container{master})
	equal(t, h.Node(node).State, NodeUnhealthy)
	equal(t, h.sched.Total(), resource.Vector{})
	h.nodeIDs[node] = reply.ResponseID
	h.beat(node)
	second, _, _ := h.register()
	equal(t, second.Attempt.Seq, 2)
}

func TestContainersThatVanishOrWereNeverGranted(t *testing.T) {
	h := newHarness(t, testConfig, 1)
	master, node := h.start(submission(1, "root.a"))
	task := h.obtain(master.Attempt, 1)[0]
	h.beat(node, isRunning(master), isRunning(task))
	stranger := ids.Container{Attempt: ids.Attempt{App: appID(9), Seq: 1}, Seq: 1}
	orders := h.beat(node, isRunning(master), isRunning(master), isRunning(stranger))
	equal(t, orders.Stop, []ids.Container{task, stranger})
	equal(t, orders.EndedApps, []ids.App{appID(9)})
	equal(t, h.allocate(master.Attempt, AllocateRequest{}).Completed[0].Exit, ExitAborted)
}

func TestAContainerThatARestartedNodeForgotEndsSoon(t *testing.T) {
	config := testConfig
	config.ContainerExpiryMs = 600_000
	h := newHarness(t, config, 1)
	master, node := h.start(submission(1, "root.a"))
	tasks := h.obtain(master.Attempt, 2)
	forgotten, late := tasks[0], tasks[1]
	h.addNode(node, ReportedContainer{ContainerStatus: isRunning(master)})
	h.wait(1000)
	h.obtain(master.Attempt, 1) // handed out since, and so in no doubt
	h.Stalled(5000)
	for range 35 {
		h.beat(node, isRunning(master), isRunning(late))
		h.wait(1000)
	}
	completed := h.allocate(master.Attempt, AllocateRequest{}).Completed
	equal(t, len(completed) == 1 && completed[0].Seq == forgotten.Seq && completed[0].Exit == ExitAborted, true)
	equal(t, h.report(1).Containers, 3)
}

func TestDrainWaitsForContainersAndThenForTheirData(t *testing.T) {
	h := newHarness(t, testConfig, 1)
	master, _ := h.start(submission(1, "root.a"))
	h.addNode(nodeID(1))
	task := h.obtain(master.Attempt, 1)[0]
	h.must(h.Drain(nodeID(1), -1, false))
	reply := h.allocate(master.Attempt, AllocateRequest{Asks: []scheduler.Request{ask(1)}})
	equal(t, reply.UpdatedNodes[0].State, NodeDecommissioning)
	equal(t, reply.Granted[0].Node.ID, nodeID(0))

	h.beat(nodeID(1), hasEnded(task, 0))
	equal(t, h.Node(nodeID(1)).State, NodeDecommissioning)
	h.must(h.Kill(appID(1), ""))
	equal(t, h.beat(nodeID(1)).EndedApps, []ids.App{appID(1)})
	equal(t, h.beat(nodeID(1)).Action, ShutDown)
}

func TestDrainTimesOutUnlessCalledOff(t *testing.T) {
	h := newHarness(t, testConfig, 1)
	_, node := h.start(submission(1, "root.a"))
	h.must(h.Drain(node, 1000, false))
	h.must(h.Recommission(node))
	h.wait(1000)
	equal(t, h.Node(node).State, NodeRunning)
	h.must(h.Drain(node, 500, false))
	h.wait(500)
	equal(t, h.Node(node).State, NodeDecommissioned)
	equal(t, h.report(1).Attempts[0].Exit, ExitAborted)
}

func TestLifetimes(t *testing.T) {
	h, s := newHarness(t, Config{MaxFinishedApps: 5}, 1), submission(1, "root.b")
	s.LifetimeMs = 9_000_000
	h.must(h.Submit(s))
	equal(t, h.report(1).ExpiresMs, startMs+3_600_000)
	h.refused(h.SetExpiry(s.ID, startMs-1), Invalid)
	h.must(h.SetExpiry(s.ID, startMs+5000))
	h.wait(4999)
	equal(t, h.report(1).State, AppAccepted)
	h.wait(1)
	equal(t, h.report(1).State, AppKilled)
}

func TestOnlySoManyEndedApplicationsAreKept(t *testing.T) {
	h := newHarness(t, testConfig, 1)
	h.start(submission(1, "root.a"))
	for seq := range int32(15) {
		h.must(h.Submit(submission(seq+2, "root.nowhere")))
	}
	apps := h.Apps()
	equal(t, []int32{int32(len(apps)), apps[0].Submission.ID.Seq, apps[1].Submission.ID.Seq}, []int32{11, 1, 7})
	equal(t, apps[1].State == AppFailed && strings.Contains(apps[1].Diagnostics, "root.nowhere"), true)
	equal(t, h.Summary().AppTotals, AppTotals{Submitted: 16, Failed: 15})
}

func TestResize(t *testing.T) {
	h := newHarness(t, testConfig, 1)
	master, node := h.start(submission(1, "root.a"))
	task := h.obtain(master.Attempt, 1)[0]
	resize := func(version int32, memoryMB int64, grow bool) *AllocateReply {
		return h.allocate(master.Attempt, AllocateRequest{Resizes: []ResizeRequest{{task, version, resource.New(memoryMB, 1), grow}}})
	}
	grown := resize(0, 2048, true).Resized[0]
	equal(t, grown.Grown && grown.Version == 1 && *grown.Size == resource.New(2048, 1), true)
	equal(t, len(h.beat(node).Resizes), 0) // the AM brings the node the new token
	equal(t, resize(0, 512, false).RefusedResizes[0].Reason, wrongVersion)
	equal(t, resize(1, 512, true).RefusedResizes[0].Reason, sizeOutOfRange)
	equal(t, resize(1, 512, false).Resized[0].Version, 2)
	equal(t, len(h.beat(node).Resizes), 1)
	equal(t, len(resize(2, 8192, true).Resized), 0) // no room
	equal(t, resize(2, 1024, true).RefusedResizes[0].Reason, resizePending)
	equal(t, h.report(1).Allocated, resource.New(1536, 2))
}

func TestPreemptionWarnsAndThenKills(t *testing.T) {
	h := newHarness(t, Config{}, 0)
	h.must(h.Configure(testQueues[1]()))
	h.addNode(nodeID(0))
	master, node := h.start(submission(1, "root.a"))
	h.obtain(master.Attempt, 7)
	h.must(h.Submit(submission(2, "root.b")))
	h.wait(600)
	warned := h.allocate(master.Attempt, AllocateRequest{}).Warned
	equal(t, len(warned), 1)
	h.wait(2000)
	reply := h.allocate(master.Attempt, AllocateRequest{})
	equal(t, len(reply.Warned) == 0 && reply.Completed[0].Seq == warned[0].Seq && reply.Completed[0].Exit == ExitPreempted, true)
	equal(t, h.beat(node).Stop, []ids.Container{warned[0].ID(appID(1))})
	equal(t, h.report(1).Usage.PreemptedTasks, 1)
	equal(t, slices.ContainsFunc(h.take().Events, func(e Event) bool { return e.Kind == Preemption }), true)
}

func TestLabels(t *testing.T) {
	h := newHarness(t, testConfig, 1)
	node, host := nodeID(0), ids.Node{Host: nodeID(0).Host}
	h.refused(h.AddLabels([]scheduler.Label{{Name: "gpu"}, {Name: "-bad"}}), Invalid)
	h.refused(h.SetNodeLabels([]NodeLabel{{node, "gpu"}}), Invalid)
	h.must(h.AddLabels([]scheduler.Label{{Name: "gpu"}, {Name: "ssd"}}))
	h.refused(h.AddLabels([]scheduler.Label{{Name: "gpu", Exclusive: true}}), Invalid)

	for _, step := range []struct {
		change NodeLabel
		want   string
	}{{NodeLabel{node, "gpu"}, "gpu"}, {NodeLabel{host, "ssd"}, "ssd"}, {NodeLabel{node, ""}, ""}, {NodeLabel{host, "gpu"}, "gpu"}} {
		h.must(h.SetNodeLabels([]NodeLabel{step.change}))
		equal(t, h.Node(node).Label, step.want)
	}
	h.must(h.RemoveLabels([]string{"gpu"}))
	equal(t, h.Node(node).Label, "")
	equal(t, h.Labels(), LabelRecord{Labels: []scheduler.Label{{Name: "ssd"}}})
}

func TestAReportIsSharedUntilItsSubjectChanges(t *testing.T) {
	h := newHarness(t, testConfig, 1)
	master, _ := h.start(submission(1, "root.a"))
	before := h.report(1)
	h.allocate(master.Attempt, AllocateRequest{})
	equal(t, h.report(1) == before, true)
	h.obtain(master.Attempt, 1)
	equal(t, []int{before.Containers, h.report(1).Containers}, []int{1, 2})
}
