package plan

import (
	"maps"
	"math"
	"slices"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/record/sla"
)

// worthwhile is the most that windows may lose, of the work that fixed settings lose, to be proposed for that alone.
const worthwhile = 0.8

func (t trial) lostWork() float64 { return t.All.LostSeconds[resource.MemoryName] }

// mayUseWindows reports whether there is a price that windows could lower. Settings that meet the SLAs are left as
// they are, unless the SLA file asks.
func (s *search) mayUseWindows(fixed trial) bool {
	asked := s.start[wantsWindows] == on
	switch {
	case s.in.Hadoop != nil || !fixed.valid() || s.clamp(wantsWindows, on) == off:
		return false
	case fixed.safe() && (fixed.lostWork() == 0 || fixed.outcome == s.days.today && !asked):
		return false
	}
	return true
}

// lowersPrice reports whether a trial with windows is to be proposed in the place of one without.
func lowersPrice(t, fixed trial) bool {
	switch {
	case !t.works():
		return false
	case !fixed.works() || t.safe() && !fixed.safe():
		return true
	case t.harm() > fixed.harm()+noticeable || t.lostWork() > fixed.lostWork():
		return false
	}
	return t.harm() < fixed.harm()-noticeable || t.lostWork() < worthwhile*fixed.lostWork()
}

// withWindows returns a plan with windows if that meets the SLAs at a lower price than the best fixed one, or else
// that. Like find, it searches without the days held out, and if the result fails on them, again with them.
func (s *search) withWindows(p *Plan, fixed trial) trial {
	if !s.mayUseWindows(fixed) {
		return fixed
	}
	whole, limit, cutShort, seen := s.days, s.limit, s.cutShort, len(s.days.trials)
	periods := []*period{whole}
	if s.heldOutMs < whole.ToMs && !whole.isSample {
		periods = []*period{s.periodUntil(s.heldOutMs), whole}
	}
	for _, days := range periods {
		s.days, s.limit, s.cutShort = days, s.replays+(s.maxReplays()+2)/3, false
		found, fromFixed := s.searchWindows(fixed.point)
		s.days = whole
		if !found.works() {
			break
		}
		t := s.try(found.point)
		if lowersPrice(t, fixed) && (days == whole || sla.AllMet(t.heldOut)) {
			p.SearchedAll = days == whole && len(periods) > 1 || fromFixed && p.SearchedAll
			p.fixed = fixed
			return t
		}
		if t.works() && sla.AllMet(t.heldOut) {
			break // the last days are not what is wrong with it
		}
	}
	// What is said of the fixed plan is drawn from the trials, and must not rest on windows that were turned down.
	s.peaks, s.limit, s.cutShort, whole.trials = nil, limit, cutShort, whole.trials[:seen]
	return fixed
}

// searchWindows starts from generous windows, on the current settings and on the fixed plan's, and refines the best.
func (s *search) searchWindows(fixed point) (best trial, fromFixed bool) {
	s.peaks, s.windowZone = s.findPeaks(), s.zone().String()
	if len(s.peaks) == 0 || s.err != nil {
		return trial{}, false
	}
	drainMs := s.drainMs()
	for i, base := range []point{s.start, fixed} {
		for _, share := range []float64{0.9, 0.7, 0.5} {
			if s.spent() {
				break
			}
			t := s.unblocked(s.try(s.generous(base, share, drainMs)))
			if s.isCheaper(t, best) {
				best, fromFixed = t, i == 1
			}
		}
	}
	if !best.valid() {
		return best, false
	}
	return s.withWindowHeadroom(s.refined(best)), fromFixed
}

func (s *search) generous(p point, share float64, drainMs int64) point {
	p = maps.Clone(p)
	for i, peak := range s.peaks {
		p[windowKnob(i, windowShare)], p[windowKnob(i, windowHold)] = share, holdAll
		p[windowKnob(i, windowLength)] = float64(peak.lengthMs)
		p[windowKnob(i, windowLead)] = float64(min(drainMs, peak.quietMs))
	}
	return p
}

// unblocked lifts the limits that no window moves, such as an AM share, for as long as that helps.
func (s *search) unblocked(t trial) trial {
	for t.valid() && !t.works() && !s.spent() {
		holds := slices.DeleteFunc(t.urgent(), func(h hold) bool { return h.Setting == scheduler.SettingMaximum })
		next := s.try(s.lifted(t.point, holds))
		if next.distance() > t.distance()-noticeable {
			break
		}
		t = next
	}
	return t
}

// refined takes one step after another that makes the windows cheaper, or simpler at the same price.
func (s *search) refined(best trial) trial {
	for before := (trial{}); best.outcome != before.outcome; {
		before = best
		for i := range s.peaks {
			for _, step := range s.windowSteps(i) {
				for !s.spent() && best.point[windowKnob(i, windowShare)] > 0 {
					p := maps.Clone(best.point)
					p[windowKnob(i, step.setting)] = step.next(p[windowKnob(i, step.setting)])
					t := s.try(p)
					if t.outcome == best.outcome || !s.isCheaper(t, best) {
						break
					}
					best = t
				}
			}
		}
	}
	return best
}

type windowStep struct {
	setting sla.Setting
	next    func(float64) float64
}

func (s *search) windowSteps(i int) []windowStep {
	peak := s.peaks[i]
	shareBy := func(change float64) windowStep {
		return windowStep{windowShare, func(share float64) float64 {
			return min(max(math.Round(100*(share+change))/100, shareStep), 0.95)
		}}
	}
	timeBy := func(setting sla.Setting, factor float64, leastMs, mostMs int64) windowStep {
		return windowStep{setting, func(ms float64) float64 {
			return float64(min(max(onGrid(int64(ms*factor)), leastMs), mostMs))
		}}
	}
	mostLeadMs := min(peak.quietMs, longestLead)
	return []windowStep{
		{windowShare, func(float64) float64 { return 0 }},
		{windowHold, func(float64) float64 { return holdNone }},
		{windowHold, func(float64) float64 { return holdEach }},
		shareBy(-0.1), shareBy(0.05),
		timeBy(windowLead, 0, 0, 0), timeBy(windowLead, 0.7, 0, mostLeadMs),
		timeBy(windowLead, 1.5, min(15*human.MinuteMs, mostLeadMs), mostLeadMs),
		timeBy(windowLength, 0.7, peak.arriveMs, peak.roomMs), timeBy(windowLength, 1.5, 0, peak.roomMs),
	}
}

// comparePrices is negative if a is the cheaper. The planner's rules come first, and then the work lost to preemption.
func comparePrices(a, b trial) int {
	for _, difference := range []float64{
		float64(a.lostApps() - b.lostApps()), float64(a.missed - b.missed), a.distance() - b.distance(),
		a.harm() - b.harm(), (a.lostWork() - b.lostWork()) / max(a.lostWork(), b.lostWork(), 1),
	} {
		if math.Abs(difference) > noticeable {
			return int(math.Copysign(1, difference))
		}
	}
	return 0
}

// isCheaper takes, of two at the same price, the one that changes less.
func (s *search) isCheaper(a, b trial) bool {
	if !a.valid() || !b.valid() {
		return a.valid()
	}
	order := comparePrices(a, b)
	return order < 0 || order == 0 && a.works() && s.extent(a) < s.extent(b)
}

// extent grows with the changes, and with how much room the windows claim for how long.
func (s *search) extent(t trial) float64 {
	extent := s.sizeOf(s.edit(t.point.fixed(), s.protected))
	for i := range s.peaks {
		of := func(setting sla.Setting) float64 { return t.point[windowKnob(i, setting)] }
		extent += of(windowShare) * (1 + of(windowHold)) * (of(windowLength) + of(windowLead)) / human.DayMs
	}
	return extent
}

// withWindowHeadroom adds the usual margin to each window's share, length and lead time, where that costs nothing.
func (s *search) withWindowHeadroom(best trial) trial {
	for i, peak := range s.peaks {
		for _, setting := range []sla.Setting{windowShare, windowLength, windowLead} {
			p, k := maps.Clone(best.point), windowKnob(i, setting)
			more := p[k] * (1 + s.in.Headroom)
			switch setting {
			case windowShare:
				p[k] = min(math.Ceil(100*more-1e-6)/100, max(p[k], 0.95))
			case windowLength:
				p[k] = float64(min(onGrid(int64(more)), peak.roomMs))
			default:
				p[k] = float64(min(onGrid(int64(more)), peak.quietMs, longestLead))
			}
			t := s.try(p)
			if t.works() && comparePrices(t, best) <= 0 {
				best = t
			}
		}
	}
	return best
}
