package trace

import (
	"iter"
)

// maxKeptWeight is how much of a trace is kept in memory, in units of about eight bytes.
var maxKeptWeight = 2 << 20

// spool reads a trace to its end, shows each application to visit, and returns one that can be played any number of
// times. What does not fit in memory goes to a temporary file, so that a long trace takes no more than a short one.
func spool(t Trace, visit func(*App)) (Trace, error) {
	next, stop := iter.Pull2(t.Records)
	defer stop()
	unread := func(yield func(Record, error) bool) {
		for {
			r, err, ok := next()
			if ok && err == nil && r.App != nil {
				visit(r.App)
			}
			if !ok || !yield(r, err) {
				return
			}
		}
	}
	var kept []Record
	var weight int
	rest := Of(Header{}, nil).Records
	for r, err := range unread {
		if err != nil {
			return t, err
		}
		kept = append(kept, r)
		weight += r.weight()
		if weight > maxKeptWeight {
			rest, err = spill(unread)
			if err != nil {
				return t, err
			}
			break
		}
	}
	t.Records = func(yield func(Record, error) bool) {
		for _, r := range kept {
			if !yield(r, nil) {
				return
			}
		}
		rest(yield)
	}
	return t, nil
}

func (r Record) weight() int {
	const recordWeight = 100
	weight := recordWeight
	if r.App != nil {
		for i := range r.App.Stages {
			weight += recordWeight + len(r.App.Stages[i].RunsMs) + 3*len(r.App.Stages[i].Phases)
		}
	}
	return weight
}

// Keep returns a trace that can be played any number of times.
func Keep(t Trace) (Trace, error) { return spool(t, func(*App) {}) }
