package yarnrest

import (
	"github.com/clew-project/clew/internal/base/buildinfo"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/web/figures"
	"github.com/clew-project/clew/internal/web/route"
)

// info gives Hadoop's version, from which clients infer what they may call. clew's own is in the build version.
func (a *api) info(r *route.Request) error {
	haState := "ACTIVE"
	startMs, err := route.Read(r, func(v *driver.View) (int64, error) { return v.StartMs, nil })
	if !r.Driver.Active() {
		haState, startMs = "STANDBY", a.startMs
	} else if err != nil {
		return err
	}
	return reply(r, "clusterInfo", wrapped, func(d *document) {
		d.long("id", startMs)
		d.long("startedOn", startMs)
		d.text("state", "STARTED")
		d.text("haState", haState)
		d.text("rmStateStoreName", "clew")
		for _, part := range []string{"resourceManager", "hadoop"} {
			d.text(part+"Version", buildinfo.Hadoop)
			d.text(part+"BuildVersion", buildinfo.Hadoop+" from clew "+buildinfo.Clew())
			d.text(part+"VersionBuiltOn", buildinfo.BuiltOn())
		}
		d.text("haZooKeeperConnectionState", "not reported by clew")
	})
}

func userInfo(r *route.Request) error {
	return reply(r, "clusterUserInfo", mapped, func(d *document) {
		d.text("rmLoginUser", r.Driver.Security().User())
		if r.Visitor.User != "" {
			d.text("requestedUser", r.Visitor.User)
		}
	})
}

// metrics follows Hadoop in giving the default partition's amounts, and under Capacity all partitions' beside them.
func (a *api) metrics(r *route.Request) error {
	c, err := route.Read(r, func(v *driver.View) (*figures.Cluster, error) { return a.recorder.Cluster(v), nil })
	if err != nil {
		return err
	}
	return reply(r, "clusterMetrics", wrapped, func(d *document) {
		d.int("appsSubmitted", c.Submitted)
		d.int("appsCompleted", c.Finished)
		d.int("appsPending", c.Accepted-c.Starting) // to Hadoop, one is running from its first container on
		d.int("appsRunning", c.Running+c.Starting)
		d.int("appsFailed", c.Failed)
		d.int("appsKilled", c.Killed)
		writeAmounts(d, c)
		d.int("rmSchedulerBusyPercent", int(100*a.recorder.BusyFraction()))
		writeNodeCounts(d, c.Nodes)
		d.long("containerAssignedPerSecond", c.GrantsPerSecond)
		writeAcrossPartitions(d, c)
		clients, urgent := r.Health().Backlog()
		d.int("rmEventQueueSize", clients)
		d.int("schedulerEventQueueSize", urgent)
	})
}

func writeAmounts(d *document, c *figures.Cluster) {
	home, available := &c.Home, c.HomeTotal.Sub(c.Home.Allocated).Sub(c.Home.Reserved)
	for i, unit := range []string{resource.Memory: "MB", resource.VCores: "VirtualCores"} {
		d.long("reserved"+unit, home.Reserved[i])
		d.long("available"+unit, available[i])
		d.long("allocated"+unit, home.Allocated[i])
		d.long("pending"+unit, home.Pending[i])
		used := [...]int64{c.UsedMB, int64(c.UsedCores)}[i]
		d.long("total"+unit, c.HomeTotal[i])
		d.long("utilized"+unit, used)
		d.long("utilized"+unit+"Percent", 100*used/max(c.Total[i], 1))
	}
	d.long("containersAllocated", home.AllocatedContainers)
	d.long("containersReserved", home.ReservedContainers)
	d.long("containersPending", home.PendingContainers)
}

func writeNodeCounts(d *document, nodes map[cluster.NodeState]int) {
	total := 0
	for _, n := range nodes {
		total += n
	}
	d.int("totalNodes", total)
	d.int("lostNodes", nodes[cluster.NodeLost])
	d.int("unhealthyNodes", nodes[cluster.NodeUnhealthy])
	d.int("decommissioningNodes", nodes[cluster.NodeDecommissioning])
	d.int("decommissionedNodes", nodes[cluster.NodeDecommissioned])
	d.int("rebootedNodes", 0)
	d.int("activeNodes", nodes[cluster.NodeRunning])
	d.int("shutdownNodes", nodes[cluster.NodeShutdown])
}

func writeAcrossPartitions(d *document, c *figures.Cluster) {
	capacity, containers := c.Config.Policy == scheduler.Capacity, int64(0)
	if capacity {
		d.resources("totalUsedResourcesAcrossPartition", c.Usage.Allocated.Add(c.Usage.Reserved))
		d.resources("totalClusterResourcesAcrossPartition", c.Total)
		d.resources("totalReservedResourcesAcrossPartition", c.Usage.Reserved)
		containers = c.Usage.AllocatedContainers
	}
	d.long("totalAllocatedContainersAcrossPartition", containers)
	d.bool("crossPartitionMetricsAvailable", capacity)
}
