package plan

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/queueconf"
)

func TestWhatIsWrittenMustReadBackAsPlanned(t *testing.T) {
	property := func(key, value string) string { return conf.Property{Key: key, Value: value}.XML() }
	file := func(parts ...string) string {
		const root = `<configuration xmlns:xi="http://www.w3.org/2001/XInclude">`
		return root + strings.Join(parts, "") + "</configuration>"
	}
	include := func(href string) string { return `<xi:include href="` + href + `"><xi:fallback/></xi:include>` }
	const prefix = queueconf.CapacityPrefix + "root."
	queues := property(prefix+"queues", "etl") + property(prefix+"etl.capacity", "100")
	limit := file(property(prefix+"etl.max-parallel-apps", "7"))
	for name, c := range map[string]struct {
		files   map[string]string
		refusal string
	}{
		"a variable of the site": {files: map[string]string{
			"site/conf/capacity-scheduler.xml": file(queues, property(prefix+"etl.max-parallel-apps", "${most}")),
			"site/conf/yarn-site.xml":          file(property("most", "7")),
		}},
		"an include beside the file": {files: map[string]string{
			"site/conf/capacity-scheduler.xml": file(queues, include("limit.xml")),
			"site/conf/limit.xml":              limit,
		}},
		"an include from outside": {refusal: `"running applications" of root.etl`, files: map[string]string{
			"site/conf/capacity-scheduler.xml": file(queues, include("../limit.xml")),
			"site/limit.xml":                   limit,
		}},
		"a site file that was there": {refusal: "smallest container", files: map[string]string{
			"site/conf/capacity-scheduler.xml": file(queues),
			"plan/core-site.xml":               file(property("yarn.scheduler.minimum-allocation-mb", "4096")),
		}},
	} {
		t.Run(name, func(t *testing.T) {
			top := t.TempDir()
			for path, text := range c.files {
				path = filepath.Join(top, path)
				_ = os.MkdirAll(filepath.Dir(path), 0o700)
				if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			in := inputOf(t, traceOf([]nightly{{queue: "etl", tasks: 1, length: 1}}), halves, prompt)
			_, read, err := queueconf.LoadPath(conf.New(), filepath.Join(top, "site/conf"))
			if err != nil {
				t.Fatal(err)
			}
			in.Setup.Queues = read
			dir := filepath.Join(top, "plan")
			err = mustMake(t, in).WriteDir(dir)
			if (err != nil) != (c.refusal != "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("writing gave %v", err)
			}
			if err := WriteConfig(dir, read); err == nil || !strings.Contains(err.Error(), "directory of its own") {
				t.Errorf("writing a version over the plan gave %v", err)
			}
		})
	}
}

func TestAPlanThatCannotBeWrittenLeavesTheEarlierOneWhole(t *testing.T) {
	dir := t.TempDir()
	planFor := func(tasks int64) *Plan {
		return mustMake(t, inputOf(t, traceOf([]nightly{{queue: "etl", tasks: tasks, length: 10}}), halves, prompt))
	}
	contents := func() (all string) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			data, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
			all += entry.Name() + string(data)
		}
		return all
	}
	report := filepath.Join(dir, ReportFile)
	if err := errors.Join(planFor(1).WriteDir(dir), os.Remove(report), os.Mkdir(report, 0o700)); err != nil {
		t.Fatal(err)
	}
	before := contents()
	err := planFor(24).WriteDir(dir)
	if err == nil || !strings.Contains(err.Error(), report+" is a directory") || contents() != before {
		t.Errorf("writing gave %v, and left the files as they were: %v", err, contents() == before)
	}
}
