package resourcemanager

import (
	"bytes"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/hadoop/token"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

func TestHandWrittenMessagesMatchTheGeneratedCode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringN(0, -1, 300)
		logs := &yarnpb.LogAggregationContext{IncludePattern: new(text.Draw(t, "pattern"))}
		app := &cluster.Submission{ID: rapid.Make[ids.App]().Draw(t, "app"), User: text.Draw(t, "user")}
		node := &cluster.NodeInfo{ID: ids.Node{Host: text.Draw(t, "host"), Port: 8041}, HTTPPort: 8042}
		k := cluster.Container{
			Seq: rapid.Int64().Draw(t, "seq"), Attempt: rapid.Int32().Draw(t, "attempt"), Priority: rapid.Int32().Draw(t, "priority"),
			RequestID: rapid.Int64().Draw(t, "request"), StartMs: 5, Size: &resource.Vector{rapid.Int64().Draw(t, "memory"), 2, 3}, Node: node, Version: 4,
		}
		s := &signer{app: app, types: append(resource.DefaultTypes(), resource.Type{Name: "gpu"}), containerKey: token.NewKey(-7), nodeKey: token.NewKey(8), startMs: 9, expiryMs: 10}
		s.logContext = newAppData(&submissionContext{LogAggregationContext: logs}).logContext

		id, size, address := k.ID(app.ID), yarnpb.NewResource(*k.Size, s.types), node.ID.String()
		want := encoded(&yarnpb.AllocateResponse{
			AllocatedContainers: []*yarnpb.Container{{
				Id: yarnpb.NewContainerID(id), NodeId: yarnpb.NewNodeID(node.ID), NodeHttpAddress: new(node.ID.Host + ":8042"), Resource: size,
				Priority: yarnpb.NewPriority(k.Priority), AllocationRequestId: &k.RequestID, Version: &k.Version,
				ContainerToken: s.containerKey.Sign(token.KindContainer, address, &yarnpb.ContainerTokenIdentifier{
					ContainerId: yarnpb.NewContainerID(id), NmHostAddr: &address, AppSubmitter: &app.User, Resource: size, ExpiryTimeStamp: &s.expiryMs,
					MasterKeyId: &s.containerKey.ID, RmIdentifier: &s.startMs, Priority: yarnpb.NewPriority(k.Priority), CreationTime: &k.StartMs,
					LogAggregationContext: logs, ContainerType: yarnpb.ContainerType_TASK.Enum(), Version: &k.Version, AllocationRequestId: &k.RequestID,
				}),
			}},
			CompletedContainerStatuses: []*yarnpb.ContainerStatus{exited(id, -100)},
			NmTokens: []*yarnpb.NMToken{{NodeId: yarnpb.NewNodeID(node.ID), Token: s.nodeKey.Sign(token.KindNM, address, &yarnpb.NMTokenIdentifier{
				AppAttemptId: yarnpb.NewAttemptID(id.Attempt), NodeId: yarnpb.NewNodeID(node.ID), AppSubmitter: &app.User, KeyId: &s.nodeKey.ID,
			})}},
		})
		got := s.appendContainer(nil, allocateReplyContainersField, &k)
		got = appendCompletion(got, allocateReplyCompletedField, app.ID, &cluster.Completion{Seq: k.Seq, Attempt: k.Attempt, Exit: -100, Diagnostics: "gone"})
		got = s.appendNodeToken(got, allocateReplyNMTokensField, id.Attempt, node)
		if !bytes.Equal(got, want) {
			t.Fatalf("got\n%x, want\n%x", got, want)
		}
	})
}

// FuzzScanners holds the scanning decoders to the generated ones, wherever both accept the input.
func FuzzScanners(f *testing.F) {
	id := ids.Container{Attempt: ids.Attempt{App: ids.App{ClusterMs: 1 << 41, Seq: 300}, Seq: 2}, Seq: 3<<ids.EpochShift + 4}
	f.Add(encoded(&yarnpb.AllocateRequest{Ask: askFor(1, 512), Release: []*yarnpb.ContainerId{yarnpb.NewContainerID(id), {}}, ResponseId: new(int32(3)), Progress: new(float32(0.5))}))
	f.Add(encoded(&yarnpb.NodeHeartbeatRequest{LastKnownNmTokenMasterKey: token.NewKey(1).Proto(), NodeStatus: &yarnpb.NodeStatus{
		NodeId: yarnpb.NewNodeID(ids.Node{Host: "h", Port: 1}), NodeHealthStatus: &yarnpb.NodeHealthStatus{IsNodeHealthy: new(true)},
		ContainersStatuses: []*yarnpb.ContainerStatus{exited(id, -104), {ContainerId: yarnpb.NewContainerID(id), Capability: size(1)}},
	}}))
	f.Add(heartbeatWith(&yarnpb.ContainerUse{PeakMemoryMb: new(int64(7)), CpuMs: new(int64(9))}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var allocate allocateRequest
		var heartbeat heartbeatRequest
		wantAllocate, wantHeartbeat := &yarnpb.AllocateRequest{}, &yarnpb.NodeHeartbeatRequest{}
		if allocate.UnmarshalVT(data) == nil && proto.Unmarshal(data, wantAllocate) == nil {
			equal(t, allocate.releases, mapSlice(wantAllocate.Release, (*yarnpb.ContainerId).ID))
			equal(t, []int{int(allocate.message.GetResponseId()), len(allocate.message.Ask)}, []int{int(wantAllocate.GetResponseId()), len(wantAllocate.Ask)})
		}
		if heartbeat.UnmarshalVT(data) == nil && proto.Unmarshal(data, wantHeartbeat) == nil {
			input, status := heartbeat.input(), wantHeartbeat.NodeStatus
			equal(t, input.Node, status.GetNodeId().ID())
			equal(t, input.Health, readHealth(status.GetNodeHealthStatus()))
			equal(t, len(input.Containers), len(status.GetContainersStatuses()))
			for i, k := range status.GetContainersStatuses() {
				equal(t, input.Containers[i].ID, k.ContainerId.ID())
				equal(t, input.Containers[i].Exit, k.GetExitStatus())
			}
		}
	})
}

func heartbeatWith(use *yarnpb.ContainerUse) []byte {
	status := &yarnpb.NodeStatus{ContainersStatuses: []*yarnpb.ContainerStatus{{Use: use}}}
	return encoded(&yarnpb.NodeHeartbeatRequest{NodeStatus: status})
}

func TestUseIsReadUnlessItIsAbsurd(t *testing.T) {
	use := &yarnpb.ContainerUse{
		MemoryMb: new(int64(1)), PeakMemoryMb: new(int64(2)), MemoryMbSeconds: new(int64(3 << 40)),
		CpuMs: new(int64(4)), MeasuredMs: new(int64(5)),
	}
	read := func() cluster.Use {
		var request heartbeatRequest
		if err := request.UnmarshalVT(heartbeatWith(use)); err != nil {
			t.Fatal(err)
		}
		equal(t, readUse(use), request.input().Containers[0].Use)
		return readUse(use)
	}
	equal(t, read(), cluster.Use{MemoryMB: 1, PeakMB: 2, MBSeconds: 3 << 40, CPUMs: 4, MeasuredMs: 5})
	*use.PeakMemoryMb = 1<<32 + 2
	equal(t, read(), cluster.Use{})
	*use.PeakMemoryMb, *use.CpuMs = 2, -1
	equal(t, read(), cluster.Use{})
}
