//go:build linux

package main

import (
	"cmp"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/test/rig"
)

// startUp measures each daemon's start.
func startUp(config rig.Config) ([]figure, error) {
	var rmTimes, nmTimes []time.Duration
	for range *repeats {
		c := rig.New(config)
		rmTime, err1 := timeToReady(c, c.RM, 0)
		nmTime, err2 := timeToReady(c, c.NMs[0].Daemon, 1)
		rmTimes, nmTimes = append(rmTimes, rmTime), append(nmTimes, nmTime)
		if err := errors.Join(err1, err2, c.Stop()); err != nil {
			return nil, err
		}
	}
	return []figure{
		{measure: "RM start to first reply, ms", value: milliseconds(percentile(rmTimes, 50))},
		{measure: "NM start to registered, ms", value: milliseconds(percentile(nmTimes, 50))},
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

// smallJob measures four tasks that do next to nothing.
func smallJob(config rig.Config) ([]figure, error) {
	return timeJob(config, false, func(c *rig.Cluster) *exec.Cmd {
		if config.RM == rig.Clew {
			return c.Clew("run", "-n", "4", "--memory", "128m", "--", "hostname")
		}
		return c.DistributedShell("-num_containers", "4", "-shell_command", "hostname")
	})
}

// A jobRun holds the client's wall time, and the moments of a job's life in milliseconds.
type jobRun struct {
	wall                                               time.Duration
	submitted, launched, registered, granted, finished int64
}

// timeJob gives the median one of a job's runs, and if asked the phases that add up to it.
func timeJob(config rig.Config, withPhases bool, job func(*rig.Cluster) *exec.Cmd) ([]figure, error) {
	return withCluster(config, func(c *rig.Cluster) ([]figure, error) { return timeJobOn(c, withPhases, job) })
}

func timeJobOn(c *rig.Cluster, withPhases bool, job func(*rig.Cluster) *exec.Cmd) (_ []figure, err error) {
	runs := make([]jobRun, *repeats)
	for i := range runs {
		if runs[i], err = watchJob(c, job(c), i); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(runs, func(a, b jobRun) int { return cmp.Compare(a.finished-a.submitted, b.finished-b.submitted) })
	r := runs[len(runs)/2]
	figures := []figure{
		{measure: jobTimeMeasure, value: float64(r.finished - r.submitted)},
		{measure: "client's wall time, ms", value: milliseconds(r.wall)},
	}
	if withPhases {
		figures = append(figures,
			figure{"submit to the master's launch, ms", float64(r.launched - r.submitted), neither},
			figure{"then until it registers, ms", float64(r.registered - r.launched), neither},
			figure{"then until a task has a container, ms", float64(r.granted - r.registered), neither},
			figure{"then until finished, ms", float64(r.finished - r.granted), neither})
	}
	return figures, nil
}

// watchEvery is the precision of the two moments that a report does not carry.
const watchEvery = 50 * time.Millisecond

// watchJob runs the cluster's job of that index to its end.
func watchJob(c *rig.Cluster, cmd *exec.Cmd, index int) (r jobRun, err error) {
	var client errgroup.Group
	var wall time.Duration
	var failed atomic.Bool
	client.Go(func() (err error) {
		wall, err = timeRun(cmd)
		failed.Store(err != nil)
		return err
	})
	for r.finished == 0 && err == nil && !failed.Load() {
		time.Sleep(watchEvery)
		var apps []*yarnpb.ApplicationReport
		if apps, err = c.Apps(); len(apps) > index {
			r.see(apps[index])
		}
	}
	err = errors.Join(err, client.Wait())
	r.wall = wall
	return r, err
}

func (r *jobRun) see(app *yarnpb.ApplicationReport) {
	nowMs := time.Now().UnixMilli()
	if app.GetYarnApplicationState() == yarnpb.YarnApplicationState_RUNNING {
		r.registered = cmp.Or(r.registered, nowMs)
	}
	if app.GetAppResource_Usage().GetNumUsedContainers() > 1 {
		r.granted = cmp.Or(r.granted, nowMs)
	}
	r.submitted, r.launched, r.finished = app.GetStartTime(), app.GetLaunchTime(), app.GetFinishTime()
}

func sparkJob(config rig.Config) ([]figure, error) { return timeJob(config, true, sumsJob(nil)) }

// sumsJob submits a small PySpark job, with settings laid over the rig's.
func sumsJob(settings rig.Props) func(*rig.Cluster) *exec.Cmd {
	script := rig.Share(filepath.Join(rig.ModuleDir(), "test", "bench", "testdata", "sums.py"))
	return func(c *rig.Cluster) *exec.Cmd { return c.SparkSubmit("cluster", settings, script) }
}

func mapReduceJob(config rig.Config) ([]figure, error) {
	config.Yarn = config.Yarn.With(rig.Props{"yarn.nodemanager.aux-services": shuffleService})
	return timeJob(config, true, func(c *rig.Cluster) *exec.Cmd { return c.MapReduceExample("pi", "4", "1000") })
}
