package estimate

import (
	"slices"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/record/driver"
)

const (
	// recentTasks is how many run times are kept of a live application's finished containers.
	recentTasks = 16
	// reportsPerTurn is how many applications are looked up in one turn of the loop.
	reportsPerTurn = 1000
)

// Tracker follows how far each live application has come. It lives in the driver's loop, where it costs a few
// additions for each container that ends.
type Tracker struct {
	startMs int64
	apps    map[ids.App]*progress
}

// progress is what an application's containers have done.
type progress struct {
	finished int64
	// recentMs has the run time of the nth task to finish at n modulo its length.
	recentMs [recentTasks]int64
	// lastEndMs is when a task last finished.
	lastEndMs int64
	// partial marks one that was recovered, so that finished lacks the tasks from before.
	partial bool
}

// Observe is a driver.Observer.
func (t *Tracker) Observe(v *driver.View, events []cluster.Event) {
	if t.apps == nil || t.startMs != v.StartMs {
		t.startMs, t.apps = v.StartMs, map[ids.App]*progress{}
	}
	for i := range events {
		e := &events[i]
		switch e.Kind {
		case cluster.AppSubmitted, cluster.AppRecovered:
			t.apps[e.App.ID] = &progress{partial: e.Kind == cluster.AppRecovered}
		case cluster.AppEnded, cluster.AppForgotten:
			delete(t.apps, e.App.ID)
		case cluster.ContainerEnded:
			p := t.apps[e.App.ID]
			if p != nil && !e.Container.AM && e.Exit != cluster.ExitPreempted {
				p.recentMs[p.finished%recentTasks] = e.AtMs - e.Container.StartMs
				p.finished++
				p.lastEndMs = e.AtMs
			}
		}
	}
}

func (p *progress) runsMs() []int64 { return p.recentMs[:min(p.finished, recentTasks)] }

// Snapshot is the live state, as estimates need it. It shares nothing that changes with the cluster.
type Snapshot struct {
	state  *scheduler.State
	config *scheduler.Config
	queues *queueconf.Result
	// apps go with those of state.
	apps       []liveApp
	containers int
}

// liveApp is an application as it stands.
type liveApp struct {
	*scheduler.ExportedApp
	// report is nil if the cluster has forgotten it since.
	report *cluster.AppReport
	start  cluster.Start
	progress
}

// Take copies the state in several short calls of read, which is a driver's.
func (t *Tracker) Take(read func(func(*driver.View)) error) (*Snapshot, error) {
	s, copier := &Snapshot{}, &scheduler.Copier{}
	for done := false; !done; {
		err := read(func(v *driver.View) {
			done = copier.Turn(v.Scheduler())
			s.config, s.queues = v.Scheduler().Config(), v.Queues
		})
		if err != nil {
			return nil, err
		}
	}
	s.state = copier.State()
	s.apps = make([]liveApp, len(s.state.Apps))
	for i := range s.apps {
		s.apps[i].ExportedApp = &s.state.Apps[i]
		s.containers += len(s.apps[i].Containers)
	}
	for part := range slices.Chunk(s.apps, reportsPerTurn) {
		if err := read(func(v *driver.View) { t.lookUp(v, part) }); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (t *Tracker) lookUp(v *driver.View, apps []liveApp) {
	for i := range apps {
		a := &apps[i]
		a.report, _ = v.App(a.ID)
		a.start = v.StartOf(a.ID)
		known := t.apps[a.ID]
		if known != nil {
			a.progress = *known
		}
		// Hadoop's ResourceManager does not tell of containers that have ended.
		a.partial = a.partial || known == nil || v.Reading != nil
	}
}

// isOver reports whether only its containers are left to exit.
func (a *liveApp) isOver() bool { return a.report == nil || a.report.Outcome != "" }

// awaits returns what the application waits for, or "".
func (a *liveApp) awaits() Step {
	switch {
	case a.isOver():
		return ""
	case a.Master.Waiting || a.Stage == scheduler.NoAttempt:
		return MasterStep
	case a.Starting:
		return RegistrationStep
	case a.asked() > 0 || a.Stage != scheduler.Admitted:
		return ContainerStep
	}
	return ""
}

// isFresh reports whether all its work is still to come.
func (a *liveApp) isFresh() bool {
	step := a.awaits()
	hasWorked := a.finished > 0 || a.running() > 0
	return !hasWorked && (step == MasterStep || step == RegistrationStep || step != "" && a.asked() == 0)
}

// isForTasks reports whether an ask wants new containers other than a master's.
func isForTasks(k *scheduler.ExportedAsk) bool { return !k.AM && k.Grows == 0 && k.Count > 0 }

func (a *liveApp) asked() (count int64) {
	for i := range a.Asks {
		if isForTasks(&a.Asks[i]) {
			count += int64(a.Asks[i].Count)
		}
	}
	return count
}

// tasks yields its containers but for the master's.
func (a *liveApp) tasks(yield func(*scheduler.ExportedContainer) bool) {
	for i := range a.Containers {
		if !a.Containers[i].AM && !yield(&a.Containers[i]) {
			return
		}
	}
}

func (a *liveApp) running() (count int64) {
	for range a.tasks {
		count++
	}
	return count
}

// registeredMs returns when its master registered. Hadoop tells only when it was launched.
func (a *liveApp) registeredMs() int64 {
	if a.start.RegisteredMs != 0 {
		return a.start.RegisteredMs
	}
	return max(a.report.LaunchMs, a.report.Submission.SubmitMs)
}

// movedMs returns when it registered or last finished a task.
func (a *liveApp) movedMs() int64 { return max(a.registeredMs(), a.lastEndMs) }

// workedMBMs returns the memory that its tasks have held, times for how long.
func (a *liveApp) workedMBMs(nowMs int64) float64 {
	usage := &a.report.Usage
	held := float64(a.report.Allocated[resource.Memory]) * float64(max(nowMs-usage.AsOfMs, 0))
	worked := 1000*usage.Seconds[resource.Memory] + held
	for i := range a.Containers {
		master := &a.Containers[i]
		if master.AM {
			worked -= float64(master.Size[resource.Memory]) * float64(nowMs-master.StartMs)
		}
	}
	return max(worked, 0)
}

func (a *liveApp) heldMB() (mb int64) {
	for i := range a.Containers {
		mb += a.Containers[i].Size[resource.Memory]
	}
	return mb
}
