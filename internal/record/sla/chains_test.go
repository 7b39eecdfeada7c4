package sla

import (
	"strings"
	"testing"
)

func TestAChainIsNamedAsReportsNameItOrByPattern(t *testing.T) {
	for name, want := range map[string]bool{"Extract #": true, "extract*": true, "extract": false, "load #": false} {
		f, err := Parse("f", []byte(`slas: [{chain: "`+name+`", complete-within: 1h}]`))
		if err != nil {
			t.Fatal(err)
		}
		if f.SLAs[0].Covers(&Job{Chain: "extract 2026-03-28"}) != want {
			t.Errorf("%q: want %v", name, want)
		}
	}
}

func TestFaultsInAnSLAOnAChain(t *testing.T) {
	for keys, want := range map[string]string{
		"chain: a, queue: b":     "has no queue, app or tag",
		"queue: b, jobs: [x, y]": "needs a name for it as chain",
	} {
		_, err := Parse("f", []byte("slas: [{wait: 1m, "+keys+"}]"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", keys, err)
		}
	}
}
