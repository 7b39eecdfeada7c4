package nodemanager

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/evict"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/internal/node/cgroup"
	"github.com/clew-project/clew/internal/node/machine"
)

// daemonReserveMB is kept back from what the machine or an enclosing cgroup has to spare, for the NodeManager's own
// growth and the helpers of new containers.
const daemonReserveMB = 64

// lender runs extra containers in the memory that regular ones hold and do not use, and takes it back. Three things
// see to it that an owner gets its memory, each for when the one before is too slow:
//
//  1. The guard, in guard.go, evicts when use nears the real memory.
//  2. A ceiling on all containers together makes the kernel kill among them, and so not a daemon.
//  3. Extra containers' OOM scores make the kernel choose them, at that ceiling or at any limit around it.
//
// None of these is in force while the node has no extra container.
type lender struct {
	*common
	containers *containers
	isolator   *isolator
	unfit      error // why this run of the node can never lend

	spareMB atomic.Int64                       // the most that all containers could hold, whatever the node's size
	pause   atomic.Pointer[pause]              // the latest, or nil
	word    atomic.Pointer[yarnpb.NodeLending] // replaced, never changed
	loads   loads                              // belongs to the task that reviews

	wake, refit chan struct{} // each holds a request, to the guard and to the task that fits the ceiling

	fitting sync.Mutex
	watch   io.Closer // of the kernel's killer; not nil while there is a ceiling
}

func newLender(n *common, containers *containers, isolator *isolator) *lender {
	l := &lender{
		common: n, containers: containers, isolator: isolator,
		wake: make(chan struct{}, 1), refit: make(chan struct{}, 1),
	}
	switch {
	case n.barToLending() != nil:
		l.unfit = n.barToLending()
	case isolator.cgroups == nil:
		l.unfit = fmt.Errorf("it has no cgroups: %w", isolator.noCgroups)
	case cgroup.OwnScore() > 0:
		l.unfit = fmt.Errorf("its oom_score_adj is %d, so the kernel might kill a regular container before an extra one",
			cgroup.OwnScore())
	default:
		l.unfit = isolator.cgroups.CheckLending()
	}
	if l.unfit == nil {
		l.measureSpare() // a recovered container may be launched before the start
	}
	return l
}

// start follows the recovery of the previous run's containers.
func (l *lender) start() {
	if len(l.containers.running()) > 0 {
		// It knows neither their load nor whether the previous run had just evicted.
		l.pauseFor(restartPause, "it has restarted")
	}
	l.review()
	if l.isolator.cgroups != nil && len(l.containers.lent().live) == 0 {
		l.warnIf(l.isolator.cgroups.LiftCeiling(), "cannot lift the limit on all containers together")
	}
	l.tasks.Go(l.guard)
	l.tasks.Go(l.keepCeiling)
	l.tasks.Every(min(l.monitorInterval, time.Second), l.reviewIfDue)
}

// Close leaves the ceiling as it is, for the containers that outlive this process.
func (l *lender) Close() error {
	l.fitting.Lock()
	defer l.fitting.Unlock()
	if l.watch == nil {
		return nil
	}
	return l.watch.Close()
}

// poke has the guard look, and the ceiling fitted, after a change to the containers.
func (l *lender) poke() {
	nudge(l.wake)
	nudge(l.refit)
}

// cannotEnforce returns why the node could not take lent memory back, or nil.
func (l *lender) cannotEnforce() error {
	if l.unfit != nil {
		return l.unfit
	}
	outside := l.containers.where(func(c *container) bool { return c.end == nil && c.outside })
	if len(outside) > 0 {
		return errors.New("containers from before its restart are outside its cgroup")
	}
	return nil
}

// measureSpare finds how much the containers could hold if everything else stayed as it is.
func (l *lender) measureSpare() {
	tree := l.isolator.cgroups
	// Containers may grow or shrink between these reads. The lesser figure errs on the safe side.
	heldBytes := tree.HeldBytes()
	spareBytes := min(tree.SpareBytes(), machine.AvailableBytes())
	heldBytes = min(heldBytes, tree.HeldBytes())
	l.spareMB.Store(max((heldBytes+spareBytes)>>20-daemonReserveMB, 0))
}

// memory returns the real memory and its use. The node has cgroups.
func (l *lender) memory() evict.Node {
	_, capacity := l.containers.room()
	return evict.Node{
		MemoryMB: min(capacity[resource.Memory], l.spareMB.Load()),
		UsedMB:   wholeMB(l.isolator.cgroups.HeldBytes()),
	}
}

// admit is the last step before a launch. It refuses an extra container for which there is no room, and otherwise
// returns with the ceiling in place.
func (l *lender) admit(c *container) error {
	defer l.poke()
	now := l.containers.info(c)
	if !now.extra() {
		return nil
	}
	err := l.checkRoom(now.size[resource.Memory])
	if err == nil {
		err = l.fitCeilingOrPause()
	}
	if err != nil {
		why := fmt.Sprintf("Container %s was to run on lent memory, and %s did not start it: %v.", c.id, l.id, err)
		l.containers.markEvicted(c, eviction(why))
	}
	return c.ctx.Err()
}

// fitCeilingOrPause keeps the ResourceManager from sending one container after another for the node to refuse.
func (l *lender) fitCeilingOrPause() error {
	err := l.fitCeiling()
	if err != nil {
		l.pauseFor(ceilingPause, "it has failed to limit its containers together")
	}
	return err
}

func (l *lender) checkRoom(sizeMB int64) error {
	if err := l.cannotEnforce(); err != nil {
		// Memory that nobody has been granted needs no enforcing.
		if l.containers.lent().overbookedMB() > 0 {
			return fmt.Errorf("the node lends nothing, since %w", err)
		}
		return nil
	}
	node := l.memory()
	if !node.Admits(sizeMB) {
		return fmt.Errorf("containers use %s", describeUse(node))
	}
	return nil
}

func describeUse(node evict.Node) string {
	return fmt.Sprintf("%s of the node's %s", formatMB(node.UsedMB<<20), formatMB(node.MemoryMB<<20))
}

// eviction is the only ending to which a node gives this status. The ResourceManager's own preemptions are kills here.
func eviction(why string) ending {
	return ending{cluster.ExitPreempted, why}
}

// keepCeiling is a task of its own, because a lower ceiling can take long to set, and the guard must not wait.
func (l *lender) keepCeiling() {
	for {
		select {
		case <-l.refit:
			l.warnIf(l.fitCeiling(), "cannot limit all containers together")
		case <-l.tasks.Context().Done():
			return
		}
	}
}

// fitCeiling sets the limit on all containers together, or lifts it once no extra container is left to kill.
func (l *lender) fitCeiling() (err error) {
	tree := l.isolator.cgroups
	if tree == nil {
		return nil
	}
	l.fitting.Lock()
	defer l.fitting.Unlock()
	lent := l.containers.lent()
	if len(lent.live) == 0 || l.unfit != nil {
		if l.watch == nil && l.unfit == nil {
			return nil
		}
		if l.watch != nil {
			err = l.watch.Close()
			l.watch = nil
		}
		return errors.Join(err, tree.LiftCeiling())
	}
	if l.watch == nil {
		l.watch, err = tree.WatchShortage(l.noteShortage)
		if err != nil {
			return err
		}
	}
	// Regular containers alone never reach the ceiling, so it does them no harm if the NodeManager dies and leaves it.
	// At a cgroup's limit the kernel can kill again before its victim's memory is free, so there should be room for one
	// extra container beside them. That gets at most half of what is spare, or the machine would thrash first.
	node := l.memory()
	cushionedMB := min(lent.regularMB+lent.largestMB(), (node.MemoryMB+l.spareMB.Load())/2)
	ceilingMB := max(node.MemoryMB, lent.regularMB, cushionedMB)
	if node.UsedMB >= ceilingMB {
		return nil // the real memory has shrunk, and the guard chooses better than the kernel would
	}
	return tree.SetCeiling(ceilingMB << 20)
}

// noteShortage is called when the kernel is about to kill.
func (l *lender) noteShortage() {
	l.isolator.shortageAtMs.Store(time.Now().UnixMilli())
	nudge(l.wake)
}

// pause is a time in which the node backs off.
type pause struct {
	until  time.Time
	reason string
}

// restartPause is long enough to see the load of the containers that a new NodeManager has inherited.
const restartPause = 10 * time.Second

// ceilingPause follows a failure to set the ceiling, which may last.
const ceilingPause = time.Minute

// pauseFor never shortens a pause.
func (l *lender) pauseFor(length time.Duration, event string) {
	next := &pause{time.Now().Add(length), fmt.Sprintf("%s in the last %.0f s", event, length.Seconds())}
	for {
		latest := l.pause.Load()
		if latest != nil && latest.until.After(next.until) || l.pause.CompareAndSwap(latest, next) {
			return
		}
	}
}

// backOff follows an eviction.
func (l *lender) backOff(victim *container) {
	ms := evict.BackoffMs(victim.meter.read().ranMs(time.Now()))
	l.pauseFor(time.Duration(ms)*time.Millisecond, "it has evicted a container")
	nudge(l.refit)
}
