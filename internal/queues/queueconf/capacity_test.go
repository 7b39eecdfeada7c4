package queueconf

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/clew-project/clew/internal/auth/acl"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/placement"
)

// capacityFile turns "key=value; key=value" into a file whose line n+1 holds the nth key. A key that starts with
// neither yarn. nor clew. gets Capacity's prefix.
func capacityFile(settings string) Files {
	text := []byte("<configuration>\n")
	for setting := range strings.SplitSeq(settings, ";") {
		key, value, _ := strings.Cut(strings.TrimSpace(setting), "=")
		if !strings.HasPrefix(key, "yarn.") && !strings.HasPrefix(key, "clew.") {
			key = CapacityPrefix + key
		}
		text = fmt.Appendf(text, "<property><name>%s</name><value>%s</value></property>\n", key, value)
	}
	return Text("cs.xml", string(text)+"</configuration>")
}

func mustParse(t testing.TB, site *conf.Config, files Files) *Result {
	t.Helper()
	result, err := Parse(site, files)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func find(config *scheduler.Config, path string) *scheduler.QueueConfig {
	q := config.Root
	for _, name := range strings.Split(path, ".")[1:] {
		for _, child := range q.Children {
			if child.Name == name {
				q = child
			}
		}
	}
	return q
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// wantProblem checks that a parse gives just one problem, an error or a warning, and that it holds the text.
func wantProblem(t *testing.T, site *conf.Config, files Files, warning bool, text string) {
	t.Helper()
	var problems conf.Problems
	result, err := Parse(site, files)
	if invalid, ok := errors.AsType[*Invalid](err); ok {
		problems = conf.ProblemsOf(invalid.Problems.Err())
	} else {
		problems = result.Warnings
	}
	if len(problems) != 1 || problems[0].Warning != warning || !strings.Contains(problems[0].Error(), text) {
		t.Errorf("got %v, want one problem (warning: %t) with %q", problems, warning, text)
	}
}

const halves = "root.queues=a,b; root.a.capacity=50; root.b.capacity=50; "

func TestNoFileGivesOneQueue(t *testing.T) {
	result, err := Load(conf.New())
	if err != nil || result.Warnings != nil {
		t.Fatal(result, err)
	}
	all := scheduler.Uniform(scheduler.Percent, 100)
	equal(t, "quota", find(result.Scheduler, "root.default").Quotas[""], scheduler.Quota{Capacity: all, Maximum: all, MaxAMFraction: 0.1})
}

func TestCapacityInheritance(t *testing.T) {
	result := mustParse(t, conf.New(), capacityFile(halves+`root.a.queues=x,y; root.a.x.capacity=3w; root.a.y.capacity=1w;
		root.a.maximum-allocation=memory-mb=2G,vcores=2; root.a.y.maximum-allocation-mb=1024; root.a.disable_preemption=true;
		root.a.y.disable_preemption=false; root.maximum-application-lifetime=100; root.a.default-application-lifetime=60;
		root.a.y.maximum-application-lifetime=30; root.a.user-settings.ann.weight=0.5; root.a.x.user-settings.bob.weight=2;
		minimum-user-limit-percent=25; root.b.state=stopped; clew.scheduler.root.a.maximum-wait=5m;
		clew.scheduler.root.a.x.maximum-application-resources=[memory=10Gi]; user.ann.lee.max-parallel-apps=3`))
	x, y, b := find(result.Scheduler, "root.a.x"), find(result.Scheduler, "root.a.y"), find(result.Scheduler, "root.b")
	equal(t, "warnings", result.Warnings, nil)
	equal(t, "weight", x.Quotas[""].Capacity, scheduler.Uniform(scheduler.Weight, 3))
	equal(t, "containers", []resource.Vector{x.MaxAllocation, y.MaxAllocation, b.MaxAllocation}, []resource.Vector{{2048, 2}, {1024, 2}, {8192, 4}})
	equal(t, "flags", []bool{x.NoPreemption, y.NoPreemption, x.Stopped, b.Stopped}, []bool{true, false, false, true})
	equal(t, "lifetimes", []int64{x.MaxLifetimeMs, x.DefaultLifetimeMs, y.DefaultLifetimeMs, b.DefaultLifetimeMs}, []int64{100_000, 60_000, 30_000, 100_000})
	equal(t, "user weights", x.UserWeights, map[string]float64{"ann": 0.5, "bob": 2})
	equal(t, "clew's limits", []int64{y.MaxWaitMs, b.MaxWaitMs, x.MaxPerApp[0], y.MaxPerApp[0]}, []int64{300_000, 0, 10240, 0})
	equal(t, "users", result.Scheduler.MaxRunningAppsByUser, map[string]int{"ann.lee": 3})
	equal(t, "source", result.Scheduler.Source(scheduler.SettingMinUserLimit, "root.b", "", ""),
		scheduler.Source{Key: CapacityPrefix + "root.b.minimum-user-limit-percent", Value: "25", File: "cs.xml", Line: 17})
}

func TestMixedVectors(t *testing.T) {
	result := mustParse(t, conf.New(), capacityFile("legacy-queue-mode.enabled=false; root.queues=a,b; root.a.capacity=[memory=2Gi, vcores=25%]; root.b.capacity=2w"))
	equal(t, "a", find(result.Scheduler, "root.a").Quotas[""].Capacity[0], scheduler.Amount{Unit: scheduler.Absolute, Value: 2048})
	equal(t, "a", find(result.Scheduler, "root.a").Quotas[""].Capacity[1], scheduler.Amount{Unit: scheduler.Percent, Value: 25})
}

func TestTemplates(t *testing.T) {
	c := mustParse(t, conf.New(), capacityFile(halves+`root.a.auto-queue-creation-v2.enabled=true; root.a.auto-queue-creation-v2.template.capacity=2w;
		root.a.auto-queue-creation-v2.leaf-template.capacity=3w; root.a.*.auto-queue-creation-v2.template.user-limit-factor=4; root.a.vip.capacity=9w;
		root.b.auto-create-child-queue.enabled=true; root.b.leaf-queue-template.capacity=10`)).Scheduler
	var got []string
	for _, path := range []string{"root.a.x", "root.a.vip", "root.a.team.x", "root.b.x"} {
		q := c.DynamicQueue(path, true)
		got = append(got, fmt.Sprint(q.Quotas[""].Capacity[0].Value, q.UserLimitFactor, q.Quotas[""].MaxAMFraction, q.IdleRemovalMs))
	}
	equal(t, "leaves", got, []string{"3 -1 1 300000", "9 -1 1 300000", "1 4 1 300000", "10 1 0.1 300000"})
	equal(t, "parent", c.DynamicQueue("root.a.team", false).Quotas[""].Capacity[0].Value, 2)
	if c.DynamicQueue("root.c", true) != nil || c.DynamicQueue("root.b.x.y", true) != nil {
		t.Error("a queue was allowed where none can be created")
	}
}

func TestCapacityErrors(t *testing.T) {
	for settings, want := range map[string]string{
		"maximum-applications=5":                                                                                        "root needs at least one child",
		"root.queues=a,b; root.a.capacity=50; root.b.capacity=40":                                                       "cs.xml:2: yarn.scheduler.capacity.root.queues: the capacities of the children of root add up to 90, not 100 (a 50, b 40)",
		"root.queues=a,b; root.a.capacity=100; root.b.capacity=1w":                                                      "mix percentages",
		"root.queues=a; root.a.capacity=[memory=2Gi]; root.a.maximum-capacity=[memory=1Gi]":                             "more than the maximum of root.a",
		"root.queues=a; root.a.capacity=[memory=1Gi]; root.a.queues=x; root.a.x.capacity=100":                           "must all use absolute",
		halves + "root.a.maximum-capacity=60%":                                                                          `cs.xml:5: yarn.scheduler.capacity.root.a.maximum-capacity: "60%" is neither`,
		halves + "root.ordering-policy=fair":                                                                            "root is a parent queue",
		halves + "root.state=STOPPED; root.a.state=RUNNING":                                                             "while root is STOPPED",
		halves + "root.a.maximum-allocation-mb=9000":                                                                    "more than the cluster's maximum",
		halves + "root.a.accessible-node-labels.gpu.capacity=70":                                                        "for label gpu add up to 70",
		halves + "root.a.accessible-node-labels=x; root.a.default-node-label-expression=y":                              "y is not among",
		halves + "root.a.user-settings.ann.weight=2":                                                                    "between 0 and 1",
		halves + "root.a.maximum-application-lifetime=5; root.a.default-application-lifetime=10":                        "more than the maximum lifetime",
		halves + "root.a.acl_application_max_priority=[user=ann]":                                                       "needs max_priority",
		halves + "queue-mappings=u:ann:c":                                                                               "u:ann:c: unknown queue: c",
		halves + "queue-mappings=u:%user:a.%user":                                                                       "root.a is a leaf queue",
		halves + `mapping-rule-format=json; mapping-rule-json={"rules":[{"type":"user","matches":"*","policy":"usr"}]}`: `rule 1: policy is "usr"`,
		halves + "yarn.resource-types=yarn.io/gpu":                                                                      "only if " + CalculatorKey,
	} {
		wantProblem(t, conf.New(), capacityFile(settings), false, want)
	}
}

func TestEveryErrorIsReported(t *testing.T) {
	_, err := Parse(conf.New(), capacityFile(halves+"root.a.priority=high; root.b.user-limit-factor=two; maximum-applications=1e4"))
	if lines := strings.Split(fmt.Sprint(err), "\n"); len(lines) != 3 {
		t.Errorf("got %v", err)
	}
}

func TestKeysWithoutEffect(t *testing.T) {
	for setting, want := range map[string]string{
		"root.a.maximum-capactiy=60":                    "did you mean yarn.scheduler.capacity.root.a.maximum-capacity?",
		"root.a.acl-submit-applications=ann":            "did you mean yarn.scheduler.capacity.root.a.acl_submit_applications?",
		"node-locality-dealy=1":                         "did you mean yarn.scheduler.capacity.node-locality-delay?",
		"root.c.capacity=10":                            "root.queues does not list c",
		"a.user-limit-factor=2":                         "starts with root",
		"ordering-policy=fair":                          "set for each queue",
		"root.user-limit-factor=2":                      "root is a parent queue",
		"root.a.node-locality-delay=1":                  "for the whole cluster",
		"root.a.leaf-queue-template.capacity=5":         "creates no queues",
		"multi-node-placement-enabled=true":             "is not honoured",
		"yarn.scheduler.fair.preemption=true":           "under the capacity scheduler",
		"yarn.nodemanager.resource.memory-mb=1":         "no effect in this file",
		"root.a.capacity=50.0":                          "is set twice",
		"maximum-am-resource-percent=20":                "20% is written 0.2",
		"root.a.maximum-capacity=[memory=1GB,vcores=0]": `unknown unit "GB"`,
	} {
		wantProblem(t, conf.New(), capacityFile(halves+setting), true, want)
	}
}

func TestAMaximumIsBelowTheGuaranteeOnlyByItsShareOfTheCluster(t *testing.T) {
	// root.a.x is guaranteed 40% of the cluster.
	const nested = halves + "root.a.queues=x,y; root.a.x.capacity=80; root.a.y.capacity=20; "
	for _, low := range []string{
		"root.b.maximum-capacity=49", "root.a.x.maximum-capacity=39",
		"root.a.maximum-capacity=60; root.a.x.maximum-capacity=60",
	} {
		wantProblem(t, conf.New(), capacityFile(nested+low), true, "is below the queue's capacity")
	}
	weighted := strings.ReplaceAll(nested, "capacity=50", "capacity=1w") + "root.a.x.maximum-capacity=10"
	wantProblem(t, conf.New(), capacityFile(weighted), true, "is below the queue's capacity")
	enough := mustParse(t, conf.New(), capacityFile(nested+"root.a.x.maximum-capacity=40"))
	equal(t, "warnings", len(enough.Warnings), 0)
}

func TestPace(t *testing.T) {
	for settings, want := range map[string]float64{
		"maximum-applications=1": 1, "per-node-heartbeat.maximum-offswitch-assignments=1000": 100, "schedule-asynchronously.enable=true": 200,
	} {
		equal(t, settings, mustParse(t, conf.New(), capacityFile(halves+settings)).Scheduler.Pace.PerHeartbeat, want)
	}
}

func FuzzCapacity(f *testing.F) {
	f.Add(halves + "root.a.auto-queue-creation-v2.enabled=true; queue-mappings=u:%user:a.%user; root.b.maximum-capacity=[memory=1Gi]")
	f.Add(halves + `root.a.accessible-node-labels.x.capacity=100; mapping-rule-format=json; mapping-rule-json={"rules":[{}]}`)
	f.Fuzz(func(t *testing.T, settings string) { fuzzParse(t, conf.New(), capacityFile(settings)) })
}

// fuzzParse checks that whatever is accepted has a usable tree, and that whatever is refused has a reason.
func fuzzParse(t *testing.T, site *conf.Config, files Files) {
	result, err := Parse(site, files)
	if err != nil {
		if err.Error() == "" {
			t.Error("refused without a reason")
		}
		return
	}
	if !result.Scheduler.Root.Parent {
		t.Error("root is a leaf")
	}
	result.Scheduler.DynamicQueue("root.a.x.y", true)
	s := scheduler.New(result.Scheduler, 1)
	for _, queue := range []string{"default", "a", "a.x", "root.a.x.y", "root", "."} {
		submission := placement.Submission{User: acl.User{Name: "ann", Groups: []string{"a", "b"}}, Queue: queue, Name: queue}
		if decision, err := result.Placement.Place(placement.Live(s.View()), submission); err == nil {
			if _, err := s.Submit(scheduler.AppSpec{User: "ann", Queue: decision.Queue}); err != nil && s.Queue(decision.Queue) == nil && strings.Contains(err.Error(), "unknown") {
				t.Errorf("%s was placed in %s: %v", queue, decision.Queue, err)
			}
		}
	}
	for setting := range scheduler.SettingPace {
		result.Scheduler.Source(setting, "root.a.x", "", "ann")
	}
}
