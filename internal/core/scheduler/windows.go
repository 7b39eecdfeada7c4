package scheduler

import "github.com/clew-project/clew/internal/core/calendar"

// Timetable holds the settings that differ by the hour. It is immutable.
type Timetable struct {
	calendar.Calendar
	// Variants has an entry for each of the calendar's combinations, the empty one too. All have the same queues.
	Variants map[calendar.Set]Variant
}

// Variant is the parts of a Config that windows change.
type Variant struct {
	Root         *QueueConfig
	DynamicQueue func(path string, leaf bool) *QueueConfig
	Source       func(setting Setting, queue, partition, user string) Source
}

// During returns the configuration with the settings of some windows, which must be one of the combinations.
func (c *Config) During(windows calendar.Set) *Config {
	if c.Timetable == nil || windows == c.InForce {
		return c
	}
	next, v := *c, c.Timetable.Variants[windows]
	next.InForce, next.Root, next.DynamicQueue, next.Source = windows, v.Root, v.DynamicQueue, v.Source
	return &next
}

// Fixed returns the configuration with the settings that it has now at all hours.
func (c *Config) Fixed() *Config {
	if c.Timetable == nil {
		return c
	}
	fixed := *c
	fixed.Timetable, fixed.InForce = nil, 0
	return &fixed
}

// WithRoots returns a configuration with its tree, and that of each combination of windows, replaced by an edit.
func WithRoots(c *Config, edit func(root *QueueConfig) *QueueConfig) *Config {
	next := *c
	next.Root = edit(c.Root)
	if c.Timetable == nil {
		return &next
	}
	next.Timetable = &Timetable{c.Timetable.Calendar, map[calendar.Set]Variant{}}
	for windows, v := range c.Timetable.Variants {
		v.Root = edit(v.Root)
		next.Timetable.Variants[windows] = v
	}
	return &next
}

// windowState follows from the configuration and the time alone, so nothing of it needs to be stored.
type windowState struct {
	moment  calendar.Moment
	untilMs int64
	// easesMs keeps the answers of WindowEasesAtMs until a queue or a partition changes. Each takes schedulers of its
	// own to find, and every report on an application that waits for a window asks for one.
	easesMs map[easing]int64
}

// Windows returns the state of the windows, and when it next changes or calendar.Never.
func (v View) Windows() (moment calendar.Moment, untilMs int64) {
	return v.s.windows.moment, v.s.windows.untilMs
}

// adopt takes a configuration with the settings that the present time calls for.
func (s *Scheduler) adopt(cfg *Config) {
	s.windows = windowState{untilMs: never}
	if cfg.Timetable != nil {
		s.windows = windowState{cfg.Timetable.At(s.nowMs), cfg.Timetable.NextMs(s.nowMs), map[easing]int64{}}
	}
	s.cfg = cfg.During(s.windows.moment.InForce)
}

// followWindows switches to the settings of the present time in one step, however many changes have been slept through.
func (s *Scheduler) followWindows() {
	if s.cfg.Timetable == nil || s.nowMs < s.windows.untilMs {
		return
	}
	if s.cfg.Timetable.At(s.nowMs).InForce == s.cfg.InForce {
		s.adopt(s.cfg)
		s.changed() // a lead time is over, and what it spared may be preempted
		return
	}
	// A new configuration gives idle dynamic queues their whole time again. With windows they might never go.
	idleMs := map[*Queue]int64{}
	for q := range s.Queues() {
		if q.idleMs != 0 {
			idleMs[q] = q.idleMs
		}
	}
	s.swap(s.cfg)
	for q, atMs := range idleMs {
		q.idleMs = atMs
	}
}
