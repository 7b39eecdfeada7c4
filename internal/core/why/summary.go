package why

import (
	"cmp"
	"slices"

	"github.com/clew-project/clew/internal/core/calendar"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// Summary is all waiting work, by queue and cause, the longest wait first.
type Summary struct {
	Apps   int     `json:"apps"`
	Groups []Group `json:"groups"`
	// HeldUp has the RUNNING applications whose containers make no progress, oldest first. Apps does not count them.
	HeldUp []HeldUp `json:"heldUp"`
	// Reading is set if the cluster runs Hadoop's ResourceManager.
	Reading *Reading `json:"reading,omitempty"`
}

// Group is the applications of one queue that wait for the same reason.
type Group struct {
	Queue string         `json:"queue"`
	Class string         `json:"class"`
	Code  scheduler.Code `json:"code"`
	Apps  int            `json:"apps"`
	// Never counts those that can never run as configured.
	Never       int     `json:"never"`
	Pending     Amounts `json:"pending"`
	PendingText string  `json:"pendingText"`
	// App has waited longest, for WaitingMs, and Sentence is its reason.
	App       string `json:"app"`
	WaitingMs int64  `json:"waitingMs"`
	Sentence  string `json:"sentence"`

	app *cluster.AppReport
}

// HeldUp is one application that has a Stall. Code and Sentence are those of its first.
type HeldUp struct {
	Queue    string `json:"queue"`
	App      string `json:"app,omitempty"`
	Code     string `json:"code,omitempty"`
	Sentence string `json:"sentence,omitempty"`

	app *cluster.AppReport
}

func heldUp(c Cluster) []HeldUp {
	list := []HeldUp{}
	if ReadingOf(c) != nil { // Hadoop does not show what becomes of containers
		return list
	}
	// Looking up the node of every container in the cluster is dear, so the silent nodes say whom to look at.
	onSilent := map[ids.App]bool{}
	for _, n := range c.Nodes() {
		if n.Silent {
			for _, k := range c.NodeContainers(n.ID) {
				onSilent[k.App.ID] = true
			}
		}
	}
	for _, app := range c.RunningApps() {
		w := newWording(c, app)
		var silent []Stall
		if onSilent[app.Submission.ID] {
			silent = w.onSilentNodes()
		}
		r := &Report{app: app}
		r.explainFailures()
		r.explainStalls(w, silent)
		if len(r.Stalls) > 0 {
			first := r.Stalls[0]
			list = append(list, HeldUp{app.Queue, app.Submission.ID.String(), first.Code, first.Sentence, app})
		}
	}
	return list
}

// All summarises every application that waits or is held up.
func All(c Cluster) *Summary {
	type key struct {
		queue *scheduler.Queue
		code  scheduler.Code
	}
	type tally struct {
		Group
		pending resource.Vector
		longest *scheduler.App
		blocker *scheduler.Blocker
	}
	s, tallies := c.Scheduler(), map[key]*tally{}
	summary := &Summary{Groups: []Group{}, HeldUp: heldUp(c), Reading: ReadingOf(c)}
	for _, a := range s.Waiting() {
		b := s.FirstBlocker(a)
		if b == nil {
			continue
		}
		t := tallies[key{a.Queue(), b.Code}]
		if t == nil {
			t = &tally{Group: Group{Queue: a.Queue().Path(), Class: b.Code.Class().String(), Code: b.Code}}
			tallies[key{a.Queue(), b.Code}] = t
		}
		summary.Apps++
		t.Apps++
		if b.Never && s.WindowEasesAtMs(a, b) == calendar.Never {
			t.Never++
		}
		t.pending = t.pending.Add(a.Pending())
		waitingMs := c.NowMs() - a.WaitingSinceMs()
		if t.longest == nil || waitingMs > t.WaitingMs {
			t.longest, t.blocker, t.WaitingMs = a, b, waitingMs
		}
	}
	for _, t := range tallies {
		app, err := c.App(t.longest.Spec().ID)
		if err != nil {
			continue
		}
		w := newWording(c, app)
		t.app, t.App, t.Sentence = app, app.Submission.ID.String(), w.sentenceByTheHour(t.blocker)
		t.Pending, t.PendingText = w.amounts(t.pending), w.types.Format(t.pending)
		summary.Groups = append(summary.Groups, t.Group)
	}
	slices.SortFunc(summary.Groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(b.WaitingMs, a.WaitingMs), cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Code, b.Code))
	})
	return summary
}
