package draft

import (
	"fmt"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/queueconf"
)

func baseOf(t *testing.T, class, xml string) *Base {
	t.Helper()
	config, err := queueconf.Parse(conf.Of(map[string]string{queueconf.ClassKey: class}), queueconf.Text("q.xml", xml))
	if err != nil {
		t.Fatal(err)
	}
	base, err := Of(config)
	if err != nil {
		t.Fatal(err)
	}
	return base
}

func capacityFile(a, b string) string {
	property := func(key, value string) string {
		return "<property><name>yarn.scheduler.capacity.root." + key + "</name><value>" + value + "</value></property>\r\n"
	}
	return "\ufeff<configuration><!-- ours -->\r\n" + property("queues", "a,b") +
		property("a.capacity", a) + property("b.capacity", b) + "</configuration>"
}

// edited returns the new file, or why there is none.
func edited(base *Base, edits ...Edit) (string, error) {
	d, err := base.Edit(edits)
	if err != nil {
		return "", err
	}
	_, err = base.Parse(d, edits)
	return string(d.Content.Text()), err
}

func TestCapacitiesKeepTheirSpellingAndTheFileItsLayout(t *testing.T) {
	for _, c := range [][4]string{
		{"40", "60", "55.5", "44.5"},
		{"1w", "2w", "3w", "2w"},
		{"[memory=1024,vcores=1]", "[memory=2048,vcores=2]", "[memory=4096,vcores=4]", "[memory=2048,vcores=2]"},
	} {
		base := baseOf(t, "CapacityScheduler", capacityFile(c[0], c[1]))
		sheet, err := base.Sheet("root.a", "")
		if err != nil || sheet.Parent != "root" || sheet.Queues[0].Figures["capacity"].Value != c[0] {
			t.Fatalf("the sheet is %+v: %v", sheet, err)
		}
		text, err := edited(base, Edit{"root.a", "", "capacity", c[2]}, Edit{"root.b", "", "capacity", c[3]})
		if err != nil || text != capacityFile(c[2], c[3]) {
			t.Errorf("%v gives %q: %v", c, text, err)
		}
	}
}

func TestFairsElementsAreSetAndRemoved(t *testing.T) {
	const file = `<allocations><queue name="a"><minResources>1024 mb, 1 vcores</minResources><!-- x -->%</queue></allocations>`
	base := baseOf(t, "FairScheduler", strings.Replace(file, "%", "<weight>2</weight>", 1))
	sheet, _ := base.Sheet("", "")
	if got := sheet.Queues[0].Figures[minResources]; got.Value != "1024 mb, 1 vcores" || got.Line != 1 {
		t.Errorf("the minimum is %+v", got)
	}
	text, err := edited(base, Edit{"root.a", "", "weight", ""}, Edit{"root.a", "", "maxResources", "50%"})
	if err != nil || text != strings.Replace(file, "%", "<maxResources>50%</maxResources>", 1) {
		t.Errorf("got %q: %v", text, err)
	}
	text, err = edited(base, Edit{"root.a", "", "weight", "1</weight><aclSubmitApps>*</aclSubmitApps><weight>1"})
	if err == nil || strings.Contains(text, "<aclSubmitApps>") {
		t.Errorf("markup in a value gives %q: %v", text, err)
	}
}

func TestOnlyAQueuesFiguresAreEdited(t *testing.T) {
	base := baseOf(t, "CapacityScheduler", capacityFile("40", "60"))
	for words, edit := range map[string]Edit{
		"not configured": {"root.c", "", "capacity", "1"},
		"no figure":      {"root.a", "", "acl_submit_applications", "*"},
		"partition":      {"root.a", "gpu", "capacity", "1"},
		"write a figure": {"root.a", "", "capacity", "${user.name}"},
		"110":            {"root.a", "", "capacity", "50"},
	} {
		_, err := edited(base, edit)
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%v gives %v, want %q", edit, err, words)
		}
	}
}

func TestAFigureNamesTheWindowsThatGoOverIt(t *testing.T) {
	var keys string
	for key, value := range map[string]string{
		"windows": "night", "windows.zone": "UTC", "window.night.when": "22:00-06:00",
		"window.night.root.a.maximum-capacity": "60",
	} {
		keys += "<property><name>" + queueconf.WindowKey(key) + "</name><value>" + value + "</value></property>"
	}
	capacity := strings.Replace(capacityFile("50", "50"), "</configuration>", keys+"</configuration>", 1)
	const fair = `<allocations><clew.windows>night</clew.windows><clew.windows.zone>UTC</clew.windows.zone>
		<clew.window.night.when>22:00-06:00</clew.window.night.when>
		<queue name="a"><clew.window.night.minResources>1024 mb, 1 vcores</clew.window.night.minResources></queue>
		</allocations>`
	for want, base := range map[string]*Base{
		"root.a map[maximum-capacity:[night]]": baseOf(t, "CapacityScheduler", capacity),
		"root.a map[minResources:[night]]":     baseOf(t, "FairScheduler", fair),
	} {
		sheet, err := base.Sheet("root", "")
		if err != nil {
			t.Fatal(err)
		}
		var got string
		for _, row := range sheet.Queues {
			if len(row.Windows) > 0 {
				got += fmt.Sprint(row.Path, " ", row.Windows)
			}
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
