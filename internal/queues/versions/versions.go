// Package versions keeps every queue configuration that has been in force, and is the one way by which it changes.
//
// The newest version is always the one in force, and a rollback adds a copy of an older one. The files on disk
// are never written. They become a version when they have changed and are then loaded: at a start, by
// refreshQueues, or by Fair's watcher.
package versions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/queues/review"
)

const (
	maxNoteBytes = 2000
	tickInterval = 500 * time.Millisecond
)

// Route is the way by which a version came.
type Route string

// The routes.
const (
	RouteStart    Route = "start"
	RouteRefresh  Route = "refreshQueues"
	RouteReload   Route = "reload"
	RouteApply    Route = "apply"
	RouteREST     Route = "scheduler-conf"
	RouteRollback Route = "rollback"
	RouteWatch    Route = "watch"
	RouteImport   Route = "import"
)

// Version describes one configuration.
type Version struct {
	Number int    `json:"number"`
	TimeMs int64  `json:"timeMs"`
	Author string `json:"author"`
	Route  Route  `json:"route"`
	Note   string `json:"note"`
	// Scheduler is capacity, fair or fifo.
	Scheduler string `json:"scheduler"`
	Watch     *Watch `json:"watch,omitempty"`
}

// ErrMoved is the error for a change that was prepared against a version which is no longer in force.
var ErrMoved = errors.New("the configuration changed meanwhile")

// ErrUnknown is the error for a version that is not kept.
var ErrUnknown = errors.New("no such version")

// Cluster is the running ResourceManager.
type Cluster interface {
	// Update calls choose with the scheduler to itself and, unless that returns nil, puts the result in force
	// in the same step.
	Update(choose func(scheduler.View) (*queueconf.Result, error)) error
}

// Judge looks at the applications submitted from a watch's start until toMs. It returns a sentence on an SLA that they
// have missed or a limit on Slowdown that they have broken, or "".
type Judge func(ctx context.Context, w Watch, toMs int64) (string, error)

// Record is a value under a key. In a write, a nil Value deletes the key.
type Record struct {
	Key   string
	Value []byte
}

// Store keeps the versions durably.
type Store interface {
	// Load passes the records under prefix to decode, in key order. One that is unsound, or that decode refuses, is
	// passed to damaged and set aside.
	Load(ctx context.Context, prefix string, decode func(Record) error, damaged func(key string, cause error)) error
	// Write applies the records in order. After an error, some prefix of them has been applied.
	Write(ctx context.Context, records []Record) error
}

// Options is what a Manager works with.
type Options struct {
	Cluster Cluster
	// Store is nil if versions last only as long as the process.
	Store Store
	// ID tells apart the ResourceManagers that share a store, each with files of its own.
	ID string
	// StaleFiles says that the files cannot be loaded now, and that Open gets them as they once were. They are no edit.
	StaleFiles bool
	// Self is the author of what the daemon does by itself.
	Self string
	// Judge is nil if there is no history to judge SLAs by.
	Judge Judge
	// NowMs is the scheduler's clock, by which a watch runs. Without it that is the wall clock.
	NowMs func() int64
	Log   *slog.Logger
}

// Manager is safe for concurrent use.
type Manager struct {
	Options
	mu      sync.Mutex
	site    *conf.Config // as last loaded
	records []*record    // oldest first
	state   state
	unsaved map[string]any // by key; nil deletes
	failing bool           // the last save failed
	// plain is the newest version, parsed, without the queues that are draining.
	plain    *queueconf.Result
	compared Content // the files as Status last found them
	watcher  fileWatcher
	run      watchRun
}

func (m *Manager) current() *record { return m.records[len(m.records)-1] }

func (m *Manager) find(number int) (*record, error) {
	i := slices.IndexFunc(m.records, func(r *record) bool { return r.Number == number })
	if i < 0 {
		return nil, fmt.Errorf("%w: %d, and those kept are %d to %d", ErrUnknown, number, m.records[0].Number, m.current().Number)
	}
	return m.records[i], nil
}

// Request is a change that someone asks for.
type Request struct {
	// Base is the version that the change was prepared against. Zero takes whichever is in force.
	Base int `json:"base"`
	// A nil Content.Site keeps the site keys that are in force.
	Content Content `json:"content"`
	Note    string  `json:"note"`
	DryRun  bool    `json:"dryRun"`
	Watch   *Watch  `json:"watch,omitempty"`

	Author string `json:"-"`
	Route  Route  `json:"-"`
}

// drains reports whether a route may remove a busy queue. Hadoop's routes refuse to, as they do in Hadoop.
func (r Route) drains() bool { return r == RouteApply || r == RouteRollback || r == RouteWatch }

// Outcome is what a change did or, in a dry run, would do.
type Outcome struct {
	// Base was in force before, and Version is now. They are equal after a dry run, or if nothing differs.
	Base     int             `json:"base"`
	Version  int             `json:"version"`
	Changes  []review.Change `json:"changes"`
	Warnings conf.Problems   `json:"warnings"`
	// Draining are removed, but stay, stopped, until their applications end.
	Draining []string `json:"draining"`
}

// Apply validates a change, puts it in force in one step, and stores it. After an error nothing has changed.
func (m *Manager) Apply(ctx context.Context, request Request) (*Outcome, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.apply(ctx, request)
}

// Rollback is Apply with the content of a kept version or, if that is zero, of the one before the newest.
func (m *Manager) Rollback(ctx context.Context, to int, request Request) (*Outcome, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.rollback(ctx, to, request)
}

func (m *Manager) rollback(ctx context.Context, to int, request Request) (*Outcome, error) {
	if to == 0 {
		to = m.current().Number - 1
	}
	target, err := m.find(to)
	if err != nil {
		return nil, err
	} else if target.Scheduler != m.current().Scheduler {
		return nil, fmt.Errorf("version %d is for the %s scheduler, and changing the scheduler takes a restart", to, target.Scheduler)
	}
	request.Content, request.Note = target.content(), joinNotes(fmt.Sprintf("back to version %d", to), request.Note)
	return m.apply(ctx, request)
}

func joinNotes(first, second string) string {
	if second == "" {
		return first
	}
	return first + ": " + second
}

func (m *Manager) apply(ctx context.Context, request Request) (*Outcome, error) {
	before := m.current()
	if request.Base != 0 && request.Base != before.Number {
		return nil, fmt.Errorf("%w: version %d, by %s, is in force and not %d", ErrMoved, before.Number, before.Author, request.Base)
	}
	if request.Content.Site == nil {
		request.Content.Site = before.content().Site
	}
	next, added, err := m.prepare(ctx, request)
	if err != nil {
		return nil, err
	}
	old, outcome := m.plain, &Outcome{Base: before.Number, Version: before.Number}
	nodes, draining, err := m.install(next, request.Route.drains(), request.DryRun)
	if err != nil {
		return nil, err
	}
	outcome.Draining = slices.Sorted(maps.Keys(draining))
	var ending conf.Problems
	if m.openWatch() != nil && added.Fingerprint != before.Fingerprint {
		ending = warning("a new version ends the watch on version %d", before.Number)
	}
	if !request.DryRun {
		if added.Fingerprint != before.Fingerprint {
			m.add(added)
		} else if request.Watch != nil {
			outcome.Warnings = warning("nothing differs from the version in force, so nothing is watched")
		}
		outcome.Version = m.current().Number
		if request.Route == RouteApply {
			m.noteIfOnDisk(added.Fingerprint)
		}
		if err := m.save(ctx); err != nil {
			outcome.Warnings = warning("the change is in force, but a restart would undo it until it can be stored: %v", err)
		}
	}
	if request.Route != RouteApply && request.Route != RouteRollback {
		return outcome, nil // nobody reads the rest
	}
	changes, warnings := Review(old, next, nodes)
	outcome.Changes, outcome.Warnings = changes, slices.Concat(warnings, ending, outcome.Warnings)
	return outcome, nil
}

// Review returns the effects of a change and the warnings that it brings. With no nodes it assumes some.
func Review(old, next *queueconf.Result, nodes []review.NodeGroup) ([]review.Change, conf.Problems) {
	if nodes == nil {
		nodes = review.Assume(old.Scheduler, next.Scheduler)
	}
	return review.Diff(old, next, nodes), slices.Concat(next.Warnings, newAdvice(old, next, nodes))
}

// newAdvice leaves out what was as true before the change, so that what the change brings stands out.
func newAdvice(old, next *queueconf.Result, nodes []review.NodeGroup) conf.Problems {
	known := map[[2]string]bool{}
	for _, p := range review.Advise(old, nodes) {
		known[[2]string{p.Key, p.Message}] = true
	}
	return slices.DeleteFunc(review.Advise(next, nodes), func(p conf.Problem) bool { return known[[2]string{p.Key, p.Message}] })
}

func warning(format string, args ...any) conf.Problems {
	return conf.Problems{{Message: fmt.Sprintf(format, args...), Warning: true}}
}

func (m *Manager) prepare(ctx context.Context, request Request) (*queueconf.Result, *record, error) {
	if len(request.Note) > maxNoteBytes {
		return nil, nil, fmt.Errorf("a note is limited to %d bytes", maxNoteBytes)
	}
	next, err := request.Content.Parse(m.site)
	if err != nil {
		return nil, nil, err
	}
	request.Content.Files = next.Files // without any that nothing refers to
	added, err := newRecord(request, next)
	if err == nil && request.Watch != nil {
		added.Watch, err = m.startWatch(ctx, *request.Watch, next)
	}
	return next, added, err
}

// install puts a configuration in force, or only checks that it could be. It returns the size of each partition.
func (m *Manager) install(
	next *queueconf.Result, drain, dryRun bool,
) (nodes []review.NodeGroup, draining drainingQueues, err error) {
	err = m.Cluster.Update(func(s scheduler.View) (*queueconf.Result, error) {
		nodes, draining = PartitionsOf(s), busyQueues(s, next.Scheduler)
		if !drain {
			maps.DeleteFunc(draining, func(path string, _ *scheduler.QueueConfig) bool { return m.state.Draining[path] == nil })
		}
		if dryRun {
			return nil, s.CheckConfig(draining.onto(next).Scheduler)
		}
		return draining.onto(next), nil
	})
	if err == nil && !dryRun {
		m.plain, m.state.Draining = next, draining
		m.unsaved[stateKey] = &m.state
	}
	return nodes, draining, err
}

// PartitionsOf returns each partition that has resources, as one node.
func PartitionsOf(s scheduler.View) (nodes []review.NodeGroup) {
	for _, label := range s.Partitions() {
		if total := s.QueueInfo(s.Queue("root"), label).Guarantee; !total.IsZero() {
			nodes = append(nodes, review.NodeGroup{Count: 1, Size: total, Label: label})
		}
	}
	return nodes
}

// Run reloads Fair's file, removes drained queues and keeps the watch, until ctx ends.
func (m *Manager) Run(ctx context.Context) {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for {
		m.tick(ctx)
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (m *Manager) tick(ctx context.Context) {
	m.judge(ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reloadIfChanged(ctx)
	m.finishDraining()
	m.keepWatch(ctx)
	_ = m.save(ctx) // it logs a failure, and the next tick tries again
}

// Status is the history, and how the files stand to it.
type Status struct {
	Current  int       `json:"current"`
	Versions []Version `json:"versions"` // newest first
	Draining []string  `json:"draining"`
	Disk     Disk      `json:"disk"`
	// Durable is false if the versions end with the process, or the newest cannot be stored.
	Durable bool `json:"durable"`
}

// Status reads the files, with the given site, to compare them with the version in force.
func (m *Manager) Status(site *conf.Config, siteErr error) Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	status := Status{
		Current: m.current().Number, Draining: slices.Sorted(maps.Keys(m.state.Draining)),
		Disk: m.compareDisk(site, siteErr), Durable: m.Store != nil && !m.failing,
	}
	for _, r := range slices.Backward(m.records) {
		status.Versions = append(status.Versions, r.describe())
	}
	return status
}

// Detail is a version with its content.
type Detail struct {
	Version
	Content Content `json:"content"`
}

// Get returns a kept version or, for zero, the one in force.
func (m *Manager) Get(number int) (Detail, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r, err := m.find(cmp.Or(number, m.current().Number))
	if err != nil {
		return Detail{}, err
	}
	return Detail{r.describe(), r.content()}, nil
}

// Diff returns the effective changes from one kept version to another, on the cluster as it is now.
func (m *Manager) Diff(from, to Detail) ([]review.Change, error) {
	m.mu.Lock()
	site := m.site.Clone()
	m.mu.Unlock()
	var results [2]*queueconf.Result
	for i, detail := range [...]Detail{from, to} {
		var err error
		site.Set(queueconf.ClassKey, detail.Scheduler)
		if results[i], err = detail.Content.Parse(site); err != nil {
			return nil, fmt.Errorf("version %d does not go with today's site: %w", detail.Number, err)
		}
	}
	var nodes []review.NodeGroup
	err := m.Cluster.Update(func(s scheduler.View) (*queueconf.Result, error) {
		nodes = PartitionsOf(s)
		return nil, nil
	})
	if nodes == nil {
		nodes = review.Assume(results[0].Scheduler, results[1].Scheduler)
	}
	return review.Diff(results[0], results[1], nodes), err
}
