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

// planAmong plans for etl beside some other queues, of which the first so many fill the cluster before etl's job comes.
// Only their maximums can help it.
func planAmong(t *testing.T, others, hogs int, accept string) *Plan {
	config := "user-limit-factor=100 root.etl.capacity=40 root.queues=etl"
	jobs := []nightly{{queue: "etl", minute: 10, tasks: 8, length: 10}}
	for i := range others {
		config += fmt.Sprintf(",q%d", i)
	}
	for i := range others {
		config += fmt.Sprintf(" root.q%d.capacity=%v", i, 60/float64(others))
		if i < hogs {
			jobs = append(jobs, nightly{queue: fmt.Sprint("q", i), tasks: int64(max(32/hogs, 3)), length: 30})
		}
	}
	bounds := "plan: {preemption: off, windows: no, queues: {etl: {capacity: keep}}}\n"
	in := inputOf(t, traceOf(jobs), config, prompt+bounds+accept)
	in.HoldOut = 0
	p := mustMake(t, in)
	if !p.Met || !checkByReplay(t, in, p, nil) {
		t.Fatal(p.told())
	}
	return p
}

func TestOneQueueIsHeldBackWithoutAReplayForEachOfTheOthers(t *testing.T) {
	const others = 60
	p := planAmong(t, others, 1, "accept: {root: any}")
	if p.Replays >= others || strings.Count(p.told(), "maximum-capacity</name>") != 1 {
		t.Errorf("after %d replays: %s", p.Replays, p.told())
	}
}

func TestManyQueuesThatMustBeHeldBackAreTrimmedTogether(t *testing.T) {
	const hogs = 15
	p := planAmong(t, hogs, hogs, "")
	// Each is guaranteed 4%, and may have up to 6% before its second task fits.
	if p.Replays > 3*hogs || !strings.Contains(p.told(), "maximum-capacity</name><value>6<") {
		t.Errorf("after %d replays: %s", p.Replays, p.told())
	}
}
