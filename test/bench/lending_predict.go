//go:build linux

package main

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/whatif/replay"
	"github.com/clew-project/clew/test/rig"
)

const predictedPrefix = "replay's "

// predict exports the trace of a run with lending off, and replays it with lending off and on. The gain is in the time
// from the first timed job's submission to the last one's end.
func predict(ctx context.Context, c *rig.Cluster) ([]figure, error) {
	path := filepath.Join(c.Dir, "off.trace")
	if _, err := rig.Output(c.Clew("trace", "export", "-o", path)); err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	t, err := trace.Read(path, file)
	if err != nil {
		return nil, err
	}
	without, err := t.Config.Load()
	if err != nil {
		return nil, err
	}
	with, err := replay.WithLending(without, scheduler.ReclaimOn)
	if err != nil {
		return nil, err
	}
	firstMs, lastMs := int64(math.MaxInt64), [2]int64{}
	options := replay.Options{Job: func(setup int, j *sla.Job) {
		if slices.Contains(j.Tags, timedTag) {
			firstMs, lastMs[setup] = min(firstMs, j.SubmitMs), max(lastMs[setup], j.SubmitMs+j.CompletionMs)
		}
	}}
	setups := []replay.Setup{{Name: "off", Queues: without}, {Name: "on", Queues: with}}
	comparison, err := replay.Run(ctx, t, setups, options)
	if err != nil {
		return nil, err
	}
	on := comparison.Results[1]
	switch {
	case on.Unmeasured():
		return nil, replay.ErrUnmeasured
	case on.All.Failed+comparison.Results[0].All.Failed > 0:
		return nil, errors.New("an application failed in the replay")
	}
	return []figure{
		{predictedPrefix + "gain over lending off", float64(lastMs[0]-firstMs) / float64(lastMs[1]-firstMs), neither},
		{predictedPrefix + "evictions", float64(on.Lending.Evictions), neither},
		{predictedPrefix + "work lost, %", 100 * on.Lending.Lost, neither},
	}, nil
}
