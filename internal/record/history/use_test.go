package history

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/record/waste"
)

// report sends the node's heartbeat of that number, in which the master and the first task have used so much for 20 s.
func (m *master) report(number, masterMB, taskMB int32, sum cluster.Utilization) {
	status := func(id ids.Container, mb int32) cluster.ContainerStatus {
		s := cluster.ContainerStatus{ID: id}
		if mb > 0 {
			s.Use = cluster.Use{MemoryMB: mb, PeakMB: 2 * mb, MBSeconds: 20 * int64(mb), MeasuredMs: 20_000}
		}
		return s
	}
	m.c.Heartbeat(&cluster.Heartbeat{
		Node: ids.Node{Host: "n", Port: 1}, ResponseID: number, ContainerUse: sum,
		Containers: []cluster.ContainerStatus{
			status(ids.Container{Attempt: m.id, Seq: 1}, masterMB), status(m.granted[0].ID(m.id.App), taskMB),
		},
	})
}

func (w *world) waste(by string) *Waste {
	answer, err := w.Waste(w.Context(), waste.Query{ToMs: trace.MaxTimeMs, By: by, Limit: 10})
	w.check(err)
	return answer
}

func (w *world) runTask() *master {
	m := w.submit("ann", "clew-run")
	m.ask(1, 1)
	m.pass(1)
	return m
}

func TestUseOutlivesTheResourceManagerAndDamageStopsAdvice(t *testing.T) {
	dir := t.TempDir()
	w := newWorld(t, dir, hourAgoMs)
	for i := range int32(2) {
		m := w.runTask()
		m.report(i, 10, 100+50*i, cluster.Utilization{MemoryMB: 999})
		if got := w.realUse(slices.Collect(maps.Values(w.recorder.apps)), 0)["root"]; got != resource.New(int64(110+50*i), 0) {
			t.Errorf("the queue uses %v", got)
		}
		if got := w.waste(waste.ByQueue).Total; got.Apps != int(i+1) || got.Running != 1 {
			t.Errorf("while it runs, the total is %+v", got)
		}
		m.finish()
	}
	w.check(w.Close())

	w = newWorld(t, dir, hourAgoMs+10*human.MinuteMs)
	row := w.waste(waste.ByJob).Rows[0]
	if row.Apps != 2 || row.AskedMBSeconds != 4*20*1024 || row.UsedMBSeconds != 20*270 || row.Advice[0].PeakMB != 300 {
		t.Errorf("got %+v", row)
	}
	if size := w.waste(waste.ByApp).Rows[0].Sizes[1]; size.PeakMB != 200 || size.MeanMB != 100 {
		t.Errorf("the first run's task is %+v", size)
	}

	w.c.View().Scheduler().Config().MinAllocation = resource.New(128, 1)
	w.c.View().Scheduler().Config().Increment = resource.New(128, 1)
	if a := w.waste(waste.ByJob).Rows[0].Advice[0]; a.AdvisedMB != 384 {
		t.Errorf("the advice is %+v", a)
	}
	files, err := filepath.Glob(filepath.Join(dir, "history", "use-*"))
	w.check(err)
	data, err := os.ReadFile(files[0])
	w.check(err)
	w.check(os.WriteFile(files[0], append(data, strings.Repeat("?", 100)...), 0o600))
	if got := w.waste(waste.ByJob); len(got.Gaps) == 0 || got.Rows[0].Advice[0].Settings != nil {
		t.Errorf("after damage, the gaps are %v and the advice is %+v", got.Gaps, got.Rows[0].Advice)
	}
}

func TestAnEstimateSaysSo(t *testing.T) {
	w := newWorld(t, t.TempDir(), hourAgoMs)
	m := w.runTask()
	for i := range int32(3) {
		m.report(i, 0, 0, cluster.Utilization{MemoryMB: 512})
		m.pass(10)
	}
	m.finish()
	total := w.waste(waste.ByApp).Total
	if !total.Estimated || total.UsedMBSeconds != total.AskedMBSeconds/4 || !w.usage(Query{}).UsedIsEstimate {
		t.Errorf("got %+v", total)
	}
}

func TestUseFromANewerVersionIsRefused(t *testing.T) {
	w := newWorld(t, t.TempDir(), hourAgoMs)
	w.writer.addLine(frame{stream: useStream, fromMs: hourAgoMs, toMs: hourAgoMs}, waste.Run{Version: 2})
	_, err := w.Waste(t.Context(), waste.Query{ToMs: trace.MaxTimeMs, By: waste.ByApp})
	if err == nil || !strings.Contains(err.Error(), "another version") {
		t.Errorf("got %v", err)
	}
}

// storeRuns writes runs of 2,000 jobs of 200 users, evenly over the 35 days before the world began.
func (w *world) storeRuns(count int) {
	for i := range count {
		endMs := w.startMs - 35*human.DayMs*int64(count-i)/int64(count+1)
		size := waste.Size{
			Role: waste.Executor, MemoryMB: 4096, VCores: 1, Containers: 10, PeakMB: 900, MeanMB: 700, Ms: 600_000,
			HeapMB: 3072, Sum: waste.Sum{AskedMBSeconds: 4096 * 600, UsedMBSeconds: 700 * 600},
		}
		driver := size
		driver.Role = waste.Driver
		w.writer.addLine(frame{stream: useStream, fromMs: endMs, toMs: endMs}, waste.Run{
			Version: waste.RunVersion, ID: fmt.Sprint("application_1700000000000_", i), Type: "SPARK", Queue: "root.a",
			Name: fmt.Sprintf("nightly-etl-t%d-2026-03-01-%d", i/200%10, i), User: fmt.Sprint("user", i%200),
			SubmitMs: endMs - 1, EndMs: endMs, Succeeded: true, Sizes: []waste.Size{size, driver},
		})
		if i%1000 == 0 {
			w.writer.flush(w.Context())
		}
	}
}

func TestARecordThatWasNeverWrittenStopsAdviceUntilItWouldHaveExpired(t *testing.T) {
	w := newWorld(t, t.TempDir(), hourAgoMs)
	w.storeRuns(4000)
	for _, daysAgo := range []int64{40, 3} {
		atMs := hourAgoMs - daysAgo*human.DayMs
		w.writer.lose(atMs, atMs, "the disk was too slow")
		got := w.waste(waste.ByJob)
		isKept := daysAgo < 35
		if len(got.Gaps) > 0 != isKept || got.Rows[0].Advice[0].Settings == nil != isKept {
			t.Errorf("after a loss %d days ago, the gaps are %v and the row is %+v", daysAgo, got.Gaps, got.Rows[0])
		}
	}
}

// BenchmarkWaste asks about the last week of a history of 350,000 applications.
func BenchmarkWaste(b *testing.B) {
	w := newWorld(b, b.TempDir(), hourAgoMs)
	w.storeRuns(350_000)
	for _, by := range waste.Groupings {
		b.Run(by, func(b *testing.B) {
			q := waste.Query{FromMs: hourAgoMs - 7*human.DayMs, ToMs: trace.MaxTimeMs, By: by, Limit: 20}
			for b.Loop() {
				answer, err := w.Waste(b.Context(), q)
				if err != nil || answer.Total.Apps != 70_000 {
					b.Fatalf("got %+v, %v", answer, err)
				}
			}
		})
	}
}
