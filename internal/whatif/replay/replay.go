package replay

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/queues/review"
	"github.com/clew-project/clew/internal/record/chain"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
)

// Setup is a cluster to play a trace on.
type Setup struct {
	Name   string
	Queues *queueconf.Result
	// Nodes, unless nil, replace the trace's. MoreNodes are added to either.
	Nodes, MoreNodes []review.NodeGroup
}

// Options apply to all the setups of a replay.
type Options struct {
	SLAs *sla.File
	// Moves says where the applications of a queue go under a configuration that lacks it.
	Moves map[string]string
	// Steps is about how many steps Result.Usage gets. With none, usage is not followed.
	Steps int
	// Check asks for Comparison.Accuracy. It costs one more replay if no setup is the cluster as the trace has it.
	Check bool
	// Progress, if set, is told how far into the trace the replay has come.
	Progress func(atMs int64)
	// Job, if set, is given each application's outcome under each setup, from one goroutine.
	Job func(setup int, j *sla.Job)
	// Hindered, if set, is told what applications waited for under the last setup.
	Hindered HinderedFunc
	// Batch, if set, is shown the events of each batch and the state that they left. It suits a replay of one setup.
	Batch func(cluster.View, []cluster.Event)
	// Grid, if set, fixes the steps of Result.Usage, unless that takes more than maxGridSteps.
	Grid *Grid
	// Growth, if set, changes how many applications there are. The accuracy is still that of the trace as it is.
	Growth *Growth
}

// Grid is the start and the length of steps.
type Grid struct{ FromMs, StepMs int64 }

const maxGridSteps = 50_000

// ChartSteps is the Steps that suits a chart.
const ChartSteps = 720

// Comparison is how a trace went under each setup.
type Comparison struct {
	FromMs  int64       `json:"fromMs"`
	ToMs    int64       `json:"toMs"`
	Notes   []string    `json:"notes,omitempty"`
	Gaps    []trace.Gap `json:"gaps,omitempty"`
	Results []*Result   `json:"results"`
	// Changes has an entry for each result after the first.
	Changes  []Changes `json:"changes,omitempty"`
	Accuracy *Accuracy `json:"accuracy,omitempty"`

	Links chain.Findings `json:"links,omitzero"`
	Grown *Grown         `json:"growth,omitempty"`

	// Running counts the period's applications that had not ended when the trace did.
	Running int64 `json:"running,omitempty"`

	// setups are by name, each with the nodes that it had at the end.
	setups map[string]Setup
	// assumedZone says what zone the SLAs were read in and why, if their file leaves that open.
	assumedZone string
}

// Changes lists the applications whose completion time differs most from that under the first setup.
type Changes struct {
	Name    string   `json:"name"`
	Gainers []Change `json:"gainers"`
	Losers  []Change `json:"losers"`
	// Slowed counts all those that take both more than a quarter and more than a minute longer.
	Slowed int64 `json:"slowed"`
}

// Change is one application's completion time under two setups.
type Change struct {
	App      string `json:"app"`
	Name     string `json:"name,omitempty"`
	Queue    string `json:"queue"`
	SubmitMs int64  `json:"submitMs"`
	BeforeMs int64  `json:"beforeMs"`
	AfterMs  int64  `json:"afterMs"`
}

const (
	maxChanges = 5
	maxGaps    = 100
	// chunkRecords is how far the setups may be apart in the trace.
	chunkRecords = 256
)

// ErrNoNodes is the error for a replay that has no nodes to run on.
var ErrNoNodes = errors.New("the trace names no nodes")

// Run plays a trace on each setup. It reads the trace once, and keeps only what is still running.
// The same inputs always give the same result.
func Run(ctx context.Context, t trace.Trace, setups []Setup, options Options) (*Comparison, error) {
	ctx, cancel := context.WithCancel(ctx)
	unwatched := options
	unwatched.Hindered = nil
	d := &driver{options: &unwatched, pairs: map[*trace.App]*pair{}, grower: newGrower(options.Growth, t.FromMs)}
	d.Comparison = Comparison{FromMs: t.FromMs, ToMs: t.ToMs, Notes: t.Notes, Links: t.Links}
	chunks := readAhead(ctx, t)
	defer func() {
		cancel()
		for range chunks { // the reader must have stopped before the caller closes its file
		}
	}()
	for i := range setups {
		own := &unwatched
		if i == len(setups)-1 {
			own = &options
		}
		s, err := newSim(&setups[i], own, &t.Header)
		if err != nil {
			return nil, err
		}
		d.sims = append(d.sims, s)
		if i > 0 {
			d.Changes = append(d.Changes, Changes{Name: setups[i].Name})
		}
	}
	if options.Check {
		d.prepareCheck(&t.Header)
	}
	for c := range chunks {
		if err := cmp.Or(c.err, d.feed(ctx, c.records)); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(ctx.Err(), d.each(func(s *sim) error { return s.playOut(ctx) })); err != nil {
		return nil, err
	}
	return d.conclude(&t.Header), nil
}

func (d *driver) conclude(header *trace.Header) *Comparison {
	c := d.Comparison
	c.Grown = d.grower.result()
	c.setups = map[string]Setup{}
	for _, s := range d.sims {
		c.Results = append(c.Results, s.result())
		c.setups[s.setup.Name] = Setup{Name: s.setup.Name, Queues: s.setup.Queues, Nodes: s.nodeGroups()}
	}
	if d.options.Check {
		c.Accuracy = d.accuracy()
	}
	file := d.options.SLAs
	if file.AssumesZone() {
		c.assumedZone = file.Zone.String() + ", the cluster's"
		if header.Zone == "" {
			c.assumedZone = file.Zone.String() + ", since the trace names none either"
		}
	}
	return &c
}

type chunk struct {
	records []trace.Record
	err     error
}

// readAhead parses the trace beside the replay.
func readAhead(ctx context.Context, t trace.Trace) <-chan chunk {
	chunks := make(chan chunk, 1)
	go func() {
		defer close(chunks)
		var c chunk
		for r, err := range t.Records {
			c.err = err
			if err != nil || ctx.Err() != nil {
				break
			}
			c.records = append(c.records, r)
			if len(c.records) == chunkRecords {
				chunks <- c
				c = chunk{}
			}
		}
		chunks <- c
	}()
	return chunks
}

func (s *sim) playOut(ctx context.Context) error {
	if len(s.nodes) == 0 {
		return ErrNoNodes
	}
	if err := s.playUntil(ctx, cluster.Never); err != nil {
		return err
	}
	s.endStuck()
	if s.chains.due > 0 { // what followed those has yet to be ended too
		return s.playOut(ctx)
	}
	return s.chains.err
}

type driver struct {
	Comparison
	options *Options
	sims    []*sim
	// control, if not nil, plays the cluster as it was recorded, for the accuracy alone.
	control *sim
	// pairs holds the applications that have ended under some setups and not yet under all.
	pairs map[*trace.App]*pair
	// grower is nil without growth.
	grower *grower
}

type pair struct {
	jobs  []sla.Job
	ended int
}

func (d *driver) feed(ctx context.Context, records []trace.Record) error {
	for _, r := range records {
		if r.Gap != nil && len(d.Gaps) < maxGaps {
			d.Gaps = append(d.Gaps, *r.Gap)
		}
		if r.App != nil && r.App.Running && r.App.SubmitMs >= d.FromMs {
			d.Running++
		}
	}
	grown := d.grower.grow(records)
	err := d.each(func(s *sim) error {
		if s == d.control {
			return s.feed(ctx, records)
		}
		return s.feed(ctx, grown)
	})
	if d.options.Progress != nil {
		d.options.Progress(d.sims[0].nowMs)
	}
	return err
}

// each runs a step of every setup at once, and then collects what ended in it.
func (d *driver) each(step func(*sim) error) error {
	var steps sync.WaitGroup
	errs := make([]error, len(d.sims))
	for i, s := range d.sims {
		steps.Go(func() { errs[i] = step(s) })
	}
	var controlErr error
	if d.control != nil {
		d.control.score.jobs = nil
		steps.Go(func() { controlErr = step(d.control) })
	}
	steps.Wait()
	if controlErr != nil {
		d.control = nil
	}
	for i, s := range d.sims {
		for k := range s.score.jobs {
			d.collect(i, &s.score.jobs[k])
		}
		s.score.jobs = nil
	}
	return cmp.Or(errs...)
}

func (d *driver) collect(setup int, j *job) {
	if d.options.Job != nil {
		d.options.Job(setup, &j.Job)
	}
	if len(d.sims) == 1 {
		return
	}
	p := d.pairs[j.record]
	if p == nil {
		p = &pair{jobs: make([]sla.Job, len(d.sims))}
		d.pairs[j.record] = p
	}
	p.jobs[setup] = j.Job
	p.ended++
	if p.ended < len(d.sims) {
		return
	}
	delete(d.pairs, j.record)
	for i, after := range p.jobs[1:] {
		before := &p.jobs[0]
		if !before.Never && !after.Never && !j.record.Partial && j.record.StopMs == 0 {
			d.Changes[i].add(Change{
				App: before.ID, Name: before.Name, Queue: before.Queue, SubmitMs: before.SubmitMs,
				BeforeMs: before.CompletionMs, AfterMs: after.CompletionMs,
			})
		}
	}
}

func (c Change) sizeMs() int64 { return max(c.AfterMs-c.BeforeMs, c.BeforeMs-c.AfterMs) }

// IsSlowdown reports whether a time has grown by both more than a quarter and more than a minute.
func IsSlowdown(beforeMs, afterMs int64) bool {
	growthMs := afterMs - beforeMs
	return 4*growthMs > beforeMs && growthMs > human.MinuteMs
}

func (c *Changes) add(change Change) {
	if IsSlowdown(change.BeforeMs, change.AfterMs) {
		c.Slowed++
	}
	list := &c.Gainers
	if change.AfterMs > change.BeforeMs {
		list = &c.Losers
	}
	at := len(*list)
	for at > 0 && (*list)[at-1].sizeMs() < change.sizeMs() {
		at--
	}
	if at < maxChanges && change.sizeMs() > 0 {
		*list = slices.Insert(*list, at, change)[:min(len(*list)+1, maxChanges)]
	}
}

// CheckSLAs reports the SLAs that name a queue which no configuration has and no application ran in.
func (c *Comparison) CheckSLAs(file *sla.File) error {
	if file == nil {
		return nil
	}
	var paths []string
	for _, r := range c.Results {
		for _, q := range r.Queues {
			paths = append(paths, q.Queue)
		}
		if r.Usage != nil {
			for _, q := range r.Usage.Queues {
				paths = append(paths, q.Queue)
			}
		}
	}
	return file.CheckQueues(paths)
}
