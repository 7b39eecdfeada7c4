package resourcemanager

import (
	"testing"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/rm/store/storetest"
)

// idleNode is a node of 8 GB that lends, and whose containers of 1 GB have long used 100 MB.
type idleNode struct {
	*testNode
	grants map[ids.Container]*yarnpb.ContainerTokenIdentifier
}

func peakOf(mb int64) *yarnpb.ContainerUse {
	return &yarnpb.ContainerUse{MemoryMb: &mb, PeakMemoryMb: &mb, MeasuredMs: new(int64(600_000))}
}

// take checks a container's token, and runs the container as the token says.
func (n *idleNode) take(k *yarnpb.Container) {
	grant, err := n.containerKeys.OpenContainerToken(k.ContainerToken)
	check(n.t, err)
	n.grants[k.Id.ID()] = grant
}

func (n *idleNode) ofType(wanted yarnpb.ExecutionType) (list []ids.Container) {
	for id, grant := range n.grants {
		if grant.GetExecutionType() == wanted && grant.GetContainerType() != yarnpb.ContainerType_APPLICATION_MASTER {
			list = append(list, id)
		}
	}
	return list
}

func (n *idleNode) extras() []ids.Container { return n.ofType(yarnpb.ExecutionType_OPPORTUNISTIC) }

func (n *idleNode) offer() {
	status := &yarnpb.NodeStatus{NodeId: yarnpb.NewNodeID(n.id), ResponseId: &n.responseID}
	status.Lending = &yarnpb.NodeLending{
		State: yarnpb.LendingState_LENDS.Enum(), MemoryMb: new(int64(8192)), UsedMb: new(100 * int64(len(n.grants))),
	}
	for id, grant := range n.grants {
		status.ContainersStatuses = append(status.ContainersStatuses, &yarnpb.ContainerStatus{
			ContainerId: yarnpb.NewContainerID(id), State: yarnpb.ContainerState_C_RUNNING.Enum(),
			ExecutionType: grant.ExecutionType, Use: peakOf(100),
		})
	}
	response := must(n.t, n.tracker(), yarnpb.NodeHeartbeat, &yarnpb.NodeHeartbeatRequest{NodeStatus: status})
	n.responseID = response.GetResponseId()
	n.install(response.ContainerTokenMasterKey, response.NmTokenMasterKey)
	equal(n.t, len(response.ContainersToCleanup), 0)
	for _, k := range response.ContainersToUpdate {
		n.take(k)
	}
}

// rejoin registers with another ResourceManager. The containers that have an exit code ended while none led.
func (n *idleNode) rejoin(s *stand, exits map[ids.Container]int32, endedUse *yarnpb.ContainerUse) {
	request := &yarnpb.RegisterNodeManagerRequest{
		NodeId: yarnpb.NewNodeID(n.id), HttpPort: new(int32(8042)),
		Resource: yarnpb.NewResource(resource.New(8192, 8), nil),
	}
	for id, grant := range n.grants {
		status := &yarnpb.NMContainerStatus{
			ContainerId: yarnpb.NewContainerID(id), ContainerState: yarnpb.ContainerState_C_RUNNING.Enum(),
			Resource: size(1024), Priority: grant.Priority, ExecutionType: grant.ExecutionType, Use: peakOf(100),
		}
		exit, ended := exits[id]
		if ended {
			status.ContainerState, status.ContainerExitStatus = yarnpb.ContainerState_C_COMPLETE.Enum(), &exit
			status.Use = endedUse
			delete(n.grants, id)
		}
		request.ContainerStatuses = append(request.ContainerStatuses, status)
	}
	n.stand, n.responseID = s, 0
	response := must(n.t, n.tracker(), yarnpb.RegisterNodeManager, request)
	n.install(response.ContainerTokenMasterKey, response.NmTokenMasterKey)
}

// obtain returns once the node runs so many more containers for an AM.
func (n *idleNode) obtain(m *testMaster, count int) {
	wanted, asks := len(n.grants)+count, askFor(int32(count), 1024)
	eventually(n.t, "the containers", func() bool {
		for _, k := range m.allocate(asks...).AllocatedContainers {
			n.take(k)
		}
		asks = nil
		n.offer()
		return len(n.grants) == wanted
	})
}

func TestLendingOutlastsAFailover(t *testing.T) {
	first, second := newPair(t, &storetest.Fake{}, "3600")
	for _, rm := range []candidate{first, second} {
		rm.writeSite(props{
			etcdPrefix + "endpoints": "127.0.0.1:1", etcdPrefix + "lease": "3600", "clew.reclaim.mode": "on",
		})
		rm.writeQueues(props{"root.a.user-limit-factor": "2"})
	}
	must(t, first.admin(), yarnpb.RefreshQueues, &yarnpb.RefreshQueuesRequest{})
	n := &idleNode{first.addNode(), map[ids.Container]*yarnpb.ContainerTokenIdentifier{}}
	id := first.submit("ann", "a", func(c *submissionContext) { c.ApplicationType = new("SPARK") })
	m := n.awaitMaster()
	n.grants[m.container] = &yarnpb.ContainerTokenIdentifier{
		ContainerType: yarnpb.ContainerType_APPLICATION_MASTER.Enum(),
	}
	n.obtain(m, 10)
	equal(t, len(n.extras()), 3)

	check(t, first.Close())
	eventually(t, "the second to lead", second.Active)
	finished, evicted := n.ofType(yarnpb.ExecutionType_GUARANTEED)[0], n.extras()[0]
	n.rejoin(second.stand, map[ids.Container]int32{finished: 0, evicted: cluster.ExitPreempted}, peakOf(900))
	eventually(t, "the freed room to promote one", func() bool {
		n.offer()
		return len(n.extras()) == 1
	})
	m.stand = second.stand
	m.register()
	n.obtain(m, 1)
	equal(t, len(n.extras()), 2)

	_, err := ask(second.term.Load(), func(v *driver.View) (bool, error) {
		report, err := v.App(id)
		if err != nil {
			return false, err
		}
		borrowing := report.Usage.Borrowing
		if report.Extra[resource.Memory] != 2048 || borrowing.Promoted != 1 || borrowing.Evicted != 1 {
			t.Errorf("it has %v of lent memory, after %+v", report.Extra, borrowing)
		}
		if len(report.Sizes) != 1 || report.Sizes[0].PeakMB != 900 || report.Sizes[0].Unmeasured > 0 {
			t.Errorf("the containers that peaked at 900 MB while nobody led are summed up as %+v", report.Sizes)
		}
		return true, nil
	})
	check(t, err)
}
