//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/clew-project/clew/test/rig"
)

// Spark's defaults give a job in client mode a master of 896 MB and two executors of 1,408 MB. The sessions then hold
// 7,424 MB, and what is left has room for two executors however many masters of batch jobs are admitted. So no other
// AM share would do better without lending. This one admits three, and two of them start while they wait.
var sparkMix = mix{nodeMB: 13312, amShare: "0.35", run: runSparkMix}

const (
	sessions  = 2
	batchJobs = 6
	// batchEvery spreads the submissions, so that the clients' JVMs do not all start at once.
	batchEvery = 8 * time.Second
	// A batch job reads batchParts parts, each of which its source takes partTime to send.
	batchParts = 16
	partTime   = 5 * time.Second
	partChunks = 50
	chunkLines = 2000
)

func runSparkMix(ctx context.Context, c *rig.Cluster, begin func()) (*tally, error) {
	jar, err := rig.CompileJar(rig.SparkHome()+"/jars/*", filepath.Join(rig.ModuleDir(), "test/bench/testdata/Mix.java"))
	if err != nil {
		return nil, err
	}
	source := &slowSource{}
	server := httptest.NewServer(source)
	defer server.Close()
	var logs []string
	submit := func(name, tags string, args ...string) *rig.Daemon {
		conf := rig.Props{"driver.memory": "", "executor.memory": "", "executor.instances": "", "yarn.tags": tags}
		args = append([]string{"--name", name, "--class", "Mix", jar}, args...)
		d := c.Daemon(name, c.SparkSubmit("client", conf.Under("spark."), args...))
		logs = append(logs, d.LogPath)
		return d
	}
	var idle []*rig.Daemon
	for i := range sessions {
		d := submit(fmt.Sprint("session-", i), "", "session")
		if err := d.Launch(); err != nil {
			return nil, err
		}
		idle = append(idle, d)
	}
	for _, d := range idle {
		if err := d.Await("run its first query", func() bool { return strings.Contains(d.Log(), "mix: ready") }); err != nil {
			return nil, err
		}
	}
	begin()
	parts := scaled(batchParts)
	errs := make([]error, batchJobs)
	var clients sync.WaitGroup
	for i := range batchJobs {
		args := []string{"batch", server.URL, fmt.Sprint(parts), fmt.Sprint(partChunks * chunkLines)}
		d := submit(fmt.Sprint("batch-", i), timedTag, args...)
		clients.Go(func() { errs[i] = runLater(ctx, time.Duration(i)*batchEvery, d.Command, d.LogPath) })
	}
	clients.Wait()
	t := &tally{work: float64(source.chunks.Load())}
	for _, d := range idle {
		if !d.Running() {
			t.addJob(d.Name, errors.New("the session has ended"), d.Log())
		}
	}
	for i, path := range logs {
		text, _ := os.ReadFile(path) // a job that was never started has none
		t.addExecutors(string(text))
		if i >= sessions {
			t.addJob(filepath.Base(path), errs[i-sessions], string(text))
		}
	}
	t.lostWork = max(t.work-float64(t.finished*parts*partChunks), 0)
	return t, nil
}

func runLater(ctx context.Context, delay time.Duration, cmd *exec.Cmd, logPath string) error {
	select {
	case <-time.After(delay):
	case <-ctx.Done():
		return ctx.Err()
	}
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	return runUntil(ctx, cmd)
}

// addExecutors counts those that a driver says it lost.
func (t *tally) addExecutors(log string) {
	for line := range strings.Lines(log) {
		switch {
		case !strings.HasPrefix(line, "mix: lost"):
		case strings.Contains(line, "preempted"):
			t.evicted++
		default:
			t.killed++
		}
	}
}

// slowSource stands for a database or an object store that gives each reader a fixed rate.
type slowSource struct{ chunks atomic.Int64 }

func (s *slowSource) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var chunk []byte
	for i := range chunkLines {
		chunk = fmt.Appendf(chunk, "customer-%d,%d\n", i%500, i)
	}
	ticks := time.NewTicker(partTime / partChunks)
	defer ticks.Stop()
	for range partChunks {
		<-ticks.C
		_, err := w.Write(chunk)
		if err != nil || r.Context().Err() != nil {
			return
		}
		s.chunks.Add(1)
	}
}
