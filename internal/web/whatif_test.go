//go:build linux

package web_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/clew-project/clew/internal/queues/versions"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/web/route"
	"github.com/clew-project/clew/internal/web/tryout"
	"github.com/clew-project/clew/internal/whatif/apart"
	"github.com/clew-project/clew/test/rig"
)

const (
	whatIf   = "/clew/v1/whatif"
	asAdmin  = "?user.name=admin"
	anyWatch = `{"watch": "1h", "amWait": ["a=10m"], "note": "more for a"}`
)

func shares(base, a, b int) string {
	return fmt.Sprintf(`{"base": %d, "hours": 24, "edits": [{"queue": "root.a", "name": "capacity", "value": "%d"},
		{"queue": "root.b", "name": "capacity", "value": "%d"}]}`, base, a, b)
}

// replay starts one, and returns its path and how it ended.
func (s *site) replay(change string) (path string, ended *tryout.Replay) {
	s.t.Helper()
	s.expect("POST "+whatIf+"/replays"+asAdmin, change, http.StatusOK, `"running"`)
	rig.Eventually(s.t, "the replay's end", func() bool {
		ended = fetch[tryout.Status](s, whatIf+asAdmin).Replay
		return ended.State != tryout.Running
	})
	return whatIf + "/replays/" + ended.ID, ended
}

func TestWhatIsAppliedIsWhatWasReplayed(t *testing.T) {
	s := start(t, nil)
	s.run("owner", "a", 1, 1)
	review := "POST " + whatIf + "/review" + asAdmin
	s.expect(review, shares(1, 50, 60), http.StatusOK, `"valid":false`, "110")
	s.expect("POST "+whatIf+"/replays"+asAdmin, shares(1, 50, 60), http.StatusBadRequest, "110")
	s.expect(review, shares(2, 50, 50), http.StatusConflict)
	var reviewed tryout.Review
	rig.Check(t, json.Unmarshal([]byte(s.expect(review, shares(1, 50, 50), http.StatusOK)), &reviewed))

	older, _ := s.replay(shares(1, 30, 70))
	path, ended := s.replay(shares(1, 50, 50))
	if ended.State != tryout.Done || !strings.Contains(fmt.Sprint(ended.Cautions), "History covers only") {
		t.Fatalf("the replay ended as %+v", ended)
	}
	s.expect("GET "+path+asAdmin, "", http.StatusOK, `"apps":1,`, "Users who pay")
	s.expect("POST "+older+"/apply"+asAdmin, anyWatch, http.StatusNotFound, "gone")
	s.expect("POST "+path+"/apply"+asAdmin, `{"watch": "1h"}`, http.StatusBadRequest, "needs a condition")
	s.expect("POST "+path+"/apply"+asAdmin, `{"watch": "1h", "amWait": ["soon"]}`, http.StatusBadRequest, "max-am-wait soon")
	reply := s.expect("POST "+path+"/apply"+asAdmin, anyWatch, http.StatusOK, `"version":2`)
	var outcome versions.Outcome
	rig.Check(t, json.Unmarshal([]byte(reply), &outcome))
	if len(outcome.Changes) == 0 || fmt.Sprint(outcome.Changes) != fmt.Sprint(reviewed.Changes) {
		t.Errorf("reviewed %v, and applied %v", reviewed.Changes, outcome.Changes)
	}
	s.expect("GET "+whatIf+asAdmin, "", http.StatusOK, `"applied":2`, `"metric":"am-wait","queue":"root.a","limit":600000`)
}

func TestAReplayOfAnOlderVersionIsNotApplied(t *testing.T) {
	s := start(t, nil)
	path, ended := s.replay(shares(1, 50, 50))
	if ended.State != tryout.Empty {
		t.Fatalf("with no application the replay ended as %+v", ended)
	}
	other := `{"global-updates": {"entry": {"key": "yarn.scheduler.capacity.maximum-applications", "value": "7"}}}`
	s.expect("PUT "+rest+"/scheduler-conf"+asAdmin, other, http.StatusOK)
	s.expect("POST "+path+"/apply"+asAdmin, anyWatch, http.StatusConflict, "version 2")
}

func TestAReplayKeepsToItsBounds(t *testing.T) {
	s := start(t, rig.Props{"clew.whatif.max-memory-mb": "1"})
	s.run("owner", "a", 1, 1)
	tooLong := strings.Replace(shares(1, 50, 50), "24", "337", 1)
	s.expect("POST "+whatIf+"/replays"+asAdmin, tooLong, http.StatusBadRequest, "336 hours")
	path, ended := s.replay(shares(1, 50, 50))
	if ended.State != tryout.Failed || !strings.Contains(ended.Reason, "needs more than 1M") {
		t.Fatalf("the replay ended as %+v", ended)
	}
	s.expect("POST "+path+"/apply"+asAdmin, anyWatch, http.StatusConflict, "failed")
}

func TestFIFOHasNothingToTry(t *testing.T) {
	s := start(t, rig.Props{"yarn.resourcemanager.scheduler.class": "FifoScheduler"})
	s.expect("GET "+whatIf+"/figures"+asAdmin, "", http.StatusNotFound, "FIFO")
}

func TestFairsFiguresAreTriedAndApplied(t *testing.T) {
	file := filepath.Join(t.TempDir(), "fair.xml")
	rig.Check(t, os.WriteFile(file, []byte(`<allocations><queue name="a"/><queue name="b"/></allocations>`), 0o600))
	s := start(t, rig.Props{
		"yarn.resourcemanager.scheduler.class": "FairScheduler", "yarn.scheduler.fair.allocation.file": file,
	})
	s.run("owner", "a", 1, 1)
	path, _ := s.replay(`{"base": 1, "hours": 3, "edits": [{"queue": "root.a", "name": "weight", "value": "3"}]}`)
	s.expect("GET "+path+asAdmin, "", http.StatusOK, "root.a", "!Nothing: the proposal has the same")
	s.expect("POST "+path+"/apply"+asAdmin, anyWatch, http.StatusOK)
	s.expect("GET "+whatIf+"/figures"+asAdmin, "", http.StatusOK, `of root.a","value":"3"`)
}

// demotable is a driver that the test makes a standby, and closes.
type demotable struct {
	driver.Driver
	standby atomic.Bool
	close   func() error
}

func (d *demotable) Active() bool                 { return !d.standby.Load() }
func (d *demotable) OnClose(release func() error) { d.close = release }

func TestOneReplayRunsUntilItIsCancelledOrItsDaemonGoes(t *testing.T) {
	s := start(t, nil)
	endless := func(ctx context.Context, _ trace.Trace, _ apart.Job, progress func(float64)) (*apart.Outcome, error) {
		progress(0.25)
		<-ctx.Done()
		return nil, ctx.Err()
	}
	d := &demotable{Driver: s.rm}
	service := tryout.New(d, s.rm.Conf().Reader(), s.rm.Web.Keeper(), endless)
	handler := s.rm.Security().Authenticate(route.NewTable(s.rm, service.Routes(), nil))
	call := func(method, path, body string) string {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequest(method, s.rm.WebURL()+whatIf+path+asAdmin, strings.NewReader(body)))
		return reply.Body.String()
	}
	await := func(words string) {
		rig.Eventually(t, words, func() bool { return strings.Contains(call(http.MethodGet, "", ""), words) })
	}
	for words, end := range map[string]func(id string){
		"admin cancelled it":           func(id string) { call(http.MethodPost, "/replays/"+id+"/cancel", "") },
		"stopped being the active one": func(string) { d.standby.Store(true) },
	} {
		d.standby.Store(false)
		var started tryout.Replay
		rig.Check(t, json.Unmarshal([]byte(call(http.MethodPost, "/replays", shares(1, 50, 50))), &started))
		await(`"progress":0.25`)
		second := call(http.MethodPost, "/replays", shares(1, 30, 70))
		early := call(http.MethodPost, "/replays/"+started.ID+"/apply", anyWatch)
		if !strings.Contains(second, "a replay by admin is running") || !strings.Contains(early, "is running") {
			t.Errorf("while one runs, another gets %s, and applying it %s", second, early)
		}
		end(started.ID)
		await(words)
	}
	d.standby.Store(false)
	call(http.MethodPost, "/replays", shares(1, 50, 50))
	rig.Check(t, d.close())
	await("the daemon is stopping")
}
