package cluster

import (
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
)

// Use is what a node has measured of one container. Memory is what cannot be dropped, so page cache is left out.
// The sums run from the container's launch, so a lost heartbeat or a restart of either daemon loses nothing.
type Use struct {
	MemoryMB, PeakMB int32
	// HeapMB is the -Xmx of its command, or zero.
	HeapMB                       int32
	MBSeconds, CPUMs, MeasuredMs int64
}

// Measured reports whether the node has measured the container at all. Hadoop's nodes never do.
func (u *Use) Measured() bool { return u.PeakMB > 0 || u.MeasuredMs > 0 }

// Estimate is a container's part of the one sum that its node reports, by its size, over Ms.
type Estimate struct {
	MBSeconds, CPUMs float32
	Ms               int64
}

// takeUse keeps a node's latest word on a container.
func (k *container) takeUse(u *Use) {
	if !u.Measured() {
		return
	}
	ms := u.MeasuredMs - k.use.MeasuredMs
	if ms > 0 {
		k.cores = float32(max(u.CPUMs-k.use.CPUMs, 0)) / float32(ms)
	}
	peakMB := max(k.use.PeakMB, u.PeakMB, u.MemoryMB)
	k.use = *u
	k.use.PeakMB = peakMB
}

func (n *node) reportsOnlyASum() bool { return !n.measures && n.containerUse.MemoryMB > 0 }

// shareOf returns the part of a node's sum that falls to a container, if all use the same part of what they hold.
func (n *node) shareOf(k *container) (memoryMB, cores float32) {
	if n.sched == nil {
		return 0, 0
	}
	held := n.sched.Allocated()
	part := func(d int) float32 { return float32(k.size[d]) / float32(max(held[d], 1)) }
	return float32(n.containerUse.MemoryMB) * part(resource.Memory), n.containerUse.CPU * part(resource.VCores)
}

// estimateUse shares out the sum of a node that measures no container, for the ms since its last heartbeat.
func (c *Cluster) estimateUse(n *node, statuses []ContainerStatus, ms int64) {
	if !n.reportsOnlyASum() {
		return
	}
	for i := range statuses {
		if statuses[i].Use.Measured() {
			n.measures = true
			return
		}
	}
	if n.running == 0 {
		return
	}
	for _, k := range c.findAll(statuses) {
		if k != nil && k.node == n && k.phase == Running {
			memoryMB, cores := n.shareOf(k)
			k.estimate.MBSeconds += memoryMB * float32(ms) / 1000
			k.estimate.CPUMs += cores * float32(ms)
			k.estimate.Ms += ms
		}
	}
}

// LiveUse is what a live container uses.
type LiveUse struct {
	Use
	// Cores is its CPU at present.
	Cores float32
	// Estimated says that MemoryMB and Cores are its share of its node's sum. The rest is zero then.
	Estimated bool
}

func (k *container) liveUse() LiveUse {
	if k.use.Measured() {
		return LiveUse{Use: k.use, Cores: k.cores}
	}
	if k.phase != Running || k.preparing || !k.node.reportsOnlyASum() {
		return LiveUse{}
	}
	memoryMB, cores := k.node.shareOf(k)
	return LiveUse{Use: Use{MemoryMB: int32(memoryMB + 0.5)}, Cores: cores, Estimated: true}
}

// ContainerUseOf returns what a live container uses, or zero if that or the container is unknown.
func (v View) ContainerUseOf(id ids.Container) LiveUse {
	k, err := v.c.findContainer(id)
	if err != nil {
		return LiveUse{}
	}
	return k.liveUse()
}

// PresentUse is what some live containers use now.
type PresentUse struct {
	MemoryMB int64
	Cores    float64
	// Estimated says that some of them are on nodes that report only a sum.
	Estimated bool
}

// Add counts other containers in.
func (p *PresentUse) Add(other PresentUse) {
	p.MemoryMB += other.MemoryMB
	p.Cores += other.Cores
	p.Estimated = p.Estimated || other.Estimated
}

// PresentUse returns what an application's containers use now.
func (v View) PresentUse(id ids.App) (sum PresentUse) {
	for k := range v.c.apps[id].liveContainers {
		use := k.liveUse()
		sum.Add(PresentUse{int64(use.MemoryMB), float64(use.Cores), use.Estimated})
	}
	return sum
}

// liveContainers accepts nil, which has none.
func (a *app) liveContainers(yield func(*container) bool) {
	if a == nil || a.sched == nil {
		return
	}
	for _, placed := range a.sched.Containers() {
		if !yield(a.findContainer(placed.ID)) {
			return
		}
	}
}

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
