package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/calendar"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/record/sla"
)

// A point may have these knobs for each of the space's peaks. It has a window there if the share is not zero.
const (
	// windowShare is the part of each pool that the peak's queues are guaranteed together.
	windowShare  sla.Setting = "window-share"
	windowLength sla.Setting = "window-length"
	windowLead   sla.Setting = "window-lead"
	windowHold   sla.Setting = "window-hold"
)

// The values of windowHold, which says how the other queues are held back in a window.
const (
	holdNone = iota
	// holdEach lets each of them have all that the peak's queues are not guaranteed.
	holdEach
	// holdAll keeps each to its own guarantee.
	holdAll
)

// wantsWindows is no setting. The SLA file can forbid windows with it, or ask for them although its SLAs are met.
var wantsWindows = knob{setting: sla.Windows}

func windowKnob(peak int, setting sla.Setting) knob {
	return knob{setting: setting, pool: pool{dim: peak}}
}

// fixed returns a point without its windows.
func (p point) fixed() point {
	p = maps.Clone(p)
	maps.DeleteFunc(p, func(k knob, _ float64) bool { return strings.HasPrefix(string(k.setting), "window-") })
	return p
}

// inWindow returns the point that holds while a peak's window is in force. It keeps to the bounds like any other.
func (s *space) inWindow(p point, peak int) point {
	units, share, hold := s.peaks[peak].units, p[windowKnob(peak, windowShare)], p[windowKnob(peak, windowHold)]
	inner := p.fixed()
	for _, at := range s.allPools(sla.Capacity) {
		has := s.shareOfAll(inner, units, at)
		if has > epsilon || at.label == "" {
			inner = s.moved(inner, at, units, s.others(units), share-has)
		}
	}
	for _, at := range s.allPools(sla.Maximum) {
		shared := at
		if !s.perResource {
			shared.dim = 0
		}
		has := s.shareOfAll(inner, units, shared)
		for _, q := range s.units {
			k := knob{q.path, sla.Maximum, at}
			switch {
			case slices.Contains(units, q):
				inner = s.raised(inner, k, s.share(inner, q, shared))
			case has < epsilon:
			case hold == holdEach:
				inner = s.with(inner, k, min(inner[k], max(1-has, shareStep)))
			case hold == holdAll:
				inner = s.with(inner, k, min(inner[k], max(s.share(inner, q, shared), shareStep)))
			}
		}
	}
	return inner
}

func (s *space) shareOfAll(p point, units []*queue, at pool) (sum float64) {
	for _, q := range units {
		sum += s.share(p, q, at)
	}
	return sum
}

// windowOf returns a peak's window as a point has it, under a name that none of those taken has.
func (s *space) windowOf(p point, i int, taken []string) Window {
	peak := s.peaks[i]
	clock := func(ms int64) string { return time.UnixMilli(ms).UTC().Format("15:04") }
	w := Window{
		When:      clock(peak.fromMs) + "-" + clock(peak.fromMs+int64(p[windowKnob(i, windowLength)])),
		LeadMs:    int64(p[windowKnob(i, windowLead)]),
		Share:     s.shareOfAll(s.inWindow(p, i), peak.units, pool{}),
		HoldsBack: p[windowKnob(i, windowHold)] != holdNone,
	}
	var days []string
	for _, day := range peak.weekdays {
		days = append(days, day.String()[:3])
	}
	w.When = strings.TrimSpace(strings.Join(days, ",") + " " + w.When)
	for _, q := range peak.units {
		w.Queues = append(w.Queues, q.path)
	}
	// A queue may be named after a user, and an anonymized trace keeps the names of windows.
	stem := "peak-" + strings.ReplaceAll(clock(peak.fromMs), ":", "")
	w.Name = stem
	for n := 2; slices.Contains(taken, w.Name); n++ {
		w.Name = fmt.Sprint(stem, "-", n)
	}
	return w
}

// addWindows writes a point's windows. They follow those that the file has, and so go over them.
func (e *edits) addWindows(protected []*queue) {
	var names []string
	table := e.base.Scheduler.Timetable
	if table != nil {
		names = table.Names(^calendar.Set(0))
	}
	for i := range e.peaks {
		if e.point[windowKnob(i, windowShare)] == 0 {
			continue
		}
		w := e.windowOf(e.point, i, names)
		if e.setInWindow(w.Name, e.edit(e.inWindow(e.point, i), protected)) == 0 {
			continue
		}
		names, e.windows = append(names, w.Name), append(e.windows, w)
		e.top[queueconf.WindowList], e.top[queueconf.WindowZone] = strings.Join(names, ","), e.windowZone
		e.top[queueconf.InWindow(w.Name, queueconf.WindowWhen)] = w.When
		if w.LeadMs > 0 {
			e.top[queueconf.InWindow(w.Name, queueconf.WindowLead)] = fmt.Sprint(w.LeadMs/human.MinuteMs, "m")
		}
	}
}

// setInWindow writes the values in which a window differs from the other hours, and counts them.
func (e *edits) setInWindow(window string, inner *edits) (count int) {
	for path, values := range inner.values {
		differing := maps.Clone(values)
		maps.DeleteFunc(differing, func(name, value string) bool { return e.values[path][name] == value })
		count += len(differing)
		for name, value := range differing {
			if e.isFair() {
				e.set(e.queues[path], queueconf.WindowElement(queueconf.InWindow(window, name)), value)
			} else {
				key := strings.TrimPrefix(e.keyPrefix(path), queueconf.CapacityPrefix) + name
				e.top[queueconf.InWindow(window, key)] = value
			}
		}
	}
	return count
}
