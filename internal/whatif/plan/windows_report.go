package plan

import (
	"fmt"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/whatif/report"
)

// Windows are those that a plan adds, and what they save.
type Windows struct {
	Zone    string   `json:"zone"`
	Windows []Window `json:"windows"`
	// Price is the plan's, and FixedPrice that of the best settings that were found for all hours alike.
	Price      Price `json:"price"`
	FixedPrice Price `json:"fixedPrice"`
}

// Window guarantees some queues a share of the nodes without a label.
type Window struct {
	Name   string   `json:"name"`
	When   string   `json:"when"`
	LeadMs int64    `json:"leadMs"`
	Queues []string `json:"queues"`
	Share  float64  `json:"share"`
	// HoldsBack says that it lowers the maximums of the other queues.
	HoldsBack bool `json:"holdsBack"`
}

// Price is what some settings cost over the whole trace.
type Price struct {
	Missed      []string   `json:"missed,omitempty"`
	LostApps    int        `json:"lostApps,omitempty"`
	Slowed      []Slowdown `json:"slowed,omitempty"`
	Preemptions int64      `json:"preemptions"`
	LostGBHours float64    `json:"lostGBHours"`
}

func priceOf(t trial) Price {
	price := Price{
		LostApps: t.lostApps(), Slowed: t.slowed,
		Preemptions: t.All.Preemptions, LostGBHours: t.lostWork() / 1024 / 3600,
	}
	for _, r := range t.SLAs {
		if !r.Met {
			price.Missed = append(price.Missed, r.Name)
		}
	}
	return price
}

// savings says how much lower the price is with the windows.
func (w *Windows) savings() (sentences []string) {
	const lead = "The best fixed settings that were found "
	is, fixed := w.Price, w.FixedPrice
	if len(fixed.Missed) > 0 {
		sentences = append(sentences, lead+"miss "+human.List(fixed.Missed)+". With the windows no SLA is missed.")
	}
	if fixed.LostApps > 0 {
		sentences = append(sentences,
			lead+"stop "+human.Plural(fixed.LostApps, "application")+". With the windows all run.")
	}
	if is.LostGBHours+fixed.LostGBHours > 0 {
		text := fmt.Sprintf("%slose %s GB-hours of work in %s. With the windows it is %s GB-hours in %d", lead,
			human.Short(fixed.LostGBHours), human.Plural(int(fixed.Preemptions), "preemption"),
			human.Short(is.LostGBHours), is.Preemptions)
		if is.LostGBHours < fixed.LostGBHours {
			text += ", " + human.Percent(1-is.LostGBHours/fixed.LostGBHours) + " less"
		}
		sentences = append(sentences, text+".")
	}
	for _, q := range fixed.Slowed[:min(len(fixed.Slowed), maxNamed)] {
		with := "stays within the rule"
		for _, own := range is.Slowed {
			if own.Queue == q.Queue {
				with = "is " + human.Duration(own.AfterMs)
			}
		}
		sentences = append(sentences, fmt.Sprintf("%stake the P95 completion time of %s from %s to %s. "+
			"With the windows it %s.", lead, q.Queue, human.Duration(q.BeforeMs), human.Duration(q.AfterMs), with))
	}
	return sentences
}

func (p *Plan) addWindows(d *report.Document) {
	if p.Windows == nil {
		return
	}
	s := d.Add("Windows, in "+p.Windows.Zone).Row("WINDOW", "WHEN", "LEAD-TIME", "FOR", "GUARANTEE", "OTHER-QUEUES")
	for _, w := range p.Windows.Windows {
		others := "may borrow"
		if w.HoldsBack {
			others = "lower maximums"
		}
		s.Row(w.Name, w.When, human.ExactDuration(w.LeadMs), human.List(w.Queues), human.Percent(w.Share), others)
	}
	s.Say("The plan gives queues other quotas at some hours. Only clew applies them: Hadoop keeps to the plain settings.")
	s.Items = append(s.Items, p.Windows.savings()...)
}
