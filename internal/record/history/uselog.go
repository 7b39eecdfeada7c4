package history

import (
	"slices"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/record/trace"
)

// maxUses bounds the containers of a stage whose measured use a trace has.
const maxUses = 32

// useLog has the use of one in 1<<Thinning of a stage's measured containers.
type useLog struct {
	Count    int64       `json:"count,omitempty"`
	Uses     []trace.Use `json:"uses,omitempty"`
	Thinning uint        `json:"thinning,omitempty"`
}

func (l *useLog) add(use trace.Use) {
	if isSampled(l.Count, l.Thinning) {
		if len(l.Uses) == maxUses {
			l.Uses, l.Thinning = everyOther(l.Uses), l.Thinning+1
		}
		l.Uses = append(l.Uses, use)
	}
	l.Count++
}

func (l *useLog) join(next useLog) {
	for _, use := range next.Uses {
		l.add(use)
	}
}

func (l useLog) clone() useLog {
	l.Uses = slices.Clone(l.Uses)
	return l
}

func traceUse(u *cluster.Use) trace.Use {
	return trace.NewUse(int64(u.PeakMB), u.MBSeconds, u.CPUMs, u.MeasuredMs)
}

// machineOf leaves out a node's real memory while that is within a twentieth of its size, since it moves all the time.
func machineOf(report *cluster.NodeReport) trace.Machine {
	m := trace.Machine{Cores: report.Physical[resource.VCores], CannotLend: !report.Lending.State.Able()}
	if !m.CannotLend && 20*report.Lending.MemoryMB < 19*report.Total[resource.Memory] {
		m.RealMB = max(report.Lending.MemoryMB, 1)
	}
	return m
}

// noteUse takes the use of a container that is about to be counted as ended. A preempted task will run again, and the
// start of its life would pass for the whole.
func (w *workload) noteUse(c *cluster.Container, use *cluster.Use, exit int32) {
	if !use.Measured() {
		return
	}
	if c.AM {
		w.masterUse = traceUse(use)
		return
	}
	k := w.findAsk(askKey{c.Priority, c.RequestID})
	if k != nil && k.running > 0 && (w.elastic || exit != cluster.ExitPreempted) {
		k.group.stageOf(keyOf(c)).uses.add(traceUse(use))
	}
}

// measuring is a Cluster that knows what its live containers use.
type measuring interface {
	ContainerUseOf(ids.Container) cluster.LiveUse
}

// cut returns a copy of a live application as if it ended now, with the use so far of the containers that run.
func (r *recorder) cut(w *workload, nowMs int64) *workload {
	running := r.cluster.Containers(w.ID)
	twin := w.cut(running, nowMs)
	c, measures := r.cluster.(measuring)
	if !measures {
		return twin
	}
	for i := range running {
		k := &running[i]
		use := c.ContainerUseOf(k.ID(w.ID)).Use
		ask := w.asks[askKey{k.Priority, k.RequestID}]
		switch {
		case !use.Measured():
		case k.AM:
			twin.masterUse = traceUse(&use)
		case ask != nil:
			twin.stages[slices.Index(w.stages, ask.group.stageOf(keyOf(k)))].uses.add(traceUse(&use))
		}
	}
	return twin
}
