package evict

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/clew-project/clew/internal/core/ids"
)

func TestVictimsAreTheCheapestThatSuffice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		node := Node{MemoryMB: 4096, UsedMB: random.Int64N(4096)}
		extras := make([]Extra, random.IntN(8))
		for i := range extras {
			sizeMB := 512 * (1 + random.Int64N(4))
			extras[i] = Extra{ids.Container{Seq: int64(i)}, sizeMB, random.Int64N(sizeMB), random.Int64N(5)}
			node.UsedMB += extras[i].UsedMB
		}
		victims := node.Victims(extras)
		leftMB := node.UsedMB
		for _, victim := range victims {
			if leftMB <= 3840 {
				t.Fatalf("%v evicts more than it needs of %v: %v", node, extras, victims)
			}
			leftMB -= victim.UsedMB
			for _, other := range extras {
				if !slices.Contains(victims, other) && other.SizeMB*other.RanMs < victim.SizeMB*victim.RanMs {
					t.Fatalf("%v goes, and the cheaper %v stays", victim, other)
				}
			}
		}
		if leftMB > 3840 && len(victims) < len(extras) {
			t.Fatalf("%v evicts too few of %v: %v", node, extras, victims)
		}
		slices.Reverse(extras)
		if !slices.Equal(node.Victims(extras), victims) {
			t.Fatalf("the order of %v changes the victims", extras)
		}
	}
}
