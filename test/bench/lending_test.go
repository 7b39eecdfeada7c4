//go:build linux

package main

import (
	"math"
	"slices"
	"testing"
)

func TestSlackTasksUseTheStatedShareAndStayWithinTheirAsk(t *testing.T) {
	var usedMBSteps, askedMBSteps, highest float64
	for _, job := range slackJobs() {
		for _, task := range job.tasks {
			for _, mb := range task.MB {
				usedMBSteps += float64(mb)
				askedMBSteps += float64(job.askMB)
			}
			highest = max(highest, float64(slices.Max(task.MB))/float64(job.askMB))
		}
	}
	share := usedMBSteps / askedMBSteps
	if math.Abs(share-0.54) > 0.002 || highest < 0.8 || highest >= 1 {
		t.Errorf("tasks use %.3f of their ask on average, and %.2f at most", share, highest)
	}
}

func TestLendingRowsShowZerosAndGains(t *testing.T) {
	of := func(rate float64) []figure { return []figure{{rateMeasure, rate, more}, {"failed", 0, less}} }
	predicted := figure{predictedPrefix + "gain", 1.45, neither}
	r := results{clewSide: of(300), offSide: append(of(200), predicted), defaultSide: of(150)}
	want := "| `a`: about | jobs finished an hour | 300 | 200 | 150 |  |\n" +
		"|  | gain of lending over it |  | 1.50x | 2.00x |  |\n" +
		"|  | failed | 0 | 0 | 0 |  |\n" +
		"|  | replay's gain | 1.45 |  |  |  |\n"
	got := r.lendingRows(benchCase{name: "a", about: "about"})
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
