//go:build linux

package main

import (
	"strings"
	"testing"
	"time"
)

func TestAdvantageIsOverHadoopsBestOfEachMeasure(t *testing.T) {
	of := func(rate, cpu float64) []figure {
		return []figure{{"rate", rate, more}, {"cpu", cpu, less}, {"generator", 1, neither}}
	}
	r := results{clewSide: of(301234, 2), defaultSide: of(1000, 40), tunedSide: of(10000, 80), batchedSide: of(20000, 100)}
	want := "| `a`: about | rate | 301,000 | 1,000 | 20,000 | 15.1x |\n" +
		"|  | cpu | 2.00 | 40.0 | 100 | 20.0x |\n" +
		"|  | generator | 1.00 | 1.00 | 1.00 |  |\n"
	if got := r.rows(benchCase{name: "a", about: "about"}); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestLeadingRowsHaveMediansAndSpreads(t *testing.T) {
	of := func(rates ...float64) (runs [][]figure) {
		for _, rate := range rates {
			runs = append(runs, []figure{{"containers/s", rate, more}, {residentMeasure, 1e6 / rate, less}})
		}
		return runs
	}
	r := repeated{clewSide: of(4000, 1000, 2000), defaultSide: of(10, 30, 20), tunedSide: of(100, 200, 125)}
	const fair = "| Containers a second, Fair | `fair` | 1 | 1 | 1x | 1 |\n"
	want := leadingHead +
		"| Containers a second, Capacity | `capacity` | 2,000 (1,000 to 4,000) | 125 (100 to 200) | 16.0x | 3 |\n" +
		fair + "| ResourceManager's memory when saturated, MB | `capacity` | " +
		"500 (250 to 1,000) | 8,000 (5,000 to 10,000) | 16.0x | 3 |\n"
	got := r.mergeLeading(leadingHead+"| Containers a second, Capacity | old |\n"+fair, "capacity")
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	for s, want := range map[side]bool{clewSide: true, tunedSide: true, defaultSide: false} {
		if r.isQuoted("capacity", s) != want {
			t.Errorf("that %s is quoted is not %v", s, want)
		}
	}
}

func TestMergeKeepsOtherCases(t *testing.T) {
	const a, b, newB = "| `a`: x | 1 |\n|  | 2 |\n", "| `b`: y | 3 |\n|  | 4 |\n", "| `b`: y | 5 |\n"
	got := mergeRows("\n"+tableHead+a+b+"\nA footer.\n", []string{"b", "a"}, "b", newB)
	if want := newB + a; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestPercentile(t *testing.T) {
	var values []time.Duration
	for i := 200; i > 0; i-- {
		values = append(values, time.Duration(i))
	}
	if p50, p99 := percentile(values, 50), percentile(values, 99); p50 != 100 || p99 != 198 {
		t.Errorf("P50 and P99 of 1 to 200 are %d and %d", p50, p99)
	}
}

func TestUnknownNamesAreRefused(t *testing.T) {
	for _, names := range [][2]string{{"fifo,typo", ""}, {"fifo", "clew,typo"}} {
		if _, err := choose(names[0], names[1]); err == nil || !strings.Contains(err.Error(), `"typo"`) {
			t.Errorf("choose(%q) gave %v", names, err)
		}
	}
}
