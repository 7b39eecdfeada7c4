package review

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/queues/queueconf"
)

// brief is a figure that depends on the size of the cluster, for a sentence.
type brief struct {
	text  string
	share float64
	// setting, if not empty, is the value of the key that makes the figure out of the queue's guarantee.
	setting string
}

// briefOf spells an amount as its share of a partition's memory.
func (m model) briefOf(v resource.Vector, partition, setting string) brief {
	totalMB := m.QueueInfo(m.Queue("root"), partition).Guarantee[resource.Memory]
	mb := float64(min(v[resource.Memory], totalMB))
	share := mb / float64(max(totalMB, 1))
	return brief{fmt.Sprintf("%s (%s)", human.Percent(share), human.Memory(mb)), share, setting}
}

// sizeOfChange is the share of a partition by which a figure moves. Any other change ranks as a twentieth.
func sizeOfChange(was, is brief) float64 { return cmp.Or(math.Abs(is.share-was.share), 0.05) }

// Summarize says in sentences how one configuration differs from another on the given nodes: first the scheduler and
// the cluster, and then one sentence for each queue, the largest change first. Unlike Diff, it leaves out what only
// follows from another change, except for a user limit that falls.
func Summarize(old, next *queueconf.Result, nodes []NodeGroup) (sentences []string) {
	before, after := figuresOf(old, nodes), figuresOf(next, nodes)
	sameScheduler := old.Scheduler.Policy == next.Scheduler.Policy
	if !sameScheduler {
		sentences = append(sentences, fmt.Sprintf("The %s scheduler takes the place of the %s scheduler.",
			next.Scheduler.Policy, old.Scheduler.Policy))
	}
	if preemptionState(old.Scheduler) != preemptionState(next.Scheduler) {
		sentences = append(sentences, preemptionSentence(next.Scheduler))
	}
	var queues []string
	clauses, sizes := map[string][]string{}, map[string]float64{"": math.Inf(1)}
	for _, c := range diff(before, after) {
		id := figureID{c.Queue, c.Figure}
		if id == (figureID{"", "scheduler"}) || id == (figureID{"", "preemption"}) || !sameScheduler && !id.isMain() {
			continue
		}
		ofPreemption := strings.Contains(c.Figure, "preemption") || strings.Contains(c.Figure, "kill")
		if c.Queue == "" && c.Old == "" && ofPreemption {
			continue // the details of preemption that has just been turned on
		}
		if text := clause(c, before.briefs[id], after.briefs[id]); text != "" {
			if clauses[c.Queue] == nil {
				queues = append(queues, c.Queue)
			}
			clauses[c.Queue] = append(clauses[c.Queue], text)
			sizes[c.Queue] = max(sizes[c.Queue], sizeOfChange(before.briefs[id], after.briefs[id]))
		}
	}
	slices.SortStableFunc(queues, func(a, b string) int { return cmp.Compare(sizes[b], sizes[a]) })
	for _, queue := range queues {
		subject := choose(queue == "", "For the whole cluster", "For "+queue)
		sentences = append(sentences, subject+", "+human.List(clauses[queue])+".")
	}
	return sentences
}

func preemptionState(c *scheduler.Config) string {
	return choose(c.Preemption.Enabled, choose(c.Preemption.ObserveOnly, "observe only", "on"), "off")
}

func preemptionSentence(c *scheduler.Config) string {
	switch preemptionState(c) {
	case "on":
		return fmt.Sprintf("Preemption is turned on: a queue that is short of its share has other queues' containers "+
			"killed, %s after a warning, and their work is done again.", human.Duration(c.Preemption.WaitBeforeKillMs))
	case "off":
		return "Preemption is turned off: a queue that is short of its share waits for containers to end."
	}
	return "Preemption only observes: it notes what it would kill, and kills nothing."
}

// clause spells one change, or nothing if it only follows from another.
func clause(c Change, was, is brief) string {
	if was.text != is.text {
		c.Old, c.New = was.text, is.text
	}
	isSetting := was.setting != "" || is.setting != ""
	// A user limit caps what a queue can borrow, so its fall is a price beyond that of the guarantee.
	lowersUserLimit := strings.HasPrefix(c.Figure, loneUserLimit) && is.share < was.share && was.text != is.text
	switch {
	case isSetting && !lowersUserLimit && (was.setting == is.setting || was.text != "" && was.text == is.text):
		return ""
	case c.Figure == "queue" && c.Old == "":
		return "the queue is new"
	case c.Figure == "queue" && c.New == "":
		return "the queue is removed"
	case c.Figure == "can be preempted" && c.Old != "" && c.New != "":
		return choose(c.New == "true", "containers can now be preempted", "containers can no longer be preempted")
	case c.New == "" && isWindowFigure(c.Figure):
		return c.Figure + " is removed"
	case c.New == "":
		return choose(strings.HasPrefix(c.Figure, "placement rule"), c.Figure+" is removed", "")
	case c.Old == "":
		return fmt.Sprintf("%s is %s", subjectOf(c.Figure), c.New)
	}
	return fmt.Sprintf("%s goes from %s to %s", subjectOf(c.Figure), c.Old, c.New)
}

// subjectOf turns the name of a figure, which heads a row of a table, into the subject of a clause.
func subjectOf(figure string) string {
	for _, r := range [][2]string{
		{"applications", "the most applications"},
		{"running applications", "the limit on running applications"},
		{"preempts for", "the wait before it preempts for"},
		{"may ", "who may "},
		{"can be", "whether it can be"},
		{"rules override", "whether rules override"},
		{"placement rule", "placement rule"},
		{"window ", "window "},
	} {
		if rest, ok := strings.CutPrefix(figure, r[0]); ok {
			return r[1] + strings.TrimSuffix(rest, " after")
		}
	}
	return "the " + figure
}
