package queueconf

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/placement"
)

// maxExplained bounds the search for likely spellings, in a file whose every key is wrong.
const maxExplained = 1000

// Owns reports whether a key is a scheduler's. Result.Warnings names those among them that have no effect.
func Owns(key string) bool {
	prefixes := []string{CapacityPrefix, fairPrefix, clewPrefix, reclaimPrefix, "yarn.resourcemanager.monitor.capacity."}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// reportUnread warns of the keys that nothing has read. Explain returns "" for one that has an effect after all.
func (l *loader) reportUnread(explain func(key string) string) {
	for i, p := range l.Unread("") {
		_, inSchedulerFile := l.Files.Content[p.File]
		message := ""
		switch {
		case !Owns(p.Key) && !inSchedulerFile:
		case i >= maxExplained:
			message = "has no effect"
		default:
			message = explain(p.Key)
		}
		if message != "" {
			l.Warnf(p.Key, "%s", message)
		}
	}
}

// vocabulary is the keys that the parsers ask for, with those of a queue reduced to what follows its path.
type vocabulary struct {
	cluster, leaf, parent []string
	// prefixed has each of a leaf's keys as its prefix and then its suffix.
	prefixed []string
}

var (
	learnKeys sync.Once
	learnt    map[scheduler.Policy]vocabulary
)

func knownKeys() map[scheduler.Policy]vocabulary {
	learnKeys.Do(func() { learnt = askedKeys() })
	return learnt
}

// askedKeys parses a sample with every kind of queue, and notes what is looked up.
func askedKeys() map[scheduler.Policy]vocabulary {
	known := map[scheduler.Policy]vocabulary{}
	sample := conf.Of(map[string]string{
		CapacityPrefix + "root.queues": "leaf,v1,v2", CapacityPrefix + "root.leaf.capacity": "100",
		CapacityPrefix + "root.v1." + v1 + "enabled": "true", CapacityPrefix + "root.v2." + v2 + "enabled": "true",
	})
	for _, policy := range [...]scheduler.Policy{scheduler.Capacity, scheduler.Fair, scheduler.FIFO} {
		sample.Set(ClassKey, policy.String())
		var v vocabulary
		for _, key := range sample.Asked(func(c *conf.Config) { _, _ = Parse(c, Files{}) }) {
			rest := strings.TrimPrefix(strings.TrimPrefix(key, CapacityPrefix), clewPrefix)
			if suffix, ok := strings.CutPrefix(rest, "root.leaf."); ok {
				v.leaf = append(v.leaf, suffix)
				v.prefixed = append(v.prefixed, strings.TrimSuffix(key, rest)+suffix)
			} else if !strings.HasPrefix(rest, "root.") {
				v.cluster = append(v.cluster, key)
			} else if !strings.Contains(rest, "*") && !strings.Contains(rest, "template") {
				v.parent = append(v.parent, strings.TrimPrefix(strings.TrimPrefix(rest[len("root."):], "v1."), "v2."))
			}
		}
		known[policy] = v
	}
	return known
}

// ClusterKeys returns the keys that one of the schedulers reads and that belong to no one queue.
func ClusterKeys() []string {
	known := knownKeys()
	return slices.Concat(known[scheduler.Capacity].cluster, known[scheduler.Fair].cluster)
}

func (l *loader) explainUnread(key string) string {
	policy := l.Scheduler.Policy
	suggestion := conf.Suggest(key, knownKeys()[policy].cluster)
	switch {
	case slices.Contains(knownKeys()[policy].cluster, key):
		return "has no effect with the other settings"
	case slices.Contains(ClusterKeys(), key) && Owns(key):
		return fmt.Sprintf("has no effect under the %s scheduler", policy)
	case suggestion != "":
		return "is not a key" + suggestion
	case policy != scheduler.Fair && strings.HasPrefix(key, fairPrefix),
		policy != scheduler.Capacity && (strings.HasPrefix(key, CapacityPrefix) || strings.HasPrefix(key, preemptionPrefix)):
		return fmt.Sprintf("has no effect under the %s scheduler", policy)
	case !Owns(key):
		return "has no effect in this file, which is read only by the scheduler"
	}
	return "is not honoured"
}

func (c *capacity) explainUnread(l *loader) func(key string) string {
	return func(key string) string {
		known := knownKeys()[scheduler.Capacity]
		rest := strings.TrimPrefix(strings.TrimPrefix(key, CapacityPrefix), clewPrefix)
		prefix := key[:len(key)-len(rest)]
		q, suffix := c.closest(rest)
		switch implied, impliedSuffix := c.closest("root." + rest); {
		case prefix == "":
		case q != nil:
			return c.explainQueueKey(q, prefix, suffix, known)
		case known.has(impliedSuffix) && implied.parent != nil:
			return "has no effect: a queue's path starts with root, as in " + prefix + "root." + rest
		case known.has(rest):
			return "has no effect: it is set for each queue, as in " + prefix + "root.QUEUE." + rest
		}
		return l.explainUnread(key)
	}
}

func (v vocabulary) has(suffix string) bool {
	return slices.Contains(v.leaf, suffix) || slices.Contains(v.parent, suffix)
}

// closest splits "root.a.capacity" into the deepest configured queue that it starts with, and the rest.
func (c *capacity) closest(rest string) (*capacityQueue, string) {
	for path, _ := placement.Split(rest); path != ""; path, _ = placement.Split(path) {
		if q := c.static[path]; q != nil {
			return q, rest[len(path)+1:]
		}
	}
	return nil, ""
}

// plainSuffix drops what says which template, label or user a setting is for.
func plainSuffix(suffix string) string {
	if _, rest, ok := strings.Cut(suffix, "template."); ok {
		suffix = rest
	}
	if rest, ok := strings.CutPrefix(suffix, labelsInfix); ok {
		_, suffix, _ = strings.Cut(rest, ".")
	}
	return suffix
}

func otherPrefix(prefix string) string {
	if prefix == clewPrefix {
		return CapacityPrefix
	}
	return clewPrefix
}

func (c *capacity) explainQueueKey(q *capacityQueue, prefix, suffix string, known vocabulary) string {
	plain := plainSuffix(suffix)
	child, setting, _ := strings.Cut(suffix, ".")
	inTemplate := strings.HasPrefix(suffix, v1Template) || strings.HasPrefix(suffix, v2) && strings.Contains(suffix, "template.")
	switch {
	case known.has(plain) && inTemplate:
		return "has no effect: " + q.path + " creates no queues with this template"
	case known.has(plain) && strings.HasPrefix(suffix, labelsInfix):
		return "has no effect: it cannot be set for one label"
	case slices.Contains(known.leaf, suffix) && q.config.Parent && !slices.Contains(known.parent, suffix):
		return "has no effect: " + q.path + " is a parent queue, and its leaves do not inherit this"
	case slices.Contains(known.leaf, suffix) && !slices.Contains(known.prefixed, prefix+suffix):
		return "is not a key; did you mean " + otherPrefix(prefix) + q.path + "." + suffix + "?"
	case known.has(suffix):
		return "has no effect on " + q.path + " with its other settings"
	case suffix == "acl_submit_jobs" || suffix == "acl_administer_jobs":
		return "has no effect, in Hadoop either: the keys are acl_submit_applications and acl_administer_queue"
	case slices.Contains(known.cluster, prefix+suffix):
		return "has no effect: it is set for the whole cluster, as " + prefix + suffix
	}
	for depth := 1; setting != "" && !inTemplate && conf.Nearest(child+".", []string{labelsInfix, usersInfix, v1, v2}) == "" && depth < placement.MaxPathDepth; depth++ {
		if known.has(plainSuffix(setting)) || strings.HasPrefix(setting, usersInfix) {
			return c.explainMissingQueue(q, child)
		}
		_, setting, _ = strings.Cut(setting, ".")
	}
	if nearest := conf.Nearest(plain, slices.Concat(known.leaf, known.parent)); nearest != "" {
		return "is not a key; did you mean " + prefix + q.path + "." + strings.TrimSuffix(suffix, plain) + nearest + "?"
	}
	return "is not honoured"
}

func (c *capacity) explainMissingQueue(parent *capacityQueue, name string) string {
	var siblings []string
	for _, child := range parent.config.Children {
		siblings = append(siblings, child.Name)
	}
	if parent.settings.Creates == placement.CreatesTrees {
		return "" // it applies once the queue is created
	}
	return fmt.Sprintf("has no effect: %s.queues does not list %s%s", parent.path, name, conf.Suggest(name, siblings))
}
