//go:build interop

package mixed_test

import (
	"path/filepath"
	"testing"

	"github.com/clew-project/clew/test/rig"
)

// TestMigration takes the steps of docs/start/migration.md, there and back, on one set of files and directories.
func TestMigration(t *testing.T) {
	lists := rig.WriteFiles(rig.TempDir("lists"), map[string]string{"exclude": "", "data": "threads"})
	c := rig.StartFor(t, rig.Config{RM: rig.Hadoop, NMs: []rig.Impl{rig.Hadoop}, Yarn: rig.Props{
		"yarn.resourcemanager.nodes.exclude-path": filepath.Join(lists, "exclude"),
	}})
	nm := c.NMs[0]
	runJob := func(after string) {
		t.Helper()
		rig.Check(t, c.AwaitNodes(1))
		if got := rig.Run(t, c.Clew("run", "--unmanaged", "--file", filepath.Join(lists, "data"), "--", "cat", "data")); got != "threads" {
			t.Errorf("after %s, the job printed %q", after, got)
		}
	}
	swapRM := func(to rig.Impl) {
		c.RM.Kill()
		rig.Check(t, c.RM.StartAs(to))
		runJob("the ResourceManager became " + string(to))
	}
	swapNM := func(to rig.Impl) {
		rig.WriteFiles(lists, map[string]string{"exclude": nm.Host})
		rig.Run(t, c.Hadoop("yarn.client.cli.RMAdminCLI", "-refreshNodes", "-g", "3600", "-server"))
		rig.Eventually(t, "the drained node to exit", func() bool { return !nm.Running() })
		rig.WriteFiles(lists, map[string]string{"exclude": ""})
		rig.Run(t, c.Hadoop("yarn.client.cli.RMAdminCLI", "-refreshNodes"))
		rig.Check(t, nm.StartAs(to))
		runJob("the NodeManager became " + string(to))
	}
	runJob("the start")
	swapRM(rig.Clew)
	swapNM(rig.Clew)
	swapNM(rig.Hadoop)
	swapRM(rig.Hadoop)
}
