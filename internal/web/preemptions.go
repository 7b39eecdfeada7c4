package web

import (
	"slices"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/record"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/record/ledger"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/web/route"
	"github.com/clew-project/clew/internal/web/status"
)

// Preemptions is the reply of /clew/v1/preemptions.
type Preemptions struct {
	*ledger.Report
	// Mode is off, observe or on.
	Mode string `json:"mode"`
	// KnownSinceMs is how far back the ledger is whole.
	KnownSinceMs int64 `json:"knownSinceMs"`
	// Gaps are where damaged files of history leave entries out.
	Gaps []trace.Gap `json:"gaps,omitempty"`
	// Names has those of the entries' applications that the ResourceManager still knows, by id.
	Names map[string]string `json:"names"`
}

func (s *Server) preemptionRoutes() []route.Route {
	return []route.Route{route.Get("/clew/v1/preemptions", route.Anyone, route.JSON(s.listPreemptions))}
}

// listPreemptions takes since, in ms of the epoch, or last, in ms before now.
func (s *Server) listPreemptions(r *route.Request) (*Preemptions, error) {
	var sinceMs, lastMs, limit int64 = 0, 0, 100
	if err := r.Ints(map[string]*int64{"since": &sinceMs, "last": &lastMs, "limit": &limit}); err != nil {
		return nil, err
	}
	reply := &Preemptions{}
	known, err := route.Read(r, func(v *driver.View) (known *record.Ledger, err error) {
		reply.Mode = status.PreemptionMode(v.Scheduler().Config())
		known = s.keeper.RecentLedger(v)
		known.Queue, err = status.QueueOrPath(v, r.Query.Get("queue"))
		return known, err
	})
	if err != nil {
		return nil, err
	}
	known.Types, known.SinceMs, known.MaxEntries = r.Driver.Types(), sinceMs, int(min(limit, 10_000))
	if lastMs > 0 {
		known.SinceMs = max(known.NowMs-lastMs, 0)
	}
	if err := s.keeper.AddEarlier(r.Context(), known); err != nil {
		return nil, err
	}
	reply.Report, reply.KnownSinceMs, reply.Gaps = ledger.Summarize(known.Input), known.KnownSinceMs, known.Gaps
	if !r.Session.MayListAll() {
		hideOthers(reply.Entries, r.Visitor.User)
		hideOthers(reply.Evictions, r.Visitor.User)
	}
	listed := slices.Concat(reply.Entries, reply.Evictions) // which shares their victims
	reply.Names, err = route.Read(r, func(v *driver.View) (map[string]string, error) {
		return namesIn(v, listed), nil
	})
	if err != nil {
		return nil, err
	}
	return reply, hideContainers(r, listed)
}

func namesIn(v *driver.View, entries []ledger.Entry) map[string]string {
	parties := map[string]bool{}
	for _, entry := range entries {
		parties[entry.Beneficiary.App] = true
		for _, victim := range entry.Victims {
			parties[victim.App] = true
		}
	}
	names := map[string]string{}
	for party := range parties {
		id, _ := ids.ParseApp(party) // A hidden one is empty, and is not found.
		app, _ := v.App(id)
		if app != nil {
			names[party] = app.Submission.Name
		}
	}
	return names
}

// hideContainers leaves a victim's container to those who may view its application. Of one that the ResourceManager
// has forgotten, only the owner is known.
func hideContainers(r *route.Request, entries []ledger.Entry) error {
	apps, err := route.Read(r, func(v *driver.View) (map[string]*cluster.AppReport, error) {
		apps := map[string]*cluster.AppReport{}
		for _, entry := range entries {
			for _, victim := range entry.Victims {
				if _, seen := apps[victim.App]; !seen {
					id, _ := ids.ParseApp(victim.App) // A hidden one is empty, and is not found.
					apps[victim.App], _ = v.App(id)
				}
			}
		}
		return apps, nil
	})
	for _, entry := range entries {
		for i, victim := range entry.Victims {
			app := apps[victim.App]
			if app == nil {
				app = &cluster.AppReport{}
				app.Submission, app.Queue = &cluster.Submission{User: victim.User}, victim.Queue
			}
			if !r.Session.MayView(app) {
				entry.Victims[i].Container = ""
			}
		}
	}
	return err
}

// hideOthers leaves only the queues of other users' applications.
func hideOthers(entries []ledger.Entry, user string) {
	for i := range entries {
		b := &entries[i].Beneficiary
		if b.User != user {
			b.App, b.User = "", ""
		}
		for j := range entries[i].Victims {
			v := &entries[i].Victims[j]
			if v.User != user {
				v.App, v.User, v.Container = "", "", ""
			}
		}
	}
}
