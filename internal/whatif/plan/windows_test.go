package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/whatif/replay"
	"github.com/clew-project/clew/test/twopeaks"
)

// splitOf gives etl a percentage of the cluster, and each queue a maximum.
func splitOf(fair bool, etl, etlMost, biMost int, preempt bool) string {
	if !fair {
		return fmt.Sprintf("root.queues=etl,bi user-limit-factor=100 root.etl.capacity=%d root.bi.capacity=%d "+
			"root.etl.maximum-capacity=%d root.bi.maximum-capacity=%d %s=%v",
			etl, 100-etl, etlMost, biMost, monitorKey, preempt)
	}
	return fmt.Sprintf(`<allocations>
  <queue name="etl"><weight>%d</weight><maxResources>%d%%</maxResources></queue>
  <queue name="bi"><weight>%d</weight><maxResources>%d%%</maxResources></queue>
  <queue name="default"><weight>0</weight></queue>
</allocations>`, etl, etlMost, 100-etl, biMost)
}

func replayOf(t *testing.T, in Input) *replay.Result {
	c, err := replay.Run(t.Context(), in.Trace, []replay.Setup{in.Setup}, in.Options)
	if err != nil {
		t.Fatal(err)
	}
	return c.Results[0]
}

// sweep replays every split in steps of a tenth, with every pair of maximums, and returns those that meet the SLAs.
func sweep(t *testing.T, preempt bool) (meeting []*replay.Result, tried int) {
	tr := twopeaks.Trace()
	for etl := 10; etl < 100; etl += 10 {
		for etlMost := etl; etlMost <= 100; etlMost += 10 {
			for biMost := 100 - etl; biMost <= 100; biMost += 10 {
				in := inputOf(t, tr, splitOf(false, etl, etlMost, biMost, preempt), twopeaks.SLAs)
				in.Setup.Name = fmt.Sprintf("etl has %d%% and at most %d%%, and bi at most %d%%", etl, etlMost, biMost)
				r := replayOf(t, in)
				tried++
				if sla.AllMet(r.SLAs) {
					meeting = append(meeting, r)
				}
			}
		}
	}
	return meeting, tried
}

// planned makes a plan, and replays it from the files that it writes.
func planned(t *testing.T, config, bounds string) (*Plan, *replay.Result) {
	in := inputOf(t, twopeaks.Trace(), config, twopeaks.SLAs+"plan: {"+bounds+"}\n")
	p, err := Make(t.Context(), in)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := p.WriteDir(dir); err != nil {
		t.Fatal(err)
	}
	_, in.Setup.Queues, err = queueconf.LoadPath(conf.New(), dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Log(p.Windows)
	return p, replayOf(t, in)
}

func TestWindowsMeetWhatNoFixedSplitDoes(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes hundreds of replays")
	}
	t.Parallel()
	meeting, tried := sweep(t, false)
	t.Logf("%d of %d fixed splits meet the SLAs without preemption", len(meeting), tried)
	if len(meeting) > 0 {
		t.Error("the workload needs no windows")
	}
	for _, fair := range []bool{false, true} {
		p, r := planned(t, splitOf(fair, 50, 100, 100, false), "preemption: no")
		if p.Windows == nil || !sla.AllMet(r.SLAs) || r.All.Preemptions > 0 || !p.MetHeldOut || p.SearchedAll {
			t.Fatalf("fair %v: windows %+v, SLAs %+v, %d preemptions", fair, p.Windows, r.SLAs, r.All.Preemptions)
		}
		if !strings.Contains(p.told(), "With the windows no SLA is missed.") {
			t.Error("the report does not say what the windows gain")
		}
	}
}

func TestWindowsLoseLessThanHalfTheWork(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes hundreds of replays")
	}
	t.Parallel()
	meeting, tried := sweep(t, true)
	if len(meeting) == 0 {
		t.Fatal("no fixed split meets the SLAs even with preemption")
	}
	best := slices.MinFunc(meeting, func(a, b *replay.Result) int {
		return cmp.Compare(a.All.LostSeconds["memory-mb"], b.All.LostSeconds["memory-mb"])
	})
	least := best.All.LostSeconds["memory-mb"]
	etl, etlMost, biMost := twopeaks.BestSplit()
	rival := replayOf(t, inputOf(t, twopeaks.Trace(), splitOf(false, etl, etlMost, biMost, true), twopeaks.SLAs))
	if !sla.AllMet(rival.SLAs) || rival.All.LostSeconds["memory-mb"] > 1.05*least {
		t.Errorf("the live run is not held against the best fixed split, where %s", best.Name)
	}
	p, r := planned(t, splitOf(false, 50, 100, 100, true), "preemption: yes")
	lost := r.All.LostSeconds["memory-mb"]
	t.Logf("%d of %d splits meet the SLAs, and lose at least %.0f GB-hours, where %s. The plan loses %.0f.",
		len(meeting), tried, least/1024/3600, best.Name, lost/1024/3600)
	if p.Windows == nil || !sla.AllMet(r.SLAs) || lost > least/2 {
		t.Fatalf("windows %+v, SLAs %+v", p.Windows, r.SLAs)
	}
	if p.Windows.Price.LostGBHours != lost/1024/3600 || !strings.Contains(p.told(), "% less.") {
		t.Errorf("the report does not say how much lower the price is: %+v", p.Windows)
	}
}

func TestNoWindowsForHadoopOrWhereForbidden(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes hundreds of replays")
	}
	t.Parallel()
	for _, bounds := range []string{"", ", windows: no"} {
		slas := twopeaks.SLAs + "plan: {preemption: no" + bounds + "}\n"
		in := inputOf(t, twopeaks.Trace(), splitOf(false, 50, 100, 100, false), slas)
		in.MaxReplays = 60
		if bounds == "" {
			in.Hadoop = &Hadoop{}
		}
		p, err := Make(t.Context(), in)
		if err != nil {
			t.Fatal(err)
		}
		if p.Met || p.Windows != nil || strings.Contains(p.Diff(), "clew.") {
			t.Errorf("with %q the plan has windows:\n%s", bounds, p.Diff())
		}
	}
}
