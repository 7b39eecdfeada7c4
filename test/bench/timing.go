//go:build linux

package main

import (
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"time"

	"github.com/clew-project/clew/test/rig"
)

// percentile is by nearest rank.
func percentile(values []time.Duration, percent int) time.Duration {
	return slices.Sorted(slices.Values(values))[(len(values)*percent+99)/100-1]
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func timed(do func() error) (time.Duration, error) {
	start := time.Now()
	err := do()
	return time.Since(start), err
}

// timeRun times a command, whose output goes to a pipe and is thrown away.
func timeRun(cmd *exec.Cmd) (time.Duration, error) {
	var stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = struct{ io.Writer }{io.Discard}, &stderr
	elapsed, err := timed(cmd.Run)
	if err != nil {
		return 0, fmt.Errorf("%w: %s", err, rig.Tail(stderr.String()))
	}
	return elapsed, nil
}

// medianMs gives the median of some runs, after others that only warm up.
func medianMs(warmUps, runs int, once func() (time.Duration, error)) (float64, error) {
	times := make([]time.Duration, warmUps+runs)
	for i := range times {
		var err error
		if times[i], err = once(); err != nil {
			return 0, err
		}
	}
	return milliseconds(percentile(times[warmUps:], 50)), nil
}

// timesOver repeats something for a period, and at least a number of times.
func timesOver(period time.Duration, least int, do func() error) (times []time.Duration, err error) {
	for start := time.Now(); err == nil && (len(times) < least || time.Since(start) < period); {
		var elapsed time.Duration
		elapsed, err = timed(do)
		times = append(times, elapsed)
	}
	return times, err
}
