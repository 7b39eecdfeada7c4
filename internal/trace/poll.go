package trace

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/resource"
)

// PollingMisses is what a trace made by polling cannot know. It goes into the trace's notes.
var PollingMisses = []string{
	"Polling sees totals, not containers: each application is replayed as elastic, with containers of its mean size.",
	"Demand that came and went between two polls is missed. The work is not: it is scaled to Hadoop's memory-seconds.",
	"An ApplicationMaster's size and start-up time are estimates, and custom resources, labels of requests and locality are left out.",
}

const (
	saveEvery    = 5 * time.Minute
	nodesEveryMs = 60_000
)

// Poller records a trace from the REST API of Hadoop's ResourceManager.
type Poller struct {
	// Get decodes the JSON at a path of the web port.
	Get   func(ctx context.Context, path string, query url.Values, reply any) error
	Every time.Duration
	// Warn is told when polling starts to fail. That time becomes a gap.
	Warn func(error)

	fromMs, polledMs, nodesMs int64
	live                      map[string]*polledApp
	// ended holds the end of each application that a later poll may list again.
	ended   map[string]int64
	roster  Roster
	records []Record
	gap     *Gap
}

type restSize struct{ Memory, VCores int64 }

type restApp struct {
	ID, User, Name, Queue, State, ApplicationType, ApplicationTags string

	Priority                                        int32
	UnmanagedApplication                            bool
	StartedTime, LaunchTime, FinishedTime           int64
	AllocatedMB, AllocatedVCores, RunningContainers int64
	MemorySeconds, VcoreSeconds                     int64
	PreemptedMemorySeconds                          int64
	ResourceRequests                                []struct {
		ResourceName  string
		NumContainers int64
		Capability    restSize
	}
}

type polledApp struct {
	restApp
	seenMs, registeredMs int64
	master, asked        restSize
	// wanted and held are the containers at the last poll, without the master. The sums are over all polls.
	wanted, held           int64
	sumHeld, sumMB, sumCPU int64
	log                    PhaseLog
}

// Record polls until the context ends, and returns the trace. It gives save the trace so far from time to time.
func (p *Poller) Record(ctx context.Context, save func(Trace) error) (Trace, error) {
	p.fromMs, p.live, p.ended = time.Now().UnixMilli(), map[string]*polledApp{}, map[string]int64{}
	p.polledMs = p.fromMs
	if err := p.poll(ctx, p.fromMs); err != nil {
		return Trace{}, err
	}
	if err := save(p.trace()); err != nil {
		return Trace{}, err
	}
	ticker := time.NewTicker(p.Every)
	defer ticker.Stop()
	for savedAt := time.Now(); ; {
		select {
		case <-ctx.Done():
			return p.trace(), nil
		case <-ticker.C:
		}
		nowMs := time.Now().UnixMilli()
		if err := p.poll(ctx, nowMs); ctx.Err() == nil {
			p.noteGap(err, nowMs)
		}
		if time.Since(savedAt) >= saveEvery {
			if err := save(p.trace()); err != nil {
				p.Warn(err)
			}
			savedAt = time.Now()
		}
	}
}

func (p *Poller) noteGap(err error, nowMs int64) {
	if err != nil && p.gap == nil {
		p.Warn(fmt.Errorf("polling fails, and goes on: %w", err))
		p.gap = &Gap{FromMs: p.polledMs, Reason: "the ResourceManager did not answer"}
		p.records = append(p.records, Record{Gap: p.gap})
	}
	if p.gap != nil {
		p.gap.ToMs = nowMs
	}
	if err == nil {
		p.gap = nil
	}
}

func (p *Poller) poll(ctx context.Context, nowMs int64) error {
	const slackMs = 60_000 // for a clock that differs from the ResourceManager's
	var live, ended struct{ Apps struct{ App []restApp } }
	sinceMs := max(p.polledMs-slackMs, p.fromMs)
	if err := p.Get(ctx, "/ws/v1/cluster/apps", url.Values{"states": {"ACCEPTED,RUNNING"}}, &live); err != nil {
		return err
	}
	if err := p.Get(ctx, "/ws/v1/cluster/apps", url.Values{"states": {"FINISHED,FAILED,KILLED"}, "finishedTimeBegin": {strconv.FormatInt(sinceMs, 10)}}, &ended); err != nil {
		return err
	}
	for _, report := range slices.Concat(live.Apps.App, ended.Apps.App) {
		p.see(report, nowMs)
	}
	maps.DeleteFunc(p.ended, func(_ string, endMs int64) bool { return endMs < sinceMs })
	if p.polledMs = nowMs; nowMs-p.nodesMs >= nodesEveryMs || len(p.roster.nodes) == 0 {
		return p.pollNodes(ctx, nowMs)
	}
	return nil
}

func (p *Poller) pollNodes(ctx context.Context, nowMs int64) error {
	var reply struct {
		Nodes struct {
			Node []struct {
				ID, Rack      string
				NodeLabels    []string
				TotalResource restSize
				// Hadoop 2 has no total.
				UsedMemoryMB, AvailMemoryMB, UsedVirtualCores, AvailableVirtualCores int64
			}
		}
	}
	if err := p.Get(ctx, "/ws/v1/cluster/nodes", url.Values{"states": {"RUNNING"}}, &reply); err != nil {
		return err
	}
	var nodes []*Node
	for _, n := range reply.Nodes.Node {
		total := cmp.Or(n.TotalResource, restSize{n.UsedMemoryMB + n.AvailMemoryMB, n.UsedVirtualCores + n.AvailableVirtualCores})
		nodes = append(nodes, &Node{ID: n.ID, Rack: n.Rack, Label: cmp.Or(n.NodeLabels...), Size: total.size()})
	}
	atMs := nowMs
	if p.nodesMs == 0 {
		atMs = 0 // for the applications that were running already
	}
	p.records, p.nodesMs = append(p.records, p.roster.Update(atMs, nodes, true)...), nowMs
	return nil
}

func (s restSize) size() Size { return NewSize(max(s.Memory, 1), max(s.VCores, 1)) }

func (p *Poller) see(report restApp, nowMs int64) {
	if _, done := p.ended[report.ID]; done {
		return
	}
	a := cmp.Or(p.live[report.ID], &polledApp{})
	if a.restApp, p.live[report.ID] = report, a; report.FinishedTime == 0 {
		a.sample(nowMs, p.Every.Milliseconds())
		return
	}
	delete(p.live, report.ID)
	if p.ended[report.ID] = report.FinishedTime; report.LaunchTime > 0 || report.MemorySeconds > 0 || report.State == "KILLED" {
		p.records = append(p.records, Record{App: a.app(report.FinishedTime)})
	}
}

func (a *polledApp) sample(nowMs, everyMs int64) {
	var pending int64
	for _, r := range a.ResourceRequests {
		if r.ResourceName == "*" && r.NumContainers > 0 {
			pending, a.asked = pending+r.NumContainers, r.Capability
		}
	}
	masters := int64(1)
	switch {
	case a.UnmanagedApplication:
		masters = 0
	case a.RunningContainers == 1:
		a.master = restSize{a.AllocatedMB, a.AllocatedVCores}
	case a.RunningContainers <= 0 && pending > 0:
		a.master, a.asked = a.asked, restSize{}
	case a.master.Memory == 0 && a.RunningContainers > 1:
		a.master = restSize{a.AllocatedMB / a.RunningContainers, a.AllocatedVCores / a.RunningContainers}
	}
	if a.registeredMs > 0 {
		a.log.Add(nowMs-a.seenMs, a.wanted, a.held)
	} else if a.State == "RUNNING" { // some time since the last poll, or long ago if this is the first
		launchMs := cmp.Or(a.LaunchTime, a.StartedTime)
		a.registeredMs = min((max(launchMs, a.seenMs)+nowMs)/2, max(launchMs, a.seenMs)+everyMs)
	}
	a.seenMs, a.held = nowMs, max(a.RunningContainers-masters, 0)
	if a.wanted = a.held + pending; a.held > 0 {
		a.sumHeld, a.sumMB, a.sumCPU = a.sumHeld+a.held, a.sumMB+a.AllocatedMB-a.master.Memory, a.sumCPU+a.AllocatedVCores-a.master.VCores
	}
}

func (a *polledApp) app(endMs int64) *App {
	launchMs := min(max(a.LaunchTime, a.StartedTime), endMs)
	registeredMs := min(cmp.Or(a.registeredMs, (launchMs+endMs)/2), endMs)
	record := &App{
		SubmitMs: a.StartedTime, ID: a.ID, Name: a.Name, Type: a.ApplicationType, User: a.User, Queue: cmp.Or(a.Queue, "default"),
		Tags: conf.SplitList(a.ApplicationTags), Priority: a.Priority, RecordedMs: max(endMs-a.StartedTime, 0), Partial: a.FinishedTime == 0,
	}
	if a.LaunchTime == 0 && a.MemorySeconds == 0 {
		record.GiveUpMs, registeredMs, endMs = max(record.RecordedMs, 1), launchMs, launchMs
	}
	taskMBMs := 1000 * (a.MemorySeconds - a.PreemptedMemorySeconds)
	if !a.UnmanagedApplication {
		master := cmp.Or(a.master, restSize{1024, 1})
		record.Master, taskMBMs = &Master{Size: master.size(), StartMs: max(registeredMs-launchMs, 0)}, taskMBMs-master.Memory*(endMs-launchMs)
	}
	size := cmp.Or(a.asked, restSize{1024, 1}).size()
	if a.sumHeld > 0 {
		size = restSize{a.sumMB / a.sumHeld, (a.sumCPU + a.sumHeld/2) / a.sumHeld}.size()
	}
	if phases := a.phases(float64(taskMBMs/size[resource.MemoryName]), endMs, max(endMs-registeredMs, 1)); len(phases) > 0 {
		record.Stages = []Stage{{Size: size, Phases: phases}}
	} else {
		record.TailMs = max(endMs-registeredMs, 0)
	}
	return record
}

// phases scales what the polls saw to the work that Hadoop has counted. Work that no poll saw is spread over the run.
func (a *polledApp) phases(workMs float64, endMs, runMs int64) []Phase {
	log := a.log.Clone()
	if a.registeredMs > 0 {
		log.Add(endMs-a.seenMs, a.wanted, a.held)
	}
	seen := Stage{Phases: log.Phases()}
	switch seenMs := seen.WorkMs(); {
	case seenMs > 0 && workMs > 0:
		for i, p := range seen.Phases {
			if p.Width > 0 {
				seen.Phases[i].WorkMs = int64(float64(p.WorkMs) * workMs / seenMs)
			}
		}
	case seenMs == 0 && workMs > 2000: // less is the rounding of the master's share
		return []Phase{{int64(math.Ceil(workMs / float64(runMs))), int64(workMs)}}
	case seenMs == 0:
		return nil
	}
	return seen.Phases
}

func (p *Poller) trace() Trace {
	records := slices.Clone(p.records)
	for _, id := range slices.Sorted(maps.Keys(p.live)) {
		records = append(records, Record{App: p.live[id].app(p.live[id].seenMs)})
	}
	notes := append([]string{fmt.Sprintf("Recorded by polling every %s.", p.Every)}, PollingMisses...)
	return Of(Header{Source: "rest", FromMs: p.fromMs, ToMs: p.polledMs + 1, Notes: notes}, records)
}
