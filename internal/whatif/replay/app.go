package replay

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/auth/acl"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/queues/placement"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
)

const (
	// maxUnheard is how many grants and completions the cluster keeps for a master before it calls to fetch them.
	maxUnheard = 512
	// maxLossesPerTask ends an application that is preempted over and over, and would keep the replay from ending.
	maxLossesPerTask = 1000
)

// app plays an ApplicationMaster.
type app struct {
	*trace.App
	id    ids.App
	queue string // as reports name it
	// stages are in the order in which they are triggered, and triggered counts those that have been.
	stages    []stage
	triggered int
	// runsMs holds the run times of the tasks with a planned end, by containerKey. Only a loss needs it, so it is
	// kept from the first one on.
	runsMs              map[int64]int64
	finished, taskCount int64
	losses              int64
	// backlog is how many of the tasks need not finish. finishing is the attempt whose end has been planned.
	backlog   int64
	finishing int32

	attempt    int32
	masterSeq  int64
	responseID int32
	// registered holds from registration until the attempt fails or the application ends.
	registered, polling, over, gone bool
	unheard                         int
	changed                         []int32 // the stages whose asks may be out of date

	sla.Milestones
	// failure says why the replay ended the application.
	failure   string
	obstacles map[Obstacle]int64
	// unfetched are its tenants since its last poll.
	unfetched []*tenant
	// step is nil unless it is in a chain.
	step *step
}

func containerKey(k *cluster.Container) int64 { return int64(k.Attempt)<<ids.EpochShift | k.Seq }

func (a *app) container(key int64) ids.Container {
	attempt := ids.Attempt{App: a.id, Seq: int32(key >> ids.EpochShift)}
	return ids.Container{Attempt: attempt, Seq: key & (1<<ids.EpochShift - 1)}
}

func (a *app) attemptID() ids.Attempt { return ids.Attempt{App: a.id, Seq: a.attempt} }

// place is where the applications of one of the trace's queues go, and the queue that reports list them under.
type place struct{ path, listed string }

// ErrNoQueue is part of the error for a queue that a trace has and a configuration lacks.
var ErrNoQueue = errors.New("no queue for it")

// placeOf keeps an application in the queue that it was recorded in. Only if that is gone do placement rules apply.
func (s *sim) placeOf(a *trace.App) (place, error) {
	known, ok := s.places[a.Queue]
	if ok {
		return known, nil
	}
	policy, tree := s.setup.Queues.Placement, placement.Live(s.view.Scheduler())
	name, full := a.Queue, a.Queue
	if !strings.HasPrefix(full, "root.") {
		full = "root." + name
	}
	path, err := policy.Resolve(tree, name)
	moves := s.options.Moves
	moved := cmp.Or(moves[name], moves[strings.TrimPrefix(full, "root.")], moves[full])
	if moved != "" && err != nil {
		name = moved
		path, err = policy.Resolve(tree, moved)
	}
	if err != nil {
		_, err = policy.Queue(full, true)
		if err == nil {
			path = full
		} else {
			_, last := placement.Split(full)
			path, err = policy.Resolve(tree, last)
		}
	}
	q, found := tree.Find(path)
	if found && !q.Leaf {
		err = fmt.Errorf("%s is not a leaf", path)
	}
	switch {
	case policy.Scheduler == scheduler.FIFO:
		s.places[a.Queue] = place{"root.default", full}
	case err == nil:
		s.places[a.Queue] = place{path, path}
	default:
		open := *policy
		open.ACLsEnabled = false // the user's groups are not known here
		submission := placement.Submission{User: acl.User{Name: a.User}, Queue: name, Name: a.Name, Tags: a.Tags}
		d, err := open.Place(tree, submission)
		if err != nil {
			return place{}, fmt.Errorf("application %s ran in %s, and %s has %w: %w",
				a.ID, a.Queue, s.setup.Name, ErrNoQueue, err)
		}
		return place{d.Queue, d.Queue}, nil
	}
	return s.places[a.Queue], nil
}

func (s *sim) submit(record *trace.App, st *step) error {
	where, err := s.placeOf(record)
	if err != nil {
		return err
	}
	if s.isIncident(recordOf(record, st), where.listed) {
		s.passOver(st)
		s.score.incidents++
		return nil
	}
	s.submitted++
	a := &app{App: record, id: ids.App{Seq: s.submitted}, queue: where.listed, Milestones: sla.NoMilestones, step: st}
	if !s.enterStep(a) {
		return nil
	}
	submission := &cluster.Submission{
		ID: a.id, User: a.User, Name: a.Name, Type: a.Type, Tags: a.Tags, Queue: where.path,
		Priority: a.Priority, SubmitMs: s.nowMs, MaxAttempts: 2,
	}
	if a.Master != nil {
		row, err := s.row(a, a.Master.Size, a.Master.Label)
		if err != nil {
			return err
		}
		row.Count = 1
		submission.Master = []scheduler.Request{row}
	}
	if err := s.prepareStages(a); err != nil {
		return err
	}
	s.apps[a.id] = a
	if err := s.cluster.Submit(submission); err != nil {
		s.cluster.Reject(submission, err.Error())
	} else if a.GiveUpMs > 0 {
		s.agenda.add(s.nowMs+a.GiveUpMs, plan{app: a, action: giveUp})
	}
	return nil
}

func (s *sim) row(a *app, size trace.Size, label *string) (scheduler.Request, error) {
	vector, unknown := size.Vector(s.types)
	if unknown != "" {
		return scheduler.Request{}, fmt.Errorf(
			"application %s asks for %s, which is not among the yarn.resource-types of %s", a.ID, unknown, s.setup.Name)
	}
	row := scheduler.Request{Location: scheduler.Anywhere, Size: vector}
	if label != nil && s.setup.Queues.Scheduler.Policy == scheduler.Capacity {
		row.Label, row.HasLabel = *label, true
	}
	return row, nil
}

func (s *sim) prepareStages(a *app) error {
	a.stages = make([]stage, len(a.Stages))
	for i := range a.Stages {
		record := &a.Stages[i]
		row, err := s.row(a, record.Size, record.Label)
		if err != nil {
			return err
		}
		row.Priority = record.Priority
		a.stages[i] = stage{Stage: record, row: row}
		a.taskCount += record.Tasks()
		a.backlog += record.Backlog
	}
	slices.SortStableFunc(a.stages, func(x, y stage) int { return cmp.Compare(x.After, y.After) })
	for i := range a.stages {
		a.stages[i].row.RequestID = int64(i)
	}
	return nil
}

// stands reports whether a plan has not lapsed.
func (p plan) stands() bool {
	a := p.app
	switch {
	case p.action == exitMaster:
		return !a.gone
	case a.over:
		return false
	case p.action == endTask && a.runsMs != nil:
		_, runs := a.runsMs[p.key]
		return runs
	case p.action == endPhase:
		return p.key == a.stages[p.stage].generation
	case p.action == register || p.action == finish:
		return p.key == int64(a.attempt)
	case p.action == giveUp:
		return a.masterSeq == 0
	}
	return true
}

// carryOut takes the plans of one moment. The tasks go first, so that the cluster can end them all at once.
func (s *sim) carryOut(plans []plan) {
	s.exits = s.exits[:0]
	for _, p := range plans {
		if p.action == endTask && p.stands() && !s.postponed(p) {
			s.exits = append(s.exits, p.app.container(p.key))
			s.endTask(p)
		}
	}
	s.exit(s.exits...)
	for _, p := range plans {
		if p.action != endTask && p.stands() {
			s.act(p)
		}
	}
}

func (s *sim) act(p plan) {
	a := p.app
	switch p.action {
	case endPhase:
		s.endPhase(a, p.stage)
	case openStage:
		s.openStage(a, p.stage)
	case register:
		s.register(a)
	case poll:
		s.poll(a)
	case finish:
		s.finish(a)
	case exitMaster:
		s.exit(ids.Container{Attempt: a.attemptID(), Seq: a.masterSeq})
	case submitStep, passStep:
		s.actOnStep(p)
	case giveUp:
		a.over = true
		_ = s.cluster.Kill(a.id, "")
	case fail:
		s.fail(a, a.failure)
	}
}

func (s *sim) masterGranted(a *app, attempt int32) {
	a.attempt = attempt
	atMs := s.nowMs
	if a.Master != nil {
		atMs += a.Master.StartMs
	}
	s.agenda.add(atMs, plan{app: a, key: int64(attempt), action: register})
}

// register starts an attempt. A later one keeps the work that earlier ones finished.
func (s *sim) register(a *app) {
	if _, err := s.cluster.RegisterMaster(a.attemptID(), cluster.MasterAddress{}); err != nil {
		s.fail(a, err.Error())
		return
	}
	a.registered, a.responseID = true, 0
	if a.RegisteredMs < 0 {
		a.RegisteredMs = s.nowMs
		s.stepStarted(a.step, "")
	}
	for i := range a.stages[:a.triggered] {
		a.stages[i].row.Count = 0
		s.review(a, int32(i))
	}
	s.moveOn(a)
}

// nextPollMs returns when the master next hears from the ResourceManager.
func (s *sim) nextPollMs(a *app) int64 {
	if a.PollMs == 0 {
		return s.nowMs
	}
	return a.RegisteredMs + (s.nowMs-a.RegisteredMs+a.PollMs-1)/a.PollMs*a.PollMs
}

// moveOn triggers the stages that the finished tasks allow, and after the last task the application's end.
func (s *sim) moveOn(a *app) {
	for a.triggered < len(a.stages) && a.stages[a.triggered].After <= a.finished {
		s.agenda.add(s.nowMs+a.stages[a.triggered].DelayMs, plan{app: a, stage: int32(a.triggered), action: openStage})
		a.triggered++
	}
	if a.finished < a.taskCount-a.backlog || !a.registered || a.finishing == a.attempt || a.awaitsChildren() {
		return
	}
	a.finishing = a.attempt
	endMs := s.nextPollMs(a)
	if a.backlog == 0 {
		endMs += a.TailMs
	}
	s.agenda.add(max(endMs, a.SubmitMs+a.StopMs), plan{app: a, key: int64(a.attempt), action: finish})
}

func (s *sim) pollSoon(a *app) {
	if !a.polling && a.registered {
		a.polling = true
		s.agenda.add(s.nextPollMs(a), plan{app: a, action: poll})
	}
}

// poll sends the asks that have changed. The master has no use for the reply: it has seen the grants as events.
func (s *sim) poll(a *app) {
	a.polling = false
	if !a.registered {
		return
	}
	request := cluster.AllocateRequest{ResponseID: a.responseID}
	for _, i := range a.changed {
		st := &a.stages[i]
		wanted := st.wanted()
		if wanted != st.row.Count {
			st.row.Count = wanted
			request.Asks = append(request.Asks, st.row)
		}
		st.changed = false
	}
	a.changed = a.changed[:0]
	a.unheard = 0
	if a.FirstAskMs < 0 && len(request.Asks) > 0 {
		a.FirstAskMs = s.nowMs
	}
	reply, err := s.cluster.Allocate(a.attemptID(), &request)
	if err != nil {
		s.fail(a, err.Error())
		return
	}
	a.responseID = reply.ResponseID
	if s.lender != nil {
		s.lender.polled = append(s.lender.polled, a)
	}
}

func (s *sim) finish(a *app) {
	if err := s.cluster.Unregister(a.attemptID(), cluster.StatusSucceeded, "", ""); err != nil {
		s.fail(a, err.Error())
		return
	}
	a.over, a.registered = true, false
	if a.Master != nil {
		s.agenda.add(s.nowMs+a.Master.ExitMs, plan{app: a, action: exitMaster})
	}
}

func (s *sim) fail(a *app, reason string) {
	a.over, a.registered, a.failure = true, false, reason
	_ = s.cluster.Kill(a.id, reason)
}

// lost deals with a container that the cluster has taken away.
func (s *sim) lost(a *app, e *cluster.Event) {
	k := &e.Container
	lostMs := s.nowMs - k.StartMs
	if k.AM && !a.over {
		a.registered, a.attempt = false, 0
	} else if !k.AM {
		lostMs = s.loseTask(a, k)
	}
	if e.Evicted && !a.over {
		s.lender.score.evictions++
		s.lender.score.lostMBMs += float64(k.Size[resource.Memory]) * float64(lostMs)
	}
	if a.over || recordOf(a.App, a.step).SubmitMs < s.header.FromMs {
		return
	}
	q := s.score.queue(a.queue)
	q.lostSeconds[resource.Memory] += float64(k.Size[resource.Memory]*lostMs) / 1000
	q.lostSeconds[resource.VCores] += float64(k.Size[resource.VCores]*lostMs) / 1000
	if e.Evicted {
		q.evictions++
	} else if e.Exit == cluster.ExitPreempted {
		q.preemptions++
	}
}
