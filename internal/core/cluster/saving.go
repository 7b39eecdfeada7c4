package cluster

import "github.com/clew-project/clew/internal/core/ids"

// Writes is one batch's changes to the store. Unless Number is zero, answer with Stored or StoreFailed, in order.
type Writes struct {
	Number uint64
	// RemovedApps come first: an id can be submitted again in the batch that removed it.
	RemovedApps []ids.App
	Apps        []*AppRecord
	Nodes       []NodeChange
}

// NodeChange stores a node, or removes it if it is Gone.
type NodeChange struct {
	NodeRecord
	Gone bool
	// Departure goes with Gone. It replaces the one stored for the node, and nil removes that.
	Departure *Departure
}

type saving struct {
	last    uint64
	dirty   []*app
	waiting []savedApp // by number
}

type savedApp struct {
	number uint64
	app    *app
}

// save stores a as it stands at the end of the batch.
func (c *Cluster) save(a *app) {
	a.changed()
	if number := c.saving.last + 1; a.write != number {
		a.write = number
		c.saving.dirty = append(c.saving.dirty, a)
	}
}

func (c *Cluster) unsave(id ids.App) {
	if c.config.Durable {
		c.out.Writes.RemovedApps = append(c.out.Writes.RemovedApps, id)
	}
}

func (c *Cluster) saveNode(record NodeRecord, gone bool) {
	c.writeNode(NodeChange{NodeRecord: record, Gone: gone})
}

func (c *Cluster) writeNode(change NodeChange) {
	if c.config.Durable {
		c.out.Writes.Nodes = append(c.out.Writes.Nodes, change)
	}
}

func (c *Cluster) collectWrites() {
	s, writes := &c.saving, &c.out.Writes
	if len(s.dirty)+len(writes.RemovedApps)+len(writes.Nodes) == 0 {
		return
	}
	s.last++
	for _, a := range s.dirty {
		if !c.config.Durable {
			c.stored(a)
		} else if c.apps[a.Submission.ID] == a {
			writes.Apps = append(writes.Apps, c.recordToStore(a))
			s.waiting = append(s.waiting, savedApp{s.last, a})
		}
	}
	s.dirty = emptied(s.dirty)
	if c.config.Durable {
		writes.Number = s.last
	}
}

// Stored says that the writes up to number are durable.
func (c *Cluster) Stored(number uint64) {
	s := &c.saving
	for len(s.waiting) > 0 && s.waiting[0].number <= number {
		w := s.waiting[0]
		s.waiting[0], s.waiting = savedApp{}, s.waiting[1:]
		if c.apps[w.app.Submission.ID] != w.app {
			continue
		}
		if w.app.write <= number {
			c.stored(w.app)
		} else if len(w.app.attempts) > 0 {
			c.accept(w.app) // it has changed since, but exists on disk
		}
	}
}

// StoreFailed says that the writes up to number are not durable yet, though the driver keeps trying.
// New applications are dropped and returned, since they cannot be acknowledged. Running work is left alone, and
// may end. An AM is not launched until its attempt is stored, lest a restart launch a second one.
func (c *Cluster) StoreFailed(number uint64) (dropped []*Submission) {
	for _, w := range c.saving.waiting {
		switch a := w.app; {
		case w.number > number || c.apps[a.Submission.ID] != a:
		case a.state == AppNewSaving:
			c.drop(a)
			dropped = append(dropped, a.Submission)
		case a.Outcome != "":
			c.stored(a)
		}
	}
	return dropped
}

// stored takes the steps that waited for a's latest record to be durable.
func (c *Cluster) stored(a *app) {
	a.acknowledgeDiscarded()
	if a.Outcome != "" {
		c.publishOutcome(a)
		return
	}
	c.accept(a)
	if t := a.attempt(); t.State == AttemptSaving && !t.recovered {
		c.launch(t)
	}
}
