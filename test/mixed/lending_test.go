//go:build interop

package mixed_test

import (
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/base/testkit"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/test/rig"
)

var lendingOn = rig.Props{"clew.reclaim.mode": "on"}

// lendsNothing runs three idle tasks on a node with room for two, for longer than clew's daemons would take to lend.
// It calls look while the third waits.
func lendsNothing(t *testing.T, c *rig.Cluster, look func(app string)) {
	const tag, script = "idle", `cd "$0"; while [ ! -e end ]; do echo >>$CLEW_TASK_INDEX.seconds; sleep 1; done`
	dir := rig.TempDir("idle")
	client := c.Daemon(tag, c.Clew("run", "--tag", tag, "-n", "3", "--memory", "1536m", "--", "sh", "-c", script, dir))
	rig.Check(t, client.Launch())
	var running []string
	app := c.AwaitApp(t, tag, func(*yarnpb.ApplicationReport) bool {
		running, _ = filepath.Glob(dir + "/*.seconds")
		return len(running) >= 2 && len(testkit.Read(t, running[1])) > scheduler.SettleMs/1000+4
	})
	if len(running) != 2 {
		t.Errorf("%d tasks run at once", len(running))
	}
	look(app.GetApplicationId().ID().String())
	rig.WriteFiles(dir, map[string]string{"end": ""})
	rig.Check(t, client.Wait())
	awaitEmpty(t, c)
}

// useIsEstimated is for Hadoop's node, which reports one sum and says nothing of lending.
func useIsEstimated(t *testing.T, c *rig.Cluster) {
	if rig.Subject() != rig.Clew {
		t.Skip("only clew shows use")
	}
	lendsNothing(t, c, func(app string) {
		page := rig.Run(t, c.Clew("app", app))
		if !strings.Contains(page, "marks an estimate") {
			t.Errorf("the use is not called an estimate:\n%s", page)
		}
	})
}

// useIsIgnored is for Hadoop's ResourceManager, which gets each container's use in every heartbeat.
func useIsIgnored(t *testing.T, c *rig.Cluster) {
	if rig.Subject() != rig.Clew {
		t.Skip("only clew reports use")
	}
	lendsNothing(t, c, func(string) {
		client := http.Client{Timeout: rig.Patience}
		response, err := client.Get("http://" + c.NMs[0].Web + "/ws/v1/node/containers?user.name=" + rig.User())
		rig.Check(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		rig.Check(t, err)
		if strings.Count(string(body), `"peakMemoryMB"`) != 3 || strings.Contains(string(body), "OPPORTUNISTIC") {
			t.Errorf("want a master and two tasks, all regular and measured:\n%s", body)
		}
	})
}
