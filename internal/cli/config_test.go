package cli

import (
	"log/slog"
	"slices"
	"testing"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queueconf"
)

// If a daemon reads a key that daemonReaders do not, `config check` tells users that it is not honoured.
func TestCheckKnowsEveryKeyOfTheResourceManager(t *testing.T) {
	site := conf.New()
	for _, service := range rmServices {
		site.Set(service.Key, "127.0.0.1:0")
	}
	known := site.Asked(func(probe *conf.Config) {
		_, _ = queueconf.Load(probe)
		for _, read := range daemonReaders {
			read(probe)
		}
	})
	used := site.Asked(func(probe *conf.Config) {
		rm, err := startResourceManager(func() (*conf.Config, error) { return probe, nil }, t.TempDir(), slog.New(slog.DiscardHandler))
		if err == nil {
			err = rm.Close()
		}
		if err != nil {
			t.Fatal(err)
		}
	})
	if unknown := slices.DeleteFunc(used, func(key string) bool { return slices.Contains(known, key) }); len(unknown) > 0 {
		t.Errorf("no CheckSettings reads %v", unknown)
	}
}
