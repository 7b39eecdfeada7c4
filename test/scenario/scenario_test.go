package scenario_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/clew-project/clew/test/scenario"
)

var (
	dir     = flag.String("dir", "testdata", "where the scenario files are")
	rewrite = flag.Bool("rewrite", false, "write clew's output into the expectations that are clew's alone")
)

func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(*dir, "*.txt"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scenarios in %s: %v", *dir, err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			if err := play(t, path); err != nil {
				t.Fatal(err)
			}
		})
	}
}

func play(t *testing.T, path string) error {
	script, err := scenario.Read(path)
	if err != nil {
		return err
	}
	outputs, err := scenario.PlayLocal(script)
	if err != nil {
		return err
	}
	for i, step := range script.Steps {
		if got := *outputs[i]; *rewrite && script.IsClews(step) {
			step.Want = got
		} else if got != step.Want {
			t.Error(script.Mismatch(step, got, step.Want))
		}
	}
	if *rewrite {
		return script.Save()
	}
	if text, _ := os.ReadFile(path); script.String() != string(text) {
		t.Errorf("%s would change if it were saved: run with -rewrite", path)
	}
	return nil
}

func TestFaultsInAScriptAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"  stray\n":                   `f:1: "stray" follows no command`,
		"fifo\napps\n---- clew\n":     `f:3: "---- clew" is none of`,
		"nodes 1\n":                   "none of the commands capacity, fair and fifo",
		"fifo\nnode 1\n":              "f:2: node: there is no such command",
		"fifo\nnodes 1 memory=1g\n":   `f:2: nodes: unknown arguments ["memory"]`,
		"fifo\nnodes 1\nask ghost 1":  `f:3: ask: no application "ghost"`,
		"fifo\nnodes 1 size=lots,1\n": `f:2: "lots" is not a whole number`,
	} {
		script, err := scenario.Parse("f", text)
		if err == nil {
			_, err = scenario.PlayLocal(script)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %s", text, err, want)
		}
	}
}
