package nodemanager

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/node/cgroup"
	"github.com/clew-project/clew/internal/node/gpu"
	"github.com/clew-project/clew/internal/node/launch"
)

const (
	cgroupsKey = ownPrefix + "cgroups"
	busyKey    = ownPrefix + "reclaim.max-cpu-percent"

	lendingModeKey = "clew.reclaim.mode"
)

// shortageLasts is how long after the kernel has reported a shortage its kills are put down to that.
const shortageLasts = time.Second

// isolation is how containers are held to their size.
type isolation struct {
	cgroupMode      string
	limitMemory     bool
	strictCPU       bool
	cpuShare        float64 // of the machine, for all containers together
	busyShare       float64 // of the processors, above which the node lends nothing
	lendingWanted   bool    // the site's file has it on; the ResourceManager's own copy is the one that decides
	monitorInterval time.Duration
}

func (s *settings) readIsolation(r *conf.Reader) {
	s.cgroupMode = r.OneOf(cgroupsKey, "auto", "auto", "required", "off")
	enforced := r.Bool(prefix+"resource.memory.enforced", true)
	s.limitMemory = r.Bool(prefix+"resource.memory.enabled", false) && enforced
	s.limitMemory = r.Bool(prefix+"pmem-check-enabled", true) || s.limitMemory
	s.strictCPU = r.Bool(lcePrefix+"cgroups.strict-resource-usage", false)
	s.busyShare = float64(r.IntIn(busyKey, 90, 1, 100)) / 100
	s.lendingWanted = strings.EqualFold(r.String(lendingModeKey, ""), "on")
	if s.lendingWanted && s.barToLending() != nil {
		r.Warnf(lendingModeKey, "a node with this file lends nothing, since %v", s.barToLending())
	}
	nodeInterval := r.PositiveMillis(prefix+"resource-monitor.interval-ms", time.Second)
	s.monitorInterval = r.PositiveMillis(prefix+"container-monitor.interval-ms", nodeInterval)
	if r.Bool(prefix+"vmem-check-enabled", false) {
		r.Warnf(prefix+"vmem-check-enabled", "clew never kills a container for virtual memory, which costs nothing")
	}
}

// barToLending returns the setting with which the node could not take lent memory back, or nil.
func (i *isolation) barToLending() error {
	switch {
	case i.cgroupMode == "off":
		return fmt.Errorf("%s is off", cgroupsKey)
	case !i.limitMemory:
		return fmt.Errorf("%spmem-check-enabled is false, so no container is held to its size", prefix)
	}
	return nil
}

// isolator holds containers to their size with cgroups, and ties them to this process where they must not outlive it.
type isolator struct {
	*common
	containers   *containers
	cgroups      *cgroup.Tree // nil where memory is polled
	noCgroups    error        // why, unless they are off
	shortageAtMs atomic.Int64 // when version 1 last found the node out of memory, while it had extra containers
	unownedBytes atomic.Int64 // held in the cgroups but by no running container, such as files left in a tmpfs
	gpuNodes     *gpu.Nodes   // nil unless cgroups keep each container to its own GPUs
	// lifeline is a pipe that closes with this process. It is nil if containers outlive it.
	lifeline, lifelineHeld *os.File
}

// open sets up the cgroups of the node with this name.
func (i *isolator) open(name string) (err error) {
	if !i.recovery {
		i.lifeline, i.lifelineHeld, err = os.Pipe()
		if err != nil {
			return err
		}
	}
	if i.cgroupMode == "off" {
		return nil
	}
	var cpus float64
	if i.cpuShare < 1 {
		cpus = i.containerCPUs()
	}
	i.cgroups, err = cgroup.Open(fmt.Sprintf("clew-%s-%d", name, i.id.Port), cpus)
	switch {
	case err == nil:
		i.Log.Info("containers are confined by cgroups", "version", i.cgroups.Version())
		if i.cgroups.ReachedCeiling() { // while nobody watched, perhaps
			i.shortageAtMs.Store(time.Now().UnixMilli())
		}
	case i.cgroupMode == "required":
		return fmt.Errorf("%s is required: %w", cgroupsKey, err)
	default:
		i.noCgroups = err
		i.Log.Info("no cgroups: memory is polled, and CPU is not limited", "reason", err)
	}
	return nil
}

// confineGPUs follows open.
func (i *isolator) confineGPUs() {
	if len(i.gpus) == 0 {
		return
	}
	nodes, err := gpu.FindNodes("/", i.gpuDevices)
	if i.cgroups == nil {
		err = errors.New("there are no cgroups")
	} else if err == nil {
		err = i.cgroups.ControlDevices(nodes.Others(nil))
	}
	if err != nil {
		i.Log.Info("GPUs are not confined: each container is only told which are its own", "reason", err)
		return
	}
	i.gpuNodes = nodes
	i.Log.Info("each container can open only its own GPUs")
}

// containerCPUs is the number of processors that the node's vcores stand for.
func (s *settings) containerCPUs() float64 { return s.cpuShare * float64(runtime.GOMAXPROCS(0)) }

func (s *settings) cgroupLimits(c containerInfo) cgroup.Limits {
	limits := cgroup.Limits{VCores: c.size[resource.VCores], Least: c.extra()}
	if !limits.Least {
		limits.VCores = max(limits.VCores, 1) // or a promoted container of no vcores would keep the least weight
	}
	if s.limitMemory {
		limits.MemoryBytes = c.size[resource.Memory] << 20
	}
	if s.strictCPU {
		limits.CPUs = s.containerCPUs() * min(float64(c.size[resource.VCores])/float64(s.configured[resource.VCores]), 1)
	}
	return limits
}

// prune removes the node's own cgroups if no container is in them.
func (i *isolator) prune() {
	if i.cgroups != nil {
		i.cgroups.Prune()
	}
}

// Close ends the containers that are tied to this process.
func (i *isolator) Close() error {
	i.prune()
	if i.lifeline == nil {
		return nil
	}
	return errors.Join(i.lifelineHeld.Close(), i.lifeline.Close())
}

// limit gives a container's cgroup its new grant. The caller holds c.limiting.
func (i *isolator) limit(c *container) {
	group := c.cgroup.Load()
	if group != nil {
		// Version 1 refuses a limit below what is in use. Polling then ends the container, as version 2 would.
		err := group.Limit(i.cgroupLimits(i.containers.info(c)))
		c.polled.Store(err != nil)
	}
}

func (i *isolator) createCgroup(c *container) (err error) {
	c.limiting.Lock()
	defer c.limiting.Unlock()
	var group *cgroup.Group
	if i.cgroups != nil {
		group, err = i.cgroups.Create(c.id.String(), i.cgroupLimits(i.containers.info(c)))
	}
	c.where.Cgroup = group
	c.cgroup.Store(group)
	c.polled.Store(group == nil)
	if err == nil && i.gpuNodes != nil {
		err = group.Deny(i.gpuNodes.Others(c.where.GPUs))
	}
	return err
}

func (i *isolator) removeCgroup(c *container) {
	c.limiting.Lock()
	defer c.limiting.Unlock()
	group := c.cgroup.Load()
	if group != nil {
		i.warnIf(group.Remove(), "cannot remove a container's cgroup", "container", c.id)
		c.cgroup.Store(nil)
	}
}

func (i *isolator) supervision(c *container) launch.Supervision {
	s := launch.Supervision{Journal: i.journalOf(c.id), KillDelay: i.killDelay, Lifeline: i.lifeline}
	group := c.where.Cgroup
	if group != nil && i.containers.info(c).extra() {
		s.OOMScore = cgroup.FirstToDie
	}
	if group != nil && group.V2 {
		s.CgroupV2 = group.Memory
	} else if group != nil {
		s.CgroupsV1 = group.Dirs()
	}
	return s
}

func (i *isolator) recentShortage() bool {
	return time.Since(time.UnixMilli(i.shortageAtMs.Load())) < shortageLasts
}

// outgrew reports whether the kernel killed in a container for its own limit, and not for the node's or the machine's.
// Version 1 does not record which, and any container that writes files reaches its limit with cache. So there the
// container must also have held nearly all that it may, at a time when the node was not short.
func (i *isolator) outgrew(c *container, group *cgroup.Group, limitBytes int64) bool {
	if group.V2 {
		return group.ReachedLimit()
	}
	// It may have grown and been killed since its last sample.
	used := c.meter.read()
	var now reading
	c.readCgroup(&now)
	used.add(now)
	return group.ReachedLimit() && !i.recentShortage() && used.PeakBytes >= limitBytes*3/4
}

// killedByKernel reports whether one of the container's processes was killed for lack of memory.
func (i *isolator) killedByKernel(c *container) (ending, bool) {
	group := c.cgroup.Load()
	if group == nil {
		return ending{}, false
	}
	killed, peak := group.OutOfMemory()
	if !killed {
		return ending{}, false
	}
	now := i.containers.info(c)
	limit := now.size[resource.Memory] << 20
	if now.extra() && !i.outgrew(c, group, limit) {
		return eviction(fmt.Sprintf("Container %s ran on lent memory, and the kernel took that back: "+
			"%s ran out of memory.", c.id, i.id)), true
	}
	peak = cmp.Or(peak, limit)
	if peak < limit*9/10 || !i.limitMemory {
		why := fmt.Sprintf("The machine ran out of memory, and the kernel killed a process of %s, "+
			"which had used up to %s of its %s.", c.id, formatMB(peak), formatMB(limit))
		return ending{128 + int32(syscall.SIGKILL), why}, true
	}
	return overMemory(c, peak, limit, " The kernel enforced the limit."), true
}
