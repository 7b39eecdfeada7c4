//go:build interop

package web_test

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/test/play"
	"github.com/clew-project/clew/test/rig"
)

// onlyHadoopHas matches the fields that docs/reference/rest.md lists as left out.
var onlyHadoopHas = regexp.MustCompile(`/beans/\[\]/(RmEventProcCPUMax|AppAttemptFirstContainerAllocationDelay\w+) `)

// TestRepliesHaveHadoopsShape makes the same calls on the same state, and compares each status, field name and type.
func TestRepliesHaveHadoopsShape(t *testing.T) {
	for name, class := range map[string]string{"capacity": rig.CapacityScheduler, "fair": rig.FairScheduler, "fifo": rig.FIFOScheduler} {
		t.Run(name, func(t *testing.T) {
			// Each side's played node has the same address, and gives it up when its subtest ends.
			var want, got map[string]bool
			if !t.Run("hadoop", func(t *testing.T) { want = collectShapes(t, rig.Hadoop, class) }) || !t.Run("clew", func(t *testing.T) { got = collectShapes(t, rig.Clew, class) }) {
				return
			}
			for _, line := range slices.Sorted(maps.Keys(want)) {
				if !got[line] && !onlyHadoopHas.MatchString(line) {
					t.Errorf("only Hadoop: %s", line)
				}
			}
			for _, line := range slices.Sorted(maps.Keys(got)) {
				if !want[line] {
					t.Errorf("only clew:   %s", line)
				}
			}
			t.Logf("compared %d statuses and fields", len(want))
		})
	}
}

// commonCalls are made under every scheduler, and otherCalls under Capacity. Each is a method, a path and maybe a body.
var commonCalls = []string{
	"GET /metrics", "GET /scheduler", "GET /scheduler-overview", "GET /apps/{running}", "GET /apps/{killed}", "GET /apps/{unmanaged}",
	"XML /scheduler", "GET /jmx?qry=Hadoop:service=ResourceManager,name=QueueMetrics,q0={top}",
}

var otherCalls = []string{
	"GET ", "GET /info", "GET /userinfo", "GET /nodes", "GET /nodes/{node}", "GET /nodes?states=lost,new", "GET /appstatistics", "GET /appstatistics?states=running&applicationTypes=spark",
	"GET /apps", "GET /apps/", "GET /apps?states=failed", "GET /apps?finalStatus=KILLED&queue=a&user={user}&limit=9&startedTimeBegin=1",
	"GET /apps/{running}?deSelects=resourceRequests,timeouts,resourceInfo,amNodeLabelExpression",
	"GET /apps/{running}/appattempts", "GET /apps/{unmanaged}/appattempts", "GET /apps/{running}/appattempts/{attempt}",
	"GET /apps/{running}/appattempts/{attempt}/containers", "GET /apps/{running}/appattempts/{attempt}/containers/{container}",
	"GET /apps/{running}/state", "GET /apps/{running}/queue", "GET /apps/{running}/priority", "GET /apps/{running}/timeouts", "GET /apps/{running}/timeouts/LIFETIME",
	"GET /queues/a/access?user=bob", "GET /jmx?qry=Hadoop:service=ResourceManager,name=ClusterMetrics", "GET /jmx?qry=Hadoop:name=Nothing",
	"GET /jmx?get=Hadoop:service=ResourceManager,name=ClusterMetrics::NumActiveNMs",
	"XML /info", "XML /metrics", "XML /nodes", "XML /apps", "XML /apps/{running}/state", "XML /apps/{running}/queue", "XML /apps/{running}/priority",
	"XML /apps/{running}/appattempts", "XML /apps/{running}/appattempts/{attempt}/containers", "XML /appstatistics",

	"GET /nodes?states=x", "GET /nodes/x", "GET /nodes/x:1", "GET /apps/x", "GET /apps/application_1_0001", "GET /apps/application_1_0001/state",
	"GET /apps?states=x", "GET /apps?finalStatus=x", "GET /apps?limit=0", "GET /apps?limit=x", "GET /apps?queue=nowhere", "GET /apps?deSelects=x",
	"GET /apps?startedTimeBegin=5&startedTimeEnd=4", "GET /apps?finishedTimeEnd=-1", "GET /appstatistics?applicationTypes=a,b",
	"GET /apps/{running}/appattempts/x",

	"POST /apps/new-application", `POST /apps {"application-id": "x"}`,
	`PUT /apps/{running}/state {"state": "RUNNING"}`, `PUT /apps/{running}/state {"state": "FAILED"}`, `PUT /apps/{killed}/state {"state": "KILLED"}`,
	`PUT /apps/{running}/priority {"priority": "1"}`, `PUT /apps/{running}/timeout {"timeout": {"type": "LIFETIME", "expiryTime": "2099-01-01T00:00:00.000+0000"}}`,
	`PUT /apps/{unmanaged}/queue {"queue": "b"}`, "POST /containers/{container}/signal/output_thread_dump",
	`POST /nodes/{node}/resource {"resource": {"memory": 9000, "vCores": 9}, "overCommitTimeout": -1}`,

	"GET /get-node-labels?none", "GET /get-node-to-labels?none", "GET /label-mappings?none", "GET /nodes/{node}/get-labels?none",
	`POST /add-node-labels {"nodeLabelInfo": [{"name": "gpu", "exclusivity": true}, {"name": "ssd", "exclusivity": "false"}]}`,
	"POST /nodes/{node}/replace-labels?labels=gpu", "GET /get-node-labels", "GET /get-rm-node-labels", "GET /get-node-to-labels", "GET /label-mappings", "GET /nodes/{node}/get-labels",
	`POST /replace-node-to-labels {"nodeToLabels": [{"nodeId": "{node}", "labels": ["ssd"]}]}`, "POST /remove-node-labels?labels=gpu", "POST /remove-node-labels?labels=unknown",
}

func collectShapes(t *testing.T, impl rig.Impl, class string) map[string]bool {
	files := rig.CapacityFile(rig.Props{"root.queues": "a,p", "root.a.capacity": "50", "root.p.capacity": "50", "root.p.queues": "b", "root.p.b.capacity": "100", "maximum-am-resource-percent": "0.9"})
	files["fair-scheduler.xml"] = `<allocations><queue name="a"/><queue name="p"><queue name="b"/></queue></allocations>`
	s := startScene(t, rig.Config{RM: impl, Files: files, Yarn: rig.Props{
		"resourcemanager.scheduler.class": class, "acl.enable": "false", "node-labels.enabled": "true", "node-labels.fs-store.root-dir": "file://" + rig.TempDir("labels") + "/store",
	}.Under("yarn.")}, 1, play.Size(8192, 8))
	killed := s.run(rig.User(), "a", "killed", 1024, 1024, 1, 1)
	rig.Check(t, killed.Kill(t.Context()))
	running, unmanaged := s.run(rig.User(), "a", "running", 1024, 1024, 50, 3), s.submit(rig.User(), "unmanaged", play.Unmanaged("a"))
	attempt, calls, top := ids.Attempt{App: running.ID, Seq: 1}, commonCalls, "root"
	switch class {
	case rig.CapacityScheduler:
		calls = slices.Concat(calls, otherCalls)
	case rig.FIFOScheduler:
		top = "default"
	}
	names := strings.NewReplacer("{running}", running.ID.String(), "{killed}", killed.ID.String(), "{unmanaged}", unmanaged.ID.String(), "{attempt}", attempt.String(),
		"{container}", ids.Container{Attempt: attempt, Seq: 1}.String(), "{node}", play.NodeID(0).String(), "{user}", rig.User(), "{top}", top)
	shapes := map[string]bool{}
	for _, call := range calls {
		status, body := send(t, s.Addr.Web, names.Replace(call))
		note := func(line string) { shapes[call+" -> "+line] = true }
		note(fmt.Sprint("status ", status))
		if strings.HasPrefix(call, "XML") {
			noteElements(body, note)
		} else if len(body) > 0 {
			noteFields(t, body, note)
		}
	}
	return shapes
}

func send(t *testing.T, address, call string) (status int, body []byte) {
	words := append(strings.SplitN(call, " ", 3), "")
	method, path, accept := words[0], words[1], "application/json"
	if method == "XML" {
		method, accept = http.MethodGet, "application/xml"
	}
	if !strings.HasPrefix(path, "/jmx") {
		path = "/ws/v1/cluster" + path
	}
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+address+path, strings.NewReader(words[2]))
	rig.Check(t, err)
	request.URL.RawQuery = strings.TrimPrefix(request.URL.RawQuery+"&user.name="+rig.User(), "&")
	request.Header = http.Header{"Accept": {accept}, "Content-Type": {"application/json"}}
	response, err := http.DefaultClient.Do(request)
	rig.Check(t, err)
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	rig.Check(t, err)
	return response.StatusCode, body
}

func noteFields(t *testing.T, body []byte, note func(string)) {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("%v in %s", err, body)
	}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		kind := fmt.Sprintf("%T", value)
		switch v := value.(type) {
		case map[string]any:
			for name, field := range v {
				walk(path+"/"+name, field)
			}
		case []any:
			for _, item := range v {
				walk(path+"/[]", item)
			}
		case nil:
			// Hadoop's beans are some seconds old, and its first ones are made before this tag is set.
			if strings.HasSuffix(path, "/tag.SchedulingPolicy") {
				kind = "string"
			}
		case json.Number:
			if strings.Contains(v.String(), ".") {
				kind = "float"
			}
		}
		note(path + " " + kind)
	}
	walk("", value)
}

func noteElements(body []byte, note func(string)) {
	var path []string
	for decoder := xml.NewDecoder(bytes.NewReader(body)); ; {
		switch token, err := decoder.Token(); element := token.(type) {
		case xml.StartElement:
			path = append(path, element.Name.Local)
			note(fmt.Sprint(strings.Join(path, "/"), slices.DeleteFunc(element.Attr, func(a xml.Attr) bool { return a.Name.Space == "xmlns" })))
		case xml.EndElement:
			path = path[:len(path)-1]
		case nil:
			note(err.Error())
			return
		}
	}
}
