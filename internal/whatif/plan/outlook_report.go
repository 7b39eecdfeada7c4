package plan

import (
	"fmt"
	"time"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/whatif/replay"
	"github.com/clew-project/clew/internal/whatif/report"
)

func (p *Plan) addOutlook(d *report.Document) {
	o := p.Outlook
	if p.NoOutlook {
		d.Add("").Say("The trace is large, so the growth that the plan stands was not worked out. " +
			"To get it, add --growth-replays 12.")
	}
	if o == nil {
		return
	}
	s := d.Add("How much growth the plan stands")
	s.Say("The loads are multiples of that which the plan is for, in every queue. "+
		"The nodes are those to add to the present %d, so that at the load which breaks the SLA all are met as now.",
		p.planned().Replay.Nodes)
	s.Say("%s", o.Trend.sentence())
	if o.CutShort {
		s.Say("This rests on %s. More, with --growth-replays, would give closer figures.",
			human.Plural(o.Replays, "replay"))
	}
	s.Row("SLA", "HOLDS-AT", "BREAKS-AT", "ON-THE-TREND", "NODES-TO-ADD")
	for _, b := range o.SLAs {
		switch {
		case b.HoldsAt == 0:
			s.Row(b.SLA, "", "MISSED already", "", "")
		case b.BreaksAt == 0:
			s.Row(b.SLA, replay.Factor(b.HoldsAt), "not seen", p.whenItBreaks(b), "")
		default:
			s.Row(b.SLA, replay.Factor(b.HoldsAt), replay.Factor(b.BreaksAt), p.whenItBreaks(b), b.nodes())
		}
	}
}

func (t *Trend) sentence() string {
	switch t.Shape {
	case TooShort:
		return fmt.Sprintf("The record is too short for a trend, so there are no dates: it has %s, and needs %d.",
			human.Plural(t.Days, "whole day"), leastTrendDays)
	case Flat:
		return fmt.Sprintf("The record is flat, so there are no dates: over its %d days, "+
			"no trend stands out from the differences between one day and another.", t.Days)
	case Falling:
		return fmt.Sprintf("The work has fallen by %s a week over the %d recorded days, so there are no dates.",
			human.Percent(-7*t.PerDay), t.Days)
	}
	return fmt.Sprintf("The work has grown by %s of its mean a week, in %s over the %d recorded days. "+
		"The dates continue that straight line, though the days allow anything from %s to %s.",
		human.Percent(7*t.PerDay), t.Resource, t.Days, human.Percent(7*t.LeastPerDay), human.Percent(7*t.MostPerDay))
}

func (p *Plan) whenItBreaks(b Break) string {
	date := func(ms int64) string { return time.UnixMilli(ms).In(p.file.Zone).Format(time.DateOnly) }
	switch {
	case p.Outlook.Trend.Shape != Rising:
		return "no date"
	case b.HoldsUntilMs == 0:
		return "not within 3 years"
	case b.BrokenByMs == 0:
		return "after " + date(max(b.HoldsUntilMs, p.ToMs))
	case b.BrokenByMs <= p.ToMs:
		return "now"
	case b.HoldsUntilMs <= p.ToMs || date(b.HoldsUntilMs) == date(b.BrokenByMs):
		return "by " + date(b.BrokenByMs)
	}
	return date(b.HoldsUntilMs) + " to " + date(b.BrokenByMs)
}

func (b *Break) nodes() string {
	switch {
	case b.MoreNodes == 0 && b.TooFewNodes == 0:
		return "not tried"
	case b.MoreNodes == 0:
		return fmt.Sprintf("even %d are too few", b.TooFewNodes)
	case b.MoreNodes == b.TooFewNodes+1:
		return fmt.Sprint(b.MoreNodes)
	}
	return fmt.Sprintf("%d to %d", b.TooFewNodes+1, b.MoreNodes)
}
