package shell

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clew-project/clew/client"
)

// maxLosses ends a task whose containers keep being lost or failing to start. Preemption has no limit.
const maxLosses = 10

// tally is how far a job's tasks have come. The master keeps one to decide by, and the submitter keeps another from
// the master's events, so that it can hand the rest of the job to a new master.
type tally struct {
	tasks   []task
	retries int
	fresh   int // the first of the tasks at the end that have never run
	ended   int
	failures
}

type task struct {
	Runs, Failures, Losses int32
	done                   bool // it has succeeded, or failed for good
}

// failures sums up the tasks that have failed for good.
type failures struct {
	Failed   int
	First    string
	ExitCode int
}

func newTally(job *Job) *tally { return &tally{tasks: make([]task, job.Tasks), retries: job.Retries} }

func (t *tally) left() int { return len(t.tasks) - t.ended }

// begin counts a run of a task, and returns its number.
func (t *tally) begin(index int) int {
	t.fresh = max(t.fresh, index+1)
	t.tasks[index].Runs++
	return int(t.tasks[index].Runs)
}

// end counts the end of a run, and returns what to tell the user now. The first failure is kept for the result.
func (t *tally) end(e endedTask) (problem string) {
	task := &t.tasks[e.Task]
	switch {
	case task.done:
		return ""
	case e.Status != 0 && task.mayRetry(e.Status, t.retries):
		return strings.TrimRight(e.describe(), ". \n") + "; running it again"
	}
	task.done = true
	t.ended++
	if e.Status == 0 {
		return ""
	}
	t.Failed++
	if t.Failed > 1 {
		return e.describe()
	}
	t.First, t.ExitCode = e.describe(), exitCodeOf(e.Status)
	return ""
}

// result is the job's, once no task is left.
func (t *tally) result() (exitCode int, failure error) {
	if t.Failed == 0 {
		return 0, nil
	}
	return t.ExitCode, fmt.Errorf("%d of %d tasks failed; the first: %s", t.Failed, len(t.tasks), t.First)
}

func (t *task) mayRetry(status int32, retries int) bool {
	switch {
	case status == client.ExitPreempted:
		return true
	case client.Completion{ExitStatus: status}.Lost():
		t.Losses++
		return t.Losses < maxLosses
	}
	t.Failures++
	return int(t.Failures) <= retries
}

func (e endedTask) describe() string {
	if e.Status > 0 {
		return fmt.Sprintf("task %d exited with code %d", e.Task, e.Status)
	}
	return fmt.Sprintf("task %d ended with status %d: %.500s", e.Task, e.Status, e.Why)
}

func exitCodeOf(status int32) int {
	switch {
	case status == client.ExitOutOfMemory:
		return 137 // as when the kernel kills for memory
	case status < 0 || status > 255:
		return 1
	}
	return int(status)
}

// checkpoint is a tally in brief. Tasks start in order, so it grows with those that ran at once, and not with the job.
type checkpoint struct {
	Fresh  int
	Undone map[int]task // those before Fresh
	failures
}

func (t *tally) checkpoint() *checkpoint {
	c := &checkpoint{t.fresh, map[int]task{}, t.failures}
	for index, task := range t.tasks[:t.fresh] {
		if !task.done {
			c.Undone[index] = task
		}
	}
	return c
}

// restore returns the tasks to run before the fresh ones.
func (t *tally) restore(c *checkpoint) []int {
	t.fresh, t.ended, t.failures = c.Fresh, c.Fresh-len(c.Undone), c.failures
	for index := range c.Fresh {
		task, undone := c.Undone[index]
		task.done = !undone
		t.tasks[index] = task
	}
	return slices.Sorted(maps.Keys(c.Undone))
}
