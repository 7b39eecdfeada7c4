package plan

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"syscall"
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

// BenchmarkMonth plans a month in which a queue with an SLA is held back by its user limit and its small guarantee.
// To help it slows the others. Where the SLA file accepts that, the search ends early. Where it does not, every
// strategy is tried, and then more nodes.
func BenchmarkMonth(b *testing.B) {
	names, settings := []string{"q0", "q1"}, "root.q0.capacity=2 root.q0.user-limit-factor=2 root.q1.capacity=8 "
	for i := 1; i < 20; i++ {
		settings += fmt.Sprintf("root.q%d.user-limit-factor=20 ", i)
		if i > 1 {
			names, settings = append(names, fmt.Sprint("q", i)), settings+fmt.Sprintf("root.q%d.capacity=5 ", i)
		}
	}
	settings += "maximum-am-resource-percent=0.3 root.queues=" + strings.Join(names, ",")
	month, err := trace.Keep(busyMonth(*monthNodes))
	if err != nil {
		b.Fatal(err)
	}
	const slas = "slas: [{queue: q0, percentile: 95, complete-within: 45m}]"
	b.Run("accepted", func(b *testing.B) { timePlan(b, inputOf(b, month, settings, slas+"\naccept: {root: any}")) })
	b.Run("priced", func(b *testing.B) { timePlan(b, inputOf(b, month, settings, slas)) })
}

// cost is the time that the process has taken, by the clock and on the processors.
type cost struct{ wall, cpu time.Duration }

func costSince(began time.Time) cost {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return cost{time.Since(began), time.Duration(usage.Utime.Nano() + usage.Stime.Nano())}
}

// timePlan also gives a plan's time as a multiple of that until its first replay, of the whole trace, has ended.
func timePlan(b *testing.B, in Input) {
	began := time.Now()
	before := costSince(began)
	var first cost
	in.SampleAbove = SampleAbove
	in.Progress = func() { first = cmp.Or(first, costSince(began)) }
	for b.Loop() {
		p, err := Make(b.Context(), in)
		if err != nil {
			b.Fatal(err)
		}
		b.Logf("%d replays, %d days, met: %v, safe: %v, %d more nodes", p.Replays, len(p.SampledMs), p.Met, p.Safe, p.MoreNodes)
	}
	after, plans := costSince(began), float64(b.N)
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(first.wall.Seconds(), "s/replay")
	b.ReportMetric((first.cpu - before.cpu).Seconds(), "cpu-s/replay")
	b.ReportMetric((after.cpu-before.cpu).Seconds()/plans, "cpu-s/op")
	b.ReportMetric(float64(after.wall)/float64(first.wall)/plans, "whole-replays")
	b.ReportMetric(float64(memory.Sys>>20), "peak-MB")
}
