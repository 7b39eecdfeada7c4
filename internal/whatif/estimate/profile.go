package estimate

import (
	"cmp"
	"math"
	"slices"

	"github.com/clew-project/clew/internal/base/recurring"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/record/trace"
)

// Bounds on what is kept of one run. Past them its profile gets coarser.
const (
	maxStages   = 12
	maxRunTimes = 12 // in a stage
	maxPhases   = 12
)

// profile is one finished run of an application, in a few hundred bytes. It never changes.
type profile struct {
	id       string
	job      recurring.Job
	queue    string
	priority int32
	submitMs int64
	// stopped marks one that was killed, so that it says little about how long its job takes.
	stopped bool

	// master is nil for an unmanaged one. The times are those of trace.App.
	master                  *scheduler.Request
	startMs, tailMs, exitMs int64
	// stages are in the order in which they are triggered. An elastic run has one.
	stages []stage
	// lengthMs is how long it took once it had started, and holdMs how long it held its longest container.
	lengthMs, holdMs int64
}

// stage is a trace.Stage with a sample of its run times, or with its phases merged into a few.
type stage struct {
	row             scheduler.Request
	after, delayMs  int64
	count, parallel int64
	runsMs          []int64 // the shortest first
	phases          []trace.Phase
}

func (p *profile) isElastic() bool { return len(p.stages) > 0 && len(p.stages[0].phases) > 0 }

func (p *profile) tasks() (count int64) {
	for i := range p.stages {
		count += p.stages[i].count
	}
	return count
}

// profileOf returns nil for a run that never started, or was not seen whole.
func profileOf(a *trace.App, types resource.Types) *profile {
	if a.GiveUpMs > 0 || a.Partial || a.Running {
		return nil
	}
	p := &profile{
		id: a.ID, job: recurring.JobOf(a.User, a.Type, a.Name), queue: a.Queue, priority: a.Priority,
		submitMs: a.SubmitMs, stopped: a.StopMs > 0, tailMs: a.TailMs,
	}
	if a.Master != nil {
		p.master = new(rowOf(a.Master.Size, a.Master.Label, types))
		p.startMs, p.exitMs = a.Master.StartMs, a.Master.ExitMs
	}
	if slices.ContainsFunc(a.Stages, func(s trace.Stage) bool { return s.Elastic() }) {
		p.stages = []stage{elasticStage(a.Stages, types)}
		p.holdMs = phasesMs(p.stages[0].phases)
	} else {
		p.stages = rigidStages(a.Stages, types)
		for i := range p.stages {
			p.holdMs = max(p.holdMs, slices.Max(p.stages[i].runsMs))
		}
	}
	p.lengthMs = max(p.holdMs+p.tailMs, a.RecordedMs-a.RecordedDelayMs, 1)
	return p
}

func rowOf(size trace.Size, label *string, types resource.Types) scheduler.Request {
	row := scheduler.Request{Location: scheduler.Anywhere, Count: 1}
	row.Size, _ = size.Vector(types)
	if label != nil {
		row.Label, row.HasLabel = *label, true
	}
	return row
}

func stageOf(from *trace.Stage, types resource.Types) stage {
	s := stage{row: rowOf(from.Size, from.Label, types), after: from.After, delayMs: from.DelayMs}
	s.row.Priority = from.Priority
	return s
}

func rigidStages(all []trace.Stage, types resource.Types) (stages []stage) {
	all = slices.Clone(all)
	slices.SortStableFunc(all, func(a, b trace.Stage) int { return cmp.Compare(a.After, b.After) })
	var tasks int64
	for i := range all {
		from := &all[i]
		s := stageOf(from, types)
		s.count, s.parallel = from.Count-from.Backlog, from.Parallel
		if s.count <= 0 || len(from.RunsMs) == 0 {
			continue
		}
		s.runsMs = sampleOf(from.RunsMs)
		like := -1
		for j := range stages {
			if stages[j].row == s.row {
				like = j
			}
		}
		if len(stages) >= maxStages && like >= 0 {
			stages[like].absorb(&s, s.after >= tasks)
		} else {
			stages = append(stages, s)
		}
		tasks += s.count
	}
	return stages
}

// absorb adds a later stage's tasks, which either follow all before them or run beside them.
func (s *stage) absorb(later *stage, follows bool) {
	width, laterWidth := cmp.Or(s.parallel, s.count), cmp.Or(later.parallel, later.count)
	s.parallel = width + laterWidth
	if follows {
		s.parallel = max(width, laterWidth)
	}
	var mixed []int64
	for i := range int64(4 * maxRunTimes) {
		from := s
		if i*(s.count+later.count) >= 4*maxRunTimes*s.count {
			from = later
		}
		mixed = append(mixed, from.runsMs[int(i)%len(from.runsMs)])
	}
	s.count += later.count
	s.runsMs = sampleOf(mixed)
}

// sampleOf returns the means of equal parts of the sorted times, and so keeps the mean of all.
func sampleOf(runsMs []int64) []int64 {
	sorted := slices.Sorted(slices.Values(runsMs))
	sample := make([]int64, min(len(sorted), maxRunTimes))
	for i := range sample {
		sample[i] = mean(sorted[i*len(sorted)/len(sample) : (i+1)*len(sorted)/len(sample)])
	}
	return sample
}

func mean(values []int64) int64 {
	var sum int64
	for _, value := range values {
		sum += value
	}
	return sum / int64(len(values))
}

// elasticStage takes the elastic stage with the most work, and gives it the work of all.
func elasticStage(all []trace.Stage, types resource.Types) stage {
	var main *trace.Stage
	var most, total float64
	for i := range all {
		work := all[i].WorkMs() * float64(all[i].Size[resource.MemoryName])
		total += work
		if all[i].Elastic() && (main == nil || work > most) {
			main, most = &all[i], work
		}
	}
	s := stageOf(main, types)
	s.after, s.count = 0, 1
	step := (len(main.Phases) + maxPhases - 1) / maxPhases
	for part := range slices.Chunk(main.Phases, step) {
		s.phases = append(s.phases, mergePhases(part, max(total, 1)/max(most, 1)))
	}
	return s
}

// mergePhases returns one phase that does so many times the work of several, at their mean width.
func mergePhases(phases []trace.Phase, times float64) trace.Phase {
	workMs, lengthMs := workOf(phases), phasesMs(phases)
	width := int64(math.Round(float64(workMs) / float64(max(lengthMs, 1))))
	if width == 0 {
		return trace.Phase{WorkMs: lengthMs}
	}
	return trace.Phase{Width: width, WorkMs: scaled(workMs, times)}
}

func workOf(phases []trace.Phase) (workMs int64) {
	for _, p := range phases {
		if p.Width > 0 {
			workMs += p.WorkMs
		}
	}
	return workMs
}

// phasesMs returns how long phases take at their full width.
func phasesMs(phases []trace.Phase) (ms int64) {
	for _, p := range phases {
		ms += p.WorkMs / max(p.Width, 1)
	}
	return ms
}

// scaled cannot overflow, nor can a sum of a few of its results.
func scaled(ms int64, factor float64) int64 { return int64(min(float64(ms)*factor, 1<<56)) }

// stageAt returns the stage that a container or an ask belongs to once so many tasks have finished: of those with
// its priority that have been triggered, the first that is not over. The profile must have a stage.
func (p *profile) stageAt(priority int32, finished int64) *stage {
	best, bestScore := &p.stages[0], -1
	var through int64
	for i := range p.stages {
		s := &p.stages[i]
		through += s.count
		score := 0
		if s.row.Priority == priority {
			score += 4
		}
		if s.after <= finished {
			score += 2
		}
		isOver := through <= finished
		if !isOver {
			score++
		}
		if score > bestScore || score == bestScore && isOver {
			best, bestScore = s, score
		}
	}
	return best
}
