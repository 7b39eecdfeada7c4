package plan

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/record/sla"
)

// roundValues are the numbers that limits are set to, times any power of ten.
var roundValues = []float64{1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10}

// roundUp returns the least round value that is at least n, which must be positive.
func roundUp(n float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(n)))
	i := slices.IndexFunc(roundValues, func(value float64) bool { return value*power >= n*(1-1e-6) })
	return math.Round(roundValues[i]*power*1e6) / 1e6
}

// isShare reports whether a setting is a part of a pool, which goes in whole percentages.
func isShare(setting sla.Setting) bool { return setting == sla.Capacity || setting == sla.Maximum }

// above returns the next value above a given one that a setting may take.
func above(setting sla.Setting, value float64) float64 {
	switch {
	case isShare(setting) || setting == sla.MinUserLimit:
		return math.Floor(100*value+1+1e-4) / 100
	case setting == sla.RunningApps:
		return math.Ceil(roundUp(value + 1))
	}
	return roundUp(max(value*1.001, 0.01))
}

// isGraded tells a setting that has values worth trying between two others from one that is just on or off.
func isGraded(setting sla.Setting) bool {
	graded := []sla.Setting{sla.AMShare, sla.UserLimitFactor, sla.MinUserLimit, sla.RunningApps}
	return isShare(setting) || slices.Contains(graded, setting)
}

// between returns the values from one, inclusive, towards another.
func between(setting sla.Setting, from, to float64) []float64 {
	var values []float64
	low, high := min(from, to), min(max(from, to), 1e7)
	if setting == sla.AMShare {
		high = min(high, 1.1)
	}
	for v := above(setting, low); isGraded(setting) && v < high-epsilon; v = above(setting, v) {
		values = append(values, v)
	}
	if from > to {
		slices.Reverse(values)
	}
	return append([]float64{from}, values...)
}

// firstThatKeeps returns the trial of the earliest of some values that passes, or best if none does. It tries the
// first, and then bisects. It goes past the limit on replays, or a plan could be left with a remedy's full dose.
func (s *search) firstThatKeeps(best trial, values []float64, try func(float64) (trial, bool)) trial {
	for low, high := -1, len(values); high-low > 1 && s.err == nil; {
		middle := (low + high) / 2
		if low < 0 {
			middle = 0
		}
		t, ok := try(values[middle])
		if ok {
			best, high = t, middle
		} else {
			low = middle
		}
	}
	return best
}

// trimOrder takes back first what costs other queues most.
var trimOrder = []sla.Setting{
	sla.Capacity, sla.Preemptable, sla.Preemption, sla.PreemptionWait, sla.Lending, sla.FairOrdering, sla.MinUserLimit,
	sla.Maximum, sla.UserLimitFactor, sla.AMShare, sla.RunningApps, sla.Applications,
}

// trim takes each changed setting back as far as it can go with the same SLAs met. A trial that slows no queue comes
// to only if more applications then run. With holdHarm, one that does slows them no more.
func (s *search) trim(best trial, holdHarm bool, except ...sla.Setting) trial {
	for _, setting := range trimOrder {
		if !slices.Contains(except, setting) {
			best = s.trimSetting(best, setting, holdHarm)
		}
	}
	return best
}

// fewKnobs is the most changes of a setting that are bisected one at a time, whatever that costs.
const fewKnobs = 4

// trimSetting takes few replays however many queues have a change. If many still do after that, those without an SLA
// get a turn each while replays are left. Where queues are slowed, the turn only tries to drop the change.
func (s *search) trimSetting(best trial, setting sla.Setting, holdHarm bool) trial {
	changed := func() []knob { return s.changedKnobs(best.point, setting) }
	if isShare(setting) || len(changed()) > fewKnobs {
		best = s.trimTogether(best, changed(), holdHarm)
	}
	if len(changed()) > fewKnobs {
		best = s.dropNeedless(best, changed(), holdHarm)
	}
	many := len(changed()) > fewKnobs
	for _, k := range changed() {
		hasSLA := slices.Contains(s.protected, s.unitOf(k.queue))
		switch {
		case !many || hasSLA:
			best = s.trimKnob(best, k, holdHarm)
		case s.spent():
		case len(best.slowed) == 0:
			best = s.trimKnob(best, k, holdHarm)
		default:
			best = s.dropNeedless(best, []knob{k}, holdHarm)
		}
	}
	return best
}

// dropNeedless takes back whole groups of changes, and halves each group that is needed. It gives up when so many are
// needed that halving saves nothing. Maximums that held nothing back are a group of their own.
func (s *search) dropNeedless(best trial, knobs []knob, holdHarm bool) trial {
	reached := map[string]bool{}
	for h := range best.waitMs {
		reached[h.Queue] = reached[h.Queue] || h.Setting == scheduler.SettingMaximum
	}
	isIdle := func(k knob) bool { return k.setting == sla.Maximum && !reached[k.queue] }
	idle := slices.DeleteFunc(slices.Clone(knobs), func(k knob) bool { return !isIdle(k) })
	rest := slices.DeleteFunc(slices.Clone(knobs), isIdle)
	groups := slices.DeleteFunc([][]knob{idle, rest}, func(group []knob) bool { return len(group) == 0 })
	for failures := 2 * bits.Len(uint(len(knobs))); failures > 0 && len(groups) > 0; groups = groups[1:] {
		group, p := groups[0], best.point
		for _, k := range group {
			p = s.takenBack(p, k, s.start[k])
		}
		t, kept := s.tryLess(p, group[0].setting, best, holdHarm)
		if kept {
			best = t
			continue
		}
		failures--
		if len(group) > 1 {
			groups = append(groups, group[:len(group)/2], group[len(group)/2:])
		}
	}
	return best
}

// changedKnobs leaves out the shares that have gone down, which follow from those that have gone up.
func (s *search) changedKnobs(p point, setting sla.Setting) (changed []knob) {
	for k, value := range p {
		gave := setting == sla.Capacity && value < s.start[k]+epsilon
		if k.setting == setting && value != s.start[k] && !gave {
			changed = append(changed, k)
		}
	}
	slices.SortFunc(changed, compareKnobs)
	return changed
}

// lesserValues returns what a changed setting can be taken back to, from its value at the start on.
func (s *search) lesserValues(p point, k knob) []float64 {
	value := p[k]
	if k.setting == sla.UserLimitFactor {
		value = s.edit(p, s.protected).userLimitFactor(s.queues[k.queue])
	}
	return between(k.setting, s.start[k], value)
}

func (s *search) trimKnob(from trial, k knob, holdHarm bool) trial {
	return s.firstThatKeeps(from, s.lesserValues(from.point, k), func(value float64) (trial, bool) {
		return s.tryLess(s.takenBack(from.point, k, value), k.setting, from, holdHarm)
	})
}

// trimTogether takes back the same part of each change. With guarantees taken one at a time, the first queue would
// keep too little, and live on what the last holds and does not use. With maximums, the first would go free, and the
// last would be left with almost nothing.
func (s *search) trimTogether(from trial, knobs []knob, holdHarm bool) trial {
	if len(knobs) < 2 {
		return from
	}
	lesser := map[knob][]float64{}
	for _, k := range knobs {
		lesser[k] = s.lesserValues(from.point, k)
	}
	steps := 100
	if len(knobs) <= fewKnobs && knobs[0].setting == sla.Capacity {
		steps = 10
	}
	var parts []float64
	for step := range steps {
		parts = append(parts, float64(step)/float64(steps))
	}
	return s.firstThatKeeps(from, parts, func(part float64) (trial, bool) {
		p := from.point
		for _, k := range knobs {
			kept := int(math.Ceil(part*float64(len(lesser[k])) - 1e-4))
			if kept < len(lesser[k]) {
				p = s.takenBack(p, k, lesser[k][kept])
			}
		}
		return s.tryLess(p, knobs[0].setting, from, holdHarm)
	})
}

// tryLess tries a point in which a setting is taken back. If smaller guarantees fail, it tries them with limits lifted.
// A large guarantee hides the limits that are multiples of it, and raising those is the smaller change.
func (s *search) tryLess(p point, setting sla.Setting, from trial, holdHarm bool) (trial, bool) {
	t := s.try(p)
	kept := keeps(t, from, holdHarm)
	if kept || !t.valid() || setting != sla.Capacity {
		return t, kept
	}
	t = s.try(s.lifted(p, t.urgent()))
	return t, keeps(t, from, true)
}

func (s *search) takenBack(p point, k knob, value float64) point {
	if k.setting != sla.Capacity {
		return s.with(p, k, value)
	}
	unit := s.units[slices.IndexFunc(s.units, func(q *queue) bool { return q.path == k.queue })]
	return s.givenBack(p, k.pool, unit, value, s.protected)
}

// keeps reports whether a trial keeps what another has gained.
func keeps(t, from trial, holdHarm bool) bool {
	switch {
	case !t.meetsAllOf(from) || t.lostApps() > from.lostApps():
		return false
	case t.lostApps() < from.lostApps():
		return true // a queue whose applications could not run counts as slowed only now that they do
	case len(from.slowed) == 0:
		return len(t.slowed) == 0 && t.distance() <= from.distance()+noticeable
	}
	return !holdHarm || t.harm() <= from.harm()+noticeable
}

// widen adds the headroom to the guarantees and limits that were raised, or as much of it as is safe.
func (s *search) widen(best trial) trial {
	var raised []knob
	for k, value := range best.point {
		if isGraded(k.setting) && value > s.start[k]+epsilon && value != unlimited {
			raised = append(raised, k)
		}
	}
	return s.withHeadroom(best, raised)
}

func (s *search) withHeadroom(best trial, knobs []knob) trial {
	slices.SortFunc(knobs, compareKnobs)
	for headroom := s.in.Headroom; headroom > 0.02 && s.err == nil; headroom /= 2 {
		p := best.point
		for _, k := range knobs {
			p = s.roomier(p, k, above(k.setting, best.point[k]*(1+headroom)*(1-1e-3)))
		}
		t := s.try(p)
		if t.safe() {
			return t
		}
	}
	return best
}

func (s *search) roomier(p point, k knob, value float64) point {
	switch k.setting {
	case sla.Capacity:
		q := s.queues[k.queue]
		if q == nil {
			return p
		}
		// Those that have given already give more, so that no other queue's line changes.
		givers := slices.DeleteFunc(slices.Clone(s.units), func(giver *queue) bool {
			return giver == q || math.Abs(s.gain(p, giver, k.pool)) < epsilon || slices.Contains(s.protected, giver)
		})
		return s.moved(p, k.pool, []*queue{q}, givers, value-p[k])
	case sla.Maximum, sla.AMShare, sla.MinUserLimit:
		value = min(value, 1)
	}
	return s.raised(p, k, value)
}

// shrink cuts the guarantee of one protected queue after another to the least that is safe, and adds the headroom.
// What is freed goes to the queues without an SLA.
func (s *search) shrink(best trial) trial {
	var cut []knob
	for _, at := range s.allPools(sla.Capacity) {
		order := slices.Clone(s.protected)
		slices.SortStableFunc(order, func(a, b *queue) int {
			return cmp.Compare(best.point[shareKnob(b, at)], best.point[shareKnob(a, at)])
		})
		for _, q := range order {
			best = s.cutDown(best, q, at)
			k := shareKnob(q, at)
			if math.Abs(best.point[k]-s.start[k]) > epsilon {
				cut = append(cut, k)
			}
		}
	}
	return s.withHeadroom(s.trim(best, true, sla.Capacity), cut)
}

func (s *search) cutDown(best trial, q *queue, at pool) trial {
	from, share := best.point, best.point[shareKnob(q, at)]
	least, _ := s.shareRange(q, at)
	if share < least+epsilon || s.spent() {
		return best
	}
	return s.firstThatKeeps(best, between(sla.Capacity, least, share), func(value float64) (trial, bool) {
		t := s.try(s.moved(from, at, s.others(s.protected), []*queue{q}, share-value))
		if t.valid() && !t.safe() { // the AM limit and maximum-applications shrink with the guarantee
			t = s.try(s.lifted(t.point, slices.Concat(t.urgent(), t.slowing())))
		}
		return t, t.safe()
	})
}
