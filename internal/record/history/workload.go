package history

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"strings"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
)

// Bounds on what is kept of one application. Past them its record gets coarser, and its total work stays exact.
const (
	maxGroups = 64
	maxStages = 256
	maxRuns   = 4096 // in a stage
	// sameAskMs is how close together two asks must come to be one stage.
	sameAskMs = 100
	// recentStages is how far back an ask is looked for that a new one may repeat.
	recentStages = 8
)

// workload works out from an application's events what it wanted, and how long its work took.
// It does a few additions for each container, and keeps no record of a running one.
type workload struct {
	*cluster.Submission
	queue string
	// report is the latest that an event carried.
	report  *cluster.AppReport
	elastic bool
	// partial marks one whose start was not seen, and isCut a copy of one that has not ended.
	partial, isCut bool
	sla.Milestones

	masterGrantMs, masterStartMs, masterEndMs int64
	// masterPreempted holds from then until the attempt has ended.
	masterPreempted bool
	masterUse       trace.Use
	// finishMs is set once the application has ended. What runs on after that is not its work.
	finishMs int64

	groups   []*askGroup
	stages   []*stage
	asks     map[askKey]*ask
	lastAsk  *ask
	finished int64
	// movedMs is when it registered or last finished a task.
	movedMs int64

	// recoveredKeys are those of the containers that it had when it was recovered, at recoveredMs.
	recoveredMs   int64
	recoveredKeys []int64
	// changed holds if a container has come or gone since it was saved. nextSaveMs is zero until it first is.
	changed    bool
	nextSaveMs int64

	// A Polled cluster supplies these.
	polledWork  *trace.App
	polledWaits scheduler.WaitTimes
	polledUse   cluster.UseSum
	// sizes is set when it has ended.
	sizes []cluster.SizeUse

	charged resource.Vector
	// uncharged marks a recovered one, whose earlier use another ResourceManager has recorded.
	uncharged bool
}

type askKey struct {
	priority  int32
	requestID int64
}

type ask struct {
	askKey
	group            *askGroup
	pending, running int64
}

// askGroup is an application's containers of one kind. They are granted in the order in which they were asked for.
type askGroup struct {
	priority         int32
	size             resource.Vector
	label            *string
	pending, running int64

	// A rigid group has stages, of which those before serving have had all their containers. It will ask again for owed.
	stages  []*stage
	serving int
	owed    int64

	// An elastic group has one stage, and a log that is complete up to loggedMs.
	log       trace.PhaseLog
	loggedMs  int64
	recovered trace.Phase
}

type stage struct {
	group                   *askGroup
	after, delayMs, askedMs int64
	unfilled, parallel      int64
	// firstKey is that of its first container, or the largest number while it has had none.
	firstKey int64
	ended    runLog
	uses     useLog
	// withdrawn counts the asks that were last taken back, at withdrawnMs.
	withdrawn, withdrawnMs int64
	// running is set only in the copy that cut makes.
	running []run
}

func keyOf(k *cluster.Container) int64 { return int64(min(k.Attempt, 127))<<56 | k.Seq&(1<<56-1) }

func newWorkload(s *cluster.Submission) *workload {
	elastic := strings.EqualFold(s.Type, "SPARK") && !slices.Contains(s.Tags, trace.RigidTag) || slices.Contains(s.Tags, trace.ElasticTag)
	return &workload{Submission: s, report: &cluster.AppReport{}, elastic: elastic, Milestones: sla.NoMilestones, asks: map[askKey]*ask{}}
}

// recover takes up an application whose start, and the containers that have ended since, were not seen.
func (w *workload) recover(report *cluster.AppReport, start cluster.Start) {
	launchMs := report.LaunchMs
	if launchMs == 0 {
		return
	}
	w.partial, w.masterGrantMs, w.movedMs = true, launchMs, launchMs
	if start.RegisteredMs == 0 { // its start was not stored
		start = cluster.Start{RegisteredMs: launchMs, FirstAskMs: launchMs, FirstGrantMs: launchMs}
	}
	w.Milestones = sla.Milestones{
		RegisteredMs: start.RegisteredMs,
		FirstAskMs:   cmp.Or(start.FirstAskMs, w.FirstAskMs),
		FirstGrantMs: cmp.Or(start.FirstGrantMs, w.FirstGrantMs),
	}
}

func (w *workload) registered(nowMs int64) {
	if w.RegisteredMs < 0 {
		// A master that is granted while the submission is being stored comes before the first event seen here.
		w.RegisteredMs, w.movedMs, w.masterStartMs = nowMs, nowMs, nowMs-cmp.Or(w.masterGrantMs, w.SubmitMs)
	}
}

func (w *workload) attemptEnded(nowMs int64) {
	w.masterPreempted = false
	for _, k := range w.asks {
		w.setPending(k, 0, nowMs)
	}
}

func (w *workload) findAsk(key askKey) *ask {
	if k := w.lastAsk; k == nil || k.askKey != key {
		w.lastAsk = w.asks[key]
	}
	return w.lastAsk
}

func (w *workload) newAsk(key askKey, size *resource.Vector, label *string, nowMs int64) *ask {
	at := slices.IndexFunc(w.groups, func(g *askGroup) bool {
		return g.priority == key.priority && g.size == *size && sameLabel(g.label, label)
	})
	if at < 0 && len(w.groups) < maxGroups {
		w.groups = append(w.groups, &askGroup{priority: key.priority, size: *size, label: label, loggedMs: nowMs})
	}
	if at < 0 {
		at = len(w.groups) - 1
	}
	w.lastAsk = &ask{askKey: key, group: w.groups[at]}
	w.asks[key] = w.lastAsk
	return w.lastAsk
}

func (w *workload) tidy(k *ask) {
	if k.pending == 0 && k.running == 0 {
		delete(w.asks, k.askKey)
		w.lastAsk = nil
	}
}

func (w *workload) asked(r *scheduler.Request, nowMs int64) {
	key := askKey{r.Priority, r.RequestID}
	k := w.findAsk(key)
	if r.Location != scheduler.Anywhere || k == nil && r.Count <= 0 {
		return
	}
	if w.FirstAskMs < 0 {
		w.FirstAskMs = nowMs
		if w.FirstGrantMs >= 0 { // the real first ask came just before a crash
			w.FirstAskMs = w.FirstGrantMs
		}
	}
	if k == nil {
		k = w.newAsk(key, &r.Size, labelOf(r), nowMs)
	}
	w.setPending(k, max(int64(r.Count), 0), nowMs)
}

func labelOf(r *scheduler.Request) *string {
	if !r.HasLabel {
		return nil
	}
	return new(r.Label)
}

func (w *workload) setPending(k *ask, count, nowMs int64) {
	g, more := k.group, count-k.pending
	w.logUntil(g, nowMs)
	k.pending, g.pending = count, g.pending+more
	if more > 0 {
		w.want(g, more, nowMs)
	}
	for i := len(g.stages) - 1; more < 0 && i >= g.serving; i-- {
		more += g.stages[i].withdraw(-more, nowMs)
	}
	w.tidy(k)
}

// withdraw takes back up to so many asks, and returns how many it had.
func (s *stage) withdraw(most, nowMs int64) int64 {
	count := min(s.unfilled, most)
	if count == 0 {
		return 0
	}
	if nowMs-s.withdrawnMs > windDownMs {
		s.withdrawn = 0
	}
	s.unfilled, s.withdrawn, s.withdrawnMs = s.unfilled-count, s.withdrawn+count, nowMs
	return count
}

// want adds demand to a group: as a new stage, unless it replaces lost containers or belongs with the last ask.
func (w *workload) want(g *askGroup, more, nowMs int64) {
	replaced := min(more, g.owed)
	g.owed -= replaced
	for i, again := len(g.stages)-1, more; i >= g.serving && i >= len(g.stages)-recentStages && again > 0; i-- {
		s := g.stages[i] // what is asked for again is no longer withdrawn
		s.withdrawn, again = max(s.withdrawn-again, 0), again-s.withdrawn
	}
	if len(g.stages) > 0 {
		last := g.stages[len(g.stages)-1]
		if len(w.stages) >= maxStages {
			last.parallel = max(last.parallel, g.running+g.pending)
		}
		if w.elastic || replaced == more || len(w.stages) >= maxStages || last.after == w.finished && nowMs-last.askedMs <= sameAskMs {
			last.unfilled += more
			return
		}
	}
	s := &stage{group: g, after: w.finished, delayMs: max(nowMs-w.movedMs, 0), askedMs: nowMs, unfilled: more, firstKey: math.MaxInt64}
	g.stages, w.stages = append(g.stages, s), append(w.stages, s)
}

func (w *workload) logUntil(g *askGroup, nowMs int64) {
	if w.elastic && w.finishMs == 0 && nowMs > g.loggedMs {
		g.log.Add(nowMs-g.loggedMs, g.running+g.pending, g.running)
		g.loggedMs = nowMs
	}
}

func (w *workload) granted(c *cluster.Container, nowMs int64) {
	if c.AM {
		if w.RegisteredMs < 0 {
			w.masterGrantMs = nowMs
		}
		return
	}
	key := askKey{c.Priority, c.RequestID}
	k := w.findAsk(key)
	if k == nil {
		k = w.newAsk(key, c.Size, nil, nowMs)
	}
	g := k.group
	if w.logUntil(g, nowMs); k.pending > 0 {
		k.pending, g.pending = k.pending-1, g.pending-1
	} else if len(g.stages) == 0 || c.StartMs == nowMs { // the cluster asked again by itself, or it is recovered
		w.want(g, 1, c.StartMs)
	}
	if c.StartMs < nowMs {
		g.recovered = trace.Phase{Width: g.recovered.Width + 1, WorkMs: g.recovered.WorkMs + nowMs - c.StartMs}
		if w.partial {
			w.recoveredKeys = append(w.recoveredKeys, keyOf(c))
		}
	}
	w.changed = true
	if k.running, g.running = k.running+1, g.running+1; w.FirstGrantMs < 0 {
		w.FirstGrantMs = max(c.StartMs, w.FirstAskMs)
	}
	for g.stages[g.serving].unfilled == 0 && g.serving < len(g.stages)-1 {
		g.stages[g.serving].firstKey = min(g.stages[g.serving].firstKey, keyOf(c)) // keeps the keys in order
		g.serving++
	}
	s := g.stages[g.serving]
	s.unfilled, s.firstKey = max(s.unfilled-1, 0), min(s.firstKey, keyOf(c))
}

func (w *workload) ended(c *cluster.Container, exit int32, nowMs int64) {
	if c.AM {
		w.masterEndMs, w.masterPreempted = nowMs, exit == cluster.ExitPreempted
		return
	}
	k := w.findAsk(askKey{c.Priority, c.RequestID})
	if k == nil || k.running == 0 {
		return
	}
	g, endMs := k.group, cmp.Or(w.finishMs, nowMs)
	w.logUntil(g, nowMs)
	k.running, g.running, w.changed = k.running-1, g.running-1, true
	switch lost := exit == cluster.ExitPreempted || w.masterPreempted; {
	case w.elastic && lost:
		g.log.Lose(min(nowMs-c.StartMs, trace.ElasticLossMs))
	case lost:
		g.owed++
	case !w.elastic:
		g.stageOf(keyOf(c)).ended.add(keyOf(c), endMs-c.StartMs)
		w.finished, w.movedMs = w.finished+1, endMs
	}
	w.tidy(k)
}

func (g *askGroup) stageOf(key int64) *stage {
	if s := g.stages[g.serving]; key >= s.firstKey {
		return s
	}
	return g.stages[max(sort.Search(g.serving, func(i int) bool { return g.stages[i].firstKey > key })-1, 0)]
}

func (w *workload) finish(atMs int64) {
	for _, g := range w.groups {
		w.logUntil(g, atMs)
	}
	w.finishMs = atMs
}

// cut returns a copy of a live application as if it ended now.
func (w *workload) cut(running []cluster.Container, nowMs int64) *workload {
	twin, groups, stages := *w, map[*askGroup]*askGroup{}, map[*stage]*stage{}
	twin.isCut, twin.stages, twin.groups, twin.recoveredKeys = w.finishMs == 0, nil, nil, slices.Clone(w.recoveredKeys)
	for _, g := range w.groups {
		w.logUntil(g, nowMs)
		groups[g] = &askGroup{priority: g.priority, size: g.size, label: g.label, recovered: g.recovered, log: g.log.Clone()}
	}
	for _, s := range w.stages {
		c := *s
		c.group, c.ended, c.uses = groups[s.group], s.ended.clone(), s.uses.clone()
		stages[s], twin.stages = &c, append(twin.stages, &c)
	}
	twin.finishMs = cmp.Or(w.finishMs, nowMs)
	for i := range running {
		c := &running[i]
		if k := w.asks[askKey{c.Priority, c.RequestID}]; k != nil && !c.AM {
			s := stages[k.group.stageOf(keyOf(c))]
			s.running = append(s.running, run{keyOf(c), twin.finishMs - c.StartMs})
		}
	}
	return &twin
}

func (w *workload) job(waits scheduler.WaitTimes, nowMs int64) sla.Job {
	j := sla.Job{ID: w.ID.String(), Name: w.Name, User: w.User, Queue: w.queue, Tags: w.Tags, SubmitMs: w.SubmitMs}
	j.Time(w.Milestones, waits, cmp.Or(w.finishMs, nowMs), w.finishMs != 0)
	return j
}
