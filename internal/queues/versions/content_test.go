package versions

import (
	"testing"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/queueconf"
)

func TestAVersionHoldsTheKeysOfLending(t *testing.T) {
	loaded, err := queueconf.Parse(conf.Of(map[string]string{queueconf.ReclaimModeKey: "off"}), queueconf.Files{})
	if err != nil {
		t.Fatal(err)
	}
	later := conf.Of(map[string]string{queueconf.ReclaimModeKey: "on"})
	if mode := ContentOf(loaded).Over(later).String(queueconf.ReclaimModeKey, ""); mode != "off" {
		t.Errorf("after a rollback the mode is %q", mode)
	}
}
