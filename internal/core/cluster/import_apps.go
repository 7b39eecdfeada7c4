package cluster

import (
	"errors"
	"fmt"
	"slices"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// addApps enters what does not depend on the scheduler or the containers. restoreApps enters the rest.
func (im *importer) addApps() error {
	for i := range im.state.Apps {
		e := &im.state.Apps[i]
		if e.Submission == nil {
			return fmt.Errorf("the application at position %d has no submission", i)
		}
		if err := im.addApp(e); err != nil {
			return fmt.Errorf("%s: %w", e.Submission.ID, err)
		}
	}
	return nil
}

func (im *importer) addApp(e *ExportedApp) error {
	if err := e.Check(); err != nil {
		return err
	}
	isLive := e.State == AppNewSaving || e.State == AppAccepted || e.State == AppRunning
	switch {
	case im.apps[e.Submission.ID] != nil:
		return errors.New("it is listed twice")
	case !isLive && (!e.State.Final() || e.State != e.Outcome):
		return fmt.Errorf("its state is %q, and its outcome %q", e.State, e.Outcome)
	case e.Write > im.state.LastWrite:
		return fmt.Errorf("write %d has not been made", e.Write)
	}
	a := newApp(e.clone())
	a.state, a.progress, a.logs, a.start = e.State, e.Progress, e.Logs, e.Start
	a.storedAsOfMs, a.endUnstored, a.write = e.StoredAsOfMs, e.EndUnstored, e.Write
	a.backOff.grantedMs, a.backOff.failures = e.MasterGrantedMs, max(e.FailuresInRow, 0)
	for _, record := range e.Attempts {
		switch {
		case record.ID.App != a.id() || !record.State.isKnown():
			return fmt.Errorf("%s is another's, or has no such state as %q", record.ID, record.State)
		case len(a.attempts) > 0 && (record.ID.Seq <= a.attempt().ID.Seq || !a.attempt().State.Final()):
			return fmt.Errorf("%s follows an attempt that is later, or has not ended", record.ID)
		}
		im.newAttempt(a, record)
	}
	im.keep(a)
	return nil
}

func (s AttemptState) isKnown() bool {
	live := []AttemptState{
		AttemptScheduled, AttemptSaving, AttemptAllocated, AttemptLaunched, AttemptRunning, AttemptFinishing,
	}
	return s.Final() || slices.Contains(live, s)
}

// addContainer takes one of the scheduler's as running, until restoreContainers says otherwise.
func (im *importer) addContainer(k *container) error {
	a := im.appOf(k.App)
	t := a.findAttempt(k.ID.Attempt.Seq)
	switch {
	case t == nil || t.ID != k.ID.Attempt:
		return fmt.Errorf("it is of no attempt of %s", a.id())
	case t.containers.find(k.ID.Seq) != nil:
		return errors.New("it is listed twice")
	case k.AM != (k.ID.Seq == t.ContainerSeq):
		return errors.New("it and its attempt differ on whether it is the master")
	}
	k.attempt, k.node, k.size, k.phase = t, im.slots[k.Node.Slot], k.Size(), Running
	t.containers.add(k)
	t.lastSeq = max(t.lastSeq, k.ID.Seq)
	a.held.AddTimes(k.size, 1)
	a.recount()
	return nil
}

func (im *importer) restoreApps() error {
	for i, a := range im.appOrder {
		if err := im.restoreApp(a, &im.state.Apps[i]); err != nil {
			return fmt.Errorf("%s: %w", a.id(), err)
		}
	}
	for i := range im.state.Scheduler.Apps {
		e := &im.state.Scheduler.Apps[i]
		if err := im.apps[e.ID].checkMaster(e); err != nil {
			return fmt.Errorf("%s: %w", e.ID, err)
		}
	}
	return nil
}

func (im *importer) restoreApp(a *app, e *ExportedApp) (err error) {
	if a.sched == nil && a.Outcome == "" {
		return errors.New("it has not ended, and the scheduler does not have it")
	}
	a.ranOn, err = im.nodeSetOf(e.DataOn)
	if err != nil {
		return err
	}
	if err := a.restoreContainers(e.Containers); err != nil {
		return err
	}
	for slot := range a.ranOn.all() {
		im.slots[slot].apps++
	}
	if e.FailedOn != (ids.Node{}) {
		a.failedOn = im.nodes[e.FailedOn]
		if a.failedOn == nil { // it left so long ago that it is forgotten
			a.failedOn = &node{info: &NodeInfo{ID: e.FailedOn}}
		}
	}
	for i := range e.Sessions {
		if err := im.restoreSession(a, &e.Sessions[i]); err != nil {
			return fmt.Errorf("attempt %d: %w", e.Sessions[i].Attempt, err)
		}
	}
	var errs [5]error
	a.completed, errs[0] = resolve(e.Completed, im.completionOf)
	a.delivered, errs[1] = resolve(e.Delivered, im.completionOf)
	a.repeats, errs[2] = resolve(e.Repeats, im.completionOf)
	a.deliveredRepeats, errs[3] = resolve(e.DeliveredRepeats, im.completionOf)
	a.discarded, errs[4] = resolve(e.Discarded, im.completionOf)
	return errors.Join(errs[:]...)
}

// checkMaster compares the attempt of a live application with what the scheduler has of it.
func (a *app) checkMaster(queued *scheduler.ExportedApp) error {
	if len(a.attempts) == 0 || a.attempt().State.Final() {
		return errors.New("the scheduler has it, and it has no live attempt")
	}
	t := a.attempt()
	isBeingLaunched := !t.recovered && (t.State == AttemptAllocated || t.State == AttemptSaving)
	switch {
	case queued.Master.Waiting && t.State != AttemptScheduled:
		return fmt.Errorf("it asks for a master, and its attempt is %s", t.State)
	case t.State == AttemptScheduled && !queued.Master.Waiting && queued.BackOffEndMs == 0:
		return errors.New("its attempt neither asks for a master nor backs off")
	case isBeingLaunched && !a.Submission.Unmanaged() && t.master() == nil:
		return fmt.Errorf("its attempt is %s, and has no container for its master", t.State)
	}
	return nil
}

func (im *importer) nodeSetOf(positions []int32) (set nodeSet, err error) {
	for _, i := range positions {
		if i < 0 || int(i) >= len(im.nodeOrder) || !im.nodeOrder[i].active {
			return nil, fmt.Errorf("there is no active node at position %d", i)
		}
		set.add(im.nodeOrder[i].slot)
	}
	return set, nil
}

func (a *app) ownContainer(id ids.Container) (*container, error) {
	if k := a.findContainer(id); k != nil && k.ID == id {
		return k, nil
	}
	return nil, fmt.Errorf("it has no container %s", id)
}

// restoreContainers relies on this: between batches, every running container was in its node's latest report.
func (a *app) restoreContainers(list []ExportedContainer) error {
	for _, e := range list {
		k, err := a.ownContainer(e.ID)
		if err != nil {
			return err
		}
		if e.Phase >= ended {
			return fmt.Errorf("%s: %d is not a phase", e.ID, e.Phase)
		}
		k.phase, k.fetchedMs, k.version = e.Phase, e.FetchedMs, e.Version
		k.cores, k.use, k.estimate = e.Cores, e.Use, e.Estimate
	}
	for _, t := range a.attempts {
		for k := range t.containers.all {
			if k.phase == Running {
				k.beat = k.node.beat
				k.node.running++
				k.countWorking(1)
				k.node.listed++
				a.ranOn.add(k.node.slot)
			}
		}
	}
	return nil
}

func (im *importer) completionOf(e ExportedCompletion) (k Completion, err error) {
	k = Completion{Seq: e.Seq, Attempt: e.Attempt, Exit: e.Exit, Diagnostics: e.Diagnostics}
	if e.Reporter != (ids.Node{}) {
		k.reporter, err = im.knownNode(e.Reporter)
	}
	return k, err
}

func (im *importer) restoreSession(a *app, e *ExportedSession) error {
	t := a.findAttempt(e.Attempt)
	if t == nil {
		return errors.New("it has a session, and no record")
	}
	t.lastSeq = max(t.lastSeq, e.LastSeq)
	t.recovered, t.unstarted, t.unanswered = e.Recovered, e.Unstarted, e.Unanswered
	t.awaitsStops, t.unlocalised = e.AwaitsStops, e.Unlocalised
	t.registered, t.responseID, t.seenNodes = e.Registered, e.ResponseID, e.SeenNodes
	t.lastReply = e.LastReply.cloneFor(a.Submission)
	if len(e.Released)+len(e.EndsPassedOn) > 0 {
		t.released, t.endsPassedOn = setOf(e.Released), setOf(e.EndsPassedOn)
	}
	var errs [4]error
	t.tokens, errs[0] = im.nodeSetOf(e.TokensFor)
	t.unfetched, errs[1] = resolve(e.Unfetched, func(id ids.Container) (int64, error) {
		_, err := a.ownContainer(id)
		return id.Seq, err
	})
	t.inherited, errs[2] = resolve(e.Inherited, a.ownContainer)
	t.resized, errs[3] = resolve(e.Resized, func(r ExportedResize) (resizeNotice, error) {
		k, err := a.ownContainer(r.Container)
		return resizeNotice{k, r.Grown}, err
	})
	return errors.Join(errs[:]...)
}
