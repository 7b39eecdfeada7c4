package status

import (
	"cmp"
	"slices"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/core/why"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/web/proxy"
	"github.com/clew-project/clew/internal/web/route"
)

// App is a row of the list of applications.
type App struct {
	ID          ids.App             `json:"id"`
	Name        string              `json:"name"`
	Type        string              `json:"type"`
	User        string              `json:"user"`
	Queue       string              `json:"queue"`
	State       cluster.AppState    `json:"state"`
	FinalStatus cluster.FinalStatus `json:"finalStatus"`
	Progress    float32             `json:"progress"`
	SubmitMs    int64               `json:"submitMs"`
	FinishMs    int64               `json:"finishMs"`

	Containers int              `json:"containers"`
	Allocated  resource.Amounts `json:"allocated"`
	Pending    resource.Amounts `json:"pending"`
	// Lent is the part of Allocated that runs on lent memory.
	Lent resource.Amounts `json:"lent,omitempty"`

	// WaitClass is set while it waits, for the reason in Why.
	WaitClass   string `json:"waitClass,omitempty"`
	WaitSinceMs int64  `json:"waitSinceMs,omitempty"`
	Why         string `json:"why,omitempty"`
}

// Apps is a page of applications.
type Apps struct {
	Page
	// Counts has the number that each value of the state parameter would give.
	Counts map[string]int `json:"counts"`
	Apps   []App          `json:"apps"`
}

type listedApp struct {
	*cluster.AppReport
	class       scheduler.Class
	waitSinceMs int64
}

var appGroups = []struct {
	name string
	has  func(listedApp) bool
}{
	{"all", func(listedApp) bool { return true }},
	{"active", func(a listedApp) bool { return !a.State.Final() }},
	{"waiting", func(a listedApp) bool { return a.class != scheduler.NotWaiting }},
	{"ended", func(a listedApp) bool { return a.State.Final() }},
	{"failed", func(a listedApp) bool { return why.HasFailed(a.AppReport) }},
}

// appOrders leave equals in the order of submission, the newest first.
var appOrders = map[string]func(a, b listedApp) int{
	"newest": func(_, _ listedApp) int { return 0 },
	"memory": func(a, b listedApp) int {
		return cmp.Compare(b.Allocated[resource.Memory], a.Allocated[resource.Memory])
	},
	"wait": func(a, b listedApp) int { return cmp.Compare(uint64(a.waitSinceMs-1), uint64(b.waitSinceMs-1)) }, // zero comes last
}

func listed(v *driver.View, app *cluster.AppReport) listedApp {
	if !app.State.Final() {
		if live := v.Scheduled(app.Submission.ID); live != nil && live.Class() != scheduler.NotWaiting {
			return listedApp{app, live.Class(), live.WaitingSinceMs()}
		}
	}
	return listedApp{AppReport: app}
}

func listApps(r *route.Request) (*Apps, error) {
	order := appOrders[cmp.Or(r.Query.Get("sort"), "newest")]
	if order == nil {
		return nil, route.BadRequest("sort takes newest, memory or wait")
	}
	apps, counts, err := findApps(r)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(apps, order)
	apps, page, err := paged(r, apps)
	if err != nil {
		return nil, err
	}
	sentences, err := route.Read(r, func(v *driver.View) (sentences []string, _ error) {
		page.NowMs = v.NowMs()
		for _, a := range apps {
			sentences = append(sentences, why.Sentence(v, a.Submission.ID))
		}
		return sentences, nil
	})
	reply := &Apps{page, counts, []App{}}
	for i, sentence := range sentences {
		reply.Apps = append(reply.Apps, appRow(r, apps[i], sentence))
	}
	return reply, err
}

func findApps(r *route.Request) (found []listedApp, counts map[string]int, err error) {
	var below string
	all, err := route.Read(r, func(v *driver.View) (all []listedApp, err error) {
		reports := v.Apps()
		all = make([]listedApp, len(reports))
		for i, app := range reports {
			all[len(all)-1-i] = listed(v, app)
		}
		below, err = QueueOrPath(v, r.Query.Get("queue"))
		return all, err
	})
	words, wanted := searchOf(r), cmp.Or(r.Query.Get("state"), "all")
	counts = map[string]int{}
	for _, group := range appGroups {
		counts[group.name] = 0
	}
	if _, known := counts[wanted]; !known {
		return nil, nil, route.BadRequest("state takes all, active, waiting, ended or failed")
	}
	for _, a := range all {
		if below != "" && !ids.QueueWithin(a.Queue, below) || !words.finds(a.searchable) || !r.Session.MayList(a.AppReport) {
			continue
		}
		for _, group := range appGroups {
			if !group.has(a) {
				continue
			}
			if counts[group.name]++; group.name == wanted {
				found = append(found, a)
			}
		}
	}
	return found, counts, err
}

func (a listedApp) searchable() []string {
	s := a.Submission
	return append([]string{s.ID.String(), s.Name, s.User, s.Type, a.Queue}, s.Tags...)
}

func appRow(r *route.Request, a listedApp, sentence string) App {
	s, types := a.Submission, r.Driver.Types()
	row := App{
		ID: s.ID, Name: s.Name, Type: s.Type, User: s.User, Queue: a.Queue, State: a.State, Progress: a.Progress, SubmitMs: s.SubmitMs,
		Containers: a.Containers, Allocated: types.Amounts(a.Allocated), Pending: types.Amounts(a.Pending),
	}
	row.Lent = lentAmounts(types, a.Extra)
	row.FinalStatus, row.FinishMs = a.Result()
	if a.class != scheduler.NotWaiting {
		if row.WaitClass, row.WaitSinceMs, row.Why = a.class.String(), a.waitSinceMs, sentence; !r.Session.MayView(a.AppReport) {
			row.Why = why.Public(sentence)
		}
	}
	return row
}

// AppPage is all about one application. What follows MayModify needs its view ACL.
type AppPage struct {
	App
	NowMs     int64            `json:"nowMs"`
	Priority  int32            `json:"priority"`
	Tags      []string         `json:"tags"`
	ExpiresMs int64            `json:"expiresMs"`
	Seconds   resource.Amounts `json:"resourceSeconds"`
	Preempted int              `json:"preemptedContainers"`
	// Borrowing counts the evicted containers, which are not among the preempted.
	Borrowing Borrowing `json:"borrowing,omitzero"`
	// HasPage is set if /proxy/ leads to a page of the application's own.
	HasPage   bool `json:"hasPage"`
	MayView   bool `json:"mayView"`
	MayModify bool `json:"mayModify"`

	Diagnostics string    `json:"diagnostics,omitempty"`
	Attempts    []Attempt `json:"attempts,omitempty"`
	// Running and Asks are cut at maxRows.
	Running []Container `json:"running,omitempty"`
	Asks    []Ask       `json:"asks,omitempty"`
	Use     *Use        `json:"use,omitempty"`
	Ended   *Ended      `json:"ended,omitempty"`
}

const maxRows = 500

// Attempt is one run of an ApplicationMaster.
type Attempt struct {
	Number      int32                `json:"number"`
	State       cluster.AttemptState `json:"state"`
	StartMs     int64                `json:"startMs"`
	FinishMs    int64                `json:"finishMs"`
	Container   string               `json:"container,omitempty"`
	Node        string               `json:"node,omitempty"`
	Diagnostics string               `json:"diagnostics,omitempty"`
}

// Container is a live container.
type Container struct {
	ID      ids.Container    `json:"id"`
	App     ids.App          `json:"app"`
	Name    string           `json:"name"`
	User    string           `json:"user"`
	Node    ids.Node         `json:"node"`
	Size    resource.Amounts `json:"size"`
	StartMs int64            `json:"startMs"`
	Master  bool             `json:"master"`
	// Extra marks one that runs on lent memory.
	Extra bool `json:"extra,omitempty"`
	// Use is on an application's page, once the container's node has reported any.
	Use *ContainerUse `json:"use,omitempty"`
}

func containerRow(types resource.Types, app *cluster.Submission, k *cluster.Container) Container {
	return Container{
		ID: k.ID(app.ID), App: app.ID, Name: app.Name, User: app.User, Node: k.Node.ID,
		Size: types.Amounts(*k.Size), StartMs: k.StartMs, Master: k.AM, Extra: k.Extra,
	}
}

// Ask is the containers of one priority and size that are still wanted.
type Ask struct {
	Priority  int32            `json:"priority"`
	Count     int32            `json:"count"`
	Size      resource.Amounts `json:"size"`
	Partition string           `json:"partition"`
	// Places counts the hosts and racks that it names.
	Places int `json:"places"`
}

func appPage(r *route.Request) (*AppPage, error) {
	app, viewer := r.App.Submission, r.Session.MayView(r.App)
	var (
		page       = &AppPage{Priority: r.App.Priority, Tags: app.Tags, ExpiresMs: r.App.ExpiresMs, MayView: viewer, MayModify: r.Session.MayModify(r.App)}
		containers []cluster.Container
		asks       []scheduler.Request
		uses       []*ContainerUse
		sentence   string
	)
	a, err := route.Read(r, func(v *driver.View) (listedApp, error) {
		if live := v.Scheduled(app.ID); live != nil && viewer {
			asks = live.Asks()
			if v.Reading == nil || v.Reading.Listed[app.ID] {
				containers = v.Containers(app.ID)
			}
		}
		if viewer {
			page.Use, uses = useOf(v, r.App), usesOf(v, app.ID, containers[:min(len(containers), maxRows)])
		}
		page.NowMs, sentence = v.NowMs(), why.Sentence(v, app.ID)
		return listed(v, r.App), nil
	})
	if err != nil {
		return nil, err
	}
	types := r.Driver.Types()
	page.App, page.Seconds, page.HasPage = appRow(r, a, sentence), types.Amounts(a.ResourceSeconds(page.NowMs)), proxy.HasOwnPage(r.App)
	page.Preempted = a.Usage.PreemptedMasters + a.Usage.PreemptedTasks
	page.Borrowing = borrowingOf(a.Usage.Borrowing)
	if viewer {
		page.Diagnostics, page.Attempts, page.Asks = a.Diagnostics, attemptRows(a.Attempts), askRows(types, asks)
		page.Ended = endedOf(r.App)
	}
	for i := range containers[:min(len(containers), maxRows)] {
		page.Running = append(page.Running, containerRow(types, app, &containers[i]))
		page.Running[i].Use = uses[i]
	}
	return page, nil
}

func attemptRows(attempts []cluster.AttemptRecord) (rows []Attempt) {
	for _, t := range slices.Backward(attempts) {
		row := Attempt{Number: t.ID.Seq, State: t.State, StartMs: t.StartMs, FinishMs: t.FinishMs, Diagnostics: t.Diagnostics}
		if id, placed := t.MasterID(); placed {
			row.Container, row.Node = id.String(), t.Node.String()
		}
		rows = append(rows, row)
	}
	return rows
}

// askRows relies on each ask's starting with its row for anywhere.
func askRows(types resource.Types, requests []scheduler.Request) (rows []Ask) {
	for _, request := range requests {
		switch {
		case request.Location != scheduler.Anywhere:
			rows[len(rows)-1].Places++
		case len(rows) == maxRows:
			return rows
		default:
			rows = append(rows, Ask{request.Priority, request.Count, types.Amounts(request.Size), request.Label, 0})
		}
	}
	return rows
}
