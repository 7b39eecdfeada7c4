//go:build linux

package rig

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// Patience is how long the rig waits for anything that should take seconds. It allows for a busy machine.
const Patience = 3 * time.Minute

const stopGrace = 15 * time.Second

// A Daemon is a process in the background, whose output goes to a log file. It can be started again after it ends.
type Daemon struct {
	Name    string
	LogPath string
	// Command is the model for each start; change it while the daemon is stopped.
	Command *exec.Cmd
	// Listens are the addresses that accept connections once the daemon is up.
	Listens []string
	// Started is when the process was last started.
	Started time.Time

	commands map[Impl]*exec.Cmd
	process  *os.Process
	ended    chan struct{}
	err      error
	killed   bool
}

// Start starts the daemon and waits until it listens.
func (d *Daemon) Start() error {
	if err := d.Launch(); err != nil {
		return err
	}
	return d.awaitListening()
}

// StartAs starts a stopped ResourceManager or NodeManager as another implementation, on the same configuration.
func (d *Daemon) StartAs(impl Impl) error {
	d.Command = d.commands[impl]
	return d.Start()
}

// Launch starts the daemon and does not wait.
func (d *Daemon) Launch() error {
	log, err := os.OpenFile(d.LogPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	model := d.Command
	cmd := &exec.Cmd{Path: model.Path, Args: model.Args, Env: model.Env, Dir: model.Dir, SysProcAttr: model.SysProcAttr, Stdout: log, Stderr: log}
	d.Started = time.Now()
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting %s: %w", d.Name, err)
	}
	d.process, d.ended, d.killed = cmd.Process, make(chan struct{}), false
	go func() {
		d.err = cmd.Wait()
		close(d.ended)
	}()
	return nil
}

func (d *Daemon) awaitListening() error {
	return d.Await("listen", func() bool { return !slices.ContainsFunc(d.Listens, refuses) })
}

func refuses(address string) bool {
	conn, err := net.Dial("tcp", address)
	if err == nil {
		conn.Close()
	}
	return err != nil
}

// Await waits for the daemon to do what done checks. It gives up when the daemon ends, or after [Patience].
func (d *Daemon) Await(what string, done func() bool) error {
	met := false
	Poll(func() bool {
		running := d.Running()
		met = done()
		return met || !running
	})
	if !met {
		return fmt.Errorf("%s did not %s (running: %v); %s ends:\n%s", d.Name, what, d.Running(), d.LogPath, Tail(d.Log()))
	}
	return nil
}

// Poll reports whether done became true within [Patience]. It looks often at first, so that it can time short waits.
func Poll(done func() bool) bool {
	for start := time.Now(); time.Since(start) < Patience; {
		if done() {
			return true
		}
		time.Sleep(min(time.Millisecond+time.Since(start)/50, 200*time.Millisecond))
	}
	return false
}

// Running reports whether the process has been started and has not ended.
func (d *Daemon) Running() bool {
	select {
	case <-d.ended:
		return false
	default:
		return d.process != nil
	}
}

func (d *Daemon) crashed() bool { return d.process != nil && !d.killed && !d.Running() && d.err != nil }

// Wait waits for the process to end by itself, and returns an error unless its exit code is 0.
func (d *Daemon) Wait() error {
	if err := d.Await("end", func() bool { return !d.Running() }); err != nil {
		return err
	}
	if d.err != nil {
		return fmt.Errorf("%s: %w; %s ends:\n%s", d.Name, d.err, d.LogPath, Tail(d.Log()))
	}
	return nil
}

// Stop sends SIGTERM and waits. A daemon that lingers is killed, and that is an error.
func (d *Daemon) Stop() error {
	if !d.Running() {
		return nil
	}
	d.killed = true
	_ = d.process.Signal(syscall.SIGTERM) // It may have just ended.
	select {
	case <-d.ended:
		return nil
	case <-time.After(stopGrace):
		d.Kill()
		return errors.New(d.Name + " outlived SIGTERM by " + stopGrace.String())
	}
}

// Kill sends SIGKILL to the daemon alone, and waits. Its containers live on.
func (d *Daemon) Kill() {
	if d.Running() {
		d.killed = true
		_ = d.process.Kill() // It may have just ended.
		<-d.ended
	}
}

// PID is the id of the process within the run's namespace.
func (d *Daemon) PID() int { return d.process.Pid }

// Log returns all that the daemon has written.
func (d *Daemon) Log() string {
	text, _ := os.ReadFile(d.LogPath) // There is none before the first start.
	return string(text)
}

// Usage is what a process has consumed.
type Usage struct {
	CPU           time.Duration // user and system, since its start
	ResidentBytes int
	// AnonymousBytes is the part of it that is the process's own. The rest is pages of files, its program's above all.
	AnonymousBytes int
}

// Usage returns what the daemon's own process has consumed.
func (d *Daemon) Usage() (Usage, error) { return ProcessUsage(d.PID()) }

// ProcessUsage returns what a process has consumed, its children apart.
func ProcessUsage(pid int) (Usage, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return Usage{}, err
	}
	stat, err1 := proc.Stat()
	status, err2 := proc.NewStatus()
	return Usage{time.Duration(stat.CPUTime() * float64(time.Second)), stat.ResidentMemory(), int(status.RssAnon)}, errors.Join(err1, err2)
}
