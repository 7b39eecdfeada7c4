//go:build linux

package web_test

import (
	"encoding/json"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/daemon"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/hadoop/ipc"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/test/play"
	"github.com/clew-project/clew/test/rig"
)

// site is a ResourceManager in this process, with one played node of 4096 MB and 2 vcores. Its queue a has 40% and
// may grow to 60%; the user admin is its administrator.
type site struct {
	t      testing.TB
	rm     *daemon.ResourceManager
	stage  *play.Stage
	node   *play.Node
	client *http.Client
}

const capacityPrefix = "yarn.scheduler.capacity."

func start(t testing.TB, overrides rig.Props) *site {
	t.Helper()
	return startIn(t, t.TempDir(), overrides)
}

func startIn(t testing.TB, dataDir string, overrides rig.Props) *site {
	t.Helper()
	settings := rig.Props{
		"root.queues": "a,b", "root.a.capacity": "40", "root.a.maximum-capacity": "60", "root.a.user-limit-factor": "2",
		"root.b.capacity": "60", "root.b.user-limit-factor": "2", "maximum-am-resource-percent": "1",
	}.Under(capacityPrefix).With(rig.Props{
		"yarn.admin.acl": "admin", "hadoop.user.group.static.mapping.overrides": "owner=;other=;admin=;viewer=;modifier=;steward=", "yarn.scheduler.minimum-allocation-mb": "256",
		"yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "10", "yarn.scheduler.skip.node.multiplier": "100000",
	}, overrides)
	for _, service := range []conf.RMService{conf.RMClient, conf.RMScheduler, conf.RMTracker, conf.RMAdmin, conf.RMWeb, conf.RMWebTLS} {
		settings[service.Key] = "127.0.0.1:0"
	}
	config := conf.Of(settings)
	load := func() (*conf.Config, error) { return config, nil }
	s := &site{t: t, client: &http.Client{Transport: &http.Transport{}}}
	var err error
	s.rm, err = daemon.StartResourceManager(load, dataDir, slog.New(slog.DiscardHandler))
	rig.Check(t, err)
	addrs := s.rm.Addrs()
	s.stage = play.NewStage(rig.Addresses{Client: addrs.Client, Scheduler: addrs.Scheduler, Tracker: addrs.Tracker, Admin: addrs.Admin})
	t.Cleanup(func() { s.client.CloseIdleConnections(); s.stage.Close(); s.rm.Close() })
	s.node, err = s.stage.AddNode(t.Context(), play.NodeID(0), play.Size(4096, 2))
	rig.Check(t, err)
	return s
}

func (s *site) submit(user, queue, name string) *play.App {
	s.t.Helper()
	submission := play.Unmanaged(queue)
	submission.ApplicationName = &name
	submission.AmContainerSpec = &yarnpb.ContainerLaunchContext{Application_ACLs: []*yarnpb.ApplicationACLMap{
		{AccessType: yarnpb.ApplicationAccessType_APPACCESS_VIEW_APP.Enum(), Acl: new("viewer")},
		{AccessType: yarnpb.ApplicationAccessType_APPACCESS_MODIFY_APP.Enum(), Acl: new("modifier")},
	}}
	app, err := s.stage.Submit(s.t.Context(), user, submission)
	rig.Check(s.t, err)
	return app
}

// run asks for containers of 1024 MB, and waits until so many have been granted.
func (s *site) run(user, queue string, asked, granted int32) *play.App {
	s.t.Helper()
	app := s.submit(user, queue, "job")
	_, err := app.Register(s.t.Context())
	rig.Check(s.t, err)
	request := &yarnpb.AllocateRequest{Ask: []*yarnpb.ResourceRequest{play.Ask(1, asked, play.Size(1024, 1))}}
	rig.Eventually(s.t, "containers", func() bool {
		response, err := app.Allocate(s.t.Context(), request)
		rig.Check(s.t, err)
		request.Ask, granted = nil, granted-int32(len(response.AllocatedContainers))
		return granted <= 0
	})
	return app
}

// serving registers an application of the user owner with a tracking URL, and returns its path in the proxy.
func (s *site) serving(trackingURL string) string {
	s.t.Helper()
	app := s.submit("owner", "a", "served")
	report, err := app.Report(s.t.Context())
	rig.Check(s.t, err)
	master := ipc.NewClient(ipc.ClientConfig{Addresses: []string{s.rm.Addrs().Scheduler}, User: "owner", Token: report.AmRmToken})
	defer master.Close()
	_, err = ipc.Call(s.t.Context(), master, yarnpb.RegisterApplicationMaster, &yarnpb.RegisterApplicationMasterRequest{TrackingUrl: &trackingURL})
	rig.Check(s.t, err)
	return "/proxy/" + app.ID.String() + "/"
}

// send takes a method and a path, and a header whose Host replaces the request's.
func (s *site) send(call, body string, header http.Header) (*http.Response, string) {
	s.t.Helper()
	method, path, _ := strings.Cut(call, " ")
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.rm.WebURL()+path, strings.NewReader(body))
	rig.Check(s.t, err)
	maps.Copy(request.Header, header)
	request.Host = header.Get("Host")
	response, err := s.client.Do(request)
	rig.Check(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	rig.Check(s.t, err)
	return response, string(text)
}

// expect checks the status, and that the reply holds each text, or lacks one that starts with "!".
func (s *site) expect(call, body string, status int, texts ...string) string {
	s.t.Helper()
	response, reply := s.send(call, body, nil)
	if response.StatusCode != status {
		s.t.Errorf("%s: status %d, want %d: %.500s", call, response.StatusCode, status, reply)
	}
	for _, text := range texts {
		if text, absent := strings.CutPrefix(text, "!"); strings.Contains(reply, text) == absent {
			s.t.Errorf("%s: wrong about %s in %.3000s", call, text, reply)
		}
	}
	return reply
}

func fetch[T any](s *site, path string) (reply T) {
	s.t.Helper()
	rig.Check(s.t, json.Unmarshal([]byte(s.expect("GET "+path, "", http.StatusOK)), &reply))
	return reply
}
