package cluster

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/queueconf"
)

const startMs = 1_700_000_000_000

func nodeID(i int) ids.Node   { return ids.Node{Host: fmt.Sprint("node", i), Port: 8041} }
func appID(seq int32) ids.App { return ids.App{ClusterMs: startMs, Seq: seq} }

func ask(count int32) scheduler.Request {
	return scheduler.Request{Priority: 1, Location: scheduler.Anywhere, Count: count, Size: resource.New(1024, 1)}
}

func submission(seq int32, queue string) *Submission {
	return &Submission{ID: appID(seq), User: "ann", Queue: queue, SubmitMs: startMs, MaxAttempts: 2, Master: []scheduler.Request{ask(1)}}
}

func parseQueues(site map[string]string, xml string) func() *scheduler.Config {
	return sync.OnceValue(func() *scheduler.Config {
		site["yarn.scheduler.minimum-allocation-mb"] = "512"
		result, err := queueconf.Parse(conf.Of(site), queueconf.Text("queues.xml", xml))
		if err != nil {
			panic(err)
		}
		return result.Scheduler
	})
}

func capacityXML() string {
	var properties []conf.Property
	for _, p := range [][2]string{
		{"root.queues", "a,b"}, {"root.a.capacity", "50"}, {"root.b.capacity", "50"}, {"root.a.user-limit-factor", "2"}, {"root.b.user-limit-factor", "2"},
		{"maximum-am-resource-percent", "0.5"}, {"root.b.maximum-application-lifetime", "3600"}, {"per-node-heartbeat.maximum-offswitch-assignments", "100"},
	} {
		properties = append(properties, conf.Property{Key: queueconf.CapacityPrefix + p[0], Value: p[1]})
	}
	return string(conf.MarshalXML(properties))
}

// Each configuration has the leaves root.a and root.b. All but the first preempt.
var testQueues = []func() *scheduler.Config{
	parseQueues(map[string]string{}, capacityXML()),
	parseQueues(map[string]string{
		"yarn.resourcemanager.scheduler.monitor.enable":                         "true",
		"yarn.resourcemanager.monitor.capacity.preemption.monitoring_interval":  "500",
		"yarn.resourcemanager.monitor.capacity.preemption.max_wait_before_kill": "1000",
	}, capacityXML()),
	parseQueues(map[string]string{
		queueconf.ClassKey:               "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler",
		"yarn.scheduler.fair.preemption": "true", "yarn.scheduler.fair.waitTimeBeforeKill": "500", "yarn.scheduler.fair.assignmultiple": "true",
		"yarn.scheduler.increment-allocation-mb": "512",
	}, `<allocations><queue name="a"/><queue name="b"/><queueMaxAMShareDefault>-1</queueMaxAMShareDefault>
		<defaultFairSharePreemptionTimeout>1</defaultFairSharePreemptionTimeout><defaultFairSharePreemptionThreshold>0.9</defaultFairSharePreemptionThreshold></allocations>`),
}

// harness drives a Cluster one batch at a time, and checks it after each.
type harness struct {
	*Cluster
	t       *testing.T
	effects Effects // of all steps since take
	nodeIDs map[ids.Node]int32
	amIDs   map[ids.Attempt]int32
}

var testConfig = Config{
	NodeSilenceMs: 2000, NodeExpiryMs: 60_000, MasterExpiryMs: 50_000, ContainerExpiryMs: 40_000, RecoveryWaitMs: 10_000,
	MaxFinishedApps: 10, MaxDiagnosticsBytes: 1000, MasterBlacklistFraction: 0.8,
}

func newHarness(t *testing.T, config Config, nodes int) *harness {
	h := &harness{Cluster: New(config, testQueues[0](), startMs), t: t, nodeIDs: map[ids.Node]int32{}, amIDs: map[ids.Attempt]int32{}}
	for i := range nodes {
		h.addNode(nodeID(i))
	}
	return h
}

func (h *harness) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
	h.endBatch()
}

func (h *harness) refused(err error, want Fault) {
	h.t.Helper()
	if refusal, ok := errors.AsType[*Error](err); !ok || refusal.Fault != want {
		h.t.Fatalf("got error %v, want fault %d", err, want)
	}
}

func (h *harness) endBatch() {
	h.t.Helper()
	e := h.EndBatch()
	h.effects.Launches, h.effects.Stops = append(h.effects.Launches, e.Launches...), append(h.effects.Stops, e.Stops...)
	h.effects.Probes = append(h.effects.Probes, e.Probes...)
	if h.effects.Events = append(h.effects.Events, e.Events...); e.Writes.Number != 0 {
		h.effects.Writes = e.Writes
	}
	reimport(h.t, h.Cluster, h.Export())
	if err := h.check(); err != nil {
		h.t.Fatal(err)
	}
}

func (h *harness) take() Effects {
	taken := h.effects
	h.effects = Effects{}
	return taken
}

// wait lets time pass, with nobody calling.
func (h *harness) wait(ms int64) {
	h.t.Helper()
	for untilMs := h.nowMs + ms; h.nowMs < untilMs; h.endBatch() {
		h.Advance(min(h.NextDeadlineMs(), untilMs))
	}
}

func (h *harness) addNode(id ids.Node, containers ...ReportedContainer) {
	h.t.Helper()
	h.nodeIDs[id] = 0
	h.must(h.RegisterNode(&Registration{Info: &NodeInfo{ID: id, Rack: "/rack"}, Total: resource.New(8192, 8), Containers: containers}))
}

func (h *harness) beat(id ids.Node, statuses ...ContainerStatus) *HeartbeatReply {
	h.t.Helper()
	reply := h.Heartbeat(&Heartbeat{Node: id, ResponseID: h.nodeIDs[id], Containers: statuses})
	h.nodeIDs[id] = reply.ResponseID
	h.endBatch()
	return reply
}

// start submits an application and registers its AM.
func (h *harness) start(s *Submission) (ids.Container, ids.Node) {
	h.t.Helper()
	h.must(h.Submit(s))
	master, node, _ := h.register()
	return master, node
}

// register registers the AM that was launched last.
func (h *harness) register() (ids.Container, ids.Node, *Welcome) {
	h.t.Helper()
	if h.config.Durable {
		h.Stored(h.saving.last)
		h.endBatch()
	}
	launches := h.take().Launches
	if len(launches) != 1 {
		h.t.Fatalf("%d AMs were launched", len(launches))
	}
	id := launches[0].Container.ID(launches[0].App.ID)
	welcome, err := h.RegisterMaster(id.Attempt, MasterAddress{Host: "am"})
	h.must(err)
	return id, launches[0].Container.Node.ID, welcome
}

func (h *harness) allocate(id ids.Attempt, request AllocateRequest) *AllocateReply {
	h.t.Helper()
	request.ResponseID = h.amIDs[id]
	reply, err := h.Allocate(id, &request)
	h.must(err)
	h.amIDs[id] = reply.ResponseID
	return reply
}

// obtain asks for containers, and returns their ids.
func (h *harness) obtain(id ids.Attempt, count int32) (granted []ids.Container) {
	h.t.Helper()
	for _, k := range h.allocate(id, AllocateRequest{Asks: []scheduler.Request{ask(count)}}).Granted {
		granted = append(granted, k.ID(id.App))
	}
	equal(h.t, len(granted), int(count))
	return granted
}

func (h *harness) report(seq int32) *AppReport {
	h.t.Helper()
	r, err := h.App(appID(seq))
	if err != nil {
		h.t.Fatal(err)
	}
	return r
}

func isRunning(id ids.Container) ContainerStatus { return ContainerStatus{ID: id} }

func hasEnded(id ids.Container, exit int32) ContainerStatus {
	return ContainerStatus{ID: id, Ended: true, Exit: exit}
}

// equal compares what the values print as, which makes nil and empty lists the same.
func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// nextBeat sends a node's heartbeat a second later, as if the cluster had so many nodes.
func (h *harness) nextBeat(nodes int, beat Heartbeat) {
	h.wait(1000)
	usable := h.usableNodes
	h.usableNodes = nodes
	beat.ResponseID = h.nodeIDs[beat.Node]
	h.nodeIDs[beat.Node] = h.Heartbeat(&beat).ResponseID
	h.usableNodes = usable
	h.endBatch()
}
