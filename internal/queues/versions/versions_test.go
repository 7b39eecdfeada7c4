package versions

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/queues/review"
)

type memoryStore struct {
	records map[string][]byte
	full    bool
}

func (s *memoryStore) Load(_ context.Context, prefix string, decode func(Record) error, damaged func(string, error)) error {
	for _, key := range slices.Sorted(maps.Keys(s.records)) {
		if !strings.HasPrefix(key, prefix) {
			continue
		}
		if err := decode(Record{Key: key, Value: s.records[key]}); err != nil {
			damaged(key, err)
		}
	}
	return nil
}

func (s *memoryStore) Write(_ context.Context, records []Record) error {
	if s.full {
		return errors.New("the disk is full")
	}
	for _, r := range records {
		if s.records[r.Key] = r.Value; r.Value == nil {
			delete(s.records, r.Key)
		}
	}
	return nil
}

// stand is a Manager on a real scheduler and real files. Time passes only in wait.
type stand struct {
	*Manager
	t         *testing.T
	dir, id   string
	disk      *memoryStore
	scheduler *scheduler.Scheduler
	judge     Judge
	log       strings.Builder
}

func run(t *testing.T, test func(*stand)) {
	synctest.Test(t, func(t *testing.T) {
		test(&stand{t: t, dir: t.TempDir(), disk: &memoryStore{records: map[string][]byte{}}})
	})
}

func (s *stand) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *stand) Update(choose func(scheduler.View) (*queueconf.Result, error)) error {
	s.scheduler.Advance(time.Now().UnixMilli())
	s.scheduler.Schedule()
	next, err := choose(s.scheduler.View())
	if next == nil {
		return err
	}
	defer s.scheduler.Refresh() // as the end of a batch does
	return s.scheduler.Configure(next.Scheduler)
}

func (s *stand) write(name, text string) {
	s.must(os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o644))
}

func (s *stand) site() *conf.Config {
	site, err := conf.Load(s.dir)
	s.must(err)
	return site
}

func (s *stand) start() {
	onDisk, err := queueconf.Load(s.site())
	s.must(err)
	options := Options{Cluster: s, Store: s.disk, ID: s.id, Self: "yarn", Judge: s.judge, Log: slog.New(slog.NewTextHandler(&s.log, nil))}
	manager, queues, err := Open(s.t.Context(), options, onDisk)
	s.must(err)
	s.Manager, s.scheduler = manager, review.Build(queues.Scheduler, []review.NodeGroup{{Count: 1, Size: resource.New(102400, 100)}})
	s.tick(s.t.Context())
}

func (s *stand) wait(d time.Duration) {
	for range d / tickInterval {
		time.Sleep(tickInterval)
		s.tick(s.t.Context())
	}
}

func (s *stand) apply(xml string, watch *Watch) *Outcome {
	s.t.Helper()
	outcome, err := s.Apply(s.t.Context(), Request{Content: Content{Files: queueconf.Text("new.xml", xml)}, Watch: watch, Author: "ann", Route: RouteApply})
	s.must(err)
	return outcome
}

func (s *stand) refresh() error { return s.Refresh(s.t.Context(), s.site(), "bob") }

func (s *stand) submit(queue string, containers int32) *scheduler.App {
	s.must(s.Update(func(scheduler.View) (*queueconf.Result, error) { return nil, nil }))
	app, err := s.scheduler.Submit(scheduler.AppSpec{User: "ann", Queue: queue})
	s.must(err)
	s.must(s.scheduler.StartAttempt(app, nil))
	s.must(s.scheduler.Ask(app, []scheduler.Request{{Location: scheduler.Anywhere, Size: resource.New(1024, 1), Count: containers}}))
	return app
}

// want checks the version in force, its route, the state of the files, and root.a's guarantee in GB.
func (s *stand) want(state string) {
	s.t.Helper()
	status := s.Status(s.site(), nil)
	got := fmt.Sprintf("%d %s, %s, a=%d", status.Current, status.Versions[0].Route, status.Disk.State, (s.scheduler.QueueInfo(s.scheduler.Queue("root.a"), "").Guarantee[0]+512)/1024)
	if got != state {
		s.t.Fatalf("got %q, want %q\n%s", got, state, s.log.String())
	}
}

const capacityFile = "capacity-scheduler.xml"

func split(a int, other string) string {
	const p = queueconf.CapacityPrefix
	return string(conf.Of(map[string]string{
		p + "root.queues": "a," + other, p + "root.a.capacity": fmt.Sprint(a), p + "root." + other + ".capacity": fmt.Sprint(100 - a),
	}).XML())
}

func TestFilesAreNeitherOverwrittenNorIgnored(t *testing.T) {
	run(t, func(s *stand) {
		s.write(capacityFile, split(50, "b"))
		s.start()
		s.must(s.refresh())
		s.want("1 start, in force, a=50")

		s.apply(split(60, "b"), nil)
		s.start()
		s.want("2 apply, behind, a=60")
		if err := s.refresh(); err == nil || !strings.Contains(s.log.String(), "is behind") {
			t.Errorf("a refresh of an untouched file gave %v, and the log has:\n%s", err, s.log.String())
		}

		// An edit of the site alone keeps the file that was applied.
		s.write("yarn-site.xml", string(conf.Of(map[string]string{"yarn.resourcemanager.scheduler.monitor.enable": "true"}).XML()))
		s.want("2 apply, edited, a=60")
		s.must(s.refresh())
		s.want("3 refreshQueues, behind, a=60")

		s.write(capacityFile, "<configuration>")
		s.want("3 refreshQueues, invalid, a=60")
		s.write(capacityFile, split(70, "b"))
		s.start()
		s.want("4 start, in force, a=70")
		if note := s.current().Note; !strings.Contains(note, "did not hold the changes of version 3") {
			t.Errorf("the note is %q", note)
		}

		_, err := s.Rollback(t.Context(), 1, Request{Route: RouteRollback})
		s.must(err)
		if s.want("5 rollback, behind, a=50"); s.scheduler.Config().Preemption.Enabled {
			t.Error("the rollback left the site key")
		}
	})
}

func TestAStandbyWithOldFilesKeepsTheVersion(t *testing.T) {
	run(t, func(s *stand) {
		s.id = "rm1"
		s.write(capacityFile, split(50, "b"))
		s.start()
		s.write(capacityFile, split(60, "b"))
		s.must(s.refresh())
		s.id, s.dir = "rm2", t.TempDir()
		s.write(capacityFile, split(50, "b"))
		s.start()
		s.want("2 refreshQueues, behind, a=60")

		// Going back to what the other one loaded long ago is an edit like any other.
		for _, a := range []int{70, 60} {
			s.write(capacityFile, split(a, "b"))
			s.must(s.refresh())
		}
		s.want("4 refreshQueues, in force, a=60")

		// A takeover with broken files comes with those of an earlier one.
		stale, _ := queueconf.Parse(s.site(), queueconf.Text(capacityFile, split(50, "b")))
		options := s.Options
		options.StaleFiles = true
		if m, _, err := Open(t.Context(), options, stale); err != nil || m.current().Number != 4 {
			t.Errorf("got version %d, %v", m.current().Number, err)
		}
	})
}

func TestAChangeOutlivesAFullDisk(t *testing.T) {
	run(t, func(s *stand) {
		s.write(capacityFile, split(50, "b"))
		s.start()
		s.disk.full = true
		if got := fmt.Sprint(s.apply(split(60, "b"), nil).Warnings); !strings.Contains(got, "a restart would undo it") || s.Status(s.site(), nil).Durable {
			t.Errorf("warnings: %s", got)
		}
		s.disk.full = false
		s.wait(time.Second)
		s.start()
		s.want("2 apply, behind, a=60")
	})
}

func TestOldVersionsGo(t *testing.T) {
	run(t, func(s *stand) {
		s.write(capacityFile, split(50, "b"))
		s.start()
		for range maxVersions + 5 {
			s.add(new(*s.current()))
		}
		s.wait(time.Second)
		if _, err := s.Get(6); !errors.Is(err, ErrUnknown) || len(s.disk.records) != maxVersions+1 {
			t.Errorf("got %v with %d records", err, len(s.disk.records))
		}
	})
}

func TestDrainOutlivesARestart(t *testing.T) {
	run(t, func(s *stand) {
		s.write(capacityFile, split(50, "b"))
		s.start()
		s.submit("root.b", 0)
		s.write(capacityFile, split(60, "c"))
		if err := s.refresh(); err == nil {
			t.Fatal("refreshQueues removed a busy queue")
		}
		if got := s.apply(split(60, "c"), nil).Draining; !slices.Equal(got, []string{"root.b"}) {
			t.Fatalf("draining: %v", got)
		}
		onDisk, _ := queueconf.Load(s.site())
		_, queues, err := Open(t.Context(), s.Options, onDisk)
		s.must(err)
		if children := queues.Scheduler.Root.Children; len(children) != 3 || !children[2].Stopped {
			t.Errorf("a restart would have the queues %+v", children)
		}
		s.scheduler.RemoveApp(s.scheduler.Queue("root.b").Apps()[0])
		if s.wait(time.Second); s.scheduler.Queue("root.b") != nil {
			t.Error("the queue outlived its last application")
		}
		s.want("2 apply, in force, a=60")
	})
}

func TestWatchOutlivesARestart(t *testing.T) {
	run(t, func(s *stand) {
		s.write(capacityFile, split(50, "b"))
		s.start()
		s.write(capacityFile, split(10, "b")) // edited in place, then applied
		s.apply(split(10, "b"), &Watch{DurationMs: 3_600_000, Conditions: []Condition{{Metric: Pending, Queue: "a", Limit: 20480, ForMs: 60_000}}})
		s.start()
		s.submit("root.a", 40)
		s.wait(59 * time.Second)
		s.want("2 apply, in force, a=10")
		s.wait(2 * time.Second)
		s.want("3 watch, behind, a=50")
		s.start()
		s.want("3 watch, behind, a=50")
		if detail, _ := s.Get(2); !strings.HasPrefix(detail.Watch.Outcome, "rolled back by version 3: pending reached 29696 MB in root.a") {
			t.Errorf("the outcome is %q", detail.Watch.Outcome)
		}
	})
}

func TestAChangeSaysThatItEndsAWatch(t *testing.T) {
	run(t, func(s *stand) {
		s.write(capacityFile, split(50, "b"))
		s.start()
		s.apply(split(60, "b"), &Watch{DurationMs: 3_600_000, Conditions: []Condition{{Metric: Pending, Limit: 1}}})
		for i, share := range []int{60, 70, 80} {
			warnings := fmt.Sprint(s.apply(split(share, "b"), nil).Warnings)
			if strings.Contains(warnings, "ends the watch") != (i == 1) {
				t.Errorf("with %d: %s", share, warnings)
			}
		}
	})
}

func TestAWatchKeepsItsWorstFiguresAcrossARestart(t *testing.T) {
	run(t, func(s *stand) {
		s.write(capacityFile, split(50, "b"))
		s.start()
		s.apply(split(10, "b"), &Watch{DurationMs: 3_600_000, Conditions: []Condition{{Metric: Pending, Limit: 1 << 30}}})
		s.submit("root.a", 40)
		s.wait(time.Second)
		before, _ := s.Get(2)
		s.start()
		if after, _ := s.Get(2); before.Watch.Worst.PendingMB == 0 || after.Watch.Worst != before.Watch.Worst {
			t.Errorf("the worst was %+v, and is %+v", before.Watch.Worst, after.Watch.Worst)
		}
	})
}

func TestWatchOnTheGuaranteeAndSLAs(t *testing.T) {
	run(t, func(s *stand) {
		missed := ""
		s.judge = func(context.Context, Watch, int64) (string, error) { return missed, nil }
		s.write(capacityFile, split(50, "b"))
		s.start()
		s.apply(split(60, "b"), &Watch{DurationMs: 10_000, SLA: []byte("x")})
		s.wait(11 * time.Second)
		s.apply(split(70, "b"), &Watch{DurationMs: 10_000, SLA: []byte("x")})
		missed = "nightly was late"
		s.wait(time.Second)
		s.want("4 watch, behind, a=60")

		s.apply(split(100, "b"), nil)
		s.submit("root.a", 100)
		s.wait(time.Minute)
		s.apply(split(50, "b"), &Watch{DurationMs: 60_000, Conditions: []Condition{{Metric: GuaranteeWait, Limit: 5000}}})
		s.submit("root.b", 1)
		s.wait(6 * time.Second)
		var outcomes []string
		for _, r := range s.records {
			if r.Watch != nil {
				outcomes = append(outcomes, strings.Split(r.Watch.Outcome, " reached")[0])
			}
		}
		if want := []string{"passed", "rolled back by version 4: nightly was late", "rolled back by version 7: guarantee-wait"}; !slices.Equal(outcomes, want) {
			t.Errorf("got %q", outcomes)
		}
	})
}

func TestFairReloadsByItself(t *testing.T) {
	file := func(weight int) string {
		return fmt.Sprintf(`<allocations><queue name="a"><weight>%d</weight></queue><queue name="b"/></allocations>`, weight)
	}
	run(t, func(s *stand) {
		path := func(name string) string { return filepath.Join(s.dir, name) }
		s.write("yarn-site.xml", string(conf.Of(map[string]string{queueconf.ClassKey: "fair"}).XML()))
		s.write("fair-scheduler.xml", file(1))
		s.start()

		s.write("fair-scheduler.xml", file(3))
		s.wait(tickInterval)
		s.want("2 reload, in force, a=75")

		s.write("fair-scheduler.xml", file(4)[:40])
		s.wait(time.Minute)
		if s.want("2 reload, invalid, a=75"); strings.Count(s.log.String(), "malformed XML") != 1 {
			t.Errorf("the log has:\n%s", s.log.String())
		}
		s.must(os.Remove(path("fair-scheduler.xml")))
		s.wait(2 * time.Second)
		s.want("2 reload, invalid, a=75")

		s.write("next", file(4))
		s.must(os.Rename(path("next"), path("fair-scheduler.xml")))
		s.wait(tickInterval)
		s.want("3 reload, in force, a=80")

		for weight, state := range []string{9: "4 reload, in force, a=90", 19: "5 reload, in force, a=95"} {
			if state != "" {
				s.write(fmt.Sprint("target", weight), file(weight))
				s.must(errors.Join(os.Symlink(fmt.Sprint("target", weight), path("link")), os.Rename(path("link"), path("fair-scheduler.xml"))))
				s.wait(tickInterval)
				s.want(state)
			}
		}

		s.apply(file(1), nil)
		s.wait(time.Minute)
		s.start()
		s.want("6 apply, behind, a=50")
	})
}

func TestMutation(t *testing.T) {
	content := Content{Files: queueconf.Text("f.xml", strings.Replace(split(50, "b"), "<property>", "<!-- kept --><property>", 1))}
	next, err := content.Mutate(Mutation{
		Remove: []string{"root.b"},
		Add:    []QueueKeys{{"root.c", map[string]string{"capacity": "30"}}},
		Update: []QueueKeys{{"root.a", map[string]string{"capacity": "70"}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	keys, _ := next.Properties()
	var got []string
	for _, p := range keys.Properties() {
		got = append(got, strings.TrimPrefix(p.Key, queueconf.CapacityPrefix)+"="+p.Value)
	}
	if want := []string{"root.a.capacity=70", "root.queues=a,c", "root.c.capacity=30"}; !slices.Equal(got, want) || !strings.Contains(string(next.Text()), "kept") {
		t.Errorf("got %s", next.Text())
	}
	for _, mutation := range []Mutation{{Remove: []string{"root"}}, {Remove: []string{"root.x"}}, {Add: []QueueKeys{{Queue: "root.a"}}}, {Add: []QueueKeys{{Queue: "root.x.y"}}}} {
		if _, err := content.Mutate(mutation); err == nil {
			t.Errorf("%v was accepted", mutation)
		}
	}
}

func TestARemovedQueueTakesItsWindowKeysWithIt(t *testing.T) {
	const inB, inA = "window.night.root.b.maximum-capacity", "window.night.root.a.maximum-capacity"
	content := Content{Files: queueconf.Text("f.xml", split(50, "b"))}
	content, err := content.Mutate(Mutation{Global: map[string]string{
		queueconf.WindowKey("windows"): "night", queueconf.WindowKey(inA): "100", queueconf.WindowKey(inB): "60",
	}})
	if err != nil {
		t.Fatal(err)
	}
	content, err = content.Mutate(Mutation{Remove: []string{"root.b"}})
	text := string(content.Text())
	if err != nil || strings.Contains(text, inB) || !strings.Contains(text, inA) {
		t.Errorf("%v: %s", err, text)
	}
}
