// Package web is what a driver of the core, such as the ResourceManager, serves over HTTP. The files of this package
// hold clew's own API, under /clew/v1, one topic each; YARN's REST API, the metrics, the application proxy and the
// console are packages below it.
package web

import (
	"net/http"
	"slices"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/record"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/web/console"
	"github.com/clew-project/clew/internal/web/figures"
	"github.com/clew-project/clew/internal/web/metrics"
	"github.com/clew-project/clew/internal/web/proxy"
	"github.com/clew-project/clew/internal/web/route"
	"github.com/clew-project/clew/internal/web/status"
	"github.com/clew-project/clew/internal/web/tryout"
	"github.com/clew-project/clew/internal/web/yarnrest"
	"github.com/clew-project/clew/internal/whatif/apart"
	"github.com/clew-project/clew/internal/whatif/estimate"
)

// Server is the handler of the web port. It must sit behind security.Policy.Authenticate.
type Server struct {
	http.Handler
	recorder *figures.Recorder
	keeper   *record.Keeper
	metrics  *metrics.Metrics
	proxy    *proxy.Proxy
	tryout   *tryout.Service
	// estimator says when applications will start.
	estimator *estimate.Estimator
	// queries has a place for each request that may read history at one time.
	queries chan struct{}
}

// Start opens the application proxy's port, and returns the web port's handler. The caller has recorder and keeper
// follow the driver.
func Start(d driver.Driver, r *conf.Reader, recorder *figures.Recorder, keeper *record.Keeper) (*Server, error) {
	toActive := newPeers(r).redirect
	s := &Server{
		recorder: recorder, keeper: keeper, metrics: metrics.New(r, recorder),
		queries: make(chan struct{}, maxHistoryQueries),
		tryout:  tryout.New(d, r, keeper, apart.Replay),
	}
	s.metrics.Add(s.writeSLAMetrics)
	s.startEstimator(d)
	var err error
	s.proxy, err = proxy.Start(d, r, toActive)
	if err != nil {
		return nil, err
	}
	s.Handler = route.NewTable(d, s.Routes(r), toActive)
	return s, r.Err()
}

// Routes returns every route of the web port.
func (s *Server) Routes(r *conf.Reader) []route.Route {
	return slices.Concat(
		healthRoutes(),
		whyRoutes(s.estimator),
		drainRoutes(),
		yarnrest.Routes(r, s.recorder),
		status.Routes(s.recorder),
		s.preemptionRoutes(),
		s.metrics.Routes(),
		s.proxy.Routes(),
		console.Routes(),
		s.historyRoutes(),
		configRoutes(),
		s.tryout.Routes(),
		schedulerConfRoutes(),
	)
}

// ViewRoutes returns the routes that explain and show one view, for a caller that has no daemon.
func ViewRoutes() []route.Route {
	return slices.Concat(whyRoutes(nil), status.Routes(&figures.Recorder{}))
}
