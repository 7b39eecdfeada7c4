package queueconf

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/clew-project/clew/internal/auth/acl"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/placement"
)

// capacityQueue is one queue, configured or dynamic.
type capacityQueue struct {
	path     string
	parent   *capacityQueue
	children []*capacityQueue
	// scopes are the paths under which the queue's keys may be written, strongest first: its own, then templates.
	scopes []string
	// flexible marks a queue made by auto-queue-creation-v2, which has defaults of its own.
	flexible bool

	config   *scheduler.QueueConfig
	settings *placement.QueueSettings
	quotas   map[string]*quota
	// hasDefaultLifetime is set if the queue or an ancestor has the key.
	hasDefaultLifetime bool
	// unweighted says why no queue can be created here although creation is on.
	unweighted error
}

func newCapacityQueue(parent *capacityQueue, name string) *capacityQueue {
	q := &capacityQueue{path: name, parent: parent, config: &scheduler.QueueConfig{Name: name, IdleRemovalMs: -1}, settings: &placement.QueueSettings{}}
	if parent != nil {
		q.path = parent.path + "." + name
	}
	q.scopes = []string{q.path}
	return q
}

// key returns the key that decides a setting: the strongest that is set, or else the queue's own.
func (q *capacityQueue) key(keys *conf.Config, suffix string, clusterWide ...string) string {
	return q.keyUnder(keys, CapacityPrefix, suffix, clusterWide...)
}

func (q *capacityQueue) keyUnder(keys *conf.Config, prefix, suffix string, clusterWide ...string) string {
	var candidates []string
	for _, scope := range q.scopes {
		candidates = append(candidates, prefix+scope+"."+suffix)
	}
	candidates = append(candidates, clusterWide...)
	strongest := candidates[0]
	// Every candidate is looked up, so that one which is only overridden does not pass for unknown.
	for _, key := range slices.Backward(candidates) {
		if keys.Has(key) {
			strongest = key
		}
	}
	return strongest
}

// queueParser reads one queue, whose parent has been read.
type queueParser struct {
	capacity *capacity
	*conf.Reader
	q *capacityQueue
}

func (p queueParser) key(suffix string) string { return p.q.key(p.Config, suffix) }

// keyOrGlobal is key for a setting that also has a cluster-wide form.
func (p queueParser) keyOrGlobal(suffix string) string {
	return p.q.key(p.Config, suffix, CapacityPrefix+suffix)
}

// inherited returns the parent's settings, or those that root starts from.
func (p queueParser) inherited() *scheduler.QueueConfig {
	if p.q.parent != nil {
		return p.q.parent.config
	}
	return &scheduler.QueueConfig{
		Order: scheduler.OrderUtilization, MaxAllocation: p.capacity.config.MaxAllocation,
		CapacityQueue: scheduler.CapacityQueue{Labels: []string{"*"}, MaxLifetimeMs: -1, DefaultLifetimeMs: -1},
	}
}

func (p queueParser) childNames() []string {
	key := p.key("queues")
	var names []string
	seen := map[string]bool{}
	for _, name := range p.Strings(key, "") {
		switch {
		case strings.Contains(name, "."):
			p.Errorf(key, "%q has a dot: list each child by its own name, under its own parent", name)
		case seen[name]:
			p.Errorf(key, "%s is listed twice", name)
		default:
			names, seen[name] = append(names, name), true
		}
	}
	return names
}

func (p queueParser) parse(hasChildren bool) {
	config, inherited := p.q.config, p.inherited()
	p.creation(hasChildren)
	p.labels()
	p.quotas()
	p.maxAllocation()
	p.state()
	p.lifetimes()
	p.userWeights()
	p.acls()
	p.reclaim()
	config.Priority = p.Int(p.key("priority"), 0)
	config.MaxRunningApps = p.Int(p.keyOrGlobal("max-parallel-apps"), scheduler.NoCountLimit)
	config.NoPreemption = p.Bool(p.key("disable_preemption"), inherited.NoPreemption)
	config.NoIntraQueuePreemption = p.Bool(p.key("intra-queue-preemption.disable_preemption"), inherited.NoIntraQueuePreemption)
	config.MaxWaitMs = p.Duration(p.q.keyUnder(p.Config, clewPrefix, maxWaitKey), time.Duration(inherited.MaxWaitMs)*time.Millisecond, time.Second).Milliseconds()
	config.MaxPerApp = conf.Parse(p.Reader, p.q.keyUnder(p.Config, clewPrefix, maxPerAppKey), inherited.MaxPerApp,
		func(text string) (resource.Vector, error) { return parseMaxPerApp(p.capacity.config.Types, text) })
	if config.Parent {
		p.parentOrder()
	} else {
		p.leaf()
	}
}

// creation decides whether the queue is a parent, and what may be created below it.
func (p queueParser) creation(hasChildren bool) {
	settings := p.q.settings
	switch {
	case p.q.flexible && !hasChildren, p.q.parent != nil && p.q.scopes[0] != p.q.path: // a dynamic leaf
	case !p.q.flexible && p.Bool(p.key(v1+"enabled"), false):
		settings.Creates, p.q.config.ManagedParent = placement.CreatesLeaves, true
		settings.MaxChildren, settings.MaxDepth = p.Int(p.key(v1+"max-queues"), 1000), 1
	case p.Bool(p.key(v2+"enabled"), false) || p.q.flexible:
		settings.Creates = placement.CreatesTrees
		settings.MaxChildren = p.Int(p.key(v2+"max-queues"), 1000)
		settings.MaxDepth = p.Int(p.keyOrGlobal(v2+"maximum-queue-depth"), 2)
	}
	p.q.config.Parent = hasChildren || settings.Creates != placement.CreatesNothing
	if p.q.parent == nil && !p.q.config.Parent {
		p.Errorf(p.key("queues"), "root needs at least one child queue")
	}
	if key := p.key("reservable"); p.Bool(key, false) && p.q.config.Parent {
		p.Errorf(key, "only a leaf queue can be reservable")
	} else if p.Bool(key, false) {
		p.Warnf(key, "is not honoured: clew has no reservation system, so this is an ordinary leaf")
	}
}

func (p queueParser) labels() {
	config, inherited := p.q.config, p.inherited()
	key := p.key("accessible-node-labels")
	config.Labels = inherited.Labels
	if p.Has(key) && p.q.parent != nil {
		if config.Labels = p.Strings(key, ""); slices.Contains(config.Labels, "*") {
			config.Labels = []string{"*"}
		}
	} else if p.String(key, "*") != "*" {
		p.Warnf(key, "has no effect: root can use every label")
	}
	for _, label := range config.Labels {
		if !canUse(inherited.Labels, label) {
			p.Errorf(key, "%s is not among the labels of %s", label, p.q.parent.path)
		}
	}
	// The default is inherited only along with all of the parent's labels.
	fallback := inherited.DefaultLabel
	if slices.ContainsFunc(inherited.Labels, func(label string) bool { return !slices.Contains(config.Labels, label) }) {
		fallback = ""
	}
	key = p.key("default-node-label-expression")
	config.DefaultLabel = p.String(key, fallback)
	for label := range strings.SplitSeq(config.DefaultLabel, "&&") {
		if label = strings.TrimSpace(label); label != "" && !config.Parent && !canUse(config.Labels, label) {
			p.Errorf(key, "%s is not among the accessible-node-labels of %s", label, p.q.path)
		}
	}
}

func canUse(labels []string, label string) bool {
	return slices.Contains(labels, "*") || slices.Contains(labels, label)
}

func (p queueParser) maxAllocation() {
	cluster, size := p.capacity.config, p.inherited().MaxAllocation
	whole := p.key("maximum-allocation")
	keys := [resource.MaxTypes]string{p.key("maximum-allocation-mb"), p.key("maximum-allocation-vcores")}
	hasWhole := p.String(whole, "") != ""
	if hasWhole {
		size = conf.Parse(p.Reader, whole, size, func(text string) (resource.Vector, error) { return parseMaxAllocation(cluster.Types, text) })
	}
	for i := range cluster.Types {
		switch key := keys[i]; {
		case hasWhole && p.Has(key):
			p.Warnf(key, "has no effect: %s overrides it", whole)
			fallthrough
		case hasWhole:
			keys[i] = whole
		case p.Int(key, -1) != -1:
			size[i] = int64(p.Int(key, -1))
		default:
			continue
		}
		if size[i] > cluster.MaxAllocation[i] {
			p.Errorf(keys[i], "%s is more than the cluster's maximum allocation, %s",
				cluster.Types.FormatAmount(i, size[i]), cluster.Types.FormatAmount(i, cluster.MaxAllocation[i]))
		} else if size[i] < max(cluster.MinAllocation[i], 1) {
			p.Warnf(keys[i], "allows %s, so no container that needs %s can start here", cluster.Types.FormatAmount(i, size[i]), cluster.Types[i].Name)
		}
	}
	p.q.config.MaxAllocation = size
}

func (p queueParser) state() {
	key := p.key("state")
	state := p.OneOf(key, "", "RUNNING", "STOPPED")
	p.q.config.Stopped = state == "STOPPED" || p.inherited().Stopped
	if state == "RUNNING" && p.inherited().Stopped {
		p.Errorf(key, "cannot be RUNNING while %s is STOPPED", p.q.parent.path)
	}
}

func (p queueParser) lifetimes() {
	config, inherited := p.q.config, p.inherited()
	key := p.key("default-application-lifetime")
	longest, usual := secondsToMs(p.Int64(p.key("maximum-application-lifetime"), -1)), secondsToMs(p.Int64(key, -1))
	p.q.hasDefaultLifetime = usual >= 0 || p.q.parent != nil && p.q.parent.hasDefaultLifetime
	if p.q.parent != nil {
		if longest < 0 {
			longest = inherited.MaxLifetimeMs
		}
		if usual < 0 && p.q.hasDefaultLifetime {
			usual = min(inherited.DefaultLifetimeMs, longest)
		}
		if longest > 0 && usual > longest {
			p.Errorf(key, "%d seconds is more than the maximum lifetime of %d", usual/1000, longest/1000)
		}
		if usual <= 0 {
			usual = longest
		}
	}
	config.MaxLifetimeMs, config.DefaultLifetimeMs = longest, usual
}

func weightSuffix(user string) string { return usersInfix + user + ".weight" }

func (p queueParser) userWeights() {
	own := map[string]float64{}
	for _, scope := range p.q.scopes {
		for _, user := range p.capacity.weighted[CapacityPrefix+scope+"."] {
			own[user] = p.Float(p.key(weightSuffix(user)), 1)
		}
	}
	p.q.config.UserWeights = p.inherited().UserWeights
	if len(own) > 0 {
		p.q.config.UserWeights = map[string]float64{}
		maps.Copy(p.q.config.UserWeights, p.inherited().UserWeights)
		maps.Copy(p.q.config.UserWeights, own)
	}
}

// inheritedKey returns the key of the closest queue, from q up, that sets one of the suffixes.
func (q *capacityQueue) inheritedKey(keys *conf.Config, prefix string, suffixes ...string) string {
	for at := q; at != nil; at = at.parent {
		for _, suffix := range suffixes {
			if key := at.keyUnder(keys, prefix, suffix); keys.Has(key) {
				return key
			}
		}
	}
	return ""
}

func (p queueParser) acls() {
	for right, suffix := range [...]string{placement.Submit: "acl_submit_applications", placement.Administer: "acl_administer_queue"} {
		key := p.key(suffix)
		p.q.settings.ACLSources[right] = sourceOf(p.Config, key, key, "")
		if text, ok := p.Lookup(key); ok {
			p.q.settings.ACLs[right] = acl.Parse(text)
		} else {
			p.q.settings.ACLs[right].Everyone = p.q.parent == nil
		}
	}
}

func (p queueParser) parentOrder() {
	p.q.config.Order = conf.Parse(p.Reader, p.key("ordering-policy"), p.inherited().Order, func(text string) (scheduler.Order, error) {
		for _, order := range [...]scheduler.Order{scheduler.OrderUtilization, scheduler.OrderPriorityUtilization} {
			if text == order.String() {
				return order, nil
			}
		}
		return 0, fmt.Errorf("%s is a parent queue, which takes utilization or priority-utilization, not %q", p.q.path, text)
	})
}

func (p queueParser) leaf() {
	config := p.q.config
	key := p.key("ordering-policy")
	switch text := p.String(key, "fifo"); conf.SimpleName(text) {
	case "fifo", "FifoOrderingPolicy":
	case "fair", "FairOrderingPolicy":
		config.Order = scheduler.OrderFair
	case "fifo-with-partitions", "fifo-for-pending-apps":
		p.Warnf(key, "%s is not honoured: the queue is ordered as fifo", text)
	default:
		p.Errorf(key, "%s is a leaf queue, which takes fifo or fair, not %q", p.q.path, text)
	}
	config.SizeBasedWeight = p.Bool(p.key("ordering-policy.fair.enable-size-based-weight"), false) && config.Order == scheduler.OrderFair
	config.MaxApplications = p.Int(p.key("maximum-applications"), -1)
	config.DefaultAppPriority = int32(p.Int(p.key("default-application-priority"), 0))
	p.q.settings.DefaultPriority = config.DefaultAppPriority
	p.q.settings.PriorityACLs = conf.Parse(p.Reader, p.key("acl_application_max_priority"), nil, p.capacity.parsePriorityACLs)
	p.userLimits()
}

func (p queueParser) userLimits() {
	config := p.q.config
	if p.q.flexible {
		config.UserLimitFactor = p.Float(p.key("user-limit-factor"), -1)
	} else {
		config.UserLimitFactor = p.Float(p.keyOrGlobal("user-limit-factor"), 1)
	}
	config.MinUserLimitPercent = p.Float(p.keyOrGlobal("minimum-user-limit-percent"), 100)
	heaviest := 100 / float32(min(config.MinUserLimitPercent, 100))
	for _, user := range slices.Sorted(maps.Keys(config.UserWeights)) {
		if weight := config.UserWeights[user]; weight < 0 || float32(weight) > heaviest {
			p.Errorf(p.q.inheritedKey(p.Config, CapacityPrefix, weightSuffix(user)),
				"must be between 0 and %g in %s, which is 100 divided by its minimum-user-limit-percent", heaviest, p.q.path)
		}
	}
}
