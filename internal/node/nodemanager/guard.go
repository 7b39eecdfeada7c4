package nodemanager

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/clew-project/clew/internal/core/evict"
	"github.com/clew-project/clew/internal/core/ids"
)

// The kernel's thresholds and events count the page cache, which keeps a busy node at its limit all day. So the guard
// sets its own alarm: it looks again before all the processors together could have filled the room that is left.
const (
	fastestMBPerMs = 8 // what one processor can fill, with huge pages
	shortestPause  = 2 * time.Millisecond
	longestPause   = 250 * time.Millisecond
	// foresight is about how long a victim's memory takes to come free. As much growth as the last such time has seen
	// is counted as use already.
	foresight = 100 * time.Millisecond
)

// guard evicts, for as long as the node runs. It sleeps while there is no extra container.
func (l *lender) guard() {
	var recent growth
	for {
		var alarm <-chan time.Time
		lent := l.containers.lent()
		if len(lent.live) > 0 {
			alarm = time.After(l.look(lent, &recent))
		}
		select {
		case <-alarm:
		case <-l.wake:
		case <-l.tasks.Context().Done():
			return
		}
	}
}

// look evicts what must go, and returns how long the next look can wait.
func (l *lender) look(lent loans, recent *growth) time.Duration {
	if err := l.cannotEnforce(); err != nil {
		l.evictOverbooked(lent, err)
		return longestPause
	}
	shortage := l.isolator.recentShortage()
	if shortage {
		l.finishKernelKills(lent)
		lent = l.containers.lent()
	}
	// The dying only shrink, so the order of these reads errs towards sparing a container until the next look.
	var dyingMB int64
	for _, loan := range lent.dying {
		dyingMB += loan.heldMB()
	}
	node := l.memory()
	node.UsedMB -= dyingMB
	expected := node
	expected.UsedMB += recent.add(time.Now(), node.UsedMB)
	if expected.RoomMB() < 0 {
		why := "containers used " + describeUse(node)
		if node.RoomMB() >= 0 {
			why += ", and were still growing"
		}
		l.evictCheapest(expected, lent.live, loan.heldMB, why)
	}
	if shortage {
		return shortestPause
	}
	pause := time.Duration(expected.RoomMB()) * time.Millisecond / time.Duration(fastestMBPerMs*runtime.NumCPU())
	return min(max(pause, shortestPause), longestPause)
}

// evictOverbooked is for a node that cannot enforce. It keeps extra containers to the memory that nobody was granted.
func (l *lender) evictOverbooked(lent loans, reason error) {
	bySize := func(each loan) int64 { return each.sizeMB }
	why := fmt.Sprintf("the node lends nothing, since %v", reason)
	l.evictCheapest(evict.Node{UsedMB: lent.overbookedMB()}, lent.live, bySize, why)
}

func (l *lender) evictCheapest(node evict.Node, live []loan, usedMB func(loan) int64, why string) {
	byID := make(map[ids.Container]*container, len(live))
	extras := make([]evict.Extra, len(live))
	for i, loan := range live {
		byID[loan.id] = loan.container
		extras[i] = evict.Extra{ID: loan.id, SizeMB: loan.sizeMB, UsedMB: usedMB(loan)}
		if loan.ctx.Err() == nil { // one that is being stopped anyway costs nothing
			extras[i].RanMs = loan.meter.read().ranMs(time.Now())
		}
	}
	for _, victim := range node.Victims(extras) {
		l.evict(byID[victim.ID], eviction(fmt.Sprintf(
			"Container %s ran on lent memory, and %s took that back: %s.", victim.ID, l.id, why)))
	}
}

// finishKernelKills ends the extra containers of which the kernel has killed a process.
func (l *lender) finishKernelKills(lent loans) {
	for _, loan := range lent.live {
		end, killed := l.isolator.killedByKernel(loan.container)
		if killed {
			l.evict(loan.container, end)
		}
	}
}

// evict kills an extra container at once, unless it has just been promoted.
func (l *lender) evict(c *container, why ending) {
	marked, isCause := l.containers.markEvicted(c, why)
	if !marked {
		return
	}
	if l.unfit == nil && len(l.containers.lent().live) == 0 {
		// The kernel passes over a process that is already freeing its memory. With no other extra container, it
		// would choose a regular one at the ceiling.
		_ = l.isolator.cgroups.LiftCeiling() // the task that fits it tries again, and reports a failure
	}
	l.backOff(c)
	c.killNow()
	if isCause {
		l.tasks.Go(func() { l.containers.note(c, containerRecord{Killed: &why}) }) // the guard waits for no disk
	}
}

// growth remembers the use of the last moments.
type growth []usedAt

type usedAt struct {
	at time.Time
	mb int64
}

// add returns by how much use has grown within the time of foresight.
func (g *growth) add(now time.Time, usedMB int64) int64 {
	*g = slices.DeleteFunc(*g, func(u usedAt) bool { return now.Sub(u.at) > foresight })
	*g = append(*g, usedAt{now, usedMB})
	leastMB := usedMB
	for _, earlier := range *g {
		leastMB = min(leastMB, earlier.mb)
	}
	return usedMB - leastMB
}
