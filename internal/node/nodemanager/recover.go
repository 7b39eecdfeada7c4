package nodemanager

import (
	"errors"
	"os"
	"time"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/internal/node/journal"
	"github.com/clew-project/clew/internal/node/launch"
	"github.com/clew-project/clew/internal/node/localize"
)

// recoverer takes over from the previous run. It is used once, before the node serves anyone.
type recoverer struct {
	*common
	apps       *applications
	containers *containers
	cache      *localize.Cache
	aggregator *aggregator
	cleaner    *appCleaner
	runner     *runner
	used       useRecord
}

// recover finds the applications, then the containers, and deletes what belongs to neither.
func (r *recoverer) recover() error {
	entries, err := os.ReadDir(r.stateDir()) // by name, so applications come first
	if err != nil {
		return err
	}
	_ = r.readJournal(r.useJournal(), &r.used) // without it, each container's sums are estimated from its launch on
	var resume []func()
	for _, entry := range entries {
		appID, err := ids.ParseApp(entry.Name())
		if err == nil {
			r.recoverApp(appID)
			continue
		}
		containerID, err := ids.ParseContainer(entry.Name())
		if err == nil {
			resume = append(resume, r.recoverContainer(containerID))
		}
	}
	r.stopStrays()
	leftovers := r.findLeftovers()
	for _, task := range resume {
		r.tasks.Go(task)
	}
	for _, app := range r.apps.all() {
		if app.finished() {
			r.tasks.Go(func() { r.cleaner.finish(app) })
		}
	}
	r.tasks.Go(func() { r.deleteLeftovers(leftovers) })
	return nil
}

func (r *recoverer) recoverApp(id ids.App) {
	record := appRecord{}.withMaps()
	if err := r.readJournal(r.journalOf(id), &record); err != nil {
		return
	}
	if record.Access == nil {
		r.setAside(r.journalOf(id), errors.New("it names no user"))
		return
	}
	record.adoptShuffleSecret()
	app := r.apps.restore(id, record)
	r.runner.services.tell(app)
	r.aggregator.startRolling(app)
}

// recoverContainer enters a container in the tables, and returns the rest of its life.
func (r *recoverer) recoverContainer(id ids.Container) (resume func()) {
	path := r.journalOf(id)
	process, attachErr := launch.Attach(path)
	var record containerRecord
	grant, request := &yarnpb.ContainerTokenIdentifier{}, &yarnpb.ContainerLaunchContext{}
	app := r.apps.find(id.Attempt.App)
	err := journal.Read(path, &record)
	err = errors.Join(err, grant.UnmarshalVT(record.Grant), request.UnmarshalVT(record.Context))
	if err == nil && (app == nil || grant.ContainerId.ID() != id) {
		err = errors.New("its grant or its application's record is missing")
	}
	if err != nil {
		if attachErr == nil {
			process.Stop() // nobody would account for it
		}
		r.setAside(path, err)
		return func() { launch.KillOrphans(path) }
	}
	c := r.restore(app, grant, record, attachErr == nil)
	switch {
	case record.End != nil:
		r.runner.finish(c, *record.End)
		return func() { r.runner.cleanUp(c) }
	case record.Killed != nil:
		c.cancel(*record.Killed)
	case grant.GetNmHostAddr() != r.id.String():
		c.cancel(ending{cluster.ExitAborted, "The node has restarted under another address."})
	case attachErr != nil && record.Context == nil:
		c.cancel(ending{cluster.ExitAborted, "The NodeManager restarted before the container had started."})
	}
	if attachErr == nil {
		return func() { r.runner.run(c, request, process) }
	}
	return func() {
		if record.Placement != nil { // its helper may have been killed before it could record the start
			launch.KillOrphans(path)
		}
		r.runner.undoPlacement(c, record.Placement)
		r.runner.run(c, request, nil)
	}
}

// lastUse returns the latest of what the previous run stored of a container's use.
func (r *recoverer) lastUse(id ids.Container, record containerRecord) use {
	if record.Use == nil && record.End != nil {
		return use{}
	}
	periodic, found := r.used.Containers[id.String()]
	switch {
	case found && (record.Use == nil || periodic.Samples > record.Use.Samples):
		return periodic
	case record.Use != nil:
		return *record.Use
	}
	return use{SampledAtMs: time.Now().UnixMilli()} // an older clew launched it
}

func (r *recoverer) restore(
	app *application, grant *yarnpb.ContainerTokenIdentifier, record containerRecord, started bool,
) *container {
	c := r.containers.restore(app, grant)
	if started && record.Placement != nil {
		c.where = *record.Placement
		c.cgroup.Store(c.where.Cgroup)
		c.polled.Store(c.where.Cgroup == nil)
		c.meter.restore(r.lastUse(c.id, record))
		if record.End == nil {
			if record.Promoted { // the previous run may have got no further than the record
				c.rescore.Store(true)
				r.runner.isolator.limit(c)
			}
			tree := r.runner.isolator.cgroups
			r.containers.readmit(c, tree == nil || !tree.Holds(c.where.Cgroup))
			for _, stored := range c.where.Copies {
				c.leases = append(c.leases, r.cache.Adopt(stored))
			}
		}
	}
	return c
}
