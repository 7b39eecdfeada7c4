//go:build interop

// Package differential plays scenarios over RPC against Hadoop's ResourceManager and clew's.
package differential

import (
	"flag"
	"path/filepath"
	"strings"
	"testing"

	"github.com/clew-project/clew/test/rig"
	"github.com/clew-project/clew/test/scenario"
)

var (
	dir      = flag.String("dir", "../scenario/testdata", "where the scenario files are")
	rewrite  = flag.Bool("rewrite", false, "write Hadoop's output into the files as their expectations")
	logLevel = flag.String("log", "ERROR", "the level of Hadoop's log, which CLEW_TEST_KEEP keeps")
)

func TestMain(m *testing.M) { rig.Main(m, rig.HadoopDist, rig.ClewBinary) }

func eachScript(t *testing.T, pattern string, test func(*testing.T, *scenario.Script)) {
	paths, err := filepath.Glob(filepath.Join(*dir, pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scenarios in %s: %v", *dir, err)
	}
	for _, path := range paths {
		script, err := scenario.Read(path)
		rig.Check(t, err)
		if !script.ClewOnly() {
			t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) { test(t, script) })
		}
	}
}

// TestHadoop holds the files to what Hadoop does in both node orders.
func TestHadoop(t *testing.T) {
	t.Parallel()
	eachScript(t, "*.txt", func(t *testing.T, script *scenario.Script) {
		for _, reversed := range []bool{false, true} {
			played, err := onHadoop(t.Context(), script, reversed)
			rig.Check(t, err)
			for i, step := range script.Steps {
				switch got, want := played.outputs[i], step.OfHadoop(); {
				case got == nil || want == nil || *got == *want:
				case *rewrite && !reversed:
					*want = *got
				default:
					t.Errorf("reversed=%t: %s", reversed, script.Mismatch(step, *got, *want))
				}
			}
		}
		if *rewrite {
			rig.Check(t, script.Save())
		}
	})
}

// TestClew holds clew's real ResourceManager to the same files.
func TestClew(t *testing.T) {
	t.Parallel()
	eachScript(t, "*.txt", func(t *testing.T, script *scenario.Script) {
		played, err := onClew(t.Context(), script)
		rig.Check(t, err)
		for i, step := range script.Steps {
			if got := played.outputs[i]; got != nil && *got != step.Want {
				t.Error(script.Mismatch(step, *got, step.Want))
			}
		}
	})
}
