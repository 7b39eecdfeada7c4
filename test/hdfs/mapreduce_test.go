//go:build interop

package hdfs_test

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/test/rig"
)

// example returns one of Hadoop's example jobs, tagged with its name.
func example(c *rig.Cluster, name string, args ...string) *exec.Cmd {
	return c.MapReduceExample(name, append([]string{"-Dmapreduce.job.tags=" + name}, args...)...)
}

func wordCount(t *testing.T, c *rig.Cluster) {
	rig.Run(t, example(c, "wordcount", "-Dmapreduce.job.reduces=2", "/words", "/counts"))
	checkWordCounts(t, c, "/counts")

	var app *yarnpb.ApplicationReport
	rig.Eventually(t, "log aggregation", func() bool {
		app = c.AwaitSuccess(t, "wordcount")
		return app.GetLogAggregationStatus() == yarnpb.LogAggregationStatus_LOG_SUCCEEDED
	})
	logs := rig.Run(t, c.Hadoop("yarn.client.cli.LogsCLI", "-applicationId", app.GetApplicationId().ID().String()))
	for text, count := range map[string]int{"Created MRAppMaster for application": 1, "Starting flush of map output": 2, "Merging 2 sorted segments": 2} {
		if got := strings.Count(logs, text); got < count {
			t.Errorf("yarn logs has %q %d times, want %d", text, got, count)
		}
	}
}

const (
	teraRows = "100000"
	teraMaps = 3
)

func teraSortLosingNode(t *testing.T, c *rig.Cluster) {
	generate := c.Daemon("teragen", example(c, "teragen", "-Dmapreduce.job.maps="+strconv.Itoa(teraMaps), teraRows, "/tera"))
	rig.Check(t, generate.Launch())
	rig.Check(t, generate.Wait())

	// The master and one map fill a node, and no reducer starts before the last map has ended. So another node holds
	// output that nobody has fetched yet.
	sort := c.Daemon("terasort", example(c, "terasort", "-Dmapreduce.job.reduces=2", "-Dmapreduce.map.memory.mb=2048",
		"-Dmapreduce.job.reduce.slowstart.completedmaps=1", "/tera", "/sorted"))
	rig.Check(t, sort.Launch())
	var victim *rig.NodeManager
	c.AwaitApp(t, "terasort", func(app *yarnpb.ApplicationReport) bool {
		victim = nodeWithMapOutput(t, c, app)
		return victim != nil
	})
	victim.Kill()
	rig.Check(t, sort.Wait())
	if launched := counter(t, sort, "Launched map tasks"); launched <= teraMaps {
		t.Errorf("%d maps ran, want the lost one run again", launched)
	}
	rig.Check(t, c.AwaitNodes(len(c.NMs)-1))

	rig.Run(t, example(c, "teravalidate", "/sorted", "/report"))
	want := "checksum\t" + strconv.FormatInt(counter(t, generate, "CHECKSUM"), 16) + "\n"
	if got := fsShell(t, c, "-cat", "/report/part-*"); got != want {
		t.Errorf("teravalidate says %q, want only %q", got, want)
	}
}

// nodeWithMapOutput returns a node, other than the master's, on which a map has finished.
func nodeWithMapOutput(t *testing.T, c *rig.Cluster, app *yarnpb.ApplicationReport) *rig.NodeManager {
	for _, nm := range c.NMs {
		outputs, err := filepath.Glob(filepath.Join(nm.LocalDir, "usercache", "*", "appcache", app.GetApplicationId().ID().String(), "output", "*_m_*", "file.out.index"))
		rig.Check(t, err)
		if len(outputs) > 0 && !strings.HasPrefix(app.GetHost(), nm.Host) {
			return nm
		}
	}
	return nil
}

// counter returns one of the counters that a job's client prints at the end.
func counter(t *testing.T, client *rig.Daemon, name string) int64 {
	t.Helper()
	match := regexp.MustCompile(name + `=(\d+)`).FindStringSubmatch(client.Log())
	if match == nil {
		t.Fatalf("no counter %s in %s", name, client.LogPath)
	}
	value, err := strconv.ParseInt(match[1], 10, 64)
	rig.Check(t, err)
	return value
}
