package queueconf

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
)

// sourceOf describes a setting that is changed with the key own and now decided by the key inForce.
func sourceOf(keys *conf.Config, own, inForce string, fallback any) scheduler.Source {
	at := keys.Origin(inForce)
	return scheduler.Source{Key: own, Value: keys.String(inForce, fmt.Sprint(fallback)), File: at.File, Line: at.Line}
}

func countText(limit int) string {
	if limit == scheduler.NoCountLimit {
		return "unlimited"
	}
	return strconv.Itoa(limit)
}

func (c *capacity) source(setting scheduler.Setting, path, partition, user string) scheduler.Source {
	switch setting {
	case scheduler.SettingUserRunningApps:
		own, inForce := CapacityPrefix+"user."+user+".max-parallel-apps", CapacityPrefix+"user.max-parallel-apps"
		if c.keys.Has(own) {
			inForce = own
		}
		return sourceOf(c.keys, own, inForce, "unlimited")
	case scheduler.SettingPreemption:
		return sourceOf(c.keys, monitorKey, monitorKey, false)
	case scheduler.SettingLocality:
		return sourceOf(c.keys, nodeDelayKey, nodeDelayKey, c.config.Locality.NodeDelay)
	case scheduler.SettingPace:
		return sourceOf(c.keys, offSwitchKey, offSwitchKey, 1)
	}
	q, err := c.queue(path, true)
	if err != nil {
		return scheduler.Source{}
	}
	return c.queueSource(setting, q, partition)
}

func (c *capacity) queueSource(setting scheduler.Setting, q *capacityQueue, partition string) scheduler.Source {
	own := func(prefix, suffix string) string { return prefix + q.scopes[0] + "." + suffix }
	local := func(suffix string, fallback any, general ...string) scheduler.Source {
		return sourceOf(c.keys, own(CapacityPrefix, suffix), q.key(c.keys, suffix, general...), fallback)
	}
	inherited := func(prefix string, fallback any, suffixes ...string) scheduler.Source {
		return sourceOf(c.keys, own(prefix, suffixes[0]), q.inheritedKey(c.keys, prefix, suffixes...), fallback)
	}
	// A flexible leaf has defaults of its own in place of two cluster-wide keys.
	unlessFlexible := func(suffix string) string {
		if q.flexible {
			return ""
		}
		return CapacityPrefix + suffix
	}
	switch config := q.config; setting {
	case scheduler.SettingCapacity:
		if q.flexible {
			return local(labelSuffix(partition, "capacity"), "1w")
		}
		return local(labelSuffix(partition, "capacity"), 0)
	case scheduler.SettingMaximum:
		return local(labelSuffix(partition, "maximum-capacity"), 100)
	case scheduler.SettingAMShare:
		return local(labelSuffix(partition, amPercentSuffix), config.Quotas[""].MaxAMFraction, q.key(c.keys, amPercentSuffix), unlessFlexible(amPercentSuffix))
	case scheduler.SettingUserLimitFactor:
		return local("user-limit-factor", config.UserLimitFactor, unlessFlexible("user-limit-factor"))
	case scheduler.SettingMinUserLimit:
		return local("minimum-user-limit-percent", 100, CapacityPrefix+"minimum-user-limit-percent")
	case scheduler.SettingQueueRunningApps:
		return local("max-parallel-apps", countText(config.MaxRunningApps), CapacityPrefix+"max-parallel-apps")
	case scheduler.SettingOrder:
		return local("ordering-policy", config.Order)
	case scheduler.SettingLabels:
		return inherited(CapacityPrefix, strings.Join(config.Labels, ","), "accessible-node-labels")
	case scheduler.SettingMaxPerApp:
		return inherited(clewPrefix, "unlimited", maxPerAppKey)
	case scheduler.SettingMaxWait:
		return inherited(clewPrefix, "unlimited", maxWaitKey)
	case scheduler.SettingMaxAllocation:
		// A queue's own key can only lower the cluster's, so the one in force is the one to change.
		key := cmp.Or(q.inheritedKey(c.keys, CapacityPrefix, "maximum-allocation", "maximum-allocation-mb", "maximum-allocation-vcores"), clusterMaximumKey(c.keys, c.config))
		return sourceOf(c.keys, key, key, config.MaxAllocation[0])
	}
	return scheduler.Source{}
}

func clusterMaximumKey(keys *conf.Config, config *scheduler.Config) string {
	return keys.Reader().AllocationKey(config.Types[0], "maximum")
}

func (f *fair) source(setting scheduler.Setting, path, _, user string) scheduler.Source {
	switch setting {
	case scheduler.SettingUserRunningApps:
		return elementSource(fmt.Sprintf("<maxRunningApps> of <user name=%q>", user), "unlimited", f.userLimits[user], f.top["userMaxAppsDefault"])
	case scheduler.SettingPreemption:
		return sourceOf(f.keys, fairPreemptionKey, fairPreemptionKey, false)
	case scheduler.SettingLocality:
		return sourceOf(f.keys, nodeThresholdKey, nodeThresholdKey, -1)
	case scheduler.SettingPace:
		return sourceOf(f.keys, assignMultipleKey, assignMultipleKey, false)
	}
	own := func(name, fallback string, general ...*conf.Element) scheduler.Source {
		elements, window := append([]*conf.Element{f.field(path, name)}, general...), ""
		if e := cmp.Or(elements...); e != nil {
			window, _ = windowOf(e.Name)
		}
		if window != "" {
			name = WindowElement(InWindow(window, name))
		}
		source := elementSource("<"+name+"> of "+path, fallback, elements...)
		source.Window = window
		return source
	}
	switch setting {
	case scheduler.SettingCapacity:
		return own("weight", "1")
	case scheduler.SettingMaximum:
		return own("maxResources", "unlimited", f.childMaximum(path), f.top["queueMaxResourcesDefault"])
	case scheduler.SettingAMShare:
		return own("maxAMShare", "0.5", f.top["queueMaxAMShareDefault"])
	case scheduler.SettingQueueRunningApps:
		return own("maxRunningApps", "unlimited", f.top["queueMaxAppsDefault"])
	case scheduler.SettingOrder:
		return own("schedulingPolicy", "fair", f.top["defaultQueueSchedulingPolicy"])
	case scheduler.SettingMaxPerApp:
		return own("clew."+maxPerAppKey, "unlimited", f.inheritedField(path, "clew."+maxPerAppKey))
	case scheduler.SettingMaxWait:
		return own("clew."+maxWaitKey, "unlimited", f.inheritedField(path, "clew."+maxWaitKey))
	case scheduler.SettingMaxAllocation:
		if e := f.inheritedField(path, "maxContainerAllocation"); e != nil {
			return own("maxContainerAllocation", "", e)
		}
		key := clusterMaximumKey(f.keys, f.config)
		return sourceOf(f.keys, key, key, f.config.MaxAllocation[0])
	}
	return scheduler.Source{}
}

// elementSource describes a setting that the first of the elements decides, of those that exist.
func elementSource(key, fallback string, elements ...*conf.Element) scheduler.Source {
	if e := cmp.Or(elements...); e != nil {
		return scheduler.Source{Key: key, Value: strings.TrimSpace(e.Text), File: e.File, Line: e.Line}
	}
	return scheduler.Source{Key: key, Value: fallback}
}
