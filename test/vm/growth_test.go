//go:build interop

package vm_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/clew-project/clew/test/rig"
)

const (
	rmUnit, nmUnit = "clew-resourcemanager", "clew-nodemanager"

	// At their full size the tasks need a fifth more than the whole machine has.
	machineMB         = 1536
	jobs, tasksPerJob = 2, 4
)

// The packaged daemons lend. Then every task grows to its full size at once.
func TestSuddenGrowth(t *testing.T) {
	if !inGuest() {
		needMachine(t)
		runInMachine(t, machineMB, must(os.Executable()), t.Name())
		return
	}
	startDaemons(t)
	t.Run("after a restart of the NodeManager", func(t *testing.T) {
		s := startSurge(t)
		systemctl(t, "restart", nmUnit)
		awaitMetric(t, "clew_nm_extra_containers", func(count int) bool { return count == s.extras })
		s.grow()
		s.finish()
	})
	if t.Failed() { // its jobs may still fill the node
		return
	}
	t.Run("with the NodeManager frozen", func(t *testing.T) {
		s := startSurge(t)
		killsBefore := len(kernelKills(t))
		pid := must(strconv.Atoi(systemctl(t, "show", "--value", "-p", "MainPID", nmUnit)))
		rig.Check(t, unix.Kill(pid, unix.SIGSTOP))
		s.grow()
		rig.Check(t, unix.Kill(pid, unix.SIGCONT))
		s.finish()
		if len(kernelKills(t)) == killsBefore {
			t.Error("the kernel killed nothing, so it was not tried")
		}
	})
}

// startDaemons leaves the NodeManager the package's defaults, but for one: emulated processors are always busy.
func startDaemons(t *testing.T) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(rig.Run(t, exec.Command("journalctl", "-o", "cat", "-n", "150", "-u", "clew-*")))
		}
	})
	added := rig.Props{
		"clew.reclaim.mode": "on", "yarn.scheduler.minimum-allocation-mb": "128",
		"clew.nodemanager.reclaim.max-cpu-percent": "100",
	}
	_, properties, _ := strings.Cut(added.XML(), "<configuration>")
	packaged, _, _ := strings.Cut(string(must(os.ReadFile("/etc/clew/yarn-site.xml"))), "</configuration>")
	files := rig.CapacityFile(rig.Props{
		"root.queues": "default", "root.default.capacity": "100", "maximum-am-resource-percent": "0.5",
	})
	files["yarn-site.xml"] = packaged + properties
	rig.WriteFiles("/etc/clew", files)
	systemctl(t, "start", rmUnit, nmUnit)
	awaitMetric(t, `clew_nm_lending{state="lends"}`, func(is int) bool { return is == 1 })
	var cgroups unix.Statfs_t
	rig.Check(t, unix.Statfs("/sys/fs/cgroup", &cgroups))
	if cgroups.Type != unix.CGROUP2_SUPER_MAGIC {
		t.Fatal("the machine's cgroups are not of version 2")
	}
	t.Logf("Linux %s, %s; the node has %d MB", strings.TrimSpace(string(must(os.ReadFile("/proc/sys/kernel/osrelease")))),
		strings.Split(systemctl(t, "--version"), "\n")[0], metric(`clew_nm_capacity{resource="memory-mb"}`))
}

func systemctl(t *testing.T, args ...string) string {
	return strings.TrimSpace(rig.Run(t, exec.Command("systemctl", args...)))
}

// metric returns a series of the NodeManager's, or -1 if it does not answer.
func metric(series string) int {
	client := http.Client{Timeout: rig.Patience}
	response, err := client.Get("http://127.0.0.1:8042/metrics")
	if err != nil {
		return -1
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // what is cut short lacks the series
	_, rest, _ := strings.Cut(string(text), "\n"+series+" ")
	value := -1
	_, _ = fmt.Sscan(rest, &value)
	return value
}

// await looks seldom, to leave the emulated processors to the daemons.
func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	rig.Eventually(t, what, func() bool {
		time.Sleep(time.Second)
		return done()
	})
}

func awaitMetric(t *testing.T, series string, wanted func(int) bool) {
	t.Helper()
	await(t, series, func() bool { return wanted(metric(series)) })
}

var killedProcess = regexp.MustCompile(`Killed process .* oom_score_adj:(-?\d+)`)

// kernelKills returns each line of the kernel's log that tells of a kill, with the victim's score.
func kernelKills(t *testing.T) [][]string {
	return killedProcess.FindAllStringSubmatch(rig.Run(t, exec.Command("dmesg")), -1)
}

// surge is a round of jobs.
type surge struct {
	*testing.T
	dir             string
	growing, ending *os.File
	results         chan error
	extras          int
	evictedBefore   int
}

// startSurge returns once every task runs, and is still small. The jobs allow no task to fail.
func startSurge(t *testing.T) *surge {
	dir := must(os.MkdirTemp("", "surge"))
	rig.Check(t, os.Chmod(dir, 0o777))
	s := &surge{
		T: t, dir: dir, results: make(chan error, jobs), evictedBefore: metric("clew_nm_evictions_total"),
		growing: must(lock(dir+"/"+growGate, unix.LOCK_EX)), ending: must(lock(dir+"/"+endGate, unix.LOCK_EX)),
	}
	for range jobs {
		client := exec.Command("clew", "run", "--conf", "/etc/clew", "--retries", "0", "-n", fmt.Sprint(tasksPerJob),
			"--memory", fmt.Sprint(taskMB, "m"), "--", guestProgram, taskCommand, dir)
		go func() {
			_, err := rig.Output(client)
			s.results <- err
		}()
	}
	await(t, "every task to run", func() bool {
		if len(s.results) > 0 {
			t.Fatal("a job has ended early:", <-s.results)
		}
		regular, extra := readRuns(t, dir)
		if extra.started > s.extras {
			t.Logf("%d regular and %d extra containers run", regular.started, extra.started)
		}
		s.extras = extra.started
		return regular.started+extra.started >= jobs*tasksPerJob
	})
	return s
}

// grow returns once every regular container has its full size.
func (s *surge) grow() {
	rig.Check(s, s.growing.Close())
	await(s.T, "the regular containers to grow", func() bool {
		regular, _ := readRuns(s.T, s.dir)
		return regular.grown == regular.started
	})
}

func (s *surge) finish() {
	awaitMetric(s.T, "clew_nm_evictions_total", func(count int) bool { return count > s.evictedBefore })
	rig.Check(s, s.ending.Close())
	await(s.T, "the jobs to end", func() bool { return len(s.results) == jobs })
	for range jobs {
		rig.Check(s, <-s.results)
	}
	regular, extra := readRuns(s.T, s.dir)
	kills := kernelKills(s.T)
	s.Logf("runs in regular containers: %+v; in extra ones: %+v; evicted: %d; the kernel's kills since the boot: %d",
		regular, extra, metric("clew_nm_evictions_total")-s.evictedBefore, len(kills))
	if regular.done != regular.started || regular.done+extra.done < jobs*tasksPerJob {
		s.Error("a regular container has died, or a task has not run to its end")
	}
	for _, kill := range kills {
		if kill[1] != extraScore {
			s.Error("this was no extra container:", kill[0])
		}
	}
	for _, unit := range []string{rmUnit, nmUnit} {
		state := systemctl(s.T, "show", "-p", "NRestarts,ActiveState", unit)
		if !strings.Contains(state, "NRestarts=0") || !strings.Contains(state, "ActiveState=active") {
			s.Errorf("%s has died: %s", unit, state)
		}
	}
}
