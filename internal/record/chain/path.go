package chain

import "slices"

// Span is when a step was submitted and when it ended, live or in a replay.
type Span struct{ SubmitMs, EndMs int64 }

// CriticalPath returns the steps that decided when a run ended, the first one first: the step that ended last, the
// last to end of those that it followed, and so on. A launcher comes before the children that it waited for.
func CriticalPath(steps []Step, spans []Span) (path []int) {
	last := 0
	lastChild := map[int]int{}
	for i, s := range steps {
		if spans[i].EndMs >= spans[last].EndMs {
			last = i
		}
		known, hasChild := lastChild[s.Launcher]
		isAwaited := s.Launcher != None && spans[i].EndMs <= spans[s.Launcher].EndMs
		if isAwaited && (!hasChild || spans[i].EndMs >= spans[known].EndMs) {
			lastChild[s.Launcher] = i
		}
	}
	// The walk goes back from a launcher's end to its last child, and from a first child to the launcher's start.
	entered := map[int]bool{}
	for at := last; at != None; {
		child, hasChild := lastChild[at]
		if hasChild && !entered[at] {
			entered[at] = true
			at = child
			continue
		}
		path = append(path, at)
		next := steps[at].Launcher
		for k, earlier := range steps[at].Follows {
			if k == 0 || spans[earlier].EndMs > spans[next].EndMs {
				next = earlier
			}
		}
		if steps[at].Follows == nil {
			entered[next] = true
		}
		at = next
	}
	slices.Reverse(path)
	return path
}
