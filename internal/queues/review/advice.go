package review

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/placement"
	"github.com/clew-project/clew/internal/queues/queueconf"
)

// usualContainerMB is what Spark asks for by default, for its driver and for each executor.
const usualContainerMB = 1024 + 384

// Advise returns warnings about a valid configuration that is likely not to do what its author meant.
func Advise(result *queueconf.Result, nodes []NodeGroup) conf.Problems {
	if result.Scheduler.Policy == scheduler.FIFO {
		return nil
	}
	a := &adviser{model: newModel(result, nodes), file: result.Files.Main}
	for q := range a.Queues() {
		for _, partition := range a.Partitions() {
			if info := a.QueueInfo(q, partition); q.IsLeaf() && !info.Stopped && usesPartition(q.Config(), info) {
				a.checkRoom(q, info)
				a.checkUserLimit(q, info)
			}
		}
	}
	a.checkLending()
	a.checkVCores(result.Site)
	a.checkACLs(result.Site)
	a.checkMappings()
	a.checkRules()
	return adviseWindows(result, nodes, a.warnings)
}

func usesPartition(config *scheduler.QueueConfig, info scheduler.QueueInfo) bool {
	return info.Partition == config.DefaultLabel || !info.Guarantee.IsZero()
}

type adviser struct {
	model
	file     string
	warnings conf.Problems
}

func (a *adviser) warn(at scheduler.Source, format string, args ...any) {
	if at.File == "" {
		at.File = a.file
	}
	a.warnings = append(a.warnings, conf.Problem{
		Origin: conf.Origin{File: at.File, Line: at.Line}, Key: at.Key, Message: fmt.Sprintf(format, args...), Warning: true,
	})
}

func (a *adviser) source(setting scheduler.Setting, info scheduler.QueueInfo) scheduler.Source {
	return a.config.Source(setting, info.Path, info.Partition, "")
}

// holds reports whether room is enough for size, in the resources that the scheduler counts.
func (a *adviser) holds(room, size resource.Vector) bool {
	return size.FitsIn(room) || a.config.MemoryOnly && size[resource.Memory] <= room[resource.Memory]
}

func (a *adviser) checkRoom(q *scheduler.Queue, info scheduler.QueueInfo) {
	config, total := q.Config(), a.QueueInfo(a.Queue("root"), info.Partition).Guarantee
	size := resource.New(usualContainerMB, 1).Max(a.config.MinAllocation).RoundUp(a.config.Increment)
	cannot := func(setting scheduler.Setting, what string, limit resource.Vector) {
		a.warn(a.source(setting, info), "%s cannot run an AM and one task of %s each: %s is %s", info.Path, a.amount(size), what, a.amount(limit))
	}
	most := info.Maximum
	for above := q.Parent(); above != nil; above = above.Parent() {
		most = most.Min(a.QueueInfo(above, info.Partition).Maximum)
	}
	// A user may go one container over the limit, so that needs room for the AM alone.
	user, masters := a.LoneUserLimit(q, info.Partition), most.Min(total).Scale(config.MaxAMShare)
	switch {
	case !a.holds(most, size.Times(2)):
		cannot(scheduler.SettingMaximum, "its maximum", most)
	case a.config.Policy == scheduler.Capacity && !a.holds(user, size):
		cannot(scheduler.SettingUserLimitFactor, "a user's limit", user)
	case a.config.Policy == scheduler.Fair && config.MaxAMShare >= 0 && masters[resource.Memory] < size[resource.Memory]:
		cannot(scheduler.SettingAMShare, "its AM limit, at best,", masters)
	}
}

func (a *adviser) checkUserLimit(q *scheduler.Queue, info scheduler.QueueInfo) {
	user, guarantee, most := a.LoneUserLimit(q, info.Partition), info.Guarantee[resource.Memory], info.Maximum[resource.Memory]
	stopsShort := user[resource.Memory]+a.config.MinAllocation[resource.Memory] <= most
	if a.config.Policy == scheduler.Capacity && guarantee > 0 && most > guarantee && stopsShort {
		a.warn(a.source(scheduler.SettingUserLimitFactor, info), "one user stops at %s, short of the queue's maximum of %s: a factor of %g, or -1, would let them reach it",
			a.share(user, info.Partition), a.share(info.Maximum, info.Partition), math.Ceil(float64(most)/float64(guarantee)*10-0.01)/10)
	}
}

// checkLending looks for leaves whose guarantee others can take and keep.
func (a *adviser) checkLending() {
	preempts := a.config.Preemption.Enabled && !a.config.Preemption.ObserveOnly
	anyone, protected := a.reach(false), a.reach(preempts)
	var exposed []string
	for q := range a.Queues() {
		reach := protected
		if c := q.Config(); a.config.Policy == scheduler.Fair && c.MinShareTimeoutMs < 0 && c.FairShareTimeoutMs < 0 {
			reach = anyone
		}
		if q.IsLeaf() && !q.Config().Stopped && a.isExposed(q, reach) {
			exposed = append(exposed, q.Path())
		}
	}
	if len(exposed) == 0 {
		return
	} else if len(exposed) > 3 {
		exposed = append(exposed[:3], fmt.Sprint(len(exposed)-3, " more"))
	}
	cause := choose(!preempts, "preemption is "+choose(a.config.Preemption.Enabled, "only observed", "off"),
		choose(a.config.Policy == scheduler.Fair, "no preemption timeout is set, or the borrower is protected", "a queue that can borrow has disable_preemption"))
	a.warn(a.config.Source(scheduler.SettingPreemption, "", "", ""), "the guarantee of %s can be lent, and comes back only as the borrower's containers end: %s",
		strings.Join(exposed, ", "), cause)
}

// holding is the most memory that a queue can take and keep, and what its children could if it had no maximum.
type holding struct{ own, children int64 }

func (a *adviser) reach(preempts bool) map[*scheduler.Queue]holding {
	reach := map[*scheduler.Queue]holding{}
	for _, q := range slices.Backward(slices.Collect(a.Queues())) {
		info, h := a.QueueInfo(q, ""), reach[q]
		h.own = min(info.Maximum[resource.Memory], a.Total()[resource.Memory])
		switch {
		case info.Stopped:
			h.own = 0
		case len(q.Children()) > 0:
			h.own = min(h.own, h.children)
		case preempts && !q.Config().NoPreemption:
			h.own = info.Guarantee[resource.Memory]
		}
		reach[q] = h
		reach[q.Parent()] = holding{children: reach[q.Parent()].children + h.own}
	}
	return reach
}

func (a *adviser) isExposed(leaf *scheduler.Queue, reach map[*scheduler.Queue]holding) bool {
	guarantee, others := a.QueueInfo(leaf, "").Guarantee[resource.Memory], int64(0)
	for q := leaf; q.Parent() != nil; q = q.Parent() {
		above := a.QueueInfo(q.Parent(), "")
		room := choose(q.Parent().Parent() == nil, above.Guarantee, above.Maximum)[resource.Memory]
		others = min(others+reach[q.Parent()].children-reach[q].own, room)
		if guarantee > 0 && room-others < guarantee-a.config.MinAllocation[resource.Memory] {
			return true
		}
	}
	return false
}

func (a *adviser) checkVCores(site *conf.Config) {
	if !a.config.MemoryOnly {
		return
	}
	const ignored = "vcores are not counted, so nodes can be given more than they have, unless %s is DominantResourceCalculator"
	for q := range a.Queues() {
		if quota := q.Config().Quotas[""]; quota.Capacity[resource.VCores].Unit == scheduler.Absolute && quota.Capacity[resource.VCores].Value > 0 {
			a.warn(a.config.Source(scheduler.SettingCapacity, q.Path(), "", ""), ignored, queueconf.CalculatorKey)
			return
		}
	}
	if key := "yarn.nodemanager.resource.cpu-vcores"; site.Has(key) {
		a.warn(scheduler.Source{Key: key, File: site.Origin(key).File, Line: site.Origin(key).Line}, ignored, queueconf.CalculatorKey)
	}
}

// checkACLs looks for lists that seem to keep people out and do not.
func (a *adviser) checkACLs(site *conf.Config) {
	warned := map[string]bool{}
	once := func(at scheduler.Source, format string, args ...any) {
		if !warned[at.Key] {
			warned[at.Key] = true
			a.warn(at, format, args...)
		}
	}
	for q := range a.Queues() {
		own, _ := a.policy.Queue(q.Path(), q.IsLeaf())
		for right, list := range own.ACLs {
			if list.Everyone || own.ACLSources[right].File == "" {
				continue
			}
			if key := "yarn.acl.enable"; !a.policy.ACLsEnabled && a.config.Policy == scheduler.Capacity && site.Dir() != "" {
				once(scheduler.Source{Key: key, File: site.Origin(key).File, Line: site.Origin(key).Line}, "is not true, so the ACLs of %s and other queues keep nobody out", q.Path())
			}
			for above := q; above != nil; above = above.Parent() {
				settings, _ := a.policy.Queue(above.Path(), above.IsLeaf())
				// Whoever may administer a queue may also submit to it.
				for _, open := range []placement.Right{placement.Right(right), placement.Administer} {
					if at := settings.ACLSources[open]; settings.ACLs[open].Everyone {
						once(at, "is *%s, which lets everyone in whatever %s says: write one space for nobody", choose(at.File == "", " by default", ""), own.ACLSources[right].Key)
					}
				}
			}
		}
	}
}

func ruleSource(label placement.Label) scheduler.Source {
	return scheduler.Source{Key: label.Rule, File: label.File, Line: label.Line}
}

// checkMappings covers what loading does not: it has refused the fixed targets that do not exist.
func (a *adviser) checkMappings() {
	tree, fallback, decided := placement.Live(a.View), "root.default", ""
	for _, m := range a.policy.Mappings {
		parent, _, variable := strings.Cut(m.Target, "%")
		noFallback := a.policy.CheckTarget(tree, fallback)
		switch parentPath, _ := a.policy.Resolve(tree, strings.TrimSuffix(parent, ".")); {
		case decided != "":
			a.warn(ruleSource(m.Label), "is never reached: %s decides every submission", decided)
		case m.Action == placement.SetDefault:
			fallback = m.Target
		case noFallback != nil && (m.Target == "%default" || variable && m.Fallback == placement.PlaceInDefault && !a.creates(parentPath)):
			a.warn(ruleSource(m.Label), "rejects whatever it sends to the default queue: %v", noFallback)
		}
		if final := m.Action == placement.Reject || m.Action == placement.PlaceInTarget && (m.Fallback != placement.Skip || !variable); final && m.Match == placement.MatchAll && decided == "" {
			decided = m.Rule
		}
	}
}

func (a *adviser) creates(path string) bool {
	settings, err := a.policy.Queue(path, false)
	return err == nil && settings.Creates != placement.CreatesNothing
}

func (a *adviser) checkRules() {
	for _, rule := range a.policy.Rules {
		for at, leaf := &rule, true; at != nil; at, leaf = at.Parent, false {
			if at.Kind == placement.RuleDefault && at.File != "" {
				a.checkDefaultRule(at, leaf)
			}
		}
	}
}

func (a *adviser) checkDefaultRule(rule *placement.Rule, leaf bool) {
	path := rule.DefaultPath()
	q := a.Queue(path)
	switch _, err := a.policy.Queue(path, leaf); {
	case q != nil && q.IsLeaf() != leaf:
		a.warn(ruleSource(rule.Label), "places nothing: %s is a %s queue", path, choose(leaf, "parent", "leaf"))
	case q == nil && !rule.Create:
		a.warn(ruleSource(rule.Label), "places nothing: %s is not declared, and the rule may not create it", path)
	case err != nil:
		a.warn(ruleSource(rule.Label), "places nothing: %s cannot be created: %v", path, err)
	}
}
