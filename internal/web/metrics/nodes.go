package metrics

import (
	"encoding/json"
	"net"
	"strconv"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/why"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/web/route"
)

// nodesBean fills in RMNMInfo, whose one attribute is a string of JSON.
func nodesBean(b bean, r *route.Request) {
	delete(b, "tag.Context")
	delete(b, "tag.Hostname")
	b["modelerType"] = "org.apache.hadoop.yarn.server.resourcemanager.RMNMInfo"
	nodes, err := route.Read(r, func(v *driver.View) ([]*cluster.NodeReport, error) { return v.Nodes(), nil })
	if err != nil {
		return // It has just become a standby, and an empty list would say that every node is gone.
	}
	live := []bean{}
	for _, n := range nodes {
		if n.State.Active() {
			live = append(live, describeNode(n))
		}
	}
	text, _ := json.Marshal(live)
	b["LiveNodeManagers"] = string(text)
}

func describeNode(n *cluster.NodeReport) bean {
	b := bean{
		"HostName":           n.ID.Host,
		"Rack":               n.Rack,
		"State":              n.State,
		"NodeId":             n.ID.String(),
		"NodeHTTPAddress":    net.JoinHostPort(n.ID.Host, strconv.Itoa(int(n.HTTPPort))),
		"LastHealthUpdate":   n.Health.AtMs,
		"HealthReport":       why.NodeHealth(n),
		"NodeManagerVersion": n.Version,
	}
	if n.State == cluster.NodeUnhealthy {
		return b
	}
	b["NumContainers"] = n.Containers - n.ExtraContainers
	b["UsedMemoryMB"] = n.Allocated[resource.Memory]
	b["AvailableMemoryMB"] = 0
	if n.State == cluster.NodeRunning {
		b["AvailableMemoryMB"] = n.Total[resource.Memory] - n.Allocated[resource.Memory]
	}
	return b
}
