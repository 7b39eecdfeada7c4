package history

// containersPerTurn bounds how long history holds the loop at a time, to about a millisecond.
const containersPerTurn = 2000

// inTurns visits those of some applications that are still live, in the loop, and lets scheduling go on between a
// few and the next. It stops early if the ResourceManager steps down.
func (h *History) inTurns(apps []*workload, visit func(w *workload, nowMs int64)) {
	r := &h.recorder
	turn := func(c Cluster) {
		r.follow(c)
		for left := containersPerTurn; left > 0 && len(apps) > 0; apps = apps[1:] {
			w := apps[0]
			if r.apps[w.Submission] == w {
				left -= 1 + w.weight()
				visit(w, c.NowMs())
			}
		}
	}
	for len(apps) > 0 {
		if h.read(turn) != nil {
			return
		}
	}
}

// weight counts an application's running containers, and the run times that are kept of its ended ones.
func (w *workload) weight() (count int) {
	for _, g := range w.groups {
		count += int(g.running)
	}
	for _, s := range w.stages {
		count += s.ended.Runs.count
	}
	return count
}
