// Package evict is the rule by which a node takes lent memory back. The NodeManager and replay both follow it.
//
// Memory here is what cannot be dropped, so it leaves out the page cache.
package evict

import (
	"cmp"
	"slices"

	"github.com/clew-project/clew/internal/core/ids"
)

// BackoffMs is how long a node lends nothing more after it has evicted a container that had run for ranMs. The more
// work was lost, the longer it waits.
func BackoffMs(ranMs int64) int64 { return min(max(ranMs, 2000), 60_000) }

const (
	// A sixteenth of the memory stays free. It holds the programs' own code, and the growth that comes while a
	// victim's memory is being freed.
	freeShare   = 16
	leastFreeMB = 64
	// An extra container is started only if there is room for an eighth of its size. It would not live long otherwise.
	startShare = 8
)

// Node is a node's memory at one moment.
type Node struct {
	MemoryMB int64 // the real memory for all containers together
	UsedMB   int64 // by regular and extra containers
}

// Extra is an extra container that runs.
type Extra struct {
	ID     ids.Container
	SizeMB int64
	UsedMB int64
	RanMs  int64
}

// LineMB is the use above which a node with this much real memory evicts.
func LineMB(memoryMB int64) int64 {
	return max(memoryMB-max(memoryMB/freeShare, leastFreeMB), 0)
}

// RoomMB is how far the node is below its line. It is negative when the node must evict.
func (n Node) RoomMB() int64 { return LineMB(n.MemoryMB) - n.UsedMB }

// Admits reports whether the node starts an extra container of this size. One that it refuses counts as evicted.
func (n Node) Admits(sizeMB int64) bool { return n.RoomMB() >= LeastRoomMB(sizeMB) }

// LeastRoomMB is the room that an extra container needs at its start, however little it is expected to use.
func LeastRoomMB(sizeMB int64) int64 { return sizeMB / startShare }

// Victims returns the extra containers that must end for the node to be back at its line, cheapest first. The cost of
// one is the work that is lost with it: its size times how long it has run. The argument is left as it is.
func (n Node) Victims(extras []Extra) []Extra {
	lackMB := -n.RoomMB()
	if lackMB <= 0 {
		return nil
	}
	ordered := slices.SortedFunc(slices.Values(extras), func(a, b Extra) int {
		return cmp.Or(cmp.Compare(a.SizeMB*a.RanMs, b.SizeMB*b.RanMs), b.ID.Compare(a.ID))
	})
	count := 0
	for count < len(ordered) && lackMB > 0 {
		lackMB -= ordered[count].UsedMB
		count++
	}
	return ordered[:count]
}
