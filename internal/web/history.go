package web

import (
	"compress/gzip"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/base/promtext"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/record/history"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/record/usage"
	"github.com/clew-project/clew/internal/web/metrics"
	"github.com/clew-project/clew/internal/web/route"
)

// maxHistoryQueries bounds the queries that read history's files at one time, and so their memory.
const maxHistoryQueries = 4

func (s *Server) historyRoutes() []route.Route {
	return []route.Route{
		route.Get("/clew/v1/usage", route.Anyone, s.query(sendUsage)),
		route.Get("/clew/v1/waste", route.Anyone, s.query(sendWaste)),
		route.Get("/clew/v1/trace", route.Admin, s.query(sendTrace)),
	}
}

// query makes a handler that waits for its turn to read history.
func (s *Server) query(handle func(*route.Request, *history.History) error) route.Handler {
	return func(r *route.Request) error {
		past, err := s.keeper.History()
		if err != nil {
			return route.NotFound("%v", err)
		}
		select {
		case s.queries <- struct{}{}:
			defer func() { <-s.queries }()
		case <-r.Context().Done():
			return r.Context().Err()
		}
		err = handle(r, past)
		if errors.Is(err, history.ErrTooMuch) {
			return route.BadRequest("%v", err)
		}
		return err
	}
}

// periodOf reads fromMs and toMs. By default the period is the last day.
func periodOf(r *route.Request) (fromMs, toMs int64, err error) {
	toMs, toErr := r.Int("toMs", trace.MaxTimeMs, 0)
	toMs = min(toMs, trace.MaxTimeMs)
	fromMs, err = r.Int("fromMs", max(min(toMs, time.Now().UnixMilli())-human.DayMs, 0), 0)
	err = errors.Join(toErr, err)
	if err == nil && fromMs >= toMs {
		err = route.BadRequest("the period ends before it starts")
	}
	return fromMs, toMs, err
}

func sendUsage(r *route.Request, past *history.History) error {
	q := history.Query{Queue: r.Query.Get("queue"), By: r.Query.Get("by"), ByStep: r.Query.Has("byStep")}
	q.Split = r.Query.Has("split")
	var periodErr, stepErr error
	q.FromMs, q.ToMs, periodErr = periodOf(r)
	q.StepMs, stepErr = r.Int("stepMs", 0, human.MinuteMs)
	steps, err := r.Int("steps", 288, 1)
	err = errors.Join(periodErr, stepErr, err)
	switch {
	case err != nil:
		return err
	case q.StepMs%human.MinuteMs != 0 || q.StepMs > human.MaxDurationMs:
		return route.BadRequest("the step must be a whole number of minutes")
	case q.By != "" && q.By != "user" && q.By != "tag":
		return route.BadRequest("by must be user or tag, not %.40q", q.By)
	case q.StepMs == 0:
		q.Steps = int(min(steps, 5000))
	}
	named := r.Visitor.User != ""
	if q.By != "" && !named {
		return route.Errorf(http.StatusUnauthorized, "%v", r.Visitor.RequireUser(r.Writer))
	}
	u, err := past.Usage(r.Context(), q)
	if err != nil {
		return err
	}
	if err := requireQueue(r, q.Queue, u.Table); err != nil {
		return err
	}
	if !named {
		u.Dominant, u.SLAError = nil, ""
	}
	if !r.Session.MayListAll() {
		for i := range u.SLAs {
			u.SLAs[i].CriticalPath = nil // it names applications
		}
	}
	if r.Query.Has("charted") {
		u.Table = u.Only(usage.Charted...)
	}
	return r.Reply(http.StatusOK, u)
}

// requireQueue refuses a queue that is neither in the period nor in the cluster, whose usage would be the root's alone.
func requireQueue(r *route.Request, name string, table *usage.Table) error {
	recorded := func(q usage.QueueTable) bool { return sla.InQueue(q.Queue, name) }
	if name == "" || slices.ContainsFunc(table.Queues, recorded) {
		return nil
	}
	_, err := route.Read(r, func(v *driver.View) (string, error) {
		path, err := v.ResolveQueue(name)
		if err != nil {
			return "", route.NotFound("%v", err)
		}
		return path, nil
	})
	return err
}

// sendTrace streams an export. With peakMs it takes the busiest stretch of that length since fromMs.
func sendTrace(r *route.Request, past *history.History) error {
	fromMs, toMs, periodErr := periodOf(r)
	peakMs, err := r.Int("peakMs", 0, 1)
	err = errors.Join(periodErr, err)
	if err == nil && peakMs > 0 {
		fromMs, toMs, err = past.Peak(r.Context(), fromMs, min(peakMs, 7*human.DayMs))
	}
	if err != nil {
		return err
	}
	t, err := past.Export(r.Context(), fromMs, toMs)
	if err != nil {
		return err
	}
	queues, err := route.Read(r, func(v *driver.View) (*queueconf.Result, error) { return v.Queues, nil })
	if err != nil {
		return err
	}
	t.Config = trace.ConfigOf(queues)
	r.Begin(http.StatusOK, "application/gzip")
	packed, _ := gzip.NewWriterLevel(patientWriter{r.Writer}, gzip.BestSpeed)
	if _, err := trace.Write(packed, t); err != nil { // The trace then lacks its last line, which tells the reader.
		r.Driver.Log().Warn("a trace was not sent to its end", "error", err)
	}
	_ = packed.Close()
	return nil
}

// patientWriter lets a long reply go on for as long as the caller keeps reading.
type patientWriter struct{ http.ResponseWriter }

func (w patientWriter) Write(data []byte) (int, error) {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(10 * time.Minute))
	return w.ResponseWriter.Write(data)
}

func (s *Server) writeSLAMetrics(_ *route.Request, w *metrics.Writer) {
	past, err := s.keeper.History()
	if err != nil {
		return
	}
	finished, running, err := past.Standing()
	if err != nil || finished == nil {
		return
	}
	write := func(family *promtext.Writer, results []sla.Result, value func(sla.Result) int64) {
		for _, result := range results {
			family.Sample(float64(value(result)), "sla", result.Name)
		}
	}
	jobs := func(r sla.Result) int64 { return r.Jobs }
	misses := func(r sla.Result) int64 { return r.Misses }
	write(w.Counter("clew_sla_apps_total", "Finished applications that an SLA covers."), finished, jobs)
	write(w.Counter("clew_sla_misses_total", "Finished applications that broke an SLA's limit."), finished, misses)
	write(w.Gauge("clew_sla_overdue_apps", "Live applications that have broken an SLA's limit."), running, misses)
}
