//go:build interop

package differential

import (
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/clew-project/clew/test/rig"
	"github.com/clew-project/clew/test/scenario"
)

var (
	count     = flag.Int("random", 6, "how many random scenarios to play")
	firstSeed = flag.Uint64("seed", 400, "the seed of the first random scenario")
	saveDir   = flag.String("save", "", "write the random scenarios here, with Hadoop's output in both node orders")
	inProcess = flag.Bool("in-process", false, "play clew's side of the random scenarios without RPC")
)

// explained are the seeds whose scenarios differ for a known reason. docs/testing.md gives each.
var explained = []uint64{48, 118, 184, 222, 253, 292}

func TestRandom(t *testing.T) {
	t.Parallel()
	var tally scenario.Tally
	for seed := *firstSeed; seed < *firstSeed+uint64(*count); seed++ {
		script := scenario.Generate(seed)
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			var hadoop [2][]*string
			for order := range hadoop {
				played, err := onHadoop(t.Context(), script, order == 1)
				rig.Check(t, err)
				hadoop[order] = played.outputs
				save(t, *script, played.outputs, order)
			}
			err := tally.Judge(script, scenario.KindOf(seed), hadoop, clewOutputs(t, script))
			if err != nil && slices.Contains(explained, seed) {
				t.Skip(err)
			}
			rig.Check(t, err)
		})
	}
	t.Log(tally)
	rig.Check(t, tally.Verdict())
}

func clewOutputs(t *testing.T, script *scenario.Script) []*string {
	if *inProcess {
		outputs, err := scenario.PlayLocal(script)
		rig.Check(t, err)
		return outputs
	}
	played, err := onClew(t.Context(), script)
	rig.Check(t, err)
	return played.outputs
}

func save(t *testing.T, script scenario.Script, outputs []*string, order int) {
	if *saveDir == "" {
		return
	}
	for i, step := range script.Steps {
		step.Want = *outputs[i]
	}
	script.Path = filepath.Join(*saveDir, script.Path+scenario.OrderSuffixes[order])
	rig.Check(t, script.Save())
}
