package scheduler

import "slices"

// Configure replaces the configuration. If it returns an error, the old one is still in force.
// Preemptions under way go on, unless it takes away their reason.
func (s *Scheduler) Configure(cfg *Config) error {
	if err := s.CheckConfig(cfg); err != nil {
		return err
	}
	s.swap(cfg)
	return nil
}

func (s *Scheduler) swap(cfg *Config) {
	sound := s.preemption.soundPlans()
	s.adopt(cfg)
	cfg = s.cfg
	s.tree.applyQueueConfig(s.root, cfg.Root)
	for _, p := range s.partitions {
		p.smallest = s.shapeOf(cfg.MinAllocation)
		s.holds.dropReservations(p)
	}
	for _, n := range s.nodes {
		s.placer.noteFreed(n)
		s.lender.touchNode(n)
	}
	s.admission.reviewRunningLimits()
	s.invalidate()
	s.preemption.reviewPlans(sound)
}

// CheckConfig returns the error that Configure would, and changes nothing.
func (s *Scheduler) CheckConfig(cfg *Config) error {
	switch {
	case cfg.Policy != s.cfg.Policy:
		return refuse(QueueRefused, "changing the scheduler from %s to %s needs a restart", s.cfg.Policy, cfg.Policy)
	case cfg.MemoryOnly != s.cfg.MemoryOnly:
		return refuse(QueueRefused, "changing the resource calculator needs a restart")
	case !slices.Equal(cfg.Types, s.cfg.Types):
		return refuse(QueueRefused, "changing the resource types needs a restart")
	}
	stranded := s.StrandedBy(cfg)
	if len(stranded) == 0 {
		return nil
	}
	q := stranded[0].Queue
	if stranded[0].Removed {
		return refuse(QueueRefused,
			"queue %s cannot be removed while it has applications (%d): stop it and let it drain first",
			q.path, q.appCount)
	}
	return refuse(QueueRefused, "queue %s cannot change between leaf and parent while it has applications (%d)",
		q.path, q.appCount)
}

// StrandedQueue is a queue whose applications a configuration would leave without a leaf.
type StrandedQueue struct {
	Queue *Queue
	// Removed is set if the queue would go. Otherwise it would change between leaf and parent.
	Removed bool
}

// StrandedBy returns the highest queues whose applications cfg has no place for.
func (s *Scheduler) StrandedBy(cfg *Config) []StrandedQueue {
	return appendStranded(nil, cfg, s.root, cfg.Root)
}

func appendStranded(found []StrandedQueue, cfg *Config, q *Queue, next *QueueConfig) []StrandedQueue {
	if q.appCount == 0 {
		return found
	}
	if next == nil || q.leaf != next.isLeaf() {
		return append(found, StrandedQueue{Queue: q, Removed: next == nil})
	}
	configured := childrenByName(next)
	for _, child := range q.children {
		successor, _ := successorOf(cfg, child, configured)
		found = appendStranded(found, cfg, child, successor)
	}
	return found
}

func childrenByName(cfg *QueueConfig) map[string]*QueueConfig {
	byName := make(map[string]*QueueConfig, len(cfg.Children))
	for _, child := range cfg.Children {
		byName[child.Name] = child
	}
	return byName
}

// successorOf returns a queue's settings under cfg, or nil if it has to go. A dynamic queue stays, on its
// old settings if need be while it is busy. Under Fair a busy queue that is no longer declared becomes dynamic.
func successorOf(cfg *Config, q *Queue, configured map[string]*QueueConfig) (next *QueueConfig, dynamic bool) {
	next = configured[q.cfg.Name]
	if next != nil {
		return next, false
	}
	busy := q.appCount > 0
	if !q.dynamic && (!policies[cfg.Policy].traits.keepsBusyQueues || !busy) {
		return nil, false
	}
	next = cfg.dynamicQueue(q.path, q.leaf)
	if next == nil && busy {
		kept := *q.cfg
		kept.Children, kept.Parent = nil, !q.leaf
		next = &kept
	}
	return next, true
}

func (qt *queueTree) applyQueueConfig(q *Queue, cfg *QueueConfig) {
	q.cfg, q.leaf, q.limitsApps = cfg, cfg.isLeaf(), !cfg.MaxPerApp.IsZero()
	for _, u := range q.users {
		qt.reweigh(q, u)
	}
	configured := childrenByName(cfg)
	var dynamic []*Queue
	for _, child := range slices.Clone(q.children) {
		next, isDynamic := successorOf(qt.cfg, child, configured)
		if next == nil || q.leaf {
			qt.removeQueue(child)
			continue
		}
		child.dynamic = isDynamic
		if isDynamic {
			qt.applyQueueConfig(child, next)
			qt.removeWhenIdle(child)
			dynamic = append(dynamic, child)
		}
	}
	children := make([]*Queue, 0, len(cfg.Children)+len(dynamic))
	for _, childCfg := range cfg.Children {
		child := qt.queues[q.path+"."+childCfg.Name]
		if child == nil {
			child = qt.addQueue(q, childCfg, false)
		}
		qt.applyQueueConfig(child, childCfg)
		children = append(children, child)
	}
	q.children = slices.Concat(children, dynamic)
	qt.policy.orderChildren(q)
}
