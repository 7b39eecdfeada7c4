package trace

import (
	"maps"
	"slices"
)

// Roster follows a cluster's nodes, and tells what changes. The zero Roster has none.
type Roster struct{ nodes map[string]*Node }

// Update takes word of some nodes or, if complete, of all that there are, and returns a record for each change.
func (r *Roster) Update(atMs int64, nodes []*Node, complete bool) (changes []Record) {
	if r.nodes == nil {
		r.nodes = map[string]*Node{}
	}
	if complete {
		missing := maps.Clone(r.nodes)
		for _, n := range nodes {
			delete(missing, n.ID)
		}
		for _, id := range slices.Sorted(maps.Keys(missing)) {
			nodes = append(slices.Clip(nodes), &Node{ID: id})
		}
	}
	for _, n := range nodes {
		switch known := r.nodes[n.ID]; {
		case known == nil && len(n.Size) == 0, known != nil && known.same(n):
			continue
		case len(n.Size) == 0:
			delete(r.nodes, n.ID)
		default:
			r.nodes[n.ID] = n
		}
		change := *n
		change.AtMs = atMs
		changes = append(changes, Record{Node: &change})
	}
	return changes
}

// Nodes returns those that are present, by id.
func (r *Roster) Nodes() (nodes []*Node) {
	for _, id := range slices.Sorted(maps.Keys(r.nodes)) {
		nodes = append(nodes, r.nodes[id])
	}
	return nodes
}

func (n *Node) same(m *Node) bool {
	return n.Rack == m.Rack && n.Label == m.Label && n.Shared == m.Shared && n.Machine == m.Machine &&
		maps.Equal(n.Size, m.Size)
}
