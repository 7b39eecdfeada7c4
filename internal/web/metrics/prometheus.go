// Package metrics serves the ResourceManager's figures to monitoring systems: Prometheus's format at /metrics, and
// Hadoop's beans at /jmx.
package metrics

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/base/buildinfo"
	"github.com/clew-project/clew/internal/base/promtext"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/hadoop/ipc"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/web/figures"
	"github.com/clew-project/clew/internal/web/route"
)

// Source adds families to a scrape of the active ResourceManager.
type Source func(*route.Request, *Writer)

// Metrics serves both formats.
type Metrics struct {
	recorder  *figures.Recorder
	maxQueues int
	sources   []Source
}

// New reads the settings.
func New(r *conf.Reader, recorder *figures.Recorder) *Metrics {
	return &Metrics{recorder: recorder, maxQueues: r.IntIn("clew.resourcemanager.metrics.max-queues", 500, 1, 100_000)}
}

// Add must be called before the routes are served.
func (m *Metrics) Add(source Source) { m.sources = append(m.sources, source) }

// Routes returns /metrics and /jmx. A standby answers with what it has.
func (m *Metrics) Routes() []route.Route {
	return []route.Route{route.Always("/metrics", m.prometheus), route.Always("/jmx", m.jmx)}
}

// state is what both formats are made of.
type state struct {
	*figures.Cluster
	root    *figures.Queue
	lending *figures.Lending
	apps    map[string]figures.AppCounts
}

// read returns nil on a standby.
func (m *Metrics) read(r *route.Request) (*state, error) {
	var apps []*cluster.AppReport
	s, err := route.Read(r, func(v *driver.View) (*state, error) {
		apps = v.Apps()
		return &state{
			Cluster: m.recorder.Cluster(v),
			root:    m.recorder.Queues(v, v.Scheduler().Queue("root"), figures.Waits),
			lending: figures.LendingOf(v),
		}, nil
	})
	if !r.Driver.Active() {
		return nil, nil
	}
	if err == nil {
		s.apps = figures.CountApps(apps, s.NowMs)
	}
	return s, err
}

func (m *Metrics) prometheus(r *route.Request) error {
	s, err := m.read(r)
	if err != nil {
		return err
	}
	w := newWriter(r.Driver)
	w.Gauge("clew_build_info", "Always 1.").Sample(1, "version", buildinfo.Clew())
	w.Gauge("clew_active", "1 on the active ResourceManager, 0 on a standby.").Sample(promtext.OneIf(s != nil))
	w.Process()
	m.writeLatencies(w, r.Health())
	if s != nil {
		w.Gauge("clew_store_failing", "1 while the recovery store cannot be written, and submissions are refused.").
			Sample(promtext.OneIf(r.Health().StoreErr() != nil))
		writeCluster(w, s)
		writeWindows(w, s)
		if s.lending != nil {
			writeLending(w, s.lending)
		}
		writeQueues(w, s, m.maxQueues)
		for _, source := range m.sources {
			source(r, w)
		}
	}
	r.Send(http.StatusOK, promtext.ContentType, w.Bytes())
	return nil
}

func (m *Metrics) writeLatencies(w *Writer, health driver.Health) {
	w.Histograms("clew_scheduler_batch_seconds", "Time that the loop takes to apply a batch of calls and schedule.").
		Histogram(new(m.recorder.Batches()), figures.LatencyBounds)
	clients, urgent := health.Backlog()
	w.Gauge("clew_scheduler_backlog_calls", "Calls that wait for the loop.").Sample(float64(clients), "lane", "clients")
	w.Sample(float64(urgent), "lane", "cluster")

	latencies, failures := map[string]figures.Histogram{}, map[string]int64{}
	m.recorder.EachMethod(func(method ipc.MethodName, latency figures.Histogram, failed int64) {
		latencies[method.Name], failures[method.Name] = latency, failed
	})
	methods := slices.Sorted(maps.Keys(latencies))
	w.Histograms("clew_rpc_seconds", "Time to answer an RPC, with its wait for the loop.")
	for _, method := range methods {
		w.Histogram(new(latencies[method]), figures.LatencyBounds, "method", method)
	}
	w.Counter("clew_rpc_failures_total", "RPCs answered with an exception.")
	for _, method := range methods {
		w.Sample(float64(failures[method]), "method", method)
	}
}

func writeCluster(w *Writer, s *state) {
	w.Gauge("clew_nodes", "Nodes by state.")
	for _, state := range []cluster.NodeState{
		cluster.NodeRunning, cluster.NodeUnhealthy, cluster.NodeDecommissioning,
		cluster.NodeDecommissioned, cluster.NodeLost, cluster.NodeShutdown,
	} {
		w.Sample(float64(s.Nodes[state]), "state", strings.ToLower(string(state)))
	}
	w.Gauge("clew_nodes_suspended", "Running nodes that get no containers because they fail launches.").
		Sample(float64(s.Suspended))
	w.Gauge("clew_cluster_capacity", "What the usable nodes offer.")
	for _, p := range s.root.Partitions {
		w.amounts(s.Config.Types, p.Total, "partition", p.Partition)
	}
	w.Gauge("clew_cluster_used", "What the nodes measure their containers to use.").
		Sample(float64(s.UsedMB), "resource", resource.MemoryName)
	w.Sample(s.UsedCores, "resource", resource.VCoresName)
	w.Histograms("clew_master_start_seconds",
		"Time from the start of an attempt until its ApplicationMaster reaches a stage.")
	w.Histogram(&s.Masters.Allocated, figures.WaitBounds, "stage", "allocated")
	w.Histogram(&s.Masters.Launched, figures.WaitBounds, "stage", "launched")
	w.Histogram(&s.Masters.Registered, figures.WaitBounds, "stage", "registered")
}

// amounts adds a sample for each resource type that is not unlimited.
func (w *Writer) amounts(types resource.Types, v resource.Vector, labels ...string) {
	labels = append(labels, "resource", "")
	for i, typ := range types {
		labels[len(labels)-1] = typ.Name
		if v[i] < resource.NoLimit {
			w.Sample(float64(v[i]), labels...)
		}
	}
}
