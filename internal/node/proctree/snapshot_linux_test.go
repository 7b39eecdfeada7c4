package proctree

import (
	"os"
	"testing"
	"time"
)

func FuzzParseStat(f *testing.F) {
	f.Add("java")
	f.Add("a) S 1 (b")
	f.Fuzz(func(t *testing.T, name string) {
		parseStat(7, []byte(name))
		got, ok := parseStat(7, []byte("7 ("+name+") S 6 7 7 0 -1 4194304 90 0 0 0 100 20 3 4 20 0 1 0 555 8192000 250 18446744073709551615 1\n"))
		want := Process{PID: 7, Parent: 6, Session: 7, Born: 555, Name: name, CPU: 1270 * time.Millisecond, ReapedCPU: 70 * time.Millisecond, VirtualBytes: 8192000, RSSBytes: 250 * int64(os.Getpagesize())}
		if !ok || got != want {
			t.Errorf("got %+v", got)
		}
	})
}
