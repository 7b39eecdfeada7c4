//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/clew-project/clew/internal/hadoop/ipc"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/test/play"
	"github.com/clew-project/clew/test/rig"
)

// withLoad starts a cluster, puts w on it, and measures.
func withLoad(config rig.Config, w workload, measure func(*rig.Cluster, *load) ([]figure, error)) ([]figure, error) {
	return withCluster(config, func(c *rig.Cluster) ([]figure, error) {
		l := newLoad(play.NewStage(c.Addr))
		defer l.stop()
		l.reportsUse.Store(config.RM == rig.Clew)
		if err := l.start(w); err != nil {
			return nil, err
		}
		return measure(c, l)
	})
}

func withCluster(config rig.Config, measure func(*rig.Cluster) ([]figure, error)) ([]figure, error) {
	c, err := rig.Start(config)
	if err != nil {
		return nil, err
	}
	figures, err := measure(c)
	return figures, errors.Join(err, c.Stop())
}

// A window is what happened over the measured time.
type window struct {
	containers, heartbeats float64
	length                 time.Duration
	rmCPU, generatorCPU    time.Duration
	rm                     rig.Usage // at the end
}

func (w window) rate() float64 { return w.containers / w.length.Seconds() }

func (w window) rmMicroseconds() float64 { return float64(w.rmCPU.Microseconds()) / w.containers }

func (w window) cpuFigures() []figure {
	return []figure{
		{measure: "RM CPU per container, µs", value: w.rmMicroseconds()},
		{measure: "generator CPU per container, µs", value: float64(w.generatorCPU.Microseconds()) / w.containers, want: neither},
	}
}

func warmUp(impl rig.Impl) time.Duration {
	if impl == rig.Hadoop {
		return *warmUpTime + *compileTime
	}
	return *warmUpTime
}

// observe watches the load for the measured time.
func observe(c *rig.Cluster, l *load) (window, error) {
	defer profile(c.RM)()
	rm0, err1 := c.RM.Usage()
	self0, err2 := rig.ProcessUsage(os.Getpid())
	start, received, beats := time.Now(), l.received.Load(), l.heartbeats.Load()
	err3 := l.wait(*measureTime)
	w := window{containers: float64(l.received.Load() - received), heartbeats: float64(l.heartbeats.Load() - beats), length: time.Since(start)}
	rm1, err4 := c.RM.Usage()
	self1, err5 := rig.ProcessUsage(os.Getpid())
	w.rmCPU, w.generatorCPU, w.rm = rm1.CPU-rm0.CPU, self1.CPU-self0.CPU, rm1
	if err := errors.Join(err1, err2, err3, err4, err5); err != nil || w.containers > 0 {
		return w, err
	}
	return w, errors.New("no container was granted in the measured time")
}

// throughput measures the sustained rate under a workload that always has a backlog.
func throughput(w workload) measurer {
	return func(config rig.Config) ([]figure, error) {
		return withLoad(config, w, func(c *rig.Cluster, l *load) ([]figure, error) {
			if err := l.wait(warmUp(config.RM)); err != nil {
				return nil, err
			}
			seen, err := observe(c, l)
			rate := []figure{{"containers/s", seen.rate(), more}}
			memory := []figure{{measure: residentMeasure, value: megabytes(seen.rm.ResidentBytes)}}
			return slices.Concat(rate, seen.cpuFigures(), memory), err
		})
	}
}

// observeSteady is observe for a workload that asks at a fixed rate, which the ResourceManager must keep up with.
func observeSteady(c *rig.Cluster, l *load) (window, error) {
	seen, err := observe(c, l)
	if err == nil && seen.rate() < 0.9*steadyRate {
		err = fmt.Errorf("granted only %.0f of the %d containers asked for each second", seen.rate(), steadyRate)
	}
	return seen, err
}

// heartbeats measures a very large cluster on which little happens, so that the nodes' calls are nearly all the work.
func heartbeats(config rig.Config) ([]figure, error) {
	return withLoad(config, vast, func(c *rig.Cluster, l *load) ([]figure, error) {
		if err := l.wait(warmUp(config.RM)); err != nil {
			return nil, err
		}
		seen, err := observe(c, l)
		return []figure{
			{measure: "RM CPU per heartbeat, µs", value: float64(seen.rmCPU.Microseconds()) / seen.heartbeats},
			{"heartbeats/s", seen.heartbeats / seen.length.Seconds(), neither},
			{residentMeasure, megabytes(seen.rm.ResidentBytes), neither},
		}, err
	})
}

const probes = 50

// latency measures, beside the steady load, how long ApplicationMasters that poll quickly wait for one container.
func latency(config rig.Config) ([]figure, error) {
	return withLoad(config, steady, func(c *rig.Cluster, l *load) ([]figure, error) {
		var waits samples
		for i := range probes {
			user, queue := steady.owner(i)
			app, err := l.stage.Submit(l.ctx, user, play.Unmanaged(queue))
			if err != nil {
				return nil, err
			}
			l.loop(func() error { return l.runProbe(app, &waits) })
		}
		if err := l.wait(warmUp(config.RM)); err != nil {
			return nil, err
		}
		waits.take()
		_, err := observeSteady(c, l)
		return percentiles("ask to grant", waits.take(), err)
	})
}

func (l *load) runProbe(app *play.App, waits *samples) error {
	if _, err := app.Register(l.ctx); err != nil {
		return err
	}
	for l.wait(rand.N(2*busyInterval)) == nil {
		asked := time.Now()
		grants, err := l.allocate(app, &yarnpb.AllocateRequest{Ask: []*yarnpb.ResourceRequest{play.Ask(1, 1, slot)}})
		for grants == 0 && err == nil && l.wait(busyInterval) == nil {
			grants, err = l.allocate(app, &yarnpb.AllocateRequest{})
		}
		if err != nil {
			return err
		}
		waits.add(time.Since(asked))
	}
	return nil
}

// samples collects durations from several goroutines.
type samples struct {
	mu     sync.Mutex
	values []time.Duration
}

func (s *samples) add(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.values = append(s.values, d)
}

func (s *samples) take() []time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	values := s.values
	s.values = nil
	return values
}

func percentiles(what string, values []time.Duration, err error) ([]figure, error) {
	if err != nil || len(values) == 0 {
		return nil, cmp.Or(err, errors.New("no sample of "+what))
	}
	return []figure{
		{measure: what + " P50, ms", value: milliseconds(percentile(values, 50))},
		{measure: what + " P99, ms", value: milliseconds(percentile(values, 99))},
	}, nil
}

const burstClients = 1000

// burst measures how long the ResourceManager takes to accept many applications that are submitted at once.
func burst(count int) measurer {
	return func(config rig.Config) ([]figure, error) {
		return withLoad(config, workload{nodes: 100, slots: 256}, func(c *rig.Cluster, l *load) ([]figure, error) {
			defer profile(c.RM)()
			start, apps := time.Now(), make([]*play.App, count)
			err := atOnce(burstClients, count, func(i int) (err error) {
				user, queue := inTeamQueues(i)
				apps[i], err = l.stage.Submit(l.ctx, user, play.Unmanaged(queue))
				return err
			})
			if err == nil {
				err = atOnce(burstClients, count, func(i int) error { return apps[i].AwaitAccepted(l.ctx) })
			}
			return []figure{{measure: "first submission to last accepted, ms", value: milliseconds(time.Since(start))}}, err
		})
	}
}

// refresh measures refreshQueues, each time with a changed file.
func refresh(queues int) measurer {
	return func(config rig.Config) ([]figure, error) {
		return withLoad(config, workload{nodes: 100, slots: 256}, func(c *rig.Cluster, l *load) ([]figure, error) {
			refreshQueues := func() error {
				_, err := ipc.Call(l.ctx, l.stage.Admin, yarnpb.RefreshQueues, &yarnpb.RefreshQueuesRequest{})
				return err
			}
			// Hadoop answers clients a moment before it counts itself active.
			if err := c.RM.Await("become active", func() bool { return !errors.Is(refreshQueues(), ipc.Standby) }); err != nil {
				return nil, err
			}
			defer profile(c.RM)()
			factor := 1
			ms, err := medianMs(1, *repeats, 0, func() (time.Duration, error) {
				factor++
				rig.WriteFiles(c.ConfDir, rig.CapacityFile(queueTree(queues, rig.Props{"user-limit-factor": fmt.Sprint(factor)}, "")))
				return timed(refreshQueues)
			})
			return []figure{{measure: "refreshQueues, ms", value: ms}}, err
		})
	}
}
