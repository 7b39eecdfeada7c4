package web

import (
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/web/metrics"
	"github.com/clew-project/clew/internal/web/proxy"
	"github.com/clew-project/clew/internal/web/tryout"
	"github.com/clew-project/clew/internal/web/yarnrest"
)

// CheckSettings returns what the web port would find wrong with a site, and starts nothing.
func CheckSettings(site *conf.Config) conf.Problems {
	r := site.Reader()
	newPeers(r)
	metrics.New(r, nil)
	yarnrest.Routes(r, nil)
	r.Has("yarn.resourcemanager.cluster-id") // the REST API reads it for each reply
	proxy.CheckSettings(r)
	tryout.ReadMaxMemoryMB(r)
	return r.Problems()
}
