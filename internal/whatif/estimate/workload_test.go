package estimate

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/clew-project/clew/internal/record/trace"
)

// The workload of recurring jobs runs on so much memory, and on average asks for this share of it.
const (
	workloadNodes = "8x16g:16"
	workloadGB    = 128
	workloadShare = 0.8
	// A run's length varies about its job's with the first standard deviation of the logarithm, and a task's about its
	// run's with the second.
	runSpread, taskSpread = 0.2, 0.1
)

// recurringJobs returns some days of 24 jobs in the queues a and b. A third have a stage of tasks, a third two stages,
// and a third executors that share their work. One in four comes at random times, and the others with a period.
// With onTheHour those are whole hours, and each job begins at a quarter of an hour, as in a crontab.
func recurringJobs(seed uint64, days int64, onTheHour bool) (apps []*trace.App) {
	const jobs = 24
	r := rand.New(rand.NewPCG(seed, 1))
	vary := func(ms int64, spread float64) int64 { return int64(float64(ms) * math.Exp(spread*r.NormFloat64())) }
	for j := range jobs {
		periodMs := hour + r.Int64N(4*hour)
		dueMs := r.Int64N(periodMs)
		if onTheHour {
			periodMs = []int64{1, 2, 3, 4, 6}[r.IntN(5)] * hour
			dueMs = r.Int64N(periodMs/(15*minute)) * 15 * minute
		}
		width := 12 + r.Int64N(37)
		usualMs := int64(workloadShare * workloadGB / jobs * float64(periodMs) / float64(width+1))
		for dueMs < days*24*hour {
			name := fmt.Sprintf("load-%c run %d", 'a'+j, len(apps))
			a := job(name, []string{"a", "b"}[j/4%2], dueMs+r.Int64N(20*second), width)
			a.User, a.Master.StartMs, a.TailMs = fmt.Sprint("user", j%5), vary(8*second, runSpread), 5*second
			runMs := vary(usualMs, runSpread)
			tasks := func(count, ms int64) trace.Stage {
				s := trace.Stage{Size: gigabyte, Count: count}
				for range count {
					s.RunsMs = append(s.RunsMs, vary(ms, taskSpread))
				}
				return s
			}
			switch j % 3 {
			case 0:
				a.Stages = []trace.Stage{tasks(width, runMs)}
			case 1:
				a.Stages = []trace.Stage{tasks(width, runMs*3/4), tasks(width/2, runMs/2)}
				a.Stages[1].After, a.Stages[1].Priority = width, 1
			default:
				a.Stages = []trace.Stage{{Size: gigabyte, Phases: []trace.Phase{{Width: width, WorkMs: width * runMs}}}}
			}
			apps = append(apps, a)
			if j%4 == 3 {
				dueMs += int64(r.ExpFloat64() * float64(periodMs))
			} else {
				dueMs += periodMs
			}
		}
	}
	return apps
}
