//go:build interop

package predict_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/clew-project/clew/internal/record/history"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/whatif/replay"
	"github.com/clew-project/clew/test/rig"
)

// runChain runs three jobs, each when the one before has ended.
func runChain(t *testing.T, c *rig.Cluster) {
	for _, step := range []struct{ name, queue, tasks, seconds string }{
		{"extract", "a", "4", "7"}, {"transform", "b", "2", "6"}, {"load", "a", "3", "6"},
	} {
		_, err := rig.Output(c.Clew("run", "--name", step.name, "--queue", step.queue, "--tag", "workflowid:nightly",
			"--memory", "4g", "-n", step.tasks, "--", "sleep", step.seconds))
		if err != nil {
			t.Error(err)
		}
	}
}

// chainTook returns the time from the first submission to the last end, as the ResourceManager's clients are told it.
func chainTook(t *testing.T, c *rig.Cluster) (ms int64) {
	rig.Eventually(t, "the applications end", func() bool {
		apps, err := c.Apps()
		if err != nil || len(apps) != 3 {
			return false
		}
		firstMs, lastMs := apps[0].GetStartTime(), int64(0)
		for _, app := range apps {
			if !rig.Ended(app) {
				return false
			}
			firstMs, lastMs = min(firstMs, app.GetStartTime()), max(lastMs, app.GetFinishTime())
		}
		ms = lastMs - firstMs
		return true
	})
	return ms
}

// TestChain predicts each of two live runs from the other's trace. A queue has room for four tasks, or for one.
func TestChain(t *testing.T) {
	rig.Slow(t)
	const slas = "slas: [{chain: nightly, percentile: 100, complete-within: 40s}]\n"
	clusters := [2]*rig.Cluster{startCluster(t, rig.Clew, 30<<10, 80), startCluster(t, rig.Clew, 30<<10, 20)}
	var runs sync.WaitGroup
	for _, c := range clusters {
		rig.Check(t, os.WriteFile(filepath.Join(c.ConfDir, "sla.yaml"), []byte(slas), 0o644))
		runs.Go(func() { runChain(t, c) })
	}
	runs.Wait()
	liveMs := [2]int64{chainTook(t, clusters[0]), chainTook(t, clusters[1])}
	if 2*liveMs[1] < 3*liveMs[0] {
		t.Errorf("the configuration made little difference, so the runs prove little: %v", liveMs)
	}
	for i, c := range clusters {
		var u history.Usage
		rig.Check(t, json.Unmarshal([]byte(rig.Run(t, c.Clew("usage", "--json"))), &u))
		if len(u.SLAs) != 1 || !within(pathOf(t, u.SLAs[0]).CompletionMs, liveMs[i], 1) {
			t.Errorf("history judged a chain of %d ms as %+v", liveMs[i], u.SLAs)
		}
		path := filepath.Join(c.Dir, "run.trace")
		rig.Run(t, c.Clew("trace", "export", "-o", path))
		var comparison replay.Comparison
		text := rig.Run(t, c.Clew("replay", path, "--json", "--sla", filepath.Join(c.ConfDir, "sla.yaml"),
			"--config", clusters[0].ConfDir, "--config", clusters[1].ConfDir))
		rig.Check(t, json.Unmarshal([]byte(text), &comparison))
		for k, result := range comparison.Results {
			gotMs := pathOf(t, result.SLAs[0]).CompletionMs
			t.Logf("recorded under configuration %d, replayed under %d: %d ms against %d live (%+.1f%%)",
				i+1, k+1, gotMs, liveMs[k], 100*float64(gotMs-liveMs[k])/float64(liveMs[k]))
			if !within(gotMs, liveMs[k], 10) {
				t.Error("the error is over 10%")
			}
		}
	}
}

func within(got, want, percent int64) bool { return 100*max(got-want, want-got) <= percent*want }

// pathOf fails unless the SLA has judged one run, with the three jobs on its critical path.
func pathOf(t *testing.T, r sla.Result) *sla.Path {
	var names []string
	if r.CriticalPath != nil {
		for _, step := range r.CriticalPath.Steps {
			names = append(names, step.Name)
		}
	}
	if r.Jobs != 1 || fmt.Sprint(names) != "[extract transform load]" {
		t.Fatalf("the critical path is %v, in %+v", names, r)
	}
	return r.CriticalPath
}
