package status

import (
	"cmp"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/core/why"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/web/figures"
	"github.com/clew-project/clew/internal/web/route"
)

// Queue is a row of the queue tree, in one partition. Its counts of applications are over all partitions.
type Queue struct {
	Path    string `json:"path"`
	Depth   int    `json:"depth"`
	Leaf    bool   `json:"leaf"`
	Dynamic bool   `json:"dynamic"`
	State   string `json:"state"`

	Guarantee resource.Amounts `json:"guarantee"`
	Maximum   resource.Amounts `json:"maximum"`
	Allocated resource.Amounts `json:"allocated"`
	Borrowed  resource.Amounts `json:"borrowed"`
	Pending   resource.Amounts `json:"pending"`
	// Lent is what its extra containers hold, which is no part of Allocated.
	Lent resource.Amounts `json:"lent,omitempty"`

	// Binding is the resource type that it has most of, for its guarantee, among those that the scheduler counts.
	Binding string `json:"binding"`

	Containers int64 `json:"containers"`
	Apps       int   `json:"apps"`
	// Waiting counts applications by class.
	Waiting map[string]int `json:"waiting"`
	// StarvedSinceMs is set while a leaf has demand and less than its guarantee.
	StarvedSinceMs int64 `json:"starvedSinceMs,omitempty"`
}

// Tree is the queues at and below one, each parent before its children.
type Tree struct {
	NowMs      int64            `json:"nowMs"`
	Scheduler  string           `json:"scheduler"`
	MemoryOnly bool             `json:"memoryOnly"`
	Partition  string           `json:"partition"`
	Partitions []string         `json:"partitions"`
	Total      resource.Amounts `json:"total"`
	Queues     []Queue          `json:"queues"`
	// Windows is set if the configuration has any.
	Windows *why.Windows `json:"windows,omitempty"`
	// Reading is set if the cluster runs Hadoop's ResourceManager.
	Reading *why.Reading `json:"reading,omitempty"`

	top    *figures.Queue
	config *scheduler.Config
}

func (a api) queues(r *route.Request) (*Tree, error) { return a.tree(r, "root", figures.Waits) }

func (a api) tree(r *route.Request, top string, detail figures.Detail) (*Tree, error) {
	partition := r.Query.Get("partition")
	t, err := route.Read(r, func(v *driver.View) (*Tree, error) {
		s := v.Scheduler()
		path, err := v.ResolveQueue(top)
		if err != nil {
			return nil, route.NotFound("%v", err)
		}
		if !slices.Contains(s.Partitions(), partition) {
			return nil, route.NotFound("there is no partition %.100q", partition)
		}
		if !s.Queue(path).IsLeaf() {
			detail &^= figures.Users
		}
		return &Tree{
			NowMs: v.NowMs(), Partition: partition, Partitions: s.Partitions(), Total: r.Driver.Types().Amounts(s.PartitionTotal(partition)),
			top: a.recorder.Queues(v, s.Queue(path), detail), config: s.Config(), Reading: v.Reading,
		}, nil
	})
	if err != nil {
		return nil, err
	}
	t.Scheduler, t.MemoryOnly, t.Queues = t.config.Policy.String(), t.config.MemoryOnly, []Queue{}
	t.Windows = why.WindowsAt(t.config, t.NowMs)
	for q := range t.top.All() {
		if p := q.In(partition); p != nil {
			t.Queues = append(t.Queues, queueRow(t.config, q, p))
		}
	}
	return t, nil
}

// binding names the resource type of which held is the greatest part of a bound. Memory wins a tie.
func binding(config *scheduler.Config, held, bound resource.Vector) string {
	name, most := resource.MemoryName, 0.0
	if config.MemoryOnly {
		return name
	}
	for d, t := range config.Types {
		part := float64(held[d]) / float64(bound[d])
		if bound[d] > 0 && part > most {
			name, most = t.Name, part
		}
	}
	return name
}

func queueRow(config *scheduler.Config, q *figures.Queue, p *figures.Partition) Queue {
	types := config.Types
	row := Queue{
		Binding: binding(config, cmp.Or(p.Allocated, p.Pending), cmp.Or(p.Guarantee, p.Total)),
		Path:    q.Path, Depth: strings.Count(q.Path, "."), Leaf: q.Leaf, Dynamic: q.Dynamic, State: q.State(),
		Guarantee: types.Amounts(p.Guarantee), Maximum: types.Amounts(p.Maximum.Min(p.Total)), Allocated: types.Amounts(p.Allocated),
		Borrowed: types.Amounts(p.Borrowed), Pending: types.Amounts(p.Pending), Lent: lentAmounts(types, p.Extra),
		Containers: p.AllocatedContainers, Apps: q.Apps, Waiting: map[string]int{}, StarvedSinceMs: p.StarvedSinceMs,
	}
	for class, apps := range q.Waiting {
		if apps > 0 {
			row.Waiting[scheduler.Class(class).String()] = apps
		}
	}
	return row
}

// QueuePage is a Tree, with every figure of its first queue and what each means.
type QueuePage struct {
	*Tree
	Sections []Section `json:"sections"`
	Users    []User    `json:"users"`
}

// User is one user's part of a leaf. The limits are Capacity's. Limit is the one that the user would meet by asking
// for more, and Binding is the resource type that is nearest to it.
type User struct {
	Name       string           `json:"name"`
	Weight     float64          `json:"weight"`
	Apps       int              `json:"apps"`
	ActiveApps int              `json:"activeApps"`
	Allocated  resource.Amounts `json:"allocated"`
	Pending    resource.Amounts `json:"pending"`
	Limit      resource.Amounts `json:"limit,omitempty"`
	AMUsed     resource.Amounts `json:"amUsed"`
	AMLimit    resource.Amounts `json:"amLimit,omitempty"`
	Binding    string           `json:"binding"`
}

func (a api) queuePage(r *route.Request) (*QueuePage, error) {
	t, err := a.tree(r, r.PathValue("queue"), figures.Waits|figures.Users)
	if err != nil {
		return nil, err
	}
	p, types := t.top.In(t.Partition), t.config.Types
	if p == nil {
		return nil, route.NotFound("queue %s has no capacity in partition %s", t.top.Path, t.Partition)
	}
	page := &QueuePage{t, (&glossary{t.config, t.top, p, t.NowMs}).sections(), []User{}}
	for _, u := range p.Users {
		row := User{
			Name: u.Name, Weight: u.Weight, Apps: u.Apps, ActiveApps: u.ActiveApps,
			Allocated: types.Amounts(u.Allocated), Pending: types.Amounts(u.Pending), AMUsed: types.Amounts(u.AMUsed),
			Binding: binding(t.config, u.Allocated, cmp.Or(u.Ceiling, p.Guarantee, p.Total)),
		}
		if t.config.Policy == scheduler.Capacity {
			row.Limit, row.AMLimit = types.Amounts(u.Ceiling), types.Amounts(u.AMLimit)
		}
		page.Users = append(page.Users, row)
	}
	return page, nil
}
