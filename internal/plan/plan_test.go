package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/human"
	"github.com/clew-project/clew/internal/queueconf"
	"github.com/clew-project/clew/internal/replay"
	"github.com/clew-project/clew/internal/sla"
	"github.com/clew-project/clew/internal/trace"
)

var shortExample = Example{Days: 4, ReportsAtMs: WorkedExample.ReportsAtMs, Load: 1}

func inputOf(t *testing.T, tr trace.Trace, xml, slas string) Input {
	t.Parallel()
	site := conf.New()
	if strings.Contains(xml, "<allocations") {
		site.Set(queueconf.ClassKey, "FairScheduler")
	}
	queues, err := queueconf.Parse(site, queueconf.Text("queues.xml", xml))
	if err != nil {
		t.Fatal(err)
	}
	file, err := sla.Parse("sla.yaml", []byte(slas))
	if err != nil {
		t.Fatal(err)
	}
	return Input{Trace: tr, Setup: replay.Setup{Queues: queues}, Options: replay.Options{SLAs: file}, HoldOut: 0.3, Headroom: 0.1, MaxReplays: 60}
}

func mustMake(t *testing.T, in Input) *Plan {
	p, err := Make(t.Context(), in)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func (p *Plan) evidence(name string) Evidence {
	for _, e := range p.Evidence {
		if e.Name == name {
			return e
		}
	}
	panic(name)
}

func TestOverlappingPeaks(t *testing.T) {
	in := inputOf(t, shortExample.Trace(), exampleQueues, exampleSLAs)
	p := mustMake(t, in)
	if !p.Met || !p.MetHeldOut || sla.AllMet(p.evidence(ByAverage).HeldOut) || p.evidence(Planned).HeldOut[0].Jobs != 12 || len(p.Runaways) > 0 {
		t.Fatalf("%+v", p)
	}
	dir := t.TempDir()
	if err := p.WriteDir(dir); err != nil {
		t.Fatal(err)
	}
	_, written, err := queueconf.LoadPath(conf.New(), dir)
	if err != nil || !strings.Contains(string(written.Files.Content[written.Files.Main]), "<!-- Cut by last month's average use. -->") {
		t.Fatal(err)
	}
	c, err := replay.Run(t.Context(), in.Trace, []replay.Setup{{Queues: written}}, in.Options)
	if err != nil || c.Results[0].All.Completion != p.evidence(Planned).Replay.All.Completion {
		t.Errorf("the written files replay differently: %v", err)
	}

	grown := shortExample
	grown.Load, in.MaxReplays = 1.2, 1
	if in.Previous, err = Read(dir); err != nil {
		t.Fatal(err)
	}
	in.Trace = grown.Trace()
	if etl := mustMake(t, in).Drift[0]; etl.AverageUseMB[1] < 1.1*etl.AverageUseMB[0] {
		t.Errorf("drift: %+v", etl)
	}
}

// Each burst needs more than half of the cluster, and they come at different hours.
func TestPeaksThatDoNotOverlapAreNotAddedUp(t *testing.T) {
	apart := Example{Days: 4, ReportsAtMs: 14 * human.HourMs, Load: 2.6}
	p := mustMake(t, inputOf(t, apart.Trace(), exampleQueues, exampleSLAs))
	if shares := p.evidence(Planned).Shares; !p.Met || !p.MetHeldOut || shares["root.science"] < 0.05 {
		t.Errorf("met %v and %v, with %v", p.Met, p.MetHeldOut, shares)
	}
	var peaks float64
	table := p.evidence(Planned).Replay.Usage
	for _, queue := range []string{"root.etl", "root.reports"} {
		peaks += slices.Max(table.Queue(queue).Peak["allocated"]["memory-mb"]) / float64(p.Total["memory-mb"])
	}
	if peaks < 1.2 {
		t.Errorf("the peaks add up to only %v of the cluster, so the test proves nothing", peaks)
	}
}

func TestAClashAndTheNodesThatWouldDo(t *testing.T) {
	heavy := Example{Days: 2, ReportsAtMs: human.HourMs, Load: 2.6}
	in := inputOf(t, heavy.Trace(), exampleQueues, exampleSLAs)
	in.MaxReplays = 12
	p := mustMake(t, in)
	if p.Met || len(p.Clashes) == 0 || len(p.Clashes[0].With) != 1 || !strings.Contains(p.Clashes[0].When, "to 03:00") || p.MoreNodes < 1 || p.MoreNodes > 20 {
		t.Errorf("%v, %+v, %d more nodes", p.Met, p.Clashes, p.MoreNodes)
	}
}

const fairQueues = `<allocations>
  <!-- kept -->
  <queue name="etl"/>
  <queue name="reports">
    <aclSubmitApps>ann</aclSubmitApps>
  </queue>
  <queue name="science"><weight>18</weight></queue>
</allocations>`

func TestFairWithBoundsAndAnIncident(t *testing.T) {
	records, _ := Example{Days: 5, ReportsAtMs: shortExample.ReportsAtMs, Load: 1}.Trace().All()
	for _, id := range []string{"marked", "unmarked"} {
		a := *records[len(records)-1].App
		a.ID, a.SubmitMs, a.Stages = id, a.SubmitMs-human.DayMs, []trace.Stage{{Size: a.Stages[0].Size, Count: 100, RunsMs: []int64{40 * human.HourMs}}}
		records = append(records, trace.Record{App: &a})
	}
	p := mustMake(t, inputOf(t, trace.Of(trace.Header{}, records), fairQueues,
		exampleSLAs+"incidents: [{app: marked}]\nplan: {queues: {science: {maximum: 80%}, etl: {capacity: 33%..}}}"))
	text := string(p.after.Files.Content["queues.xml"])
	if !p.Met || p.evidence(Planned).Shares["root.etl"] < 0.33 || !strings.Contains(text, "<maxResources>80%</maxResources>") ||
		!strings.Contains(text, "<!-- kept -->\n  <queue name=\"etl\"><") || !strings.Contains(text, "ann</aclSubmitApps>\n    <") {
		t.Errorf("met %v: %s", p.Met, text)
	}
	if len(p.Runaways) != 1 || p.Runaways[0].App != "unmarked" || p.evidence(Planned).Replay.Incidents != 1 {
		t.Errorf("runaways: %+v", p.Runaways)
	}
}

func TestImpossibleBounds(t *testing.T) {
	in := inputOf(t, shortExample.Trace(), exampleQueues, exampleSLAs+"plan: {queues: {etl: {capacity: 60%}, reports: {capacity: 50%..}, nope: {maximum: 1%}}}")
	if _, err := Make(t.Context(), in); err == nil || !strings.Contains(err.Error(), "must make 100%") || !strings.Contains(err.Error(), "sla.yaml:11: maximum") {
		t.Error(err)
	}
}
