//go:build linux

package rig

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// Main runs a package's tests after [Enter].
func Main(m *testing.M, needs ...Need) {
	Enter(needs...)
	os.Exit(m.Run())
}

// StartFor starts a cluster that stops when the test ends. Subtests can share it.
func StartFor(t testing.TB, config Config) *Cluster {
	t.Helper()
	dependOnSources()
	c, err := Start(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Stop(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Log("the cluster's logs are in", c.Dir)
		}
	})
	return c
}

// dependOnSources lists the product's directories. The go command notes that, and so does not reuse the result of a
// test after the sources of the binary under test have changed.
var dependOnSources = sync.OnceFunc(func() {
	for _, dir := range []string{"cmd", "client", "internal"} {
		_ = filepath.WalkDir(filepath.Join(ModuleDir(), dir), func(string, fs.DirEntry, error) error { return nil })
	}
})

// Run runs cmd and returns its standard output. The test fails if cmd does, or takes longer than [Patience].
func Run(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	timer := time.AfterFunc(Patience, func() { _ = cmd.Process.Kill() })
	defer timer.Stop()
	out, err := Output(cmd)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// Eventually fails the test unless done becomes true within [Patience].
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	if !Poll(done) {
		t.Fatalf("waited %v for %s", Patience, what)
	}
}

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
