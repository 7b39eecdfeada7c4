// Package figures gathers the numbers that REST, JMX, Prometheus and the console all show: it counts the cluster's
// events as they happen, and takes snapshots in the loop for rendering outside it.
package figures

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/ipc"
	"github.com/clew-project/clew/internal/queues/placement"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/record/ledger"
)

// Counters are what has happened at and below a queue since this ResourceManager became active.
type Counters struct {
	Apps, UnmanagedApps cluster.AppTotals
	// Granted is indexed by locality.
	Granted  [3]int64
	Released int64

	Preempted, WouldBePreempted Losses
	// Extra counts the grants of lent memory. Promoted and Evicted are among them.
	Extra, Promoted int64
	Evicted         Losses
	// TimeToGuarantee has the episodes that have ended.
	TimeToGuarantee Histogram
}

// AllGranted counts the containers of every locality.
func (c *Counters) AllGranted() int64 {
	return c.Granted[scheduler.NodeLocal] + c.Granted[scheduler.RackLocal] + c.Granted[scheduler.OffSwitch]
}

// Losses sums the victims of preemption.
type Losses struct {
	Containers int64
	Size       resource.Vector
	// WorkMs is each victim's size times how long it had run.
	WorkMs [2]float64
}

type queueCounters struct {
	Counters
	parent *queueCounters
}

// Recorder counts events. Observe and Take run in the loop; the rest is safe for concurrent use.
type Recorder struct {
	startMs int64
	queues  map[string]*queueCounters
	pruneAt int
	masters MasterDelays
	grants  rate
	last    LastOperations

	calls   sync.Map // from ipc.MethodName to *Calls
	batches sharedHistogram
	busy    struct {
		sync.Mutex
		rate
	}
}

// MasterDelays time the starts of managed ApplicationMasters, each from the start of its attempt.
type MasterDelays struct{ Allocated, Launched, Registered Histogram }

// LastOperations are the latest grant, release and preemption.
type LastOperations struct{ Grant, Release, Preemption Operation }

// Operation is something that happened to a container. Queue is empty if it has not happened yet.
type Operation struct {
	Queue     string
	Node      ids.Node
	Container ids.Container
}

func (o *Operation) set(e *cluster.Event) {
	if e != nil {
		*o = Operation{e.Queue, e.Container.Node.ID, e.Container.ID(e.App.ID)}
	}
}

// Last must run in the loop.
func (r *Recorder) Last() LastOperations { return r.last }

// Observe is a driver.Observer.
func (r *Recorder) Observe(v *driver.View, events []cluster.Event) {
	r.follow(v)
	var granted int64
	var path string
	var leaf *queueCounters
	var grant, release *cluster.Event
	for i := range events {
		e := &events[i]
		if e.Queue != path && e.Queue != "" { // events come in runs, and there are two for every container
			path, leaf = e.Queue, r.queue(e.Queue)
		}
		switch e.Kind {
		case cluster.ContainerGranted:
			grant = e
			granted++
			for q := leaf; q != nil; q = q.parent {
				q.Granted[e.Container.Locality]++
			}
			if e.Container.AM {
				r.masterAllocated(v, e)
			}
			if e.Container.Extra {
				r.count(e.Queue, func(c *Counters) { c.Extra++ })
			}
		case cluster.ContainerEnded:
			release = e
			if e.Evicted {
				r.countVictims(ledger.EvictionOf(e))
			} else if e.Exit == cluster.ExitPreempted {
				r.last.Preemption.set(e)
			}
			for q := leaf; q != nil; q = q.parent {
				q.Released++
			}
		default:
			r.observeRare(e)
		}
	}
	r.last.Grant.set(grant)
	r.last.Release.set(release)
	r.grants.add(v.NowMs(), granted)
	r.prune(v.Scheduler())
}

// follow starts afresh in each term, as the cluster's own totals do.
func (r *Recorder) follow(v *driver.View) {
	if r.startMs != v.StartMs {
		r.startMs, r.queues, r.masters = v.StartMs, map[string]*queueCounters{}, MasterDelays{}
	}
}

func (r *Recorder) queue(path string) *queueCounters {
	q := r.queues[path]
	if q == nil && path != "" {
		parent, _ := placement.Split(path)
		q = &queueCounters{parent: r.queue(parent)}
		r.queues[path] = q
	}
	return q
}

// prune forgets the queues that are gone, whenever their number may have doubled. Their ancestors keep the counts.
func (r *Recorder) prune(s scheduler.View) {
	if len(r.queues) > r.pruneAt {
		maps.DeleteFunc(r.queues, func(path string, _ *queueCounters) bool { return s.Queue(path) == nil })
		r.pruneAt = 2*len(r.queues) + 64
	}
}

func (r *Recorder) count(path string, add func(*Counters)) {
	for q := r.queue(path); q != nil; q = q.parent {
		add(&q.Counters)
	}
}

func (r *Recorder) observeRare(e *cluster.Event) {
	switch e.Kind {
	case cluster.AppSubmitted, cluster.AppRecovered, cluster.AppEnded:
		if len(e.Report.Attempts) > 0 { // a rejected application was never in a queue
			r.count(e.Queue, func(c *Counters) { c.countApp(e) })
		}
	case cluster.MasterLaunched:
		timeMaster(&r.masters.Launched, e.Report, e.AtMs)
	case cluster.MasterRegistered:
		timeMaster(&r.masters.Registered, e.Report, e.AtMs)
	case cluster.ContainerPromoted:
		r.count(e.Queue, func(c *Counters) { c.Promoted++ })
	case cluster.Preemption:
		r.countVictims(e.Preemption)
	case cluster.GuaranteeEpisode:
		r.count(
			e.Episode.Queue,
			func(c *Counters) { c.TimeToGuarantee.add(WaitBounds, milliseconds(e.Episode.EndMs-e.Episode.StartMs)) },
		)
	}
}

func (c *Counters) countApp(e *cluster.Event) {
	addApp(&c.Apps, e)
	if e.App.Unmanaged() {
		addApp(&c.UnmanagedApps, e)
	}
}

func addApp(totals *cluster.AppTotals, e *cluster.Event) {
	switch {
	case e.Kind != cluster.AppEnded:
		totals.Submitted++
	case e.Report.State == cluster.AppFailed:
		totals.Failed++
	case e.Report.State == cluster.AppKilled:
		totals.Killed++
	default:
		totals.Finished++
	}
}

func (r *Recorder) masterAllocated(v *driver.View, e *cluster.Event) {
	report, err := v.App(e.App.ID)
	if err == nil {
		timeMaster(&r.masters.Allocated, report, e.AtMs)
	}
}

func timeMaster(h *Histogram, report *cluster.AppReport, nowMs int64) {
	if !report.Submission.Unmanaged() {
		h.add(WaitBounds, milliseconds(nowMs-report.Attempt().StartMs))
	}
}

func (r *Recorder) countVictims(record *scheduler.PreemptionRecord) {
	if record.Observed && (!record.Open || record.Resumed) {
		return // it was counted when it opened
	}
	for _, victim := range record.Victims {
		r.count(victim.Queue, func(c *Counters) {
			losses := &c.Preempted
			if record.Observed {
				losses = &c.WouldBePreempted
			} else if record.Reason == ledger.ForEviction {
				losses = &c.Evicted
			}
			losses.Containers++
			losses.Size = losses.Size.Add(victim.Size)
			for i := range losses.WorkMs {
				losses.WorkMs[i] += float64(victim.Size[i]) * float64(victim.RanMs)
			}
		})
	}
}

// Calls are the calls of one RPC method.
type Calls struct {
	latency sharedHistogram
	failed  atomic.Int64
}

// ObserveRPC counts a call that has been answered.
func (r *Recorder) ObserveRPC(outcome ipc.Outcome) {
	known, ok := r.calls.Load(outcome.Method)
	if !ok {
		known, _ = r.calls.LoadOrStore(outcome.Method, new(Calls))
	}
	calls := known.(*Calls)
	calls.latency.add(outcome.Elapsed)
	if outcome.Err != nil {
		calls.failed.Add(1)
	}
}

// EachMethod visits the RPC methods that have been called, in no order.
func (r *Recorder) EachMethod(visit func(method ipc.MethodName, latency Histogram, failed int64)) {
	for method, known := range r.calls.Range {
		calls := known.(*Calls)
		visit(method.(ipc.MethodName), calls.latency.load(), calls.failed.Load())
	}
}

// ObserveBatch times a batch of the driver's loop, at its end.
func (r *Recorder) ObserveBatch(began time.Time) {
	elapsed := time.Since(began)
	r.batches.add(elapsed)
	r.busy.Lock()
	defer r.busy.Unlock()
	r.busy.add(began.UnixMilli(), int64(elapsed))
}

// Batches returns how long the loop's batches took.
func (r *Recorder) Batches() Histogram { return r.batches.load() }

// BusyFraction returns how much of the last whole second the loop worked for.
func (r *Recorder) BusyFraction() float64 {
	r.busy.Lock()
	defer r.busy.Unlock()
	return min(time.Duration(r.busy.perSecond(time.Now().UnixMilli())).Seconds(), 1)
}
