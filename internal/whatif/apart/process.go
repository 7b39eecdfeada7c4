package apart

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime/metrics"
	"slices"
	"sync/atomic"
	"time"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/whatif/replay"
	"github.com/clew-project/clew/internal/whatif/report"
)

// Taking over here makes every program that can start a replay able to be one.
func init() {
	if len(os.Args) == 1 && os.Args[0] == processName {
		_ = json.NewEncoder(os.Stdout).Encode(serve())
		os.Exit(0)
	}
}

// checkInterval is how often the process looks at its memory and tells of its progress.
const checkInterval = 100 * time.Millisecond

// serve returns the last message. If the daemon has been killed, the next message finds no reader, and that ends this.
func serve() message {
	input := bufio.NewReader(os.Stdin)
	var job Job
	line, err := input.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, &job)
	}
	if err != nil {
		return message{Error: "the replay cannot read its job: " + err.Error()}
	}
	var atMs atomic.Int64
	done := make(chan message, 1)
	go func() {
		outcome, err := compare(input, job, atMs.Store)
		if err != nil {
			done <- message{Error: err.Error()}
			return
		}
		done <- message{Outcome: outcome}
	}()
	ticks := time.Tick(checkInterval)
	for memoryMB() <= job.MaxMemoryMB {
		if err := json.NewEncoder(os.Stdout).Encode(message{AtMs: atMs.Load()}); err != nil {
			return message{Error: err.Error()}
		}
		select {
		case last := <-done:
			return last
		case <-ticks:
		}
	}
	return message{Error: fmt.Sprintf("the replay needs more than %s: choose a shorter period, or use clew replay",
		human.Memory(float64(job.MaxMemoryMB)))}
}

// memoryMB is what the Go runtime holds of the machine's memory.
func memoryMB() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64((samples[0].Value.Uint64() - samples[1].Value.Uint64()) >> 20)
}

func compare(input *bufio.Reader, job Job, progress func(atMs int64)) (*Outcome, error) {
	t, err := trace.Read("history", input)
	if err != nil {
		return nil, err
	}
	old, oldErr := t.Config.Load()
	next, nextErr := job.Next.Load()
	if err := errors.Join(oldErr, nextErr); err != nil {
		return nil, err
	}
	users, zone := replay.Users{}, human.LocalZone()
	options := replay.Options{Steps: replay.ChartSteps, Check: true, Progress: progress, Job: users.Add}
	if job.SLAs != nil {
		options.SLAs, err = sla.Parse("the SLA file", job.SLAs)
		if err != nil {
			return nil, err
		}
		zone = options.SLAs.Zone
	}
	t, err = replay.Link(t, old, options.SLAs, true)
	if err != nil {
		return nil, err
	}
	setups := []replay.Setup{{Name: "today", Queues: old}, {Name: "the proposal", Queues: next}}
	c, err := replay.Run(context.Background(), t, setups, options)
	if errors.Is(err, replay.ErrNoNodes) {
		return &Outcome{FromMs: t.FromMs, ToMs: t.ToMs, Document: &report.Document{}}, nil
	} else if err != nil {
		return nil, err
	}
	d := c.Document(zone)
	users.AddTo(d)
	outcome := &Outcome{
		Apps: c.Results[0].All.Apps, FromMs: t.FromMs, ToMs: t.ToMs, Poor: c.Accuracy.Poor(),
		Document: d, Page: d.HTML(),
	}
	d.Sections = slices.DeleteFunc(d.Sections, func(s *report.Section) bool { return s.Charts != nil })
	return outcome, nil
}
