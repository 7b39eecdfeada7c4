package cluster

import "github.com/clew-project/clew/internal/core/scheduler"

// EventKind says what happened, and so which fields of an Event are set.
type EventKind uint8

// Events about an application set App, Queue and Report.
const (
	AppSubmitted EventKind = iota // accepted, and stored
	AppRecovered                  // taken over, still live, from an earlier ResourceManager
	AppChanged                    // moved, or given a new priority or lifetime
	AppEnded                      // its final state is stored; a rejected application has this event alone
	AppForgotten                  // no longer retained
	AttemptStarted
	MasterLaunched
	MasterRegistered
	AttemptEnded

	// Asked sets App, Queue and Ask: one row as the AM sent it.
	Asked

	// Events about a container set App, Queue and Container.
	ContainerGranted
	ContainerRecovered
	ContainerResized
	ContainerEnded // also sets Exit and Use, and Started if its node ever reported it

	// NodeChanged sets Node: it joined or left, has a new state, size or label, or became able or unable to lend.
	NodeChanged
	QueuesConfigured
	WindowsChanged   // a window or its lead time has begun or ended
	Preemption       // sets Preemption
	GuaranteeEpisode // sets Episode
	NodeTroubled     // sets Node, whose Trouble has changed
	// ContainerPromoted is an event about a container: an extra one has become a regular one.
	ContainerPromoted
)

// Event is one entry of the stream that history, metrics and audit feed on.
type Event struct {
	Kind    EventKind
	Started bool
	Evicted bool // with ContainerEnded: an extra container was ended to give lent memory back
	Exit    int32
	AtMs    int64
	RanMs   int64 // with Evicted: for how long it had run

	App       *Submission
	Queue     string
	Container Container
	Use       Use

	Report     *AppReport
	Ask        *scheduler.Request
	Node       *NodeReport
	Preemption *scheduler.PreemptionRecord
	Episode    *scheduler.Episode
}

func (c *Cluster) emit(e Event) {
	e.AtMs = c.nowMs
	c.out.Events = append(c.out.Events, e)
}

func (c *Cluster) emitApp(kind EventKind, a *app) {
	a.changed()
	c.emit(Event{Kind: kind, App: a.Submission, Queue: a.Queue, Report: a.currentReport()})
}

// emitContainer fills the event in place: this runs twice for every container.
func (c *Cluster) emitContainer(kind EventKind, k *container) *Event {
	c.out.Events = append(c.out.Events, Event{})
	e, a := &c.out.Events[len(c.out.Events)-1], k.attempt.app
	e.Kind, e.AtMs, e.App, e.Queue = kind, c.nowMs, a.Submission, a.Queue
	k.describe(&e.Container)
	return e
}

func (c *Cluster) emitEnd(k *container, was Phase, exit int32) {
	e := c.emitContainer(ContainerEnded, k)
	e.Exit, e.Started, e.Use = exit, was == Running, k.use
	if k.Extra || k.evicted {
		e.Evicted, e.RanMs = k.evicted, k.ranMs(c.nowMs)
	}
}

func (c *Cluster) emitNode(n *node) {
	n.report = nil
	c.emit(Event{Kind: NodeChanged, Node: n.currentReport()})
}
