package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/clew-project/clew/client"
)

// MasterCommand is the subcommand of clew that must call RunMaster.
const MasterCommand = "shell-master"

// findMaster runs the master with the node's own clew, or else the one on its PATH, or else the submitter's.
const findMaster = `for clew in "$CLEW_BINARY" "$(command -v clew)" "$1"; do [ -x "$clew" ] && exec "$clew" ` + MasterCommand + `; done
echo "this node has no clew on its PATH or at $1: install it there, or use clew run --unmanaged" >&2; exit 127`

var masterSize = client.Resource{MemoryMB: 128, VCores: 1}

// Options say where a job runs and where its output goes.
type Options struct {
	// Application gives the name, queue, priority, tags and label. If it is Unmanaged, the master runs in this process.
	Application    client.Submission
	Stdout, Stderr io.Writer
	// Prefix puts the task's index before each line.
	Prefix bool
	// Notify is told of problems and waits, and Progress, if set, of the application's id and of tasks done.
	Notify, Progress func(message string)
}

// ErrOutputClosed says that the job was killed because its output could no longer be written.
var ErrOutputClosed = errors.New("cannot write the job's output")

// Run runs a job, shows its output, and returns its exit code: 0, or that of the first task to fail for good.
// The error says why the code is not 0. If ctx ends, Run kills the application.
func Run(ctx context.Context, c *client.Client, job *Job, options Options) (exitCode int, err error) {
	if err := job.Check(); err != nil {
		return 1, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r := &run{client: c, job: job, options: options}
	r.output = newOutput(c, options, job.Tasks, func(err error) { cancel(fmt.Errorf("%w: %w", ErrOutputClosed, err)) })
	var app client.App
	if r.id, err = c.Submit(ctx, submission(job, options.Application)); err == nil {
		r.progress("submitted %v", r.id)
		app, err = r.attend(ctx)
	}
	if err != nil {
		cancel(err)
	}
	missing := r.output.wait()
	if err := context.Cause(ctx); err != nil {
		return 1, r.abandon(ctx, err)
	}
	return r.verdict(app, missing)
}

func submission(job *Job, s client.Submission) client.Submission {
	self, _ := os.Executable()
	s.Name, s.Type = cmp.Or(s.Name, fmt.Sprintf("%.60s", strings.Join(job.Launch.Command, " "))), "clew-run"
	s.Master = client.Launch{Command: []string{"sh", "-c", findMaster, "sh", self}, Env: map[string]string{jobVariable: job.encode()}}
	// A second master would run the finished tasks again, which the user has not agreed to.
	s.MasterSize, s.MaxAttempts = masterSize, 1
	return s
}

// run is a submitted job.
type run struct {
	client  *client.Client
	job     *Job
	options Options
	output  *output
	id      client.AppID

	exitCode  *int  // from the master's last event
	eventsErr error // why that may be missing
}

func (r *run) progress(format string, args ...any) {
	if r.options.Progress != nil {
		r.options.Progress(fmt.Sprintf(format, args...))
	}
}

// attend follows each run of the master, and returns the application's last report.
func (r *run) attend(ctx context.Context) (client.App, error) {
	narrating, stop := context.WithCancel(ctx)
	narrated := make(chan struct{})
	go func() { r.narrate(narrating); close(narrated) }()
	defer func() { stop(); <-narrated }()
	if r.options.Application.Unmanaged {
		return r.attendUnmanaged(ctx)
	}
	for followed := (client.Log{}); ; {
		app, log, err := r.nextMaster(ctx, followed)
		if err != nil || log == followed {
			return app, err
		}
		if followed != (client.Log{}) {
			r.options.Notify("the job's master was lost, and a new one runs all tasks again")
		}
		followed = log
		r.eventsErr = r.readEvents(ctx, func(w io.Writer) error { return r.client.CopyLog(ctx, log, true, w) })
		if r.eventsErr != nil && ctx.Err() == nil {
			r.options.Notify("cannot follow the job's output: " + r.eventsErr.Error())
		}
	}
}

// nextMaster waits for a master other than the one that was followed, or for the application's end.
func (r *run) nextMaster(ctx context.Context, followed client.Log) (app client.App, _ client.Log, err error) {
	for app, err = range r.client.Watch(ctx, r.id) {
		if log, ok := app.MasterLog(eventsLog); ok && log.Container != followed.Container {
			return app, log, nil
		}
	}
	return app, followed, err
}

func (r *run) attendUnmanaged(ctx context.Context) (client.App, error) {
	link, err := r.client.RegisterUnmanaged(ctx, r.id, client.Registration{})
	if err == nil {
		err = r.readEvents(ctx, func(w io.Writer) error { return runTasks(ctx, link, r.job, w) })
	}
	if err != nil && !errors.Is(err, client.ErrAttemptOver) {
		return client.App{}, err
	}
	return r.client.Wait(ctx, r.id)
}

// readEvents acts on the events that produce writes.
func (r *run) readEvents(ctx context.Context, produce func(io.Writer) error) error {
	r.exitCode = nil
	return produce(&lineWriter{emit: func(lines []byte) error {
		return eachEvent(lines, func(e event) {
			switch {
			case e.Started != nil:
				r.output.follow(ctx, *e.Started)
			case e.Problem != "":
				r.options.Notify(e.Problem)
			case e.ExitCode != nil:
				r.exitCode = e.ExitCode
			}
		})
	}})
}

// A job that is still going after quietTime gets a word about its state, and then one every narrateInterval if that changed.
const (
	quietTime       = 3 * time.Second
	narrateInterval = 10 * time.Second
)

func (r *run) narrate(ctx context.Context) {
	var said client.App
	for pause := quietTime; ; pause = narrateInterval {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		app, err := r.client.App(ctx, r.id)
		if err != nil || app.State.Over() {
			return
		}
		// A job with more tasks than room always has some that wait, which is no news while others finish.
		if app.Progress != said.Progress {
			r.progress("%.0f of %d tasks done", app.Progress*float32(r.job.Tasks), r.job.Tasks)
			said.Progress = app.Progress
		} else if app.Diagnostics != said.Diagnostics && app.Diagnostics != "" {
			r.options.Notify(fmt.Sprintf("%v is %s: %s", r.id, app.State, app.Diagnostics))
			said.Diagnostics = app.Diagnostics
		}
	}
}

// abandon kills the application, so that nothing runs on unwatched, and returns the cause.
func (r *run) abandon(ctx context.Context, cause error) error {
	if r.id == (client.AppID{}) {
		return cause
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if err := r.client.Kill(ctx, r.id, "clew run: "+cause.Error()); err != nil && !errors.Is(err, client.ErrAppNotFound) {
		r.options.Notify(fmt.Sprintf("%v may still be running, as it could not be killed: %v", r.id, err))
	} else {
		r.progress("killed %v", r.id)
	}
	return cause
}

func (r *run) verdict(app client.App, missingOutput error) (int, error) {
	switch {
	case app.State != client.StateFinished:
		return 1, fmt.Errorf("%v is %s: %s", r.id, app.State, app.Diagnostics)
	case app.FinalStatus != client.Succeeded && r.exitCode != nil && *r.exitCode != 0:
		return *r.exitCode, errors.New(app.Diagnostics)
	case app.FinalStatus != client.Succeeded:
		return 1, errors.New(app.Diagnostics)
	case r.exitCode == nil:
		missingOutput = cmp.Or(r.eventsErr, errors.New("the master's list of tasks is incomplete"))
	}
	if missingOutput != nil {
		return 1, fmt.Errorf("every task succeeded, but some output is missing (try `clew logs %v`): %w", r.id, missingOutput)
	}
	return 0, nil
}
