package plan

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
)

// crowded needs preemption: long tasks of b fill the cluster just before a's come.
var crowded = []nightly{{queue: "b", tasks: 32, length: 120}, {queue: "a", minute: 10, tasks: 8, length: 5}}

const (
	crowdedSLA = "slas: [{queue: a, wait: 5m}]\n" +
		"plan: {queues: {b: {maximum: keep, user-limit-factor: keep, capacity: keep}}}"
	borrowing  = "root.queues=a,b root.a.capacity=50 root.b.capacity=50 root.b.user-limit-factor=2 "
	fairSLA    = "slas: [{queue: a, wait: 5m}]\nplan: {queues: {b: {maximum: keep}}}"
	fairHalves = `<allocations><queue name="a"/><queue name="b"/></allocations>`
)

func TestStepsSuitTheSite(t *testing.T) {
	for name, test := range map[string]struct {
		config string
		target Hadoop
		want   []string
	}{
		"3.4": {borrowing, Hadoop{HadoopSite: trace.HadoopSite{Version: "3.4.2"}},
			[]string{monitorKey + " = true", "-refreshQueues", "No restart"}},
		"2.10 pair": {borrowing, Hadoop{HadoopSite: trace.HadoopSite{Version: "2.10.2", HA: true}},
			[]string{"the standby too", "Restart the standby"}},
		"unknown": {borrowing, Hadoop{}, []string{"From Hadoop 3.1 on", "Restart the"}},
		"Fair": {fairHalves, Hadoop{HadoopSite: trace.HadoopSite{Version: "3.4.2", AllocationFile: "pools.xml"}},
			[]string{"copy of pools.xml", "Do not copy", "root.a fairSharePreemptionTimeout", "Restart the"}},
	} {
		slas := crowdedSLA
		if test.config == fairHalves {
			slas = fairSLA
		}
		in := inputOf(t, traceOf(crowded), test.config, slas)
		in.Hadoop = &test.target
		p := mustMake(t, in)
		told := string(p.Document(false).HTML())
		for _, words := range test.want {
			if !strings.Contains(strings.ReplaceAll(told, "&#39;", "'"), words) {
				t.Errorf("%s: the steps lack %q, for %v and %v", name, words, p.Hadoop, p.SiteKeys)
			}
		}
	}
}

func TestAStoreIsSentTheChange(t *testing.T) {
	jobs := []nightly{{queue: "a", tasks: 16, length: 10}}
	config := "root.queues=a,b root.a.capacity=25 root.b.capacity=75"
	in := inputOf(t, traceOf(jobs), config, "slas: [{queue: a, complete-within: 12m}]")
	in.Hadoop = &Hadoop{HadoopSite: trace.HadoopSite{Version: "3.3.6", Store: "zk"}}
	dir := t.TempDir()
	if err := mustMake(t, in).WriteDir(dir); err != nil {
		t.Fatal(err)
	}
	body, err := os.ReadFile(filepath.Join(dir, UpdateFile))
	if err != nil || !strings.Contains(string(body), "<key>yarn.scheduler.capacity.root.a.") {
		t.Errorf("got %s, %v", body, err)
	}
}

func TestNothingThatOnlyClewHonoursIsPlannedForHadoop(t *testing.T) {
	// Hadoop's Fair does not know observe_only, so preemption is on there already.
	const preempting = `<allocations><defaultFairSharePreemptionTimeout>30</defaultFairSharePreemptionTimeout>` +
		`<queue name="a"/><queue name="b"/></allocations>`
	for _, target := range []*Hadoop{nil, {}} {
		in := inputOf(t, traceOf(crowded), preempting, fairSLA)
		in.Setup.Queues.Site.Set(fairPreemptionKey, "true")
		in.Setup.Queues.Site.Set(preemptionPrefix+"observe_only", "true")
		in.Setup.Queues.Scheduler.Preemption.Enabled, in.Setup.Queues.Scheduler.Preemption.ObserveOnly = true, true
		in.Hadoop = target
		p := mustMake(t, in)
		if _, hasClews := p.SiteKeys[fairObserveKey]; !p.Met || hasClews != (target == nil) {
			t.Errorf("for %v: met is %v with %v", target, p.Met, p.SiteKeys)
		}
	}

	// Hadoop overwrites a created queue's own user limit.
	const creating = "root.queues=b root.b.capacity=1w root.auto-queue-creation-v2.enabled=true " +
		"root.auto-queue-creation-v2.leaf-template.user-limit-factor=0.5"
	jobs := []nightly{{queue: "made", tasks: 16, length: 10}}
	for _, target := range []*Hadoop{nil, {}} {
		in := inputOf(t, traceOf(jobs), creating, "slas: [{queue: root.made, complete-within: 12m}]")
		in.Hadoop = target
		diff := mustMake(t, in).Diff()
		if strings.Contains(diff, "root.made.user-limit-factor") != (target == nil) {
			t.Errorf("for %v the change is %s", target, diff)
		}
	}
}

func TestMaxParallelAppsNeedsAHadoopThatIsKnownToHaveIt(t *testing.T) {
	for version, want := range map[string]bool{"": false, "2.10.2": false, "3.3.0": false, "3.3.1": true} {
		in := inputOf(t, traceOf(crowded), borrowing+"root.a.max-parallel-apps=1", "slas: [{queue: a, wait: 5m}]")
		in.Hadoop = &Hadoop{HadoopSite: trace.HadoopSite{Version: version}}
		s, err := newSearch(t.Context(), &in, 0)
		if err != nil {
			t.Fatal(err)
		}
		if _, got := s.current[knob{queue: "root.a", setting: sla.RunningApps}]; got != want {
			t.Errorf("for version %q it may be changed: %v", version, got)
		}
	}
}
