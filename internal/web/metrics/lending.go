package metrics

import (
	"github.com/clew-project/clew/internal/base/promtext"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/web/figures"
)

func writeLending(w *Writer, l *figures.Lending) {
	w.Gauge("clew_lending_mode", "1 for the value of clew.reclaim.mode that is in force.")
	for mode := range scheduler.ReclaimOn + 1 {
		w.Sample(promtext.OneIf(mode == l.Mode), "mode", mode.String())
	}
	w.Gauge("clew_lending_nodes", "Running nodes, by whether they can lend or why not.")
	for _, state := range figures.LendingStates {
		w.Sample(float64(l.Nodes[state]), "state", string(state))
	}
	memory := []string{"resource", resource.MemoryName}
	w.Gauge("clew_lending_available", "Idle memory that could still be lent.").Sample(float64(l.LendableMB), memory...)
	w.Gauge("clew_lending_observed", "What would run on lent memory now, while lending is only observed.").
		Sample(float64(l.Observed.MemoryMB), memory...)
	w.Counter("clew_lending_observed_work_seconds_total", "That, summed over time.").
		Sample(l.Observed.GainedMBSeconds, memory...)
	w.Counter("clew_lending_observed_evictions_total", "Containers that would have been evicted.").
		Sample(float64(l.Observed.Evicted))
	w.Counter("clew_lending_observed_lost_work_seconds_total", "Their sizes times how long they would have run.").
		Sample(l.Observed.LostMBSeconds, memory...)
}

func (w *queueWriter) writeLoans() {
	w.byPartition("clew_queue_lent", "What extra containers hold of lent memory. It is no part of what is allocated.",
		func(p *figures.Partition) resource.Vector { return p.Extra })
	w.Counter("clew_queue_extra_containers_total", "Containers granted on lent memory.")
	w.each(func(q *figures.Queue) { w.Sample(float64(q.Counters.Extra), "queue", q.Path) })
	w.Counter("clew_queue_promoted_containers_total", "Extra containers that became regular ones.")
	w.each(func(q *figures.Queue) { w.Sample(float64(q.Counters.Promoted), "queue", q.Path) })
	w.Counter("clew_queue_evicted_containers_total", "Extra containers that were ended to give lent memory back.")
	w.each(func(q *figures.Queue) { w.Sample(float64(q.Counters.Evicted.Containers), "queue", q.Path) })
	w.Counter("clew_queue_evicted_work_seconds_total", "Their sizes times how long they had run.")
	w.each(func(q *figures.Queue) {
		for i, workMs := range q.Counters.Evicted.WorkMs {
			w.Sample(workMs/1000, "queue", q.Path, "resource", w.Config.Types[i].Name)
		}
	})
}
