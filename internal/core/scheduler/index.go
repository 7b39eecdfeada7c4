package scheduler

import "cmp"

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

// entry is an item's place in an index. It is embedded in the item, so indexing allocates nothing.
type entry[T any] struct {
	rank          rank
	left, right   *entry[T]
	up            *entry[T]
	height        uint32 // the treap's heap key
	linked        bool
	least         bound     // over this entry and all below it
	ahead, behind *entry[T] // its neighbours by rank
	own           bound
	item          T
}

// index is a treap ordered by rank, in which every subtree knows its least bound.
type index[T any] struct {
	root, first *entry[T]
	// latest was the last to be linked. Among equals served in turn, the next belongs right behind it.
	latest *entry[T]
}

// isBetween reports whether r ranks between two entries, either of which may be nil for an end.
func isBetween[T any](ahead *entry[T], r *rank, behind *entry[T]) bool {
	return (ahead == nil || ahead.rank.before(r)) && (behind == nil || r.before(&behind.rank))
}

// put links e, or moves it if its keys have changed. It reports whether anything changed.
func (x *index[T]) put(e *entry[T], r *rank, b *bound) bool {
	moved := e.rank != *r
	if !e.linked || moved && !isBetween(e.ahead, r, e.behind) {
		x.remove(e)
		e.rank, e.own, e.least = *r, *b, *b
		x.link(e)
		return true
	}
	e.rank = *r
	if e.own.same(b) {
		return moved
	}
	e.own = *b
	e.resumUp()
	return true
}

// neighbours returns the entries between which r ranks.
func (x *index[T]) neighbours(r *rank) (ahead, behind *entry[T]) {
	if x.latest != nil && isBetween(x.latest, r, x.latest.behind) {
		return x.latest, x.latest.behind
	}
	for at := x.root; at != nil; {
		if r.before(&at.rank) {
			behind, at = at, at.left
		} else {
			ahead, at = at, at.right
		}
	}
	return ahead, behind
}

func (x *index[T]) link(e *entry[T]) {
	// Hashing seq balances the tree without a source of randomness.
	hash := uint64(e.rank.seq+1) * 0x9e3779b97f4a7c15
	e.height = uint32((hash ^ hash>>29) * 0xbf58476d1ce4e5b9 >> 32)
	ahead, behind := x.neighbours(&e.rank)
	x.join(ahead, e)
	x.join(e, behind)
	// Of two neighbours, one lies below the other, and so has no child on the side that faces it.
	e.linked, x.latest = true, e
	switch {
	case ahead != nil && ahead.right == nil:
		e.up, ahead.right = ahead, e
	case behind != nil:
		e.up, behind.left = behind, e
	default:
		x.root = e
	}
	for above := e.up; above != nil && above.least.lower(&e.own); {
		above = above.up
	}
	for e.up != nil && e.up.height < e.height {
		x.rotateUp(e)
	}
}

// join makes two entries neighbours. Either may be nil for an end.
func (x *index[T]) join(ahead, behind *entry[T]) {
	if ahead != nil {
		ahead.behind = behind
	} else {
		x.first = behind
	}
	if behind != nil {
		behind.ahead = ahead
	}
}

// remove unlinks e, and reports whether it was linked.
func (x *index[T]) remove(e *entry[T]) bool {
	if !e.linked {
		return false
	}
	x.join(e.ahead, e.behind)
	if x.latest == e {
		x.latest = e.ahead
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
	e.left, e.right, e.up, e.ahead, e.behind, e.linked = nil, nil, nil, nil, nil, false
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
	parent.up = e
	if moved != nil {
		moved.up = parent
	}
	e.least = parent.least
	parent.resum()
}

// resum recomputes an entry's least bound from its children's, and reports whether it changed.
func (e *entry[T]) resum() bool {
	left, right := &noBound, &noBound
	if e.left != nil {
		left = &e.left.least
	}
	if e.right != nil {
		right = &e.right.least
	}
	return e.least.setLeast(&e.own, left, right)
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
		found := e.left.next(after, f)
		if found != nil {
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
