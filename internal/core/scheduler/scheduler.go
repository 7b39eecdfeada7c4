// Package scheduler decides which ask gets which node, under the FIFO, Capacity and Fair policies.
//
// It is a deterministic state machine with no clock, lock or I/O. The caller sets the time with Advance,
// applies a batch of inputs, calls Schedule, and calls it again no later than NextDeadlineMs.
// docs/develop/scheduling.md explains the indexes that keep the cost of a grant nearly flat.
package scheduler

import (
	"fmt"
	"math"

	"github.com/clew-project/clew/internal/core/resource"
)

const never = math.MaxInt64

// Scheduler holds the queues, applications and nodes of one cluster. It is not safe for concurrent use.
type Scheduler struct {
	// NewContainer supplies the memory for a container. A caller can set it so as to embed containers in its own
	// records, and to use again those released before the current pass. Adopt calls it once, and Schedule once for
	// each of Decisions.Granted, in that order.
	NewContainer func() *Container

	cfg     *Config
	windows windowState
	nowMs   int64
	seq     int64

	root *Queue

	partitions []*partition
	byLabel    map[string]*partition
	home       *partition     // the default partition
	shared     []*partition   // those that are not exclusive
	modes      schedulingMode // how many are in use: guests are served only once a partition has been shared
	nodes      []*Node
	shapes     map[resource.Vector]*shape

	paused       bool
	graceUntilMs int64

	// stale means that some partition's quotas must be worked out again; due, that a pass may find something to do.
	stale, due   bool
	timers       timers
	shareVersion int64

	ended []*account // queues whose turn ended in the last pass
	// sweepAtMs is when reservations are next remade and waits classified, or never while nothing changes.
	sweepAtMs int64

	// The policy is fixed for as long as the scheduler lives, and so are its traits and the list of limits.
	policy policy
	traits traits
	limits limitList

	// The parts that do the work. Each has its own state, and embeds the Scheduler to reach the rest.
	tree       queueTree
	indexer    indexer
	admission  admission
	placer     placer
	sleepers   sleepers
	holds      holdKeeper
	pacer      pacer
	preemption preemptor
	waits      waitTracker
	explainer  explainer
	lender     lender
	forecaster forecaster
	observer   observer

	decisions, delivered Decisions
	prefetched           int64 // takes what Prefetch reads, so that the compiler keeps the reads
	// observe, in tests, sees each step before it is taken.
	observe func(*partition, schedulingMode, step)
}

// Decisions is what one call of Schedule decided.
type Decisions struct {
	Granted []*Container
	// Grown have been given the larger size that Resize asked for.
	Grown []*Container
	// Preempted have been released already, and must be killed.
	Preempted []*Container
	// Promoted were extra containers, and are regular ones now.
	Promoted []*Container
	// Evicted are extra containers that a maximum has no more room for. They are like the Preempted.
	Evicted []*Container
	// Warned are the applications whose Warnings have changed.
	Warned   []*App
	Ledger   []PreemptionRecord
	Episodes []Episode
	// Overdue have waited for a master for longer than their queue allows.
	Overdue []*App
}

func (d *Decisions) reset() {
	*d = Decisions{
		truncate(d.Granted), truncate(d.Grown), truncate(d.Preempted), truncate(d.Promoted), truncate(d.Evicted),
		truncate(d.Warned), truncate(d.Ledger), truncate(d.Episodes), truncate(d.Overdue),
	}
}

// RefusalKind says what was wrong with an input.
type RefusalKind uint8

// The kinds of refusal.
const (
	InvalidSize RefusalKind = iota
	InvalidLabel
	QueueRefused
)

// Refusal is the error for an input that the scheduler does not accept. Nothing has changed.
type Refusal struct {
	Kind    RefusalKind
	Message string
}

func (r *Refusal) Error() string { return r.Message }

func refuse(kind RefusalKind, format string, args ...any) error {
	return &Refusal{kind, fmt.Sprintf(format, args...)}
}

// New returns a scheduler with the configured queues and no nodes.
func New(cfg *Config, nowMs int64) *Scheduler {
	s := &Scheduler{
		NewContainer: func() *Container { return new(Container) },
		cfg:          cfg, nowMs: nowMs, sweepAtMs: never, modes: respectExclusivity + 1,
		byLabel: map[string]*partition{},
		shapes:  map[resource.Vector]*shape{},
	}
	s.adopt(cfg)
	cfg = s.cfg
	s.policy, s.traits = policies[cfg.Policy].bind(s), policies[cfg.Policy].traits
	s.limits = newLimitList(s)
	s.tree = queueTree{Scheduler: s, queues: map[string]*Queue{}, named: map[string][]*Queue{}}
	s.indexer = indexer{Scheduler: s}
	s.admission = admission{Scheduler: s, users: map[string]*runningLimit{}}
	s.placer = placer{Scheduler: s, places: map[string]*place{}}
	s.sleepers = sleepers{Scheduler: s, lines: map[lineKey]*line{}}
	s.holds = holdKeeper{Scheduler: s}
	s.pacer = pacer{s}
	s.preemption = preemptor{Scheduler: s, nextRoundMs: never}
	s.waits = waitTracker{Scheduler: s}
	s.explainer = explainer{s}
	s.lender = lender{Scheduler: s}
	s.forecaster = forecaster{Scheduler: s, jobs: map[string]*job{}}
	s.observer = observer{Scheduler: s}
	s.home = s.addPartition("", true)
	s.root = s.tree.addQueue(nil, cfg.Root, false)
	s.tree.applyQueueConfig(s.root, cfg.Root)
	return s
}

// Config returns the configuration in force.
func (s *Scheduler) Config() *Config { return s.cfg }

// NowMs returns the time last given to Advance.
func (s *Scheduler) NowMs() int64 { return s.nowMs }

// Advance sets the time for the inputs that follow. Time never goes back. Windows open and close here.
func (s *Scheduler) Advance(nowMs int64) {
	s.nowMs = max(s.nowMs, nowMs)
	s.followWindows()
}

// Pause stops or resumes granting and preempting. While paused, no request is too large for the nodes.
func (s *Scheduler) Pause(paused bool) {
	s.paused = paused
	s.changed()
}

// SetMaxAllocationGrace keeps the maximum allocation from shrinking to the largest node until the given time.
func (s *Scheduler) SetMaxAllocationGrace(untilMs int64) { s.graceUntilMs = untilMs }

// NextDeadlineMs returns when Schedule must next be called if no input comes, or math.MaxInt64.
func (s *Scheduler) NextDeadlineMs() int64 {
	if s.due {
		return s.nowMs
	}
	next := min(s.sweepAtMs, s.windows.untilMs, s.preemption.nextRoundMs)
	if len(s.timers) > 0 {
		next = min(next, s.timers[0].atMs)
	}
	return next
}

// changed notes an input: it calls for a pass now, and for a sweep and a preemption round soon.
func (s *Scheduler) changed() {
	s.due = true
	s.sweepSoon()
}

func (s *Scheduler) sweepSoon() {
	if s.sweepAtMs == never {
		s.sweepAtMs = s.nowMs + s.cfg.HeartbeatMs
	}
	s.roundSoon()
}

func (s *Scheduler) roundSoon() {
	if s.cfg.Preemption.Enabled && s.preemption.nextRoundMs == never {
		interval := max(s.cfg.Preemption.IntervalMs, 1)
		s.preemption.nextRoundMs = (s.nowMs/interval + 1) * interval
	}
}

func (s *Scheduler) nextSeq() int64 {
	s.seq++
	return s.seq
}
