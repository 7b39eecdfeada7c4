package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/clew-project/clew/client"
)

func newQueuesCommand() *cobra.Command {
	return addJSONFlag(&cobra.Command{
		Use:   "queues [QUEUE]",
		Short: "List queues, with their shares and their use",
		Long: `List queues. CAPACITY and MAXIMUM are shares of the parent. USED is a share of the queue's own
capacity, so above 100% the queue is borrowing. Under the Fair Scheduler, CAPACITY is the fair
share of the whole cluster, and MAXIMUM an amount of memory. Extra containers are no part of USED or
MEMORY: clew lending and clew top show the lent memory that each queue runs on.

With a QUEUE, show every figure of that one, what each means, and its users.`,
		Example: `  clew queues
  clew queues etl
  clew queues --json`,
		RunE: withClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			queues, err := allQueues(cmd.Context(), c)
			if err != nil {
				return err
			}
			return show(cmd, queues, func(s *sheet) { listQueues(s, queues) })
		}),
	})
}

// allQueues returns the tree as a list, each parent before its children.
func allQueues(ctx context.Context, c *client.Client) (queues []client.Queue, err error) {
	root, err := c.Queue(ctx, "root")
	if err != nil {
		return nil, err
	}
	var add func(client.Queue)
	add = func(q client.Queue) {
		children := q.Children
		q.Children = nil
		queues = append(queues, q)
		for _, child := range children {
			add(child)
		}
	}
	add(root)
	return queues, nil
}

func listQueues(s *sheet, queues []client.Queue) {
	s.row("QUEUE", "STATE", "CAPACITY", "MAXIMUM", "USED", "APPS-RUNNING", "APPS-WAITING", "MEMORY", "VCORES", "MEMORY-PENDING")
	for _, q := range queues {
		maximum := formatPercent(q.MaxCapacity)
		if q.Maximum.MemoryMB > 0 {
			maximum = formatMemory(q.Maximum.MemoryMB)
		}
		s.row(q.Path, q.State, formatPercent(q.Capacity), maximum, formatPercent(q.UsedCapacity),
			q.RunningApps, q.PendingApps, formatMemory(q.Allocated.MemoryMB), q.Allocated.VCores, formatMemory(q.Pending.MemoryMB))
	}
}

var completeQueues = completeFrom(func(ctx context.Context, c *client.Client) (choices []cobra.Completion) {
	queues, _ := allQueues(ctx, c)
	for _, q := range queues {
		choices = append(choices, q.Path)
	}
	return choices
})
