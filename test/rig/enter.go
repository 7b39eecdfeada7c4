//go:build linux

package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// The program runs three times over: outside, to fetch and build; as the namespaces' init; and to do its work.
const (
	stageVar   = "CLEW_RIG_STAGE"
	stageInit  = "init"
	stageWork  = "work"
	runDirVar  = "CLEW_RIG_DIR"
	moduleVar  = "CLEW_RIG_MODULE"
	binaryVar  = "CLEW_TEST_BINARY"
	namedHosts = 16
)

// A Need is something that must be in place before the network goes away.
type Need interface{ ensure() error }

// ClewBinary is the need for clew itself, built from this checkout unless CLEW_TEST_BINARY names a binary.
var ClewBinary Need = clewBinary{}

type clewBinary struct{}

func (clewBinary) ensure() error {
	if given := os.Getenv(binaryVar); given != "" {
		return runIn("", "cp", given, ClewPath())
	}
	cmd := exec.Command("go", "build", "-o", ClewPath(), "./cmd/clew")
	cmd.Dir = ModuleDir()
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	_, err := Output(cmd)
	return err
}

// ClewPath is the path of the clew binary.
func ClewPath() string { return filepath.Join(runDir(), "clew") }

// ModuleDir is the root of the checkout.
func ModuleDir() string { return os.Getenv(moduleVar) }

func runDir() string { return os.Getenv(runDirVar) }

// Enter meets the needs and runs the program again in namespaces of its own. It returns only in that second run, so
// call it before doing anything that must happen once.
func Enter(needs ...Need) {
	var run func() (int, error)
	switch os.Getenv(stageVar) {
	case stageWork:
		return
	case stageInit:
		run = runInit
	default:
		run = func() (int, error) { return runOutside(needs) }
	}
	// A parent-death signal follows the thread that started the child, and capabilities belong to a thread too.
	runtime.LockOSThread()
	status, err := run()
	if err != nil {
		fmt.Fprintln(os.Stderr, "rig:", err)
		status = 1
	}
	os.Exit(status)
}

func runOutside(needs []Need) (status int, err error) {
	unix.Umask(0o022)
	dir, err := os.MkdirTemp("", "clew-test-")
	if err != nil {
		return 0, err
	}
	defer func() {
		if status != 0 || os.Getenv("CLEW_TEST_KEEP") != "" {
			fmt.Fprintln(os.Stderr, "rig: logs and data are kept in", dir)
			return
		}
		err = errors.Join(err, removeTree(dir))
	}()
	if err := prepare(dir, needs); err != nil {
		return 0, err
	}
	cmd := rerun(stageInit)
	cmd.SysProcAttr = namespaces()
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("creating namespaces, which takes root or unprivileged user namespaces: %w", err)
	}
	forwardSignals(cmd.Process)
	_ = cmd.Wait() // The exit code says it all.
	return cmd.ProcessState.ExitCode(), nil
}

func prepare(dir string, needs []Need) error {
	module, err := Output(exec.Command("go", "list", "-m", "-f", "{{.Dir}}"))
	if err != nil {
		return err
	}
	err = errors.Join(os.Chmod(dir, 0o755), os.Setenv(runDirVar, dir), os.Setenv(moduleVar, strings.TrimSpace(module)))
	for _, need := range needs {
		err = errors.Join(err, need.ensure())
	}
	return err
}

// removeTree copes with the read-only directories that NodeManagers make.
func removeTree(dir string) error {
	return errors.Join(runIn("", "chmod", "-R", "u+w", dir), os.RemoveAll(dir))
}

func rerun(stage string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Args[0] = os.Args[0]
	cmd.Env = append(os.Environ(), stageVar+"="+stage)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd
}

func namespaces() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWNS}
	if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN, unix.CAP_SYS_ADMIN}
	}
	return attr
}

func forwardSignals(to *os.Process) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGQUIT, unix.SIGHUP)
	go func() {
		for s := range signals {
			_ = to.Signal(s) // It may have ended.
		}
	}()
}

// runInit is process 1. It reaps orphans, because a NodeManager takes a zombie for a running container.
func runInit() (int, error) {
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil {
		return 0, err
	}
	if err := errors.Join(mountPrivate(), raiseLoopback()); err != nil {
		return 0, fmt.Errorf("setting up the namespaces: %w", err)
	}
	if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0); err != nil {
		return 0, err
	}
	cmd := rerun(stageWork)
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	forwardSignals(cmd.Process)
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return 0, err
		}
		if pid == cmd.Process.Pid {
			return status.ExitStatus(), nil
		}
	}
}

// mountPrivate gives the namespace its own /proc, and a hosts file with a name and an address for each NodeManager.
func mountPrivate() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return err
	}
	self, err := os.Hostname()
	if err != nil {
		return err
	}
	hosts := "127.0.0.1 localhost " + self + "\n"
	for i := range namedHosts {
		hosts += fmt.Sprintf("127.0.1.%d %s\n", i+1, nodeHost(i))
	}
	file := filepath.Join(runDir(), "hosts")
	if err := os.WriteFile(file, []byte(hosts), 0o644); err != nil {
		return err
	}
	return unix.Mount(file, "/etc/hosts", "", unix.MS_BIND, "")
}

func nodeHost(index int) string { return fmt.Sprintf("node%d", index+1) }

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}
