package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/whatif/report"
)

// Document says what changes, who gains, who pays and how sure that is, and then gives the evidence.
// In full it also has the diff, each queue's figures, and charts.
func (p *Plan) Document(full bool) *report.Document {
	zone, current, planned := p.file.Zone, p.Evidence[0].Replay, p.planned().Replay
	d := &report.Document{
		Title: fmt.Sprintf("Plan from %s to %s (%s)", human.Time(p.FromMs, zone), human.Time(p.ToMs, zone), zone),
	}
	if p.Grown != nil {
		d.Add("").Say("%s", p.Grown)
	}
	p.addVerdict(d.Add(""))
	p.addWindows(d)
	if !p.Unchanged {
		p.comparison.AddSummary(d, current, planned)
	}
	p.addLending(d)
	p.addCertainty(d)
	p.addSLAs(d.Add("SLAs over the whole trace"), func(e Evidence) []sla.Result { return e.Replay.SLAs })
	if p.HeldOutMs < p.ToMs {
		p.addSLAs(d.Add("SLAs from "+human.Time(p.HeldOutMs, zone)), func(e Evidence) []sla.Result { return e.HeldOut })
	}
	p.comparison.AddChains(d, zone, current, planned)
	p.addOutlook(d)
	p.addShares(d.Add("Guarantees on the nodes without a label"))
	p.addRunaways(d)
	p.addDrift(d)
	p.addSteps(d)
	if len(p.SiteKeys) > 0 && p.Hadoop == nil {
		s := d.Add("Keys of yarn-site.xml that the plan depends on").Row("KEY", "VALUE")
		for _, key := range slices.Sorted(maps.Keys(p.SiteKeys)) {
			s.Row(key, p.SiteKeys[key])
		}
	}
	if !full {
		return d
	}
	diff := p.Diff()
	if diff != "" {
		d.Add("The change to " + p.SchedulerFile()).Code = diff
	}
	pair := *p.comparison
	pair.Results = append(pair.Results[:0:0], current, planned)
	pair.AddQueues(d)
	pair.AddAccuracy(d)
	pair.AddCharts(d, zone, current, planned)
	return d
}

func (p *Plan) planned() Evidence { return p.Evidence[len(p.Evidence)-1] }

// columns has the plan first, where a narrow screen shows it.
func (p *Plan) columns() []Evidence {
	return append([]Evidence{p.planned()}, p.Evidence[:len(p.Evidence)-1]...)
}

func (p *Plan) row(first string, cell func(Evidence) string, last ...string) []string {
	row := []string{first}
	for _, e := range p.columns() {
		row = append(row, cell(e))
	}
	return append(row, last...)
}

func nameOf(e Evidence) string { return e.Name }

func (p *Plan) addShares(s *report.Section) {
	s.Focus = Planned
	s.Row(p.row("QUEUE", nameOf, "AVERAGE-USE", "P95-DEMAND", "SLA", "THE-PLAN-GIVES")...)
	var sumOfP95s float64
	for _, q := range p.Queues {
		hasSLA := "no"
		if q.HasSLA {
			hasSLA = "yes"
		}
		share := func(e Evidence) string { return human.Percent(e.Shares[q.Queue]) }
		average, p95 := human.Percent(q.Demand.AverageUse), human.Percent(q.Demand.P95)
		s.Row(p.row(q.Queue, share, average, p95, hasSLA, spell(q.Guarantee))...)
		sumOfP95s += q.Demand.P95
	}
	s.Say("The queues' P95s of demand add up to %s of the cluster. The P95 of their demand together is %s.",
		human.Percent(sumOfP95s), human.Percent(p.Together.P95))
	if slices.ContainsFunc(p.Evidence, func(e Evidence) bool { return e.Name == ByAverage || e.Name == ByP95 }) {
		s.Say("The splits by average use and by P95 of demand are for comparison, " +
			"and have all the plan's other settings.")
	}
	if p.Windows != nil {
		s.Say("Only the plan has its windows, and its figures here are those outside them.")
	}
}

func (p *Plan) addSLAs(s *report.Section, results func(Evidence) []sla.Result) {
	s.Focus = Planned
	s.Row(p.row("SLA", nameOf)...)
	for i, goal := range results(p.planned()) {
		verdict := func(e Evidence) string { return results(e)[i].Verdict() }
		s.Row(p.row(fmt.Sprintf("%s (%s)", goal.Name, goal.Goal), verdict)...)
	}
}

func (p *Plan) addRunaways(d *report.Document) {
	if len(p.Runaways) == 0 {
		return
	}
	s := d.Add("Runaway applications").Row("APPLICATION", "NAME", "QUEUE", "SUBMITTED", "GB-HOURS", "TIMES-THE-USUAL")
	s.Say("They are planned for like any other. To leave one out for good, add it to the SLA file as shown below.")
	for _, r := range p.Runaways {
		s.Row(r.App, r.Name, r.Queue, human.Time(r.SubmitMs, p.file.Zone), human.Short(r.GBHours), human.Short(r.Times))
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
	from, to := human.Time(p.previous.FromMs, p.file.Zone), human.Time(p.previous.ToMs, p.file.Zone)
	s := d.Add(fmt.Sprintf("Drift since the plan for %s to %s", from, to))
	s.Row("QUEUE", "AVERAGE-USE", "P95-DEMAND", "GUARANTEE")
	for _, q := range p.Drift {
		s.Row(q.Queue, change(q.AverageUseMB), change(q.P95MB), change(q.GuaranteeMB))
	}
}
