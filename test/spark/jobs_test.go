//go:build interop

package spark_test

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/clew-project/clew/test/rig"
)

func TestJobs(t *testing.T) {
	config := rig.OfSubject(2)
	// Room for two of Spark's containers on each node, so that a job needs both nodes.
	config.Yarn = rig.Props{"yarn.nodemanager.resource.memory-mb": "2048"}
	c := rig.StartFor(t, config)
	t.Run("JVM client mode, executor killed", func(t *testing.T) { executorIsReplaced(t, c) })
	t.Run("JVM cluster mode, master killed", func(t *testing.T) { masterIsReplaced(t, c) })
	t.Run("Python client mode", func(t *testing.T) { pythonWithArchive(t, c, "client") })
	t.Run("Python cluster mode", func(t *testing.T) { pythonWithArchive(t, c, "cluster") })
}

func executorIsReplaced(t *testing.T, c *rig.Cluster) {
	s := startSession(t, c, "client", nil)
	before := s.awaitExecutors(2)
	s.checkSums()
	s.kill(before[0])
	after := s.awaitExecutors(2)
	if slices.Contains(after, before[0]) || !slices.Contains(after, before[1]) {
		t.Errorf("executors went from %v to %v, want only the first replaced", before, after)
	}
	s.checkSums()
	s.stop()
	awaitGone(t, after)
}

func masterIsReplaced(t *testing.T, c *rig.Cluster) {
	s := startSession(t, c, "cluster", nil)
	firstExecutors := s.awaitExecutors(2)
	s.kill(s.parseProcess(s.ask("driver")()))
	if driver := s.parseProcess(s.ask("driver")()); driver.container.Attempt.Seq != 2 {
		t.Errorf("the new driver runs in %v, want the second attempt", driver.container)
	}
	awaitGone(t, firstExecutors)
	s.checkSums()
	if attempt := s.stop().GetCurrentApplicationAttemptId().ID(); attempt.Seq != 2 {
		t.Errorf("the application ended in %v, want the second attempt", attempt)
	}
}

func awaitGone(t *testing.T, processes []process) {
	t.Helper()
	rig.Eventually(t, "the executors' processes to end", func() bool {
		return !slices.ContainsFunc(processes, func(p process) bool { return syscall.Kill(p.pid, 0) == nil })
	})
}

func pythonWithArchive(t *testing.T, c *rig.Cluster, deployMode string) {
	dir := rig.TempDir("python")
	rig.WriteFiles(filepath.Join(dir, "inner"), map[string]string{"divisor": "3"})
	archive, result, tag := filepath.Join(dir, "settings.tar.gz"), filepath.Join(dir, "result"), "python-"+deployMode
	rig.Run(t, c.Command("tar", "-C", dir, "-czf", archive, "inner"))
	rig.Run(t, c.SparkSubmit(deployMode, rig.Props{"spark.yarn.tags": tag}, "--archives", archive+"#settings", rig.Share("testdata/sums.py"), result))
	c.AwaitSuccess(t, tag)
	if got, err := os.ReadFile(result); err != nil || string(got) != wantSums {
		t.Errorf("the sums are %q (%v), want %s", got, err, wantSums)
	}
}
