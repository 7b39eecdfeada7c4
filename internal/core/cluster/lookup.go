package cluster

import "github.com/clew-project/clew/internal/core/scheduler"

// lookup holds the lists that findAll uses again and again.
type lookup struct {
	tables []*containerTable
	found  []*container
	ending []*scheduler.Container
	// sum takes what is read only to have it in the cache, so that the compiler keeps the reads.
	sum int
}

// findAll returns the container of each status, or nil for one that is unknown. The list is valid until the next call.
//
// A container was last touched long ago, so each step towards it waits for main memory. Taking one step for all of
// them in a short loop lets the processor wait for many at once.
func (c *Cluster) findAll(statuses []ContainerStatus) []*container {
	l, sum := &c.lookup, 0
	l.tables, l.found, l.ending = emptied(l.tables), emptied(l.found), emptied(l.ending)
	for i := range statuses {
		attempt := &statuses[i].ID.Attempt
		l.tables = append(l.tables, c.apps[attempt.App].tableOf(attempt.Seq))
	}
	for i, t := range l.tables {
		l.found = append(l.found, t.likely(statuses[i].ID.Seq))
	}
	for _, k := range l.found {
		if k != nil {
			sum += int(k.ID.Seq) + int(k.Priority) + int(k.phase) + int(k.use.PeakMB) + int(k.estimate.Ms)
		}
	}
	for i, t := range l.tables {
		k := t.find(statuses[i].ID.Seq)
		l.found[i] = k
		if k != nil && statuses[i].Ended {
			sum += k.node.running
			l.ending = append(l.ending, &k.Container)
		}
	}
	c.sched.Prefetch(l.ending)
	l.sum = sum
	return l.found
}
