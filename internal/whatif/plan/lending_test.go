package plan

import (
	"errors"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/whatif/replay"
)

const oneQueue = "root.queues=etl root.etl.capacity=100"

// twoWaves takes 20 minutes on nodes that hold 32 of its tasks, so no quota lets it meet the SLA of 15.
func twoWaves(uses ...trace.Use) trace.Trace {
	measure := func(a *trace.App) { a.Type, a.Stages[0].Uses = "TEZ", uses }
	return traceOf([]nightly{{queue: "etl", tasks: 56, length: 10, change: measure}})
}

var aQuarter = trace.Use{MeanMB: 1000, PeakMB: 1024}

func TestLendingIsProposedWhereNoQuotaHelps(t *testing.T) {
	p := mustMake(t, inputOf(t, twoWaves(aQuarter), oneQueue, prompt))
	if !p.Safe || !p.Lending.Planned || p.after.Scheduler.Reclaim.Mode != scheduler.ReclaimOn {
		t.Fatalf("lending is not in the plan:\n%s", p.told())
	}
	for _, want := range []string{"turns lending on, with clew.reclaim.mode=on", "against 20m", "The cost: 0 evictions"} {
		if !strings.Contains(p.told(), want) {
			t.Errorf("no %q in:\n%s", want, p.told())
		}
	}
}

func TestLendingIsNotProposed(t *testing.T) {
	for name, c := range map[string]struct {
		trace      trace.Trace
		slas, want string
	}{
		"where it is ruled out":   {twoWaves(aQuarter), prompt + "plan: {lending: off}", "more nodes"},
		"where nothing is idle":   {twoWaves(trace.Use{MeanMB: 4000, PeakMB: 4096}), prompt, "leaves lending off"},
		"without measured use":    {twoWaves(), prompt, "It was not tried"},
		"where the SLAs are kept": {twoWaves(aQuarter), "slas: [{queue: etl, complete-within: 1h}]", "does without lending"},
	} {
		p := mustMake(t, inputOf(t, c.trace, oneQueue, c.slas))
		if p.after.Scheduler.Reclaim.Mode == scheduler.ReclaimOn || !strings.Contains(p.told(), c.want) {
			t.Errorf("%s: lending is %v, and %q is wanted in:\n%s", name, p.after.Scheduler.Reclaim.Mode, c.want, p.told())
		}
	}
}

func TestLendingCannotBeDemandedWithoutMeasuredUse(t *testing.T) {
	_, err := Make(t.Context(), inputOf(t, twoWaves(), oneQueue, prompt+"plan: {lending: on}"))
	if !errors.Is(err, replay.ErrUnmeasured) || !strings.Contains(err.Error(), "sla.yaml:2") {
		t.Errorf("got %v", err)
	}
}
