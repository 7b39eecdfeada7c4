package resourcemanager

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/clew-project/clew/internal/base/stats"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/hadoop/ipc"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/internal/record"
	"github.com/clew-project/clew/internal/record/history"
)

// The cluster of BenchmarkVast. Its tasks last five minutes on average, so 5,000 end and are granted every second.
const (
	vastNodes        = 50_000
	vastSlots        = 32
	vastApps         = 5000
	vastPerApp       = 300
	vastTaskSeconds  = 300
	vastCallers      = 500
	vastWarmUp       = 12 * time.Second
	vastMeasuredTime = 10 * time.Second
)

// BenchmarkVast plays 50,000 nodes with 30 containers each in real time. Every node and master calls once a second,
// and the nodes report each container's use. It has all of a ResourceManager but the sockets, history included.
func BenchmarkVast(b *testing.B) {
	var busyNs atomic.Int64
	var keeper record.Keeper
	rm, session := startQuiet(b, "", func(o *Options) {
		o.ObserveBatch = func(began time.Time) { busyNs.Add(int64(time.Since(began))) }
	})
	keeper.Follow(rm, history.ReadSettings(rm.options.Conf.Reader(), b.TempDir()), rm.log)
	v := newVast(b, rm, session)

	ctx, stop := context.WithCancel(b.Context())
	callers, ctx := errgroup.WithContext(ctx)
	for i := range vastCallers {
		callers.Go(func() error { return v.call(ctx, i) })
	}
	time.Sleep(vastWarmUp)
	v.takeWaits()
	began, busyBefore, beatsBefore, cpuBefore := time.Now(), busyNs.Load(), v.beats.Load(), processCPU()
	for b.Loop() {
		time.Sleep(vastMeasuredTime)
	}
	elapsed, waits := time.Since(began), v.takeWaits()
	b.ReportMetric(100*float64(busyNs.Load()-busyBefore)/float64(elapsed), "%-loop-busy")
	b.ReportMetric(float64(v.beats.Load()-beatsBefore)/elapsed.Seconds(), "heartbeats/s")
	b.ReportMetric(float64(processCPU()-cpuBefore)/float64(elapsed), "cores")
	b.ReportMetric(float64(waits.Percentile(50))/1000, "P50-ask-to-grant-ms")
	b.ReportMetric(float64(waits.Percentile(99))/1000, "P99-ask-to-grant-ms")
	b.ReportMetric(float64(v.running.Load())/vastNodes, "containers/node")
	stop()
	check(b, callers.Wait())
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.HeapAlloc>>20), "live-MB")
	check(b, rm.Close())
	check(b, keeper.Close())
}

type vast struct {
	rm             *ResourceManager
	nodes          []vastNode
	masters        []vastMaster
	beats, running atomic.Int64
	// The keys that the nodes got when they registered.
	containerKey, nodeKey *yarnpb.MasterKey

	mu sync.Mutex
	// waits are in microseconds.
	waits stats.Distribution
}

type vastNode struct {
	id         *yarnpb.NodeId
	responseID int32

	mu    sync.Mutex
	tasks []vastTask
}

type vastTask struct {
	id            ids.Container
	ageS, endAgeS int32
}

type vastMaster struct {
	caller           *ipc.Caller
	responseID, held int32
	// awaited is what is left of the ask that it made at askedAt.
	awaited int32
	askedAt time.Time
}

func newVast(b *testing.B, rm *ResourceManager, session *Session) *vast {
	v := &vast{rm: rm, nodes: make([]vastNode, vastNodes), masters: make([]vastMaster, vastApps)}
	active, size := rm.term.Load(), yarnpb.NewResource(resource.New(vastSlots*1024, vastSlots), nil)
	for i := range v.nodes {
		v.nodes[i].id = yarnpb.NewNodeID(ids.Node{Host: fmt.Sprint("node", i), Port: int32(i)})
		reply, err := active.registerNode(b.Context(), nil, &yarnpb.RegisterNodeManagerRequest{NodeId: v.nodes[i].id, Resource: size})
		check(b, err)
		v.containerKey, v.nodeKey = reply.ContainerTokenMasterKey, reply.NmTokenMasterKey
	}
	for i := range v.masters {
		id, err := submitUnmanaged(session)
		check(b, err)
		v.masters[i].caller = &ipc.Caller{Token: &master{attempt: ids.Attempt{App: id, Seq: 1}}}
		_, err = active.registerMaster(b.Context(), v.masters[i].caller, &yarnpb.RegisterApplicationMasterRequest{})
		check(b, err)
	}
	return v
}

func (v *vast) takeWaits() (waits stats.Distribution) {
	v.mu.Lock()
	defer v.mu.Unlock()
	waits, v.waits = v.waits, waits
	return waits
}

// call makes one caller's part of the calls, evenly over each second.
func (v *vast) call(ctx context.Context, caller int) (err error) {
	const nodesEach, nodesPerMaster = vastNodes / vastCallers, vastNodes / vastApps
	const every = time.Second / nodesEach
	time.Sleep(every * time.Duration(caller) / vastCallers)
	tick := time.NewTicker(every)
	defer tick.Stop()
	var buffer []byte
	for turn := caller; err == nil && ctx.Err() == nil; turn++ {
		<-tick.C
		i := caller*nodesEach + turn%nodesEach
		buffer, err = v.heartbeat(ctx, &v.nodes[i], buffer[:0])
		if err == nil && i%nodesPerMaster == 0 {
			buffer, err = v.allocate(ctx, &v.masters[i/nodesPerMaster], buffer[:0])
		}
	}
	return err
}

func (v *vast) heartbeat(ctx context.Context, n *vastNode, b []byte) ([]byte, error) {
	b, start := open(b, heartbeatStatusField)
	b, err := ipc.AppendMessage(b, &yarnpb.NodeStatus{
		NodeId: n.id, ResponseId: &n.responseID,
		Lending: &yarnpb.NodeLending{
			State: yarnpb.LendingState_LENDS.Enum(), MemoryMb: new(int64(vastSlots * 1024)), UsedMb: new(16_000 + rand.Int64N(500)),
		},
	})
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	for i := range n.tasks {
		b = n.tasks[i].appendStatus(b)
	}
	before := len(n.tasks)
	n.tasks = slices.DeleteFunc(n.tasks, func(k vastTask) bool { return k.ageS == k.endAgeS })
	v.running.Add(int64(len(n.tasks) - before))
	n.mu.Unlock()

	var request heartbeatRequest
	b = closeAt(b, start)
	if err := request.UnmarshalVT(b); err != nil {
		return nil, err
	}
	request.message.LastKnownContainerTokenMasterKey, request.message.LastKnownNmTokenMasterKey = v.containerKey, v.nodeKey
	reply, err := v.rm.heartbeat(ctx, nil, &request)
	if err != nil {
		return nil, err
	}
	n.responseID++
	v.beats.Add(1)
	return reply(b[:0])
}

// appendStatus ages a task by a second. Its use is another each time.
func (k *vastTask) appendStatus(b []byte) []byte {
	k.ageS++
	b, start := open(b, nodeStatusContainersField)
	b = appendContainerID(b, statusContainerField, k.id)
	state := yarnpb.ContainerState_C_RUNNING
	if k.ageS == k.endAgeS {
		state = yarnpb.ContainerState_C_COMPLETE
		b = appendInt(b, statusExitField, 0)
	}
	b = appendInt(b, statusStateField, int64(state))

	var space [64]byte
	use, age := space[:0], int64(k.ageS)
	for i, value := range [...]int64{500 + (age+k.id.Seq)%64, 564, 532 * age, 200 * age, 1000 * age} {
		use = appendInt(use, byte(1+i), value)
	}
	b = protowire.AppendBytes(protowire.AppendTag(b, 10000, protowire.BytesType), use)
	return closeAt(b, start)
}

// allocate asks for as many containers as have ended.
func (v *vast) allocate(ctx context.Context, m *vastMaster, b []byte) ([]byte, error) {
	var request allocateRequest
	request.message.ResponseId = &m.responseID
	if m.held < vastPerApp && m.awaited == 0 {
		m.awaited, m.askedAt = vastPerApp-m.held, time.Now()
		request.message.Ask = askFor(m.awaited, 1024)
	}
	reply, err := v.rm.allocate(ctx, m.caller, &request)
	if err == nil {
		b, err = reply(b)
	}
	if err != nil {
		return nil, err
	}
	m.responseID++
	for s := (scanner{rest: b, bad: new(bool)}); s.next(); {
		switch s.tag {
		case bytesTag(allocateReplyContainersField):
			v.start(s.nested())
			v.noteGrant(m)
		case bytesTag(allocateReplyCompletedField):
			m.held--
		}
	}
	return b, nil
}

func (v *vast) noteGrant(m *vastMaster) {
	m.held++
	m.awaited--
	v.mu.Lock()
	defer v.mu.Unlock()
	v.waits.Add(time.Since(m.askedAt).Microseconds())
}

// start hands a container to its node, whose port is its number.
func (v *vast) start(container scanner) {
	task := vastTask{endAgeS: 1 + int32(rand.ExpFloat64()*vastTaskSeconds)}
	for container.next() && container.tag == bytesTag(containerIDField) {
		scanContainerID(container.nested(), &task.id)
	}
	id := container.nested()
	for id.next() {
	}
	n := &v.nodes[id.value]
	n.mu.Lock()
	defer n.mu.Unlock()
	n.tasks = append(n.tasks, task)
	v.running.Add(1)
}
