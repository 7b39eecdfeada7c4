package cluster

import (
	"maps"
	"math"
	"strings"
)

// census counts the applications and nodes as they change, so that a summary costs the same on any cluster.
type census struct {
	apps  map[standing]int
	nodes map[NodeState]int
	// usedMB and usedMilliCores sum the nodes' containerUse. They are whole numbers so that no error builds up.
	usedMB, usedMilliCores int64
}

// standing is what an application is counted under.
type standing struct {
	kind  string // its type in lower case, or AnyType
	state AppState
	// starting marks one that is ACCEPTED and has a container.
	starting bool
}

// AnyType stands for every type of application.
const AnyType = "*"

func newCensus() census { return census{apps: map[standing]int{}, nodes: map[NodeState]int{}} }

func normalType(kind string) string { return strings.ToLower(strings.TrimSpace(kind)) }

// tally keeps no zeros: types are users' text, and must not pile up.
func tally[K comparable](counts map[K]int, key K, n int) {
	counts[key] += n
	if counts[key] == 0 {
		delete(counts, key)
	}
}

func (s *census) addApp(a standing, n int) {
	tally(s.apps, a, n)
	if a.kind != AnyType {
		a.kind = AnyType
		tally(s.apps, a, n)
	}
}

func (s *census) addUse(use Utilization, n int64) {
	s.usedMB += n * int64(use.MemoryMB)
	s.usedMilliCores += n * int64(math.Round(1000*float64(use.CPU)))
}

// enrol starts to count an application, and strike stops.
func (s *census) enrol(a *app) {
	a.census, a.counted = s, a.standingAs(normalType(a.Submission.Type))
	s.addApp(a.counted, 1)
}

func (s *census) strike(a *app) {
	if a.census != nil {
		s.addApp(a.counted, -1)
		a.census = nil
	}
}

func (a *app) standingAs(kind string) standing {
	return standing{kind, a.state, a.state == AppAccepted && !a.held.IsZero()}
}

func (a *app) setState(state AppState) {
	a.state = state
	a.recount()
}

// recount follows a change of the state, or of whether the application holds anything.
func (a *app) recount() {
	now := a.standingAs(a.counted.kind)
	if a.census != nil && now != a.counted {
		a.census.addApp(a.counted, -1)
		a.census.addApp(now, 1)
		a.counted = now
	}
}

// recountNode gives a node a state. One that is new or forgotten has none.
func (c *Cluster) recountNode(n *node, state NodeState) {
	if n.state != "" {
		tally(c.census.nodes, n.state, -1)
	}
	if state != "" {
		tally(c.census.nodes, state, 1)
	}
	n.state, n.active = state, state.Active()
}

func (c *Cluster) setNodeUse(n *node, containers, whole Utilization) {
	c.census.addUse(n.containerUse, -1)
	c.census.addUse(containers, 1)
	n.containerUse, n.nodeUse = containers, whole
}

// CountApps counts the applications, live or retained, of a type and in a state. Letter case does not matter.
func (c *Cluster) CountApps(kind string, state AppState) int {
	kind = normalType(kind)
	return c.census.apps[standing{kind, state, false}] + c.census.apps[standing{kind, state, true}]
}

// Summary counts what the cluster holds.
type Summary struct {
	AppTotals
	// Accepted and Running count the applications now in those states. Starting are the accepted that have a container.
	Accepted, Starting, Running int
	Containers                  int
	Nodes                       map[NodeState]int
	// Suspended counts the running nodes that get no containers because they fail launches.
	Suspended int
}

// Summary looks at no application, and at no node that is in good order.
func (c *Cluster) Summary() Summary {
	s := Summary{
		AppTotals: c.totals,
		Accepted:  c.CountApps(AnyType, AppAccepted),
		Starting:  c.census.apps[standing{AnyType, AppAccepted, true}],
		Running:   c.CountApps(AnyType, AppRunning),
		Nodes:     maps.Clone(c.census.nodes),
	}
	queues := c.sched.View()
	held, _ := queues.QueueUsage(queues.Queue("root"))
	s.Containers = int(held.AllocatedContainers + held.ExtraContainers)
	for _, n := range c.suspects {
		if n.suspicion.Suspended && n.strangers == 0 {
			s.Suspended++
		}
	}
	for n := range c.strangers {
		if n.strangers > 0 {
			s.Suspended++
		}
	}
	return s
}
