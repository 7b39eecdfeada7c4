package why

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
)

// Reported is the code of a failure that no container shows: the application, or the ResourceManager, said so.
const Reported cluster.FailureCode = "reported"

// Failure is one distinct way in which an application's containers have failed.
type Failure struct {
	Code     cluster.FailureCode `json:"code"`
	Count    int                 `json:"count"`
	Sentence string              `json:"sentence"`
	// Gathered is set if most of them were on one node, though the application ran on others too.
	Gathered string   `json:"gathered,omitempty"`
	Example  *Example `json:"example,omitempty"`
	Lines    []string `json:"lines,omitempty"`
	Advice   string   `json:"advice,omitempty"`
	// Settings are the job's own. Set together, they are the advice.
	Settings []JobSetting `json:"settings,omitempty"`

	group cluster.FailureGroup
}

// Example is one container of a Failure or a Stall.
type Example struct {
	Container ids.Container `json:"container"`
	// Task is what the application calls it, if that is known.
	Task string `json:"task,omitempty"`
	Node string `json:"node,omitempty"`
	Exit *int32 `json:"exit,omitempty"`
	// Link is its logs' page, as a path on the ResourceManager's web port. One that never ran has none.
	Link string `json:"link,omitempty"`
}

// JobSetting is a property or an option of the job, with the value to try.
type JobSetting struct {
	Key string `json:"key"`
	To  string `json:"to"`
	// Option is set if the value is a list of JVM options. To then replaces only the one that starts with Option.
	Option string `json:"option,omitempty"`
}

// HasFailed reports whether an application has ended in failure, by its own word or the ResourceManager's.
func HasFailed(app *cluster.AppReport) bool {
	return app.State == cluster.AppFailed || app.State.Final() && app.FinalStatus == cluster.StatusFailed
}

func (r *Report) explainFailures() {
	r.Failed, r.FailedContainers = HasFailed(r.app), r.app.Ends.Failed
	unlisted := r.FailedContainers
	for _, group := range r.app.Ends.Groups {
		r.Failures = append(r.Failures, r.failure(group, ""))
		unlisted -= group.Count
	}
	if unlisted > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("%d of the %d containers that failed did so in further "+
			"ways, which are only counted; clew app lists the latest.", unlisted, r.FailedContainers))
	}
	r.addOwnVerdict()
	r.sumUpFailures()
}

// addOwnVerdict covers a job that failed while its containers did not, as Spark's does when a task throws.
func (r *Report) addOwnVerdict() {
	if !r.Failed {
		return
	}
	fault := cluster.FaultIn(r.app.Diagnostics)
	shown := func(f Failure) bool { return f.Code == fault || !isBlameless(f.Code) && fault == cluster.FaultExit }
	if slices.ContainsFunc(r.Failures, shown) || r.app.State == cluster.AppFailed && len(r.Failures) > 0 {
		return
	}
	f := Failure{Code: Reported, Count: 1, Sentence: "The application reported its own failure."}
	f.Lines = splitLines(cluster.TellingLines(fault, r.app.Diagnostics))
	if r.app.State == cluster.AppFailed {
		f.Sentence = "The ResourceManager failed it."
	}
	t := r.app.Attempt()
	switch {
	case t == nil || t.ContainerSeq == 0:
	case r.Reading != nil: // there is no page of logs to link to
		f.Advice = "Read its master's log with: yarn logs -am -1 -applicationId " + r.App
	default:
		id, _ := t.MasterID()
		f.Example = &Example{Container: id, Task: MasterTask, Node: t.Node.String(), Link: logsLink(id)}
		f.Advice = "Read its master's log with: clew logs " + r.App
	}
	if fault != cluster.FaultExit {
		f.Code = fault
		f.Sentence = "The application reported that its code " + faultClauses[fault] + "."
		f.Advice, f.Settings = culprit{app: r.app, fault: fault, lines: r.app.Diagnostics}.advice()
	}
	r.Failures = append(r.Failures, f)
}

// isBlameless reports whether frameworks run such a container again without counting it against the job.
func isBlameless(fault cluster.FailureCode) bool {
	return fault == cluster.FaultPreempted || fault == cluster.FaultEvicted || fault == cluster.FaultNodeLost
}

func (r *Report) failure(g cluster.FailureGroup, task string) Failure {
	k := g.Example
	id := k.ID(r.app.Submission.ID)
	c := culprit{app: r.app, fault: k.Fault, container: k, task: task, lines: g.Lines, largestMB: r.largestMB}
	f := Failure{Code: k.Fault, Count: g.Count, Lines: splitLines(g.Lines), Gathered: gathered(r.app, &g), group: g}
	f.Example = &Example{Container: id, Task: task}
	if k.Node != (ids.Node{}) {
		f.Example.Node = k.Node.String()
	}
	if k.Exit != unknownExit {
		f.Example.Exit = &k.Exit
	}
	if k.Fault != cluster.FaultRefused && k.Fault != cluster.FaultNeverStarted && k.Fault != cluster.FaultLocalization {
		f.Example.Link = logsLink(id)
	}
	subject := human.Plural(g.Count, "container")
	if k.AM {
		subject, f.Example.Task = human.Plural(g.Count, MasterTask), MasterTask
	}
	f.Sentence = subject + " " + c.clause() + "."
	f.Advice, f.Settings = c.advice()
	return f
}

func logsLink(id ids.Container) string {
	return fmt.Sprintf("/#/apps/%s/logs?container=%s", id.Attempt.App, id)
}

func splitLines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

const (
	// leastGathered is the fewest failures on one node that are worth a word.
	leastGathered = 3
	// mostChance is how often an application's failures may put a node under suspicion by chance alone.
	mostChance = 0.05
)

// chanceOfGathering bounds the chance that some one of the nodes gets at least most of count failures, if they fall at
// random. With most at 80% of count or more, each term of the binomial tail is at most a quarter of the one before.
func chanceOfGathering(most, count, nodes int) float64 {
	logFactorial := func(n int) float64 {
		value, _ := math.Lgamma(float64(n + 1))
		return value
	}
	share := 1 / float64(nodes)
	logWays := logFactorial(count) - logFactorial(most) - logFactorial(count-most)
	first := math.Exp(logWays + float64(most)*math.Log(share) + float64(count-most)*math.Log(1-share))
	return float64(nodes) * first * 4 / 3
}

func gathered(app *cluster.AppReport, g *cluster.FailureGroup) string {
	if len(g.Nodes) == 0 || g.Example.Fault == cluster.FaultPreempted || g.Example.Fault == cluster.FaultEvicted {
		return ""
	}
	worst := slices.MaxFunc(g.Nodes, func(a, b cluster.NodeFailures) int { return cmp.Compare(a.Count, b.Count) })
	ranElsewhere := slices.ContainsFunc(app.RanOn, func(n ids.Node) bool { return n != worst.Node })
	if worst.Count < leastGathered || 5*worst.Count < 4*g.Count || !ranElsewhere {
		return ""
	}
	kinds := max(len(app.Ends.Groups), 1)
	if chanceOfGathering(worst.Count, g.Count, max(len(app.RanOn), 2))*float64(kinds) > mostChance {
		return ""
	}
	return fmt.Sprintf("%d of the %d were on %s, though the application ran on other nodes too: suspect that node.",
		worst.Count, g.Count, worst.Node)
}

// isMasterExit reports whether all that is known is that a master gave up, which is more often an effect than a cause.
func (f *Failure) isMasterExit() bool { return f.Code == cluster.FaultExit && f.group.Example.AM }

// endedIt reports whether the ResourceManager failed the application because its last master failed in this way.
func (r *Report) endedIt(f *Failure) bool {
	if r.app.State != cluster.AppFailed || !f.group.Example.AM {
		return false
	}
	for _, k := range slices.Backward(r.app.Ends.LastFailed) {
		if k.AM {
			return k.Fault == f.Code
		}
	}
	return false
}

// sumUpFailures puts first what ended the job, then what it can be blamed for, the most frequent leading.
// It also words a failed one's answer.
func (r *Report) sumUpFailures() {
	rank := func(f Failure) int {
		switch {
		case f.isMasterExit():
			return 2
		case r.endedIt(&f):
			return 0
		case isBlameless(f.Code):
			return 3
		}
		return 1
	}
	slices.SortStableFunc(r.Failures, func(a, b Failure) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(b.Count, a.Count))
	})
	if !r.Failed || len(r.Failures) == 0 {
		return
	}
	first, others := &r.Failures[0], 0
	for i := 1; i < len(r.Failures); i++ {
		if r.Failures[i].isMasterExit() && !first.group.Example.AM {
			r.Failures[i].Advice = "A master gives up when its tasks fail: mend the first cause, then run it again."
		} else {
			others++
		}
	}
	r.Sentence, r.Suggestion = "It failed. "+first.Sentence, first.Advice
	if others > 0 {
		r.Sentence += " " + human.Plural(others, "other cause") + " below."
	}
}
