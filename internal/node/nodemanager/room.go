package nodemanager

import (
	"fmt"
	"slices"
	"time"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

// maxMemoryWait bounds the wait for the memory of dying containers. Past it, the node has been shrunk or overcommitted
// on purpose.
const maxMemoryWait = 30 * time.Second

// admit waits until the container's memory and GPUs are really free. The ResourceManager hands them out again as soon
// as it decides to stop their holder, which this node learns only from its next heartbeat. An extra container neither
// waits for memory nor makes another wait: the lender judges it by what is in use.
func (t *containers) admit(c *container) error {
	overdue := false
	deadline := time.After(maxMemoryWait)
	for c.ctx.Err() == nil {
		changed := t.tryAdmit(c, overdue)
		if changed == nil {
			return nil
		}
		t.hurry()
		select {
		case <-changed:
		case <-deadline:
			overdue = true
		case <-c.ctx.Done():
		}
	}
	return c.ctx.Err()
}

// tryAdmit returns nil, or what to wait on before trying again.
func (t *containers) tryAdmit(c *container, overdue bool) <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	gpus, inUse := t.gpuCount(c.size), t.admitted[resource.Memory]
	if gpus > len(t.gpus) {
		why := fmt.Sprintf("The container needs %d GPUs, and %s has %d.", gpus, t.id, len(t.gpus))
		c.cancel(ending{cluster.ExitAborted, why})
	}
	lacksMemory := !grantsExtra(c.grant) && inUse > 0 && inUse+c.size[resource.Memory] > t.capacity[resource.Memory]
	if gpus > len(t.freeGPUs) || lacksMemory && !overdue {
		return t.changed
	}
	c.where.GPUs = slices.Clone(t.freeGPUs[:gpus])
	t.occupy(c)
	return nil
}

func (s *settings) gpuCount(size resource.Vector) int {
	if i := s.types.Index(resource.GPUName); i >= 0 {
		return int(size[i])
	}
	return 0
}

// occupy counts a container's resources as taken. The caller holds mu.
func (t *containers) occupy(c *container) {
	c.admitted = true
	t.count(c)
	t.freeGPUs = slices.DeleteFunc(t.freeGPUs, func(index int) bool { return slices.Contains(c.where.GPUs, index) })
}

// count enters an admitted container's grant in the node's sums. The caller holds mu.
func (t *containers) count(c *container) {
	if grantsExtra(c.grant) {
		t.extras[c] = true
	} else {
		t.admitted = t.admitted.Add(c.size)
	}
}

// uncount undoes count. The caller holds mu.
func (t *containers) uncount(c *container) {
	if grantsExtra(c.grant) {
		delete(t.extras, c)
	} else {
		t.admitted = t.admitted.Sub(c.size)
	}
}

// vacate undoes occupy. The caller holds mu.
func (t *containers) vacate(c *container) {
	if !c.admitted {
		return
	}
	c.admitted = false
	t.uncount(c)
	for _, index := range c.where.GPUs {
		if slices.Contains(t.gpus, index) { // a restart may have taken it out of use
			t.freeGPUs = append(t.freeGPUs, index)
		}
	}
	slices.Sort(t.freeGPUs)
}

func (t *containers) sizeOf(c *container) resource.Vector {
	t.mu.Lock()
	defer t.mu.Unlock()
	return c.size
}

func (t *containers) regrant(c *container, grant *yarnpb.ContainerTokenIdentifier, size resource.Vector) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	promotes := grantsExtra(c.grant) && !grantsExtra(grant) && grant.GetVersion() >= c.grant.GetVersion()
	switch {
	case c.end != nil:
		return fmt.Errorf("container %s %w", c.id, errRecentlyStopped)
	case c.evicted:
		return errEvicted
	case grantsExtra(grant) && !grantsExtra(c.grant):
		return fmt.Errorf("%s is a regular container, and cannot become an extra one", c.id)
	case grant.GetVersion() <= c.grant.GetVersion() && !promotes:
		return fmt.Errorf("%s already has version %d, so version %d comes too late",
			c.id, c.grant.GetVersion(), grant.GetVersion())
	case t.gpuCount(size) != t.gpuCount(c.size):
		return fmt.Errorf("the GPUs of %s cannot change while it runs", c.id)
	}
	if !size.FitsIn(c.size) {
		larger := &yarnpb.Container{Id: grant.ContainerId, Resource: grant.Resource, Version: grant.Version}
		t.increased = append(t.increased, larger)
	}
	if c.admitted {
		t.uncount(c)
		defer t.count(c)
	}
	c.grant, c.size = grant, size
	t.announce()
	return nil
}

// readmit counts the resources of a container that has outlived the previous run, whether or not they fit.
func (t *containers) readmit(c *container, outside bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c.outside = outside
	t.occupy(c)
}

// room returns what the regular containers have been admitted with, and what the node offers.
func (t *containers) room() (admitted, capacity resource.Vector) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.admitted, t.capacity
}

// setCapacity takes the size that the ResourceManager has given the node, if it has given one.
func (t *containers) setCapacity(size *yarnpb.Resource) {
	if size == nil {
		return
	}
	capacity, _ := size.Vector(t.types)
	t.mu.Lock()
	defer t.mu.Unlock()
	if capacity != t.capacity {
		t.capacity = capacity
		t.announce()
		t.Log.Info("the ResourceManager has resized the node", "resources", t.types.Format(capacity))
	}
}
