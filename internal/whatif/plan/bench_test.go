package plan

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/record/trace"
)

var monthNodes = flag.Int("month-nodes", 1000, "the size of BenchmarkMonth's cluster")

// busyMonth has ten applications of 500 containers a day for each node, in 20 queues. They overload the cluster for the
// first third of each day.
func busyMonth(nodes int) trace.Trace {
	const days, maps, reduces = 30, 449, 50
	header := trace.Header{FromMs: siteFromMs, ToMs: siteFromMs + days*human.DayMs}
	return trace.Trace{Header: header, Records: func(yield func(trace.Record, error) bool) {
		random, perDay := rand.New(rand.NewPCG(1, 2)), 10*nodes
		runs := func(n int) (ms []int64) {
			for range n {
				ms = append(ms, 100_000+random.Int64N(580_000))
			}
			return ms
		}
		for i := range nodes {
			yield(trace.Record{Node: &trace.Node{ID: fmt.Sprint("n", i), Size: trace.NewSize(64<<10, 32)}}, nil)
		}
		for i := range days * perDay {
			part := float64(i%perDay) / float64(perDay)
			part = min(part, 0.45)*0.33/0.45 + max(part-0.45, 0)*0.67/0.55
			a := &trace.App{
				SubmitMs: siteFromMs + int64((float64(i/perDay)+part)*human.DayMs), ID: fmt.Sprint(i), PollMs: 1000,
				Queue: fmt.Sprint("q", random.IntN(20)), User: fmt.Sprint("u", random.IntN(10)),
				Master: &trace.Master{Size: trace.NewSize(2048, 1), StartMs: 3000},
				Stages: []trace.Stage{
					{Size: trace.NewSize(2048, 1), Count: maps, RunsMs: runs(maps)},
					{Size: trace.NewSize(4096, 1), Count: reduces, RunsMs: runs(reduces), After: maps},
				},
			}
			if !yield(trace.Record{App: a}, nil) {
				return
			}
		}
	}}
}

// BenchmarkMonth plans a month in which a queue with an SLA is held back by its user limit and its small guarantee. It
// gives the time in whole replays of that month.
func BenchmarkMonth(b *testing.B) {
	names, settings := []string{"q0", "q1"}, "root.q0.capacity=2 root.q0.user-limit-factor=2 root.q1.capacity=8 "
	for i := 1; i < 20; i++ {
		settings += fmt.Sprintf("root.q%d.user-limit-factor=20 ", i)
		if i > 1 {
			names, settings = append(names, fmt.Sprint("q", i)), settings+fmt.Sprintf("root.q%d.capacity=5 ", i)
		}
	}
	month, err := trace.Keep(busyMonth(*monthNodes))
	if err != nil {
		b.Fatal(err)
	}
	in := inputOf(b, month, settings+"maximum-am-resource-percent=0.3 root.queues="+strings.Join(names, ","),
		"slas: [{queue: q0, percentile: 95, complete-within: 45m}]")
	in.SampleAbove = SampleAbove
	var memory runtime.MemStats
	var oneReplay time.Duration
	began := time.Now()
	in.Progress = func() {
		if oneReplay == 0 {
			oneReplay = time.Since(began)
		}
	}
	for b.Loop() {
		p, err := Make(b.Context(), in)
		if err != nil {
			b.Fatal(err)
		}
		b.Logf("%d replays, %d days, safe: %v\n%s", p.Replays, len(p.SampledMs), p.Safe, p.Diff())
	}
	runtime.ReadMemStats(&memory)
	b.ReportMetric(oneReplay.Seconds(), "s/replay")
	b.ReportMetric(float64(b.Elapsed())/float64(oneReplay)/float64(b.N), "whole-replays")
	b.ReportMetric(float64(memory.Sys>>20), "peak-MB")
}
