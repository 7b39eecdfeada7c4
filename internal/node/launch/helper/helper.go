// Package helper is the process that stands between a NodeManager and one container.
//
// It starts the container under its user and cgroups, adopts its orphans, ends them all when it ends, and writes the
// exit code to the container's journal. It outlives the NodeManager, so a restarted one loses nothing.
//
// Any binary that imports this package can serve as the helper. Go initialises a package as soon as its imports are
// ready, so with as few as these the helper takes over before the rest of clew has spent time or memory on itself.
// Even package strings would put it behind dozens of others; a test watches for that.
package helper

import (
	"os"
	"os/signal"
	"path"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/clew-project/clew/internal/node/proctree"
)

// Name is the argv[0] that turns the binary into the helper.
const Name = "clew-container"

// JournalFD is the descriptor of the container's journal. The helper holds its lock for as long as it lives.
const JournalFD = 3

// ExitNotStarted is the exit code of a container whose process could not be started.
const ExitNotStarted = -1

// The helper's arguments are the container's id, for ps, and then these, each followed by its value.
const (
	ArgDir       = "-dir"        // the working directory
	ArgScript    = "-script"     // the file that bash runs
	ArgVariable  = "-variable"   // NAME=value, for the environment of bash
	ArgID        = "-id"         // repeated: the uid, the gid, then the groups
	ArgCgroupV1  = "-cgroup-v1"  // a directory; repeated for each controller
	ArgCgroupV2  = "-cgroup-v2"  // a directory
	ArgOOMScore  = "-oom-score"  // the container's oom_score_adj, if not the helper's
	ArgKillDelay = "-kill-delay" // from SIGTERM to SIGKILL
	ArgLifeline  = "-lifeline"   // true: end the container when standard input closes
)

const killRepeat = 10 * time.Millisecond

func init() {
	if len(os.Args) > 1 && os.Args[0] == Name {
		code := run(parse(os.Args[2:]))
		record(`"exit":` + strconv.Itoa(code) + totals())
		syscall.Exit(0)
	}
}

type settings struct {
	dir, script string
	environment []string
	user        *syscall.Credential
	cgroupsV1   []string
	cgroupV2    string
	oomScore    string
	killDelay   time.Duration
	lifeline    bool
}

func parse(args []string) (s settings) {
	var ids []uint32
	for ; len(args) >= 2; args = args[2:] {
		switch value := args[1]; args[0] {
		case ArgDir:
			s.dir = value
		case ArgScript:
			s.script = value
		case ArgVariable:
			s.environment = append(s.environment, value)
		case ArgID:
			id, err := strconv.ParseUint(value, 10, 32)
			if err != nil {
				panic(err)
			}
			ids = append(ids, uint32(id))
		case ArgCgroupV1:
			s.cgroupsV1 = append(s.cgroupsV1, value)
		case ArgCgroupV2:
			s.cgroupV2 = value
		case ArgOOMScore:
			s.oomScore = value
		case ArgKillDelay:
			s.killDelay, _ = time.ParseDuration(value)
		case ArgLifeline:
			s.lifeline = value == "true"
		}
	}
	if len(ids) > 0 {
		s.user = &syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[2:]}
	}
	return s
}

// record appends fields to the journal. Should that fail, the NodeManager reports the container as lost.
func record(fields string) { _, _ = syscall.Write(JournalFD, []byte("\n{"+fields+"}\n")) }

// totals returns the fields that say what the container's processes used, once all have been reaped.
func totals() string {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage)
	largestBytes := int64(usage.Maxrss) //nolint:unconvert // it has 32 bits on some machines
	if runtime.GOOS == "linux" {
		largestBytes <<= 10
	}
	cpu := time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	return `,"endedMs":` + strconv.FormatInt(time.Now().UnixMilli(), 10) +
		`,"cpuMs":` + strconv.FormatInt(cpu.Milliseconds(), 10) +
		`,"largestBytes":` + strconv.FormatInt(largestBytes, 10)
}

// lendScore gives this process an oom_score_adj for its next child to inherit, and returns how to undo that. So no
// process of the container, under whichever user, is ever without it.
func lendScore(score string) (undo func(), err error) {
	const file = "/proc/self/oom_score_adj"
	if score == "" {
		return func() {}, nil
	}
	own, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	return func() { _ = os.WriteFile(file, own, 0) }, os.WriteFile(file, []byte(score), 0)
}

// run returns the container's exit code once none of its processes is left.
func run(s settings) int {
	syscall.CloseOnExec(JournalFD)
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	if s.lifeline {
		var orphaned atomic.Bool
		defer func() {
			if orphaned.Load() {
				removeCgroups(s)
			}
		}()
		go func() {
			_, _ = os.Stdin.Read(make([]byte, 1))
			orphaned.Store(true)
			stop <- syscall.SIGTERM
		}()
	}
	pid, err := start(s)
	if err != nil {
		_, _ = os.Stderr.WriteString("cannot start the container: " + err.Error() + "\n")
		return ExitNotStarted
	}
	first, _ := proctree.Find(pid)
	record(`"helper":` + strconv.Itoa(os.Getpid()) + `,"pid":` + strconv.Itoa(pid) +
		`,"born":` + strconv.FormatInt(first.Born, 10) + `,"boot":"` + proctree.Boot() + `"`)

	exit, leftovers := make(chan int, 1), make(chan struct{})
	go reap(pid, exit, leftovers)
	select {
	case code := <-exit:
		_ = syscall.Kill(-pid, syscall.SIGKILL) // where orphans cannot be adopted, the group is all that can be found
		return code
	case <-leftovers:
	case <-stop:
	}
	signalAll(pid, syscall.SIGTERM)
	for delay := s.killDelay; ; delay = killRepeat {
		select {
		case code := <-exit:
			return code
		case <-time.After(delay):
			signalAll(pid, syscall.SIGKILL)
		}
	}
}

// removeCgroups does for a dead NodeManager what no successor will. The parent goes with the last container.
func removeCgroups(s settings) {
	for _, dir := range append(s.cgroupsV1, s.cgroupV2) {
		err := syscall.Rmdir(dir)
		for tries := 0; err == syscall.EBUSY && tries < 100; tries++ { // a reaped process takes a moment to leave
			time.Sleep(killRepeat)
			err = syscall.Rmdir(dir)
		}
		if err == nil {
			_ = syscall.Rmdir(path.Dir(dir))
		}
	}
}

func start(s settings) (pid int, err error) {
	null, err := syscall.Open(os.DevNull, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	undo, err := lendScore(s.oomScore)
	if err != nil {
		return 0, err
	}
	defer undo()
	attributes := &syscall.SysProcAttr{Setsid: true, Credential: s.user}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if len(s.cgroupsV1) > 0 {
			runtime.LockOSThread() // never unlocked: the thread joins the cgroups, and must end with this goroutine
		}
		if err = confine(s, attributes); err == nil {
			pid, err = syscall.ForkExec("/bin/bash", []string{"/bin/bash", s.script}, &syscall.ProcAttr{
				Dir: s.dir, Env: s.environment, Files: []uintptr{uintptr(null), 1, 2}, Sys: attributes,
			})
		}
	}()
	<-done
	return pid, err
}

// reap collects children until none is left, then sends the exit code of first.
// It closes leftovers if first ends before the others.
func reap(first int, exit chan<- int, leftovers chan<- struct{}) {
	code, options := 0, 0
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, options, nil); {
		case err == syscall.EINTR:
		case err != nil:
			exit <- code
			return
		case pid == first:
			first, code, options = -1, exitCode(status), syscall.WNOHANG
		case pid == 0:
			options = 0
			close(leftovers)
		}
	}
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// signalAll signals each of the container's processes once: its group, which no fork can outrun, then those that left it.
func signalAll(group int, sig syscall.Signal) {
	table, _ := proctree.Snapshot()
	_ = syscall.Kill(-group, sig)
	for _, process := range table.Descendants(os.Getpid()) {
		if its, err := syscall.Getpgid(process.PID); err == nil && its != group {
			_ = syscall.Kill(process.PID, sig)
		}
	}
}
