package nodemanager

import (
	"sync"
	"time"

	"github.com/clew-project/clew/internal/node/localize"
)

// counts are what a node has done since it started.
type counts struct {
	launched, completed, failed, killed int64
	// started counts the containers that got a process, and launching is how long that took them, fetching aside.
	started   int64
	launching time.Duration
	// localized counts the containers whose resources were made ready, and localizing is how long that took.
	localized         int64
	localizing        time.Duration
	fetched, cached   resourceCount
	evicted, promoted int64
	cpu               time.Duration // used by containers
}

type resourceCount struct{ files, bytes int64 }

// tally keeps the counts. Its lock is held around nothing else.
type tally struct {
	mu     sync.Mutex
	counts counts
}

func (t *tally) add(change func(*counts)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.counts)
}

func (t *tally) read() counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts
}

func (t *tally) noteLaunch() {
	t.add(func(c *counts) { c.launched++ })
}

func (t *tally) noteStart(elapsed time.Duration) {
	t.add(func(c *counts) {
		c.started++
		c.launching += elapsed
	})
}

func (t *tally) noteLocalization(leases []*localize.Lease, elapsed time.Duration) {
	t.add(func(c *counts) {
		c.localized++
		c.localizing += elapsed
		for _, lease := range leases {
			source := &c.fetched
			if lease.Hit {
				source = &c.cached
			}
			source.files++
			source.bytes += lease.Bytes
		}
	})
}

func (t *tally) noteCPU(used time.Duration) {
	t.add(func(c *counts) { c.cpu += used })
}

func (t *tally) notePromotion() {
	t.add(func(c *counts) { c.promoted++ })
}

func (t *tally) noteEnd(end ending, killed bool) {
	t.add(func(c *counts) {
		if end.isEviction() {
			c.evicted++
		}
		switch {
		case killed:
			c.killed++
		case end.Status == 0:
			c.completed++
		default:
			c.failed++
		}
	})
}
