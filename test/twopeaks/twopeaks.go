// Package twopeaks is a workload with a night peak and a day peak, on which windows are measured in replay and live.
package twopeaks

import (
	"fmt"
	"math/rand/v2"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/record/trace"
)

const (
	// FromMs is the midnight, in UTC, with which the workload begins.
	FromMs = 1_774_483_200_000
	// Days is its length.
	Days = 10
)

// SLAs is the SLA file. Each is named after its job.
const SLAs = `zone: UTC
slas:
  - {name: load, app: load, percentile: 100, complete-within: 110m}
  - {name: reports, app: reports, percentile: 100, complete-within: 55m}
  - {name: cube, app: cube, percentile: 100, complete-within: 110m}
`

var jobs = []struct {
	queue, name            string
	minute, tasks, minutes int64
}{
	{"bi", "train", 10, 60, 90},
	{"etl", "load", 60, 200, 10},
	{"etl", "backfill", 8*60 + 10, 60, 90},
	{"bi", "reports", 9 * 60, 60, 5},
	{"bi", "cube", 14 * 60, 200, 10},
}

// Trace has a cluster with room for 32 tasks. Queue etl has a load at 01:00 that needs most of it, and bi has reports
// at 09:00 and a cube at 14:00. Before the other's peak, each starts long tasks that have no SLA. Jobs come up to ten
// minutes late, and their tasks take up to a fifth more or less.
func Trace() trace.Trace {
	random := rand.New(rand.NewPCG(26, 1))
	var records []trace.Record
	for i := range 4 {
		records = append(records, trace.Record{Node: &trace.Node{ID: fmt.Sprint("n", i), Size: trace.NewSize(32<<10, 16)}})
	}
	for _, j := range jobs {
		for day := range int64(Days) {
			a := &trace.App{
				SubmitMs: FromMs + day*human.DayMs + j.minute*human.MinuteMs + random.Int64N(10*human.MinuteMs),
				ID:       fmt.Sprint("app-", len(records)), Name: j.name, User: "ann", Queue: "root." + j.queue,
				Stages: []trace.Stage{{Size: trace.NewSize(4<<10, 1), Count: j.tasks}},
			}
			for range j.tasks {
				a.Stages[0].RunsMs = append(a.Stages[0].RunsMs, j.minutes*(48_000+random.Int64N(24_000)))
			}
			records = append(records, trace.Record{App: a})
		}
	}
	return trace.Of(trace.Header{FromMs: FromMs, ToMs: FromMs + Days*human.DayMs}, records)
}

// BestSplit returns the fixed percentages that meet the SLAs with the least work lost to preemption, among all in
// steps of ten: the guarantee of etl, its maximum, and that of bi.
func BestSplit() (etl, etlMost, biMost int) { return 70, 70, 70 }
