package cluster

import "github.com/clew-project/clew/internal/ids"

// lookup holds the lists that findAll uses again and again.
type lookup struct {
	tables []*containerTable
	found  []*container
	// sum takes what is read only to have it in the cache, so that the compiler keeps the reads.
	sum int
}

// findAll returns the containers with count ids, nil for each that is unknown. The list is valid until the next call.
//
// A container that is about to end was last touched minutes ago, so each step towards it waits for main memory.
// Taking one step for all of them in a short loop lets the processor wait for many at once.
func (c *Cluster) findAll(count int, id func(int) ids.Container) []*container {
	l := &c.lookup
	l.tables, l.found = emptied(l.tables), emptied(l.found)
	for i := range count {
		l.tables = append(l.tables, c.apps[id(i).Attempt.App].tableOf(id(i).Attempt.Seq))
	}
	for i, t := range l.tables {
		l.found = append(l.found, t.likely(id(i).Seq))
	}
	sum := 0
	for _, k := range l.found {
		if k != nil {
			sum += int(k.ID.Seq) + int(k.Priority) + int(k.phase)
		}
	}
	for i, t := range l.tables {
		l.found[i] = t.find(id(i).Seq)
	}
	for _, k := range l.found {
		if k != nil {
			sum += k.node.running + k.Prefetch()
		}
	}
	l.sum = sum
	return l.found
}
