//go:build linux

package web_test

import (
	"net/http"
	"testing"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/test/play"
	"github.com/clew-project/clew/test/rig"
)

func TestUseIsForThoseWhoMayViewTheApplication(t *testing.T) {
	s := start(t, nil)
	app := s.run("owner", "a", 1, 1)
	page := "GET /clew/v1/apps/" + app.ID.String()
	first := fetch[struct{ Running []struct{ ID ids.Container } }](s, page[4:]+"?user.name=owner").Running[0].ID
	s.node.Measure(first, play.Use(600, 10_000))
	_, err := s.node.Heartbeat(t.Context())
	rig.Check(t, err)

	s.expect(page+"?user.name=viewer", "", http.StatusOK, `"peakMB":600`, `"meanMB":300`, `"memoryMB":300`)
	s.expect(page+"?user.name=other", "", http.StatusOK, `!"use"`)
	const sums = `"askedMBSeconds":10240,"usedMBSeconds":3000`
	s.expect("GET /clew/v1/waste", "", http.StatusOK, `"queue":"root.a"`, sums, "!owner")
	s.expect("GET /clew/v1/waste?owner=owner", "", http.StatusUnauthorized)
	s.expect("GET /clew/v1/waste?by=user&user.name=other", "", http.StatusOK, `"user":"owner"`, sums)
	for _, by := range []string{"app", "job"} {
		call := "GET /clew/v1/waste?by=" + by
		s.expect(call, "", http.StatusUnauthorized)
		s.expect(call+"&user.name=viewer", "", http.StatusOK, `"name":"job"`, sums)
		s.expect(call+"&user.name=viewer&queue=b", "", http.StatusOK, `"rows":[]`)
		s.expect(call+"&user.name=other", "", http.StatusOK, `"rows":[]`, `"hiddenApps":1`, "!"+sums)
	}
	s.expect("GET /clew/v1/waste?by=tag&user.name=admin", "", http.StatusBadRequest)
	s.expect("GET /clew/v1/waste?by=user&name=job&user.name=admin", "", http.StatusBadRequest)
}
