package scheduler

import (
	"fmt"
	"maps"
	"slices"
)

// ExportedOffer is a node's part in lending.
type ExportedOffer struct {
	Offer
	UnownedMB int64
	Would     WouldHold
}

// ExportedLike is what the ended containers of a like have shown. The live ones speak for themselves.
type ExportedLike struct {
	LikeKey
	Ended Ended
}

// ExportedJob is a recurring job.
type ExportedJob struct {
	Name  string
	Likes []ExportedLike
}

func (n *Node) exportOffer() *ExportedOffer {
	if n.loans == nil {
		return nil
	}
	return &ExportedOffer{n.loans.offer, n.loans.unownedMB, n.loans.would}
}

func (im *importer) restoreOffer(n *Node, e *ExportedOffer) {
	if e != nil {
		loans := im.lender.loansOf(n)
		loans.offer, loans.unownedMB, loans.would = e.Offer, e.UnownedMB, e.Would
		im.lender.touchNode(n)
	}
}

// restoreExpectation follows the booking of a container.
func (im *importer) restoreExpectation(c *Container, e Expectation) {
	loans := c.Node.loans
	if loans != nil {
		loans.expected.add(&c.expected, -1)
		loans.expected.add(&e, 1)
	}
	c.expected = e
	im.forecaster.countLive(c, 1)
}

func (list likes) export() (exported []ExportedLike) {
	for _, l := range list {
		exported = append(exported, ExportedLike{l.key, l.ended})
	}
	return exported
}

func importLikes(exported []ExportedLike) (list likes) {
	for _, e := range exported {
		list = append(list, &like{key: e.LikeKey, ended: e.Ended})
	}
	return list
}

// exportJobs lists those with no application first, in the order in which they will be forgotten.
func (f *forecaster) exportJobs() (list []ExportedJob) {
	for _, j := range f.idleJobs {
		list = append(list, ExportedJob{j.name, j.likes.export()})
	}
	for _, name := range slices.Sorted(maps.Keys(f.jobs)) {
		j := f.jobs[name]
		if len(j.apps) > 0 && len(j.likes) > 0 {
			list = append(list, ExportedJob{name, j.likes.export()})
		}
	}
	return list
}

func (im *importer) addJobs() error {
	f := &im.forecaster
	for _, e := range im.state.Jobs {
		if e.Name == "" || f.jobs[e.Name] != nil {
			return fmt.Errorf("job %q has no name, or is listed twice", e.Name)
		}
		f.jobs[e.Name] = &job{name: e.Name, likes: importLikes(e.Likes)}
		f.idleJobs = append(f.idleJobs, f.jobs[e.Name])
	}
	im.observer.seen = im.state.Observation
	return nil
}
