package cluster

import "math/bits"

// On a very large cluster, most heartbeats list the same containers as the last one, with slightly other figures.
// To look each container up would fill the loop, so but for those that have ended, such a list is read only now and then.

const (
	// readListsPerSecond is about how many unchanged lists are read a second. A cluster of fewer nodes has all read.
	readListsPerSecond = 4000
	maxSkimMs          = 10_000
	// A node whose use moves by one part in skimSteps of its memory has its list read at once.
	skimSteps = 32
)

// skim is what a node's list of containers was when it was last read.
type skim struct {
	// digest is that of the containers which still run.
	digest uint64
	usedMB int64
	// unreadMs is the time that the heartbeats since then have covered.
	unreadMs int64
}

// ListDigest stands for a list of regular containers, in any order. It is zero for a list with an extra container, or
// one that has no process yet.
type ListDigest struct{ running, ended uint64 }

// Digest is for a driver to call beside the loop.
func Digest(statuses []ContainerStatus) (digest ListDigest) {
	mix := func(a, b uint64) uint64 {
		high, low := bits.Mul64(a^0x9e3779b97f4a7c15, b^0xc2b2ae3d27d4eb4f)
		return high ^ low
	}
	for i := range statuses {
		s := &statuses[i]
		if s.Preparing || s.Extra {
			return ListDigest{}
		}
		sum, attempt := &digest.running, &s.ID.Attempt
		if s.Ended {
			sum = &digest.ended
		}
		ofAttempt := mix(uint64(attempt.App.ClusterMs), uint64(attempt.App.Seq)<<32|uint64(attempt.Seq))
		*sum += mix(ofAttempt, uint64(s.ID.Seq))
	}
	return digest
}

// maySkim reports whether the running containers in a heartbeat's list can go unread, sinceMs after the last one.
func (c *Cluster) maySkim(n *node, h *Heartbeat, sinceMs int64) bool {
	last := &n.skim
	if h.Digest.running == 0 || h.Digest.running+h.Digest.ended != last.digest {
		return false
	}
	if h.Lending.State != n.lending.State || h.Health.Unhealthy != n.health.Unhealthy {
		return false
	}
	if len(h.Refused)+len(n.stopping)+n.strangers > 0 || n.listed != n.running {
		return false
	}
	if h.Digest.ended != 0 && n.reportsOnlyASum() {
		return false // those that end are owed their share of it for the time unread
	}
	movedMB := max(h.Lending.UsedMB-last.usedMB, last.usedMB-h.Lending.UsedMB)
	everyMs := min(int64(c.usableNodes/readListsPerSecond)*1000, maxSkimMs)
	return movedMB*skimSteps <= h.Lending.MemoryMB && last.unreadMs+sinceMs < everyMs
}

// skimList takes only the ends from a list.
func (c *Cluster) skimList(n *node, h *Heartbeat, sinceMs int64) {
	n.skim.digest = h.Digest.running
	n.skim.unreadMs += sinceMs
	if h.Digest.ended != 0 {
		c.takeEnds(n, h.Containers)
	}
	c.setHealth(n, h.Health)
}
