package nodemanager

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/clew-project/clew/internal/base/wait"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/files/logs"
	"github.com/clew-project/clew/internal/files/storage"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/internal/node/disks"
	"github.com/clew-project/clew/internal/node/health"
	"github.com/clew-project/clew/internal/node/journal"
	"github.com/clew-project/clew/internal/node/launch"
	"github.com/clew-project/clew/internal/node/localize"
)

// runner takes each container from its arrival to its clean-up. Its only state is in the containers.
type runner struct {
	*common
	containers *containers
	cache      *localize.Cache
	health     *health.Checker
	isolator   *isolator
	lender     *lender
	services   *auxServices
	aggregator *aggregator
	cleaner    *appCleaner
}

// accept takes on a container, and returns once a restart would find it.
func (r *runner) accept(m master, grant *yarnpb.ContainerTokenIdentifier, request *yarnpb.StartContainerRequest) error {
	context := request.ContainerLaunchContext
	if context == nil {
		return errors.New("the request has no launch context")
	}
	owner, ownerErr := r.users.accountFor(grant.GetAppSubmitter())
	data, dataErr := r.services.check(context.ServiceData)
	for _, err := range [...]error{ownerErr, dataErr, checkContext(context)} {
		if err != nil {
			return err
		}
	}
	arrival := arrival{master: m, grant: grant, context: context, account: owner, serviceData: data}
	c, newApp, err := r.containers.enter(arrival)
	if err != nil {
		return err
	}
	r.tally.noteLaunch()
	if newApp {
		r.aggregator.startRolling(c.app)
	}
	record := containerRecord{Grant: request.ContainerToken.Identifier}
	if r.recovery {
		record.Context, _ = context.MarshalVT()
	}
	err = r.onGoodDisks(c, func() error {
		if err := c.app.save(); err != nil {
			return err
		}
		return journal.Create(r.journalOf(c.id), record)
	}, func(error) {})
	if err != nil {
		c.cancel(ending{cluster.ExitDisksFailed, "The NodeManager cannot write its state: " + err.Error()})
	}
	early, promoted := r.containers.takePromotion(c.id)
	if promoted && grantsExtra(grant) {
		r.warnIf(r.update(early.grant, early.encoded), "cannot promote a container", "container", c.id)
	}
	r.services.tell(c.app)
	r.tasks.Go(func() { r.run(c, context, nil) })
	return nil
}

// run takes a container to its end. After a restart, process is the one that it already has, if any.
func (r *runner) run(c *container, request *yarnpb.ContainerLaunchContext, process *launch.Process) {
	var err error
	if process == nil {
		process, err = r.start(c, request)
	}
	retry := retries{policy: request.GetContainerRetryContext(), minInterval: r.minRetryInterval}
	var end ending
	for err == nil {
		end, err = r.await(c, process)
		if err != nil || end.isEviction() || !retry.wanted(end.Status) {
			break
		}
		r.Log.Info("starting a failed container again", "container", c.id, "status", end.Status)
		if wait.Sleep(c.ctx, retry.interval()) {
			process, err = r.launch(c, request, launch.Restart)
		} else {
			err = c.ctx.Err()
		}
	}
	if err != nil && r.tasks.Stopped() {
		return // the next NodeManager takes it from here
	}
	cause, killed := errors.AsType[ending](context.Cause(c.ctx))
	if killed {
		end = cause
	} else if err != nil {
		end = failure(err)
	}
	if end.isEviction() && process != nil { // the kernel's doing is news to the lender
		r.lender.backOff(c)
	}
	r.tally.noteEnd(end, killed || end.isEviction())
	r.isolator.removeCgroup(c)
	r.finish(c, end)
	r.lender.poke()
	if end.Status == cluster.ExitDisksFailed {
		// Only now: told first of an unhealthy node, the ResourceManager would take it that the container ran.
		r.health.Publish()
	}
	r.cleanUp(c)
	if end.Status > 0 || end.Status == cluster.ExitAborted {
		r.diskChecker.Doubt() // its own writes may have failed
	}
}

// failure is the end of a container that got no process.
func failure(err error) ending {
	if errors.Is(err, storage.ErrUnavailable) {
		// With this status a master is not charged an attempt, Spark and MapReduce count no failure, and none avoids
		// the node.
		return ending{cluster.ExitAborted, cluster.StorageOutage + err.Error()}
	}
	if unfit, ok := errors.AsType[unfitError](err); ok {
		return ending{cluster.ExitAborted, cluster.NodeUnfit + string(unfit)}
	}
	status := int32(launch.ExitNotStarted)
	if disks.IsFault(err) {
		status = cluster.ExitDisksFailed
	} else if _, ok := errors.AsType[localizationError](err); ok {
		status = cluster.ExitUnset
	}
	return ending{status, err.Error()}
}

type localizationError struct{ error }

func (e localizationError) Unwrap() error { return e.error }

// await returns how the container's processes ended, or an error if the node stops watching first.
func (r *runner) await(c *container, process *launch.Process) (ending, error) {
	c.process.Store(process)
	defer c.process.Store(nil)
	exited := make(chan int, 1)
	go func() { exited <- process.Wait() }()
	for cancelled := c.ctx.Done(); ; cancelled = nil {
		select {
		case code := <-exited:
			r.containers.measureEnd(c, process.Totals())
			return r.explain(c, code), nil
		case <-r.tasks.Context().Done():
			return ending{}, r.tasks.Context().Err()
		case <-cancelled:
			cause, killed := errors.AsType[ending](context.Cause(c.ctx))
			if killed {
				process.Stop()
			}
			if cause.isEviction() {
				c.killNow()
			}
		}
	}
}

func (r *runner) explain(c *container, code int) ending {
	if end, ok := r.isolator.killedByKernel(c); ok {
		return end
	}
	switch code {
	case 0:
		return ending{}
	case launch.ExitLost:
		return ending{
			cluster.ExitAborted,
			"The container was lost: its helper process was killed, or the machine restarted.",
		}
	}
	text := fmt.Sprintf("Container exited with a non-zero exit code %d.", code)
	if code == 128+int(syscall.SIGKILL) || code == 128+int(syscall.SIGTERM) {
		text += " Killed by external signal."
	}
	return ending{int32(code), text + r.errorTails(c)}
}

// errorTails quotes the ends of prelaunch.err and of the stderr that was written last. It quotes stdout only for
// a JVM that could not start, which says why there and nowhere else.
func (r *runner) errorTails(c *container) (text string) {
	var latest logs.File
	for _, file := range c.app.logs.Files(c.id) {
		isStderr := strings.Contains(strings.ToLower(file.Name), "stderr")
		if isStderr && file.Size > 0 && file.Modified.After(latest.Modified) {
			latest = file
		}
	}
	names := []string{launch.PrelaunchErr, latest.Name}
	output := c.app.logs.Tail(c.id, "stdout", r.stderrTailBytes)
	if cluster.FaultIn(string(output)) == cluster.FaultJVMOptions {
		names = append(names, "stdout")
	}
	for _, name := range names {
		if tail := c.app.logs.Tail(c.id, name, r.stderrTailBytes); len(tail) > 0 {
			text += fmt.Sprintf("\nLast %d bytes of %s :\n%s", len(tail), name, tail)
		}
	}
	return text
}

// finish records a container's end, and has the ResourceManager told.
func (r *runner) finish(c *container, end ending) {
	c.cancel(end)
	excess := len(end.Diagnostics) - r.maxDiagnostics
	if excess > 0 {
		end.Diagnostics = end.Diagnostics[excess:]
	}
	end.Diagnostics = strings.ToValidUTF8(end.Diagnostics, "\uFFFD")
	r.containers.note(c, containerRecord{End: &end, Use: new(c.meter.read())})
	c.noteLogs(end)
	r.aggregator.applyPolicy(c, end.Status) // first, so that no upload finds the container ended and not yet judged
	r.containers.setEnded(c, end)
	close(c.ended)
	r.hurry()
	summary, _, _ := strings.Cut(end.Diagnostics, "\n")
	r.Log.Info("container ended", "container", c.id, "user", c.app.access.Owner, "status", end.Status, "why", summary)
}

// cleanUp releases what an ended container held on disk.
func (r *runner) cleanUp(c *container) {
	r.releaseResources(c)
	if c.where.WorkDir != "" && r.deleteDelay == 0 {
		r.warnIf(c.app.account.RemoveAll(c.where.WorkDir), "cannot delete a container's directory", "container", c.id)
	}
	c.where = placement{}
	c.app.addWorking(-1)
	r.cleaner.retireIfIdle(c.app)
}

func (r *runner) releaseResources(c *container) {
	for _, lease := range c.leases {
		r.cache.Release(lease)
	}
	c.leases, c.where.Copies = nil, nil
}

// resize gives a container a later version of its grant, with another size or as a regular container.
func (r *runner) resize(grant *yarnpb.ContainerTokenIdentifier, encoded []byte) error {
	c := r.containers.find(grant.ContainerId.ID())
	if c == nil {
		return fmt.Errorf("container %s is not handled by this NodeManager", grant.ContainerId.ID())
	}
	c.limiting.Lock()
	defer c.limiting.Unlock()
	size, _ := grant.Resource.Vector(r.types)
	promotes := r.containers.info(c).extra() && !grantsExtra(grant)
	if promotes {
		if err := r.shield(c); err != nil {
			return err
		}
	}
	if err := r.containers.regrant(c, grant, size); err != nil {
		return err
	}
	r.lender.poke()
	r.containers.note(c, containerRecord{Grant: encoded, Promoted: promotes})
	r.isolator.limit(c)
	if promotes {
		r.tally.notePromotion()
		r.hurry()
	}
	return nil
}

func (r *runner) signal(c *container, command yarnpb.SignalContainerCommand) error {
	process := c.process.Load()
	if process == nil {
		return fmt.Errorf("%s is not running", c.id)
	}
	r.Log.Info("signalling a container", "container", c.id, "command", command)
	return process.Signal(signals[command])
}

var signals = map[yarnpb.SignalContainerCommand]syscall.Signal{
	yarnpb.SignalContainerCommand_OUTPUT_THREAD_DUMP: syscall.SIGQUIT,
	yarnpb.SignalContainerCommand_GRACEFUL_SHUTDOWN:  syscall.SIGTERM,
	yarnpb.SignalContainerCommand_FORCEFUL_SHUTDOWN:  syscall.SIGKILL,
}
