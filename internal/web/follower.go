package web

import (
	"net/http"
	"slices"
	"time"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/record"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/web/console"
	"github.com/clew-project/clew/internal/web/figures"
	"github.com/clew-project/clew/internal/web/metrics"
	"github.com/clew-project/clew/internal/web/route"
	"github.com/clew-project/clew/internal/web/status"
	"github.com/clew-project/clew/internal/web/tryout"
	"github.com/clew-project/clew/internal/whatif/apart"
)

// StartFollowing is Start for a driver that follows Hadoop's ResourceManager. It leaves out all that changes the
// cluster, all that polling cannot know, and what Hadoop serves itself: its REST API, logs and applications' pages.
func StartFollowing(
	d driver.Follower, r *conf.Reader, recorder *figures.Recorder, keeper *record.Keeper,
) (*Server, error) {
	s := &Server{
		recorder: recorder, keeper: keeper, metrics: metrics.New(r, recorder),
		queries: make(chan struct{}, maxHistoryQueries),
		tryout:  tryout.New(d.Past(), r, keeper, apart.Replay),
	}
	s.metrics.Add(s.writeSLAMetrics)
	s.startEstimator(d)
	timeless := slices.Concat(s.historyRoutes(), s.tryout.Routes(), console.ObserverRoutes())
	// What is known of the present would mislead once it is old. The past can still be asked about.
	unanswered := func(*route.Request) error {
		state := d.Following()
		return route.Errorf(http.StatusServiceUnavailable, "Hadoop's ResourceManager has not been read since %s: %v",
			human.Time(state.AnsweredMs, time.Local), state.Err)
	}
	past := route.NewTable(d.Past(), append(timeless, route.Always("/", unanswered)), nil)
	routes := slices.Concat(
		timeless,
		healthRoutes(),
		whyRoutes(s.estimator),
		slices.DeleteFunc(status.Routes(recorder), func(r route.Route) bool { return r.Access == route.LogReader }),
		s.metrics.FollowerRoutes(),
		unfollowedRoutes(),
	)
	s.Handler = route.NewTable(d, routes, func(r *route.Request) error {
		past.ServeHTTP(r.Writer, r.Request)
		return nil
	})
	return s, r.Err()
}

// unfollowedRoutes tell a command why what it asks for is not there.
func unfollowedRoutes() (routes []route.Route) {
	refuse := func(r *route.Request) error {
		return route.NotFound("clew observe only reads Hadoop's ResourceManager, so it does not serve %s %.200s",
			r.Method, r.URL.Path)
	}
	for _, method := range []string{http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete} {
		pattern := method + " /clew/v1/"
		routes = append(routes, route.Route{Pattern: pattern, Access: route.Anyone, Handle: refuse, OnStandby: true})
	}
	return routes
}
