//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"time"

	"github.com/clew-project/clew/test/rig"
)

// A taskJob is one `clew run`, which works the same on Hadoop.
type taskJob struct {
	name  string
	askMB int
	tasks []taskPlan
}

const (
	// meanUse is the share of what they ask for that the tasks of lend-slack use, over memory and time.
	meanUse = 0.54
	// wrapperMB is what a task at its full size leaves for its shell, and for the pages of programs, which Hadoop counts.
	wrapperMB = 48
)

// taskMix has Hadoop's default AM share, which admits the masters of all four jobs.
func taskMix(jobs func() []taskJob) mix {
	run := func(ctx context.Context, c *rig.Cluster, begin func()) (*tally, error) {
		return runTaskJobs(ctx, c, jobs(), begin)
	}
	return mix{nodeMB: 6144, amShare: "0.1", run: run}
}

func between(random *rand.Rand, least, most float64) float64 {
	return least + random.Float64()*(most-least)
}

// slackJobs has a job for each way in which tasks grow. Within a job, tasks differ in length, in level, and in the
// moment at which they grow. The levels are then scaled together, so that the mean is meanUse.
func slackJobs() []taskJob {
	shapes := []struct {
		name  string
		askMB int
		// level is a task's use at a fraction of its life, against its usual use. turn is its own moment.
		level func(at, turn float64) float64
	}{
		{"steady", 512, func(_, _ float64) float64 { return 1 }},
		{"ramp", 384, func(at, _ float64) float64 { return 0.6 + 0.8*at }},
		{"step", 768, func(at, turn float64) float64 { return within(at, turn, 1, 0.75, 1.25) }},
		{"burst", 256, func(at, turn float64) float64 { return within(at, turn, turn+0.15, 0.9, 1.5) }},
	}
	build := func(factor float64) (jobs []taskJob) {
		random := rand.New(rand.NewPCG(25, 54))
		for _, shape := range shapes {
			job := taskJob{name: shape.name, askMB: shape.askMB}
			for range scaled(30) {
				steps := int(between(random, 6, 11) * stepsASecond)
				usualMB := factor * between(random, 0.75, 1.25) * float64(shape.askMB)
				turn := between(random, 0.2, 0.8)
				var task taskPlan
				for step := range steps {
					started := min(float64(step+1)/(stepsASecond/2), 1) // it takes half a second to load its data
					mb := int(started * usualMB * shape.level(float64(step)/float64(steps), turn))
					task.MB = append(task.MB, min(mb, shape.askMB-wrapperMB))
				}
				job.tasks = append(job.tasks, task)
			}
			jobs = append(jobs, job)
		}
		return jobs
	}
	factor := meanUse
	for range 5 { // the cap at the full size keeps one step from being exact
		factor *= meanUse / usedShare(build(factor))
	}
	return build(factor)
}

func within(at, from, to, outside, inside float64) float64 {
	if at >= from && at <= to {
		return inside
	}
	return outside
}

func usedShare(jobs []taskJob) float64 {
	var used, asked int
	for _, job := range jobs {
		for _, task := range job.tasks {
			asked += job.askMB * len(task.MB)
			for _, mb := range task.MB {
				used += mb
			}
		}
	}
	return float64(used) / float64(asked)
}

// surgeJobs lure the node into lending: tasks use a fifth of what they ask for, until a beat that they all share.
// The first beat comes after the node has measured them and lent, and so long before they end that all of them have
// the time to reach their full size together.
func surgeJobs() (jobs []taskJob) {
	random := rand.New(rand.NewPCG(25, 100))
	for i, askMB := range []int{512, 384, 768, 512} {
		job := taskJob{name: "surge-" + string(rune('a'+i)), askMB: askMB}
		for range scaled(5) {
			task := taskPlan{FullMB: askMB - wrapperMB, BeatMs: 7000}
			for range int(between(random, 15, 18) * stepsASecond) {
				task.MB = append(task.MB, askMB/5)
			}
			job.tasks = append(job.tasks, task)
		}
		jobs = append(jobs, job)
	}
	return jobs
}

// computingJobs leave most of their memory idle too, so only the processors speak against lending.
func computingJobs() (jobs []taskJob) {
	random := rand.New(rand.NewPCG(25, 1))
	for i, askMB := range []int{512, 384, 768, 512} {
		job := taskJob{name: "compute-" + string(rune('a'+i)), askMB: askMB}
		for range scaled(10) {
			job.tasks = append(job.tasks, taskPlan{MB: []int{askMB / 5}, HashMB: int(between(random, 1200, 2400))})
		}
		jobs = append(jobs, job)
	}
	return jobs
}

// runTaskJobs submits the jobs in their order, without waiting for any. A task gets four tries, as in MapReduce.
func runTaskJobs(ctx context.Context, c *rig.Cluster, jobs []taskJob, begin func()) (*tally, error) {
	program, dir := rig.Share("/proc/self/exe"), rig.TempDir("tasks")
	defer os.Remove(program)
	errs, outputs := make([]error, len(jobs)), make([]bytes.Buffer, len(jobs))
	var clients sync.WaitGroup
	begin()
	startMs := time.Now().UnixMilli()
	for i, job := range jobs {
		plans, err := json.Marshal(jobPlan{StartMs: startMs, Tasks: job.tasks})
		if err != nil {
			return nil, err
		}
		jobDir := rig.WriteFiles(filepath.Join(dir, job.name), map[string]string{planFile: string(plans)})
		rig.GiveToUser(jobDir)
		cmd := c.Clew("run", "--name", job.name, "--tag", timedTag, "--retries", "3", "-n", fmt.Sprint(len(job.tasks)),
			"--memory", fmt.Sprintf("%dm", job.askMB), "--", program, taskCommand, jobDir)
		cmd.Stderr = &outputs[i]
		clients.Go(func() { errs[i] = runUntil(ctx, cmd) })
		rig.Poll(func() bool {
			apps, _ := c.Apps() // the client tells of a ResourceManager that does not answer
			return len(apps) > i || ctx.Err() != nil
		})
	}
	clients.Wait()
	t := &tally{}
	for i, job := range jobs {
		t.addJob(job.name, errs[i], outputs[i].String())
		if err := t.addRuns(filepath.Join(dir, job.name), job.askMB, outputs[i].String()); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// runUntil runs a client, and kills it if ctx ends first.
func runUntil(ctx context.Context, cmd *exec.Cmd) error {
	cmd.WaitDelay = time.Second
	if err := cmd.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
	return cmd.Wait()
}

func (t *tally) addJob(name string, err error, output string) {
	if err == nil {
		t.finished++
		return
	}
	t.failed++
	fmt.Fprintf(os.Stderr, "job %s failed: %v\n%s\n", name, err, output[max(len(output)-500, 0):])
}

var (
	lostTask   = regexp.MustCompile(`task \d+ (?:ended with status|exited with code) (-?\d+)`)
	lostMaster = regexp.MustCompile(`lost its master`)
)

// addRuns counts a job's work in MB-seconds asked for. A container is taken for evicted only if the job was told that
// it was preempted, and it was not last seen running as a regular one.
func (t *tally) addRuns(dir string, askMB int, output string) error {
	runs, err := readRuns(dir)
	var regularLost, preempted, others int
	for _, r := range runs {
		work := float64(askMB) * float64(r.RanMs) / 1000
		t.work += work
		if r.Done {
			continue
		}
		t.lostWork += work
		if !r.Extra {
			regularLost++
		}
	}
	for _, match := range lostTask.FindAllStringSubmatch(output, -1) {
		if match[1] == "-102" {
			preempted++
		} else {
			others++
		}
	}
	killed := max(others, regularLost)
	t.evicted += max(preempted+others-killed, 0)
	t.killed += killed + len(lostMaster.FindAllString(output, -1))
	return err
}
