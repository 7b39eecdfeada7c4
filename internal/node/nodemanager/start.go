package nodemanager

import (
	"cmp"
	"errors"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/clew-project/clew/internal/hadoop/token"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/internal/node/disks"
	"github.com/clew-project/clew/internal/node/launch"
	"github.com/clew-project/clew/internal/node/localize"
)

func (r *runner) start(c *container, request *yarnpb.ContainerLaunchContext) (*launch.Process, error) {
	began := time.Now()
	var links map[string]string
	err := r.onGoodDisks(c, func() (err error) {
		links, err = r.localize(c, request)
		return err
	}, func(cause error) {
		if disks.IsFull(cause) { // even a disk within its limits may lack the room for a large resource
			r.cache.EvictAll()
		}
		r.releaseResources(c)
	})
	if err != nil {
		return nil, localizationError{err}
	}
	counters := localizationCounters(c.leases, time.Since(began))
	r.tally.noteLocalization(c.leases, time.Since(began))
	if err := r.containers.admit(c); err != nil {
		return nil, err
	}
	admitted := time.Now()
	err = r.onGoodDisks(c, func() error { return r.prepare(c, request, links, counters) }, func(error) {
		r.undoPlacement(c, &c.where)
	})
	if err != nil {
		return nil, err
	}
	if err := r.checkFitFor(c); err != nil {
		return nil, err
	}
	if err := r.lender.admit(c); err != nil {
		return nil, err
	}
	process, err := r.launch(c, request, launch.Start)
	if err == nil {
		r.tally.noteStart(time.Since(admitted))
	}
	return process, err
}

// launch gives a prepared container a process, and measures it from now on.
func (r *runner) launch(
	c *container, request *yarnpb.ContainerLaunchContext,
	start func(*launch.Container, launch.Supervision) (*launch.Process, error),
) (*launch.Process, error) {
	c.meter.start(time.Now(), heapMB(request.GetCommand()))
	r.containers.note(c, containerRecord{Use: new(c.meter.read())})
	return start(r.launchOf(c), r.isolator.supervision(c))
}

func (r *runner) prepare(
	c *container, request *yarnpb.ContainerLaunchContext, links map[string]string, counters string,
) error {
	if err := r.place(c); err != nil {
		return err
	}
	l := r.launchOf(c)
	l.Links = links
	l.Script = r.script(c, request, &c.where, counters)
	l.KeepScript = r.keepScript
	l.Tokens = request.Tokens
	if len(l.Tokens) == 0 {
		l.Tokens = new(token.Credentials).Bytes()
	}
	return launch.Prepare(l)
}

func (r *runner) launchOf(c *container) *launch.Container {
	return &launch.Container{
		ID:      c.id.String(),
		Account: c.app.account,
		WorkDir: c.where.WorkDir,
		LogDir:  c.where.LogDir,
	}
}

// localize returns the path of each resource, by the name that the container knows it by.
func (r *runner) localize(c *container, request *yarnpb.ContainerLaunchContext) (map[string]string, error) {
	if len(request.LocalResources) == 0 {
		return nil, nil
	}
	user := c.app.storageUser(request.Tokens)
	release := r.systems.Keep(user)
	defer release()
	leases := make([]*localize.Lease, len(request.LocalResources))
	group, ctx := errgroup.WithContext(c.ctx)
	group.SetLimit(r.parallelFetches)
	for i, entry := range request.LocalResources {
		group.Go(func() (err error) {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			leases[i], err = r.cache.Acquire(ctx, entry.Value, user, c.app.id)
			return err
		})
	}
	err := group.Wait()
	links := make(map[string]string, len(leases))
	for i, lease := range leases {
		if lease != nil {
			links[request.LocalResources[i].GetKey()] = lease.Path
			c.leases = append(c.leases, lease)
			c.where.Copies = append(c.where.Copies, lease.Copy)
		}
	}
	return links, err
}

// place gives a container its directories and cgroup, and records them.
func (r *runner) place(c *container) error {
	local, localErr := r.localDirs.Next()
	logDir, logErr := r.logDirs.Next()
	if err := cmp.Or(localErr, logErr); err != nil {
		return err
	}
	if err := r.makeAppDirs(c.app, logDir); err != nil {
		return err
	}
	c.where.WorkDir = filepath.Join(disks.AppDir(local, c.app.access.Owner, c.app.id), c.id.String())
	c.where.LogDir = filepath.Join(logDir, c.app.id.String(), c.id.String())
	if err := r.isolator.createCgroup(c); err != nil {
		return err
	}
	r.containers.note(c, containerRecord{Placement: &c.where})
	return nil
}

// makeAppDirs creates the application's directory on every good local disk, and on one log disk.
func (r *runner) makeAppDirs(app *application, logDir string) error {
	for _, local := range r.localDirs.Good() {
		dir := disks.AppDir(local, app.access.Owner, app.id)
		if err := disks.MakePrivate(local, app.access.Owner, app.account, dir); err != nil {
			return err
		}
	}
	return app.account.Claim(filepath.Join(logDir, app.id.String()))
}

// undoPlacement removes what a start that was cut short has made, so that it can be made again.
func (r *runner) undoPlacement(c *container, where *placement) {
	if where == nil {
		return
	}
	err := errors.Join(c.app.account.RemoveAll(where.WorkDir), c.app.account.RemoveAll(where.LogDir))
	if where.Cgroup != nil {
		err = errors.Join(err, where.Cgroup.Remove())
	}
	r.warnIf(err, "cannot undo an interrupted start", "container", c.id)
}

// onGoodDisks runs a step of a container's start, and once more after undo if a disk was why it failed.
func (r *runner) onGoodDisks(c *container, step func() error, undo func(cause error)) error {
	return r.diskChecker.Try(c.ctx, step, func(cause error) {
		r.Log.Warn("a disk has failed a container's start; trying once more", "container", c.id, "error", cause)
		undo(cause)
	})
}

// unfitError is the health report of a node that does not start an AM.
type unfitError string

func (e unfitError) Error() string { return string(e) }

// checkFitFor keeps an AM from starting on an unhealthy node. The ResourceManager would stop it at once, and an
// application that allows one attempt gets another only if its AM never ran.
func (r *runner) checkFitFor(c *container) error {
	status := r.health.Published()
	if !status.Healthy && r.containers.info(c).isMaster {
		return unfitError(status.Report)
	}
	return nil
}
