// Package shell is the distributed shell: it runs one command in many containers. It has two halves, the
// ApplicationMaster and the submitter that shows the output, and uses nothing but the public client package.
package shell

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"

	"github.com/clew-project/clew/client"
)

// MaxTasks bounds a job, since its master keeps a few words for each task.
const MaxTasks = 1_000_000

// Job is a command to run a number of times.
type Job struct {
	Launch client.Launch
	Size   client.Resource // of each task's container
	Tasks  int
	// Retries is how often a task may fail and run again. Losing its container, as to preemption, does not count.
	Retries int
}

// Check returns what is wrong with the job, as far as can be told without a cluster.
func (j *Job) Check() error {
	switch {
	case j.Tasks < 1 || j.Tasks > MaxTasks:
		return fmt.Errorf("the number of tasks must be from 1 to %d, not %d", MaxTasks, j.Tasks)
	case j.Retries < 0:
		return errors.New("the number of retries cannot be negative")
	case j.Size.MemoryMB < 1 || j.Size.VCores < 1:
		return fmt.Errorf("a task needs some memory and at least one vcore, not %v", j.Size)
	}
	return j.Launch.Check()
}

// launchOf tells a run of a task which one it is.
func (j *Job) launchOf(task, run int) client.Launch {
	launch := j.Launch
	launch.Env = map[string]string{"CLEW_TASK_INDEX": strconv.Itoa(task), "CLEW_TASK_COUNT": strconv.Itoa(j.Tasks), "CLEW_TASK_ATTEMPT": strconv.Itoa(run)}
	maps.Copy(launch.Env, j.Launch.Env)
	return launch
}

// The submitter and the master may be different builds of clew, so what passes between them has a version.
const (
	jobVariable = "CLEW_SHELL_JOB"
	jobVersion  = 1
	// eventsLog is the master's log file of events, one JSON object a line. The submitter follows it through the
	// NodeManager, so the master needs no port of its own.
	eventsLog = "tasks.jsonl"
)

type versionedJob struct {
	Version int
	Job
}

func (j *Job) encode() string {
	encoded, _ := json.Marshal(versionedJob{jobVersion, *j})
	return string(encoded)
}

func decodeJob(text string) (*Job, error) {
	var v versionedJob
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		return nil, fmt.Errorf("%s does not hold a job (this command is started by `clew run`): %w", jobVariable, err)
	}
	if v.Version != jobVersion {
		return nil, fmt.Errorf("the job has version %d, but the clew on this node reads version %d", v.Version, jobVersion)
	}
	return &v.Job, v.Check()
}

// event is one thing that the master tells the submitter.
type event struct {
	Started *startedTask `json:"started,omitempty"`
	Problem string       `json:"problem,omitempty"`
	// ExitCode is the job's, in the last event.
	ExitCode *int `json:"exitCode,omitempty"`
}

type startedTask struct {
	Task      int                `json:"task"`
	Container client.ContainerID `json:"container"`
	NodeWeb   string             `json:"nodeWeb"`
}
