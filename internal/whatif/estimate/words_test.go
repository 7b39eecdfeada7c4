package estimate

import (
	"strings"
	"testing"
	"time"
)

func TestAChangeThatBringsNoSoonerStartSaysSo(t *testing.T) {
	for thenMs, want := range map[int64]bool{midnight + minute: false, midnight + 9*minute: true} {
		e := &Estimate{For: MasterStep, StartMs: midnight + 5*minute, IfApplied: &Estimate{For: MasterStep, StartMs: thenMs}}
		e.Word(nil, midnight, time.UTC)
		if strings.Contains(e.IfApplied.Start, "no sooner") != want {
			t.Errorf("%s With the change: %s", e.Start, e.IfApplied.Start)
		}
	}
}
