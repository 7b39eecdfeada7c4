package why

import (
	"maps"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// lendingSite has one node of 8 GB, of which an idle application in root.a holds 7 GB.
type lendingSite struct {
	*site
	beats int32
}

func newLendingSite(t *testing.T, mode string, more settings) *lendingSite {
	all := settings{
		reclaimModeKey: mode, "root.queues": "a,b", "root.a.capacity": "50", "root.b.capacity": "50",
		"root.a.user-limit-factor": "2", "root.b.user-limit-factor": "2", ".maximum-am-resource-percent": "0.5",
		".per-node-heartbeat.maximum-offswitch-assignments": "100",
	}
	maps.Copy(all, more)
	s := &lendingSite{site: newSite(t, all).addNodes(1, 8192)}
	s.job("ann", "root.a", 6, 1024)
	s.wait(2000)
	return s
}

func (s *lendingSite) borrower(appType string, tags ...string) ids.App {
	id := ids.App{ClusterMs: 1, Seq: int32(len(s.Apps()) + 1)}
	s.must(s.Submit(&cluster.Submission{
		ID: id, User: "bob", Type: appType, Tags: tags, Queue: "root.b", MaxAttempts: 1,
		Master: []scheduler.Request{tasks(1, 1024)},
	}))
	s.runDue()
	if s.Scheduled(id).Allocated().IsZero() {
		return id
	}
	return s.ask(id, tasks(2, 2048))
}

// beat reports that each container has used usedMB for a minute. With evict, the extra ones have been evicted.
func (s *lendingSite) beat(state cluster.LendingState, usedMB int32, evict bool) {
	h := &cluster.Heartbeat{Node: node(1), ResponseID: s.beats}
	h.Lending = cluster.NodeLending{State: state, MemoryMB: 8192}
	for _, app := range s.Apps() {
		for _, k := range s.View().Containers(app.Submission.ID) {
			status := cluster.ContainerStatus{ID: k.ID(app.Submission.ID), Extra: k.Extra}
			status.Use = cluster.Use{MemoryMB: usedMB, PeakMB: usedMB, MeasuredMs: 60_000 + 1000*int64(s.beats)}
			if evict && k.Extra {
				status.Ended, status.Evicted, status.Exit = true, true, cluster.ExitPreempted
			}
			h.Containers = append(h.Containers, status)
			h.Lending.UsedMB += int64(usedMB)
		}
	}
	s.beats = s.Heartbeat(h).ResponseID
	s.runDue()
}

func expectNote(t *testing.T, r *Report, code scheduler.LoanCode, words string) {
	t.Helper()
	if r.Lending == nil || r.Lending.Code != code || !strings.Contains(strings.Join(r.Notes, "\n"), words) {
		t.Fatalf("got %+v with the notes %q, want %q and %q", r.Lending, r.Notes, code, words)
	}
}

func TestTheSuggestionToLendHolds(t *testing.T) {
	s := newLendingSite(t, "observe", nil)
	id := s.borrower("SPARK")
	s.beat(cluster.Lends, 1000, false)
	if r := s.why(id); r.Lending != nil || len(r.Notes) > 0 {
		t.Fatalf("with no idle memory it says %q", r.Notes)
	}

	s = newLendingSite(t, "observe", nil)
	id = s.borrower("SPARK")
	s.beat(cluster.Lends, 100, false)
	r := s.why(id)
	expectNote(t, r, scheduler.LoanPossible, "It would get 2 containers (4G) now")
	s.apply([]Change{*r.Lending.Change})
	s.runDue()
	r = s.why(id)
	expectNote(t, r, "", "It has 2 extra containers, of 4G in all, on lent memory")
	if r.Waiting {
		t.Errorf("it still waits: %s", r.Sentence)
	}
}

func TestLendingIsNotSuggestedToWhoWouldGetNothing(t *testing.T) {
	s := newLendingSite(t, "observe", nil)
	owner, _ := s.App(ids.App{ClusterMs: 1, Seq: 1})
	task := ids.Container{Attempt: owner.Attempt().ID, Seq: 2}
	s.allocate(owner.Submission.ID, cluster.AllocateRequest{Releases: []ids.Container{task}})
	first, second := s.borrower("SPARK"), s.borrower("SPARK")
	s.beat(cluster.Lends, 400, false)
	expectNote(t, s.why(first), scheduler.LoanPossible, "It would get")
	if r := s.why(second); r.Lending != nil {
		t.Errorf("the first application would take all there is, and the second is told %q", r.Notes)
	}
}

func TestWhyNothingIsLent(t *testing.T) {
	const own = "clew.scheduler.root.b."
	for _, test := range []struct {
		code         scheduler.LoanCode
		words        string
		settings     settings
		appType, tag string
		state        cluster.LendingState
		usedMB       int32
	}{
		{scheduler.LoanOtherType, `"Apache Flink", is not known`, nil, "Apache Flink", "", cluster.Lends, 100},
		{"", "2 extra containers", settings{own + "lent-memory-application-types": "x, Apache Flink"},
			"Apache Flink", "", cluster.Lends, 100},
		{scheduler.LoanAppOptOut, cluster.NoLendingTag, nil, "SPARK", cluster.NoLendingTag, cluster.Lends, 100},
		{scheduler.LoanQueueOptOut, "false for root.b", settings{own + "use-lent-memory": "false"},
			"SPARK", "", cluster.Lends, 100},
		{scheduler.LoanNoLender, "1 node under CPU pressure", nil, "TEZ", "", cluster.CPUPressure, 100},
		{scheduler.LoanNoLender, "does not lend", nil, "TEZ", "", cluster.LendingUnsaid, 100},
		{scheduler.LoanNothingIdle, "expected to use 2G", nil, "MAPREDUCE", "", cluster.Lends, 900},
		{scheduler.LoanNothingIdle, "max-factor", settings{"clew.reclaim.max-factor": "1.3"},
			"MAPREDUCE", "", cluster.Lends, 100},
		{scheduler.LoanLimit, "the maximum of root.b", settings{"root.b.maximum-capacity": "50"},
			"SPARK", "", cluster.Lends, 100},
	} {
		t.Run(test.words, func(t *testing.T) {
			s := newLendingSite(t, "on", test.settings)
			id := s.borrower(test.appType, test.tag)
			s.beat(test.state, test.usedMB, false)
			expectNote(t, s.why(id), test.code, test.words)
		})
	}
}

func TestAMasterWaitsWhateverIsIdle(t *testing.T) {
	s := newLendingSite(t, "on", nil)
	s.borrower("SPARK")
	id := s.borrower("SPARK")
	s.beat(cluster.Lends, 100, false)
	expectNote(t, s.why(id), scheduler.LoanForMaster, "never runs on it")
}

func TestAnEvictionIsNotBlamedOnTheQueue(t *testing.T) {
	s := newLendingSite(t, "on", nil)
	id := s.borrower("SPARK")
	s.beat(cluster.Lends, 100, false)
	s.allocate(id, cluster.AllocateRequest{})
	s.beat(cluster.BackingOff, 100, true)
	failures := s.why(id).Failures
	if len(failures) != 1 || failures[0].Sentence != "2 containers ran on lent memory, and had to give it back." {
		t.Errorf("got %+v", failures)
	}
}

func TestOneWaveOfEvictionsIsNoStall(t *testing.T) {
	s := newLendingSite(t, "on", nil)
	id := s.borrower("SPARK")
	wave := func() *Report {
		s.ask(id, tasks(3, 2048))
		s.beat(cluster.Lends, 100, false)
		s.beat(cluster.Lends, 100, false)
		s.allocate(id, cluster.AllocateRequest{})
		s.beat(cluster.BackingOff, 100, true)
		return s.why(id)
	}
	r := wave()
	if len(r.Failures) != 1 || r.Failures[0].Code != "evicted" || r.Failures[0].Count < 3 || len(r.Stalls) != 0 {
		t.Errorf("after one wave: %+v and %+v", r.Failures, r.Stalls)
	}
	s.wait(20_000)
	r = wave()
	if len(r.Stalls) != 1 || r.Stalls[0].Code != "dying" {
		t.Errorf("after two: %+v", r.Stalls)
	}
}
