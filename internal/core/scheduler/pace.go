package scheduler

import (
	"math"

	"github.com/clew-project/clew/internal/core/resource"
)

// paceState keeps a leaf from taking the whole cluster in the instant before another queue asks.
// Every grant moves untilMs on by the time that Hadoop would have needed for it, and the leaf borrows
// only once that time has come. A grant that replaces a finished container is free.
//
// The first leaf to be parked was next in policy order, so until its time comes no other borrows either.
// Otherwise spare room would be shared out by pace, and not by guarantee or weight.
type paceState struct {
	untilMs float64
	// credits counts the containers that finished, and are not yet replaced, in the current and the last window.
	credits [2]int64
	window  int64
	// yieldsUntilMs is set while credits may be those of an ended attempt. They do not let the leaf pass a parked one.
	yieldsUntilMs int64
	parked        bool
	timerMs       int64
}

// pacer applies the pace of borrowing. Its state is in each leaf's paceState.
type pacer struct{ *Scheduler }

// creditHeartbeats is the length of a credit window: time for a master to hear of a finish and ask again.
const creditHeartbeats = 3

func (pc *pacer) isPaced() bool {
	return pc.traits.hasQueues && (pc.cfg.Pace.PerHeartbeat > 0 || pc.cfg.Pace.HalfOfFree)
}

// liveCredits returns a leaf's credits as they stand now.
func (pc *pacer) liveCredits(pace *paceState) (credits [2]int64, window int64) {
	window = pc.nowMs / (creditHeartbeats * pc.cfg.HeartbeatMs)
	switch window - pace.window {
	case 0:
		credits = pace.credits
	case 1:
		credits[1] = pace.credits[0]
	}
	return credits, window
}

func (pc *pacer) creditPace(c *Container) {
	pace := &c.acct.leaf().pace
	if pc.isPaced() && !c.Extra {
		pace.credits, pace.window = pc.liveCredits(pace)
		pace.credits[0]++
		if c.App.stage == noAttempt {
			pace.yieldsUntilMs = (pace.window + 2) * creditHeartbeats * pc.cfg.HeartbeatMs
		}
	}
}

func (pc *pacer) chargePace(leaf *account, sh *shape) {
	if !pc.isPaced() {
		return
	}
	pace := &leaf.pace
	pace.credits, pace.window = pc.liveCredits(pace)
	for i := len(pace.credits) - 1; i >= 0; i-- {
		if pace.credits[i] > 0 {
			pace.credits[i]--
			return
		}
	}
	perHeartbeat := float64(leaf.part.nodeCount) * pc.cfg.Pace.PerHeartbeat
	if pc.cfg.Pace.HalfOfFree {
		freeMB := pc.unallocated(leaf.part)[resource.Memory]
		perHeartbeat = float64(leaf.part.nodeCount) + float64(freeMB)/2/float64(max(sh.size[resource.Memory], 1))
	}
	now, heartbeat := float64(pc.nowMs), float64(pc.cfg.HeartbeatMs)
	cost := heartbeat / perHeartbeat
	// An idle leaf has saved up one heartbeat's worth, and a busy one owes only for what it still holds.
	pace.untilMs = min(max(pace.untilMs, now-heartbeat)+cost, now+cost*float64(leaf.used.count))
}

// paceBlocker checks whether a leaf that has its guarantee must wait, because another queue's is unused.
func (pc *pacer) paceBlocker(leaf *account) *Blocker {
	if !pc.mustPace(leaf) {
		return nil
	}
	b := leaf.blocker(BorrowingPace, SettingPace, resource.Memory, &nothing, &leaf.used.size, &leaf.guarantee)
	b.UntilMs = int64(math.Ceil(leaf.borrowsAtMs()))
	return b
}

// turnAtMs returns when the leaf that is parked ahead of this one goes on, or zero if there is none.
func (leaf *account) turnAtMs() int64 {
	paced := leaf.part.paced
	if len(paced) > 0 && paced[0] != leaf {
		return paced[0].pace.timerMs
	}
	return 0
}

func (leaf *account) borrowsAtMs() float64 { return max(leaf.pace.untilMs, float64(leaf.turnAtMs())) }

func (pc *pacer) mustPace(leaf *account) bool {
	if leaf.under || leaf.part.underCount == 0 || leaf.borrowsAtMs() <= float64(pc.nowMs) || !pc.isPaced() {
		return false
	}
	credits, _ := pc.liveCredits(&leaf.pace)
	return credits == [2]int64{} || leaf.turnAtMs() > pc.nowMs && leaf.pace.yieldsUntilMs > pc.nowMs
}

func (pc *pacer) parkForPace(leaf *account) {
	leaf.pace.parked = true
	leaf.part.paced = append(leaf.part.paced, leaf)
	pc.indexer.touch(leaf)
	if len(leaf.part.paced) == 1 {
		pc.wakeForPace(leaf)
	}
}

// wakeForPace asks for a pass when the leaf may borrow again, though not for every single container.
func (pc *pacer) wakeForPace(leaf *account) {
	if leaf.pace.timerMs > pc.nowMs {
		return
	}
	leaf.pace.timerMs = max(int64(math.Ceil(leaf.borrowsAtMs())), pc.nowMs+pc.cfg.HeartbeatMs/50+1)
	pc.setTimer(timer{atMs: leaf.pace.timerMs, kind: paceTimer, leaf: leaf})
}

// unpark lets a leaf try again, and with the first one all that wait behind it.
func (pc *pacer) unpark(leaf *account) {
	p := leaf.part
	switch {
	case !leaf.pace.parked:
	case p.paced[0] != leaf:
		leaf.pace.parked, p.paced = false, without(p.paced, leaf)
	default:
		for _, behind := range p.paced {
			behind.pace.parked = false
			pc.indexer.touch(behind)
		}
		p.paced = truncate(p.paced)
	}
}

// noteGuarantee keeps the count of unused guarantees, and with it the parking of paced leaves.
func (pc *pacer) noteGuarantee(acct *account) {
	p, q := acct.part, acct.queue
	under := len(q.children) == 0 && !q.removed && acct.guaranteeHasRoom(&acct.used.size)
	p.underCount += change(acct.under, under)
	acct.under = under
	if acct.pace.parked && (!pc.mustPace(acct) || acct.pending.count == 0) {
		pc.unpark(acct)
	}
	if p.underCount == 0 && len(p.paced) > 0 {
		pc.unpark(p.paced[0])
	}
	if q.leaf {
		pc.waits.watchEpisode(acct)
	}
}

// guaranteeHasRoom reports whether the smallest container would still fit the guarantee on top of used.
// Resource types of which the queue is guaranteed nothing do not count.
func (acct *account) guaranteeHasRoom(used *resource.Vector) bool {
	calc := &acct.part.calc
	for d := range calc.dims {
		guarantee := acct.guarantee[d]
		smallest := calc.minimum[d]
		if d == resource.Memory {
			smallest = max(smallest, 1)
		} else if guarantee <= 0 {
			continue
		}
		if used[d]+smallest > guarantee {
			return false
		}
	}
	return true
}
