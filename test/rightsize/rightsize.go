//go:build linux

// Package rightsize runs real jobs at their frameworks' default sizes, and again at those that clew waste advises.
// A test checks that they succeed, and the benchmark how long they take.
package rightsize

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/record/waste"
	"github.com/clew-project/clew/test/rig"
)

// Config returns a cluster of clew's daemons whose jobs have their frameworks' own sizes and Java options.
func Config() rig.Config {
	return rig.Config{
		RM: rig.Clew, NMs: []rig.Impl{rig.Clew},
		Yarn: rig.Props{
			"yarn.scheduler.minimum-allocation-mb": "256", "yarn.nodemanager.resource.memory-mb": "16384",
			"yarn.nodemanager.pmem-check-enabled": "true", "yarn.nodemanager.aux-services": "mapreduce_shuffle",
		},
		Mapred: rig.Props{
			"mapreduce.map.memory.mb": "", "mapreduce.reduce.memory.mb": "", "mapreduce.task.io.sort.mb": "",
			"mapreduce.map.java.opts": "", "mapreduce.reduce.java.opts": "",
			"yarn.app.mapreduce.am.resource.mb": "", "yarn.app.mapreduce.am.command-opts": "",
		},
	}
}

// A Job is a recurring job.
type Job struct {
	// Type is that of its applications.
	Type string
	// Command returns its run of that number, with settings laid over the defaults.
	Command func(c *rig.Cluster, run int, settings []waste.Setting) *exec.Cmd
}

// Spark is PySpark with two executors.
func Spark(deployMode string) Job {
	script := rig.Share(filepath.Join(rig.ModuleDir(), "test", "rightsize", "testdata", "orders.py"))
	return Job{"SPARK", func(c *rig.Cluster, run int, settings []waste.Setting) *exec.Cmd {
		conf := rig.Props{
			"driver.memory": "", "executor.memory": "", "scheduler.minRegisteredResourcesRatio": "1",
			"driver.extraJavaOptions": "", "executor.extraJavaOptions": "", "yarn.am.extraJavaOptions": "",
		}.Under("spark.")
		for _, s := range settings {
			conf[s.Key] = s.Value
		}
		return c.SparkSubmit(deployMode, conf, "--name", fmt.Sprintf("orders-2026-03-%02d", run+1), script)
	}}
}

// MapReduce counts the words of two files.
func MapReduce() Job {
	input := rig.TempDir("words")
	random := rand.New(rand.NewPCG(1, 2))
	for _, name := range []string{"a", "b"} {
		var text strings.Builder
		for range 200_000 {
			fmt.Fprintf(&text, "w%d w%d w%d\n", random.IntN(100), random.IntN(10_000), random.IntN(1_000_000))
		}
		rig.WriteFiles(input, map[string]string{name: text.String()})
	}
	return Job{"MAPREDUCE", func(c *rig.Cluster, run int, settings []waste.Setting) *exec.Cmd {
		output := filepath.Join(c.Dir, fmt.Sprint("counts-", run))
		return c.MapReduceExample("wordcount", append(Defines(settings), input, output)...)
	}}
}

// Defines returns settings as options of one of Hadoop's tools.
func Defines(settings []waste.Setting) (options []string) {
	for _, s := range settings {
		options = append(options, "-D"+s.String())
	}
	return options
}

// Rows returns what clew waste says of the job, by job or by app.
func (j Job) Rows(c *rig.Cluster, by string) ([]waste.Row, error) {
	text, err := rig.Output(c.Clew("waste", "--json", "--by", by))
	if err != nil {
		return nil, err
	}
	var report waste.Report
	err = json.Unmarshal([]byte(text), &report)
	return slices.DeleteFunc(report.Rows, func(r waste.Row) bool { return !strings.EqualFold(r.Type, j.Type) }), err
}

// Advice returns what clew waste advises for the job, and all its settings.
func (j Job) Advice(c *rig.Cluster) (advice []waste.Advice, settings []waste.Setting, err error) {
	rows, err := j.Rows(c, waste.ByJob)
	if err != nil {
		return nil, nil, err
	}
	if len(rows) != 1 {
		return nil, nil, fmt.Errorf("clew waste has %d jobs of type %s: %+v", len(rows), j.Type, rows)
	}
	for _, a := range rows[0].Advice {
		settings = append(settings, a.Settings...)
	}
	return rows[0].Advice, settings, nil
}
