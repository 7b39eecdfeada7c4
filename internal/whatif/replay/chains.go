package replay

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/record/chain"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
)

// Link returns a trace with its chains, without which Run submits every application at its recorded time. The queues
// and the SLAs, which may be nil, can both say what a chain is. With infer, links are also found from times alone.
func Link(t trace.Trace, queues *queueconf.Result, slas *sla.File, infer bool) (trace.Trace, error) {
	prefix, _ := queues.Site.Lookup(chain.TagPrefixKey)
	prefix = strings.TrimSpace(cmp.Or(t.TagPrefix(), prefix))
	return trace.Link(t, chain.Rules{TagPrefix: prefix, ListedIn: slas.ListedIn, Infer: infer})
}

// chains is what a sim keeps of the runs under way.
type chains struct {
	// due counts the plans to submit a step, or to end one that is not played.
	due int
	// err is from a submission that was planned, and so had no caller to fail.
	err    error
	scores map[chainKey]*chainScore
}

// run plays one run of a chain.
type run struct {
	*trace.Run
	steps []step
	// jobs has the outcome of each step, and left counts those that have none yet.
	jobs []sla.Job
	left int
	// hasIncident keeps it from being judged.
	hasIncident bool
	// reports tell what held the steps back. They wait for the verdict on the run.
	reports []func(runMissed bool)
}

type step struct {
	run   *run
	index int
	// followers and children are those that wait for its end, and for its start.
	followers, children []*step
	// waitsFor counts the ends and the start that it needs, and awaited the children that it has yet to see end.
	waitsFor, awaited int
	// app is nil until it is submitted.
	app     *app
	started bool
	// failedAfter is the id of an application that it needs and that did not run to its end.
	failedAfter string
}

func (st *step) record() *trace.App { return st.run.Apps[st.index] }

// take plays an application of the trace. The first of a run stands for them all, since a later one may now come
// before its recorded time.
func (s *sim) take(record *trace.App) error {
	if record.Run == nil {
		return s.submit(record, nil)
	}
	if record.Step > 0 {
		return nil
	}
	count := len(record.Run.Steps)
	r := &run{Run: record.Run, steps: make([]step, count), jobs: make([]sla.Job, count), left: count}
	for i, links := range r.Steps {
		st := &r.steps[i]
		st.run, st.index, st.waitsFor = r, i, len(links.Follows)
		for _, earlier := range links.Follows {
			r.steps[earlier].followers = append(r.steps[earlier].followers, st)
		}
		if links.Launcher != chain.None {
			st.waitsFor++
			r.steps[links.Launcher].children = append(r.steps[links.Launcher].children, st)
		}
		if r.Waits[i].Awaited {
			r.steps[links.Launcher].awaited++
		}
	}
	for i := range r.steps {
		switch {
		case r.steps[i].waitsFor > 0:
		case i == 0:
			s.submitStep(&r.steps[i])
		default:
			s.planStep(&r.steps[i], r.Apps[i].SubmitMs, submitStep)
		}
	}
	return s.chains.err
}

func (s *sim) planStep(st *step, atMs int64, what action) {
	s.chains.due++
	s.agenda.add(max(atMs, s.nowMs), plan{app: &app{step: st}, action: what})
}

// actOnStep carries out what planStep has planned.
func (s *sim) actOnStep(p plan) {
	s.chains.due--
	if p.action == submitStep {
		s.submitStep(p.app.step)
		return
	}
	r := p.app.step.run
	r.left--
	s.release(p.app.step, "")
	if r.left == 0 {
		r.report(false)
	}
}

func (s *sim) submitStep(st *step) {
	moved := *st.record()
	moved.SubmitMs = s.nowMs
	if st.awaited > 0 {
		moved.TailMs = st.run.Waits[st.index].TailMs
	}
	s.chains.err = cmp.Or(s.chains.err, s.submit(&moved, st))
}

// recordOf returns an application as the trace has it. A step is played as a copy with another submit time.
func recordOf(played *trace.App, st *step) *trace.App {
	if st == nil {
		return played
	}
	return st.record()
}

// passOver leaves out a step that is an incident. What follows it comes as if it had taken its recorded time.
func (s *sim) passOver(st *step) {
	if st != nil {
		st.run.hasIncident = true
		s.stepStarted(st, "")
		s.planStep(st, s.nowMs+st.record().TookMs(), passStep)
	}
}

// enterStep reports whether a step is to be submitted. One that needs an application which failed is ended instead.
func (s *sim) enterStep(a *app) bool {
	if a.step == nil {
		return true
	}
	a.step.app = a
	if a.step.failedAfter == "" {
		return true
	}
	a.over = true
	a.failure = fmt.Sprintf("it follows %s, which did not run to its end", a.step.failedAfter)
	s.ended(a, &cluster.AppReport{})
	return false
}

// stepStarted lets a launcher's children come. It accepts a nil step.
func (s *sim) stepStarted(st *step, failed string) {
	if st == nil || st.started {
		return
	}
	st.started = true
	for _, child := range st.children {
		s.unblock(child, failed)
	}
}

func (s *sim) unblock(st *step, failed string) {
	st.failedAfter = cmp.Or(st.failedAfter, failed)
	st.waitsFor--
	if st.waitsFor == 0 {
		s.planStep(st, s.nowMs+st.run.Waits[st.index].GapMs, submitStep)
	}
}

// release moves on all that waits for a step's end.
func (s *sim) release(st *step, failed string) {
	s.stepStarted(st, failed)
	for _, follower := range st.followers {
		s.unblock(follower, failed)
	}
	if !st.run.Waits[st.index].Awaited {
		return
	}
	launcher := &st.run.steps[st.run.Steps[st.index].Launcher]
	launcher.awaited--
	if launcher.app != nil && !launcher.app.over {
		s.moveOn(launcher.app)
	}
}

// awaitsChildren reports whether the application is a launcher that cannot end yet.
func (a *app) awaitsChildren() bool { return a.step != nil && a.step.awaited > 0 }

// stepEnded tells a job of its chain, and gives the last one of a run the outcome of the whole.
func (s *sim) stepEnded(a *app, j *sla.Job) {
	st := a.step
	if st == nil {
		return
	}
	r := st.run
	j.Chain, j.ShiftMs = r.Name, a.SubmitMs-st.record().SubmitMs
	r.jobs[st.index] = *j
	r.left--
	var failed string
	if j.Never {
		failed = cmp.Or(st.failedAfter, a.ID)
	}
	s.release(st, failed)
	if r.left == 0 && !r.hasIncident && r.Apps[0].SubmitMs >= s.header.FromMs {
		j.Completes = sla.NewRun(&r.Run.Run, r.jobs)
		s.scoreRun(r.Run, j.Completes)
	}
}

// reportWithRun holds back what hindered a step until its run is judged, since each step has a part in a miss.
func (s *sim) reportWithRun(a *app, j *sla.Job, missedSLA bool) {
	if a.step == nil || !s.options.SLAs.HasChains() {
		s.reportObstacles(a, j, missedSLA)
		return
	}
	r := a.step.run
	r.reports = append(r.reports, func(runMissed bool) { s.reportObstacles(a, j, missedSLA || runMissed) })
	if r.left == 0 {
		r.report(missedSLA && j.Completes != nil)
	}
}

func (r *run) report(missed bool) {
	for _, report := range r.reports {
		report(missed)
	}
	r.reports = nil
}
