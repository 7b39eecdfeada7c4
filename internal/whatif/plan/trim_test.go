package plan

import (
	"fmt"
	"strings"
	"testing"
)

func TestALargerChangeThatSlowsNoQueueIsNotTrimmedAway(t *testing.T) {
	// With a quarter of the cluster etl meets its SLA, but still runs when default needs the room. With half it has
	// ended by then. With nearly all, bi's user is left too little.
	jobs := []nightly{
		{queue: "etl", tasks: 16, length: 10},
		{queue: "default", minute: 12, tasks: 28, length: 5},
		{queue: "bi", minute: 600, tasks: 4, length: 10},
	}
	config := "root.queues=etl,default,bi root.etl.capacity=10 root.default.capacity=60 root.bi.capacity=30 " +
		"root.default.user-limit-factor=100"
	slas := "slas: [{queue: etl, percentile: 100, complete-within: 25m}]\n" +
		"plan: {preemption: off, windows: no, queues: {etl: {user-limit-factor: keep}, bi: {user-limit-factor: keep}}}"
	in := inputOf(t, traceOf(jobs), config, slas)
	p := mustMake(t, in)
	if !p.Safe || !checkByReplay(t, in, p, nil) {
		t.Error(p.told())
	}
}

// crowd is etl, which has 40%, beside many queues that share the rest. Its hogs fill the cluster before etl's job comes.
type crowd struct {
	others int
	// nested puts each of the others under a parent of its own.
	nested bool
	// hogTasks, tasks of 30 minutes, are run by one in every so many of the others.
	every, hogTasks int
	// offPeak gives the rest a short job at an hour of their own.
	offPeak       bool
	bounds, extra string
}

const capsOnly = "preemption: off, queues: {etl: {capacity: keep}}"

func (c crowd) plan(t *testing.T) *Plan {
	config, top := "user-limit-factor=100 root.etl.capacity=40", "etl"
	jobs := []nightly{{queue: "etl", minute: 10, tasks: 8, length: 10}}
	for i := range c.others {
		queue := fmt.Sprint("q", i)
		top += "," + queue
		config += fmt.Sprintf(" root.%s.capacity=%v", queue, 60/float64(c.others))
		if c.nested {
			config += fmt.Sprintf(" root.%s.queues=leaf root.%[1]s.leaf.capacity=100", queue)
			queue += ".leaf"
		}
		if i%c.every == 0 {
			jobs = append(jobs, nightly{queue: queue, tasks: int64(c.hogTasks), length: 30})
		} else if c.offPeak {
			jobs = append(jobs, nightly{queue: queue, minute: int64(800 + 20*i), tasks: 16, length: 5})
		}
	}
	slas := prompt + "plan: {windows: no, " + c.bounds + "}\n" + c.extra
	in := inputOf(t, traceOf(jobs), config+" root.queues="+top, slas)
	in.HoldOut = 0
	p := mustMake(t, in)
	if !p.Met || !checkByReplay(t, in, p, nil) || len(p.after.Warnings) > len(p.before.Warnings) {
		t.Fatal(p.after.Warnings, p.told())
	}
	return p
}

func (p *Plan) caps() int { return strings.Count(p.told(), "maximum-capacity</name>") }

func TestOneQueueIsHeldBackWithoutAReplayForEachOfTheOthers(t *testing.T) {
	p := crowd{others: 60, every: 60, hogTasks: 32, bounds: capsOnly, extra: "accept: {root: any}"}.plan(t)
	if p.Replays > 30 || p.caps() != 1 {
		t.Errorf("after %d replays: %s", p.Replays, p.told())
	}
}

func TestManyQueuesThatMustBeHeldBackAreTrimmedTogether(t *testing.T) {
	p := crowd{others: 15, every: 1, hogTasks: 3, bounds: capsOnly}.plan(t)
	// Each is guaranteed 4%, and may have up to 6% before its second task fits.
	if p.Replays > 90 || !strings.Contains(p.told(), "maximum-capacity</name><value>6<") {
		t.Errorf("after %d replays: %s", p.Replays, p.told())
	}
}

func TestHogsAreHeldBackAlikeAndNoOtherQueue(t *testing.T) {
	for name, c := range map[string]crowd{
		"few":              {others: 4, every: 1, hogTasks: 30},
		"scattered":        {others: 20, every: 5, hogTasks: 30},
		"under parents":    {others: 20, every: 5, hogTasks: 30, nested: true},
		"among busy hours": {others: 20, every: 5, hogTasks: 30, offPeak: true},
	} {
		t.Run(name, func(t *testing.T) {
			c.bounds = capsOnly
			p := c.plan(t)
			// Four hogs with six tasks each leave etl its eight, and take five rounds where they took over four.
			if !p.Safe || p.caps() != 4 || strings.Count(p.told(), "maximum-capacity</name><value>21<") != 4 {
				t.Error(p.told())
			}
		})
	}
}

func TestOneMaximumIsPreferredToPreemptionAndManyChanges(t *testing.T) {
	p := crowd{others: 20, every: 20, hogTasks: 96, bounds: "lending: off"}.plan(t)
	if !p.Safe || p.caps() != 1 || len(p.SiteKeys) > 0 {
		t.Error(p.SiteKeys, p.told())
	}
}

func TestFairHoldsBackOnlyTheResourceThatIsShort(t *testing.T) {
	jobs := []nightly{{queue: "etl", minute: 10, tasks: 8, length: 10}}
	config := `<allocations><queue name="etl"/>`
	for _, queue := range []string{"a", "b", "c", "d", "e", "f", "g", "h"} {
		jobs = append(jobs, nightly{queue: queue, tasks: 15, length: 30})
		config += `<queue name="` + queue + `"/>`
	}
	in := inputOf(t, traceOf(jobs), config+"</allocations>", prompt+"plan: {windows: no, "+capsOnly+"}")
	in.MaxReplays = 2 // too few to drop a needless maximum from each queue in turn
	p := mustMake(t, in)
	if !p.Met || strings.Count(p.told(), ",vcores=100%</maxResources>") != 8 {
		t.Error(p.told())
	}
}

func TestAMaximumRisesWithAGuaranteeThatGetsItsSiblingsRoundings(t *testing.T) {
	config, names := "root.etl.capacity=40 root.etl.maximum-capacity=40", "etl"
	for i := range 18 {
		config += fmt.Sprintf(" root.q%d.capacity=3.3333", i)
		names += fmt.Sprint(",q", i)
	}
	in := inputOf(t, traceOf([]nightly{{queue: "etl", tasks: 1, length: 1}}), config+" root.queues="+names, prompt)
	s, err := newSearch(t.Context(), &in, in.Trace.ToMs)
	if err != nil {
		t.Fatal(err)
	}
	written := s.edit(s.moved(s.start, pool{}, s.protected, s.others(s.protected), 0.18), nil).values["root.etl"]
	if written["capacity"] != "58.06" || written["maximum-capacity"] != "58.06" {
		t.Error(written)
	}
}
