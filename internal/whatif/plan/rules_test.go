package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/base/stats"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/whatif/replay"
	"github.com/clew-project/clew/internal/whatif/report"
)

// session was submitted ten minutes before the trace, and holds its containers into it.
var session = nightly{queue: "default", minute: -10, tasks: 32, length: 60, untilDay: 1}

func TestAQueueWithOnlyEarlierApplicationsHasAPriceToo(t *testing.T) {
	tr := traceOf([]nightly{session, {queue: "etl", minute: 10, tasks: 28, length: 10}})
	config := halves + "root.default.user-limit-factor=2"
	p := mustMake(t, inputOf(t, tr, config, prompt))
	told := p.told()
	if p.Safe || len(p.Slowed) != 1 || p.Slowed[0].BeforeMs/human.MinuteMs > 60 ||
		!strings.Contains(told, "with the applications that began before") || strings.Contains(told, "no queue pays") {
		t.Fatal(told)
	}
	if accepted := mustMake(t, inputOf(t, tr, config, prompt+p.AcceptLine)); !accepted.Safe {
		t.Error(accepted.told())
	}
}

// The bounds leave default room for one application at a time.
func TestAnApplicationThatNoLongerRunsIsAPrice(t *testing.T) {
	const bounds = "plan: {queues: {default: {capacity: 10%, applications: keep}}}\naccept: {default: any}"
	small := nightly{queue: "default", minute: 600, tasks: 1, length: 5, untilDay: 1}
	early, twin, refusedToday := small, small, small
	early.minute = -2
	twin.change = func(a *trace.App) { a.ID = "1" }
	refusedToday.change = func(a *trace.App) { a.ID, a.Stages[0].Size = "1", trace.NewSize(1<<20, 1) }
	for name, jobs := range map[string][]nightly{
		"in the period":                        {small, small},
		"before the period":                    {early, early},
		"with the id of one that cannot today": {twin, twin, refusedToday},
	} {
		tr := traceOf(append(jobs, nightly{queue: "etl", tasks: 1, length: 1}))
		p := mustMake(t, inputOf(t, tr, halves+"maximum-applications=10", prompt+bounds))
		if p.Safe || !p.Met || p.Lost["root.default"] != 1 || p.MoreNodes > 0 {
			t.Errorf("%s: %s", name, p.told())
		}
	}
}

func TestThePriceNamesThoseThatPayMost(t *testing.T) {
	p := &Plan{Lost: map[string]int{}}
	for i := range 9 {
		queue := fmt.Sprint("root.q", i)
		p.Lost[queue] = 1 + i
		p.Slowed = append(p.Slowed, Slowdown{Queue: queue, BeforeMs: 1000, AfterMs: int64(1+i) * human.HourMs})
	}
	var s report.Section
	p.addPrice(&s)
	if len(s.Items) != 12 || !strings.Contains(s.Items[0], "root.q8") || !strings.Contains(s.Items[6], "root.q8") {
		t.Error(strings.Join(s.Items, "\n"))
	}
}

func TestASlowdownIsMoreThanBothAQuarterAndAMinute(t *testing.T) {
	for times, want := range map[[2]int64]int{
		{400_000, 500_000}: 0, {400_000, 500_001}: 1, {10_000, 70_000}: 0, {10_000, 70_001}: 1,
	} {
		was := &replay.Queue{Completion: stats.Summary{Count: 1, P95: times[0]}}
		is := &replay.Queue{Completion: stats.Summary{Count: 1, P95: times[1]}}
		if got := slowdownsOf(was, is); len(got) != want {
			t.Errorf("from %d ms to %d ms: %v", times[0], times[1], got)
		}
	}
}

func TestALossFromBeforeTheTraceHidesNoApplicationThatCannotRun(t *testing.T) {
	const bounds = "plan: {queues: {default: {capacity: 10%, applications: keep}}}\naccept: {default: any}"
	early := nightly{queue: "default", minute: -2, tasks: 1, length: 5, untilDay: 1}
	tooLarge := nightly{queue: "default", minute: 600, tasks: 1, length: 5, untilDay: 1}
	tooLarge.change = func(a *trace.App) { a.Stages[0].Size = trace.NewSize(1<<20, 1) }
	tr := traceOf([]nightly{early, early, tooLarge, {queue: "etl", tasks: 1, length: 1}})
	p := mustMake(t, inputOf(t, tr, halves+"maximum-applications=10", prompt+bounds))
	if p.Lost["root.default"] != 1 || !strings.Contains(p.told(), "In root.default, 1 of 1 application cannot run") {
		t.Error(p.told())
	}
}

// The plan holds default to a small part of the cluster, however large that is.
func TestFewerNodesMayDoWithoutThePlan(t *testing.T) {
	tr := traceOf([]nightly{{queue: "default", tasks: 32, length: 60}, {queue: "etl", minute: 10, tasks: 24, length: 5}})
	in := inputOf(t, tr, halves+"user-limit-factor=10",
		"slas: [{queue: etl, complete-within: 6m}]\nplan: {preemption: no, windows: no}")
	p := mustMake(t, in)
	unchanged := *p
	unchanged.after = p.before
	if len(p.NodesInstead) != 1 || p.NodesInstead[0].Count != 3 || !checkByReplay(t, in, &unchanged, p.NodesInstead) ||
		!strings.Contains(p.told(), "In place of the plan, 3 more nodes") {
		t.Error(p.told())
	}
}
