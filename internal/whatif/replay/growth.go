package replay

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
)

// MaxLoad bounds a factor of growth.
const MaxLoad = 100

// Growth is more or fewer applications than a trace has. docs/plan/growth.md describes it.
type Growth struct {
	// Load is the factor for the queues that have none of their own.
	Load    float64     `json:"load"`
	Queues  []QueueLoad `json:"queues,omitempty"`
	Tenants []Tenant    `json:"tenants,omitempty"`
}

// QueueLoad is the factor for a queue and those below it. Of two that cover a leaf, the nearer holds.
type QueueLoad struct {
	Queue string  `json:"queue"`
	Load  float64 `json:"load"`
}

// Tenant is a new queue with the applications of another, times a factor.
type Tenant struct {
	Queue string  `json:"queue"`
	Like  string  `json:"like"`
	Load  float64 `json:"load"`
}

// Grown is what a Growth has made of the applications of a period.
type Grown struct {
	Growth
	RecordedApps int64 `json:"recordedApps"`
	Apps         int64 `json:"apps"`
	// Work is the memory-seconds, as a multiple of those recorded.
	Work float64 `json:"work"`
}

// Times returns the growth with every factor multiplied. It accepts a nil Growth.
func (g *Growth) Times(factor float64) *Growth {
	g = cmp.Or(g, &Growth{Load: 1})
	more := &Growth{g.Load * factor, slices.Clone(g.Queues), slices.Clone(g.Tenants)}
	for i := range more.Queues {
		more.Queues[i].Load *= factor
	}
	for i := range more.Tenants {
		more.Tenants[i].Load *= factor
	}
	return more
}

// Check returns an error for a queue that none of a trace's applications ran in. It accepts a nil Growth.
func (g *Growth) Check(t trace.Trace) error {
	if g == nil {
		return nil
	}
	var unseen []string
	for _, q := range g.Queues {
		unseen = append(unseen, q.Queue)
	}
	for _, tenant := range g.Tenants {
		unseen = append(unseen, tenant.Like)
	}
	for r, err := range t.Records {
		if err != nil || len(unseen) == 0 {
			return err
		}
		unseen = slices.DeleteFunc(unseen, func(queue string) bool { return r.App != nil && ranIn(r.App, queue) })
	}
	if len(unseen) > 0 {
		return fmt.Errorf("the trace has no application in %s", unseen[0])
	}
	return nil
}

func pathOf(a *trace.App) string {
	if ids.QueueWithin(a.Queue, "root") {
		return a.Queue
	}
	return "root." + a.Queue
}

func ranIn(a *trace.App, queue string) bool { return sla.InQueue(pathOf(a), queue) }

// Factor spells a factor of growth.
func Factor(load float64) string { return strconv.FormatFloat(math.Round(100*load)/100, 'f', -1, 64) }

func (g *Grown) String() string {
	var parts []string
	if g.Load != 1 || len(g.Queues)+len(g.Tenants) == 0 {
		parts = append(parts, Factor(g.Load)+" times the recorded load")
	}
	for _, q := range g.Queues {
		parts = append(parts, fmt.Sprintf("%s times the load of %s", Factor(q.Load), q.Queue))
	}
	for _, t := range g.Tenants {
		parts = append(parts, fmt.Sprintf("a new tenant %s with %s times the load of %s", t.Queue, Factor(t.Load), t.Like))
	}
	return fmt.Sprintf("This is for %s: %s in place of %s, with %s times the work.",
		human.List(parts), human.Counted(g.Apps, "application"), human.Grouped(g.RecordedApps), Factor(g.Work))
}

// grower repeats and drops the applications of a trace as they pass. Its unit is an application or a whole run.
type grower struct {
	Grown
	fromMs int64
	// draws has the last draw for each class.
	draws              map[class]float64
	recordedWork, work float64
}

// class is units of about the same size in one queue. Each class gets its part of the growth, so that a few large
// applications do not decide by chance how much work is added.
type class struct {
	queue, tenant string
	size          int
}

// newGrower returns nil for no growth.
func newGrower(g *Growth, fromMs int64) *grower {
	if g == nil {
		return nil
	}
	return &grower{Grown: Grown{Growth: *g}, fromMs: fromMs, draws: map[class]float64{}}
}

func (g *grower) result() *Grown {
	if g == nil {
		return nil
	}
	g.Work = g.work / cmp.Or(g.recordedWork, 1)
	return &g.Grown
}

func (g *grower) grow(records []trace.Record) (grown []trace.Record) {
	if g == nil {
		return records
	}
	for _, r := range records {
		switch {
		case r.App == nil:
			grown = append(grown, r)
		case r.App.Step == 0:
			for _, a := range g.unitsFor(r.App) {
				grown = append(grown, trace.Record{App: a})
			}
		}
	}
	return grown
}

// unitsFor returns the first application of each unit that stands for a recorded one.
func (g *grower) unitsFor(first *trace.App) (units []*trace.App) {
	apps := []*trace.App{first}
	if first.Run != nil {
		apps = first.Run.Apps
	}
	var work float64
	for _, a := range apps {
		work += a.Work()[resource.MemoryName]
	}
	touches := func(queue string) bool {
		return slices.ContainsFunc(apps, func(a *trace.App) bool { return ranIn(a, queue) })
	}
	kind := class{queue: first.Queue, size: math.Ilogb(work + 1)}
	for n := range g.times(kind, g.loadOf(apps)) {
		units = append(units, repeat(first, n, nil))
	}
	for i, tenant := range g.Tenants {
		if !touches(tenant.Like) {
			continue
		}
		kind.tenant = tenant.Queue
		for n := range g.times(kind, tenant.Load) {
			units = append(units, repeat(first, n, &g.Tenants[i]))
		}
	}
	if first.SubmitMs >= g.fromMs {
		g.RecordedApps += int64(len(apps))
		g.Apps += int64(len(apps) * len(units))
		g.recordedWork += work
		g.work += work * float64(len(units))
	}
	return units
}

// loadOf returns the factor of the deepest queue that has one, and one of some applications in it or below it.
func (g *grower) loadOf(apps []*trace.App) float64 {
	load, deepest := g.Load, 0
	for _, q := range g.Queues {
		for _, a := range apps {
			depth := depthOf(q.Queue, a)
			if depth > 0 && depth >= deepest {
				load, deepest = q.Load, depth
			}
		}
	}
	return load
}

// depthOf returns where a queue is on the path to an application's, from 1 for the root, or 0 if it is not on it.
func depthOf(queue string, a *trace.App) (depth int) {
	path := pathOf(a)
	for end := len(path); end > 0 && sla.InQueue(path[:end], queue); end = strings.LastIndexByte(path[:end], '.') {
		depth = 1 + strings.Count(path[:end], ".")
	}
	return depth
}

// times returns how often the next unit of a class is played. Steps of the golden ratio spread the draws evenly over
// any stretch of the trace, and fall into step with no daily pattern. A unit's draw does not depend on the load, so a
// higher load has all that a lower one has.
func (g *grower) times(kind class, load float64) int {
	draw, known := g.draws[kind]
	if !known {
		hash := fnv.New32a()
		fmt.Fprint(hash, kind.size, kind.queue, kind.tenant)
		draw = float64(hash.Sum32()%1009) / 1009
	}
	_, draw = math.Modf(draw + math.Phi)
	g.draws[kind] = draw
	return int(load + draw)
}

// repeat returns a unit for the n-th time, from 0, in its own queue or for a tenant.
func repeat(first *trace.App, n int, tenant *Tenant) *trace.App {
	if n == 0 && tenant == nil {
		return first
	}
	if first.Run == nil {
		return twinOf(first, n, tenant)
	}
	run := *first.Run
	run.Apps = nil
	if tenant != nil {
		run.Name = tenant.Queue + "/" + run.Name
	}
	for _, a := range first.Run.Apps {
		twin := twinOf(a, n, tenant)
		twin.Run = &run
		run.Apps = append(run.Apps, twin)
	}
	return run.Apps[0]
}

// twinOf gives a tenant names and tags of its own, so that the SLAs of its model do not cover it.
func twinOf(a *trace.App, n int, tenant *Tenant) *trace.App {
	twin := *a
	twin.CopyOf = a
	if n > 0 {
		twin.ID += "+" + strconv.Itoa(n)
	}
	if tenant == nil {
		return &twin
	}
	twin.ID = tenant.Queue + "/" + twin.ID
	twin.Name = tenant.Queue + "/" + a.Name
	twin.User = tenant.Queue + "-" + a.User
	twin.Tags = slices.DeleteFunc(slices.Clone(a.Tags), func(tag string) bool { return !strings.HasPrefix(tag, "clew.") })
	if ranIn(a, tenant.Like) {
		twin.Queue = tenant.Queue
	}
	return &twin
}

// isIncident goes by the application as it was recorded, so that the copies of an incident are left out with it.
func (s *sim) isIncident(record *trace.App, queue string) bool {
	original := cmp.Or(record.CopyOf, record)
	if original.Queue != record.Queue {
		queue = original.Queue
	}
	return s.options.SLAs.IsIncident(original.ID, queue, original.SubmitMs)
}

// checkTenants keeps placement rules from putting a new tenant in some other queue.
func (s *sim) checkTenants() error {
	if s.options.Growth == nil {
		return nil
	}
	for _, tenant := range s.options.Growth.Tenants {
		_, _ = s.placeOf(&trace.App{Queue: tenant.Queue, User: tenant.Queue})
		if _, found := s.places[tenant.Queue]; !found {
			return fmt.Errorf("%s has no leaf queue for the new tenant %s: add one to the configuration, "+
				"or name another with --move %s=QUEUE", s.setup.Name, tenant.Queue, tenant.Queue)
		}
	}
	return nil
}
