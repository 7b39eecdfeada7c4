package plan

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/record/usage"
)

// A long trace takes minutes to replay, and the search needs dozens of replays. So it searches the days that go worst,
// and replays the whole trace once, to judge what it has found. If that fails, the days on which it does are added.

// SampleAbove is the Input.SampleAbove at which one replay takes about ten seconds.
const SampleAbove = 8_000_000

const (
	// leastSampledDays is the shortest trace that is worth sampling.
	leastSampledDays = 6
	maxRounds        = 3
	// A sample of more than cheapBulk gets fewer replays in proportion, down to leastReplayShare of them.
	cheapBulk        = 1_000_000
	leastReplayShare = 0.1
)

// sample is some days of a long trace. A day begins at the hour when the least is wanted, so that few applications
// are cut off from those that they competed with.
type sample struct {
	*period
	// days count from zeroMs, and are in order.
	zeroMs int64
	days   []int64
	// bulk is the sum of bulkOf.
	bulk int64
}

func (m *sample) dayOf(atMs int64) int64  { return (atMs - m.zeroMs) / human.DayMs }
func (m *sample) startMs(day int64) int64 { return m.zeroMs + day*human.DayMs }

func (s *search) isLong() bool {
	above := s.in.SampleAbove
	return above > 0 && s.bulk > above && s.whole.ToMs-s.whole.FromMs >= leastSampledDays*human.DayMs
}

func (m *sample) isCostly() bool { return m != nil && m.bulk > cheapBulk }

// maxReplays is Input.MaxReplays, or less for a costly sample.
func (s *search) maxReplays() int {
	if !s.sample.isCostly() {
		return s.in.MaxReplays
	}
	share := max(cheapBulk/float64(s.sample.bulk), leastReplayShare)
	return int(math.Ceil(share * float64(s.in.MaxReplays)))
}

// isSettled reports whether no more days are worth adding to a sample. found is how a plan goes on the sample, and
// confirmed how it goes over the whole trace.
func (m *sample) isSettled(found, confirmed trial, round int) bool {
	switch {
	case confirmed.safe():
		return true
	case found.safe():
		return false
	}
	asForetold := confirmed.meetsAllOf(found) && confirmed.lostApps() == 0
	return round > 0 || m.isCostly() && asForetold
}

// onSample runs f on the sampled days, if there are any.
func (s *search) onSample(f func()) {
	if s.sample == nil {
		f()
		return
	}
	before := s.days
	s.days = s.sample.period
	f()
	s.days = before
}

// searchSample returns the best plan that it finds for some days, as it goes over the whole trace.
func (s *search) searchSample(p *Plan, demand map[string]Demand) trial {
	start := s.try(s.start)
	s.sample = &sample{zeroMs: s.calmestMs()}
	if start.safe() && !s.in.Shrink && !s.mayUseWindows(start) {
		s.widenSample(start, 0) // for the nodes to spare
		return s.confirm(p, s.start)
	}
	best := start
	for round := 0; round < maxRounds && best.valid() && s.widenSample(best, round); round++ {
		var found trial
		p.fixed, s.peaks, s.limit = trial{}, nil, s.replays+s.maxReplays()
		s.onSample(func() { found = s.seek(p, demand) })
		if !found.valid() {
			return start
		}
		best = s.confirm(p, found.point)
		if s.sample.isSettled(found, best, round) {
			break
		}
	}
	if s.err != nil {
		return trial{}
	}
	for _, day := range s.sample.days {
		p.SampledMs = append(p.SampledMs, max(s.sample.startMs(day), p.FromMs))
	}
	p.SearchedAll = s.sample.ToMs > s.heldOutMs
	return s.chooseOverWhole(p, best, start)
}

// chooseOverWhole returns the best plan of the sample, unless over the whole trace its windows lower no price, or it
// is worse than no change.
func (s *search) chooseOverWhole(p *Plan, best, start trial) trial {
	if p.fixed.valid() {
		p.fixed = s.try(p.fixed.point)
	}
	chosen := best
	if p.fixed.valid() && !lowersPrice(best, p.fixed) {
		chosen = p.fixed
	}
	if chosen.valid() && !chosen.safe() {
		chosen = better(chosen, start)
	}
	if chosen.outcome == best.outcome {
		return best
	}
	p.fixed, s.peaks = trial{}, nil
	return s.confirm(p, chosen.point)
}

// confirm replays the whole trace under a point, beside the current settings. That is also the plan's evidence.
func (s *search) confirm(p *Plan, planned point) trial {
	o := s.prove(p, map[string]point{Current: s.current, Planned: planned})
	key := s.edit(planned, s.protected).key()
	if s.whole.outcomes[key] == nil && o != nil {
		s.whole.outcomes[key] = o
	}
	return s.try(planned)
}

// calmestMs returns the last time before the trace at which the day's lowest demand begins.
func (s *search) calmestMs() int64 {
	var sums, steps [24]float64
	table := s.whole.today.Usage
	root := table.Queue(s.root.path)
	for step := range table.CoveredMs {
		atMs := table.FromMs + int64(step)*table.StepMs
		if atMs < s.whole.ToMs {
			mean, _ := root.At(usage.Demand, resource.MemoryName, step)
			sums[atMs%human.DayMs/human.HourMs] += mean
			steps[atMs%human.DayMs/human.HourMs]++
		}
	}
	for hour := range sums {
		sums[hour] /= max(steps[hour], 1)
	}
	hourMs := int64(slices.Index(sums[:], slices.Min(sums[:]))) * human.HourMs
	return s.whole.FromMs - sinceMs(hourMs, s.whole.FromMs)
}

// troublesOf returns, for each way in which a trial of the whole trace fails, when its victims were submitted.
func (s *search) troublesOf(t trial) (troubles [][]int64) {
	for _, r := range t.SLAs {
		if !r.Met {
			troubles = append(troubles, mapped(r.Missed, func(m sla.Miss) int64 { return m.SubmitMs }))
		}
	}
	var lost []int64
	for app, count := range t.failed {
		if count > s.whole.today.failed[app] {
			lost = append(lost, app.submitMs)
		}
	}
	if len(t.slowed) > 0 {
		lost = append(lost, t.losersMs...)
	}
	return append(troubles, lost)
}

func mapped[T any](list []T, of func(T) int64) (values []int64) {
	for _, item := range list {
		values = append(values, of(item))
	}
	return values
}

// widenSample adds a day for each trouble of a trial, the one that has most of it. One day serves for two troubles if
// it is nearly as bad. The first round keeps off the days held out. It reports whether any day was added.
func (s *search) widenSample(t trial, round int) bool {
	m, added := s.sample, []int64{}
	isFree := func(day int64) bool {
		return !slices.Contains(m.days, day) && (round > 0 || m.startMs(day+1) <= s.heldOutMs)
	}
	addWorst := func(weights map[int64]int64) {
		days := slices.DeleteFunc(slices.Sorted(maps.Keys(weights)), func(day int64) bool { return !isFree(day) })
		if len(days) == 0 {
			return
		}
		worst := slices.MaxFunc(days, func(a, b int64) int { return cmp.Compare(weights[a], weights[b]) })
		if !slices.ContainsFunc(added, func(day int64) bool { return 4*weights[day] >= 3*weights[worst] }) {
			added = append(added, worst)
		}
	}
	for _, times := range s.troublesOf(t) {
		counts := map[int64]int64{}
		for _, atMs := range times {
			counts[m.dayOf(atMs)]++
		}
		addWorst(counts)
	}
	if len(added)+len(m.days) == 0 {
		addWorst(s.bulkByDay())
	}
	if len(added) == 0 && round == 0 {
		return s.widenSample(t, 1)
	}
	if len(added) > 0 {
		m.days = slices.Sorted(slices.Values(append(m.days, added...)))
		m.period = s.periodOf(s.sampledTrace(), 0)
		m.isSample = true
		m.bulk = totalBulk(s.recordsOf(m.Trace))
	}
	return len(added) > 0
}

func (s *search) bulkByDay() map[int64]int64 {
	bulks := map[int64]int64{}
	for r := range s.records {
		if r.App != nil && r.App.SubmitMs >= s.whole.FromMs {
			bulks[s.sample.dayOf(r.App.SubmitMs)] += bulkOf(r.App)
		}
	}
	return bulks
}

// livedIn reports whether an application ran on a sampled day.
func (m *sample) livedIn(a *trace.App) bool {
	return slices.ContainsFunc(m.days, func(day int64) bool {
		return a.SubmitMs < m.startMs(day+1) && a.SubmitMs+a.TookMs() >= m.startMs(day)
	})
}

// sampledTrace has the applications that lived on the sampled days, and the whole of each run that has one of them.
func (s *search) sampledTrace() trace.Trace {
	m := s.sample
	var records []trace.Record
	runs := map[*trace.Run]bool{}
	for r := range s.records {
		a := r.App
		if a != nil && a.Run != nil && a.Step == 0 && slices.ContainsFunc(a.Run.Apps, m.livedIn) {
			runs[a.Run] = true
		}
		if a == nil || runs[a.Run] || m.livedIn(a) {
			records = append(records, r)
		}
	}
	header := s.whole.Header
	header.FromMs = max(header.FromMs, m.startMs(m.days[0]))
	header.ToMs = min(header.ToMs, m.startMs(m.days[len(m.days)-1]+1))
	return trace.Of(header, records)
}
