package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/clew-project/clew/internal/node/journal"
	"github.com/clew-project/clew/internal/node/launch/helper"
)

// Exit codes that no process returned.
const (
	ExitNotStarted = helper.ExitNotStarted
	ExitLost       = -2 // the helper ended without recording one
)

const attachPoll = 5 * time.Millisecond

// ErrNeverStarted is Attach's answer for a container that had not got as far as a process.
var ErrNeverStarted = errors.New("the container was never started")

// Supervision says how the helper runs a prepared container.
type Supervision struct {
	Journal   string // an existing journal, to which the helper adds
	CgroupsV1 []string
	CgroupV2  string
	OOMScore  int // the oom_score_adj of its processes, or 0 for the NodeManager's
	KillDelay time.Duration
	Lifeline  *os.File // if set, the read end of a pipe whose closing ends the container
}

// Process is a container's helper, which is a child of this process or of an earlier NodeManager.
type Process struct {
	journal string
	helper  *os.Process // nil if it had ended before Attach
	child   bool
	// kept is the journal, open until Wait returns. The helper writes the exit code there even if it is removed.
	kept   *os.File
	totals Totals // set by Wait
}

// Totals are what a container's processes used. They are zero if its helper was killed, or was an older clew's.
type Totals struct {
	Ended        time.Time
	CPU          time.Duration
	LargestBytes int64 // the peak resident memory of the largest process, with the files that it had mapped
}

// progress is what the helper writes in the journal.
type progress struct {
	Helper int  `json:"helper"`
	PID    int  `json:"pid"`
	Exit   *int `json:"exit"`
	// Born and Boot tell the process PID from any other that has had that id.
	Born int64  `json:"born"`
	Boot string `json:"boot"`
	// These come with Exit.
	EndedMs      int64 `json:"endedMs"`
	CPUMs        int64 `json:"cpuMs"`
	LargestBytes int64 `json:"largestBytes"`
}

// Start runs the container that Prepare has laid out.
func Start(c *Container, s Supervision) (*Process, error) {
	files := []*os.File{s.Lifeline, nil, nil, helper.JournalFD: nil}
	defer func() {
		for _, file := range files[1:] {
			file.Close()
		}
	}()
	err := c.Account.Do(func() (err error) {
		if files[1], err = createLog(c, "prelaunch.out"); err == nil {
			files[2], err = createLog(c, PrelaunchErr)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if files[helper.JournalFD], err = lockJournal(s.Journal, os.O_WRONLY|os.O_APPEND, syscall.LOCK_EX); err != nil {
		return nil, err
	}
	self, err := executable()
	if err != nil {
		return nil, err
	}
	attributes := &os.ProcAttr{Dir: "/", Env: []string{"GOMAXPROCS=1"}, Files: files, Sys: &syscall.SysProcAttr{Setsid: true}}
	process, err := os.StartProcess(self, helperArgs(c, s), attributes)
	if err != nil {
		return nil, err
	}
	kept, _ := os.Open(s.Journal)
	return &Process{journal: s.Journal, helper: process, child: true, kept: kept}, nil
}

// Restart runs a container that has ended once more, in the same directories.
func Restart(c *Container, s Supervision) (*Process, error) {
	if err := journal.Append(s.Journal, progress{}); err != nil {
		return nil, err
	}
	return Start(c, s)
}

func createLog(c *Container, name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(c.LogDir, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o600)
}

// executable names this very program, even after an upgrade has replaced its file.
func executable() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	return os.Executable()
}

func helperArgs(c *Container, s Supervision) []string {
	args := []string{helper.Name, c.ID, helper.ArgDir, c.WorkDir, helper.ArgScript, scriptName, helper.ArgKillDelay, s.KillDelay.String()}
	args = append(args, helper.ArgVariable, markOf(s.Journal))
	if a := c.Account; a != nil {
		for _, id := range append([]uint32{a.UID, a.GID}, a.Groups...) {
			args = append(args, helper.ArgID, fmt.Sprint(id))
		}
	}
	for _, dir := range s.CgroupsV1 {
		args = append(args, helper.ArgCgroupV1, dir)
	}
	if s.CgroupV2 != "" {
		args = append(args, helper.ArgCgroupV2, s.CgroupV2)
	}
	if s.OOMScore != 0 {
		args = append(args, helper.ArgOOMScore, fmt.Sprint(s.OOMScore))
	}
	if s.Lifeline != nil {
		args = append(args, helper.ArgLifeline, "true")
	}
	return args
}

func lockJournal(path string, flags, how int) (*os.File, error) {
	file, err := os.OpenFile(path, flags, 0)
	if err != nil {
		return nil, err
	}
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		err = syscall.Flock(int(file.Fd()), how)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// Attach finds the container that an earlier NodeManager started, running or not.
func Attach(journalPath string) (*Process, error) {
	for p := (&Process{journal: journalPath}); ; time.Sleep(attachPoll) {
		// The lock, not the process id, says whether the helper lives: the id may have a new owner.
		lock, err := lockJournal(journalPath, os.O_RDONLY, syscall.LOCK_SH|syscall.LOCK_NB)
		alive := errors.Is(err, syscall.EWOULDBLOCK)
		if err != nil && !alive {
			return nil, err
		}
		lock.Close()
		switch state := p.progress(); {
		case alive && state.Helper > 0:
			p.kept, _ = os.Open(journalPath)
			p.helper, err = os.FindProcess(state.Helper)
			return p, err
		case alive: // it is about to write its id
		case state == progress{}:
			return nil, ErrNeverStarted
		default:
			return p, nil
		}
	}
}

func (p *Process) progress() (state progress) {
	err := journal.Read(p.journal, &state) // what cannot be read makes the container lost
	if errors.Is(err, fs.ErrNotExist) && p.kept != nil {
		_ = journal.ReadOpen(p.kept, &state)
	}
	return state
}

// Wait returns the container's exit code once all its processes have ended.
func (p *Process) Wait() int {
	defer p.kept.Close()
	if p.child {
		_, _ = p.helper.Wait()
	} else if lock, err := lockJournal(p.journal, os.O_RDONLY, syscall.LOCK_SH); err == nil {
		lock.Close()
	}
	state := p.progress()
	if state.EndedMs > 0 {
		p.totals = Totals{time.UnixMilli(state.EndedMs), time.Duration(state.CPUMs) * time.Millisecond, state.LargestBytes}
	}
	if state.Exit != nil {
		return *state.Exit
	}
	if p.helper != nil && state.PID > 0 { // the helper was killed just now, so the group's id is still the container's
		_ = syscall.Kill(-state.PID, syscall.SIGKILL)
	}
	killOrphans(p.journal, state)
	return ExitLost
}

// Totals is for after Wait.
func (p *Process) Totals() Totals { return p.totals }

// Stop sends SIGTERM to all the container's processes, and SIGKILL after the delay. It does not wait.
func (p *Process) Stop() {
	if p.helper != nil {
		_ = p.helper.Signal(syscall.SIGTERM)
		_ = p.helper.Signal(syscall.SIGCONT) // a container of the NodeManager's own user can have stopped it
	}
}

// Signal sends sig to the container's process group.
func (p *Process) Signal(sig syscall.Signal) error {
	state := p.progress()
	if p.helper == nil || state.PID <= 0 || state.Exit != nil {
		return errors.New("the container is not running")
	}
	return syscall.Kill(-state.PID, sig)
}

// HelperPID returns the process from which all the container's processes descend, or 0 if it is gone.
func (p *Process) HelperPID() int {
	if p.helper == nil {
		return 0
	}
	return p.helper.Pid
}
