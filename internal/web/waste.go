package web

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/record/history"
	"github.com/clew-project/clew/internal/record/waste"
	"github.com/clew-project/clew/internal/web/route"
	"github.com/clew-project/clew/internal/web/status"
)

const maxWasteRows = 10_000

// sendWaste gives anyone the queues' figures, as sendUsage does. The rest takes a name, and an application or a job
// takes the right to view it.
func sendWaste(r *route.Request, past *history.History) error {
	q := waste.Query{
		By: cmp.Or(r.Query.Get("by"), waste.ByQueue), User: r.Query.Get("owner"), Name: r.Query.Get("name"),
		MayView: viewerOf(r.Session),
	}
	var periodErr, queueErr error
	q.FromMs, q.ToMs, periodErr = periodOf(r)
	q.Queue, queueErr = route.Read(r, func(v *driver.View) (string, error) {
		return status.QueueOrPath(v, r.Query.Get("queue"))
	})
	limit, err := r.Int("limit", 100, 0)
	q.Limit = int(min(limit, maxWasteRows))
	err = errors.Join(periodErr, queueErr, err)
	switch {
	case err != nil:
		return err
	case !slices.Contains(waste.Groupings, q.By):
		return route.BadRequest("by must be app, job, user or queue, not %.40q", q.By)
	case q.Name != "" && q.By != waste.ByApp && q.By != waste.ByJob:
		return route.BadRequest("a name selects only applications or jobs")
	case r.Visitor.User == "" && (q.By != waste.ByQueue || q.User != ""):
		return route.Errorf(http.StatusUnauthorized, "%v", r.Visitor.RequireUser(r.Writer))
	}
	answer, err := past.Waste(r.Context(), q)
	if err != nil {
		return err
	}
	return r.Reply(http.StatusOK, answer)
}

// viewerOf judges a run by its owner, view ACL and queue, as if the ResourceManager still knew the application.
func viewerOf(rights driver.Rights) func(*waste.Run) bool {
	verdicts := map[[3]string]bool{}
	return func(run *waste.Run) bool {
		key := [3]string{run.User, run.ViewACL, run.Queue}
		may, known := verdicts[key]
		if !known {
			app := &cluster.AppReport{}
			app.Submission, app.Queue = &cluster.Submission{User: run.User, ViewACL: run.ViewACL}, run.Queue
			may = rights.MayView(app)
			verdicts[key] = may
		}
		return may
	}
}
