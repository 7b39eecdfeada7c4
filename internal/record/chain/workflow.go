package chain

import (
	"cmp"
	"iter"
	"slices"

	"github.com/clew-project/clew/internal/base/human"
)

const (
	// MaxPauseMs is the longest that a run with no id of its own can have nothing running.
	MaxPauseMs = human.HourMs
	// maxAbreast bounds the jobs of one run that another is compared with.
	maxAbreast = 1000
	// maxOverlaps bounds the pairs of jobs that are remembered to have run side by side.
	maxOverlaps = 1 << 20
)

// linkWorkflows links the jobs that name a workflow. A name says what belongs together, and the times say in which
// order.
func (f *finder) linkWorkflows() {
	f.findOozieLaunchers()
	var order []workflow
	members, declared := map[workflow][]int{}, map[workflow]bool{}
	children := make([][]int, len(f.jobs))
	for i := range f.jobs {
		n := &f.nodes[i]
		if n.launcher != None && !n.fixed {
			children[n.launcher] = append(children[n.launcher], i)
			continue
		}
		w := f.workflowOf(&f.jobs[i])
		if w.source == "" {
			continue
		}
		if members[w] == nil {
			order = append(order, w)
		}
		n.chain, n.source = w.name, cmp.Or(n.source, w.source)
		members[w] = append(members[w], i)
		declared[w] = declared[w] || n.fixed && w.source == Declared
	}
	var runs [][]int
	for _, w := range order {
		switch {
		case declared[w]: // it has said what follows what
		case w.run != "":
			runs = append(runs, members[w])
		default:
			runs = append(runs, f.splitRuns(members[w])...)
		}
	}
	for _, run := range runs {
		f.adoptOutlivers(run, children)
	}
	f.linkWithin(runs, children)
}

// adoptOutlivers lets the next action follow a child that went on after its launcher had ended.
func (f *finder) adoptOutlivers(run []int, children [][]int) {
	for _, launcher := range run {
		for _, child := range children[launcher] {
			if Awaits(&f.jobs[launcher], &f.jobs[child]) {
				continue
			}
			next := slices.IndexFunc(run, func(i int) bool { return f.jobs[i].SubmitMs >= f.jobs[child].doneMs() })
			if next >= 0 && !f.jobs[child].Running && !f.nodes[run[next]].fixed {
				f.link(run[next], child, Oozie)
			}
		}
	}
}

// findOozieLaunchers gives each child its launcher: by its name, by its tag, or else as the only one of its user
// that runs and has not started children with another tag.
func (f *finder) findOozieLaunchers() {
	byAction, byTag := map[oozieAction]int{}, map[string]int{}
	running, taken := map[string][]int{}, map[int]bool{}
	for i := range f.jobs {
		j := &f.jobs[i]
		_, action, named := parseOozie(j.Name)
		if action.launcher {
			action.launcher = false
			byAction[action], byTag[action.tag()] = i, i
			running[j.User] = append(running[j.User], i)
			continue
		}
		hash := tagAfter(oozieTagPrefix, j.Tags)
		if !named && hash == "" || f.nodes[i].fixed {
			continue
		}
		running[j.User] = slices.DeleteFunc(running[j.User], func(k int) bool { return f.jobs[k].EndMs < j.SubmitMs })
		launcher, found := byAction[action]
		if !named {
			launcher, found = byTag[oozieTagPrefix+hash]
			found = found && f.jobs[launcher].EndMs >= j.SubmitMs // an action that is run again has the same tag
		}
		if !named && !found {
			free := slices.DeleteFunc(slices.Clone(running[j.User]), func(k int) bool {
				return taken[k] || !Awaits(&f.jobs[k], j)
			})
			launcher, found = f.endsWith(i, free)
		}
		if found {
			f.launch(i, launcher, Oozie)
			taken[launcher] = true
			byTag[oozieTagPrefix+hash] = launcher
		}
	}
}

// endsWith chooses among the launchers that a child could be from: the only one, or the only one to end just after it.
func (f *finder) endsWith(child int, launchers []int) (launcher int, found bool) {
	if len(launchers) > 1 {
		launchers = slices.DeleteFunc(launchers, func(k int) bool {
			return f.jobs[k].EndMs-f.jobs[child].EndMs > 30*human.SecondMs
		})
	}
	if len(launchers) != 1 {
		return None, false
	}
	return launchers[0], true
}

// passage is a run that is being put together.
type passage struct {
	jobs []int
	// heads are the kinds of job that it began with. It has moved on once it has had another kind.
	heads   map[int]bool
	movedOn bool
	// firstDoneMs is when the first of its jobs ends.
	firstDoneMs int64
}

// splitRuns parts the jobs of a workflow whose id may be the same for each run. A job belongs with the one that ended
// last before it, unless that was long ago or the workflow is starting over.
func (f *finder) splitRuns(members []int) (runs [][]int) {
	var passages []*passage
	passageOf := map[int]*passage{}
	for i, ended := range f.sweep(members) {
		j, kind := &f.jobs[i], f.nodes[i].kind
		var p *passage
		if ended.last != None && j.SubmitMs-f.jobs[ended.last].EndMs <= MaxPauseMs {
			p = passageOf[ended.last]
		}
		if p != nil && p.heads[kind] && f.startsOver(members, p, ended.last, i) {
			p = nil
		}
		if p == nil {
			last := len(passages) - 1
			if last < 0 || passages[last].firstDoneMs <= j.SubmitMs {
				passages = append(passages, &passage{heads: map[int]bool{}, firstDoneMs: j.doneMs()})
			}
			p = passages[len(passages)-1]
			p.heads[kind] = true
		}
		p.jobs, passageOf[i] = append(p.jobs, i), p
		p.movedOn = p.movedOn || !p.heads[kind]
		p.firstDoneMs = min(p.firstDoneMs, j.doneMs())
	}
	for _, p := range passages {
		runs = append(runs, p.jobs)
	}
	return runs
}

// startsOver reports whether a job like one that a run began with begins the next run. Steps can be alike too, as the
// stages of a query are, but those come one soon after another.
func (f *finder) startsOver(members []int, p *passage, last, job int) bool {
	return p.movedOn || f.jobs[job].SubmitMs-f.jobs[last].EndMs > maxGapMs || f.onTheClock(members, p.jobs[0], job)
}

// onTheClock reports whether two jobs are a whole number of five minutes apart, and a third keeps the same beat.
func (f *finder) onTheClock(members []int, first, second int) bool {
	const beatMs, jitterMs = 5 * human.MinuteMs, 15 * human.SecondMs
	periodMs := f.jobs[second].SubmitMs - f.jobs[first].SubmitMs
	if periodMs < beatMs-jitterMs || (periodMs+jitterMs)%beatMs > 2*jitterMs {
		return false
	}
	hasOneAt := func(atMs int64) bool {
		at := f.firstFrom(members, atMs-2*jitterMs)
		return at < len(members) && f.jobs[members[at]].SubmitMs <= atMs+2*jitterMs
	}
	return hasOneAt(f.jobs[second].SubmitMs+periodMs) || hasOneAt(f.jobs[first].SubmitMs-periodMs)
}

// firstFrom returns where in some jobs those begin that were submitted at a time or later.
func (f *finder) firstFrom(jobs []int, atMs int64) int {
	at, _ := slices.BinarySearchFunc(jobs, atMs, func(i int, ms int64) int { return cmp.Compare(f.jobs[i].SubmitMs, ms) })
	return at
}

// moment is how some jobs stand when one of them is submitted.
type moment struct {
	// last is the one that ended last, if any has. fresh have ended since the submission before.
	last           int
	fresh, running []int
}

// sweep goes through some jobs in the order of their submission.
func (f *finder) sweep(jobs []int) iter.Seq2[int, moment] {
	return func(yield func(int, moment) bool) {
		m := moment{last: None}
		for _, i := range jobs {
			m.fresh = nil
			m.running = slices.DeleteFunc(m.running, func(k int) bool {
				done := !f.jobs[k].Running && f.jobs[k].doneMs() <= f.jobs[i].SubmitMs
				if done {
					m.fresh = append(m.fresh, k)
				}
				return done
			})
			for _, k := range m.fresh {
				if m.last == None || f.jobs[k].EndMs >= f.jobs[m.last].EndMs {
					m.last = k
				}
			}
			if !yield(i, m) {
				return
			}
			m.running = append(m.running[max(len(m.running)-maxAbreast, 0):], i)
		}
	}
}

// linkWithin orders each run, and the children of each launcher. A job follows the one that ended last before it.
// It also follows the others that have ended and that nothing follows yet, unless some run shows that it does not wait
// for them.
func (f *finder) linkWithin(runs, children [][]int) {
	overlaps := map[[2]int]bool{}
	for _, run := range runs {
		for i, m := range f.sweep(run) {
			for _, k := range m.running {
				if f.nodes[i].kind != f.nodes[k].kind && len(overlaps) < maxOverlaps {
					overlaps[[2]int{f.nodes[i].kind, f.nodes[k].kind}] = true
				}
			}
		}
	}
	for _, run := range slices.Concat(runs, children) {
		var loose, follows []int
		for i, m := range f.sweep(run) {
			f.join(run[0], i)
			if m.fresh != nil { // or else it fans out beside the job before it
				follows, loose = f.awaitedBy(i, m.last, append(loose, m.fresh...), overlaps)
			}
			if f.nodes[i].fixed {
				continue
			}
			for _, k := range follows {
				f.link(i, k, f.nodes[i].source)
			}
		}
	}
}

// awaitedBy parts the jobs that have ended, and that nothing follows, into those that a job follows and the rest.
func (f *finder) awaitedBy(job, last int, ended []int, overlaps map[[2]int]bool) (follows, rest []int) {
	follows = []int{last}
	for _, k := range ended {
		switch {
		case k == last:
		case overlaps[[2]int{f.nodes[job].kind, f.nodes[k].kind}]:
			rest = append(rest, k)
		default:
			follows = append(follows, k)
		}
	}
	return follows, rest[max(len(rest)-maxAbreast, 0):]
}
