package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/placement"
	"github.com/clew-project/clew/internal/queueconf"
	"github.com/clew-project/clew/internal/resource"
	"github.com/clew-project/clew/internal/review"
	"github.com/clew-project/clew/internal/scheduler"
	"github.com/clew-project/clew/internal/sla"
)

// knob is one setting of a queue or, with no queue, of the cluster.
type knob struct {
	queue   string
	setting sla.Setting
}

var (
	preemption     = knob{"", sla.Preemption}
	preemptionWait = knob{"", sla.PreemptionWait}
)

// point is a value for every knob, in the units of sla.Bound. A user-limit-factor of reachMaximum follows the capacity.
type point map[knob]float64

var reachMaximum = math.Inf(1)

func (p point) share(queue string) float64 { return p[knob{queue, sla.Capacity}] }

// leastShare keeps a queue usable: one with no capacity takes no applications.
const leastShare = 0.01

// space is what the planner may change in a configuration.
type space struct {
	base *queueconf.Result
	// idle is the configuration on the cluster's nodes, with no applications.
	idle  *scheduler.Scheduler
	total resource.Vector
	// units are the configured queues that have no configured children.
	units   []string
	current point
	bounds  map[knob]sla.Bound
}

func newSpace(base *queueconf.Result, nodes []review.NodeGroup, file *sla.File) (*space, error) {
	if base.Scheduler.Policy == scheduler.FIFO || base.Files.Main == "" {
		return nil, errors.New("there is nothing to plan without a capacity-scheduler.xml or a Fair Scheduler file")
	}
	s := &space{base: base, idle: review.Build(base.Scheduler, nodes), current: point{}, bounds: map[knob]sla.Bound{}}
	for _, g := range nodes {
		if g.Label == "" {
			s.total.AddTimes(&g.Size, int64(g.Count))
		}
	}
	if s.total.IsZero() {
		return nil, errors.New("the planner shares out the nodes that have no label, and there are none")
	}
	for q := range s.idle.Queues() {
		if len(q.Children()) == 0 && q.Parent() != nil {
			s.addUnit(q)
		}
	}
	if len(s.units) == 0 {
		return nil, errors.New("the configuration declares no queues to plan")
	}
	p := base.Scheduler.Preemption
	s.current[preemption], s.current[preemptionWait] = truth(p.Enabled && !p.ObserveOnly), float64(p.WaitBeforeKillMs)
	if s.isFair() {
		s.current[preemptionWait] = math.Inf(1) // the queues' own timeouts
	}
	return s, s.readBounds(file)
}

func truth(is bool) float64 {
	if is {
		return 1
	}
	return 0
}

func (s *space) isFair() bool { return s.base.Scheduler.Policy == scheduler.Fair }

func (s *space) fraction(v resource.Vector) float64 {
	return min(math.Round(1e4*float64(v[resource.Memory])/float64(s.total[resource.Memory]))/1e4, 1)
}

func (s *space) addUnit(q *scheduler.Queue) {
	path, config, info := q.Path(), q.Config(), s.idle.QueueInfo(q, "")
	s.units = append(s.units, path)
	set := func(setting sla.Setting, value float64) { s.current[knob{path, setting}] = value }
	set(sla.Capacity, s.fraction(info.Guarantee))
	set(sla.Maximum, s.fraction(info.Maximum))
	set(sla.Preemptable, truth(!config.NoPreemption))
	switch {
	case !q.IsLeaf():
	case s.isFair():
		set(sla.AMShare, unlimitedAs(1, config.MaxAMShare))
	default:
		set(sla.AMShare, config.Quotas[""].MaxAMFraction)
		set(sla.UserLimitFactor, unlimitedAs(reachMaximum, config.UserLimitFactor))
		set(sla.MinUserLimit, config.MinUserLimitPercent/100)
	}
}

func unlimitedAs(unlimited, value float64) float64 {
	if value < 0 {
		return unlimited
	}
	return value
}

func (s *space) readBounds(file *sla.File) error {
	var problems conf.Problems
	for _, name := range slices.Sorted(maps.Keys(file.Plan)) {
		path, err := s.base.Placement.Resolve(placement.Live(s.idle), name)
		for _, setting := range slices.Sorted(maps.Keys(file.Plan[name])) {
			b, k := file.Plan[name][setting], knob{path, setting}
			if name == "" {
				k.queue, err = "", nil
			}
			if now, known := s.current[k]; err != nil || !known {
				why := fmt.Sprintf("cannot be planned for %s under this scheduler: only queues without configured children are", path)
				problems = append(problems, conf.Problem{Origin: conf.Origin{File: file.Name, Line: b.Line}, Key: string(setting), Message: fmt.Sprint(cmp.Or(err, errors.New(why)))})
			} else if s.bounds[k] = b; b.Keep {
				s.bounds[k] = sla.Bound{Least: now, Most: now}
			}
		}
	}
	var least, most float64
	for _, queue := range s.units {
		low, high := s.shareRange(s.clamped(s.opened(s.current, s.units)), queue)
		least, most = least+low, most+high
	}
	if least > 1.001 || most < 0.999 {
		problems = append(problems, conf.Problem{Origin: conf.Origin{File: file.Name}, Key: "plan",
			Message: fmt.Sprintf("the bounds let the capacities add up to between %.1f%% and %.1f%%, and they must make 100%%", 100*least, 100*most)})
	}
	return problems.Err()
}

func (s *space) clamp(k knob, value float64) float64 {
	if b, ok := s.bounds[k]; ok {
		return min(max(value, b.Least), b.Most)
	}
	return value
}

func (s *space) clamped(p point) point {
	p = maps.Clone(p)
	for k, value := range p {
		p[k] = s.clamp(k, value)
	}
	return p
}

// with returns p with one setting changed for those of some queues that have it, as far as the bounds allow.
func (s *space) with(p point, setting sla.Setting, value float64, queues ...string) point {
	p = maps.Clone(p)
	for _, queue := range queues {
		if k := (knob{queue, setting}); hasKey(p, k) {
			p[k] = s.clamp(k, value)
		}
	}
	return p
}

func hasKey(p point, k knob) bool {
	_, ok := p[k]
	return ok
}

// opened lifts the limits that keep some queues from borrowing what is idle.
func (s *space) opened(p point, queues []string) point {
	p = s.with(s.with(p, sla.Maximum, 1, queues...), sla.UserLimitFactor, reachMaximum, queues...)
	for _, queue := range queues {
		p = s.with(p, sla.AMShare, max(p[knob{queue, sla.AMShare}], 0.5), queue)
	}
	return p
}

func (s *space) shareRange(p point, queue string) (least, most float64) {
	k := knob{queue, sla.Capacity}
	most = s.clamp(k, p[knob{queue, sla.Maximum}])
	return s.clamp(k, min(leastShare, 0.5/float64(len(s.units)), s.current[k], most)), most
}

// split returns p with what the other queues leave shared among some, by weight and within their bounds.
// It returns nil if that cannot be done.
func (s *space) split(p point, queues []string, weight func(queue string) float64) point {
	p, left := maps.Clone(p), 1.0
	for _, queue := range s.units {
		if !slices.Contains(queues, queue) {
			left -= p.share(queue)
		}
	}
	fill := func(scale float64) (sum float64) {
		for _, queue := range queues {
			least, most := s.shareRange(p, queue)
			p[knob{queue, sla.Capacity}] = min(max(scale*(weight(queue)+1e-9), least), most)
			sum += p.share(queue)
		}
		return sum
	}
	low, high := 0.0, 1e10
	for range 80 {
		if middle := (low + high) / 2; fill(middle) < left {
			low = middle
		} else {
			high = middle
		}
	}
	if math.Abs(fill(high)-left) > 0.001 {
		return nil
	}
	for _, queue := range queues {
		p[knob{queue, sla.Capacity}] = math.Round(p.share(queue)*1e4) / 1e4
	}
	return p
}

// unitOf returns the planned queue that a queue is or lies below, or "".
func (s *space) unitOf(path string) string {
	for ; path != "" && !hasKey(s.current, knob{path, sla.Capacity}); path, _ = placement.Split(path) {
	}
	return path
}

func (s *space) others(than []string) []string {
	return slices.DeleteFunc(slices.Clone(s.units), func(queue string) bool { return slices.Contains(than, queue) })
}
