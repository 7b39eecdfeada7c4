package nodemanager

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/internal/node/cgroup"
	"github.com/clew-project/clew/internal/node/launch"
	"github.com/clew-project/clew/internal/node/localize"
)

// ending is how a container ended, or is being made to.
type ending struct {
	Status      int32  `json:"status"`
	Diagnostics string `json:"diagnostics,omitempty"`
}

func (e ending) isEviction() bool { return e.Status == cluster.ExitPreempted }

// Error lets an ending be the cause of a container's context.
func (e ending) Error() string { return e.Diagnostics }

type container struct {
	id     ids.Container
	app    *application
	ctx    context.Context // ends with an ending when the container is to be killed, or when the node stops watching
	cancel context.CancelCauseFunc
	ended  chan struct{}

	process atomic.Pointer[launch.Process] // while it runs
	polled  atomic.Bool                    // no cgroup enforces its memory

	limiting sync.Mutex // orders the changes to its cgroup
	cgroup   atomic.Pointer[cgroup.Group]
	rescore  atomic.Bool // it was promoted, perhaps while its first process was being born with a raised OOM score

	meter meter

	// These belong to the container's goroutine.
	leases []*localize.Lease
	where  placement

	// These are guarded by containers.mu.
	grant        *yarnpb.ContainerTokenIdentifier
	size         resource.Vector
	admitted     bool
	outside      bool // an earlier NodeManager launched it, and not in the cgroup that holds this one's containers
	evicted      bool
	end          *ending
	reported     bool // the ResourceManager has heard of the end
	acknowledged bool // and has said that the master has too
}

// isMaster needs containers.mu.
func (c *container) isMaster() bool { return grantsMaster(c.grant) }

func grantsMaster(grant *yarnpb.ContainerTokenIdentifier) bool {
	return grant.ContainerType != nil && *grant.ContainerType == yarnpb.ContainerType_APPLICATION_MASTER
}

// placement is what a container was given on this node.
type placement struct {
	WorkDir string          `json:"workDir"`
	LogDir  string          `json:"logDir"`
	Copies  []localize.Copy `json:"copies,omitempty"`
	GPUs    []int           `json:"gpus,omitempty"`
	Cgroup  *cgroup.Group   `json:"cgroup,omitempty"`
}

// containerRecord is a container's journal, and also each addition to it. The helper adds fields of its own.
type containerRecord struct {
	Grant     []byte     `json:"grant,omitempty"`
	Context   []byte     `json:"context,omitempty"`
	Placement *placement `json:"placement,omitempty"`
	Promoted  bool       `json:"promoted,omitempty"`
	Use       *use       `json:"use,omitempty"` // at its launch and at its end
	Killed    *ending    `json:"killed,omitempty"`
	End       *ending    `json:"end,omitempty"`
}

// state returns the container's state in Hadoop's words. The caller holds containers.mu.
func (c *container) state() string {
	switch {
	case c.end != nil:
		return "DONE"
	case c.ctx.Err() != nil:
		return "KILLING"
	case c.process.Load() != nil:
		return "RUNNING"
	case c.admitted:
		return "SCHEDULED"
	}
	return "LOCALIZING"
}

// outcome returns the container's end, or what stands for it meanwhile. The caller holds containers.mu.
func (c *container) outcome() (yarnpb.ContainerState, *ending) {
	if c.end == nil {
		return yarnpb.ContainerState_C_RUNNING, &ending{Status: cluster.ExitUnset}
	}
	return yarnpb.ContainerState_C_COMPLETE, c.end
}

// status is for a heartbeat or a master. The caller holds containers.mu.
func (c *container) status() *yarnpb.ContainerStatus {
	state, end := c.outcome()
	subState := yarnpb.ContainerSubState_CSS_SCHEDULED
	if c.end != nil {
		subState = yarnpb.ContainerSubState_CSS_DONE
	} else if c.process.Load() != nil {
		subState = yarnpb.ContainerSubState_CSS_RUNNING
	}
	status := &yarnpb.ContainerStatus{
		ContainerId: c.grant.ContainerId, State: &state, ContainerSubState: &subState,
		Diagnostics: &end.Diagnostics, ExitStatus: &end.Status,
		Capability: c.grant.Resource, ExecutionType: c.grant.GetExecutionType().Enum(),
		Use: c.meter.read().message(),
	}
	if end.isEviction() {
		status.Evicted = new(true)
	}
	return status
}

// report is for a registration, from which a restarted ResourceManager rebuilds the allocation. The caller holds
// containers.mu.
func (c *container) report() *yarnpb.NMContainerStatus {
	state, end := c.outcome()
	g := c.grant
	return &yarnpb.NMContainerStatus{
		ContainerId: g.ContainerId, ContainerState: &state,
		Diagnostics: &end.Diagnostics, ContainerExitStatus: &end.Status,
		Resource: g.Resource, Priority: g.Priority, CreationTime: g.CreationTime,
		NodeLabelExpression: g.NodeLabelExpression, Version: g.Version, ExecutionType: g.GetExecutionType().Enum(),
		AllocationRequestId: g.AllocationRequestId, AllocationTags: g.AllocationTags,
		Use: c.meter.read().message(),
	}
}
