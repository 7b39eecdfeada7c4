//go:build interop

package windows_test

import (
	"math"
	"testing"

	"github.com/clew-project/clew/internal/hadoop/ipc"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/test/play"
	"github.com/clew-project/clew/test/rig"
)

const fairFile = `<allocations>
  <clew.windows>all</clew.windows>
  <clew.windows.zone>Europe/Berlin</clew.windows.zone>
  <clew.window.all.when>Mon-Sun</clew.window.all.when>
  <clew.window.all.lead-time>30m</clew.window.all.lead-time>
  <queue name="etl">
    <maxRunningApps>7</maxRunningApps>
    <clew.window.all.weight>4</clew.window.all.weight>
    <clew.window.all.maxResources>90%</clew.window.all.maxResources>
    <clew.window.all.maxAMShare>0.2</clew.window.all.maxAMShare>
  </queue>
  <queue name="bi"/>
  <queue name="default"><weight>0</weight></queue>
</allocations>`

// The window is always open. Hadoop starts, refreshes and keeps to the plain settings, and clew applies the window's.
func TestFilesWithWindowsLoadInHadoop(t *testing.T) {
	capacity := split(50, 100, 100).With(rig.Props{
		"windows": "all", "windows.zone": "Europe/Berlin", "window.all.when": "Mon-Sun", "window.all.lead-time": "30m",
		"window.all.root.etl.capacity": "80", "window.all.root.bi.capacity": "20",
		"window.all.root.bi.maximum-capacity": "20", "window.all.root.etl.maximum-am-resource-percent": "0.2",
	}.Under("clew.scheduler."))
	files := map[string]string{queueFile: capacity.XML(), "fair-scheduler.xml": fairFile}
	for name, class := range map[string]string{"capacity": rig.CapacityScheduler, "fair": rig.FairScheduler} {
		for rm, want := range map[rig.Impl]float64{rig.Hadoop: 0.5, rig.Clew: 0.8} {
			t.Run(name+"/"+string(rm), func(t *testing.T) {
				got := shareOfETL(t, rig.StartFor(t, rig.Config{RM: rm, Yarn: rig.Props{queueconf.ClassKey: class}, Files: files}))
				if math.Abs(got-want) > 0.01 {
					t.Errorf("etl has %v of the cluster, want %v", got, want)
				}
			})
		}
	}
}

func shareOfETL(t *testing.T, c *rig.Cluster) float64 {
	stage := play.NewStage(c.Addr)
	defer stage.Close()
	_, err := stage.AddNode(t.Context(), play.NodeID(0), play.Size(100<<10, 100))
	rig.Check(t, err)
	rig.Check(t, c.AwaitNodes(1))
	rig.Eventually(t, "a refresh", func() bool { // Hadoop answers a moment before it counts itself active
		_, err := ipc.Call(t.Context(), stage.Admin, yarnpb.RefreshQueues, &yarnpb.RefreshQueuesRequest{})
		return err == nil
	})
	shares := map[string]float64{}
	rig.Eventually(t, "the queues' shares", func() bool {
		for _, queue := range []string{"etl", "bi"} {
			request := &yarnpb.GetQueueInfoRequest{QueueName: new("root." + queue)}
			reply, err := ipc.Call(t.Context(), stage.Client, yarnpb.GetQueueInfo, request)
			rig.Check(t, err)
			shares[queue] = float64(reply.GetQueueInfo().GetCapacity())
			if shares[queue] == 0 { // Fair reports a share only of a queue that has applications
				_, err = stage.Submit(t.Context(), rig.User(), play.Unmanaged("root."+queue))
				rig.Check(t, err)
			}
		}
		return min(shares["etl"], shares["bi"]) > 0 && math.Abs(shares["etl"]+shares["bi"]-1) < 0.01
	})
	return shares["etl"]
}
