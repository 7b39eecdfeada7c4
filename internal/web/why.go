package web

import (
	"time"

	"github.com/clew-project/clew/internal/core/why"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/web/metrics"
	"github.com/clew-project/clew/internal/web/route"
	"github.com/clew-project/clew/internal/web/status"
	"github.com/clew-project/clew/internal/whatif/estimate"
)

// whyRoutes takes no estimator from a caller that has no daemon.
func whyRoutes(estimator *estimate.Estimator) []route.Route {
	return []route.Route{
		route.Get("/clew/v1/apps/{app}/why", route.Anyone, route.JSON(withEstimate(estimator))),
		route.Get("/clew/v1/why", route.Anyone, route.JSON(explainAll)),
	}
}

func (s *Server) startEstimator(d driver.Driver) {
	s.estimator = estimate.New(d, s.keeper.History, d.Log())
	d.OnClose(s.estimator.Close)
	s.metrics.Add(s.writeRiskMetrics)
}

func withEstimate(estimator *estimate.Estimator) func(*route.Request) (*estimate.Explained, error) {
	return func(r *route.Request) (*estimate.Explained, error) {
		report, err := explainApp(r)
		if err != nil {
			return nil, err
		}
		var e *estimate.Estimate
		switch {
		case estimator != nil:
			e = estimator.Of(r.Context(), r.App, report)
		case report.Waiting && !report.Never:
			e = &estimate.Estimate{Unknown: estimate.NoHistory}
		}
		if e != nil {
			e.Word(r.Session, time.Now().UnixMilli(), time.Local)
		}
		return &estimate.Explained{Report: report, Estimate: e}, nil
	}
}

// writeRiskMetrics leaves the series out while they are not known.
func (s *Server) writeRiskMetrics(r *route.Request, w *metrics.Writer) {
	file := s.estimator.SLAs()
	if file == nil {
		return
	}
	counts := s.estimator.AtRisk(r.Context(), file)
	if counts == nil {
		return
	}
	family := w.Gauge("clew_sla_at_risk_apps", "Live applications that are expected to break an SLA's limit.")
	for _, covering := range file.SLAs {
		family.Sample(float64(counts[covering.Name]), "sla", covering.Name)
	}
}

func explainApp(r *route.Request) (*why.Report, error) {
	report, err := route.Read(r, func(v *driver.View) (*why.Report, error) { return why.App(v, r.App.Submission.ID) })
	if err != nil {
		return nil, err
	}
	report.Restrict(r.Session)
	// Of Hadoop's cluster only the ResourceManager is read, and never a node.
	if report.Reading == nil && len(report.Failures)+len(report.Stalls) > 0 { // and so the visitor may view it
		if err := addMasterLogs(r, report); err != nil {
			report.Missing = append(report.Missing, "Its master's log could not be read, "+
				"so tasks' names and the job's own errors may be missing: "+err.Error())
		}
	}
	return report, nil
}

func addMasterLogs(r *route.Request, report *why.Report) error {
	log, err := status.ReadMasterLog(r)
	report.Enrich(log)
	if err != nil || !report.LacksTraceback() {
		return err
	}
	stdout, err := status.MasterLogTail(r, r.App.Attempt(), "stdout")
	report.AddTraceback(stdout)
	return err
}

func explainAll(r *route.Request) (*why.Summary, error) {
	summary, err := route.Read(r, func(v *driver.View) (*why.Summary, error) { return why.All(v), nil })
	if err == nil {
		summary.Restrict(r.Session)
	}
	return summary, err
}
