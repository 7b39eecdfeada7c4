//go:build interop

package existing_test

import (
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/clew-project/clew/internal/auth/security"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/test/rig"
)

type object = map[string]any

func beanAt(t *testing.T, address, service, name string) object {
	t.Helper()
	got := get(t, "http://"+address+"/jmx?qry=Hadoop:service="+service+",name="+name)
	beans := decode[struct{ Beans []object }](t, got).Beans
	if len(beans) != 1 {
		t.Fatalf("%s: %s", name, got.body)
	}
	return beans[0]
}

func TestMonitors(t *testing.T) {
	var clews []string // the attributes of its node's bean
	onBoth(t, func(t *testing.T, impl rig.Impl) {
		c := rig.StartFor(t, rig.Config{RM: impl, NMs: []rig.Impl{impl}, Files: map[string]string{
			"hadoop-metrics2.properties": "*.period=1\n",
		}})
		nm := c.NMs[0]
		// Hadoop serves its ports a moment before it calls itself active.
		rig.Eventually(t, "/isActive to say so", func() bool {
			return get(t, "http://"+c.Addr.Web+"/isActive") == answer{http.StatusOK, "I am Active!"}
		})
		checkNodesBean(t, c)

		// The master and one container succeed, and the other container fails.
		script := `case $CONTAINER_ID in *2) exit 3;; esac`
		// With -shell_script, the master's threads race to rename the file, and the loser starts no container.
		_, _ = rig.Output(c.DistributedShell("-num_containers", "2", "-shell_command",
			"sh "+rig.WriteFiles(c.Dir, map[string]string{"job.sh": script})+"/job.sh"))
		var bean object
		rig.Eventually(t, "the containers' ends", func() bool {
			bean = beanAt(t, nm.Web, "NodeManager", "NodeManagerMetrics")
			return bean["ContainersLaunched"] == 3.0 && bean["AllocatedContainers"] == 0.0
		})
		for name, want := range map[string]float64{
			"ContainersRunning": 0, "AllocatedGB": 0, "AvailableGB": 4, "AvailableVCores": 8, "BadLocalDirs": 0,
			"ContainerLaunchDurationNumOps": 3,
		} {
			if bean[name] != want {
				t.Errorf("%s is %v, want %v", name, bean[name], want)
			}
		}
		completed, failed := bean["ContainersCompleted"].(float64), bean["ContainersFailed"].(float64)
		if completed < 1 || failed < 1 || completed+failed+bean["ContainersKilled"].(float64) != 3 {
			t.Errorf("the outcomes do not add up: %v", bean)
		}
		for _, name := range clews {
			if bean[name] == nil {
				t.Errorf("only clew has %s", name)
			}
		}
		if impl == rig.Clew {
			clews = slices.Collect(maps.Keys(bean))
			text := get(t, "http://"+nm.Web+"/metrics").body
			if !strings.Contains(text, "\nclew_nm_containers_launched_total 3\n") {
				t.Errorf("/metrics:\n%s", text)
			}
			page, err := os.ReadFile("../../docs/operate/monitoring.md")
			rig.Check(t, err)
			for _, name := range regexp.MustCompile(`clew_nm_\w+`).FindAllString(string(page), -1) {
				if !strings.Contains(text, "# TYPE "+name+" ") {
					t.Errorf("the docs name %s, which /metrics lacks", name)
				}
			}
		}
	})
}

func TestAStandbySaysThatItIsNotActive(t *testing.T) {
	pair := rig.NewPair(rig.Config{RM: rig.Clew})
	t.Cleanup(func() { rig.Check(t, pair.Stop()) })
	rig.Check(t, pair.Start())
	active, err := pair.AwaitActive()
	rig.Check(t, err)
	for index, want := range map[int]int{active: http.StatusOK, 1 - active: http.StatusMethodNotAllowed} {
		if got := get(t, "http://"+pair.Addrs[index].Web+"/isActive"); got.status != want {
			t.Errorf("got %v, want status %d", got, want)
		}
	}
}

func checkNodesBean(t *testing.T, c *rig.Cluster) {
	nm := c.NMs[0]
	bean := beanAt(t, c.Addr.Web, "ResourceManager", "RMNMInfo")
	text, _ := bean["LiveNodeManagers"].(string)
	nodes := decode[[]object](t, answer{http.StatusOK, text})
	if len(nodes) != 1 || nodes[0]["LastHealthUpdate"] == nil || nodes[0]["NodeManagerVersion"] == nil {
		t.Fatalf("RMNMInfo: %v", bean)
	}
	delete(nodes[0], "LastHealthUpdate")
	delete(nodes[0], "NodeManagerVersion")
	want := object{
		"HostName": nm.Host, "Rack": "/default-rack", "State": "RUNNING", "NodeId": nm.Address,
		"NodeHTTPAddress": nm.Web, "HealthReport": "", "NumContainers": 0.0,
		"UsedMemoryMB": 0.0, "AvailableMemoryMB": 4096.0,
	}
	if diff := cmp.Diff(want, nodes[0]); diff != "" {
		t.Errorf("RMNMInfo: %s", diff)
	}
}

func TestDelegationTokensOverREST(t *testing.T) {
	onBoth(t, func(t *testing.T, impl rig.Impl) {
		kdc := rig.StartKDC(t)
		address := "localhost:" + rig.FreePort()
		c := rig.StartFor(t, kdc.Secure(rig.Config{
			RM:   impl,
			Yarn: rig.Props{"yarn.resourcemanager.webapp.address": address},
			Core: rig.Props{
				"type": "kerberos", "kerberos.principal": "HTTP/localhost@" + rig.Realm, "kerberos.keytab": kdc.Keytab,
			}.Under("hadoop.http.authentication.").With(rig.Props{
				"hadoop.http.filter.initializers": classes + "AuthenticationFilterInitializer",
			}),
		}))
		site, err := conf.Load(c.ConfDir)
		rig.Check(t, err)
		identity := security.NewIdentity(site.Reader(), "")
		call := func(do func(*http.Request) (*http.Response, error), method, path, header, token string) answer {
			t.Helper()
			body := strings.NewReader(`{"renewer": "` + rig.User() + `"}`)
			url := "http://" + address + "/ws/v1/cluster" + path
			request, err := http.NewRequestWithContext(t.Context(), method, url, body)
			rig.Check(t, err)
			request.Header.Set("Content-Type", "application/json")
			request.Header.Set("Accept", "application/json")
			request.Header.Set(header, token)
			return send(t, do, request)
		}
		manage := func(method, path, token string) answer {
			return call(identity.Do, method, "/delegation-token"+path, "Hadoop-YARN-RM-Delegation-Token", token)
		}
		use := func(path, token string) answer {
			return call(http.DefaultClient.Do, http.MethodPost, path, "X-Hadoop-Delegation-Token", token)
		}
		expect := func(what string, got answer, status int) {
			t.Helper()
			if got.status != status {
				t.Errorf("%s: %d %.300s, want %d", what, got.status, got.body, status)
			}
		}

		issued := decode[object](t, manage(http.MethodPost, "", ""))
		token, _ := issued["token"].(string)
		expires, _ := issued["expiration-time"].(float64)
		most, _ := issued["max-validity"].(float64)
		owner := map[rig.Impl]string{rig.Clew: rig.User(), rig.Hadoop: "yarn/localhost@" + rig.Realm}[impl]
		if issued["owner"] != owner || issued["renewer"] != rig.User() ||
			issued["kind"] != "RM_DELEGATION_TOKEN" || expires == 0 || most <= expires {
			t.Fatalf("issued %v", issued)
		}
		renewed := decode[map[string]float64](t, manage(http.MethodPost, "/expiration", token))
		if renewed["expiration-time"] < expires {
			t.Errorf("renewed until %v", renewed)
		}
		expect("a call with the token", use("/apps/new-application", token), http.StatusOK)
		expect("a token for a token", use("/delegation-token", token), http.StatusForbidden)
		expect("renewing nonsense", manage(http.MethodPost, "/expiration", "nonsense"), http.StatusBadRequest)
		expect("cancelling", manage(http.MethodDelete, "", token), http.StatusOK)
		expect("cancelling again", manage(http.MethodDelete, "", token), http.StatusBadRequest)
		expect("a call with the cancelled token", use("/apps/new-application", token), http.StatusForbidden)
	})
}
