//go:build interop

// Package mixed_test runs Hadoop's distributed shell on clew, and on each half of a migration.
package mixed_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m, rig.HadoopDist, rig.ClewBinary) }

func TestClewAlone(t *testing.T) {
	c := rig.StartFor(t, rig.OfSubject(2))
	t.Run("success", func(t *testing.T) { shellSucceeds(t, c) })
	t.Run("failure", func(t *testing.T) { shellFails(t, c) })
}

func TestHadoopNodeUnderClew(t *testing.T) {
	c := rig.StartFor(t, rig.Config{RM: rig.Subject(), NMs: []rig.Impl{rig.Hadoop}, Yarn: lendingOn})
	t.Run("use", func(t *testing.T) { useIsEstimated(t, c) })
	t.Run("success", func(t *testing.T) { shellSucceeds(t, c) })
	t.Run("kill", func(t *testing.T) { killEndsProcesses(t, c) })
}

func TestClewNodeUnderHadoop(t *testing.T) {
	c := rig.StartFor(t, rig.Config{RM: rig.Hadoop, NMs: []rig.Impl{rig.Subject()}, Yarn: lendingOn})
	t.Run("use", func(t *testing.T) { useIsIgnored(t, c) })
	t.Run("success", func(t *testing.T) { shellSucceeds(t, c) })
	t.Run("kill", func(t *testing.T) { killEndsProcesses(t, c) })
}

// shell returns the arguments that run a script, which the nodes have to localise, in count containers.
func shell(tag, count, script string) []string {
	dir := rig.WriteFiles(rig.TempDir("script"), map[string]string{"task.sh": script})
	return []string{"-application_tags", tag, "-num_containers", count, "-localize_files", filepath.Join(dir, "task.sh"), "-shell_command", "bash task.sh"}
}

// outputs returns what an application's tasks have written so far, by container.
func outputs(t *testing.T, c *rig.Cluster, app *yarnpb.ApplicationReport) map[string]string {
	texts := map[string]string{}
	for _, nm := range c.NMs {
		paths, err := filepath.Glob(filepath.Join(nm.LogDir, app.GetApplicationId().ID().String(), "*", "stdout"))
		rig.Check(t, err)
		for _, path := range paths {
			if text, _ := os.ReadFile(path); len(text) > 0 {
				texts[filepath.Base(filepath.Dir(path))] = strings.TrimSpace(string(text))
			}
		}
	}
	return texts
}

func shellSucceeds(t *testing.T, c *rig.Cluster) {
	rig.Run(t, c.DistributedShell(append(shell("success", "4", `echo "$GREETING $CONTAINER_ID"`), "-shell_env", "GREETING=hello")...))
	got := outputs(t, c, c.AwaitSuccess(t, "success"))
	if len(got) != 4 {
		t.Errorf("the tasks wrote %v, want four lines", got)
	}
	for container, text := range got {
		if text != "hello "+container {
			t.Errorf("%s wrote %q", container, text)
		}
	}
	awaitEmpty(t, c)
}

func shellFails(t *testing.T, c *rig.Cluster) {
	if _, err := rig.Output(c.DistributedShell(shell("failure", "2", "exit 3")...)); err == nil {
		t.Error("the client reports success")
	}
	app := c.AwaitApp(t, "failure", rig.Ended)
	if app.GetFinalApplicationStatus() != yarnpb.FinalApplicationStatus_APP_FAILED || !strings.Contains(app.GetDiagnostics(), "failed = 2") {
		t.Errorf("the application is %v: %s; want two failed tasks", app.GetFinalApplicationStatus(), app.GetDiagnostics())
	}
}

func killEndsProcesses(t *testing.T, c *rig.Cluster) {
	rig.Check(t, c.Daemon("client", c.DistributedShell(shell("kill", "1", "sleep 1000 & echo $!; wait")...)).Launch())
	var pid string
	app := c.AwaitApp(t, "kill", func(app *yarnpb.ApplicationReport) bool {
		for _, text := range outputs(t, c, app) {
			pid = text
		}
		return pid != ""
	})
	rig.Run(t, c.Hadoop("yarn.client.cli.ApplicationCLI", "application", "-kill", app.GetApplicationId().ID().String()))
	rig.Eventually(t, "the task's child to end", func() bool { _, err := os.Stat("/proc/" + pid); return err != nil })
	if state := c.AwaitApp(t, "kill", rig.Ended).GetYarnApplicationState(); state != yarnpb.YarnApplicationState_KILLED {
		t.Errorf("the application is %v", state)
	}
	awaitEmpty(t, c)
}

// awaitEmpty waits until the ResourceManager counts no container, and has had every application's files removed.
func awaitEmpty(t *testing.T, c *rig.Cluster) {
	t.Helper()
	rig.Eventually(t, "the nodes to be empty", func() bool {
		nodes, err := c.Nodes()
		rig.Check(t, err)
		left := 0
		for _, node := range nodes {
			left += int(node.GetNumContainers())
		}
		for _, nm := range c.NMs {
			dirs, err := filepath.Glob(filepath.Join(nm.LocalDir, "usercache", "*", "appcache", "*"))
			rig.Check(t, err)
			left += len(dirs)
		}
		return left == 0
	})
}
