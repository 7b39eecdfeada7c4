package versions

import (
	"maps"
	"slices"

	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/queues/placement"
	"github.com/clew-project/clew/internal/queues/queueconf"
)

// drainingQueues are the queues, by path, that the version in force has no place for but that still have applications.
// They stay in the tree, stopped and with their old limits. The rest of the version does not wait for them, so
// that a rollback takes effect at once.
type drainingQueues map[string]*scheduler.QueueConfig

// busyQueues returns the highest queues with applications that next removes, or turns from leaf to parent or back.
func busyQueues(s scheduler.View, next *scheduler.Config) drainingQueues {
	found := drainingQueues{}
	for _, stranded := range s.StrandedBy(next) {
		found[stranded.Queue.Path()] = stoppedCopy(stranded.Queue)
	}
	return found
}

// stoppedCopy protects the queue from preemption, because its guarantee now overlaps the others'.
func stoppedCopy(q *scheduler.Queue) *scheduler.QueueConfig {
	config := *q.Config()
	config.Stopped, config.NoPreemption, config.Parent, config.Children = true, true, !q.IsLeaf(), nil
	for _, child := range q.Children() {
		if child.AppCount() > 0 {
			config.Children = append(config.Children, stoppedCopy(child))
		}
	}
	return &config
}

// onto returns a copy of a configuration with the draining queues in its tree.
func (d drainingQueues) onto(plain *queueconf.Result) *queueconf.Result {
	if len(d) == 0 {
		return plain
	}
	result := *plain
	result.Scheduler = scheduler.WithRoots(plain.Scheduler, func(root *scheduler.QueueConfig) *scheduler.QueueConfig {
		return d.below("root", root, slices.Sorted(maps.Keys(d)))
	})
	return &result
}

func (d drainingQueues) below(path string, q *scheduler.QueueConfig, paths []string) *scheduler.QueueConfig {
	if !q.Parent {
		return q
	}
	copied := *q
	copied.Children = nil
	for _, child := range q.Children {
		childPath := path + "." + child.Name
		if d[childPath] == nil {
			copied.Children = append(copied.Children, d.below(childPath, child, paths))
		}
	}
	for _, draining := range paths {
		parent, _ := placement.Split(draining)
		if parent == path {
			copied.Children = append(copied.Children, d[draining])
		}
	}
	return &copied
}

// finishDraining drops the draining queues whose last application has ended.
func (m *Manager) finishDraining() {
	if len(m.state.Draining) == 0 {
		return
	}
	var idle []string
	err := m.Cluster.Update(func(s scheduler.View) (*queueconf.Result, error) {
		for path := range m.state.Draining {
			if q := s.Queue(path); q == nil || q.AppCount() == 0 {
				idle = append(idle, path)
			}
		}
		return nil, nil
	})
	if err != nil || idle == nil {
		return
	}
	if _, _, err := m.install(m.plain, false, false); err == nil {
		m.Log.Info("queues have drained", "queues", idle, "version", m.current().Number)
	}
}
