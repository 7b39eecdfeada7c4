package plan

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/record/sla"
)

const (
	monitorKey        = "yarn.resourcemanager.scheduler.monitor.enable"
	preemptionPrefix  = "yarn.resourcemanager.monitor.capacity.preemption."
	fairPreemptionKey = "yarn.scheduler.fair.preemption"
	fairObserveKey    = "clew.scheduler.fair.preemption.observe-only"
	// fairThreshold has a protected queue preempt for nearly all of its fair share, where Hadoop's default is half.
	fairThreshold = 0.9
)

// edits is a point as changes to the files. Every candidate is written out and parsed again, so that what is
// replayed is exactly what the user gets.
type edits struct {
	*space
	point point
	// values holds new values by the queue's path and the last part of a key, or the name of an element.
	values map[string]map[string]string
	site   map[string]string
	// windows are those that are added, and top holds their settings that belong to no element of a queue.
	windows []Window
	top     map[string]string
}

// edit works out the changes that a point stands for. Under Fair, the protected queues are those that preempt.
func (s *space) edit(p point, protected []*queue) *edits {
	e := &edits{s, p, map[string]map[string]string{}, map[string]string{}, nil, map[string]string{}}
	for _, label := range s.labels {
		whole := scheduler.Uniform(scheduler.Percent, 1)
		e.quotas(s.root, label, whole, whole)
	}
	for _, q := range s.queues {
		e.limits(q)
	}
	e.preemption(protected)
	e.lending()
	e.addWindows(protected)
	return e
}

// key is the same for points that give the same files.
func (e *edits) key() string { return fmt.Sprint(e.values, e.site, e.top) }

func (e *edits) count() (n int) {
	for _, values := range e.values {
		n += len(values)
	}
	return n + len(e.site) + len(e.top)
}

// apply returns the edited configuration.
func (e *edits) apply() (*queueconf.Result, error) {
	if e.count() == 0 {
		return e.base, nil
	}
	files := queueconf.Files{Main: e.base.Files.Main, Content: maps.Clone(e.base.Files.Content)}
	site := e.base.Site.Clone()
	for key, value := range e.site {
		site.Set(key, value)
	}
	text, err := queueconf.AsUTF8(files.Content[files.Main])
	if err != nil {
		return nil, err
	}
	if e.isFair() {
		text, err = queueconf.EditAllocations(text, e.values)
	} else {
		text, err = queueconf.EditProperties(text, e.properties(), nil)
	}
	if err == nil && e.isFair() && len(e.top) > 0 {
		text, err = queueconf.EditWindowDefinitions(text, e.top)
	}
	if err != nil {
		return nil, err
	}
	files.Content[files.Main] = text
	return queueconf.Parse(site, files)
}

func (e *edits) set(q *queue, name, value string) {
	if e.values[q.path] == nil {
		e.values[q.path] = map[string]string{}
	}
	e.values[q.path][name] = value
}

func (e *edits) properties() map[string]string {
	properties := map[string]string{}
	for _, path := range slices.Sorted(maps.Keys(e.values)) {
		for name, value := range e.values[path] {
			properties[e.keyPrefix(path)+name] = value
		}
	}
	for name, value := range e.top {
		properties[queueconf.WindowKey(name)] = value
	}
	for key, value := range e.site { // Capacity's file goes over the site's
		if strings.Contains(string(e.base.Files.Content[e.base.Files.Main]), key) {
			properties[key] = value
		}
	}
	return properties
}

// keyPrefix returns what a queue's keys start with. A created queue may have them under a template.
func (e *edits) keyPrefix(path string) string {
	someKey := e.base.Scheduler.Source(scheduler.SettingOrder, path, "", "").Key
	return someKey[:strings.LastIndexByte(someKey, '.')+1]
}

func number(n float64) string { return strconv.FormatFloat(math.Round(n*100)/100, 'f', -1, 64) }

func forLabel(label, name string) string {
	if label == "" {
		return name
	}
	return "accessible-node-labels." + label + "." + name
}

func (e *edits) either(capacity, fair string) string {
	if e.isFair() {
		return fair
	}
	return capacity
}

func (e *edits) changed(k knob) (value float64, changed bool) {
	return e.point[k], e.point[k] != e.current[k]
}

func (e *edits) limits(q *queue) {
	write := func(setting sla.Setting, label, name string, spell func(float64) string) {
		value, changed := e.changed(knob{q.path, setting, pool{label: label}})
		if changed {
			e.set(q, forLabel(label, name), spell(value))
		}
	}
	whole := func(n float64) string { return number(math.Round(n)) }
	for _, label := range e.labels {
		write(sla.AMShare, label, e.either("maximum-am-resource-percent", "maxAMShare"), func(share float64) string {
			if share == unlimited {
				return "-1"
			}
			return strconv.FormatFloat(share, 'f', -1, 32)
		})
	}
	write(sla.Preemptable, "", e.either("disable_preemption", "allowPreemptionFrom"), func(allowed float64) string {
		return strconv.FormatBool((allowed == on) == e.isFair())
	})
	write(sla.FairOrdering, "", e.either("ordering-policy", "schedulingPolicy"), func(fair float64) string {
		if fair == on {
			return scheduler.OrderFair.String()
		}
		return scheduler.OrderFIFO.String()
	})
	write(sla.MinUserLimit, "", "minimum-user-limit-percent", func(least float64) string { return whole(100 * least) })
	write(sla.RunningApps, "", e.either("max-parallel-apps", "maxRunningApps"), whole)
	write(sla.Applications, "", "maximum-applications", whole)
	k := knob{queue: q.path, setting: sla.UserLimitFactor}
	factor := e.userLimitFactor(q)
	if factor != e.current[k] {
		e.set(q, "user-limit-factor", number(factor))
	}
}

// userLimitFactor is a multiple of the capacity, so where that shrinks it grows, and a user can still take as much.
func (e *edits) userLimitFactor(q *queue) float64 {
	k := knob{queue: q.path, setting: sla.UserLimitFactor}
	wanted, changed := e.changed(k)
	if !changed && (wanted == unlimited || wanted == 0 || !q.busy || e.point[keepReach] == off) {
		return wanted
	}
	factor := wanted
	if wanted == unlimited {
		factor = e.current[k]
	}
	if q.parent == nil { // a created leaf, whose share comes and goes
		return min(wanted, 1/shareStep)
	}
	for _, at := range e.allPools(sla.Capacity) {
		share, before := e.share(e.point, q, at), e.shares[shareKnob(q, at)]
		if share < epsilon || changed && wanted != unlimited {
			continue
		}
		reach := min(wanted*max(before, share), 1)
		if reach > factor*share+epsilon {
			factor = math.Ceil(10*reach/share-1e-6) / 10
		}
	}
	return e.clamp(k, factor)
}

func (e *edits) preemption(protected []*queue) {
	state, changed := e.changed(preemption)
	if changed {
		e.site[e.either(monitorKey, fairPreemptionKey)] = strconv.FormatBool(state == on)
	}
	if changed && e.base.Scheduler.Preemption.ObserveOnly {
		e.site[e.either(preemptionPrefix+"observe_only", fairObserveKey)] = "false"
	}
	waitMs, changed := e.changed(preemptionWait)
	switch {
	case !changed || state == off:
	case e.isFair():
		for _, q := range protected {
			if q.created { // they inherit their parent's
				q = q.parent
			}
			e.fairTimeout(q, waitMs)
		}
	default:
		e.site[preemptionPrefix+"max_wait_before_kill"] = number(waitMs)
	}
}

// fairTimeout has a queue preempt after a wait, unless it already does so as soon and for as much.
func (e *edits) fairTimeout(q *queue, waitMs float64) {
	nowMs := limitOf(float64(q.config.FairShareTimeoutMs))
	if nowMs > waitMs || nowMs != e.clamp(preemptionWait, nowMs) {
		e.set(q, "fairSharePreemptionTimeout", number(math.Round(waitMs/1000)))
	}
	if q.config.FairShareThreshold < fairThreshold {
		e.set(q, "fairSharePreemptionThreshold", number(fairThreshold))
	}
}
