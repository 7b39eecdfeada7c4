package resourcemanager

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/hadoop/ipc"
	"github.com/clew-project/clew/internal/hadoop/token"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

// HadoopVersion is the release whose protocols clew speaks. Nodes compare it with their minimum.
const HadoopVersion = "3.4.2"

const (
	maxHostBytes = 255
	// maxAmount keeps the sum over any number of nodes far from overflow.
	maxAmount = 1 << 44
	// killTime is allowed for a node to end a container.
	killTime = 3 * time.Second
)

// readFailurePolicy reads how nodes and masters that keep failing are held back.
func readFailurePolicy(r *conf.Reader, heartbeat time.Duration, c *cluster.Config) {
	// One heartbeat brings a node the order to stop, and the next may be the first to tell of the end.
	c.StopWaitMs = (2*heartbeat + killTime).Milliseconds()
	c.MaxSuspendedFraction = float64(r.IntIn("clew.resourcemanager.nodes.max-suspended-percent", 50, 0, 100)) / 100
	c.MaxBackOffMs = int64(r.IntIn("clew.resourcemanager.am.max-back-off-ms", 30_000, 0, math.MaxInt32))
}

// serveNodes registers ResourceTracker.
func (rm *ResourceManager) serveNodes(s *ipc.Server) {
	handle(rm, s, yarnpb.RegisterNodeManager, (*term).registerNode)
	handle(rm, s, yarnpb.UnRegisterNodeManager, (*term).unregisterNode)
	ipc.HandleBytes(
		s, yarnpb.Method[heartbeatRequest, yarnpb.NodeHeartbeatResponse](yarnpb.NodeHeartbeat), rm.heartbeat,
	)
}

func (t *term) registerNode(
	ctx context.Context, _ *ipc.Caller, request *yarnpb.RegisterNodeManagerRequest,
) (*yarnpb.RegisterNodeManagerResponse, error) {
	response := &yarnpb.RegisterNodeManagerResponse{
		NodeAction: yarnpb.NodeAction_NORMAL.Enum(), RmIdentifier: &t.startMs, RmVersion: new(HadoopVersion),
		ContainerTokenMasterKey: t.keys.container.Current().Proto(), NmTokenMasterKey: t.keys.node.Current().Proto(),
	}
	r, err := t.registration(ctx, request)
	if err == nil {
		err = t.do(func(c *cluster.Cluster) error {
			if err := c.RegisterNode(r); err != nil {
				return err
			}
			t.reportStrangers(c, r.Info.ID)
			response.AreNodeLabelsAcceptedByRM, response.DiagnosticsMessage = t.takeLabels(
				c, r.Info.ID, request.NodeLabels,
			)
			return nil
		})
	}
	if isTransient(err) {
		return nil, err
	}
	if err != nil {
		t.rm.log.Warn("refused a node", "node", request.NodeId.ID(), "cause", err)
		return &yarnpb.RegisterNodeManagerResponse{
			NodeAction:         yarnpb.NodeAction_SHUTDOWN.Enum(),
			DiagnosticsMessage: new(err.Error()),
		}, nil
	}
	if _, ok := t.rm.site.Load().nodeSizes[r.Info.ID]; ok {
		response.Resource = yarnpb.NewResource(r.Total, t.rm.settings.types)
	}
	return response, nil
}

// registration does all that can be slow: the rack, and the host lists.
func (t *term) registration(
	ctx context.Context, request *yarnpb.RegisterNodeManagerRequest,
) (*cluster.Registration, error) {
	id, site, types := request.NodeId.ID(), t.rm.site.Load(), t.rm.settings.types
	if err := checkNodeID(id); err != nil {
		return nil, err
	}
	offered, err := request.Resource.Vector(types)
	if err != nil {
		t.rm.log.Warn("a node offers a resource that is not counted", "node", id, "cause", err)
	}
	r := &cluster.Registration{
		Info: &cluster.NodeInfo{
			ID:       id,
			HTTPPort: request.GetHttpPort(),
			Version:  human.Cut(request.GetNmVersion(), maxHostBytes),
		},
		Total:  site.sizeOf(id, offered),
		Health: readHealth(request.NodeStatus.GetNodeHealthStatus()),
		Apps:   mapSlice(request.RunningApplications, (*yarnpb.ApplicationId).ID),
	}
	least := resource.New(t.rm.settings.minimum[resource.Memory], t.rm.settings.minimum[resource.VCores])
	if !least.FitsIn(r.Total) || !isAmount(r.Total) {
		return nil, fmt.Errorf("%s offers %s, and the smallest container is %s",
			id, types.Format(r.Total), types.Format(least))
	}
	for _, k := range request.ContainerStatuses {
		reported := readContainer(k, types)
		if isAmount(reported.Size) {
			r.Containers = append(r.Containers, reported)
		}
	}
	r.Info.Physical, _ = request.PhysicalResource.Vector(types)
	r.Info.Rack, err = site.racks.Rack(id.Host)
	if err != nil {
		t.rm.log.Warn("cannot find a node's rack", "node", id, "rack", r.Info.Rack, "cause", err)
	}
	r.Excluded, _, err = site.hosts.Excludes(ctx, id)
	return r, err
}

func checkNodeID(id ids.Node) error {
	_, err := ids.ParseNode(id.String())
	if err != nil || len(id.Host) > maxHostBytes || !utf8.ValidString(id.Host) {
		return fmt.Errorf("%.300q is not a host name and a port", id)
	}
	return nil
}

func isAmount(v resource.Vector) bool {
	return !slices.ContainsFunc(v[:], func(amount int64) bool { return amount < 0 || amount > maxAmount })
}

func readContainer(k *yarnpb.NMContainerStatus, types resource.Types) cluster.ReportedContainer {
	size, _ := k.Resource.Vector(types) // a type that the cluster has dropped is no longer counted
	extra := k.GetExecutionType() == yarnpb.ExecutionType_OPPORTUNISTIC
	return cluster.ReportedContainer{
		ContainerStatus: cluster.ContainerStatus{
			ID:          k.ContainerId.ID(),
			Ended:       k.GetContainerState() == yarnpb.ContainerState_C_COMPLETE,
			Exit:        k.GetContainerExitStatus(),
			Diagnostics: k.GetDiagnostics(),
			Extra:       extra,
			Evicted:     extra && k.GetContainerExitStatus() == cluster.ExitPreempted,
			Use:         readUse(k.Use),
		},
		Size:      size,
		Priority:  k.Priority.GetPriority(),
		Version:   k.GetVersion(),
		RequestID: k.GetAllocationRequestId(),
		StartMs:   k.GetCreationTime(),
	}
}

// readHealth takes a node that says nothing of its health to be well.
func readHealth(status *yarnpb.NodeHealthStatus) cluster.Health {
	return cluster.Health{
		Unhealthy: status != nil && !status.GetIsNodeHealthy(),
		Report:    status.GetHealthReport(),
		AtMs:      status.GetLastHealthReportTime(),
	}
}

func readUtilization(u *yarnpb.ResourceUtilization) cluster.Utilization {
	use := cluster.Utilization{MemoryMB: u.GetPmem(), VirtualMB: u.GetVmem()}
	cpu := u.GetCpu()
	if cpu > 0 && cpu < maxAmount { // which keeps out NaN, and the -1 that means unknown
		use.CPU = cpu
	}
	return use
}

var lendingStates = map[yarnpb.LendingState]cluster.LendingState{
	yarnpb.LendingState_LENDS:           cluster.Lends,
	yarnpb.LendingState_MEMORY_PRESSURE: cluster.MemoryPressure,
	yarnpb.LendingState_CPU_PRESSURE:    cluster.CPUPressure,
	yarnpb.LendingState_BACKING_OFF:     cluster.BackingOff,
}

// readLending takes a state that it does not know to mean that the node cannot lend.
func readLending(word *yarnpb.NodeLending) cluster.NodeLending {
	if word == nil {
		return cluster.NodeLending{}
	}
	return cluster.NodeLending{
		State:    cmp.Or(lendingStates[word.GetState()], cluster.CannotEnforce),
		Reason:   word.GetReason(),
		MemoryMB: min(max(word.GetMemoryMb(), 0), maxAmount),
		UsedMB:   min(max(word.GetUsedMb(), 0), maxAmount),
	}
}

// takeLabels applies the labels that a node reports, where the site has nodes report them.
func (t *term) takeLabels(
	c *cluster.Cluster, id ids.Node, reported *yarnpb.NodeLabels,
) (accepted *bool, complaint *string) {
	if reported == nil || !t.rm.settings.labelsEnabled || !t.rm.settings.nodesReportLabels {
		return nil, nil
	}
	label, err := onlyLabel(id, mapSlice(reported.NodeLabels, (*yarnpb.NodeLabel).GetName))
	if err == nil {
		err = c.ReportLabel(id, label)
	}
	if err != nil {
		return new(false), new(err.Error())
	}
	return new(true), nil
}

func onlyLabel(id ids.Node, labels []string) (string, error) {
	if len(labels) > 1 {
		return "", fmt.Errorf("%s was given %d labels, and a node can have one at most", id, len(labels))
	}
	return strings.TrimSpace(strings.Join(labels, "")), nil
}

func (t *term) unregisterNode(
	_ context.Context, _ *ipc.Caller, request *yarnpb.UnRegisterNodeManagerRequest,
) (*yarnpb.UnRegisterNodeManagerResponse, error) {
	return &yarnpb.UnRegisterNodeManagerResponse{}, t.do(func(c *cluster.Cluster) error {
		c.UnregisterNode(request.NodeId.ID())
		return nil
	})
}

func (rm *ResourceManager) heartbeat(_ context.Context, _ *ipc.Caller, request *heartbeatRequest) (ipc.Reply, error) {
	defer request.recycle()
	t, err := rm.active()
	if err != nil {
		return nil, err
	}
	input, rest := request.input(), &yarnpb.NodeHeartbeatResponse{}
	var reply *cluster.HeartbeatReply
	err = t.do(func(c *cluster.Cluster) error {
		reply = c.Heartbeat(input)
		if reply.Action == cluster.CarryOn {
			rest.AreNodeLabelsAcceptedByRM, rest.DiagnosticsMessage = t.takeLabels(
				c, input.Node, request.message.NodeLabels,
			)
			rest.AppCollectors = t.relayCollectors(c, request.message.RegisteringCollectors, input.Containers)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if reply.Action == cluster.CarryOn {
		rest.ContainerTokenMasterKey = keyUnlessKnown(
			t.keys.container, request.message.LastKnownContainerTokenMasterKey,
		)
		rest.NmTokenMasterKey = keyUnlessKnown(t.keys.node, request.message.LastKnownNmTokenMasterKey)
		t.renewer.Heartbeat(&request.status, request.message.GetTokenSequenceNo(), rest)
	}
	return func(b []byte) ([]byte, error) { return t.appendHeartbeatReply(b, reply, rest) }, nil
}

func (r *heartbeatRequest) input() *cluster.Heartbeat {
	return &cluster.Heartbeat{
		Refused:      readRefusals(&r.status),
		Node:         r.status.NodeId.ID(),
		ResponseID:   r.status.GetResponseId(),
		Health:       readHealth(r.status.NodeHealthStatus),
		Containers:   *r.containers,
		Digest:       cluster.Digest(*r.containers),
		ContainerUse: readUtilization(r.status.ContainersUtilization),
		NodeUse:      readUtilization(r.status.NodeUtilization),
		Lending:      readLending(r.status.Lending),
		Logs: mapSlice(
			r.message.LogAggregationReportsForApps,
			func(report *yarnpb.LogAggregationReport) cluster.LogReport {
				status := report.GetLogAggregationStatus()
				return cluster.LogReport{
					App:       report.ApplicationId.ID(),
					Succeeded: status == yarnpb.LogAggregationStatus_LOG_SUCCEEDED,
					Failed:    status == yarnpb.LogAggregationStatus_LOG_FAILED,
				}
			},
		),
	}
}

func keyUnlessKnown(ring *token.Ring, known *yarnpb.MasterKey) *yarnpb.MasterKey {
	key := newest(ring)
	if known == nil || known.GetKeyId() != key.ID {
		return key.Proto()
	}
	return nil
}

var nodeActions = [...]yarnpb.NodeAction{
	cluster.CarryOn:  yarnpb.NodeAction_NORMAL,
	cluster.Resync:   yarnpb.NodeAction_RESYNC,
	cluster.ShutDown: yarnpb.NodeAction_SHUTDOWN,
}

func (t *term) appendHeartbeatReply(
	b []byte, reply *cluster.HeartbeatReply, rest *yarnpb.NodeHeartbeatResponse,
) ([]byte, error) {
	for _, id := range reply.Stop {
		b = appendContainerID(b, heartbeatReplyCleanupField, id)
	}
	for _, id := range reply.Acknowledged {
		b = appendContainerID(b, heartbeatReplyRemoveField, id)
	}
	rest.ResponseId, rest.NodeAction = &reply.ResponseID, &nodeActions[reply.Action]
	rest.NextHeartBeatInterval = new(t.rm.settings.heartbeat.Milliseconds())
	rest.ApplicationsToCleanup = mapSlice(reply.EndedApps, yarnpb.NewApplicationID)
	rest.ContainersToUpdate = mapSlice(
		reply.Resizes, func(r cluster.Resize) *yarnpb.Container { return t.signer(r.App).container(&r.Container) },
	)
	for _, p := range reply.Promotions {
		rest.ContainersToUpdate = append(rest.ContainersToUpdate, t.signer(p.App).container(&p.Container))
	}
	rest.ContainersToSignal = mapSlice(reply.Signals, func(s cluster.Signal) *yarnpb.SignalContainerRequest {
		return &yarnpb.SignalContainerRequest{
			ContainerId: yarnpb.NewContainerID(s.Container),
			Command:     new(yarnpb.SignalContainerCommand(s.Command)),
		}
	})
	if reply.Message != "" {
		rest.DiagnosticsMessage = &reply.Message
	}
	if reply.Total != nil {
		rest.Resource = yarnpb.NewResource(*reply.Total, t.rm.settings.types)
	}
	return ipc.AppendMessage(b, rest)
}
