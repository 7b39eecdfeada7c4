package usage

import (
	"fmt"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// Yield is what lending gained and cost over some time. Work is memory times time.
type Yield struct {
	LentMBSeconds float64 `json:"lentMBSeconds"`
	// Evicted counts extra containers, and LostMBSeconds is the work that was lost with them.
	Evicted       int64   `json:"evicted"`
	LostMBSeconds float64 `json:"lostMBSeconds"`
}

// Lending is the whole cluster's yield.
type Lending struct {
	Real Yield `json:"real,omitzero"`
	// Observed is the estimate for the time in which lending was only observed.
	Observed Yield `json:"observed,omitzero"`
}

// ObservedYield returns the estimate since a scheduler started.
func ObservedYield(seen scheduler.Observation) Yield {
	return Yield{seen.GainedMBSeconds, seen.Evicted, seen.LostMBSeconds}
}

// Add counts another in, or with a sign of -1 takes it away.
func (y *Yield) Add(other Yield, sign int64) {
	y.LentMBSeconds += float64(sign) * other.LentMBSeconds
	y.Evicted += sign * other.Evicted
	y.LostMBSeconds += float64(sign) * other.LostMBSeconds
}

// Add counts another in.
func (l *Lending) Add(other Lending) {
	l.Real.Add(other.Real, 1)
	l.Observed.Add(other.Observed, 1)
}

// Sentences has one for each yield that is not empty. heldMBSeconds is the work of regular containers in the same
// time, or zero if that is unknown.
func (l Lending) Sentences(heldMBSeconds float64) (sentences []string) {
	if l.Real != (Yield{}) {
		sentences = append(sentences, l.Real.sentence("Lending added %s of work%s, and evicted %s", heldMBSeconds))
	}
	if l.Observed != (Yield{}) {
		const format = "With lending on, the cluster would have done about %s more work%s, and evicted %s"
		sentences = append(sentences, l.Observed.sentence(format, heldMBSeconds))
	}
	return sentences
}

func (y Yield) sentence(format string, heldMBSeconds float64) string {
	share, evicted := "", "nothing."
	if heldMBSeconds > 0 {
		share = " (" + human.Percent(y.LentMBSeconds/heldMBSeconds) + " of what was allocated)"
	}
	if y.Evicted > 0 {
		evicted = human.Counted(y.Evicted, "container") + ", losing " + human.Work(y.LostMBSeconds) + "."
	}
	return fmt.Sprintf(format, human.Work(y.LentMBSeconds), share, evicted)
}
