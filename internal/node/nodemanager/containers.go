package nodemanager

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/internal/node/health"
	"github.com/clew-project/clew/internal/node/journal"
)

// containers is the table of the node's containers. room.go has the part that counts what they take.
type containers struct {
	*common
	apps   *applications
	health *health.Checker

	mu         sync.Mutex
	byID       map[ids.Container]*container
	changed    chan struct{} // closed and replaced when a container arrives or ends, or a size changes
	stopping   bool
	capacity   resource.Vector
	admitted   resource.Vector     // what the regular containers that have processes, or are about to, are allowed
	extras     map[*container]bool // the extra ones that have, or are about to
	promotions map[ids.Container]promotion
	freeGPUs   []int
	increased  []*yarnpb.Container       // since the last heartbeat
	refusals   []*yarnpb.ContainerStatus // since the last heartbeat
}

func newContainers(n *common, apps *applications, checker *health.Checker) *containers {
	return &containers{
		common: n, apps: apps, health: checker,
		byID: map[ids.Container]*container{}, changed: make(chan struct{}),
		extras: map[*container]bool{}, promotions: map[ids.Container]promotion{},
		capacity: n.configured, freeGPUs: slices.Clone(n.gpus),
	}
}

// enter adds a container that has arrived, and its application if that is new here. It holds mu throughout, so that
// whoever finishes the application and then lists its containers cannot miss this one.
func (t *containers) enter(a arrival) (c *container, newApp bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	id := a.grant.ContainerId.ID()
	switch {
	case t.stopping:
		return nil, false, fmt.Errorf("%s is shutting down", t.id)
	case t.byID[id] != nil && t.apps.find(id.Attempt.App) != nil:
		return nil, false, errReplayed(id)
	}
	app, newApp := t.apps.findOrAdd(a)
	if err := app.takeOn(a); err != nil {
		return nil, false, err
	}
	return t.add(app, a.grant), newApp, nil
}

// restore adds a container of the previous run.
func (t *containers) restore(app *application, grant *yarnpb.ContainerTokenIdentifier) *container {
	t.mu.Lock()
	defer t.mu.Unlock()
	app.addWorking(1)
	return t.add(app, grant)
}

// add needs mu.
func (t *containers) add(app *application, grant *yarnpb.ContainerTokenIdentifier) *container {
	c := &container{id: grant.ContainerId.ID(), app: app, grant: grant, ended: make(chan struct{})}
	c.size, _ = grant.Resource.Vector(t.types) // a resource type that this node lacks is not counted
	c.ctx, c.cancel = context.WithCancelCause(t.tasks.Context())
	t.byID[c.id] = c
	t.announce()
	return c
}

// announce wakes whoever waits on changed. The caller holds mu.
func (t *containers) announce() {
	close(t.changed)
	t.changed = make(chan struct{})
}

// refuseNew makes enter fail from now on.
func (t *containers) refuseNew() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopping = true
}

// find returns nil for a container that is not in the table.
func (t *containers) find(id ids.Container) *container {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byID[id]
}

// where returns the containers that keep accepts, in order. It calls keep with mu held.
func (t *containers) where(keep func(*container) bool) (selected []*container) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range t.byID {
		if keep(c) {
			selected = append(selected, c)
		}
	}
	slices.SortFunc(selected, func(a, b *container) int { return a.id.Compare(b.id) })
	return selected
}

func (t *containers) all() []*container {
	return t.where(func(*container) bool { return true })
}

// running returns the containers that have not ended, with those that have no process yet.
func (t *containers) running() []*container {
	return t.where(func(c *container) bool { return c.end == nil })
}

func (t *containers) of(app *application) []*container {
	return t.where(func(c *container) bool { return c.app == app })
}

// containerInfo is a container at one moment.
type containerInfo struct {
	state         string
	size          resource.Vector
	end           ending // with ExitUnset while it runs
	running       bool
	isMaster      bool
	executionType yarnpb.ExecutionType
}

func (i containerInfo) extra() bool { return i.executionType == yarnpb.ExecutionType_OPPORTUNISTIC }

func (t *containers) info(c *container) containerInfo {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, end := c.outcome()
	return containerInfo{
		state: c.state(), size: c.size, end: *end, running: c.end == nil,
		isMaster: c.isMaster(), executionType: c.grant.GetExecutionType(),
	}
}

// infoByID describes a container that is not in the table as not running.
func (t *containers) infoByID(id ids.Container) containerInfo {
	c := t.find(id)
	if c == nil {
		return containerInfo{}
	}
	return t.info(c)
}

func (t *containers) status(c *container) *yarnpb.ContainerStatus {
	t.mu.Lock()
	defer t.mu.Unlock()
	return c.status()
}

// setEnded publishes a container's end, and the room that it leaves.
func (t *containers) setEnded(c *container, end ending) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c.end = &end
	t.vacate(c)
	t.announce()
}

// note adds to a container's journal. It has none if that could not be written, or has been deleted since.
func (t *containers) note(c *container, change containerRecord) {
	err := journal.Append(t.journalOf(c.id), change)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.warnIf(err, "cannot write a container's state", "container", c.id)
		t.diskChecker.Doubt()
	}
}

// kill ends a container, unless it has ended or is being killed. It does not wait.
func (t *containers) kill(c *container, why ending) {
	if c.ctx.Err() == nil {
		t.note(c, containerRecord{Killed: &why})
		c.cancel(why)
	}
}

// awaitArrival returns nil for a container that has come and gone, or does not come in time.
func (t *containers) awaitArrival(ctx context.Context, id ids.Container, patience time.Duration) *container {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		t.mu.Lock()
		c, changed := t.byID[id], t.changed
		app := t.apps.find(id.Attempt.App)
		gone := app != nil && (app.finished() || app.hasRun(id))
		t.mu.Unlock()
		if c != nil || gone {
			return c
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}
