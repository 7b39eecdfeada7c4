package metrics

import (
	"slices"

	"github.com/clew-project/clew/internal/base/promtext"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/web/figures"
)

// bounded returns at most limit queues: configured ones before those that users had created, and upper ones first.
// Each queue's figures include those below it, so the totals stay whole.
func bounded(root *figures.Queue, limit int) (kept []*figures.Queue, omitted int) {
	all := []*figures.Queue{root}
	for i := 0; i < len(all); i++ {
		all = append(all, all[i].Children...)
	}
	slices.SortStableFunc(all, func(a, b *figures.Queue) int { return int(promtext.OneIf(a.Dynamic) - promtext.OneIf(b.Dynamic)) })
	return all[:min(len(all), limit)], max(len(all)-limit, 0)
}

type queueWriter struct {
	*Writer
	*state
	queues []*figures.Queue
}

func writeQueues(out *Writer, s *state, limit int) {
	queues, omitted := bounded(s.root, limit)
	out.Gauge("clew_queues_omitted", "Queues that have no series of their own, for the bound on their number.").Sample(float64(omitted))
	w := &queueWriter{out, s, queues}
	w.writeAmounts()
	w.writeWaits()
	w.writeCounts()
	w.writePreemption()
	if s.lending != nil {
		w.writeLoans()
	}
}

func (w *queueWriter) each(write func(q *figures.Queue)) {
	for _, q := range w.queues {
		write(q)
	}
}

func (w *queueWriter) byPartition(name, help string, amount func(*figures.Partition) resource.Vector) {
	w.Gauge(name, help)
	w.each(func(q *figures.Queue) {
		for i := range q.Partitions {
			w.amounts(w.Config.Types, amount(&q.Partitions[i]), "queue", q.Path, "partition", q.Partitions[i].Partition)
		}
	})
}

func (w *queueWriter) writeAmounts() {
	type partition = *figures.Partition
	w.Gauge("clew_queue_info", "Always 1. A parent's series include its children's.")
	w.each(func(q *figures.Queue) {
		kind := "parent"
		if q.Leaf {
			kind = "leaf"
		}
		w.Sample(1, "queue", q.Path, "kind", kind)
	})
	w.byPartition("clew_queue_demand", "Allocated plus pending, never capped.", func(p partition) resource.Vector { return p.Demand })
	w.byPartition("clew_queue_allocated", "What containers hold.", func(p partition) resource.Vector { return p.Allocated })
	w.byPartition("clew_queue_reserved", "Room held on nodes for containers that do not fit yet.", func(p partition) resource.Vector { return p.Reserved })
	w.byPartition("clew_queue_guarantee", "Effective capacity, or steady fair share.", func(p partition) resource.Vector { return p.Guarantee })
	w.byPartition("clew_queue_borrowed", "What is allocated above the guarantee.", func(p partition) resource.Vector { return p.Borrowed })
	w.byPartition("clew_queue_maximum", "The most that the queue may hold.", func(p partition) resource.Vector { return p.Maximum.Min(p.Total) })
}

func (w *queueWriter) byClass(write func(q *figures.Queue, class scheduler.Class, labels ...string)) {
	w.each(func(q *figures.Queue) {
		for class := scheduler.Admission; class < scheduler.ClassCount; class++ {
			write(q, class, "queue", q.Path, "class", class.String())
		}
	})
}

func (w *queueWriter) secondsSince(ms int64) float64 {
	if ms == 0 {
		return 0
	}
	return float64(w.NowMs-ms) / 1000
}

func (w *queueWriter) writeWaits() {
	w.Gauge("clew_queue_pending", "What applications ask for, by the class of what they wait for.")
	w.byClass(func(q *figures.Queue, class scheduler.Class, labels ...string) {
		w.amounts(w.Config.Types, q.PendingBy[class], labels...)
	})
	w.Gauge("clew_queue_waiting_apps", "Applications that wait, by class.")
	w.byClass(func(q *figures.Queue, class scheduler.Class, labels ...string) {
		w.Sample(float64(q.Waiting[class]), labels...)
	})
	w.Gauge("clew_queue_longest_wait_seconds", "The longest wait under way, by the class that it is in now.")
	w.byClass(func(q *figures.Queue, class scheduler.Class, labels ...string) {
		w.Sample(w.secondsSince(q.OldestWaitSinceMs[class]), labels...)
	})
	w.Gauge("clew_queue_below_guarantee_seconds", "How long a leaf has had demand and less than its guarantee, or 0.")
	w.each(func(q *figures.Queue) {
		for i := 0; q.Leaf && i < len(q.Partitions); i++ {
			w.Sample(w.secondsSince(q.Partitions[i].StarvedSinceMs), "queue", q.Path, "partition", q.Partitions[i].Partition)
		}
	})
	w.Histograms("clew_queue_time_to_guarantee_seconds", "How long each ended period below the guarantee lasted.")
	w.each(func(q *figures.Queue) { w.Histogram(&q.Counters.TimeToGuarantee, figures.WaitBounds, "queue", q.Path) })
}

func (w *queueWriter) writeCounts() {
	w.Gauge("clew_queue_apps", "Live applications. One is running from its first container on.")
	w.each(func(q *figures.Queue) {
		w.Sample(float64(w.apps[q.Path].Pending), "queue", q.Path, "state", "pending")
		w.Sample(float64(w.apps[q.Path].Running), "queue", q.Path, "state", "running")
	})
	w.Counter("clew_queue_apps_submitted_total", "Applications accepted or recovered.")
	w.each(func(q *figures.Queue) { w.Sample(float64(q.Counters.Apps.Submitted), "queue", q.Path) })
	w.Counter("clew_queue_apps_ended_total", "Applications that have ended, by final state.")
	w.each(func(q *figures.Queue) {
		w.Sample(float64(q.Counters.Apps.Finished), "queue", q.Path, "state", "finished")
		w.Sample(float64(q.Counters.Apps.Failed), "queue", q.Path, "state", "failed")
		w.Sample(float64(q.Counters.Apps.Killed), "queue", q.Path, "state", "killed")
	})
	w.Counter("clew_queue_containers_allocated_total", "Containers granted.")
	w.each(func(q *figures.Queue) { w.Sample(float64(q.Counters.AllGranted()), "queue", q.Path) })
}

func (w *queueWriter) writePreemption() {
	byMode := func(write func(losses *figures.Losses, queue, mode string)) {
		w.each(func(q *figures.Queue) {
			write(&q.Counters.Preempted, q.Path, "killed")
			write(&q.Counters.WouldBePreempted, q.Path, "observed")
		})
	}
	w.Counter("clew_queue_preempted_containers_total", "The queue's containers that preemption killed, or would have under observe_only.")
	byMode(func(losses *figures.Losses, queue, mode string) {
		w.Sample(float64(losses.Containers), "queue", queue, "mode", mode)
	})
	w.Counter("clew_queue_preempted_work_seconds_total", "Their sizes times how long they had run.")
	byMode(func(losses *figures.Losses, queue, mode string) {
		for i, workMs := range losses.WorkMs {
			w.Sample(workMs/1000, "queue", queue, "mode", mode, "resource", w.Config.Types[i].Name)
		}
	})
}
