package scheduler

import (
	"cmp"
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

func (b *bound) within(room *bound) bool {
	return b.memory <= room.memory && b.vcores <= room.vcores && b.custom <= room.custom
}

func (b bound) negated() bound { return bound{memory: -b.memory, vcores: -b.vcores, custom: -b.custom} }

// entry is an item's place in an index. It is embedded in the item, so indexing allocates nothing.
type entry[T any] struct {
	rank        rank
	left, right *entry[T]
	up          *entry[T]
	height      uint32 // the treap's heap key
	linked      bool
	least       bound // over this entry and all below it
	own         bound
	item        T
}

// index is a treap ordered by rank, in which every subtree knows its least bound.
type index[T any] struct {
	root, first *entry[T]
}

// put links e, or moves it if its keys have changed. It reports whether anything changed.
func (x *index[T]) put(e *entry[T], r *rank, b *bound) bool {
	if e.linked && e.rank == *r {
		if e.own == *b {
			return false
		}
		e.own = *b
		e.resumUp()
		return true
	}
	x.remove(e)
	e.rank, e.own, e.least, e.linked = *r, *b, *b, true
	// Hashing seq balances the tree without a source of randomness.
	hash := uint64(r.seq+1) * 0x9e3779b97f4a7c15
	e.height = uint32((hash ^ hash>>29) * 0xbf58476d1ce4e5b9 >> 32)
	link, isFirst := &x.root, true
	for at := *link; at != nil; at = *link {
		if e.up, link = at, &at.left; !r.before(&at.rank) {
			link, isFirst = &at.right, false
		}
	}
	if *link = e; isFirst {
		x.first = e
	}
	for above := e.up; above != nil && above.least.lower(b); {
		above = above.up
	}
	for e.up != nil && e.up.height < e.height {
		x.rotateUp(e)
	}
	return true
}

// remove unlinks e, and reports whether it was linked.
func (x *index[T]) remove(e *entry[T]) bool {
	if !e.linked {
		return false
	}
	if x.first == e {
		x.first = e.up
		for next := e.right; next != nil; next = next.left {
			x.first = next
		}
	}
	for e.left != nil && e.right != nil {
		if e.left.height >= e.right.height {
			x.rotateUp(e.left)
		} else {
			x.rotateUp(e.right)
		}
	}
	x.replace(e, cmp.Or(e.left, e.right))
	e.up.resumUp()
	e.left, e.right, e.up, e.linked = nil, nil, nil, false
	return true
}

// replace hangs heir, which may be nil, where e hangs.
func (x *index[T]) replace(e, heir *entry[T]) {
	switch {
	case e.up == nil:
		x.root = heir
	case e.up.left == e:
		e.up.left = heir
	default:
		e.up.right = heir
	}
	if heir != nil {
		heir.up = e.up
	}
}

// rotateUp makes e the parent of its parent.
func (x *index[T]) rotateUp(e *entry[T]) {
	parent := e.up
	x.replace(parent, e)
	var moved *entry[T]
	if parent.left == e {
		moved, parent.left, e.right = e.right, e.right, parent
	} else {
		moved, parent.right, e.left = e.left, e.left, parent
	}
	if parent.up = e; moved != nil {
		moved.up = parent
	}
	e.least = parent.least
	parent.resum()
}

// resum recomputes an entry's least bound from its children's, and reports whether it changed.
func (e *entry[T]) resum() bool {
	least := e.own
	if e.left != nil {
		least.lower(&e.left.least)
	}
	if e.right != nil {
		least.lower(&e.right.least)
	}
	changed := least != e.least
	e.least = least
	return changed
}

func (e *entry[T]) resumUp() {
	for e != nil && e.resum() {
		e = e.up
	}
}

// next returns the first entry that ranks behind after (nil for the very first) and whose bound f admits.
func (x *index[T]) next(after *rank, f *filter) *entry[T] {
	if after == nil && x.first != nil && f.admits(&x.first.own) {
		return x.first
	}
	return x.root.next(after, f)
}

func (e *entry[T]) next(after *rank, f *filter) *entry[T] {
	for ; e != nil && f.admits(&e.least); e = e.right {
		if after != nil && !after.before(&e.rank) {
			continue
		}
		if found := e.left.next(after, f); found != nil {
			return found
		}
		if f.admits(&e.own) {
			return e
		}
	}
	return nil
}

// walk visits, in order, the entries whose bounds are within limit, until visit returns false.
// It reports whether it came to the end.
func (e *entry[T]) walk(limit *bound, visit func(T) bool) bool {
	for ; e != nil && e.least.within(limit); e = e.right {
		if !e.left.walk(limit, visit) || e.own.within(limit) && !visit(e.item) {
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
