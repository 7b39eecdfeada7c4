package cluster

import (
	"slices"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
)

const (
	// Past maxSizesByPriority, containers of one size are summed whatever their priority. Past maxSizes, those of a
	// new size go into one sum that has no size.
	maxSizesByPriority = 16
	maxSizes           = 32
	// saveSizesEveryMs is how much of the sums a crash can lose. A peak is stored as soon as it has risen by a step.
	saveSizesEveryMs = 30_000
	peakStepPercent  = 3
	// briefMs is how soon after its grant a container can be stopped before its node has had a chance to measure it.
	briefMs = 10_000
	// blindMs is how long a container may go unmeasured, as while its files are fetched, and still count as measured.
	blindMs = 60_000
)

// SizeUse is what an application's containers of one role, priority and size held and used. Like the rest of an
// AppRecord, it is stored under its fields' names.
type SizeUse struct {
	AM       bool  `json:",omitzero"`
	Priority int32 `json:",omitzero"`
	// MemoryMB and VCores are zero in the one that sums up the sizes for which there was no room.
	MemoryMB, VCores int64

	// Unmeasured counts those of the Containers whose peak is unknown, and OutOfMemory those killed for memory.
	Containers              int64
	Unmeasured, OutOfMemory int64 `json:",omitzero"`
	// PeakMB is the highest of any, and HeapMB the largest -Xmx. LeastHeapMB is zero if a measured one had none.
	PeakMB, HeapMB, LeastHeapMB int32 `json:",omitzero"`
	// StoredPeakMB is the PeakMB that last caused a write.
	StoredPeakMB int32 `json:",omitzero"`
	// Measured and Estimated are the time for which nodes reported each container's use, and only their sum.
	Measured, Estimated UseSum `json:",omitzero"`
}

// UseSum compares what containers held and used over Ms of their lives, added together.
type UseSum struct {
	Ms                       int64
	HeldMBSeconds, MBSeconds float64
	HeldVCoreMs, CPUMs       float64
}

// Add counts another in.
func (s *UseSum) Add(other UseSum) {
	s.Ms += other.Ms
	s.HeldMBSeconds += other.HeldMBSeconds
	s.MBSeconds += other.MBSeconds
	s.HeldVCoreMs += other.HeldVCoreMs
	s.CPUMs += other.CPUMs
}

// UseOver returns the sum for a use of something of a size.
func UseOver(ms int64, size *resource.Vector, mbSeconds, cpuMs float64) UseSum {
	return UseSum{
		Ms:            ms,
		HeldMBSeconds: float64(size[resource.Memory]) * float64(ms) / 1000,
		MBSeconds:     mbSeconds,
		HeldVCoreMs:   float64(size[resource.VCores]) * float64(ms),
		CPUMs:         cpuMs,
	}
}

// sizeOf returns the place of a container's sum, which it adds if there is none.
func sizeOf(sizes []SizeUse, k *container) ([]SizeUse, *SizeUse) {
	key := SizeUse{AM: k.AM, Priority: k.Priority, MemoryMB: k.size[resource.Memory], VCores: k.size[resource.VCores]}
	var alike, rest *SizeUse
	for i := range sizes {
		s := &sizes[i]
		switch {
		case s.MemoryMB == 0:
			rest = s
		case s.MemoryMB != key.MemoryMB || s.VCores != key.VCores || s.AM != key.AM:
		case s.Priority == key.Priority:
			return sizes, s
		default:
			alike = s
		}
	}
	switch {
	case len(sizes) >= maxSizesByPriority && alike != nil:
		return sizes, alike
	case rest != nil:
		return sizes, rest
	case len(sizes) >= maxSizes:
		key = SizeUse{}
	}
	sizes = append(sizes, key)
	return sizes, &sizes[len(sizes)-1]
}

func (s *SizeUse) addPeak(k *container) {
	if s.PeakMB == 0 {
		s.LeastHeapMB = k.use.HeapMB
	}
	s.PeakMB = max(s.PeakMB, k.use.PeakMB)
	s.HeapMB = max(s.HeapMB, k.use.HeapMB)
	s.LeastHeapMB = min(s.LeastHeapMB, k.use.HeapMB)
}

// add counts a container that has run until nowMs. Unless it ranToItsEnd, it was stopped or still runs.
func (s *SizeUse) add(k *container, ranToItsEnd bool, nowMs int64) {
	s.Containers++
	heldMs := nowMs - k.StartMs
	if k.use.Measured() {
		s.addPeak(k)
		s.Measured.Add(UseOver(k.use.MeasuredMs, k.size, float64(k.use.MBSeconds), float64(k.use.CPUMs)))
		isMostlyUnseen := heldMs-k.use.MeasuredMs > max(blindMs, k.use.MeasuredMs)
		if isMostlyUnseen || k.version != 0 { // The peak of one that was resized is not of this size.
			s.Unmeasured++
		}
		return
	}
	if k.estimate.Ms > 0 {
		s.Estimated.Add(UseOver(k.estimate.Ms, k.size, float64(k.estimate.MBSeconds), float64(k.estimate.CPUMs)))
	}
	didNothing := !ranToItsEnd && k.node.measures && (k.preparing || heldMs < briefMs)
	if !didNothing {
		s.Unmeasured++
	}
}

// noteUse adds an ended container to its application's sums, and stores them when a crash would lose what matters.
func (c *Cluster) noteUse(k *container, exit int32) {
	a := k.attempt.app
	var s *SizeUse
	a.Sizes, s = sizeOf(a.Sizes, k)
	hadDoubt := s.Unmeasured+s.OutOfMemory > 0
	if k.wasCountedBeforeRestart() {
		s.addPeak(k)
	} else {
		s.add(k, exit >= 0, c.nowMs)
	}
	if exit == ExitPhysicalMemory || exit == ExitVirtualMemory {
		s.OutOfMemory++
	}
	isNews := !hadDoubt && s.Unmeasured+s.OutOfMemory > 0 ||
		int64(s.PeakMB)*100 > int64(s.StoredPeakMB)*(100+peakStepPercent)
	isDue := c.nowMs-max(a.SizesSavedMs, a.Submission.SubmitMs) >= saveSizesEveryMs
	if (isNews || isDue) && c.config.Durable && a.Outcome == "" {
		s.StoredPeakMB, a.SizesSavedMs = s.PeakMB, c.nowMs
		c.save(a)
	}
}

// wasCountedBeforeRestart is for an end that a node tells again, because the last ResourceManager had not yet
// acknowledged it. The node brings it as it registers, and its life was over before the record was written.
func (k *container) wasCountedBeforeRestart() bool {
	a := k.attempt.app
	return k.fetchedMs == broughtEnded && k.use.Measured() && k.StartMs+k.use.MeasuredMs <= a.storedAsOfMs
}

// broughtEnded is the fetchedMs of a recovered container that had ended already.
const broughtEnded = -1

// withLiveSizes adds the running containers to sums that the caller owns.
func (a *app) withLiveSizes(sizes []SizeUse, nowMs int64) []SizeUse {
	for k := range a.liveContainers {
		if k.phase == Running {
			var s *SizeUse
			sizes, s = sizeOf(sizes, k)
			s.add(k, false, nowMs)
		}
	}
	return sizes
}

// AppUse returns what an application's containers have held and used so far, the running ones included.
func (v View) AppUse(id ids.App) []SizeUse {
	a := v.c.apps[id]
	if a == nil {
		return nil
	}
	return a.withLiveSizes(slices.Clone(a.Sizes), v.c.nowMs)
}

// recordToStore counts the running containers in if the application has its outcome: the record is then the last to
// be stored, and they would not be recovered.
func (c *Cluster) recordToStore(a *app) *AppRecord {
	record := &a.currentReport().AppRecord
	if a.Outcome != "" && a.sched != nil {
		record = new(*record)
		record.Sizes = a.withLiveSizes(slices.Clone(a.Sizes), c.nowMs)
	}
	return record
}
