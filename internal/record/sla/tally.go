package sla

import (
	"fmt"
	"maps"
	"slices"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/base/stats"
)

const (
	// maxListed bounds the misses that a Result lists.
	maxListed = 500
	// neverMs stands for the wait of a job that never ran.
	neverMs = human.MaxDurationMs
)

// Result is the verdict on one SLA.
type Result struct {
	Name    string  `json:"name"`
	Goal    string  `json:"goal"`
	Measure Measure `json:"measure"`
	// Met holds when no more jobs missed than the percentile allows, and so also when there were none.
	Met    bool  `json:"met"`
	Jobs   int64 `json:"jobs"`
	Misses int64 `json:"misses"`
	// ValueMs is the measure at the SLA's percentile. For finish-by it is the lateness, and LimitMs is zero.
	ValueMs int64 `json:"valueMs"`
	LimitMs int64 `json:"limitMs"`
	// Queues are those that its jobs ran in.
	Queues []string `json:"queues,omitempty"`
	// Missed lists the misses, or if there are many an even sample of them.
	Missed []Miss `json:"missed,omitempty"`
	// CriticalPath is that of the worst run, for an SLA on chains. Its Jobs are runs, and a Miss names a run's first.
	CriticalPath *Path `json:"criticalPath,omitempty"`
}

// Miss is one application that broke an SLA's limit.
type Miss struct {
	App      string `json:"app"`
	Queue    string `json:"queue"`
	SubmitMs int64  `json:"submitMs"`
	ValueMs  int64  `json:"valueMs"`
}

// Value spells the measured value.
func (r *Result) Value() string {
	switch {
	case r.ValueMs >= neverMs*99/100:
		return "never"
	case r.Measure != FinishBy:
		return human.Duration(r.ValueMs)
	case r.ValueMs == 0:
		return "on time"
	}
	return human.Duration(r.ValueMs) + " late"
}

// Verdict spells the result, as "MISSED: 12m, 7 of 40 over".
func (r *Result) Verdict() string {
	if r.Jobs == 0 {
		return "no jobs"
	}
	word := "met"
	if !r.Met {
		word = "MISSED"
	}
	return fmt.Sprintf("%s: %s, %d of %d over", word, r.Value(), r.Misses, r.Jobs)
}

func (r *Result) String() string { return fmt.Sprintf("SLA %s (%s) %s", r.Name, r.Goal, r.Verdict()) }

// AllMet reports whether every SLA is met.
func AllMet(results []Result) bool {
	return !slices.ContainsFunc(results, func(r Result) bool { return !r.Met })
}

// Tally judges jobs one by one, in bounded memory.
type Tally struct {
	file   *File
	counts []count
}

type count struct {
	values stats.Distribution
	misses int64
	missed []Miss
	// Only one in 1<<thinning misses is listed.
	thinning uint
	queues   map[string]bool
	// worst is the run with the highest value and, among those, the longest.
	worst     *Path
	worstRank []int64
}

// NewTally returns a tally with no jobs. That of a nil File has no results.
func (f *File) NewTally() *Tally {
	if f == nil {
		f = &File{}
	}
	return &Tally{f, make([]count, len(f.SLAs))}
}

// Add judges a job, and reports whether it missed a limit. One that may yet keep a limit does not count for it.
func (t *Tally) Add(j *Job) (missed bool) {
	if t.file.IsIncident(j.ID, j.Queue, j.RecordedSubmitMs()) {
		return false
	}
	for i, s := range t.file.SLAs {
		if s.Chain == nil && s.Covers(j) {
			_, over := t.judge(i, j)
			missed = missed || over
		}
	}
	if j.Completes != nil && t.AddRun(j.Completes) {
		return true
	}
	return missed
}

// judge holds a job against the SLA with an index.
func (t *Tally) judge(i int, j *Job) (counted, over bool) {
	valueMs, limitMs, final := t.file.SLAs[i].measure(j)
	if j.Never {
		valueMs = neverMs
	}
	over = valueMs > limitMs
	if over || final {
		t.counts[i].add(j, valueMs, over)
	}
	return over || final, over
}

func (c *count) add(j *Job, valueMs int64, over bool) {
	if c.queues == nil {
		c.queues = map[string]bool{}
	}
	c.queues[j.Queue] = true
	c.values.Add(valueMs)
	if !over {
		return
	}
	if len(c.missed) == maxListed {
		for i := range maxListed / 2 {
			c.missed[i] = c.missed[2*i]
		}
		c.missed, c.thinning = c.missed[:maxListed/2], c.thinning+1
	}
	if c.misses%(1<<c.thinning) == 0 {
		c.missed = append(c.missed, Miss{j.ID, j.Queue, j.SubmitMs, valueMs})
	}
	c.misses++
}

// Results returns the verdicts so far, in the order of the file.
func (t *Tally) Results() []Result {
	results := make([]Result, len(t.counts))
	for i, s := range t.file.SLAs {
		c := &t.counts[i]
		jobs := c.values.Count()
		results[i] = Result{
			Name: s.Name, Goal: s.Goal(), Measure: s.Measure, Met: jobs-c.misses >= stats.Rank(s.Percentile, jobs), Jobs: jobs, Misses: c.misses,
			ValueMs: c.values.Percentile(s.Percentile), Queues: slices.Sorted(maps.Keys(c.queues)), Missed: slices.Clone(c.missed),
			CriticalPath: c.worst,
		}
		if s.Measure != FinishBy {
			results[i].LimitMs = s.LimitMs
		}
	}
	return results
}
