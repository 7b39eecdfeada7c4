package yarnrest

import (
	"cmp"
	"slices"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/why"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/web/route"
)

func listNodes(r *route.Request) error {
	states, err := choices(r, namesOf(yarnpb.NodeState_name, "NS_"), "states")
	if err != nil {
		return err
	}
	nodes, err := route.Read(r, func(v *driver.View) ([]*cluster.NodeReport, error) { return v.Nodes(), nil })
	if err != nil {
		return err
	}
	nodes = slices.DeleteFunc(nodes, func(n *cluster.NodeReport) bool { return len(states) > 0 && !slices.Contains(states, string(n.State)) })
	return reply(r, "nodes", wrapped, func(d *document) { list(d, "node", nodes, d.node) })
}

func findNode(r *route.Request) (*cluster.NodeReport, error) {
	id, err := ids.ParseNode(r.PathValue("node"))
	if err != nil {
		return nil, route.BadRequest("%v", err)
	}
	return route.Read(r, func(v *driver.View) (*cluster.NodeReport, error) {
		if n := v.Node(id); n != nil {
			return n, nil
		}
		return nil, route.NotFound("there is no node %s", id)
	})
}

func getNode(r *route.Request) error {
	n, err := findNode(r)
	if err != nil {
		return err
	}
	return reply(r, "node", wrapped, func(d *document) { d.node(n) })
}

func (d *document) node(n *cluster.NodeReport) {
	web, scheduled := "", n.State == cluster.NodeRunning || n.State == cluster.NodeDecommissioning
	if n.State.Active() {
		web = webAddress(n.ID.Host, n.HTTPPort)
	}
	var available resource.Vector
	if n.State == cluster.NodeRunning {
		available = n.Total.Sub(n.Allocated)
	}
	d.text("rack", n.Rack)
	d.text("state", string(n.State))
	d.text("id", n.ID.String())
	d.text("nodeHostName", n.ID.Host)
	d.text("nodeHTTPAddress", web)
	d.long("lastHealthUpdate", n.Health.AtMs)
	d.text("version", n.Version)
	d.text("healthReport", why.NodeHealth(n))
	d.int("numContainers", n.Containers-n.ExtraContainers)
	d.long("usedMemoryMB", n.Allocated[resource.Memory])
	d.long("availMemoryMB", available[resource.Memory])
	d.long("usedVirtualCores", n.Allocated[resource.VCores])
	d.long("availableVirtualCores", available[resource.VCores])
	d.float("memUtilization", 100*float32(n.NodeUse.MemoryMB)/float32(cmp.Or(n.Physical[resource.Memory], n.Total[resource.Memory])))
	d.float("cpuUtilization", 100*n.NodeUse.CPU/float32(max(n.Physical[resource.VCores], 1)))
	d.int("numRunningOpportContainers", n.ExtraContainers)
	d.long("usedMemoryOpportGB", n.Extra[resource.Memory]/1024)
	d.long("usedVirtualCoresOpport", n.Extra[resource.VCores])
	d.long("numQueuedContainers", 0)
	if n.Label != "" {
		d.texts("nodeLabels", []string{n.Label})
	}
	d.object("allocationTags", nothing)
	d.object("resourceUtilization", func() {
		d.long("nodePhysicalMemoryMB", int64(n.NodeUse.MemoryMB))
		d.long("nodeVirtualMemoryMB", int64(n.NodeUse.VirtualMB))
		d.float("nodeCPUUsage", n.NodeUse.CPU)
		d.long("aggregatedContainersPhysicalMemoryMB", int64(n.ContainerUse.MemoryMB))
		d.long("aggregatedContainersVirtualMemoryMB", int64(n.ContainerUse.VirtualMB))
		d.float("containersCPUUsage", n.ContainerUse.CPU)
	})
	if scheduled {
		d.resources("usedResource", n.Allocated)
		d.resources("availableResource", available)
	}
	d.object("nodeAttributesInfo", nothing)
	d.resources("totalResource", n.Total)
}

// resizeNode keeps the node's amounts of the types that the body cannot name.
func resizeNode(r *route.Request, control driver.NodeControl) error {
	n, err := findNode(r)
	if err != nil {
		return err
	}
	var body struct {
		Resource          *resourceBody
		OverCommitTimeout *lenient[int32]
	}
	if err := r.Decode(&body); err != nil {
		return err
	}
	if body.Resource == nil {
		return route.BadRequest(`give the node's new size, as in {"resource": {"memory": 8192, "vCores": 8}}`)
	}
	total := n.Total
	total[resource.Memory], total[resource.VCores] = body.Resource.Memory.value, int64(body.Resource.VCores.value)
	option := &yarnpb.ResourceOption{Resource: yarnpb.NewResource(total, r.Driver.Types()), OverCommitTimeout: new(int32(-1))}
	if body.OverCommitTimeout != nil {
		option.OverCommitTimeout = &body.OverCommitTimeout.value
	}
	if err := control.ResizeNode(n.ID, option); err != nil {
		return err
	}
	return reply(r, "resourceInfo", wrapped, func(d *document) { d.amountFields(total) })
}
