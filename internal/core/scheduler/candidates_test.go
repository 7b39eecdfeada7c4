package scheduler

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestCandidatesComeAsAStableSortWouldGiveThem(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for count := range 40 {
		var want []candidate
		for place := range count {
			want = append(want, candidate{cost: cost{masters: random.IntN(2), work: float64(random.IntN(4))}, place: place})
		}
		list := newCandidateList(slices.Clone(want))
		slices.SortStableFunc(want, func(a, b candidate) int { return a.cost.compare(b.cost) })
		for ; len(want) > 0; want = want[1:] {
			i := random.IntN(min(len(want), 3))
			if list.len() != len(want) || *list.at(i) != want[i] {
				t.Fatalf("of %d, with %d left, number %d is %+v", count, len(want), i, *list.at(i))
			}
			list.dropFirst()
		}
	}
}
