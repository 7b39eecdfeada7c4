package plan

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/record/sla"
)

// Clash is an SLA that the best settings miss.
type Clash struct {
	SLA string `json:"sla"`
	// Alone says that some settings that were replayed meet it. With lists the SLAs that the best of those miss.
	Alone bool     `json:"alone"`
	With  []string `json:"with,omitempty"`
	When  string   `json:"when"`
	// Obstacle is what its late applications wait for longest under the plan. It is empty if no wait is the cause.
	Obstacle string `json:"obstacle,omitempty"`
}

// advise says what stands in the way of a plan that is not safe, and how many nodes more or fewer would do.
func (s *search) advise(p *Plan, best trial) {
	plainest := kindsOf(s.nodes)[0]
	p.NodeSize = plainest.Size
	enough := trial.works
	switch {
	case best.safe():
		if plainest.Label == "" && len(s.others(s.protected)) == 0 {
			p.FewerNodes = s.nodesToSpare(best.point, plainest)
		}
		return
	case best.missed == 0:
		enough = trial.safe
	}
	for i, r := range best.SLAs {
		if !r.Met {
			s.onSample(func() { p.Clashes = append(p.Clashes, s.clash(best, i)) })
		}
	}
	more, most := s.nodesNeeded(best.point, enough)
	for _, g := range more {
		p.AddNodes, p.MoreNodes, p.NodeSize = append(p.AddNodes, g), p.MoreNodes+g.Count, g.Size
	}
	p.NodesInstead = s.nodesInstead(best, p.MoreNodes)
	if more == nil && p.NodesInstead == nil && most.valid() && most.missed > 0 {
		i := slices.IndexFunc(most.SLAs, func(r sla.Result) bool { return !r.Met })
		p.nodesInVain = s.inVain(most, i)
		for k, c := range p.Clashes {
			if c.SLA == most.SLAs[i].Name && s.obstacleTo(most, i) == "" {
				p.Clashes[k].Obstacle = "" // it is missed without any wait, so lifting a limit would not help
			}
		}
	}
}

func (s *search) clash(best trial, i int) Clash {
	r := best.SLAs[i]
	c := Clash{SLA: r.Name, When: when(r.Missed, s.in.Options.SLAs.Zone), Obstacle: s.obstacleTo(best, i)}
	var alone trial
	for _, seen := range s.days.trials {
		if seen.SLAs[i].Met {
			alone = better(alone, s.try(seen.point))
		}
	}
	// Settings that do all that is asked on a sample have failed on the whole trace, or they would be the plan.
	c.Alone = alone.valid() && (!s.days.isSample || !alone.works())
	for _, other := range alone.goals {
		if !other.Met {
			c.With = append(c.With, other.Name)
		}
	}
	return c
}

// inVain says what is left in the way of an SLA that is missed with many more nodes.
func (s *search) inVain(most trial, i int) string {
	r := &most.SLAs[i]
	text := fmt.Sprintf("More nodes would not do: replayed on %s, the SLA %s is still missed (%s)",
		human.Plural(most.Nodes, "node"), r.Name, r.Value())
	obstacle := s.obstacleTo(most, i)
	if obstacle != "" {
		return text + ". There its late applications wait for " + obstacle + "."
	}
	if most.failureOf[i] != "" {
		return text + ". Applications that it covers cannot run there: " + most.failureOf[i] + "."
	}
	return text + ", though its applications wait for nothing. The limit is shorter than they need by themselves."
}

// obstacleTo spells what the applications that miss an SLA wait for longest.
func (s *search) obstacleTo(t trial, goal int) string {
	holds := t.holds(func(h hold) bool { return h.of == goal })
	if len(holds) == 0 {
		return ""
	}
	h := holds[0]
	text := s.spellObstacle(h)
	if h.Partition != "" {
		text += " in the partition of label " + h.Partition
	}
	queues, err := s.edit(t.point, s.protected).apply()
	setting, planned := plannedAs[h.Setting]
	if err == nil && h.Setting != scheduler.NoSetting {
		source := queues.Scheduler.Source(h.Setting, h.Queue, h.Partition, h.User)
		if source.Key != "" {
			text += fmt.Sprintf(" (%s is %s)", source.Key, source.Value)
		}
	}
	for _, k := range slices.SortedFunc(maps.Keys(s.bounds), compareKnobs) {
		if planned && k.setting == setting && (k.queue == h.Queue || k.queue == "") {
			return fmt.Sprintf("%s, which line %d of %s bounds", text, s.bounds[k].Line, s.in.Options.SLAs.Name)
		}
	}
	if h.Setting != scheduler.NoSetting && !planned {
		text += ", which the planner does not change"
	}
	return text
}

// plannedAs has the settings behind obstacles that the planner may change.
var plannedAs = map[scheduler.Setting]sla.Setting{
	scheduler.SettingMaximum: sla.Maximum, scheduler.SettingAMShare: sla.AMShare,
	scheduler.SettingUserLimitFactor: sla.UserLimitFactor, scheduler.SettingQueueRunningApps: sla.RunningApps,
	scheduler.SettingOrder: sla.FairOrdering, scheduler.SettingPreemption: sla.Preemption,
}

func (s *space) spellObstacle(h hold) string {
	short := s.base.Scheduler.Types[h.Dimension].Name
	if h.Dimension == 0 {
		short = "memory"
	}
	switch h.Code {
	case scheduler.QueueMaximum, scheduler.AncestorMaximum:
		return fmt.Sprintf("the maximum of %s on %s", h.Queue, short)
	case scheduler.UserLimit:
		return fmt.Sprintf("the user limit of %s in %s", h.User, h.Queue)
	case scheduler.QueueAMLimit, scheduler.UserAMLimit:
		return "the AM limit of " + h.Queue
	case scheduler.QueueRunningApps:
		return "the limit on running applications of " + h.Queue
	case scheduler.UserRunningApps:
		return "the limit on running applications of user " + h.User
	case tooManyApps:
		return "a place among the maximum-applications of " + h.Queue + ", and are refused"
	case scheduler.AppLimit:
		return "the limit on one application in " + h.Queue
	case scheduler.GuaranteeLent:
		return fmt.Sprintf("%s that %s has lent to other queues", short, h.Queue)
	case scheduler.ClusterFull:
		return "free " + short
	case scheduler.AppAhead:
		return fmt.Sprintf("%s that applications ahead of them in %s take", short, h.Queue)
	case scheduler.LabelDenied:
		return "any access of " + h.Queue + " to the nodes"
	case scheduler.TooLarge:
		return "a node with enough " + short + " for one container"
	case scheduler.NoHealthyNode:
		return "any node"
	case scheduler.Fragmented, scheduler.Reserved:
		return "a node with room for a whole container"
	case scheduler.BorrowingPace:
		return "the pace at which a queue may borrow"
	}
	return "what `clew why` calls " + string(h.Code)
}

// when spells the shortest stretch of the day that holds four in five of the misses, and their dates.
func when(misses []sla.Miss, zone *time.Location) string {
	var byHour [24]int
	days := map[string]bool{}
	for _, m := range misses {
		t := time.UnixMilli(m.SubmitMs).In(zone)
		byHour[t.Hour()]++
		days[t.Format(time.DateOnly)] = true
	}
	dates := slices.Sorted(maps.Keys(days))
	on := fmt.Sprintf("on %d days from %s to %s", len(dates), dates[0], dates[len(dates)-1])
	if len(dates) == 1 {
		on = "on " + dates[0]
	}
	for length := 1; length <= 12; length++ {
		for start := range byHour {
			var sum int
			for i := range length {
				sum += byHour[(start+i)%24]
			}
			if 5*sum >= 4*len(misses) {
				end := (start + length) % 24
				return fmt.Sprintf("mostly by what is submitted from %02d:00 to %02d:00, %s", start, end, on)
			}
		}
	}
	return "at all hours, " + on
}
