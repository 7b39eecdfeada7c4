// Package chain finds out which applications follow which: from what they declare, from the names and tags that
// workflow engines give them, and from their times. docs/plan/chains.md describes the rules.
package chain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/base/recurring"
)

// Job is what links are found from.
type Job struct {
	ID, Name, Type, User string
	Tags                 []string
	// EndMs is when it ended or, if it is Running, when it was last seen.
	SubmitMs, EndMs int64
	Running         bool
	// Follows and Launcher are the ids that it declares, and Chain the name.
	Follows         []string
	Launcher, Chain string
}

// doneMs is the earliest time at which a job that follows can come. A client hears of the end from the master, a
// moment before the ResourceManager notes it.
func (j *Job) doneMs() int64 {
	return j.EndMs - min(2*human.SecondMs, (j.EndMs-j.SubmitMs)/10)
}

// Source is where a link comes from.
type Source string

// The sources.
const (
	Declared Source = "declared"
	Listed   Source = "SLA file"
	Tagged   Source = "workflow tag"
	Oozie    Source = "Oozie"
	Airflow  Source = "Airflow"
	Inferred Source = "inferred"
)

// Rules say how links are found.
type Rules struct {
	// TagPrefix is the site's yarn.workflow-id.tag-prefix. Empty stands for the default.
	TagPrefix string
	// ListedIn, if set, returns the chain that the SLA file puts a job of some name in, if any.
	ListedIn func(name string) string
	// Infer also links jobs that follow one another day after day.
	Infer bool
}

// Run is one run of a chain. Its steps are in the order of the jobs.
type Run struct {
	Name   string
	Source Source
	Steps  []Step
}

// Step is a job's place in a run.
type Step struct {
	// Job is an index of the jobs. The others are indexes of the steps.
	Job int
	// Follows must all have ended before it is submitted, and Launcher, unless it is None, must have started.
	Follows  []int
	Launcher int
}

// None is the index of nothing.
const None = -1

// Findings is what a report says about the links.
type Findings struct {
	Inferred []Inference `json:"inferred,omitempty"`
	// Missing counts the declared links to applications that are not there, and FirstMissing tells of one.
	Missing      int    `json:"missing,omitempty"`
	FirstMissing string `json:"firstMissing,omitempty"`
}

// node is what is known of a job so far. Its links are indexes of the jobs.
type node struct {
	follows  []int
	launcher int
	chain    string
	source   Source
	// fixed is set if no rule may give it a link.
	fixed bool
	// leader leads towards the one job that stands for its run.
	leader int
	kind   int
}

type finder struct {
	Rules
	Findings
	jobs  []Job
	nodes []node
	// kinds are the recurring jobs, by node.kind.
	kinds []recurring.Job
}

// Find takes jobs in the order of their submission, and returns the runs in the order of their first jobs.
// Its only error is for declared links that form a cycle.
func Find(jobs []Job, rules Rules) ([]Run, Findings, error) {
	f := &finder{Rules: rules, jobs: jobs, nodes: make([]node, len(jobs))}
	for i, kind := range f.sortIntoKinds() {
		f.nodes[i] = node{launcher: None, leader: i, kind: kind}
	}
	f.linkDeclared()
	f.linkWorkflows()
	if rules.Infer {
		f.infer()
	}
	if err := f.checkCycles(); err != nil {
		return nil, Findings{}, err
	}
	return f.runs(), f.Findings, nil
}

// sortIntoKinds returns the kind of each job. A name that comes back as it is stays whole, since the number in a
// name such as step-2 is then no counter.
func (f *finder) sortIntoKinds() []int {
	spelt := func(j *Job) recurring.Job { return recurring.Job{User: j.User, Type: j.Type, Name: j.Name} }
	firstMs, returns := map[recurring.Job]int64{}, map[recurring.Job]bool{}
	for i := range f.jobs {
		j := &f.jobs[i]
		sinceMs, known := firstMs[spelt(j)]
		if !known {
			firstMs[spelt(j)] = j.SubmitMs
		} else if j.SubmitMs-sinceMs > 3*human.DayMs {
			returns[spelt(j)] = true
		}
	}
	kindOf, known := make([]int, len(f.jobs)), map[recurring.Job]int{}
	for i := range f.jobs {
		same := spelt(&f.jobs[i])
		if !returns[same] {
			same = recurring.JobOf(same.User, same.Type, same.Name)
		}
		if _, ok := known[same]; !ok {
			known[same] = len(f.kinds)
			f.kinds = append(f.kinds, same)
		}
		kindOf[i] = known[same]
	}
	return kindOf
}

func (f *finder) leaderOf(i int) int {
	for f.nodes[i].leader != i {
		f.nodes[i].leader = f.nodes[f.nodes[i].leader].leader
		i = f.nodes[i].leader
	}
	return i
}

// join puts two jobs in one run, which its first job leads.
func (f *finder) join(a, b int) {
	a, b = f.leaderOf(a), f.leaderOf(b)
	f.nodes[max(a, b)].leader = min(a, b)
}

func (f *finder) link(follower, earlier int, source Source) {
	n := &f.nodes[follower]
	n.follows = append(n.follows, earlier)
	f.mark(follower, earlier, source)
}

func (f *finder) launch(child, launcher int, source Source) {
	f.nodes[child].launcher = launcher
	f.mark(child, launcher, source)
}

func (f *finder) mark(a, b int, source Source) {
	f.nodes[a].source = cmp.Or(f.nodes[a].source, source)
	f.nodes[b].source = cmp.Or(f.nodes[b].source, source)
	f.join(a, b)
}

func (f *finder) linkDeclared() {
	declares := func(j Job) bool { return len(j.Follows) > 0 || j.Launcher != "" }
	if !slices.ContainsFunc(f.jobs, declares) {
		return
	}
	byID := map[string][]int{}
	for i := range f.jobs {
		byID[f.jobs[i].ID] = append(byID[f.jobs[i].ID], i)
	}
	for i := range f.jobs {
		j := &f.jobs[i]
		for _, id := range j.Follows {
			earlier := f.resolve(i, id, byID[id])
			if earlier != None {
				f.link(i, earlier, Declared)
			}
		}
		if j.Launcher == "" {
			continue
		}
		launcher := f.resolve(i, j.Launcher, byID[j.Launcher])
		if launcher != None {
			f.launch(i, launcher, Declared)
		}
	}
}

// resolve chooses among the jobs with one id, which an import may give to each day's run: the last one before the
// job that names it, or else the first.
func (f *finder) resolve(by int, id string, namesakes []int) int {
	f.nodes[by].fixed = true
	if namesakes == nil {
		f.Missing++
		f.FirstMissing = cmp.Or(f.FirstMissing, fmt.Sprintf("%s follows %s", f.jobs[by].ID, id))
		return None
	}
	before, _ := slices.BinarySearch(namesakes, by)
	found := namesakes[max(before-1, 0)]
	if found > by {
		f.nodes[found].fixed = true // a rule might otherwise link it back
	}
	return found
}

// checkCycles looks for events that wait for one another. Event 2i is the start of job i, and 2i+1 its end, for
// which a launcher also needs the ends of its children.
func (f *finder) checkCycles() error {
	needs := map[int][]int{}
	for i, n := range f.nodes {
		if n.source == "" {
			continue
		}
		needs[2*i+1] = append(needs[2*i+1], 2*i)
		for _, earlier := range n.follows {
			needs[2*i] = append(needs[2*i], 2*earlier+1)
		}
		if n.launcher != None {
			needs[2*i] = append(needs[2*i], 2*n.launcher)
		}
		if n.launcher != None && Awaits(&f.jobs[n.launcher], &f.jobs[i]) {
			needs[2*n.launcher+1] = append(needs[2*n.launcher+1], 2*i+1)
		}
	}
	const open, closed = 1, 2
	state := make([]uint8, 2*len(f.jobs))
	for start := range state {
		for path := []int{start}; len(path) > 0; {
			at := path[len(path)-1]
			if len(needs[at]) == 0 {
				state[at] = closed
				path = path[:len(path)-1]
				continue
			}
			state[at] = open
			next := needs[at][0]
			needs[at] = needs[at][1:]
			if state[next] == open {
				return f.cycleError(path[slices.Index(path, next):])
			}
			path = append(path, next)
		}
	}
	return nil
}

// Awaits reports whether a launcher ran until its child had ended. Oozie's for a map-reduce action does not.
func Awaits(launcher, child *Job) bool { return child.doneMs() <= launcher.EndMs }

func (f *finder) cycleError(events []int) error {
	const mostNamed = 20
	var ids []string
	for _, event := range events {
		ids = append(ids, f.jobs[event/2].ID)
	}
	ids = slices.Compact(ids)
	if len(ids) > 1 && ids[0] == ids[len(ids)-1] {
		ids = ids[:len(ids)-1]
	}
	if len(ids) > mostNamed {
		ids = append(ids[:mostNamed], "...")
	}
	return fmt.Errorf("applications follow one another in a cycle: %s follows %s", strings.Join(ids, " follows "), ids[0])
}

func (f *finder) runs() (runs []Run) {
	runOf, stepOf := map[int]int{}, map[int]int{}
	for i, n := range f.nodes {
		if n.source == "" {
			continue
		}
		if f.leaderOf(i) == i {
			runOf[i] = len(runs)
			runs = append(runs, Run{Source: n.source})
		}
		r := &runs[runOf[f.leaderOf(i)]]
		r.Name = cmp.Or(r.Name, n.chain)
		stepOf[i] = len(r.Steps)
		r.Steps = append(r.Steps, Step{Job: i, Launcher: None})
	}
	for i := range runs {
		r := &runs[i]
		for k := range r.Steps {
			s := &r.Steps[k]
			n := &f.nodes[s.Job]
			for _, earlier := range slices.Compact(slices.Sorted(slices.Values(n.follows))) {
				s.Follows = append(s.Follows, stepOf[earlier])
			}
			if n.launcher != None {
				s.Launcher = stepOf[n.launcher]
			}
		}
		r.Name = cmp.Or(r.Name, f.nameOf(r))
	}
	return runs
}

// nameOf names a run after a job that it starts with. Of several it takes the first by name, since their order may
// differ from day to day.
func (f *finder) nameOf(r *Run) string {
	var names []string
	for _, s := range r.Steps {
		if s.Follows == nil && s.Launcher == None {
			names = append(names, cmp.Or(f.jobs[s.Job].Name, f.jobs[s.Job].ID))
		}
	}
	return slices.Min(names)
}
