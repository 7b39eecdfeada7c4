package nodemanager

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/clew-project/clew/internal/base/wait"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/hadoop/ipc"
	"github.com/clew-project/clew/internal/hadoop/token"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/internal/node/collector"
	"github.com/clew-project/clew/internal/node/health"
)

const (
	// protocolVersion is the Hadoop release whose NodeManager this one stands in for. A ResourceManager may demand a
	// minimum.
	protocolVersion = "3.4.2"
	trackerTimeout  = 10 * time.Second
	firstRetryPause = 10 * time.Millisecond
	complaintPause  = time.Minute
)

// tracker is the node's side of ResourceTracker.
type tracker struct {
	*common
	state      *nodeState
	apps       *applications
	containers *containers
	aggregator *aggregator
	cleaner    *appCleaner
	runner     *runner
	monitor    *monitor
	lender     *lender
	collector  *collector.Service // or nil

	client     *ipc.Client
	ctx        context.Context
	cancel     func()
	registered chan struct{} // closed when member is set
	done       chan struct{}

	// These belong to the goroutine of run, and can be read once done is closed.
	member        bool // a ResourceManager has accepted this run of the node
	dismissed     bool
	refusal       error
	responseID    int32
	tokenSequence int64
	sentPartition *string
}

// connect prepares the tracker to run. It returns the client, which dials with its first call.
func (t *tracker) connect() io.Closer {
	t.registered, t.done = make(chan struct{}), make(chan struct{})
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.client = t.security.RPCClient(ipc.ClientConfig{Addresses: t.trackers, Timeout: trackerTimeout})
	return t.client
}

func (t *tracker) stop() {
	t.cancel()
	<-t.done
}

func (t *tracker) run() {
	defer close(t.done)
	for {
		answered := t.persist("register", t.register)
		if !answered || t.dismissed {
			return
		}
		again := t.beat()
		if !again {
			return
		}
		t.Log.Info("the ResourceManager asks for a new registration")
	}
}

// persist repeats a call until it works, however long that takes. It returns false if the node stops first.
func (t *tracker) persist(what string, call func() error) bool {
	var complained time.Time
	for pause := firstRetryPause; ; pause = min(2*pause, t.maxRetryPause) {
		err := call()
		if err == nil || t.ctx.Err() != nil {
			return err == nil
		}
		if time.Since(complained) > complaintPause {
			complained = time.Now()
			t.Log.Warn("cannot reach the ResourceManager; trying on", "to", what, "addresses", t.trackers, "error", err)
		}
		if !wait.Sleep(t.ctx, pause/2+rand.N(pause/2+1)) {
			return false
		}
	}
}

func (t *tracker) register() error {
	t.state.registering.Lock()
	defer t.state.registering.Unlock()
	request := t.registration()
	response, err := ipc.Call(t.ctx, t.client, yarnpb.RegisterNodeManager, request)
	switch {
	case t.ctx.Err() != nil || ipc.Transient(err):
		return err
	case err != nil:
		t.dismissed = true
		t.refusal = fmt.Errorf("the ResourceManager refused %s: %w", t.id, err)
		return nil
	case response.GetNodeAction() == yarnpb.NodeAction_SHUTDOWN:
		t.dismissed = true
		t.refusal = fmt.Errorf("the ResourceManager refused %s: %s", t.id, response.GetDiagnosticsMessage())
		return nil
	}
	t.responseID, t.tokenSequence = 0, 0
	if t.collector != nil {
		t.collector.AnnounceAgain()
	}
	t.state.stored.RMIdentifier = response.GetRmIdentifier()
	t.state.installKeys(response.ContainerTokenMasterKey, response.NmTokenMasterKey)
	t.containers.setCapacity(response.Resource)
	t.checkLabels(request.NodeLabels, response.GetAreNodeLabelsAcceptedByRM(), response.GetDiagnosticsMessage())
	t.Log.Info("registered with the ResourceManager", "containers", len(request.ContainerStatuses))
	if !t.member {
		t.member = true
		close(t.registered)
	}
	return nil
}

func (t *tracker) registration() *yarnpb.RegisterNodeManagerRequest {
	t.sentPartition = nil
	report := t.containers.reportForRegistration()
	request := &yarnpb.RegisterNodeManagerRequest{
		NodeId:            yarnpb.NewNodeID(t.id),
		HttpPort:          new(int32(t.httpPort)),
		NmVersion:         new(protocolVersion),
		NodeLabels:        t.changedLabels(),
		Resource:          yarnpb.NewResource(report.capacity, t.types),
		PhysicalResource:  yarnpb.NewResource(t.physical, t.types),
		NodeStatus:        t.nodeStatus(0, report.health),
		ContainerStatuses: report.statuses,
	}
	for _, app := range t.apps.all() {
		if !app.finished() {
			request.RunningApplications = append(request.RunningApplications, yarnpb.NewApplicationID(app.id))
		}
	}
	return request
}

// changedLabels returns nil unless there is news.
func (t *tracker) changedLabels() *yarnpb.NodeLabels {
	partition := t.labels.Partition()
	if partition == nil || t.sentPartition != nil && *t.sentPartition == *partition {
		return nil
	}
	t.sentPartition = partition
	if *partition == "" {
		return &yarnpb.NodeLabels{}
	}
	return &yarnpb.NodeLabels{NodeLabels: []*yarnpb.NodeLabel{{Name: partition}}}
}

func (t *tracker) checkLabels(sent *yarnpb.NodeLabels, accepted bool, diagnostics string) {
	if sent != nil && !accepted {
		t.Log.Warn("the ResourceManager did not take the node's label", "why", diagnostics)
	}
}

// beat sends heartbeats. It returns true when the node must register again.
func (t *tracker) beat() bool {
	for {
		request, ended := t.heartbeat()
		var response *yarnpb.NodeHeartbeatResponse
		// A ResourceManager answers a repeated id from its cache, without a look at the request. So a retry says
		// nothing new.
		answered := t.persist("heartbeat", func() (err error) {
			response, err = ipc.Call(t.ctx, t.client, yarnpb.NodeHeartbeat, request)
			return err
		})
		if !answered {
			return false
		}
		switch response.GetNodeAction() {
		case yarnpb.NodeAction_RESYNC:
			t.aggregator.putBack(request.LogAggregationReportsForApps)
			return true
		case yarnpb.NodeAction_SHUTDOWN:
			t.Log.Warn("the ResourceManager has told the node to shut down", "why", response.GetDiagnosticsMessage())
			t.dismissed = true
			return false
		}
		t.checkLabels(request.NodeLabels, response.GetAreNodeLabelsAcceptedByRM(), response.GetDiagnosticsMessage())
		t.responseID, t.tokenSequence = response.GetResponseId(), response.GetTokenSequenceNo()
		t.containers.markHeard(ended, response.ContainersToBeRemovedFromNm)
		if t.collector != nil {
			t.collector.Heard(request.RegisteringCollectors, response.AppCollectors)
		}
		t.obey(response)
		interval := time.Duration(response.GetNextHeartBeatInterval()) * time.Millisecond
		if interval <= 0 {
			interval = time.Second
		}
		select {
		case <-t.ctx.Done():
			return false
		case <-t.urgent:
		case <-time.After(interval):
		}
	}
}

// heartbeat returns the next request, and the containers whose ends it tells of.
func (t *tracker) heartbeat() (request *yarnpb.NodeHeartbeatRequest, ended []*container) {
	report := t.containers.reportForHeartbeat()
	uploads, keepAlive := t.aggregator.takeReports()
	status := t.nodeStatus(t.responseID, report.health)
	status.ContainersStatuses = report.statuses
	status.IncreasedContainers = report.increased
	status.KeepAliveApplications = keepAlive
	for _, refusal := range report.refusals {
		status.AddRefusal(refusal)
	}
	request = &yarnpb.NodeHeartbeatRequest{
		NodeStatus:                       status,
		NodeLabels:                       t.changedLabels(),
		TokenSequenceNo:                  new(t.tokenSequence),
		LogAggregationReportsForApps:     uploads,
		LastKnownContainerTokenMasterKey: keyName(t.state.containerKeys.Current()),
		LastKnownNmTokenMasterKey:        keyName(t.state.nmKeys.Current()),
	}
	if t.collector != nil {
		request.RegisteringCollectors = t.collector.Unheard()
	}
	return request, report.ended
}

// keyName leaves out the secret, which the ResourceManager does not look at.
func keyName(key *token.Key) *yarnpb.MasterKey {
	if key == nil {
		return &yarnpb.MasterKey{}
	}
	return &yarnpb.MasterKey{KeyId: &key.ID}
}

// nodeStatus has all but the containers.
func (t *tracker) nodeStatus(responseID int32, status health.Status) *yarnpb.NodeStatus {
	usage := t.monitor.latest()
	return &yarnpb.NodeStatus{
		NodeId:                yarnpb.NewNodeID(t.id),
		ResponseId:            &responseID,
		ContainersUtilization: usage.containers,
		NodeUtilization:       usage.node,
		Lending:               t.lender.currentWord(),
		NodeHealthStatus: &yarnpb.NodeHealthStatus{
			IsNodeHealthy:        &status.Healthy,
			HealthReport:         &status.Report,
			LastHealthReportTime: new(status.Checked.UnixMilli()),
		},
	}
}

func (t *tracker) obey(response *yarnpb.NodeHeartbeatResponse) {
	if response.ContainerTokenMasterKey != nil || response.NmTokenMasterKey != nil {
		t.state.registering.Lock()
		t.state.installKeys(response.ContainerTokenMasterKey, response.NmTokenMasterKey)
		t.state.registering.Unlock()
	}
	t.containers.setCapacity(response.Resource)
	for _, id := range response.ContainersToCleanup {
		c := t.containers.find(id.ID())
		if c != nil {
			t.containers.kill(c, ending{cluster.ExitKilledByRM, "Container killed by the ResourceManager."})
		}
	}
	for _, update := range slices.Concat(response.ContainersToDecrease, response.ContainersToUpdate) {
		grant, err := t.state.openGrant(update.ContainerToken)
		if err == nil {
			err = t.runner.update(grant, update.ContainerToken.Identifier)
		}
		t.warnIf(err, "cannot resize or promote a container", "container", update.Id.ID())
	}
	for _, request := range response.ContainersToSignal {
		c := t.containers.find(request.ContainerId.ID())
		if c != nil {
			t.warnIf(t.runner.signal(c, request.GetCommand()), "cannot signal a container", "container", c.id)
		}
	}
	t.obeyForApps(response)
	t.containers.forgetHeard()
}

func (t *tracker) obeyForApps(response *yarnpb.NodeHeartbeatResponse) {
	t.apps.takeSystemTokens(response.SystemCredentialsForApps)
	for _, id := range response.ApplicationsToCleanup {
		app := t.apps.find(id.ID())
		if app != nil {
			t.cleaner.finish(app)
		}
	}
}

// unregister lets the ResourceManager replace the node's containers now, and not when it has expired.
func (t *tracker) unregister() {
	if !t.member || t.dismissed {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), unregisterTimeout)
	defer cancel()
	request := &yarnpb.UnRegisterNodeManagerRequest{NodeId: yarnpb.NewNodeID(t.id)}
	_, err := ipc.Call(ctx, t.client, yarnpb.UnRegisterNodeManager, request)
	t.warnIf(err, "cannot tell the ResourceManager that the node is leaving")
}
