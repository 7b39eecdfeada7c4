package history

import (
	"cmp"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/record/usage"
)

const (
	// maxUncollected bounds the records that wait in the loop for the next tick.
	maxUncollected = 200_000
	// usedEveryMs is how often each queue's real use is summed.
	usedEveryMs = 10 * human.SecondMs
	// censusAfterMs lets the nodes register with a new ResourceManager before they are first listed.
	censusAfterMs = human.MinuteMs
)

// Cluster is the part of a cluster.View that history is recorded from. Two are equal if they read the same cluster.
type Cluster interface {
	NowMs() int64
	Scheduler() scheduler.View
	Scheduled(ids.App) *scheduler.App
	App(ids.App) (*cluster.AppReport, error)
	Apps() []*cluster.AppReport
	AppUse(ids.App) []cluster.SizeUse
	PresentUse(ids.App) cluster.PresentUse
	Containers(ids.App) []cluster.Container
	StartOf(ids.App) cluster.Start
	Node(ids.Node) *cluster.NodeReport
	Nodes() []*cluster.NodeReport
}

// recorder is the part of history that lives in the ResourceManager's loop. It only adds up; encoding and writing happen elsewhere.
type recorder struct {
	types   resource.Types
	cluster Cluster
	// polled is the cluster, if it is such.
	polled Polled
	apps   map[*cluster.Submission]*workload
	last   *workload
	// recovered are those whose charge is yet to be reset.
	recovered []*workload
	accounts  map[accountKey]*account
	loans     map[loanKey]*loan
	out       harvest

	nextCensusMs int64
	// observed is what has been taken of the scheduler's estimate of lending.
	observed usage.Yield
}

// harvest is what a tick takes out of the loop.
type harvest struct {
	ended   []*workload
	ledger  []ledgerLine
	nodes   []nodesLine
	gaps    []trace.Gap
	lending usage.Lending
	dropped bool
}

type ledgerLine struct {
	Preemption *scheduler.PreemptionRecord `json:"preemption,omitempty"`
	Episode    *scheduler.Episode          `json:"episode,omitempty"`
}

// nodesLine has one node that changed or, for a census, all that there are.
type nodesLine struct {
	AtMs   int64         `json:"atMs"`
	Census bool          `json:"census,omitempty"`
	Nodes  []*trace.Node `json:"nodes"`
}

type accountKey struct{ queue, user, tags string }

// account is what the applications of one queue, user and set of tags consumed.
type account struct {
	Queue   string     `json:"queue"`
	User    string     `json:"user"`
	Tags    []string   `json:"tags,omitempty"`
	Apps    int64      `json:"apps,omitempty"`
	Seconds trace.Size `json:"seconds,omitempty"`
	// Lent is the part of them that extra containers had.
	Lent   trace.Size `json:"lent,omitempty"`
	lentMs resource.Vector
	// Estimated says that some of their real use was a share of a node's sum.
	Estimated bool `json:"estimated,omitempty"`
	seconds   resource.Vector
}

// follow starts afresh when the ResourceManager has become active with another state.
func (r *recorder) follow(c Cluster) {
	if r.cluster != c {
		r.cluster, r.apps, r.last, r.recovered = c, map[*cluster.Submission]*workload{}, nil, nil
		r.polled, _ = c.(Polled)
		r.loans = map[loanKey]*loan{}
		r.observed = usage.Yield{}
		r.nextCensusMs = c.NowMs() + censusAfterMs
	}
}

func (r *recorder) observe(events []cluster.Event) {
	for i := range events {
		e := &events[i]
		if e.App == nil {
			r.observeCluster(e)
			continue
		}
		if e.Evicted {
			r.evicted(e)
		}
		w := r.last
		if w == nil || w.Submission != e.App {
			if w = r.workloadOf(e); w == nil {
				continue
			}
			r.last = w
		}
		r.followLoans(w, e)
		switch e.Kind {
		case cluster.ContainerGranted:
			w.granted(&e.Container, e.AtMs)
		case cluster.ContainerEnded:
			w.noteUse(&e.Container, &e.Use, e.Exit)
			w.ended(&e.Container, e.Exit, e.AtMs)
		case cluster.Asked:
			w.asked(e.Ask, e.AtMs)
		case cluster.ContainerRecovered:
			w.granted(&e.Container, e.AtMs)
			r.skipCharge(w)
		default:
			r.observeApp(w, e)
		}
	}
}

// workloadOf returns nil for an application that has been written off already. A master can get its
// container before its submission is stored, and so before AppSubmitted.
func (r *recorder) workloadOf(e *cluster.Event) *workload {
	w := r.apps[e.App]
	if w == nil && (e.Kind == cluster.AppSubmitted || e.Kind == cluster.AppRecovered || e.Kind == cluster.AppEnded || e.Kind == cluster.ContainerGranted) {
		w = newWorkload(e.App)
		w.queue, r.apps[e.App] = e.Queue, w
	}
	return w
}

func (r *recorder) skipCharge(w *workload) {
	if !w.uncharged {
		w.uncharged, r.recovered = true, append(r.recovered, w)
	}
}

func (r *recorder) observeApp(w *workload, e *cluster.Event) {
	if e.Report == nil {
		return
	}
	w.report = e.Report
	switch e.Kind {
	case cluster.AppSubmitted:
		r.account(w).Apps++
	case cluster.AppRecovered:
		w.recover(e.Report, r.cluster.StartOf(w.ID))
		w.recoveredMs = e.AtMs
		r.skipCharge(w)
	case cluster.AppChanged:
		r.charge(w, e.Report, e.AtMs)
		w.queue = e.Queue
	case cluster.MasterRegistered:
		w.registered(e.AtMs)
	case cluster.AttemptEnded:
		w.attemptEnded(e.AtMs)
	case cluster.AppEnded:
		w.finish(cmp.Or(e.Report.FinishMs, e.AtMs))
		r.takeWork(w)
	}
	if attempt := e.Report.Attempt(); w.finishMs != 0 && (attempt == nil || attempt.State.Final()) {
		r.charge(w, e.Report, e.AtMs)
		w.sizes = r.sizesOf(w)
		delete(r.apps, w.Submission)
		r.last, r.out.ended = nil, bounded(r.out.ended, w, &r.out.dropped)
	}
}

func bounded[T any](list []T, item T, dropped *bool) []T {
	if len(list) >= maxUncollected {
		*dropped = true
		return list
	}
	return append(list, item)
}

func (r *recorder) observeCluster(e *cluster.Event) {
	switch e.Kind {
	case cluster.Preemption, cluster.GuaranteeEpisode:
		r.out.ledger = bounded(r.out.ledger, ledgerLine{e.Preemption, e.Episode}, &r.out.dropped)
	case cluster.NodeChanged:
		r.out.nodes = bounded(r.out.nodes, nodesLine{AtMs: e.AtMs, Nodes: []*trace.Node{r.node(e.Node)}}, &r.out.dropped)
	}
}

// node gives a size only to a node that takes containers.
func (r *recorder) node(report *cluster.NodeReport) *trace.Node {
	n := &trace.Node{ID: report.ID.String()}
	if report.State == cluster.NodeRunning {
		n.Rack, n.Label, n.Size = report.Rack, report.Label, trace.SizeOf(report.Total, r.types)
		n.Machine = machineOf(report)
		n.Shared = n.Label != "" && slices.Contains(r.cluster.Scheduler().Labels(), scheduler.Label{Name: n.Label})
	}
	return n
}

func (r *recorder) account(w *workload) *account {
	key := accountKey{w.queue, w.User, strings.Join(w.Tags, ",")}
	if r.accounts[key] == nil {
		r.accounts[key] = &account{Queue: w.queue, User: w.User, Tags: w.Tags}
	}
	return r.accounts[key]
}

func (r *recorder) charge(w *workload, report *cluster.AppReport, nowMs int64) {
	seconds := report.ResourceSeconds(nowMs)
	if more := seconds.Excess(w.charged); !more.IsZero() && !w.uncharged {
		a := r.account(w)
		a.seconds = a.seconds.Add(more)
	}
	w.charged = w.charged.Max(seconds)
}

func (r *recorder) chargeLive(w *workload, nowMs int64) {
	if report, err := r.cluster.App(w.ID); err == nil {
		r.charge(w, report, nowMs)
	} else { // its submission could not be stored
		delete(r.apps, w.Submission)
		r.last = nil
	}
}

// openAccounts charges the live applications up to now, and returns all that is not yet written.
func (r *recorder) openAccounts(nowMs int64) []account {
	for _, w := range r.apps {
		r.chargeLive(w, nowMs)
	}
	r.bookLoans(nowMs)
	list := make([]account, 0, len(r.accounts))
	for _, a := range r.accounts {
		list = append(list, *a)
	}
	return list
}

// collect returns what has gathered since the last call.
func (r *recorder) collect(nowMs int64) harvest {
	for _, w := range r.recovered {
		r.chargeLive(w, nowMs)
		w.uncharged = false
	}
	if r.recovered = nil; nowMs >= r.nextCensusMs {
		r.nextCensusMs = (nowMs/human.DayMs + 1) * human.DayMs
		census := nodesLine{AtMs: nowMs, Census: true}
		for _, report := range r.cluster.Nodes() {
			if report.State == cluster.NodeRunning {
				census.Nodes = append(census.Nodes, r.node(report))
			}
		}
		r.out.nodes = append(r.out.nodes, census)
	}
	out := r.out
	out.lending.Observed = r.takeObserved()
	if r.polled != nil {
		out.gaps = r.polled.TakeGaps()
	}
	r.out = harvest{}
	return out
}
