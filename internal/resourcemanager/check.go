package resourcemanager

import (
	"log/slog"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/security"
)

// CheckSettings returns what a ResourceManager would find wrong with a site, apart from its queues.
func CheckSettings(site *conf.Config) conf.Problems {
	r := site.Reader()
	s := readSettings(r)
	readSite(r, security.New(r, security.ResourceManager, slog.New(slog.DiscardHandler)).User())
	for _, service := range []conf.RMService{conf.RMClient, conf.RMScheduler, conf.RMTracker, conf.RMAdmin, s.webService()} {
		r.RMBindAddress(service, s.haID)
		r.RMAddresses(service)
	}
	for _, key := range r.Keys(rmPrefix) {
		if s.isOthersKey(key) {
			r.Has(key)
		}
	}
	return r.Problems()
}
