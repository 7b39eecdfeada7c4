//go:build linux

package estimate

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/record/trace"
)

// fullCluster has 500 jobs fill 5,000 nodes with 30 containers each, and 1,000 more wait. Their earlier runs come
// second.
func fullCluster() (apps, earlier []*trace.App) {
	r := rand.New(rand.NewPCG(1, 1))
	run := func(j int, submitMs int64) *trace.App {
		a := job(fmt.Sprint("job", j%500), fmt.Sprint("root.q", j%10), submitMs, 299)
		for range 30 {
			a.Stages[0].RunsMs = append(a.Stages[0].RunsMs, 10*minute+r.Int64N(10*minute))
		}
		return a
	}
	for j := range 1500 {
		apps = append(apps, run(j, int64(j/500)*5*minute))
		earlier = append(earlier, run(j, -int64(1+j/500)*24*hour))
	}
	return apps, earlier
}

func cpuTime(b *testing.B, clock int32) time.Duration {
	var t unix.Timespec
	must(b, unix.ClockGettime(clock, &t))
	return time.Duration(t.Nano())
}

// BenchmarkThousandWaiting times each turn that a copy takes in the loop. The cluster goes on between the turns, and
// containers end in each of its batches.
func BenchmarkThousandWaiting(b *testing.B) {
	settings := "root.queues=q0,q1,q2,q3,q4,q5,q6,q7,q8,q9"
	for q := range 10 {
		settings += fmt.Sprintf(" root.q%d.capacity=10 root.q%[1]d.max-parallel-apps=50", q)
	}
	apps, earlier := fullCluster()
	var turns, turnsCPU []time.Duration
	reads, served, copied := make(chan func(*driver.View)), make(chan struct{}), make(chan *Snapshot)
	read := func(f func(*driver.View)) error {
		reads <- f
		<-served
		return nil
	}
	copies, isCopying := 0, false
	var snapshot *Snapshot
	var past *Past
	play(b, capacity(b, "5000x30g:30", settings), apps, func(s *scene, _ []cluster.Event) bool {
		if s.view.NowMs() < midnight+11*minute {
			return true
		}
		if !isCopying {
			isCopying, past = true, s.past
			go func() {
				taken, _ := s.tracker.Take(read) // read never fails
				copied <- taken
			}()
		}
		select {
		case f := <-reads:
			runtime.LockOSThread() // so that the thread's time is the turn's
			began, beganCPU := time.Now(), cpuTime(b, unix.CLOCK_THREAD_CPUTIME_ID)
			f(s.view)
			turns = append(turns, time.Since(began))
			turnsCPU = append(turnsCPU, cpuTime(b, unix.CLOCK_THREAD_CPUTIME_ID)-beganCPU)
			runtime.UnlockOSThread()
			served <- struct{}{}
		case snapshot = <-copied:
			copies, isCopying = copies+1, false
		}
		return copies < 10
	})
	fmt.Printf("%d copies in %d turns: the longest took %v, and the costliest %v of CPU time\n",
		copies, len(turns), slices.Max(turns), slices.Max(turnsCPU))
	for _, a := range earlier {
		past.Add(a)
	}
	beganCPU := cpuTime(b, unix.CLOCK_PROCESS_CPUTIME_ID)
	var f *Forecast
	for b.Loop() {
		var err error
		f, err = snapshot.Forecast(b.Context(), past)
		must(b, err)
	}
	b.ReportMetric((cpuTime(b, unix.CLOCK_PROCESS_CPUTIME_ID)-beganCPU).Seconds()/float64(b.N), "cpu-s/op")
	waiting, estimated := 0, 0
	for i := range f.apps {
		if f.apps[i].awaits() != MasterStep {
			continue
		}
		waiting++
		if f.Of(f.apps[i].ID).StartMs != 0 {
			estimated++
		}
	}
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	b.ReportMetric(slices.Max(turns).Seconds()*1000, "longest-turn-ms")
	b.ReportMetric(float64(waiting), "waiting")
	b.ReportMetric(float64(estimated), "estimated")
	b.ReportMetric(float64(memory.HeapAlloc>>20), "kept-MB")
	b.ReportMetric(float64(f.containers), "containers")
}
