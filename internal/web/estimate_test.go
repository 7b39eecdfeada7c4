//go:build linux

package web_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/internal/whatif/estimate"
	"github.com/clew-project/clew/test/play"
	"github.com/clew-project/clew/test/rig"
	"github.com/clew-project/clew/test/waits"
)

func (s *site) estimate(app ids.App, user string) *estimate.Estimate {
	s.t.Helper()
	return fetch[estimate.Explained](s, "/clew/v1/apps/"+app.String()+"/why?user.name="+user).Estimate
}

// ask submits an application that asks for containers of 1024 MB, and returns how many it got at once.
func (s *site) ask(user, queue, name string, count int32) (*play.App, int) {
	s.t.Helper()
	app := s.submit(user, queue, name)
	_, err := app.Register(s.t.Context())
	rig.Check(s.t, err)
	request := &yarnpb.AllocateRequest{Ask: []*yarnpb.ResourceRequest{play.Ask(1, count, play.Size(1024, 1))}}
	response, err := app.Allocate(s.t.Context(), request)
	rig.Check(s.t, err)
	return app, len(response.AllocatedContainers)
}

func TestAnEstimateNamesOnlyWhatTheReaderMayList(t *testing.T) {
	slas := filepath.Join(t.TempDir(), "sla.yaml")
	rig.Check(t, os.WriteFile(slas, []byte("slas:\n  - {name: quick, queue: a, wait: 1h}\n"), 0o600))
	s := start(t, rig.Props{"yarn.webapp.filter-entity-list-by-user": "true", "clew.sla.file": slas})
	rig.Eventually(t, "no SLA is at risk", func() bool {
		return strings.Contains(s.expect("GET /metrics", "", http.StatusOK), `clew_sla_at_risk_apps{sla="quick"} 0`)
	})
	holder := s.run("other", "b", 4, 4)
	waiter, _ := s.ask("owner", "a", "report", 1)
	rig.Eventually(t, "an estimate", func() bool { return s.estimate(waiter.ID, "admin").Unknown != estimate.NotReady })
	for user, isNamed := range map[string]bool{"admin": true, "owner": false} {
		s.expect("GET /clew/v1/apps/"+waiter.ID.String()+"/why?user.name="+user, "", http.StatusOK,
			`"unknown":"sessions"`, `"misses":["quick"]`, `"event":"preempted"`,
			map[bool]string{true: "", false: "!"}[isNamed]+holder.ID.String())
	}
	s.expect("GET /metrics", "", http.StatusOK,
		`clew_sla_at_risk_apps{sla="quick"} 1`, `clew_sla_overdue_apps{sla="quick"} 0`)
}

func TestAChainIsAtRiskBeforeItIsOverdue(t *testing.T) {
	slas := filepath.Join(t.TempDir(), "sla.yaml")
	const text = `slas:
  - {chain: night, jobs: [report], complete-within: 1h}
  - {name: patient, chain: night, complete-within: 30d}
`
	rig.Check(t, os.WriteFile(slas, []byte(text), 0o600))
	s := start(t, rig.Props{"clew.sla.file": slas})
	s.run("other", "b", 4, 4)
	waiter, _ := s.ask("owner", "a", "report", 1)
	rig.Eventually(t, "an estimate", func() bool { return s.estimate(waiter.ID, "admin").Unknown != estimate.NotReady })
	s.expect("GET /clew/v1/apps/"+waiter.ID.String()+"/why?user.name=owner", "", http.StatusOK, `"misses":["night"]`)
	s.expect("GET /metrics", "", http.StatusOK, `clew_sla_at_risk_apps{sla="night"} 1`,
		`clew_sla_at_risk_apps{sla="patient"} 0`, `clew_sla_overdue_apps{sla="night"} 0`)
}

// liveJobs plays masters in real time, and asks about each that has to wait.
type liveJobs struct {
	*site
	scoredFrom time.Time
	mu         sync.Mutex
	score      waits.Score
}

// run holds two containers for a time, from when it has both.
func (l *liveJobs) run(name string, length time.Duration) {
	app, granted := l.ask("owner", "b", name, 2)
	var g *waits.Guess
	if granted == 0 {
		g = l.guess(app.ID, name)
	}
	for granted < 2 {
		response, err := app.Allocate(l.t.Context(), &yarnpb.AllocateRequest{})
		rig.Check(l.t, err)
		granted += len(response.AllocatedContainers)
		if granted > 0 && g != nil {
			l.mu.Lock()
			l.score.End(g, time.Now().UnixMilli())
			l.mu.Unlock()
			g = nil
		}
		time.Sleep(20 * time.Millisecond)
	}
	time.Sleep(length)
	rig.Check(l.t, app.Unregister(l.t.Context()))
}

// guess returns nil for an application that has stopped waiting by the time that it is asked about.
func (l *liveJobs) guess(app ids.App, name string) *waits.Guess {
	l.mu.Lock()
	g := l.score.Begin("b", name, time.Now().UnixMilli())
	l.mu.Unlock()
	reply := fetch[estimate.Explained](l.site, "/clew/v1/apps/"+app.String()+"/why")
	if !reply.Waiting {
		return nil
	}
	g.IsScored = time.Now().After(l.scoredFrom)
	if e := reply.Estimate; e != nil {
		g.StartMs, g.EarliestMs, g.LatestMs = e.StartMs, e.EarliestStartMs, e.LatestStartMs
	}
	return g
}

// Five jobs of 1 to 4 seconds come at random, and two fit at a time. They fill 85% of the room, and each run's length
// varies about its job's by 20%. The first half minute is for learning.
func TestEstimatesOfALiveResourceManager(t *testing.T) {
	if os.Getenv("CLEW_TEST_SLOW") == "" {
		t.Skip("takes three minutes; set CLEW_TEST_SLOW=1")
	}
	s := start(t, rig.Props{"yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "100"})
	jobs := &liveJobs{site: s, scoredFrom: time.Now().Add(30 * time.Second)}
	usualSeconds, meanSeconds := []float64{1, 1.5, 2, 3, 4}, 2.3
	r := rand.New(rand.NewPCG(1, 1))
	var running sync.WaitGroup
	for due, end := time.Now(), time.Now().Add(3*time.Minute); due.Before(end); {
		time.Sleep(time.Until(due))
		j := r.IntN(len(usualSeconds))
		length := time.Duration(usualSeconds[j] * math.Exp(0.2*r.NormFloat64()) * float64(time.Second))
		running.Go(func() { jobs.run(fmt.Sprintf("load-%c", 'a'+j), length) })
		due = due.Add(time.Duration(r.ExpFloat64() * meanSeconds / 2 / 0.85 * float64(time.Second)))
	}
	running.Wait()
	t.Log(&jobs.score)
	if jobs.score.Count() < 30 || jobs.score.Ratio() > 0.5 || jobs.score.Held() < 0.8 {
		t.Error("the error should be at most half that of the better rule, and the range hold 80%")
	}
}
