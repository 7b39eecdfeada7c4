package shell

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"github.com/clew-project/clew/client"
)

// maxFollowed bounds the tasks whose output is streamed at one time. The others' comes when a place is free.
const maxFollowed = 256

// output merges the logs of tasks into two streams, whole lines at a time.
type output struct {
	client  *client.Client
	options Options
	tasks   int
	broken  func(error) // called when a stream cannot be written

	followers sync.WaitGroup
	writeMu   sync.Mutex

	mu      sync.Mutex
	queue   []startedTask
	active  int
	missing error // the first failure to fetch a log
}

func newOutput(c *client.Client, options Options, tasks int, broken func(error)) *output {
	return &output{client: c, options: options, tasks: tasks, broken: broken}
}

// follow never blocks, so that a slow reader of the output cannot hold up the master's events.
func (o *output) follow(ctx context.Context, task startedTask) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.queue = append(o.queue, task); o.active == maxFollowed {
		return
	}
	o.active++
	o.followers.Go(func() {
		for task, ok := o.next(); ok; task, ok = o.next() {
			var both sync.WaitGroup
			both.Go(func() { o.copyLog(ctx, task, "stderr", o.options.Stderr) })
			o.copyLog(ctx, task, "stdout", o.options.Stdout)
			both.Wait()
		}
	})
}

func (o *output) next() (task startedTask, ok bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.queue) == 0 {
		o.active--
		return task, false
	}
	task, o.queue = o.queue[0], o.queue[1:]
	return task, true
}

// wait returns when all output is written, with an error if some could not be fetched.
func (o *output) wait() error {
	o.followers.Wait()
	return o.missing
}

func (o *output) copyLog(ctx context.Context, task startedTask, name string, w io.Writer) {
	lines := &lineWriter{eager: o.tasks == 1 && !o.options.Prefix, emit: func(text []byte) error { return o.write(w, task.Task, text) }}
	err := o.client.CopyLog(ctx, client.Log{Container: task.Container, NodeWeb: task.NodeWeb, Name: name}, true, lines)
	// A task that was never launched has no logs, and has been reported as failed.
	if err = errors.Join(err, lines.flush()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.missing == nil {
			o.missing = fmt.Errorf("%s of task %d: %w", name, task.Task, err)
		}
	}
}

func (o *output) write(w io.Writer, task int, text []byte) error {
	if o.options.Prefix {
		var prefixed []byte
		for line := range bytes.Lines(text) {
			prefixed = fmt.Appendf(prefixed, "[%d] %s\n", task, bytes.TrimSuffix(line, []byte("\n")))
		}
		text = prefixed
	}
	o.writeMu.Lock()
	defer o.writeMu.Unlock()
	_, err := w.Write(text)
	if err != nil {
		o.broken(err)
	}
	return err
}

// maxLineBytes is the longest line that is sure to be kept in one piece.
const maxLineBytes = 1 << 20

// lineWriter passes on whole lines, or if it is eager everything at once.
type lineWriter struct {
	emit  func([]byte) error
	eager bool
	held  []byte
}

func (l *lineWriter) Write(b []byte) (int, error) {
	end := bytes.LastIndexByte(b, '\n') + 1
	if l.eager || end == 0 && len(l.held)+len(b) > maxLineBytes {
		end = len(b)
	}
	if end > 0 {
		l.held = append(l.held, b[:end]...)
		if err := l.flush(); err != nil {
			return 0, err
		}
	}
	l.held = append(l.held, b[end:]...)
	return len(b), nil
}

func (l *lineWriter) flush() error {
	text := l.held
	if l.held = l.held[:0]; len(text) == 0 {
		return nil
	}
	return l.emit(text)
}

func eachEvent(lines []byte, handle func(event)) error {
	for line := range bytes.Lines(lines) {
		var e event
		if err := json.Unmarshal(line, &e); err != nil {
			return fmt.Errorf("reading the master's %s: %w", eventsLog, err)
		}
		handle(e)
	}
	return nil
}
