//go:build interop

// Package compatibility_test tries every RPC method, REST path and configuration key of Hadoop's on clew, and checks that
// docs/reference/compatibility.md says what it finds. With -update it rewrites those tables.
package compatibility_test

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/clew-project/clew/internal/hadoop/ipc"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/test/play"
	"github.com/clew-project/clew/test/rig"
)

var update = flag.Bool("update", false, "rewrite the tables in "+page)

const (
	page        = "../../docs/reference/compatibility.md"
	rmServices  = "org.apache.hadoop.yarn.server.resourcemanager.webapp.RMWebServices"
	nmServices  = "org.apache.hadoop.yarn.server.nodemanager.webapp.NMWebServices"
	regenerator = "go test -tags interop ./test/compatibility -update"
)

var protocols = []string{
	yarnpb.ApplicationClientProtocol, yarnpb.ApplicationMasterProtocol, yarnpb.ContainerManagementProtocol,
	yarnpb.ResourceTracker, yarnpb.AdminProtocol,
}

func TestMain(m *testing.M) { rig.Main(m, rig.HadoopDist, rig.ClewBinary) }

func TestPageIsCurrent(t *testing.T) {
	c := rig.StartFor(t, rig.Config{RM: rig.Clew, NMs: []rig.Impl{rig.Clew}})
	surface := hadoopSurface(t, c)
	tables := map[string]string{
		"keys": keyTables(t, c),
		"RPC":  rpcTable(t, c, surface),
		"REST": restTable(t, c.Addr.Web, surface[rmServices]) + "\n" + restTable(t, c.NMs[0].Web, surface[nmServices]),
	}
	old, err := os.ReadFile(page)
	rig.Check(t, err)
	text := string(old)
	for name, table := range tables {
		text, err = rig.ReplaceSection(text, name, func(string) string { return table })
		rig.Check(t, err)
	}
	if *update {
		rig.Check(t, os.WriteFile(page, []byte(text), 0o644))
	} else if diff := cmp.Diff(string(old), text); diff != "" {
		t.Errorf("%s is out of date; run %s\n%s", page, regenerator, diff)
	}
}

// hadoopSurface returns the sorted methods of each protocol, and the "path VERB" pairs of each REST service.
func hadoopSurface(t *testing.T, c *rig.Cluster) map[string][]string {
	jar, err := rig.CompileJar(rig.HadoopClasspath(), "testdata/Surface.java")
	rig.Check(t, err)
	surface := map[string][]string{}
	out := rig.Run(t, c.Java(jar, "Surface", append([]string{rmServices, nmServices}, protocols...)...))
	for _, line := range slices.Compact(slices.Sorted(strings.Lines(out))) {
		class, member, _ := strings.Cut(strings.TrimSpace(line), " ")
		surface[class] = append(surface[class], member)
	}
	return surface
}

func rpcTable(t *testing.T, c *rig.Cluster, surface map[string][]string) string {
	table := "| Protocol | Supported | Not supported |\n|---|---|---|\n"
	configs := clientConfigs(t, c)
	for _, protocol := range protocols {
		client := ipc.NewClient(configs[protocol])
		defer client.Close()
		methods := map[bool][]string{}
		for _, name := range surface[protocol] {
			supported := serves(t, client, yarnpb.Method[struct{}, struct{}]{Protocol: protocol, Name: name})
			methods[supported] = append(methods[supported], "`"+name+"`")
		}
		name := strings.TrimSuffix(protocol[strings.LastIndex(protocol, ".")+1:], "PB")
		table += fmt.Sprintf("| %s | %s | %s |\n", name, strings.Join(methods[true], ", "), strings.Join(methods[false], ", "))
	}
	return table
}

// serves sends an empty request, and one whose first field is empty, for where that is required. Any answer but a
// refusal of the feature means that clew has the method.
func serves(t *testing.T, client *ipc.Client, method yarnpb.Method[struct{}, struct{}]) bool {
	for _, request := range [][]byte{nil, {0x0a, 0}} {
		err := ipc.CallBytes(t.Context(), client, method, request, func([]byte) error { return nil })
		if _, answered := errors.AsType[*ipc.Error](err); err != nil && (!answered || strings.Contains(err.Error(), "this port does not serve")) {
			t.Fatalf("%s: %v", method.Name, err)
		}
		if errors.Is(err, ipc.FeatureNotEnabled) {
			return false
		}
	}
	return true
}

// clientConfigs returns, for each protocol, its address and what that lets in.
func clientConfigs(t *testing.T, c *rig.Cluster) map[string]ipc.ClientConfig {
	stage := play.NewStage(c.Addr)
	defer stage.Close()
	app, err := stage.Submit(t.Context(), rig.User(), play.Unmanaged("default"))
	rig.Check(t, err)
	_, err = app.Register(t.Context())
	rig.Check(t, err)
	_, nmTokens, err := app.Acquire(t.Context(), 1, play.Size(128, 1))
	rig.Check(t, err)
	report, err := app.Report(t.Context())
	rig.Check(t, err)
	at := func(address string, token *yarnpb.Token) ipc.ClientConfig {
		return ipc.ClientConfig{Addresses: []string{address}, User: rig.User(), Token: token}
	}
	return map[string]ipc.ClientConfig{
		yarnpb.ApplicationClientProtocol:   at(c.Addr.Client, nil),
		yarnpb.ApplicationMasterProtocol:   at(c.Addr.Scheduler, report.GetAmRmToken()),
		yarnpb.ContainerManagementProtocol: at(c.NMs[0].Address, nmTokens[0].GetToken()),
		yarnpb.ResourceTracker:             at(c.Addr.Tracker, nil),
		yarnpb.AdminProtocol:               at(c.Addr.Admin, nil),
	}
}

// restTable lists a service's paths, relative to the first, which is its root.
func restTable(t *testing.T, address string, routes []string) string {
	var paths []string
	verbs := map[bool]map[string][]string{true: {}, false: {}}
	for _, route := range routes {
		path, verb, _ := strings.Cut(route, " ")
		paths = append(paths, path)
		byPath := verbs[routed(t, verb, "http://"+address+path)]
		byPath[path] = append(byPath[path], verb)
	}
	paths = slices.Compact(paths)
	table := "| Path under `" + paths[0] + "` | Supported | Not supported |\n|---|---|---|\n"
	for _, path := range paths {
		table += fmt.Sprintf("| `/%s` | %s | %s |\n", strings.TrimPrefix(path[len(paths[0]):], "/"), strings.Join(verbs[true][path], ", "), strings.Join(verbs[false][path], ", "))
	}
	return table
}

var pathParameter = regexp.MustCompile(`\{.*?\}`)

// routed reports whether a request reaches a handler, whatever that then makes of it.
func routed(t *testing.T, verb, url string) bool {
	request, err := http.NewRequestWithContext(t.Context(), verb, pathParameter.ReplaceAllString(url, "x"), nil)
	rig.Check(t, err)
	response, err := http.DefaultClient.Do(request)
	rig.Check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	rig.Check(t, err)
	return response.StatusCode != http.StatusMethodNotAllowed && string(body) != "404 page not found\n"
}
