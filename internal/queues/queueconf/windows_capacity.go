package queueconf

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/placement"
)

// capacityWindowSettings are those that a window may change. A user's limit is a multiple of the capacity, so its
// factor must be able to move with that.
var capacityWindowSettings = []string{"capacity", "maximum-capacity", amPercentSuffix, "user-limit-factor"}

// override is a window's value for one of Capacity's keys.
type override struct {
	conf.Property
	window string
}

// overrides are filed under the key of Capacity's that each goes over.
type overrides map[string]override

func (c *capacity) loadWindows(l *loader) {
	r := windowReader{l.Reader, WindowKey}
	windows := r.calendar()
	byWindow := map[string]overrides{}
	for _, key := range l.Keys(WindowKey("window.")) {
		value, _ := l.Lookup(key)
		window, rest, _ := strings.Cut(strings.TrimPrefix(key, WindowKey("window.")), ".")
		warning := unlisted(windows, window, WindowKey(WindowList))
		switch {
		case windows == nil && l.Err() != nil, warning == "" && (rest == WindowWhen || rest == WindowLead):
		case warning != "":
			l.Warnf(key, "%s", warning)
		case checkWindowKey(l, key, rest):
			if byWindow[window] == nil {
				byWindow[window] = overrides{}
			}
			property := conf.Property{Origin: l.Origin(key), Key: key, Value: value}
			byWindow[window][CapacityPrefix+rest] = override{property, window}
		}
	}
	l.loadVariants(r, windows, len(c.static), func(in *loader, names []string) conf.Problems {
		all := overrides{}
		for _, name := range names {
			maps.Copy(all, byWindow[name])
		}
		return c.loadVariant(in, all, names)
	})
}

// checkWindowKey reports whether what follows a window's name is a queue's setting that a window may change.
func checkWindowKey(l *loader, key, rest string) bool {
	setting := rest[strings.LastIndexByte(rest, '.')+1:]
	switch {
	case !strings.HasPrefix(rest, "root."):
		l.Errorf(key, "the window's name must be followed by %s, %s, or a queue's path from root and a setting%s",
			WindowWhen, WindowLead, conf.Suggest(rest, []string{WindowWhen, WindowLead}))
	case !slices.Contains(capacityWindowSettings, setting):
		l.Errorf(key, "a window can change only %s%s",
			human.List(capacityWindowSettings), conf.Suggest(setting, capacityWindowSettings))
	default:
		return true
	}
	return false
}

func (c *capacity) loadVariant(l *loader, all overrides, windows []string) conf.Problems {
	for key, o := range all {
		l.Put(conf.Property{Origin: o.Origin, Key: key, Value: o.Value})
	}
	variant := loadCapacity(l)
	explain := variant.explainUnread(l)
	for _, p := range l.Unread(CapacityPrefix) {
		if _, isWindows := all[p.Key]; isWindows && explain(p.Key) != "" {
			l.Errorf(p.Key, "%s", explain(p.Key))
		}
	}
	for _, path := range slices.Sorted(maps.Keys(c.static)) {
		q, creates := variant.static[path], c.static[path].settings.Creates == placement.CreatesTrees
		if creates && c.static[path].unweighted == nil && q.unweighted != nil {
			l.Errorf(q.key(l.Config, "queues"), "the children of %s must keep to weights, since it creates queues", path)
		}
	}
	l.Scheduler.Source = func(setting scheduler.Setting, queue, partition, user string) scheduler.Source {
		return all.cite(variant.source(setting, queue, partition, user))
	}
	problems := slices.Clone(l.Problems())
	for i, p := range problems {
		o, found := all[p.Key]
		if !found && !p.Warning {
			o, found = all.behind(p.Key, windows)
		}
		if found {
			problems[i].Origin, problems[i].Key = o.Origin, o.Key
		}
	}
	return problems
}

// cite names the window's key where that is in force, since a change of the plain one would do nothing now.
func (all overrides) cite(source scheduler.Source) scheduler.Source {
	o, found := all[source.Key]
	for _, other := range all {
		// It may be a more general key: a template's, or that for all labels.
		isInForce := other.Line > 0 && other.Origin == conf.Origin{File: source.File, Line: source.Line} &&
			lastPart(other.Key) == lastPart(source.Key) && strings.TrimSpace(other.Value) == source.Value
		if !found && isInForce && other.window > o.window {
			o = other
		}
	}
	if o.window != "" {
		source.Key = WindowKey(InWindow(o.window, strings.TrimPrefix(source.Key, CapacityPrefix)))
		source.Window = o.window
	}
	return source
}

func lastPart(key string) string { return key[strings.LastIndexByte(key, '.')+1:] }

// behind finds the override to blame for a fault that was found at a key which no window sets, such as a parent's list
// of queues. It takes the nearest at or below that queue, from the last window that has one.
func (all overrides) behind(key string, windows []string) (override, bool) {
	scope := strings.TrimSuffix(key, lastPart(key))
	below := slices.DeleteFunc(slices.Collect(maps.Keys(all)), func(k string) bool { return !strings.HasPrefix(k, scope) })
	if len(below) == 0 {
		return override{}, false
	}
	return all[slices.MinFunc(below, func(a, b string) int {
		return cmp.Or(
			cmp.Compare(slices.Index(windows, all[b].window), slices.Index(windows, all[a].window)),
			cmp.Compare(strings.Count(a, "."), strings.Count(b, ".")),
			cmp.Compare(len(lastPart(a)), len(lastPart(b))), // a capacity before a maximum
			cmp.Compare(a, b),
		)
	})], true
}
