package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/record/usage"
	"github.com/clew-project/clew/internal/whatif/report"
)

// maxNamed keeps the verdict short where many queues pay.
const maxNamed = 5

// addVerdict says whether the plan can be applied as it is, and if not what it costs or what stands in the way.
func (p *Plan) addVerdict(s *report.Section) {
	if p.Accuracy.Poor() {
		s.Say("%s", p.Accuracy)
	}
	if p.lacksAQueue() {
		s.Say("DO NOT RELY ON THIS: most applications of %s cannot run in the replay. Give the --config and --nodes "+
			"that they ran on, or list them under incidents in %s.", p.Stranded[0].Queue, p.file.Name)
	}
	s.Say("%s", p.headline())
	p.addPrice(s)
	p.addStranded(s)
	for _, c := range p.Clashes {
		s.Item("%s", c.sentences(p.SampledMs != nil))
	}
	switch {
	case p.MoreNodes > 0 && p.Met:
		s.Item("With %s, the plan would meet every SLA at no such price.", spellNodes(p.AddNodes))
	case p.MoreNodes > 0:
		s.Item("With %s, the plan would meet every SLA.", spellNodes(p.AddNodes))
	case p.nodesInVain != "":
		s.Item("%s", p.nodesInVain)
	case p.FewerNodes > 0:
		s.Item("Over the whole trace that also holds with %s of %s.",
			human.Plural(p.FewerNodes, "fewer node"), spell(p.NodeSize))
	}
	if p.NodesInstead != nil {
		s.Item("In place of the plan, %s would meet every SLA and slow no queue under the current settings.",
			spellNodes(p.NodesInstead))
	}
	if p.AcceptLine == "" {
		return
	}
	how := "add this line to %s"
	if len(p.file.Accept) > 0 {
		how = "put this line in place of the accept of %s"
	}
	s.Item("To accept the slowdown, "+how+", and plan again:", p.file.Name)
	s.Code = p.AcceptLine + "\n"
}

func (p *Plan) headline() string {
	const rules = "every application that runs today still runs, and no queue's P95 completion time grows by both " +
		"a quarter and a minute"
	meeting := slices.IndexFunc(p.Evidence, func(e Evidence) bool { return sla.AllMet(e.Replay.SLAs) })
	outcome := "The plan is the nearest that was found."
	if p.Unchanged {
		outcome = "No change helps without doing harm, so the plan changes nothing."
	}
	switch {
	case p.Met && p.Unchanged:
		return "The current settings meet every SLA, so the plan changes nothing."
	case p.Met && len(p.Lost)+len(p.Slowed) > 0:
		return "The plan meets every SLA, but AT A PRICE that the SLA file does not accept."
	case p.Met && len(p.Accepted) > 0:
		return "The plan meets every SLA. Over the whole trace " + rules + ", beyond what the SLA file accepts."
	case p.Met:
		return "The plan meets every SLA. Over the whole trace " + rules + "."
	case meeting == 0:
		return "The plan MISSES an SLA that the current settings meet: they are outside the SLA file's bounds."
	case meeting > 0:
		return fmt.Sprintf("The plan MISSES an SLA. The split %s meets them all, but only by refusing or starving "+
			"applications that run today. %s", p.Evidence[meeting].Name, outcome)
	}
	return fmt.Sprintf("The plan MISSES an SLA: in %d replays no settings were found that meet them all and keep "+
		"every application running. %s", p.Replays, outcome)
}

// addPrice names the queues that pay most.
func (p *Plan) addPrice(s *report.Section) {
	losers := slices.Sorted(maps.Keys(p.Lost))
	slices.SortStableFunc(losers, func(a, b string) int { return cmp.Compare(p.Lost[b], p.Lost[a]) })
	var losses []string
	for _, queue := range losers {
		losses = append(losses, fmt.Sprintf("In %s, %s that can run today would be refused, or never get to the end.",
			queue, human.Plural(p.Lost[queue], "application")))
	}
	addFirstFew(s, losses)
	addFirstFew(s, spellSlowdowns("The price", p.Slowed))
	addFirstFew(s, spellSlowdowns("Accepted", p.Accepted))
}

func addFirstFew(s *report.Section, sentences []string) {
	s.Items = append(s.Items, sentences[:min(len(sentences), maxNamed)]...)
	if len(sentences) > maxNamed {
		s.Item("The same goes for %s, which plan.json lists.", human.Plural(len(sentences)-maxNamed, "more queue"))
	}
}

// spellSlowdowns has the largest first.
func spellSlowdowns(lead string, queues []Slowdown) (sentences []string) {
	byGrowth := func(a, b Slowdown) int { return cmp.Compare(b.AfterMs-b.BeforeMs, a.AfterMs-a.BeforeMs) }
	for _, q := range slices.SortedStableFunc(slices.Values(queues), byGrowth) {
		text := fmt.Sprintf("%s: %s gets slower. Its P95 completion time goes from %s to %s",
			lead, q.Queue, human.Duration(q.BeforeMs), human.Duration(q.AfterMs))
		if q.WithEarlier {
			text += ", with the applications that began before the trace"
		}
		sentences = append(sentences, text+".")
	}
	return sentences
}

func (c Clash) sentences(isSampled bool) string {
	text := fmt.Sprintf("The SLA %s is missed %s.", c.SLA, c.When)
	if c.Obstacle != "" {
		text += " Its late applications wait longest for " + c.Obstacle + "."
	}
	others := " Other settings meet it"
	if isSampled {
		others += " on the days that were searched"
	}
	switch {
	case len(c.With) > 0:
		text += others + ", but miss " + human.List(c.With) + "."
	case c.Alone:
		text += others + ", but stop applications that run today."
	}
	return text
}

func spell(size trace.Size) string {
	parts := []string{
		human.Memory(float64(size[resource.MemoryName])), human.Counted(size[resource.VCoresName], "vcore"),
	}
	for _, name := range slices.Sorted(maps.Keys(size)) {
		if name != resource.MemoryName && name != resource.VCoresName {
			parts = append(parts, fmt.Sprint(size[name], " ", name))
		}
	}
	return human.List(parts)
}

func spellNodes(groups []Nodes) string {
	var parts []string
	for _, g := range groups {
		part := human.Plural(g.Count, "more node") + " of " + spell(g.Size)
		if g.Label != "" {
			part += " under label " + g.Label
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", and ")
}

// addCertainty says how far the plan has been tested.
func (p *Plan) addCertainty(d *report.Document) {
	s := p.comparison.AddCertainty(d, p.file.Zone)
	general := s.Items
	s.Items = nil
	if !p.Accuracy.Poor() {
		s.Item("%s", p.Accuracy)
	}
	p.addSampledDays(s)
	s.Item("%s", p.heldOutSentences())
	if p.cutShort {
		s.Item("The search ran out of replays, so a better plan may exist. A higher --replays gives it more.")
	}
	table := p.planned().Replay.Usage
	_, peak := table.Overall(table.Queue("root"), usage.Allocated, resource.VCoresName)
	total := p.planned().Replay.Total[resource.VCoresName]
	if p.after.Scheduler.MemoryOnly && peak > float64(total) {
		s.Item("This scheduler counts memory alone. Up to %.0f containers run on %d vcores, "+
			"which may slow their tasks.", peak, total)
	}
	s.Items = append(s.Items, general...)
}

func (p *Plan) addSampledDays(s *report.Section) {
	var days []string
	for _, atMs := range p.SampledMs {
		days = append(days, human.Time(atMs, p.file.Zone))
	}
	if days != nil {
		s.Item("The trace is long, so changes were tried only on its hardest days, those from %s. "+
			"The plan was then replayed over the whole trace. To search every day, add --all-days.", human.List(days))
	}
}

func (p *Plan) heldOutSentences() string {
	var empty, missed []string
	for _, r := range p.planned().HeldOut {
		if r.Jobs == 0 {
			empty = append(empty, r.Name)
		} else if !r.Met {
			missed = append(missed, r.Name)
		}
	}
	days := "days from " + human.Time(p.HeldOutMs, p.file.Zone)
	text := "The search did not see the " + days + ", and the plan meets every SLA on the days held out too."
	switch {
	case p.HeldOutMs == p.ToMs:
		return "No days were held out, so the plan is not tested on any that the search did not see."
	case len(empty) == len(p.file.SLAs):
		return "The " + days + " were to be held out, but no job with an SLA ran on them, so they prove nothing."
	case p.SearchedAll && p.SampledMs != nil:
		text = "Some of the " + days + " had to be searched, so those are no independent test of the plan."
	case p.SearchedAll:
		text = "A first search left out the " + days + ". What it found was not good enough, so it was made " +
			"again with them. No days are left to test the plan on."
	case len(missed)+len(empty) > 0:
		text = "The " + days + " were held out."
	case p.Unchanged:
		text = "Taken alone, the " + days + " meet every SLA too."
	}
	if len(missed) > 0 && p.Met {
		text += " Taken alone they MISS " + human.List(missed) + ": the load may be growing."
	}
	if len(empty) > 0 && !p.SearchedAll {
		text += " They prove nothing for " + human.List(empty) + ", which had no job on them."
	}
	return text
}
