package scheduler

import (
	"math"

	"github.com/clew-project/clew/internal/resource"
)

// rank is a sort key; the lesser is served first. No two entries of one index share a seq.
type rank struct {
	tier          int64
	first, second float64
	seq           int64
}

func (r *rank) before(other *rank) bool {
	switch {
	case r.tier != other.tier:
		return r.tier < other.tier
	case r.first != other.first:
		return r.first < other.first
	case r.second != other.second:
		return r.second < other.second
	}
	return r.seq < other.seq
}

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
func boundOf(v *resource.Vector) bound {
	b := bound{memory: max(v[resource.Memory], 0), vcores: max(v[resource.VCores], 0)}
	for _, amount := range v[resource.VCores+1:] {
		b.custom = min(b.custom+max(amount, 0), resource.NoLimit)
	}
	return b
}

func (b *bound) lower(other *bound) {
	b.memory = min(b.memory, other.memory)
	b.vcores = min(b.vcores, other.vcores)
	b.custom = min(b.custom, other.custom)
	b.load = min(b.load, other.load)
	b.noReserve = min(b.noReserve, other.noReserve)
}

func (b *bound) within(room *bound) bool {
	return b.memory <= room.memory && b.vcores <= room.vcores && b.custom <= room.custom
}

func (b bound) negated() bound { return bound{memory: -b.memory, vcores: -b.vcores, custom: -b.custom} }

// entry is an item's place in an index. It is embedded in the item, so indexing allocates nothing.
type entry[T any] struct {
	left, right *entry[T]
	least       bound // over this entry and all below it
	rank        rank
	own         bound
	item        T
	height      uint32 // the treap's heap key
	linked      bool
}

// index is a treap ordered by rank, in which every subtree knows its least bound.
type index[T any] struct {
	root *entry[T]
	size int
}

// put links e, or moves it if its keys have changed. It reports whether anything changed.
func (x *index[T]) put(e *entry[T], r rank, b bound) bool {
	if e.linked && e.rank == r && e.own == b {
		return false
	}
	x.remove(e)
	e.left, e.right, e.rank, e.own, e.linked = nil, nil, r, b, true
	// Hashing seq balances the tree without a source of randomness.
	hash := uint64(r.seq+1) * 0x9e3779b97f4a7c15
	e.height = uint32((hash ^ hash>>29) * 0xbf58476d1ce4e5b9 >> 32)
	x.root = x.root.insert(e)
	x.size++
	return true
}

// remove unlinks e, and reports whether it was linked.
func (x *index[T]) remove(e *entry[T]) bool {
	if !e.linked {
		return false
	}
	x.root = x.root.without(e)
	e.linked = false
	x.size--
	return true
}

func (t *entry[T]) summed() *entry[T] {
	t.least = t.own
	if t.left != nil {
		t.least.lower(&t.left.least)
	}
	if t.right != nil {
		t.least.lower(&t.right.least)
	}
	return t
}

func (t *entry[T]) insert(e *entry[T]) *entry[T] {
	link := &t
	for at := *link; at != nil && at.height >= e.height; at = *link {
		at.least.lower(&e.own)
		if link = &at.right; e.rank.before(&at.rank) {
			link = &at.left
		}
	}
	e.left, e.right = (*link).split(&e.rank)
	*link = e.summed()
	return t
}

func (t *entry[T]) split(at *rank) (before, after *entry[T]) {
	switch {
	case t == nil:
		return nil, nil
	case t.rank.before(at):
		t.right, after = t.right.split(at)
		return t.summed(), after
	default:
		before, t.left = t.left.split(at)
		return before, t.summed()
	}
}

func (t *entry[T]) without(e *entry[T]) *entry[T] {
	switch {
	case t == e:
		return e.left.join(e.right)
	case e.rank.before(&t.rank):
		t.left = t.left.without(e)
	default:
		t.right = t.right.without(e)
	}
	return t.summed()
}

func (t *entry[T]) join(after *entry[T]) *entry[T] {
	switch {
	case t == nil:
		return after
	case after == nil:
		return t
	case t.height >= after.height:
		t.right = t.right.join(after)
		return t.summed()
	default:
		after.left = t.join(after.left)
		return after.summed()
	}
}

// next returns the first entry that ranks behind after (nil for the very first) and whose bound f admits.
func (t *entry[T]) next(after *rank, f *filter) *entry[T] {
	for ; t != nil && f.admits(&t.least); t = t.right {
		if after != nil && !after.before(&t.rank) {
			continue
		}
		if found := t.left.next(after, f); found != nil {
			return found
		}
		if f.admits(&t.own) {
			return t
		}
	}
	return nil
}

// walk visits, in order, the entries whose bounds are within limit, until visit returns false.
// It reports whether it came to the end.
func (t *entry[T]) walk(limit *bound, visit func(T) bool) bool {
	for ; t != nil && t.least.within(limit); t = t.right {
		if !t.left.walk(limit, visit) || t.own.within(limit) && !visit(t.item) {
			return false
		}
	}
	return true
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
