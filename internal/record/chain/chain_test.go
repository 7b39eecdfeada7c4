package chain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/clew-project/clew/internal/base/human"
)

// job runs from one second to another. Its name is its id without a trailing apostrophe.
func job(id string, from, to int64, tags ...string) Job {
	return Job{ID: id, Name: strings.TrimRight(id, "'"), User: "u", Tags: tags, SubmitMs: 1000 * from, EndMs: 1000 * to}
}

func (j Job) after(ids ...string) Job {
	j.Follows = ids
	return j
}

func (j Job) named(name string) Job {
	j.Name = name
	return j
}

func bySubmission(jobs []Job) []Job {
	slices.SortStableFunc(jobs, func(a, b Job) int { return cmp.Compare(a.SubmitMs, b.SubmitMs) })
	return jobs
}

// spell gives each run as "name: a b<a c^a", where b follows a, and a launches c.
func spell(t *testing.T, rules Rules, jobs ...Job) string {
	runs, _, err := Find(bySubmission(jobs), rules)
	if err != nil {
		t.Fatal(err)
	}
	var texts []string
	for _, r := range runs {
		text := r.Name + ":"
		for _, s := range r.Steps {
			text += " " + jobs[s.Job].ID
			for _, earlier := range s.Follows {
				text += "<" + jobs[r.Steps[earlier].Job].ID
			}
			if s.Launcher != None {
				text += "^" + jobs[r.Steps[s.Launcher].Job].ID
			}
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, " | ")
}

func TestLinks(t *testing.T) {
	const w, day = "workflowid:w", 86400
	oozie := func(role, action string) string {
		return "oozie:" + role + ":T=spark:W=wf:A=" + action + ":ID=0000001-260302010000000-oozie-oozi-W"
	}
	hive := func(task, date string) string {
		return "Airflow HiveOperator task for node1.sales." + task + "." + date + "T00:00:00+00:00"
	}
	for name, test := range map[string]struct {
		jobs []Job
		want string
	}{
		"declared, out and in again": {
			[]Job{job("a", 0, 9), job("b", 10, 19).after("a"), job("c", 10, 29).after("a"), job("d", 30, 39).after("b", "c")},
			"a: a b<a c<a d<b<c",
		},
		"declared before what it follows": {[]Job{job("b", 0, 9).after("a"), job("a", 0, 9)}, "a: b<a a"},
		"ids that come back each day": {
			[]Job{job("a", 0, 9), job("b", 10, 19).after("a"), job("a", day, day+9), job("b", day+10, day+19).after("a")},
			"a: a b<a | a: a b<a",
		},
		"a tag, out and in again": {
			[]Job{job("a", 0, 90, w), job("b", 100, 190, w), job("c", 101, 290, w), job("d", 300, 390, "WorkflowID:W")},
			"w: a b<a c<a d<b<c",
		},
		"the same tag on another day": {
			[]Job{job("a", 0, 90, w), job("b", 100, 190, w), job("a'", day, day+90, w), job("b'", day+100, day+190, w)},
			"w: a b<a | w: a' b'<a'",
		},
		"runs that overlap": {
			[]Job{job("a", 0, 90, w), job("b", 100, 700, w), job("a'", 600, 750, w), job("c", 705, 720, w), job("b'", 760, 800, w)},
			"w: a b<a c<b | w: a' b'<a'",
		},
		"a retry": {[]Job{job("a", 0, 90, w), job("a'", 130, 190, w), job("b", 200, 290, w)}, "w: a a'<a b<a'"},
		"one job from cron": {
			[]Job{job("a", 0, 90, w), job("a'", 302, 390, w), job("a''", 601, 690, w)}, "w: a | w: a' | w: a''",
		},
		"a branch that another run shows to be apart": {
			[]Job{
				job("a", 0, 90, w), job("x", 0, 50, w), job("b", 100, 190, w),
				job("a'", day, day+90, w), job("x'", day, day+150, w), job("b'", day+100, day+190, w),
			},
			"w: a x b<a | w: a' x' b'<a'",
		},
		"Oozie's children by name, and by their tag's hash": {
			[]Job{
				job("l", 0, 100).named(oozie("launcher", "one")), job("k", 10, 95).named(oozie("action", "one")),
				job("m", 102, 200).named(oozie("launcher", "two")), job("n", 103, 201).named(oozie("launcher", "three")),
				job("q", 110, 150, "oozie-150a4ee3ef9a603fa1c434d60adf1940"), job("r", 151, 195, "oozie-150a4ee3ef9a603fa1c434d60adf1940"),
			},
			"wf: l k^l m<l n<l q^m r<q^m",
		},
		"under a coordinator, the launcher that ends with the child": {
			[]Job{
				job("l", 0, 100).named(oozie("launcher", "one")), job("m", 1, 900).named(oozie("launcher", "two")),
				job("q", 10, 95, "oozie-1f"), job("r", 11, 890, "oozie-2e"),
			},
			"wf: l m q^l r^m",
		},
		"a child that outlives its launcher": {
			[]Job{
				job("l", 0, 12).named(oozie("launcher", "one")), job("k", 10, 95).named(oozie("action", "one")),
				job("m", 100, 200).named(oozie("launcher", "two")),
			},
			"wf: l k^l m<l<k",
		},
		"Airflow's runs, by their logical date": {
			[]Job{
				job("a", 0, 90).named(hive("load", "2026-03-01")), job("a'", 5, 95).named(hive("load", "2026-03-02")),
				job("b", 100, 190).named(hive("group.sum", "2026-03-01")),
			},
			"sales: a b<a | sales: a'",
		},
		"neighbours with no name for it": {[]Job{job("a", 0, 90), job("b", 91, 190)}, ""},
	} {
		if got := spell(t, Rules{Infer: true}, test.jobs...); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
	got := spell(t, Rules{TagPrefix: "dag_"}, job("a", 0, 90, "dag_x"), job("b", 100, 190, "dag_x"), job("c", 200, 290, w))
	if got != "x: a b<a" {
		t.Errorf("with another prefix: %q", got)
	}
}

func TestCyclesAreRefusedByName(t *testing.T) {
	child := job("k", 1, 5)
	child.Launcher = "l"
	for want, jobs := range map[string][]Job{
		"a follows c follows b follows a": {job("a", 0, 1).after("c"), job("b", 2, 3).after("a"), job("c", 4, 5).after("b")},
		"a follows a":                     {job("a", 0, 1).after("a")},
		"l follows k follows l":           {job("l", 0, 9), child.after("l")},
	} {
		_, _, err := Find(jobs, Rules{})
		if err == nil || !strings.HasSuffix(err.Error(), ": "+want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAMissingPredecessorIsCounted(t *testing.T) {
	runs, found, err := Find([]Job{job("b", 0, 1).after("gone")}, Rules{})
	if err != nil || runs != nil || found.Missing != 1 || found.FirstMissing != "b follows gone" {
		t.Errorf("%v, %+v, %v", runs, found, err)
	}
}

func TestCriticalPath(t *testing.T) {
	steps := []Step{
		{Launcher: None}, {Follows: []int{0}, Launcher: None}, {Follows: []int{0}, Launcher: None},
		{Launcher: 2}, {Follows: []int{3}, Launcher: 2}, {Follows: []int{1, 2}, Launcher: None},
	}
	spans := []Span{{0, 10}, {10, 50}, {10, 60}, {12, 30}, {30, 58}, {60, 70}}
	if got := CriticalPath(steps, spans); !slices.Equal(got, []int{0, 2, 3, 4, 5}) {
		t.Errorf("through the launcher: %v", got)
	}
	spans[1].EndMs = 61
	if got := CriticalPath(steps, spans); !slices.Equal(got, []int{0, 1, 5}) {
		t.Errorf("through the other branch: %v", got)
	}
}

// Live judging relies on this: it has no way to refuse.
func TestNamesAndTimesNeverMakeACycle(t *testing.T) {
	names := []string{"a", "b", "c"}
	for _, role := range []string{"launcher", "action"} {
		names = append(names, "oozie:"+role+":T=t:W=w:A=x:ID=1", "oozie:"+role+":T=t:W=w:A=y:ID=1")
	}
	rapid.Check(t, func(t *rapid.T) {
		var jobs []Job
		for i := range rapid.IntRange(1, 12).Draw(t, "jobs") {
			from := rapid.Int64Range(0, 30).Draw(t, "from")
			tag := rapid.SampledFrom([]string{"", "workflowid:w", "oozie-1", "oozie-2"}).Draw(t, "tag")
			j := job(fmt.Sprint(i), from, from+rapid.Int64Range(0, 20).Draw(t, "length"), tag)
			j.EndMs += rapid.Int64Range(0, human.SecondMs).Draw(t, "ms")
			jobs = append(jobs, j.named(rapid.SampledFrom(names).Draw(t, "name")))
		}
		runs, _, err := Find(bySubmission(jobs), Rules{Infer: true})
		if err != nil {
			t.Fatal(err)
		}
		for _, r := range runs {
			var spans []Span
			for _, s := range r.Steps {
				spans = append(spans, Span{jobs[s.Job].SubmitMs, jobs[s.Job].EndMs})
			}
			if path := CriticalPath(r.Steps, spans); len(path) == 0 || len(path) > len(r.Steps) {
				t.Fatalf("the path is %v", path)
			}
		}
	})
}

func TestAWorkflowOfOneJobStartsOverWhenItsSchedulerRunsLate(t *testing.T) {
	var jobs []Job
	for hour, late := range []int64{0, 50, 10, 95, 40} {
		from := 3600*int64(hour) + late
		jobs = append(jobs, job(fmt.Sprint(hour), from, from+600, "workflowid:w").named("load"))
	}
	got := spell(t, Rules{}, jobs...)
	if got != "w: 0 | w: 1 | w: 2 | w: 3 | w: 4" {
		t.Error(got)
	}
}
