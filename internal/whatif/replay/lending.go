package replay

import (
	"errors"
	"fmt"
	"slices"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/whatif/report"
)

// Lending is what a replay with lending on lent and evicted. Shares are of all the memory-seconds that containers held.
type Lending struct {
	// Measured is the share that was held by containers with a measured use, and Used the part of that which they used.
	// With nothing measured, the replay can say nothing about lending.
	Measured float64 `json:"measured"`
	Used     float64 `json:"used"`

	ExtraContainers int64   `json:"extraContainers"`
	Promotions      int64   `json:"promotions"`
	Evictions       int64   `json:"evictions"`
	Lent            float64 `json:"lent"`
	// Lost is the share that evictions wasted, and LostSeconds the same in MB-seconds.
	Lost        float64 `json:"lost"`
	LostSeconds float64 `json:"lostMBSeconds"`
}

// ErrUnmeasured is the error for a question about lending that a trace cannot answer.
var ErrUnmeasured = errors.New("the trace has no measured use, so what lending would do is not known")

// Unmeasured reports whether lending is on, and the trace gave it nothing to go by.
func (r *Result) Unmeasured() bool {
	return r.Lending != nil && r.Lending.Measured == 0 && r.All.Apps > 0
}

// LendingKey turns lending on and off.
const LendingKey = "clew.reclaim.mode"

// WithLending returns a configuration with another mode of lending.
func WithLending(queues *queueconf.Result, mode scheduler.ReclaimMode) (*queueconf.Result, error) {
	site := queues.Site.Clone()
	site.Set(LendingKey, mode.String())
	changed, err := queueconf.Parse(site, queues.Files)
	if err == nil && changed.Scheduler.Reclaim.Mode != mode {
		err = fmt.Errorf("%s sets %s itself", queues.Files.Main, LendingKey)
	}
	return changed, err
}

// lendingScore has its memory in MB times milliseconds.
type lendingScore struct {
	extras, promotions, evictions                        int64
	heldMBMs, measuredMBMs, usedMBMs, lentMBMs, lostMBMs float64
}

func (c *lendingScore) add(t *tenant, endMs int64) {
	ms := float64(max(endMs-t.grantMs, 1))
	held := float64(t.sizeMB) * ms
	c.heldMBMs += held
	if t.measured() {
		c.measuredMBMs += held
		c.usedMBMs += float64(t.use.MeanMB) * ms
	}
	if t.extra {
		c.lentMBMs += held
	}
}

// summary accepts nil, for a replay without lending.
func (l *lender) summary() *Lending {
	if l == nil {
		return nil
	}
	c := &l.score
	held := max(c.heldMBMs, 1)
	return &Lending{
		Measured: c.measuredMBMs / held, Used: c.usedMBMs / max(c.measuredMBMs, 1),
		ExtraContainers: c.extras, Promotions: c.promotions, Evictions: c.evictions,
		Lent: c.lentMBMs / held, Lost: c.lostMBMs / held, LostSeconds: c.lostMBMs / 1000,
	}
}

func (c *Comparison) lends() bool {
	return slices.ContainsFunc(c.Results, func(r *Result) bool { return r.Lending != nil })
}

// addLending has a section for each result with lending. Its gain is against the first result without.
func (c *Comparison) addLending(d *report.Document) {
	var without *Result
	for _, r := range slices.Backward(c.Results) {
		if r.Lending == nil {
			without = r
		}
	}
	for _, r := range c.Results {
		if r.Lending != nil && !r.Unmeasured() {
			DescribeLending(d.Add("Lending under "+r.Name), without, r)
		}
	}
}

// DescribeLending gives the gain and the cost of a result with lending. There may be none without to compare it with.
func DescribeLending(s *report.Section, without, with *Result) {
	l := with.Lending
	if without != nil && without.All.MeanCompletionMs > 0 && with.All.MeanCompletionMs > 0 {
		was, is := &without.All, &with.All
		s.Item("The gain: the average application finishes in %s, against %s under %s, which is %.2f times as fast. "+
			"95%% finish within %s, against %s.",
			human.Duration(is.MeanCompletionMs), human.Duration(was.MeanCompletionMs), without.Name,
			float64(was.MeanCompletionMs)/float64(is.MeanCompletionMs),
			human.Duration(is.Completion.P95), human.Duration(was.Completion.P95))
	}
	s.Item("Containers use %s of the memory that they hold. %s of all work runs on lent memory, in %s, of which %s "+
		"became regular ones.", human.Percent(l.Used), human.Percent(l.Lent),
		human.Counted(l.ExtraContainers, "extra container"), human.Grouped(l.Promotions))
	s.Item("The cost: %s, which waste %s GB-hours, or %s of all work.", human.Counted(l.Evictions, "eviction"),
		gbHours(map[string]float64{resource.MemoryName: l.LostSeconds}), human.Percent(l.Lost))
	if l.Measured < 0.99 {
		s.Item("Only %s of the work has a measured use. The rest counts in full, so lending may gain more.",
			human.Percent(l.Measured))
	}
}
