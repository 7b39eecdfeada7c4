//go:build linux

package web_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/internal/record/history"
	"github.com/clew-project/clew/internal/record/usage"
	"github.com/clew-project/clew/internal/web"
	"github.com/clew-project/clew/internal/web/status"
	"github.com/clew-project/clew/test/rig"
)

// idle has queue b take the whole node and use little of it.
func (s *site) idle() []ids.Container {
	_, held, err := s.stage.RunSpark(s.t.Context(), "other", "b", 4, 4)
	rig.Check(s.t, err)
	s.node.Idle(4096, held)
	s.beat()
	return held
}

func (s *site) beat() {
	_, err := s.node.Heartbeat(s.t.Context())
	rig.Check(s.t, err)
}

// await sends heartbeats until a reply has a text.
func (s *site) await(path, text string) {
	s.t.Helper()
	rig.Eventually(s.t, text, func() bool {
		s.beat()
		return strings.Contains(s.expect("GET "+path, "", http.StatusOK), text)
	})
}

func (s *site) checkWhatIsLent(app ids.App) {
	node := s.node.ID.String()
	for path, texts := range map[string][]string{
		"/clew/v1/cluster":                                   {"2G is lent to 2 extra containers", `"nodes":{"lends":1}`},
		"/clew/v1/queues/a":                                  {`"lent":{"memory-mb":2048,`, `"allocated":{"memory-mb":0,`, "On lent memory"},
		"/clew/v1/queues/b":                                  {"!On lent memory", `!"lent"`},
		"/clew/v1/nodes/" + node:                             {`"state":"lends","lent":{"memory-mb":2048,`},
		"/clew/v1/nodes?lending=not-lending":                 {`"total":0`},
		"/clew/v1/apps/" + app.String() + "?user.name=owner": {`"extra":true`, `"granted":2`},
		rest + "/metrics":                                    {`"allocatedMB":4096`, `"availableMB":0`, `"containersAllocated":4`},
		rest + "/nodes/" + node: {
			`"numContainers":4`, `"availMemoryMB":0`, `"numRunningOpportContainers":2`, `"usedMemoryOpportGB":2`,
		},
		"/metrics": {
			`clew_queue_lent{queue="root.a",partition="",resource="memory-mb"} 2048`, `clew_lending_mode{mode="on"} 1`,
			`clew_queue_extra_containers_total{queue="root"} 2`,
		},
	} {
		s.expect("GET "+path, "", http.StatusOK, texts...)
	}
}

// checkEviction looks for one eviction in the ledger and in history, which must agree on the work lost.
func (s *site) checkEviction(container ids.Container) {
	ledger := fetch[web.Preemptions](s, "/clew/v1/preemptions?user.name=owner")
	if len(ledger.Evictions) != 1 || ledger.Evicted.Containers != 1 || ledger.Killed.Containers+len(ledger.Entries) != 0 {
		s.t.Fatalf("the ledger is %+v", ledger.Report)
	}
	victim := ledger.Evictions[0].Victims[0]
	if victim.Container != container.String() || victim.Queue != "root.a" || victim.RanMs < 100 {
		s.t.Errorf("the victim is %+v", victim)
	}
	s.expect("GET /clew/v1/preemptions?user.name=other", "", http.StatusOK, "!"+container.String())
	s.expect("GET /clew/v1/preemptions?queue=b", "", http.StatusOK, "!evictions")

	past := fetch[history.Usage](s, "/clew/v1/usage")
	_, peakMB := past.Overall(past.Queue("root.a"), usage.Lent, resource.MemoryName)
	if past.Lending == nil || peakMB != 2048 {
		s.t.Fatalf("history has %+v, and a peak of %v", past.Lending, peakMB)
	}
	yield := past.Lending.Real
	if yield.Evicted != 1 || yield.LostMBSeconds != 1024*float64(victim.RanMs)/1000 || yield.LentMBSeconds < 200 {
		s.t.Errorf("history has %+v", yield)
	}
	s.expect("GET /clew/v1/waste", "", http.StatusOK, "and 1 was evicted, losing")
}

func TestWhatIsLentAndEvictedShowsAndOutlivesARestart(t *testing.T) {
	dir, on := t.TempDir(), rig.Props{"clew.reclaim.mode": "on"}
	var evicted ids.Container
	t.Run("before", func(t *testing.T) {
		s := startIn(t, dir, on)
		s.expect("GET /clew/v1/cluster", "", http.StatusOK, "no node can lend now", `"unsupported":1`)
		held := s.idle()
		app, extra, err := s.stage.RunSpark(t.Context(), "owner", "a", 2, 2)
		rig.Check(t, err)
		s.checkWhatIsLent(app.ID)
		s.expect("GET /clew/v1/usage", "", http.StatusOK) // which makes history take the queues' levels
		time.Sleep(100 * time.Millisecond)                // some work to lose

		evicted = extra[0]
		s.node.Evict(evicted)
		s.node.Offer(&yarnpb.NodeLending{
			State: yarnpb.LendingState_BACKING_OFF.Enum(), Reason: new("it has just evicted"),
		})
		s.await("/clew/v1/nodes?lending=not-lending", `"state":"backing-off","reason":"it has just evicted"`)
		s.node.Finish(held[0], 0)
		s.await("/metrics", `clew_queue_promoted_containers_total{queue="root.a"} 1`)
		s.expect("GET /metrics", "", http.StatusOK, `clew_queue_evicted_containers_total{queue="root.a"} 1`,
			`clew_queue_preempted_containers_total{queue="root",mode="killed"} 0`)
		s.expect("GET /clew/v1/apps/"+app.ID.String(), "", http.StatusOK,
			`"preemptedContainers":0`, `"granted":2,"promoted":1,"evicted":1`)
		s.expect("GET /clew/v1/nodes?lending=maybe", "", http.StatusBadRequest, "backing-off")
		s.checkEviction(evicted)
	})
	t.Run("after", func(t *testing.T) { startIn(t, dir, on).checkEviction(evicted) })
}

func TestWhatWouldBeLentShowsAndOutlivesARestart(t *testing.T) {
	t.Parallel() // it waits for two of the scheduler's surveys
	dir := t.TempDir()
	var before usage.Yield
	t.Run("before", func(t *testing.T) {
		s := startIn(t, dir, nil)
		s.idle()
		_, _, err := s.stage.RunSpark(t.Context(), "owner", "a", 2, 0)
		rig.Check(t, err)
		s.await("/clew/v1/cluster", "If it were on, 2 containers of 2G in all would be running")
		s.expect("GET /metrics", "", http.StatusOK, `clew_lending_observed{resource="memory-mb"} 2048`)
		s.await("/clew/v1/usage", "With lending on, the cluster would have done about")
		s.node.Offer(&yarnpb.NodeLending{
			State: yarnpb.LendingState_LENDS.Enum(), MemoryMb: new(int64(4096)), UsedMb: new(int64(4096)),
		})
		s.await("/metrics", "clew_lending_observed_evictions_total 2")
		before = fetch[status.Cluster](s, "/clew/v1/cluster").Lending.Observed
	})
	past := fetch[history.Usage](startIn(t, dir, nil), "/clew/v1/usage").Lending
	if past == nil || past.Real != (usage.Yield{}) {
		t.Fatalf("history has %+v", past)
	}
	if past.Observed.Evicted != 2 || past.Observed.LentMBSeconds < before.LentMBSeconds-1 {
		t.Errorf("history has %+v, and the ResourceManager had %+v", past.Observed, before)
	}
}
