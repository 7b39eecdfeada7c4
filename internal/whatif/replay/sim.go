// Package replay plays a trace through the real cluster and scheduler on a virtual clock. It stands in for the
// ApplicationMasters and the nodes, and jumps from one event to the next. docs/plan/replay.md describes the model.
package replay

import (
	"context"
	"fmt"
	"math"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/queues/review"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/record/usage"
)

const (
	// stuckAfterMs is how long the scheduler gets to move when nothing runs and nothing more will be submitted.
	stuckAfterMs = human.DayMs
	// samples is about how often the queues' levels are read in one replay.
	samples = 30_000
	// classifiedPerSweep keeps the cost of an event from growing with the backlog.
	classifiedPerSweep = 8
)

// view is the part of a cluster.View that a replay reads.
type view interface {
	Scheduler() scheduler.View
	Scheduled(ids.App) *scheduler.App
	Node(ids.Node) *cluster.NodeReport
}

// sim is one configuration's cluster.
type sim struct {
	setup   *Setup
	options *Options
	header  *trace.Header
	types   resource.Types
	cluster *cluster.Cluster
	view    view
	nowMs   int64
	// open is set while a batch has inputs that EndBatch has yet to see.
	open   bool
	agenda agenda
	exits  []ids.Container

	apps      map[ids.App]*app
	submitted int32
	places    map[string]place
	nodes     map[string]*node
	nodeOrder []*node
	present   int
	// unswept counts the containers granted since the nodes last fetched their orders.
	unswept int

	series    *usage.Series
	levels    []usage.Level
	sampledMs int64
	changed   bool

	score *score
	// checker is nil unless the times are held against the recorded ones.
	checker    *checker
	asRecorded bool
	obstacles  obstacleWatch
	chains     chains
	// lender is nil unless lending is on.
	lender *lender
}

type node struct {
	record     *trace.Node
	id         ids.Node
	responseID int32
	host
}

func newSim(setup *Setup, options *Options, header *trace.Header) (*sim, error) {
	config := setup.Queues.Scheduler
	s := &sim{
		setup: setup, options: options, header: header, types: config.Types,
		cluster: cluster.New(cluster.Config{Terse: options.Batch == nil}, config, 0),
		agenda:  agenda{byTime: map[int64]*moment{}},
		apps:    map[ids.App]*app{}, places: map[string]place{}, nodes: map[string]*node{},
		score: newScore(options.SLAs),
	}
	s.view = s.cluster.View()
	if config.Reclaim.Mode == scheduler.ReclaimOn {
		s.lender = &lender{tenants: map[ids.Container]*tenant{}, nextBeatMs: cluster.Never}
	}
	s.cluster.LimitClassifying(classifiedPerSweep)
	if options.Steps > 0 {
		stepMs := usage.StepFor(header.ToMs-header.FromMs, options.Steps)
		s.series = usage.NewSeries(s.types, header.FromMs/stepMs*stepMs, stepMs, options.Steps+options.Steps/4+1)
		if options.Grid != nil {
			s.series = usage.NewSeries(s.types, options.Grid.FromMs, options.Grid.StepMs, maxGridSteps)
		}
		s.sampledMs = header.FromMs
	}
	nodes := trace.Nodes(setup.Nodes, s.types, "node", 0)
	nodes = append(nodes, trace.Nodes(setup.MoreNodes, s.types, "more", 0)...)
	for _, n := range nodes {
		if err := s.setNode(n); err != nil {
			return nil, err
		}
	}
	return s, s.checkTenants()
}

// feed plays up to each record's time, and then applies it.
func (s *sim) feed(ctx context.Context, records []trace.Record) (err error) {
	for _, r := range records {
		if err := s.playUntil(ctx, r.AtMs()); err != nil {
			return err
		}
		switch {
		case r.App != nil:
			err = s.take(r.App)
		case r.Node != nil && s.setup.Nodes == nil:
			err = s.setNode(r.Node)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// playUntil runs all the batches before a time, and opens one at that time. With cluster.Never it plays to the end.
func (s *sim) playUntil(ctx context.Context, untilMs int64) error {
	if s.open && untilMs <= s.nowMs {
		return nil
	}
	for turn, busyMs := 0, s.nowMs; ; turn++ {
		if s.open {
			s.endBatch()
		}
		plannedMs := s.agenda.nextMs()
		nextMs := max(min(plannedMs, s.cluster.NextDeadlineMs(), s.nextBeatMs()), s.nowMs)
		if s.submitted == 0 && s.setup.Queues.Scheduler.Timetable != nil {
			nextMs = max(nextMs, s.header.FromMs) // the clock starts in 1970, and need not stop at each window since
		}
		if plannedMs != cluster.Never {
			busyMs = nextMs
		}
		if untilMs == cluster.Never && (len(s.apps)+s.chains.due == 0 || nextMs-busyMs > s.patienceMs()) {
			return nil
		}
		s.begin(min(nextMs, untilMs))
		if nextMs >= untilMs {
			return nil
		}
		if turn%1024 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

// patienceMs is stuckAfterMs, or long enough for a window to let an application go on.
func (s *sim) patienceMs() int64 {
	table := s.setup.Queues.Scheduler.Timetable
	if table == nil {
		return stuckAfterMs
	}
	return stuckAfterMs + table.CycleMs()
}

// begin opens a batch, and carries out the plans that are due.
func (s *sim) begin(atMs int64) {
	s.sample(atMs)
	s.noteObstacles(atMs)
	s.nowMs, s.open = max(s.nowMs, atMs), true
	s.cluster.Advance(s.nowMs)
	s.beat()
	for s.agenda.nextMs() <= s.nowMs {
		s.agenda.takeFirst(s.carryOut)
	}
}

func (s *sim) endBatch() {
	s.open, s.changed = false, true
	events := s.cluster.EndBatch().Events
	if s.options.Batch != nil {
		s.options.Batch(s.cluster.View(), events)
	}
	for i := range events {
		s.observe(&events[i])
	}
	s.followLending(events)
	s.agenda.purge()
	if s.unswept > 64*len(s.nodeOrder) && (s.lender == nil || !s.lender.measuring) {
		s.sweepNodes()
	}
}

func (s *sim) observe(e *cluster.Event) {
	switch e.Kind {
	case cluster.ContainerGranted:
		s.unswept++
		s.granted(s.apps[e.App.ID], &e.Container)
	case cluster.ContainerEnded:
		a := s.apps[e.App.ID] // nil if the preemption of its master has just ended it for good
		if e.Exit != 0 && a != nil {
			s.lost(a, e)
		}
	case cluster.MasterLaunched:
		a := s.apps[e.App.ID]
		if a.Master == nil {
			s.masterGranted(a, 1)
		}
	case cluster.AppEnded:
		s.ended(s.apps[e.App.ID], e.Report)
	case cluster.AppForgotten:
		s.apps[e.App.ID].gone = true
		delete(s.apps, e.App.ID)
	case cluster.GuaranteeEpisode:
		if e.Episode.EndMs >= s.header.FromMs {
			s.score.queue(e.Episode.Queue).toGuarantee.Add(e.Episode.EndMs - e.Episode.StartMs)
			s.score.all.toGuarantee.Add(e.Episode.EndMs - e.Episode.StartMs)
		}
	}
}

// sample reads the queues' levels if a point of a fixed grid comes before the next batch. Reading them after
// batches would favour busy moments.
func (s *sim) sample(nextMs int64) {
	if s.series == nil || !s.changed {
		return
	}
	everyMs := max(s.series.StepMs*int64(s.options.Steps)/samples, 1)
	gridMs := max((s.nowMs+everyMs-1)/everyMs*everyMs, s.header.FromMs)
	if gridMs >= nextMs {
		return
	}
	if gridMs > s.sampledMs {
		s.series.Hold(s.levels, s.sampledMs, gridMs)
	}
	s.levels = usage.Read(s.view.Scheduler(), s.levels[:0])
	s.sampledMs = gridMs
	s.changed = false
}

// sweepNodes has each node fetch the orders that have piled up for it, which would otherwise grow with the trace.
func (s *sim) sweepNodes() {
	s.unswept = 0
	for _, n := range s.nodeOrder {
		n.responseID = s.cluster.Heartbeat(&cluster.Heartbeat{Node: n.id, ResponseID: n.responseID}).ResponseID
	}
}

// nodeGroups returns the nodes that are present.
func (s *sim) nodeGroups() (groups []review.NodeGroup) {
	places := map[review.NodeGroup]int{}
	for _, n := range s.nodeOrder {
		kind := review.NodeGroup{Label: n.record.Label}
		kind.Size, _ = n.record.Size.Vector(s.types)
		if kind.Size.IsZero() {
			continue
		}
		_, known := places[kind]
		if !known {
			places[kind] = len(groups)
			groups = append(groups, kind)
		}
		groups[places[kind]].Count++
	}
	return groups
}

// offer resizes a node that is in the cluster, and registers any other. The cluster would take away the containers of
// one that registered again without them.
func (s *sim) offer(n *node, total resource.Vector) error {
	if s.cluster.SetNodeTotal(n.id, total) == nil {
		return nil
	}
	n.responseID = 0
	info := &cluster.NodeInfo{ID: n.id, Rack: n.record.Rack}
	return s.cluster.RegisterNode(&cluster.Registration{Info: info, Total: total})
}

// setNode adds, changes or removes a node. The containers of one that leaves run to their end, since the work that
// a recorded application lost there is among its run times already.
func (s *sim) setNode(record *trace.Node) error {
	total, _ := record.Size.Vector(s.types)
	n := s.nodes[record.ID]
	if n == nil {
		if len(s.nodes) >= trace.MaxNodes {
			return fmt.Errorf("the trace has more than %d nodes", trace.MaxNodes)
		}
		n = &node{record: &trace.Node{}, id: ids.Node{Host: record.ID, Port: 1}}
		s.nodes[record.ID] = n
		s.nodeOrder = append(s.nodeOrder, n)
	}
	if len(n.record.Size) > 0 {
		s.present--
	}
	if len(record.Size) > 0 {
		s.present++
	}
	n.record = record
	var graceUntilMs int64
	if s.present == 0 {
		graceUntilMs = math.MaxInt64 // requests must wait for a node, and not be refused as larger than any
	}
	s.cluster.SetMaxAllocationGrace(graceUntilMs)
	report := s.view.Node(n.id)
	if total.IsZero() && (report == nil || report.Containers == 0) {
		s.cluster.UnregisterNode(n.id)
		return nil
	}
	if err := s.offer(n, total); err != nil {
		return err
	}
	if s.setup.Queues.Scheduler.Policy != scheduler.Capacity {
		return nil
	}
	if record.Label != "" {
		_ = s.cluster.AddLabels([]scheduler.Label{{Name: record.Label, Exclusive: !record.Shared}}) // it may exist
	}
	return s.cluster.ReportLabel(n.id, record.Label)
}
