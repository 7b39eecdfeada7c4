//go:build interop

package spark_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/clew-project/clew/test/rig"
)

// checkUndisturbed runs a session through each fault. Its answers, its attempt and its executors' processes must stay the same.
func checkUndisturbed(t *testing.T, c *rig.Cluster, faults ...func()) {
	s := startSession(t, c, "cluster", nil)
	executors := func() []process {
		return slices.SortedFunc(slices.Values(s.awaitExecutors(2)), func(a, b process) int { return cmp.Compare(a.pid, b.pid) })
	}
	before := executors()
	for i, fault := range faults {
		answer := s.ask("sums")
		fault()
		if got := answer(); got != wantSums {
			t.Errorf("during fault %d the sums are %s, want %s", i+1, got, wantSums)
		}
		rig.Eventually(t, "the containers to be counted again", func() bool {
			apps, _ := c.Apps(s.tag)
			return len(apps) == 1 && apps[0].GetAppResource_Usage().GetNumUsedContainers() == 3
		})
		if after := executors(); !slices.Equal(after, before) {
			t.Fatalf("after fault %d the executors are %v, and were %v", i+1, after, before)
		}
	}
	// Only an AM that has registered again can replace an executor.
	s.kill(before[0])
	rig.Eventually(t, "a new executor", func() bool { return !slices.Contains(executors(), before[0]) })
	s.checkSums()
	if attempt := s.stop().GetCurrentApplicationAttemptId().GetAttemptId(); attempt != 1 {
		t.Errorf("it finished in attempt %d", attempt)
	}
}

func TestRestarts(t *testing.T) {
	c := rig.StartFor(t, rig.Config{RM: rig.Clew, NMs: []rig.Impl{rig.Clew, rig.Clew}})
	crash := func(d *rig.Daemon) func() {
		return func() {
			d.Kill()
			rig.Check(t, d.Start())
		}
	}
	checkUndisturbed(t, c, crash(c.RM), crash(c.NMs[0].Daemon), crash(c.NMs[1].Daemon))
}

// TestFailover has one of Hadoop's NodeManagers too, so that a stock client, AM and node all follow the leader.
func TestFailover(t *testing.T) {
	p := rig.NewPair(rig.Config{RM: rig.Clew, NMs: []rig.Impl{rig.Clew, rig.Hadoop}, Yarn: rig.Props{"yarn.nodemanager.resource.memory-mb": "2048"}})
	t.Cleanup(func() { rig.Check(t, p.Stop()) })
	rig.Check(t, p.Start())
	replace := func(stop func(*rig.Daemon)) func() {
		return func() {
			active, err := p.AwaitActive()
			rig.Check(t, err)
			stop(p.RMs[active])
			rig.Eventually(t, "the other to take over", func() bool { return p.Active() == 1-active })
			rig.Check(t, p.RMs[active].Start())
		}
	}
	checkUndisturbed(t, p.Cluster, replace((*rig.Daemon).Kill), replace(func(d *rig.Daemon) { rig.Check(t, d.Stop()) }))

	states := rig.Run(t, p.Hadoop("yarn.client.cli.RMAdminCLI", "-getAllServiceState"))
	if strings.Count(states, "active") != 1 || strings.Count(states, "standby") != 1 {
		t.Errorf("yarn rmadmin prints:\n%s", states)
	}
}
