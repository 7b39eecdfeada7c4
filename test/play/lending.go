//go:build linux

package play

import (
	"context"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

// Idle has the node offer to lend, and report that some containers have used 128 MB each for ten minutes.
func (n *Node) Idle(memoryMB int64, containers []ids.Container) {
	for _, id := range containers {
		n.Measure(id, Use(128, 600_000))
	}
	n.Offer(&yarnpb.NodeLending{
		State: yarnpb.LendingState_LENDS.Enum(), MemoryMb: &memoryMB, UsedMb: new(64 * int64(len(containers))),
	})
}

// RunSpark registers an unmanaged application of a type that may run on lent memory. It asks for containers of
// 1024 MB, and returns once so many have been granted.
func (s *Stage) RunSpark(ctx context.Context, user, queue string, asked, granted int) (*App, []ids.Container, error) {
	submission := Unmanaged(queue)
	submission.ApplicationName, submission.ApplicationType = new("job of "+user), new("SPARK")
	app, err := s.Submit(ctx, user, submission)
	if err != nil {
		return nil, nil, err
	}
	if _, err := app.Register(ctx); err != nil {
		return nil, nil, err
	}
	var containers []ids.Container
	request := &yarnpb.AllocateRequest{Ask: []*yarnpb.ResourceRequest{Ask(1, int32(asked), Size(1024, 1))}}
	err = until(ctx, "the containers of "+user, func() (bool, error) {
		response, err := app.Allocate(ctx, request)
		request.Ask = nil
		for _, k := range response.GetAllocatedContainers() {
			containers = append(containers, k.GetId().ID())
		}
		return len(containers) >= granted, err
	})
	return app, containers, err
}
