package queueconf

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/core/calendar"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
)

// night takes lines 5 to 7 after halves. In these tests @ is short for the start of a window's key.
const night = "clew.scheduler.windows=n; clew.scheduler.windows.zone=Europe/Berlin; @n.when=22:00-06:00"

func windowFile(settings string) Files {
	return capacityFile(strings.ReplaceAll(settings, "@", "clew.scheduler.window."))
}

// quotaDuring returns the guarantee and maximum of a queue in a cluster of 100 GB.
func quotaDuring(r *Result, windows calendar.Set, path string) [2]int64 {
	s := scheduler.New(r.During(windows).Scheduler, 1)
	s.AddNode(scheduler.NodeSpec{Total: resource.New(100<<10, 100)})
	s.Schedule()
	info := s.View().QueueInfo(s.View().Queue(path), "")
	return [2]int64{(info.Guarantee[resource.Memory] + 512) >> 10, min((info.Maximum[resource.Memory]+512)>>10, 100)}
}

func TestWindowsChangeCapacityInEachUnit(t *testing.T) {
	for unit, format := range map[string]string{"percent": "%d", "weight": "%dw", "absolute": "[memory=%dGi,vcores=10]"} {
		of := func(n int) string { return fmt.Sprintf(format, n) }
		most := map[bool]string{false: "40", true: of(40)}[unit == "absolute"]
		r := mustParse(t, conf.New(), windowFile("root.queues=a,b; root.a.capacity="+of(50)+"; root.b.capacity="+of(50)+";"+
			night+"; @n.root.a.capacity="+of(80)+"; @n.root.b.capacity="+of(20)+"; @n.root.b.maximum-capacity="+most+
			"; @n.root.a.maximum-am-resource-percent=0.5"))
		equal(t, unit+", outside", quotaDuring(r, 0, "root.b"), [2]int64{50, 100})
		equal(t, unit+", inside", quotaDuring(r, 1, "root.b"), [2]int64{20, 40})
		equal(t, unit+", AM share", find(r.Scheduler.During(1), "root.a").Quotas[""].MaxAMFraction, 0.5)
		equal(t, unit+", warnings", len(r.Warnings), 0)
	}
}

func TestLeadTimesOfWindows(t *testing.T) {
	for text, want := range map[string]int64{"0": 0, "1500ms": 1500, "70m": 4_200_000, "1h10m": 4_200_000} {
		r := mustParse(t, conf.New(), windowFile(halves+night+"; @n.lead-time="+text))
		equal(t, text, r.Scheduler.Timetable.Windows[0].LeadMs, want)
	}
}

func TestHoursWithoutMinutesDrawAWarning(t *testing.T) {
	const one = halves + "clew.scheduler.windows=n; clew.scheduler.windows.zone=UTC; @n.when="
	for when, hours := range map[string]string{"22-06": "22:00-06:00", "Mon-Fri 9 - 17": "09:00-17:00"} {
		wantProblem(t, conf.New(), windowFile(one+when), true, "means days of the month: write "+hours)
	}
	for _, when := range []string{"Mon 1-7", "25-5", "9-17 00:00-24:00", "8-14,22"} {
		equal(t, when, len(mustParse(t, conf.New(), windowFile(one+when)).Warnings), 0)
	}
	fair := fairWindowFile("")
	text := strings.Replace(string(fair.Content[fair.Main]), "22:00-06:00", "22-06", 1)
	wantProblem(t, conf.Of(map[string]string{ClassKey: "fair"}), Text("f.xml", text), true, "means days of the month")
}

func TestAFileOfMostlyWindowsIsTheSchedulers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "queues.xml")
	files := windowFile(halves + night + "; @n.root.a.capacity=80; @n.root.b.capacity=20")
	err := os.WriteFile(path, files.Content[files.Main], 0o600)
	if err != nil {
		t.Fatal(err)
	}
	_, r, err := LoadPath(conf.New(), path)
	if err != nil || r.Files.Main == "" {
		t.Errorf("it was taken for a site's file: %v", err)
	}
}

func TestFaultsOfCapacitysWindows(t *testing.T) {
	const two = "clew.scheduler.windows=n,e; clew.scheduler.windows.zone=UTC; @n.when=22:00-06:00; "
	for settings, want := range map[string]string{
		night + "; @n.root.a.capacity=80":           "cs.xml:8: @n.root.a.capacity: in window n: ",
		night + "; @n.root.a.maximum-capacity=lots": "cs.xml:8: @n.root.a.maximum-capacity: in window n: ",
		night + "; @n.root.c.capacity=5":            "cs.xml:8: @n.root.c.capacity: in window n: ",
		night + "; @n.root.a.state=STOPPED":         "cs.xml:8: @n.root.a.state: a window can change only",
		night + "; @n.lead-time=13h":                "cs.xml:8: @n.lead-time: must be from 0 to 12h",
		night + "; @n.lead-time=30":                 `cs.xml:8: @n.lead-time: "30" is not a duration`,
		night + "; @n.lead=1h":                      "cs.xml:8: @n.lead: the window's name must be followed by",
		two + "@e.when=Mo":                          `cs.xml:8: @e.when: "mo" is not a day of the week`,
		two + "@e.lead-time=1h":                     "cs.xml:5: clew.scheduler.windows: window e needs @e.when",
		"clew.scheduler.windows=n; @n.when=last":    "cs.xml:5: clew.scheduler.windows: needs clew.scheduler.windows.zone",
		// Each is right alone, and they meet only on a Friday the 13th.
		two + "@e.when=Fri 13; @n.root.a.capacity=80; @n.root.b.capacity=20; @e.root.a.capacity=50": "cs.xml:11: " +
			"@e.root.a.capacity: where windows n and e overlap: ",
	} {
		want = strings.ReplaceAll(want, "@", "clew.scheduler.window.")
		wantProblem(t, conf.New(), windowFile(halves+settings), false, want)
	}
	wantProblem(t, conf.New(), windowFile(halves+night+"; @m.root.a.capacity=50"), true, "does not list m")
	// Windows that are never open together need not agree.
	mustParse(t, conf.New(), windowFile(halves+two+
		"@e.when=06:00-22:00; @n.root.a.capacity=80; @n.root.b.capacity=20; @e.root.a.capacity=50"))
}

func fairWindowFile(inQueue string) Files {
	return Text("f.xml", `<allocations><clew.windows>n</clew.windows><clew.windows.zone>UTC</clew.windows.zone>
<clew.window.n.when>22:00-06:00</clew.window.n.when><queue name="default"/><queue name="a">
`+inQueue+"</queue></allocations>")
}

func TestFairsWindows(t *testing.T) {
	site := conf.Of(map[string]string{ClassKey: "fair"})
	in := func(name, value string) string { return element(WindowElement(InWindow("n", name)), value) }
	r := mustParse(t, site, fairWindowFile(in("weight", "3")+in("maxResources", "90%")+in("maxAMShare", "0.25")))
	equal(t, "outside", quotaDuring(r, 0, "root.a"), [2]int64{50, 100})
	equal(t, "inside", quotaDuring(r, 1, "root.a"), [2]int64{75, 90})
	equal(t, "AM share", find(r.Scheduler.During(1), "root.a").MaxAMShare, 0.25)
	for name, value := range map[string]string{"weight": "heavy", "maxResources": "much", "maxRunningApps": "1"} {
		wantProblem(t, site, fairWindowFile(in(name, value)), false, "f.xml:3: <clew.window.n."+name+">")
	}
}

// Whatever loads has settings for every time that can come.
func FuzzWindows(f *testing.F) {
	f.Add("Fri-Mon 28-2 22:00-06:00", "45m", "root.a.maximum-capacity", "60", int64(1_800_000_000_000))
	f.Fuzz(func(t *testing.T, when, lead, key, value string, atMs int64) {
		r, err := Parse(conf.New(), windowFile(halves+night+"; clew.scheduler.windows=n,e; @e.when="+when+
			"; @e.lead-time="+lead+"; @e."+key+"="+value))
		if err != nil || r.Scheduler.Timetable == nil {
			return
		}
		moment := r.Scheduler.Timetable.At(atMs & (1<<42 - 1))
		if r.Scheduler.During(moment.InForce).Root == nil || r.Scheduler.During(moment.Open).Root == nil {
			t.Errorf("there are no settings for %b", moment)
		}
	})
}
