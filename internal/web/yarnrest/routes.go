// Package yarnrest is the ResourceManager's REST API at /ws/v1/cluster, with Hadoop's JSON, XML and status codes.
package yarnrest

import (
	"time"

	"github.com/clew-project/clew/internal/web/figures"
	"github.com/clew-project/clew/internal/web/route"
)

const prefix = "/ws/v1/cluster"

type api struct {
	recorder *figures.Recorder
	startMs  int64
}

// Routes returns the API's routes.
func Routes(recorder *figures.Recorder) []route.Route {
	a := &api{recorder, time.Now().UnixMilli()}
	return []route.Route{
		route.Always(prefix, a.info),
		route.Always(prefix+"/info", a.info),
		route.Always(prefix+"/userinfo", userInfo),
		route.Get(prefix+"/metrics", route.Anyone, a.metrics),
	}
}
