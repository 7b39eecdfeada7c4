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

// medianMs gives the median of some runs, after others that only warm up. Each of the two goes on for at least a period.
func medianMs(warmUps, runs int, period time.Duration, once func() (time.Duration, error)) (float64, error) {
	var times []time.Duration
	for _, least := range []int{warmUps, runs} {
		times = nil
		for start := time.Now(); len(times) < least || time.Since(start) < period; {
			elapsed, err := once()
			if err != nil {
				return 0, err
			}
			times = append(times, elapsed)
		}
	}
	return milliseconds(percentile(times, 50)), nil
}
