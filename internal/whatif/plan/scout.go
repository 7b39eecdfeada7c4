package plan

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"
)

// Each step of the search depends on the one before, so it can use only one processor. Scouts use the others. Each is a
// copy of the search that takes a branch which the search will probably come to, and leaves its replays for the search
// to find. Nothing else of theirs is kept, so the plan is the same with any number of them.

// maxScouts bounds the memory, since each scout has a cluster of its own.
const maxScouts = 4

// replayKey names a replay of the days that go as today does.
type replayKey struct {
	today *outcome
	edits string
}

// sharedReplays are those that the search or a scout has begun.
type sharedReplays struct {
	mu    sync.Mutex
	byKey map[replayKey]func() (*outcome, error)
}

// once plays a replay, or waits for whoever began it first. A nil receiver shares nothing.
func (r *sharedReplays) once(key replayKey, play func() (*outcome, error)) (*outcome, error) {
	if r == nil {
		return play()
	}
	r.mu.Lock()
	if r.byKey[key] == nil {
		r.byKey[key] = sync.OnceValues(play)
	}
	result := r.byKey[key]
	r.mu.Unlock()
	return result()
}

// scout sends scouts down some branches of the search of a long trace, in their order. The search must call recall
// when it has left those branches behind.
func (s *search) scout(branches ...func(*search)) (recall func()) {
	count := min(runtime.GOMAXPROCS(0), maxScouts)
	if s.sample == nil || count == 1 {
		return func() {}
	}
	ctx, cancel := context.WithCancel(s.ctx)
	s.shared = &sharedReplays{byKey: map[replayKey]func() (*outcome, error){}}
	waiting := make(chan func(), len(branches))
	for _, branch := range branches {
		scout := s.copyFor(ctx)
		waiting <- func() { branch(scout) }
	}
	close(waiting)
	var scouts sync.WaitGroup
	for range count {
		scouts.Go(func() {
			for take := range waiting {
				take()
			}
		})
	}
	return func() {
		cancel()
		scouts.Wait()
		s.shared = nil
	}
}

// copyFor returns a search that can pursue a strategy without changing this one. It reports no progress.
func (s *search) copyFor(ctx context.Context) *search {
	c := new(*s)
	c.ctx = ctx
	c.in = new(*s.in)
	c.in.Progress = nil
	c.days = s.days.clone()
	return c
}

func (d *period) clone() *period {
	c := new(*d)
	c.outcomes = maps.Clone(d.outcomes)
	c.trials = slices.Clone(d.trials)
	return c
}
