package plan

import (
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/queues/placement"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/queues/review"
	"github.com/clew-project/clew/internal/record/sla"
)

// pool is what queues share: a partition or, where the file gives each resource type its own amount, one type in it.
type pool struct {
	label string
	dim   int
}

// knob is one setting of a queue or, with no queue, of the cluster.
type knob struct {
	queue   string
	setting sla.Setting
	pool
}

var (
	preemption     = knob{setting: sla.Preemption}
	preemptionWait = knob{setting: sla.PreemptionWait}
	lending        = knob{setting: sla.Lending}
	// keepReach is no setting. While it is on, a busy leaf that loses capacity gets a larger user-limit-factor.
	keepReach = knob{setting: "keep-reach"}
)

// point is a value for every knob, in the units of sla.Bound.
type point map[knob]float64

const (
	off, on = 0.0, 1.0
	// epsilon is the least difference between two values that counts.
	epsilon = 1e-7
)

// unlimited is the value of a limit that is not set. A user-limit-factor gets the number that reaches the maximum.
var unlimited = math.Inf(1)

func switchOf(is bool) float64 {
	if is {
		return on
	}
	return off
}

// queue is a queue that the file declares, or a leaf that submissions create.
type queue struct {
	path     string
	config   *scheduler.QueueConfig
	parent   *queue
	children []*queue
	// created marks the child that stands for all of its parent's created queues, whose weights cannot be changed.
	created bool
	// busy marks a leaf that applications ran in.
	busy bool
}

// space is what the planner may change in a configuration.
type space struct {
	base *queueconf.Result
	// idle is the configuration on the cluster's nodes, with no applications.
	idle   scheduler.View
	totals map[string]resource.Vector
	labels []string

	root   *queue
	queues map[string]*queue
	// units are the queues that have no declared children. A point holds their shares, and the parents' follow.
	units []*queue
	// perResource is set if the file can give each resource type its own capacity.
	perResource bool
	// shares is every declared queue's part of each pool now.
	shares map[knob]float64

	// current is the file as it is, and start the nearest point to it within the bounds.
	current, start point
	bounds         map[knob]sla.Bound

	// peaks are the hours at which a point may have windows.
	peaks      []peak
	windowZone string
}

// newSpace takes the leaves that applications ran in, to learn which are created.
func newSpace(base *queueconf.Result, nodes []review.NodeGroup, leaves []string, file *sla.File) (*space, error) {
	config := base.Scheduler
	if config.Policy == scheduler.FIFO || base.Files.Main == "" {
		return nil, errors.New("there is nothing to plan without a capacity-scheduler.xml or a Fair Scheduler file")
	}
	s := &space{
		base: base, totals: map[string]resource.Vector{}, queues: map[string]*queue{},
		shares: map[knob]float64{}, current: point{}, bounds: map[knob]sla.Bound{},
	}
	s.addNodes(nodes)
	s.root = s.declare(nil, config.Root)
	s.perResource = config.MixedVectors || slices.ContainsFunc(s.root.children, func(q *queue) bool {
		return q.config.Quotas[""].Capacity[0].Unit == scheduler.Absolute
	})
	for _, path := range leaves {
		s.addCreated(path)
		if q, ok := s.queues[path]; ok {
			q.busy = true
		}
	}
	s.readShares()
	for _, q := range s.queues {
		s.readLimits(q)
	}
	s.current[preemption] = switchOf(config.Preemption.Enabled && !config.Preemption.ObserveOnly)
	s.current[preemptionWait] = float64(config.Preemption.WaitBeforeKillMs)
	if s.isFair() {
		s.current[preemptionWait] = unlimited // the queues' own timeouts
	}
	s.current[lending] = switchOf(config.Reclaim.Mode == scheduler.ReclaimOn)
	s.current[keepReach], s.current[wantsWindows] = on, off
	return s, s.readBounds(file)
}

func (s *space) isFair() bool { return s.base.Scheduler.Policy == scheduler.Fair }

func (s *space) addNodes(nodes []review.NodeGroup) {
	nodes = slices.Clone(nodes)
	for i := range nodes {
		g := &nodes[i]
		if s.isFair() {
			g.Label = ""
		}
		total := s.totals[g.Label]
		total.AddTimes(&g.Size, int64(g.Count))
		s.totals[g.Label] = total
	}
	s.labels = slices.Sorted(maps.Keys(s.totals))
	s.idle = review.Build(s.base.Scheduler, nodes).View()
}

func (s *space) declare(parent *queue, config *scheduler.QueueConfig) *queue {
	q := &queue{path: config.Name, config: config, parent: parent}
	if parent != nil {
		q.path = parent.path + "." + config.Name
	}
	s.queues[q.path] = q
	for _, child := range config.Children {
		q.children = append(q.children, s.declare(q, child))
	}
	if parent != nil && len(q.children) == 0 {
		s.units = append(s.units, q)
	}
	return q
}

// addCreated makes the limits of a created leaf plannable, and counts its weight among its declared siblings'.
func (s *space) addCreated(path string) {
	create := s.base.Scheduler.DynamicQueue
	if s.queues[path] != nil || create == nil {
		return
	}
	config := create(path, true)
	if config == nil {
		return
	}
	// Declaring a queue, which is how Fair's file gives it a setting, would free it of maxChildResources.
	if config.MaxResources == nil {
		s.queues[path] = &queue{path: path, config: config}
	}
	parentPath, _ := placement.Split(path)
	parent := s.queues[parentPath]
	if !s.isFair() || parent == nil || len(parent.children) == 0 || parent.children[len(parent.children)-1].created {
		return
	}
	others := &queue{path: parentPath + ".*", config: config, parent: parent, created: true}
	parent.children = append(parent.children, others)
	s.units = append(s.units, others)
}

// pools returns the parts of a partition for which a queue has a capacity, or a maximum, of its own.
func (s *space) pools(setting sla.Setting, label string) (pools []pool) {
	apart := s.perResource || s.isFair() && setting == sla.Maximum
	for dim := range s.base.Scheduler.Types {
		if s.totals[label][dim] > 0 && (apart || dim == resource.Memory) {
			pools = append(pools, pool{label, dim})
		}
	}
	return pools
}

func (s *space) allPools(setting sla.Setting) (pools []pool) {
	for _, label := range s.labels {
		pools = append(pools, s.pools(setting, label)...)
	}
	return pools
}

func (s *space) readLimits(q *queue) {
	set := func(setting sla.Setting, label string, value float64) {
		s.current[knob{q.path, setting, pool{label: label}}] = value
	}
	config, declared := q.config, s.idle.Queue(q.path)
	set(sla.RunningApps, "", float64(config.MaxRunningApps))
	if declared != nil && q.parent != nil {
		for _, at := range s.allPools(sla.Maximum) {
			s.current[knob{q.path, sla.Maximum, at}] = s.readMaximum(q, at)
		}
	}
	if len(q.children) == 0 {
		set(sla.Preemptable, "", switchOf(!config.NoPreemption))
	}
	if config.Parent || config.ManagedParent || len(q.children) > 0 {
		return
	}
	set(sla.FairOrdering, "", switchOf(config.Order != scheduler.OrderFIFO))
	if s.isFair() {
		set(sla.AMShare, "", limitOf(config.MaxAMShare))
		return
	}
	for _, label := range s.labels {
		quota, ok := config.Quotas[label]
		if !ok {
			quota = config.Quotas[""]
		}
		set(sla.AMShare, label, quota.MaxAMFraction)
	}
	set(sla.UserLimitFactor, "", limitOf(config.UserLimitFactor))
	set(sla.MinUserLimit, "", config.MinUserLimitPercent/100)
	set(sla.Applications, "", float64(max(config.MaxApplications, 0))) // zero follows the capacity
}

// readMaximum returns the part of a pool that a queue may hold.
func (s *space) readMaximum(q *queue, at pool) float64 {
	info := s.idle.QueueInfo(s.idle.Queue(q.path), at.label)
	if !s.isFair() && !s.perResource {
		return math.Round(1e4*float64(info.AbsoluteMaxCapacity)) / 1e4
	}
	return min(float64(info.Maximum[at.dim])/float64(s.totals[at.label][at.dim]), 1)
}

func limitOf(value float64) float64 {
	if value < 0 {
		return unlimited
	}
	return value
}

// with returns p with one knob changed, if it has that knob, and as far as the bounds allow.
func (s *space) with(p point, k knob, value float64) point {
	old, ok := p[k]
	value = s.clamp(k, value)
	if !ok || old == value {
		return p
	}
	p = maps.Clone(p)
	p[k] = value
	return p
}

// raised is with for a value that may only go up.
func (s *space) raised(p point, k knob, value float64) point { return s.with(p, k, max(p[k], value)) }

// unitOf returns the unit that a leaf is or lies below, or nil.
func (s *space) unitOf(path string) *queue {
	for ; path != ""; path, _ = placement.Split(path) {
		q := s.queues[path]
		if q != nil && q.parent != nil && len(q.children) == 0 {
			return q
		}
		if q != nil && len(q.children) > 0 && q.children[len(q.children)-1].created {
			return q.children[len(q.children)-1]
		}
	}
	return nil
}

// others returns the units that are not among the given ones.
func (s *space) others(than ...[]*queue) []*queue {
	excluded := slices.Concat(than...)
	return slices.DeleteFunc(slices.Clone(s.units), func(q *queue) bool { return slices.Contains(excluded, q) })
}

// holds reports whether other is the queue or lies below it.
func (q *queue) holds(other *queue) bool {
	for other != nil && other != q {
		other = other.parent
	}
	return other != nil
}

func (q *queue) mayUse(label string) bool {
	return label == "" || slices.Contains(q.config.Labels, label) || slices.Contains(q.config.Labels, "*")
}
