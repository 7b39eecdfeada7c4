package console

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/clew-project/clew/internal/base/human"
)

func TestTheConsoleSpellsDurationsAsTheCommandsDo(t *testing.T) {
	var lengths []int64
	random := rand.New(rand.NewPCG(1, 2))
	for _, edge := range []int64{human.SecondMs, human.MinuteMs, human.HourMs, 2 * human.DayMs, 400 * human.DayMs} {
		for offset := int64(-1000); offset <= 1000; offset++ {
			lengths = append(lengths, edge+offset, random.Int64N(edge))
		}
	}
	list, err := json.Marshal(lengths)
	if err != nil {
		t.Fatal(err)
	}
	spelled := spell(t, "duration", list)
	if len(spelled) != len(lengths) {
		t.Fatalf("node spelled %d of %d durations", len(spelled), len(lengths))
	}
	for i, ms := range lengths {
		want := human.Duration(ms)
		if spelled[i] != want {
			t.Fatalf("%d ms is %s in the console, and %s in Go", ms, spelled[i], want)
		}
	}
}

func TestNumbersAndTimesAreSpelledAsTheBrowsersLocalesWould(t *testing.T) {
	const differs = `n => number(n) !== n.toLocaleString('en', {maximumFractionDigits: n < 100 ? 1 : 0}) ||
		time(n * 1e6) !== new Date(n * 1e6).toLocaleString('sv')`
	got := strings.Join(spell(t, differs, []byte("[0, 0.04, 1.26, 99.96, 100.5, 999.5, 1234, 1234567]")), " ")
	if got != strings.TrimSpace(strings.Repeat("false ", 8)) {
		t.Errorf("which of them differ: %s", got)
	}
}

// spell maps a JSON list by a function that may use those of format.js.
func spell(t *testing.T, function string, list []byte) []string {
	if _, err := exec.LookPath("node"); err != nil {
		t.Skip("node is not installed")
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	node := exec.CommandContext(ctx, "node", "--input-type=module")
	source, err := files.ReadFile("static/lib/format.js")
	if err != nil {
		t.Fatal(err)
	}
	script := fmt.Sprintf("%s\nconsole.log(%s.map(%s).join(' '));", source, list, function)
	node.Stdin = strings.NewReader(script)
	node.Stderr = t.Output()
	out, err := node.Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.Fields(string(out))
}
