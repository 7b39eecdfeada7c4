package queueconf

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/clew-project/clew/internal/auth/acl"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/placement"
)

var queueElements = []string{
	"weight", "minResources", "maxResources", "maxChildResources", "maxContainerAllocation", "maxRunningApps", "maxAMShare",
	"schedulingPolicy", "aclSubmitApps", "aclAdministerApps", "allowPreemptionFrom",
	"minSharePreemptionTimeout", "fairSharePreemptionTimeout", "fairSharePreemptionThreshold",
	"clew." + maxPerAppKey, "clew." + maxWaitKey, "clew." + useLentKey, "clew." + lentTypesKey,
}

// declaredQueue is what the file says about a queue. Several elements with one name add up to one queue.
type declaredQueue struct {
	element  *conf.Element
	fields   map[string]*conf.Element
	children []string
	parent   bool

	settings placement.QueueSettings
	// config is nil if the queue is left out, because its parent's policy does not allow its own.
	config *scheduler.QueueConfig
	// childMaximum is maxChildResources.
	childMaximum *scheduler.Amounts
}

func (f *fair) declareChild(r elementReader, e *conf.Element, parent string) {
	name, _ := e.Attr("name")
	name = strings.TrimSpace(name)
	path := parent + "." + name
	switch {
	case name == "" || strings.Contains(name, "."):
		r.errorf(e, "needs a name without dots, not %q: nest a child inside its parent", name)
		return
	case !placement.ValidName(path) || len(f.declared) >= maxQueues:
		r.errorf(e, "queues are limited to %d, and paths to %d bytes and %d levels", maxQueues, placement.MaxPathBytes, placement.MaxPathDepth)
		return
	case f.declared[path] != nil:
		r.warnf(e, "%s is also declared on line %d, and the two are merged", path, f.declared[path].element.Line)
	default:
		f.declared[path] = &declaredQueue{fields: map[string]*conf.Element{}}
		f.declared[parent].children = append(f.declared[parent].children, path)
	}
	f.declare(r, e, path)
}

func (f *fair) declare(r elementReader, e *conf.Element, path string) {
	q := f.declared[path]
	kind, _ := e.Attr("type")
	parent := kind == "parent" || slices.ContainsFunc(e.Children, isQueue)
	q.element, q.parent = e, q.parent || parent
	for _, attr := range e.Attrs {
		if name := attr.Name.Local; name != "name" && (name != "type" || kind != "parent" && kind != "leaf") {
			r.warnf(e, "%s=%q has no effect", name, attr.Value)
		}
	}
	for _, child := range e.Children {
		switch {
		case isQueue(child):
			f.declareChild(r, child, path)
		case parent && (child.Name == "maxAMShare" || child.Name == "reservation"):
			r.errorf(child, "%s is a parent queue, and only a leaf can have this", path)
		default:
			keep(r, q.fields, child, queueElements, topElements, "directly inside <allocations>")
		}
	}
}

// field returns one of a queue's own elements, or nil.
func (f *fair) field(path, name string) *conf.Element {
	if q := f.declared[path]; q != nil {
		return q.fields[name]
	}
	return nil
}

func (f *fair) inheritedField(path, name string) *conf.Element {
	for ; path != ""; path, _ = placement.Split(path) {
		if e := f.field(path, name); e != nil {
			return e
		}
	}
	return nil
}

// childMaximum returns the maxChildResources that applies to a queue, which only a dynamic one has.
func (f *fair) childMaximum(path string) *conf.Element {
	if parent, _ := placement.Split(path); f.declared[path] == nil {
		return f.field(parent, "maxChildResources")
	}
	return nil
}

// inherit returns the settings of a queue that has no elements of its own.
func (f *fair) inherit(parent *scheduler.QueueConfig, path string) *scheduler.QueueConfig {
	config := f.defaults
	_, config.Name = placement.Split(path)
	config.MaxAllocation, config.MaxPerApp, config.MaxWaitMs = parent.MaxAllocation, parent.MaxPerApp, parent.MaxWaitMs
	config.MinShareTimeoutMs, config.FairShareTimeoutMs = parent.MinShareTimeoutMs, parent.FairShareTimeoutMs
	config.FairShareThreshold, config.NoPreemption = parent.FairShareThreshold, parent.NoPreemption
	config.Reclaim = parent.Reclaim
	return &config
}

// build returns a declared queue with those below it.
func (f *fair) build(r elementReader, parent *scheduler.QueueConfig, path string) *scheduler.QueueConfig {
	q, config := f.declared[path], f.inherit(parent, path)
	q.config, config.Parent = config, q.parent
	f.readShares(r, q)
	f.readLimits(r, q)
	readPreemption(r, q)
	readReclaim(r, q)
	for right, name := range [...]string{placement.Submit: "aclSubmitApps", placement.Administer: "aclAdministerApps"} {
		q.settings.ACLs[right].Everyone = path == "root"
		q.settings.ACLSources[right] = elementSource("<"+name+"> of "+path, "", q.fields[name])
		if e := q.fields[name]; e != nil && e.Text == "" {
			r.errorf(e, "is empty: write one space for nobody, or * for everyone")
		} else if e != nil {
			q.settings.ACLs[right] = acl.Parse(e.Text)
		}
	}
	for _, childPath := range q.children {
		child := f.build(r, config, childPath)
		if err := checkOrders(config, child); err != nil {
			r.warnf(f.declared[childPath].element, "%s has no effect, and the queue does not exist: %v", childPath, err)
			f.leaveOut(childPath)
		} else {
			config.Children = append(config.Children, child)
		}
	}
	return config
}

func (f *fair) leaveOut(path string) {
	f.declared[path].config = nil
	for _, child := range f.declared[path].children {
		f.leaveOut(child)
	}
}

func checkOrders(parent, child *scheduler.QueueConfig) error {
	switch {
	case parent.Order == scheduler.OrderFIFO || child.Order == scheduler.OrderFIFO && child.Parent:
		return fmt.Errorf("a parent queue cannot have the policy fifo")
	case parent.Order == scheduler.OrderFair && child.Order == scheduler.OrderDRF:
		return fmt.Errorf("its policy is drf, and a parent whose policy is fair cannot have such a child")
	}
	return nil
}

func (f *fair) readShares(r elementReader, q *declaredQueue) {
	config := q.config
	config.Order = valueOf(r, q.fields["schedulingPolicy"], config.Order, parseFairOrder)
	config.Weight = max(valueOf(r, q.fields["weight"], 1, conf.ParseFloat), 0)
	config.MinResources, _ = f.absolute(r, q.fields["minResources"], 0)
	config.MaxResources = f.maximum(r, q.fields["maxResources"], config.MaxResources)
	q.childMaximum = f.maximum(r, q.fields["maxChildResources"], nil)
	if e := q.fields["maxChildResources"]; e != nil && !q.parent {
		r.warnf(e, `has no effect on a leaf queue: add type="parent"`)
	}
	for i := range f.config.Types {
		if most := config.MaxResources; most != nil && most[i].Unit == scheduler.Absolute && float64(config.MinResources[i]) > most[i].Value {
			r.warnf(q.fields["minResources"], "is more than the queue's maximum, which rises to match")
		}
	}
}

func (f *fair) readLimits(r elementReader, q *declaredQueue) {
	config := q.config
	config.MaxRunningApps = valueOf(r, q.fields["maxRunningApps"], config.MaxRunningApps, parseCount)
	config.MaxAMShare = valueOf(r, q.fields["maxAMShare"], config.MaxAMShare, parseAMShare)
	if size, ok := f.absolute(r, q.fields["maxContainerAllocation"], resource.NoLimit); ok {
		config.MaxAllocation = size.Min(f.config.MaxAllocation)
	}
	config.MaxPerApp = valueOf(r, q.fields["clew."+maxPerAppKey], config.MaxPerApp, func(text string) (resource.Vector, error) {
		return parseMaxPerApp(f.config.Types, text)
	})
	config.MaxWaitMs = valueOf(r, q.fields["clew."+maxWaitKey], config.MaxWaitMs, func(text string) (int64, error) {
		wait, err := conf.ParseDuration(text, time.Second)
		return wait.Milliseconds(), err
	})
}

func readPreemption(r elementReader, q *declaredQueue) {
	config := q.config
	config.MinShareTimeoutMs = timeoutMs(r, q.fields["minSharePreemptionTimeout"], config.MinShareTimeoutMs)
	config.FairShareTimeoutMs = timeoutMs(r, q.fields["fairSharePreemptionTimeout"], config.FairShareTimeoutMs)
	config.FairShareThreshold = valueOf(r, q.fields["fairSharePreemptionThreshold"], config.FairShareThreshold, parseFraction)
	if e := q.fields["allowPreemptionFrom"]; e != nil && !javaBool(r, e, strings.TrimSpace(e.Text)) {
		config.NoPreemption = true
	} else if e != nil && config.NoPreemption {
		r.warnf(e, "has no effect: a queue above forbids preemption")
	}
}

// javaBool takes every word but true for false.
func javaBool(r elementReader, e *conf.Element, text string) bool {
	if !strings.EqualFold(text, "true") && !strings.EqualFold(text, "false") {
		r.warnf(e, "%q is neither true nor false, and counts as false", text)
	}
	return strings.EqualFold(text, "true")
}

func timeoutMs(r elementReader, e *conf.Element, fallback int64) int64 {
	return valueOf(r, e, fallback, func(text string) (int64, error) {
		seconds, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return 0, fmt.Errorf("%q is not a whole number of seconds", text)
		} else if seconds < 0 {
			r.warnf(e, "a negative timeout means at once, not never")
		}
		return secondsToMs(max(seconds, 0)), nil
	})
}

func parseFairOrder(text string) (scheduler.Order, error) {
	switch strings.ToLower(conf.SimpleName(text)) {
	case "fair", "fairsharepolicy":
		return scheduler.OrderFair, nil
	case "drf", "dominantresourcefairnesspolicy":
		return scheduler.OrderDRF, nil
	case "fifo", "fifopolicy":
		return scheduler.OrderFIFO, nil
	}
	return 0, fmt.Errorf("%q is none of fair, drf and fifo", text)
}

func parseAMShare(text string) (float64, error) {
	share, err := conf.ParseFloat(text)
	return min(share, 1), err
}

func parseFraction(text string) (float64, error) {
	share, err := parseAMShare(text)
	return max(share, 0), err
}

// dynamic returns the settings of a queue that the file does not declare.
func (f *fair) dynamic(path string, leaf bool) (*scheduler.QueueConfig, error) {
	if q := f.declared[path]; q != nil && q.config != nil {
		return q.config, nil
	} else if q != nil {
		return nil, fmt.Errorf("the schedulingPolicy of %s does not go with its place in the tree", path)
	}
	parentPath, _ := placement.Split(path)
	if parentPath == "" {
		return nil, fmt.Errorf("unknown queue: %s", path)
	}
	parent, err := f.dynamic(parentPath, false)
	if err != nil {
		return nil, err
	} else if !parent.Parent {
		return nil, fmt.Errorf("%s is a leaf queue", parentPath)
	}
	config := f.inherit(parent, path)
	config.Parent, config.IdleRemovalMs = !leaf, fairIdleMs
	if q := f.declared[parentPath]; q != nil && q.childMaximum != nil {
		config.MaxResources = q.childMaximum
	}
	if err := checkOrders(parent, config); err != nil {
		return nil, err
	}
	return config, nil
}

func (f *fair) settings(path string, leaf bool) (*placement.QueueSettings, error) {
	if _, err := f.dynamic(path, leaf); err != nil {
		return nil, err
	} else if q := f.declared[path]; q != nil {
		return &q.settings, nil
	}
	return &placement.QueueSettings{}, nil
}
