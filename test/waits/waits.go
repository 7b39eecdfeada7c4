// Package waits scores estimates of waits against the truth, and against two simple rules.
package waits

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// recentWaits is how many waits make a queue's recent mean.
const recentWaits = 10

// Guess is what was said of one wait when it began. Times are in milliseconds since the epoch.
type Guess struct {
	// AtMs is when it was asked. Start is zero for "unknown", and LatestMs for a range with no end.
	AtMs, StartMs, EarliestMs, LatestMs int64
	// IsScored is false for a wait that only feeds the simple rules.
	IsScored bool

	queue, job         string
	byQueueMs, byJobMs int64
}

// Score collects the waits of one run.
type Score struct {
	ofQueue map[string][]int64
	ofJob   map[string]int64

	waitsMs, errorsMs, byQueueMs, byJobMs, widthsMs []int64
	held, unknown, open                             int
}

// Begin has the simple rules guess. They go by the applications that had to wait, as the one in question does.
func (s *Score) Begin(queue, job string, atMs int64) *Guess {
	g := &Guess{AtMs: atMs, queue: queue, job: job}
	recent := s.ofQueue[queue]
	recent = recent[max(len(recent)-recentWaits, 0):]
	for _, ms := range recent {
		g.byQueueMs += ms / int64(len(recent))
	}
	last, hasWaited := s.ofJob[job]
	g.byJobMs = g.byQueueMs
	if hasWaited && job != "" {
		g.byJobMs = last
	}
	return g
}

// End takes the true start. "Unknown" counts as an endless error, and as a range that missed.
func (s *Score) End(g *Guess, startMs int64) {
	if s.ofQueue == nil {
		s.ofQueue, s.ofJob = map[string][]int64{}, map[string]int64{}
	}
	waitMs := startMs - g.AtMs
	s.ofQueue[g.queue], s.ofJob[g.job] = append(s.ofQueue[g.queue], waitMs), waitMs
	if !g.IsScored {
		return
	}
	s.waitsMs = append(s.waitsMs, waitMs)
	s.byQueueMs = append(s.byQueueMs, distance(g.byQueueMs, waitMs))
	s.byJobMs = append(s.byJobMs, distance(g.byJobMs, waitMs))
	if g.StartMs == 0 {
		s.unknown++
		s.errorsMs = append(s.errorsMs, math.MaxInt32)
		return
	}
	s.errorsMs = append(s.errorsMs, distance(g.StartMs, startMs))
	if g.LatestMs == 0 {
		s.open++
	} else {
		s.widthsMs = append(s.widthsMs, g.LatestMs-g.EarliestMs)
	}
	if g.EarliestMs <= startMs && (startMs <= g.LatestMs || g.LatestMs == 0) {
		s.held++
	}
}

func distance(a, b int64) int64 { return max(a-b, b-a) }

func median(valuesMs []int64) time.Duration {
	if len(valuesMs) == 0 {
		return 0
	}
	return time.Duration(slices.Sorted(slices.Values(valuesMs))[len(valuesMs)/2]) * time.Millisecond
}

// Count returns how many waits were scored.
func (s *Score) Count() int { return len(s.waitsMs) }

// Held returns the share of the ranges that held the truth.
func (s *Score) Held() float64 { return float64(s.held) / float64(max(s.Count(), 1)) }

// Ratio returns the median error, as a share of that of the better simple rule.
func (s *Score) Ratio() float64 {
	return float64(median(s.errorsMs)) / float64(max(min(median(s.byQueueMs), median(s.byJobMs)), 1))
}

func (s *Score) String() string {
	return fmt.Sprintf("%d waits, median %v; median error %v, by the queue's mean %v, by the job's last wait %v: "+
		"%.2f of the better; the range held %.0f%%, and its median width was %v; %d had no latest time, %d were unknown",
		s.Count(), median(s.waitsMs), median(s.errorsMs), median(s.byQueueMs), median(s.byJobMs),
		s.Ratio(), 100*s.Held(), median(s.widthsMs), s.open, s.unknown)
}
