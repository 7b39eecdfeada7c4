package sla

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/clew-project/clew/internal/base/recurring"
	"github.com/clew-project/clew/internal/record/chain"
)

// Chain says which chains an SLA is about.
type Chain struct {
	Name string
	// Pattern matches their names. Jobs, if any, match the names of the applications that make up the chain.
	Pattern *regexp.Regexp
	Jobs    []*regexp.Regexp
}

// matches also accepts a name as reports give it, with a # for each part that differs from run to run.
func (c *Chain) matches(name string) bool {
	return c.Pattern.MatchString(name) || strings.Contains(c.Name, "#") && c.Pattern.MatchString(recurring.Pattern(name))
}

// Run is how one run of a chain went.
type Run struct {
	// Job is the run as one job, from its first submission to its last end. Its waits are those on the critical path.
	Job
	Queues []string
	Path   []PathStep

	links *chain.Run
}

// PathStep is an application on a critical path.
type PathStep struct {
	App   string `json:"app"`
	Name  string `json:"name,omitempty"`
	Queue string `json:"queue"`
	// SubmitMs counts from the start of the run.
	SubmitMs     int64 `json:"submitMs"`
	StartDelayMs int64 `json:"startDelayMs"`
	WaitMs       int64 `json:"waitMs"`
	CompletionMs int64 `json:"completionMs"`
	Never        bool  `json:"never,omitempty"`
}

// Path is the critical path of one run.
type Path struct {
	Chain        string     `json:"chain"`
	SubmitMs     int64      `json:"submitMs"`
	CompletionMs int64      `json:"completionMs"`
	Steps        []PathStep `json:"steps"`
}

// CriticalPath returns the run's, as reports have it.
func (r *Run) CriticalPath() *Path { return &Path{r.Chain, r.SubmitMs, r.CompletionMs, r.Path} }

// NewRun takes a job for each step.
func NewRun(run *chain.Run, jobs []Job) *Run {
	first := slices.MinFunc(jobs, func(a, b Job) int { return cmp.Compare(a.SubmitMs, b.SubmitMs) })
	r := &Run{links: run, Job: Job{
		ID: first.ID, Name: run.Name, User: first.User, Queue: first.Queue, SubmitMs: first.SubmitMs,
		Chain: run.Name, ShiftMs: first.ShiftMs, Started: true, Finished: true,
	}}
	spans := make([]chain.Span, len(jobs))
	for i, j := range jobs {
		spans[i] = chain.Span{SubmitMs: j.SubmitMs, EndMs: j.SubmitMs + j.CompletionMs}
		r.CompletionMs = max(r.CompletionMs, spans[i].EndMs-r.SubmitMs)
		r.Started = r.Started && j.Started
		r.Finished = r.Finished && j.Finished
		r.Never = r.Never || j.Never
		if !slices.Contains(r.Queues, j.Queue) {
			r.Queues = append(r.Queues, j.Queue)
		}
	}
	for _, i := range chain.CriticalPath(run.Steps, spans) {
		j := &jobs[i]
		r.StartDelayMs += j.StartDelayMs
		r.WaitMs += j.WaitMs
		r.Path = append(r.Path, PathStep{
			App: j.ID, Name: j.Name, Queue: j.Queue, SubmitMs: j.SubmitMs - r.SubmitMs,
			StartDelayMs: j.StartDelayMs, WaitMs: j.WaitMs, CompletionMs: j.CompletionMs, Never: j.Never,
		})
	}
	return r
}

// With returns the run as it goes if its steps take other times.
func (r *Run) With(jobs []Job) *Run { return NewRun(r.links, jobs) }

// CoversRun reports whether the SLA is about a run as a whole.
func (s *SLA) CoversRun(r *Run) bool { return s.Chain != nil && s.Covers(&r.Job) && s.inWindow(&r.Job) }

// AddRun judges a run by the SLAs on chains, and reports whether it missed a limit.
func (t *Tally) AddRun(r *Run) (missed bool) {
	for i, s := range t.file.SLAs {
		if !s.CoversRun(r) {
			continue
		}
		counted, over := t.judge(i, &r.Job)
		missed = missed || over
		if !counted {
			continue
		}
		c := &t.counts[i]
		for _, queue := range r.Queues {
			c.queues[queue] = true
		}
		valueMs, _, _ := s.measure(&r.Job)
		if r.Never {
			valueMs = neverMs
		}
		rank := []int64{valueMs, r.CompletionMs}
		if c.worst == nil || slices.Compare(rank, c.worstRank) > 0 {
			c.worst, c.worstRank = r.CriticalPath(), rank
		}
	}
	return missed
}

// HasChains reports whether any SLA is about chains. It accepts a nil File.
func (f *File) HasChains() bool {
	return f != nil && slices.ContainsFunc(f.SLAs, func(s *SLA) bool { return s.Chain != nil })
}

// CoversChain reports whether any SLA is about the chain with a name.
func (f *File) CoversChain(name string) bool {
	return slices.ContainsFunc(f.SLAs, func(s *SLA) bool { return s.Chain != nil && s.Chain.matches(name) })
}

// ListedIn is for chain.Rules. It accepts a nil File.
func (f *File) ListedIn(appName string) string {
	if f == nil {
		return ""
	}
	matches := func(pattern *regexp.Regexp) bool { return pattern.MatchString(appName) }
	for _, s := range f.SLAs {
		if s.Chain != nil && slices.ContainsFunc(s.Chain.Jobs, matches) {
			return s.Chain.Name
		}
	}
	return ""
}

// chain returns nil for an SLA on single applications.
func (p *parser) chain(n *yaml.Node, f fields) *Chain {
	if f["chain"] == nil {
		if f["jobs"] != nil {
			p.errorf(f["jobs"], "jobs", "lists the applications of a chain, so the SLA needs a name for it as chain")
		}
		return nil
	}
	c := &Chain{Name: value(p, f, "chain", "", verbatim)}
	if cmp.Or(f["queue"], f["app"], f["tag"]) != nil {
		p.errorf(n, c.Name, "an SLA on a chain covers all of its applications, so it has no queue, app or tag")
	}
	// A tag comes in lower case, whatever the workflow is called.
	pattern, err := parsePattern(c.Name)
	if err == nil {
		c.Pattern, err = regexp.Compile("(?i)" + pattern.String())
	}
	if err != nil {
		p.errorf(f["chain"], "chain", "%v", err)
	}
	for _, item := range p.list(f, "jobs") {
		c.Jobs = append(c.Jobs, value(p, fields{"jobs": item}, "jobs", nil, parsePattern))
	}
	return c
}
