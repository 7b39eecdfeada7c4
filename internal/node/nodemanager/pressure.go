package nodemanager

import (
	"runtime"
	"time"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/internal/node/machine"
)

// Pressure must last for the long window to stop lending, so that a few JVMs starting do not. It is over as soon as the
// short window is free of it.
const (
	longWindow  = 4 * time.Second
	shortWindow = 2 * time.Second

	containersShare    = 0.25 // of the processors, or of the time spent waiting for one
	memoryStalledShare = 0.1  // of the time
)

// load holds counters that only grow.
type load struct {
	at                      time.Time
	used, idle              time.Duration // processor time: the containers', and nobody's
	cpuStalled, memoryStall time.Duration
}

// loads are those of the long window, oldest first, and one before it.
type loads []load

func (s *loads) add(now load) {
	*s = append(*s, now)
	for len(*s) > 1 && now.at.Sub((*s)[1].at) >= longWindow {
		*s = (*s)[1:]
	}
}

// lasting reports whether pressed holds over both windows.
func (s loads) lasting(pressed func(from, to load) bool) bool {
	last := s[len(s)-1]
	recent := s[0]
	for _, each := range s {
		if last.at.Sub(each.at) >= shortWindow {
			recent = each
		}
	}
	return last.at.Sub(s[0].at) >= longWindow && pressed(s[0], last) && pressed(recent, last)
}

// cpuPressed reports whether the processors were full, and the containers had a part in that or suffered from it. Idle
// containers on a machine that something else keeps busy are under no pressure.
func (s loads) cpuPressed(cpus, busyShare float64) bool {
	return s.lasting(func(from, to load) bool {
		elapsed := to.at.Sub(from.at).Seconds()
		used := (to.used - from.used).Seconds() / (cpus * elapsed)
		idle := min((to.idle-from.idle).Seconds()/(cpus*elapsed), 1-used)
		waiting := (to.cpuStalled - from.cpuStalled).Seconds() / elapsed
		return 1-max(idle, 0) > busyShare && max(used, waiting) >= containersShare
	})
}

func (s loads) memoryPressed() bool {
	return s.lasting(func(from, to load) bool {
		return (to.memoryStall - from.memoryStall).Seconds() >= memoryStalledShare*to.at.Sub(from.at).Seconds()
	})
}

// emptyReviewEvery is how often a node with no container is reviewed. It has nothing to lend, and is to cost nothing.
const emptyReviewEvery = 30 * time.Second

func (l *lender) reviewIfDue() {
	lends := l.word.Load().GetState() == yarnpb.LendingState_LENDS // so there is a load
	if lends && len(l.containers.running()) == 0 && time.Since(l.loads[len(l.loads)-1].at) < emptyReviewEvery {
		return
	}
	l.review()
}

// review measures the real memory and the pressure anew, and has the ResourceManager told of a change of state.
func (l *lender) review() {
	word := &yarnpb.NodeLending{}
	err := l.cannotEnforce()
	if err != nil {
		word.State, word.Reason = yarnpb.LendingState_CANNOT_ENFORCE.Enum(), new(err.Error())
	} else {
		l.measureSpare()
		word = l.judge()
	}
	before := l.word.Swap(word)
	wasFit := before.GetState() != yarnpb.LendingState_CANNOT_ENFORCE
	if before == nil || wasFit != (err == nil) {
		l.logFitness(err)
	}
	if before != nil && before.GetState() != word.GetState() {
		l.hurry()
	}
	if l.unfit == nil {
		l.poke()
	}
}

func (l *lender) judge() *yarnpb.NodeLending {
	tree, node := l.isolator.cgroups, l.memory()
	now := load{at: time.Now(), used: l.tally.read().cpu, idle: machine.IdleTime()}
	now.cpuStalled, now.memoryStall = tree.Stalls()
	l.loads.add(now)
	word := &yarnpb.NodeLending{MemoryMb: &node.MemoryMB}
	state := yarnpb.LendingState_LENDS
	switch {
	case node.RoomMB() <= 0:
		state, word.Reason = yarnpb.LendingState_MEMORY_PRESSURE, new("containers use "+describeUse(node))
	case l.loads.memoryPressed():
		state, word.Reason = yarnpb.LendingState_MEMORY_PRESSURE, new("processes are waiting for memory")
	case l.loads.cpuPressed(tree.CPULimit(float64(runtime.NumCPU())), l.busyShare):
		state, word.Reason = yarnpb.LendingState_CPU_PRESSURE, new("its processors are busy")
	}
	word.State = &state
	return word
}

// logFitness says whether the node could take lent memory back. That it cannot is a fault only where lending is on.
func (l *lender) logFitness(lack error) {
	switch {
	case lack == nil:
		l.Log.Info("the node is able to lend idle memory")
	case l.lendingWanted:
		l.Log.Warn("the node cannot lend idle memory", "reason", lack)
	default:
		l.Log.Info("the node cannot lend idle memory", "reason", lack)
	}
}

// currentWord is the last review's, with what cannot wait for the next: that the node is backing off, and its use.
//
// The ResourceManager takes what the containers' own figures leave of that use for memory that it cannot lend. So the
// use is made of those same figures, or a container that has just ended would seem to have left its memory behind.
func (l *lender) currentWord() *yarnpb.NodeLending {
	reviewed := l.word.Load()
	if reviewed.GetState() == yarnpb.LendingState_CANNOT_ENFORCE {
		return reviewed
	}
	word := &yarnpb.NodeLending{
		State: reviewed.State, Reason: reviewed.Reason, MemoryMb: reviewed.MemoryMb,
		UsedMb: new(wholeMB(l.containers.heldBytes() + l.isolator.unownedBytes.Load())),
	}
	latest := l.pause.Load()
	if latest != nil && time.Now().Before(latest.until) {
		word.State, word.Reason = yarnpb.LendingState_BACKING_OFF.Enum(), &latest.reason
	}
	return word
}
