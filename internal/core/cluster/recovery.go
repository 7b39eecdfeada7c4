package cluster

import (
	"cmp"
	"maps"
	"slices"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// maxEarlyReleases bounds the releases that one AM can make of containers that no node has reported yet.
const maxEarlyReleases = 1 << 17

// NotRecovered starts the diagnostics of an application that its queue refuses at recovery.
const NotRecovered = "The application could not be recovered after the ResourceManager restarted: "

type recovery struct {
	// awaited holds the stored nodes that have not registered yet.
	awaited map[ids.Node]NodeRecord
	// masters holds the recovered attempts by the node that should bring their AM.
	masters        map[ids.Node][]*attempt
	paused         bool
	resume, giveUp timer
	// held are the applications whose wait was resumed, and whose asks are not known yet.
	held    []*app
	release timer
	// unsure are the applications whose RanOn will be whole if every awaited node registers.
	unsure []*app
}

// Recovering reports whether scheduling still waits for the nodes of an earlier ResourceManager, and for how many.
func (c *Cluster) Recovering() (paused bool, awaitedNodes int) {
	return c.recovery.paused, len(c.recovery.awaited)
}

// Recover takes over from an earlier ResourceManager. It must be the first input. Containers are not stored:
// the nodes bring them as they register. Until all have, use is understated, so nothing is granted or preempted.
func (c *Cluster) Recover(apps []*AppRecord, nodes []NodeRecord, labels LabelRecord) {
	c.restoreLabels(labels)
	r := &c.recovery
	r.awaited, r.masters = map[ids.Node]NodeRecord{}, map[ids.Node][]*attempt{}
	for _, n := range nodes {
		r.awaited[n.ID] = n
	}
	c.timers.set(&r.giveUp, after(c.nowMs, c.config.NodeExpiryMs))
	r.paused = true
	c.sched.Pause(true)

	apps = slices.SortedFunc(slices.Values(apps), func(a, b *AppRecord) int {
		return cmp.Or(cmp.Compare(a.Submission.SubmitMs, b.Submission.SubmitMs), a.Submission.ID.Compare(b.Submission.ID))
	})
	for _, record := range apps {
		c.recoverApp(record)
	}
	c.doubtRanOn()
	if len(r.awaited) == 0 && !c.config.NodesUnknown || !slices.ContainsFunc(c.appOrder, (*app).hasRecoveredWork) {
		c.resumeScheduling()
	} else {
		c.timers.set(&r.resume, c.nowMs+c.config.RecoveryWaitMs)
	}
}

func (a *app) hasRecoveredWork() bool {
	return a.sched != nil && slices.ContainsFunc(a.attempts, func(t *attempt) bool { return t.recovered })
}

func (c *Cluster) resumeScheduling() {
	c.recovery.paused = false
	c.timers.set(&c.recovery.resume, Never)
	c.sched.Pause(false)
}

func (c *Cluster) recoverApp(record *AppRecord) {
	a := newApp(*record)
	a.Attempts, a.state, a.storedAsOfMs = nil, AppAccepted, record.Usage.AsOfMs
	a.Usage.AsOfMs = min(a.Usage.AsOfMs, c.nowMs) // the clock may have been set back
	for _, stored := range record.Attempts {
		c.newAttempt(a, stored).recovered = stored.State != AttemptScheduled
	}
	c.keep(a)
	if a.Outcome != "" {
		c.recoverEnded(a)
		return
	}
	c.totals.Submitted++
	if err := c.enqueue(a, true); err != nil {
		c.end(a, AppFailed, NotRecovered+err.Error())
		return
	}
	c.setExpiry(a, cmp.Or(a.ExpiresMs, Never))
	t := a.attempt()
	if t.recovered {
		c.resume(t)
	}
	c.emitApp(AppRecovered, a)
	if !t.recovered {
		a.attempts = a.attempts[:len(a.attempts)-1]
		c.retry(a, t.ID.Seq)
	}
}

func (c *Cluster) recoverEnded(a *app) {
	a.setState(a.Outcome)
	a.progress = 1
	if len(a.attempts) > 0 && a.attempt().State == AttemptFinishing {
		a.attempt().State, a.attempt().FinishMs = AttemptFinished, a.FinishMs
	}
	c.tidy(a)
}

// resume waits for an AM that may well be running. An attempt stored as ALLOCATED_SAVING stays so
// until its container or its AM turns up, since the crash may have come before the launch.
func (c *Cluster) resume(t *attempt) {
	a, s := t.app, t.app.Submission
	if t.State == AttemptRunning {
		a.setState(AppRunning)
	}
	c.heardFrom(t)
	if s.Unmanaged() {
		c.sched.ResumeAttempt(a.sched, t.Size, s.Label)
		if t.State != AttemptRunning {
			t.State = AttemptLaunched
		}
		return
	}
	c.sched.ResumeAttempt(a.sched, t.Size, s.Master[0].Label)
	c.recovery.masters[t.Node] = append(c.recovery.masters[t.Node], t)
	if _, ok := c.recovery.awaited[t.Node]; !ok {
		c.recovery.awaited[t.Node] = NodeRecord{ID: t.Node}
	}
}

// mayComeBack reports whether a container is one that a node could still bring.
func (c *Cluster) mayComeBack(a *app, id ids.Container) bool {
	if a == nil || a.sched == nil || id.Seq>>ids.EpochShift >= c.config.Epoch {
		return false
	}
	t := a.findAttempt(id.Attempt.Seq)
	return t != nil && t.recovered && (!t.State.Final() || a.Submission.KeepContainers && id.Seq != t.ContainerSeq)
}

// noteEndPassedOn notes that the end of a container from an earlier epoch is being passed on, and reports whether that is news.
func (t *attempt) noteEndPassedOn(seq int64) bool {
	if t.endsPassedOn[seq] || seq == t.ContainerSeq {
		return false
	}
	if t.endsPassedOn == nil {
		t.endsPassedOn = map[int64]bool{}
	}
	t.endsPassedOn[seq] = true
	return true
}

// adopt counts the containers that a node brings from an earlier epoch, and returns those that their AM has released meanwhile.
func (c *Cluster) adopt(n *node, reported []ReportedContainer) (released []*container) {
	for _, r := range reported {
		a := c.apps[r.ID.Attempt.App]
		if !c.mayComeBack(a, r.ID) || a.findContainer(r.ID) != nil {
			continue
		}
		t, current := a.findAttempt(r.ID.Attempt.Seq), a.attempt()
		k := c.trackRunning(t, r.ID.Seq, n, scheduler.ContainerSpec{
			Size: r.Size, Priority: r.Priority, RequestID: r.RequestID,
			AM: r.ID.Seq == t.ContainerSeq, StartMs: min(r.StartMs, c.nowMs), Extra: r.Extra,
		})
		k.phase, k.version = Fetched, r.Version
		if r.Ended {
			k.fetchedMs = broughtEnded
		}
		c.chargeDowntime(k)
		c.emitContainer(ContainerRecovered, k)
		switch {
		case k.AM && t.State == AttemptSaving:
			t.State = AttemptAllocated
			c.launched(t)
		case current.released[r.ID]:
			delete(current.released, r.ID)
			released = append(released, k)
		case t != current && current.registered:
			current.inherited = append(current.inherited, k)
		}
	}
	return released
}

// chargeDowntime adds the time that a recovered container ran after its application's record was written.
func (c *Cluster) chargeDowntime(k *container) {
	a := k.attempt.app
	a.Usage.Seconds.add(k.size, max(c.nowMs-max(k.StartMs, a.storedAsOfMs), 0))
}

// endMissingMasters fails the recovered attempts whose AM should have been on a node and was not.
func (c *Cluster) endMissingMasters(id ids.Node, because string) {
	for _, t := range c.recovery.masters[id] {
		if !t.State.Final() && t.master() == nil {
			c.masterExited(t, ExitAborted, "The container was not found after the ResourceManager restarted: "+because)
		}
	}
	delete(c.recovery.masters, id)
}

func (c *Cluster) stopAwaiting(id ids.Node) {
	delete(c.recovery.awaited, id)
	if len(c.recovery.awaited) == 0 {
		c.trustRanOn()
	}
	if c.recovery.paused && len(c.recovery.awaited) == 0 && !c.config.NodesUnknown {
		c.resumeScheduling()
	}
}

// giveUpOn stops waiting for a stored node. It has no effect on any other.
func (c *Cluster) giveUpOn(id ids.Node, state NodeState) {
	if _, ok := c.recovery.awaited[id]; ok {
		c.recovery.unsure = nil
		c.remember(c.newNode(&NodeInfo{ID: id}), state)
		c.endMissingMasters(id, "its node is "+string(state))
		c.stopAwaiting(id)
	}
}

func (c *Cluster) giveUpOnAll() {
	for _, id := range slices.SortedFunc(maps.Keys(c.recovery.awaited), ids.Node.Compare) {
		c.giveUpOn(id, NodeLost)
	}
}
