package queueconf

import (
	"fmt"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/auth/acl"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/placement"
)

const (
	fairPrefix        = "yarn.scheduler.fair."
	fairPreemptionKey = fairPrefix + "preemption"
	nodeThresholdKey  = fairPrefix + "locality.threshold.node"
	assignMultipleKey = fairPrefix + "assignmultiple"
	// fairIdleMs is the interval at which Hadoop looks for empty dynamic queues.
	fairIdleMs = 10_000
)

// fair is a parsed allocation file. It outlives the parse, to configure dynamic queues, and by then nothing changes it.
type fair struct {
	keys   *conf.Config
	config *scheduler.Config
	// top holds the top-level defaults and userLimits each user's maxRunningApps, by name.
	top, userLimits map[string]*conf.Element
	declared        map[string]*declaredQueue
	// defaults is what a queue has before it inherits anything, and aboveRoot what root inherits.
	defaults, aboveRoot scheduler.QueueConfig
}

// elementReader reports problems at the elements of an allocation file.
type elementReader struct{ *conf.Reader }

func (r elementReader) report(e *conf.Element, warning bool, format string, args ...any) {
	r.Report(conf.Problem{Origin: e.Origin, Key: "<" + e.Name + ">", Message: fmt.Sprintf(format, args...), Warning: warning})
}

func (r elementReader) errorf(e *conf.Element, format string, args ...any) {
	r.report(e, false, format, args...)
}

func (r elementReader) warnf(e *conf.Element, format string, args ...any) {
	r.report(e, true, format, args...)
}

// valueOf returns what parse makes of an element's text, or the fallback if there is no element or parse fails.
func valueOf[T any](r elementReader, e *conf.Element, fallback T, parse func(string) (T, error)) T {
	if e == nil {
		return fallback
	}
	value, err := parse(strings.TrimSpace(e.Text))
	if err != nil {
		r.errorf(e, "%v", err)
		return fallback
	}
	return value
}

// loadFair reads the file as it applies in some windows.
func loadFair(l *loader, windows []string) *fair {
	l.cluster()
	fairPace(l)
	l.Scheduler.Preemption = scheduler.Preemption{
		Enabled:              l.Bool(fairPreemptionKey, false),
		ObserveOnly:          l.Bool(clewPrefix+"fair.preemption.observe-only", l.Bool(preemptionPrefix+"observe_only", false)),
		IntervalMs:           max(l.milliseconds(fairPrefix+"update-interval-ms", 500), 1),
		WaitBeforeKillMs:     l.milliseconds(fairPrefix+"waitTimeBeforeKill", 15_000),
		UtilizationThreshold: l.Float(fairPreemptionKey+".cluster-utilization-threshold", 0.8),
	}
	f := &fair{
		keys: l.Config, config: l.Scheduler, top: map[string]*conf.Element{}, userLimits: map[string]*conf.Element{},
		declared: map[string]*declaredQueue{"root": {fields: map[string]*conf.Element{}, parent: true}},
	}
	r := elementReader{l.Reader}
	if l.Files.Main != "" {
		f.readFile(r, l.Files)
	}
	f.overlay(windows)
	f.readDefaults(r, l.Bool(fairPrefix+"sizebasedweight", false))
	f.config.Root = f.build(r, &f.aboveRoot, "root")
	f.config.Source = f.source
	f.config.DynamicQueue = func(path string, leaf bool) *scheduler.QueueConfig {
		config, _ := f.dynamic(path, leaf)
		return config
	}
	l.Placement.Queue = f.settings
	loadRules(l, f.top["queuePlacementPolicy"])
	var lists []acl.List
	for _, q := range f.declared {
		lists = append(lists, q.settings.ACLs[:]...)
		if len(q.settings.ACLs[placement.Submit].Groups)+len(q.settings.ACLs[placement.Administer].Groups) > 0 {
			l.Placement.NeedsGroups = true
		}
	}
	l.Placement.Netgroups = acl.Netgroups(lists...)
	return f
}

func fairPace(l *loader) {
	c := l.Scheduler
	dynamic, most := l.Bool(fairPrefix+"dynamic.max.assign", true), l.Int(fairPrefix+"max.assign", -1)
	switch {
	case !l.Bool(assignMultipleKey, false):
		c.Pace.PerHeartbeat = 1
	case dynamic:
		c.Pace.HalfOfFree = true
	default:
		c.Pace.PerHeartbeat = float64(max(most, 0))
	}
	waitMs := func(key string) int64 {
		if threshold := l.Float(key, -1); threshold > 0 && threshold <= 1 {
			return int64(threshold * float64(c.HeartbeatMs))
		}
		return 0
	}
	c.Locality.NodeWaitMs, c.Locality.RackWaitMs = waitMs(nodeThresholdKey), waitMs(fairPrefix+"locality.threshold.rack")
	if l.Bool(fairPrefix+"continuous-scheduling-enabled", false) {
		visits := 1 + float64(c.HeartbeatMs)/float64(max(l.milliseconds(fairPrefix+"continuous-scheduling-sleep-ms", 5), 1))
		c.Pace = scheduler.Pace{PerHeartbeat: c.Pace.PerHeartbeat * visits}
		c.Locality.NodeWaitMs = max(l.milliseconds(fairPrefix+"locality-delay-node-ms", 0), 0)
		c.Locality.RackWaitMs = max(l.milliseconds(fairPrefix+"locality-delay-rack-ms", 0), 0)
	}
}

var topElements = []string{
	"queuePlacementPolicy", "userMaxAppsDefault", "queueMaxAppsDefault", "queueMaxResourcesDefault", "queueMaxAMShareDefault",
	"defaultQueueSchedulingPolicy", "defaultFairSharePreemptionTimeout", "fairSharePreemptionTimeout",
	"defaultMinSharePreemptionTimeout", "defaultFairSharePreemptionThreshold",
}

func isQueue(e *conf.Element) bool { return e.Name == "queue" || e.Name == "pool" }

func (f *fair) readFile(r elementReader, files Files) {
	root, err := conf.ParseXML(files.Main, files.Content[files.Main])
	if err != nil {
		r.Report(conf.ProblemsOf(err)[0])
		return
	} else if root.Name != "allocations" {
		r.errorf(root, "the root element of an allocation file is <allocations>")
		return
	}
	queues := slices.DeleteFunc(slices.Clone(root.Children), func(e *conf.Element) bool { return !isQueue(e) })
	for _, e := range root.Children {
		name, _ := e.Attr("name")
		switch {
		case isQueue(e) && strings.EqualFold(name, "root"):
			if len(queues) > 1 {
				r.errorf(e, "root is declared, so every other queue must be inside it")
			}
			f.declare(r, e, "root")
		case isQueue(e):
			f.declareChild(r, e, "root")
		case e.Name == "user":
			f.readUser(r, e, name)
		default:
			keep(r, f.top, e, topElements, queueElements, "inside a <queue>")
		}
	}
}

// keep files an element under its name if it is known here. Of two with one name, the later one counts.
func keep(r elementReader, fields map[string]*conf.Element, e *conf.Element, known, elsewhere []string, place string) {
	name := strings.Replace(e.Name, "chedulingMode", "chedulingPolicy", 1) // the older spelling
	switch {
	case slices.Contains(known, name), isWindowElement(name) && len(known) > 1: // not in a <user>
		if earlier := fields[name]; earlier != nil {
			r.warnf(earlier, "has no effect: the one on line %d replaces it", e.Line)
		}
		fields[name] = e
	case slices.Contains(elsewhere, name):
		r.warnf(e, "has no effect here: it belongs %s", place)
	case slices.Contains(known, "clew."+name):
		r.warnf(e, "has no effect; did you mean clew.%s?", name)
	case strings.Contains(strings.ToLower(name), "reservation"):
		r.warnf(e, "has no effect: clew has no reservation system")
	default:
		r.warnf(e, "has no effect%s", conf.Suggest(name, append([]string{"queue"}, known...)))
	}
}

func (f *fair) readUser(r elementReader, e *conf.Element, user string) {
	fields := map[string]*conf.Element{}
	for _, child := range e.Children {
		keep(r, fields, child, []string{"maxRunningApps"}, queueElements, "inside a <queue>")
	}
	if limit := fields["maxRunningApps"]; limit != nil {
		f.userLimits[user] = limit
		f.config.MaxRunningAppsByUser[user] = valueOf(r, limit, 0, parseCount)
	}
}

func (f *fair) readDefaults(r elementReader, sizeBasedWeight bool) {
	f.config.MaxRunningAppsPerUser = valueOf(r, f.top["userMaxAppsDefault"], scheduler.NoCountLimit, parseCount)
	f.defaults = scheduler.QueueConfig{
		IdleRemovalMs: -1, SizeBasedWeight: sizeBasedWeight,
		Order:          valueOf(r, f.top["defaultQueueSchedulingPolicy"], scheduler.OrderFair, parseFairOrder),
		MaxRunningApps: valueOf(r, f.top["queueMaxAppsDefault"], scheduler.NoCountLimit, parseCount),
		FairQueue: scheduler.FairQueue{
			Weight:       1,
			MaxResources: f.maximum(r, f.top["queueMaxResourcesDefault"], nil),
			MaxAMShare:   valueOf(r, f.top["queueMaxAMShareDefault"], 0.5, parseAMShare),
		},
	}
	if f.defaults.Order == scheduler.OrderFIFO {
		r.errorf(f.top["defaultQueueSchedulingPolicy"], "cannot be fifo, which only a leaf queue can have")
		f.defaults.Order = scheduler.OrderFair
	}
	f.aboveRoot = scheduler.QueueConfig{
		Order: scheduler.OrderDRF, MaxAllocation: f.config.MaxAllocation,
		FairQueue: scheduler.FairQueue{
			MinShareTimeoutMs:  timeoutMs(r, f.top["defaultMinSharePreemptionTimeout"], -1),
			FairShareTimeoutMs: timeoutMs(r, f.top["defaultFairSharePreemptionTimeout"], timeoutMs(r, f.top["fairSharePreemptionTimeout"], -1)),
			FairShareThreshold: valueOf(r, f.top["defaultFairSharePreemptionThreshold"], 0.5, parseFraction),
		},
	}
}
