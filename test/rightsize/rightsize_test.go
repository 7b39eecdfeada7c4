//go:build interop

package rightsize_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/record/waste"
	"github.com/clew-project/clew/test/rig"
	"github.com/clew-project/clew/test/rightsize"
)

func TestMain(m *testing.M) { rig.Main(m, rig.HadoopDist, rig.SparkDist, rig.ClewBinary) }

func TestMapReduce(t *testing.T) {
	runsAtAdvisedSizes(t, rightsize.MapReduce(), waste.Master, waste.Map, waste.Reduce)
}

func TestSparkInClusterMode(t *testing.T) {
	rig.Slow(t)
	runsAtAdvisedSizes(t, rightsize.Spark("cluster"), waste.Executor)
}

func TestSparkInClientMode(t *testing.T) {
	rig.Slow(t)
	runsAtAdvisedSizes(t, rightsize.Spark("client"), waste.Executor)
}

// The task holds 150 MB that it has written to, so its peak is known by another route than the node's.
func TestClewRun(t *testing.T) {
	const task = "import time; held = b'x' * (150 << 20); time.sleep(4)"
	job := rightsize.Job{Type: "clew-run", Command: func(c *rig.Cluster, run int, settings []waste.Setting) *exec.Cmd {
		args := []string{"run", "--name", fmt.Sprint("hold-", run), "--memory=1g"}
		for _, s := range settings {
			args = append(args, s.String())
		}
		return c.Clew(append(args, "--", "python3", "-c", task)...)
	}}
	advice := runsAtAdvisedSizes(t, job, waste.Task)
	if a := advice[0]; a.PeakMB < 150 || a.PeakMB > 190 || a.AdvisedMB != 256 {
		t.Errorf("the advice is %+v", a)
	}
}

// runsAtAdvisedSizes wants a smaller size for each of the roles at least.
func runsAtAdvisedSizes(t *testing.T, job rightsize.Job, roles ...waste.Role) []waste.Advice {
	c := rig.StartFor(t, rightsize.Config())
	run := func(number int, settings []waste.Setting) (latest waste.Row) {
		rig.Run(t, job.Command(c, number, settings))
		rig.Eventually(t, "the run to be on record", func() bool {
			rows, err := job.Rows(c, waste.ByApp)
			rig.Check(t, err)
			if len(rows) <= number {
				return false
			}
			latest = slices.MaxFunc(rows, func(a, b waste.Row) int { return strings.Compare(a.ID, b.ID) })
			return latest.Running == 0
		})
		return latest
	}
	run(0, nil)
	advice, settings, err := job.Advice(c)
	if rig.Check(t, err); len(settings) > 0 {
		t.Fatalf("there is advice from one run: %+v", advice)
	}
	t.Log(rig.Run(t, c.Clew("app", run(1, nil).ID)))
	advice, settings, err = job.Advice(c)
	rig.Check(t, err)
	t.Log(rig.Run(t, c.Clew("waste")))
	for _, role := range roles {
		if !slices.ContainsFunc(advice, func(a waste.Advice) bool { return a.Role == role && a.Settings != nil }) {
			t.Fatalf("there is no advice for the role %s: %+v", role, advice)
		}
	}

	// The sizes that the framework then asks for check the arithmetic.
	again := run(2, settings)
	t.Log(rig.Run(t, c.Clew("app", again.ID)))
	for _, a := range advice {
		at := slices.IndexFunc(again.Sizes, func(s waste.Size) bool { return s.Role == a.Role })
		if at < 0 {
			t.Fatalf("it has no %s: %+v", a.Role, again.Sizes)
		}
		size := again.Sizes[at]
		if a.Settings != nil && size.MemoryMB != a.AdvisedMB || size.OutOfMemory > 0 {
			t.Errorf("after the advice %+v, it ran as %+v", a, size)
		}
	}
	return advice
}
