//go:build linux

package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/clew-project/clew/internal/hadoop/ipc"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/test/play"
	"github.com/clew-project/clew/test/rig"
)

// nodeSides puts each side's NodeManager under the same ResourceManager, so that only the NodeManager differs.
func nodeSides() map[side]rig.Config {
	of := func(impl rig.Impl, javaOptions ...string) rig.Config {
		return rig.Config{
			RM: rig.Clew, NMs: []rig.Impl{impl}, LogLevel: "WARN", JavaOptions: javaOptions,
			Yarn: rig.Props{
				"yarn.nodemanager.resource.memory-mb": "1048576", "yarn.nodemanager.resource.cpu-vcores": "8192",
				"yarn.nodemanager.aux-services": shuffleService,
			},
			Mapred: rig.Props{"mapreduce.shuffle.connection-keep-alive.enable": "true"},
		}
	}
	return map[side]rig.Config{clewSide: of(rig.Clew), defaultSide: of(rig.Hadoop), tunedSide: of(rig.Hadoop, "-Xmx2g", "-XX:+UseParallelGC")}
}

// A tenant is an application that holds containers on a cluster's one node, and has started none.
type tenant struct {
	*play.App
	nm         *ipc.Client
	containers chan *yarnpb.Container
	then       string // what follows in a container's command line
}

func withTenant(config rig.Config, containers int, measure func(*rig.Cluster, *tenant) ([]figure, error)) ([]figure, error) {
	return withCluster(config, func(c *rig.Cluster) ([]figure, error) {
		ctx, stage := context.Background(), play.NewStage(c.Addr)
		defer stage.Close()
		app, err := stage.Submit(ctx, rig.User(), play.Unmanaged("default"))
		if err != nil {
			return nil, err
		}
		if _, err := app.Register(ctx); err != nil {
			return nil, err
		}
		granted, tokens, err := app.Acquire(ctx, containers, play.Size(128, 1))
		if err != nil {
			return nil, err
		}
		nm := ipc.NewClient(ipc.ClientConfig{Addresses: []string{c.NMs[0].Address}, Token: tokens[0].GetToken()})
		defer nm.Close()
		t := &tenant{App: app, nm: nm, containers: make(chan *yarnpb.Container, len(granted))}
		for _, container := range granted {
			t.containers <- container
		}
		return measure(c, t)
	})
}

// startPatience is short, so that a NodeManager which has run out of heap is soon given up.
const startPatience = 15 * time.Second

// run starts the next container, and waits until its process has written to the pipe.
func (t *tenant) run(pipe *os.File, services ...*yarnpb.StringBytesMap) (*yarnpb.StartContainersResponse, error) {
	ctx, cancel := context.WithTimeout(context.Background(), startPatience)
	defer cancel()
	response, err := ipc.Call(ctx, t.nm, yarnpb.StartContainers, &yarnpb.StartContainersRequest{
		StartContainerRequest: []*yarnpb.StartContainerRequest{{
			ContainerToken:         (<-t.containers).GetContainerToken(),
			ContainerLaunchContext: &yarnpb.ContainerLaunchContext{Command: []string{"echo >" + pipe.Name() + t.then}, ServiceData: services},
		}},
	})
	if err != nil {
		return nil, err
	}
	if failed := response.GetFailedRequests(); len(failed) > 0 {
		return nil, ipc.Deserialize(failed[0].GetException())
	}
	if err := pipe.SetReadDeadline(time.Now().Add(startPatience)); err != nil {
		return nil, err
	}
	_, err = pipe.Read(make([]byte, 1))
	return response, err
}

func newPipe() (*os.File, error) {
	path := filepath.Join(rig.TempDir("pipe"), "pipe")
	if err := errors.Join(unix.Mkfifo(path, 0o666), os.Chmod(path, 0o666)); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_RDWR, 0) // Holding it for writing too means that a read waits for the next writer.
}

// runMany runs containers in several streams, each of which starts one when its last has written.
func (t *tenant) runMany(streams, each int) (waits []time.Duration, elapsed time.Duration, err error) {
	var group errgroup.Group
	var all samples
	start := time.Now()
	for range streams {
		group.Go(func() error {
			pipe, err := newPipe()
			if err != nil {
				return err
			}
			defer pipe.Close()
			for i := 0; i < each && err == nil; i++ {
				called := time.Now()
				_, err = t.run(pipe)
				all.add(time.Since(called))
			}
			return err
		})
	}
	err = group.Wait()
	return all.take(), time.Since(start), err
}

// launch measures how fast a NodeManager starts containers that have nothing to localise: many at a time, then one by one.
func launch(config rig.Config) ([]figure, error) {
	const streams, warmUpEach, measuredEach, singly = 8, 25, 50, 100
	return withTenant(config, streams*(warmUpEach+measuredEach)+singly, func(_ *rig.Cluster, t *tenant) ([]figure, error) {
		if _, _, err := t.runMany(streams, warmUpEach); err != nil {
			return nil, err
		}
		_, elapsed, err := t.runMany(streams, measuredEach)
		if err != nil {
			return nil, err
		}
		waits, _, err := t.runMany(1, singly)
		latencies, err := percentiles("start call to process running", waits, err)
		return append([]figure{{"launches/s", streams * measuredEach / elapsed.Seconds(), more}}, latencies...), err
	})
}
