package review

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/clew-project/clew/internal/auth/acl"
	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/queues/placement"
	"github.com/clew-project/clew/internal/queues/queueconf"
)

// Change is a figure that differs between two configurations. Queue is "" for the whole cluster, and ends in
// ".*" for the queues that are created on demand. Old or New is "" where the figure does not exist.
type Change struct {
	Queue  string `json:"queue"`
	Figure string `json:"figure"`
	Old    string `json:"old"`
	New    string `json:"new"`
}

// Diff returns the effective guarantees, limits, ACLs and rules that differ on the given nodes, in tree order.
func Diff(old, next *queueconf.Result, nodes []NodeGroup) []Change {
	return diff(figuresOf(old, nodes), figuresOf(next, nodes))
}

func diff(before, after *figures) []Change {
	changes := plainDiff(before, after)
	changes = append(changes, windowChanges(before, after, changes)...)
	slices.SortStableFunc(changes, func(a, b Change) int {
		return slices.Compare(strings.Split(a.Queue, "."), strings.Split(b.Queue, "."))
	})
	return changes
}

// plainDiff leaves windows aside.
func plainDiff(before, after *figures) []Change {
	changes := []Change{}
	for _, id := range after.order {
		// A queue that comes or goes is told by its main figures, not by all of them.
		if before.values[id] != after.values[id] && (before.has(id.queue) || id.isMain()) {
			changes = append(changes, Change{id.queue, id.name, before.values[id], after.values[id]})
		}
	}
	for _, id := range before.order {
		if _, kept := after.values[id]; !kept && (after.has(id.queue) || id.isMain()) {
			changes = append(changes, Change{id.queue, id.name, before.values[id], ""})
		}
	}
	return changes
}

type figureID struct{ queue, name string }

func (id figureID) isMain() bool {
	return id.name == "queue" || strings.HasPrefix(id.name, "guarantee") || strings.HasPrefix(id.name, "maximum")
}

// figures is everything that a configuration decides, in words.
type figures struct {
	model
	order  []figureID
	values map[figureID]string
	briefs map[figureID]brief
	// variants are in the order of calendar.Combinations.
	variants []variant
}

func (f *figures) has(queue string) bool {
	return queue == "" || f.values[figureID{queue, "queue"}] != ""
}

func (f *figures) put(queue, name string, value any) {
	if text := fmt.Sprint(value); text != "" {
		f.order, f.values[figureID{queue, name}] = append(f.order, figureID{queue, name}), text
	}
}

// model is a configuration on an idle cluster.
type model struct {
	scheduler.View
	config *scheduler.Config
	policy *placement.Policy
}

func newModel(result *queueconf.Result, nodes []NodeGroup) model {
	return model{Build(result.Scheduler, nodes).View(), result.Scheduler, result.Placement}
}

// amount spells what the scheduler counts of v.
func (m model) amount(v resource.Vector) string {
	if m.config.MemoryOnly {
		return m.config.Types[:1].Format(v)
	}
	return m.config.Types.Format(v)
}

func (m model) share(v resource.Vector, partition string) string {
	total := m.QueueInfo(m.Queue("root"), partition).Guarantee[resource.Memory]
	if total == 0 || v[resource.Memory] >= resource.NoLimit {
		return m.amount(v)
	}
	return fmt.Sprintf("%s (%.3g%%)", m.amount(v), 100*float64(v[resource.Memory])/float64(total))
}

func figuresOf(result *queueconf.Result, nodes []NodeGroup) *figures {
	f := &figures{model: newModel(result, nodes), values: map[figureID]string{}, briefs: map[figureID]brief{}}
	f.cluster()
	f.addWindows(result, nodes)
	for q := range f.Queues() {
		f.put(q.Path(), "queue", kind(q.Config(), q.IsLeaf()))
		for _, partition := range f.Partitions() {
			f.effective(q, partition)
		}
		f.settings(q.Path(), q.Config(), q.IsLeaf())
		if !q.IsLeaf() && f.config.DynamicQueue != nil {
			f.template(q.Path()+".*", f.config.DynamicQueue(q.Path()+".*", true))
		}
	}
	return f
}

func kind(config *scheduler.QueueConfig, leaf bool) string {
	return choose(leaf, "leaf", "parent") + choose(config.Stopped, ", stopped", "")
}

func choose[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func count(limit int) string {
	return choose(limit >= scheduler.NoCountLimit, "unlimited", strconv.Itoa(limit))
}

func period(ms int64, set bool) string {
	return choose(set, human.ExactDuration(ms), "none")
}

func (f *figures) cluster() {
	c, p := f.config, f.config.Preemption
	f.put("", "scheduler", c.Policy)
	f.put("", "resources counted", choose(c.MemoryOnly, "memory", "all"))
	f.put("", "smallest container", c.Types.Format(c.MinAllocation))
	f.put("", "container step", c.Types.Format(c.Increment))
	f.put("", "applications", count(c.MaxApplications))
	f.put("", "running applications of a user", count(c.MaxRunningAppsPerUser))
	for _, user := range slices.Sorted(maps.Keys(c.MaxRunningAppsByUser)) {
		f.put("", "running applications of "+user, count(c.MaxRunningAppsByUser[user]))
	}
	f.put("", "containers per node and heartbeat", choose(c.Pace.HalfOfFree, "half of the free room", choose(c.Pace.PerHeartbeat == 0, "unlimited", fmt.Sprint(c.Pace.PerHeartbeat))))
	f.put("", "locality delay", choose(c.Policy == scheduler.Fair,
		period(c.Locality.NodeWaitMs, true)+" for a node, "+period(c.Locality.RackWaitMs, true)+" for a rack",
		fmt.Sprint(c.Locality.NodeDelay, " nodes", choose(c.Locality.RackAdditionalDelay < 0, "", fmt.Sprintf(", %d more for a rack", c.Locality.RackAdditionalDelay)))))
	f.put("", "preemption", preemptionState(c))
	if p.Enabled {
		f.preemption(p)
	}
	f.put("", "lending of idle memory", c.Reclaim.Mode)
	if c.Reclaim.Mode != scheduler.ReclaimOff {
		f.put("", "most on a node with lending", fmt.Sprintf("%g times its size", c.Reclaim.MaxFactor))
	}
	f.rules()
}

func (f *figures) preemption(p scheduler.Preemption) {
	f.put("", "preemption interval", period(p.IntervalMs, true))
	f.put("", "warning before a kill", period(p.WaitBeforeKillMs, true))
	if f.config.Policy == scheduler.Fair {
		f.put("", "utilisation before preemption", p.UtilizationThreshold)
		return
	}
	f.put("", "preemption pace", fmt.Sprintf("%g a round, termination factor %g, dead zone %g", p.PerRound, p.NaturalTermination, p.DeadZone))
	f.put("", "preemption of spare capacity", choose(p.BalanceSpare, "after "+period(p.BalanceWaitMs, true), "off"))
	f.put("", "preemption inside a queue", choose(p.IntraQueue,
		fmt.Sprintf("from %g, up to %g, %s first", p.IntraQueueThreshold, p.IntraQueueLimit, choose(p.PriorityFirst, "priority", "user limit")), "off"))
}

func (f *figures) rules() {
	p := f.policy
	for i, m := range p.Mappings {
		f.put("", fmt.Sprint("placement rule ", i+1), m.Rule+choose(strings.HasPrefix(m.Rule, "rule "), " "+m.Target, "")+
			choose(m.Create, "", ", no creation")+choose(m.Fallback == placement.Reject, ", or reject", "")+choose(m.Fallback == placement.Skip, ", or skip", ""))
	}
	for i, rule := range p.Rules {
		text := rule.Rule
		for at := &rule; at != nil; at = at.Parent {
			text += choose(at.Queue == "", "", " "+at.Queue) + choose(at.Create, "", " (no creation of "+choose(at == &rule, "the leaf)", "the parent)"))
		}
		f.put("", fmt.Sprint("placement rule ", i+1), text)
	}
	f.put("", "rules override a named queue", p.Override)
	f.put("", "may use a userid tag", strings.Join(p.TagSubmitters, ","))
	f.put("", "ACLs", choose(p.ACLsEnabled, "on", "off"))
	f.put("", "highest priority", p.MaxPriority)
	for _, workflow := range slices.SortedFunc(maps.Keys(p.WorkflowPriorities), func(a, b placement.Workflow) int { return strings.Compare(a.ID, b.ID) }) {
		f.put(workflow.Queue, "priority of workflow "+workflow.ID, p.WorkflowPriorities[workflow])
	}
}

const loneUserLimit = "limit of a lone user"

// effective records what depends on the size of a partition.
func (f *figures) effective(q *scheduler.Queue, partition string) {
	config, info, in := q.Config(), f.QueueInfo(q, partition), choose(partition == "", "", " in "+partition)
	if q.Parent() == nil || partition != "" && info.Maximum.IsZero() {
		return
	}
	if f.config.Policy == scheduler.Fair && info.Guarantee[resource.VCores] == 0 {
		info.Guarantee[resource.VCores] = resource.NoLimit // the fair policy shares out memory alone
	}
	put := func(name string, v resource.Vector, setting ...any) {
		f.put(q.Path(), name+in, f.share(v, partition))
		f.briefs[figureID{q.Path(), name + in}] = f.briefOf(v, partition, fmt.Sprint(setting...))
	}
	put("guarantee", info.Guarantee)
	put("maximum", info.Maximum)
	const amLimit = "AM limit when the cluster is full"
	switch {
	case !q.IsLeaf():
	case f.config.Policy == scheduler.Capacity:
		fraction := config.Quotas[partition].MaxAMFraction
		put(loneUserLimit, f.LoneUserLimit(q, partition), config.UserLimitFactor)
		put(amLimit, info.Guarantee.Scale(fraction).RoundUp(f.config.MinAllocation), fraction)
		if partition == "" {
			f.put(q.Path(), "applications", count(info.MaxApps))
			setting := fmt.Sprint(config.MaxApplications, f.config.MaxApplicationsPerQueue)
			f.briefs[figureID{q.Path(), "applications"}] = brief{setting: setting}
		}
	case config.MaxAMShare >= 0:
		put(amLimit, info.Guarantee.Scale(config.MaxAMShare), config.MaxAMShare)
	}
}

func quotaText(types resource.Types, amounts scheduler.Amounts) string {
	var parts []string
	for i := range types {
		a := amounts[i]
		parts = append(parts, choose(a.Unit == scheduler.Absolute, types.FormatAmount(i, int64(a.Value)), fmt.Sprint(a.Value)+choose(a.Unit == scheduler.Weight, "w", "%")))
		if a.Value >= resource.NoLimit {
			parts[i] = "unlimited " + types[i].Name
		}
	}
	return strings.Join(slices.Compact(parts), ", ")
}

// template records the settings of queues that do not exist yet, and so have no effective figures.
func (f *figures) template(path string, config *scheduler.QueueConfig) {
	if config == nil {
		return
	}
	f.put(path, "queue", "created on demand")
	for _, label := range slices.Sorted(maps.Keys(config.Quotas)) {
		quota, in := config.Quotas[label], choose(label == "", "", " in "+label)
		f.put(path, "guarantee"+in, quotaText(f.config.Types, quota.Capacity))
		f.put(path, "maximum"+in, quotaText(f.config.Types, quota.Maximum))
		f.put(path, "AM share"+in, quota.MaxAMFraction)
		f.put(path, "user limit factor", config.UserLimitFactor)
	}
	if config.MaxResources != nil {
		f.put(path, "maximum", quotaText(f.config.Types, *config.MaxResources))
	}
	if parent, _ := placement.Split(path); f.config.Policy == scheduler.Capacity {
		settings, _ := f.policy.Queue(parent, false)
		f.put(path, "creation", fmt.Sprintf("%d queues, %d levels", settings.MaxChildren, settings.MaxDepth))
	}
	f.put(path, "removal when idle", period(config.IdleRemovalMs, config.IdleRemovalMs >= 0))
	f.settings(path, config, true)
}

func (f *figures) settings(path string, c *scheduler.QueueConfig, leaf bool) {
	put := func(name string, value any) { f.put(path, name, value) }
	put("order", c.Order.String()+choose(c.SizeBasedWeight, ", size-based", ""))
	put("running applications", count(c.MaxRunningApps))
	if f.config.Policy == scheduler.Fair {
		put("weight", c.Weight)
		put("minimum share", f.config.Types.Format(c.MinResources))
	} else {
		put("queue priority", c.Priority)
	}
	if !leaf {
		return
	}
	put("largest container", f.config.Types.Format(c.MaxAllocation))
	put("limit of one application", choose(c.MaxPerApp.IsZero(), "none", f.config.Types.Format(c.MaxPerApp)))
	put("longest wait", period(c.MaxWaitMs, c.MaxWaitMs > 0))
	put("can be preempted", !c.NoPreemption)
	put("may run on lent memory", !c.Reclaim.OptOut)
	put("other frameworks on lent memory", cmp.Or(strings.Join(c.Reclaim.OtherTypes, ", "), "none"))
	put("may submit", f.allowed(path, placement.Submit, placement.Administer))
	put("may administer", f.allowed(path, placement.Administer))
	if f.config.Policy == scheduler.Fair {
		put("AM share", c.MaxAMShare)
		put("preempts for its minimum share after", period(c.MinShareTimeoutMs, c.MinShareTimeoutMs >= 0))
		put("preempts for its fair share after", period(c.FairShareTimeoutMs, c.FairShareTimeoutMs >= 0))
		put("fair share threshold", c.FairShareThreshold)
		return
	}
	f.capacityLeaf(path, c)
}

func (f *figures) capacityLeaf(path string, c *scheduler.QueueConfig) {
	put := func(name string, value any) { f.put(path, name, value) }
	put("least share of a user", fmt.Sprint(c.MinUserLimitPercent, "%"))
	for _, user := range slices.Sorted(maps.Keys(c.UserWeights)) {
		put("weight of "+user, c.UserWeights[user])
	}
	put("labels", choose(len(c.Labels) == 0, "none", strings.Join(c.Labels, ",")))
	put("default label", c.DefaultLabel)
	put("default priority", c.DefaultAppPriority)
	put("longest lifetime", period(c.MaxLifetimeMs, c.MaxLifetimeMs > 0))
	put("default lifetime", period(c.DefaultLifetimeMs, c.DefaultLifetimeMs > 0))
	put("can be preempted from inside", !c.NoIntraQueuePreemption)
	if settings, err := f.policy.Queue(path, true); err == nil {
		for _, entry := range settings.PriorityACLs {
			put("highest priority of "+describeACL(entry.Who), entry.Max)
		}
	}
}

// allowed returns who has one of the rights on a queue, from it or from an ancestor.
func (m model) allowed(path string, rights ...placement.Right) string {
	var all acl.List
	for ; path != ""; path, _ = placement.Split(path) {
		for _, right := range rights {
			list := m.policy.ACL(right, path)
			all = acl.List{Everyone: all.Everyone || list.Everyone, Users: append(all.Users, list.Users...), Groups: append(all.Groups, list.Groups...)}
		}
	}
	return describeACL(all)
}

func describeACL(list acl.List) string {
	if list.Everyone {
		return "everyone"
	}
	names := slices.Clone(list.Users)
	for _, group := range list.Groups {
		names = append(names, "group "+group)
	}
	slices.Sort(names)
	return choose(len(names) == 0, "nobody", strings.Join(slices.Compact(names), ", "))
}
