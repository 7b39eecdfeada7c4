// Package status is clew's own view of the cluster, its queues, applications, nodes and logs, as JSON under /clew/v1.
// The console, clew top and clew queues show it.
package status

import (
	"strings"

	"github.com/clew-project/clew/internal/base/buildinfo"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/core/why"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/web/figures"
	"github.com/clew-project/clew/internal/web/route"
)

type api struct{ recorder *figures.Recorder }

// Routes returns the package's routes.
func Routes(recorder *figures.Recorder) []route.Route {
	a := api{recorder}
	return []route.Route{
		route.Get("/clew/v1/cluster", route.Anyone, route.JSON(a.cluster)),
		route.Get("/clew/v1/visitor", route.Anyone, route.JSON(visitor)),
		route.Get("/clew/v1/queues", route.Anyone, route.JSON(a.queues)),
		route.Get("/clew/v1/queues/{queue}", route.Anyone, route.JSON(a.queuePage)),
		route.Get("/clew/v1/apps", route.Anyone, route.JSON(listApps)),
		route.Get("/clew/v1/apps/{app}", route.Anyone, route.JSON(appPage)),
		route.Get("/clew/v1/nodes", route.Anyone, route.JSON(listNodes)),
		route.Get("/clew/v1/nodes/{node}", route.Anyone, route.JSON(nodePage)),
		route.Get("/clew/v1/apps/{app}/logs", route.LogReader, route.JSON(listLogs)),
		route.Get("/clew/v1/containers/{container}/logs/{file}", route.LogReader, copyLog),
	}
}

// Visitor is whom the ResourceManager takes the caller for.
type Visitor struct {
	User     string `json:"user"`
	Kerberos bool   `json:"kerberos"`
}

func visitor(r *route.Request) (Visitor, error) {
	return Visitor{r.Visitor.User, r.Driver.Conf().String("hadoop.http.authentication.type", "") == "kerberos" || r.Driver.Security().Kerberos()}, nil
}

// Cluster is the totals, over all partitions.
type Cluster struct {
	Version    string `json:"version"`
	NowMs      int64  `json:"nowMs"`
	StartMs    int64  `json:"startMs"`
	Scheduler  string `json:"scheduler"`
	MemoryOnly bool   `json:"memoryOnly"`
	Preemption string `json:"preemption"`
	StoreError string `json:"storeError,omitempty"`

	Total     resource.Amounts `json:"total"`
	Allocated resource.Amounts `json:"allocated"`
	Pending   resource.Amounts `json:"pending"`
	// Used is what the nodes measure their containers to use.
	Used            map[string]float64 `json:"used"`
	Containers      int                `json:"containers"`
	GrantsPerSecond int64              `json:"grantsPerSecond"`

	// Apps and Nodes are by state. The ended applications are those since StartMs.
	Apps  map[cluster.AppState]int  `json:"apps"`
	Nodes map[cluster.NodeState]int `json:"nodes"`

	// Lending is absent where Reading is set.
	Lending *Lending `json:"lending,omitempty"`
	// Reading is set if the cluster runs Hadoop's ResourceManager.
	Reading *why.Reading `json:"reading,omitempty"`
}

func (a api) cluster(r *route.Request) (*Cluster, error) {
	var lending *figures.Lending
	c, err := route.Read(r, func(v *driver.View) (*figures.Cluster, error) {
		lending = figures.LendingOf(v)
		return a.recorder.Cluster(v), nil
	})
	if err != nil {
		return nil, err
	}
	types := r.Driver.Types()
	reply := &Cluster{
		Version: buildinfo.Clew(), NowMs: c.NowMs, StartMs: c.StartMs, Scheduler: c.Config.Policy.String(), MemoryOnly: c.Config.MemoryOnly, Preemption: PreemptionMode(c.Config),
		Total: types.Amounts(c.Total), Allocated: types.Amounts(c.Usage.Allocated), Pending: types.Amounts(c.Usage.Pending),
		Used: map[string]float64{resource.MemoryName: float64(c.UsedMB), resource.VCoresName: c.UsedCores}, Containers: c.Containers, GrantsPerSecond: c.GrantsPerSecond,
		Apps: map[cluster.AppState]int{
			cluster.AppAccepted: c.Accepted, cluster.AppRunning: c.Running, cluster.AppFinished: c.Finished, cluster.AppFailed: c.Failed, cluster.AppKilled: c.Killed,
		},
		Nodes: c.Nodes, Reading: c.Reading, Lending: lendingOf(types, lending),
	}
	if err := r.Health().StoreErr(); err != nil {
		reply.StoreError = err.Error()
	}
	return reply, nil
}

// PreemptionMode returns off, observe or on.
func PreemptionMode(config *scheduler.Config) string {
	switch p := config.Preemption; {
	case !p.Enabled:
		return "off"
	case p.ObserveOnly:
		return "observe"
	}
	return "on"
}

// QueueOrPath returns the full path for a queue's name, and "" for "". A full path need not exist any more.
func QueueOrPath(v *driver.View, name string) (string, error) {
	if name == "" || strings.HasPrefix(name, "root.") {
		return name, nil
	}
	path, err := v.ResolveQueue(name)
	if err != nil {
		return "", route.NotFound("%v", err)
	}
	return path, nil
}

// Page says which part of a list a reply holds.
type Page struct {
	NowMs  int64 `json:"nowMs"`
	Total  int   `json:"total"`
	Offset int   `json:"offset"`
	Limit  int   `json:"limit"`
}

const (
	defaultPageSize = 50
	maxPageSize     = 1000
)

// paged returns the part of items that the query's offset and limit ask for.
func paged[T any](r *route.Request, items []T) ([]T, Page, error) {
	offset, limit := int64(0), int64(defaultPageSize)
	err := r.Ints(map[string]*int64{"offset": &offset, "limit": &limit})
	page := Page{Total: len(items), Offset: int(min(offset, int64(len(items)))), Limit: int(min(limit, maxPageSize))}
	return items[page.Offset:min(page.Offset+page.Limit, len(items))], page, err
}

// search is the words of the query's q. Each must be part of some field, in any letter case.
type search []string

const maxSearchWords = 16

func searchOf(r *route.Request) search {
	words := strings.Fields(strings.ToLower(r.Query.Get("q")))
	return words[:min(len(words), maxSearchWords)]
}

func (s search) finds(fields func() []string) bool {
	if len(s) == 0 {
		return true
	}
	text := strings.ToLower(strings.Join(fields(), " "))
	for _, word := range s {
		if !strings.Contains(text, word) {
			return false
		}
	}
	return true
}
