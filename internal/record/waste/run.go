// Package waste compares what applications asked for with what they used, and says which size would have held every
// run of a recurring job. It reads no file: history keeps the runs.
package waste

import (
	"cmp"
	"math"
	"slices"

	"github.com/clew-project/clew/internal/core/cluster"
)

// RunVersion is the version of a stored Run.
const RunVersion = 1

// Run is what one application held and used. History stores it.
type Run struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	Name    string `json:"name"`
	Type    string `json:"type"`
	User    string `json:"user"`
	Queue   string `json:"queue"`
	ViewACL string `json:"viewACL,omitempty"`
	// EndMs is zero while it runs.
	SubmitMs  int64  `json:"submitMs"`
	EndMs     int64  `json:"endMs"`
	Succeeded bool   `json:"succeeded,omitempty"`
	Sizes     []Size `json:"sizes"`
}

// Size is an application's containers of one role and size.
type Size struct {
	Role Role `json:"role"`
	// MemoryMB and VCores are zero where containers of several sizes are summed.
	MemoryMB int64 `json:"memoryMB"`
	VCores   int64 `json:"vcores"`

	// Unmeasured counts those of the Containers whose peak is unknown, and OutOfMemory those that ran out of memory.
	Containers  int64 `json:"containers"`
	Unmeasured  int64 `json:"unmeasured,omitempty"`
	OutOfMemory int64 `json:"outOfMemory,omitempty"`
	// PeakMB is the highest of any measured container, and MeanMB and MeanVCores the mean of one over Ms.
	PeakMB     int64   `json:"peakMB"`
	MeanMB     int64   `json:"meanMB"`
	MeanVCores float64 `json:"meanVCores"`
	Ms         int64   `json:"ms"`
	// HeapMB is the -Xmx of them all, or zero if they had none or differed.
	HeapMB int64 `json:"heapMB,omitempty"`
	Sum
}

// Sum is what was asked for and used, over the time for which the use is known.
type Sum struct {
	AskedMBSeconds    float64 `json:"askedMBSeconds"`
	UsedMBSeconds     float64 `json:"usedMBSeconds"`
	AskedVCoreSeconds float64 `json:"askedVCoreSeconds"`
	UsedVCoreSeconds  float64 `json:"usedVCoreSeconds"`
	// Estimated says that some of the use is a share of the sum that a node of Hadoop's reports.
	Estimated bool `json:"estimated,omitempty"`
}

func (s *Sum) add(other Sum) {
	s.AskedMBSeconds += other.AskedMBSeconds
	s.UsedMBSeconds += other.UsedMBSeconds
	s.AskedVCoreSeconds += other.AskedVCoreSeconds
	s.UsedVCoreSeconds += other.UsedVCoreSeconds
	s.Estimated = s.Estimated || other.Estimated
}

// idleMBSeconds is the loss.
func (s *Sum) idleMBSeconds() float64 { return max(s.AskedMBSeconds-s.UsedMBSeconds, 0) }

// Total sums an application's sizes.
func Total(sizes []Size) (sum Sum) {
	for i := range sizes {
		sum.add(sizes[i].Sum)
	}
	return sum
}

// RunOf returns the record of an application, given the sums of its containers.
func RunOf(app *cluster.AppReport, sums []cluster.SizeUse) *Run {
	s := app.Submission
	return &Run{
		Version: RunVersion, ID: s.ID.String(), Name: s.Name, Type: s.Type, User: s.User, Queue: app.Queue,
		ViewACL: s.ViewACL, SubmitMs: s.SubmitMs, EndMs: app.FinishMs,
		Succeeded: app.Outcome == cluster.AppFinished && app.FinalStatus == cluster.StatusSucceeded,
		Sizes:     SizesOf(app, sums),
	}
}

// SizesOf names the roles of an application's containers, and joins the sums of one role and size. The largest loss
// comes first.
func SizesOf(app *cluster.AppReport, sums []cluster.SizeUse) []Size {
	sizes := []Size{}
	for i := range sums {
		sum := &sums[i]
		role := roleOf(app, sum)
		at := slices.IndexFunc(sizes, func(s Size) bool {
			return s.Role == role && s.MemoryMB == sum.MemoryMB && s.VCores == sum.VCores
		})
		if at < 0 {
			at = len(sizes)
			sizes = append(sizes, Size{Role: role, MemoryMB: sum.MemoryMB, VCores: sum.VCores})
		}
		sizes[at].take(sum)
		sizes[at].noteFaults(app.Ends.Groups, sum.AM)
	}
	slices.SortStableFunc(sizes, func(a, b Size) int { return cmp.Compare(b.idleMBSeconds(), a.idleMBSeconds()) })
	return sizes
}

func (s *Size) take(sum *cluster.SizeUse) {
	heapMB := int64(sum.HeapMB)
	switch {
	case sum.PeakMB == 0:
	case sum.HeapMB != sum.LeastHeapMB, s.PeakMB > 0 && s.HeapMB != heapMB:
		s.HeapMB = 0
	default:
		s.HeapMB = heapMB
	}
	s.Containers += sum.Containers
	s.Unmeasured += sum.Unmeasured
	s.OutOfMemory += sum.OutOfMemory
	s.PeakMB = max(s.PeakMB, int64(sum.PeakMB))

	known := sum.Measured
	known.Add(sum.Estimated)
	s.Ms += known.Ms
	s.add(Sum{
		AskedMBSeconds: math.Round(known.HeldMBSeconds), UsedMBSeconds: math.Round(known.MBSeconds),
		AskedVCoreSeconds: known.HeldVCoreMs / 1000, UsedVCoreSeconds: math.Round(known.CPUMs) / 1000,
		Estimated: sum.Estimated.Ms > 0,
	})
	if s.Ms > 0 {
		seconds := float64(s.Ms) / 1000
		s.MeanMB = int64(math.Round(s.UsedMBSeconds / seconds))
		s.MeanVCores = math.Round(100*s.UsedVCoreSeconds/seconds) / 100
	}
	if s.PeakMB > 0 && !s.Estimated {
		s.MeanMB = min(s.MeanMB, s.PeakMB) // A node's sum is in whole MB-seconds, which a short life magnifies.
	}
}

// noteFaults adds what the exit codes did not tell.
func (s *Size) noteFaults(groups []cluster.FailureGroup, isMaster bool) {
	for i := range groups {
		example := &groups[i].Example
		switch {
		case example.AM != isMaster || example.MemoryMB != s.MemoryMB:
		case example.Fault == cluster.FaultHeap:
			s.OutOfMemory = max(s.OutOfMemory, 1)
		case example.Fault == cluster.FaultMachineMemory: // It was cut short of its peak, through no fault of its size.
			s.Unmeasured = max(s.Unmeasured, 1)
		}
	}
}
