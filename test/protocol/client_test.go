//go:build interop

package protocol_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/clew-project/clew/client"
	"github.com/clew-project/clew/test/rig"
)

func sortedLines(text string) []string {
	return slices.Sorted(strings.SplitSeq(strings.TrimSpace(text), "\n"))
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func lastApp(t *testing.T, c *rig.Cluster) client.App {
	t.Helper()
	var apps []client.App
	if err := json.Unmarshal([]byte(rig.Run(t, c.Clew("apps", "--json"))), &apps); err != nil || len(apps) == 0 {
		t.Fatalf("%d applications, %v", len(apps), err)
	}
	return apps[len(apps)-1]
}

// startJob returns once the job has printed its first line. The rest of its output goes to the reader.
func startJob(t *testing.T, c *rig.Cluster, script string) (*exec.Cmd, *bufio.Reader) {
	t.Helper()
	cmd := c.Clew("run", "--memory", "128m", "--", "sh", "-c", "echo ready; "+script)
	pipe, _ := cmd.StdoutPipe()
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	out := bufio.NewReader(pipe)
	if line, err := out.ReadString('\n'); line != "ready\n" {
		t.Fatalf("got %q, %v", line, err)
	}
	return cmd, out
}

func TestCommandsOnHadoop(t *testing.T) {
	c := rig.StartFor(t, rig.Config{RM: rig.Hadoop, NMs: []rig.Impl{rig.Hadoop}, Yarn: rig.Props{
		"yarn.resourcemanager.nodemanagers.heartbeat-interval-ms":          "50",
		"yarn.resourcemanager.recovery.enabled":                            "true",
		"yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms": "500",
	}})
	run := func(args ...string) *exec.Cmd { return c.Clew(append([]string{"run", "--memory", "128m"}, args...)...) }

	t.Run("tasks", func(t *testing.T) {
		for _, mode := range []string{"--unmanaged=false", "--unmanaged"} {
			got := sortedLines(rig.Run(t, run(mode, "-n", "3", "--", "sh", "-c", "echo $CLEW_TASK_INDEX of $CLEW_TASK_COUNT")))
			if !slices.Equal(got, []string{"0 of 3", "1 of 3", "2 of 3"}) {
				t.Errorf("%s: got %q", mode, got)
			}
		}
	})
	t.Run("text stays text", func(t *testing.T) {
		const text = "a  b 'c' \"d\" $HOME `id` \\ \\\\n {{X}} <LOG_DIR> <CPS> * ! é\nnext"
		if got := rig.Run(t, run("-e", "V="+text, "--", "sh", "-c", `printf '%s|%s|%s' "$1" "$2" "$V"`, "sh", text, "")); got != text+"||"+text {
			t.Errorf("got %q", got)
		}
	})
	t.Run("files and long output", func(t *testing.T) {
		var want strings.Builder
		for i := range 50_000 {
			fmt.Fprintln(&want, i)
		}
		dir := rig.WriteFiles(rig.TempDir("files"), map[string]string{"my input": want.String()})
		if got := rig.Run(t, run("--file", filepath.Join(dir, "my input")+"#in", "--", "cat", "in")); got != want.String() {
			t.Errorf("got %d bytes, want %d", len(got), want.Len())
		}
	})
	t.Run("retries and exit code", func(t *testing.T) {
		var stderr bytes.Buffer
		cmd := run("--retries", "1", "--", "sh", "-c", "echo try $CLEW_TASK_ATTEMPT >&2; exit 7")
		cmd.Stderr = &stderr
		if err := cmd.Run(); cmd.ProcessState.ExitCode() != 7 {
			t.Errorf("got %v", err)
		}
		wantAll(t, stderr.String(), "try 1", "running it again", "try 2", "1 of 1 tasks failed")
	})
	t.Run("listings and interrupt", func(t *testing.T) {
		cmd, _ := startJob(t, c, "exec sleep 600")
		id := lastApp(t, c).ID.String()
		wantAll(t, rig.Run(t, c.Clew("app", id)), "RUNNING", "256 MB, 2 vcores in 2 containers", "_01_000002")
		wantAll(t, rig.Run(t, c.Clew("nodes")), c.NMs[0].Address, "/4G")
		wantAll(t, rig.Run(t, c.Clew("queues")), "root.default", "100%")
		wantAll(t, rig.Run(t, c.Clew("logs", id)), "ready")
		_ = cmd.Process.Signal(os.Interrupt)
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 130 || lastApp(t, c).State != client.StateKilled {
			t.Errorf("got %v and %+v", err, lastApp(t, c))
		}
	})
	t.Run("ResourceManager restart", func(t *testing.T) {
		flag := filepath.Join(rig.TempDir("flag"), "go-on")
		cmd, out := startJob(t, c, "until [ -e "+flag+" ]; do sleep 0.1; done; echo survived")
		c.RM.Kill()
		if err := c.RM.Start(); err != nil {
			t.Fatal(err)
		}
		rig.WriteFiles(filepath.Dir(flag), map[string]string{"go-on": ""})
		if line, _ := out.ReadString('\n'); line != "survived\n" || cmd.Wait() != nil {
			t.Errorf("got %q and %v", line, cmd.ProcessState)
		}
	})
}

func TestOutputContinuesAcrossRestartsOfClew(t *testing.T) {
	c := rig.StartFor(t, rig.Config{RM: rig.Clew, NMs: []rig.Impl{rig.Clew}, Yarn: rig.Props{"yarn.nodemanager.recovery.supervised": "true"}})
	flag := filepath.Join(rig.TempDir("flag"), "go-on")
	cmd, out := startJob(t, c, "until [ -e "+flag+" ]; do sleep 0.1; done; echo survived")
	for _, d := range []*rig.Daemon{c.NMs[0].Daemon, c.RM} {
		d.Kill()
		rig.Check(t, d.Start())
	}
	rig.Check(t, c.NMs[0].Stop())
	rig.Check(t, c.NMs[0].Start())
	rig.WriteFiles(filepath.Dir(flag), map[string]string{"go-on": ""})
	if rest, _ := io.ReadAll(out); string(rest) != "survived\n" || cmd.Wait() != nil {
		t.Errorf("got %q and %v", rest, cmd.ProcessState)
	}
}
