package scheduler

import (
	"cmp"
	"slices"

	"github.com/clew-project/clew/internal/core/resource"
)

// copiedPerTurn is how many containers a Copier takes in one turn: about a millisecond's worth.
const copiedPerTurn = 3000

// Copier copies a scheduler of any size in short turns, between which the scheduler goes on.
//
// Containers are nearly all of a large state, and those of one node seldom change. So it takes them node by node,
// and takes a node again if it has changed since. The turn that finds few left to take also takes everything else.
// The copy is therefore the state at that one moment, but for a container's measured use, which is from the turn
// that took it.
//
// It leaves out two things that Export has: the agenda, and the hosts and racks that an ask merely prefers, of which
// there can be millions. The copy's grants can differ from the original's by a locality delay.
type Copier struct {
	// perTurn, in tests, stands for copiedPerTurn.
	perTurn int
	turns   int
	copies  map[*Node]*nodeCopy

	// The last turn sets these. The pointers only tell things apart, and are not followed afterwards.
	state *State
	nodes []*nodeCopy
	apps  []*App
	// named has the containers that other records name by position, and that position.
	named map[*Container]int32
}

// nodeVersion changes whenever a node's regular containers do: a grant moves its turn, a release alone lowers the count,
// and a resize changes the sum.
type nodeVersion struct {
	turn      int64
	count     int
	allocated resource.Vector
}

type nodeCopy struct {
	version    nodeVersion
	containers []copiedContainer
	// originals go with containers. They only tell things apart.
	originals []*Container
}

// isCurrent looks at each container of a node that lends, since an extra one moves neither its turn nor its sum.
func (c *nodeCopy) isCurrent(n *Node) bool {
	return c != nil && c.version == n.version() && (n.loans == nil || slices.Equal(c.originals, n.containers))
}

type copiedContainer struct {
	ExportedContainer
	original *Container
	app      *App
}

func (n *Node) version() nodeVersion { return nodeVersion{n.turn, len(n.containers), n.Allocated()} }

// Turn copies some more between two batches, and reports whether the copy is complete.
func (c *Copier) Turn(v View) (done bool) {
	if c.copies == nil {
		c.copies = make(map[*Node]*nodeCopy, len(v.s.nodes))
	}
	c.turns++
	var outdated []*Node
	left := 0
	for _, n := range v.s.nodes {
		if !c.copies[n].isCurrent(n) {
			outdated = append(outdated, n)
			left += len(n.containers)
		}
	}
	// The last turn may take more the later it comes. That ends a copy even if nodes change as fast as they are taken.
	perTurn := cmp.Or(c.perTurn, copiedPerTurn)
	isLast := left <= (c.turns+1)*perTurn/40
	copied := 0
	for _, n := range outdated {
		if copied >= perTurn && !isLast {
			break
		}
		c.copies[n] = n.copyContainers()
		copied += len(n.containers)
	}
	if isLast {
		c.finish(v.s)
	}
	return isLast
}

func (n *Node) copyContainers() *nodeCopy {
	list := make([]copiedContainer, len(n.containers))
	for i, k := range n.containers {
		list[i] = copiedContainer{k.export(), k, k.App}
	}
	return &nodeCopy{n.version(), list, slices.Clone(n.containers)}
}

func (c *Copier) finish(s *Scheduler) {
	c.named = map[*Container]int32{}
	c.state = s.exportOutline(func(k *ask) ExportedAsk {
		if k.grows != nil {
			c.named[k.grows] = k.grows.inApp
		}
		if k.strict {
			return k.export()
		}
		return k.exportTotal()
	})
	c.apps = s.allApps()
	for _, a := range c.apps {
		for _, victim := range a.marked {
			c.named[victim] = victim.inApp
		}
	}
	c.nodes = make([]*nodeCopy, len(s.nodes))
	for i, n := range s.nodes {
		c.nodes[i] = c.copies[n]
	}
	c.copies = nil
}

// State puts the copy together, once Turn has completed it. It does not touch the scheduler, and so can run on any
// goroutine. It can be called once.
func (c *Copier) State() *State {
	byApp := make(map[*App][]*copiedContainer, len(c.apps))
	for i, n := range c.nodes {
		unlisted := &c.state.Nodes[i].Unlisted
		for j := range n.containers {
			k := &n.containers[j]
			byApp[k.app] = append(byApp[k.app], k)
			if !k.Extra {
				*unlisted = unlisted.Sub(k.Size)
			}
		}
	}
	for i, a := range c.apps {
		c.state.Apps[i].Containers = c.arrange(byApp[a])
	}
	return c.state
}

// arrange puts the named containers of one application at their positions, and the others around them.
func (c *Copier) arrange(containers []*copiedContainer) []ExportedContainer {
	list := make([]ExportedContainer, len(containers))
	taken := make([]bool, len(containers))
	var others []*copiedContainer
	for _, k := range containers {
		position, isNamed := c.named[k.original]
		if isNamed {
			list[position], taken[position] = k.ExportedContainer, true
		} else {
			others = append(others, k)
		}
	}
	for i := range list {
		if !taken[i] {
			list[i], others = others[0].ExportedContainer, others[1:]
		}
	}
	return list
}

// DropUnlisted has a node hold its containers and nothing else. It is for an imported state that was built from
// totals, and is then run forward: what was Unlisted would otherwise stay for ever.
func (s *Scheduler) DropUnlisted(n *Node) {
	n.free = n.spec.Total.Sub(n.Held())
	for _, c := range n.containers {
		if !c.Extra {
			c.shape.addTo(&n.free, -1)
		}
	}
	s.placer.noteFreed(n)
	s.changed()
}
