package status

import (
	"cmp"
	"slices"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/why"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/web/figures"
	"github.com/clew-project/clew/internal/web/route"
)

// Node is a row of the list of nodes.
type Node struct {
	ID        ids.Node          `json:"id"`
	State     cluster.NodeState `json:"state"`
	Silent    bool              `json:"silent"`
	Suspended bool              `json:"suspended"`
	HeardMs   int64             `json:"heardMs"`
	Health    string            `json:"health"`
	Rack      string            `json:"rack"`
	Partition string            `json:"partition"`
	Version   string            `json:"version"`
	Web       string            `json:"web"`

	// Apps counts the live applications that have run there, which a drain waits for until DrainDeadlineMs.
	Apps            int   `json:"apps"`
	DrainDeadlineMs int64 `json:"drainDeadlineMs,omitempty"`

	Containers int                `json:"containers"`
	Total      resource.Amounts   `json:"total"`
	Allocated  resource.Amounts   `json:"allocated"`
	Used       map[string]float32 `json:"used"`
	Lending    *NodeLending       `json:"lending,omitempty"`
}

// Nodes is a page of nodes, those in trouble first.
type Nodes struct {
	Page
	// Counts has the number that each value of the state parameter would give.
	Counts map[cluster.NodeState]int `json:"counts"`
	Nodes  []Node                    `json:"nodes"`
}

func nodeRow(types resource.Types, n *cluster.NodeReport) Node {
	return Node{
		ID: n.ID, State: n.State, Silent: n.Silent, HeardMs: n.HeardMs, Rack: n.Rack, Partition: n.Label, Version: n.Version,
		Health: why.NodeHealth(n), Suspended: n.Strangers > 0 || n.Trouble != nil && n.Trouble.Suspended,
		Web: webOf(n.ID, n.HTTPPort), Containers: n.Containers, Total: types.Amounts(n.Total), Allocated: types.Amounts(n.Allocated),
		Apps: n.Apps, DrainDeadlineMs: n.DrainDeadlineMs(), Lending: nodeLendingOf(types, n),
		Used: map[string]float32{resource.MemoryName: float32(n.ContainerUse.MemoryMB), resource.VCoresName: n.ContainerUse.CPU},
	}
}

func webOf(node ids.Node, port int32) string { return ids.Node{Host: node.Host, Port: port}.String() }

// trouble ranks what an operator should see first.
func trouble(n *cluster.NodeReport) int {
	switch {
	case n.State == cluster.NodeUnhealthy, n.State == cluster.NodeLost, n.State == cluster.NodeDecommissioning,
		n.Silent, n.Trouble != nil:
		return 0
	case n.State.Active():
		return 1
	}
	return 2
}

func listNodes(r *route.Request) (*Nodes, error) {
	lending := cluster.LendingState(r.Query.Get("lending"))
	if lending != "" && lending != notLending && !slices.Contains(figures.LendingStates, lending) {
		return nil, route.BadRequest("lending takes %s or one of %s", notLending, figures.LendingStates)
	}
	var nowMs int64
	nodes, err := route.Read(r, func(v *driver.View) ([]*cluster.NodeReport, error) {
		nowMs = v.NowMs()
		return v.Nodes(), nil
	})
	if err != nil {
		return nil, err
	}
	reply, words, wanted := &Nodes{Counts: map[cluster.NodeState]int{}, Nodes: []Node{}}, searchOf(r), cluster.NodeState(r.Query.Get("state"))
	nodes = slices.DeleteFunc(nodes, func(n *cluster.NodeReport) bool {
		if !words.finds(func() []string { return []string{n.ID.String(), n.Rack, n.Label, why.NodeHealth(n)} }) {
			return true
		}
		if !hasLendingState(n, lending) {
			return true
		}
		reply.Counts[n.State]++
		return wanted != "" && n.State != wanted
	})
	slices.SortFunc(nodes, func(a, b *cluster.NodeReport) int { return cmp.Or(trouble(a)-trouble(b), a.ID.Compare(b.ID)) })
	nodes, reply.Page, err = paged(r, nodes)
	reply.NowMs = nowMs
	for _, n := range nodes {
		reply.Nodes = append(reply.Nodes, nodeRow(r.Driver.Types(), n))
	}
	return reply, err
}

// NodePage is a node with those of its containers that the visitor may view.
type NodePage struct {
	Node
	NowMs   int64       `json:"nowMs"`
	Running []Container `json:"running"`
}

func nodePage(r *route.Request) (*NodePage, error) {
	id, err := ids.ParseNode(r.PathValue("node"))
	if err != nil {
		return nil, route.BadRequest("%v", err)
	}
	page, owners := &NodePage{Running: []Container{}}, map[*cluster.Submission]*cluster.AppReport{}
	held, err := route.Read(r, func(v *driver.View) ([]cluster.OwnedContainer, error) {
		n := v.Node(id)
		if n == nil {
			return nil, route.NotFound("there is no node %s", id)
		}
		page.Node, page.NowMs = nodeRow(r.Driver.Types(), n), v.NowMs()
		if _, follows := r.Driver.(driver.Follower); follows {
			return nil, nil // Hadoop's ResourceManager does not say whose they are
		}
		held := v.NodeContainers(id)
		for _, k := range held {
			owners[k.App], _ = v.App(k.App.ID) // A live container's application is known.
		}
		return held, nil
	})
	for _, k := range held {
		if r.Session.MayView(owners[k.App]) {
			page.Running = append(page.Running, containerRow(r.Driver.Types(), k.App, &k.Container))
		}
	}
	slices.SortFunc(page.Running, func(a, b Container) int { return a.ID.Compare(b.ID) })
	return page, err
}
