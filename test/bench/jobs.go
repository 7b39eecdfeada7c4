//go:build linux

package main

import (
	"errors"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/clew-project/clew/test/rig"
)

// idle measures each daemon's start, and its memory once it has been left alone for the warm-up time.
func idle(config rig.Config) ([]figure, error) {
	var rmTimes, nmTimes []time.Duration
	var rm, nm rig.Usage
	for i := range *repeats {
		c := rig.New(config)
		rmTime, err1 := timeToReady(c, c.RM, 0)
		nmTime, err2 := timeToReady(c, c.NMs[0].Daemon, 1)
		rmTimes, nmTimes = append(rmTimes, rmTime), append(nmTimes, nmTime)
		var err3, err4 error
		if i == 0 {
			time.Sleep(*warmUpTime)
			rm, err3 = c.RM.Usage()
			nm, err4 = c.NMs[0].Usage()
		}
		if err := errors.Join(err1, err2, err3, err4, c.Stop()); err != nil {
			return nil, err
		}
	}
	return []figure{
		{measure: "RM start to first reply, ms", value: milliseconds(percentile(rmTimes, 50))},
		{measure: "NM start to registered, ms", value: milliseconds(percentile(nmTimes, 50))},
		{measure: "RM resident memory, MB", value: megabytes(rm.ResidentBytes)},
		{measure: "NM resident memory, MB", value: megabytes(nm.ResidentBytes)},
	}, nil
}

// timeToReady starts d and waits until the ResourceManager answers that it has that many nodes.
func timeToReady(c *rig.Cluster, d *rig.Daemon, nodes int) (time.Duration, error) {
	err := d.Start()
	if err == nil {
		err = c.AwaitNodes(nodes)
	}
	return time.Since(d.Started), err
}

// smallJob measures the client's wall time for four tasks that do next to nothing.
func smallJob(config rig.Config) ([]figure, error) {
	return timeJob(config, func(c *rig.Cluster) *exec.Cmd {
		if config.RM == rig.Clew {
			return c.Clew("run", "-n", "4", "--memory", "128m", "--", "hostname")
		}
		return c.DistributedShell("-num_containers", "4", "-shell_command", "hostname")
	})
}

// timeJob gives the medians of a job's runs, as its client and as the ResourceManager time them.
func timeJob(config rig.Config, job func(*rig.Cluster) *exec.Cmd) ([]figure, error) {
	return withCluster(config, func(c *rig.Cluster) ([]figure, error) {
		var walls, spans []time.Duration
		for range *repeats {
			cmd := job(c)
			start := time.Now()
			if _, err := rig.Output(cmd); err != nil {
				return nil, err
			}
			walls = append(walls, time.Since(start))
		}
		apps, err := c.Apps()
		if err != nil {
			return nil, err
		}
		for _, app := range apps {
			spans = append(spans, time.Duration(app.GetFinishTime()-app.GetStartTime())*time.Millisecond)
		}
		return []figure{
			{measure: "submit to finished, ms", value: milliseconds(percentile(spans, 50))},
			{measure: "client's wall time, ms", value: milliseconds(percentile(walls, 50))},
		}, nil
	})
}

func sparkJob(config rig.Config) ([]figure, error) {
	script := rig.Share(filepath.Join(rig.ModuleDir(), "test", "bench", "testdata", "sums.py"))
	return timeJob(config, func(c *rig.Cluster) *exec.Cmd { return c.SparkSubmit("cluster", nil, script) })
}

func mapReduceJob(config rig.Config) ([]figure, error) {
	config.Yarn = config.Yarn.With(rig.Props{"yarn.nodemanager.aux-services": shuffleService})
	return timeJob(config, func(c *rig.Cluster) *exec.Cmd { return c.MapReduceExample("pi", "4", "1000") })
}
