package scheduler

import (
	"math"

	"github.com/clew-project/clew/internal/core/resource"
)

// bound sums up what the entries of a subtree need, by the least of each field. A search skips a subtree
// whose bound is out of reach, so work that is blocked costs nothing and needs no wake-up.
// The node index stores free room negated, which makes the least the roomiest.
type bound struct {
	memory, vcores int64
	custom         int64 // the sum over the custom types: enough to rule out, not to prove a fit
	load           int64 // compared with a leaf's loadLimit
	noReserve      int64 // 0 if an ask may still reserve a node
}

var noBound = bound{math.MaxInt64, math.MaxInt64, math.MaxInt64, math.MaxInt64, 1}

// boundOf condenses a size or an amount of room. Room below zero counts as none.
func boundOf(v *resource.Vector, types int) bound {
	b := bound{memory: max(v[resource.Memory], 0), vcores: max(v[resource.VCores], 0)}
	for _, amount := range v[resource.VCores+1 : types] {
		b.custom = min(b.custom+max(amount, 0), resource.NoLimit)
	}
	return b
}

// lower takes the lesser of each field, and reports whether any changed.
func (b *bound) lower(other *bound) bool {
	if b.within(other) && b.load <= other.load && b.noReserve <= other.noReserve {
		return false
	}
	b.memory = min(b.memory, other.memory)
	b.vcores = min(b.vcores, other.vcores)
	b.custom = min(b.custom, other.custom)
	b.load = min(b.load, other.load)
	b.noReserve = min(b.noReserve, other.noReserve)
	return true
}

// setLeast takes the least of each field of three others, and reports whether any changed. It has no branch on their
// values, which the processor could not predict.
func (b *bound) setLeast(x, y, z *bound) bool {
	memory := min(x.memory, y.memory, z.memory)
	vcores := min(x.vcores, y.vcores, z.vcores)
	custom := min(x.custom, y.custom, z.custom)
	load := min(x.load, y.load, z.load)
	noReserve := min(x.noReserve, y.noReserve, z.noReserve)
	changed := (b.memory ^ memory) | (b.vcores ^ vcores) | (b.custom ^ custom) | (b.load ^ load) | (b.noReserve ^ noReserve)
	b.memory, b.vcores, b.custom, b.load, b.noReserve = memory, vcores, custom, load, noReserve
	return changed != 0
}

func (b *bound) within(room *bound) bool {
	return b.memory <= room.memory && b.vcores <= room.vcores && b.custom <= room.custom
}

func (b bound) negated() bound { return bound{memory: -b.memory, vcores: -b.vcores, custom: -b.custom} }

// same is ==, which for a struct of this size would be a call.
func (b *bound) same(other *bound) bool {
	return b.memory == other.memory && b.vcores == other.vcores && b.custom == other.custom &&
		b.load == other.load && b.noReserve == other.noReserve
}

// filter is what a search for the next ask knows to be out of reach.
type filter struct {
	limit bound   // what the queues on the way down can still take, and the leaf's load limit
	room  bound   // the most that any one node has free
	unfit []bound // needs within room that no one node can meet
	// reserve lets through asks that fit nowhere but may reserve a node.
	reserve bool
	// passedOver records that such an ask may have been skipped.
	passedOver bool
}

func (f *filter) admits(b *bound) bool {
	if b.load > f.limit.load || !b.within(&f.limit) {
		return false
	}
	if f.hasRoomFor(b) {
		return true
	}
	f.passedOver = f.passedOver || b.noReserve == 0
	return f.reserve && b.noReserve == 0
}

func (f *filter) hasRoomFor(b *bound) bool {
	for i := range f.unfit {
		if f.unfit[i].within(b) {
			return false
		}
	}
	return b.within(&f.room)
}
