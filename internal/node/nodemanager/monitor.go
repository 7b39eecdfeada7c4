package nodemanager

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/internal/node/machine"
	"github.com/clew-project/clew/internal/node/proctree"
)

const maxProcessesListed = 10

// utilization is what is really in use. Its messages are replaced, never changed.
type utilization struct{ node, containers *yarnpb.ResourceUtilization }

// monitor measures the machine and the containers, and kills those that are over their memory or log too much.
type monitor struct {
	*common
	containers *containers
	isolator   *isolator

	// These are as of the last sample, and belong to the task that takes them.
	at         time.Time
	cpuSeconds float64
	samples    map[*container]sample

	mu    sync.Mutex
	usage utilization
}

func (m *monitor) start() {
	if m.maxLogBytes > 0 {
		m.tasks.Every(m.logCheckInterval, m.checkLogSizes)
	}
	m.tasks.Every(m.monitorInterval, m.sample)
	if m.recovery {
		m.tasks.Every(m.monitorInterval, m.containers.saveUse)
	}
}

func (m *monitor) latest() utilization {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.usage
}

type sample struct {
	cpu                    time.Duration
	rssBytes, virtualBytes int64
	pids                   map[int]bool
}

func (m *monitor) sample() {
	now := time.Now()
	elapsed := now.Sub(m.at).Seconds()
	memoryBytes, swapBytes, cpuSeconds := machine.Use()
	heldBytes := m.isolator.heldBytes()
	total := m.sampleContainers()
	m.isolator.measureUnowned(heldBytes)
	// Containers' use is in vcores, and the machine's in processors, as in Hadoop.
	vcores := total.cpu.Seconds() / elapsed * float64(m.configured[resource.VCores]) / m.containerCPUs()
	usage := utilization{
		node:       newUtilization(memoryBytes, memoryBytes+swapBytes, max(cpuSeconds-m.cpuSeconds, 0)/elapsed),
		containers: newUtilization(total.rssBytes, total.virtualBytes, vcores),
	}
	m.at, m.cpuSeconds = now, cpuSeconds
	m.mu.Lock()
	defer m.mu.Unlock()
	m.usage = usage
}

func newUtilization(physicalBytes, virtualBytes int64, cpu float64) *yarnpb.ResourceUtilization {
	return &yarnpb.ResourceUtilization{
		Pmem: new(int32(physicalBytes >> 20)),
		Vmem: new(int32(min(virtualBytes>>20, 1<<31-1))),
		Cpu:  new(float32(cpu)),
	}
}

// sampleContainers returns the memory of all containers, and the processor time that they have used since the last
// call.
func (m *monitor) sampleContainers() (total sample) {
	running := m.containers.where(func(c *container) bool { return c.process.Load() != nil })
	before := m.samples
	m.samples = make(map[*container]sample, len(running))
	if len(running) == 0 {
		m.isolator.prune()
		return total
	}
	table, err := proctree.Snapshot()
	m.warnIf(err, "cannot list processes")
	for _, c := range running {
		process := c.process.Load()
		if process != nil && process.HelperPID() > 0 {
			processes := table.Descendants(process.HelperPID())
			s := sumUp(processes)
			m.samples[c] = s
			total.rssBytes += s.rssBytes
			total.virtualBytes += s.virtualBytes
			if earlier, ok := before[c]; ok {
				total.cpu += max(s.cpu-earlier.cpu, 0)
			}
			m.containers.measure(c, process.HelperPID(), processes)
			m.rescore(c, processes)
			m.enforce(c, processes, s, before[c])
		}
	}
	return total
}

// rescore finishes a promotion that crossed the container's launch.
func (m *monitor) rescore(c *container, processes []proctree.Process) {
	group := c.cgroup.Load()
	if group != nil && len(processes) > 0 && c.rescore.Swap(false) {
		m.warnIf(group.RestoreScores(), "cannot restore a promoted container's OOM scores", "container", c.id)
	}
}

func sumUp(processes []proctree.Process) sample {
	s := sample{pids: make(map[int]bool, len(processes))}
	for _, p := range processes {
		s.cpu += p.CPU
		s.rssBytes += p.RSSBytes
		s.virtualBytes += p.VirtualBytes
		s.pids[p.PID] = true
	}
	return s
}

func (m *monitor) enforce(c *container, processes []proctree.Process, now, before sample) {
	// The kernel kills only the largest process, and the rest are not to limp on.
	if end, ok := m.isolator.killedByKernel(c); ok {
		m.containers.kill(c, end)
	}
	limit := m.containers.sizeOf(c)[resource.Memory] << 20
	if !m.limitMemory || !c.polled.Load() || now.rssBytes <= limit {
		return
	}
	// Forked workers share most of their pages, so the cheap sum is only a reason to look closely.
	var all, seenBefore int64
	for i, p := range processes {
		processes[i].RSSBytes = machine.ProportionalBytes(p)
		all += processes[i].RSSBytes
		if before.pids[p.PID] {
			seenBefore += processes[i].RSSBytes
		}
	}
	// A process between vfork and exec shows all its parent's memory, so new ones are given until the next sample.
	if seenBefore > limit || all > 2*limit {
		m.containers.kill(c, overMemory(c, all, limit, largest(processes)))
	}
}

func largest(processes []proctree.Process) (text string) {
	slices.SortFunc(processes, func(a, b proctree.Process) int { return cmp.Compare(b.RSSBytes, a.RSSBytes) })
	for _, p := range processes[:min(len(processes), maxProcessesListed)] {
		text += fmt.Sprintf("\n%10s  pid %d  %s", formatMB(p.RSSBytes), p.PID, p.Name)
	}
	return text
}

// overMemory keeps the phrase that Spark looks for in order to advise on memoryOverhead.
func overMemory(c *container, usedBytes, limitBytes int64, detail string) ending {
	why := fmt.Sprintf("Container %s is running beyond its physical memory limit. "+
		"Current usage: %s of %s physical memory used. Killing container.%s",
		c.id, formatMB(usedBytes), formatMB(limitBytes), detail)
	return ending{cluster.ExitPhysicalMemory, why}
}

func (m *monitor) checkLogSizes() {
	for _, c := range m.containers.running() {
		size := c.app.logs.Bytes(c.id)
		if size > m.maxLogBytes {
			why := fmt.Sprintf("Container %s has written %d bytes of logs, and the limit is %d. Killing container.",
				c.id, size, m.maxLogBytes)
			m.containers.kill(c, ending{cluster.ExitExcessLogs, why})
		}
	}
}
