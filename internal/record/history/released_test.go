package history

import (
	"testing"

	"github.com/clew-project/clew/internal/base/storedtest"
	"github.com/clew-project/clew/internal/record/usage"
)

func TestReleasedRecordsOpenWhole(t *testing.T) {
	storedtest.Pin[ledgerLine](t, "ledger")
	storedtest.Pin[nodesLine](t, "nodes")
	storedtest.Pin[account](t, "account")
	storedtest.Pin[Outcome](t, "outcome")
}

// A frame of figures has these measures in this order, and does not say how many there are.
func TestStoredFiguresKeepTheirPositions(t *testing.T) {
	stored := []usage.Measure{
		usage.Demand, usage.Allocated, usage.Used, usage.Pending, usage.Admission, usage.Starting,
		usage.Quota, usage.Placement, usage.Guarantee, usage.Borrowed, usage.Measure(framedMeasures),
	}
	for position, measure := range stored {
		if int(measure) != position {
			t.Errorf("what is stored at position %d is read from %d", position, int(measure))
		}
	}
}
