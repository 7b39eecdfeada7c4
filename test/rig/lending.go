//go:build linux

package rig

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

// lendingDaemonMB is what the box of a lending node has beside the node's size.
const lendingDaemonMB = 512

// StartLending starts clew with lending on, and one node in a [Box]. It skips the test where no box can be made.
func StartLending(t testing.TB, nodeMB int) *Cluster {
	t.Helper()
	box, err := NewBox(nodeMB + lendingDaemonMB)
	if err != nil {
		t.Skip("there is no cgroup for a node that lends:", err)
	}
	c := New(Config{RM: Clew, NMs: []Impl{Clew}, Yarn: Props{
		"clew.reclaim.mode": "on", "clew.nodemanager.cgroups": "required",
		"clew.nodemanager.reclaim.max-cpu-percent": "100", // tests share their machine
		"yarn.nodemanager.resource.memory-mb":      fmt.Sprint(nodeMB),
		"yarn.nodemanager.recovery.supervised":     "true",
	}})
	box.Hold(c.NMs[0].Daemon)
	t.Cleanup(func() { Check(t, box.Remove()) })
	return c.startFor(t)
}

// An Owner is a job with a master of 128 MB and one regular container, which is idle until it is told to grow.
type Owner struct {
	cluster *Cluster
	client  *Daemon
	dir     string
}

// StartOwner returns once the container runs.
func (c *Cluster) StartOwner(t testing.TB, sizeMB, growToMB int) *Owner {
	t.Helper()
	o := &Owner{cluster: c, dir: TempDir("owner")}
	await := func(name string) string { return "until [ -e " + o.dir + "/" + name + " ]; do sleep 0.2; done" }
	// tail keeps its one line in memory for as long as nobody reads it.
	script := fmt.Sprintf("touch %s/started; %s; head -c %dM /dev/zero | tail -n 1 | { %s; }; %s",
		o.dir, await("grow"), growToMB, await("shrink"), await("finish"))
	o.client = c.Daemon("owner", c.Clew("run", "--memory", fmt.Sprint(sizeMB, "m"), "--tag", "owner",
		"--", "sh", "-c", script))
	Check(t, o.client.Launch())
	Check(t, o.client.Await("start its container", func() bool {
		_, err := os.Stat(filepath.Join(o.dir, "started"))
		return err == nil
	}))
	return o
}

func (o *Owner) tell(t testing.TB, step string) {
	t.Helper()
	Check(t, os.WriteFile(filepath.Join(o.dir, step), nil, 0o644))
}

// Grow has the owner take its memory, as fast as it can.
func (o *Owner) Grow(t testing.TB) { o.tell(t, "grow") }

// Shrink has it idle again.
func (o *Owner) Shrink(t testing.TB) { o.tell(t, "shrink") }

// Finish ends the job, which must succeed without having lost a container.
func (o *Owner) Finish(t testing.TB) {
	t.Helper()
	o.tell(t, "finish")
	Check(t, o.client.Wait())
	o.cluster.AwaitSuccess(t, "owner")
	if answer := o.cluster.why(t, "owner"); strings.Contains(answer, "failedContainers") {
		t.Errorf("the owner lost a container: %s", answer)
	}
}

// why returns the JSON of clew why for the application with a tag.
func (c *Cluster) why(t testing.TB, tag string) string {
	app := c.AwaitApp(t, tag, func(*yarnpb.ApplicationReport) bool { return true })
	answer, _ := Output(c.Clew("why", "--json", app.GetApplicationId().ID().String())) // a daemon may be starting
	return answer
}

// AwaitWhy waits until clew why has some words for the application with a tag.
func (c *Cluster) AwaitWhy(t testing.TB, tag, words string) {
	t.Helper()
	Eventually(t, "clew why to say: "+words, func() bool { return strings.Contains(c.why(t, tag), words) })
}

// AwaitExtras waits until the application with a tag runs with that many extra containers, and waits for none.
func (c *Cluster) AwaitExtras(t testing.TB, tag string, count int) {
	t.Helper()
	Eventually(t, fmt.Sprint(count, " extra containers"), func() bool {
		var report struct {
			State   string
			Waiting bool
			Lending struct{ Containers int }
		}
		err := json.Unmarshal([]byte(c.why(t, tag)), &report)
		return err == nil && report.State == "RUNNING" && !report.Waiting && report.Lending.Containers == count
	})
}
