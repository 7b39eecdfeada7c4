package placement

type liveQueue[Q any] interface {
	comparable
	Path() string
	IsLeaf() bool
	IsDynamic() bool
	Children() []Q
}

type liveQueues[Q any] interface {
	Queue(path string) Q
	QueuesNamed(name string) []Q
}

// Live returns the queues of a running scheduler.
func Live[Q liveQueue[Q]](s liveQueues[Q]) Tree { return live[Q]{s} }

type live[Q liveQueue[Q]] struct{ scheduler liveQueues[Q] }

func (t live[Q]) Find(path string) (Queue, bool) {
	var none Q
	q := t.scheduler.Queue(path)
	if q == none {
		return Queue{}, false
	}
	return Queue{q.IsLeaf(), q.IsDynamic(), len(q.Children())}, true
}

func (t live[Q]) Named(name string) []string {
	var paths []string
	for _, q := range t.scheduler.QueuesNamed(name) {
		paths = append(paths, q.Path())
	}
	return paths
}
