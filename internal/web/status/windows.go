package status

import (
	"strings"

	"github.com/clew-project/clew/internal/core/calendar"
	"github.com/clew-project/clew/internal/core/scheduler"
)

var windowSettings = []struct {
	setting        scheduler.Setting
	capacity, fair string
}{
	{scheduler.SettingCapacity, "capacity", "weight"},
	{scheduler.SettingMaximum, "maximum", "maximum"},
	{scheduler.SettingAMShare, "AM share", "AM share"},
	{scheduler.SettingUserLimitFactor, "user limit factor", ""},
}

// withWindows puts first a section on what each window sets for the queue, if any sets something.
func (g *glossary) withWindows(sections []Section) []Section {
	table := g.config.Timetable
	if table == nil {
		return sections
	}
	own, combinations := Section{Title: "Windows"}, table.Combinations()
	for i, w := range table.Windows {
		// The first combination that has the window is the one with the fewest others.
		for _, set := range combinations {
			if !set.Has(i) {
				continue
			}
			values := g.setIn(w.Name, set)
			meaning := table.Describe(w) + "."
			if g.config.InForce.Has(i) {
				meaning = "In force now. " + meaning
			}
			if values != "" {
				own.Figures = append(own.Figures, figure(w.Name, values, meaning))
			}
			break
		}
	}
	if own.Figures == nil {
		return sections
	}
	return append([]Section{own}, sections...)
}

// setIn lists the values that a window gives the queue.
func (g *glossary) setIn(window string, set calendar.Set) string {
	var values []string
	config := g.config.During(set)
	for _, s := range windowSettings {
		name, source := s.capacity, config.Source(s.setting, g.q.Path, g.p.Partition, "")
		if config.Policy == scheduler.Fair {
			name = s.fair
		}
		if source.Window == window {
			values = append(values, name+" "+source.Value)
		}
	}
	plain, inWindow := g.config.During(0).DynamicQueue(g.q.Path, g.q.Leaf), config.DynamicQueue(g.q.Path, g.q.Leaf)
	if plain != nil && inWindow != nil && plain.MinResources != inWindow.MinResources {
		values = append(values, "minimum share "+g.amount(inWindow.MinResources))
	}
	return strings.Join(values, ", ")
}
