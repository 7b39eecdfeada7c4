package nodemanager

import (
	"testing"
	"time"
)

func TestPeakBetweenSamples(t *testing.T) {
	const mb = 1 << 20
	var u use
	for i, step := range []struct {
		what                          string
		held, cache, kernelPeak, want int64
	}{
		{"steady", 100, 50, 150, 100},
		{"a spike came and went", 100, 50, 350, 300},
		{"the cache grew", 100, 800, 900, 300},
		{"it grew further, and its files were deleted", 100, 0, 950, 300},
	} {
		at := time.Unix(int64(i+1), 0)
		u.add(reading{at: at, heldBytes: step.held * mb, cacheBytes: step.cache * mb, kernelPeakBytes: step.kernelPeak * mb})
		if u.PeakBytes != step.want*mb {
			t.Errorf("%s: the peak is %d MB, want %d", step.what, u.PeakBytes/mb, step.want)
		}
	}
	if got := u.message(); got.GetMemoryMbSeconds() != 400 || got.GetMeasuredMs() != 4000 {
		t.Errorf("the sums are %v", got)
	}
}

func TestHeapOfACommand(t *testing.T) {
	for command, want := range map[string]int64{
		"java -Xmx820m Main":                820,
		"java -Xmx1g '-Xmx2G' Main":         2048,
		"java -Xmx1073741824 Main":          1024,
		"java -Xmx524288k Main":             512,
		"java -Xms1g -Dflag-Xmx4g Main":     0,
		"java -Xmx99999999999999999999m A":  0,
		"python train.py --note=no-Xmx-set": 0,
	} {
		if got := heapMB([]string{command}); got != want {
			t.Errorf("%s: %d MB, want %d", command, got, want)
		}
	}
}
