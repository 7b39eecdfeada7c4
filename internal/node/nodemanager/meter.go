package nodemanager

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

// use is what a container has used since its launch. Memory is what cannot be dropped.
type use struct {
	Bytes       int64 `json:"bytes"`
	PeakBytes   int64 `json:"peakBytes"`
	MBMs        int64 `json:"mbMs"` // memory summed over time
	CPUMs       int64 `json:"cpuMs"`
	MeasuredMs  int64 `json:"measuredMs"`
	HeapMB      int64 `json:"heapMb,omitempty"` // the most that its command allows a JVM
	Samples     int64 `json:"samples"`
	SampledAtMs int64 `json:"sampledAtMs"` // or launched, before the first sample

	// These are as of the last sample, from which the next one works out what came between.
	CacheBytes      int64 `json:"cacheBytes"`
	KernelPeakBytes int64 `json:"kernelPeakBytes"`
	EarlierCPUMs    int64 `json:"earlierCpuMs"` // of the runs before this one, if it is retried in place
}

// reading is a look at a container, through its cgroup or its processes.
type reading struct {
	at         time.Time
	heldBytes  int64
	cacheBytes int64
	// kernelPeakBytes is the most that held memory and cache have come to together, or 0.
	kernelPeakBytes int64
	runCPU          time.Duration // of the processes of this run
	groupCPU        time.Duration // of all runs, or 0
	final           bool          // its processes have ended
}

// add takes a reading into account.
func (u *use) add(r reading) {
	u.PeakBytes = max(u.PeakBytes, r.heldBytes)
	if r.kernelPeakBytes > u.KernelPeakBytes {
		// The kernel's peak lies between this sample and the last, and so does the cache that was part of it. Of the
		// two figures for that the larger is taken, or a container that deletes its files would seem to have held them.
		u.PeakBytes = max(u.PeakBytes, r.kernelPeakBytes-max(r.cacheBytes, u.CacheBytes))
		u.KernelPeakBytes = r.kernelPeakBytes
	}
	level := r.heldBytes
	if r.final {
		level = cmp.Or(u.Bytes, u.PeakBytes) // a container that was never seen running counts at its peak
		r.heldBytes = 0
	}
	elapsedMs := max(r.at.UnixMilli()-u.SampledAtMs, 0)
	u.MBMs += wholeMB(level) * elapsedMs
	u.MeasuredMs += elapsedMs
	u.CPUMs = max(u.CPUMs, u.EarlierCPUMs+r.runCPU.Milliseconds(), r.groupCPU.Milliseconds())
	u.Bytes, u.CacheBytes, u.SampledAtMs = r.heldBytes, r.cacheBytes, r.at.UnixMilli()
	u.Samples++
}

// ranMs is the time since the launch, or 0 before it.
func (u use) ranMs(now time.Time) int64 {
	if u.SampledAtMs == 0 {
		return 0
	}
	return u.MeasuredMs + now.UnixMilli() - u.SampledAtMs
}

// wholeMB rounds up.
func wholeMB(bytes int64) int64 { return (bytes + 1<<20 - 1) >> 20 }

// message is nil until there is a sample.
func (u use) message() *yarnpb.ContainerUse {
	if u.Samples == 0 {
		return nil
	}
	message := &yarnpb.ContainerUse{
		MemoryMb:        new(wholeMB(u.Bytes)),
		PeakMemoryMb:    new(wholeMB(u.PeakBytes)),
		MemoryMbSeconds: new((u.MBMs + 500) / 1000),
		CpuMs:           &u.CPUMs,
		MeasuredMs:      &u.MeasuredMs,
	}
	if u.HeapMB > 0 {
		message.HeapMb = &u.HeapMB
	}
	return message
}

var heapOption = regexp.MustCompile(`(?:^|[\s'"=])-Xmx(\d{1,15})([kKmMgG]?)\b`)

// heapMB reads the last -Xmx of a command, which is the one that a JVM obeys. It returns 0 if there is none.
func heapMB(command []string) int64 {
	options := heapOption.FindAllStringSubmatch(strings.Join(command, " "), -1)
	if len(options) == 0 {
		return 0
	}
	last := options[len(options)-1]
	amount, _ := strconv.ParseInt(last[1], 10, 64)
	switch strings.ToLower(last[2]) {
	case "g":
		return amount << 10
	case "m":
		return amount
	case "k":
		return wholeMB(amount << 10)
	}
	return wholeMB(amount)
}

// meter keeps a container's use. Its lock is held around nothing else.
type meter struct {
	mu      sync.Mutex
	use     use
	stopped bool // the final reading is in, and a sample that was under way comes too late
}

// start is called at each launch.
func (m *meter) start(now time.Time, heapMB int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.use.SampledAtMs, m.use.EarlierCPUMs, m.stopped = now.UnixMilli(), m.use.CPUMs, false
	m.use.HeapMB = heapMB
}

// restore goes on from what an earlier NodeManager had measured.
func (m *meter) restore(stored use) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.use = stored
}

// add returns the processor time that is new in the reading.
func (m *meter) add(r reading) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopped {
		return 0
	}
	before := m.use.CPUMs
	m.use.add(r)
	m.stopped = r.final
	return time.Duration(m.use.CPUMs-before) * time.Millisecond
}

func (m *meter) read() use {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.use
}
