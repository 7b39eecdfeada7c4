//go:build linux

package rig

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/clew-project/clew/internal/hadoop/ipc"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

// AwaitNodes waits until the ResourceManager answers that it has that many running nodes.
func (c *Cluster) AwaitNodes(count int) error {
	var ended error
	err := c.RM.Await(fmt.Sprintf("get %d nodes", count), func() bool {
		nodes, err := c.Nodes()
		if i := slices.IndexFunc(c.NMs, (*NodeManager).crashed); i >= 0 {
			ended = c.NMs[i].Wait()
		}
		return ended != nil || err == nil && len(nodes) == count
	})
	return cmp.Or(ended, err)
}

// Nodes returns the running nodes.
func (c *Cluster) Nodes() ([]*yarnpb.NodeReport, error) {
	request := &yarnpb.GetClusterNodesRequest{NodeStates: []yarnpb.NodeState{yarnpb.NodeState_NS_RUNNING}}
	response, err := ipc.Call(context.Background(), c.Client, yarnpb.GetClusterNodes, request)
	return response.GetNodeReports(), err
}

// Apps returns the applications that have any of the tags, or all of them, oldest first.
func (c *Cluster) Apps(tags ...string) ([]*yarnpb.ApplicationReport, error) {
	response, err := ipc.Call(context.Background(), c.Client, yarnpb.GetApplications, &yarnpb.GetApplicationsRequest{ApplicationTags: tags})
	return slices.SortedFunc(slices.Values(response.GetApplications()), func(a, b *yarnpb.ApplicationReport) int {
		return a.GetApplicationId().ID().Compare(b.GetApplicationId().ID())
	}), err
}

// Ended reports whether an application is in a final state.
func Ended(app *yarnpb.ApplicationReport) bool {
	return app.GetYarnApplicationState() >= yarnpb.YarnApplicationState_FINISHED
}
