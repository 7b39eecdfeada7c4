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
	lead := "With"
	if l.Real != (Yield{}) {
		sentences = append(sentences, l.Real.asDone(heldMBSeconds))
		lead = "For the time in which lending was only observed: with"
	}
	if l.Observed != (Yield{}) {
		sentences = append(sentences, lead+" lending on, "+l.Observed.asEstimated(heldMBSeconds))
	}
	return sentences
}

// asDone does not call the work a gain, since it includes what was lost.
func (y Yield) asDone(heldMBSeconds float64) string {
	evicted := "none was evicted"
	if y.Evicted > 0 {
		verb := "were"
		if y.Evicted == 1 {
			verb = "was"
		}
		evicted = fmt.Sprintf("%s %s evicted, losing %s of work",
			human.Grouped(y.Evicted), verb, human.Work(y.LostMBSeconds))
	}
	return fmt.Sprintf("Extra containers ran for %s%s, and %s.",
		human.Work(y.LentMBSeconds), y.shareOf(heldMBSeconds), evicted)
}

func (y Yield) asEstimated(heldMBSeconds float64) string {
	evicted := "nothing"
	if y.Evicted > 0 {
		evicted = human.Counted(y.Evicted, "container") + ", losing " + human.Work(y.LostMBSeconds)
	}
	return fmt.Sprintf("the cluster would have done about %s more work%s, and evicted %s.",
		human.Work(y.LentMBSeconds), y.shareOf(heldMBSeconds), evicted)
}

func (y Yield) shareOf(heldMBSeconds float64) string {
	if heldMBSeconds <= 0 {
		return ""
	}
	return " (" + human.Percent(y.LentMBSeconds/heldMBSeconds) + " of what was allocated)"
}
