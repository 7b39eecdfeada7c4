package sla

import (
	"strings"
	"testing"
	"time"
)

const sample = `zone: Europe/Berlin
slas:
  - {name: night, queue: etl, window: 23:00-02:00, percentile: P75, wait: 5 min}
  - {app: "load-*", Window: 23:00 – 02:00, finish_by: 6am, percentile: 100}
incidents:
  - app: bad
  - {from: 2026-04-01, to: 2026-04-02, queue: etl}
plan:
  preemption: off
  queues:
    db: {maximum: ..20%, am-share: keep}
`

func TestJudging(t *testing.T) {
	file, err := Parse("f", []byte("\ufeff"+strings.ReplaceAll(sample, "\n", "\r\n")))
	if err != nil {
		t.Fatal(err)
	}
	tally := file.NewTally()
	add := func(id, queue, name, submitted string, delay, completion time.Duration, done bool) {
		at, _ := time.ParseInLocation(time.DateTime, submitted, file.Zone)
		tally.Add(&Job{ID: id, Queue: queue, Name: name, SubmitMs: at.UnixMilli(), StartDelayMs: delay.Milliseconds(), CompletionMs: completion.Milliseconds(), Started: done, Finished: done})
	}
	const m, h = time.Minute, time.Hour
	add("at the limit", "root.etl", "load-1", "2026-03-27 23:00:00", 5*m, 7*h, true)
	add("late, as the clocks go forward", "root.etl.x", "load-2", "2026-03-29 01:00:00", m, 4*h+m, true)
	add("still waiting", "root.etl", "x", "2026-03-28 00:00:00", 9*m, 9*m, false)
	add("quick", "root.etl", "x", "2026-03-28 00:00:00", 0, m, true)
	add("undecided", "root.etl", "load-3", "2026-03-28 00:00:00", m, m, false)
	add("by day", "root.etl", "load-4", "2026-03-28 02:00:00", h, 90*h, true)
	add("other queue", "root.etl2", "x", "2026-03-28 00:00:00", h, h, true)
	add("bad", "root.etl", "load-5", "2026-03-28 00:00:00", h, 90*h, true)
	add("in an incident", "root.etl", "load-6", "2026-04-01 00:30:00", h, 90*h, true)
	for i, want := range []string{"SLA night (P75 wait 5m) met: 5m, 1 of 4 over", "SLA load-* (P100 finish-by 06:00) MISSED: 1m late, 1 of 2 over"} {
		if got := tally.Results()[i].String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if db := file.Plan["db"]; db[Maximum].Most != 0.2 || !db[AMShare].Keep || file.Plan[""][Preemption].Most != 0 {
		t.Errorf("bounds: %+v", file.Plan)
	}
	if err := file.CheckQueues([]string{"root.ETL"}); err == nil || !strings.Contains(err.Error(), "did you mean ETL") {
		t.Errorf("a misspelt queue gave %v", err)
	}
}

func TestFaultsNameTheirLine(t *testing.T) {
	for change, want := range map[[2]string]string{
		{"wait: 5 min", "wait: 5"}:         `f:3: wait: "5" is not a duration`,
		{"wait: 5 min", "waits: 5m"}:       "did you mean wait",
		{"P75", "0.75"}:                    "not a percentile",
		{"queue: etl, window", "window"}:   "needs a queue, an app, a tag or a chain",
		{"Europe/Berlin", "Berlin"}:        "f:1: zone",
		{"..20%", "0.2"}:                   "f:11: maximum",
		{"zone:", "version: 2\nzone:"}:     "reads version 1",
		{`"load-*"`, "*load"}:              "in quotes",
		{"app: bad", "note: what exactly"}: "f:6: incidents",
		{sample, "# nothing"}:              "empty",
	} {
		if _, err := Parse("f", []byte(strings.Replace(sample, change[0], change[1], 1))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q in it", change[1], err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		if file, err := Parse("f", []byte(text)); err == nil {
			tally := file.NewTally()
			if tally.Add(&Job{Queue: "root.etl", Never: true}); len(tally.Results()) == 0 {
				t.Error("a file without SLAs was accepted")
			}
		}
	})
}
