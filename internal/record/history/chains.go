package history

import (
	"cmp"
	"context"
	"slices"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/record/chain"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
)

const (
	// chainReachMs is how far beyond a period the other applications of its runs are looked for.
	chainReachMs = 2 * human.DayMs
	// maxUnsettled bounds the finished applications that wait for the rest of their runs.
	maxUnsettled  = 100_000
	settleEveryMs = human.MinuteMs
)

// chainJudge puts applications together into the runs that an SLA file is about. It infers no links: one that is
// judged live must not come and go with the days that are looked at.
type chainJudge struct {
	file  *sla.File
	rules chain.Rules
}

func newChainJudge(file *sla.File, tagPrefix string) chainJudge {
	return chainJudge{file, chain.Rules{TagPrefix: tagPrefix, ListedIn: file.ListedIn}}
}

func chainJobOf(j *sla.Job) chain.Job {
	return chain.Job{
		ID: j.ID, Name: j.Name, User: j.User, Tags: j.Tags,
		SubmitMs: j.SubmitMs, EndMs: j.SubmitMs + j.CompletionMs, Running: !j.Finished,
	}
}

// concerns reports whether an application may be in a chain with an SLA.
func (c chainJudge) concerns(j *sla.Job) bool {
	name, ok := c.rules.Named(new(chainJobOf(j)))
	return ok && (name == "" || c.file.CoversChain(name))
}

// runs visits each run with its applications. The run is nil if one of them is an incident.
func (c chainJudge) runs(jobs []sla.Job, visit func(*sla.Run, []sla.Job)) {
	slices.SortFunc(jobs, func(a, b sla.Job) int {
		return cmp.Or(cmp.Compare(a.SubmitMs, b.SubmitMs), cmp.Compare(a.ID, b.ID))
	})
	linked := make([]chain.Job, len(jobs))
	for i := range jobs {
		linked[i] = chainJobOf(&jobs[i])
	}
	runs, _, _ := chain.Find(linked, c.rules) // only declared links can form a cycle
	isIncident := func(j sla.Job) bool { return c.file.IsIncident(j.ID, j.Queue, j.SubmitMs) }
	for i := range runs {
		var members []sla.Job
		for _, step := range runs[i].Steps {
			members = append(members, jobs[step.Job])
		}
		if slices.ContainsFunc(members, isIncident) {
			visit(nil, members)
		} else {
			visit(sla.NewRun(&runs[i], members), members)
		}
	}
}

// judgeChains adds the runs that began in a period to a tally.
func (h *History) judgeChains(ctx context.Context, file *sla.File, p period, tally *sla.Tally) error {
	if !file.HasChains() {
		return nil
	}
	judge := newChainJudge(file, h.slas.tagPrefix)
	var jobs []sla.Job
	around := period{max(p.fromMs-chainReachMs, 0), min(p.toMs, trace.MaxTimeMs) + chainReachMs}
	err := h.jobs(ctx, around, func(j *sla.Job) {
		if judge.concerns(j) {
			jobs = append(jobs, *j)
		}
	})
	judge.runs(jobs, func(r *sla.Run, _ []sla.Job) {
		if r != nil && p.holds(r.SubmitMs) {
			tally.AddRun(r)
		}
	})
	return err
}

func (s *watchedSLAs) concerns(j *sla.Job) bool {
	return s.file.HasChains() && newChainJudge(s.file, s.tagPrefix).concerns(j)
}

// MayBeInChain reports whether an application may be in a chain that one of the site's SLAs is about.
func (h *History) MayBeInChain(j *sla.Job) bool {
	h.slas.mu.Lock()
	defer h.slas.mu.Unlock()
	return h.slas.concerns(j)
}

// keepForChain takes a finished application, with the lock held.
func (s *watchedSLAs) keepForChain(j *sla.Job) {
	if s.concerns(j) {
		s.unsettled = append(s.unsettled[max(len(s.unsettled)-maxUnsettled, 0):], *j)
	}
}

// openRuns visits the runs that have not been counted yet, with the lock held.
func (s *watchedSLAs) openRuns(live []sla.Job, visit func(*sla.Run, []sla.Job)) {
	if !s.file.HasChains() {
		return
	}
	judge := newChainJudge(s.file, s.tagPrefix)
	jobs, ended := slices.Clone(s.unsettled), map[string]bool{}
	for i := range jobs {
		ended[jobs[i].ID] = true
	}
	for i := range live {
		if !ended[live[i].ID] && judge.concerns(&live[i]) {
			jobs = append(jobs, live[i])
		}
	}
	judge.runs(jobs, visit)
}

// OpenRuns visits the runs that the site's SLAs have not counted yet, each with its applications. Those are the given
// live ones, and those that have finished lately. Visit must not call the history.
func (h *History) OpenRuns(live []sla.Job, visit func(*sla.Run, []sla.Job)) {
	h.slas.mu.Lock()
	defer h.slas.mu.Unlock()
	h.slas.openRuns(live, func(r *sla.Run, members []sla.Job) {
		if r != nil {
			visit(r, members)
		}
	})
}

// settleChains counts the runs that are over. Nothing says that an application was a run's last, so that is known only
// once the run has paused for longer than any can.
func (h *History) settleChains() {
	s := &h.slas
	s.mu.Lock()
	waiting := len(s.unsettled) > 0
	s.mu.Unlock()
	if !waiting {
		return
	}
	var live []sla.Job
	var nowMs int64
	// After a tick, each application is either among these or has been given to add.
	err := h.tick(func(r *recorder, o *open) {
		if o.nowMs-s.settledMs >= settleEveryMs {
			live, nowMs, s.settledMs = r.liveJobs(o.nowMs), o.nowMs, o.nowMs
		}
	})
	if err == nil && nowMs > 0 {
		s.settle(live, nowMs)
	}
}

func (s *watchedSLAs) settle(live []sla.Job, nowMs int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stays := map[string]bool{}
	s.openRuns(live, func(r *sla.Run, members []sla.Job) {
		isRecent := func(j sla.Job) bool { return !j.Finished || nowMs-j.SubmitMs-j.CompletionMs <= chain.MaxPauseMs }
		if slices.ContainsFunc(members, isRecent) {
			for i := range members {
				stays[members[i].ID] = true
			}
		} else if r != nil && s.tally.AddRun(r) {
			s.log.Warn("a chain broke the limit of an SLA",
				"chain", r.Chain, "first", r.ID, "completion", human.Duration(r.CompletionMs))
		}
	})
	s.unsettled = slices.DeleteFunc(s.unsettled, func(j sla.Job) bool { return !stays[j.ID] })
}
