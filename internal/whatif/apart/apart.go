// Package apart replays a change to the queues in a process of its own, for a daemon that must go on scheduling.
// That process is the same binary, at the lowest priority. Its garbage is never the daemon's to collect, and if it
// outgrows its memory it ends alone.
package apart

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/whatif/report"
)

// processName is the argv[0] that turns the binary into the replay.
const processName = "clew-whatif"

// Job is what to replay, beside the trace. The trace's own configuration is the one before the change.
type Job struct {
	Next *trace.Config
	// SLAs is the text of an SLA file, if there is one.
	SLAs []byte
	// The replay fails if the trace has more applications, or if it takes more memory.
	MaxApps     int
	MaxMemoryMB int64
}

// Outcome is a finished replay.
type Outcome struct {
	// Apps counts the applications submitted from FromMs until ToMs.
	Apps   int64 `json:"apps"`
	FromMs int64 `json:"fromMs"`
	ToMs   int64 `json:"toMs"`
	// Poor says that the replay of the configuration in force is too far from what happened.
	Poor bool `json:"poor"`
	// Document is the report without its charts, and Page the whole as HTML.
	Document *report.Document `json:"document"`
	Page     []byte           `json:"page,omitempty"`
}

// message is one line of the process's output. The last has the Outcome or the Error.
type message struct {
	AtMs    int64
	Outcome *Outcome
	Error   string
}

// maxOutputBytes bounds what the daemon reads, and so what it keeps of a report.
const maxOutputBytes = 64 << 20

// Replay plays a trace under its own configuration and the job's, and tells progress what share has been played.
// When it returns, the process has ended and the trace is no longer being read.
func Replay(ctx context.Context, t trace.Trace, job Job, progress func(share float64)) (*Outcome, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	cmd := command(ctx)
	// A quarter of the cores, and a collector that works harder before the limit is reached.
	cmd.Env = append(os.Environ(),
		fmt.Sprint("GOMAXPROCS=", min(max(runtime.GOMAXPROCS(0)/4, 1), 2)),
		fmt.Sprintf("GOMEMLIMIT=%dKiB", job.MaxMemoryMB*1024*3/4))
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("cannot start the replay: %w", err)
	}
	if err := giveWay(cmd.Process.Pid); err != nil {
		cancel(fmt.Errorf("cannot lower the replay's priority: %w", err))
	}
	fed := make(chan struct{})
	go func() {
		defer close(fed)
		defer input.Close()
		feed(input, t, job, cancel)
	}()
	last := follow(output, func(atMs int64) {
		progress(min(max(float64(atMs-t.FromMs)/float64(max(t.ToMs-t.FromMs, 1)), 0), 1))
	})
	cause := context.Cause(ctx)
	cancel(nil)
	exit := cmd.Wait()
	<-fed
	switch {
	case cause != nil:
		return nil, cause
	case last.Error != "":
		return nil, errors.New(last.Error)
	case last.Outcome == nil:
		return nil, fmt.Errorf("the replay ended with no report of at most %d MB: %w %.300s",
			maxOutputBytes>>20, exit, &stderr)
	}
	return last.Outcome, nil
}

// feed writes the job and the trace. The pipe holds it to the replay's pace, so history is never read ahead.
// A write fails only if the process has ended, and then that has its own reason.
func feed(input io.Writer, t trace.Trace, job Job, fail func(error)) {
	records, apps := t.Records, 0
	t.Records = func(yield func(trace.Record, error) bool) {
		for r, err := range records {
			if r.App != nil {
				apps++
			}
			if apps > job.MaxApps {
				err = fmt.Errorf("the period has more than %s: choose a shorter one, or use clew replay",
					human.Counted(int64(job.MaxApps), "application"))
			}
			if err != nil {
				fail(err)
			}
			if !yield(r, err) {
				return
			}
		}
	}
	buffered := bufio.NewWriter(input)
	_ = json.NewEncoder(buffered).Encode(job)
	_, _ = trace.Write(buffered, t)
	_ = buffered.Flush()
}

// follow reads the process's output up to its last message, which is empty if the output breaks off.
func follow(output io.Reader, progress func(atMs int64)) message {
	decoder := json.NewDecoder(io.LimitReader(output, maxOutputBytes))
	for {
		var m message
		if err := decoder.Decode(&m); err != nil {
			return message{}
		}
		if m.Outcome != nil || m.Error != "" {
			return m
		}
		progress(m.AtMs)
	}
}
