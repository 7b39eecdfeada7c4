//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/clew-project/clew/internal/record/waste"
	"github.com/clew-project/clew/test/rig"
	"github.com/clew-project/clew/test/rightsize"
)

func advisedSides() map[side]rig.Config { return map[side]rig.Config{clewSide: rightsize.Config()} }

func advisedSpark(config rig.Config) ([]figure, error) {
	return timeAdvised(config, rightsize.Spark("cluster"))
}

func advisedMapReduce(config rig.Config) ([]figure, error) {
	return timeAdvised(config, rightsize.MapReduce())
}

// timeAdvised takes the advice from two runs, and then runs the job with and without it in turn.
func timeAdvised(config rig.Config, job rightsize.Job) ([]figure, error) {
	return withCluster(config, func(c *rig.Cluster) ([]figure, error) {
		runs := 0
		timeOnce := func(settings []waste.Setting) (time.Duration, error) {
			r, err := watchJob(c, job.Command(c, runs, settings), runs)
			runs++
			return time.Duration(r.finished-r.submitted) * time.Millisecond, err
		}
		for range 2 {
			if _, err := timeOnce(nil); err != nil {
				return nil, err
			}
		}
		advice, settings, err := job.Advice(c)
		if err != nil || len(settings) == 0 {
			return nil, errors.Join(err, fmt.Errorf("there is no advice: %+v", advice))
		}
		fmt.Fprintln(os.Stderr, "advised:", settings)
		var before, after []time.Duration
		for range *repeats {
			plain, plainErr := timeOnce(nil)
			advised, advisedErr := timeOnce(settings)
			if err := errors.Join(plainErr, advisedErr); err != nil {
				return nil, err
			}
			before, after = append(before, plain), append(after, advised)
		}
		beforeMs, afterMs := milliseconds(percentile(before, 50)), milliseconds(percentile(after, 50))
		return []figure{
			{"submit to finished at the default sizes, ms", beforeMs, neither},
			{"at the advised sizes, ms", afterMs, neither},
			{"advised against default, %", 100 * afterMs / beforeMs, neither},
		}, nil
	})
}
