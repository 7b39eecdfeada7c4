package replay

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/record/trace"
)

// busyDays streams days of 10,000 applications and 5 million containers, in 20 queues of 10 users each.
// On 1,000 nodes of 64 GB they average 80% of the cluster, and overload it for the first third of each day.
func busyDays(days int) trace.Trace {
	const appsPerDay, maps, reduces = 10_000, 449, 50
	header := trace.Header{ToMs: int64(days) * human.DayMs}
	return trace.Trace{Header: header, Records: func(yield func(trace.Record, error) bool) {
		random := rand.New(rand.NewPCG(1, 2))
		runs := func(n int) (ms []int64) {
			for range n {
				ms = append(ms, 100_000+random.Int64N(580_000))
			}
			return ms
		}
		for i := range days * appsPerDay {
			part := float64(i%appsPerDay) / appsPerDay
			if part < 0.45 {
				part *= 0.33 / 0.45
			} else {
				part = 0.33 + (part-0.45)*0.67/0.55
			}
			a := &trace.App{
				SubmitMs: int64((float64(i/appsPerDay) + part) * human.DayMs), ID: fmt.Sprint(i), PollMs: 1000,
				Queue: fmt.Sprint("q", random.IntN(20)), User: fmt.Sprint("u", random.IntN(10)),
				Master: &trace.Master{Size: trace.NewSize(2048, 1), StartMs: 3000},
				Stages: []trace.Stage{
					{Size: trace.NewSize(2048, 1), Count: maps, RunsMs: runs(maps)},
					{Size: trace.NewSize(4096, 1), Count: reduces, RunsMs: runs(reduces), After: maps},
				},
			}
			a.Type, a.Stages[0].Uses = "MAPREDUCE", []trace.Use{{MeanMB: 1000, PeakMB: 1300, MilliCores: 300}}
			if !yield(trace.Record{App: a}, nil) {
				return
			}
		}
	}}
}

// BenchmarkDay includes writing and parsing the trace. Its peak heap should be the same for any number of days.
func BenchmarkDay(b *testing.B) {
	var names, settings []string
	for i := range 20 {
		names = append(names, fmt.Sprint("q", i))
		settings = append(settings, fmt.Sprintf("root.q%d.capacity=5 root.q%[1]d.user-limit-factor=20 root.q%[1]d.maximum-am-resource-percent=0.3", i))
	}
	setup := capacity(b, "1000x64g:32", "root.queues="+strings.Join(names, ",")+" "+strings.Join(settings, " "))
	for _, run := range []struct {
		name  string
		days  int
		setup Setup
	}{{"days=1", 1, setup}, {"days=3", 3, setup}, {"lending", 1, lendingIn(b, setup)}} {
		days, setup := run.days, run.setup
		b.Run(run.name, func(b *testing.B) {
			var memory runtime.MemStats
			var peakBytes uint64
			for b.Loop() {
				in, out := io.Pipe()
				go func() { _, err := trace.Write(out, busyDays(days)); out.CloseWithError(err) }()
				t, err := trace.Read("day", in)
				if err != nil {
					b.Fatal(err)
				}
				c, err := Run(b.Context(), t, []Setup{setup}, Options{Steps: ChartSteps, Progress: func(int64) {
					runtime.ReadMemStats(&memory)
					peakBytes = max(peakBytes, memory.HeapInuse)
				}})
				if err != nil || c.Results[0].All.Completion.Count != int64(days)*10_000 {
					b.Fatal(err, c)
				}
				b.ReportMetric(100*c.Results[0].All.Utilization["memory-mb"], "%-utilised")
			}
			b.ReportMetric(float64(days*b.N)*86400/b.Elapsed().Seconds(), "x-real-time")
			b.ReportMetric(float64(peakBytes>>20), "peak-heap-MB")
		})
	}
}
