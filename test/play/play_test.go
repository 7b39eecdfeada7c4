//go:build interop

package play_test

import (
	"testing"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/test/play"
	"github.com/clew-project/clew/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m, rig.HadoopDist, rig.ClewBinary) }

func TestManagedApplication(t *testing.T) {
	for _, impl := range []rig.Impl{rig.Hadoop, rig.Clew} {
		t.Run(string(impl), func(t *testing.T) { playManagedApplication(t, rig.StartFor(t, rig.Config{RM: impl})) })
	}
}

func playManagedApplication(t *testing.T, c *rig.Cluster) {
	ctx, stage := t.Context(), play.NewStage(c.Addr)
	defer stage.Close()
	node, err := stage.AddNode(ctx, play.NodeID(0), play.Size(4096, 4))
	rig.Check(t, err)
	rig.Check(t, node.Serve())
	beatUntil := func(what string, done func() bool) { rig.Check(t, node.HeartbeatUntil(ctx, what, done)) }

	app, err := stage.Submit(ctx, "alice", play.Managed("default", play.Size(1024, 1)))
	rig.Check(t, err)
	beatUntil("the launch", func() bool { _, launched := app.Launch(); return launched })
	_, err = app.Register(ctx)
	rig.Check(t, err)
	allocate := func(asks ...*yarnpb.ResourceRequest) *yarnpb.AllocateResponse {
		response, err := app.Allocate(ctx, &yarnpb.AllocateRequest{Ask: asks})
		rig.Check(t, err)
		return response
	}

	granted := allocate(play.Ask(1, 1, play.Size(2048, 1))).GetAllocatedContainers()
	beatUntil("a grant", func() bool {
		granted = append(granted, allocate().GetAllocatedContainers()...)
		return len(granted) > 0
	})
	if got := granted[0]; len(granted) != 1 || got.GetNodeId().ID() != node.ID || got.GetResource().GetMemory() != 2048 {
		t.Fatalf("granted %v, want 2048 MB on %v", granted, node.ID)
	}

	node.Finish(granted[0].GetId().ID(), 7)
	var completed []*yarnpb.ContainerStatus
	beatUntil("the completion", func() bool {
		completed = allocate().GetCompletedContainerStatuses()
		return len(completed) > 0
	})
	if completed[0].GetContainerId().ID() != granted[0].GetId().ID() || completed[0].GetExitStatus() != 7 {
		t.Errorf("completed %v, want the granted container with 7", completed)
	}

	rig.Check(t, app.Unregister(ctx))
	report, err := app.Report(ctx)
	rig.Check(t, err)
	if report.GetFinalApplicationStatus() != yarnpb.FinalApplicationStatus_APP_SUCCEEDED || report.GetUser() != "alice" {
		t.Errorf("report is %v, want a success of alice's", report)
	}
}
