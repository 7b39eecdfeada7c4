package status

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/web/figures"
)

// Section is a group of a queue's figures.
type Section struct {
	Title   string   `json:"title"`
	Figures []Figure `json:"figures"`
}

// Figure is one of the numbers on Hadoop's queue page, with what it means for this queue now.
type Figure struct {
	Name    string `json:"name"`
	Value   string `json:"value"`
	Meaning string `json:"meaning"`
	// Setting is what sets it, if one thing does.
	Setting *scheduler.Source `json:"setting,omitempty"`
}

// glossary words the figures of one queue in one partition.
type glossary struct {
	config *scheduler.Config
	q      *figures.Queue
	p      *figures.Partition
	nowMs  int64
}

func (g *glossary) sections() []Section {
	var sections []Section
	switch g.config.Policy {
	case scheduler.Capacity:
		sections = []Section{
			{"Use now", slices.Concat(g.use(), g.capacityUse(), g.demand())}, {"Guarantee", g.capacityGuarantee()},
			{"Limits on the whole queue", g.capacityLimits()}, {"Limits on one user", g.userLimits()},
			{"Limits on one container or application", g.singleLimits()}, {"Policy", g.capacityPolicy()},
		}
	case scheduler.Fair:
		sections = []Section{
			{"Use now", slices.Concat(g.use(), g.demand())}, {"Shares", g.fairShares()}, {"Limits on the whole queue", g.fairLimits()},
			{"Limits on one container or application", g.singleLimits()}, {"Policy", g.fairPolicy()},
		}
	default:
		sections = []Section{{"Use now", slices.Concat(g.use(), g.demand())}, {"Limits on one container or application", g.singleLimits()}}
	}
	sections = slices.Insert(sections, 1, Section{"Lending", g.lending()})
	return slices.DeleteFunc(g.withWindows(sections), func(s Section) bool { return len(s.Figures) == 0 })
}

func figure(name, value, meaning string) Figure { return Figure{name, value, meaning, nil} }

func (g *glossary) set(setting scheduler.Setting, name, value, meaning string) Figure {
	f := figure(name, value, meaning)
	if g.config.Source != nil && g.q.Path != "root" {
		if source := g.config.Source(setting, g.q.Path, g.p.Partition, ""); source.Key != "" {
			f.Setting = &source
		}
	}
	return f
}

func (g *glossary) amount(v resource.Vector) string { return g.config.Types.Format(v) }

func percent[F float32 | float64](fraction F) string { return fmt.Sprintf("%.1f%%", 100*fraction) }

func number(value float64) string { return strconv.FormatFloat(value, 'g', 6, 64) }

func count(limit int) string {
	if limit >= scheduler.NoCountLimit {
		return "no limit"
	}
	return strconv.Itoa(limit)
}

func choose(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

// vcoreNote explains the vcores of a share or a limit, where the policy does not look at them.
func (g *glossary) vcoreNote(v resource.Vector) string {
	switch vcores := g.config.Types.FormatAmount(resource.VCores, v[resource.VCores]); {
	case g.config.MemoryOnly:
		return fmt.Sprintf(" Only memory counts under DefaultResourceCalculator, so %s is no limit.", vcores)
	case g.config.Policy == scheduler.Fair && v[resource.VCores] == 0 && v[resource.Memory] > 0:
		return " The fair policy shares out memory alone, so 0 vcores is no limit."
	}
	return ""
}

func (g *glossary) use() []Figure {
	meaning := fmt.Sprintf("Held by %d containers.", g.p.AllocatedContainers)
	if g.p.AllocatedContainers == 1 {
		meaning = "Held by one container."
	}
	if borrowed := g.p.Borrowed[resource.Memory]; borrowed > 0 && g.config.Policy != scheduler.FIFO {
		meaning += fmt.Sprintf(" %d MB of it is borrowed from other queues' unused %s.", borrowed, choose(g.config.Policy == scheduler.Fair, "shares", "guarantees"))
	}
	states := map[string]string{
		"RUNNING": "It takes new applications.", "STOPPED": "It refuses new applications.", "DRAINING": "It refuses new applications, and lets those it has finish.",
	}
	return []Figure{figure("State", g.q.State(), states[g.q.State()]), figure("Used resources", g.amount(g.p.Allocated), meaning)}
}

func (g *glossary) capacityUse() []Figure {
	meaning := "Of the queue's own guarantee. Above 100% it would be borrowing."
	if g.p.UsedCapacity > 1 {
		meaning = "Of the queue's own guarantee. Above 100% is borrowing, which is normal up to the maximum."
	}
	return []Figure{
		figure("Used capacity", percent(g.p.UsedCapacity), meaning),
		figure("Absolute used capacity", percent(g.p.AbsoluteUsedCapacity), "The same use, as a part of the whole partition."),
	}
}

func (g *glossary) demand() []Figure {
	list := []Figure{
		figure("Pending", g.amount(g.p.Pending), fmt.Sprintf("Asked for and not granted yet (containers: %d).", g.p.PendingContainers)),
		figure("Reserved", g.amount(g.p.Reserved), "Room held on nodes for containers that do not fit there yet."),
	}
	if g.config.Policy == scheduler.Fair {
		sum := fmt.Sprintf("Used plus pending is %s. This is capped at the maximum, here and in each queue below.",
			g.amount(g.p.Demand))
		list = append(list, figure("Demand", g.amount(g.p.CappedDemand.Min(g.p.Maximum).Min(g.p.Total)), sum))
	}
	if since := g.p.StarvedSinceMs; since != 0 {
		list = append(list, figure("Below guarantee for", human.Duration(g.nowMs-since), "It has had demand, and less than its guarantee, for this long."))
	}
	if !g.q.Leaf {
		return append(list, figure("Applications", strconv.Itoa(g.q.Apps), "In all the queues below."))
	}
	return append(list,
		figure("Active applications", strconv.Itoa(g.q.ActiveApps), "Admitted, so they can get containers."),
		figure("Pending applications", strconv.Itoa(g.q.Apps-g.q.ActiveApps), "Not admitted, for a limit on ApplicationMasters or on running applications."))
}

// quota spells a configured amount in its own unit.
func (g *glossary) quota(amounts scheduler.Amounts, fraction float32) string {
	switch first := amounts[resource.Memory]; {
	case first.Unit == scheduler.Weight:
		return fmt.Sprintf("weight %s (%s)", number(first.Value), percent(cmp.Or(g.p.NormalizedWeight, fraction)))
	case first.Unit == scheduler.Absolute && first.Value > 0:
		return g.amount(amounts.AbsolutePart())
	}
	return percent(fraction)
}

func (g *glossary) capacityGuarantee() []Figure {
	return []Figure{
		g.set(scheduler.SettingCapacity, "Configured capacity", g.quota(g.q.Config.Quotas[g.p.Partition].Capacity, g.p.Capacity), "Its part of the parent's guarantee."),
		figure("Absolute capacity", percent(g.p.AbsoluteCapacity), "The same, as a part of the whole partition."),
		figure("Effective capacity", g.amount(g.p.Guarantee), "The guarantee with today's nodes. What it leaves unused is lent to others."+g.vcoreNote(g.p.Guarantee)),
	}
}

func (g *glossary) capacityLimits() []Figure {
	quota := g.q.Config.Quotas[g.p.Partition]
	list := []Figure{
		g.set(scheduler.SettingMaximum, "Configured max capacity", g.quota(quota.Maximum, g.p.MaxCapacity), "How far it may grow by borrowing, as a part of the parent's maximum."),
		figure("Absolute max capacity", percent(g.p.AbsoluteMaxCapacity), "The same, as a part of the whole partition."),
		figure("Effective max capacity", g.amount(g.p.Maximum), "All its containers together never hold more."+g.vcoreNote(g.p.Maximum)),
		g.set(scheduler.SettingQueueRunningApps, "Max parallel applications", count(g.q.Config.MaxRunningApps), "Further ones wait in ACCEPTED."),
	}
	if !g.q.Leaf {
		return list
	}
	return append(list,
		figure("Max applications", count(g.q.MaxApps), "Running and waiting together. Further ones are rejected."),
		g.set(scheduler.SettingAMShare, "Configured AM limit", percent(quota.MaxAMFraction), "The part of the queue that ApplicationMasters may hold."),
		figure("AM limit", g.amount(g.p.AMLimit), g.amSum()+" A master that would exceed it waits in ACCEPTED, even on an idle cluster. One may always start."+g.vcoreNote(g.p.AMLimit)),
		figure("AM used", g.amount(g.p.AMUsed), "What the admitted applications' masters count for."))
}

// amSum shows how the AM limit comes about.
func (g *glossary) amSum() string {
	if g.p.AMShare < 0 {
		return "maxAMShare is -1, which is no limit."
	}
	base := g.amount(g.p.AMBase)
	if g.config.MemoryOnly {
		base = g.config.Types.FormatAmount(resource.Memory, g.p.AMBase[resource.Memory])
	}
	if g.config.Policy == scheduler.Fair {
		return fmt.Sprintf("maxAMShare %s × %s: the instantaneous fair share or, where that is 0, what is free "+
			"up to the maximum.", number(g.p.AMShare), base)
	}
	return fmt.Sprintf("%s × %s, rounded up to the minimum allocation. That is the guarantee or, if more, what the "+
		"queue could reach when last served.", percent(g.p.AMShare), base)
}

func (g *glossary) userLimits() []Figure {
	if !g.q.Leaf {
		return nil
	}
	factor := g.q.Config.UserLimitFactor
	meaning := "A lone user may use the queue up to its maximum."
	if most := g.p.Guarantee.Scale(factor)[resource.Memory]; factor >= 0 && most < g.p.Maximum[resource.Memory] {
		meaning = fmt.Sprintf("One user stops at this multiple of the guarantee, about %d MB, however idle the cluster is.", most)
	}
	return []Figure{
		g.set(scheduler.SettingUserLimitFactor, "User limit factor", number(factor), meaning),
		g.set(scheduler.SettingMinUserLimit, "Minimum user limit", percent(g.q.Config.MinUserLimitPercent/100), "When several users ask, each may hold an equal part or this much, whichever is more."),
		figure("AM limit per user", g.amount(g.p.UserAMLimit), "What one user's ApplicationMasters may hold."),
		figure("Max applications per user", count(g.q.MaxAppsPerUser), "Further ones are rejected."),
	}
}

func (g *glossary) singleLimits() []Figure {
	config := g.q.Config
	list := []Figure{g.set(scheduler.SettingMaxAllocation, "Largest container", g.amount(g.p.MaxAllocation), "This bounds each container, not the queue. A larger request is refused.")}
	if !config.MaxPerApp.IsZero() {
		list = append(list, g.set(scheduler.SettingMaxPerApp, "Max per application", g.amount(config.MaxPerApp), "What one application may hold. 0 is no limit."))
	}
	if config.MaxWaitMs > 0 {
		list = append(list, g.set(scheduler.SettingMaxWait, "Max wait", human.ExactDuration(config.MaxWaitMs), "An application whose master has no container by then fails."))
	}
	if config.DefaultLifetimeMs > 0 {
		list = append(list, figure("Default lifetime", human.ExactDuration(config.DefaultLifetimeMs), "An application that names no lifetime is killed this long after submission."))
	}
	if config.MaxLifetimeMs > 0 {
		list = append(list, figure("Max lifetime", human.ExactDuration(config.MaxLifetimeMs), "No application lives longer."))
	}
	return list
}

var orderMeanings = map[scheduler.Order]string{
	scheduler.OrderFIFO:                "Higher priority first, then the oldest application.",
	scheduler.OrderFair:                "Whichever holds the least memory for its weight is served first.",
	scheduler.OrderDRF:                 "Whichever has the smallest share of its scarcest resource is served first.",
	scheduler.OrderUtilization:         "The child furthest below its guarantee is served first.",
	scheduler.OrderPriorityUtilization: "Children below their guarantees come first, and among them the highest priority.",
}

func (g *glossary) order(name string) Figure {
	return g.set(scheduler.SettingOrder, name, g.q.Config.Order.String(), orderMeanings[g.q.Config.Order])
}

func (g *glossary) preemption(name, yes, no string) Figure {
	switch {
	case g.q.Config.NoPreemption:
		return figure(name, no, "Its containers are never taken for another queue.")
	case !g.config.Preemption.Enabled:
		return g.set(scheduler.SettingPreemption, name, choose(g.config.Policy == scheduler.Fair, yes, no), "Preemption is off in the cluster, so what is lent comes back only as containers finish.")
	case g.config.Preemption.ObserveOnly:
		return figure(name, yes, "Only observed: the ledger names victims, and nothing is killed.")
	}
	return figure(name, yes, "What it borrows can be killed for a queue that is below its guarantee.")
}

func (g *glossary) capacityPolicy() []Figure {
	config := g.q.Config
	list := []Figure{
		g.order("Ordering policy"), g.preemption("Preemption", "enabled", "disabled"),
		g.set(scheduler.SettingLabels, "Accessible node labels", cmp.Or(strings.Join(config.Labels, ","), "none"), "The partitions it may ask for, beside the default one."),
		figure("Default node label", cmp.Or(config.DefaultLabel, "none"), "Where a request that names no label goes."),
		figure("Queue priority", strconv.Itoa(config.Priority), "It counts if the parent orders by priority-utilization."),
	}
	if !g.q.Leaf {
		return list
	}
	within := g.q.Preemptable(g.config) && g.config.Preemption.IntraQueue && !config.NoIntraQueuePreemption
	return append(list,
		figure("Intra-queue preemption", choose(within, "enabled", "disabled"), "Whether its applications take room from each other, for priority or user limits."),
		figure("Default application priority", fmt.Sprint(config.DefaultAppPriority), "For a submission that names none."))
}

func (g *glossary) fairShares() []Figure {
	return []Figure{
		g.set(scheduler.SettingCapacity, "Weight", number(g.q.Config.Weight), "Siblings share their parent in proportion to their weights."),
		figure("Min resources", g.amount(g.q.Config.MinResources), "While it has demand and less than this, it is served before its siblings."),
		figure("Steady fair share", g.amount(g.p.Guarantee), "Its share if every queue were busy. This is the guarantee."+g.vcoreNote(g.p.Guarantee)),
		figure("Instantaneous fair share", g.amount(g.p.FairShare), "Its share among the queues that are busy now; 0 while it is idle. Preemption uses this one."),
	}
}

func (g *glossary) fairLimits() []Figure {
	list := []Figure{
		g.set(scheduler.SettingMaximum, "Max resources", g.amount(g.p.Maximum.Min(g.p.Total)), choose(g.q.Config.MaxResources == nil, "None is set, so this is the whole cluster.", "All its containers together never hold more.")),
		g.set(scheduler.SettingQueueRunningApps, "Max running applications", count(g.q.Config.MaxRunningApps), "Further ones wait in ACCEPTED."),
	}
	if !g.q.Leaf {
		return list
	}
	return append(list,
		g.set(scheduler.SettingAMShare, "AM max resources", g.amount(g.p.AMLimit), g.amSum()+" A master that would exceed it waits in ACCEPTED, even the queue's first."),
		figure("AM used resources", g.amount(g.p.AMUsed), "What the running ApplicationMasters hold."))
}

func (g *glossary) fairPolicy() []Figure {
	return []Figure{g.order("Scheduling policy"), g.preemption("Preemptable", "true", "false")}
}
