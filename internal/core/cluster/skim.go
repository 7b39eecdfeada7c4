package cluster

import "math/bits"

// On a very large cluster, most heartbeats list the same containers as the last one, with slightly other figures.
// To look each container up would fill the loop, so such a list is read only now and then.

const (
	// readListsPerSecond is about how many unchanged lists are read a second. A cluster of fewer nodes has all read.
	readListsPerSecond = 4000
	maxSkimMs          = 10_000
	// A node whose use moves by one part in skimSteps of its memory has its list read at once.
	skimSteps = 32
)

// skim is what a node's list of containers was when it was last read.
type skim struct {
	digest uint64
	usedMB int64
	// unreadMs is the time that the heartbeats since then have covered.
	unreadMs int64
}

// Digest stands for a list of regular containers that run, in any order. It is zero for a list with any other. A
// driver works it out beside the loop.
func Digest(statuses []ContainerStatus) (digest uint64) {
	mix := func(a, b uint64) uint64 {
		high, low := bits.Mul64(a^0x9e3779b97f4a7c15, b^0xc2b2ae3d27d4eb4f)
		return high ^ low
	}
	for i := range statuses {
		s := &statuses[i]
		if s.Ended || s.Preparing || s.Extra {
			return 0
		}
		attempt := &s.ID.Attempt
		ofAttempt := mix(uint64(attempt.App.ClusterMs), uint64(attempt.App.Seq)<<32|uint64(attempt.Seq))
		digest += mix(ofAttempt, uint64(s.ID.Seq))
	}
	return digest
}

// maySkim reports whether a heartbeat's list can go unread, sinceMs after the last one.
func (c *Cluster) maySkim(n *node, h *Heartbeat, sinceMs int64) bool {
	last := &n.skim
	if h.Digest == 0 || h.Digest != last.digest {
		return false
	}
	if h.Lending.State != n.lending.State || h.Health.Unhealthy != n.health.Unhealthy {
		return false
	}
	if len(h.Refused)+len(n.stopping)+n.strangers > 0 || n.listed != n.running {
		return false
	}
	movedMB := max(h.Lending.UsedMB-last.usedMB, last.usedMB-h.Lending.UsedMB)
	everyMs := min(int64(c.usableNodes/readListsPerSecond)*1000, maxSkimMs)
	return movedMB*skimSteps <= h.Lending.MemoryMB && last.unreadMs+sinceMs < everyMs
}
