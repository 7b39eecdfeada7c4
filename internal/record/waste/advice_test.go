package waste

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/resource"
)

func sized(role Role, memoryMB, heapMB, peakMB int64) Size {
	return Size{
		Role: role, MemoryMB: memoryMB, VCores: 1, Containers: 1, HeapMB: heapMB, PeakMB: peakMB,
		Sum: Sum{AskedMBSeconds: float64(memoryMB), UsedMBSeconds: float64(peakMB / 2)},
	}
}

// runsOf returns a run that succeeded for each size.
func runsOf(appType string, sizes ...Size) (runs []*Run) {
	for i, s := range sizes {
		runs = append(runs, &Run{
			ID: fmt.Sprint(i), Name: fmt.Sprint("etl-", i), Type: appType, User: "ann", Queue: "root.a",
			SubmitMs: int64(10 + i), EndMs: int64(100 + i), Succeeded: true, Sizes: []Size{s},
		})
	}
	return runs
}

func reportOf(q Query, runs []*Run) *Report {
	q.ToMs, q.NowMs, q.Limit = math.MaxInt64, 1000, max(q.Limit, 2)
	tally := NewTally(q)
	for _, run := range runs {
		if err := tally.Add(run); err != nil {
			panic(err)
		}
	}
	if tally.NeedsEvidence() {
		for _, run := range runs {
			tally.AddEvidence(run)
		}
	}
	return tally.Report()
}

func adviceFor(stepMB int64, runs []*Run) Advice {
	step := resource.New(stepMB, 1)
	return reportOf(Query{By: ByJob, Rounding: Rounding{step, step}}, runs).Rows[0].Advice[0]
}

func TestSettings(t *testing.T) {
	for _, c := range []struct {
		appType string
		size    Size
		stepMB  int64
		want    string
	}{
		{"SPARK", sized(Executor, 2048, 1024, 450), 1024, "[spark.executor.memory=640m spark.executor.memoryOverhead=384m]"},
		{"SPARK", sized(Driver, 2048, 1024, 100), 128, "[spark.driver.memory=512m spark.driver.memoryOverhead=384m]"},
		{"SPARK", sized(Master, 1024, 512, 150), 128, "[spark.yarn.am.memory=256m spark.yarn.am.memoryOverhead=384m]"},
		// Python's workers had most of it, so the heap must not grow into their room.
		{"SPARK", sized(Executor, 8192, 1024, 3000), 1024, "[spark.executor.memory=1024m spark.executor.memoryOverhead=3072m]"},
		{"MAPREDUCE", sized(Map, 4096, 3277, 600), 1024, "[mapreduce.map.memory.mb=1024 mapreduce.map.java.opts=-Xmx819m]"},
		{"TEZ", sized(Task, 4096, 3276, 1000), 512, "[tez.task.resource.memory.mb=1536 tez.task.launch.cmd-opts=-Xmx1228m]"},
		{"clew-run", sized(Task, 1024, 0, 200), 1, "[--memory=240m]"},
	} {
		got := adviceFor(c.stepMB, runsOf(c.appType, c.size, c.size))
		if fmt.Sprint(got.Settings) != c.want || got.Runs != 2 {
			t.Errorf("%s, %+v: got %+v, want %s", c.appType, c.size, got, c.want)
		}
	}
}

func TestWhenThereIsNoAdvice(t *testing.T) {
	for reason, spoil := range map[string][]func(*Run){
		"takes 2 runs": {
			func(r *Run) { r.Succeeded = false },
			func(r *Run) { r.EndMs = 0 },
			func(r *Run) { r.Sizes[0].Unmeasured = 1 },
			func(r *Run) { r.Sizes[0].Estimated = true },
			func(r *Run) { r.Sizes[0].VCores = 4 },
			func(r *Run) { r.Sizes = append(r.Sizes, Size{Role: Master, MemoryMB: 512, OutOfMemory: 1}) },
		},
		"ran out of memory":    {func(r *Run) { r.Sizes[0].OutOfMemory = 1 }},
		"several sizes":        {func(r *Run) { r.Sizes = append(r.Sizes, sized(Executor, 8192, 7000, 100)) }},
		"-Xmx":                 {func(r *Run) { r.Sizes[0].HeapMB = 0 }},
		"needs what it asks":   {func(r *Run) { r.Sizes[0].PeakMB = 3500 }},
		"rounds that up to 4G": {func(r *Run) { r.Sizes[0].PeakMB = 2500 }},
	} {
		for i, spoil := range spoil {
			size := sized(Executor, 4096, 3072, 500)
			runs := runsOf("SPARK", size, size)
			spoil(runs[1])
			for _, a := range reportOf(Query{By: ByJob, Rounding: Rounding{Increment: resource.New(1024, 1)}}, runs).Rows[0].Advice {
				if a.Settings != nil || a.Role == Executor && !strings.Contains(a.Reason, reason) {
					t.Errorf("%s, %d: got %+v", reason, i, a)
				}
			}
		}
	}
}

func TestAdviceHoldsARunFromBeforeThePeriod(t *testing.T) {
	runs := runsOf("clew-run", sized(Task, 4096, 0, 2000), sized(Task, 4096, 0, 100), sized(Task, 4096, 0, 100))
	runs[0].Queue = "root.b"
	row := reportOf(Query{By: ByJob, FromMs: 101, Queue: "root.a"}, runs).Rows[0]
	if row.Apps != 2 || row.Advice[0].AdvisedMB != 2400 || row.Advice[0].Runs != 3 {
		t.Errorf("got %+v", row)
	}
}

func TestARunThatIsRecordedTwiceIsOneRun(t *testing.T) {
	runs := runsOf("clew-run", sized(Task, 4096, 0, 100))
	a := adviceFor(1, append(runs, runs...))
	if a.Runs != 1 || a.Settings != nil {
		t.Errorf("got %+v", a)
	}
}

func TestAdviceHoldsEveryRun(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		appType := rapid.SampledFrom([]string{"SPARK", "MAPREDUCE"}).Draw(t, "type")
		role := map[string]Role{"SPARK": Executor, "MAPREDUCE": Reduce}[appType]
		stepMB := rapid.SampledFrom([]int64{1, 128, 1000, 1024}).Draw(t, "step")
		sizes := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Size {
			memoryMB := rapid.Int64Range(1, 64).Draw(t, "GB") * 1024
			s := sized(role, memoryMB, rapid.Int64Range(512, memoryMB).Draw(t, "heap"), rapid.Int64Range(1, memoryMB).Draw(t, "peak"))
			s.OutOfMemory = rapid.SampledFrom([]int64{0, 0, 0, 1}).Draw(t, "killed")
			return s
		}), 1, 5).Draw(t, "sizes")
		a, latest := adviceFor(stepMB, runsOf(appType, sizes...)), sizes[len(sizes)-1]
		if a.Settings == nil {
			return
		}
		number := func(i int) int64 {
			n, _ := strconv.ParseInt(strings.Trim(a.Settings[i].Value, "-Xmx"), 10, 64)
			return n
		}
		containerMB, heapMB := number(0), number(1)
		leastOverheadMB := heapMB / 4
		if appType == "SPARK" {
			heapMB, containerMB, leastOverheadMB = number(0), number(0)+number(1), max(384, number(0)/10)
		}
		ok := a.Runs >= 2 && containerMB == a.AdvisedMB && containerMB < latest.MemoryMB && containerMB%stepMB == 0 &&
			heapMB <= latest.HeapMB && containerMB-heapMB >= leastOverheadMB && (appType != "SPARK" || heapMB >= 512)
		for _, s := range sizes {
			ok = ok && 10*containerMB >= 12*s.PeakMB && (heapMB == latest.HeapMB || 10*heapMB >= 12*s.PeakMB)
			ok = ok && (s.OutOfMemory == 0 || containerMB > s.MemoryMB)
		}
		if !ok {
			t.Fatalf("got %+v", a)
		}
	})
}

func TestRowsComeLargestLossFirst(t *testing.T) {
	runs := runsOf("SPARK", sized(Task, 1000, 0, 200), sized(Task, 3000, 0, 5000), sized(Task, 2000, 0, 0), Size{})
	runs[0].User, runs[1].User = "bob", "eve"
	r := reportOf(Query{By: ByUser}, runs)
	got := fmt.Sprintln(r.Rows[0].User, r.Rows[1].User, r.Omitted, r.Unknown, r.Total.Apps, r.Total.IdleMBSeconds)
	if got != "ann bob 1 1 3 3400\n" {
		t.Errorf("got %s", got)
	}
}

func TestRolesAndFaults(t *testing.T) {
	app := &cluster.AppReport{}
	app.Submission = &cluster.Submission{Type: "MAPREDUCE"}
	app.Ends.Groups = []cluster.FailureGroup{{Example: cluster.EndedContainer{MemoryMB: 2048, Fault: cluster.FaultHeap}}}
	sum := func(priority int32, memoryMB int64, peakMB, heapMB int32) cluster.SizeUse {
		return cluster.SizeUse{
			Priority: priority, MemoryMB: memoryMB, Containers: 1, PeakMB: peakMB, HeapMB: heapMB, LeastHeapMB: heapMB,
			Measured: cluster.UseSum{Ms: 10_000, HeldMBSeconds: float64(10 * memoryMB), MBSeconds: float64(5 * peakMB)},
		}
	}
	var got []string
	for _, s := range SizesOf(app, []cluster.SizeUse{sum(20, 512, 100, 400), sum(10, 2048, 900, 1600), sum(5, 512, 300, 400)}) {
		got = append(got, fmt.Sprint(s.Role, " ", s.Containers, s.PeakMB, s.MeanMB, s.HeapMB, s.OutOfMemory))
	}
	if want := "[reduce 1 900 450 1600 1 map 2 300 100 400 0]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

// A driver that dies before it registers looks like the AM of client mode, and sizes past a bound have no role.
func TestAdviceHoldsContainersWhoseRoleIsInDoubt(t *testing.T) {
	cases := map[Role]Size{Driver: sized(Master, 8192, 7000, 3000), Executor: sized(Task, 0, 0, 3000)}
	for role, doubtful := range cases {
		usual := sized(role, 8192, 7000, 500)
		runs := runsOf("SPARK", doubtful, usual, usual)
		runs[0].Succeeded = false
		got := adviceFor(1, runs)
		if got.Role != role || got.PeakMB != 3000 || got.AdvisedMB < 3600 {
			t.Errorf("beside %+v, got %+v", doubtful, got)
		}
	}
}
