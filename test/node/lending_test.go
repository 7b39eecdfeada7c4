//go:build interop

package node_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/clew-project/clew/test/rig"
)

// TestLending follows a job on a full node through an extra container, a crash of each daemon, an eviction when the
// owner grows, and a promotion.
func TestLending(t *testing.T) {
	c := rig.StartLending(t, 1024)
	owner := c.StartOwner(t, 768, 650)

	dir, wait := holdUntilOpen()
	const hold = "head -c 400M /dev/zero | tail -n 1 | "
	job := c.Clew("run", "--memory", "512m", "--tag", "borrower", "--",
		"sh", "-c", hold+"{ "+wait+"; }")
	var output bytes.Buffer
	job.Stdout, job.Stderr = &output, &output
	rig.Check(t, job.Start())
	awaitFiles(t, dir+"/started.*", 1)
	c.AwaitExtras(t, "borrower", 1)

	for _, daemon := range []*rig.Daemon{c.RM, c.NMs[0].Daemon} {
		daemon.Kill()
		rig.Check(t, daemon.Start())
		c.AwaitExtras(t, "borrower", 1)
	}

	owner.Grow(t)
	c.AwaitWhy(t, "borrower", "1 container ran on lent memory, and had to give it back")
	owner.Shrink(t)
	awaitFiles(t, dir+"/started.*", 2)
	c.AwaitExtras(t, "borrower", 1)

	owner.Finish(t)
	c.AwaitExtras(t, "borrower", 0)
	rig.Check(t, os.WriteFile(dir+"/open", nil, 0o644))
	if err := job.Wait(); err != nil {
		t.Fatalf("the job ended with %v:\n%s", err, &output)
	}
	awaitFiles(t, dir+"/started.*", 2)
}
