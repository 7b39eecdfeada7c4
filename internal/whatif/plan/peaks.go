package plan

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/base/stats"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/whatif/replay"
)

const (
	// gridMs is what the hours and lead times of planned windows are rounded to.
	gridMs = 5 * human.MinuteMs
	// widestPeakMs is the longest part of the day over which an SLA's jobs may arrive, and still make a peak.
	widestPeakMs = 14 * human.HourMs
	maxPeaks     = 4
	longestLead  = 6 * human.HourMs
)

// peak is a part of the day in which the jobs of some SLAs arrive, and so may be worth a window.
type peak struct {
	units []*queue
	// fromMs is a time of day. The jobs arrive within arriveMs of it, and need the room for lengthMs.
	fromMs, arriveMs, lengthMs int64
	// roomMs is the time until the next peak, and quietMs that since the last arrival of the one before.
	roomMs, quietMs int64
	// weekdays is nil for all.
	weekdays []time.Weekday
}

// zone is that of the windows there are, or else that of the SLAs.
func (s *search) zone() *time.Location {
	table := s.base.Scheduler.Timetable
	if table != nil {
		return table.Zone
	}
	return s.in.Options.SLAs.Zone
}

func sinceMs(fromMs, atMs int64) int64 {
	return ((atMs-fromMs)%human.DayMs + human.DayMs) % human.DayMs
}

func onGrid(ms int64) int64 { return (ms + gridMs - 1) / gridMs * gridMs }

// findPeaks replays the days being searched, to see when the jobs of each SLA arrive. The peaks are in the day's order.
func (s *search) findPeaks() (peaks []peak) {
	file, options := s.in.Options.SLAs, s.in.Options
	jobs := make([][]sla.Job, len(file.SLAs))
	options.Job = func(_ int, j *sla.Job) {
		for i, goal := range file.SLAs {
			if goal.Covers(j) && s.unitOf(j.Queue) != nil {
				jobs[i] = append(jobs[i], *j)
			}
		}
	}
	_, err := replay.Run(s.ctx, s.days.Trace, []replay.Setup{{Queues: s.base}}, options)
	s.err = cmp.Or(s.err, err)
	for i, goal := range file.SLAs {
		// One job is no pattern.
		if len(jobs[i]) > 1 {
			peaks = append(peaks, s.peakOf(goal, jobs[i]))
		}
	}
	peaks = merged(slices.DeleteFunc(peaks, func(p peak) bool { return p.arriveMs > widestPeakMs }))
	peaks = peaks[:min(len(peaks), maxPeaks)]
	for i := range peaks {
		p, next := &peaks[i], &peaks[(i+1)%len(peaks)]
		p.roomMs = cmp.Or(sinceMs(p.fromMs, next.fromMs), human.DayMs-human.HourMs)
		p.lengthMs = min(p.lengthMs, p.roomMs)
		next.quietMs = max(p.roomMs-p.arriveMs, 0)
	}
	return peaks
}

// peakOf returns the shortest part of the day in which as many of its jobs arrive as the SLA is about.
func (s *search) peakOf(goal *sla.SLA, jobs []sla.Job) (p peak) {
	var clocks []int64
	var completions stats.Distribution
	for _, j := range jobs {
		hour, minute, _ := time.UnixMilli(j.SubmitMs).In(s.zone()).Clock()
		clocks = append(clocks, int64(60*hour+minute)*human.MinuteMs/gridMs*gridMs)
		completions.Add(j.CompletionMs)
		if !slices.Contains(p.units, s.unitOf(j.Queue)) {
			p.units = append(p.units, s.unitOf(j.Queue))
		}
	}
	slices.Sort(clocks)
	count := min(max(int(math.Ceil(max(goal.Percentile, 90)/100*float64(len(clocks)))), 1), len(clocks))
	p.arriveMs = math.MaxInt64
	for i, fromMs := range clocks {
		last := i + count - 1
		widthMs := clocks[last%len(clocks)] + int64(last/len(clocks))*human.DayMs - fromMs + gridMs
		if widthMs < p.arriveMs {
			p.fromMs, p.arriveMs = fromMs, widthMs
		}
	}
	p.lengthMs = p.arriveMs + onGrid(completions.Percentile(95))
	p.weekdays = s.weekdaysOf(p, jobs)
	return p
}

// weekdaysOf returns the days on which a peak begins, if two weeks or more show that these are not all.
func (s *search) weekdaysOf(p peak, jobs []sla.Job) (days []time.Weekday) {
	for _, j := range jobs {
		at := time.UnixMilli(j.SubmitMs).In(s.zone())
		day := at.Weekday()
		if int64(60*at.Hour()+at.Minute())*human.MinuteMs < p.fromMs {
			day = (day + 6) % 7
		}
		days = append(days, day)
	}
	slices.Sort(days)
	days = slices.Compact(days)
	if len(days) == 7 || s.days.isSample || s.days.ToMs-s.days.FromMs < 14*human.DayMs {
		return nil
	}
	return days
}

// merged makes one of the peaks whose jobs arrive together.
func merged(peaks []peak) []peak {
	slices.SortStableFunc(peaks, func(a, b peak) int { return cmp.Compare(a.fromMs, b.fromMs) })
	for i := 0; i < len(peaks) && len(peaks) > 1; {
		k := (i + 1) % len(peaks)
		p, next := &peaks[i], peaks[k]
		laterMs := sinceMs(p.fromMs, next.fromMs)
		if laterMs > p.arriveMs {
			i++
			continue
		}
		p.arriveMs, p.lengthMs = max(p.arriveMs, laterMs+next.arriveMs), max(p.lengthMs, laterMs+next.lengthMs)
		for _, q := range next.units {
			if !slices.Contains(p.units, q) {
				p.units = append(p.units, q)
			}
		}
		if laterMs+p.fromMs >= human.DayMs || !slices.Equal(p.weekdays, next.weekdays) {
			p.weekdays = nil
		}
		peaks, i = slices.Delete(peaks, k, k+1), 0
	}
	return peaks
}

// drainMs is about how long borrowed room takes to come back: the time within which nearly all containers end.
func (s *search) drainMs() int64 {
	var runs stats.Distribution
	for r := range s.recordsOf(s.days.Trace) {
		if r.App == nil {
			continue
		}
		var longestMs int64
		for _, stage := range r.App.Stages {
			longestMs = slices.Max(append([]int64{longestMs}, stage.RunsMs...))
			for _, phase := range stage.Phases {
				longestMs = max(longestMs, phase.WorkMs/max(phase.Width, 1))
			}
		}
		runs.Add(longestMs)
	}
	return min(onGrid(runs.Percentile(99)), longestLead)
}
