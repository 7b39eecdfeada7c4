package plan

import (
	"fmt"
	"maps"

	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/whatif/replay"
	"github.com/clew-project/clew/internal/whatif/report"
)

// Lending is what lending idle memory does, or would do, beside the plan's other settings.
type Lending struct {
	// Measured is false if the trace has no measured use. Lending was not tried then.
	Measured bool `json:"measured"`
	// Current says that it is on today, and Planned that it is on in the plan.
	Current bool `json:"current"`
	Planned bool `json:"planned"`
	// Without and With are the plan with lending off and on. They are nil where it was not weighed.
	Without *replay.Result `json:"without,omitempty"`
	With    *replay.Result `json:"with,omitempty"`
	// Safe says that the three rules are kept with it on.
	Safe bool `json:"safe"`
}

// prepareLending refuses a bound that would put lending in a plan that no replay can vouch for.
func (s *search) prepareLending() error {
	if s.start[lending] <= s.current[lending] {
		return nil
	}
	where := fmt.Sprintf("%s:%d: lending", s.in.Options.SLAs.Name, s.bounds[lending].Line)
	switch {
	case s.in.Hadoop != nil:
		return fmt.Errorf("%s: Hadoop cannot lend; plan with --for clew", where)
	case !s.measured:
		return fmt.Errorf("%s: %w", where, replay.ErrUnmeasured)
	}
	return nil
}

func (e *edits) lending() {
	state, changed := e.changed(lending)
	switch {
	case !changed:
	case state == on:
		e.site[replay.LendingKey] = scheduler.ReclaimOn.String()
	default:
		e.site[replay.LendingKey] = scheduler.ReclaimObserve.String()
	}
}

func (s *search) mayLend() bool {
	return s.measured && s.in.Hadoop == nil && s.clamp(lending, on) == on
}

func lend(s *search, p point, _ []hold) point { return s.with(p, lending, on) }

// lendingStrategies are tried in turn until one is safe. The first always is, since lending takes from no queue's
// guarantee, and so may be the smaller change.
var lendingStrategies = []strategy{
	{remedies: []remedy{lend, (*search).lifted, takeFromUnprotected, takeFromAll}},
	{remedies: []remedy{lend, (*search).lifted, preempt, takeFromUnprotected, takeFromAll}},
}

// tryLending returns the better of a plan and those that turn lending on. It has replays of its own, or it would be
// left out just where the other strategies have run out of them in vain.
func (s *search) tryLending(best, start trial) trial {
	if !s.mayLend() || start.safe() || s.start[lending] == on {
		return best
	}
	s.ensureReplays()
	for _, way := range lendingStrategies {
		best = s.pursue(way, start, best)
		if best.safe() {
			break
		}
	}
	return best
}

// weighLending replays the plan with lending off and on.
func (s *search) weighLending(best trial) *Lending {
	if s.in.Hadoop != nil {
		return nil
	}
	l := &Lending{Measured: s.measured, Current: s.current[lending] == on, Planned: best.point[lending] == on}
	if !s.mayLend() {
		return l
	}
	under := func(state float64) trial {
		p := maps.Clone(best.point)
		p[lending] = state
		return s.try(p)
	}
	without, with := under(off), under(on)
	if !without.valid() || !with.valid() {
		return l
	}
	brief := func(name string, t trial) *replay.Result {
		r := *t.Result
		r.Name, r.Queues, r.Failures = name, nil, nil
		return &r
	}
	l.Without, l.With = brief("the same settings without lending", without), brief("lending", with)
	l.Safe = with.safe()
	return l
}

func (p *Plan) addLending(d *report.Document) {
	const heading = "Lending idle memory"
	l := p.Lending
	switch {
	case l == nil:
		return
	case !l.Measured && l.Current:
		d.Add(heading).Say("Lending is on, and the replays are without it: %v.", replay.ErrUnmeasured)
		return
	case !l.Measured && !p.Safe:
		d.Add(heading).Say("It was not tried: %v.", replay.ErrUnmeasured)
		return
	case l.With == nil:
		return
	}
	s := d.Add(heading)
	switch {
	case l.Current:
		s.Say("Lending is on, and stays on.")
	case l.Planned:
		s.Say("The plan turns lending on, with %s=on.", replay.LendingKey)
	case l.Safe:
		s.Say("The plan does without lending. It would keep its three rules with %s=on too.", replay.LendingKey)
	default:
		s.Say("The plan leaves lending off. With %s=on it would not keep its three rules.", replay.LendingKey)
	}
	replay.DescribeLending(s, l.Without, l.With)
}
