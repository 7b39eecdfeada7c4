package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clew-project/clew/client"
)

func newNodesCommand() *cobra.Command {
	cmd := addJSONFlag(&cobra.Command{
		Use:   "nodes",
		Short: "List nodes, with what is allocated on each and what is really used",
		Long: `List nodes. MEMORY and VCORES are allocated/capacity. MEMORY-USED and CPU-USED are what the
node measured its containers to use, the latter in cores. A SUSPENDED node gets no containers for
now, because it fails launches or cannot be reached; HEALTH says why, and when it is tried again.
Memory that a node has lent is no part of MEMORY: clew lending shows that, and why a node does not lend.`,
		Example: `  clew nodes
  clew nodes --json`,
		Args: cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			nodes, err := c.Nodes(cmd.Context())
			if err != nil {
				return err
			}
			return show(cmd, nodes, func(s *sheet) { listNodes(s, nodes) })
		}),
	})
	cmd.AddCommand(newDrainCommand())
	return cmd
}

func listNodes(s *sheet, nodes []client.Node) {
	s.row("NODE", "STATE", "RACK", "LABELS", "CONTAINERS", "MEMORY", "MEMORY-USED", "VCORES", "CPU-USED", "OTHER", "HEALTH")
	for _, n := range nodes {
		var other []string
		for _, name := range slices.Sorted(maps.Keys(n.Capacity.Custom)) {
			other = append(other, fmt.Sprintf("%s=%d/%d", name, n.Allocated.Custom[name], n.Capacity.Custom[name]))
		}
		state := n.State
		if n.Suspended {
			state = "SUSPENDED"
		}
		s.row(n.ID, state, n.Rack, strings.Join(n.Labels, ","), n.Containers,
			formatMemory(n.Allocated.MemoryMB)+"/"+formatMemory(n.Capacity.MemoryMB), formatMemory(int64(n.UsedMemoryMB)),
			fmt.Sprintf("%d/%d", n.Allocated.VCores, n.Capacity.VCores), fmt.Sprintf("%.1f", n.UsedCores), strings.Join(other, ","), n.Health)
	}
}
