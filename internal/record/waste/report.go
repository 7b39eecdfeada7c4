package waste

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/base/recurring"
	"github.com/clew-project/clew/internal/record/sla"
)

// The ways to group applications.
const (
	ByApp   = "app"
	ByJob   = "job"
	ByUser  = "user"
	ByQueue = "queue"
)

// Groupings lists them.
var Groupings = []string{ByApp, ByJob, ByUser, ByQueue}

// maxGroups bounds the memory of one report.
const maxGroups = 500_000

// ErrTooMany is the error for a period with more than maxGroups rows.
var ErrTooMany = errors.New("too many rows")

// Query selects applications. One counts whole, in the period in which it ends. One that runs counts as ending now.
type Query struct {
	FromMs, ToMs, NowMs int64
	By                  string
	// Queue takes in those below it. Name stands for every name with the same pattern.
	Queue, User, Name string
	Limit             int
	// MayView is asked where rows name applications or jobs. If it is nil, all may be viewed.
	MayView  func(*Run) bool
	Rounding Rounding
}

// Report is asked against used, the largest loss first.
type Report struct {
	By     string `json:"by"`
	FromMs int64  `json:"fromMs"`
	ToMs   int64  `json:"toMs"`
	Rows   []Row  `json:"rows"`
	// Total covers the Rows, and the Omitted ones that are past the limit.
	Total   Row `json:"total"`
	Omitted int `json:"omittedRows"`
	// Hidden counts the applications that are left out because the caller may not view them, and Unknown those of
	// whose use nothing is known.
	Hidden  int `json:"hiddenApps"`
	Unknown int `json:"unknownApps"`
}

// Row is one application, job, user or queue. It has those of the first five fields that tell which.
type Row struct {
	ID    string `json:"id,omitempty"`
	Name  string `json:"name,omitempty"`
	Type  string `json:"type,omitempty"`
	User  string `json:"user,omitempty"`
	Queue string `json:"queue,omitempty"`

	// Running counts those of the Apps that have not ended.
	Apps    int `json:"apps"`
	Running int `json:"running"`
	Sum
	// IdleMBSeconds is the loss: what each application asked for and did not use.
	IdleMBSeconds float64 `json:"idleMBSeconds"`

	// Sizes is for an application, and Advice for a job.
	Sizes  []Size   `json:"sizes,omitempty"`
	Advice []Advice `json:"advice,omitempty"`
}

func (r *Row) add(other *Row) {
	r.Apps += other.Apps
	r.Running += other.Running
	r.Sum.add(other.Sum)
	r.IdleMBSeconds += other.IdleMBSeconds
}

type rowKey struct {
	id, queue string
	job       recurring.Job
}

type group struct {
	Row
	evidence jobEvidence
	isHidden bool
}

// Tally makes a Report of runs that come in any order. Of two with one ID, it takes the first.
type Tally struct {
	query   Query
	pattern string
	groups  map[rowKey]*group
	taken   map[string]bool
	// owners has the users of the groups, which spares most other runs the search for their pattern.
	owners  map[string]bool
	unknown int
}

// NewTally returns an empty one.
func NewTally(q Query) *Tally {
	return &Tally{
		query: q, pattern: recurring.Pattern(q.Name),
		groups: map[rowKey]*group{}, taken: map[string]bool{}, owners: map[string]bool{},
	}
}

// Add takes a run if the query selects it.
func (t *Tally) Add(run *Run) error {
	if t.taken[run.ID] || !t.selects(run) {
		return nil
	}
	g := t.groupOf(run)
	if len(t.groups) > maxGroups {
		return ErrTooMany
	}
	t.take(g, run)
	row := Row{Apps: 1, Sum: Total(run.Sizes)}
	if row.AskedMBSeconds == 0 {
		t.unknown++
		return nil
	}
	row.IdleMBSeconds = row.idleMBSeconds()
	if run.EndMs == 0 {
		row.Running = 1
	}
	g.add(&row)
	return nil
}

// NeedsEvidence reports whether AddEvidence must be given every run in history, once Add has had those of the period.
func (t *Tally) NeedsEvidence() bool { return t.query.By == ByJob && len(t.groups) > 0 }

// AddEvidence makes the advice for a selected job hold a run from another period or queue as well.
func (t *Tally) AddEvidence(run *Run) {
	if t.taken[run.ID] || !t.owners[run.User] {
		return
	}
	g := t.groups[rowKey{job: recurring.JobOf(run.User, run.Type, run.Name)}]
	if g != nil {
		t.take(g, run)
	}
}

func (t *Tally) selects(run *Run) bool {
	q := &t.query
	endMs := cmp.Or(run.EndMs, q.NowMs)
	return q.FromMs <= endMs && endMs < q.ToMs &&
		(q.Queue == "" || sla.InQueue(run.Queue, q.Queue)) &&
		(q.User == "" || run.User == q.User) &&
		(q.Name == "" || recurring.Pattern(run.Name) == t.pattern)
}

func (t *Tally) take(g *group, run *Run) {
	q := &t.query
	t.taken[run.ID], t.owners[run.User] = true, true
	if q.By == ByJob {
		g.evidence.add(run)
	}
	if (q.By == ByApp || q.By == ByJob) && q.MayView != nil && !q.MayView(run) {
		g.isHidden = true // and so is its job, whose advice would tell of it
	}
}

func (t *Tally) groupOf(run *Run) *group {
	var key rowKey
	var row Row
	switch t.query.By {
	case ByApp:
		key.id = run.ID
		row = Row{ID: run.ID, Name: run.Name, Type: run.Type, User: run.User, Queue: run.Queue, Sizes: run.Sizes}
	case ByJob:
		key.job = recurring.JobOf(run.User, run.Type, run.Name)
		row = Row{Name: key.job.Name, Type: key.job.Type, User: run.User}
	case ByUser:
		key.job.User, row.User = run.User, run.User
	default:
		key.queue, row.Queue = run.Queue, run.Queue
	}
	if t.groups[key] == nil {
		t.groups[key] = &group{Row: row}
	}
	return t.groups[key]
}

// Report sums up what has been added.
func (t *Tally) Report() *Report {
	q := &t.query
	r := &Report{By: q.By, FromMs: q.FromMs, ToMs: min(q.ToMs, q.NowMs), Rows: []Row{}, Unknown: t.unknown}
	var shown []*group
	for _, g := range t.groups {
		if g.isHidden {
			r.Hidden += g.Apps
		} else if g.Apps > 0 {
			shown = append(shown, g)
		}
	}
	slices.SortFunc(shown, compareGroups)
	for i, g := range shown {
		r.Total.add(&g.Row)
		if i >= q.Limit {
			r.Omitted++
			continue
		}
		g.Advice = g.evidence.advise(recurring.Job{User: g.User, Type: g.Type, Name: g.Name}, q.Rounding)
		r.Rows = append(r.Rows, g.Row)
	}
	return r
}

func compareGroups(a, b *group) int {
	return cmp.Or(
		cmp.Compare(b.IdleMBSeconds, a.IdleMBSeconds), strings.Compare(a.ID, b.ID), strings.Compare(a.Name, b.Name),
		strings.Compare(a.Type, b.Type), strings.Compare(a.User, b.User), strings.Compare(a.Queue, b.Queue))
}

// WithdrawAdvice puts a reason in place of every setting.
func (r *Report) WithdrawAdvice(reason string) {
	for _, row := range r.Rows {
		for i := range row.Advice {
			a := &row.Advice[i]
			if a.Settings != nil {
				a.AdvisedMB, a.Settings, a.Note, a.Reason = 0, nil, "", reason
			}
		}
	}
}
