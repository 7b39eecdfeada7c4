package replay

import (
	"maps"
	"slices"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/base/stats"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/whatif/report"
)

// maxUsers is how many users each of the two lists names.
const maxUsers = 10

// Users compares how each user fares under two setups. Its Add is for Options.Job.
type Users map[string]*[2]userTimes

type userTimes struct {
	failed            int64
	start, completion stats.Distribution
}

// Add counts an application under the first or the second setup.
func (u Users) Add(setup int, j *sla.Job) {
	if u[j.User] == nil {
		u[j.User] = new([2]userTimes)
	}
	times := &u[j.User][setup]
	if j.Never {
		times.failed++
		return
	}
	times.start.Add(j.StartDelayMs)
	times.completion.Add(j.CompletionMs)
}

// asQueue has a user's figures judged by the rule for a queue's.
func (t *userTimes) asQueue(name string) *Queue {
	return &Queue{
		Queue: name, Apps: t.failed + t.completion.Count(), Failed: t.failed,
		StartDelay: t.start.Summary(), Completion: t.completion.Summary(),
	}
}

// AddTo adds the users who gain, and those who pay, the most affected first.
func (u Users) AddTo(d *report.Document) {
	u.addOutcomes(d.Add("Users who gain"), better, "cut by 5%.")
	u.addOutcomes(d.Add("Users who pay"), worse, "grow by 5%.")
}

func (u Users) addOutcomes(s *report.Section, way trend, none string) {
	var all []outcome
	for _, name := range slices.Sorted(maps.Keys(u)) {
		o := outcomeOf(u[name][0].asQueue(name), u[name][1].asQueue(name), way)
		if len(o.clauses) > 0 {
			all = append(all, o)
		}
	}
	sortLargestFirst(all, func(o outcome) float64 { return o.weight })
	for _, o := range all[:min(len(all), maxUsers)] {
		s.Item("%s", o)
	}
	if len(all) == 0 {
		s.Item("No user: none has their P95 start delay or completion time %s", none)
	} else if len(all) > maxUsers {
		s.Item("And so on for %s more.", human.Grouped(int64(len(all)-maxUsers)))
	}
}
