//go:build interop

package spark_test

import (
	"path/filepath"
	"testing"

	"github.com/clew-project/clew/test/rig"
)

// TestLending has a session's only executor run on lent memory. It is evicted when the owner grows, and its
// successor is promoted when the owner ends.
func TestLending(t *testing.T) {
	rig.Slow(t)
	const wholeHeap = "-Xms512m -XX:+AlwaysPreTouch " + rig.QuickJVM
	c := rig.StartLending(t, 2560)
	owner := c.StartOwner(t, 1536, 1400)
	s := startSession(t, c, "cluster", rig.Props{
		"spark.executor.instances": "1", "spark.executor.maxNumFailures": "1",
		"spark.driver.extraJavaOptions": wholeHeap, "spark.executor.extraJavaOptions": wholeHeap,
	})
	c.AwaitWhy(t, s.tag, "RUNNING")
	c.AwaitExtras(t, s.tag, 1)
	first := s.awaitExecutors(1)[0]
	releaseFile := filepath.Join(s.dir, "release")
	held := s.ask("hold", "3", releaseFile)

	owner.Grow(t)
	c.AwaitWhy(t, s.tag, "ran on lent memory, and had to give it back")
	owner.Shrink(t)
	releaseTasks(releaseFile)
	if got := held(); got != "6" {
		t.Errorf("the sum of 1 to 3 is %s", got)
	}
	second := s.awaitExecutors(1)[0]
	c.AwaitExtras(t, s.tag, 1)

	owner.Finish(t)
	c.AwaitExtras(t, s.tag, 0)
	if promoted := s.awaitExecutors(1)[0]; first == second || promoted != second {
		t.Errorf("the executor was %v, then %v after the eviction, and %v after the promotion", first, second, promoted)
	}
	if attempt := s.stop().GetCurrentApplicationAttemptId().ID(); attempt.Seq != 1 {
		t.Errorf("the session ended in %v", attempt)
	}
}
