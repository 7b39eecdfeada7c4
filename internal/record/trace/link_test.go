package trace

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/clew-project/clew/internal/record/chain"
)

// gapsOf spells each application that is in a run with its gap, and fails if a run is not whole at its first one.
func gapsOf(t *testing.T, tr Trace) (gaps []string) {
	tr, err := Link(tr, chain.Rules{})
	if err != nil {
		t.Fatal(err)
	}
	for range 2 { // it can be played again
		gaps = nil
		for r, err := range tr.Records {
			if err != nil {
				t.Fatal(err)
			}
			if a := r.App; a != nil && a.Run != nil {
				gaps = append(gaps, fmt.Sprint(a.Run.Name, len(a.Run.Apps), a.Run.Steps[a.Step].Follows, a.Run.Waits[a.Step].GapMs))
			}
		}
	}
	return gaps
}

func TestLinksFromCSVInMemoryAndFromDisk(t *testing.T) {
	path := filepath.Join(t.TempDir(), "jobs.csv")
	text := "submit,duration,id,Follows,chain\n0,60,a,,night\n0,90,b,,night\n50,5,other,,\n97,10,c,a; b,night\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	tr, err := Import{}.Files(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func(weight int) { maxKeptWeight = weight }(maxKeptWeight)
	for _, maxKeptWeight = range []int{maxKeptWeight, 1} {
		if got := gapsOf(t, tr); !slices.Equal(got, []string{"night3 [] 0", "night3 [] 0", "night3 [0 1] 7000"}) {
			t.Errorf("keeping %d: %q", maxKeptWeight, got)
		}
	}
}

func TestPseudonymsKeepTheLinksOfTags(t *testing.T) {
	app := func(id string, submitMs int64) Record {
		tags := []string{"workflowid:secret"}
		return Record{App: &App{ID: id, User: "u", Queue: "q", Tags: tags, SubmitMs: submitMs, RecordedMs: 60_000}}
	}
	masked, err := Anonymize(func() (Trace, error) { return Of(Header{}, []Record{app("a", 0), app("b", 63_000)}), nil })
	if err != nil {
		t.Fatal(err)
	}
	if got := gapsOf(t, masked); !slices.Equal(got, []string{"chain-12 [] 0", "chain-12 [0] 3000"}) {
		t.Errorf("got %q", got)
	}
}
