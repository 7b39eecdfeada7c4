//go:build linux

package web_test

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/web"
	"github.com/clew-project/clew/test/rig"
)

// starve has queue b take the whole node, and then queue a ask for one container.
func starve(t *testing.T, observeOnly bool, more rig.Props) *site {
	s := start(t, rig.Props{
		"observe_only": fmt.Sprint(observeOnly), "monitoring_interval": "10", "max_wait_before_kill": "10",
	}.Under("yarn.resourcemanager.monitor.capacity.preemption.").With(rig.Props{"yarn.resourcemanager.scheduler.monitor.enable": "true"}, more))
	s.run("other", "b", 4, 4)
	s.run("owner", "a", 1, 0)
	rig.Eventually(t, "an entry", func() bool { return len(fetch[web.Preemptions](s, "/clew/v1/preemptions").Entries) > 0 })
	return s
}

func TestAKillIsInTheLedgerAndTheMetrics(t *testing.T) {
	s := starve(t, false, nil)
	rig.Eventually(t, "the end of the episode", func() bool {
		return strings.Contains(s.expect("GET /metrics", "", http.StatusOK), `clew_queue_time_to_guarantee_seconds_count{queue="root.a"} 1`)
	})
	got := fetch[web.Preemptions](s, "/clew/v1/preemptions?queue=a&last=3600000")
	if e := got.Entries[0]; got.Killed.Containers != 1 || e.Beneficiary.User != "owner" || e.Victims[0].Queue != "root.b" || got.Queues[0].TimeToGuaranteeMs.Count != 1 {
		t.Errorf("the ledger is %+v", got.Report)
	}
	s.expect("GET /clew/v1/preemptions?since=99999999999999", "", http.StatusOK, `"entries":[]`)
	s.expect("GET /metrics", "", http.StatusOK,
		`clew_queue_preempted_containers_total{queue="root.b",mode="killed"} 1`, `clew_queue_containers_allocated_total{queue="root"} 5`,
		`clew_queue_allocated{queue="root.b",partition="",resource="memory-mb"} 3072`, `clew_queue_borrowed{queue="root.b",partition="",resource="memory-mb"} 615`,
		`clew_rpc_seconds_count{method="registerApplicationMaster"} 2`, "clew_active 1")
	s.expect("GET /jmx?qry=Hadoop:name=QueueMetrics,q1=b,*", "", http.StatusOK, `"AggregateContainersPreempted":1`, `"AllocatedMB":3072`, `"AppsRunning":1`, "!root.a", "!ClusterMetrics")
}

func TestAnObservedShortageIsOneOpenEntry(t *testing.T) {
	s := starve(t, true, rig.Props{"yarn.webapp.filter-entity-list-by-user": "true"})
	got := fetch[web.Preemptions](s, "/clew/v1/preemptions?user.name=owner")
	if len(got.Entries) != 1 || !got.Entries[0].Open || got.Killed.Containers != 0 || got.Observed.Containers != 1 || got.Queues[0].OpenEpisodes != 1 {
		t.Errorf("the ledger is %+v", got.Report)
	}
	if e := got.Entries[0]; e.Beneficiary.App == "" || e.Victims[0].App != "" {
		t.Errorf("a user who may list only their own applications sees %+v", e)
	}
	s.expect("GET /metrics", "", http.StatusOK, `clew_queue_pending{queue="root.a",class="quota",resource="memory-mb"} 1024`,
		`clew_queue_demand{queue="root",partition="",resource="memory-mb"} 5120`, `clew_queue_preempted_containers_total{queue="root.b",mode="observed"} 1`)
}

func TestSeriesAreBounded(t *testing.T) {
	s := start(t, rig.Props{"yarn.resourcemanager.scheduler.class": rig.FairScheduler, "clew.resourcemanager.metrics.max-queues": "3"})
	for i := range 10 {
		s.submit("owner", fmt.Sprint("q", i), "job")
	}
	text := s.expect("GET /metrics", "", http.StatusOK, "clew_queues_omitted 8", `clew_queue_apps_submitted_total{queue="root"} 10`)
	if queues := strings.Count(text, "\nclew_queue_info{"); queues != 3 {
		t.Errorf("%d queues have series", queues)
	}
}

func TestDocumentedMetricsExist(t *testing.T) {
	text := start(t, nil).expect("GET /metrics", "", http.StatusOK)
	for _, file := range []string{"../../docs/alerts.yml", "../../docs/operate/monitoring.md"} {
		content, err := os.ReadFile(file)
		rig.Check(t, err)
		for _, name := range regexp.MustCompile(`clew_(?:[a-z]+_)*[a-z]+\b`).FindAllString(string(content), -1) {
			if strings.HasPrefix(name, "clew_observe_") {
				continue // only an observer has those
			}
			// The first need an SLA file, and the second are a NodeManager's.
			elsewhere := strings.HasPrefix(name, "clew_sla_") || strings.HasPrefix(name, "clew_nm_")
			if !elsewhere && !strings.Contains(text, "# TYPE "+strings.TrimSuffix(name, "_sum")+" ") {
				t.Errorf("%s names %s, which /metrics lacks", file, name)
			}
		}
	}
}

func TestProbes(t *testing.T) {
	s := start(t, nil)
	s.expect("GET /healthz", "", http.StatusOK)
	s.expect("GET /readyz", "", http.StatusOK)
}
