package plan

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/queues/review"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/whatif/replay"
)

var siteCount = flag.Uint64("sites", 7, "how many sites TestPlansOfMadeUpSites plans")

// jobs is how each application fared in a replay. The test judges them with none of the planner's code.
type jobs []sla.Job

func jobsUnder(t *testing.T, tr trace.Trace, setup replay.Setup) (all jobs) {
	options := replay.Options{Job: func(_ int, j *sla.Job) { all = append(all, *j) }}
	if _, err := replay.Run(t.Context(), tr, []replay.Setup{setup}, options); err != nil {
		t.Fatal(err)
	}
	return all
}

// promise is an SLA on all of a queue's applications.
type promise struct {
	queue, measure string
	limitMs        int64
}

func (all jobs) worstMs(p promise) (ms int64) {
	for _, j := range all {
		switch {
		case j.Queue != p.queue:
		case j.Never:
			return human.MaxDurationMs
		case p.measure == "wait":
			ms = max(ms, j.StartDelayMs)
		default:
			ms = max(ms, j.CompletionMs)
		}
	}
	return ms
}

func (all jobs) keep(promises []promise) bool {
	return !slices.ContainsFunc(promises, func(p promise) bool { return all.worstMs(p) > p.limitMs })
}

func (all jobs) p95Ms() map[string]int64 {
	times, p95 := map[string][]int64{}, map[string]int64{}
	for _, j := range all {
		if !j.Never {
			times[j.Queue] = append(times[j.Queue], j.CompletionMs)
		}
	}
	for queue, ms := range times {
		slices.Sort(ms)
		p95[queue] = ms[(95*len(ms)+99)/100-1]
	}
	return p95
}

// harmTo lists the applications that ran before and no longer do, and the queues that are slowed.
func (all jobs) harmTo(before jobs) (lost, slowed []string) {
	for _, j := range all {
		if j.Never && slices.ContainsFunc(before, func(was sla.Job) bool { return was.ID == j.ID && !was.Never }) {
			lost = append(lost, j.ID)
		}
	}
	after := all.p95Ms()
	for queue, ms := range before.p95Ms() {
		if float64(after[queue]) > 1.25*float64(ms) && after[queue] > ms+human.MinuteMs {
			slowed = append(slowed, queue)
		}
	}
	slices.Sort(slowed)
	return lost, slowed
}

func (all jobs) safe(promises []promise, before jobs) bool {
	lost, slowed := all.harmTo(before)
	return all.keep(promises) && lost == nil && slowed == nil
}

// siteTrial is one site, spoilt, with SLAs that it met before.
type siteTrial struct {
	*testing.T
	*site
	in       Input
	slas     string
	promises []promise
	today    jobs
	// planted says that the site misses an SLA, and that undoing the faults would be safe.
	planted bool
	faults  []string
}

func (c *siteTrial) queues() *queueconf.Result {
	queues, err := c.config()
	if err != nil {
		c.Fatal(err)
	}
	return queues
}

func newSiteTrial(t *testing.T, seed uint64) *siteTrial {
	c := &siteTrial{T: t, site: newSite(seed), slas: "zone: UTC\nslas:\n"}
	sound := jobsUnder(t, c.trace(), replay.Setup{Queues: c.queues()})
	for _, q := range c.leaves {
		if q != c.victim && !c.chance(30) {
			continue
		}
		p := promise{queue: q.path(), measure: []string{"wait", "complete-within", "complete-within"}[c.IntN(3)]}
		p.limitMs = (sound.worstMs(p)*11/10/human.SecondMs + 10) * human.SecondMs
		if q == c.victim && c.chance(15) { // more than the site has ever done
			p.limitMs = p.limitMs / 2 / human.SecondMs * human.SecondMs
		}
		c.promises = append(c.promises, p)
		c.slas += fmt.Sprintf(
			"  - {queue: %s, percentile: 100, %s: %ds}\n",
			p.queue,
			p.measure,
			p.limitMs/human.SecondMs,
		)
	}
	c.today = sound
	// Most sites get faults until they miss an SLA.
	for limit := min(c.IntN(12), 1) * 4; len(c.faults) < limit && (c.today.keep(c.promises) || len(c.faults) == 0); {
		c.faults = append(c.faults, c.spoil())
		c.today = jobsUnder(t, c.trace(), replay.Setup{Queues: c.queues()})
	}
	c.planted = !c.today.keep(c.promises) && sound.safe(c.promises, c.today)
	c.in = Input{
		Trace: c.trace(), Setup: replay.Setup{Queues: c.queues()}, Shrink: seed%7 == 6,
		HoldOut: 0.3, Headroom: 0.1, MaxReplays: 300,
	}
	return c
}

// plan makes a plan, writes it, and reads the files back.
func (c *siteTrial) plan(slas string) (*Plan, *queueconf.Result) {
	file, err := sla.Parse("sla.yaml", []byte(slas))
	if err != nil {
		c.Fatal(err)
	}
	c.in.Options.SLAs = file
	p, dir := mustMake(c.T, c.in), c.TempDir()
	if err := p.WriteDir(dir); err != nil {
		c.Fatal(err)
	}
	_, written, err := queueconf.LoadPath(conf.New(), dir)
	if err != nil {
		c.Fatal(err)
	}
	return p, written
}

// check holds a plan's claims against replays of its files, and returns what kind of plan it is.
func (c *siteTrial) check() string {
	p, written := c.plan(c.slas)
	after := jobsUnder(c.T, c.trace(), replay.Setup{Queues: written})
	lost, slowed := after.harmTo(c.today)
	var named []string
	for _, q := range p.Slowed {
		named = append(named, q.Queue)
	}
	if p.Safe != after.safe(c.promises, c.today) || p.Met != after.keep(c.promises) || lost != nil ||
		!slices.Equal(named, slowed) {
		c.Errorf(
			"it claims safe %v, met %v and slowed %v, but loses %v and slows %v",
			p.Safe,
			p.Met,
			named,
			lost,
			slowed,
		)
	}
	if c.today.keep(c.promises) && (!p.Safe || !c.in.Shrink && p.Diff() != "") {
		c.Error("the site met its SLAs, and was not left alone")
	}
	if c.planted && !p.Safe {
		c.Error("it misses the harmless fix")
	}
	if !p.Met && slices.ContainsFunc(p.Evidence, func(e Evidence) bool { return sla.AllMet(e.Replay.SLAs) }) {
		c.Error("a column beside the plan meets the SLAs that it misses")
	}
	if len(written.Warnings) > len(c.in.Setup.Queues.Warnings) {
		c.Errorf("it adds to the warnings: %v", written.Warnings)
	}
	c.checkNodes(p, written)
	if c.Failed() {
		c.Logf(
			"%s, faults %v\n%s%s\n%s%v",
			c.style,
			c.faults,
			c.slas,
			strings.Join(p.Document(false).Sections[0].Items, "\n"),
			p.Diff(),
			p.SiteKeys,
		)
	}
	switch {
	case p.Safe && p.Unchanged:
		return "exit 0, unchanged"
	case p.Safe:
		return "exit 0, changed"
	case !p.Met:
		return "exit 3, an SLA missed"
	}
	if accepted, _ := c.plan(c.slas + p.AcceptLine); !accepted.Safe {
		c.Errorf("%s does not make the plan safe", p.AcceptLine)
	}
	return "exit 3, at a price"
}

func (c *siteTrial) checkNodes(p *Plan, written *queueconf.Result) {
	setup, types := replay.Setup{Queues: written}, written.Scheduler.Types
	for _, g := range p.AddNodes {
		size, _ := g.Size.Vector(types)
		setup.MoreNodes = append(setup.MoreNodes, review.NodeGroup{Count: g.Count, Size: size, Label: g.Label})
	}
	if p.MoreNodes > 0 && !jobsUnder(c.T, c.trace(), setup).keep(c.promises) {
		c.Errorf("%v more do not meet the SLAs", p.AddNodes)
	}
	// The plain nodes come first in the site's records.
	fewer := trace.Of(c.trace().Header, slices.Clone(c.records[p.FewerNodes:]))
	if p.FewerNodes > 0 && !jobsUnder(c.T, fewer, setup).safe(c.promises, c.today) {
		c.Errorf("%d nodes cannot go", p.FewerNodes)
	}
}

// siteSeeds always has two sites on which the nearest fix does harm: 13 slows queues, and 76 refuses applications.
func siteSeeds() []uint64 {
	seeds := []uint64{13, 76}
	for seed := range *siteCount {
		seeds = append(seeds, seed)
	}
	slices.Sort(seeds)
	return slices.Compact(seeds)
}

// TestPlansOfMadeUpSites logs the counts behind the result in docs/plan/planning.md.
func TestPlansOfMadeUpSites(t *testing.T) {
	counts := map[string]int{}
	for _, seed := range siteSeeds() {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			c := newSiteTrial(t, seed)
			kind := c.check()
			for name, is := range map[string]bool{
				kind: true, "with a planted fix": c.planted, "with a planted fix, " + kind: c.planted,
				"site: " + c.style: true, "site: label": c.label, "site: GPUs": c.gpus,
				"site: month-end": c.monthEnd, "site: --shrink": c.in.Shrink,
				"site: parents": len(c.leaves) > len(c.root.children),
			} {
				if is {
					counts[name]++
				}
			}
		})
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%4d %s", counts[name], name)
	}
}
