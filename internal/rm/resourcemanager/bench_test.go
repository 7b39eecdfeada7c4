package resourcemanager

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/netip"
	"runtime"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/clew-project/clew/internal/auth/users"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/hadoop/ipc"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/internal/queues/queueconf"
)

func startQuiet(b *testing.B, dataDir string, changes ...func(*Options)) (*ResourceManager, *Session) {
	site := conf.Of(props{
		"yarn.scheduler.skip.node.multiplier": "1000", queueconf.CapacityPrefix + "maximum-am-resource-percent": "1",
		queueconf.CapacityPrefix + "maximum-applications": "1000000", queueconf.CapacityPrefix + "root.default.ordering-policy": "fair",
	})
	for _, service := range []conf.RMService{conf.RMClient, conf.RMScheduler, conf.RMTracker, conf.RMAdmin, conf.RMWeb} {
		site.Set(service.Key, "127.0.0.1:0")
	}
	options := Options{Conf: site, DataDir: dataDir, Log: slog.New(slog.DiscardHandler)}
	for _, change := range changes {
		change(&options)
	}
	rm, err := Start(options)
	check(b, err)
	b.Cleanup(func() { rm.Close() })
	session, err := rm.As(users.Self(), "", netip.Addr{})
	check(b, err)
	return rm, session.(*Session)
}

func submitUnmanaged(session *Session) (ids.App, error) {
	id, _, err := session.NewApplication()
	if err != nil {
		return id, err
	}
	return id, session.Submit(&submissionContext{ApplicationId: yarnpb.NewApplicationID(id), UnmanagedAm: new(true)})
}

// BenchmarkContainer follows containers from the encoded ask to the acknowledgement, on a full cluster of 1,000 nodes
// and 1,000 applications. It leaves out the sockets, and includes the little that playing the peers takes.
func BenchmarkContainer(b *testing.B) { benchmarkContainer(b, 0) }

// BenchmarkFailure is BenchmarkContainer with every container failing, which its application keeps a record of.
func BenchmarkFailure(b *testing.B) { benchmarkContainer(b, 1) }

func benchmarkContainer(b *testing.B, exit int64) {
	const peers, slots = 1000, 128
	rm, session := startQuiet(b, "")
	active, ctx := rm.term.Load(), b.Context()
	callers, ended, round := make([]*ipc.Caller, peers), make([][]byte, peers), int32(0)
	nodeID := func(i int) *yarnpb.NodeId {
		return yarnpb.NewNodeID(ids.Node{Host: fmt.Sprint("node", i), Port: int32(i)})
	}
	for i := range peers {
		_, err := active.registerNode(ctx, nil, &yarnpb.RegisterNodeManagerRequest{NodeId: nodeID(i), Resource: yarnpb.NewResource(resource.New(slots*1024, slots), nil)})
		check(b, err)
	}
	for i := range peers {
		id, err := submitUnmanaged(session)
		check(b, err)
		callers[i] = &ipc.Caller{Token: &master{attempt: ids.Attempt{App: id, Seq: 1}}}
		_, err = active.registerMaster(ctx, callers[i], &yarnpb.RegisterApplicationMasterRequest{})
		check(b, err)
	}

	var reply []byte
	receive := func(encode ipc.Reply, err error) {
		check(b, err)
		reply, err = encode(reply[:0])
		check(b, err)
	}
	received := 0
	finish := func(container scanner) {
		var id []byte
		for container.next() && container.tag == bytesTag(containerIDField) {
			id = container.bytes
		}
		node := container.nested()
		for node.next() {
		}
		status, start := open(ended[node.value], nodeStatusContainersField)
		status = appendBytes(status, statusContainerField, id)
		status = appendInt(status, statusStateField, int64(yarnpb.ContainerState_C_COMPLETE))
		status = appendInt(status, statusExitField, exit)
		ended[node.value] = closeAt(status, start)
		received++
	}
	play := func() {
		ask := encoded(&yarnpb.AllocateRequest{ResponseId: &round, Ask: askFor(2*slots, 1024)})
		for i := range peers {
			var allocate allocateRequest
			var heartbeat heartbeatRequest
			err := allocate.UnmarshalVT(ask)
			check(b, err)
			receive(rm.allocate(ctx, callers[i], &allocate))
			check(b, split(reply, allocateReplyContainersField, finish, func([]byte) error { return nil }))

			ended[i] = append(ended[i], encoded(&yarnpb.NodeStatus{NodeId: nodeID(i), ResponseId: &round})...)
			check(b, heartbeat.UnmarshalVT(appendBytes(reply[:0], heartbeatStatusField, ended[i])))
			receive(rm.heartbeat(ctx, nil, &heartbeat))
			ended[i] = ended[i][:0]
		}
		round++
	}
	for range 4 {
		play()
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	received = 0
	start := processCPU()
	for b.Loop() {
		play()
	}
	b.ReportMetric(float64(processCPU()-start)/float64(received), "cpu-ns/container")
	runtime.GC()
	runtime.ReadMemStats(&after)
	b.ReportMetric(float64(after.TotalAlloc-before.TotalAlloc)/float64(received), "B/container")
	b.ReportMetric(float64(after.HeapAlloc)/(1<<20), "live-MB")
	b.ReportMetric(float64(received)/float64(b.N), "containers/op")
}

// BenchmarkSubmissions submits 10,000 applications from 32 callers, each acknowledged once it is on disk.
func BenchmarkSubmissions(b *testing.B) {
	for b.Loop() {
		rm, _ := startQuiet(b, b.TempDir())
		var callers errgroup.Group
		callers.SetLimit(32)
		for range 10_000 {
			callers.Go(func() error {
				_, err := submitUnmanaged(rm.term.Load().session(&ipc.Caller{User: "ann"}))
				return err
			})
		}
		check(b, cmp.Or(callers.Wait(), rm.Close()))
	}
}

func processCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
