package shell

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/clew-project/clew/client"
)

const (
	// maxStarting bounds the calls to NodeManagers at one time.
	maxStarting = 64
	// maxLosses ends a task whose containers keep being lost or failing to start. Preemption has no limit.
	maxLosses = 10
)

// RunMaster is the main function of the master's container.
func RunMaster(ctx context.Context) error {
	job, err := decodeJob(os.Getenv(jobVariable))
	if err != nil {
		return err
	}
	logDir, _, _ := strings.Cut(os.Getenv("LOG_DIRS"), ",")
	events, err := os.Create(filepath.Join(logDir, eventsLog))
	if err != nil {
		return err
	}
	defer events.Close()
	link, err := client.Register(ctx, client.Registration{})
	if err != nil {
		return err
	}
	return runTasks(ctx, link, job, events)
}

// master runs a job's tasks to their end.
type master struct {
	link *client.Master
	job  *Job

	tasks   []task
	fresh   int   // the first task that has never run
	again   []int // the tasks that wait for another run
	running map[client.ContainerID]int

	ended, failed int
	firstFailure  string
	exitCode      int

	starting  sync.WaitGroup
	startSlot chan struct{}
	eventsMu  sync.Mutex
	events    *json.Encoder
}

type task struct{ runs, failures, losses int32 }

func runTasks(ctx context.Context, link *client.Master, job *Job, events io.Writer) error {
	defer link.Close()
	m := &master{
		link: link, job: job, tasks: make([]task, job.Tasks), running: map[client.ContainerID]int{},
		startSlot: make(chan struct{}, maxStarting), events: json.NewEncoder(events),
	}
	status, diagnostics := client.Succeeded, ""
	if err := m.loop(ctx); ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		status, diagnostics, m.exitCode = client.Failed, err.Error(), 1
	} else if m.failed > 0 {
		status, diagnostics = client.Failed, fmt.Sprintf("%d of %d tasks failed; the first: %s", m.failed, job.Tasks, m.firstFailure)
	}
	m.starting.Wait()
	m.emit(event{ExitCode: &m.exitCode})
	return link.Finish(ctx, status, diagnostics)
}

func (m *master) loop(ctx context.Context) error {
	if err := m.ask(m.job.Tasks); err != nil {
		return err
	}
	for m.ended < m.job.Tasks {
		update, err := m.link.Next(ctx)
		if err != nil {
			return err
		}
		for _, container := range update.Granted {
			m.start(ctx, container)
		}
		waiting := len(m.again)
		for _, completion := range update.Completed {
			m.complete(completion)
		}
		if err := m.ask(len(m.again) - waiting); err != nil {
			return err
		}
		m.link.SetProgress(float32(m.ended) / float32(m.job.Tasks))
	}
	return nil
}

func (m *master) ask(count int) (err error) {
	if count > 0 {
		_, err = m.link.Ask(client.Ask{Size: m.job.Size, Count: int32(count)})
	}
	return err
}

func (m *master) nextTask() (index int) {
	if len(m.again) > 0 {
		index, m.again = m.again[0], m.again[1:]
		return index
	}
	m.fresh++
	return m.fresh - 1
}

// start does not wait for the node, as the heartbeats must go on. A container that fails to start is released,
// and so comes back as lost.
func (m *master) start(ctx context.Context, container client.Container) {
	index := m.nextTask()
	m.running[container.ID] = index
	m.tasks[index].runs++
	run := int(m.tasks[index].runs)
	m.starting.Go(func() {
		m.startSlot <- struct{}{}
		defer func() { <-m.startSlot }()
		if err := m.link.Start(ctx, container, m.job.launchOf(index, run)); err != nil {
			m.link.Release(container.ID, "it could not be started: "+err.Error())
			return
		}
		m.emit(event{Started: &startedTask{index, container.ID, container.NodeWeb}})
	})
}

func (m *master) complete(c client.Completion) {
	index, ok := m.running[c.Container]
	if !ok {
		return
	}
	delete(m.running, c.Container)
	if c.ExitStatus == 0 {
		m.ended++
		return
	}
	problem := describe(index, c)
	if m.tasks[index].mayRetry(c, m.job.Retries) {
		m.again = append(m.again, index)
		m.emit(event{Problem: problem + "; running it again"})
		return
	}
	if m.ended, m.failed = m.ended+1, m.failed+1; m.failed == 1 {
		m.firstFailure, m.exitCode = problem, exitCodeOf(c.ExitStatus)
	} else {
		m.emit(event{Problem: problem})
	}
}

func (t *task) mayRetry(c client.Completion, retries int) bool {
	switch {
	case c.ExitStatus == client.ExitPreempted:
		return true
	case c.Lost():
		t.losses++
		return t.losses < maxLosses
	}
	t.failures++
	return int(t.failures) <= retries
}

// describe leaves out a node's diagnostics for an ordinary exit, where they only repeat the task's stderr.
func describe(index int, c client.Completion) string {
	if c.ExitStatus > 0 {
		return fmt.Sprintf("task %d exited with code %d", index, c.ExitStatus)
	}
	reason, _, _ := strings.Cut(c.Diagnostics, "\n")
	return fmt.Sprintf("task %d ended with status %d: %.500s", index, c.ExitStatus, reason)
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

// emit ignores a failed write: the tasks matter more than their report, and the submitter notices the missing end.
func (m *master) emit(e event) {
	m.eventsMu.Lock()
	defer m.eventsMu.Unlock()
	_ = m.events.Encode(e)
}
