package apart

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/record/trace"
)

func shares(a, b string) *trace.Config {
	const root = "yarn.scheduler.capacity.root."
	return &trace.Config{Properties: map[string]string{root + "queues": "a,b", root + "a.capacity": a, root + "b.capacity": b}}
}

// busy has a job of ann's in a and one of bob's in b each hour. Each asks for the whole node.
func busy(t *testing.T, hours int) trace.Trace {
	var text strings.Builder
	fmt.Fprintf(&text, `{"clewTrace":1,"fromMs":0,"toMs":%d}`+"\n", hours*3_600_000)
	text.WriteString(`{"node":{"atMs":0,"id":"n:1","size":{"memory-mb":10240,"vcores":10}}}` + "\n")
	for hour := range hours {
		for _, who := range [][2]string{{"ann", "a"}, {"bob", "b"}} {
			fmt.Fprintf(&text, `{"app":{"submitMs":%d,"id":"%s%d","user":%q,"queue":"root.%s","stages":`+
				`[{"size":{"memory-mb":1024,"vcores":1},"count":10,"runsMs":[60000]}]}}`+"\n",
				hour*3_600_000, who[0], hour, who[0], who[1])
		}
	}
	text.WriteString(`{"end":true}` + "\n")
	read, err := trace.Read("test", strings.NewReader(text.String()))
	if err != nil {
		t.Fatal(err)
	}
	read.Config = shares("20", "80")
	return read
}

var job = Job{Next: shares("80", "20"), MaxApps: 100_000, MaxMemoryMB: 1024}

func TestTheReportNamesTheUsersWhoGainAndPay(t *testing.T) {
	outcome, err := Replay(t.Context(), busy(t, 3), job, func(float64) {})
	if err != nil {
		t.Fatal(err)
	}
	said := map[string]string{}
	for _, s := range outcome.Document.Sections {
		said[s.Heading] = strings.Join(s.Items, " ")
	}
	// A user may go one container past the limit: ten tasks of a minute take four rounds of 3, or two of 9.
	for heading, words := range map[string]string{
		"Users who gain": "ann finishes 95% of its applications within 2m (4m before)",
		"Users who pay":  "bob finishes 95% of its applications within 4m (2m before)",
		"Who pays":       "root.b",
	} {
		if !strings.Contains(said[heading], words) {
			t.Errorf("%s: %q, want %q", heading, said[heading], words)
		}
	}
}

func TestTooManyApplicationsAreRefused(t *testing.T) {
	small := job
	small.MaxApps = 5
	_, err := Replay(t.Context(), busy(t, 3), small, func(float64) {})
	if err == nil || !strings.Contains(err.Error(), "more than 5 applications") {
		t.Errorf("got %v", err)
	}
}

func TestCancellingEndsTheProcess(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	enough := errors.New("enough")
	endless := busy(t, 1)
	endless.Records = func(yield func(trace.Record, error) bool) {
		for atMs := int64(0); yield(trace.Record{Gap: &trace.Gap{FromMs: atMs, ToMs: atMs + 1}}, nil); atMs++ {
		}
	}
	_, err := Replay(ctx, endless, job, func(float64) { cancel(enough) })
	if !errors.Is(err, enough) {
		t.Errorf("got %v", err)
	}
}
