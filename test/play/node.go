//go:build linux

package play

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/hadoop/ipc"
	"github.com/clew-project/clew/internal/hadoop/token"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/test/rig"
)

const (
	nodePort            = 8041
	exitPreempted       = -102
	exitStoppedByMaster = -105
	exitStoppedByRM     = -106
)

// NodeID returns the id of the played node of that index. Each has a loopback address of its own.
func NodeID(index int) ids.Node {
	return ids.Node{Host: fmt.Sprintf("127.1.%d.%d", index/250, index%250+1), Port: nodePort}
}

// A Node is a played NodeManager. It runs no process: a container runs until it is finished or stopped.
type Node struct {
	ID ids.Node

	stage        *Stage
	tracker      *ipc.Client
	responseID   int32
	containerKey *yarnpb.MasterKey
	nmKey        *yarnpb.MasterKey
	scratch      []byte

	mu       sync.Mutex
	lending  *yarnpb.NodeLending
	statuses map[ids.Container]*yarnpb.ContainerStatus // for the next heartbeat
	finished []byte                                    // more of them, encoded
}

// AddNode registers a node, which may report a label of its own.
func (s *Stage) AddNode(ctx context.Context, id ids.Node, size *yarnpb.Resource, label ...*yarnpb.NodeLabel) (*Node, error) {
	n := &Node{ID: id, stage: s, tracker: s.connect(s.addr.Tracker, rig.User(), nil), statuses: map[ids.Container]*yarnpb.ContainerStatus{}}
	response, err := ipc.Call(ctx, n.tracker, yarnpb.RegisterNodeManager, &yarnpb.RegisterNodeManagerRequest{
		NodeId: yarnpb.NewNodeID(id), HttpPort: new(id.Port + 1), Resource: size, NmVersion: new(rig.HadoopVersion), NodeStatus: n.status(),
		NodeLabels: &yarnpb.NodeLabels{NodeLabels: label},
	})
	if err != nil {
		return nil, err
	}
	n.containerKey, n.nmKey = response.GetContainerTokenMasterKey(), response.GetNmTokenMasterKey()
	return n, n.obey(response.GetNodeAction(), response.GetDiagnosticsMessage())
}

func (n *Node) obey(action yarnpb.NodeAction, diagnostics string) error {
	if action != yarnpb.NodeAction_NORMAL {
		return fmt.Errorf("node %v was told to %v: %s", n.ID, action, diagnostics)
	}
	return nil
}

// utilization is what every played node claims to use.
var utilization = &yarnpb.ResourceUtilization{Pmem: new(int32(512)), Vmem: new(int32(1024)), Cpu: new(float32(0.5))}

func (n *Node) status() *yarnpb.NodeStatus {
	return &yarnpb.NodeStatus{
		NodeId: yarnpb.NewNodeID(n.ID), ResponseId: new(n.responseID),
		ContainersUtilization: utilization, NodeUtilization: utilization,
		NodeHealthStatus: &yarnpb.NodeHealthStatus{IsNodeHealthy: new(true), HealthReport: new(""), LastHealthReportTime: new(int64(0))},
	}
}

func (n *Node) heartbeatRequest(status *yarnpb.NodeStatus) *yarnpb.NodeHeartbeatRequest {
	return &yarnpb.NodeHeartbeatRequest{NodeStatus: status, LastKnownContainerTokenMasterKey: n.containerKey, LastKnownNmTokenMasterKey: n.nmKey}
}

// Heartbeat reports the running containers, and once each those that have finished. A running container that the
// ResourceManager wants stopped is reported as finished by the next heartbeat.
func (n *Node) Heartbeat(ctx context.Context) (*yarnpb.NodeHeartbeatResponse, error) {
	status := n.status()
	status.ContainersStatuses = n.takeStatuses()
	n.mu.Lock()
	status.Lending = n.lending
	n.mu.Unlock()
	response, err := ipc.Call(ctx, n.tracker, yarnpb.NodeHeartbeat, n.heartbeatRequest(status))
	if err != nil {
		return nil, err
	}
	n.responseID = response.GetResponseId()
	n.stop(response.GetContainersToCleanup(), exitStoppedByRM)
	return response, n.obey(response.GetNodeAction(), response.GetDiagnosticsMessage())
}

// HeartbeatUntil sends heartbeats until done holds.
func (n *Node) HeartbeatUntil(ctx context.Context, what string, done func() bool) error {
	return until(ctx, what, func() (bool, error) {
		_, err := n.Heartbeat(ctx)
		return err == nil && done(), err
	})
}

func (n *Node) takeStatuses() (statuses []*yarnpb.ContainerStatus) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, id := range slices.SortedFunc(maps.Keys(n.statuses), ids.Container.Compare) {
		statuses = append(statuses, n.statuses[id])
		if n.statuses[id].GetState() == yarnpb.ContainerState_C_COMPLETE {
			delete(n.statuses, id)
		}
	}
	return statuses
}

// Run marks a container as running, as though its ApplicationMaster had started it. It may be called concurrently.
func (n *Node) Run(id ids.Container) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.statuses[id] = &yarnpb.ContainerStatus{ContainerId: yarnpb.NewContainerID(id), State: yarnpb.ContainerState_C_RUNNING.Enum()}
}

// Use returns the use of a container that has had half of its peak, and half a core, for so long.
func Use(peakMB, ms int64) *yarnpb.ContainerUse {
	return &yarnpb.ContainerUse{
		MemoryMb: new(peakMB / 2), PeakMemoryMb: &peakMB, MemoryMbSeconds: new(peakMB / 2 * ms / 1000),
		CpuMs: new(ms / 2), MeasuredMs: &ms,
	}
}

// Measure is Run, for a node that reports the container's use as clew's do.
func (n *Node) Measure(id ids.Container, use *yarnpb.ContainerUse) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.statuses[id] = &yarnpb.ContainerStatus{
		ContainerId: yarnpb.NewContainerID(id), State: yarnpb.ContainerState_C_RUNNING.Enum(), Use: use,
	}
}

// Offer sets what each Heartbeat says about lending. It may be called concurrently.
func (n *Node) Offer(lending *yarnpb.NodeLending) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lending = lending
}

// Evict ends an extra container as a node that is short of memory does.
func (n *Node) Evict(id ids.Container) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.statuses[id] = completion(yarnpb.NewContainerID(id), exitPreempted)
	n.statuses[id].Evicted = new(true)
}

// Finish ends a container, for the next heartbeat to report. It may be called concurrently.
func (n *Node) Finish(id ids.Container, exitStatus int32) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.statuses[id] = completion(yarnpb.NewContainerID(id), exitStatus)
}

func (n *Node) stop(containers []*yarnpb.ContainerId, exitStatus int32) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, id := range containers {
		if status := n.statuses[id.ID()]; status != nil && status.GetState() == yarnpb.ContainerState_C_RUNNING {
			n.statuses[id.ID()] = completion(id, exitStatus)
		}
	}
}

func completion(id *yarnpb.ContainerId, exitStatus int32) *yarnpb.ContainerStatus {
	return &yarnpb.ContainerStatus{ContainerId: id, State: yarnpb.ContainerState_C_COMPLETE.Enum(), Diagnostics: new(""), ExitStatus: &exitStatus}
}

// Unregister takes the node out of the cluster.
func (n *Node) Unregister(ctx context.Context) error {
	_, err := ipc.Call(ctx, n.tracker, yarnpb.UnRegisterNodeManager, &yarnpb.UnRegisterNodeManagerRequest{NodeId: yarnpb.NewNodeID(n.ID)})
	return err
}

// Serve makes the node accept ApplicationMasters from the ResourceManager, until the stage is closed. Only managed
// ApplicationMasters need it.
func (n *Node) Serve() error {
	key := token.KeyFromProto(n.nmKey)
	listener, err := net.Listen("tcp", n.ID.String())
	if err != nil {
		return err
	}
	server := ipc.NewServer(ipc.ServerConfig{
		Log: slog.New(slog.DiscardHandler),
		Tokens: func(identifier []byte) (ipc.Caller, []byte, error) {
			return ipc.Caller{User: rig.User()}, key.AppendPassword(nil, identifier), nil
		},
	})
	ipc.Handle(server, yarnpb.StartContainers, n.startContainers)
	ipc.Handle(server, yarnpb.StopContainers, n.stopContainers)
	n.stage.onClose(func() {
		server.Close()
		listener.Close()
	})
	go func() { _ = server.Serve(listener) }() // It ends with the listener.
	return nil
}

func (n *Node) startContainers(_ context.Context, _ *ipc.Caller, request *yarnpb.StartContainersRequest) (*yarnpb.StartContainersResponse, error) {
	response := &yarnpb.StartContainersResponse{}
	for _, start := range request.GetStartContainerRequest() {
		var identifier yarnpb.ContainerTokenIdentifier
		if err := identifier.UnmarshalVT(start.GetContainerToken().GetIdentifier()); err != nil {
			return nil, err
		}
		credentials, err := token.ParseCredentials(start.GetContainerLaunchContext().GetTokens())
		if err != nil {
			return nil, err
		}
		id := identifier.GetContainerId().ID()
		n.Run(id)
		n.stage.mu.Lock()
		n.stage.launches[id.Attempt.App] = Launch{id, n, credentials.OfKind(token.KindAMRM)}
		n.stage.mu.Unlock()
		response.SucceededRequests = append(response.SucceededRequests, identifier.GetContainerId())
	}
	return response, nil
}

func (n *Node) stopContainers(_ context.Context, _ *ipc.Caller, request *yarnpb.StopContainersRequest) (*yarnpb.StopContainersResponse, error) {
	n.stop(request.GetContainerId(), exitStoppedByMaster)
	return &yarnpb.StopContainersResponse{SucceededRequests: request.GetContainerId()}, nil
}
