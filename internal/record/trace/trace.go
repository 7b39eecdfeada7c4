// Package trace is clew's format for a workload, and the importers that produce it. docs/plan/traces.md describes it.
//
// A trace says what applications wanted and how long their work took, not when they got it, so that it can
// be played under any configuration.
package trace

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/record/chain"
)

// Version is the version of the format.
const Version = 1

// Bounds on what a trace may hold.
const (
	MaxContainers = 100_000_000 // in one stage
	MaxStages     = 10_000      // in one application
	MaxNodes      = 200_000
	// MaxTimeMs is the start of the year 2200.
	MaxTimeMs = 7_258_118_400_000
)

// Trace is a header and the records that follow it, in the order of their times.
type Trace struct {
	Header
	Records iter.Seq2[Record, error]
}

// Header is a trace's first line.
type Header struct {
	Version int    `json:"clewTrace"`
	Source  string `json:"source,omitempty"`
	// The trace has the applications submitted from FromMs until ToMs. Earlier ones were still running at FromMs:
	// they are played, but not counted in reports.
	FromMs int64 `json:"fromMs"`
	ToMs   int64 `json:"toMs"`
	// Zone is the cluster's time zone, if it is known.
	Zone string `json:"zone,omitempty"`
	// Damaged says that the source had records which could not be read.
	Damaged bool `json:"damaged,omitempty"`
	// Notes say what was assumed, and what the source could not see.
	Notes  []string `json:"notes,omitempty"`
	Config *Config  `json:"config,omitempty"`
	// Hadoop is set where more is known of a Hadoop ResourceManager than that it was the source.
	Hadoop *HadoopSite `json:"hadoop,omitempty"`
	// WorkflowTag is the site's yarn.workflow-id.tag-prefix, which Config has only under Capacity.
	WorkflowTag string `json:"workflowTag,omitempty"`
	// Links is set by Link.
	Links chain.Findings `json:"-"`
}

// Record is one line. Exactly one field is set.
type Record struct {
	App  *App  `json:"app,omitempty"`
	Node *Node `json:"node,omitempty"`
	Gap  *Gap  `json:"gap,omitempty"`
}

// AtMs returns the time that records are ordered by.
func (r Record) AtMs() int64 {
	switch {
	case r.App != nil:
		return r.App.SubmitMs
	case r.Node != nil:
		return r.Node.AtMs
	}
	return r.Gap.FromMs
}

// Node says what a node offers from a time on. One without a size has left.
type Node struct {
	AtMs  int64  `json:"atMs"`
	ID    string `json:"id"`
	Rack  string `json:"rack,omitempty"`
	Label string `json:"label,omitempty"`
	// Shared marks a label that is not exclusive.
	Shared bool `json:"shared,omitempty"`
	Size   Size `json:"size,omitempty"`
	Machine
}

// Gap is a time of which the record is missing or incomplete.
type Gap struct {
	FromMs int64  `json:"fromMs"`
	ToMs   int64  `json:"toMs"`
	Reason string `json:"reason,omitempty"`
}

// App is one application.
type App struct {
	SubmitMs int64    `json:"submitMs"`
	ID       string   `json:"id"`
	Name     string   `json:"name,omitempty"`
	Type     string   `json:"type,omitempty"`
	User     string   `json:"user"`
	Queue    string   `json:"queue"`
	Tags     []string `json:"tags,omitempty"`
	Priority int32    `json:"priority,omitempty"`

	// Master is nil if the ApplicationMaster holds no container.
	Master *Master `json:"master,omitempty"`
	// PollMs is how often the master talks to the ResourceManager. It is zero where the times already include that delay.
	PollMs int64   `json:"pollMs,omitempty"`
	Stages []Stage `json:"stages,omitempty"`
	// TailMs runs from the end of the last container, or with none from registration, to the application's end.
	TailMs int64 `json:"tailMs,omitempty"`
	// GiveUpMs, if positive, ends an application whose master has no container that long after submission.
	GiveUpMs int64 `json:"giveUpMs,omitempty"`
	// StopMs, if positive, is how long after submission it was killed, or the trace ended. It ends then whatever it
	// has left to do, but not before it has done the work that it was seen to do.
	StopMs int64 `json:"stopMs,omitempty"`
	// Running marks one that had not ended when the trace did.
	Running bool `json:"running,omitempty"`
	// These are its completion time and start delay when it was recorded. A replay only checks itself by them.
	RecordedMs      int64 `json:"recordedMs,omitempty"`
	RecordedDelayMs int64 `json:"recordedDelayMs,omitempty"`
	// Partial marks an application that was only seen for part of its life.
	Partial bool `json:"partial,omitempty"`

	// It is submitted once the applications with the ids in Follows have ended, and its Launcher has started.
	Follows  []string `json:"follows,omitempty"`
	Launcher string   `json:"launcher,omitempty"`
	Chain    string   `json:"chain,omitempty"`
	// Link sets Run, in which it has the index Step. CopyOf is set in one that a replay has added as growth.
	Run    *Run `json:"-"`
	Step   int  `json:"-"`
	CopyOf *App `json:"-"`
}

// Master is an ApplicationMaster's container.
type Master struct {
	Size  Size    `json:"size"`
	Label *string `json:"label,omitempty"`
	// StartMs runs from its grant to its registration, and ExitMs from the application's end to its own.
	StartMs int64 `json:"startMs,omitempty"`
	ExitMs  int64 `json:"exitMs,omitempty"`
	Use     Use   `json:"use,omitzero"`
}

// Stage is a request for containers of one size. It is rigid and has Count, or elastic and has Phases.
type Stage struct {
	Size     Size    `json:"size"`
	Priority int32   `json:"priority,omitempty"`
	Label    *string `json:"label,omitempty"` // nil for the queue's default

	// The stage is asked for DelayMs after the application has finished After tasks, or with none after
	// it has registered. A rigid stage's containers are a task each, and an elastic stage is one task.
	After   int64 `json:"after,omitempty"`
	DelayMs int64 `json:"delayMs,omitempty"`

	// Count containers run for RunsMs each, which repeats if it is shorter. At most Parallel of them
	// are held or asked for at once, if that is positive.
	Count    int64   `json:"count,omitempty"`
	RunsMs   []int64 `json:"runsMs,omitempty"`
	Parallel int64   `json:"parallel,omitempty"`
	// Backlog is how many of Count were still waiting when the application was stopped.
	Backlog int64 `json:"backlog,omitempty"`

	Phases []Phase `json:"phases,omitempty"`
	// StartupMs is how long each container of an elastic stage is held without getting on with the work.
	StartupMs int64 `json:"startupMs,omitempty"`

	// Uses are those of an even sample of its containers. They repeat, as run times do.
	Uses []Use `json:"uses,omitempty"`
}

// Phase wants Width containers until they have run for WorkMs in all. With a width of zero it is a pause of WorkMs.
type Phase struct {
	Width  int64 `json:"width"`
	WorkMs int64 `json:"workMs"`
	// Starts counts the containers that were granted in the phase when it was recorded. Their start-up is in WorkMs.
	Starts int64 `json:"starts,omitempty"`
}

// ElasticLossMs is the most work that an elastic stage loses with a container: that of the tasks under way in it.
const ElasticLossMs = 30 * human.SecondMs

// Elastic reports whether the stage's work can be spread over any number of containers.
func (s *Stage) Elastic() bool { return len(s.Phases) > 0 }

// Tasks returns what the stage counts for in another's After.
func (s *Stage) Tasks() int64 {
	if s.Elastic() {
		return 1
	}
	return s.Count
}

// WorkMs returns the sum of the run times of the stage's containers.
func (s *Stage) WorkMs() (ms float64) {
	for _, p := range s.Phases {
		if p.Width > 0 {
			ms += float64(p.WorkMs)
		}
	}
	n := int64(len(s.RunsMs))
	for i, runMs := range s.RunsMs {
		ms += float64(runMs) * float64((s.Count+n-1-int64(i))/n)
	}
	return ms
}

// Size is an amount of each resource type, by Hadoop's name for it.
type Size map[string]int64

// NewSize returns a size of memory and vcores.
func NewSize(memoryMB, vcores int64) Size {
	return Size{resource.MemoryName: memoryMB, resource.VCoresName: vcores}
}

// SizeOf names the amounts of a vector.
func SizeOf(v resource.Vector, types resource.Types) Size {
	size := Size{}
	for i, t := range types {
		if v[i] != 0 {
			size[t.Name] = v[i]
		}
	}
	return size
}

// Vector returns the amounts of the given types, and the name of a type that it had to leave out, if there is one.
func (s Size) Vector(types resource.Types) (v resource.Vector, unknown string) {
	for name, amount := range s {
		if i := types.Index(name); i >= 0 {
			v[i] = amount
		} else if amount != 0 {
			unknown = max(unknown, name)
		}
	}
	return v, unknown
}

func (s Size) check() error {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if s[name] < 0 || s[name] > 1<<40 {
			return fmt.Errorf("%s is %d, which is out of range", name, s[name])
		}
	}
	return nil
}

// Check returns what makes a record impossible to play.
func (r Record) Check() error {
	switch {
	case r.App != nil && r.Node == nil && r.Gap == nil:
		if err := r.App.check(); err != nil {
			return fmt.Errorf("application %s: %w", r.App.ID, err)
		}
	case r.Node != nil && r.App == nil && r.Gap == nil:
		if err := errors.Join(r.Node.Size.check(), r.Node.check()); err != nil {
			return fmt.Errorf("node %s: %w", r.Node.ID, err)
		}
	case r.Gap == nil || r.App != nil || r.Node != nil:
		return errors.New("a record has exactly one of app, node and gap")
	}
	if atMs := r.AtMs(); atMs < 0 || atMs > MaxTimeMs {
		return fmt.Errorf("the time %d is not in milliseconds between the years 1970 and 2200", atMs)
	}
	return nil
}

func (a *App) check() error {
	switch {
	case a.Queue == "" || a.User == "":
		return errors.New("it needs a queue and a user")
	case len(a.Stages) > MaxStages:
		return fmt.Errorf("it has more than %d stages", MaxStages)
	}
	err := checkDurations(a.PollMs, a.TailMs, a.GiveUpMs, a.StopMs)
	if m := a.Master; m != nil {
		err = errors.Join(err, m.Size.check(), m.Use.check(), checkDurations(m.StartMs, m.ExitMs))
	}
	var tasks int64
	for i := range a.Stages {
		s := &a.Stages[i]
		if err := s.check(tasks); err != nil {
			return fmt.Errorf("stage %d: %w", i+1, err)
		}
		tasks += s.Tasks()
	}
	return err
}

func (s *Stage) check(earlierTasks int64) error {
	switch {
	case s.After < 0 || s.After > earlierTasks:
		return fmt.Errorf("it waits for %d tasks, but the stages before it have %d", s.After, earlierTasks)
	case s.Elastic() == (s.Count != 0 || len(s.RunsMs) > 0):
		return errors.New("it needs either count and runsMs, or phases")
	case !s.Elastic() && (s.Count < 1 || s.Count > MaxContainers || len(s.RunsMs) == 0 || s.Parallel < 0):
		return fmt.Errorf("it needs runsMs, and a count from 1 to %d", MaxContainers)
	case s.Backlog < 0 || s.Backlog > s.Count:
		return fmt.Errorf("its backlog of %d is not a part of its count of %d", s.Backlog, s.Count)
	}
	for _, p := range s.Phases {
		if p.Starts < 0 || p.Starts > MaxContainers || float64(p.Starts)*float64(s.StartupMs) > 1<<48 {
			return fmt.Errorf("a phase of %d starts of %d ms each is out of range", p.Starts, s.StartupMs)
		}
		if p.Width < 0 || p.Width > MaxContainers || p.WorkMs < 0 || p.WorkMs/max(p.Width, 1) > human.MaxDurationMs || p.WorkMs > 1<<53 {
			return fmt.Errorf("a phase of width %d and %d ms of work is out of range", p.Width, p.WorkMs)
		}
	}
	return errors.Join(s.Size.check(), checkUses(s.Uses),
		checkDurations(s.DelayMs, s.StartupMs), checkDurations(s.RunsMs...))
}

func checkDurations(all ...int64) error {
	for _, ms := range all {
		if ms < 0 || ms > human.MaxDurationMs {
			return fmt.Errorf("the duration %d ms is negative or over ten years", ms)
		}
	}
	return nil
}

// Of returns a trace of records in memory, which it sorts. It can be played any number of times.
// A header without a period gets that of the applications.
func Of(header Header, records []Record) Trace {
	slices.SortStableFunc(records, compareRecords)
	if header.ToMs == 0 {
		isApp := func(r Record) bool { return r.App != nil }
		if first := slices.IndexFunc(records, isApp); first >= 0 {
			header.FromMs, header.ToMs = records[first].AtMs(), records[len(records)-1].AtMs()+1
		}
	}
	header.Version = Version
	return Trace{header, func(yield func(Record, error) bool) {
		for _, r := range records {
			if !yield(r, nil) {
				return
			}
		}
	}}
}

// compareRecords puts nodes before the applications of the same millisecond.
func compareRecords(a, b Record) int {
	rank := func(r Record) int64 {
		if r.App != nil {
			return 2*r.AtMs() + 1
		}
		return 2 * r.AtMs()
	}
	return int(min(max(rank(a)-rank(b), -1), 1))
}

// All reads the records into memory.
func (t Trace) All() (records []Record, err error) {
	for r, err := range t.Records {
		if err != nil {
			return nil, err
		}
		records = append(records, r)
	}
	return records, nil
}
