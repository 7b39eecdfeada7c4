package history

import (
	"encoding/json"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestAPackedListKeepsEveryRunAndItsCloneGoesItsOwnWay(t *testing.T) {
	anyRun := rapid.Custom(func(t *rapid.T) run { return run{rapid.Int64().Draw(t, "key"), rapid.Int64().Draw(t, "ms")} })
	rapid.Check(t, func(t *rapid.T) {
		runs := rapid.SliceOf(anyRun).Draw(t, "runs")
		ours, theirs := anyRun.Draw(t, "ours"), anyRun.Draw(t, "theirs")
		list := packRuns(runs)
		twin := list.clone()
		list.add(ours)
		twin.add(theirs)
		if !slices.Equal(list.unpack(), append(runs, ours)) || !slices.Equal(twin.unpack(), append(runs, theirs)) {
			t.Fatalf("got %v and %v", list.unpack(), twin.unpack())
		}
	})
}

func TestRunsAreStoredAsAPlainList(t *testing.T) {
	for _, stored := range []string{`{}`, `{"count":2,"totalMs":7,"runs":[{"key":9,"ms":3},{"key":2,"ms":4}]}`} {
		var log runLog
		err := json.Unmarshal([]byte(stored), &log)
		if err != nil {
			t.Fatal(err)
		}
		again, err := json.Marshal(log)
		if err != nil || string(again) != stored {
			t.Errorf("%s came back as %s, %v", stored, again, err)
		}
	}
}
