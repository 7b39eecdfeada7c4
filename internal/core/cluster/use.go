package cluster

import "github.com/clew-project/clew/internal/core/ids"

// ContainerUse sums what the nodes measure their containers to use.
func (c *Cluster) ContainerUse() (memoryMB int64, cores float64) {
	return c.census.usedMB, float64(c.census.usedMilliCores) / 1000
}

// OwnedContainer is a container with its application.
type OwnedContainer struct {
	App *Submission
	Container
}

// NodeContainers lists the live containers on a node.
func (c *Cluster) NodeContainers(id ids.Node) (held []OwnedContainer) {
	n := c.nodes[id]
	if n != nil {
		for _, k := range c.containersOn(n) {
			held = append(held, OwnedContainer{k.attempt.app.Submission, k.facts()})
		}
	}
	return held
}
