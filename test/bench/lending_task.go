//go:build linux

package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/clew-project/clew/test/rig"
)

// The benchmark's own program is also the task that its jobs run, with this as its first argument.
const taskCommand = "task"

const (
	planFile     = "plan.json"
	stepsASecond = 10
	megabyte     = 1 << 20
)

type jobPlan struct {
	// StartMs is what the beats count from.
	StartMs int64
	Tasks   []taskPlan
}

// A taskPlan says what a task does. Between steps it sleeps, as one that waits for a disk or a network does.
type taskPlan struct {
	// MB is the memory that its process holds at each step.
	MB []int
	// From the first beat in its life it holds FullMB instead.
	FullMB int
	BeatMs int64
	// HashMB is how much it hashes after its steps.
	HashMB int
}

// A taskRun is what one run of a task last wrote of itself.
type taskRun struct {
	RanMs int64
	// Extra says that the kernel would have killed it before others.
	Extra, Done bool
}

// task is a run under way.
type task struct {
	began  time.Time
	record *os.File
	memory []byte
	held   int
	ownMB  int
	// plainScore is the OOM score adjustment of a regular container: that of the benchmark, which all inherit.
	plainScore string
}

func runTask(dir string) error {
	t := &task{began: time.Now()}
	text, err := os.ReadFile(filepath.Join(dir, planFile))
	if err != nil {
		return err
	}
	var job jobPlan
	if err := json.Unmarshal(text, &job); err != nil {
		return err
	}
	index, err := strconv.Atoi(os.Getenv("CLEW_TASK_INDEX"))
	if err != nil {
		return err
	}
	plan := &job.Tasks[index]
	if err := t.prepare(dir, max(slices.Max(plan.MB), plan.FullMB)); err != nil {
		return err
	}
	if err := t.takeSteps(plan, job.StartMs); err != nil {
		return err
	}
	for i := range plan.HashMB {
		at := i * megabyte % t.held
		sum := sha256.Sum256(t.memory[at : at+megabyte])
		copy(t.memory[at:], sum[:])
		if i%64 == 0 {
			err = errors.Join(err, t.note(false))
		}
	}
	return errors.Join(err, t.note(true))
}

func (t *task) prepare(dir string, mostMB int) (err error) {
	t.record, err = os.CreateTemp(dir, "*.run")
	if err != nil {
		return err
	}
	own, err := rig.ProcessUsage(os.Getpid())
	if err != nil {
		return err
	}
	t.ownMB, t.plainScore = own.AnonymousBytes/megabyte, oomScore("1")
	t.memory, err = unix.Mmap(-1, 0, mostMB*megabyte, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return err
	}
	// Huge pages make growth several times as fast, and keep page faults from being the workload.
	_ = unix.Madvise(t.memory, unix.MADV_HUGEPAGE)
	return t.note(false)
}

func (t *task) takeSteps(plan *taskPlan, startMs int64) error {
	var beat time.Time
	if plan.BeatMs > 0 {
		beats := (t.began.UnixMilli()-startMs)/plan.BeatMs + 1
		beat = time.UnixMilli(startMs + beats*plan.BeatMs)
	}
	for step, mb := range plan.MB {
		next := t.began.Add(time.Duration(step+1) * time.Second / stepsASecond)
		if plan.BeatMs > 0 && beat.Before(next) {
			time.Sleep(time.Until(beat))
			mb = plan.FullMB
		}
		if err := errors.Join(t.hold(mb), t.note(false)); err != nil {
			return err
		}
		time.Sleep(time.Until(next))
	}
	return nil
}

// hold brings the process's own memory to so many MB, to the nearest huge page.
func (t *task) hold(mb int) error {
	wanted, had := max(mb-t.ownMB+1, 2)/2*2*megabyte, t.held
	wanted = min(wanted, len(t.memory))
	t.held = wanted
	if wanted < had {
		return unix.Madvise(t.memory[wanted:had], unix.MADV_DONTNEED)
	}
	for at := had; at < wanted; at += os.Getpagesize() {
		t.memory[at] = 1
	}
	return nil
}

func oomScore(pid string) string {
	text, _ := os.ReadFile("/proc/" + pid + "/oom_score_adj") // every Linux has it
	return string(text)
}

func (t *task) note(done bool) error {
	run := taskRun{RanMs: time.Since(t.began).Milliseconds(), Extra: oomScore("self") != t.plainScore, Done: done}
	data, err := binary.Append(nil, binary.LittleEndian, run)
	if err != nil {
		return err
	}
	_, err = t.record.WriteAt(data, 0)
	return err
}

func readRuns(dir string) (runs []taskRun, err error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.run"))
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if len(data) == 0 { // it was killed before it began
			continue
		}
		var run taskRun
		if err := binary.Read(bytes.NewReader(data), binary.LittleEndian, &run); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		runs = append(runs, run)
	}
	return runs, nil
}
