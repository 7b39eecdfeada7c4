package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/ids"
)

// Bounds on what an application that keeps failing can make the ResourceManager remember.
const (
	maxKeptAttempts        = 20
	maxOldDiagnosticsBytes = 2 << 10
	maxAvoidedHosts        = 100
	maxAddressBytes        = 4 << 10 // an AM's host or tracking URL
)

type attempt struct {
	app        *app
	containers containerTable
	lastSeq    int64
	AttemptRecord
	// recovered marks an attempt from an earlier epoch, whose containers the nodes will bring.
	recovered bool
	// endsPassedOn holds those of them whose end this ResourceManager has passed on.
	endsPassedOn map[int64]bool
	// unstarted marks one whose node was never sent the request to start its AM, or was unhealthy and did not start it.
	unstarted bool
	// unanswered marks one whose node did not answer that request.
	unanswered bool
	// awaitsStops marks one whose launch is due, and waits for the containers of the attempt before to end.
	awaitsStops bool
	// unlocalised marks one whose AM never started, because of an outage of storage.
	unlocalised bool
	session
}

func (c *Cluster) newAttempt(a *app, record AttemptRecord) *attempt {
	t := &attempt{AttemptRecord: record, app: a, lastSeq: c.config.Epoch << ids.EpochShift}
	a.attempts = append(a.attempts, t)
	return t
}

func (c *Cluster) askForMaster(a *app) error {
	if err := c.sched.StartAttempt(a.sched, a.Submission.Master); err != nil {
		return err
	}
	if c.canAvoidHosts(a) {
		c.sched.Blacklist(a.sched, a.AvoidHosts, nil)
	}
	a.changed()
	return nil
}

// canAvoidHosts reports whether the hosts where an application's AMs failed are few among the nodes that could run
// the next one. Nodes of other partitions do not count, or the AM could avoid all of its own and wait for ever.
func (c *Cluster) canAvoidHosts(a *app) bool {
	if len(a.AvoidHosts) == 0 {
		return false
	}
	var usable, avoided float64
	for _, n := range c.slots {
		if n == nil || n.sched == nil || !n.sched.CouldRunMaster(a.sched) {
			continue
		}
		usable++
		if slices.Contains(a.AvoidHosts, n.id().Host) {
			avoided++
		}
	}
	return avoided < c.config.MasterBlacklistFraction*usable
}

func (c *Cluster) startAttempt(a *app, seq int32, delayMs int64) error {
	if delayMs > 0 {
		c.sched.BackOff(a.sched, c.nowMs+delayMs)
		c.timers.set(&a.backOff.timer, c.nowMs+delayMs)
	} else if err := c.askForMaster(a); err != nil {
		return err
	}
	a.trimAttempts()
	t := c.newAttempt(a, AttemptRecord{
		ID: ids.Attempt{App: a.Submission.ID, Seq: seq}, State: AttemptScheduled, StartMs: c.nowMs, RPCPort: -1, Exit: ExitUnset,
	})
	if a.Submission.Unmanaged() {
		t.State = AttemptSaving
	}
	a.progress = 0
	c.save(a)
	if a.state != AppNewSaving {
		a.setState(AppAccepted)
		c.emitApp(AttemptStarted, a)
	}
	return nil
}

func (a *app) trimAttempts() {
	if len(a.attempts) > 1 {
		older := a.attempts[len(a.attempts)-2]
		older.Diagnostics = clip(older.Diagnostics, maxOldDiagnosticsBytes)
	}
	if len(a.attempts) >= maxKeptAttempts {
		if i := slices.IndexFunc(a.attempts, func(t *attempt) bool { return t.containers.count == 0 }); i >= 0 {
			a.attempts = slices.Delete(a.attempts, i, i+1)
		}
	}
}

// liveAttempt returns the attempt unless it has ended.
func (c *Cluster) liveAttempt(id ids.Attempt) (*attempt, error) {
	if a := c.apps[id.App]; a != nil && a.sched != nil {
		if t := a.attempt(); t.ID == id && !t.State.Final() {
			return t, nil
		}
	}
	return nil, refuse(AttemptNotFound, "Application attempt %s has ended, or is unknown to the ResourceManager.", id)
}

func (c *Cluster) masterGranted(k *container) {
	t := k.attempt
	t.State, t.ContainerSeq, t.Size = AttemptSaving, k.ID.Seq, *k.size
	t.Node, t.NodeHTTPPort = k.node.info.ID, k.node.info.HTTPPort
	t.app.backOff.grantedMs = c.nowMs
	c.handOver(k)
	c.save(t.app)
}

func (t *attempt) master() *container { return t.containers.find(t.ContainerSeq) }

func (c *Cluster) launch(t *attempt) {
	t.awaitsStops = t.app.stopping > 0
	if t.awaitsStops {
		return
	}
	t.State = AttemptAllocated
	t.app.changed()
	c.heardFrom(t)
	if t.app.Submission.Unmanaged() {
		c.launched(t)
		return
	}
	c.out.Launches = append(c.out.Launches, Master{t.app.Submission, t.master().facts()})
}

// Launched says that a node has accepted an AM's container.
func (c *Cluster) Launched(id ids.Attempt) {
	if t, err := c.liveAttempt(id); err == nil {
		c.launched(t)
	}
}

// launched does nothing the second time: a quick AM registers before its node's answer is in.
func (c *Cluster) launched(t *attempt) {
	if t.State != AttemptAllocated {
		return
	}
	t.State = AttemptLaunched
	if t.app.LaunchMs == 0 {
		t.app.LaunchMs = c.nowMs
	}
	c.emitApp(MasterLaunched, t.app)
}

// LaunchFault says how far a failed launch got.
type LaunchFault uint8

// The faults.
const (
	LaunchRefused    LaunchFault = iota // the node, or the ResourceManager itself, found something wrong with it
	LaunchUnanswered                    // the node may have had the request
	LaunchUnsent                        // no connection to the node could be made
)

// LaunchFailed says that an AM's container could not be started.
func (c *Cluster) LaunchFailed(id ids.Attempt, fault LaunchFault, cause string) {
	t, err := c.liveAttempt(id)
	if err != nil || t.State != AttemptAllocated {
		return
	}
	if fault == LaunchRefused {
		c.noteFailedLaunch(t.master().node, t.app, exitRefused)
		c.noteMasterFailure(t, FaultRefused, cause)
	} else {
		c.noteMasterFailure(t, FaultBadNode, cause)
		t.Exit, t.unstarted, t.unanswered = ExitAborted, fault == LaunchUnsent, fault == LaunchUnanswered
		c.NodeUnreachable(t.Node, cause)
	}
	t.app.avoid(t.Node.Host)
	c.attemptFailed(t, fmt.Sprintf("Error launching %s on %s: %s", id, t.Node, cause))
}

// FailAttempt fails an attempt at a user's request. It has no effect on one that has ended.
func (c *Cluster) FailAttempt(id ids.Attempt, diagnostics string) error {
	a, err := c.findApp(id.App)
	if err != nil {
		return err
	}
	t := a.findAttempt(id.Seq)
	if t == nil {
		return attemptNotFound(id)
	}
	if a.Outcome == "" && !t.State.Final() {
		c.attemptFailed(t, diagnostics)
	}
	return nil
}

func attemptNotFound(id ids.Attempt) error {
	return refuse(AttemptNotFound, "ApplicationAttempt with id '%s' doesn't exist in RM.", id)
}

func (c *Cluster) heardFrom(t *attempt) {
	c.timers.set(&t.app.liveness, after(c.nowMs, c.config.MasterExpiryMs))
}

func (c *Cluster) masterExpired(t *attempt) {
	diagnostics := fmt.Sprintf("ApplicationMaster for attempt %s timed out: it made no call for %s",
		t.ID, human.ExactDuration(c.config.MasterExpiryMs))
	fault := FaultUnregistered
	if t.State == AttemptRunning {
		fault = FaultSilent
	}
	c.noteMasterFailure(t, fault, diagnostics)
	c.masterGone(t, diagnostics)
}

func (c *Cluster) masterExited(t *attempt, exit int32, diagnostics string) {
	t.Exit = exit
	t.unlocalised = exit == ExitAborted && strings.HasPrefix(diagnostics, StorageOutage)
	t.unstarted = exit == ExitAborted && strings.HasPrefix(diagnostics, NodeUnfit)
	if t.State != AttemptFinishing && blamesNode(exit) {
		t.app.avoid(t.Node.Host)
	}
	switch {
	case exit == 0 && t.State == AttemptRunning:
		diagnostics += "The ApplicationMaster exited without unregistering, so its result is unknown"
	case exit == 0:
		diagnostics += "The ApplicationMaster exited without ever registering with the ResourceManager"
	case LacksMapReduce(diagnostics) && !strings.Contains(diagnostics, "HADOOP_MAPRED_HOME"):
		diagnostics += "\n" + strings.TrimSuffix(MapReduceHomeAdvice, ".")
	}
	c.masterGone(t, fmt.Sprintf("AM Container for %s exited with exitCode: %d\nDiagnostics: %s", t.ID, exit, diagnostics))
}

func (c *Cluster) masterGone(t *attempt, diagnostics string) {
	if t.State != AttemptFinishing {
		c.attemptFailed(t, diagnostics)
		return
	}
	c.endAttempt(t, AttemptFinished, t.Diagnostics, false)
	c.retire(t.app)
}

// The record's slices are shared with reports, so they are replaced and never changed in place.
func (a *app) avoid(host string) {
	if len(a.AvoidHosts) < maxAvoidedHosts && !slices.Contains(a.AvoidHosts, host) {
		a.AvoidHosts = append(slices.Clip(a.AvoidHosts), host)
	}
}

func (a *app) chargeFailure(nowMs int64) {
	a.FailuresMs = slices.DeleteFunc(slices.Clone(a.FailuresMs), func(atMs int64) bool { return after(atMs, a.Submission.FailureWindowMs) < nowMs })
	a.FailuresMs = append(a.FailuresMs, nowMs)
}

// mayRetry is asked after a failure. An application that allows one attempt may not be safe to run
// twice, so it gets no second even when the cluster is to blame, unless the first never ran.
func (c *Cluster) mayRetry(t *attempt) bool {
	a, s := t.app, t.app.Submission
	switch {
	case s.Unmanaged():
		return false
	case Charged(t.Exit), t.failedToStart() && a.backOff.failures > maxFreeFailures:
		a.chargeFailure(c.nowMs)
		return len(a.FailuresMs) < int(s.MaxAttempts)
	default:
		return s.MaxAttempts > 1 || t.State == AttemptSaving || t.neverRan() || t.unlocalised
	}
}

func (c *Cluster) attemptFailed(t *attempt, diagnostics string) {
	a := t.app
	delayMs := c.countFailure(t)
	retry := c.mayRetry(t)
	c.endAttempt(t, AttemptFailed, diagnostics, retry && a.Submission.KeepContainers)
	if retry {
		c.retryAfter(a, t.ID.Seq+1, delayMs)
		return
	}
	times := max(len(a.FailuresMs), 1)
	c.end(a, AppFailed, fmt.Sprintf("Application %s failed %d times due to %s. Failing the application.", a.Submission.ID, times, diagnostics))
}

func (c *Cluster) retry(a *app, seq int32) { c.retryAfter(a, seq, 0) }

func (c *Cluster) retryAfter(a *app, seq int32, delayMs int64) {
	if err := c.startAttempt(a, seq, delayMs); err != nil {
		c.cannotStart(a, seq, err)
	}
}

func (c *Cluster) cannotStart(a *app, seq int32, err error) {
	c.end(a, AppFailed, fmt.Sprintf("Attempt %d of %s cannot start: %v", seq, a.Submission.ID, err))
}

// endAttempt stops the attempt's containers, or with keepRunning only its AM and those that have not started.
func (c *Cluster) endAttempt(t *attempt, state AttemptState, diagnostics string, keepRunning bool) {
	a := t.app
	if k := t.master(); k != nil && t.State != AttemptSaving {
		c.out.Stops = append(c.out.Stops, Master{a.Submission, k.facts()})
	}
	t.State, t.Diagnostics, t.FinishMs = state, c.clip(diagnostics), c.nowMs
	c.timers.set(&a.liveness, Never)
	c.timers.set(&a.backOff.timer, Never)
	a.endUnstored = a.endUnstored || state != AttemptFinished && !a.state.Final()
	if a.sched != nil {
		c.sched.EndAttempt(a.sched)
		c.stopContainers(a, keepRunning)
	}
	if keepRunning {
		a.completed, a.delivered = slices.Concat(a.delivered, a.completed), nil
		a.repeats, a.deliveredRepeats = slices.Concat(a.deliveredRepeats, a.repeats), nil
	} else {
		c.discardCompletions(a)
	}
	t.session = session{}
	if t.containers.count == 0 {
		t.containers = containerTable{}
	}
	if a.state != AppNewSaving {
		c.emitApp(AttemptEnded, a)
	}
}
