//go:build interop

package differential

import (
	"fmt"
	"strings"
	"testing"

	"github.com/clew-project/clew/test/scenario"
)

const (
	preemptionPrefix = "preempt-"
	deadZone         = 0.1 // the default of max_ignored_over_capacity
)

// TestPreemption plays the scenarios that take real time, and logs what each side paid as a table.
func TestPreemption(t *testing.T) {
	var table strings.Builder
	table.WriteString("Hadoop / clew\n| Scenario | Tasks due | Kills | Wasted kills, GB | GB s lost per GB recovered | Tasks at the end | Seconds to get those due |\n|---|---|---|---|---|---|---|\n")
	kills, unwarned := 0, 0
	eachScript(t, true, func(t *testing.T, script *scenario.Script) {
		if *rewrite {
			checkHadoop(t, script, false)
			return
		}
		var hadoop, clew scenario.Toll
		done := make(chan struct{})
		go func() {
			defer close(done)
			t.Run("hadoop", func(t *testing.T) { hadoop = checkHadoop(t, script, false) })
		}()
		t.Run("clew", func(t *testing.T) { clew = checkClew(t, script) })
		<-done
		kills, unwarned = kills+clew.Kills, unwarned+clew.Unwarned
		if missed := shortfall(clew); float64(missed) > deadZone*float64(clew.Due)+1 || missed > shortfall(hadoop) {
			t.Errorf("of %d tasks due, clew ends with %d and Hadoop with %d", clew.Due, clew.Held, hadoop.Held)
		}
		if wastedMB(clew) > 0 {
			t.Errorf("clew killed %d MB to recover %d", clew.KilledMB, clew.GainedMB)
		}
		if hadoop.Kills+clew.Kills+clew.Due > 0 {
			table.WriteString(row(strings.TrimPrefix(nameOf(script), preemptionPrefix), hadoop, clew))
		}
	})
	if kills > 0 && unwarned == kills { // on a busy machine a master can miss some
		t.Error("no master of clew's was warned before a kill")
	}
	t.Log(table.String())
}

func shortfall(toll scenario.Toll) int  { return max(toll.Due-toll.Held, toll.Held-toll.Due) }
func wastedMB(toll scenario.Toll) int64 { return max(toll.KilledMB-toll.GainedMB, 0) }

func row(name string, hadoop, clew scenario.Toll) string {
	line, theirs, ours := fmt.Sprintf("| %s | %d", name, clew.Due), cells(hadoop), cells(clew)
	for i := range theirs {
		line += " | " + theirs[i] + " / " + ours[i]
	}
	return line + " |\n"
}

func cells(toll scenario.Toll) []string {
	lost, held, waited := "-", "-", "-"
	if toll.GainedMB > 0 {
		lost = fmt.Sprintf("%.1f", float64(toll.LostMBMs)/1000/float64(toll.GainedMB))
	}
	if toll.Due > 0 {
		held, waited = fmt.Sprint(toll.Held), fmt.Sprintf("%.1f", float64(toll.WaitedMs)/1000)
	}
	if toll.TimedOut {
		waited = "over " + waited
	}
	return []string{fmt.Sprint(toll.Kills), fmt.Sprint(wastedMB(toll) >> 10), lost, held, waited}
}
