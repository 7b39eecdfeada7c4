package replay

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/base/stats"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/record/usage"
)

// Result is how a trace went under one configuration. Durations are in milliseconds.
type Result struct {
	Name      string `json:"name"`
	Scheduler string `json:"scheduler"`
	// Nodes and Total are the cluster at the end of the trace.
	Nodes int              `json:"nodes"`
	Total map[string]int64 `json:"total"`
	EndMs int64            `json:"endMs"`

	All    Queue        `json:"all"`
	Queues []Queue      `json:"queues"`
	SLAs   []sla.Result `json:"slas,omitempty"`
	Chains []Chain      `json:"chains,omitempty"`
	// Incidents counts the applications that were left out, and Failures lists the first that did not run to their end.
	Incidents int       `json:"incidents,omitempty"`
	Failures  []Failure `json:"failures,omitempty"`
	// Lending is nil unless it is on.
	Lending *Lending `json:"lending,omitempty"`

	Usage *usage.Table `json:"-"`
}

// Queue is the figures of one queue's applications, or of all.
type Queue struct {
	Queue string `json:"queue"`
	Apps  int64  `json:"apps"`
	// Failed counts those that were refused, stopped by a limit, or never got what they asked for.
	// They are in none of the times.
	Failed int64 `json:"failed"`
	// FirstFailure says why the first of them did. It is empty for all the queues together.
	FirstFailure string `json:"firstFailure,omitempty"`
	SLAMisses    int64  `json:"slaMisses"`

	StartDelay       stats.Summary `json:"startDelayMs"`
	Completion       stats.Summary `json:"completionMs"`
	TimeToGuarantee  stats.Summary `json:"timeToGuaranteeMs"`
	MeanCompletionMs int64         `json:"meanCompletionMs"`
	// WithEarlierMs is the P95 completion time with the applications that were submitted before the period, which no
	// other figure counts. It is zero if the queue has none.
	WithEarlierMs int64 `json:"withEarlierMs,omitempty"`
	// MeanWaitMs is the wait of the average application, by class.
	MeanWaitMs map[string]int64 `json:"meanWaitMs"`

	Preemptions int64 `json:"preemptions"`
	Evictions   int64 `json:"evictions,omitempty"`
	// LostSeconds is the resource-seconds that were done again.
	// The other three are fractions of the cluster, over time.
	LostSeconds map[string]float64 `json:"lostSeconds"`
	Utilization map[string]float64 `json:"utilization,omitempty"`
	Borrowed    map[string]float64 `json:"borrowed,omitempty"`
	Guarantee   map[string]float64 `json:"guarantee,omitempty"`
}

// Failure is an application that did not run to its end.
type Failure struct {
	App    string `json:"app"`
	Queue  string `json:"queue"`
	Reason string `json:"reason"`
}

const maxFailures = 20

type score struct {
	all       queueScore
	queues    map[string]*queueScore
	tally     *sla.Tally
	incidents int
	failures  []Failure
	// jobs are those that have ended since the driver last took them.
	jobs []job
}

// job is an outcome, and the application's place in the trace.
type job struct {
	sla.Job
	record *trace.App
}

type queueScore struct {
	apps, failed, misses, preemptions   int64
	evictions, completionSumMs          int64
	startDelay, completion, toGuarantee stats.Distribution
	withEarlier                         stats.Distribution
	waits                               scheduler.WaitTimes
	lostSeconds                         [2]float64
	firstFailure                        string
}

func newScore(slas *sla.File) *score {
	return &score{queues: map[string]*queueScore{}, tally: slas.NewTally()}
}

func (c *score) queue(path string) *queueScore {
	if c.queues[path] == nil {
		c.queues[path] = &queueScore{}
	}
	return c.queues[path]
}

func (s *sim) ended(a *app, report *cluster.AppReport) {
	if !a.over { // the cluster ended it
		a.over, a.registered, a.failure = true, false, report.Diagnostics
	}
	j := sla.Job{
		ID: a.ID, Name: a.Name, User: a.User, Queue: a.queue, Tags: a.Tags,
		SubmitMs: a.SubmitMs, Never: a.failure != "",
	}
	j.Time(a.Milestones, report.Waits, s.nowMs, !a.Running || j.Never)
	j.LentMBSeconds = report.Usage.Borrowing.MBSeconds
	s.stepEnded(a, &j)
	if !j.Never {
		s.score.queue(a.queue).withEarlier.Add(j.CompletionMs)
	}
	if j.RecordedSubmitMs() < s.header.FromMs {
		s.reportWithRun(a, &j, false)
		return
	}
	if s.checker != nil {
		s.checker.add(a.App, &j)
	}
	missed := s.score.tally.Add(&j)
	s.reportWithRun(a, &j, missed)
	s.score.all.add(&j, missed, &report.Waits)
	q := s.score.queue(a.queue)
	q.add(&j, missed, &report.Waits)
	q.firstFailure = cmp.Or(q.firstFailure, a.failure)
	s.score.jobs = append(s.score.jobs, job{j, recordOf(a.App, a.step)})
	if j.Never && len(s.score.failures) < maxFailures {
		s.score.failures = append(s.score.failures, Failure{a.ID, a.queue, a.failure})
	}
}

func (q *queueScore) add(j *sla.Job, missed bool, waits *scheduler.WaitTimes) {
	q.apps++
	if missed {
		q.misses++
	}
	if j.Never {
		q.failed++
		return
	}
	q.startDelay.Add(j.StartDelayMs)
	q.completion.Add(j.CompletionMs)
	q.completionSumMs += j.CompletionMs
	for class, ms := range waits {
		q.waits[class] += ms
	}
}

// endStuck ends the applications that wait for something that will never come.
func (s *sim) endStuck() {
	s.noteObstacles(s.nowMs + stuckAfterMs)
	stuck := slices.SortedFunc(maps.Values(s.apps), func(a, b *app) int { return a.id.Compare(b.id) })
	reasons := make([]string, len(stuck))
	for i, a := range stuck {
		reasons[i] = "it never got its containers"
		scheduled := s.view.Scheduled(a.id)
		if scheduled == nil {
			continue
		}
		b := s.view.Scheduler().FirstBlocker(scheduled)
		if b != nil {
			reasons[i] += " (" + string(b.Code) + ")"
		}
	}
	for i, a := range stuck {
		s.fail(a, reasons[i])
	}
	s.endBatch()
}

func (s *sim) result() *Result {
	sched := s.view.Scheduler()
	r := &Result{
		Name: s.setup.Name, Scheduler: sched.Config().Policy.String(),
		Nodes: s.present, Total: trace.SizeOf(sched.Total(), s.types),
		EndMs: s.nowMs, SLAs: s.score.tally.Results(), Incidents: s.score.incidents, Failures: s.score.failures,
		Chains: s.chains.results(), Lending: s.lender.summary(),
	}
	if s.series != nil {
		endMs := max(s.nowMs, s.header.ToMs)
		s.sample(endMs)
		s.series.Hold(s.levels, s.sampledMs, endMs)
		r.Usage = s.series.Table()
	}
	all := &s.score.all
	for _, path := range slices.Sorted(maps.Keys(s.score.queues)) {
		q := s.score.queues[path]
		r.Queues = append(r.Queues, q.summary(path, r.Usage))
		all.preemptions += q.preemptions
		all.evictions += q.evictions
		all.lostSeconds = [2]float64{all.lostSeconds[0] + q.lostSeconds[0], all.lostSeconds[1] + q.lostSeconds[1]}
	}
	r.All = all.summary("root", r.Usage)
	return r
}

func (q *queueScore) summary(path string, table *usage.Table) Queue {
	summary := Queue{
		Queue: path, Apps: q.apps, Failed: q.failed, SLAMisses: q.misses, Preemptions: q.preemptions,
		Evictions: q.evictions, MeanCompletionMs: q.completionSumMs / max(q.completion.Count(), 1),
		StartDelay: q.startDelay.Summary(), Completion: q.completion.Summary(),
		TimeToGuarantee: q.toGuarantee.Summary(),
		FirstFailure:    strings.TrimRight(q.firstFailure, ". \n"),
		MeanWaitMs:      map[string]int64{},
		LostSeconds: map[string]float64{
			resource.MemoryName: q.lostSeconds[resource.Memory],
			resource.VCoresName: q.lostSeconds[resource.VCores],
		},
	}
	if q.withEarlier.Count() > q.completion.Count() {
		summary.WithEarlierMs = q.withEarlier.Percentile(95)
	}
	for class := scheduler.Admission; class < scheduler.ClassCount; class++ {
		summary.MeanWaitMs[class.String()] = q.waits[class] / max(q.apps-q.failed, 1)
	}
	if table != nil && table.Queue(path).Mean != nil {
		summary.Utilization = shares(table, path, usage.Allocated)
		summary.Borrowed = shares(table, path, usage.Borrowed)
		summary.Guarantee = shares(table, path, usage.Guarantee)
	}
	return summary
}

func shares(table *usage.Table, path string, m usage.Measure) map[string]float64 {
	byName := map[string]float64{}
	for _, name := range table.Resources {
		mean, _ := table.Overall(table.Queue(path), m, name)
		total, _ := table.Overall(table.Queue("root"), usage.Guarantee, name)
		byName[name] = mean / cmp.Or(total, 1)
	}
	return byName
}

// Queue returns one queue's figures, which are all zero if it had no applications.
func (r *Result) Queue(path string) *Queue {
	i := slices.IndexFunc(r.Queues, func(q Queue) bool { return q.Queue == path })
	if i >= 0 {
		return &r.Queues[i]
	}
	return &Queue{Queue: path}
}
