package bill

import (
	"testing"

	"github.com/clew-project/clew/internal/record/history"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/record/usage"
)

func TestLentResourcesAreNotChargedAgain(t *testing.T) {
	const hour, gbHour = 3600, 1024 * 3600
	u := &history.Usage{Table: &usage.Table{Resources: []string{"memory-mb", "vcores"}}, Accounts: []history.Account{{
		Seconds: trace.NewSize(10*gbHour, 5*hour), Lent: trace.NewSize(4*gbHour, 2*hour),
		Borrowed: map[string]float64{"memory-mb": gbHour},
	}}}
	prices := Prices{Guaranteed: Rates{"memory-mb": 2, "vcores": 10}, Borrowed: Rates{"memory-mb": 0.5}}
	l := Of(u, prices, false).Lines[0]
	if l.Guaranteed.Cost != 5*2+3*10 || l.Borrowed.Cost != 0.5 || l.Lent.Hours["memory-mb"] != 4 || l.Cost != 40.5 {
		t.Errorf("%+v", l)
	}
}
