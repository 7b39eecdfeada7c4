//go:build linux

package web_test

import (
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/test/play"
	"github.com/clew-project/clew/test/rig"
)

// mayCall lists every route of the web port and the proxy's under those who may call it. The viewer and the modifier are
// in the application's ACLs, and the steward administers its queue. ~ stands for /ws/v1/cluster.
var mayCall = map[string]string{
	"anonymous other viewer modifier steward owner admin": `
		GET /{$}, GET /console/{build}/{file...}, GET /cluster, GET /cluster/{page...}, GET /ui2/{page...},
		GET /healthz, GET /readyz, GET /isActive, GET /metrics, GET /jmx,
		GET ~, GET ~/info, GET ~/userinfo, GET ~/metrics, GET ~/scheduler, GET ~/scheduler-overview, GET ~/nodes, GET ~/nodes/{node},
		GET ~/get-node-labels, GET ~/get-rm-node-labels, GET ~/get-node-to-labels, GET ~/label-mappings, GET ~/nodes/{node}/get-labels,
		GET ~/apps, GET ~/appstatistics, GET ~/apps/{app}, GET ~/apps/{app}/state, GET ~/apps/{app}/queue, GET ~/apps/{app}/priority,
		GET ~/apps/{app}/timeouts, GET ~/apps/{app}/timeouts/{type}, GET ~/apps/{app}/appattempts,
		GET /clew/v1/cluster, GET /clew/v1/visitor, GET /clew/v1/queues, GET /clew/v1/queues/{queue}, GET /clew/v1/apps, GET /clew/v1/apps/{app},
		GET /clew/v1/nodes, GET /clew/v1/nodes/{node}, GET /clew/v1/preemptions, GET /clew/v1/why, GET /clew/v1/apps/{app}/why,
		GET /clew/v1/nodes/{node}/drain, GET /clew/v1/usage, GET /clew/v1/waste, POST /clew/v1/sign-out,
	`,
	"other viewer modifier steward owner admin": `
		POST ~/apps/new-application, POST ~/apps,
		GET /clew/v1/config, GET /clew/v1/config/{version}, GET /clew/v1/config/{version}/diff,
	`,
	"modifier steward owner admin": `
		PUT /proxy/{rest...}, POST /proxy/{rest...}, PUT /proxy/{app}/{rest...}, POST /proxy/{app}/{rest...},
		PUT ~/apps/{app}/state, PUT ~/apps/{app}/queue, PUT ~/apps/{app}/priority, PUT ~/apps/{app}/timeout, POST ~/containers/{container}/signal/{command},
	`,
	"viewer steward owner admin": `
		GET /proxy/{rest...}, GET /proxy/{app}/{rest...},
		GET ~/apps/{app}/appattempts/{attempt}, GET ~/apps/{app}/appattempts/{attempt}/containers, GET ~/apps/{app}/appattempts/{attempt}/containers/{container},
	`,
	"viewer owner admin": `
		GET /clew/v1/apps/{app}/logs, GET /clew/v1/containers/{container}/logs/{file},
	`,
	// These take Kerberos.
	"nobody":        `POST ~/delegation-token, POST ~/delegation-token/expiration, DELETE ~/delegation-token`,
	"steward admin": `GET ~/queues/{queue}/access`,
	"admin": `
		POST ~/nodes/{node}/resource,
		POST ~/add-node-labels, POST ~/remove-node-labels, POST ~/replace-node-to-labels, POST ~/nodes/{node}/replace-labels,
		GET ~/scheduler-conf, GET ~/scheduler-conf/version, PUT ~/scheduler-conf, POST ~/scheduler-conf/validate,
		POST /clew/v1/config, POST /clew/v1/config/{version}/rollback, PUT /clew/v1/nodes/{node}/drain, DELETE /clew/v1/nodes/{node}/drain, GET /clew/v1/trace,
		GET /clew/v1/whatif, GET /clew/v1/whatif/figures, POST /clew/v1/whatif/review, POST /clew/v1/whatif/replays,
		GET /clew/v1/whatif/replays/{replay}, GET /clew/v1/whatif/replays/{replay}/page,
		POST /clew/v1/whatif/replays/{replay}/cancel, POST /clew/v1/whatif/replays/{replay}/apply,
	`,
}

var stewardOfA = rig.Props{capacityPrefix + "root.acl_administer_queue": " ", capacityPrefix + "root.a.acl_administer_queue": "steward"}

var roles = strings.Fields("anonymous other viewer modifier steward owner admin")

func TestEveryRouteAsEveryCaller(t *testing.T) {
	allowed := map[string]string{}
	for callers, patterns := range mayCall {
		for pattern := range strings.SplitSeq(strings.Trim(patterns, ",\t\n"), ",") {
			allowed[strings.Replace(strings.TrimSpace(pattern), "~", "/ws/v1/cluster", 1)] = callers
		}
	}
	s := start(t, stewardOfA)
	attempt := ids.Attempt{App: s.run("owner", "a", 1, 1).ID, Seq: 1}
	fill := strings.NewReplacer("{$}", "", "{app}", attempt.App.String(), "{attempt}", attempt.String(), "{container}", ids.Container{Attempt: attempt, Seq: 1}.String(),
		"{node}", play.NodeID(0).String(), "{queue}", "a", "/proxy/{rest...}", "/proxy/"+attempt.App.String()+"/")
	for _, route := range append(s.rm.Web.Routes(s.rm.Conf().Reader()), s.rm.Web.ProxyRoutes()...) {
		callers, listed := allowed[route.Pattern]
		if delete(allowed, route.Pattern); !listed {
			t.Errorf("%s is missing from mayCall", route.Pattern)
			continue
		}
		call := regexp.MustCompile(`\{.*?\}`).ReplaceAllString(fill.Replace(route.Pattern), "x") + "?user=someone&user.name="
		for _, caller := range roles {
			refusal := http.StatusForbidden
			if caller == "anonymous" {
				refusal = http.StatusUnauthorized
			}
			response, reply := s.send(call+strings.TrimPrefix(caller, "anonymous"), "not JSON, so that nothing changes", nil)
			status := response.StatusCode
			if may := strings.Contains(callers, caller); !may && status != refusal || may && (status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusInternalServerError) {
				t.Errorf("%s as %s: status %d: %.200s", route.Pattern, caller, status, reply)
			}
		}
		if !strings.Contains(callers, "anonymous") {
			s.refusesOtherSites(call + "admin")
		}
	}
	for pattern := range allowed {
		t.Errorf("%s is in mayCall, and is no route", pattern)
	}
}

// refusesOtherSites sends what a browser would for a page elsewhere, for a page on the proxy's port, and after DNS rebinding.
func (s *site) refusesOtherSites(call string) {
	s.t.Helper()
	for _, header := range []http.Header{{"Sec-Fetch-Site": {"cross-site"}}, {"Sec-Fetch-Site": {"same-site"}}, {"Host": {"rebound.invalid"}}} {
		if header.Get("Host") != "" && strings.Contains(call, "/proxy/") {
			continue // the redirect would lead to that name; TestProxy has this case
		}
		if response, reply := s.send(call, "", header); response.StatusCode != http.StatusUnauthorized && response.StatusCode != http.StatusForbidden {
			s.t.Errorf("%s with %v: status %d: %.200s", call, header, response.StatusCode, reply)
		}
	}
}

func TestOnlyViewersSeeDiagnostics(t *testing.T) {
	s := start(t, nil)
	app := "/apps/" + s.submit("owner", "a", "job").ID.String()
	s.expect("PUT /ws/v1/cluster"+app+"/state?user.name=owner", `{"state": "KILLED", "diagnostics": "a private note"}`, http.StatusOK, `{"state":"KILLED"}`)
	for _, path := range []string{"/ws/v1/cluster/apps", "/ws/v1/cluster" + app, "/clew/v1" + app} {
		s.expect("GET "+path, "", http.StatusOK, "KILLED", "!private")
		s.expect("GET "+path+"?user.name=other", "", http.StatusOK, "!private")
		s.expect("GET "+path+"?user.name=owner", "", http.StatusOK, "a private note")
	}
}

// Status routes answer everyone, so what they show is checked apart.
func TestOnlyViewersSeeContainersAndRequests(t *testing.T) {
	s := start(t, stewardOfA)
	id := s.run("owner", "a", 5, 2).ID.String()
	allowed := []string{"viewer", "steward", "owner", "admin"}
	for path, secret := range map[string]string{
		"/clew/v1/nodes/" + play.NodeID(0).String(): "container_", "/clew/v1/apps/" + id: "container_",
		"/ws/v1/cluster/apps/" + id: "resourceName", "/ws/v1/cluster/apps": "resourceName",
	} {
		for _, caller := range roles {
			reply := s.expect("GET "+path+"?user.name="+strings.TrimPrefix(caller, "anonymous"), "", http.StatusOK)
			if shown := strings.Contains(reply, secret); shown != slices.Contains(allowed, caller) {
				t.Errorf("%s as %s: %s is shown: %v", path, caller, secret, shown)
			}
		}
	}
}

func TestListsCanBeFilteredByUser(t *testing.T) {
	s := start(t, rig.Props{"yarn.webapp.filter-entity-list-by-user": "true"})
	id := s.run("owner", "a", 1, 1).ID.String()
	for _, path := range []string{"/ws/v1/cluster/apps", "/clew/v1/apps", "/clew/v1/nodes/" + play.NodeID(0).String()} {
		s.expect("GET "+path+"?user.name=other", "", http.StatusOK, "!"+id)
		s.expect("GET "+path+"?user.name=owner", "", http.StatusOK, id)
	}
}

func TestHTTPSReachesTheProxyToo(t *testing.T) {
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("the page")) }))
	defer page.Close()
	issuer, dir := httptest.NewTLSServer(nil), t.TempDir() // for its certificate
	defer issuer.Close()
	key, err := x509.MarshalPKCS8PrivateKey(issuer.TLS.Certificates[0].PrivateKey)
	rig.Check(t, err)
	for kind, der := range map[string][]byte{"CERTIFICATE": issuer.Certificate().Raw, "PRIVATE KEY": key} {
		rig.Check(t, os.WriteFile(filepath.Join(dir, kind), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
	}
	s := start(t, rig.Props{"yarn.http.policy": "HTTPS_ONLY", "clew.security.tls.certificate-file": dir + "/CERTIFICATE", "clew.security.tls.key-file": dir + "/PRIVATE KEY"})
	s.client = issuer.Client()
	if response, reply := s.send("GET "+s.serving(page.URL)+"?user.name=owner", "", nil); response.TLS == nil || reply != "the page" {
		t.Errorf("%s answered %q", response.Request.URL, reply)
	}
}

func TestACriticalPathIsForThoseWhoMayListEveryApplication(t *testing.T) {
	slas := filepath.Join(t.TempDir(), "sla.yaml")
	rig.Check(t, os.WriteFile(slas, []byte("slas: [{chain: pay, jobs: [salaries], complete-within: 1ms}]"), 0o600))
	s := start(t, rig.Props{"yarn.webapp.filter-entity-list-by-user": "true", "clew.sla.file": slas})
	s.submit("owner", "a", "salaries")
	rig.Eventually(t, "a critical path", func() bool {
		return strings.Contains(s.expect("GET /clew/v1/usage?user.name=admin", "", http.StatusOK), "salaries")
	})
	for _, caller := range []string{"", "?user.name=other"} {
		s.expect("GET /clew/v1/usage"+caller, "", http.StatusOK, `"misses":1`, "!salaries")
	}
}
