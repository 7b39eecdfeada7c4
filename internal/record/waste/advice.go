package waste

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/base/recurring"
	"github.com/clew-project/clew/internal/core/resource"
)

const (
	// MarginPercent is added to the highest peak.
	MarginPercent = 20
	// leastRuns is how many sound runs advice must rest on.
	leastRuns = 2
)

// Advice is about one role of a recurring job. It has either Settings or a Reason why there are none.
type Advice struct {
	Role Role `json:"role"`
	// AskedMB is the size in the latest run, and PeakMB the highest peak of any run, sound or not.
	AskedMB int64 `json:"askedMB"`
	PeakMB  int64 `json:"peakMB"`
	// Runs counts the sound runs that it rests on, and LeftOut the others that have ended.
	Runs    int `json:"runs"`
	LeftOut int `json:"leftOut"`

	AdvisedMB int64     `json:"advisedMB,omitempty"`
	Settings  []Setting `json:"settings,omitempty"`
	Note      string    `json:"note,omitempty"`
	Reason    string    `json:"reason,omitempty"`
}

// Rounding is what the scheduler does to a size that is asked for.
type Rounding struct{ Minimum, Increment resource.Vector }

func (r Rounding) up(mb int64) int64 {
	return resource.New(mb, 1).Max(r.Minimum).RoundUp(r.Increment)[resource.Memory]
}

// evidence is what all the runs of a job show of one role.
type evidence struct {
	role Role
	// latest is from the run that was submitted last, of those that have ended. hasSeveralSizes is about that run.
	latest          Size
	latestMs        int64
	hasSeveralSizes bool
	// soundRuns are by vcores, since an executor that runs more tasks at once needs more memory.
	soundRuns map[int64]int
	endedRuns int
	// A run that proves nothing can still disprove: every run counts for these two.
	peakMB, tooSmallMB int64
}

// jobEvidence has an entry for each role.
type jobEvidence []*evidence

func (j *jobEvidence) add(run *Run) {
	// A container that was killed or unseen may have changed what those of other roles had to do.
	isSound := run.Succeeded && !slices.ContainsFunc(run.Sizes, func(s Size) bool {
		return s.Unmeasured > 0 || s.OutOfMemory > 0 || s.Estimated || s.MemoryMB == 0
	})
	byRole := map[Role][]Size{}
	for _, s := range run.Sizes {
		byRole[s.Role] = append(byRole[s.Role], s)
	}
	for role, sizes := range byRole {
		at := slices.IndexFunc(*j, func(e *evidence) bool { return e.role == role })
		if at < 0 {
			at = len(*j)
			*j = append(*j, &evidence{role: role, soundRuns: map[int64]int{}})
		}
		(*j)[at].add(run, sizes, isSound)
	}
}

func (e *evidence) add(run *Run, sizes []Size, isSound bool) {
	for _, s := range sizes {
		e.peakMB = max(e.peakMB, s.PeakMB)
		if s.OutOfMemory > 0 {
			e.tooSmallMB = max(e.tooSmallMB, s.MemoryMB)
		}
	}
	if run.EndMs == 0 {
		return
	}
	e.endedRuns++
	if isSound && sizes[0].PeakMB > 0 {
		e.soundRuns[sizes[0].VCores]++
	}
	if run.SubmitMs >= e.latestMs {
		e.latest, e.latestMs, e.hasSeveralSizes = sizes[0], run.SubmitMs, len(sizes) > 1
	}
}

// advise returns the advice for each role that has a setting, the largest gain first.
func (j jobEvidence) advise(job recurring.Job, rounding Rounding) (list []Advice) {
	for _, e := range j {
		how := sizingOf(job, e.role)
		if how != nil && e.endedRuns > 0 {
			list = append(list, j.withDoubtful(*e).advise(how, rounding))
		}
	}
	slices.SortFunc(list, func(a, b Advice) int {
		return cmp.Or(cmp.Compare(b.gainMB(), a.gainMB()), cmp.Compare(a.Role, b.Role))
	})
	return list
}

// withDoubtful counts against a role what was seen of containers that may have had it.
func (j jobEvidence) withDoubtful(e evidence) *evidence {
	for _, other := range j {
		if other.role.mayStandFor(e.role) {
			e.peakMB, e.tooSmallMB = max(e.peakMB, other.peakMB), max(e.tooSmallMB, other.tooSmallMB)
		}
	}
	return &e
}

func (a *Advice) gainMB() int64 { return a.AskedMB - cmp.Or(a.AdvisedMB, a.AskedMB) }

func (e *evidence) advise(how *sizing, rounding Rounding) Advice {
	a := Advice{Role: e.role, AskedMB: e.latest.MemoryMB, PeakMB: e.peakMB, Runs: e.soundRuns[e.latest.VCores]}
	a.LeftOut = e.endedRuns - a.Runs
	neededMB, heapMB := e.need(how)
	containerMB := rounding.up(neededMB)
	switch {
	case e.tooSmallMB >= a.AskedMB && e.tooSmallMB > 0:
		a.Reason = "a container ran out of memory at " + human.Memory(float64(e.tooSmallMB))
	case e.peakMB == 0 && e.latest.Estimated:
		a.Reason = "its use is only an estimate"
	case a.Runs < leastRuns:
		a.Reason = fmt.Sprintf("it takes %d runs that succeeded and were measured in full", leastRuns)
	case e.hasSeveralSizes:
		a.Reason = "its latest run had several sizes, which no one setting gives"
	case how.leastHeapMB > 0 && e.latest.HeapMB == 0:
		a.Reason = "its latest run had no one -Xmx that the nodes could see"
	case neededMB >= a.AskedMB:
		a.Reason = "it needs what it asks for"
	case containerMB >= a.AskedMB:
		a.Reason = fmt.Sprintf("%s would do, but the scheduler rounds that up to %s",
			human.Memory(float64(neededMB)), human.Memory(float64(containerMB)))
	default:
		if heapMB > 0 { // The heap gets what rounding has added.
			heapMB = max(heapMB, min(how.heapIn(containerMB), e.latest.HeapMB))
		}
		a.AdvisedMB, a.Settings, a.Note = containerMB, how.settings(containerMB, heapMB), how.note
	}
	return a
}

// need returns the least container, and the least heap in it.
//
// A node cannot see how much of a peak was heap, so each part must be able to hold the whole. The heap either has room
// for the whole peak, or stays as it is. It never grows: a JVM fills a larger heap before it collects, and would take
// the room that Python's workers or a streaming task had beside it.
func (e *evidence) need(how *sizing) (containerMB, heapMB int64) {
	containerMB = (max(e.peakMB, e.tooSmallMB)*(100+MarginPercent) + 99) / 100
	if how.leastHeapMB == 0 {
		return containerMB, 0
	}
	heapMB = min(max(containerMB, how.leastHeapMB), e.latest.HeapMB)
	return max(containerMB, how.containerFor(heapMB)), heapMB
}
