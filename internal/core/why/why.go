// Package why says in words why an application waits, is held up or has failed, and what to change.
// Its functions read a view of the cluster, and so must run between batches.
package why

import (
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// Cluster is the part of a cluster.View that explanations are made from.
type Cluster interface {
	NowMs() int64
	Scheduler() scheduler.View
	Scheduled(ids.App) *scheduler.App
	App(ids.App) (*cluster.AppReport, error)
	RunningApps() []*cluster.AppReport
	Node(ids.Node) *cluster.NodeReport
	Summary() cluster.Summary
	Nodes() []*cluster.NodeReport
	Containers(ids.App) []cluster.Container
	NodeContainers(ids.Node) []cluster.OwnedContainer
	Unstarted(id ids.App, grantedByMs int64) (slow [cluster.Running + 1]cluster.SlowStarts, runningTasks int)
}

// Report answers why one application waits. Its class, code, sentence and suggestion are those of the first cause.
type Report struct {
	App   string `json:"app"`
	Name  string `json:"name"`
	User  string `json:"user"`
	Queue string `json:"queue"`
	State string `json:"state"`

	Waiting bool `json:"waiting"`
	// Never is set if any cause will stay for as long as the configuration and the nodes do.
	Never      bool           `json:"never"`
	Class      string         `json:"class,omitempty"`
	Code       scheduler.Code `json:"code,omitempty"`
	Sentence   string         `json:"sentence"`
	Suggestion string         `json:"suggestion,omitempty"`
	Deadlock   *Deadlock      `json:"deadlock,omitempty"`
	Causes     []Cause        `json:"causes"`

	// Failed is set if it has ended in failure. One that has not may have Failures all the same.
	Failed           bool      `json:"failed"`
	FailedContainers int       `json:"failedContainers,omitempty"`
	Failures         []Failure `json:"failures,omitempty"`
	Stalls           []Stall   `json:"stalls,omitempty"`
	// Notes are what else its user should know, and Missing what the answer lacks and why.
	Notes   []string `json:"notes,omitempty"`
	Missing []string `json:"missing,omitempty"`

	// WaitingMs is the length of the wait under way. WaitedMs is the application's whole waiting time, by class.
	WaitingMs int64            `json:"waitingMs"`
	WaitedMs  map[string]int64 `json:"waitedMs"`
	// Reading is set if the cluster runs Hadoop's ResourceManager.
	Reading *Reading `json:"reading,omitempty"`
	Lending *Lending `json:"lending,omitempty"`

	app *cluster.AppReport
	// largestMB is the largest container that its queue grants, or zero if that is not known.
	largestMB int64
}

// Deadlock reports that masters hold all the room that their own work needs.
type Deadlock struct {
	// Certain is false if the masters might just be idle, and not launchers that wait for their jobs.
	Certain  bool   `json:"certain"`
	Sentence string `json:"sentence"`
}

// Cause is one thing that holds an application back.
type Cause struct {
	Class    string         `json:"class"`
	Code     scheduler.Code `json:"code"`
	Sentence string         `json:"sentence"`
	Never    bool           `json:"never"`

	// Queue, Partition and User say whose limit it is. The amounts are by resource type, memory in MB.
	Queue     string  `json:"queue,omitempty"`
	Partition string  `json:"partition,omitempty"`
	User      string  `json:"user,omitempty"`
	Need      Amounts `json:"need,omitempty"`
	Used      Amounts `json:"used,omitempty"`
	Limit     Amounts `json:"limit,omitempty"`

	Setting    *scheduler.Source `json:"setting,omitempty"`
	Suggestion string            `json:"suggestion,omitempty"`
	// Changes, made together, remove this cause.
	Changes []Change `json:"changes,omitempty"`
	Holders []Holder `json:"holders,omitempty"`
	// Nodes counts the nodes by why they do not take the container.
	Nodes  []NodeCount `json:"nodes,omitempty"`
	Master *Master     `json:"master,omitempty"`
	// Window is set if the hour has a part in it.
	Window *WindowEffect `json:"window,omitempty"`
}

// Amounts holds an amount for each resource type that has one.
type Amounts map[string]int64

// Change is a new value for a setting.
type Change struct {
	scheduler.Source
	To string `json:"to"`
	// ToForAll, if set, is the larger value that leaves room for all that the application asks.
	ToForAll string `json:"toForAll,omitempty"`
}

// Holder is an application that holds what is short.
type Holder struct {
	App   string  `json:"app"`
	Name  string  `json:"name"`
	User  string  `json:"user"`
	Queue string  `json:"queue"`
	Holds Amounts `json:"holds"`
	// Text is Holds for people.
	Text string `json:"text"`

	app *cluster.AppReport
}

// NodeCount is the number of nodes that a cause applies to.
type NodeCount struct {
	Cause string `json:"cause"`
	Text  string `json:"text"`
	Count int    `json:"count"`
}

// Master describes an ApplicationMaster that is starting.
type Master struct {
	Attempt     int32  `json:"attempt"`
	Node        string `json:"node"`
	Container   string `json:"container"`
	LastFailure string `json:"lastFailure,omitempty"`
}

// App explains one application. One that has ended still has its waiting times.
func App(c Cluster, id ids.App) (*Report, error) {
	app, err := c.App(id)
	if err != nil {
		return nil, err
	}
	w := newWording(c, app)
	r := &Report{
		App: id.String(), Name: app.Submission.Name, User: app.Submission.User, Queue: app.Queue,
		State: string(app.State), Causes: []Cause{}, WaitedMs: map[string]int64{}, app: app,
	}
	r.Reading = ReadingOf(c)
	times := app.Waits
	if w.scheduled != nil {
		times = c.Scheduler().Waits(w.scheduled)
		r.explain(w, c.Scheduler().Explain(w.scheduled))
	}
	for class := scheduler.Admission; class < scheduler.ClassCount; class++ {
		r.WaitedMs[class.String()] = times[class]
	}
	if !r.Waiting {
		r.Sentence = w.notWaiting(times)
	}
	r.Notes, r.largestMB = w.notes(), w.largestMB()
	r.explainLending(w)
	r.explainFailures()
	r.explainStalls(w, w.onSilentNodes())
	return r, nil
}

func (r *Report) explain(w *wording, e scheduler.Explanation) {
	if len(e.Causes) == 0 {
		return
	}
	for i := range e.Causes {
		r.Causes = append(r.Causes, w.cause(&e.Causes[i]))
		r.Never = r.Never || r.Causes[i].Never
	}
	first := r.Causes[0]
	r.Waiting, r.WaitingMs = true, w.cluster.NowMs()-e.SinceMs
	r.Class, r.Code, r.Sentence, r.Suggestion = first.Class, first.Code, first.Sentence, first.Suggestion
	if e.Deadlock != scheduler.NoDeadlock {
		r.Deadlock = &Deadlock{e.Deadlock == scheduler.MastersWait, deadlockSentence(e.Deadlock)}
	}
}

func (w *wording) cause(from *scheduler.Cause) Cause {
	b := &from.Blocker
	cause := Cause{
		Class: b.Code.Class().String(), Code: b.Code, Sentence: w.sentence(b), Never: b.Never,
		Queue: b.Queue, Partition: b.Partition, User: b.User,
		Need: w.amounts(b.Need), Used: w.amounts(b.Used), Limit: w.amounts(b.Limit),
		Suggestion: w.suggestion(from), Nodes: nodeCounts(from.Nodes),
	}
	if from.Source.Key != "" {
		cause.Setting = &from.Source
	}
	for _, fix := range from.Fixes {
		cause.Changes = append(cause.Changes, Change{fix.Source, fix.Value, fix.ValueForAll})
	}
	for _, h := range from.Holders {
		app, err := w.cluster.App(h.App)
		if err != nil {
			continue
		}
		cause.Holders = append(cause.Holders, Holder{
			App: h.App.String(), Name: app.Submission.Name, User: h.User, Queue: h.Queue,
			Holds: w.amounts(h.Holds), Text: w.types.Format(h.Holds), app: app,
		})
	}
	if b.Code.Class() == scheduler.Starting {
		cause.Master = w.master()
	}
	w.addWindow(&cause, from)
	return cause
}

func (w *wording) amounts(v resource.Vector) Amounts {
	amounts := Amounts{}
	for d, typ := range w.types {
		if v[d] != 0 && v[d] < resource.NoLimit {
			amounts[typ.Name] = v[d]
		}
	}
	return amounts
}

func nodeCounts(census *scheduler.NodeCensus) []NodeCount {
	if census == nil {
		return nil
	}
	var counts []NodeCount
	for _, c := range []NodeCount{
		{"other-partition", "in another partition", census.OtherPartition},
		{"closed", "silent, draining or suspended", census.Closed},
		{"too-small", "smaller than the container", census.TooSmall},
		{"blacklisted", "blacklisted by the application", census.Blacklisted},
		{"not-asked", "not where it asks to run", census.NotAsked},
		{"reserved", "held for another container", census.Reserved},
		{"full", "without enough free room", census.Full},
		{"fitting", "with room for it", census.Fitting},
	} {
		if c.Count > 0 {
			counts = append(counts, c)
		}
	}
	return counts
}

// Sentence returns the main reason why an application waits, for its diagnostics, or "" if it does not wait.
// It is cheap enough to call for every application of a list.
func Sentence(c Cluster, id ids.App) string {
	a := c.Scheduled(id)
	if a == nil || a.Class() == scheduler.NotWaiting {
		return ""
	}
	b := c.Scheduler().FirstBlocker(a)
	app, err := c.App(id)
	if b == nil || err != nil {
		return ""
	}
	w := newWording(c, app)
	w.brief = true
	return w.sentenceByTheHour(b)
}

// Explain is Sentence in the form that cluster.Config takes.
func Explain(v cluster.View, id ids.App) string { return Sentence(v, id) }
