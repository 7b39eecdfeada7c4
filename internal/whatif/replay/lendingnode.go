package replay

import (
	"cmp"
	"slices"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/evict"
	"github.com/clew-project/clew/internal/core/resource"
)

// leastPace is what an extra container gets done on processors that regular ones keep busy.
const leastPace = 0.01

// host is what a node keeps where memory is lent.
type host struct {
	tenants []*tenant
	// idle holds if its last report had no container.
	idle           bool
	backoffUntilMs int64
	// busySinceMs is when its processors became busy, if they are.
	busy        bool
	busySinceMs int64
}

// report plays one heartbeat: the node measures its containers, evicts if it must, and says whether it lends.
func (s *sim) report(n *node) {
	if len(n.record.Size) == 0 || n.idle && len(n.tenants) == 0 {
		return
	}
	n.idle = len(n.tenants) == 0
	s.runContainers(n)
	memory, victims := s.chooseVictims(n)
	for _, victim := range victims {
		n.backoffUntilMs = max(n.backoffUntilMs, s.nowMs+evict.BackoffMs(s.nowMs-victim.grantMs))
	}
	statuses := s.lender.statuses[:0]
	for _, t := range n.tenants {
		if !t.started {
			continue
		}
		status := t.status()
		if slices.Contains(victims, t) {
			status.Ended, status.Evicted, status.Exit = true, true, cluster.ExitPreempted
		}
		t.reported, statuses = true, append(statuses, status)
	}
	s.lender.statuses = statuses
	word := cluster.NodeLending{State: n.lendingState(s.nowMs), MemoryMB: memory.MemoryMB, UsedMB: memory.UsedMB}
	beat := cluster.Heartbeat{Node: n.id, ResponseID: n.responseID, Lending: word, Containers: statuses}
	n.responseID = s.cluster.Heartbeat(&beat).ResponseID
}

func (t *tenant) status() cluster.ContainerStatus {
	return cluster.ContainerStatus{ID: t.id, Extra: t.extra, Use: t.sums}
}

// runContainers brings the containers up to now. Extra ones share the CPU that regular ones leave.
func (s *sim) runContainers(n *node) {
	var regular, extra float64
	for _, t := range n.tenants {
		switch {
		case !t.started:
		case t.extra:
			extra += float64(t.use.MilliCores)
		default:
			regular += float64(t.use.MilliCores)
		}
	}
	all := 1000 * float64(cmp.Or(n.record.Cores, n.record.Size[resource.VCoresName], 1))
	busy := regular+extra >= busyShare*all
	if busy && !n.busy {
		n.busySinceMs = s.nowMs
	}
	n.busy = busy
	pace := min(max((all-regular)/max(extra, 1), leastPace), 1)
	for _, t := range n.tenants {
		switch {
		case !t.started:
		case t.extra && t.use.MilliCores > 0:
			s.holdBack(t, t.advance(s.nowMs, pace))
		default:
			t.advance(s.nowMs, 1)
		}
	}
}

// advance lets a container work at some part of its recorded pace, and returns the time that it has lost by that.
func (t *tenant) advance(nowMs int64, pace float64) (lostMs int64) {
	ms := nowMs - t.seenMs
	workedMs := int64(float64(ms) * pace)
	t.seenMs, t.workedMs = nowMs, t.workedMs+workedMs
	if !t.measured() {
		return 0
	}
	mb := max(t.use.MemoryMB(t.workedMs, t.lifeMs), 1)
	t.mbMs += mb * ms
	t.cpuUs += t.use.MilliCores * workedMs
	t.sums = cluster.Use{
		MemoryMB: int32(mb), PeakMB: int32(mb), // it never shrinks
		MBSeconds: t.mbMs / 1000, CPUMs: t.cpuUs / 1000, MeasuredMs: t.sums.MeasuredMs + ms,
	}
	return ms - workedMs
}

// holdBack makes a container's work last longer.
func (s *sim) holdBack(t *tenant, ms int64) {
	st := &t.app.stages[t.stage]
	switch {
	case ms == 0:
	case !st.Elastic():
		t.owedMs += ms
	case st.width() > 0:
		st.work(s.nowMs)
		st.leftMs += ms
		s.timePhase(t.app, t.stage)
	}
}

// usedMB takes a container that was not measured to use all that it has.
func (t *tenant) usedMB() int64 {
	if t.measured() {
		return int64(t.sums.MemoryMB)
	}
	return t.sizeMB
}

// chooseVictims follows the NodeManager's rule, and returns the node's memory as it is without them.
func (s *sim) chooseVictims(n *node) (memory evict.Node, victims []*tenant) {
	memory.MemoryMB = n.record.Size[resource.MemoryName]
	memory.MemoryMB = min(cmp.Or(n.record.RealMB, memory.MemoryMB), memory.MemoryMB)
	isNewExtra := func(t *tenant) bool { return t.extra && !t.reported }
	for _, t := range n.tenants {
		if t.started && !isNewExtra(t) {
			memory.UsedMB += t.usedMB()
		}
	}
	before := memory
	var extras []evict.Extra
	for _, t := range n.tenants {
		if !t.started || !t.extra {
			continue
		}
		if isNewExtra(t) && !before.Admits(t.sizeMB) {
			victims = append(victims, t)
			continue
		}
		if isNewExtra(t) {
			memory.UsedMB += t.usedMB()
		}
		extras = append(extras, evict.Extra{ID: t.id, SizeMB: t.sizeMB, UsedMB: t.usedMB(), RanMs: s.nowMs - t.grantMs})
	}
	for _, victim := range memory.Victims(extras) {
		victims = append(victims, s.lender.tenants[victim.ID])
		memory.UsedMB -= victim.UsedMB
	}
	return memory, victims
}

const (
	busyShare = 0.9
	busyMs    = 4000
)

func (n *node) lendingState(nowMs int64) cluster.LendingState {
	switch {
	case n.record.CannotLend:
		return cluster.CannotEnforce
	case nowMs < n.backoffUntilMs:
		return cluster.BackingOff
	case n.busy && nowMs-n.busySinceMs >= busyMs:
		return cluster.CPUPressure
	}
	return cluster.Lends
}
