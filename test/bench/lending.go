//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/clew-project/clew/test/rig"
)

const (
	offSide     side = "off"     // clew with lending off; in these cases clewSide has it on
	doubledSide side = "doubled" // Hadoop with memory-mb set to twice what the node has

	lendingPrefix = "lend-"
	modeKey       = "clew.reclaim.mode"
	nodeMemoryKey = "yarn.nodemanager.resource.memory-mb"

	// daemonMB is the real memory that a node has for its NodeManager, beside that for containers.
	daemonMB = 384
	// mixPatience is how long a side may take at scale 1. Jobs that have not finished by then have failed.
	mixPatience = 8 * time.Minute
)

var (
	lendingSides = []side{clewSide, offSide, defaultSide, doubledSide}

	scale    = flag.Float64("scale", 1, "in the lending cases, multiply the number of tasks by this")
	moreKeys = rig.Props{}
)

func init() {
	flag.Func("set", "in the lending cases, set this `key=value` in every side's yarn-site.xml", func(text string) error {
		key, value, found := strings.Cut(text, "=")
		if !found {
			return errors.New("it is not key=value")
		}
		moreKeys[key] = value
		return nil
	})
}

// A mix is a workload for one node. Every side gets the same jobs.
type mix struct {
	nodeMB  int
	amShare string
	// run calls begin when what comes before the timed jobs is ready, and returns when they have all ended.
	run func(ctx context.Context, c *rig.Cluster, begin func()) (*tally, error)
}

// timedTag marks the jobs that count.
const timedTag = "timed"

// A tally is what the jobs themselves say of a run. It owes nothing to the cluster's own accounts.
type tally struct {
	finished, failed int
	// evicted counts the containers that were taken back, and killed all others that ended before their time.
	evicted, killed int
	// lostWork is the part of work that had to be done again.
	work, lostWork float64
}

func lendingCases() []benchCase {
	var cases []benchCase
	add := func(name, about string, m mix) {
		cases = append(cases, benchCase{lendingPrefix + name, about, nil, m.sides(), m.measure})
	}
	add("spark", "Spark at its default sizes: two idle sessions, and batch jobs that wait on I/O", sparkMix)
	add("slack", "Tasks that use 54% of what they ask for", taskMix(slackJobs))
	add("surge", "Every task grows to its full size at once", taskMix(surgeJobs))
	add("cpu", "Tasks that only compute", taskMix(computingJobs))
	return cases
}

// sides differ in the implementation and in one key. Hadoop may fill a node in one heartbeat, as clew does: at one
// container a second it would lose to tasks this short for a reason that has nothing to do with memory.
func (m mix) sides() map[side]rig.Config {
	queues := rig.CapacityFile(rig.Props{
		"root.queues":                                      "default",
		"root.default.capacity":                            "100",
		"maximum-am-resource-percent":                      m.amShare,
		"per-node-heartbeat.maximum-offswitch-assignments": "1000",
	})
	of := func(impl rig.Impl, key, value string) rig.Config {
		yarn := rig.Props{nodeMemoryKey: fmt.Sprint(m.nodeMB), "clew.nodemanager.cgroups": "required"}
		yarn = yarn.With(moreKeys, rig.Props{key: value})
		return rig.Config{RM: impl, NMs: []rig.Impl{impl}, Yarn: yarn, Files: queues, LogLevel: "WARN"}
	}
	return map[side]rig.Config{
		clewSide:    of(rig.Clew, modeKey, "on"),
		offSide:     of(rig.Clew, modeKey, "off"),
		defaultSide: of(rig.Hadoop, nodeMemoryKey, fmt.Sprint(m.nodeMB)),
		doubledSide: of(rig.Hadoop, nodeMemoryKey, fmt.Sprint(2*m.nodeMB)),
	}
}

// measure runs the mix on a node whose NodeManager and containers share a fixed amount of real memory.
func (m mix) measure(config rig.Config) (figures []figure, err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, unix.SIGTERM) // so that the box is removed
	defer stop()
	c := rig.New(config)
	box, err := rig.NewBox(m.nodeMB + daemonMB)
	if err != nil {
		return nil, err
	}
	box.Hold(c.NMs[0].Daemon)
	defer func() {
		err = errors.Join(err, box.Remove(), c.Stop())
		if ctx.Err() != nil {
			fmt.Fprintln(os.Stderr, "bench: interrupted", err)
			os.Exit(1)
		}
	}()
	if err := c.Start(); err != nil {
		return nil, err
	}
	jobsCtx, cancel := context.WithTimeout(ctx, time.Duration(max(*scale, 1)*float64(mixPatience)))
	defer cancel()
	w := &nodeWatch{cluster: c, box: box}
	t, err := m.run(jobsCtx, c, w.begin)
	if err = errors.Join(err, w.end()); err != nil {
		return nil, err
	}
	figures = m.figures(t, w)
	if config.Yarn[modeKey] != "off" {
		return figures, nil
	}
	predicted, err := predict(ctx, c)
	return append(figures, predicted...), err
}

// rateMeasure is the first figure of a lending case.
const rateMeasure = "jobs finished an hour"

func (m mix) figures(t *tally, w *nodeWatch) []figure {
	var daemonsKilled float64
	for _, d := range []*rig.Daemon{w.cluster.RM, w.cluster.NMs[0].Daemon} {
		if !d.Running() {
			daemonsKilled++
		}
	}
	nodeMB, samples := float64(m.nodeMB), float64(max(w.samples, 1))
	containerSeconds := w.containers / samples * w.length.Seconds()
	return []figure{
		{rateMeasure, float64(t.finished) / w.length.Hours(), more},
		{"time for them all, s", w.length.Seconds(), less},
		{"jobs failed", float64(t.failed), less},
		{"extra containers evicted", float64(t.evicted), less},
		{"regular containers killed", float64(t.killed), less},
		{"daemons killed", daemonsKilled, less},
		{"work lost, %", 100 * t.lostWork / max(t.work, 1), less},
		{"containers running, mean", w.containers / samples, neither},
		{"their time spent waiting, not computing, %", max(100-100*w.cpu.Seconds()/containerSeconds, 0), neither},
		{"memory that jobs queue for, mean % of the node", 100 * w.pendingMB / samples / nodeMB, neither},
		{"real memory in use, mean % of the node", 100 * w.usedMB / samples / nodeMB, neither},
		{"real memory in use, peak % of the node", 100 * w.peakMB / nodeMB, neither},
	}
}

// A nodeWatch samples the node and the queue while the timed jobs run.
type nodeWatch struct {
	cluster *rig.Cluster
	box     *rig.Box
	stop    context.CancelFunc
	done    chan error

	length, cpu time.Duration
	samples     int
	// These are sums over the samples, but for the peak.
	containers, pendingMB, usedMB, peakMB float64
}

func (w *nodeWatch) begin() {
	ctx, stop := context.WithCancel(context.Background())
	w.stop, w.done = stop, make(chan error, 1)
	go func() { w.done <- w.watch(ctx) }()
}

func (w *nodeWatch) end() error {
	if w.stop == nil {
		return errors.New("the timed jobs never began")
	}
	w.stop()
	return <-w.done
}

func (w *nodeWatch) watch(ctx context.Context) error {
	start := time.Now()
	cpuBefore, err := w.box.CPU()
	ticks := time.NewTicker(500 * time.Millisecond)
	defer ticks.Stop()
	for err == nil {
		select {
		case <-ticks.C:
			err = w.sample()
		case <-ctx.Done():
			w.length = time.Since(start)
			w.cpu, err = w.box.CPU()
			w.cpu -= cpuBefore
			return err
		}
	}
	return err
}

func (w *nodeWatch) fetch(path string, reply any) error {
	client := http.Client{Timeout: rig.Patience}
	response, err := client.Get("http://" + w.cluster.Addr.Web + "/ws/v1/cluster/" + path)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return json.NewDecoder(response.Body).Decode(reply)
}

// sample counts the applications' containers, since the cluster's own count leaves out the extra ones.
func (w *nodeWatch) sample() error {
	var reply struct {
		ClusterMetrics struct{ PendingMB float64 }
		Apps           struct {
			App []struct{ RunningContainers float64 }
		}
	}
	if err := errors.Join(w.fetch("metrics", &reply), w.fetch("apps", &reply)); err != nil {
		return err
	}
	usedMB, err := w.box.UsedMB()
	w.samples++
	for _, app := range reply.Apps.App {
		w.containers += max(app.RunningContainers, 0) // -1 once it has ended
	}
	w.pendingMB += reply.ClusterMetrics.PendingMB
	w.usedMB += usedMB
	w.peakMB = max(w.peakMB, usedMB)
	return err
}

// scaled returns a number of tasks at the chosen scale.
func scaled(tasks int) int { return max(int(float64(tasks)**scale+0.5), 1) }

const lendingHead = "| Case | Measure | clew, lending | clew, lending off | Hadoop | Hadoop, `memory-mb` doubled |\n" +
	"|---|---|--:|--:|--:|--:|\n"

// lendingRows returns a case's lines of the table. Replay's figures come from the run with lending off and are about
// a run with it on, so that is the column they stand in.
func (r results) lendingRows(c benchCase) string {
	var out strings.Builder
	title := "`" + c.name + "`: " + c.about
	row := func(measure string, cell func(side) string) {
		fmt.Fprintf(&out, "| %s | %s |", title, measure)
		for _, s := range lendingSides {
			if r[s] == nil {
				out.WriteString("  |")
				continue
			}
			fmt.Fprintf(&out, " %s |", cell(s))
		}
		out.WriteString("\n")
		title = ""
	}
	var measured []figure
	for _, figures := range r {
		if measured == nil || len(figures) > len(measured) {
			measured = figures
		}
	}
	for i, f := range measured {
		if strings.HasPrefix(f.measure, predictedPrefix) {
			fmt.Fprintf(&out, "|  | %s | %s |  |  |  |\n", f.measure, formatCount(f.value))
			continue
		}
		row(f.measure, func(s side) string { return formatCount(r[s][i].value) })
		if f.measure == rateMeasure && r[clewSide] != nil {
			row("gain of lending over it", func(s side) string {
				if s == clewSide || r[s][i].value == 0 {
					return ""
				}
				return formatNumber(r[clewSide][i].value/r[s][i].value) + "x"
			})
		}
	}
	return out.String()
}

// formatCount leaves a small whole number as it is.
func formatCount(value float64) string {
	if value < 1000 && value == float64(int(value)) {
		return fmt.Sprint(value)
	}
	return formatNumber(value)
}
