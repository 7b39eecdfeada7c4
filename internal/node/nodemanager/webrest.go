package nodemanager

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/auth/acl"
	"github.com/clew-project/clew/internal/auth/security"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
)

func (s *webServer) getReady(http.ResponseWriter, *http.Request) error {
	select {
	case <-s.registered:
	default:
		return httpErrorf(http.StatusServiceUnavailable, "not registered with a ResourceManager")
	}
	status := s.health.Current()
	if !status.Healthy {
		return httpErrorf(http.StatusServiceUnavailable, "unhealthy: %s", status.Report)
	}
	return nil
}

func (s *webServer) getInfo(w http.ResponseWriter, _ *http.Request) error {
	const hadoopVirtualRatio = 2.1
	var types []string
	for _, t := range s.types {
		types = append(types, t.Name)
		if t.Unit != "" {
			types[len(types)-1] += " (unit=" + t.Unit + ")"
		}
	}
	status := s.health.Current()
	_, capacity := s.containers.room()
	memoryMB := capacity[resource.Memory]
	info := object{
		"id":                             s.id.String(),
		"nodeHostName":                   s.id.Host,
		"nmStartupTime":                  s.started.UnixMilli(),
		"resourceTypes":                  strings.Join(types, ", "),
		"nodeHealthy":                    status.Healthy,
		"healthReport":                   status.Report,
		"lastNodeUpdateTime":             status.Checked.UnixMilli(),
		"totalPmemAllocatedContainersMB": memoryMB,
		"totalVmemAllocatedContainersMB": int64(hadoopVirtualRatio * float64(memoryMB)),
		"totalVCoresAllocatedContainers": capacity[resource.VCores],
		"pmemCheckEnabled":               s.limitMemory,
		"vmemCheckEnabled":               false,
		"nodeManagerVersion":             protocolVersion,
		"nodeManagerBuildVersion":        "clew " + s.Version,
		"nodeManagerVersionBuiltOn":      "",
		"hadoopVersion":                  protocolVersion,
		"hadoopBuildVersion":             "clew " + s.Version,
		"hadoopVersionBuiltOn":           "",
		"clewLending":                    s.describeLending(),
	}
	writeJSON(w, http.StatusOK, object{"nodeInfo": info})
	return nil
}

var appStates = []string{
	"NEW",
	"INITING",
	"RUNNING",
	"FINISHING_CONTAINERS_WAIT",
	"APPLICATION_RESOURCES_CLEANINGUP",
	"FINISHED",
}

// viewable returns those of the node's applications that the visitor may view.
func (s *webServer) viewable(r *http.Request) map[*application]bool {
	viewable := map[*application]bool{}
	for _, app := range s.apps.all() {
		viewable[app] = s.users.may(security.VisitorOf(r), acl.View, app.access)
	}
	return viewable
}

// describeApps returns the applications that keep accepts, in order. Their containers are for those who may view them.
func (s *webServer) describeApps(r *http.Request, keep func(*application, string) bool) (described []object) {
	containers, viewable := map[*application][]string{}, s.viewable(r)
	for _, c := range s.containers.running() {
		if viewable[c.app] {
			containers[c.app] = append(containers[c.app], c.id.String())
		}
	}
	for _, app := range s.apps.all() {
		state := app.state()
		hidden := s.users.listOnlyViewable && !viewable[app]
		if hidden || !keep(app, state) {
			continue
		}
		info := object{"id": app.id.String(), "state": state, "user": app.access.Owner}
		if len(containers[app]) > 0 {
			info["containerids"] = containers[app]
		}
		described = append(described, info)
	}
	slices.SortFunc(described, func(a, b object) int { return strings.Compare(a["id"].(string), b["id"].(string)) })
	return described
}

func (s *webServer) getApps(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	wanted, user := strings.ToUpper(query.Get("state")), query.Get("user")
	if wanted != "" && !slices.Contains(appStates, wanted) {
		return httpErrorf(http.StatusBadRequest, "the state must be one of %s", strings.Join(appStates, ", "))
	}
	if query.Has("user") && user == "" {
		return httpErrorf(http.StatusBadRequest, "the user must not be empty")
	}
	return writeList(w, "apps", "app", s.describeApps(r, func(app *application, state string) bool {
		return (wanted == "" || wanted == state) && (user == "" || user == app.access.Owner)
	}))
}

func (s *webServer) getApp(w http.ResponseWriter, r *http.Request) error {
	id, err := pathID(r, "app", ids.ParseApp)
	if err != nil {
		return err
	}
	found := s.describeApps(r, func(app *application, _ string) bool { return app.id == id })
	if len(found) == 0 {
		return httpErrorf(http.StatusNotFound, "app with id %s not found", id)
	}
	writeJSON(w, http.StatusOK, object{"app": found[0]})
	return nil
}

func logsPath(c *container) string {
	return "/node/containerlogs/" + c.id.String() + "/" + url.PathEscape(c.app.access.Owner)
}

func (s *webServer) describeContainer(c *container, visitor security.Visitor) object {
	now := s.containers.info(c)
	info := object{
		"id": c.id.String(), "state": now.state, "exitCode": now.end.Status, "diagnostics": "",
		"user": c.app.access.Owner, "nodeId": s.id.String(),
		"totalMemoryNeededMB": now.size[resource.Memory], "totalVCoresNeeded": now.size[resource.VCores],
		"executionType":     now.executionType.String(),
		"containerLogsLink": s.webScheme + "://" + s.httpAddress() + logsPath(c),
	}
	used := c.meter.read().message()
	if used != nil {
		info["clewUse"] = describeContainerUse(used)
	}
	if s.users.may(visitor, acl.ReadLogs, c.app.access) { // the diagnostics quote the logs
		names := []string{}
		for _, file := range c.app.logs.Files(c.id) {
			names = append(names, file.Name)
		}
		info["diagnostics"], info["containerLogFiles"] = now.end.Diagnostics, names
	}
	return info
}

func (s *webServer) getContainers(w http.ResponseWriter, r *http.Request) error {
	var described []object
	viewable := s.viewable(r)
	for _, c := range s.containers.where(func(c *container) bool { return viewable[c.app] }) {
		described = append(described, s.describeContainer(c, security.VisitorOf(r)))
	}
	return writeList(w, "containers", "container", described)
}

func (s *webServer) getContainer(w http.ResponseWriter, r *http.Request) error {
	id, err := pathID(r, "container", ids.ParseContainer)
	if err != nil {
		return err
	}
	c := s.containers.find(id)
	if c == nil {
		return httpErrorf(http.StatusNotFound, "container with id, %s, not found", id)
	}
	visitor := security.VisitorOf(r)
	if !s.users.may(visitor, acl.View, c.app.access) {
		if err := visitor.RequireUser(w); err != nil {
			return statusError{http.StatusUnauthorized, err}
		}
		return refuse(visitor, acl.View, c.app.id)
	}
	writeJSON(w, http.StatusOK, object{"container": s.describeContainer(c, visitor)})
	return nil
}
