package cluster

import (
	"cmp"
	"slices"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
)

// departureKeptMs is the age at which a restart forgets a decommissioned node, since most never return.
const departureKeptMs = 30 * 24 * 60 * 60 * 1000

// Departure is a node that was decommissioned. It is stored under its fields' names.
type Departure struct {
	ID       ids.Node
	HTTPPort int32
	Rack     string
	Version  string
	// Total has only memory and vcores, whose places no change of the resource types moves.
	Total         resource.Vector
	HeardMs, AtMs int64
}

// saveDeparture stores that a node has left. Only a decommission is an operator's decision, which a restart must keep.
func (c *Cluster) saveDeparture(n *node) {
	change := NodeChange{NodeRecord: NodeRecord{ID: n.info.ID}, Gone: true}
	if n.state == NodeDecommissioned {
		change.Departure = &Departure{
			ID: n.info.ID, HTTPPort: n.info.HTTPPort, Rack: n.info.Rack, Version: n.info.Version,
			Total: resource.New(n.total[resource.Memory], n.total[resource.VCores]), HeardMs: n.heardMs, AtMs: c.nowMs,
		}
	}
	c.writeNode(change)
}

// RecoverDepartures follows Recover. It passes over a node that has been active since.
func (c *Cluster) RecoverDepartures(departures []Departure) {
	byAge := func(a, b Departure) int { return cmp.Or(cmp.Compare(a.AtMs, b.AtMs), a.ID.Compare(b.ID)) }
	for _, d := range slices.SortedFunc(slices.Values(departures), byAge) {
		_, awaited := c.recovery.awaited[d.ID]
		switch {
		case awaited:
		case c.nowMs-d.AtMs > departureKeptMs:
			c.saveNode(NodeRecord{ID: d.ID}, true)
		default:
			n := c.newNode(&NodeInfo{ID: d.ID, HTTPPort: d.HTTPPort, Rack: d.Rack, Version: d.Version})
			c.recountNode(n, NodeDecommissioned)
			n.total, n.heardMs = d.Total, d.HeardMs
			c.inactive = append(c.inactive, n)
		}
	}
}
