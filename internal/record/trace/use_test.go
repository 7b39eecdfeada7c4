package trace

import (
	"bytes"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestAssumedMemoryKeepsTheMeanAndThePeak(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		u := Use{PeakMB: rapid.Int64Range(1, 100_000).Draw(t, "peak")}
		u.MeanMB = rapid.Int64Range(0, u.PeakMB).Draw(t, "mean")
		const lifeMs = 1000
		var sum, most int64
		for ageMs := range int64(lifeMs) {
			mb := u.MemoryMB(ageMs, lifeMs)
			sum, most = sum+mb, max(most, mb)
		}
		off := math.Abs(float64(sum)/lifeMs - float64(u.MeanMB))
		if off > 1+float64(u.PeakMB)/500 || most > u.PeakMB || u.MemoryMB(lifeMs, lifeMs) != u.PeakMB {
			t.Fatalf("%+v has a mean of %d and reaches %d", u, sum/lifeMs, most)
		}
	})
}

const measuredTrace = `{"clewTrace":1,"fromMs":0,"toMs":9}
{"node":{"atMs":0,"id":"n","size":{"memory-mb":8192},"cores":2,"realMB":4096,"cannotLend":true}}
{"app":{"submitMs":1,"id":"a","user":"ana","queue":"q","tags":["clew.no-lent-memory"],` +
	`"master":{"size":{"memory-mb":512},"use":{"meanMB":90,"peakMB":100}},` +
	`"stages":[{"size":{"memory-mb":1024},"count":1,"runsMs":[5],"uses":[{"meanMB":200,"peakMB":300,"milliCores":50,"ms":5}]}]}}
{"end":true}
`

func TestUseSurvivesMergingAndAnonymising(t *testing.T) {
	open := func() (Trace, error) { return Read("t", strings.NewReader(measuredTrace)) }
	masked, err := Anonymize(open)
	if err != nil {
		t.Fatal(err)
	}
	var m Merger
	if err := m.Add(masked); err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	if _, err := Write(&out, m.Trace()); err != nil {
		t.Fatal(err)
	}
	names := strings.NewReplacer(`"n"`, `"node-1"`, `"a"`, `"app-1"`, `"ana"`, `"user-1"`)
	_, want, _ := strings.Cut(names.Replace(measuredTrace), "\n")
	_, got, _ := strings.Cut(out.String(), "\n")
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAnImpossibleUseIsRefusedWithItsLine(t *testing.T) {
	read, err := Read("t", strings.NewReader(strings.Replace(measuredTrace, `"meanMB":200`, `"meanMB":301`, 1)))
	if err != nil {
		t.Fatal(err)
	}
	_, err = read.All()
	if err == nil || !strings.Contains(err.Error(), "t:3: application a: stage 1: a use with meanMB 301") {
		t.Errorf("the error is %v", err)
	}
}
