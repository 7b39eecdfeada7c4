package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/human"
	"github.com/clew-project/clew/internal/report"
	"github.com/clew-project/clew/internal/resource"
	"github.com/clew-project/clew/internal/sla"
	"github.com/clew-project/clew/internal/trace"
	"github.com/clew-project/clew/internal/usage"
)

// Document gives the verdict and the evidence. In full it also has the diff, each queue's figures, and charts.
func (p *Plan) Document(full bool) *report.Document {
	d := &report.Document{Title: fmt.Sprintf("Plan from %s to %s (%s)", human.Time(p.FromMs, p.zone), human.Time(p.ToMs, p.zone), p.zone)}
	p.addVerdict(d.Add(""))
	p.addShares(d.Add("Guarantees"))
	p.addSLAs(d.Add("SLAs on the days that were searched"), func(e *Evidence) []sla.Result { return e.Searched })
	if p.HeldOutMs < p.ToMs {
		p.addSLAs(d.Add("SLAs on the days held out, from "+human.Time(p.HeldOutMs, p.zone)), func(e *Evidence) []sla.Result { return e.HeldOut })
	}
	p.addRunaways(d)
	p.addDrift(d)
	if len(p.SiteKeys) > 0 {
		s := d.Add("Keys to set in yarn-site.xml").Row("KEY", "VALUE")
		for _, key := range slices.Sorted(maps.Keys(p.SiteKeys)) {
			s.Row(key, p.SiteKeys[key])
		}
	}
	if results := p.comparison.Results; full {
		d.Add("The change to " + p.SchedulerFile()).Code = p.Diff()
		p.comparison.AddQueues(d)
		p.comparison.AddCharts(d, p.zone, results[0], results[len(results)-1])
	}
	return d
}

func spell(size trace.Size) string {
	return fmt.Sprintf("%s and %d vcores", human.Memory(float64(size[resource.MemoryName])), size[resource.VCoresName])
}

func (p *Plan) addVerdict(s *report.Section) {
	switch {
	case !p.Met:
		s.Say("No settings were found that meet every SLA. These are the nearest of %d replays.", p.Replays)
	case p.HeldOutMs == p.ToMs:
		s.Say("The plan meets every SLA, after %d replays. No days were held out to test it on.", p.Replays)
	case p.MetHeldOut:
		s.Say("The plan meets every SLA, on the days held out too. It took %d replays.", p.Replays)
	default:
		s.Say("The plan meets every SLA on the days that were searched, but NOT on those held out: the load varies or grows. Raise --headroom, or plan from more days.")
	}
	for _, c := range p.Clashes {
		switch {
		case len(c.With) > 0:
			s.Say("%s clashes with %s: it is met only with capacity that they need. It is missed %s.", c.SLA, strings.Join(c.With, ", "), c.When)
		case c.Alone:
			s.Say("%s is met only with capacity that other queues need to run their applications at all. It is missed %s.", c.SLA, c.When)
		default:
			s.Say("%s is missed even with all the capacity that its queues may have, %s.", c.SLA, c.When)
		}
	}
	switch {
	case p.MoreNodes > 0:
		s.Say("%d more nodes of %s would meet them all with these settings.", p.MoreNodes, spell(p.NodeSize))
	case !p.Met:
		s.Say("Even %d times the nodes would not: a limit is shorter than the jobs need by themselves, or a bound stands in the way.", maxGrowth)
	case p.FewerNodes > 0:
		s.Say("Every queue has an SLA, so the guarantees add up to the cluster. They would still be met with %d fewer nodes of %s.", p.FewerNodes, spell(p.NodeSize))
	}
	if p.searchCutShort && p.Met {
		s.Say("The search reached --replays, so smaller guarantees may do.")
	}
	p.warnOfVCores(s)
	only := *p.comparison
	only.Results = only.Results[len(only.Results)-1:]
	only.Describe(s, p.zone)
}

func (p *Plan) warnOfVCores(s *report.Section) {
	table := p.Evidence[len(p.Evidence)-1].Replay.Usage
	_, peak := table.Overall(table.Queue("root"), usage.Allocated, resource.VCoresName)
	if total := p.Total[resource.VCoresName]; p.after.Scheduler.MemoryOnly {
		s.Say("This scheduler counts memory alone, so the guarantees do not hold for vcores. Up to %.0f containers run on %d vcores.", peak, total)
	}
}

func (p *Plan) addShares(s *report.Section) {
	header := []string{"QUEUE", "SLA", "AVERAGE-USE", "P95-DEMAND"}
	protected, sumOfP95s := make([]float64, len(p.Evidence)), 0.0
	for _, e := range p.Evidence {
		header = append(header, e.Name)
	}
	s.Row(append(header, "that is")...)
	for _, q := range p.Queues {
		row := []string{q.Queue, map[bool]string{true: "yes"}[q.HasSLA], human.Percent(q.Demand.AverageUse), human.Percent(q.Demand.P95)}
		for i, e := range p.Evidence {
			row, protected[i] = append(row, human.Percent(e.Shares[q.Queue])), protected[i]+truth(q.HasSLA)*e.Shares[q.Queue]
		}
		sumOfP95s += q.Demand.P95
		s.Row(append(row, spell(q.Guarantee))...)
	}
	row := []string{"all with an SLA", "", "", ""}
	for _, share := range protected {
		row = append(row, human.Percent(share))
	}
	s.Row(append(row, "")...)
	s.Say("The queues' P95s of demand add up to %s of the cluster. The P95 of their demand together is %s.", human.Percent(sumOfP95s), human.Percent(p.Together.P95))
	s.Say("The splits by average and by P95 are scaled to the cluster, and have all the plan's other settings.")
}

func (p *Plan) addSLAs(s *report.Section, results func(*Evidence) []sla.Result) {
	header := []string{"SLA", "GOAL"}
	for _, e := range p.Evidence {
		header = append(header, e.Name)
	}
	s.Row(header...)
	for i, goal := range results(&p.Evidence[0]) {
		row := []string{goal.Name, goal.Goal}
		for k := range p.Evidence {
			row = append(row, results(&p.Evidence[k])[i].Verdict())
		}
		s.Row(row...)
	}
}

func (p *Plan) addRunaways(d *report.Document) {
	if len(p.Runaways) == 0 {
		return
	}
	s := d.Add("Runaway applications").Row("APPLICATION", "NAME", "QUEUE", "SUBMITTED", "GB-HOURS", "TIMES-THE-USUAL")
	s.Say("They are planned for like any other. To leave one out for good, add it to the SLA file as shown below.")
	for _, r := range p.Runaways {
		s.Row(r.App, r.Name, r.Queue, human.Time(r.SubmitMs, p.zone), human.Short(r.GBHours), human.Short(r.Times))
	}
	s.Code = fmt.Sprintf("incidents:\n  - app: %q\n", p.Runaways[0].App)
}

func (p *Plan) addDrift(d *report.Document) {
	if p.previous == nil {
		return
	}
	change := func(mb [2]float64) string {
		text := human.Memory(mb[0]) + " -> " + human.Memory(mb[1])
		if mb[0] > 0 {
			text += fmt.Sprintf(" (%+.0f%%)", 100*(mb[1]/mb[0]-1))
		}
		return text
	}
	s := d.Add(fmt.Sprintf("Drift since the plan for %s to %s", human.Time(p.previous.FromMs, p.zone), human.Time(p.previous.ToMs, p.zone)))
	s.Row("QUEUE", "AVERAGE-USE", "P95-DEMAND", "GUARANTEE")
	for _, q := range p.Drift {
		s.Row(q.Queue, change(q.AverageUseMB), change(q.P95MB), change(q.GuaranteeMB))
	}
}
