package plan

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/clew-project/clew/internal/placement"
	"github.com/clew-project/clew/internal/queueconf"
	"github.com/clew-project/clew/internal/scheduler"
	"github.com/clew-project/clew/internal/sla"
)

const (
	monitorKey        = "yarn.resourcemanager.scheduler.monitor.enable"
	preemptionPrefix  = "yarn.resourcemanager.monitor.capacity.preemption."
	fairPreemptionKey = "yarn.scheduler.fair.preemption"
	fairObserveKey    = "clew.scheduler.fair.preemption.observe-only"
	// fairThreshold has a protected queue preempt for nearly all of its fair share, where Hadoop's default is half.
	fairThreshold = "0.9"
)

// edits is a point as changes to the files. Every candidate is written out and parsed again, so that what is
// replayed is exactly what the user gets.
type edits struct {
	*space
	point point
	// queues holds new values by the queue's path and the last part of a key, or the name of an element.
	queues map[string]map[string]string
	site   map[string]string
}

// render returns the configuration that a point stands for, and the site keys that it sets. Under Fair, the protected
// queues are those that preempt.
func (s *space) render(p point, protected []string) (*queueconf.Result, map[string]string, error) {
	e := &edits{s, p, map[string]map[string]string{}, map[string]string{}}
	e.capacities(s.idle.Queue("root"))
	for _, queue := range s.units {
		e.limits(queue)
	}
	e.preemption(protected)
	files, site := queueconf.Files{Main: s.base.Files.Main, Content: maps.Clone(s.base.Files.Content)}, s.base.Site.Clone()
	for key, value := range e.site {
		site.Set(key, value)
	}
	if len(e.queues)+len(e.site) == 0 {
		return s.base, nil, nil
	}
	var err error
	if s.isFair() {
		files.Content[files.Main], err = editAllocations(files.Content[files.Main], e.queues)
	} else {
		files.Content[files.Main], err = queueconf.EditProperties(files.Content[files.Main], e.properties(), nil)
	}
	if err != nil {
		return nil, nil, err
	}
	result, err := queueconf.Parse(site, files)
	return result, e.site, err
}

func (e *edits) set(queue, name, value string) {
	if e.queues[queue] == nil {
		e.queues[queue] = map[string]string{}
	}
	e.queues[queue][name] = value
}

func (e *edits) properties() map[string]string {
	properties := map[string]string{}
	for queue, values := range e.queues {
		for name, value := range values {
			properties[queueconf.CapacityPrefix+queue+"."+name] = value
		}
	}
	for key, value := range e.site { // Capacity's file goes over the site's
		if strings.Contains(string(e.base.Files.Content[e.base.Files.Main]), ">"+key+"<") {
			properties[key] = value
		}
	}
	return properties
}

func number(n float64) string { return strconv.FormatFloat(math.Round(n*100)/100, 'f', -1, 64) }

func (e *edits) sum(p point, q *scheduler.Queue) (share float64) {
	for _, child := range q.Children() {
		share += e.sum(p, child)
	}
	return share + p.share(q.Path())
}

// capacities writes the shares of each set of siblings in which one has changed, in the unit that they are written in now.
func (e *edits) capacities(parent *scheduler.Queue) {
	children, whole := parent.Children(), e.sum(e.point, parent)
	changed := slices.ContainsFunc(children, func(q *scheduler.Queue) bool { return math.Abs(e.sum(e.point, q)-e.sum(e.current, q)) > 1e-6 })
	// Rounding the running sum keeps the percentages at exactly 100.
	var sum, written float64
	for _, q := range children {
		e.capacities(q)
		sum += e.sum(e.point, q)
		percent := math.Round(1e4*sum/whole)/100 - written
		switch written += percent; {
		case !changed || whole == 0:
		case e.isFair():
			e.set(q.Path(), "weight", number(percent))
		case e.unit(q) == scheduler.Absolute:
			e.set(q.Path(), "capacity", e.absolute(e.sum(e.point, q)))
		case e.unit(q) == scheduler.Weight:
			e.set(q.Path(), "capacity", number(percent)+"w")
		default:
			e.set(q.Path(), "capacity", number(percent))
		}
	}
}

func (e *edits) unit(q *scheduler.Queue) scheduler.Unit {
	if e.base.Scheduler.MixedVectors {
		return scheduler.Percent
	}
	return q.Config().Quotas[""].Capacity[0].Unit
}

func (e *edits) absolute(share float64) string {
	var amounts []string
	for i, t := range e.base.Scheduler.Types {
		amounts = append(amounts, fmt.Sprintf("%s=%d", strings.TrimSuffix(t.Name, "-mb"), int64(float64(e.total[i])*share+1e-6)))
	}
	return "[" + strings.Join(amounts, ",") + "]"
}

func (e *edits) changed(k knob) (value float64, changed bool) {
	return e.point[k], e.point[k] != e.current[k]
}

func (e *edits) limits(queue string) {
	q := e.idle.Queue(queue)
	if most, changed := e.changed(knob{queue, sla.Maximum}); changed && e.isFair() {
		e.set(queue, "maxResources", number(100*most)+"%")
	} else if ceiling := e.fraction(e.idle.QueueInfo(q.Parent(), "").Maximum); changed && e.unit(q) == scheduler.Absolute {
		e.set(queue, "maximum-capacity", e.absolute(min(most, ceiling)))
	} else if changed {
		e.set(queue, "maximum-capacity", number(100*min(most/ceiling, 1)))
	}
	if share, changed := e.changed(knob{queue, sla.AMShare}); changed {
		e.set(queue, e.either("maximum-am-resource-percent", "maxAMShare"), number(share))
	}
	if allowed, changed := e.changed(knob{queue, sla.Preemptable}); changed {
		e.set(queue, e.either("disable_preemption", "allowPreemptionFrom"), strconv.FormatBool((allowed == 1) == e.isFair()))
	}
	if least, changed := e.changed(knob{queue, sla.MinUserLimit}); changed {
		e.set(queue, "minimum-user-limit-percent", number(math.Round(100*least)))
	}
	if k := (knob{queue, sla.UserLimitFactor}); e.userLimitFactor(queue) != e.current[k] && (e.current[k] != reachMaximum || e.point[k] != reachMaximum) {
		e.set(queue, "user-limit-factor", number(e.userLimitFactor(queue)))
	}
}

// userLimitFactor is a multiple of the capacity, so where that shrinks it grows, and a user can still take as much.
func (e *edits) userLimitFactor(queue string) float64 {
	k := knob{queue, sla.UserLimitFactor}
	share, most := max(e.point.share(queue), 1e-4), e.point[knob{queue, sla.Maximum}]
	reach := min(e.point[k]*max(share, e.current.share(queue)), most)
	if e.point[k] != reachMaximum && e.point[k]*share >= reach-1e-9 || !hasKey(e.point, k) {
		return e.point[k]
	}
	return e.clamp(k, math.Ceil(10*reach/share-1e-9)/10)
}

func (e *edits) either(capacity, fair string) string {
	if e.isFair() {
		return fair
	}
	return capacity
}

func (e *edits) preemption(protected []string) {
	on, changed := e.changed(preemption)
	if changed {
		e.site[e.either(monitorKey, fairPreemptionKey)] = strconv.FormatBool(on == 1)
	}
	if changed && e.base.Scheduler.Preemption.ObserveOnly {
		e.site[e.either(preemptionPrefix+"observe_only", fairObserveKey)] = "false"
	}
	switch waitMs, changed := e.changed(preemptionWait); {
	case !changed || on == 0:
	case e.isFair():
		for _, queue := range protected {
			e.set(queue, "fairSharePreemptionTimeout", number(math.Round(waitMs/1000)))
			e.set(queue, "fairSharePreemptionThreshold", fairThreshold)
		}
	default:
		e.site[preemptionPrefix+"max_wait_before_kill"] = number(waitMs)
	}
}

// leafName is a queue's last part.
func leafName(path string) string {
	_, name := placement.Split(path)
	return cmp.Or(name, path)
}
