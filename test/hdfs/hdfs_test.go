//go:build interop

// Package hdfs_test runs MapReduce, Spark and Flink on three nodes beside a real NameNode and DataNode.
package hdfs_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/clew-project/clew/test/rig"
)

func TestMain(m *testing.M) {
	rig.Main(m, rig.HadoopDist, rig.SparkDist, rig.FlinkDist, rig.ClewBinary)
}

func withHDFS(config rig.Config) rig.Config {
	config.HDFS = true
	config.Yarn = rig.Props{
		"yarn.nodemanager.aux-services":                     "mapreduce_shuffle",
		"yarn.log-aggregation-enable":                       "true",
		"yarn.nm.liveness-monitor.expiry-interval-ms":       "12000",
		"yarn.client.nodemanager-connect.max-wait-ms":       "5000",
		"yarn.client.nodemanager-connect.retry-interval-ms": "1000",
	}
	return config
}

func TestOnHDFS(t *testing.T) {
	c := rig.StartFor(t, withHDFS(rig.OfSubject(3)))
	putWords(t, c)
	t.Run("wordcount", func(t *testing.T) { wordCount(t, c) })
	t.Run("Spark", func(t *testing.T) { sparkWordCount(t, c) })
	t.Run("Flink application", func(t *testing.T) { flinkApplication(t, c) })
	t.Run("Flink session", func(t *testing.T) { flinkSession(t, c) })
	// This one comes last: it costs the cluster a node.
	t.Run("terasort, node killed", func(t *testing.T) { teraSortLosingNode(t, c) })
}

// TestBothKindsOfNode is the middle of a migration: one job has containers on both kinds of node.
func TestBothKindsOfNode(t *testing.T) {
	rig.Slow(t)
	config := withHDFS(rig.Config{RM: rig.Subject(), NMs: []rig.Impl{rig.Subject(), rig.Hadoop}})
	// Room for the master and one task, or for two tasks, so that the job spreads over both nodes.
	config.Yarn["yarn.nodemanager.resource.memory-mb"] = "1280"
	c := rig.StartFor(t, config)
	putWords(t, c)
	wordCount(t, c)
}

func fsShell(t *testing.T, c *rig.Cluster, args ...string) string {
	t.Helper()
	return rig.Run(t, c.Hadoop("fs.FsShell", args...))
}

func putWords(t *testing.T, c *rig.Cluster) {
	fsShell(t, c, "-put", rig.WriteFiles(rig.TempDir("words"), map[string]string{
		"first":  strings.Repeat("warp weft warp\n", 1000),
		"second": strings.Repeat("weft loom\nskein\n", 500),
	}), "/words")
}

func checkWordCounts(t *testing.T, c *rig.Cluster, dir string) {
	t.Helper()
	want := []string{"loom\t500\n", "skein\t500\n", "warp\t2000\n", "weft\t1500\n"}
	if got := slices.Sorted(strings.Lines(fsShell(t, c, "-cat", dir+"/part-*"))); !slices.Equal(got, want) {
		t.Errorf("the counts are %q, want %q", got, want)
	}
}

func sparkWordCount(t *testing.T, c *rig.Cluster) {
	rig.Run(t, c.SparkSubmit("cluster", rig.Props{"spark.executor.instances": "1"}, rig.Share("testdata/words.py"), "/words", "/spark-counts"))
	checkWordCounts(t, c, "/spark-counts")
}
