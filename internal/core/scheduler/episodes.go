package scheduler

// Episode is a time during which a leaf had demand and less than its guarantee. Demand that is met
// in the pass in which it arrives makes no episode.
type Episode struct {
	Queue, Partition string
	StartMs, EndMs   int64
}

type episodeState struct {
	sinceMs int64 // zero while the leaf is not starved
	watched bool
	resumed bool // it is from before a restart, and cannot be judged yet
}

func (wt *waitTracker) watchEpisode(leaf *account) {
	if !leaf.episode.watched && (leaf.pending.count > 0 || leaf.episode.sinceMs != 0) {
		leaf.episode.watched = true
		wt.leaves = append(wt.leaves, leaf)
	}
}

func (wt *waitTracker) updateEpisodes() {
	held := wt.holdEpisodes()
	for _, leaf := range wt.leaves {
		e := &leaf.episode
		e.watched = false
		starved := leaf.unmet() > 0 && leaf.guaranteeHasRoom(new(leaf.allocated()))
		switch {
		case starved && e.sinceMs == 0:
			e.sinceMs = max(wt.nowMs, 1)
		case !starved && e.sinceMs != 0:
			if wt.nowMs > e.sinceMs {
				ended := Episode{leaf.queue.path, leaf.part.name, e.sinceMs, wt.nowMs}
				wt.decisions.Episodes = append(wt.decisions.Episodes, ended)
			}
			e.sinceMs = 0
		}
	}
	wt.leaves = append(truncate(wt.leaves), held...)
}
