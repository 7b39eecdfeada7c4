package cli

import (
	"strings"
	"testing"
	"text/tabwriter"

	"github.com/clew-project/clew/internal/record/waste"
)

func TestTheOnlyJobListedIsToldWhyItHasNoAdvice(t *testing.T) {
	const reason = "it has run only once"
	row := waste.Row{Name: "etl", Advice: []waste.Advice{{Role: "task", Runs: 1, Reason: reason}}}
	tells := func(rows ...waste.Row) bool {
		var out strings.Builder
		s := sheet{tabwriter.NewWriter(&out, 0, 0, 1, ' ', 0)}
		listAdvice(&s, rows)
		return s.columns.Flush() == nil && strings.Contains(out.String(), "no advice: "+reason)
	}
	if !tells(row) || tells(row, row) {
		t.Errorf("the reason is given for one job: %t, and for two: %t", tells(row), tells(row, row))
	}
}
