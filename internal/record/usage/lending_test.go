package usage

import (
	"slices"
	"testing"
)

func TestLostWorkIsNotCalledAGain(t *testing.T) {
	lending := Lending{Real: Yield{9216, 4, 9216}, Observed: Yield{LentMBSeconds: 512}}
	want := []string{
		"Extra containers ran for 9GB-s (50% of what was allocated), and 4 were evicted, losing 9GB-s of work.",
		"For the time in which lending was only observed: " +
			"with lending on, the cluster would have done about 512MB-s more work (2.8% of what was allocated), " +
			"and evicted nothing.",
	}
	got := lending.Sentences(18_432)
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
